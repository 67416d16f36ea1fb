"""Whole tables as pandas frames, for other libraries' models, folds and plots."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from likelier.arrays import Index, Mask
from likelier.data.cells import Kind, as_labels, as_numbers
from likelier.data.table import Chunk, Table

if TYPE_CHECKING:
    from pandas import DataFrame


def as_frame(
    table: Table, names: Sequence[str] | None = None, most: int | None = None
) -> "DataFrame":
    """Some or all columns, of every row or a seeded sample of `most`. The index is the row."""
    import pandas as pd

    wanted = None
    if most is not None and most < table.n_rows:
        wanted = np.sort(np.random.default_rng(0).choice(table.n_rows, most, replace=False))
    return pd.concat(list(frames(table, table.names if names is None else names, wanted)))


def frames(
    table: Table, names: Sequence[str], wanted: Index | None = None
) -> "Iterator[DataFrame]":
    """The `wanted` rows, or else all of them, a chunk at a time."""
    import pandas as pd

    kinds = {name: table.kind(name) for name in names}

    def convert(chunk: Chunk) -> pd.DataFrame:
        rows = np.arange(chunk.rows.start, chunk.rows.stop)
        at = slice(None) if wanted is None else np.isin(rows, wanted, kind="table")
        return pd.DataFrame({n: _column(chunk, n, kinds[n], at) for n in names}, rows[at])

    return table.chunks((), tuple(names), {}).map(convert)


def _column(chunk: Chunk, name: str, kind: Kind, at: Mask | slice) -> np.ndarray:
    cells = chunk.cells(name)
    if isinstance(cells, np.ndarray):
        return cells[at]
    if kind in (Kind.TEXT, Kind.CATEGORY):
        codes, levels = as_labels(cells)
        return np.array([*levels, np.nan], dtype=object)[codes[at]]
    numbers = as_numbers(cells, name, chunk.where, date=kind is Kind.DATE)[at]
    return np.rint(numbers * 86_400e3).astype("datetime64[ms]") if kind is Kind.DATE else numbers
