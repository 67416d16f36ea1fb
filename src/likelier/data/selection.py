"""A table with some of its columns hidden."""

from collections.abc import Iterable, Mapping, Sequence

from likelier.data.cells import Cells, Kind
from likelier.data.names import find_columns
from likelier.data.table import Chunk, Table
from likelier.engine.source import Source


class Without:
    def __init__(self, table: Table, hidden: Iterable[str]) -> None:
        dropped = set(find_columns(hidden, table.names, "was to be ignored"))
        self.names = tuple(name for name in table.names if name not in dropped)
        self.named, self.n_rows, self.sparse = table.named, table.n_rows, table.sparse
        self._table = table

    def kind(self, name: str) -> Kind:
        return self._table.kind(name)

    def chunks(
        self, numeric: Sequence[str], others: Sequence[str], given: Mapping[str, Cells]
    ) -> Source[Chunk]:
        return self._table.chunks(numeric, others, given)
