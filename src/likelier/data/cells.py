"""Some rows of one column, read as numbers or as labels.

Cells are a NumPy array of real numbers or truth values, or else an Arrow array.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from likelier.arrays import Array
from likelier.data.cell_types import MISSING, Cells, Kind, Labels, Where
from likelier.data.dictionary import FEW_LEVELS, Dictionary, Encoded
from likelier.data.wall_clock import Clock

from likelier.data.cell_types import UNSEEN, Level, level_text  # noqa: F401  # isort: skip


Scalar = TypeVar("Scalar", bound=np.generic)

_SORTED_CELLS = 2**15
"""Up to this, numbers are coded by sorting them, which spares the import of Arrow."""


def to_cells(values: Any, column: str) -> Cells:
    """A NumPy array, list, or pandas, Polars or Arrow column, as cells."""
    if isinstance(values, list | tuple) or not hasattr(values, "null_count"):
        if hasattr(getattr(values, "dtype", None), "fill_value"):
            # Arrow takes neither pandas's sparse columns nor another machine's byte order.
            values = np.asarray(values)
        dtype = getattr(values, "dtype", None)
        if isinstance(dtype, np.dtype) and not dtype.isnative:
            values = np.asanyarray(values).astype(dtype.newbyteorder("="))
        if dtype is None or isinstance(dtype, np.dtype):
            array = np.asarray(values)
            if array.dtype.kind in "biuf" and not np.ma.is_masked(values):
                return read_only(array)
    elif hasattr(values, "to_arrow") and values.dtype.is_float() and values.n_chunks() == 1:
        # Polars gives NaN for a null, and is several times quicker at this than at Arrow.
        return read_only(values.to_numpy())
    from likelier.data import arrow

    return arrow.to_cells(values, column)


def read_only(array: NDArray[Scalar]) -> NDArray[Scalar]:
    """A view that cannot alter the user's array, and that the memory budget does not count."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def kind_of(cells: Cells) -> Kind:
    if isinstance(cells, np.ndarray):
        return Kind.CATEGORY if cells.dtype.kind == "b" else Kind.NUMBER
    from likelier.data import arrow

    return arrow.kind_of(cells.type)


def holds_numbers(cells: Cells) -> bool:
    """Whether the cells are stored as numbers or truth values, even under a categorical type."""
    if isinstance(cells, np.ndarray):
        return True
    from likelier.data import arrow

    stored = getattr(cells.type, "value_type", cells.type)
    return arrow.kind_of(stored) not in (Kind.TEXT, Kind.DATE)


def as_numbers(cells: Cells, column: str, where: Where, *, date: Clock | None = None) -> Array:
    """float64, with NaN for a missing cell. A date becomes days since 1970 on its wall clock.

    `date` says that text holds dates, and on which clock to read any that have a zone.
    """
    if isinstance(cells, np.ndarray):
        return np.ascontiguousarray(cells, dtype=np.float64)
    from likelier.data import arrow

    return arrow.as_numbers(cells, column, where, date=date)


def as_labels(cells: Cells) -> Labels:
    codes, dictionary = encode(cells)
    return Labels(codes, list(dictionary))


def encode(cells: Cells) -> Encoded:
    if isinstance(cells, np.ndarray):
        cells = np.ascontiguousarray(cells)
        low, high = cells.min().item(), cells.max().item()
        if -(2**15) < low <= high < min(low + FEW_LEVELS, 2**15):
            # A few whole numbers, as class labels usually are, need no sorting.
            codes = cells.astype(np.int32)
            if cells.dtype.kind != "f" or (codes == cells).all():
                codes -= int(low)
                every = np.arange(int(low), int(high) + 1).astype(cells.dtype)
                return Encoded(codes, Dictionary(every.tolist()))
        if len(cells) <= _SORTED_CELLS:
            levels, places = np.unique(cells, return_inverse=True)
            codes = places.astype(np.int32)
            if levels[-1] != levels[-1]:
                codes[codes == len(levels) - 1] = MISSING
                levels = levels[:-1]
            if len(levels) <= FEW_LEVELS:
                return Encoded(codes, Dictionary(levels.tolist()))
    from likelier.data import arrow

    return arrow.encode(cells)
