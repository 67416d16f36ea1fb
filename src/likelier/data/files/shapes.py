"""What the cells of a text file look like. Their shapes are the evidence for a column's kind."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likelier.arrays import Array
from likelier.data.files.dates import (
    DAY_OR_YEAR_FIRST,
    in_either_century,
    in_unknown_zone,
    iso_days,
    read_dates,
)
from likelier.data.files.numerals import matches, read_numerals
from likelier.data.files.options import Options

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

NO_BREAK_SPACE = "[\u00a0\u2007\u202f]"
_ZERO_WIDTH = "\0\u200b\u2060\ufeff"
_UNIT = r"^[-+]?\d[\d.,]* ?(?P<unit>[\pL°][\pL/²³.]{0,7})$"
EXAMPLES = 13
# One look at their first letters rules out most names and identifiers.
_MAYBE_NO_WORD = r"^(?:[^A-Za-z]|(?i:inf|true|false)|[A-Z]{2}$|[A-Za-z]{3,9}[-/., ])"
_SURELY_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))")
POINT, COMMA, DAY_FIRST, MONTH_FIRST = NOTATIONS = ".", ",", "%d/%m/%Y", "%m/%d/%Y"


class Shape(IntEnum):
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


class Sighting(NamedTuple):
    """One column of one slab. Counts are by shape, and by currency or percent sign."""

    counts: dict[Shape | str, int]
    examples: dict[Shape, list[tuple[str, int]]]
    """Text, and its first row."""


@dataclass(slots=True)
class Evidence:
    """One column of all the slabs so far."""

    counts: Counter[Shape | str] = field(default_factory=Counter)
    examples: dict[Shape, dict[str, str]] = field(default_factory=dict)
    """Text, and where it first stands."""

    def add(self, sighting: Sighting, where: Callable[[int], str]) -> None:
        for shape, count in sighting.counts.items():
            self.counts[shape] += count
        for shape, examples in sighting.examples.items():
            known = self.examples.setdefault(shape, {})
            for text, row in examples:
                if len(known) < EXAMPLES and text not in known:
                    known[text] = where(row)

    def count(self, *shapes: Shape | str) -> int:
        return sum([count for shape, count in self.counts.items() if shape in shapes])

    def shown(self, *shapes: Shape) -> dict[str, str]:
        return {t: w for shape in shapes for t, w in self.examples.get(shape, {}).items()}


class CellReader:
    """Reads one column of a slab, under a user's options."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.missing = sorted({*NO_NUMBER, *(options.na_values or ())})
        self._missing = pa.array(self.missing)
        named = read_numerals(pa.array(options.na_values or (), pa.string()), "")
        self._sentinels = np.fmax(named.by_point, named.by_comma)

    def read(
        self, cells: pa.Array, notation: str | None, bare: Shape | None
    ) -> tuple[Sighting, Array | pa.Array]:
        """Floats in the given notation, or else labels. `bare` is the shape to try first."""
        if bare is not None and (values := self._bare(cells, bare)) is not None:
            return self.sighted(values, bare)
        labels = _tidied(cells)
        codes = labels.indices.to_numpy()
        shapes, readings, signs = self._classify(labels.dictionary)
        repeats = np.bincount(codes, minlength=len(shapes))
        counts: dict[Shape | str, int] = {
            sign: int(repeats[at].sum()) for sign, at in signs.items()
        }
        examples = {}
        # Levels are numbered as they first occur.
        highest = np.maximum.accumulate(codes)
        for shape in map(Shape, np.unique(shapes[shapes > 0])):
            levels = np.flatnonzero(shapes == shape)
            counts[shape], levels = int(repeats[levels].sum()), levels[:EXAMPLES]
            texts = [text[:60] for text in labels.dictionary.take(levels).to_pylist()]
            examples[shape] = list(zip(texts, np.searchsorted(highest, levels).tolist()))
        if notation is None:
            return Sighting(counts, examples), labels
        return Sighting(counts, examples), self._less_sentinels(
            readings[NOTATIONS.index(notation)]
        )[codes]

    def glance(self, cells: pa.Array) -> Sighting:
        """For a file's first rows, of which nothing is known. Most columns are plain numbers."""
        first = cells[:20].to_pylist()
        at = next((at for at, text in enumerate(first) if _SURELY_POINT.fullmatch(text)), None)
        if at is not None:
            if self._bare(cells, Shape.POINT) is not None:
                return Sighting({Shape.POINT: len(cells)}, {Shape.POINT: [(first[at], at)]})
        elif (
            not self._options.date_format and (values := self._bare(cells, Shape.WHOLE)) is not None
        ):
            return self.sighted(values, Shape.WHOLE)[0]
        return self.read(cells, None, None)[0]

    def sighted(self, values: Array, shape: Shape) -> tuple[Sighting, Array]:
        """For cells that a quick way has read, and so found to have one shape."""
        values = self._less_sentinels(values)
        return Sighting({shape: len(values) - int(np.count_nonzero(np.isnan(values)))}, {}), values

    def _less_sentinels(self, values: Array) -> Array:
        if len(self._sentinels):
            return np.where(np.isin(values, self._sentinels), np.nan, values)
        return values

    def _bare(self, cells: pa.Array, shape: Shape) -> Array | None:
        if (
            shape is not Shape.WHOLE
            or pc.ascii_is_decimal(cells).false_count
            or self._options.na_values
        ):
            cells = pc.ascii_trim_whitespace(cells)
            if (absent := pc.is_in(cells, self._missing)).true_count:
                cells = pc.if_else(absent, None, cells)
            digits = pc.ascii_ltrim(cells, "-") if shape is Shape.WHOLE else None
            if digits is not None and pc.ascii_is_decimal(digits).false_count:
                return None
        if shape is Shape.DATE:
            return iso_days(cells)
        if shape is Shape.WHOLE:
            length = pc.binary_length(cells)
            padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(length, 1))
            if padded.true_count or (pc.max(length).as_py() or 0) > 15:
                return None
        if shape is Shape.COMMA:
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return None

    def _classify(self, text: pa.Array) -> tuple[Array, Array, dict[str, Array]]:
        """Each cell's shape, its value in each of `NOTATIONS`, and which cells have which sign."""
        shapes, readings = np.full(len(text), Shape.WORD.value), np.full((4, len(text)), np.nan)
        shapes[pc.is_in(text, self._missing).to_numpy(zero_copy_only=False)] = Shape.MISSING

        given, first_year = self._options.date_format, self._options.first_year
        candidates = np.ones(len(text), bool) if given else matches(text, _MAYBE_NO_WORD)

        def unsettled(pattern: str) -> Array:
            left = np.flatnonzero(candidates & (shapes == Shape.WORD))
            return left[matches(text.take(left), pattern)] if len(left) else left

        signs = {}
        if len(at := unsettled(r"^[^\pL]*\d|^[-+]?(?i:inf|infinity)$")):
            point, comma, signed = read_numerals(text.take(at), self._options.thousands)
            readings[:2, at], shapes[at] = (
                (point, comma),
                _numeral_shapes(text.take(at), point, comma),
            )
            signs = {sign: at[has & (shapes[at] != Shape.WORD)] for sign, has in signed.items()}
        if given and given.replace("%", "").isalpha():
            # A format such as %Y%m%d claims the whole numbers that fit it.
            at = np.flatnonzero(np.isin(shapes, (Shape.WHOLE, Shape.CODE)))
            at = at[matches(text.take(at), r"^\d{6,}$")]
            shapes[at[~np.isnan(read_dates(text.take(at), given)[0])]] = Shape.WORD
        if len(at := unsettled(r"\d")):
            readings[2:, at] = day, month = read_dates(text.take(at), given, first_year)
            shapes[at] = _by_validity(
                day, month, Shape.DATE, Shape.DAY_FIRST, Shape.MONTH_FIRST, Shape.EITHER_FIRST
            )
            if not first_year:
                far = in_either_century(text.take(at), np.fmax(day, month), given)
                shapes[at[far]] = Shape.ANY_CENTURY
            if not given:
                at = at[shapes[at] != Shape.WORD]
                shapes[at[matches(text.take(at), DAY_OR_YEAR_FIRST)]] = Shape.ANY_FIRST
        if len(at := unsettled(r"\d:\d\d")):
            shapes[at[in_unknown_zone(text.take(at))]] = Shape.ANY_ZONE
        shapes[unsettled(f"^{UNCALCULATED}$")] = Shape.FORMULA
        shapes[unsettled(r"^(?i:true|false)$")] = Shape.TRUTH
        shapes[unsettled(_UNIT)] = Shape.MEASURE
        shapes[unsettled("^[A-Z]{2}$")] = Shape.TWO_CAPITALS
        return shapes, readings, signs


def _by_validity(
    a: Array, b: Array, same: Shape, only_a: Shape, only_b: Shape, either: Shape
) -> Array:
    """Shapes from two rival readings, each NaN where it is invalid."""
    has_a, has_b = ~np.isnan(a), ~np.isnan(b)
    return np.select(
        [a == b, has_a & has_b, has_a, has_b], [same, either, only_a, only_b], Shape.WORD
    )


def _numeral_shapes(text: pa.Array, point: Array, comma: Array) -> Array:
    shapes = _by_validity(point, comma, Shape.WHOLE, Shape.POINT, Shape.COMMA, Shape.POINT_OR_GROUP)
    shapes[(shapes == Shape.POINT_OR_GROUP) & (np.abs(point) > np.abs(comma))] = (
        Shape.COMMA_OR_GROUP
    )
    if (whole := shapes == Shape.WHOLE).any():
        large = whole & (np.abs(point) >= 1e15)
        shapes[large] = Shape.SCALED
        shapes[(large & ~matches(text, "[a-zA-Z]")) | matches(text, r"^\+\d{10,}$")] = Shape.LONG
        shapes[whole & (point != np.round(point))] = Shape.SCALED
        shapes[whole & matches(text, r"^0\d+$")] = Shape.CODE
    return shapes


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
