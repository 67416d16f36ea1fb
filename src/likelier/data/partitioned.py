"""Dask DataFrames and arrays as tables. On its worker, a partition is a table in memory."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np
import pyarrow as pa
import scipy.sparse

from likelier.data.arrow import clock_of
from likelier.data.cells import Cells, Kind, to_cells
from likelier.data.memory import MatrixTable, PandasTable
from likelier.data.table import Chunk, RowNamer, clock_in, name_by_position
from likelier.data.wall_clock import Clock
from likelier.engine.cluster import ClusterSource, task
from likelier.engine.local import LocalSource
from likelier.engine.progress import Progress
from likelier.errors import DataError, counted


class _Parts:
    """A collection's partitions. Counting them persists them, so that they are loaded once."""

    def __init__(self, collection: Any) -> None:
        self.lengths: list[int] | None = None
        if is_array := hasattr(collection, "chunks"):
            if collection.ndim == 2 and collection.numblocks[1] > 1:
                collection = collection.rechunk({1: -1})
            if not math.isnan(collection.shape[0]):
                self.lengths = list(collection.chunks[0])
        self.lazy = list(np.ravel(collection.to_delayed()) if is_array else collection.to_delayed())
        self._persisted = False

    def count(self) -> list[int]:
        if not self._persisted:
            self.lazy, self._persisted = list(dask.persist(*self.lazy)), True
        if self.lengths is None:
            self.lengths = list(dask.compute(*(task(_length, part) for part in self.lazy)))
        return self.lengths

    @cached_property
    def head(self) -> Any:
        """Some real rows: Dask's own description cannot say what a column of objects holds."""
        for part in self.lazy:
            if _length(found := task(_rows, part, 0, 1000).compute()):
                break
        return found


class LazyColumn:
    """A Dask Series or array that came beside a Dask table."""

    def __init__(self, values: Any, role: str, n_rows: int) -> None:
        self._parts, self._role = _Parts(values), role
        count = sum(self._parts.count())
        if count != n_rows or math.prod(values.shape[1:]) != 1:
            raise DataError(
                f"{role} has shape {(count, *values.shape[1:])}, but the table has "
                f"{counted(n_rows, 'row')}. Give one value for each row, or the name of a column."
            )

    @property
    def type(self) -> pa.DataType:
        return _column(self._role, self._parts.head).type

    def __getitem__(self, rows: slice) -> Any:
        """By position, so the column need not be partitioned as the table is."""
        starts = [0, *accumulate(self._parts.count())]
        numbers = range(bisect_right(starts, rows.start) - 1, bisect_left(starts, rows.stop))
        pieces = [
            task(_rows, self._parts.lazy[k], max(rows.start - starts[k], 0), rows.stop - starts[k])
            for k in numbers
            if starts[k] < starts[k + 1]
        ]
        return task(_column, self._role, *pieces) if pieces else None


class PartitionedTable:
    def __init__(self, collection: Any) -> None:
        if collection.ndim != 2:
            raise DataError("X must be a table of rows and columns, but it has one axis.")
        self.collection, meta = collection, collection._meta
        if not hasattr(meta, "columns") and meta.dtype.kind not in "biuf":
            raise DataError(f"A Dask array must hold numbers, not {meta.dtype}. Use a DataFrame.")
        self.sparse = scipy.sparse.issparse(meta)
        self._like = _table(
            meta if hasattr(meta, "columns") else np.empty((0, collection.shape[1]))
        )
        dtypes = zip(self._like.names, getattr(meta, "dtypes", ()))
        self._objects = {name for name, dtype in dtypes if str(dtype) == "object"}
        self.names, self.named = self._like.names, self._like.named

    @cached_property
    def _parts(self) -> _Parts:
        return _Parts(self.collection)

    @property
    def n_rows(self) -> int:
        return sum(self._parts.count())

    def kind(self, name: str) -> Kind:
        return (_table(self._parts.head) if name in self._objects else self._like).kind(name)

    def clock(self, name: str) -> Clock:
        if name not in self._objects and self.kind(name) is not Kind.TEXT:
            return clock_in(self._like, name)
        each = self.chunks((), [name], {}).map(lambda chunk: clock_of(chunk.cells(name)).zones)
        return Clock(tuple(sorted(set().union(*each))))

    def beside(self, values: Any, role: str) -> LazyColumn:
        return LazyColumn(values, role, self.n_rows)

    def chunks(
        self, numeric: Sequence[str], others: Sequence[str], given: Mapping[str, Cells]
    ) -> ClusterSource[Chunk]:
        opener = _Opener(tuple(numeric), tuple(others), tuple(given))
        return ClusterSource(_Chunks(self._parts, opener, given), Progress())


class _Opener:
    """Opens a partition. It is a plain class, since Dask searches tuples and dataclasses."""

    def __init__(
        self, numeric: tuple[str, ...], others: tuple[str, ...], roles: tuple[str, ...]
    ) -> None:
        self._numeric, self._others, self._roles = numeric, others, roles

    def __call__(
        self, part: Any, number: int, start: int | None, *beside: Cells
    ) -> LocalSource[Chunk]:
        """`start` is the partition's first row in the table, if the rows have been counted."""
        if not _length(part):
            return LocalSource.over([])
        name_row = partial(_name_in_partition, number) if start is None else name_by_position
        first = start or 0

        def placed(chunk: Chunk) -> Chunk:
            rows = range(first + chunk.rows.start, first + chunk.rows.stop)
            return replace(chunk, rows=rows, name_row=name_row)

        table = _table(part, lambda row: name_row(first + row))
        given = dict(zip(self._roles, beside))
        return table.chunks(self._numeric, self._others, given).derive(placed)


@dataclass(frozen=True, slots=True)
class _Chunks:
    parts: _Parts
    opener: _Opener
    given: Mapping[str, Any]

    def lengths(self, *, count: bool) -> Sequence[int] | None:
        return self.parts.count() if count else self.parts.lengths

    def inputs(self, *, count: bool) -> Sequence[tuple[Any, ...]]:
        if (lengths := self.lengths(count=count)) is None:
            return [(self.opener, part, k, None) for k, part in enumerate(self.parts.lazy)]
        bounds = pairwise([0, *accumulate(lengths)])
        return [
            (self.opener, part, k, start, *(cells[start:stop] for cells in self.given.values()))
            for k, (part, (start, stop)) in enumerate(zip(self.parts.lazy, bounds))
        ]


def _table(part: Any, name_row: RowNamer = name_by_position) -> MatrixTable | PandasTable:
    return (PandasTable if hasattr(part, "columns") else MatrixTable)(part, name_row)


def _name_in_partition(number: int, row: int) -> str:
    return f"{name_by_position(row)} of partition {number:,}"


def _length(part: Any) -> int:
    return int(part.shape[0])


def _rows(part: Any, start: int, stop: int) -> Any:
    return getattr(part, "iloc", part)[start:stop]


def _column(role: str, *pieces: Any) -> pa.Array:
    import pandas as pd

    series = [pd.Series(np.ravel(p)) if np.ndim(p) > 1 else pd.Series(p) for p in pieces]
    cells = to_cells(pd.concat(series), role)
    return pa.array(cells) if isinstance(cells, np.ndarray) else cells
