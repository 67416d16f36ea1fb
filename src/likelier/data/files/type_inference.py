"""What each column of a text file is, given its cells' kinds and what a model expects."""

import re
from collections.abc import Mapping
from dataclasses import replace

from likelier.data.cells import Kind
from likelier.data.files.cell_kinds import EXAMPLES, NO_LABEL, CellKind, ColumnProfile
from likelier.data.files.file_table import Column
from likelier.data.files.options import COMMA, DAY_FIRST, MONTH_FIRST, POINT, Options, remedy
from likelier.data.table import Expectation, Expected
from likelier.data.wall_clock import Clock
from likelier.errors import counted

_WHOLE = CellKind.WHOLE, CellKind.LONG, CellKind.CODE
_GROUPED = CellKind.POINT_OR_GROUP, CellKind.COMMA_OR_GROUP
_FRACTIONS = CellKind.POINT, CellKind.COMMA, CellKind.SCALED, *_GROUPED
_NUMBERS = *_WHOLE, *_FRACTIONS
_DATES = (
    *(CellKind.DATE, CellKind.DAY_FIRST, CellKind.MONTH_FIRST, CellKind.EITHER_FIRST),
    *(CellKind.ANY_FIRST, CellKind.ANY_CENTURY, CellKind.ANY_ZONE),
)
_FILLED = tuple(each for each in CellKind if each)
# Words are typos if they are rare; or, among varied values, if they are few or of few spellings.
_RARE, _FEW, _FEW_WORDS = 0.05, 0.2, 5
_ONLY_IN = {
    POINT: CellKind.POINT,
    COMMA: CellKind.COMMA,
    DAY_FIRST: CellKind.DAY_FIRST,
    MONTH_FIRST: CellKind.MONTH_FIRST,
}


class TypeInference:
    """A column that could be read in two notations follows the file's other columns."""

    def __init__(
        self, profiles: Mapping[str, ColumnProfile], options: Options, delimiter: str
    ) -> None:
        self._profiles, self._options, self._delimiter = profiles, options, delimiter
        self._kinds = {name: _apparent_kind(seen) for name, seen in profiles.items()}
        points, commas = (self._votes(Kind.NUMBER, mark) for mark in (POINT, COMMA))
        self.mark = options.decimal_mark or (
            COMMA if commas > points else POINT if points else None
        )
        self._mark_is_sure = bool(options.decimal_mark) or bool(points) != bool(commas)
        orders = [order for order in (DAY_FIRST, MONTH_FIRST) if self._votes(Kind.DATE, order)]
        self._order = orders[0] if len(orders) == 1 else None

    def _votes(self, kind: Kind, notation: str) -> int:
        each = _ONLY_IN[notation]
        return sum(self._kinds[n] is kind and e.counts[each] > 0 for n, e in self._profiles.items())

    def columns(self, expected: Expected) -> dict[str, Column]:
        return {name: self._column(name, expected.get(name)) for name in self._profiles}

    def _column(self, name: str, expected: Expectation | None) -> Column:
        seen, kind = self._profiles[name], self._kinds[name]
        if seen.counts[CellKind.FORMULA]:
            return Column(Kind.TEXT, problem=_uncalculated(name, seen))
        levels = expected if isinstance(expected, tuple) else None
        if expected is Kind.TEXT or (levels and isinstance(levels[-1], str)):
            return self._text(seen, levels)
        # True and false serve for a number, as 1 and 0.
        if expected is Kind.NUMBER and kind is not Kind.CATEGORY:
            kind = expected
        if isinstance(expected, Clock):
            kind = Kind.DATE
        if kind is Kind.CATEGORY:
            return Column(kind, truth=True)
        if kind is Kind.TEXT:
            return replace(
                self._text(seen, levels), problem=None if expected else _units(name, seen)
            )
        column = self._numbers(name, seen) if kind is Kind.NUMBER else self._dates(name, seen)
        coded = expected is Kind.CATEGORY or levels is not None
        if coded and (column.problem or kind is Kind.DATE or seen.counts[CellKind.LONG]):
            return self._text(seen, levels)
        zones = tuple(sorted(seen.zones))
        return column.with_zones(Clock(zones), expected) if zones else column

    def _text(self, seen: ColumnProfile, levels: tuple[object, ...] | None) -> Column:
        if self._options.na_values is not None:
            return Column(Kind.TEXT, missing=("", *self._options.na_values))
        if levels is None:
            # Among codes such as DE and FR, NA is Namibia.
            levels = ("NA",) if len(seen.shown(CellKind.TWO_CAPITALS)) > 1 else ()
        return Column(Kind.TEXT, missing=tuple(word for word in NO_LABEL if word not in levels))

    def _numbers(self, name: str, seen: ColumnProfile) -> Column:
        if seen.counts.keys() == {CellKind.POINT} and self._options.decimal_mark != COMMA:
            return Column(Kind.NUMBER, POINT, whole=not seen.counts[CellKind.POINT])
        points, commas = seen.count(CellKind.POINT), seen.count(CellKind.COMMA)
        own = POINT if points > commas else COMMA if commas and self.mark != POINT else None
        mark = self._options.decimal_mark or own or self.mark or POINT
        fitting = [s for s in _NUMBERS if s is not _ONLY_IN[COMMA if mark == POINT else POINT]]
        problem = _strays(name, seen, fitting, "a number") or _mixed_signs(name, seen)
        # Nearly every 1.234 has a decimal point, unless the file shows a sign of decimal commas.
        suspect = self._delimiter == ";" or self.mark is not None
        ambiguous = _GROUPED if suspect else _GROUPED[1:]
        if not (problem or own or self._mark_is_sure) and seen.count(*ambiguous):
            problem = (
                f"Column {name!r} has {_first(seen, *ambiguous)}, which is ambiguous: nothing in "
                "the file settles whether the mark groups thousands or starts the decimals. Give "
                f"{remedy('decimal', '.')}, or the same with ','."
            )
        grouped = CellKind.COMMA_OR_GROUP if mark == POINT else CellKind.POINT_OR_GROUP
        whole = seen.count(*_FRACTIONS) == seen.count(grouped)
        long = whole and seen.count(CellKind.LONG, CellKind.CODE) > 0
        return Column(Kind.NUMBER, mark, whole=whole, long=long, problem=problem)

    def _dates(self, name: str, seen: ColumnProfile) -> Column:
        days, months = seen.count(CellKind.DAY_FIRST), seen.count(CellKind.MONTH_FIRST)
        order = MONTH_FIRST if months > days else DAY_FIRST if days else self._order
        other = CellKind.DAY_FIRST if order == MONTH_FIRST else CellKind.MONTH_FIRST
        problem = _strays(name, seen, [s for s in _DATES if s is not other], "a date")
        problem = problem or _ambiguous_time(name, seen)
        ambiguous = (CellKind.ANY_FIRST,) if order else (CellKind.ANY_FIRST, CellKind.EITHER_FIRST)
        if not problem and seen.count(*ambiguous):
            problem = (
                f"Column {name!r} has {_first(seen, *ambiguous)}, which is ambiguous: nothing in "
                "the file settles which part is the day and which the month. Give a format, as in "
                f"{remedy('date_format', DAY_FIRST)} for day first, or {MONTH_FIRST!r}."
            )
        return Column(Kind.DATE, order or DAY_FIRST, problem=problem)

    def plain_kind(self, name: str, column: Column) -> CellKind | None:
        """The kind to try first on a column's other cells. Such cells cannot change its type."""
        seen = self._profiles[name]
        if column.notation is None:
            return None
        if column.kind is Kind.DATE:
            iso = seen.count(CellKind.DATE) and not self._options.date_format
            return CellKind.DATE if iso else None
        each = _ONLY_IN[column.notation]
        settled = (
            column.notation == POINT and self._mark_is_sure and seen.count(CellKind.POINT_OR_GROUP)
        )
        return each if seen.count(each) or settled else CellKind.WHOLE


def _apparent_kind(seen: ColumnProfile) -> Kind:
    if seen.counts.keys() <= {CellKind.POINT, CellKind.WHOLE}:
        return Kind.NUMBER
    filled, numbers, dates = (seen.count(*kinds) for kinds in (_FILLED, _NUMBERS, _DATES))
    if filled and seen.count(CellKind.TRUTH) == filled:
        return Kind.CATEGORY
    if dates > numbers:
        return Kind.DATE if _others_are_typos(seen, _DATES) else Kind.TEXT
    if seen.count(CellKind.CODE) and not seen.count(*_FRACTIONS):
        return Kind.TEXT
    return Kind.NUMBER if _others_are_typos(seen, _NUMBERS) else Kind.TEXT


def _others_are_typos(seen: ColumnProfile, kinds: tuple[CellKind, ...]) -> bool:
    """Tells measurements with a few words from a category such as 1, 2, 3 and 'more'."""
    filled, values = seen.count(*_FILLED), seen.count(*kinds)
    if (words := filled - values) <= _RARE * filled:
        return True
    distinct = len(seen.shown(*kinds))
    varied = distinct >= EXAMPLES or (2 * distinct > values > words)
    few = words <= _FEW * filled or len(seen.shown(*set(_FILLED) - set(kinds))) <= _FEW_WORDS
    return varied and few


def _first(seen: ColumnProfile, *kinds: CellKind, most: int = 1) -> str:
    examples = list(seen.shown(*kinds).items())[:most]
    return ", ".join(f"{text!r} in {where}" for text, where in examples) or "such cells"


def _strays(name: str, seen: ColumnProfile, fitting: list[CellKind], needed: str) -> str | None:
    strays = [each for each in _FILLED if seen.counts.get(each) and each not in fitting]
    if not strays:
        return None
    if set(strays) <= set(_NUMBERS) and needed == "a number":
        advice = f"Use one decimal mark, and name it, as in {remedy('decimal', ',')}"
    elif set(strays) <= set(_DATES) and needed == "a date":
        advice = "The column's other dates have the day and the month in the other order"
    else:
        word = next(iter(seen.shown(*strays)), "")
        advice = f"Correct them, or if they mean 'missing', give {remedy('na_values', [word])}"
    return (
        f"Column {name!r} has {_first(seen, *strays, most=3)}, where {needed} is needed "
        f"({counted(seen.count(*strays), 'such cell')} of {seen.count(*_FILLED):,}). {advice}. If "
        f"the column holds labels, give {remedy('text', [name])}."
    )


def _ambiguous_time(name: str, seen: ColumnProfile) -> str | None:
    if seen.count(CellKind.ANY_CENTURY):
        return (
            f"Column {name!r} has {_first(seen, CellKind.ANY_CENTURY)}, which is ambiguous: its "
            "two-digit year could be past or future. Name the earliest year that two digits can "
            f"stand for, as in {remedy('first_year', 1930)} for births, or 2000 for due dates."
        )
    if seen.count(CellKind.ANY_ZONE):
        return (
            f"Column {name!r} has {_first(seen, CellKind.ANY_ZONE)}, which is ambiguous: the name "
            "of its time zone does not settle one offset from UTC. Replace the name with the "
            f"offset, such as -06:00, or if the column holds labels, give {remedy('text', [name])}."
        )
    return None


def _uncalculated(name: str, seen: ColumnProfile) -> str:
    where = next(iter(seen.shown(CellKind.FORMULA).values()))
    return (
        f"Column {name!r} has a formula that was never calculated in {where} "
        f"({counted(seen.count(CellKind.FORMULA), 'such cell')}). Open the workbook in a "
        "spreadsheet program, recalculate it and save it, which stores the results."
    )


def _mixed_signs(name: str, seen: ColumnProfile) -> str | None:
    signs = [sign for sign, count in seen.counts.items() if isinstance(sign, str) and count]
    if len(signs) > 1 or 0 < seen.count("%") < seen.count(*_NUMBERS):
        rest = " and ".join(map(repr, signs[1:])) or "none"
        return (
            f"Column {name!r} mixes numbers that have the sign {signs[0]!r} with numbers that "
            f"have {rest}. Put them in one unit."
        )
    return None


def _units(name: str, seen: ColumnProfile) -> str | None:
    """Measurements with their unit typed beside them would make a level of every value."""
    measures = seen.shown(CellKind.MEASURE)
    units = {re.sub(r"[-+\d., ]", "", text) for text in measures}
    if len(units) > 2 or not measures or not _others_are_typos(seen, (CellKind.MEASURE, *_NUMBERS)):
        return None
    if len(seen.shown(CellKind.MEASURE, *_NUMBERS)) < EXAMPLES:
        return None
    return (
        f"Column {name!r} has {_first(seen, CellKind.MEASURE)}: a number with a unit. Move the "
        f"unit to the header, or if the column holds labels, give {remedy('text', [name])}."
    )
