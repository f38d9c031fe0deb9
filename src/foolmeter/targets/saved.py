"""Read models from skops files, and from the formats that can run code when they are opened."""

import importlib
import inspect
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from foolmeter.core.errors import InputError, import_extra, listed
from foolmeter.targets.loading import Loading
from foolmeter.targets.outputs import named_outputs

PICKLED = (".pt2", ".joblib", ".pkl", ".pickle", ".pt", ".pth")
TRUSTED_PACKAGES = ("sklearn.", "pyriemann.", "mne.decoding.")


def read_saved(path: Path, loading: Loading) -> Any:
    """Return the object in a file. A pickle is opened only with ``--allow-pickle``."""
    ending = path.suffix.lower()
    if ending in PICKLED and not loading.allow_pickle:
        raise InputError(
            f"Opening {path} can run any code that is in it. If you trust the file, give "
            "--allow-pickle. ONNX and skops files need no such trust."
        )
    try:
        if ending == ".skops":
            return _read_skops(path, loading.allow_pickle)
        if ending == ".pt2":
            return _Exported(torch.export.load(path))
        if ending in (".pt", ".pth"):
            return torch.load(path, loading.device, weights_only=False)
        return importlib.import_module("joblib").load(path)
    except InputError:
        raise
    except Exception as error:  # unpickling can raise anything
        raise InputError(f"Cannot load {path}: {type(error).__name__}: {error}") from error


def _read_skops(path: Path, trust_all: bool) -> Any:
    skops = import_extra("skops.io", "skops")
    unknown = skops.get_untrusted_types(file=path)
    if not trust_all and (doubtful := [name for name in unknown if not _is_estimator(name)]):
        raise InputError(
            f"{path} refers to {listed(doubtful)}, which could run any code. If you trust the "
            "file, give --allow-pickle."
        )
    return skops.load(path, trusted=unknown)


def _is_estimator(name: str) -> bool:
    """Say whether ``name`` is a class that one of the trusted packages itself defines."""
    module, _, attribute = name.rpartition(".")
    if not name.startswith(TRUSTED_PACKAGES) or "__" in name or ".tests" in name:
        return False
    found = getattr(importlib.import_module(module), attribute, None)
    return inspect.isclass(found) and found.__module__ == module


class _Exported(nn.Module):
    """A ``torch.export`` program. If its batch size is fixed, it gets batches of that size."""

    def __init__(self, program: torch.export.ExportedProgram) -> None:
        super().__init__()
        self.body = program.module()
        name = program.graph_signature.user_inputs[0]
        size = next(node for node in program.graph.nodes if node.name == name).meta["val"].shape[0]
        self.size = size if isinstance(size, int) else None

    def forward(self, x: Tensor) -> Any:
        if self.size is None:
            return self.body(x)
        filled = torch.arange(-(-len(x) // self.size) * self.size) % len(x)
        outputs = [self.body(part) for part in x[filled].split(self.size)]
        if isinstance(outputs[0], Tensor):
            return torch.cat(outputs)[: len(x)]
        named = [named_outputs(one, self.size) for one in outputs]
        return {name: torch.cat([one[name] for one in named])[: len(x)] for name in named[0]}
