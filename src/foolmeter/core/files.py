"""Write files atomically, and never over a file that foolmeter did not write."""

import ast
import hashlib
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from foolmeter.core.errors import InputError
from foolmeter.core.ownership import ARCHIVE_COMMENT, check_replaceable
from foolmeter.core.records import Arrays

FORMAT = 1
DRAFT_ENDING = ".foolmeter-draft"
DAMAGE = (OSError, EOFError, ValueError, KeyError, NotImplementedError, RuntimeError)
ARCHIVE_DAMAGE = (*DAMAGE, zipfile.BadZipFile, zlib.error)


@contextmanager
def atomic(path: Path, *, named_by_key: bool = False) -> Iterator[IO[bytes]]:
    """Yield a temporary file beside ``path``, which takes that name once it is complete on disk.

    Every file that foolmeter writes goes through here, and one that it did not write is never
    replaced. A file that is ``named_by_key`` has a content key in its path. That name can only be
    ours, so the file is replaced even if it is too damaged to be recognised.
    """
    if not named_by_key:
        check_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}{DRAFT_ENDING}")
    try:
        with draft.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_key(path: Path) -> str:
    """Return a hash of the file's content, as sixteen hex digits."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def write_npz(path: Path, arrays: Mapping[str, Any], *, named_by_key: bool = False) -> None:
    """Save arrays as NumPy does, in an archive whose comment marks it as foolmeter's."""
    with atomic(path, named_by_key=named_by_key) as file:
        np.savez(file, allow_pickle=False, **arrays)
        with zipfile.ZipFile(file, "a") as archive:
            archive.comment = ARCHIVE_COMMENT


def read_arrays(path: Path, *, without: str = "") -> Arrays:
    """Read one of an audit's own ``.npz`` files, leaving out the array named in ``without``."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return {name: arrays[name] for name in arrays.files if name != without}
    except ARCHIVE_DAMAGE as error:
        raise InputError(
            f"{path} is missing or damaged ({error}). Run the command that made it again, with "
            "the same --out, and it will be made anew."
        ) from error


def read_outcomes(path: Path) -> Arrays:
    """Read all of a shard but its inputs, which make up nearly all of its size."""
    return read_arrays(path, without="X")


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text through `atomic`."""
    with atomic(path) as file:
        file.write(text.encode())


def check_destination(
    path: Path, endings: tuple[str, ...] = (".safetensors",), inputs: Iterable[Path] = ()
) -> None:
    """Refuse, before any work, a path that the result could not or must not be saved under."""
    if path.suffix.lower() not in endings or path.is_dir():
        raise InputError(f"--out must name a file that ends in {' or '.join(endings)}, not {path}.")
    check_replaceable(path, inputs)
    path.parent.mkdir(parents=True, exist_ok=True)


def named_files(*specs: Any) -> list[Path]:
    """Return the paths among a command's arguments, which may also be live objects.

    For ``file.py:object`` these are all paths that the file spells out, since it may load them.
    """
    paths = []
    for spec in (os.fspath(one) for one in specs if isinstance(one, str | os.PathLike)):
        paths.append(Path(spec).expanduser())
        if (source := Path(spec.rpartition(":")[0]).expanduser()).suffix == ".py":
            with suppress(OSError, SyntaxError, ValueError):  # loading it will say what is wrong
                nodes = ast.walk(ast.parse(source.read_bytes()))
                texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant)]
                paths += [folder / text for text in texts for folder in (Path(), source.parent)]
    return list(filter(os.path.isfile, paths))


def check_format(version: int, path: Path) -> None:
    """Raise `InputError` if a file has a newer format than this foolmeter reads."""
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this foolmeter reads up to {FORMAT}. Upgrade it."
        )
