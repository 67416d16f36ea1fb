"""Time zones that are written by name."""

import zoneinfo
from functools import cache

import numpy as np
import pyarrow as pa

from likelier.arrays import Array
from likelier.data.wall_clock import offset_names

ZONE = r"[a-z]{1,5}|[a-z]+(?:/[a-z_-]+)+|[a-z. ]+ time"
"""The pattern of a name in lower case: est, europe/paris or eastern standard time."""

# CST, IST and AST are left out, since each is in wide use for several zones.
_HOURS_AHEAD = {
    **{"utc": 0, "gmt": 0, "ut": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1},
    **{"mesz": 2, "eet": 2, "eest": 3, "msk": 3, "wat": 1, "cat": 2, "sast": 2, "eat": 3},
    **{"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9},
    **{"akdt": -8, "hst": -10, "brt": -3, "pkt": 5, "wib": 7, "hkt": 8, "sgt": 8, "jst": 9},
    **{"kst": 9, "awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12},
    "nzdt": 13,
}


def minutes_ahead(names: pa.Array, clock: Array) -> Array:
    """How far each clock, in minutes since 1970, is ahead of UTC. NaN where that is not settled."""
    coded, ahead = names.dictionary_encode(), np.full(len(names), np.nan)
    for code, name in enumerate(coded.dictionary.to_pylist()):
        at = coded.indices.to_numpy() == code
        if name in _HOURS_AHEAD:
            ahead[at] = 60 * _HOURS_AHEAD[name]
        elif "/" in name and name in _regions():
            import pandas as pd

            local = pd.DatetimeIndex((clock[at] * 60).astype(np.int64).astype("datetime64[s]"))
            placed = local.tz_localize(_regions()[name], ambiguous="NaT", nonexistent="NaT")
            ahead[at] = (local - placed.tz_convert(None)).total_seconds() / 60
    return ahead


def zone_names(names: pa.Array, ahead: Array) -> set[str]:
    """Each time's region, or else its offset from UTC. NaN is `ahead` where a time has neither."""
    coded = names.dictionary_encode()
    regions = [_regions().get(n, "") if "/" in n else "" for n in coded.dictionary.to_pylist()]
    in_region = np.array([bool(region) for region in regions])[coded.indices.to_numpy()]
    return {*filter(None, regions), *offset_names(ahead[~in_region])}


@cache
def _regions() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones()}
