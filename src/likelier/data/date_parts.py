"""Parts of a date, which is given as days since 1970. A missing date has missing parts."""

from collections.abc import Callable

import numpy as np

from likelier.arrays import Array

_MICROSECONDS_AN_HOUR = 3.6e9


def _hours(days: Array) -> Array:
    """Whole hours since 1970. Days are stored with rounding, which must not cost a whole hour."""
    return np.floor(days * 24 + 10 / _MICROSECONDS_AN_HOUR)


def _since(unit: str, days: Array) -> Array:
    """Days or months since the start of the year, counted from 1."""
    dates = np.nan_to_num(_hours(days) // 24).astype(np.int64).astype("datetime64[D]")
    passed = dates.astype(f"datetime64[{unit}]") - dates.astype("datetime64[Y]")
    return passed.astype(float) + 1 + 0 * days


DATE_PARTS: dict[str, Callable[[Array], Array]] = {
    # The first of January 1970 was a Thursday, and Monday is 0.
    "weekday": lambda days: (_hours(days) // 24 + 3) % 7,
    "month": lambda days: _since("M", days),
    "hour": lambda days: _hours(days) % 24,
    "yearday": lambda days: _since("D", days),
}
