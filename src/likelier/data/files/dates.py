"""Dates as people write them, as days since 1970 on a wall clock."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likelier.arrays import Array, Mask
from likelier.data.arrow import TICKS_A_DAY
from likelier.data.files.numerals import matches
from likelier.data.files.zones import ZONE, minutes_ahead, zone_names
from likelier.data.wall_clock import OWN_CLOCK, Clock, offset_names
from likelier.errors import DataError

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NAMES = pa.array([*_MONTHS, *(name[:3] for name in _MONTHS), *[""] * 8, "sept"])
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:(?:t|,? +)(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d(?:\.\d+)?))? ?(?:(?P<half>[ap]m)\b)?"
    r" ?(?:(?P<utc>z|utc|gmt)\b)?(?:(?P<sign>[-+])(?P<zH>\d\d?):?(?P<zM>\d\d)?)?"
    rf"(?: ?[(\[]?(?P<zone>{ZONE})[)\]]?)?)?"
)
# Unix and Java put the year last, as in Mon Mar 1 10:00:00 EST 2021.
_YEAR_LAST = r"^((?:[a-z]{3} )?[a-z]{3}) +(\d\d?) (\d\d?:\d\d.*) (\d{4})$", r"\1 \2 \4 \3"
_POSIX_FIRST_YEAR = 1969
# Further ahead than this, a two-digit year is as likely to mean the last century.
_YEARS_AHEAD = 10
_YEAR = r"(?P<Y>\d{4}|\d\d)"
_EITHER_ORDER = rf"(?P<d>\d\d?)[-/](?P<m>\d\d?)[-/]{_YEAR}"
_PATTERNS = (
    r"(?P<Y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    _EITHER_ORDER,
    # Points are never written month first. The padding tells 01.02.24 from a version number.
    r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<Y>\d{4})",
    r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<Y>\d\d)",
    rf"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<b>[a-z]{{3,9}})\.?,?[-/ ]?{_YEAR}",
    r"(?P<b>[a-z]{3,9})\.?[-/ ](?P<d>\d\d?)(?:st|nd|rd|th)?,?[-/ ](?P<Y>\d{4})",
)
DAY_OR_YEAR_FIRST = r"^\d\d-\d\d?-\d\d($|[ T])"
"""24-01-15 is written both for 15 January 2024 and for 24 January 2015."""
_WRITTEN_FOR = {"%z": r"Z|[-+]\d\d:?\d\d", "%Z": r"(?<![\w/])[A-Z][A-Za-z_/-]{2,}"}


class Dates(NamedTuple):
    """Each cell's value if days come before months, and if they come after. NaN where invalid."""

    day_first: Array
    month_first: Array
    zones: set[str]


def read_dates(
    text: pa.Array,
    given_format: str | None,
    first_year: int | None = None,
    clock: Clock = OWN_CLOCK,
) -> Dates:
    """
    >>> read_dates(pa.array(["02/01/1970", "13/01/1970", "3 Jan 1970 6:00 PM"]), None)[:2]
    (array([ 1.  , 12.  ,  2.75]), array([31.  ,   nan,  2.75]))
    """
    day_first, month_first = np.full((2, len(text)), np.nan)
    left, first_year = np.arange(len(text)), first_year or _POSIX_FIRST_YEAR
    zones = set[str]()
    if given_format:
        local, ahead = _by_format(text, given_format, first_year)
        day_first[:] = month_first[:] = clock.shows(local, ahead)
        zones |= offset_names(ahead)
        left = np.flatnonzero(np.isnan(day_first))
    left = left[
        matches(text.take(left), r"\d[-/.]\d\d?[-/.]\d|\d.*[A-Za-z]{3}.*\d\d|[A-Za-z]{3}.*\d{4}")
    ]
    # Beside a given format, only the year can come first without contradicting it.
    for pattern in _PATTERNS[:1] if given_format else _PATTERNS:
        if not len(left):
            break
        lower = pc.ascii_lower(text.take(left))
        if pattern is _PATTERNS[-1]:
            lower = pc.replace_substring_regex(lower, *_YEAR_LAST)
        found = pc.extract_regex(lower, f"^{_WEEKDAY}{pattern}{_TIME}$")
        matched = found.is_valid().to_numpy(zero_copy_only=False)
        if matched.any():
            fields = dict(
                zip((field.name for field in found.type), found.filter(matched).flatten())
            )
            at = left[matched]
            local, ahead = _days(fields, first_year)
            day_first[at] = month_first[at] = clock.shows(local, ahead)
            if pattern is _EITHER_ORDER:
                local, other = _days(fields | {"d": fields["m"], "m": fields["d"]}, first_year)
                month_first[at], ahead = clock.shows(local, other), np.fmax(ahead, other)
            zones |= zone_names(fields["zone"], ahead)
        left = left[~matched]
    return Dates(day_first, month_first, zones)


def in_either_century(text: pa.Array, days: Array, given_format: str | None) -> Mask:
    """Which cells have a two-digit year that puts their `days` far in the future."""
    horizon = np.datetime64("today", "Y") + _YEARS_AHEAD + 1
    far = days >= horizon.astype("datetime64[D]").astype(np.int64)
    if far.any():
        earlier = read_dates(text.filter(far), given_format, _POSIX_FIRST_YEAR - 100)
        far[far] = np.abs(np.fmax(*earlier[:2]) - days[far]) > 2
    return far


def in_unknown_zone(text: pa.Array) -> Mask:
    """Which of these unread cells would be dates, but for the name of their zone."""
    zoned = rf"(:\d\d(?:\.\d+)?(?: ?(?i:[ap]m))?) [(\[]?(?:[A-Z](?i:{ZONE}))[)\]]?( \d{{4}})?$"
    found = matches(text, zoned)
    if found.any():
        bare = pc.replace_substring_regex(text.filter(found), zoned, r"\1\2")
        found[found] = ~np.isnan(np.fmax(*read_dates(bare, None)[:2]))
    return found


def iso_days(text: pa.Array) -> Array | None:
    """The quick way, if every cell is null or in ISO 8601 with no zone."""
    with suppress(pa.ArrowInvalid):
        ticks = text.cast(pa.timestamp("us")).cast(pa.int64()).cast(pa.float64(), safe=False)
        return ticks.to_numpy(zero_copy_only=False) / TICKS_A_DAY["us"]
    return None


def _days(fields: dict[str, pa.Array], first_year: int) -> tuple[Array, Array]:
    """The times as written, and the minutes by which each is ahead of UTC, if it says."""

    def number(name: str) -> Array:
        digits = pc.if_else(pc.equal(fields[name], ""), "0", fields[name])
        return digits.cast(pa.float64()).to_numpy()

    year, day, hour, minute, second = map(number, "YdHMS")
    short = pc.binary_length(fields["Y"]).to_numpy() == 2
    year = np.where(short, first_year + (year - first_year) % 100, year)
    if "b" in fields:
        month = pc.index_in(fields["b"], _MONTH_NAMES).to_numpy(zero_copy_only=False) % 12 + 1
        month = np.nan_to_num(month)
    else:
        month = number("m")
    months = ((year - 1970) * 12 + month - 1).astype(np.int64)
    starts = (m.astype("datetime64[M]").astype("datetime64[D]") for m in (months, months + 1))
    first, following = (start.astype(np.int64) for start in starts)
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    morning, evening = (matches(fields["half"], half) for half in ("am", "pm"))
    valid &= (hour <= np.where(morning | evening, 12, 24)) & (minute < 60) & (second < 61)
    hour = np.where(morning | evening, hour % 12 + 12 * evening, hour)
    ahead = np.where(matches(fields["sign"], "-"), -1, 1) * (60 * number("zH") + number("zM"))
    clock = ((first + day - 1) * 24 + hour) * 60 + minute
    signed, in_utc, named = (valid & matches(fields[key], ".") for key in ("sign", "utc", "zone"))
    ahead[~(signed | in_utc)] = np.nan
    if (named := named & ~signed).any():
        ahead[named] = minutes_ahead(fields["zone"].filter(named), clock[named])
        valid &= ~(named & np.isnan(ahead))
    return np.where(valid, (clock * 60 + second) / 86_400, np.nan), ahead


def _by_format(text: pa.Array, given: str, first_year: int) -> tuple[Array, Array]:
    """As `_days`. pandas gives only the instants of times whose offsets differ."""
    days = _parsed(text, given, first_year)
    for directive, written in _WRITTEN_FOR.items():
        if directive in given:
            bare = [re.sub(f"^(.*)(?:{written})", r"\1", cell).strip() for cell in text.to_pylist()]
            local = _parsed(pa.array(bare), given.replace(directive, "").strip(), first_year)
            return np.where(np.isnan(days), np.nan, local), np.round((local - days) * 1440)
    return days, np.full(len(days), np.nan)


def _parsed(text: pa.Array, given: str, first_year: int) -> Array:
    """Arrow's own `strptime` takes 30 February for 1 March."""
    import pandas as pd

    cells = pd.Series(text.to_pylist(), dtype=object)
    if "%H" not in given and "%I" not in given and " " not in given:
        # One format for the days serves a file that also has columns with times.
        cells, _, clock = (
            part for _, part in cells.str.partition(" ").reindex(columns=range(3)).items()
        )
        times = read_dates(pa.array("1970-01-01 " + clock.astype(str), pa.string()), None)[0]
        times = np.where(clock == "", 0.0, times)
    else:
        times = np.zeros(len(cells))
    try:
        stamps = pd.to_datetime(cells, format=given, errors="coerce", utc=True)
    except Exception as error:
        raise DataError(f"date_format={given!r} is not a valid format: {error}") from None
    if "%y" in given:
        shifts = -100 * ((stamps.dt.year - first_year) // 100)
        for shift in shifts.dropna().unique():
            stamps[shifts == shift] += pd.DateOffset(years=int(shift))
    since = stamps - pd.Timestamp(0, unit="s", tz="UTC")
    return (since / pd.Timedelta(days=1)).to_numpy(float) + times
