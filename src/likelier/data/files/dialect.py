"""The layout of a text file, from a look at its head: its delimiter and its header."""

import csv
import io
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from itertools import islice, pairwise
from operator import eq
from typing import NamedTuple

from likelier.data.files.options import Options, remedy
from likelier.data.files.table import check_names
from likelier.errors import DataError, counted, listing

# On a tie the comma loses, since it is also a decimal mark.
_DELIMITERS = "\t;|,"
_ROWS, _TITLE_ROWS = 200, 50
_VALUE = re.compile(r"[-+(]?[$€£]?[.,]?\d[-+\d.,:/ TZeE%)]*|NA|NaN|nan|NULL")


class Dialect(NamedTuple):
    delimiter: str
    names: list[str]
    """One for each field of a row."""
    unnamed: list[str]
    """The names that are ours, since the header left them empty."""
    rows_above: int
    bytes_above: int
    """What precedes the first row of data."""
    padded_quotes: bool


class _Row(NamedTuple):
    cells: list[str]
    number: int
    end: int
    """Where the next row starts in the text."""

    @property
    def filled(self) -> set[int]:
        return {at for at, cell in enumerate(self.cells) if cell}


def sniff(head: bytes, whole: bool, options: Options, file: str) -> Dialect:
    """`head` is UTF-8, and `whole` says whether the file ends with it."""
    text = head.decode(errors="ignore")
    start = _after_lines(text, options.skip_rows or 0)
    readings = {
        mark: _rows(text, start, mark, whole)
        for mark in options.delimiter or [m for m in _DELIMITERS if m in text or m == ","]
    }
    # Where no mark splits most rows alike, there is one column.
    delimiter = max(readings, key=lambda mark: max(_agreement(readings[mark]), 0.3 * (mark == ",")))
    rows = readings[delimiter]
    if not rows:
        raise DataError(
            f"{file!r} is empty{' below skip_rows' * bool(options.skip_rows)}: it has no header "
            "and no rows. Check the export that made it."
        )
    if re.search(r"[\x00-\x08]", "".join(rows[0].cells)) or re.match(
        r'\s*(\[\s*)?\{\s*"|<[?!]', text
    ):
        raise DataError(
            f"{file!r} is not a table in CSV, Parquet or Excel format. Save it as one of those, or "
            f"if it is text, name its encoding, as in {remedy('encoding', 'utf-16-le')}."
        )
    if options.columns is not None:
        header, body = _Row(list(options.columns), 0, start), rows
    else:
        at = 0 if options.skip_rows is not None else _find_header(rows, file)
        header, body = rows[at], rows[at + 1 :]
    given = _padded_to(header.cells, body)
    # A rule under the header would pass for a row of missing values.
    if options.columns is None and body and re.fullmatch("[-–—=]+", "".join(body[0].cells)):
        header = body[0]
    names = [name or f"column {at + 1}" for at, name in enumerate(given)]
    check_names(names, file)
    padded = '"' in text and re.search(f'[\\n{re.escape(delimiter)}] +"[^"]', text[: rows[-1].end])
    return Dialect(
        delimiter,
        names,
        [name for name, cell in zip(names, given) if not cell],
        (options.skip_rows or 0) + header.number,
        len(text[: header.end].encode()),
        bool(padded) and delimiter != " ",
    )


def _after_lines(text: str, count: int) -> int:
    lines = io.StringIO(text, newline="")
    return sum(map(len, islice(lines, count))) or int(text.startswith("\ufeff"))


def _rows(text: str, start: int, delimiter: str, whole: bool) -> list[_Row]:
    """The first rows that are not blank."""
    lines = io.StringIO(text[start:], newline="")
    rows: list[_Row] = []
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    # A cell too long for this parser ends the look, and is no fault.
    with suppress(csv.Error):
        for number, cells in enumerate(reader, 1):
            end = start + lines.tell()
            if len(rows) == _ROWS or (rows and end == len(text) and not whole):
                break
            if "".join(cells).strip():
                rows.append(_Row([cell.strip() for cell in cells], number, end))
    return rows


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest count of fields, and how many rows have it. Later rows win a tie."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0] if rows else (0, 0)


def _agreement(rows: list[_Row]) -> float:
    """The share of the rows that are split into the same count of fields."""
    return _usual_width([row for row in rows if len(row.cells) > 1])[1] / max(len(rows), 1)


def _find_header(rows: list[_Row], file: str) -> int:
    """The first row that names every column in use, below any titles and export details."""
    used = set().union(*(row.filled for row in rows[len(rows) // 2 :][:20]))
    # The column of row labels that pandas and R write has no name.
    needed = used - {0} or used
    wide = [at for at, row in enumerate(rows[:_TITLE_ROWS]) if 2 * len(row.filled) > len(used)]
    gaps = [
        at for at in range(1, len(rows[:_TITLE_ROWS])) if rows[at].number > rows[at - 1].number + 1
    ]
    numeric = any(map(_has_values, rows[len(rows) // 2 :]))
    found = []
    for at in wide:
        if not _is_data(rows, at):
            found += [at] if needed <= rows[at].filled else []
        elif not (numeric and any(at < gap <= at + 10 for gap in gaps)):
            break
    if found:
        # A narrow table's export details are as wide as it is, and end in a blank row.
        set_apart = [
            at
            for at in found
            if numeric and at in gaps and _has_values(rows[min(at + 1, len(rows) - 1)])
        ]
        return (set_apart or found)[0]
    at = next((at for at, row in enumerate(rows) if needed <= row.filled or at in wide), 0)
    _require_names(rows[at], rows[at + 1 :], file)
    return at


def _has_values(row: _Row) -> bool:
    return any(map(_VALUE.fullmatch, row.cells))


def _is_data(rows: list[_Row], at: int) -> bool:
    """Whether a row has a number, or a word that recurs in its column."""
    own = rows[at].cells
    below, words = (
        (row.cells for row in rows[at + 1 :] if row.cells != own),
        [a or None for a in own],
    )
    return _has_values(rows[at]) or any(any(map(eq, words, row)) for row in below)


def _require_names(header: _Row, body: list[_Row], file: str) -> None:
    """Numbers can be names, as years and wavelengths are, but then they rise steadily."""
    values = [cell for cell in header.cells if _VALUE.fullmatch(cell)]
    beneath = zip(header.cells, body[0].cells) if body else ()
    if not values or any(a and _VALUE.fullmatch(b) and not _VALUE.fullmatch(a) for a, b in beneath):
        return
    with suppress(ValueError):
        numbers = [float(value) for value in values]
        steps = {b - a for a, b in pairwise(numbers)}
        counting = values == [str(at) for at in range(len(values))]
        years = all(1800 <= number <= 2200 and number.is_integer() for number in numbers)
        if counting or (min(steps, default=0) > 0 and (years or len(values) > 7)):
            return
    raise DataError(
        f"{file!r} has no header: row {header.number:,} holds {listing(header.cells, 5)}. "
        "Name the columns with lk.read(..., columns=[...]) or --columns A,B,... If that row is the "
        f"header, say so with {remedy('skip_rows', header.number - 1)}. If the file has one column "
        f"with decimal commas, give {remedy('delimiter', ';')}."
    )


def _padded_to(header: list[str], body: list[_Row]) -> list[str]:
    """The names, where the header and the rows differ by delimiters at the end of a line."""
    names = [unicodedata.normalize("NFC", name) for name in header]
    width = _usual_width(body)[0] or len(names)
    if width <= len(names):
        return names if any(names[width:]) else names[:width]
    spare = any(any(row.cells[len(names) :]) for row in body if len(row.cells) == width)
    return names if spare else names + [""] * (width - len(names))


def ragged(dialect: Dialect, where: str, fields: int, text: str) -> DataError:
    return DataError(
        f"The table is ragged: {where} has {counted(fields, 'field')}, but the header has "
        f"{len(dialect.names):,}: {text[:80]!r}. Correct the row, and put quotes round any cell "
        f"that holds {dialect.delimiter!r}. For a footer give {remedy('skip_footer', 1)}; for a "
        "wrong header or separator, skip_rows or delimiter."
    )
