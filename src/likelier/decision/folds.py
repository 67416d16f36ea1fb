"""Folds for cross-validation."""

from numbers import Integral
from typing import Any

import numpy as np

from likelier.arrays import Index
from likelier.data.formula import Formula
from likelier.decision.beliefs import as_series, split_columns
from likelier.errors import DataError
from likelier.models.base import require_target


def target_of(model: Any, y: Any) -> Any:
    """`y`, or else the column that the model's formula names."""
    if y is None and getattr(model, "formula", None):
        response = Formula.read(model.formula, ["x"]).response
        y = response and response.expression.columns[0]
    require_target(y, model)
    return y


def split(X: Any, y: Any, cv: Any, *, stratified: bool) -> list[tuple[Index, Index]]:
    """Training and held-out rows, such that every row is held out once."""
    from sklearn.model_selection import PredefinedSplit, check_cv

    labels = as_series(split_columns(X, [y])[1][0])
    if isinstance(cv, Integral):
        if not 2 <= int(cv) <= len(labels):
            raise DataError(f"cv must be from 2 to the {len(labels):,} rows, not {cv}.")
        order = np.random.default_rng(0).permutation(len(labels))
        if stratified:
            order = order[labels.factorize()[0][order].argsort(kind="stable")]
        cv = order.argsort() % int(cv)
    if hasattr(cv, "__len__") and np.isscalar(next(iter(cv))):
        cv = PredefinedSplit(as_series(cv).factorize()[0])
    pairs = list(check_cv(cv).split(X, labels.factorize()[0] if stratified else labels))
    held_out = np.sort(np.concatenate([test for _, test in pairs]))
    if not np.array_equal(held_out, np.arange(len(labels))):
        raise DataError("The folds must hold out each row exactly once, as KFold's do.")
    return pairs
