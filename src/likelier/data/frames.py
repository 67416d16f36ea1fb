"""Whole tables as pandas frames, for other libraries' models, folds and plots."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from likelier.arrays import Mask
from likelier.data.cells import Kind, as_labels, as_numbers
from likelier.data.table import Chunk, Table

if TYPE_CHECKING:
    from pandas import DataFrame


def as_frame(
    table: Table, names: Sequence[str] | None = None, most: int | None = None
) -> "DataFrame":
    """Some or all columns, of every row or a seeded sample of `most`. The index is the row."""
    import pandas as pd

    names = table.names if names is None else tuple(names)
    kinds = {name: table.kind(name) for name in names}
    wanted = None
    if most is not None and most < table.n_rows:
        wanted = np.sort(np.random.default_rng(0).choice(table.n_rows, most, replace=False))

    def convert(chunk: Chunk) -> list[pd.DataFrame]:
        rows = np.arange(chunk.rows.start, chunk.rows.stop)
        at = slice(None) if wanted is None else np.isin(rows, wanted, kind="table")
        return [
            pd.DataFrame({name: _column(chunk, name, kinds[name], at) for name in names}, rows[at])
        ]

    return pd.concat(table.chunks((), names, {}).reduce(convert))


def _column(chunk: Chunk, name: str, kind: Kind, at: Mask | slice) -> np.ndarray:
    cells = chunk.cells(name)
    if isinstance(cells, np.ndarray):
        return cells[at]
    if kind in (Kind.TEXT, Kind.CATEGORY):
        codes, levels = as_labels(cells)
        return np.array([*levels, np.nan], dtype=object)[codes[at]]
    numbers = as_numbers(cells, name, chunk.where, date=kind is Kind.DATE)[at]
    return np.rint(numbers * 86_400e3).astype("datetime64[ms]") if kind is Kind.DATE else numbers
