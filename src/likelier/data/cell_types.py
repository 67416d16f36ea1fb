"""The types that describe a column's cells, whether NumPy or Arrow holds them."""

from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from likelier.arrays import Index

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

Cells: TypeAlias = "np.ndarray | pa.Array | pa.ChunkedArray"
Level: TypeAlias = str | int | float | bool
Where: TypeAlias = Callable[[int], str]
"""Names a cell's row as the user would find it, given its position among the cells."""

MISSING = -1
UNSEEN = -2


class Kind(Enum):
    NUMBER = "number"
    DATE = "date"
    TEXT = "text"
    CATEGORY = "category"


class Labels(NamedTuple):
    codes: Index
    """Each cell's position in `levels`, or `MISSING`."""
    levels: list[Level]
    """In no order. Some may have no cell."""


def level_text(level: object) -> str:
    """How a level is written: 2.0 and 2 are one level, however a table stores them."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)
