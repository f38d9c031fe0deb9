"""Tell the files that foolmeter wrote from the user's own.

A file is recognised by its content, so this also holds for one that was moved or renamed.
"""

import re
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from foolmeter.core.errors import InputError

ARCHIVE_COMMENT = b"Written by foolmeter."
WORK_FOLDERS = ("journal", "runs", "tasks", "substitutes", "cells")
TABLE_HEADER = re.compile(
    rb"attack,defence,aware,norm,eps,eps_text,limits,black_box,"
    rb"(comparison,\S+,errors,seconds,failure\S*|index,status,queries,linf,l2,(y,)?before,after)\r\n"
    rb"|filename,label,index,status,queries,linf,l2,(y,)?before,after\r\n"
    rb"|Group,[^\r\n]+, published\"\r\n"
)
RESULTS_START = re.compile(rb'\{\s*"format": \d+,\s*"(clean|paper)":')
PAGE_TITLE = b'<link rel="icon" href="data:,">\n<title>foolmeter: '
BYTES_LOOKED_AT = 2**16


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(BYTES_LOOKED_AT)


def _is_our_archive(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return archive.comment == ARCHIVE_COMMENT


def _is_our_tensor_file(path: Path) -> bool:
    from safetensors import safe_open

    with safe_open(path, "numpy") as file:
        return "foolmeter" in (file.metadata() or {})


def _is_our_onnx_file(path: Path) -> bool:
    import onnx

    model = onnx.load(path, load_external_data=False)
    return any(entry.key == "foolmeter" for entry in model.metadata_props)


def _is_our_epochs_file(path: Path) -> bool:
    import mne

    columns = list(mne.read_epochs(path, preload=False, verbose="error").metadata)
    return columns[1:5] + columns[-1:] == ["status", "queries", "linf", "l2", "after"]


_RECOGNISERS: dict[str, Callable[[Path], bool]] = {
    ".csv": lambda path: bool(TABLE_HEADER.match(_head(path))),
    ".html": lambda path: PAGE_TITLE in _head(path),
    ".json": lambda path: bool(RESULTS_START.match(_head(path))),
    ".npz": _is_our_archive,
    ".safetensors": _is_our_tensor_file,
    ".checkpoint": _is_our_tensor_file,
    ".onnx": _is_our_onnx_file,
    ".fif": _is_our_epochs_file,
    ".gz": _is_our_epochs_file,
}


def is_ours(path: Path) -> bool:
    """Whether foolmeter wrote this file. One that cannot be read counts as the user's."""
    with suppress(Exception):  # Each library raises its own kinds of error.
        return _RECOGNISERS[path.suffix.lower()](path)
    return False


def is_audit_output(path: Path) -> bool:
    """Whether this file or folder holds an audit's work or exports, and so is not data."""
    if path.is_dir():
        is_work = path.name in WORK_FOLDERS and (path.parent / "journal").is_dir()
        return is_work or is_ours(path / "labels.csv")
    is_export = path.name.lower().endswith((".csv", "-epo.fif", "-epo.fif.gz"))
    return is_export and path.name != "labels.csv" and is_ours(path)


def check_replaceable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse to write over one of a command's ``inputs``, or a file that is not foolmeter's."""
    if not (path.exists() or path.is_symlink()):
        return
    if path.exists() and any(one.exists() and path.samefile(one) for one in inputs):
        raise InputError(
            f"--out would overwrite {path}, which this command reads. Use another name."
        )
    if not (path.is_file() and path.stat().st_size == 0) and not is_ours(path):
        raise InputError(
            f"{path} exists, and is not an output of foolmeter's, so it will not be overwritten. "
            "Move it, or use another --out."
        )
