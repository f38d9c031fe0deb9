"""Check arrays from any source, and make `Samples` of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from foolmeter.core import progress
from foolmeter.core.domain import GREY_LEVELS, Domain, standard_unit
from foolmeter.core.errors import InputError, listed, shape_text
from foolmeter.core.labels import label_text
from foolmeter.core.samples import ArraySource, Samples
from foolmeter.data.labels import ONE_LABEL_EACH, from_one_hot, index_labels
from foolmeter.data.sizes import check_size

PIXEL_TOLERANCE = 1e-4
FIELDS = ("X", "y", "subject", "sfreq", "unit", "ch_names", "class_names", "simulated")
SIGNAL_FIELDS = {"sfreq", "unit", "ch_names"}


def known_fields(name: str, arrays: Mapping[str, Any]) -> dict[str, str]:
    """Map each of `FIELDS` to the key that holds it, in any letter case, singular or plural."""
    keys = {key.casefold().removesuffix("s"): key for key in arrays}
    found = {f: keys[stem] for f in FIELDS if (stem := f.casefold().removesuffix("s")) in keys}
    if "X" not in found:
        raise InputError(
            f"{name} has no array named X. It holds: {listed(arrays) or 'nothing'}. "
            "Save the inputs under the name X."
        )
    return found


def from_arrays(
    name: str, fields: dict[str, Any], is_eeg: bool = False, bits: int | None = None
) -> Samples:
    """Make `Samples` of ``fields``, which holds ``X`` and any of the other `FIELDS`.

    ``X`` is epochs × channels × times, or images with their channels first or last. A uint8 array
    with three axes holds grey images, unless ``is_eeg`` or a rate, a unit or channels are given.
    With ``bits``, so does any integer array, and white is the highest value of that many bits.
    """
    given = {key: _array(name, key, value) for key, value in fields.items() if value is not None}
    x = given["X"]
    if x.ndim not in (3, 4) or x.size == 0 or x.dtype.kind not in "fiu":
        raise InputError(
            f"X in {name} is {x.dtype} of shape {shape_text(x.shape)}. Expected numbers, as "
            "epochs × channels × times or images × channels × height × width."
        )
    if x.ndim == 3 and not is_eeg and not SIGNAL_FIELDS & given.keys():
        x = _grey_images_or_epochs(name, x, bits)
    ch_names = tuple(label_text(one) for one in np.ravel(given.get("ch_names", ())))
    if x.ndim == 3 and ch_names and len(ch_names) != x.shape[1]:
        raise InputError(
            f"{name} names {len(ch_names)} channels, but X of shape {shape_text(x.shape)} has "
            f"{x.shape[1]}. X must be epochs × channels × times."
        )
    x = _signals(name, x, ch_names) if x.ndim == 3 else _images(name, x, bits)
    unit = standard_unit(label_text(given["unit"].flat[0])) if "unit" in given else None
    domain = Domain(x.shape[1], x.ndim - 2, stated_rate(name, given.get("sfreq")), unit, ch_names)
    y, classes, subjects = None, None, None
    if "y" in given:
        y, classes = index_labels(name, _column(name, "y", given, len(x)), given.get("class_names"))
    if "subject" in given:
        subjects = np.array([label_text(one) for one in _column(name, "subject", given, len(x))])
    simulated = bool(given.get("simulated", False))
    return Samples(name, domain, ArraySource(x), np.arange(len(x)), y, classes, subjects, simulated)


def stated_rate(name: str, value: np.ndarray | None) -> float | None:
    """Return the sampling rate in Hz that an array of one number states."""
    if value is None:
        return None
    if value.size != 1 or value.dtype.kind not in "fiu" or not 0 < value.flat[0] < np.inf:
        raise InputError(f"sfreq in {name} must be one positive number of Hz, not {value}.")
    return float(value.flat[0])


def _array(name: str, key: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value.detach().cpu() if isinstance(value, Tensor) else value)
        return np.array(array.tolist()) if array.dtype == object else array
    except ValueError as error:
        advice = f"That is multi-label data, and {ONE_LABEL_EACH}" if key == "y" else "Crop them."
        raise InputError(
            f"The rows of {key} in {name} are not all of one shape. {advice}"
        ) from error


def _grey_images_or_epochs(name: str, x: np.ndarray, bits: int | None) -> np.ndarray:
    """Give grey levels a channel axis. Other values stay epochs, which is said if in doubt."""
    if x.dtype == np.uint8 or (bits and x.dtype.kind != "f"):
        return x[:, None]
    white = 1 if x.dtype.kind == "f" else GREY_LEVELS
    if x.shape[1] == x.shape[2] and x[0].min() >= 0 and x[0].max() <= white:
        progress.say(
            f"Reading X of {name}, {x.dtype} of shape {shape_text(x.shape)}, as EEG epochs. If "
            "it holds grey images, give it a channel axis: X[:, None]."
        )
    return x


def _column(name: str, key: str, given: dict[str, np.ndarray], count: int) -> np.ndarray:
    """Return ``given[key]`` as one value for each of ``count`` inputs."""
    values = given[key]
    is_matrix = values.ndim == 2 and len(values) == count and values.shape[1] > 1
    if key == "y" and is_matrix and values.dtype.kind in "fiub":
        values = from_one_hot(name, values)
    if values.shape not in {(count,), (count, 1), (1, count)}:
        raise InputError(
            f"{key} in {name} has shape {shape_text(values.shape)}, but X has {count} inputs. "
            "Give one value for each."
        )
    values = values.ravel()
    missing = ~np.isfinite(values) if values.dtype.kind == "f" else np.equal(values, None)  # type: ignore[call-overload]
    if missing.any():
        raise InputError(
            f"{key} in {name} is missing (NaN) for input {missing.argmax()}, counting from 0. "
            "Fill it in, or drop that input."
        )
    return values


def _signals(name: str, x: np.ndarray, ch_names: tuple[str, ...]) -> np.ndarray:
    """Return epochs as contiguous float32, after checking that every value is finite."""
    if x.dtype != np.float32 or not x.flags.c_contiguous:
        check_size(f"As float32, X in {name} needs", 4 * x.size)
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


def _images(name: str, x: np.ndarray, bits: int | None) -> np.ndarray:
    """Return images as contiguous uint8 of shape ``(n, channels, height, width)``."""
    if x.shape[1] not in (1, 3) and x.shape[3] in (1, 3):
        x = x.transpose(0, 3, 1, 2)
    if x.dtype != np.uint8 or not x.flags.c_contiguous:
        check_size(f"As 8-bit images, X in {name} needs", x.size)
    low, high = x.min(), x.max()
    if np.isnan(low):
        first = np.isnan(x).reshape(len(x), -1).any(1).argmax()
        raise InputError(f"{name} has a NaN in image {first}, counting from 0. Drop or repair it.")
    white = 1 if x.dtype.kind == "f" else 2 ** (bits if bits and x.itemsize > 1 else 8) - 1
    if low < -PIXEL_TOLERANCE or high > white + PIXEL_TOLERANCE:
        raise InputError(
            f"The images in {name} range from {low:.4g} to {high:.4g}. Expected floats from 0 to 1 "
            f"or integers from 0 to {max(white, GREY_LEVELS)}, with any normalisation inside the "
            "model. For deeper integers, state their --bits. If this is EEG, reshape it to "
            "epochs × channels × times."
        )
    if x.shape[1] not in (1, 3):
        raise InputError(
            f"The images in {name} have shape {shape_text(x.shape[1:])}. Expected 1 or 3 channels."
        )
    if white != GREY_LEVELS:
        x = np.stack([np.rint(image * (GREY_LEVELS / white)).astype(np.uint8) for image in x])
    return np.ascontiguousarray(x, dtype=np.uint8)
