"""Names for the array types that every layer uses."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Array: TypeAlias = NDArray[np.float64]
"""Real numbers: float64, unless it is a view of a user's float32 table."""

Index: TypeAlias = NDArray[np.integer]
"""Whole numbers that point at rows, columns, levels or classes."""

Mask: TypeAlias = NDArray[np.bool_]

Sparse: TypeAlias = "csr_array"
Matrix: TypeAlias = "Array | csr_array"
