"""Type aliases and constants that every layer uses. Importing them does not load torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]
Shape = tuple[int, ...]
Arrays = dict[str, np.ndarray]
# This is a part of results.json.
Record = dict[str, Any]
# This takes the place of a class number where the model gave no answer.
FAILED = -1
