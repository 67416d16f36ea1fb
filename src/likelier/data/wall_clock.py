"""A time counts as what its wall clock shows, in days since 1970, so its calendar is local."""

import re
import zoneinfo
from dataclasses import dataclass

import numpy as np

from likelier.arrays import Array

_OFFSET = re.compile(r"([-+])(\d\d):(\d\d)")
# pandas knows the offsets of about the years 1700 to 2240.
_FARTHEST_DAY = 98_000


@dataclass(frozen=True, slots=True)
class Clock:
    """The wall clock on which a column of dates is read."""

    zones: tuple[str, ...] = ()
    """Those in which its times were given, such as UTC, Europe/Paris or -05:00, in sorted order."""

    @property
    def zone(self) -> str | None:
        """The zone to which other times are converted. With none or several, each keeps its own."""
        return self.zones[0] if len(self.zones) == 1 else None

    def converts(self, other: "Clock") -> bool:
        return bool(self.zone and other.zones and other != self)

    def shows(self, local: Array, ahead: Array) -> Array:
        """Times whose own clocks are minutes `ahead` of UTC, which is NaN where one has no zone.

        >>> Clock(("Asia/Tokyo",)).shows(np.zeros(2), np.array([180, np.nan]))
        array([0.25, 0.  ])
        """
        if self.zone is None:
            return local
        shift = np.nan_to_num(minutes_ahead_at(local - ahead / 1440, self.zone) - ahead)
        if _OFFSET.fullmatch(self.zone):
            # One offset may be all that a few months show of a zone with daylight saving.
            shift[np.abs(shift) == 60] = 0
        return later_by(shift, local)

    def instants(self, local: Array) -> Array:
        """In UTC. In the hour that repeats as summer time ends, either pass may be chosen."""
        if self.zone is None:
            return local
        near = local - minutes_ahead_at(local, self.zone) / 1440
        return later_by(-minutes_ahead_at(near, self.zone), local)


OWN_CLOCK = Clock()
"""Reads every time as it stands."""
UTC = Clock(("UTC",))


def later_by(minutes: Array, days: Array) -> Array:
    """To the microsecond, so that midnight stays a whole number of days."""
    return np.where(minutes, np.round(days * 86_400e6 + minutes * 60e6) / 86_400e6, days)


def minutes_ahead_at(instants: Array, zone: str) -> Array:
    """How far a zone's clocks are ahead of UTC at these days since 1970."""
    if zone == "UTC":
        return np.zeros(len(instants))
    if offset := _OFFSET.fullmatch(zone):
        sign, hours, minutes = offset.groups()
        return np.full(len(instants), float(f"{sign}1") * (60 * int(hours) + int(minutes)))
    import pandas as pd

    days = np.nan_to_num(instants).clip(-_FARTHEST_DAY, _FARTHEST_DAY)
    utc = np.floor(days * 86_400 + 1e-5).astype(np.int64).astype("datetime64[s]")
    local = pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).tz_localize(None)
    return (local.to_numpy() - utc) / np.timedelta64(1, "m")


def offset_names(ahead: Array) -> set[str]:
    """
    >>> sorted(offset_names(np.array([0, -210, np.nan])))
    ['-03:30', 'UTC']
    """
    return {
        "{}{:02}:{:02}".format("-+"[each > 0], *divmod(abs(each), 60)) if each else "UTC"
        for each in np.unique(ahead[~np.isnan(ahead)]).round().astype(int).tolist()
    }


def is_zone(name: str) -> bool:
    try:
        return bool(name == "UTC" or _OFFSET.fullmatch(name) or zoneinfo.ZoneInfo(name))
    except (KeyError, ValueError, OSError):
        return False
