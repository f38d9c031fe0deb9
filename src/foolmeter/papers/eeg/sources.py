"""Read each ``--data``, standardise it, and store it in the reproduction's folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core.errors import InputError, listed, look_up, shape_text
from foolmeter.core.files import write_npz
from foolmeter.core.keys import key_of
from foolmeter.core.records import Record
from foolmeter.core.samples import ArraySource, Samples
from foolmeter.core.streams import stream
from foolmeter.data.folders import files_under
from foolmeter.data.load import load_data
from foolmeter.data.numpy_files import as_arrays
from foolmeter.data.originals.epfl import EPFL
from foolmeter.data.originals.graz import GRAZ
from foolmeter.data.originals.kaggle import KAGGLE
from foolmeter.data.simulated_eeg import simulate_eeg
from foolmeter.data.splits import spread_over_classes
from foolmeter.options import parsers
from foolmeter.options.data import Preparation
from foolmeter.papers.eeg.protocol import PARADIGMS, SIZES, DataSet, attackers_for
from foolmeter.papers.study import Study

ORIGINALS = {"p300": EPFL, "ern": KAGGLE, "mi": GRAZ}
EXPECTED = (
    "The paper's sets are "
    + "; ".join(f"{o.title} ({o.expected})" for o in ORIGINALS.values())
    + ". Any other labelled EEG will do too, and so will simulated:p300, simulated:ern and "
    "simulated:mi."
)
WORDS = {
    "p300": "p300",
    "ern": r"(?<![a-z])(ern|errp)(?![a-z])",
    "mi": r"motor|(?<![a-z])mi(?![a-z])",
}
FEWEST_EPOCHS = 40
P300_UNIT, P300_CLIP = 10, 5


@dataclass(frozen=True)
class _Source:
    """A data set as it was read.

    ``original`` says that it is one of the paper's own sets, and ``absent`` names the subjects of
    that set that were not found. ``group_a`` names the subjects that the user gave to the targets.
    """

    data: Samples
    paradigm: str
    original: bool = False
    absent: tuple[str, ...] = ()
    group_a: tuple[str, ...] = ()


def prepare_sets(
    study: Study, specs: tuple[Any, ...], how: Preparation, standardise: str, split: str
) -> dict[DataSet, Record]:
    """Return each data set, with the description that the report gives of it."""
    published = look_up({"subject": False, "published": True}, standardise, "standardisation")
    by_time = look_up({"random": False, "time": True}, split, "split")
    if not specs and study.size != "smoke":
        raise InputError(f"--size {study.size} needs --data. {EXPECTED}")
    sets: dict[DataSet, Record] = {}
    for spec in specs or ("simulated:ern",):
        for source in _sources(spec, study.size, how, published):
            data = _standardised(_checked(source.data, study), source, published)
            key = key_of(data.key, data.y, data.subjects, data.classes)
            write_npz(
                study.root / (file := f"cells/data-{key}.npz"), as_arrays(data), named_by_key=True
            )
            people = () if data.subjects is None else tuple(dict.fromkeys(data.subjects.tolist()))
            twins = sum(known.name.partition(" #")[0] == data.name for known in sets)
            name = f"{data.name} #{twins + 1}" if twins else data.name
            one = DataSet(name, source.paradigm, file, key, people, by_time, source.group_a)
            if people and not source.original:
                count = attackers_for(one, len(data), SIZES[study.size])
                one = replace(one, attackers=count)
            sets[one] = _described(one, data, source)
    return sets


def _sources(spec: Any, size: str, how: Preparation, published: bool) -> Iterator[_Source]:
    """Read one ``--data``, which may be written ``PARADIGM=PATH@SUBJECTS``."""
    if not isinstance(spec, str | os.PathLike):
        yield _Source(load_data(spec, how), "other")
        return
    stated, _, rest = os.fspath(spec).partition("=")
    stated, text = (
        (stated.lower(), rest) if stated.lower() in PARADIGMS and rest else ("", os.fspath(spec))
    )
    path, _, subjects = text.rpartition("@")
    if Path(text).expanduser().exists() or not (
        path.startswith("simulated:") or (path and Path(path).expanduser().exists())
    ):
        path, subjects = text, ""
    for source in _read(path, stated, size, how, published):
        yield _with_group_a(source, parsers.names("data", subjects)) if subjects else source


def _with_group_a(source: _Source, wanted: tuple[str, ...]) -> _Source:
    data = source.data
    people = [] if data.subjects is None else list(dict.fromkeys(data.subjects.tolist()))
    if not (wanted and set(wanted) < set(people)):
        raise InputError(
            f"@{','.join(wanted)} must name some of the subjects of {data.name}, and leave others "
            f"for the attacker. Its subjects are: {listed(people) if people else 'not known'}."
        )
    return replace(source, group_a=wanted)


def _read(
    text: str, stated: str, size: str, how: Preparation, published: bool
) -> Iterator[_Source]:
    """Read the sets at a path. Unless it is ``stated``, the paradigm follows from a set's name."""
    if text.startswith("simulated:"):
        yield _simulated(text.removeprefix("simulated:").lower(), size)
        return
    files = files_under(path) if (path := Path(text).expanduser()).is_dir() else []
    found = {name: original for name, original in ORIGINALS.items() if original.is_among(files)}
    # Every set is checked before any is read, which takes minutes.
    subjects = {name: one.subjects(files, size == "full") for name, one in found.items()}
    for name, (present, absent) in subjects.items():
        if len(present) < 2:
            raise InputError(
                f"{found[name].title} needs at least two subjects, and lacks {listed(absent)}."
            )
        data = found[name].read(present, files, moving=published and name == "mi")
        yield _Source(data, name, True, tuple(absent))
    if found:
        return
    arrays = [file for file in files if file.suffix.lower() == ".npz" and _paradigm(file.name)]
    # Files such as p300-01.npz and p300-02.npz are parts of one set.
    apart = len({_paradigm(file.name) for file in arrays}) > 1
    for one in map(str, arrays) if apart else [text]:
        try:
            data = load_data(one, how)
        except InputError as error:
            raise InputError(f"{error} {EXPECTED}") from error
        yield _Source(data, stated or _paradigm(data.name) or "other")


def _paradigm(name: str) -> str | None:
    return next((one for one, word in WORDS.items() if re.search(word, name.casefold())), None)


def _simulated(paradigm: str, size: str) -> _Source:
    # A smoke run trains too briefly to learn an ERN that is as faint as a real one.
    kinds = {"p300": "p300", "ern": "ern" if size == "smoke" else "weak-ern", "mi": "motor"}
    kind = look_up(kinds, paradigm, "simulated paradigm")
    arrays = simulate_eeg(kind, *((4, 50, 4) if size == "smoke" else (8, 340, 16)))
    return _Source(
        replace(load_data(arrays), name=f"simulated {PARADIGMS[paradigm].title}"), paradigm
    )


def _checked(data: Samples, study: Study) -> Samples:
    if data.domain.is_image or data.y is None or len(np.unique(data.y)) < 2:
        raise InputError(f"{data.name} is not EEG with labels of two or more classes. {EXPECTED}")
    if len(data) < FEWEST_EPOCHS:
        raise InputError(f"{data.name} has {len(data)} epochs, and {FEWEST_EPOCHS} are the fewest.")
    if (most := SIZES[study.size].most_epochs) is not None and len(data) > most:
        # Every subject keeps as many, so that a brief recording can still serve as group B.
        people, rng = data.subjects, stream(study.seed, "some")
        groups = (
            [np.arange(len(data))]
            if people is None
            else [np.flatnonzero(people == one) for one in np.unique(people)]
        )
        each = max(1, most // len(groups))
        chosen = [
            own[spread_over_classes(data.y[own], len(own), min(each, len(own)), rng)]
            for own in groups
        ]
        return data.take(np.sort(np.concatenate(chosen)))
    return data


def _standardised(data: Samples, source: _Source, published: bool) -> Samples:
    """Scale each subject to a mean of 0 and a deviation of 1, so that eps is in deviations."""
    x, own = data.read(np.arange(len(data))).numpy(), published and source.original
    people = np.zeros(len(x)) if data.subjects is None else data.subjects
    if own and source.paradigm == "p300":
        x = ((x - x.mean((1, 2), keepdims=True)) / P300_UNIT).clip(-P300_CLIP, P300_CLIP)
    elif not (own and source.paradigm == "mi"):
        for subject in np.unique(people):
            part = x[people == subject].astype(np.float64)
            x[people == subject] = (part - part.mean()) / (part.std() or 1)
    domain = replace(data.domain, unit=None)
    return replace(data, domain=domain, source=ArraySource(x), rows=np.arange(len(x)))


def _described(one: DataSet, data: Samples, source: _Source) -> Record:
    assert data.classes is not None
    paradigm, domain = PARADIGMS[one.paradigm], data.domain
    if source.original:
        origin = f"The paper's own {paradigm.title} set."
    elif one.paradigm == "other":
        origin = "None of the paper's sets. It is given the settings for ERN."
    else:
        origin = f"It stands in for the paper's {paradigm.title} set."
    if one.group_a:
        people = f"{len(one.subjects)} subjects, of whom group A is {listed(one.group_a)}"
    elif len(one.subjects) > 1:
        people = f"{len(one.subjects)} subjects, {one.group_b_size} of them in group B"
    else:
        people = "no separate subjects, so group B is a random fifth"
    account = (
        f"{'Simulated. ' * data.simulated}{origin} {len(data):,} epochs of "
        f"{shape_text(data.shape)}, {len(data.classes)} classes, {people}; eps {paradigm.eps:g}."
    )
    return {
        "name": one.name,
        "account": account + (f" Not found: {listed(source.absent, 24)}." if source.absent else ""),
        "paradigm": one.paradigm,
        "original": source.original,
        "simulated": data.simulated,
        "data": {"ch_names": domain.ch_names, "sfreq": domain.sfreq, "unit": "sd"},
        "classes": {"names": data.classes.names},
    }
