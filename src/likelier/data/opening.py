"""Whatever a user passes as `X` becomes a `Table`."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from likelier.arrays import Matrix
from likelier.data.memory import FrameTable, MatrixTable, PandasTable, PolarsTable
from likelier.data.table import Expected, Table, is_inferred, is_lazy
from likelier.errors import DataError
from likelier.inputs import TableLike


def open_table(X: TableLike, expected: Expected | None = None) -> Table:
    """`expected` says what columns of a file hold, whatever they look like."""
    table = _as_table(X)
    if expected and is_inferred(table):
        table = table.expecting(expected)
    if not is_lazy(table) and not table.n_rows:
        raise DataError("The table has no rows. Check the file, or the filter that made it.")
    if not table.names:
        raise DataError(
            f"The table has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is "
            "required. Give it a column."
        )
    return table


def _as_table(X: Any) -> Table:
    if type(X) is np.ndarray:
        return _from_array(X)
    # The type is checked, not the object, since a frame exposes its columns as attributes.
    if hasattr(type(X), "chunks") and hasattr(type(X), "kind"):
        return X
    if hasattr(type(X), "to_delayed"):
        from likelier.data.partitioned import PartitionedTable

        return PartitionedTable(X)
    if isinstance(X, str | os.PathLike):
        from likelier.data.reading import read

        return read(X)
    if scipy.sparse.issparse(X):
        _require_two_axes(X)
        return MatrixTable(X)
    if isinstance(X, Mapping):
        columns = [[cell] if np.isscalar(cell) or cell is None else cell for cell in X.values()]
        return FrameTable(list(X), len(columns[0]) if columns else 0, columns.__getitem__)
    if hasattr(X, "iloc") and hasattr(X, "columns"):
        return PandasTable(X)
    if hasattr(X, "column_names"):
        return FrameTable(X.column_names, X.num_rows, X.column)
    if hasattr(X, "to_series"):
        return PolarsTable(X)
    if hasattr(X, "collect_schema"):
        return _as_table(X.collect())
    array = X if np.ma.isMaskedArray(X) else np.asarray(X)
    if array.dtype.names:
        return _as_table({name: array[name] for name in array.dtype.names})
    # NumPy would write the numbers of a mixed list as text.
    mixed = array.dtype.kind == "U" and array is not X
    return _from_array(np.asarray(X, dtype=object) if mixed else array)


def _from_array(array: np.ndarray) -> Table:
    _require_two_axes(array)
    if array.dtype.kind in "biuf":
        return MatrixTable(array)
    return FrameTable(range(array.shape[1]), len(array), lambda at: array[:, at])


def _require_two_axes(array: Matrix) -> None:
    if array.ndim != 2:
        raise DataError(
            f"X must be a table of rows and columns, but its shape is {array.shape}. Reshape your "
            "data with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
