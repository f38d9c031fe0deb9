"""From whatever the user gave as MODEL to a `Model`."""

import importlib.util
import inspect
import os
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn

from foolmeter.core.errors import InputError, ModelError, listed
from foolmeter.core.keys import key_of, module_key
from foolmeter.core.samples import Classes, label_text
from foolmeter.models.classifier import Classifier, load_classifier
from foolmeter.targets.hub import load_timm
from foolmeter.targets.model import Model, Networked


def load_model(model: Any, device: torch.device) -> Model:
    """Take a file of ours, ``timm:NAME``, ``file.py:object``, or a live object."""
    if not isinstance(model, str | os.PathLike):
        return _from_object(getattr(model, "__name__", type(model).__name__), model)
    spec = os.fspath(model)
    if spec.startswith("timm:"):
        return load_timm(spec, device)
    file, _, attribute = spec.rpartition(":")
    if file.endswith(".py"):
        return _from_python_file(Path(file).expanduser(), attribute)
    path = Path(spec).expanduser()
    if path.suffix.lower() == ".safetensors":
        return _from_object(path.name, load_classifier(path).requires_grad_(False).to(device))
    raise InputError(
        f"Cannot load the model {spec}{'' if path.exists() else ', which does not exist'}. Give a "
        ".safetensors file from 'foolmeter train', timm:NAME, or file.py:object for any model "
        "that Python can build."
    )


def _from_python_file(path: Path, attribute: str) -> Model:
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
    model = _from_object(f"{path.name}:{attribute}", getattr(module, attribute))
    model.source_key += source_key
    return model


def _from_object(name: str, model: Any) -> Model:
    if isinstance(model, Classifier):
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
        )
    if inspect.isclass(model):
        raise InputError(f"{name} is a class. Give an instance of it, with its weights loaded.")
    if isinstance(model, nn.Module):
        return Model(name, Networked(model), source_key=module_key(model))
    if hasattr(model, "predict"):
        labels = tuple(label_text(label) for label in getattr(model, "classes_", ()))
        return Model(name, model.predict, classes=Classes(labels, labels) if labels else None)
    if callable(model):
        return Model(name, model)
    raise InputError(
        f"The model {name} is of type {type(model).__name__}. Expected a torch module, an "
        "estimator with predict(), or a function from a batch to labels or scores."
    )
