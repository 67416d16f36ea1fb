"""The values that a distribution is fitted to, or a prior updated with: checked, and weighted."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from likelier.arrays import Array, Mask
from likelier.data.moments import Moments
from likelier.data.successes import are_shares
from likelier.errors import DataError


@dataclass(frozen=True, slots=True, eq=False)
class Observed:
    """Rows along the first axis. A cell that is missing, or in a row of no weight, holds 1."""

    values: Array
    weights: Array
    """Of each cell, and zero where it is missing."""

    @classmethod
    def of(cls, x: Any, sample_weight: Any = None) -> Self:
        values = _as_numbers(x)
        weights = row_weights(sample_weight, len(values)).reshape(-1, *[1] * (values.ndim - 1))
        weights = np.where(np.isnan(values), 0.0, weights)
        observed = cls(np.where(weights > 0, values, 1.0), weights)
        return observed.refusing(np.isinf(values), "a value must be finite")

    def refusing(self, bad: Mask, rule: str) -> Self:
        if (bad := bad & (self.weights > 0)).any():
            at = np.unravel_index(bad.argmax(), bad.shape)
            column = f", column {at[1]}" if len(at) > 1 else ""
            raise DataError(
                f"The data has {self.values[at]:g} in row {at[0]:,}{column}, but {rule}. "
                "Correct it, or leave the row out."
            )
        return self

    def unsigned(self, noun: str) -> Self:
        return self.refusing(self.values < 0, f"{noun} cannot be negative")

    def out_of(self, trials: Any) -> Self:
        beyond = ~(self.values <= np.asarray(trials))
        shares = are_shares(self.values, np.asarray(trials))
        counts = self.unsigned("a count").refusing(shares, "successes are counts, not shares")
        return counts.refusing(beyond, "successes cannot outnumber the trials")

    def total(self, terms: Any = None) -> Array:
        """The weighted sum of the values, or of some terms that broadcast against them."""
        terms = self.values if terms is None else np.asarray(terms, dtype=float)
        return (self.weights * np.where(self.weights > 0, terms, 0.0)).sum(axis=0)

    @property
    def weight(self) -> Array:
        return self.weights.sum(axis=0)

    def average(self, terms: Any = None) -> Array:
        require_rows(self.weight)
        return self.total(terms) / self.weight

    def mean_and_scatter(self) -> tuple[Array, Array]:
        """Of each column. Both are zero where it has no values."""
        if not len(self.values):
            return self.weight, self.weight
        # Sums about one of the values do not cancel, and are exactly zero for a constant.
        shift = np.take_along_axis(self.values, self.weights.argmax(axis=0)[None], axis=0)[0]
        gap = self.total(self.values - shift) / np.where(self.weight > 0, self.weight, 1)
        return (shift + gap) * (self.weight > 0), self.total((self.values - shift - gap) ** 2)


def observed_moments(X: Any, sample_weight: Any = None, columns: int | None = None) -> Moments:
    """The summary of complete rows. `X` may already be one, or be a single row."""
    if isinstance(X, Moments):
        return X
    values = _as_numbers(X)
    values = values.reshape(-1, 1) if values.ndim == 1 and columns in (1, None) else values
    values = np.atleast_2d(values)
    if values.ndim != 2 or columns not in (None, values.shape[1]):
        raise DataError(f"Give rows × {columns or 'some'} columns, not the shape {values.shape}.")
    w = row_weights(sample_weight, len(values))
    cells = Observed(values, np.broadcast_to(w[:, None], values.shape))
    rule = "every cell must be finite (lk.GaussianMixture(1) fits rows that have missing cells)"
    cells.refusing(~np.isfinite(values), rule)
    return Moments.of(values if w.all() else values[w > 0], w[w > 0])


def row_weights(sample_weight: Any, rows: int) -> Array:
    if sample_weight is None:
        return np.ones(rows)
    w = _as_numbers(sample_weight)
    if w.shape != (rows,):
        raise DataError(f"sample_weight has the shape {w.shape}. Give one for each of {rows} rows.")
    if (bad := ~((w >= 0) & (w < np.inf))).any():
        raise DataError(
            f"sample_weight has {w[bad][0]:g} in row {bad.argmax():,}, but a weight counts "
            "repeats. Make it finite, and zero or more."
        )
    return w


def require_rows(weight: Any) -> None:
    if not np.all(np.greater(weight, 0)):
        raise DataError("There is nothing to fit: no value is both present and weighted.")


def _as_numbers(x: Any) -> Array:
    try:
        return np.atleast_1d(np.ma.filled(np.ma.asarray(x, dtype=float), np.nan).view(np.ndarray))
    except (TypeError, ValueError) as error:
        raise DataError(f"Give numbers, with NaN for one that is missing: {error}.") from None
