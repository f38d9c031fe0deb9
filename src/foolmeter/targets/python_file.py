"""Run the user's ``file.py``, and note which other files went into the model that it builds."""

import ast
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from foolmeter.core.errors import InputError, ModelError, listed
from foolmeter.core.keys import key_of
from foolmeter.targets.file_keys import WEIGHT_ENDINGS, Hasher
from foolmeter.targets.fingerprint import is_installed

# While a file runs, this maps each path that it opens to whether it was opened for writing.
_opened: ContextVar[dict[str, bool] | None] = ContextVar("opened", default=None)
# The neighbours that earlier files imported, by module name.
_neighbours: set[str] = set()


class NamedObject(NamedTuple):
    """An object of the user's file, with a key of all that it was built from."""

    name: str
    value: Any
    key: str


def named_object(spec: str, role: str) -> NamedObject | None:
    """Load ``file.py:object``, or return None for any other text. ``role`` is for the errors."""
    file, _, attribute = spec.rpartition(":")
    if spec.endswith(".py"):
        raise InputError(f"Say which object in {spec} is the {role}, as in {spec}:{role}.")
    if not file.endswith(".py"):
        return None
    if not (path := Path(file).expanduser()).is_file():
        raise InputError(f"The {role} file {path} does not exist.")
    try:
        return NamedObject(f"{path.name}:{attribute}", *object_from(path, attribute))
    except ModelError as error:
        raise (error if role == "model" else InputError(error)) from error.__cause__


def object_from(path: Path, attribute: str) -> tuple[Any, str]:
    """Run a Python file, and return one object of it with a key for where that came from.

    The key covers the file, the modules beside it that it imports, and the files beside it that
    it reads while it runs.
    """
    source, folder = path.read_bytes(), path.resolve().parent
    name = f"foolmeter_model_{key_of(source.hex(), attribute)}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sources = _sources(path.resolve(), folder, [])
    try:
        with _importing_afresh(folder, sources[1:]), _noting_opened_files() as opened:
            # Compiled afresh: Python's cache can miss an edit made within the same second.
            exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise ModelError(f"Running {path} raised {type(error).__name__}: {error}") from error
    if not hasattr(module, attribute):
        usable = [name for name, v in vars(module).items() if callable(v) and name[0] != "_"]
        raise InputError(f"{path} defines no {attribute!r}. It has: {listed(usable)}.")
    hasher = Hasher()
    for file in (*sources, *_inputs(opened, folder)):
        hasher.file(file)
    return getattr(module, attribute), key_of(hasher.key, attribute)


def _sources(path: Path, folder: Path, found: list[Path]) -> list[Path]:
    """Add to ``found`` a source file and those in ``folder`` that it imports, directly or not."""
    if path in found or not path.is_file():
        return found
    found.append(path)
    with suppress(SyntaxError, ValueError, IndexError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            level, prefix = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                place = path.parents[level - 1] if level else folder
                for part in filter(None, f"{prefix}.{alias.name}".split(".")):
                    place = place / part
                    _sources(place.with_suffix(".py"), folder, found)
                    _sources(place / "__init__.py", folder, found)
    return found


@contextmanager
def _importing_afresh(folder: Path, helpers: list[Path]) -> Iterator[None]:
    """Let a file import its neighbours as a script does, without an earlier file's stale copies."""
    while _neighbours:
        sys.modules.pop(_neighbours.pop(), None)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    before, setting = set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = setting
        files = set(map(str, helpers))
        for name in set(sys.modules) - before:
            if getattr(sys.modules[name], "__dict__", {}).get("__file__") in files:
                _neighbours.add(name)


@contextmanager
def _noting_opened_files() -> Iterator[dict[str, bool]]:
    _listen()
    opened: dict[str, bool] = {}
    token = _opened.set(opened)
    try:
        yield opened
    finally:
        _opened.reset(token)


@cache
def _listen() -> None:
    """Install the hook once, as Python cannot remove one."""
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (opened := _opened.get()) is None or isinstance(arguments[0], int):
        return
    # What an import reads is left out, since a module that is already loaded reads nothing.
    callers = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe(1)))
    inside = takewhile(lambda code: code is not object_from.__code__, callers)
    if not any(code.co_filename.startswith("<frozen importlib") for code in inside):
        path = str(Path(os.fsdecode(arguments[0])).absolute())
        opened[path] = opened.get(path, False) or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))


def _inputs(opened: dict[str, bool], folder: Path) -> list[Path]:
    """Pick the files that the model was built from. One that was written counts only as weights."""
    found = set()
    for name, written in opened.items():
        path = Path(name).parent.resolve() / Path(name).name
        if path.is_relative_to(folder) and not is_installed(name) and path.suffix != ".py":
            hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
            if not hidden and (not written or name.lower().endswith(WEIGHT_ENDINGS)):
                found.add(path)
    return sorted(found)
