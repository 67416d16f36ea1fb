"""Which of a training table's columns are features, and which are numbers, dates or categories."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from likelier.data.cells import Cells, Kind, kind_of
from likelier.data.layout import Layout
from likelier.data.memory import MatrixTable
from likelier.data.names import find_columns
from likelier.data.opening import open_table
from likelier.data.table import Table, clock_in
from likelier.data.wall_clock import UTC
from likelier.errors import DataError, counted

TargetKind = Literal["labels", "numbers", "either", "none"]


def offered_features(
    table: Table, roles: Mapping[str, str | None], wanted: Sequence[str] | None
) -> tuple[str, ...]:
    if wanted is not None:
        return find_columns(wanted, table.names, "the formula uses")
    taken = set(roles.values())
    return tuple(name for name in table.names if name not in taken) if any(taken) else table.names


def marked_columns(table: Table, categorical: Iterable[str | int] | None) -> tuple[str, ...]:
    if categorical is None:
        return ()
    columns = [categorical] if isinstance(categorical, str) else list(categorical)
    if columns and all(isinstance(flag, bool | np.bool_) for flag in columns):
        if len(columns) != len(table.names):
            raise DataError(
                f"categorical is a mask of {len(columns):,}, but the table has "
                f"{counted(len(table.names), 'column')}. Give a flag for each, or their names."
            )
        return tuple(name for name, flag in zip(table.names, columns) if flag)
    names = []
    for column in columns:
        by_position = not isinstance(column, str) and 0 <= column < len(table.names)
        names.append(table.names[int(column)] if by_position else str(column))
    return find_columns(names, table.names, "was marked as categorical")


def lay_out(
    table: Table,
    features: tuple[str, ...],
    marked: tuple[str, ...],
    dates: Collection[str],
    roles: Mapping[str, str | None],
    given: Mapping[str, Cells],
    target: TargetKind,
) -> Layout:
    labels = (Kind.TEXT, Kind.CATEGORY)
    labelled = target == "labels"
    if target == "either":
        column = roles["y"]
        labelled = (kind_of(given["y"]) if column is None else table.kind(column)) in labels
    if isinstance(table, MatrixTable) and not marked:
        return Layout(features, {}, (), roles, labelled and "y" in roles)
    stated = dict.fromkeys(dates, Kind.DATE) | dict.fromkeys(marked, Kind.CATEGORY)
    kinds = {name: stated[name] if name in stated else table.kind(name) for name in features}
    return Layout(
        tuple(name for name, kind in kinds.items() if kind not in labels),
        {name: clock_in(table, name) for name, kind in kinds.items() if kind is Kind.DATE},
        tuple(name for name, kind in kinds.items() if kind in labels),
        roles,
        labelled and "y" in roles,
    )


def on_one_clock(table: Table, layout: Layout, names: Sequence[str]) -> tuple[Table, Layout]:
    """Read in UTC those of these columns whose times have several offsets."""
    if not (names and layout.dates):
        return table, layout
    own = find_columns(names, table.names, "the formula uses")
    utc = {n: UTC for n, clock in layout.dates.items() if n in own and len(clock.zones) > 1}
    return open_table(table, utc), replace(layout, dates={**layout.dates, **utc})
