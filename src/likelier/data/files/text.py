"""Text files and workbooks.

The head of the first file suggests how to store each column. One scan stores them so, and counts
the kind of every cell. A second scan is needed only if the head misjudged a column that is used.
Where the head is the whole table, as in a small file, the first scan reuses its cells.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likelier.arrays import Index
from likelier.data.cells import Kind
from likelier.data.files.cell_kinds import (
    CellCounts,
    CellKind,
    CellReader,
    ColumnProfile,
    HeadCells,
)
from likelier.data.files.dialect import ragged
from likelier.data.files.file_table import Column, Contents, expectations
from likelier.data.files.input_files import InputFile
from likelier.data.files.options import COMMA, POINT, Options, remedy
from likelier.data.files.row_store import ParsedRows, RowStore
from likelier.data.files.sheet import Floats, Sheet, total_label
from likelier.data.files.type_inference import TypeInference
from likelier.data.names import find_columns, same_columns
from likelier.data.table import Expected
from likelier.data.wall_clock import Clock
from likelier.engine.pool import in_order
from likelier.errors import DataError

_HEAD_ROWS = 500
Made = TypeVar("Made")


class _SlabPosition(NamedTuple):
    """Where a slab lies in its file. Rows are numbered as a spreadsheet shows them."""

    file: str
    rows_above: int
    blank: Index

    def name_row(self, at: int) -> str:
        if len(self.blank):
            at += int(np.searchsorted(self.blank - np.arange(len(self.blank)), at, "right"))
        return f"row {self.rows_above + at + 1:,} of {self.file}"


class _Scan(NamedTuple):
    profiles: dict[str, ColumnProfile]
    starts: list[int]
    places: list[_SlabPosition]

    def name_row(self, row: int) -> str:
        slab = bisect_right(self.starts, row) - 1
        return self.places[slab].name_row(row - self.starts[slab])


class _Head(NamedTuple):
    profiles: dict[str, ColumnProfile]
    columns: dict[str, HeadCells]
    whole: tuple[_SlabPosition, pa.Table] | None = None
    """The rows, if the table has no others."""


class TextReader:
    def __init__(self, origins: Sequence[InputFile], options: Options) -> None:
        self._sheets = [Sheet(origin, options) for origin in origins]
        first = self._sheets[0]
        self.name, self.case, self._options = first.name, options.case, first.options
        self._names = first.names
        self._orders = [
            same_columns(self._names, sheet.names, (self.name, sheet.name))
            for sheet in self._sheets
        ]
        named = find_columns(options.text, tuple(self._names), "was given as text")
        self._text = dict.fromkeys(named, Kind.TEXT)
        self._cells = CellReader(self._options)
        self._scan: _Scan | None = None
        self._stored: tuple[dict[str, tuple[str | None, Clock]], RowStore] | None = None

    def contents(self, expected: Expected) -> Contents:
        expected = {**self._text, **expectations(expected, self._names)}
        scan = self._scanned(expected)
        columns = self._inference(scan.profiles).columns(expected)
        # A first column with no name holds row labels, which must not become a feature.
        labels = set(self._names[:1]).intersection(self._sheets[0].dialect.unnamed)
        shown = {name: columns[name] for name in self._less_unused() if name not in labels}
        return Contents(shown, scan.starts[-1], scan.name_row)

    def _scanned(self, expected: Expected) -> _Scan:
        if self._scan is None:
            inference = self._inference((head := self._head()).profiles)
            self._scan = self._parse(inference.columns(expected), inference, head)[1]
        return self._scan

    def _less_unused(self) -> list[str]:
        """Spreadsheets leave columns that have neither a name nor a value."""
        profiles, unnamed = self._scanned(self._text).profiles, set(self._sheets[0].dialect.unnamed)
        return [n for n in self._names if n not in unnamed or profiles[n].counts.total()]

    def store(self, columns: Mapping[str, Column], wanted: Sequence[str]) -> RowStore:
        notations = {name: (columns[name].notation, columns[name].clock) for name in wanted}
        if self._stored and notations.items() <= self._stored[0].items():
            return self._stored[1]
        known = self._scanned(self._text).profiles
        return self._parse(columns, self._inference(known), _Head(known, {}))[0]

    def records(self) -> Iterator[pa.RecordBatch]:
        names = self._less_unused() if self._sheets[0].dialect.unnamed else self._names

        def as_written(cells: pa.Table) -> pa.RecordBatch:
            columns = [cells[name].chunk(0) for name in names]
            return pa.record_batch([pc.if_else(pc.equal(c, ""), None, c) for c in columns], names)

        return (batch for _, batch in self._each_slab(as_written))

    def _inference(self, profiles: Mapping[str, ColumnProfile]) -> TypeInference:
        return TypeInference(profiles, self._options, self._sheets[0].dialect.delimiter)

    def _head(self) -> _Head:
        head = _Head({name: ColumnProfile() for name in self._names}, {})
        for place, cells in (slabs := self._each_slab(lambda cells: cells, head=True)):
            for name, column in zip(self._names, cells[:_HEAD_ROWS].columns):
                head.columns[name] = found = self._cells.read_head(column.chunk(0))
                head.profiles[name].add(found.counts, place.name_row)
            alone = len(cells) <= _HEAD_ROWS and len(self._sheets) == 1 and self._sheets[0].is_short
            if alone and next(slabs, None) is None:
                return head._replace(whole=(place, cells))
            break
        return head

    def _parse(
        self, columns: Mapping[str, Column], inference: TypeInference, head: _Head
    ) -> tuple[RowStore, _Scan]:
        """Scan the files. The first scan counts their cells, of which only the `head` is known."""
        plain = {name: inference.plain_kind(name, column) for name, column in columns.items()}
        mark, kind = (COMMA, CellKind.COMMA) if inference.mark == COMMA else (POINT, CellKind.POINT)
        floats = Floats(frozenset(n for n in plain if plain[n] is kind), mark, self._cells.missing)
        numeric = [name for name, column in columns.items() if column.notation]
        labelled = [name for name, column in columns.items() if not column.notation]
        profiles = {
            name: ColumnProfile(examples=seen.examples) for name, seen in head.profiles.items()
        }
        scan = _Scan({} if self._scan else profiles, [0], [])

        def convert(cells: pa.Table) -> tuple[dict[str, CellCounts], ParsedRows]:
            tallies, values = {}, {}
            for name, column in columns.items():
                own = cells[name].chunk(0)
                if head.whole and _is_read(head.columns[name], column, plain[name]):
                    found: Any = head.columns[name].reading
                elif own.type == pa.float64():
                    found = self._cells.of_one_kind(own.to_numpy(zero_copy_only=False), kind)
                else:
                    found = self._cells.read(own, column.notation, plain[name], column.clock)
                tallies[name], values[name] = found
            numbers, labels = ([values[name] for name in names] for names in (numeric, labelled))
            return tallies, ParsedRows(len(cells), numbers, labels)

        def batches() -> Iterator[ParsedRows]:
            only = head.whole and [(head.whole[0], convert(head.whole[1]))]
            for place, (tallies, batch) in only or self._each_slab(convert, floats):
                for name, profile in scan.profiles.items():
                    profile.add(tallies[name], place.name_row)
                scan.places.append(place)
                scan.starts.append(scan.starts[-1] + batch.n_rows)
                yield batch

        self._stored, store = None, RowStore(numeric, labelled)
        store.fill(batches(), self.name)
        self._stored = {name: (c.notation, c.clock) for name, c in columns.items()}, store
        return store, scan

    def _each_slab(
        self, make: Callable[[pa.Table], Made], floats: Floats | None = None, head: bool = False
    ) -> Iterator[tuple[_SlabPosition, Made]]:
        """What `make` gives for each slab that has rows, under the first file's column names."""

        def work(sheet: Sheet, order: list[int], own: Floats | None, slab: bytes) -> Any:
            if not len((parsed := sheet.parse(slab, own)).cells):
                return parsed, None
            cells = sheet.with_keys(parsed.cells).select(order).rename_columns(self._names)
            return parsed, make(cells)

        mapped: Any = map if head else in_order
        for sheet, order in zip(self._sheets, self._orders):
            above, last = sheet.dialect.rows_above, None
            spelling = dict(zip(self._names, map(sheet.names.__getitem__, order)))
            own = floats and floats._replace(names=frozenset(spelling[n] for n in floats.names))
            results = mapped(partial(work, sheet, order, own), sheet.slabs(short=head))
            for (cells, blank, fault), made in results:
                if fault:
                    where = _SlabPosition(sheet.name, above, blank).name_row(fault.row)
                    raise ragged(sheet.dialect, where, fault.fields, fault.text)
                if len(cells):
                    last = cells, _SlabPosition(sheet.name, above, blank)
                    yield last[1], made
                above += len(cells) + len(blank)
            if last and sheet.options.skip_footer is None:
                _refuse_totals(*last)


def _is_read(cells: HeadCells, column: Column, plain: CellKind | None) -> bool:
    """Whether the head was read just as this column is to be stored."""
    return cells.plain is plain and (plain is not None or column.notation is None)


def _refuse_totals(cells: pa.Table, place: _SlabPosition) -> None:
    if len(cells) > 1 and (label := total_label(cells)):
        raise DataError(
            f"The last row, {place.name_row(len(cells) - 1)}, is marked {label!r} and seems to "
            f"hold totals. Leave it out with {remedy('skip_footer', 1)}, or keep it with 0."
        )
