"""Pretrained image models behind their own preprocessing: timm's, and Hugging Face's."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from foolmeter.core.errors import InputError, import_extra
from foolmeter.core.keys import module_key
from foolmeter.core.resizing import Resizing
from foolmeter.core.samples import Classes
from foolmeter.core.spatial import channels_last
from foolmeter.core.tensor_files import under
from foolmeter.targets.classes import numbered
from foolmeter.targets.model import Model, Networked
from foolmeter.targets.scaling import Normalise

BICUBIC = 3


def _whole(
    name: str,
    body: nn.Module,
    mean: Sequence[float],
    std: Sequence[float],
    sides: tuple[int, ...],
    mode: str,
) -> Model:
    """The whole image is resized, with no crop, so that all of a perturbation is seen."""
    network = Resizing(nn.Sequential(Normalise(tuple(mean), tuple(std)), body), sides, mode)
    key = f"{module_key(network)}{sides}{mode}"
    return Model(name, Networked(network), key=key, shape=(len(mean), None, None), resizes_to=sides)


def load_timm(spec: str, device: torch.device, weights: dict[str, Tensor] | None = None) -> Model:
    """``timm:NAME`` or ``timm:NAME@SIZE``. Given ``weights``, nothing is downloaded."""
    timm = import_extra("timm", "timm")
    name, _, size = spec.removeprefix("timm:").partition("@")
    if size and not (size.isdecimal() and int(size) > 0):
        raise InputError(f"In {spec}, the part after @ must be a size in pixels, such as @299.")
    try:
        body = timm.create_model(name, pretrained=weights is None)
    except Exception as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"timm could not load {name!r}: {reason}") from error
    config = body.pretrained_cfg
    own = tuple(config["input_size"][1:])
    sides = (int(size),) * 2 if size else own
    if config.get("fixed_input_size") and sides != own:
        raise InputError(f"{name} only takes {own[0]} px. Leave out @{size}.")
    if weights is not None:
        body.load_state_dict(under("body.1.", weights))
    mode = "bicubic" if config.get("interpolation") == "bicubic" else "bilinear"
    body = channels_last(body.eval().requires_grad_(False).to(device))
    model = _whole(spec, body, config["mean"], config["std"], sides, mode)
    assert model.network is not None
    model.network.to(device)
    model.classes, model.aliases = _imagenet_classes(timm, body)
    model.recipe = {"timm": spec}
    return model


def _imagenet_classes(timm: Any, body: Any) -> tuple[Classes, tuple[str, ...]]:
    """Column numbers as labels, with ImageNet's names and WordNet ids where timm knows them."""
    columns, labels = range(body.num_classes), numbered(body.num_classes).labels
    subset = timm.data.infer_imagenet_subset(body)
    if subset is None:
        return Classes(labels, tuple(body.pretrained_cfg.get("label_names") or labels)), ()
    info = timm.data.ImageNetInfo(subset)
    names = tuple(info.index_to_description(column).split(",")[0] for column in columns)
    return Classes(labels, names), tuple(info.index_to_label_name(column) for column in columns)


class _Logits(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x.to(next(self.body.parameters()).dtype).contiguous()).logits


def load_hugging_face(spec: str, device: torch.device) -> Model:
    """``hf:NAME``, or a folder from ``save_pretrained``. Only safetensors are read, and no code."""
    transformers, name = import_extra("transformers", "huggingface"), spec.removeprefix("hf:")
    transformers.logging.disable_progress_bar()
    try:
        body = transformers.AutoModelForImageClassification.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False
        )
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{name!r} cannot be loaded as an image classifier: {reason}") from error
    return from_hugging_face(spec, body.eval().requires_grad_(False).to(device), processor)


def from_hugging_face(name: str, body: Any, processor: Any = None) -> Model:
    """A bare model gets the processor that was saved with it, if that is on this machine."""
    if processor is None and body.name_or_path:
        with suppress(OSError, ValueError):
            processors = import_extra("transformers", "huggingface").AutoImageProcessor
            processor = processors.from_pretrained(
                body.name_or_path, local_files_only=True, trust_remote_code=False
            )
    labels = numbered(body.config.num_labels).labels
    names = tuple(str(body.config.id2label[int(label)]).split(",")[0] for label in labels)
    classes = Classes(labels, labels if names[0] == "LABEL_0" else names)
    if processor is None:
        return Model.of_module(name, body, classes=classes)
    size = dict(
        processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size
    )
    sides = tuple(size.get(axis) or size["shortest_edge"] for axis in ("height", "width"))
    factor = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    mean, std = (
        (processor.image_mean, processor.image_std)
        if processor.do_normalize
        else ([0] * 3, [1] * 3)
    )
    mode = "bicubic" if processor.resample == BICUBIC else "bilinear"
    model = _whole(
        name, _Logits(body), [m / factor for m in mean], [s / factor for s in std], sides, mode
    )
    assert model.network is not None
    model.network.to(body.device)
    model.classes = classes
    return model
