"""What comes beside a table is matched to its rows by position, so both must be in one order."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from likelier.data.table import is_lazy
from likelier.errors import DataError

_UNORDERED_STEPS = ("diskshuffle-", "p2pshuffle-", "hashjoinp2p-")
"""Dask's tasks that give rows in the order that they happen to arrive."""


def paired(X: Any, arguments: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
    """`X`, opened or not, and the target, weights and so on, in an order that they all keep."""
    beside = {k: v for k, v in arguments.items() if not (v is None or np.isscalar(v))}
    if not beside:
        return X, arguments
    rows = X.collection if is_lazy(X) else X
    shuffles = _shuffles(rows)
    for role, value in beside.items():
        _require_one_order(_index(rows), _index(value), role)
        if _shuffles(value) != shuffles:
            raise DataError(
                f"X and {role} did not pass through the same Dask merge, sort or shuffle, whose "
                "rows come in a new order each time, so they cannot be paired. Give the name of a "
                "column, or call persist() on their frame before taking them from it."
            )
    if not shuffles:
        return X, arguments
    import dask

    # Optimised apart, each would get a shuffle of its own.
    parts = map(_with_identity_step, (rows, *beside.values()))
    held, *values = dask.persist(*parts, optimize_graph=False)
    return held if rows is X else type(X)(held), {**arguments, **dict(zip(beside, values))}


def _with_identity_step(values: Any) -> Any:
    """Without a further task, Dask persists a merged frame and its columns in different orders."""
    if not hasattr(type(values), "map_partitions"):
        return values
    return values.map_partitions(lambda part: part, meta=values._meta)


def _shuffles(values: Any) -> set[str]:
    if not hasattr(type(values), "__dask_graph__"):
        return set()
    names = {str(key[0]) for key in values.__dask_graph__() if isinstance(key, tuple)}
    return {name for name in names if name.startswith(_UNORDERED_STEPS)}


def _index(values: Any) -> Any:
    """The row labels of a pandas frame or Series, or of a table over one."""
    index = None if hasattr(type(values), "__dask_graph__") else getattr(values, "index", None)
    return index if hasattr(index, "get_indexer") else None


def _require_one_order(own: Any, other: Any, role: str) -> None:
    """Refuse the same labels in another order, since labels and positions then disagree."""
    if own is None or other is None or own.nlevels != other.nlevels or own.equals(other):
        return
    if len(own) == len(other) and own.isin(other).all() and other.isin(own).all():
        raise DataError(
            f"{role} has the same index as X, but in another order. To pair the rows by their "
            f"labels, pass {role}.loc[X.index]; by their positions, {role}.to_numpy()."
        )
