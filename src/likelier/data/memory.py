"""Tables that are already in memory."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Matrix
from likelier.data.cells import Cells, Kind, encode, kind_of, read_only, to_cells
from likelier.data.dictionary import Encoded
from likelier.data.table import Chunk, RowNamer, name_by_position
from likelier.data.wall_clock import OWN_CLOCK, Clock
from likelier.engine.blocks import rows_per_block
from likelier.engine.local import LocalSource
from likelier.engine.memory_budget import MemoryBudget
from likelier.errors import DataError, listing

# Blocks derived from a user's array may take a tenth of its size, or this many bytes if more.
_LEAST_BUDGET = 2**23
# With fewer columns than this, Polars is quicker at handing them out one by one.
_MANY_COLUMNS = 8


@lru_cache(maxsize=8)
def positional_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


def _cut(
    table: "MatrixTable | FrameTable",
    size: int,
    budget: MemoryBudget,
    matrix: Callable[[slice], "Matrix | None"],
    given: Mapping[str, Cells],
) -> LocalSource[Chunk]:
    bounds, name_row = [*range(0, table.n_rows, size), table.n_rows], table._name_row

    # A frame's column is coded whole, so that its blocks share one dictionary.
    shares = len(bounds) > 2 and isinstance(table, FrameTable)
    encoded: dict[str, Encoded] = {}
    lock = threading.Lock()

    def codes(part: slice, name: str) -> Encoded:
        with lock:
            if name not in encoded:
                encoded[name] = encode(table._slice(slice(None), name))
        return Encoded(encoded[name].codes[part], encoded[name].dictionary)

    def load(number: int) -> Chunk:
        part = slice(bounds[number], bounds[number + 1])
        beside = {role: cells[part] for role, cells in given.items()}
        rows = range(part.start, part.stop)
        shared = partial(codes, part) if shares else None
        return Chunk(rows, partial(table._slice, part), beside, matrix(part), name_row, shared)

    return LocalSource(load, bounds, budget)


class MatrixTable:
    """A NumPy array of numbers, or a SciPy sparse matrix. Only a masked one is copied whole."""

    named = False

    def __init__(self, matrix: Matrix, name_row: RowNamer = name_by_position) -> None:
        self._name_row = name_row
        self.sparse = not isinstance(matrix, np.ndarray)
        if type(matrix) is not np.ndarray and np.ma.is_masked(matrix):
            matrix = np.ma.filled(matrix.astype(float), np.nan)
        self._matrix: Any = _canonical(matrix) if self.sparse else read_only(matrix)
        self.n_rows = matrix.shape[0]
        self.names = positional_names(matrix.shape[1])

    def kind(self, name: str) -> Kind:
        return Kind.NUMBER

    def chunks(
        self, numeric: Sequence[str], others: Sequence[str], given: Mapping[str, Cells]
    ) -> LocalSource[Chunk]:
        whole = self._matrix
        picked = None if numeric == self.names else [int(name[1:]) for name in numeric]

        def matrix(part: slice) -> Matrix:
            rows = _sparse_rows(whole, part) if self.sparse else whole[part]
            rows = rows if picked is None else rows[:, picked]
            return rows if rows.dtype.char in "fd" and rows.dtype.isnative else rows.astype(float)

        if self.sparse:
            size, budget = rows_per_block(whole.nnz // self.n_rows), MemoryBudget()
        else:
            size = rows_per_block(len(numeric) + len(others))
            budget = MemoryBudget(max(whole.nbytes // 10, _LEAST_BUDGET))
        return _cut(self, size, budget, matrix, given)

    def _slice(self, part: slice, name: str) -> Cells:
        whole, at = self._matrix, int(name[1:])
        return whole[part, [at]].toarray()[:, 0] if self.sparse else whole[part, at]


def _canonical(matrix: Matrix) -> scipy.sparse.csr_array:
    rows = scipy.sparse.csr_array(matrix, dtype=np.float64)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _sparse_rows(whole: scipy.sparse.csr_array, part: slice) -> scipy.sparse.csr_array:
    """A view: slicing copies, and so does the constructor when given a part of a larger array."""
    starts = whole.indptr[part.start : part.stop + 1]
    entries = slice(starts[0], starts[-1])
    rows = scipy.sparse.csr_array((len(starts) - 1, whole.shape[1]))
    rows.data, rows.indices = whole.data[entries], whole.indices[entries]
    rows.indptr = starts - starts[0]
    return rows


class FrameTable:
    """Named columns of any kind. Only those that are asked for are converted."""

    sparse = False

    def __init__(
        self,
        names: Sequence[object],
        n_rows: int,
        column: Callable[[int], object],
        name_row: RowNamer = name_by_position,
    ) -> None:
        self.named = list(names) != list(range(len(names)))
        self.names = tuple(map(str, names)) if self.named else positional_names(len(names))
        self.n_rows = n_rows
        self._column = column
        self._name_row = name_row
        self._cells: dict[str, Cells] = {}
        self._dates_as_text: set[str] = set()
        self._position = {name: at for at, name in enumerate(self.names)}
        if len(self._position) < len(self.names):
            twice = {name for at, name in enumerate(self.names) if self._position[name] != at}
            raise DataError(f"More than one column is named {listing(sorted(twice))}. Rename them.")

    def cells(self, name: str) -> Cells:
        if name not in self._cells:
            cells = to_cells(values := self._column(self._position[name]), name)
            if getattr(getattr(cells, "type", None), "tz", None):
                from likelier.data.arrow import in_several_zones

                if (text := in_several_zones(values)) is not None:
                    cells = text
                    self._dates_as_text.add(name)
            if len(cells) != self.n_rows or getattr(cells, "ndim", 1) != 1:
                raise DataError(f"Column {name!r} must hold one value for each of the rows.")
            self._cells[name] = cells
        return self._cells[name]

    def kind(self, name: str) -> Kind:
        cells = self.cells(name)
        return Kind.DATE if name in self._dates_as_text else kind_of(cells)

    def clock(self, name: str) -> Clock:
        from likelier.data.arrow import clock_of

        return OWN_CLOCK if isinstance(cells := self.cells(name), np.ndarray) else clock_of(cells)

    def matrix(self, numeric: Sequence[str]) -> Array | None:
        """These columns as one array, if the table has a quick way to that."""
        return None

    def chunks(
        self, numeric: Sequence[str], others: Sequence[str], given: Mapping[str, Cells]
    ) -> LocalSource[Chunk]:
        whole = self.matrix(numeric)
        for name in others if whole is not None else (*numeric, *others):
            self.cells(name)
        size, budget = rows_per_block(len(numeric) + len(others)), MemoryBudget()
        return _cut(self, size, budget, lambda part: None if whole is None else whole[part], given)

    def _slice(self, part: slice, name: str) -> Cells:
        return self.cells(name)[part]


class PandasTable(FrameTable):
    """pandas is slow to hand out columns one by one, and often holds floats as one array."""

    def __init__(self, frame: Any, name_row: RowNamer = name_by_position) -> None:
        labels = frame.columns.tolist()
        super().__init__(labels, len(frame), lambda at: _values(frame[labels[at]]), name_row)
        self._frame, self.index = frame, frame.index
        self._dtypes = dict(zip(self.names, frame.dtypes.tolist()))

    def _is_float(self, name: str) -> bool:
        dtype = self._dtypes[name]
        return isinstance(dtype, np.dtype) and dtype.char in "fd" and dtype.isnative

    def _is_number(self, name: str) -> bool:
        dtype = self._dtypes[name]
        return isinstance(dtype, np.dtype) and dtype.kind in "iuf" and dtype.isnative

    def kind(self, name: str) -> Kind:
        return Kind.NUMBER if self._is_number(name) else super().kind(name)

    def matrix(self, numeric: Sequence[str]) -> Array | None:
        floats = all(map(self._is_float, numeric))
        # Whole numbers must be copied, so they are taken at once only from a short, wide frame.
        short = len(numeric) >= _MANY_COLUMNS and self.n_rows <= rows_per_block(len(numeric))
        if not (numeric and (floats or (short and all(map(self._is_number, numeric))))):
            return None
        frame = self._frame
        if tuple(numeric) != self.names:
            frame = frame.take([self._position[name] for name in numeric], axis=1)
        return read_only(frame.to_numpy() if floats else frame.to_numpy(np.float64))


def _values(column: Any) -> object:
    """A Series is slow to say that it lacks an attribute, which `to_cells` and Arrow both ask."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column


class PolarsTable(FrameTable):
    """For a short, wide frame of floats, one matrix is quicker to get than each column in turn."""

    def __init__(self, frame: Any) -> None:
        super().__init__(frame.columns, frame.height, frame.to_series)
        self._frame = frame
        self._floats = {name for name, dtype in zip(self.names, frame.dtypes) if dtype.is_float()}

    def kind(self, name: str) -> Kind:
        return Kind.NUMBER if name in self._floats else super().kind(name)

    def matrix(self, numeric: Sequence[str]) -> Array | None:
        if (
            len(numeric) < _MANY_COLUMNS
            or self.n_rows > rows_per_block(len(numeric))
            or not self._floats.issuperset(numeric)
        ):
            return None
        frame = self._frame if tuple(numeric) == self.names else self._frame[list(numeric)]
        whole = frame.to_numpy(order="fortran")
        return read_only(whole.astype(np.promote_types(whole.dtype, "f4"), copy=False))
