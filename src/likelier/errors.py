"""The errors and warnings that users see, and the wording that they share."""

import contextlib
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType


class DataError(ValueError):
    """The data cannot be used as given. The message names the column, the row and the remedy."""


class SeparationError(DataError):
    """The likelihood has no finite maximum, and the model was given no prior."""


class DataWarning(UserWarning):
    """The data were usable, but not quite as given."""


class SeparationWarning(DataWarning):
    """The likelihood has no finite maximum, so a weak prior holds the terms involved."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    package, level = str(Path(__file__).parent), 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith((package, contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextlib.contextmanager
def each_warning_once() -> Iterator[None]:
    """For several fits in a row, which would all say the same."""
    with warnings.catch_warnings(record=True, action="always") as raised:
        yield
    for message, category in dict.fromkeys((str(each.message), each.category) for each in raised):
        warn(message, category)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quoted items for a message, cut short where there are many.

    >>> listing("abcd", most=2)
    "'a', 'b' and 2 more"
    """
    items = list(items)
    shown = ", ".join(repr(item) for item in items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def printable(text: str) -> str:
    """With anything that a terminal would act on spelt out."""
    return "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)


def counted(count: float, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"
