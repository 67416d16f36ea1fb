"""Numeric columns that are not Gaussian: counts, flags and waits. A new kind is a new law.

Each is an exponential family, so a group's parameters follow from its average statistics, and its
log density is one matrix product, dense or sparse.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, final

import numpy as np
import scipy.sparse
from scipy import special

from likelier.arrays import Array, Index, Mask
from likelier.data.block import Block
from likelier.data.memberships import Memberships
from likelier.distributions.continuous import Exponential, Gamma
from likelier.distributions.counts import Bernoulli, Poisson, log_factorial
from likelier.distributions.parts import NEVER, select, short_of_zero
from likelier.kernels.grouped import add_sparse_scores, by_term


class Law:
    """Averages are statistics × groups × columns, and the first statistic is the value itself."""

    rule = "a count cannot be negative"
    n_statistics = 1
    sparse = True
    joint = False
    """Whether the columns are one outcome, in which a missing cell counts for nothing."""

    def excludes(self, values: Array) -> Mask:
        return values < 0

    def statistics(self, X: Any) -> list[Any]:
        return [X]

    def prior(self, pooled: Array) -> tuple[Array | float, float]:
        """The sums and the rows that one unit of smoothing adds: here, one average row."""
        return pooled, 1.0

    def is_sound(self, averages: Array) -> bool:
        return True

    def distribution(self, averages: Array) -> Any:
        return Poisson(np.maximum(averages[0], NEVER))

    def natural(self, averages: Array) -> tuple[Array, Array]:
        """The coefficient of each statistic, and the log partition of each cell."""
        family = self.distribution(averages)
        return family.natural_parameters[None], family.log_partition(family.natural_parameters)

    def log_base(self, X: Any) -> Array:
        """The part of each row's log density that no parameter affects."""
        return np.zeros(X.shape[0])


@final
class PoissonLaw(Law):
    def log_base(self, X: Any) -> Array:
        return -_log_factorials(X)


@final
class MultinomialLaw(Law):
    """Counts of words, given their total. Drawn rows have a Poisson total."""

    joint = True

    def prior(self, pooled: Array) -> tuple[float, float]:
        return 1.0, 0.0

    def natural(self, averages: Array) -> tuple[Array, Array]:
        counts = np.maximum(averages, NEVER)
        counts /= counts.sum(axis=2, keepdims=True)
        return np.log(counts, out=counts), np.zeros(averages.shape[1:])

    def log_base(self, X: Any) -> Array:
        return special.gammaln(X.sum(axis=1) + 1) - _log_factorials(X)


@final
class BernoulliLaw(Law):
    """Any count above zero is a presence."""

    def statistics(self, X: Any) -> list[Any]:
        return [np.sign(X) if isinstance(X, np.ndarray) else X.sign()]

    def prior(self, pooled: Array) -> tuple[float, float]:
        return 1.0, 2.0

    def distribution(self, averages: Array) -> Any:
        return Bernoulli(np.clip(averages[0], 2.0**-52, 1 - 2.0**-52))


@final
class ExponentialLaw(Law):
    rule = "a wait cannot be negative"

    def is_sound(self, averages: Array) -> bool:
        return bool((averages > 1e-14 * averages.max(axis=1, keepdims=True)).all())

    def distribution(self, averages: Array) -> Any:
        return Exponential(1 / averages[0])


@final
class GammaLaw(Law):
    rule = "a gamma value must be above zero"
    n_statistics = 2
    sparse = False

    def excludes(self, values: Array) -> Mask:
        return values <= 0

    def statistics(self, X: Any) -> list[Any]:
        return [X, np.log(X, out=np.zeros(X.shape), where=X > 0)]

    def is_sound(self, averages: Array) -> bool:
        return bool((np.log(averages[0]) - averages[1] > 1e-10).all())

    def distribution(self, averages: Array) -> Any:
        return Gamma.from_averages(averages[0], np.log(averages[0]) - averages[1])

    def natural(self, averages: Array) -> tuple[Array, Array]:
        gamma = self.distribution(averages)
        return np.array([-gamma.rate, gamma.concentration - 1]), gamma.log_mass()


LAWS: dict[str, Law] = {
    "bernoulli": BernoulliLaw(),
    "exponential": ExponentialLaw(),
    "gamma": GammaLaw(),
    "multinomial": MultinomialLaw(),
    "poisson": PoissonLaw(),
}


def _log_factorials(X: Any) -> Array:
    if isinstance(X, np.ndarray):
        return log_factorial(X).sum(axis=1)
    logs = log_factorial(X.data)
    return scipy.sparse.csr_array((logs, X.indices, X.indptr), X.shape).sum(axis=1)


@final
@dataclass(frozen=True, eq=False)
class LawPart:
    columns: Index
    name: str
    averages: Array

    @classmethod
    def blank(cls, columns: Index, name: str) -> Self:
        return cls(columns, name, np.broadcast_to(1.0, (LAWS[name].n_statistics, 1, len(columns))))

    @property
    def law(self) -> Law:
        return LAWS[self.name]

    @property
    def n_parameters(self) -> int:
        return self.averages.size - self.law.joint * self.averages.shape[1]

    @cached_property
    def _natural(self) -> tuple[Array, Array]:
        return self.law.natural(self.averages)

    @cached_property
    def _by_column(self) -> Array:
        return by_term(self._natural[0][0])

    @cached_property
    def _total_partition(self) -> Array:
        return self._natural[1].sum(axis=1, keepdims=True)

    def _values(self, block: Block) -> tuple[Any, Array | None]:
        """With zero for a missing cell; and 1 for each observed cell, unless all count as such."""
        X = select(block.numbers, self.columns)
        if not isinstance(X, np.ndarray):
            return X, None
        X = X.astype(np.float64, copy=False)
        if block.complete:
            return X, None
        seen = ~np.isnan(X)
        return np.where(seen, X, 0.0), None if self.law.joint else seen.astype(float)

    def check(self, block: Block, names: tuple[str, ...]) -> None:
        X, law = select(block.numbers, self.columns), self.law
        dense = isinstance(X, np.ndarray)
        if (bad := law.excludes(X if dense else X.data)).any():
            j = int(bad.any(axis=0).argmax() if dense else X.indices[bad.argmax()])
            values = X[:, j] if dense else X[:, [j]].toarray()[:, 0]
            problem = (
                f"its distribution is {self.name}, and {law.rule}. Correct it, or choose another "
                "in distributions=."
            )
            block.refuse(law.excludes(values), values, names[self.columns[j]], problem)

    def log_base(self, block: Block) -> Array:
        return self.law.log_base(self._values(block)[0])

    def add_log_density(self, block: Block, scores: Array) -> None:
        (X, seen), (eta, log_partition) = self._values(block), self._natural
        for statistic, coefficients in zip(self.law.statistics(X), eta):
            if isinstance(S := statistic, np.ndarray):
                scores += coefficients @ S.T
            else:
                add_sparse_scores(S.indptr, S.indices, S.data, self._by_column, scores)
        scores -= self._total_partition if seen is None else log_partition @ seen.T

    def summarize(self, block: Block, members: Memberships) -> tuple[Array, tuple[Array, ...]]:
        """The weight of the observed cells, and the sums of each statistic."""
        X, seen = self._values(block)
        weight = members.weight[:, None] if seen is None else members.total(seen)
        return weight, tuple(map(members.total, self.law.statistics(X)))

    def solve(self, summary: tuple[Array, tuple[Array, ...]], smoothing: float) -> Self | None:
        weight, sums = summary[0], np.array(summary[1])
        pooled = sums.sum(axis=1, keepdims=True) / np.maximum(weight.sum(axis=0), NEVER)
        added, rows = self.law.prior(pooled)
        sums += smoothing * added
        weight = weight + smoothing * rows
        sums /= np.maximum(weight, NEVER)
        return self._holding(sums if weight.all() else np.where(weight > 0, sums, pooled))

    def _holding(self, averages: Array) -> Self | None:
        return replace(self, averages=averages) if self.law.is_sound(averages) else None

    def expected_log_density(self, summary: tuple[Array, tuple[Array, ...]]) -> float:
        (weight, sums), (eta, log_partition) = summary, self._natural
        fit = sum((total * coefficients).sum() for total, coefficients in zip(sums, eta))
        return float(fit - (weight * log_partition).sum())

    @cached_property
    def _unit(self) -> Array:
        unit = np.ones_like(self.averages[:, :1])
        unit[0] = np.maximum(self.averages[0].mean(axis=0), NEVER**0.5)
        return unit

    def coordinates(self, anchor: Self) -> Array:
        return (self.averages / anchor._unit).ravel()

    def at(self, coordinates: Array, near: Self, weights: Array) -> Self | None:
        averages = coordinates.reshape(self.averages.shape) * self._unit
        averages[0] = short_of_zero(averages[0], near.averages[0])
        if isinstance(self.law, BernoulliLaw):
            averages = 1 - short_of_zero(1 - averages, 1 - near.averages)
        return self._holding(averages)

    def take(self, groups: Index) -> Self:
        return replace(self, averages=self.averages[:, groups])

    def draw(self, rng: np.random.Generator, groups: Index, numbers: Array, codes: Index) -> None:
        each_row = self.law.distribution(self.averages[:, groups])
        numbers[:, self.columns] = each_row.draw(rng, (len(groups), len(self.columns)))

    def expect(self, block: Block, shares: Array, numbers: Array, codes: Index) -> None:
        numbers[:, self.columns] = shares.T @ self.averages[0]
