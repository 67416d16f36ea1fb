"""The rows to be decided: what a model believes of each, and the columns that their costs use."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, NamedTuple, Self

import numpy as np

from likelier.data.block import Block
from likelier.data.cells import Cells, Level, level_text
from likelier.data.layout import Layout, locate_roles
from likelier.data.memory import FrameTable
from likelier.data.names import Matcher, find_columns
from likelier.data.opening import open_table
from likelier.data.pairing import paired
from likelier.data.remarks import Remarks
from likelier.data.table import Chunk, Table
from likelier.decision.beliefs import Forecaster
from likelier.decision.cost_expression import UsedColumns
from likelier.decision.other_libraries import for_scikit_learn, split_columns, together
from likelier.engine.local import LocalSource
from likelier.engine.source import Source
from likelier.errors import DataError, listing, warn
from likelier.estimator.estimator import Estimator
from likelier.inputs import ColumnLike, TableLike

_ROWS_THAT_SHOW_A_LABEL = 100
"""A smaller table may well lack a label that is spelt rightly."""


@dataclass(frozen=True, slots=True, eq=False)
class Cases:
    block: Block
    """Its numbers and codes are the columns that the costs use."""
    belief: Any
    """Probabilities, rows × states, or a distribution of the outcome."""

    def __len__(self) -> int:
        return len(self.block)


class CostColumns(NamedTuple):
    """Where a table keeps what the costs use, and the target and weights of an evaluation."""

    layout: Layout
    given: dict[str, Cells]

    @classmethod
    def locate(
        cls, table: Table, used: UsedColumns, roles: Mapping[str, ColumnLike], labelled: bool
    ) -> Self:
        if used.names and not table.named:
            raise DataError(
                f"The costs use the column {used.names[0]!r}, but these rows have no named "
                "columns. Pass a table that has it as data=."
            )
        for word in set(used.infinities).intersection(table.names):
            raise DataError(
                f"In a cost, {word} is infinity, but the table has a column of that name. Write "
                f"`{word}` between backticks for the column, or 1e999 for infinity."
            )
        found, given = locate_roles(table, roles)
        spelling = find_columns(used.names, table.names, "the costs use") if used.names else ()
        numeric, text = spelling[: len(used.numeric)], spelling[len(used.numeric) :]
        for name, column in zip(used.text, text):
            _check_spelling(table, column, [label for own, label in used.compared if own == name])
        return cls(Layout(numeric, {}, text, found, labelled), given)

    @property
    def names(self) -> tuple[str, ...]:
        layout = self.layout
        roles = filter(None, layout.roles.values())
        return tuple(dict.fromkeys([*layout.numeric, *layout.categorical, *roles]))


def _check_spelling(table: Table, column: str, labels: list[Level]) -> None:
    """A misspelt label would match no row, and so switch off an eligibility rule in silence."""
    if not labels:
        return

    def look(chunk: Chunk) -> tuple[int, list[list[Level]]]:
        levels = list(chunk.encoded(column).dictionary)
        matcher = Matcher(levels)
        found = [label for label in labels if matcher.find(label) is not None]
        return len(chunk), [found + levels[:_ROWS_THAT_SHOW_A_LABEL]]

    rows, parts = table.chunks((), [column], {}).reduce(look)
    seen = sorted({level_text(level) for part in parts for level in part})
    for label in sorted(set(map(level_text, labels)).difference(seen)):
        near = get_close_matches(label, seen, n=1, cutoff=0.85)
        if near or rows >= _ROWS_THAT_SHOW_A_LABEL:
            hint = f"Did you mean {near[0]!r}?" if near else f"It has {listing(seen)}."
            warn(f"A cost compares column {column!r} with {label!r}, which no row has. {hint}")


def chunk_cases(layout: Layout, chunk: Chunk, belief: Any) -> Cases:
    """From a chunk that was cut for the model, so that its matrix is not of the costs' columns."""
    flat = belief if isinstance(belief, np.ndarray) else belief.flattened((len(chunk),))
    return _usable(layout.read(replace(chunk, matrix=None)), flat, layout)


def model_cases(
    forecaster: Forecaster,
    X: TableLike,
    data: TableLike | None,
    used: UsedColumns,
    roles: Mapping[str, ColumnLike],
    outcome: Mapping[str, ColumnLike],
    remarks: Remarks,
) -> Source[Cases]:
    """`roles` go to the model, and `outcome` holds the target and the weights."""
    model, labelled = forecaster.model, forecaster.labelled
    if isinstance(model, Estimator) and used.compared:
        levels = dict(zip(model._schema.categorical, model._schema.levels))
        unknown = (
            (name, label) for name, label in used.compared if label not in levels.get(name, ())
        )
        used = used._replace(compared=tuple(unknown))
    if forecaster.works_by_block and data is None:
        X, found = paired(X, {**roles, **outcome})
        table = model._schema.open(X)
        own = {role: found[role] for role in roles if role != "plug_in"}
        costs = CostColumns.locate(table, used, {k: found[k] for k in outcome}, labelled)
        table, own = model._predictive_roles(table, own)
        predictor, chunks = model._predictor(table, own, remarks, costs.names, costs.given)
        believe = forecaster.by_block(bool(roles.get("plug_in")))
        layout = replace(costs.layout, dates=predictor.layout.dates)
        return chunks.derive(lambda chunk: chunk_cases(layout, chunk, predictor(believe, chunk)))
    X, found = together(X, {"data": data, **roles, **outcome})
    data, roles, outcome = found["data"], *({k: found[k] for k in m} for m in (roles, outcome))
    opened = model.schema_.open(X) if isinstance(model, Estimator) else for_scikit_learn(X)
    # Counting a lazy table's rows fixes their order, for the model and then for the costs.
    rows = opened.n_rows if isinstance(model, Estimator) else None
    belief = forecaster.of_table(opened, roles)
    rows = belief.shape[0] if rows is None else rows
    if data is not None:
        outcome = {role: _beside(data, opened, value) for role, value in outcome.items()}
    return known_cases(belief, rows, opened if data is None else data, used, outcome, labelled)


def held(cases: Source[Cases]) -> Source[Cases]:
    """For several passes. Rows that are in memory keep their beliefs, so the model runs once."""
    blocks = list(cases.map(lambda found: found)) if cases.in_memory else []
    return LocalSource.over(blocks) if blocks else cases


def has_column(table: TableLike | None, name: str | None) -> bool:
    if name is None or table is None:
        return False
    return Matcher(open_table(table).names).find(name) is not None


def _beside(data: TableLike, X: TableLike, value: ColumnLike) -> ColumnLike:
    """A role as `data` can supply it: a column that only `X` has becomes an array."""
    if isinstance(value, str) and not has_column(data, value):
        return split_columns(for_scikit_learn(X), [value])[1][0]
    return value


def known_cases(
    belief: Any,
    rows: int,
    table: Any,
    used: UsedColumns,
    roles: Mapping[str, Any],
    labelled: bool,
) -> Source[Cases]:
    """From beliefs about every row. `table` is opened only if costs or roles need its columns."""
    needed = table is not None and (used.names or any(isinstance(v, str) for v in roles.values()))
    table = open_table(table) if needed else FrameTable([], rows, [].__getitem__)
    if table.n_rows != rows:
        raise DataError(f"`data` has {table.n_rows:,} rows, but {rows:,} are to be decided.")
    layout, given = CostColumns.locate(table, used, roles, labelled)
    whole: Any = belief if isinstance(belief, np.ndarray) else belief.flattened((rows,))

    def attach(block: Block) -> Cases:
        part = slice(block.rows[0], block.rows[-1] + 1)
        own = whole[part] if isinstance(whole, np.ndarray) else whole.take(np.r_[part])
        return _usable(block, own, layout)

    return layout.blocks(table, given).derive(attach)


def _usable(block: Block, belief: Any, layout: Layout) -> Cases:
    """Rows with no target or no weight are absent from an evaluation, as they are from a fit."""
    if not block.roles:
        return Cases(block, belief)
    kept = layout.usable_rows(block, "keep")
    if len(kept):
        layout.check_roles(kept)
    if len(kept) < len(block):
        at = np.asarray(kept.rows) - block.rows[0]
        belief = belief[at] if isinstance(belief, np.ndarray) else belief.take(at)
    return Cases(kept, belief)
