"""Cells that NumPy cannot hold: text, categories, dates, and anything with nulls."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date as Date
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from likelier.arrays import Array, Index
from likelier.data.cell_types import MISSING, Cells, Kind, Level, Where, level_text
from likelier.data.dictionary import FEW_LEVELS, Dictionary, Encoded, Values, listed
from likelier.data.wall_clock import OWN_CLOCK, Clock, later_by, minutes_ahead_at, offset_names
from likelier.errors import DataError
from likelier.settings import thread_count

TICKS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_WITH_OFFSET = r"^\s*(?P<local>.*\d:\d\d[:.\d]*) ?(?:Z|(?P<hours>[-+]\d\d):?(?P<minutes>\d\d)?)\s*$"
_HASHED_AT_ONCE = 2**13
"""Hashing needs each level as a Python object, so it takes this many at a time."""


def to_cells(values: Any, column: str) -> Cells:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    if getattr(getattr(values, "dtype", None), "kind", None) == "c":
        raise DataError(f"Complex data not supported: give {column!r} as two real columns.")
    try:
        cells = _converted(values)
    except (pa.ArrowException, OverflowError, TypeError):
        return _mixed(values, column)
    # Intervals and periods, as pandas's own binning makes them, are labels.
    stored = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    return _as_text(values) if isinstance(stored, pa.BaseExtensionType) else cells


def _converted(values: Any) -> pa.Array:
    """Arrow would check each code of a pandas categorical, on one thread, before any pass."""
    stored = getattr(values, "array", values)
    if not hasattr(stored, "categories") or stored.codes.min(initial=0) < 0:
        return pa.array(values, from_pandas=True)
    empty = pa.array(stored[:0], from_pandas=True)
    return pa.DictionaryArray.from_arrays(
        pa.array(stored.codes), empty.dictionary, ordered=empty.type.ordered, safe=False
    )


def _mixed(values: Any, column: str) -> pa.Array:
    """Numbers of several types are numbers. Any other mixture is text."""
    import pandas as pd

    for row, value in enumerate(values):
        if not (pd.api.types.is_scalar(value) or isinstance(value, Real | Decimal | Date)):
            raise TypeError(
                f"Column {column!r} holds a {type(value).__name__} in row {row:,}, but each cell "
                "of this argument must be a string, a number or a date."
            )
    filled = [value for value in values if not pd.isna(value)]
    numbers = all(isinstance(value, Real | Decimal | np.bool_) for value in filled)
    # Whole numbers too long for Arrow are codes, which floats could not tell apart.
    if numbers and not any(isinstance(value, int) and abs(value) >= 2**63 for value in filled):
        return pa.array([None if pd.isna(v) else float(v) for v in values], pa.float64())
    return _as_text(values)


def _as_text(values: Any) -> pa.Array:
    import pandas as pd

    return pa.array([None if pd.isna(v) else level_text(v) for v in values], pa.string())


@lru_cache(maxsize=64)
def kind_of(stored: pa.DataType) -> Kind:
    types = pa.types
    if types.is_dictionary(stored) or types.is_boolean(stored):
        return Kind.CATEGORY
    if types.is_timestamp(stored) or types.is_date(stored):
        return Kind.DATE
    tests = types.is_integer, types.is_floating, types.is_decimal, types.is_null, types.is_temporal
    return Kind.NUMBER if any(test(stored) for test in tests) else Kind.TEXT


def may_use_threads() -> bool:
    """Arrow's pool has one size for the whole process, so it is used only if that is allowed."""
    return pa.cpu_count() <= thread_count()


def decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def _whole(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return cells


def as_numbers(
    cells: pa.Array | pa.ChunkedArray, column: str, where: Where, *, date: Clock | None
) -> Array:
    cells = decoded(_whole(cells))
    if kind_of(cells.type) is Kind.TEXT:
        if date is None:
            return _parse(cells, pa.float64(), column, where).to_numpy(zero_copy_only=False)
        local, ahead = _split_offsets(cells)
        days = _days(_parse(local, pa.timestamp("us"), column, where))
        return days if ahead is None else date.shows(days, ahead)
    if zone := getattr(cells.type, "tz", None):
        ahead = minutes_ahead_at(instants := _days(cells), zone)
        days = later_by(ahead, instants)
        return date.shows(days, ahead) if date and date.zone != zone else days
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    if pa.types.is_time(cells.type):
        cells = cells.cast(pa.time64("ns"))
    if pa.types.is_temporal(cells.type):
        return _days(cells)
    if pa.types.is_decimal(cells.type):
        # Arrow's own cast can miss the nearest float, so that 3.00 is no longer whole.
        cells = cells.cast(pa.string())
    if cells.type != pa.float64():
        cells = cells.cast(pa.float64(), safe=False)
    return cells.to_numpy(zero_copy_only=False)


def _days(cells: pa.Array) -> Array:
    ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
    return ticks.to_numpy(zero_copy_only=False) / TICKS_A_DAY[cells.type.unit]


def _split_offsets(cells: pa.Array) -> tuple[pa.Array, Array | None]:
    """ISO 8601 times without their offsets, and those in minutes if there are any."""
    text = _strings(cells)
    found = pc.extract_regex(text, _WITH_OFFSET)
    if found.null_count == len(found):
        return text, None
    local, hours, minutes = found.flatten()
    hour, minute = (
        pc.utf8_lpad(digits, 1, "0").cast(pa.float64()).to_numpy(zero_copy_only=False)
        for digits in (hours, minutes)
    )
    return pc.coalesce(local, text), 60 * hour + np.copysign(minute, hour)


def clock_of(cells: pa.Array | pa.ChunkedArray) -> Clock:
    """Of a column of dates, or of text that holds them."""
    if kind_of(cells.type) is not Kind.TEXT:
        return clock_of_type(cells.type)
    ahead = _split_offsets(_whole(cells))[1]
    return OWN_CLOCK if ahead is None else Clock(tuple(sorted(offset_names(ahead))))


def clock_of_type(stored: pa.DataType) -> Clock:
    zone = getattr(stored, "tz", None)
    return Clock(("UTC" if zone == "+00:00" else zone,)) if zone else OWN_CLOCK


def in_several_zones(values: Any) -> pa.Array | None:
    """Python's times as text, if their zones differ. Arrow would give them all the first one's."""
    if not (isinstance(values, list | tuple) or str(getattr(values, "dtype", None)) == "object"):
        return None
    times = [value if isinstance(value, Date) and value == value else None for value in values]
    if len({str(getattr(time, "tzinfo", None)) for time in times if time}) < 2:
        return None
    return pa.array([time and time.isoformat() for time in times], pa.string())


def _parse(cells: pa.Array, wanted: pa.DataType, column: str, where: Where) -> pa.Array:
    text = pc.utf8_trim_whitespace(_strings(cells))
    text = pc.if_else(pc.equal(text, ""), None, text)
    try:
        return text.cast(wanted)
    except pa.ArrowInvalid:
        good, bad = 0, len(text)
    # Arrow does not say which cell failed, so bisection finds the first.
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            text[good:middle].cast(wanted)
            good = middle
        except pa.ArrowInvalid:
            bad = middle
    expected = "a number" if wanted == pa.float64() else "a date such as 2024-12-31"
    raise DataError(
        f"Column {column!r} has {text[good].as_py()!r} in {where(good)}, where {expected} is "
        "needed. Correct it, or leave it empty if it stands for a missing value."
    )


def _strings(cells: pa.Array) -> pa.Array:
    if pa.types.is_nested(cells.type):
        raise DataError(f"A column of {cells.type} cannot be modelled. Flatten it, or drop it.")
    return cells if pa.types.is_string(cells.type) else cells.cast(pa.large_string())


def encode(cells: Cells) -> Encoded:
    if isinstance(cells, np.ndarray):
        cells = pa.array(cells.astype(float, copy=False) if cells.dtype.kind == "f" else cells)
    if not pa.types.is_dictionary(cells.type):
        cells = (_strings(cells) if kind_of(cells.type) is Kind.TEXT else cells).dictionary_encode()
    cells = _whole(cells)
    indices, values = cells.indices, cells.dictionary
    if len(values) > max(len(cells), FEW_LEVELS):
        # A few rows of a large category must not pay for all its levels.
        used = indices.dictionary_encode()
        indices, values = used.indices, _unviewed(values).take(used.dictionary)
    indices = indices if indices.type == pa.int32() else indices.cast(pa.int32())
    codes = (indices.fill_null(MISSING) if indices.null_count else indices).to_numpy()
    if values.null_count or pa.types.is_floating(values.type):
        absent = values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        codes = np.where(np.append(absent, True)[codes], MISSING, codes)
    return Encoded(codes, Dictionary(_levels(values)))


def _unviewed(values: pa.Array) -> pa.Array:
    """Arrow cannot pick from views of text."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return values.cast(plain[values.type]) if values.type in plain else values


def _levels(values: pa.Array) -> Values:
    """Many levels are stored in one of a few types, so that any two blocks' can be united."""
    stored, types = values.type, pa.types
    if len(values) > FEW_LEVELS:
        if stored in (pa.string(), pa.large_string(), pa.string_view()):
            return _own_copy(values.cast(pa.large_string()))
        if types.is_integer(stored):
            return _own_copy(values if stored == pa.uint64() else values.cast(pa.int64()))
        if types.is_floating(stored):
            return _own_copy(values.cast(pa.float64()))
    levels = values.to_pylist()
    if types.is_decimal(stored):
        return [v if v is None else int(v) if v == int(v) else float(v) for v in levels]
    if levels and not isinstance(levels[0], str | int | float):
        return [None if level is None else str(level) for level in levels]
    return levels


def _own_copy(values: pa.Array) -> pa.Array:
    """A view of a spilled page would keep it in memory. Adding zero turns -0.0 into 0.0."""
    return pc.add(values, 0.0) if values.type == pa.float64() else pa.concat_arrays([values])


def united(each: Sequence[Values]) -> tuple[pa.Array, Index] | None:
    """The distinct levels, and each given one's place among them. `None` if their types differ."""
    stored = next(own.type for own in each if not isinstance(own, list))
    arrays = [of_one_type(own, stored) if isinstance(own, list) else own for own in each]
    if any(own is None or own.type != stored for own in arrays):
        return None
    chunks = pa.chunked_array(arrays).dictionary_encode().chunks
    return chunks[-1].dictionary, np.concatenate([chunk.indices.to_numpy() for chunk in chunks])


def places_among(values: pa.Array, known: pa.Array, absent: int) -> Index:
    return pc.index_in(values, known).fill_null(absent).to_numpy()


def of_one_type(levels: Sequence[Level], stored: pa.DataType) -> pa.Array | None:
    """The levels in one of the types that hold many, unless that would change any."""
    kind = {pa.large_string(): str, pa.float64(): float}.get(stored, int)
    if set(map(type, levels)) <= {kind}:
        with suppress(OverflowError, pa.ArrowInvalid):
            return _own_copy(pa.array(levels, stored))
    return None


def sorted_levels(values: pa.Array) -> tuple[tuple[Level, ...], Index]:
    """The distinct levels in Python's order, and each given one's place among them."""
    places = pc.rank(values, tiebreaker="dense").to_numpy().astype(np.intp) - 1
    first = np.empty(places.max(initial=-1) + 1, np.intp)
    first[places] = np.arange(len(places))
    return tuple(values.take(first).to_pylist()), places


def hashes(values: Values) -> NDArray[np.uint64]:
    """64 bits for each level, which are the same in every process."""
    from pandas.util import hash_array

    starts = range(0, max(len(values), 1), _HASHED_AT_ONCE)
    parts = (np.array(listed(values[at : at + _HASHED_AT_ONCE]), object) for at in starts)
    return np.concatenate([hash_array(part, categorize=False) for part in parts])
