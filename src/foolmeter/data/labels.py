"""Turn labels of any spelling into class numbers, and refuse labels that are not classes."""

import re
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from foolmeter.core.errors import InputError, listed
from foolmeter.core.labels import label_text
from foolmeter.core.records import Arrays, Rows
from foolmeter.core.samples import Classes, Samples

# This does not match "1,000", which may mean one or a thousand.
_WHOLE = re.compile(r"[-+]?\d+(?:[.,]0{1,2}|(?:[.,]\d+e[-+]?|e[-+])\d\d?)?", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
ONE_LABEL_EACH = "foolmeter audits classifiers that give one label to each input."
# Up to this many fractions written as text are taken for names, such as SSVEP frequencies.
MOST_FRACTIONS_AS_NAMES = 20


def typed_labels(texts: Sequence[str]) -> np.ndarray:
    """Return integers if every text is a whole number, and otherwise strings.

    Strings that differ only in letter case, such as "Cat" and "cat", take the first spelling.
    """
    distinct = list(dict.fromkeys(texts))
    numbers = {one: Fraction(one.replace(",", ".")) for one in distinct if _WHOLE.fullmatch(one)}
    if len(numbers) == len(distinct) and all(one.denominator == 1 for one in numbers.values()):
        whole = {text: number.numerator for text, number in numbers.items()}
        return np.array([whole[text] for text in texts])
    spellings: dict[str, str] = {}
    return np.array([spellings.setdefault(text.casefold(), text) for text in texts])


def _as_numbers(labels: Sequence[str]) -> np.ndarray | None:
    """Return the value of each label, or None unless all of them are numbers."""
    if not all(NUMBER.fullmatch(label.strip()) for label in labels):
        return None
    return np.array([float(label.replace(",", ".")) for label in labels])


def _class_order(labels: Sequence[str]) -> Rows:
    """Return the positions that sort labels: by value if all are numbers, and otherwise as text."""
    numbers = _as_numbers(labels)
    return np.argsort(np.array(labels) if numbers is None else numbers, kind="stable")


def _refuse_continuous(name: str, labels: Sequence[str], counts: Rows, are_text: bool) -> None:
    """Refuse labels that are a regression's targets. Fractions are classes only if each recurs."""
    numbers = _as_numbers(labels)
    many = len(labels) > (MOST_FRACTIONS_AS_NAMES if are_text else 2)
    if numbers is not None and many and counts.min() == 1 and (numbers % 1).any():
        raise InputError(
            f"The labels of {name} are continuous: {counts.sum():,} inputs have {len(labels):,} "
            f"different values, such as {listed(labels, 3)}. foolmeter audits classifiers, not "
            "regression models. Label each class with a whole number or a name."
        )


def index_labels(
    name: str, values: np.ndarray, class_names: np.ndarray | None = None
) -> tuple[Rows, Classes]:
    """Return the class number of each of the ``(n,)`` labels, and the classes in sorted order.

    ``class_names`` has a name for each label in that order, or for each integer from zero.
    """
    distinct, y, counts = np.unique(values, return_inverse=True, return_counts=True)
    are_text = distinct.dtype.kind in "UST"
    texts = [label_text(value) for value in distinct]
    order = _class_order(texts)
    labels, y = tuple(texts[position] for position in order), np.argsort(order)[y]
    names = () if class_names is None else tuple(map(label_text, class_names.ravel()))
    if len(set(names)) < len(names):
        raise InputError(
            f"class_names in {name} repeats a name: {listed(names)}. Give each class its own."
        )
    if not names:
        _refuse_continuous(name, labels, counts, are_text)
    if not names or (are_text and set(labels) <= set(names)):
        return y, Classes(labels, labels)
    if len(names) == len(labels):
        return y, Classes(labels, names)
    positions = tuple(str(position) for position in range(len(names)))
    if not set(labels) <= set(positions):
        raise InputError(
            f"{name} has the labels {listed(labels)}, but {len(names)} class_names "
            f"({listed(names)}). Give one name for each label, in sorted order."
        )
    return np.array([int(label) for label in labels])[y], Classes(positions, names)


def from_one_hot(name: str, rows: np.ndarray) -> Rows:
    """Return the column of the 1 in each row of ``(n, classes)``. Other rows are refused."""
    if not np.isin(rows, (0, 1)).all():
        raise InputError(
            f"y in {name} has {rows.shape[1]} columns that hold values other than 0 and 1, as "
            f"probabilities or several targets do. {ONE_LABEL_EACH} Give that label, such as "
            "y.argmax(1)."
        )
    if ((sums := rows.sum(1)) != 1).any():
        first = (sums != 1).argmax()
        raise InputError(
            f"y in {name} is multi-label: input {first}, counting from 0, has "
            f"{int(sums[first])} of the {rows.shape[1]} labels. {ONE_LABEL_EACH} Audit one label "
            "at a time, such as y[:, 0]."
        )
    return rows.argmax(1)


def label_fields(data: Samples) -> Arrays:
    """Return ``y`` and ``class_names`` as foolmeter's ``.npz`` holds them, or nothing."""
    if data.y is None or data.classes is None:
        return {}
    labels, names = data.classes.labels, data.classes.names
    fields = {"y": typed_labels(labels)[data.y]}
    if names != labels:
        present = np.unique(data.y)
        fields["class_names"] = np.array(names)[present[_class_order([labels[n] for n in present])]]
    return fields
