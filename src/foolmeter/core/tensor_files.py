"""Save and load models, generators, defences and checkpoints as versioned safetensors files."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from foolmeter.core.errors import InputError
from foolmeter.core.files import FORMAT, atomic, check_format


def save_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], details: Mapping[str, Any]
) -> None:
    """Save tensors with JSON details, marked with their kind and the format version."""
    header = json.dumps({"format": FORMAT, "kind": kind, **details})
    # The tensors are copied, since tied weights share memory, which the format does not allow.
    plain = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    with atomic(path) as file:
        file.write(safetensors.torch.save(plain, {"foolmeter": header}))


def load_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors, on the CPU, and the details that `save_tensors` wrote to ``path``.

    Raises `InputError` if the file is unreadable, holds another ``kind``, or has a newer format.
    """
    if not path.is_file():
        raise InputError(f"The {kind} file {path} does not exist.")
    try:
        with safe_open(path, "pt") as file:
            header = (file.metadata() or {}).get("foolmeter")
            if header is None:
                raise InputError(
                    f"{path} holds bare weights, not a foolmeter {kind}. Build your network in a "
                    "Python file, load the weights there, and pass file.py:object."
                )
            details = json.loads(header)
            check_format(details.pop("format"), path)
            if (found := details.pop("kind")) != kind:
                raise InputError(f"{path} holds a {found}, but a {kind} is needed here.")
            names = file.keys()
            # Without the copies the file would stay mapped, and Windows could not replace it.
            return {name: file.get_tensor(name).clone() for name in names}, details
    except SafetensorError as error:
        raise InputError(f"{path} is not a readable safetensors file: {error}") from error


def kind_of(path: Path) -> str | None:
    """Return the kind that `save_tensors` recorded in ``path``, or None for any other file."""
    if path.suffix.lower() != ".safetensors":
        return None
    with suppress(SafetensorError, OSError), safe_open(path, "pt") as file:
        return json.loads((file.metadata() or {}).get("foolmeter", "{}")).get("kind")
    return None


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors whose names begin with ``prefix``, with the prefix removed."""
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors with ``prefix`` added to each name. `under` undoes this."""
    return {prefix + name: value for name, value in tensors.items()}


def tupled(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the lists in ``fields`` back into the tuples that they were before JSON stored them."""
    return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
