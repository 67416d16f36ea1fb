"""A table with some of its columns hidden."""

from collections.abc import Iterable, Mapping, Sequence

from likelier.data.cells import Cells, Kind
from likelier.data.names import find_columns
from likelier.data.opening import open_table
from likelier.data.table import Chunk, Expected, Table, clock_in
from likelier.data.wall_clock import Clock
from likelier.engine.source import Source


class Without:
    def __init__(self, table: Table, hidden: Iterable[str]) -> None:
        self._hidden = set(find_columns(hidden, table.names, "was to be ignored"))
        self.names = tuple(name for name in table.names if name not in self._hidden)
        self.case = getattr(table, "case", "keep")
        self.named, self.n_rows, self.sparse = table.named, table.n_rows, table.sparse
        self._table = table

    def expecting(self, expected: Expected) -> "Without":
        return Without(open_table(self._table, expected), self._hidden)

    def kind(self, name: str) -> Kind:
        return self._table.kind(name)

    def clock(self, name: str) -> Clock:
        return clock_in(self._table, name)

    def chunks(
        self, numeric: Sequence[str], others: Sequence[str], given: Mapping[str, Cells]
    ) -> Source[Chunk]:
        return self._table.chunks(numeric, others, given)
