"""Names for what users pass, so that an editor can say what an argument takes."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike


class HasShape(Protocol):
    """A pandas, Polars, Arrow or Dask table or column, or a SciPy sparse matrix."""

    @property
    def shape(self) -> tuple[object, ...]: ...


class HasNames(Protocol):
    """A table from `lk.read`, or a user's own source of rows."""

    @property
    def names(self) -> tuple[str, ...]: ...


Values: TypeAlias = ArrayLike | HasShape | Sequence[object]
"""One value for each row."""

TableLike: TypeAlias = Values | Mapping[str, Values] | HasNames | os.PathLike[str]
"""Rows and columns: an array, a frame, a dict of columns, or the path of a file."""

ColumnLike: TypeAlias = Values | None
"""A target, weights or the like: the name of a column, or one value for each row."""

ColumnChoice: TypeAlias = str | Sequence[str | int] | None
"""Some columns, by name or position, or as a flag for each."""

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

TrainingData: TypeAlias = TableLike | tuple[TableLike | ColumnLike | Mapping[str, ColumnLike], ...]
"""The rows that a model was fitted on: a table with its target, `(X, y)`, or `(X, y, roles)`."""

Missing: TypeAlias = Literal["indicator", "drop", "error"]
