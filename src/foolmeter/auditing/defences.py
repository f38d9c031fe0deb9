"""From ``--defence`` to what stands in the audited model's place."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core.errors import InputError
from foolmeter.core.samples import Samples
from foolmeter.defences.catalogue import defence_named
from foolmeter.defences.files import Hardened, read_hardened
from foolmeter.defences.loading import hardened_file, open_model
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model


@dataclass(frozen=True)
class Shield:
    """A defence to put in front of the model, or another model to take its place."""

    name: str
    content: Hardened | Model

    @property
    def trained_on(self) -> np.ndarray:
        return self.content.parts.get("train", np.empty(0, dtype=np.int64))


def read_shields(specs: tuple[Any, ...], data: Samples, loading: Loading) -> list[Shield]:
    shields = [_shield(spec, data, loading) for spec in specs]
    names = [shield.name for shield in shields]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two defences are both called {repeated[0]}. Drop or rename one.")
    return shields


def _shield(spec: Any, data: Samples, loading: Loading) -> Shield:
    hardened = getattr(spec, "hardened", spec)
    if isinstance(hardened, Hardened):
        name = str(hardened.defence)
    elif path := hardened_file(spec):
        name, hardened = path.name, read_hardened(path)
    elif isinstance(spec, str | os.PathLike) and not _names_a_model(os.fspath(spec)):
        return _by_name(os.fspath(spec), data)
    else:
        model = open_model(spec, loading.for_another())
        model.adapt_to(data)
        return Shield(model.name, model)
    hardened.defence.check_fits(data)
    return Shield(name, hardened)


def _names_a_model(text: str) -> bool:
    path = Path(text).expanduser()
    is_saved = path.is_file() or (path / "config.json").is_file()
    return is_saved or bool(re.match(r"(timm|hf|https?):|.*\.py:", text, re.IGNORECASE))


def _by_name(text: str, data: Samples) -> Shield:
    defence = defence_named(text, data)
    if defence.kind.trained:
        raise InputError(
            f"The defence {defence.name} is useless untrained, and no weights come with it. Run "
            f"'foolmeter harden MODEL DATA --defence {defence.name} --out FILE.safetensors', and "
            "give that file as --defence."
        )
    return Shield(str(defence), Hardened(defence, defence.build()))
