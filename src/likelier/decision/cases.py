"""The rows to be decided: what a model believes of each, and the columns that their costs use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from likelier.data.block import Block
from likelier.data.layout import Layout, locate_roles
from likelier.data.memory import FrameTable
from likelier.data.names import Matcher, find_columns
from likelier.data.opening import open_table
from likelier.data.pairing import paired
from likelier.data.table import Chunk, Table
from likelier.decision.beliefs import for_scikit_learn, split_columns, together
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.estimator.estimator import Estimator


@dataclass(frozen=True, slots=True, eq=False)
class Cases:
    block: Block
    """Its numbers are the columns that the costs use."""
    belief: Any
    """Probabilities, rows × states, or a distribution of the outcome."""

    def __len__(self) -> int:
        return len(self.block)


def cost_layout(
    table: Table, columns: tuple[str, ...], roles: Mapping[str, Any], labelled: bool
) -> tuple[Layout, dict[str, Any]]:
    if columns and not table.named:
        raise DataError(
            f"The costs use the column {columns[0]!r}, but these rows have no named columns. "
            "Pass a table that has it as data=."
        )
    found, given = locate_roles(table, roles)
    spelling = find_columns(columns, table.names, "the costs use") if columns else ()
    return Layout(spelling, (), (), found, labelled), given


def model_cases(
    model: Any,
    believer: Callable[[Mapping[str, Any]], Callable[[Any], Any]],
    X: Any,
    data: Any,
    columns: tuple[str, ...],
    roles: Mapping[str, Any],
    outcome: Mapping[str, Any],
    labelled: bool,
) -> Source[Cases]:
    """`believer` takes the model's `roles`, and `outcome` holds the target and the weights."""
    if isinstance(model, Estimator) and not roles and data is None:
        schema, (X, outcome) = model.schema_, paired(X, outcome)
        if not (X := schema.open(X)).chunks((), (), {}).in_memory:
            known = Matcher([*schema.features, *filter(None, schema.roles.values())])
            used = tuple(n for n in X.names if not schema.named or known.find(n) is not None)
            return streamed_cases(believer({}), X, used, columns, outcome, labelled)
    else:
        X, found = together(X, {"data": data, **roles, **outcome})
        data, roles, outcome = found["data"], *({k: found[k] for k in m} for m in (roles, outcome))
        X = model.schema_.open(X) if isinstance(model, Estimator) else for_scikit_learn(X)
    # Counting a lazy table's rows fixes their order, for the model and then for the costs.
    rows = X.n_rows if isinstance(model, Estimator) else None
    belief = believer(roles)(X)
    rows = belief.shape[0] if rows is None else rows
    if data is not None:
        outcome = {role: _beside(data, X, value) for role, value in outcome.items()}
    return known_cases(belief, rows, X if data is None else data, columns, outcome, labelled)


def has_column(table: Any, name: str | None) -> bool:
    if name is None or table is None:
        return False
    return Matcher(open_table(table).names).find(name) is not None


def _beside(data: Any, X: Any, value: Any) -> Any:
    """A role as `data` can supply it: a column that only `X` has becomes an array."""
    if isinstance(value, str) and not has_column(data, value):
        return split_columns(for_scikit_learn(X), [value])[1][0]
    return value


def known_cases(
    belief: Any,
    rows: int,
    table: Any,
    columns: tuple[str, ...],
    roles: Mapping[str, Any],
    labelled: bool,
) -> Source[Cases]:
    """From beliefs about every row. `table` is opened only if costs or roles need its columns."""
    needed = table is not None and (columns or any(isinstance(v, str) for v in roles.values()))
    table = open_table(table) if needed else FrameTable([], rows, [].__getitem__)
    if table.n_rows != rows:
        raise DataError(f"`data` has {table.n_rows:,} rows, but {rows:,} are to be decided.")
    layout, given = cost_layout(table, columns, roles, labelled)
    whole: Any = belief if isinstance(belief, np.ndarray) else belief.flattened((rows,))

    def attach(block: Block) -> Cases:
        part = slice(block.rows[0], block.rows[-1] + 1)
        return _usable(block, whole[part] if whole is belief else whole.take(part), layout)

    return layout.blocks(table, given).derive(attach)


def streamed_cases(
    believe: Callable[[Table], Any],
    table: Table,
    used: tuple[str, ...],
    columns: tuple[str, ...],
    roles: Mapping[str, Any],
    labelled: bool,
) -> Source[Cases]:
    """From a model that is asked chunk by chunk. `used` are the columns that it reads."""
    layout, given = cost_layout(table, columns, roles, labelled)

    def attach(chunk: Chunk) -> Cases:
        belief = believe(chunk.as_table())
        flat = belief if isinstance(belief, np.ndarray) else belief.flattened((len(chunk),))
        return _usable(layout.read(chunk), flat, layout)

    others = dict.fromkeys([*used, *filter(None, layout.roles.values())])
    return table.chunks(
        layout.numeric, [c for c in others if c not in layout.numeric], given
    ).derive(attach)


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
