"""Match a model's score columns and answers with the classes of the data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foolmeter.core.errors import InputError, listed
from foolmeter.core.samples import Classes, Samples


def numbered(count: int) -> Classes:
    """Return ``count`` classes that are labelled and named 0, 1 and so on."""
    labels = tuple(str(number) for number in range(count))
    return Classes(labels, labels)


def index_of(classes: Classes, aliases: Sequence[str] = ()) -> dict[str, int]:
    """Map each label, name and alias to its class number, except names that two classes share."""
    shared = Counter(_plain(name) for name in classes.names)
    index = {_plain(n): i for i, n in enumerate(classes.names) if shared[_plain(n)] == 1}
    index |= {_plain(alias): i for i, alias in enumerate(aliases)}
    return index | {label: i for i, label in enumerate(classes.labels)}


def find(index: dict[str, int], text: str) -> int | None:
    """Look up a class number, ignoring letter case and underscores if there is no exact match."""
    return index.get(text, index.get(_plain(text)))


def class_named(text: str, classes: Classes, aliases: Sequence[str] = ()) -> int:
    """Return the number of the class that ``--target`` names."""
    number = find(index_of(classes, aliases), text)
    if number is None:
        raise InputError(f"Unknown --target {text!r}. The classes are: {listed(classes.names)}.")
    return number


def _plain(name: str) -> str:
    return name.casefold().replace("_", " ")


def from_option(named: Sequence[str], data: Samples) -> Classes:
    """Read ``--classes``, which may list the data's labels or its class names."""
    known = data.classes or Classes((), ())
    index = index_of(known)
    found = [find(index, text) for text in named]
    pairs = [
        (text, text) if i is None else (known.labels[i], known.names[i])
        for text, i in zip(named, found, strict=True)
    ]
    if len(set(pairs)) < max(len(pairs), 2):
        raise InputError(f"--classes needs two or more classes, each once, not: {listed(named)}.")
    return Classes(*zip(*pairs, strict=True))


def for_columns(count: int, data: Samples) -> Classes:
    """Return the classes of a model that gives ``count`` scores and does not name them."""
    if data.classes is None:
        return numbered(count)
    if len(data.classes) == count:
        return data.classes
    labels, columns = set(data.classes.labels), numbered(count)
    counted_from_one = labels == {str(number + 1) for number in range(len(labels))}
    if labels <= set(columns.labels) and not counted_from_one:
        names = dict(zip(data.classes.labels, data.classes.names, strict=True))
        return Classes(columns.labels, tuple(names.get(one, one) for one in columns.labels))
    raise InputError(
        f"The model gives {count} scores, but {data.name} has {len(labels)} labels "
        f"({listed(data.classes.labels)}). Say which label each column stands for, with --classes."
    )


def align(data: Samples, classes: Classes, aliases: Sequence[str] = ()) -> Samples:
    """Renumber the data's labels as the model's classes. Where both have names, names decide."""
    if data.classes is None or data.y is None or data.classes == classes:
        return replace(data, classes=classes)
    present, index = np.unique(data.y), index_of(classes, aliases)
    own = data.classes
    spellings = [own.names] if classes.names != classes.labels else [own.labels, own.names]
    for spelling in spellings:
        columns = [find(index, spelling[number]) for number in present]
        if None not in columns and len(set(columns)) == len(columns):
            y = np.array(columns)[np.searchsorted(present, data.y)]
            if classes.names == classes.labels:
                names = dict(zip(columns, (own.names[number] for number in present), strict=True))
                renamed = (names.get(i, label) for i, label in enumerate(classes.labels))
                classes = Classes(classes.labels, tuple(renamed))
            return replace(data, y=y, classes=classes)
    unknown = [spellings[0][n] for n in present if find(index, spellings[0][n]) is None]
    advice = (
        "If they are the same classes, list the data's labels in the model's order with --classes."
    )
    if len(present) > len(classes) and not data.domain.is_image:
        advice = "Keep only its classes, and give them its labels, with --events OLD=NEW,..."
    raise InputError(
        f"{data.name} has labels that the model does not know: {listed(unknown or own.names)}. The "
        f"model's classes are {listed(classes.names)}. {advice}"
    )
