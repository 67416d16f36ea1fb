"""A table written as an Excel workbook. Text is stored as text, so that it never runs."""

import math
import tempfile
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from shutil import copyfileobj
from typing import BinaryIO

import pyarrow as pa
import xlsxwriter

from likelier.data.files.opaque import spelled_out
from likelier.errors import DataError

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 2**20, 2**14, 2**15 - 1
# Excel keeps this many digits of a number, and its calendar is right only from this day.
_DIGITS, _FIRST_DAY = 15, (1900, 3, 1)
_STYLES = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


def require_room(n_rows: int, n_columns: int = 0) -> None:
    if n_rows >= _MAX_ROWS or n_columns > _MAX_COLUMNS:
        size = f"{n_rows:,} rows" if n_rows >= _MAX_ROWS else f"{n_columns:,} columns"
        raise DataError(
            f"The table has {size}, but a sheet holds {_MAX_ROWS - 1:,} rows below its header, and "
            f"{_MAX_COLUMNS:,} columns. Write .csv or .parquet."
        )


def write_workbook(names: list[str], batches: Iterable[pa.RecordBatch], file: BinaryIO) -> None:
    # The library keeps rows in temporary files, which must go however the writing ends.
    with tempfile.TemporaryDirectory(prefix="likelier-") as folder:
        draft = Path(folder, "draft.xlsx")
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        book = xlsxwriter.Workbook(draft, options)
        sheet = _SheetWriter(book, names)
        try:
            sheet.append(names)
            sheet.extend(batches)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            sheet.release()
        with draft.open("rb") as finished:
            copyfileobj(finished, file)


class _SheetWriter:
    def __init__(self, book: xlsxwriter.Workbook, names: list[str]) -> None:
        require_room(0, len(names))
        self._names, self._row, self._cells = names, 0, book.add_worksheet()
        self._cells.freeze_panes(1, 0)
        # A date in a column of the default width shows as ####.
        self._cells.set_column(0, len(names) - 1, len(_STYLES[datetime]))
        self._styles = {kind: book.add_format({"num_format": s}) for kind, s in _STYLES.items()}

    def release(self) -> None:
        self._cells.row_data_fh.close()

    def extend(self, batches: Iterable[pa.RecordBatch]) -> None:
        for batch in batches:
            require_room(self._row - 1 + len(batch))
            for values in zip(*map(_values, batch.columns)):
                self.append(values)

    def append(self, values: Iterable[object]) -> None:
        for column, value in enumerate(values):
            if isinstance(value, datetime) and value.time() == time.min:
                value = value.date()
            if value is None or value != value:
                continue
            if isinstance(value, bool):
                self._cells.write_boolean(self._row, column, value)
            elif _is_number(value):
                self._cells.write_number(self._row, column, value)
            elif type(value) in _STYLES and not _is_too_early(value):
                self._cells.write_datetime(self._row, column, value, self._styles[type(value)])
            else:
                self._write_text(column, str(value))
        self._row += 1

    def _write_text(self, column: int, text: str) -> None:
        if len(text) > _MAX_CHARACTERS:
            raise DataError(
                f"Column {self._names[column][:60]!r} has {len(text):,} characters in row "
                f"{self._row + 1:,}, but a sheet's cell holds {_MAX_CHARACTERS:,}. Write .csv or "
                ".parquet."
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # The library would take this for its own markup. In pieces, it is escaped.
            self._cells.write_rich_string(self._row, column, text[0], text[1], text[2:])
        else:
            self._cells.write_string(self._row, column, text)


def _values(cells: pa.Array) -> list[object]:
    """Python's own types, which count microseconds. Times are in UTC."""
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp("us"), safe=False)
    elif pa.types.is_duration(cells.type):
        cells = cells.cast(pa.duration("us"), safe=False)
    return spelled_out(cells).to_pylist()


def _is_number(value: object) -> bool:
    if isinstance(value, Decimal):
        return len("".join(map(str, value.as_tuple().digits)).rstrip("0")) <= _DIGITS
    if isinstance(value, int):
        return abs(value) < 10**_DIGITS
    return isinstance(value, float) and math.isfinite(value)


def _is_too_early(value: object) -> bool:
    return isinstance(value, date) and (value.year, value.month, value.day) < _FIRST_DAY
