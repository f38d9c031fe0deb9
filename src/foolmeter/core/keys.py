"""Hash arrays, settings and modules to short keys, which name stored work and seed randomness."""

import hashlib
import json
from dataclasses import fields, is_dataclass

import numpy as np
import torch
from torch import Tensor, nn


def key_of(*parts: object) -> str:
    """Return a hash of arrays, tensors and JSON-like values, as sixteen hex digits."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(f"{part.dtype}{tuple(part.shape)}".encode())
            part = part.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(json.dumps(part, sort_keys=True, default=_described).encode())
    return digest.hexdigest()[:16]


def _described(part: object) -> object:
    """Describe a dataclass by its fields and a function by its name, with no memory address."""
    if is_dataclass(part):
        return [type(part).__name__, {one.name: getattr(part, one.name) for one in fields(part)}]
    return getattr(part, "__qualname__", None) or repr(part)


def module_key(module: nn.Module) -> str:
    """Return a hash of a module's layer types and weights."""
    layers = [type(layer).__name__ for layer in module.modules()]
    return key_of(layers, *module.state_dict().values())
