"""timm's pretrained models and saved folders, behind timm's own evaluation transform."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from foolmeter.core.errors import InputError, import_extra
from foolmeter.core.keys import key_of, module_key
from foolmeter.core.resizing import Resizing
from foolmeter.core.samples import Classes
from foolmeter.core.spatial import channels_last
from foolmeter.core.tensor_files import under
from foolmeter.targets.classes import numbered
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model, TorchModel
from foolmeter.targets.preprocessing import Normalise, Preprocessed

FOLDER = "local-dir:"


def is_timm_folder(path: Path) -> bool:
    """Say whether a folder was written by timm's ``save_for_hf``."""
    try:
        return "architecture" in json.loads((path / "config.json").read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def load_timm(spec: str, loading: Loading) -> Model:
    """Load ``timm:NAME`` or ``timm:NAME@SIZE``, where NAME may also be a saved folder."""
    name, size = _parse(spec)
    folder = Path(name.removeprefix(FOLDER)).expanduser()
    if not is_timm_folder(folder):
        return _wrapped(spec, _create(name, pretrained=True), size, loading.device)
    if not (folder / "model.safetensors").is_file() and not loading.allow_pickle:
        raise InputError(
            f"{folder} has no model.safetensors, and weights in other formats are pickles. Save it "
            "with safe_serialization=True, or give --allow-pickle if you trust the folder."
        )
    shown = folder.resolve().name + (f"@{size}" if size else "")
    model = _wrapped(shown, _create(f"{FOLDER}{folder}", pretrained=True), size, loading.device)
    model.recipe = {}  # the folder may be gone by the time that a hardened file is opened
    return model


def rebuild_timm(recipe: dict[str, Any], weights: dict[str, Tensor], device: torch.device) -> Model:
    """Build a model from its `Model.recipe` and its weights, without downloading any."""
    name, size = _parse(recipe["timm"])
    body = _create(name, pretrained=False)
    body.load_state_dict(under("body.1.", weights))
    return _wrapped(recipe["timm"], body, size, device, whole=not recipe.get("own_transform"))


def _parse(spec: str) -> tuple[str, int | None]:
    text = spec.removeprefix("timm:")
    if "@" not in text or Path(text).is_dir():
        return text, None
    name, _, size = text.rpartition("@")
    if not (size.isdecimal() and int(size) > 0):
        raise InputError(f"In {spec}, the part after @ must be a size in pixels, such as @299.")
    return name, int(size)


def _create(name: str, pretrained: bool) -> Any:
    timm = import_extra("timm", "timm")
    try:
        body = timm.create_model(name, pretrained=pretrained)
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"timm could not load {name!r}: {reason}") from error
    if not body.num_classes:
        raise InputError(
            f"{name} has no classifier head, so it returns features and not class scores. Give a "
            "model that was fine-tuned for classification."
        )
    return body


def _wrapped(
    spec: str, body: Any, size: int | None, device: torch.device, whole: bool = False
) -> Model:
    """Put a network behind timm's transform, or a plain resize if ``size`` or ``whole`` is set."""
    timm = import_extra("timm", "timm")
    config = timm.data.resolve_model_data_config(body)
    channels, *own = config["input_size"]
    sides = (size, size) if size else tuple(own)
    if body.pretrained_cfg.get("fixed_input_size") and sides != tuple(own):
        raise InputError(f"{spec} only takes images of {own[0]} px. Write @{own[0]}, not @{size}.")
    body = channels_last(body.eval().requires_grad_(False).to(device))
    network: Resizing
    if whole or size:
        mode = "bicubic" if config["interpolation"] == "bicubic" else "bilinear"
        normalise = Normalise(tuple(config["mean"]), tuple(config["std"]))
        network = Resizing(nn.Sequential(normalise, body), sides, mode)
        key, crops = f"{module_key(network)}{sides}{mode}", False
    else:
        transform = timm.data.create_transform(**config)
        network = Preprocessed(body, partial(_transformed, transform), channels)
        copy = network.copy_for()
        key, crops = key_of(module_key(body), config), copy is not None and copy.crops
    classes, aliases = _classes(timm, body)
    return Model(
        spec,
        TorchModel(network).to(device),
        key=key,
        classes=classes,
        aliases=aliases,
        shape=(channels, None, None),
        resizes_to=sides,
        crops=crops,
        recipe={"timm": spec, "own_transform": isinstance(network, Preprocessed)},
    )


def _transformed(transform: Any, images: list[Image.Image]) -> Tensor:
    return torch.stack([transform(image) for image in images])


def _classes(timm: Any, body: Any) -> tuple[Classes, tuple[str, ...]]:
    """Return the classes and their aliases: the model's own names, or else ImageNet's."""
    config, labels = body.pretrained_cfg, numbered(body.num_classes).labels
    if own := config.get("label_names"):
        by_column = own if isinstance(own, dict) else dict(enumerate(own))
        by_label = {str(column): str(name) for column, name in by_column.items()}
        aliases = tuple(by_label.get(label, label) for label in labels)
        described = config.get("label_descriptions") or {}
        return Classes(labels, tuple(described.get(one, one) for one in aliases)), aliases
    if (subset := timm.data.infer_imagenet_subset(body)) is None:
        return Classes(labels, labels), ()
    info, columns = timm.data.ImageNetInfo(subset), range(body.num_classes)
    names = tuple(info.index_to_description(column).split(",")[0] for column in columns)
    return Classes(labels, names), tuple(info.index_to_label_name(column) for column in columns)
