"""Find the events in a column of markers, which has one value for each row or sample."""

import re
from typing import Any

import numpy as np

from foolmeter.core.labels import label_text
from foolmeter.core.records import Rows

_NO_MARKER = re.compile(r"([-+]?0*[.,]?0*(e[-+]?\d+)?|nan)", re.IGNORECASE)


def marker_events(values: Any, each_counts: np.ndarray | None = None) -> tuple[Rows, list[str]]:
    """Return the position and the name of each event in ``(rows,)`` numbers or texts.

    Zero, NaN and a blank are no event. A marker that is held for several rows is one event, at the
    first of them, except in the rows where ``each_counts`` is true.
    """
    import pandas as pd

    codes, distinct = pd.factorize(values)
    # pandas gives a blank the code -1, which is the position of the last name.
    names = [*(label_text(one).strip() for one in distinct), ""]
    starts = np.r_[True, codes[1:] != codes[:-1]][: len(codes)]
    if each_counts is not None:
        starts |= each_counts
    rows = np.flatnonzero(starts)
    rows = rows[np.array([not _NO_MARKER.fullmatch(name) for name in names])[codes[rows]]]
    return rows, [names[code] for code in codes[rows]]
