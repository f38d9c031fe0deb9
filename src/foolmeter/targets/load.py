"""Turn whatever the user gave as MODEL into a `Model`."""

import inspect
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of, module_key
from foolmeter.models.classifier import Classifier, classifier_with, load_classifier
from foolmeter.targets.estimators import classes_of, from_estimator, require_classifier
from foolmeter.targets.file_keys import weights_key
from foolmeter.targets.fingerprint import fingerprint
from foolmeter.targets.hugging_face import from_hugging_face, load_hugging_face
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model, TorchModel
from foolmeter.targets.onnx_file import load_onnx
from foolmeter.targets.outputs import OutputChoice
from foolmeter.targets.python_file import NamedObject, named_object
from foolmeter.targets.saved import PICKLED, read_saved
from foolmeter.targets.timm_models import is_timm_folder, load_timm, rebuild_timm
from foolmeter.targets.twins.sources import EstimatorSource

ESTIMATOR_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


def load_model(model: Any, loading: Loading) -> Model:
    """Load a file, folder, URL, ``timm:NAME``, ``hf:NAME``, ``file.py:object`` or live object."""
    if isinstance(model, Model):
        return model
    if isinstance(model, NamedObject):
        loaded = _from_object(model.name, model.value, loading)
        loaded.source_key += model.key
        return loaded
    if not isinstance(model, str | os.PathLike):
        return _from_object(getattr(model, "__name__", type(model).__name__), model, loading)
    spec = os.fspath(model)
    path = Path(spec).expanduser()
    if spec.lower().startswith(("http://", "https://")):
        from foolmeter.targets.server import load_server

        return load_server(spec, loading)
    if spec.startswith("timm:") or is_timm_folder(path):
        return load_timm(spec, loading)
    if spec.startswith("hf:") or (path / "config.json").is_file():
        return _without_path(load_hugging_face(spec, loading.device))
    if (named := named_object(spec, "model")) is not None:
        return load_model(named, loading)
    return _from_file(path, loading)


def rebuild(
    recipe: dict[str, Any], weights: dict[str, Tensor], device: torch.device
) -> Model | None:
    """Build a model from its `Model.recipe` and weights, or return None if it has no recipe."""
    if "card" in recipe:
        network = classifier_with(recipe["card"], weights).requires_grad_(False).to(device)
        return _from_classifier(recipe["name"], network)
    return rebuild_timm(recipe, weights, device) if "timm" in recipe else None


def _without_path(model: Model) -> Model:
    """Call a model that lies in a folder by that folder's name alone, as reports get shared."""
    folder = Path(model.name.removeprefix("hf:")).expanduser()
    if folder.is_absolute() or folder.is_dir():
        model.name = folder.resolve().name
    return model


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
    return replace(model, source_key=key_of(weights_key(path), loading.output))


def _from_classifier(name: str, model: Classifier) -> Model:
    card = model.card
    return Model(
        name,
        TorchModel(model),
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
        classes = source = None
        if inspect.ismethod(model) and model.__name__ in ESTIMATOR_METHODS:
            require_classifier(name, model.__self__)
            classes = classes_of(model.__self__)
            source = EstimatorSource(model.__self__, model.__name__)
        key = key_of(fingerprint(model), loading.output)
        return Model(
            name,
            model,
            source_key=key,
            classes=classes,
            choice=OutputChoice(loading.output, loading.scores),
            source=source,
        )
    raise InputError(
        f"The model {name} is of type {type(model).__name__}. Expected a torch module, an "
        "estimator with predict(), or a function from a batch to labels or scores."
    )
