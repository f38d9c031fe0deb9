"""Hash what can be seen of a live model, so that stored work is reused only for the same one.

The hash covers the model's code and the arrays, tensors, modules, estimators and weight files
that it can reach. It leaves out what a call counter or a log would change: plain numbers, arrays
in lists, and any variable or attribute that the model's own code assigns when it is called. It
holds no address, path or time, so another process gets the same key.
"""

import dis
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import islice, pairwise
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from foolmeter.targets.file_keys import WEIGHT_ENDINGS, Hasher

MOST_OBJECTS, MOST_ITEMS, DEEPEST = 200_000, 5_000, 100
ENTRY_POINTS = {"__call__", "forward", "predict", "predict_proba", "decision_function", "transform"}
WRITERS = {"save", "savez", "savez_compressed", "savemat", "save_file", "dump", "tofile", "write"}
# Attributes of fitted estimators that describe the training run, and differ when it is repeated.
TRAINING_RECORDS = {"cv_results_", "refit_time_", "history_", "optimizer_", "callbacks_"}
TRAINING_RECORDS |= {"callbacks", "memory", "random_state", "_random_seed"}
MODULE_INTERNALS = set(vars(nn.Module())) - {"_forward_hooks", "_forward_pre_hooks"}
PLAIN = (bool, int, float, complex, str, np.generic)

_wanted: ContextVar[bool] = ContextVar("fingerprints", default=True)


def fingerprint(model: Any) -> str:
    """Return a key for a function, method, partial, callable object, module or estimator."""
    walk = _Walk()
    if _wanted.get():
        walk.visit(model, 0)
    return walk.hasher.key


def code_key(instance: object, methods: Iterable[str]) -> str:
    """Return a key for a user's attack or defence, which is used through these ``methods``.

    Nothing else would show that one has changed, so here plain numbers and lists count as well.
    """
    walk = _Walk(methods, exact=True)
    walk.visit(instance, 0)
    return walk.hasher.key


@contextmanager
def without_fingerprints() -> Iterator[None]:
    """Skip the hashing of live models, for work that is not stored."""
    token = _wanted.set(False)
    try:
        yield
    finally:
        _wanted.reset(token)


@lru_cache(maxsize=4096)
def is_installed(file: str) -> bool:
    """Say whether a source file belongs to Python, to an installed package or to foolmeter."""
    roots = (Path(os.__file__).parent, Path(__file__).parents[1])
    path = Path(file)
    in_packages = bool({"site-packages", "dist-packages"} & set(path.parts))
    return in_packages or file.startswith("<frozen") or any(map(path.is_relative_to, roots))


def _is_users(module: str | None) -> bool:
    if (module or "").partition(".")[0] in sys.stdlib_module_names:
        return False
    return not is_installed(getattr(sys.modules.get(module or ""), "__file__", None) or "")


class _Walk:
    """One walk over the objects that a model refers to."""

    def __init__(self, methods: Iterable[str] = ENTRY_POINTS, exact: bool = False) -> None:
        self.hasher, self._exact = Hasher(), exact
        self._seen: dict[int, Any] = {}  # holding each object stops its id from being reused
        self._used = set(methods)  # the names that the code so far reads
        self._assigned: set[str] = set()  # and those that it assigns
        self._writes = False  # whether the function being walked saves files

    def visit(self, value: Any, depth: int, fitted: bool = False) -> None:
        """Add ``value``. In a ``fitted`` library estimator, numbers and lists count as well."""
        if isinstance(value, str | Path) and str(value).lower().endswith(WEIGHT_ENDINGS):
            if not self._writes:
                self.hasher.file(Path(value))
        elif value is None or isinstance(value, PLAIN):
            if fitted or self._exact:
                self.hasher.text(str(value))
        elif id(value) not in self._seen and len(self._seen) < MOST_OBJECTS and depth < DEEPEST:
            self._seen[id(value)] = value
            with suppress(Exception):  # any object may refuse to be inspected
                self._dispatch(value, depth + 1, fitted)

    def _dispatch(self, value: Any, depth: int, fitted: bool) -> None:
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            self._items(value.ravel()[:MOST_ITEMS].tolist(), depth, fitted)
        elif isinstance(value, np.ndarray):
            if fitted or self._exact or value.size > 1:
                self.hasher.array(value)
        elif isinstance(value, Tensor):
            if fitted or self._exact or value.numel() > 1 or isinstance(value, nn.Parameter):
                self.hasher.tensor(value)
        elif isinstance(value, bytes | bytearray):
            if fitted or isinstance(value, bytes):
                self.hasher.array(np.frombuffer(value, np.uint8))
        elif isinstance(value, Mapping):
            self._attributes(dict(islice(value.items(), MOST_ITEMS)), depth, fitted)
        elif isinstance(value, tuple | list):
            self._items(value, depth, fitted)
        elif isinstance(value, FunctionType):
            self._function(value, depth)
        elif isinstance(value, MethodType):
            self._used.add(value.__name__)
            self.hasher.text(value.__name__)
            self._items((value.__func__, value.__self__), depth)
        elif isinstance(value, partial):
            self._items((value.func, value.args, value.keywords), depth)
        elif isinstance(value, ModuleType):
            self._seen.pop(id(value))  # other code may use other names of it
            if _is_users(value.__name__):
                used = {k: v for k, v in vars(value).items() if k in self._used}
                self._attributes({k: v for k, v in used.items() if v is not value}, depth + 9)
        elif isinstance(value, type):
            self._class(value, depth)
        else:
            self._instance(value, depth, fitted)

    def _items(self, items: tuple[Any, ...] | list[Any], depth: int, fitted: bool = False) -> None:
        """Add a sequence. A list may be a log, so only the models in one count."""
        for item in items[:MOST_ITEMS]:
            if fitted or self._exact or isinstance(items, tuple) or _is_model(item):
                self.visit(item, depth, fitted)

    def _attributes(self, found: Mapping[Any, Any], depth: int, fitted: bool = False) -> None:
        for name, value in found.items():
            is_state = name in TRAINING_RECORDS or (name in self._assigned and not fitted)
            if not is_state and (fitted or isinstance(name, str) or _is_model(value)):
                self.visit(value, depth, fitted)

    def _function(self, function: FunctionType, depth: int) -> None:
        code, outer = function.__code__, self._writes
        found = {"defaults": function.__defaults__, "keywords": function.__kwdefaults__}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # the cell is empty
                found[name] = cell.cell_contents
        self.hasher.text(code.co_name)
        if not is_installed(code.co_filename):
            names = self._code(code)
            self._writes = bool(WRITERS.intersection(names))
            found |= {n: function.__globals__[n] for n in names if n in function.__globals__}
            self._named_files(code, found)
        self._attributes(found | vars(function), depth)
        self._writes = outer

    def _code(self, code: CodeType) -> list[str]:
        """Add a function's instructions, note what it assigns, and return the names it uses."""
        names: list[str] = []
        for one in _nested(code):
            constants = [_constant(c) for c in one.co_consts if not isinstance(c, CodeType)]
            self.hasher.text(one.co_code, one.co_names, constants)
            self._assigned |= _assigned_by(one, code.co_freevars)
            names += one.co_names
        self._used.update(names)
        return names

    def _named_files(self, code: CodeType, found: dict[str, Any]) -> None:
        """Add the weight files that a function names, beside its source or a folder it knows."""
        texts = [c for one in _nested(code) for c in one.co_consts if isinstance(c, str)]
        folders = [Path(), Path(code.co_filename).parent]
        folders += [value for value in found.values() if isinstance(value, Path)]
        for text in texts:
            if text.lower().endswith(WEIGHT_ENDINGS):
                paths = (folder / text for folder in folders)
                self.visit(next(filter(os.path.isfile, paths), None), 0)

    def _class(self, kind: type, depth: int) -> None:
        """Add the methods of a user's class that the model can reach, and its class attributes."""
        self.hasher.text(kind.__name__)
        waiting = [
            (name, getattr(member, "__func__", getattr(member, "fget", member)))
            for base in kind.__mro__
            if _is_users(base.__module__)
            for name, member in sorted(vars(base).items())
            if name != "__init__"
        ]
        while reached := [pair for pair in waiting if pair[0] in self._used]:
            waiting = [pair for pair in waiting if pair[0] not in self._used]
            for name, member in reached:
                self._attributes({name: member}, depth)

    def _instance(self, value: Any, depth: int, fitted: bool) -> None:
        kind = type(value)
        package, users = kind.__module__.partition(".")[0], _is_users(kind.__module__)
        if package in sys.stdlib_module_names and not isinstance(value, SimpleNamespace):
            self.visit(getattr(value, "__dict__", {}).get("__wrapped__"), depth)
            return
        if not (users or fitted or _is_model(value) or isinstance(value, SimpleNamespace)):
            return
        self._class(kind, depth)
        slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
        state = {name: getattr(value, name, None) for name in slots if name[:2] != "__"}
        state |= getattr(value, "__dict__", {})
        if isinstance(value, nn.Module):
            self._module(value, state, depth)
        elif not state and kind.__module__.startswith("sklearn.tree."):  # a compiled tree
            self.visit(value.__getstate__(), depth, fitted)
        else:
            is_fitted = not users and (fitted or hasattr(kind, "get_params"))
            self._attributes(dict(sorted(state.items())), depth, is_fitted)

    def _module(self, module: nn.Module, state: dict[str, Any], depth: int) -> None:
        own = dict(module.named_parameters(recurse=False))
        buffers = dict(module.named_buffers(recurse=False))
        children = tuple(module.children())
        # Quantised layers keep their weights in neither parameters nor buffers.
        packed = {} if own or buffers or children else module.state_dict()
        kept = {name: one for name, one in buffers.items() if name not in self._assigned}
        for weights in (own | kept | packed).values():
            self.visit(weights, depth, fitted=True)
        self._items(children, depth)
        # Weight normalisation and pruning recompute `weight` from `weight_v` or `weight_orig`.
        skipped = MODULE_INTERNALS | {name.rpartition("_")[0] for name in own}
        self._attributes({k: v for k, v in sorted(state.items()) if k not in skipped}, depth)


def _is_model(value: Any) -> bool:
    kind = type(value)
    return callable(value) or any(hasattr(kind, name) for name in ("predict", "transform", "run"))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _constant(value: Any) -> Any:
    """Give a set an order, since its own changes from one process to the next."""
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value


def _assigned_by(code: CodeType, closure: tuple[str, ...]) -> set[str]:
    """Return the attributes, outer variables and dictionary keys that some code assigns."""
    names = set()
    for before, step in pairwise(dis.get_instructions(code)):
        is_outer = step.opname == "STORE_DEREF" and step.argval in closure
        if is_outer or step.opname in ("STORE_ATTR", "STORE_GLOBAL"):
            names.add(step.argval)
        elif step.opname == "STORE_SUBSCR" and before.opname == "LOAD_CONST":
            names.add(str(before.argval))
    return names
