"""The layout of a text file, from a look at its head: its delimiter and its header."""

import csv
import io
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import compress, islice, pairwise, zip_longest
from typing import NamedTuple

from likelier.data.files.cell_kinds import NO_BREAK_SPACE
from likelier.data.files.input_files import other_format
from likelier.data.files.options import Options, remedy
from likelier.data.names import check_names
from likelier.errors import DataError, counted, listing

# On a tie the comma loses, since it is also a decimal mark.
_DELIMITERS = "\t;|,"
# A delimiter must split more than this share of the rows alike, or else the file has one column.
_LEAST_AGREEMENT = 0.3
# The rows that are inspected, of which the header may follow this many titles.
_ROWS, _TITLE_ROWS = 200, 50
_VALUE = re.compile(
    r"[-+(]?[$€£]?[.,]?\d[-+\d.,:/ \xa0\u202fTZeE%)]*|NA|NaN|nan|NULL|#[A-Z/0]+[!?]"
)
_MARKUP = {
    r'\s*(\[\s*)?\{\s*"|\s*\[\s*[\["\n]': ("a JSON", "pandas.read_json"),
    r"(?i)\s*<(!doctype html|html|table)": ("an HTML", "pandas.read_html"),
    r"\s*<[?!]": ("an XML", "pandas.read_xml"),
}
# If this many rows of text nearly all repeat a word of their column, one that does not is a header.
_TELLING_ROWS, _TELLING_SHARE = 10, 0.9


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
        return set(compress(range(len(self.cells)), self.cells))


def sniff(head: bytes, whole: bool, options: Options, file: str) -> Dialect:
    """`head` is UTF-8, and `whole` says whether the file ends with it."""
    text = head.decode(errors="ignore")
    start = _after_lines(text, options.skip_rows or 0)
    for pattern, (what, loader) in _MARKUP.items():
        if re.match(pattern, text[start:]):
            raise other_format(file, what, loader)
    readings = {
        mark: _rows(text, start, mark, whole)
        for mark in options.delimiter or [m for m in _DELIMITERS if m in text or m == ","]
    }
    floors = {mark: _LEAST_AGREEMENT * (mark == ",") for mark in readings}
    delimiter, *rivals = readings
    if rivals:
        delimiter = max(readings, key=lambda mark: max(_agreement(readings[mark]), floors[mark]))
    rows = readings[delimiter]
    if not rows:
        raise DataError(
            f"{file!r} is empty{' below skip_rows' * bool(options.skip_rows)}: it has no header "
            "and no rows. Check the export that made it."
        )
    if re.search(r"[\x00-\x08]", "".join(rows[0].cells)):
        raise DataError(
            f"{file!r} is not a table in CSV, Parquet or Excel format. Save it as one of those, or "
            f"if it is text, name its encoding, as in {remedy('encoding', 'utf-16-le')}."
        )
    if options.columns is not None:
        header, body = _Row(list(options.columns), 0, start), rows
    else:
        at = 0 if options.skip_rows is not None else _find_header(rows)
        if at and not options.delimiter and _is_one_column(rows, at):
            # No mark separates its cells, so the unit separator, which text never has, stands in.
            return sniff(head, whole, replace(options, delimiter="\x1f"), file)
        if options.skip_rows is None:
            _require_header(rows, at, delimiter, file)
        header, body = rows[at], rows[at + 1 :]
    given = _padded_to(header.cells, body)
    # A line of dashes under the header would pass for a row of missing values.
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
    # A cell too long for this parser ends the sample, and is no error.
    with suppress(csv.Error):
        for number, cells in enumerate(reader, 1):
            end = start + lines.tell()
            if len(rows) == _ROWS or (rows and end == len(text) and not whole):
                break
            if any(cells := [*map(str.strip, cells)]):
                rows.append(_Row(cells, number, end))
    return rows


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest count of fields, and how many rows have it. Later rows win a tie."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0] if rows else (0, 0)


def _agreement(rows: list[_Row]) -> float:
    """The share of the rows that are split into the same count of fields."""
    return _usual_width([row for row in rows if len(row.cells) > 1])[1] / max(len(rows), 1)


def _find_header(rows: list[_Row]) -> int:
    """The first row that names every column in use, below any titles and export details."""
    used = set().union(*(row.filled for row in rows[len(rows) // 2 :][:20]))
    # The column of row labels that pandas and R write has no name.
    needed = used - {0} or used
    gaps = [
        at for at in range(1, len(rows[:_TITLE_ROWS])) if rows[at].number > rows[at - 1].number + 1
    ]
    numeric, found, titles = _is_numeric(rows), [], range(min(len(rows), _TITLE_ROWS))

    def is_wide(at: int) -> bool:
        filled = rows[at].filled
        return at in titles and (
            2 * len(filled) > len(used) or (needed <= filled and at + 1 not in gaps)
        )

    for at in filter(is_wide, titles):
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
        at = (set_apart or found)[0]
    else:
        at = next((at for at, row in enumerate(rows) if needed <= row.filled or is_wide(at)), 0)
    # An index of several levels leaves several names empty.
    if at and at not in gaps and 0 in used and not (found and numeric):
        above = rows[at - 1]
        if above.filled == set(range(min(above.filled) or 1, max(used) + 1)):
            return at - (not _has_values(above))
    return at


def _is_numeric(rows: list[_Row]) -> bool:
    return any(map(_has_values, rows[len(rows) // 2 :]))


def _is_one_column(rows: list[_Row], at: int) -> bool:
    """Whether the rows above the first split one are no titles, but a header and its cells."""
    above, split = rows[:at], [n for n, row in enumerate(rows) if len(row.cells) > 1]
    if split[:1] != [at] or rows[at].number - rows[0].number != at or _is_numeric(rows):
        return False
    mingled = split[-1] - at >= len(split)
    recurring = {row.cells[0] for row in above[1:]}.intersection(rows[at].cells)
    return not _has_values(rows[at]) and at > 1 and (mingled or bool(recurring))


def _require_header(rows: list[_Row], at: int, delimiter: str, file: str) -> None:
    """Rows are left out as titles only if something shows that the header lies below them."""
    header, body = rows[at], rows[at + 1 :]
    _require_names(header, body, file)
    if not at or rows[at - 1].number + 1 < header.number:
        return
    above = rows[at - 1]
    if _has_values(header):
        # 0,1 may as well be the first of one column of decimals.
        sure = len(above.cells) > 1 or not all(map(_VALUE.fullmatch, header.cells))
    elif _is_data(rows, at):
        sure = False
    else:
        padded = len(above.cells) > 1 and (len(above.filled) == 1 or _has_values(above))
        sure = padded or _is_numeric(rows) or _mostly_repeats(body)
    if not sure:
        first = next(row for n, row in enumerate(rows) if header.number - row.number == at - n)
        one_column = remedy("delimiter", "|" if delimiter != "|" else ";")
        raise DataError(
            f"The header of {file!r} is ambiguous: it could be row {header.number:,}, which holds "
            f"{listing(header.cells, 5)}, or row {first.number:,}, which holds "
            f"{listing(first.cells, 5)}. Count the lines above it, as in "
            f"{remedy('skip_rows', header.number - 1)}. If the file has one column, name a "
            f"delimiter that it lacks, as in {one_column}."
        )


def _mostly_repeats(body: list[_Row]) -> bool:
    words = [[(at, row.cells[at]) for at in row.filled] for row in body]
    counts = Counter(word for row in words for word in row)
    repeating = sum(any(counts[word] > 1 for word in row) for row in words)
    return repeating >= max(_TELLING_ROWS, _TELLING_SHARE * len(body))


def _has_values(row: _Row) -> bool:
    return any(map(_VALUE.fullmatch, row.cells))


def _is_data(rows: list[_Row], at: int) -> bool:
    """Whether a row has a number, or a word that recurs in its column."""
    if _has_values(rows[at]):
        return True
    own = rows[at].cells
    columns = zip_longest(*[row.cells for row in rows[at + 1 :] if row.cells != own])
    return any(word in column for word, column in zip(own, columns) if word)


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
    names = [unicodedata.normalize("NFC", re.sub(NO_BREAK_SPACE, " ", name)) for name in header]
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
