"""A sheet of a workbook, written out as CSV so that one set of rules reads both."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import product
from xml.etree import ElementTree

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from likelier.data.cells import level_text
from likelier.data.files.cell_kinds import UNCALCULATED
from likelier.data.files.dialect import sniff
from likelier.data.files.input_files import InputFile
from likelier.data.files.options import Options, remedy
from likelier.errors import DataError, listing

MAX_BYTES = 2**30
MAX_CELLS = 50_000_000
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^<>]*+(?<!/)>')
_FORMULA_CELL = re.compile(
    rb' r="([A-Z]+)(\d+)"([^<>]*+)(?<!/)>\s*<(?:\w+:)?f\b[^<>]*+>(?:[^<]*+</(?:\w+:)?f>)?'
    rb"\s*(?:<(?:\w+:)?v\b[^<>]*+>([^<]*+))?"
)
_HEAD_ROWS = 300

Cell = int | float | str | bool | date | time | timedelta
Rows = list[list[Cell]]
Merge = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of its first cell, and of its last."""


def sheet_as_csv(origin: InputFile, options: Options) -> bytes:
    with origin.opened() as file:
        _require(file.size() <= MAX_BYTES, origin)
        data = io.BytesIO(file.read_at(file.size(), 0))
    try:
        if zipped := zipfile.is_zipfile(data):
            _check_size(data, origin)
        data.seek(0)
        if (sheet := _chosen(CalamineWorkbook.from_filelike(data), origin, options.sheet)) is None:
            return b""
        rows: Rows = sheet.to_python(skip_empty_area=False)
        if zipped:
            _mark(rows, list(_uncalculated(data, sheet.name)))
        merges = _merges(sheet, data, origin)
    except (DataError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        # The library's panics on damaged files are no `Exception`.
        raise DataError(
            f"Cannot read {origin.name!r} as a workbook: {str(error)[:200]}. If it is a zip of "
            "other files, unpack it first."
        ) from None
    if merges and rows:
        _unmerge(rows, merges, options, origin.name)
    return _as_csv(rows, options)


def _as_csv(rows: Rows, options: Options) -> bytes:
    text, mark = io.StringIO(), options.decimal_mark or "."

    def written(cell: Cell) -> Cell:
        # Durations and times of day count days, as those of a frame do.
        if isinstance(cell, time):
            cell = datetime.combine(date.min, cell) - datetime.min
        if isinstance(cell, timedelta):
            cell = cell / timedelta(days=1)
        if isinstance(cell, float):
            return (level_text(cell) if abs(cell) < 1e16 else repr(cell)).replace(".", mark)
        return cell

    csv.writer(text).writerows(map(written, row) for row in rows)
    return text.getvalue().encode()


def _merges(sheet: CalamineSheet, data: io.BytesIO, origin: InputFile) -> list[Merge]:
    try:
        return sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        with zipfile.ZipFile(data) as archive:
            if not re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
                return []
    raise DataError(
        f"{origin.name!r} has cells that are merged down several rows, which cannot be read from "
        "an OpenDocument file. Save it as .xlsx."
    )


def _unmerge(rows: Rows, merges: list[Merge], options: Options, file: str) -> None:
    """A merged value belongs to each of its cells in the table's body, but a name only to one."""
    height, width = len(rows), len(rows[0])
    counts = [len(row) - row.count("") for row in rows]
    areas = []
    for (top, left), (bottom, right) in merges:
        if top < height and left < width and (value := rows[top][left]) != "":
            # A row that holds nothing else only makes room for the value.
            down = [at for at in range(top, min(bottom + 1, height)) if counts[at]]
            areas.append((value, down, range(left, right + 1)))
            # In a header of two tiers, the lower one names the columns.
            rows[top][left], rows[down[-1]][left] = "", value
    head = _as_csv(rows[: _HEAD_ROWS + (options.skip_rows or 0)], options)
    dialect = sniff(head, True, options, file)
    named = {at for at, name in enumerate(dialect.names) if name not in dialect.unnamed}
    areas = [area for area in areas if area[1][0] >= dialect.rows_above]
    for value, down, across in areas:
        for row in down:
            rows[row][across[0]] = value
    for value, down, across in areas:
        # A value that has its row to itself is a heading or a note.
        if rows[down[0]].count("") < width - 1:
            for row, column in product(down, named.intersection(across)):
                rows[row][column] = value


def _uncalculated(data: io.BytesIO, sheet: str) -> Iterator[tuple[int, int]]:
    """The row and column of each formula in an .xlsx file that has no stored result."""
    with zipfile.ZipFile(data) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entry = next(e for e in book.iterfind("{*}sheets/*") if e.get("name") == sheet)
        key = next(value for name, value in entry.items() if name.endswith("}id"))
        part = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        xml = archive.read("xl/" + part.lstrip("/").removeprefix("xl/"))
    formulas = _FORMULA_CELL.findall(xml) if re.search(rb"[<:]f[ >/]", xml) else []
    # Some libraries store 0 for every result, and ask the spreadsheet to calculate on opening.
    pending = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book.iterfind("{*}calcPr"))
    zeroed = pending and all(result == b"0" for *_, result in formulas)
    for letters, row, attributes, result in formulas:
        if zeroed or not (result.strip() or re.search(rb't="(inlineS|s)tr"', attributes)):
            yield int(row) - 1, _column_number(letters) - 1


def _mark(rows: Rows, uncalculated: list[tuple[int, int]]) -> None:
    """Such cells may lie beyond the last that has a value."""
    if not uncalculated:
        return
    height, width = (max(places) + 1 for places in zip(*uncalculated))
    width = max(width, len(rows[0]) if rows else 0)
    rows += [[] for _ in range(height - len(rows))]
    for cells in rows:
        cells += [""] * (width - len(cells))
    for row, column in uncalculated:
        rows[row][column] = UNCALCULATED


def _check_size(data: io.BytesIO, origin: InputFile) -> None:
    """A sheet is read whole, as a rectangle that reaches its farthest cell."""
    with zipfile.ZipFile(data) as archive:
        _require(sum(member.file_size for member in archive.infolist()) <= MAX_BYTES, origin)
        for name in archive.namelist():
            width = height = 0
            with archive.open(name) as member:
                while part := member.read(2**22):
                    if cells := _FILLED_CELL.findall(part):
                        letters, rows = map(set, zip(*cells))
                        width = max(width, *map(_column_number, letters))
                        height = max(height, *map(int, rows))
            _require(width * height <= MAX_CELLS, origin)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**at for at, letter in enumerate(reversed(letters[-4:])))


def _require(within_limits: bool, origin: InputFile) -> None:
    if not within_limits:
        raise DataError(
            f"{origin.name!r} is over the limits of a workbook: 1 GiB unpacked, and {MAX_CELLS:,} "
            "cells in a sheet. Save the sheet as CSV."
        )


def _chosen(
    book: CalamineWorkbook, origin: InputFile, wanted: str | int | None
) -> CalamineSheet | None:
    def load(name: str) -> CalamineSheet:
        try:
            return book.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:
            return book.get_sheet_by_name(name, load_merged_cells=False)

    names = book.sheet_names
    if wanted is None:
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = [sheet for sheet in map(load, shown) if sheet.height]
        # A sheet of notes has a single column.
        sheets = [sheet for sheet in sheets if min(sheet.width, sheet.height) > 1] or sheets
        if len(sheets) > 1:
            raise DataError(
                f"{origin.name!r} has tables on the sheets {listing(s.name for s in sheets)}. "
                f"Choose one with {remedy('sheet', sheets[0].name)}."
            )
        return sheets[0] if sheets else None
    name = names[wanted] if isinstance(wanted, int) and 0 <= wanted < len(names) else str(wanted)
    if name not in names:
        raise DataError(f"{origin.name!r} has no sheet {wanted!r}. It has {listing(names, 20)}.")
    return load(name)
