"""A training table is checked, counted and coded in one pass."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.cells import Cells, Kind, Level
from likelier.data.column_choice import (
    TargetKind,
    lay_out,
    marked_columns,
    offered_features,
    on_one_clock,
)
from likelier.data.column_moments import ColumnMoments
from likelier.data.column_ranges import ColumnRanges
from likelier.data.column_stats import CheckLevel, ColumnStats
from likelier.data.held_codes import recoded_once
from likelier.data.identifiers import (
    Codes,
    differs_on_nearly_every_row,
    find_codes,
    may_be_unique,
    with_labels,
)
from likelier.data.layout import Layout, locate_roles
from likelier.data.opening import open_table
from likelier.data.pairing import paired
from likelier.data.schema import Schema
from likelier.data.table import Table
from likelier.data.tally import LevelWeights, Tally
from likelier.data.text_dates import find_text_dates
from likelier.data.weights import kish_factor, with_weights_times
from likelier.engine.source import Source
from likelier.errors import DataError, DataWarning, counted, listing
from likelier.inputs import ColumnLike, TableLike

# Squares and their inverses must stay well inside float64.
LARGEST_SCALE = 1e100


class Note(NamedTuple):
    """Something that a fit noticed. One with a category is also raised as a warning."""

    text: str
    category: type[Warning] | None = None


class BatchMeasures(NamedTuple):
    """The numeric columns of one table or batch, under its weights as they were given."""

    spread: ColumnMoments
    ranges: ColumnRanges
    most_exposure: float
    """NaN if there is no exposure."""
    is_further_batch: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Training:
    schema: Schema
    blocks: Source[Block]
    """The rows that count. Call `cached()` on these, or on what you derive, for repeated passes."""
    n_rows: int
    weight: float
    spread: ColumnMoments
    level_weights: tuple[Array, ...]
    """For each categorical column: the weight of each level, and last that of its missing cells."""
    class_weights: Array | None
    incomplete_rows: int
    notes: tuple[Note, ...]
    squared_weight: float
    """The sum of the squares of the weights as they were given."""
    measured: BatchMeasures
    weight_scale: float = 1.0
    """What the given weights were multiplied by, in the blocks and in every other total here."""

    def at_effective_size(self) -> Self:
        """With weights as given scaled up to Kish's effective size, if they sum to less."""
        if (factor := kish_factor(self.weight, self.squared_weight)) == 1:
            return self
        note = Note(
            f"The weights sum to {self.weight:.4g}, but are worth {factor * self.weight:,.1f} rows "
            f"(Kish's effective size), so the fit multiplied them by {factor:.4g}."
        )
        return replace(
            self,
            blocks=with_weights_times(factor, self.blocks),
            weight=factor * self.weight,
            spread=self.spread.times(factor),
            level_weights=tuple(factor * weights for weights in self.level_weights),
            class_weights=None if self.class_weights is None else factor * self.class_weights,
            notes=(*self.notes, note),
            weight_scale=factor,
        )


def read_training(
    X: TableLike,
    arguments: Mapping[str, ColumnLike],
    *,
    target: TargetKind,
    features: Sequence[str] | None = None,
    categorical: Iterable[str | int] | None = None,
    named: Iterable[str] = (),
    codes: Literal["categories", "left out", "numbers"] = "categories",
    scale_weights: bool = True,
    missing: str = "keep",
    look: CheckLevel = CheckLevel.MEASURE,
    text_dates: bool = False,
    combined: Sequence[str] = (),
) -> Training:
    """Read a table for fitting.

    `arguments` are the roles: `y`, `sample_weight` and so on, each an array, a column's name or
    `None`. `features` defaults to every other column but identifiers. A `named` column is never
    taken for one. `codes` says what becomes of postcodes and the like, and "numbers" keeps
    numeric identifiers too. Rows with missing cells stay, unless `missing` is "drop" or "error".
    Without `scale_weights`, weights stay as given, even if they are below their effective size.
    With `text_dates`, a frame's text such as 2024-01-31 is a date, as it is in a file. `combined`
    columns meet in arithmetic and need no calendar, so dates among them must keep to one clock.
    """
    table, arguments = paired(open_table(X), arguments)
    roles, given = locate_roles(table, arguments)
    offered = offered_features(table, roles, features)
    if marked := marked_columns(table, categorical):
        table = open_table(table, dict.fromkeys(marked, Kind.CATEGORY))
    dates = find_text_dates(table, offered if text_dates else ())
    layout = lay_out(table, offered, marked, dates, roles, given, target)
    named = {*marked, *named}

    found = Codes() if features or codes == "numbers" else find_codes(table, layout, given, named)
    if codes == "left out":
        found = Codes(found.identifiers + found.categories)
    if any(found):
        table = open_table(table, dict.fromkeys(found.categories, Kind.CATEGORY))
        used = tuple(name for name in offered if name not in found.identifiers)
        layout = lay_out(table, used, marked + found.categories, dates, roles, given, target)

    table, layout = on_one_clock(table, layout, combined)

    doubtful = (
        may_be_unique(table, layout, named) if features is None and layout.categorical else ()
    )
    blocks, stats = _first_pass(table, layout, given, missing, look, doubtful)
    if features is None:
        found = with_labels(found, table, layout, stats, named)
    left_out = found.identifiers + found.unique
    if (others := tuple(n for n in layout.categorical if n not in left_out)) != layout.categorical:
        layout = replace(layout, categorical=others)
        blocks, stats = _first_pass(table, layout, given, missing)
    notes = _identifier_notes(found) if any(found) else []
    schema = Schema(
        offered,
        table.named,
        table.sparse,
        layout.numeric,
        layout.dates,
        layout.categorical,
        levels=(),
        roles=roles,
        classes=None,
        missing=missing,
    )
    notes += _left_out_notes(table, layout, given, missing, stats)
    training = _with_levels(schema, blocks, stats, _in_one_case(table, schema, stats), notes)
    return training.at_effective_size() if scale_weights else training


def read_more(
    schema: Schema,
    known: Sequence[Array],
    X: TableLike,
    arguments: Mapping[str, ColumnLike],
    model: str,
) -> Training:
    """Read a further batch of training rows, whose levels and classes may be new.

    `known` holds the level weights so far, and then any class weights. In the result, those
    weights and the schema cover every batch, and all else this batch alone. Weights stay as given.
    """
    table, arguments = paired(schema.open(X), arguments)
    roles, given = locate_roles(table, arguments)
    layout = schema.match(table, roles, model)
    blocks, stats = _first_pass(table, layout, given, schema.missing)
    every = schema.levels if schema.classes is None else (*schema.levels, schema.classes)
    found = list(map(LevelWeights.after, _sorted(schema, stats), every, known))
    notes = _left_out_notes(table, layout, given, schema.missing, stats)
    batch = _with_levels(schema, blocks, stats, found, notes)
    return replace(batch, measured=batch.measured._replace(is_further_batch=True))


def _sorted(schema: Schema, stats: ColumnStats) -> list[LevelWeights]:
    names = (*schema.categorical, schema.title("y"))
    return [tally.sorted(name) for tally, name in zip(stats.tallies, names)]


def _in_one_case(table: Table, schema: Schema, stats: ColumnStats) -> list[LevelWeights]:
    found = _sorted(schema, stats)
    if (case := getattr(table, "case", "keep")) == "keep":
        return found
    named = zip(found, (*schema.categorical, schema.roles.get("y")))
    return [own.in_one_case(name, merge=case == "merge") if name else own for own, name in named]


def _with_levels(
    schema: Schema,
    blocks: Source[Block],
    stats: ColumnStats,
    found: list[LevelWeights],
    notes: list[Note],
) -> Training:
    check_scales(stats.spread, schema.numeric)
    classes = class_weights = None
    if len(found) > len(schema.categorical):
        classes, with_absent = found.pop()
        class_weights = with_absent[:-1]
        _require_classes(classes, schema.title("y"))
    schema = replace(schema, levels=tuple(levels for levels, _ in found), classes=classes)
    return Training(
        schema,
        recoded_once(schema, blocks, complete=not stats.spread.absent.any()),
        stats.rows,
        stats.weight,
        stats.spread,
        tuple(weights for _, weights in found),
        class_weights,
        stats.incomplete_rows,
        tuple(notes),
        stats.squared_weight,
        BatchMeasures(stats.spread, stats.ranges, float(stats.exposures.high[0])),
    )


def _first_pass(
    table: Table,
    layout: Layout,
    given: Mapping[str, Cells],
    missing: str,
    level: CheckLevel = CheckLevel.MEASURE,
    doubtful: Collection[str] = (),
) -> tuple[Source[Block], ColumnStats]:
    """The `doubtful` columns may prove to be identifiers, whose labels need not be kept."""

    def admit(block: Block) -> Block:
        block = layout.usable_rows(block, missing)
        if len(block):
            layout.check_roles(block)
        return block

    blocks = layout.blocks(table, given).derive(admit).cached()
    stats = blocks.reduce(lambda block: ColumnStats.of(block, layout, level, doubtful))
    if stats is None:
        if not table.n_rows:
            raise DataError("The table has no rows. Check the filter that made it.")
        reasons = " ".join(n.text for n in _left_out_notes(table, layout, given, missing, None))
        raise DataError(f"No row is left to fit. {reasons or 'Every weight is zero.'}")
    stats = stats._replace(tallies=tuple(map(Tally.settled, stats.tallies)))
    for name, tally in zip(layout.categorical, stats.tallies):
        if tally.hashes is not None and not differs_on_nearly_every_row(tally, stats):
            return _first_pass(table, layout, given, missing, level, set(doubtful) - {name})
    if level is not CheckLevel.MEASURE:
        stats = stats._replace(spread=ColumnMoments.zero(len(layout.numeric)))
    return blocks, stats


def _left_out_notes(
    table: Table,
    layout: Layout,
    given: Mapping[str, Cells],
    missing: str,
    stats: ColumnStats | None,
) -> list[Note]:
    if stats and stats.rows == table.n_rows:
        return []

    def count(block: Block) -> Array:
        weighted = layout.weighted_rows(block)
        kept = layout.rows_with_target(weighted)
        stages = weighted, kept, layout.rows_at_risk(kept), layout.usable_rows(kept, missing)
        return -np.diff(list(map(len, stages)))

    nothing = "no trials" if "trials" in layout.roles else "no exposure and no events"
    reasons = f"no value for {layout.title('y')!r}", nothing, "missing cells"
    return [
        Note(f"Left out {counted(rows, 'row')} with {reason}.")
        for rows, reason in zip(layout.blocks(table, given).reduce(count), reasons)
        if rows
    ]


def _identifier_notes(codes: Codes) -> list[Note]:
    identifiers = Note(
        f"Left out {listing(codes.identifiers)}: by its name and its whole numbers, such a column "
        "is an identifier or a code, and measures nothing. To keep it, name it in a formula, mark "
        "it as categorical, or rename it.",
        DataWarning,
    )
    categories = Note(
        f"Took {listing(codes.categories)} for a category: by its name and its whole numbers, such "
        "a column holds codes. To keep it as a number, name it in a formula, or rename it."
    )
    unique = Note(
        f"Left out {listing(codes.unique)}: a label that differs on nearly every row is an "
        "identifier. To keep such a column, mark it as categorical.",
        DataWarning,
    )
    return [note for note, columns in zip((identifiers, categories, unique), codes) if columns]


def check_scales(spread: ColumnMoments, names: Sequence[str]) -> None:
    size = np.maximum(np.abs(spread.mean), spread.sd)
    extreme = ~(size <= LARGEST_SCALE) | ((size > 0) & (size < 1 / LARGEST_SCALE))
    if extreme.any():
        raise DataError(
            f"Column {names[min(int(extreme.argmax()), len(names) - 1)]!r} has values beyond 1e100 "
            "or all within 1e-100 of zero, whose squares cannot be computed. Rescale it."
        )


def _require_classes(classes: tuple[Level, ...], column: str) -> None:
    fractions = [value for value in classes if isinstance(value, float) and not value.is_integer()]
    if fractions:
        raise DataError(
            f"Unknown label type: the target {column!r} is continuous, with values such as "
            f"{fractions[0]:g}, but a classifier needs classes. Use a regression, or cut the "
            "values into classes."
        )
