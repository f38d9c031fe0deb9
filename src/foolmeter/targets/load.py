"""From whatever the user gave as MODEL to a `Model`."""

import importlib.util
import inspect
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from foolmeter.core.errors import InputError, ModelError, listed
from foolmeter.core.files import file_key
from foolmeter.core.keys import key_of, module_key
from foolmeter.models.classifier import Classifier, classifier_with, load_classifier
from foolmeter.targets.estimators import from_estimator
from foolmeter.targets.hub import from_hugging_face, load_hugging_face, load_timm
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model, Networked
from foolmeter.targets.onnx_file import load_onnx
from foolmeter.targets.outputs import OutputChoice
from foolmeter.targets.saved import PICKLED, read_saved


def load_model(model: Any, loading: Loading) -> Model:
    """Take a file, a URL, ``timm:NAME``, ``hf:NAME``, ``file.py:object``, or a live object."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | os.PathLike):
        return _from_object(getattr(model, "__name__", type(model).__name__), model, loading)
    spec = os.fspath(model)
    path, (file, _, attribute) = Path(spec).expanduser(), spec.rpartition(":")
    if spec.lower().startswith(("http://", "https://")):
        from foolmeter.targets.server import load_server

        return load_server(spec, loading)
    if spec.startswith("timm:"):
        return load_timm(spec, loading.device)
    if spec.startswith("hf:") or (path / "config.json").is_file():
        return load_hugging_face(spec, loading.device)
    if path.suffix == ".py":
        raise InputError(f"Say which object in {path} is the model, as in {path}:model.")
    if file.endswith(".py"):
        return _from_python_file(Path(file).expanduser(), attribute, loading)
    return _from_file(path, loading)


def rebuild(
    recipe: dict[str, Any], weights: dict[str, Tensor], device: torch.device
) -> Model | None:
    """A model from its `Model.recipe`, if that says enough."""
    if "card" in recipe:
        network = classifier_with(recipe["card"], weights).requires_grad_(False).to(device)
        return _from_classifier(recipe["name"], network)
    return load_timm(recipe["timm"], device, weights) if "timm" in recipe else None


def _from_file(path: Path, loading: Loading) -> Model:
    ending = path.suffix.lower()
    if not path.is_file() or ending not in (".safetensors", ".onnx", ".skops", *PICKLED):
        raise InputError(
            f"Cannot load {path}{'' if path.exists() else ', which does not exist'}. Give "
            "an .onnx or .skops file, a .safetensors file of foolmeter's, timm:NAME, hf:NAME, a "
            "server's URL, or file.py:object for any model that Python can build."
        )
    if ending == ".safetensors":
        network = load_classifier(path).requires_grad_(False).to(loading.device)
        return _from_classifier(path.name, network)
    if ending == ".onnx":
        return load_onnx(path, loading)
    model = _from_object(path.name, read_saved(path, loading), loading)
    return replace(model, source_key=file_key(path))


def _from_python_file(path: Path, attribute: str, loading: Loading) -> Model:
    if not path.is_file():
        raise InputError(f"The model file {path} does not exist.")
    source_key = key_of(path.read_bytes().hex(), attribute)
    spec = importlib.util.spec_from_file_location(f"foolmeter_model_{source_key}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # As when the file is run as a script, it can import its neighbours.
    sys.path.insert(0, str(path.resolve().parent))
    try:
        # Compiled afresh: Python's cache can miss an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise ModelError(f"Running {path} raised {type(error).__name__}: {error}") from error
    if not hasattr(module, attribute):
        usable = [name for name, v in vars(module).items() if callable(v) and name[0] != "_"]
        raise InputError(f"{path} defines no {attribute!r}. It has: {listed(usable)}.")
    model = _from_object(f"{path.name}:{attribute}", getattr(module, attribute), loading)
    model.source_key += source_key
    return model


def _from_classifier(name: str, model: Classifier) -> Model:
    card = model.card
    return Model(
        name,
        Networked(model),
        key=key_of(module_key(model), card),
        classes=card.classes,
        shape=card.shape if len(card.shape) == 2 else (card.shape[0], None, None),
        resizes_to=card.shape[1:] if len(card.shape) == 3 else None,
        unit=card.unit,
        sfreq=card.sfreq,
        ch_names=card.ch_names,
        parts=model.parts,
        recipe={"card": asdict(card)},
    )


def _from_object(name: str, model: Any, loading: Loading) -> Model:
    if isinstance(model, Classifier):
        return _from_classifier(name, model)
    if inspect.isclass(model):
        raise InputError(f"{name} is a class. Give an instance of it, with its weights loaded.")
    if hasattr(model, "image_processor") and hasattr(model, "model"):
        return from_hugging_face(name, model.model, model.image_processor)
    if getattr(model, "main_input_name", None) == "pixel_values":
        return from_hugging_face(name, model)
    if isinstance(model, nn.Module):
        return Model.of_module(name, model, loading.output)
    if hasattr(model, "predict"):
        return from_estimator(name, model, loading.scores, loading.output)
    if callable(model):
        return Model(name, model, choice=OutputChoice(loading.output, loading.scores))
    raise InputError(
        f"The model {name} is of type {type(model).__name__}. Expected a torch module, an "
        "estimator with predict(), or a function from a batch to labels or scores."
    )
