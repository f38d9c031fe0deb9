"""Plain data that every layer passes around. Reports need no more, and so need not load torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]
Shape = tuple[int, ...]
Arrays = dict[str, np.ndarray]
# A part of results.json.
Record = dict[str, Any]
# In place of a class number, where the model gave no answer.
FAILED = -1
