"""Finds the columns that hold identifiers or codes, and not measurements."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.cells import Cells, Kind
from likelier.data.column_stats import ColumnStats
from likelier.data.layout import Layout
from likelier.data.table import Table
from likelier.data.tally import Tally
from likelier.data.weights import kish_factor, sum_of_squares

_MANY_ROWS, _NEARLY_ALL = 50, 0.95
"""Labels identify rows if this share of them differ, which in fewer rows could be chance."""
_AGGREGATING_ROLES = {"sample_weight", "exposure", "trials"}
"""With one of these, a row may stand for a whole group, whose label it alone has."""
_MANY_CODES = 30
"""Fewer codes than this, which recur, name kinds or places that new rows will share."""
_RECURRING = 2.0
"""The mean weight of a code that recurs."""
_SMALLEST = 1024
"""A column is judged by this many of its smallest values, which no order of the rows changes."""
_SPARSEST = 5
"""The widest mean gap between row numbers, which is that of a fifth of a table, held out."""
_LARGE_CODE = 100
"""A few distinct values that all lie above this are codes: counts so large would vary more."""
_EXACT = 2.0**53
"""Past this, floats cannot tell codes apart."""

_WORD = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[A-Z]?[^\W\d_A-Z]+|\d+|#")
_THING = (
    "account|acct|applicant|application|article|badge|booking|borrower|branch|buyer|card|case|"
    "claim|client|company|contact|contract|cust|customer|device|doc|document|donor|driver|emp|"
    "employee|event|firm|guest|hh|hospital|household|incident|invoice|item|listing|loan|member|"
    "merchant|movie|obs|order|part|participant|passenger|pat|patient|payment|person|phone|player|"
    "policy|product|property|receipt|record|ref|reference|registration|request|reservation|"
    "respondent|row|sample|school|seller|serial|session|shipment|shop|site|staff|stock|store|"
    "student|subj|subject|subscriber|supplier|ticket|tracking|transaction|txn|user|vehicle|"
    "vendor|visitor"
)
_ID = "id|uid|uuid|guid|identifier|sku|ssn|isbn"
_NUMBER = "no|nr|num|nbr|number|#"
_QUANTITY = re.compile(r"^(n|num|no of|number of)\b.|\b(count|per|by|mean|avg|sum|total|has|is)\b")
"""A name such as 'orders per customer id' is of a measurement."""


class _NameHint(Enum):
    """What a name says of its column. Each pattern is matched to the name's words."""

    POSTCODE = r"(.* )?(zip|zip ?code|post ?code|postal|postal ?code|pin ?code|plz|zcta)( \d| cd)?"
    IDENTIFIER = (
        rf"(.* )?({_ID}|({_THING}) ?(id|key|ref|code))( ?({_NUMBER}|code)| \d+| [xy])?"
        rf"|id ?({_THING})|row ?names?|unnamed 0( \d+)?|index level \d+"
        r"|customer|participant|patient|respondent|subject"
    )
    NUMBERED = rf"(.* )?({_THING}) ?({_NUMBER})"
    """It may also be a count, or a place in a short series, as a customer's third order is."""
    VAGUE = rf"{_NUMBER}|index|idx|key|level 0|id \w+|(s|sl|sr) ?no|{_THING}"
    """It is often a measurement, so only values that never recur make it an identifier."""


class _Use(Enum):
    NUMBER = auto()
    CATEGORY = auto()
    IDENTIFIER = auto()


_HINTS = "|".join(f"(?P<{hint.name}>{hint.value})" for hint in _NameHint)
"""Compiled when first used, which spares the start-up."""


@lru_cache(maxsize=4096)
def _hint_of(name: str) -> _NameHint | None:
    words = " ".join(_WORD.findall(name)).lower()
    found = re.fullmatch(_HINTS, words)
    return _NameHint[str(found.lastgroup)] if found and not _QUANTITY.search(words) else None


@dataclass(frozen=True, slots=True, eq=False)
class _SmallestValues:
    """A column's smallest distinct values, with the rows and the weight that each has."""

    values: Array
    rows: Array
    weights: Array
    whole: bool

    @classmethod
    def of(cls, values: Array, rows: Array, weights: Array, whole: bool = True) -> Self:
        seen = ~np.isnan(values)
        distinct, places = np.unique(values[seen], return_inverse=True)
        whole = whole and bool((np.isfinite(distinct) & (distinct == np.rint(distinct))).all())
        sums: list[np.ndarray] = [np.bincount(places, each[seen]) for each in (rows, weights)]
        return cls(distinct[:_SMALLEST], sums[0][:_SMALLEST], sums[1][:_SMALLEST], whole)

    def merge(self, other: Self) -> Self:
        mine, theirs = ((each.values, each.rows, each.weights) for each in (self, other))
        values, rows, weights = map(np.append, mine, theirs)
        return self.of(values, rows, weights, self.whole and other.whole)

    def use(self, hint: _NameHint, weight_scale: float) -> _Use:
        count = len(self.values)
        if not self.whole or set(self.values[:3]) <= {0, 1}:
            return _Use.NUMBER
        if hint is _NameHint.POSTCODE:
            return _Use.CATEGORY
        if hint is _NameHint.VAGUE:
            # Measurements that never recur are spread thinly, and row numbers are not.
            dense = np.ptp(self.values) < _SPARSEST * count
            once = count >= _MANY_CODES and self.rows.max() == 1
            return _Use.IDENTIFIER if once and dense else _Use.NUMBER
        # Counting weight, not rows, gives weights and repeated rows the same verdict.
        recurs = weight_scale * self.weights.mean() >= _RECURRING
        if count >= _MANY_CODES or np.abs(self.values).max() >= _EXACT or not recurs:
            return _Use.IDENTIFIER
        coded = hint is _NameHint.IDENTIFIER or self.values[0] >= _LARGE_CODE
        return _Use.CATEGORY if coded else _Use.NUMBER


class Codes(NamedTuple):
    """The columns that measure nothing."""

    identifiers: tuple[str, ...] = ()
    """By their names and their whole numbers."""
    categories: tuple[str, ...] = ()
    """Whole numbers that name a place or a kind."""
    unique: tuple[str, ...] = ()
    """Labels that differ on nearly every row."""


def find_codes(
    table: Table, layout: Layout, given: Mapping[str, Cells], named: Collection[str]
) -> Codes:
    """Only columns whose names hint at codes are read, and none that the user `named`."""
    hints = {
        name: hint
        for name in (layout.numeric if table.named else ())
        if (hint := _hint_of(name)) and name not in named and name not in layout.dates
    }
    if not hints:
        return Codes()
    layout = replace(layout, numeric=tuple(hints), dates={}, categorical=())

    def summarize(block: Block) -> tuple[float, float, tuple[_SmallestValues, ...]]:
        once, w = np.ones(len(block)), block.weight
        columns = tuple(_SmallestValues.of(column, once, w) for column in block.numbers.T)
        return float(w.sum()), sum_of_squares(block), columns

    usable = layout.blocks(table, given).derive(lambda block: layout.usable_rows(block, "keep"))
    if (found := usable.reduce(summarize)) is None:
        return Codes()
    scale = kish_factor(*found[:2])
    uses = {name: each.use(hints[name], scale) for name, each in zip(hints, found[2])}
    return Codes(
        tuple(name for name in hints if uses[name] is _Use.IDENTIFIER),
        tuple(name for name in hints if uses[name] is _Use.CATEGORY),
    )


def may_be_unique(table: Table, layout: Layout, named: Collection[str]) -> set[str]:
    """The columns of text that would be left out if their labels differed on nearly every row."""
    if _AGGREGATING_ROLES & layout.roles.keys():
        return set()
    return {n for n in layout.categorical if n not in named and table.kind(n) is Kind.TEXT}


def with_labels(
    codes: Codes, table: Table, layout: Layout, stats: ColumnStats, named: Collection[str]
) -> Codes:
    """Add the identifiers that show once the levels of text, and of codes, have been counted."""
    tallies = {
        name: tally
        for name, tally in zip(layout.categorical, stats.tallies)
        if name not in named and (name in codes.categories or table.kind(name) is Kind.TEXT)
    }
    numbered = tuple(name for name, tally in tallies.items() if _is_numbered_in_text(name, tally))
    unique = tuple(
        name
        for name, tally in tallies.items()
        if name not in numbered
        and not _AGGREGATING_ROLES & layout.roles.keys()
        and differs_on_nearly_every_row(tally, stats)
    )
    categories = tuple(name for name in codes.categories if name not in numbered + unique)
    return Codes(codes.identifiers + numbered, categories, unique)


def _is_numbered_in_text(name: str, tally: Tally) -> bool:
    """Whether this is an identifier whose digits were kept as text, as zeros in front make them."""
    return (
        _hint_of(name) in (_NameHint.IDENTIFIER, _NameHint.NUMBERED)
        and tally.distinct >= _MANY_CODES
        and all(str(level).isdecimal() for level in tally.levels())
    )


def differs_on_nearly_every_row(tally: Tally, stats: ColumnStats) -> bool:
    filled = stats.rows - tally.absent
    return filled >= _MANY_ROWS and tally.distinct >= _NEARLY_ALL * filled
