"""Names for the array types that every layer uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""Real numbers: float64, unless it is a view of a user's float32 table."""

Index: TypeAlias = NDArray[Any]
"""Whole numbers that point at rows, columns, levels or classes."""

Mask: TypeAlias = NDArray[np.bool_]
