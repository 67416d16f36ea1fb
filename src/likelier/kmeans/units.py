"""From a block of a table to the points that k-means measures."""

from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.column_moments import ColumnMoments
from likelier.data.imputer import Imputer
from likelier.errors import DataError
from likelier.kmeans.points import Points


class Units(NamedTuple):
    """Those in which distances are measured. With no `sd`, they are the columns' own."""

    mean: Array
    sd: Array | None

    @classmethod
    def of(cls, spread: ColumnMoments, standardize: bool) -> Self:
        return cls(spread.mean, np.where(spread.sd > 0, spread.sd, 1) if standardize else None)

    def to(self, X: Array) -> Array:
        return X if self.sd is None else (X - self.mean) / self.sd

    def back(self, X: Array) -> Array:
        return X if self.sd is None else X * self.sd + self.mean

    def scatter(self, spread: ColumnMoments) -> Array:
        return spread.scatter if self.sd is None else spread.scatter / self.sd**2


def as_points(metric: str, filler: Imputer | None, units: Units, block: Block) -> Points:
    X, stretch = units.to(block.numbers if filler is None else filler.fill(block.numbers)), None
    if metric == "cosine":
        lengths = np.sqrt(np.einsum("ij,ij->i", X, X, dtype=np.float64))
        if not lengths.all():
            raise DataError(
                f"Every column is zero in {block.where(int(lengths.argmin()))}, which so has no "
                "direction for the cosine metric. Leave the row out, or use another metric."
            )
        stretch = 1 / lengths
    return Points(block.rows, X, block.weight, stretch)
