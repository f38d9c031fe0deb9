"""Check arrays, from wherever they came, and make `Samples` of them."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from torch import Tensor

from foolmeter.core.domain import GREY_LEVELS, Domain, standard_unit
from foolmeter.core.errors import InputError, listed, shape_text
from foolmeter.core.records import Rows
from foolmeter.core.samples import ArraySource, Classes, Samples, label_text

PIXEL_TOLERANCE = 1e-4
FIELDS = ("X", "y", "subject", "sfreq", "unit", "ch_names", "class_names", "simulated")
MAX_ARRAY_BYTES = 32 * 2**30
# "1,000" is left out, as it may be one or a thousand.
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]0{1,2}|(?:[.,]\d+e[-+]?|e[-+])\d\d?)?", re.IGNORECASE)


def check_size(what: str, size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise InputError(
            f"{what} declares {size / 2**30:.0f} GiB. The limit is {MAX_ARRAY_BYTES // 2**30} GiB."
        )


def known_fields(name: str, arrays: Mapping[str, Any]) -> dict[str, str]:
    """For each field, the key that holds it, in any letter case and singular or plural."""
    keys = {key.casefold().removesuffix("s"): key for key in arrays}
    found = {f: keys[stem] for f in FIELDS if (stem := f.casefold().removesuffix("s")) in keys}
    if "X" not in found:
        raise InputError(f"{name} has no array named X. It holds: {listed(arrays) or 'nothing'}.")
    return found


def typed_labels(texts: Sequence[str]) -> np.ndarray:
    """Integers if every label reads as one. Otherwise "Cat" and "cat" are one, as first spelt."""
    numbers = [Fraction(text.replace(",", ".")) for text in texts if _NUMBER.fullmatch(text)]
    if len(numbers) == len(texts) and all(number.denominator == 1 for number in numbers):
        return np.array([int(number) for number in numbers])
    spellings: dict[str, str] = {}
    return np.array([spellings.setdefault(text.casefold(), text) for text in texts])


def from_arrays(name: str, fields: dict[str, Any]) -> Samples:
    """``fields`` holds ``X`` and any of the other `FIELDS`."""
    given = {key: _array(name, key, value) for key, value in fields.items() if value is not None}
    x = given["X"]
    if x.ndim not in (3, 4) or x.size == 0 or x.dtype.kind not in "fiu":
        raise InputError(
            f"X in {name} is {x.dtype} of shape {shape_text(x.shape)}. Expected numbers, as "
            "epochs × channels × times or images × channels × height × width."
        )
    ch_names = tuple(label_text(one) for one in np.ravel(given.get("ch_names", ())))
    if x.ndim == 3 and ch_names and len(ch_names) != x.shape[1]:
        raise InputError(
            f"{name} names {len(ch_names)} channels, but X of shape {shape_text(x.shape)} has "
            f"{x.shape[1]}. X must be epochs × channels × times."
        )
    x = _signals(name, x, ch_names) if x.ndim == 3 else _images(name, x)
    unit = standard_unit(label_text(given["unit"].flat[0])) if "unit" in given else None
    domain = Domain(x.shape[1], x.ndim - 2, _rate(name, given.get("sfreq")), unit, ch_names)
    y, classes, subjects = None, None, None
    if "y" in given:
        y, classes = index_labels(name, _column(name, "y", given, len(x)), given.get("class_names"))
    if "subject" in given:
        subjects = np.array([label_text(one) for one in _column(name, "subject", given, len(x))])
    simulated = bool(given.get("simulated", False))
    return Samples(name, domain, ArraySource(x), np.arange(len(x)), y, classes, subjects, simulated)


def _array(name: str, key: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value.detach().cpu() if isinstance(value, Tensor) else value)
        return np.array(array.tolist()) if array.dtype == object else array
    except ValueError as error:
        raise InputError(f"The rows of {key} in {name} are not all of one shape.") from error


def _rate(name: str, value: np.ndarray | None) -> float | None:
    if value is None:
        return None
    if value.size != 1 or value.dtype.kind not in "fiu" or not 0 < value.flat[0] < np.inf:
        raise InputError(f"sfreq in {name} must be one positive number of Hz, not {value}.")
    return float(value.flat[0])


def _column(name: str, key: str, given: dict[str, np.ndarray], count: int) -> np.ndarray:
    values = given[key]
    if values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "fiub":
        one_hot = np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all()
        values = values.argmax(1) if one_hot else values
    if values.shape not in {(count,), (count, 1), (1, count)}:
        raise InputError(
            f"{key} in {name} has shape {shape_text(values.shape)}, but X has {count} inputs. "
            "Give one value for each."
        )
    values = values.ravel()
    missing = ~np.isfinite(values) if values.dtype.kind == "f" else np.equal(values, None)  # type: ignore[call-overload]
    if missing.any():
        raise InputError(f"{key} in {name} is missing (NaN) for input {missing.argmax()}.")
    return values


def _signals(name: str, x: np.ndarray, ch_names: tuple[str, ...]) -> np.ndarray:
    with np.errstate(over="ignore"):
        x = np.ascontiguousarray(x, dtype=np.float32)
    if not np.isfinite([x.min(), x.max()]).all():
        epoch, channel, time = np.unravel_index(np.isfinite(x).argmin(), x.shape)
        called = f" ({ch_names[channel]})" if ch_names else ""
        raise InputError(
            f"{name} has a NaN or infinite value in epoch {epoch}, channel {channel}{called}, at "
            f"sample {time}, counting from 0. Drop or repair that epoch."
        )
    return x


def _images(name: str, x: np.ndarray) -> np.ndarray:
    if x.shape[1] not in (1, 3) and x.shape[3] in (1, 3):
        x = x.transpose(0, 3, 1, 2)
    low, high = x.min(), x.max()
    if np.isnan(low):
        first = np.isnan(x).reshape(len(x), -1).any(1).argmax()
        raise InputError(f"{name} has a NaN in image {first}, counting from 0.")
    white = 1 if x.dtype.kind == "f" else GREY_LEVELS
    if low < -PIXEL_TOLERANCE or high > white + PIXEL_TOLERANCE:
        raise InputError(
            f"The images in {name} range from {low:.4g} to {high:.4g}. Expected floats from 0 to 1 "
            "or integers from 0 to 255, with any normalisation inside the model. If this is EEG, "
            "reshape it to epochs × channels × times."
        )
    if x.shape[1] not in (1, 3):
        raise InputError(
            f"The images in {name} have shape {shape_text(x.shape[1:])}. Expected 1 or 3 channels."
        )
    if white == 1:
        x = np.stack([np.rint(image * GREY_LEVELS).astype(np.uint8) for image in x])
    return np.ascontiguousarray(x, dtype=np.uint8)


def index_labels(
    name: str, values: np.ndarray, class_names: np.ndarray | None = None
) -> tuple[Rows, Classes]:
    """Number the labels in sorted order, and pair them with their names."""
    distinct, y = np.unique(values, return_inverse=True)
    labels = tuple(label_text(value) for value in distinct)
    names = () if class_names is None else tuple(map(label_text, class_names.ravel()))
    if len(set(names)) < len(names):
        raise InputError(f"class_names in {name} repeats a name: {listed(names)}.")
    if not names or (distinct.dtype.kind in "US" and set(labels) <= set(names)):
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
