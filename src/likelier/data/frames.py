"""Whole tables as pandas frames, for other libraries' models, folds and plots."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from likelier.arrays import Index, Mask
from likelier.data.cells import Kind, as_labels, as_numbers
from likelier.data.table import Chunk, Table
from likelier.data.wall_clock import OWN_CLOCK, Clock

if TYPE_CHECKING:
    from pandas import DataFrame


def as_frame(
    table: Table,
    names: Sequence[str] | None = None,
    most: int | None = None,
    dates: Mapping[str, Clock] = {},
) -> "DataFrame":
    """Some or all columns, of every row or a seeded sample of `most`. The index is the row.

    Times have no zone: they are as their own clocks show them, or those of a model's `dates`.
    """
    import pandas as pd

    wanted = None
    if most is not None and most < table.n_rows:
        wanted = np.sort(np.random.default_rng(0).choice(table.n_rows, most, replace=False))
    return pd.concat(list(frames(table, table.names if names is None else names, wanted, dates)))


def frames(
    table: Table, names: Sequence[str], wanted: Index | None = None, dates: Mapping[str, Clock] = {}
) -> "Iterator[DataFrame]":
    """The `wanted` rows, or else all of them, a chunk at a time."""
    import pandas as pd

    kinds = {name: table.kind(name) for name in names}
    clocks = {name: OWN_CLOCK for name in names if kinds[name] is Kind.DATE} | dict(dates)

    def convert(chunk: Chunk) -> pd.DataFrame:
        rows = np.arange(chunk.rows.start, chunk.rows.stop)
        at = slice(None) if wanted is None else np.isin(rows, wanted, kind="table")
        return pd.DataFrame(
            {n: _column(chunk, n, kinds[n], clocks.get(n), at) for n in names}, rows[at]
        )

    return table.chunks((), tuple(names), {}).map(convert)


def _column(
    chunk: Chunk, name: str, kind: Kind, clock: Clock | None, at: Mask | slice
) -> np.ndarray:
    cells = chunk.cells(name)
    if isinstance(cells, np.ndarray):
        return cells[at]
    if kind in (Kind.TEXT, Kind.CATEGORY) and not clock:
        codes, levels = as_labels(cells)
        return np.array([*levels, np.nan], dtype=object)[codes[at]]
    numbers = as_numbers(cells, name, chunk.where, date=clock)[at]
    return np.rint(numbers * 86_400e3).astype("datetime64[ms]") if clock else numbers
