"""One text file, or one sheet of a workbook, as slabs and then as rows of cells."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from likelier.arrays import Index
from likelier.data.files import slabs
from likelier.data.files.dialect import Dialect, sniff
from likelier.data.files.input_files import InputFile
from likelier.data.files.options import Options
from likelier.errors import DataError

_HEAD_BYTES = 2**16
_BYTES_A_COLUMN = 2**13
_TOTAL = r"(?i)^\s*((grand |sub)?totals?|sum|summe|gesamt)\s*:?\s*$"


class Ragged(NamedTuple):
    row: int
    fields: int
    text: str


class Parsed(NamedTuple):
    """A slab's rows, which count from 0."""

    cells: pa.Table
    blank: Index
    """The rows that were left out."""
    ragged: Ragged | None = None


class Floats(NamedTuple):
    """Columns that the parser should try to read as numbers by itself, which is quickest."""

    names: frozenset[str]
    mark: str
    missing: tuple[str, ...]


class Sheet:
    def __init__(self, origin: InputFile, options: Options) -> None:
        self.name, self._origin, self.options = origin.name, origin, options
        self._converted = None
        self.is_short = False
        """Whether the head that showed the dialect was the whole file."""
        if origin.format == "workbook":
            from likelier.data.files.workbook import sheet_as_csv

            self.options = replace(options, delimiter=",", decimal=options.decimal_mark or ".")
            self._converted = sheet_as_csv(origin, self.options)

    def _blocks(self, size: int) -> Iterator[bytes]:
        if (text := self._converted) is None:
            return slabs.utf8_blocks(self._origin, self.options.encoding, size)
        return (text[at : at + size] for at in range(0, len(text), size))

    @cached_property
    def dialect(self) -> Dialect:
        lines, head, size = 20 + (self.options.skip_rows or 0), b"", _HEAD_BYTES
        for block in self._blocks(slabs.READ_BYTES // 8):
            head += block
            while size < len(head):
                enough = max(head.count(b"\n", 0, size), head.count(b"\r", 0, size)) > lines
                if enough or size >= slabs.MAX_ROW_BYTES:
                    return sniff(head[:size], False, self.options, self.name)
                size *= 2
        self.is_short = True
        return sniff(head, True, self.options, self.name)

    @cached_property
    def keys(self) -> dict[str, str]:
        """The columns that the file's path holds and the file does not."""
        keys, names = self._origin.keys.items(), self.dialect.names
        return {key: value or "" for key, value in keys if key not in names}

    @property
    def names(self) -> list[str]:
        return [*self.dialect.names, *self.keys]

    def with_keys(self, cells: pa.Table) -> pa.Table:
        for key, value in self.keys.items():
            cells = cells.append_column(key, pa.repeat(value, len(cells)))
        return cells

    def slabs(self, *, short: bool = False) -> Iterator[bytes]:
        """`short` ones are for inspecting the first rows."""
        dialect, skip = self.dialect, self.dialect.bytes_above
        # A slab takes memory for each of its rows, and some calls for each of its columns.
        read = slabs.READ_BYTES // 16 * (1 if short else min(max(len(dialect.names), 4), 16))
        size = min(max(read // 2, _BYTES_A_COLUMN * len(dialect.names)), slabs.MAX_ROW_BYTES // 2)
        blocks = self._blocks(read)
        while len(first := next(blocks, b"")) < skip and first:
            skip -= len(first)
        marks = dialect.delimiter + " " * dialect.padded_quotes
        cut = slabs.cut_slabs(chain([first[skip:]], blocks), marks, size, self.name)
        if self.options.skip_footer:
            return slabs.without_footer(cut, self.options.skip_footer, dialect.delimiter)
        return cut

    def parse(self, slab: bytes, floats: Floats | None = None) -> Parsed:
        """Every cell as text, except for `floats` if all their cells in the slab allow."""
        if self.dialect.padded_quotes:
            slab = slabs.without_padded_quotes(slab, self.dialect.delimiter)
        if floats and floats.names:
            try:
                cells = self._read(slab, floats, None)
                # A row of nulls may be blank, or have its missing values spelled out.
                if not len(_blank_rows(cells)):
                    return Parsed(cells, np.empty(0, int))
            except pa.ArrowInvalid:
                pass
        return self._parse_text(slab)

    def _parse_text(self, slab: bytes) -> Parsed:
        skipped: list[int] = []
        faults: list[Ragged] = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.replace(self.dialect.delimiter, "").strip():
                faults.append(Ragged(row.number - 1, row.actual_columns, row.text))
                return "error"
            skipped.append(row.number - 1)
            return "skip"

        try:
            cells = self._read(slab, Floats(frozenset(), ".", ()), on_ragged)
        except pa.ArrowInvalid as error:
            if faults:
                return Parsed(pa.table({}), np.empty(0, int), faults[0])
            raise DataError(f"Cannot read {self.name!r} as a table: {str(error)[:200]}") from None
        blank = _blank_rows(cells)
        if not (len(blank) or skipped):
            return Parsed(cells, blank)
        numbers = np.delete(np.arange(len(cells) + len(skipped)), skipped)[blank]
        if len(blank):
            cells = cells.take(np.delete(np.arange(len(cells)), blank))
        return Parsed(cells, np.union1d(numbers, skipped).astype(int))

    def _read(self, slab: bytes, floats: Floats, on_ragged: Callable[..., str] | None) -> pa.Table:
        names = self.dialect.names
        types = {n: pa.float64() if n in floats.names else pa.string() for n in names}
        return pyarrow.csv.read_csv(
            pa.BufferReader(slab),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(slab) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                null_values=floats.missing,
                decimal_point=floats.mark,
            ),
        ).combine_chunks()


def _blank_rows(cells: pa.Table) -> Index:
    rows = np.arange(len(cells))
    for at in range(cells.num_columns):
        column = cells.column(at)
        if column.type == pa.float64() and not column.null_count:
            return rows[:0]
        column = column.take(rows) if at else column
        textual = column.type == pa.string()
        empty = pc.equal(pc.utf8_trim_whitespace(column), "") if textual else column.is_null()
        if not len(rows := rows[empty.to_numpy()]):
            break
    return rows


def total_label(cells: pa.Table) -> str | None:
    """The word that marks the last row as one of totals, unless other rows have it too."""
    for column in cells.columns[:3]:
        last = column[-1].as_py()
        if isinstance(last, str) and re.match(_TOTAL, last):
            return last if pc.sum(pc.equal(column, last)).as_py() == 1 else None
    return None
