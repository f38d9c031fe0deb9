"""``timm:NAME`` and ``timm:NAME@SIZE``: a pretrained image model behind its own preprocessing."""

from typing import Any

import torch
from torch import Tensor, nn

from foolmeter.core.errors import InputError, import_extra
from foolmeter.core.keys import module_key
from foolmeter.core.resizing import Resizing
from foolmeter.core.samples import Classes
from foolmeter.core.spatial import channels_last
from foolmeter.targets.model import Model, Networked


class _Normalise(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(config["mean"]).reshape(-1, 1, 1))
        self.register_buffer("std", torch.tensor(config["std"]).reshape(-1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) / self.std).contiguous(memory_format=torch.channels_last)


def load_timm(spec: str, device: torch.device) -> Model:
    timm = import_extra("timm", "timm")
    name, _, size = spec.removeprefix("timm:").partition("@")
    if size and not (size.isdecimal() and int(size) > 0):
        raise InputError(f"In {spec}, the part after @ must be a size in pixels, such as @299.")
    try:
        body = timm.create_model(name, pretrained=True)
    except Exception as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"timm could not load {name!r}: {reason}") from error
    config = body.pretrained_cfg
    channels, *own = config["input_size"]
    sides = (int(size),) * 2 if size else tuple(own)
    if config.get("fixed_input_size") and sides != tuple(own):
        raise InputError(f"{name} only takes {own[0]} px. Leave out @{size}.")
    mode = "bicubic" if config.get("interpolation") == "bicubic" else "bilinear"
    network = Resizing(nn.Sequential(_Normalise(config), body), sides, mode)
    network = channels_last(network.eval().requires_grad_(False).to(device))
    classes, synsets = _imagenet_classes(timm, body)
    return Model(
        spec,
        Networked(network),
        key=f"{module_key(network)}{sides}{mode}",
        classes=classes,
        aliases=synsets,
        shape=(channels, None, None),
        resizes_to=sides,
    )


def _imagenet_classes(timm: Any, body: Any) -> tuple[Classes, tuple[str, ...]]:
    """Column numbers as labels, with ImageNet's names and WordNet ids where timm knows them."""
    columns = range(body.num_classes)
    labels = tuple(str(column) for column in columns)
    subset = timm.data.infer_imagenet_subset(body)
    if subset is None:
        return Classes(labels, tuple(body.pretrained_cfg.get("label_names") or labels)), ()
    info = timm.data.ImageNetInfo(subset)
    names = tuple(info.index_to_description(column).split(",")[0] for column in columns)
    return Classes(labels, names), tuple(info.index_to_label_name(column) for column in columns)
