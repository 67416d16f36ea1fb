"""An exponential family as a column's distribution in each class or component.

A group's parameters follow from its average statistics, and its log density is one matrix product,
dense or sparse. Averages are statistics × groups × columns; the first statistic is the value.
"""

from abc import ABC, abstractmethod
from typing import final

import numpy as np
import scipy.sparse
from scipy import special

from likelier.arrays import Array, Mask, Matrix
from likelier.distributions import continuous, counts

NEVER = 1e-300
"""Stands for a probability of zero, so that log-probabilities stay finite."""

Fitted = counts.Poisson | counts.Bernoulli | continuous.Exponential | continuous.Gamma


class ColumnFamily(ABC):
    column_rule = "a count cannot be negative"
    n_statistics = 1
    takes_sparse = True
    joint = False
    """Whether the columns are one outcome, in which a missing cell counts for nothing."""
    largest_average = np.inf

    def excludes(self, values: Array) -> Mask:
        return values < 0

    def statistics(self, X: Matrix) -> list[Matrix]:
        return [X]

    def pseudo_counts(self, pooled: Array) -> tuple[Array | float, float]:
        """The sums and the rows that one unit of smoothing adds: here, one average row."""
        return pooled, 1.0

    def is_sound(self, averages: Array) -> bool:
        """Whether every group's likelihood has a finite maximum."""
        return True

    @abstractmethod
    def from_averages(self, averages: Array) -> Fitted: ...

    def natural(self, averages: Array) -> tuple[Array, Array]:
        """The coefficient of each statistic, and the log partition of each cell."""
        fitted = self.from_averages(averages)
        return fitted.natural_parameters[None], fitted.log_partition(fitted.natural_parameters)

    def log_base(self, X: Matrix) -> Array:
        """The part of each row's log density that no parameter affects."""
        return np.zeros(X.shape[0])


@final
class WordCounts(ColumnFamily):
    """Multinomial counts, given their total. Drawn rows have a Poisson total."""

    joint = True

    def pseudo_counts(self, pooled: Array) -> tuple[float, float]:
        return 1.0, 0.0

    def from_averages(self, averages: Array) -> Fitted:
        return counts.Poisson(np.maximum(averages[0], NEVER))

    def natural(self, averages: Array) -> tuple[Array, Array]:
        shares = np.maximum(averages, NEVER)
        shares /= shares.sum(axis=2, keepdims=True)
        return np.log(shares, out=shares), np.zeros(averages.shape[1:])

    def log_base(self, X: Matrix) -> Array:
        return special.gammaln(X.sum(axis=1) + 1) - log_factorials(X)


@final
class Waits(ColumnFamily):
    """Exponential times."""

    column_rule = "a wait cannot be negative"

    def is_sound(self, averages: Array) -> bool:
        return bool((averages > 1e-14 * averages.max(axis=1, keepdims=True)).all())

    def from_averages(self, averages: Array) -> Fitted:
        return continuous.Exponential(1 / averages[0])


def log_factorials(X: Matrix) -> Array:
    """Summed along each row."""
    if isinstance(X, np.ndarray):
        return counts.log_factorial(X).sum(axis=1)
    logs = counts.log_factorial(X.data)
    return scipy.sparse.csr_array((logs, X.indices, X.indptr), X.shape).sum(axis=1)
