"""Give class labels and channel names one spelling, so that they can be compared."""

from typing import Any


def label_text(value: Any) -> str:
    """Write a label as text, so that 1, 1.0, True and ``"1"`` are the same class."""
    if isinstance(value, bytes):
        return value.decode()
    kind = getattr(getattr(value, "dtype", None), "kind", "")  # NumPy's scalars have one.
    if (isinstance(value, float | bool) or kind in ("f", "b")) and float(value).is_integer():
        return str(int(value))
    return str(value)


def plain_name(name: str) -> str:
    """Return a name in lower case, without the dots and spaces that files pad it with."""
    return "".join(name.split()).strip(".").casefold()
