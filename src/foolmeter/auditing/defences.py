"""Turn the values of ``--defence`` into what stands in the audited model's place."""

import inspect
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from foolmeter.attacks.registry import distinct_names
from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of
from foolmeter.core.records import Rows
from foolmeter.core.samples import Samples
from foolmeter.defences.base import Defence, UsersLayer
from foolmeter.defences.built_in import BuiltInDefence, defence_named
from foolmeter.defences.defended import Front, defend, put_behind
from foolmeter.defences.files import Hardened, read_hardened
from foolmeter.defences.loading import hardened_file, open_model
from foolmeter.targets.fingerprint import code_key
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model
from foolmeter.targets.python_file import named_object


@dataclass(frozen=True)
class ChosenDefence:
    """A defence of an audit.

    Attributes:
        name: Its name in the report.
        content: A built-in defence with its weights, the user's own, or a model to take the
            audited one's place.
        key: For the user's own, a key of its code and settings.
    """

    name: str
    content: Hardened | Defence | Model
    key: str = ""

    @property
    def trained_on(self) -> Rows:
        """The marks of the inputs that it was trained on."""
        parts = {} if isinstance(self.content, Defence) else self.content.parts
        return parts.get("train", np.empty(0, dtype=np.int64))

    def apply(
        self, model: Model, data: Samples, device: torch.device
    ) -> tuple[Model, Front | None]:
        """Return the defended model, and what an aware attacker puts in front of its surrogates."""
        content, domain = self.content, data.domain
        if isinstance(content, Model):
            return content, None
        if isinstance(content, Hardened):
            known = None if content.defence.retrains else Front.of(content, domain.unit, device)
            return defend(model, content, domain, device), known
        layer = UsersLayer(self.name, content, data.read(next(data.batches())[:4]).to(device))
        front = Front(layer, self.key, device)
        return put_behind(model, front, self.name, domain, layer.random), front


def choose_defences(specs: tuple[Any, ...], data: Samples, loading: Loading) -> list[ChosenDefence]:
    """Resolve names, files, ``file.py:object`` and objects."""
    chosen = [_resolve(spec, data, loading) for spec in specs]
    own = [one for one in chosen if isinstance(one.content, Defence)]
    renamed = iter(distinct_names([one.name for one in own], [one.content for one in own]))
    names = [next(renamed) if one.key else one.name for one in chosen]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two defences are both called {repeated[0]}. Drop or rename one.")
    return [replace(one, name=name) for one, name in zip(chosen, names, strict=True)]


def _resolve(spec: Any, data: Samples, loading: Loading) -> ChosenDefence:
    value, name, origin = getattr(spec, "hardened", spec), None, ""
    if path := hardened_file(spec):
        value, name = read_hardened(path), path.name
    elif isinstance(spec, str | os.PathLike):
        if (named := named_object(os.fspath(spec), "defence")) is not None:
            spec, value, origin = named, named.value, named.key
        elif not _names_a_model(os.fspath(spec)):
            value = defence_named(os.fspath(spec), data)
    if inspect.isclass(value) and issubclass(value, Defence):
        value = value()
    if isinstance(value, BuiltInDefence):
        value = _untrained(value, data)
    if isinstance(value, Hardened):
        value.defence.check_fits(data)
        return ChosenDefence(name or str(value.defence), value)
    if isinstance(value, Defence):
        key = key_of(code_key(value, ["transform"]), origin)
        return ChosenDefence(type(value).__name__, value, key)
    model = open_model(spec, loading)
    model.adapt_to(data)
    return ChosenDefence(model.name, model)


def _names_a_model(text: str) -> bool:
    path = Path(text).expanduser()
    is_saved = path.is_file() or (path / "config.json").is_file()
    return is_saved or bool(re.match(r"(timm|hf|https?):", text, re.IGNORECASE))


def _untrained(defence: BuiltInDefence, data: Samples) -> Hardened:
    if (spec := defence.spec(data)).is_trained:
        raise InputError(
            f"The defence {spec.name} is useless untrained, and no weights come with it. Run "
            f"'foolmeter harden MODEL DATA --defence {spec.name} --out FILE.safetensors', and "
            "give that file as --defence."
        )
    return Hardened(spec, spec.build())
