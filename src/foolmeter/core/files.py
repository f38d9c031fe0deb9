"""Files that appear whole or not at all, and the version of their formats."""

import hashlib
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from foolmeter.core.errors import InputError

FORMAT = 1


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """Write beside ``path``, and take its name only once every byte is on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_key(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def write_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_outcomes(path: Path) -> dict[str, np.ndarray]:
    """All of a shard but its inputs, which are nearly all of its size."""
    with np.load(path) as file:
        return {name: file[name] for name in file.files if name != "X"}


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def check_destination(path: Path, endings: tuple[str, ...] = (".safetensors",)) -> None:
    """Refuse, before any training, a name that the result could not be saved or loaded under."""
    if path.suffix.lower() not in endings or path.is_dir():
        raise InputError(f"--out must name a file that ends in {' or '.join(endings)}, not {path}.")
    path.parent.mkdir(parents=True, exist_ok=True)


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this foolmeter reads up to {FORMAT}. Upgrade it."
        )
