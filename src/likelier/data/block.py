"""The block that every model starts from."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import cast

import numpy as np

from likelier.arrays import Array, Index, Mask, Matrix
from likelier.data.cells import read_only
from likelier.data.dictionary import Dictionary
from likelier.data.table import RowNamer
from likelier.engine.blocks import SHARED, Rows
from likelier.errors import DataError


@lru_cache(maxsize=16)
def ones(count: int) -> Array:
    return read_only(np.ones(count))


@dataclass(frozen=True, slots=True, eq=False)
class Observations(Rows):
    """Rows with their target and weights. Training rows all have a target and a positive weight."""

    roles: dict[str, Array]
    """The target, weights, exposure and so on, by their argument's name. Classes are codes."""
    name_row: RowNamer = field(metadata=SHARED)

    @property
    def target(self) -> Array:
        return self.roles["y"]

    @property
    def class_codes(self) -> Index:
        return cast(Index, self.roles["y"])

    @property
    def weight(self) -> Array:
        weight = self.roles.get("sample_weight")
        return ones(len(self)) if weight is None else weight

    @property
    def fit_weight(self) -> Array:
        """What multiplies each row's loss: its repeats, times its precision or its trials."""
        return self.roles.get("fit_weight", self.weight)

    def where(self, at: int) -> str:
        return self.name_row(int(self.rows[at]))

    def refuse(self, bad: Mask, values: Array, column: str, problem: str) -> None:
        """Raise a `DataError` about the first bad row, if any. `problem` follows the word 'but'."""
        if bad.any():
            at = int(bad.argmax())
            value = "no value" if np.isnan(values[at]) else f"{values[at]:g}"
            raise DataError(f"Column {column!r} has {value} in {self.where(at)}, but {problem}")


@dataclass(frozen=True, slots=True, eq=False)
class Block(Observations):
    """Some rows of a table, as plain arrays."""

    numbers: Matrix
    """Rows × numeric columns, float64 or float32 in any layout, with NaN for a missing cell and no
    infinity. It may be the user's own memory. For a sparse table it is a CSR matrix."""
    codes: Index
    """Rows × categorical columns: a level's position, `MISSING` or `UNSEEN`."""
    own_levels: tuple[Dictionary, ...] = field(metadata=SHARED, default=())
    """What the codes, and then the classes, refer to until the block is recoded to a schema."""
    complete: bool = field(metadata=SHARED, default=False)
    """True only where it is known that no number is missing."""
