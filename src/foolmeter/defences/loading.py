"""Open any MODEL, including a file from ``foolmeter harden``."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from foolmeter.core.domain import Domain, unit_factor
from foolmeter.core.errors import InputError
from foolmeter.core.tensor_files import kind_of
from foolmeter.defences.defended import defend
from foolmeter.defences.files import KIND, Hardened, read_hardened
from foolmeter.runtime.devices import choose_device
from foolmeter.targets.load import load_model, rebuild
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model
from foolmeter.targets.scaling import scaled


def hardened_file(spec: Any) -> Path | None:
    """Return the path that ``spec`` names if ``foolmeter harden`` wrote it, and else None."""
    path = Path(spec).expanduser() if isinstance(spec, str | os.PathLike) else None
    return path if path is not None and kind_of(path) == KIND else None


def open_model(spec: Any, loading: Loading) -> Model:
    """Load any kind of MODEL, behind ``--input-scale`` if that is given."""
    model = _unscaled(spec, loading)
    if loading.output is not None and model.key is not None:
        raise InputError(f"{model.name} has one output. Leave out --output {loading.output}.")
    return model if loading.input_scale is None else scaled(model, loading.input_scale)


def _unscaled(spec: Any, loading: Loading) -> Model:
    if (path := hardened_file(spec)) is None:
        return load_model(spec, loading)
    return _rebuilt_whole(path, loading)


def _rebuilt_whole(path: Path, loading: Loading) -> Model:
    """Rebuild both the model and its defence from a hardened file, if it holds the model."""
    hardened = read_hardened(path)
    base = rebuild(hardened.base, hardened.weights, loading.device)
    if base is None:
        name = hardened.base["name"]
        raise InputError(
            f"{path} holds a defence for {name}, but not that model's code. Audit {name} with "
            f"--defence {path}, or have 'foolmeter harden' write an .onnx file, which stands alone."
        )
    return replace(_behind(base, hardened, loading.device), name=path.name)


def load_hardened(path: str | Path, model: Any = None) -> nn.Module:
    """Open a file from ``foolmeter harden`` as a torch module from a batch to scores.

    Give ``model`` too if it is not one of foolmeter's or timm's: the file holds no code.
    """
    loading = Loading(choose_device("cpu"))
    if model is None:
        whole = _rebuilt_whole(Path(path).expanduser(), loading)
    else:
        whole = _behind(load_model(model, loading), read_hardened(Path(path)), loading.device)
    if whole.network is None:
        raise InputError(f"{whole.name} is not a torch module. Use what foolmeter.harden returns.")
    return whole.network


def _behind(base: Model, hardened: Hardened, device: torch.device) -> Model:
    """Put ``base`` behind its defence, taking the unit and layout that it was trained on."""
    defence = hardened.defence
    if base.network is not None:
        base.network.scale = unit_factor(defence.unit, base.unit)
        base.network.planar = hardened.base.get("planar", False)
    if len(defence.shape) == 3:
        base.convert_images(base.shape[0] if base.shape else hardened.base.get("channels"))
    domain = Domain(defence.shape[0], len(defence.shape) - 1, unit=defence.unit)
    return replace(defend(base, hardened, domain, device), parts=hardened.parts)
