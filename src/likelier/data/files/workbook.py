"""A sheet of a workbook, written out as CSV so that one set of rules reads both."""

import csv
import io
import re
import zipfile
from functools import partial
from typing import Any

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from likelier.data.cells import level_text
from likelier.data.files.options import Options, remedy
from likelier.data.files.origins import Origin
from likelier.errors import DataError, listing

MAX_BYTES = 2**30
MAX_CELLS = 50_000_000
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^<>]*+(?<!/)>')


def sheet_as_csv(origin: Origin, options: Options) -> bytes:
    with origin.opened() as file:
        _require(file.size() <= MAX_BYTES, origin)
        data = io.BytesIO(file.read_at(file.size(), 0))
    try:
        if zipfile.is_zipfile(data):
            _check_size(data, origin)
        data.seek(0)
        rows = _chosen(CalamineWorkbook.from_filelike(data), origin, options.sheet)
    except (DataError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        # The library's panics on damaged files are no `Exception`.
        raise DataError(
            f"Cannot read {origin.name!r} as a workbook: {str(error)[:200]}. If it is a zip of "
            "other files, unpack it first."
        ) from None
    text, mark = io.StringIO(), options.decimal_mark or "."
    csv.writer(text).writerows(
        [level_text(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode()


def _check_size(data: io.BytesIO, origin: Origin) -> None:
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


def _require(within_limits: bool, origin: Origin) -> None:
    if not within_limits:
        raise DataError(
            f"{origin.name!r} is over the limits of a workbook: 1 GiB unpacked, and {MAX_CELLS:,} "
            "cells in a sheet. Save the sheet as CSV."
        )


def _chosen(book: CalamineWorkbook, origin: Origin, wanted: str | int | None) -> list[list[Any]]:
    names, load = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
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
        return sheets[0].to_python(skip_empty_area=False) if sheets else []
    name = names[wanted] if isinstance(wanted, int) and 0 <= wanted < len(names) else str(wanted)
    if name not in names:
        raise DataError(f"{origin.name!r} has no sheet {wanted!r}. It has {listing(names, 20)}.")
    return load(name).to_python(skip_empty_area=False)
