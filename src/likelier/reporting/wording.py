"""Numbers and names as the report writes them."""

import math
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from likelier.data.cells import level_text
from likelier.errors import printable

_STRUCTURE = {"E": "equal", "V": "own"}


def percent(share: float) -> str:
    """A share that is not quite none or all is never rounded to that.

    >>> [percent(share)[:-2] for share in (0.274, 0.9712, 0.9999, 1)]
    ['27', '97.1', 'over 99.9', '100']
    """
    rounded = round(100 * share, int(not 0.05 < share < 0.95))
    text = f"{rounded:,g}"
    if rounded in (0, 100) and 1e-9 < share < 1 - 1e-9:
        text = "over 99.9" if rounded else "under 0.1"
    return f"{text}\N{NO-BREAK SPACE}%"


def amount(value: float, digits: int = 3) -> str:
    """Rounded to significant digits, with an exponent only at extremes.

    >>> amount(18345.2), amount(0.012345), amount(-2.5)
    ('18,300', '0.0123', '−2.5')
    """
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else "unlimited"
    rounded = float(f"{abs(value):.{digits}g}")
    text = f"{rounded:,.15g}"
    return "\N{MINUS SIGN}" * bool(value < 0) + text


def signed(value: float, digits: int = 3) -> str:
    return "+" * bool(value > 0) + amount(value, digits)


def cell_text(value: object) -> str:
    """One of a table's own values. Whole numbers stay whole, and years get no comma."""
    if pd.isna(value):
        return "empty"
    if isinstance(value, pd.Timestamp | np.datetime64):
        return str(pd.Timestamp(value).date())
    if isinstance(value, bool | np.bool_) or not isinstance(value, int | float | np.number):
        return printable(str(value))
    number = float(value)
    if number.is_integer() and abs(number) < 1e15:
        return f"{number:.0f}" if abs(number) < 10_000 else f"{number:,.0f}"
    return amount(number, 4)


def quoted(name: object) -> str:
    return f"“{printable(level_text(name))}”"


def requoted(message: str) -> str:
    """One of the library's messages, with the page's quotation marks."""
    return re.sub(r"(?<!\w)'(.*?)'(?!\w)", r"“\1”", message)


def joined(names: Iterable[object], most: int = 4) -> str:
    """Quoted names in a sentence.

    >>> joined("abc"), joined("abcd", most=2)
    ('“a”, “b” and “c”', '“a”, “b” and 2 more')
    """
    every = [quoted(name) for name in names]
    *first, last = every if len(every) <= most else [*every[:most], f"{len(every) - most:,} more"]
    return f"{', '.join(first)} and {last}" if first else last


def structure_text(code: str) -> str:
    """A covariance structure's three letters, in words.

    >>> structure_text("VEI")
    'own size, equal shape, no tilt'
    """
    if not re.fullmatch("[EV][EVI]{2}", str(code)):
        return code
    size, shape, tilt = (_STRUCTURE.get(letter) for letter in code)
    return f"{size} size, {shape} shape, {tilt or 'no'} tilt" if shape else f"{size} size, round"
