"""Classifies each cell of a text file. The counts of each kind then decide its column's type."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Set
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likelier.arrays import Array, Index
from likelier.data.files.dates import (
    DAY_OR_YEAR_FIRST,
    in_either_century,
    in_unknown_zone,
    iso_days,
    read_dates,
)
from likelier.data.files.numerals import matches, read_numerals
from likelier.data.files.options import NOTATIONS, Options
from likelier.data.wall_clock import OWN_CLOCK, Clock

_SPREADSHEET_ERRORS = (
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
    *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#GETTING_DATA", "#ERROR!"),
    # As German, French, Spanish, Portuguese, Italian and Dutch spreadsheets export the commonest.
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!", "#N/D", "#¡DIV/0!"),
    *("#¡VALOR!", "#¡REF!", "#VALOR!", "#VALORE!", "#RIF!", "#N/B", "#DEEL/0!", "#WAARDE!"),
)
UNCALCULATED = "#UNCALCULATED!"
"""Stands for a workbook's formula that was saved without its result."""
NO_LABEL = (
    *("", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?"),
    *_SPREADSHEET_ERRORS,
)
"""Spellings of a missing value in any column."""
_ALSO = ("none", "nil", "missing", "n.a.", "NaT", ".", "-", "--", "–", "—")
NO_NUMBER = sorted(
    {f(word) for word in NO_LABEL + _ALSO for f in (str, str.lower, str.upper, str.title)}
)
"""And among numbers or dates, where they cannot be levels."""
_NO_NUMBER = pa.array(NO_NUMBER)

NO_BREAK_SPACE = "[\u00a0\u2007\u202f]"
_ZERO_WIDTH = "\0\u200b\u2060\ufeff"
_UNIT = r"^[-+]?\d[\d.,]* ?(?P<unit>[\pL°][\pL/²³.]{0,7})$"
EXAMPLES = 13
"""Distinct cells that are kept of each kind. So many mark a measurement, and not a rating."""
_EXACT_DIGITS = 15
"""A float holds every whole number of this many digits."""
# Only these cells can be anything but words, so the rest skip the slower patterns.
_MAYBE_NO_WORD = r"^(?:[^A-Za-z]|(?i:inf|true|false)|[A-Z]{2}$|[A-Za-z]{3,9}[-/., ])"
_TO_FLOATS = pc.CastOptions.safe(pa.float64())
_SURELY_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))")


class CellKind(IntEnum):
    MISSING = 0
    WHOLE = auto()
    LONG = auto()
    """Whole, with more digits than a float holds, or with a telephone number's plus."""
    CODE = auto()
    """01234"""
    POINT = auto()
    COMMA = auto()
    POINT_OR_GROUP = auto()
    """1.234"""
    COMMA_OR_GROUP = auto()
    """1,234"""
    SCALED = auto()
    """5%, 1e-3 or 1e20: no count, whatever the decimal mark."""
    DATE = auto()
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    EITHER_FIRST = auto()
    ANY_FIRST = auto()
    """24-01-15"""
    ANY_CENTURY = auto()
    """31/01/55"""
    ANY_ZONE = auto()
    """2024-01-15 10:00 IST"""
    FORMULA = auto()
    TRUTH = auto()
    MEASURE = auto()
    """12 kg"""
    TWO_CAPITALS = auto()
    WORD = auto()


_BY_POINT_AND_COMMA = CellKind.WHOLE, CellKind.POINT_OR_GROUP, CellKind.POINT, CellKind.COMMA
_BY_DAY_AND_MONTH = CellKind.DATE, CellKind.EITHER_FIRST, CellKind.DAY_FIRST, CellKind.MONTH_FIRST


class CellCounts(NamedTuple):
    """One column of one slab. Counts are by kind, and by currency or percent sign."""

    counts: dict[CellKind | str, int]
    examples: dict[CellKind, list[tuple[str, int]]]
    """Text, and its first row."""
    zones: Set[str] = frozenset()


class HeadCells(NamedTuple):
    """One column of a file's first rows."""

    counts: CellCounts
    plain: CellKind | None
    """The one kind that all its cells have, or `None` if they were read as labels."""
    reading: "tuple[CellCounts, Array | pa.Array]"


@dataclass(slots=True)
class ColumnProfile:
    """One column of all the slabs so far."""

    counts: Counter[CellKind | str] = field(default_factory=Counter)
    examples: dict[CellKind, dict[str, str]] = field(default_factory=dict)
    """Text, and where it first stands."""
    zones: set[str] = field(default_factory=set)

    def add(self, found: CellCounts, where: Callable[[int], str]) -> None:
        self.zones |= found.zones
        for kind, count in found.counts.items():
            self.counts[kind] += count
        for kind, examples in found.examples.items():
            known = self.examples.setdefault(kind, {})
            for text, row in examples:
                if len(known) < EXAMPLES and text not in known:
                    known[text] = where(row)

    def count(self, *kinds: CellKind | str) -> int:
        return sum([count for kind, count in self.counts.items() if kind in kinds])

    def shown(self, *kinds: CellKind) -> dict[str, str]:
        return {t: w for kind in kinds for t, w in self.examples.get(kind, {}).items()}


class CellReader:
    """Reads one column of a slab, under a user's options."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.missing = (*NO_NUMBER, *(options.na_values or ()))
        self._missing = pa.array(self.missing) if options.na_values else _NO_NUMBER
        self._sentinels = np.empty(0)
        if options.na_values:
            named = read_numerals(pa.array(options.na_values, pa.string()), "")
            self._sentinels = np.fmax(named.by_point, named.by_comma)

    def read(
        self,
        cells: pa.Array,
        notation: str | None,
        likely: CellKind | None,
        clock: Clock = OWN_CLOCK,
    ) -> tuple[CellCounts, Array | pa.Array]:
        """Floats in the given notation, or else labels. `likely` is the kind to try first."""
        if likely is not None and (values := self._read_plain(cells, likely)) is not None:
            return self.of_one_kind(values, likely)
        labels = _tidied(cells)
        codes = labels.indices.to_numpy()
        kinds, readings, signs, zones = self._classify(labels.dictionary, clock)
        repeats = np.bincount(codes, minlength=len(kinds))
        counts: dict[CellKind | str, int] = {
            sign: int(repeats[at].sum()) for sign, at in signs.items()
        }
        examples = {}
        # Levels are numbered as they first occur.
        highest = np.maximum.accumulate(codes)
        for kind in map(CellKind, np.unique(kinds[kinds > 0])):
            levels = np.flatnonzero(kinds == kind)
            counts[kind], levels = int(repeats[levels].sum()), levels[:EXAMPLES]
            texts = [text[:60] for text in labels.dictionary.take(levels).to_pylist()]
            examples[kind] = list(zip(texts, np.searchsorted(highest, levels).tolist()))
        if notation is None:
            return CellCounts(counts, examples, zones), labels
        values = self._less_sentinels(readings[NOTATIONS.index(notation)])
        return CellCounts(counts, examples, zones), values[codes]

    def read_head(self, cells: pa.Array) -> HeadCells:
        """Count a file's first rows. Plain numbers are tried first, as most columns hold them."""
        first = (cells[at].as_py() for at in range(min(len(cells), 20)))
        example = next(((t, at) for at, t in enumerate(first) if _SURELY_POINT.fullmatch(t)), None)
        if example:
            if (values := self._read_plain(cells, CellKind.POINT)) is not None:
                found = CellCounts({CellKind.POINT: len(cells)}, {CellKind.POINT: [example]})
                return HeadCells(found, CellKind.POINT, self.of_one_kind(values, CellKind.POINT))
        elif (
            not self._options.date_format
            and (values := self._read_plain(cells, CellKind.WHOLE)) is not None
        ):
            whole = self.of_one_kind(values, CellKind.WHOLE)
            return HeadCells(whole[0], CellKind.WHOLE, whole)
        labels = self.read(cells, None, None)
        return HeadCells(labels[0], None, labels)

    def of_one_kind(self, values: Array, kind: CellKind) -> tuple[CellCounts, Array]:
        """The counts for cells that a fast parser has read, which proves them to be of one kind."""
        values = self._less_sentinels(values)
        return CellCounts({kind: len(values) - int(np.count_nonzero(np.isnan(values)))}, {}), values

    def _less_sentinels(self, values: Array) -> Array:
        if len(self._sentinels):
            return np.where(np.isin(values, self._sentinels), np.nan, values)
        return values

    def _read_plain(self, cells: pa.Array, kind: CellKind) -> Array | None:
        # Most such columns have no gaps and no padding.
        if (
            kind is CellKind.POINT
            and not self._options.na_values
            and (values := _floats(cells)) is not None
        ):
            return values
        if (
            kind is not CellKind.WHOLE
            or pc.ascii_is_decimal(cells).false_count
            or self._options.na_values
        ):
            cells = pc.ascii_trim_whitespace(cells)
            if (absent := pc.is_in(cells, self._missing)).true_count:
                cells = pc.if_else(absent, None, cells)
            digits = pc.ascii_ltrim(cells, "-") if kind is CellKind.WHOLE else None
            if digits is not None and pc.ascii_is_decimal(digits).false_count:
                return None
        if kind is CellKind.DATE:
            return iso_days(cells)
        if kind is CellKind.WHOLE:
            length = pc.binary_length(cells)
            if (longest := pc.max(length).as_py() or 0) > _EXACT_DIGITS:
                return None
            if (
                longest > 1
                and pc.and_(pc.starts_with(cells, "0"), pc.greater(length, 1)).true_count
            ):
                return None
        if kind is CellKind.COMMA:
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
        return _floats(cells)

    def _classify(
        self, text: pa.Array, clock: Clock
    ) -> tuple[Index, Array, dict[str, Index], set[str]]:
        """Each cell's kind and its value in each of `NOTATIONS`; which cells have which sign; and
        the zones of any times."""
        kinds, readings = np.full(len(text), CellKind.WORD.value), np.full((4, len(text)), np.nan)
        kinds[pc.is_in(text, self._missing).to_numpy(zero_copy_only=False)] = CellKind.MISSING

        given, first_year = self._options.date_format, self._options.first_year
        candidates = np.ones(len(text), bool) if given else matches(text, _MAYBE_NO_WORD)

        def unsettled(pattern: str) -> Index:
            left = np.flatnonzero(candidates & (kinds == CellKind.WORD))
            return left[matches(text.take(left), pattern)] if len(left) else left

        signs, zones = {}, set[str]()
        if len(at := unsettled(r"^[^\pL]*\d|^[-+]?(?i:inf|infinity)$")):
            point, comma, signed = read_numerals(text.take(at), self._options.thousands)
            readings[:2, at] = point, comma
            kinds[at] = _numeral_kinds(text.take(at), point, comma)
            signs = {sign: at[has & (kinds[at] != CellKind.WORD)] for sign, has in signed.items()}
        if given and given.replace("%", "").isalpha():
            # A format such as %Y%m%d claims the whole numbers that fit it.
            at = np.flatnonzero(np.isin(kinds, (CellKind.WHOLE, CellKind.CODE)))
            at = at[matches(text.take(at), r"^\d{6,}$")]
            kinds[at[~np.isnan(read_dates(text.take(at), given)[0])]] = CellKind.WORD
        if len(at := unsettled(r"\d")):
            day, month, zones = read_dates(text.take(at), given, first_year, clock)
            readings[2:, at] = day, month
            kinds[at] = _by_validity(day, month, _BY_DAY_AND_MONTH)
            if not first_year:
                far = in_either_century(text.take(at), np.fmax(day, month), given)
                kinds[at[far]] = CellKind.ANY_CENTURY
            if not given:
                at = at[kinds[at] != CellKind.WORD]
                kinds[at[matches(text.take(at), DAY_OR_YEAR_FIRST)]] = CellKind.ANY_FIRST
        if len(at := unsettled(r"\d:\d\d")):
            kinds[at[in_unknown_zone(text.take(at))]] = CellKind.ANY_ZONE
        kinds[unsettled(f"^{UNCALCULATED}$")] = CellKind.FORMULA
        kinds[unsettled(r"^(?i:true|false)$")] = CellKind.TRUTH
        kinds[unsettled(_UNIT)] = CellKind.MEASURE
        kinds[unsettled("^[A-Z]{2}$")] = CellKind.TWO_CAPITALS
        return kinds, readings, signs, zones


def _floats(cells: pa.Array) -> Array | None:
    with suppress(pa.ArrowInvalid):
        return pc.call_function("cast", [cells], _TO_FLOATS).to_numpy(zero_copy_only=False)
    return None


def _by_validity(a: Array, b: Array, kinds: tuple[CellKind, ...]) -> Index:
    """`kinds` are for two readings that agree, that differ, and where only `a` or `b` is valid."""
    has_a, has_b = ~np.isnan(a), ~np.isnan(b)
    return np.select([a == b, has_a & has_b, has_a, has_b], kinds, CellKind.WORD)


def _numeral_kinds(text: pa.Array, point: Array, comma: Array) -> Index:
    kinds = _by_validity(point, comma, _BY_POINT_AND_COMMA)
    grouped = kinds == CellKind.POINT_OR_GROUP
    kinds[grouped & (np.abs(point) > np.abs(comma))] = CellKind.COMMA_OR_GROUP
    if (whole := kinds == CellKind.WHOLE).any():
        large = whole & (np.abs(point) >= 10.0**_EXACT_DIGITS)
        kinds[large] = CellKind.SCALED
        kinds[(large & ~matches(text, "[a-zA-Z]")) | matches(text, r"^\+\d{10,}$")] = CellKind.LONG
        kinds[whole & (point != np.round(point))] = CellKind.SCALED
        kinds[whole & matches(text, r"^0\d+$")] = CellKind.CODE
    return kinds


def _tidied(cells: pa.Array) -> pa.DictionaryArray:
    """Labels with no padding, and one way to write each accent and each space."""
    labels = cells.dictionary_encode()
    levels = pc.utf8_trim_whitespace(pc.utf8_trim(labels.dictionary, _ZERO_WIDTH))
    if pc.string_is_ascii(levels).false_count:
        levels = pc.replace_substring_regex(levels, NO_BREAK_SPACE, " ")
        if matches(levels, r"\pM|[\x{1100}-\x{11FF}]").any():
            levels = pa.array([unicodedata.normalize("NFC", level) for level in levels.to_pylist()])
    if levels.equals(labels.dictionary):
        return labels
    distinct = levels.dictionary_encode()
    return pa.DictionaryArray.from_arrays(
        distinct.indices.take(labels.indices), distinct.dictionary
    )
