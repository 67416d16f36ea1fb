"""A design matrix whose every column is a product of functions of single features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from likelier.arrays import Array, Index
from likelier.auto.features import Located
from likelier.kernels.lookup import fill_products

MOST_FACTORS = 4


@dataclass(frozen=True, eq=False)
class ProductBasis:
    owners: Index
    """Each function's feature."""
    tables: Sequence[Array]
    """Each function's value in each cell of its feature."""
    factors: Index
    """Columns × `MOST_FACTORS`: the functions to multiply, and then -1s."""

    def __len__(self) -> int:
        return len(self.factors)

    @classmethod
    def of(cls, owners: Sequence[int], tables: Sequence[Array], factors: Index) -> "ProductBasis":
        """With only those of the functions that are used."""
        used = np.unique(factors[factors >= 0])
        renumbered = np.where(factors < 0, -1, np.searchsorted(used, factors))
        return cls(
            np.array([owners[k] for k in used], np.intp), [tables[k] for k in used], renumbered
        )

    @cached_property
    def _flat(self) -> tuple[Index, Array]:
        starts = np.cumsum([0, *map(len, self.tables)])
        # Interpolation reads one cell past a table's last, and gives it no weight.
        return starts, np.concatenate([*self.tables, np.zeros(1)])

    def columns(self, rows: Located, dtype: DTypeLike = np.float64) -> Array:
        """Columns × rows"""
        out = np.empty((len(self), rows.cells.shape[1]), dtype)
        fill_products(*rows, self.owners, *self._flat, self.factors, out)
        return out
