"""What a user may say of a file. `lk.read` documents each option."""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from likelier.errors import DataError

POINT, COMMA, DAY_FIRST, MONTH_FIRST = NOTATIONS = ".", ",", "%d/%m/%Y", "%m/%d/%Y"
DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True, slots=True)
class Options:
    """`None` leaves a choice to what the file shows."""

    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    columns: tuple[str, ...] | None = None
    na_values: tuple[str, ...] | None = None
    date_format: str | None = None
    first_year: int | None = None
    text: tuple[str, ...] = ()
    case: str | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        mark = self.delimiter
        if mark is not None and not (len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'):
            raise _refusal("delimiter", "one character such as ';', or 'tab'", mark)
        if self.decimal not in (None, ".", ","):
            raise _refusal("decimal", "'.' or ','", self.decimal)
        if self.thousands not in (None, *{"", ".", ",", " ", "'", "_"} - {self.decimal}):
            raise _refusal("thousands", "one of . , ' _ or a space, unlike decimal", self.thousands)
        if self.case not in (None, "merge", "keep"):
            raise _refusal("case", "'merge' or 'keep'", self.case)
        for name, count in ("skip_rows", self.skip_rows), ("skip_footer", self.skip_footer):
            if count is not None and not (isinstance(count, Integral) and count >= 0):
                raise _refusal(name, "a whole number, zero or more", count)
        if self.date_format is not None and "%" not in self.date_format:
            raise _refusal("date_format", "a format such as '%d/%m/%Y'", self.date_format)
        if self.first_year is not None and self.first_year not in range(1700, 2101):
            raise _refusal("first_year", "a year from 1700 to 2100", self.first_year)
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise _refusal("encoding", "a name such as 'cp1250'", self.encoding) from None

    @property
    def decimal_mark(self) -> str | None:
        """As given, or as the thousands separator implies."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")


def several(values: Iterable[object] | str | float) -> tuple[str, ...]:
    """One value, or a list of them, as trimmed text."""
    listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return tuple(str(value).strip() for value in listed)


def remedy(option: str, value: object) -> str:
    """An option as it is written in Python and on the command line.

    >>> print(remedy("skip_rows", 2))
    lk.read(..., skip_rows=2) or --skip-rows 2
    """
    shown = value[0] if isinstance(value, list) else value
    return f"lk.read(..., {option}={value!r}) or --{option.replace('_', '-')} {shown!r}"


def _refusal(option: str, wanted: str, value: object) -> DataError:
    return DataError(f"{option} must be {wanted}, not {value!r}.")
