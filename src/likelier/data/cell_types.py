"""What a column can hold, in the words that NumPy's cells and Arrow's share."""

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from likelier.arrays import Index

Cells: TypeAlias = Any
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
