"""What the package needs from any kind of table: its columns' names, and chunks of its rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeGuard

import numpy as np

from likelier.arrays import Matrix
from likelier.data.cells import Cells, Kind, Level, as_numbers, encode
from likelier.data.dictionary import Encoded
from likelier.data.wall_clock import OWN_CLOCK, Clock
from likelier.engine.source import Source

RowNamer = Callable[[int], str]
"""Names a row as the user would find it, given its position in the table."""
Expectation = Kind | Clock | tuple[Level, ...]
"""What a model knows a column to be: its kind, the clock of its dates, or its sorted levels."""
Expected = Mapping[str, Expectation]


def name_by_position(row: int) -> str:
    return f"row {row:,}"


@dataclass(frozen=True, slots=True, eq=False)
class Chunk:
    """Consecutive rows of a table, as they are stored."""

    rows: range
    cells: Callable[[str], Cells]
    """A column's cells, by its name."""
    given: Mapping[str, Cells]
    """Arrays that came beside the table, by their role."""
    matrix: "Matrix | None" = None
    """The numeric columns that were asked for, where the table already has them as one matrix."""
    name_row: RowNamer = name_by_position
    shared_codes: Callable[[str], Encoded] | None = None
    """A column's codes, where the table has one dictionary for all its chunks."""

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, at: int) -> str:
        return self.name_row(self.rows[at])

    def encoded(self, name: str) -> Encoded:
        return self.shared_codes(name) if self.shared_codes else encode(self.cells(name))

    def numbers(self, names: Sequence[str], dates: Mapping[str, Clock] = {}) -> Matrix:
        """The columns side by side: a float array, or a CSR matrix if the table is sparse."""
        if self.matrix is not None:
            return self.matrix
        stacked = np.empty((len(self), len(names)), order="F")
        for j, name in enumerate(names):
            stacked[:, j] = as_numbers(self.cells(name), name, self.where, date=dates.get(name))
        return stacked


class Table(Protocol):
    """It may also have `index`, which holds pandas's row labels; `case`, as in `lk.read`; and
    `clock`, for `clock_in`."""

    named: bool
    """False where the names are ours (x0, x1, ...), so that columns are matched by position."""
    sparse: bool

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def n_rows(self) -> int: ...

    def kind(self, name: str) -> Kind: ...

    def chunks(
        self, numeric: Sequence[str], others: Sequence[str], given: Mapping[str, Cells]
    ) -> Source[Chunk]:
        """Chunks that can serve `numbers(numeric)`, the cells of `others`, and `given`."""


class InferredTable(Table, Protocol):
    """A table that infers each column's kind from its cells, unless it is told what to expect."""

    def expecting(self, expected: Expected) -> Table: ...


class LazyTable(Table, Protocol):
    """A table over a Dask collection. Counting its rows computes it."""

    collection: object

    def beside(self, values: object, role: str) -> Cells:
        """A Dask column, such as the target, cut as this table's partitions are."""


def clock_in(table: Table, name: str) -> Clock:
    """The zones in which a column's dates are given."""
    return table.clock(name) if hasattr(table, "clock") else OWN_CLOCK


# These run on every prediction, and `isinstance` on a protocol takes microseconds.
def is_inferred(table: Table) -> TypeGuard[InferredTable]:
    return hasattr(type(table), "expecting")


def is_lazy(table: object) -> TypeGuard[LazyTable]:
    return hasattr(type(table), "beside")
