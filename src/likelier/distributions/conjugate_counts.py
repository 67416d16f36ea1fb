"""Conjugate priors for chances and rates. Their methods mean what those in `conjugate` do."""

from dataclasses import dataclass
from typing import Self, final

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from likelier.arrays import Array
from likelier.distributions.base import Distribution
from likelier.distributions.categorical import (
    Categorical,
    Multinomial,
    count_labels,
    named_classes,
    observed_counts,
)
from likelier.distributions.continuous import GammaShaped, Lomax
from likelier.distributions.counts import (
    Bernoulli,
    BetaBinomial,
    NegativeBinomial,
    log_choose,
    log_factorial,
)
from likelier.distributions.observed import Observed
from likelier.errors import DataError
from likelier.inputs import Seed

Weights = ArrayLike | None


@final
@dataclass(frozen=True, eq=False)
class Beta(Distribution):
    """A chance, as known from `a` successes and `b` failures.

    Examples
    --------
    >>> Beta(1, 1).update([1, 1, 0])
    Beta(a=3.0, b=2.0)
    """

    a: float | Array = 1.0
    b: float | Array = 1.0
    _positive = ("a", "b")

    def update(
        self, successes: ArrayLike, sample_weight: Weights = None, *, trials: ArrayLike = 1
    ) -> Self:
        seen = Observed.of(successes, sample_weight).out_of(trials)
        return type(self)(
            self.a + seen.total(), self.b + seen.total(np.subtract(trials, seen.values))
        )

    def predictive(self, trials: int | Array | None = None) -> Bernoulli | BetaBinomial:
        """The next trial, or the successes in the next `trials`."""
        if trials is None:
            return Bernoulli(log_odds=np.log(self.a) - np.log(self.b))
        return BetaBinomial(trials, self.a, self.b)

    def log_evidence(
        self, successes: ArrayLike, sample_weight: Weights = None, *, trials: ArrayLike = 1
    ) -> Array:
        after = self.update(successes, sample_weight, trials=trials)
        seen = Observed.of(successes, sample_weight)
        ways = seen.total(log_choose(np.asarray(trials), seen.values))
        return ways + special.betaln(after.a, after.b) - special.betaln(self.a, self.b)

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    def mean(self) -> Array:
        return np.divide(self.a, self.a + self.b)

    def var(self) -> Array:
        return self.mean() * self.b / ((self.a + self.b) * (self.a + self.b + 1))

    def log_prob(self, y: ArrayLike) -> Array:
        p = np.clip(y, 0.0, 1.0)
        inside = special.xlogy(self.a - 1, p) + special.xlog1py(self.b - 1, -p)
        return np.where(np.abs(y - p) > 0, -np.inf, inside - special.betaln(self.a, self.b))[()]

    def cdf(self, y: ArrayLike) -> Array:
        return special.betainc(self.a, self.b, np.clip(y, 0, 1))

    def _quantile(self, q: Array) -> Array:
        return special.betaincinv(self.a, self.b, q)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.beta(self.a, self.b, shape)


@final
@dataclass(frozen=True, eq=False)
class Dirichlet:
    """The chances of some `classes`, as known from `concentration` rows of each.

    Data is either one label a row, or a table of rows × classes that holds counts.

    Examples
    --------
    >>> Dirichlet([1, 1, 1], classes=["a", "b", "c"]).update(["a", "a"]).predictive().probs
    array([0.6, 0.2, 0.2])
    """

    concentration: Array
    classes: ArrayLike | None = None

    def __post_init__(self) -> None:
        counts = np.asarray(self.concentration, dtype=float)
        if counts.ndim != 1 or not (counts > 0).all():
            raise ValueError("concentration must hold a number above zero for each class.")
        object.__setattr__(self, "concentration", counts)
        object.__setattr__(self, "classes", named_classes(self.classes, len(counts)))

    def update(self, y: ArrayLike, sample_weight: Weights = None) -> Self:
        return type(self)(self.concentration + self._counts(y, sample_weight)[0], self.classes)

    def predictive(self) -> Categorical:
        return Categorical(self.mean(), self.classes)

    def log_evidence(self, y: ArrayLike, sample_weight: Weights = None) -> float:
        counts, ways = self._counts(y, sample_weight)
        return ways + _log_beta(self.concentration + counts) - _log_beta(self.concentration)

    def sample(self, n: int = 1, random_state: Seed = None) -> Array:
        return np.random.default_rng(random_state).dirichlet(self.concentration, n)

    def mean(self) -> Array:
        return self.concentration / self.concentration.sum()

    def var(self) -> Array:
        return self.mean() * (1 - self.mean()) / (self.concentration.sum() + 1)

    def log_prob(self, probs: ArrayLike) -> Array:
        powers = special.xlogy(self.concentration - 1, Categorical(probs).probs)
        return powers.sum(axis=-1) - _log_beta(self.concentration)

    def _counts(self, y: ArrayLike, sample_weight: Weights) -> tuple[Array, float]:
        """Each class's count, and the log of the number of orders that they might have come in."""
        if np.ndim(y) < 2:
            return count_labels(y, sample_weight, self.classes)[0], 0.0
        seen, size = observed_counts(y, sample_weight), len(self.concentration)
        if seen.values.shape[1:] != (size,):
            raise DataError(f"Give rows × {size} counts, not the shape {np.shape(y)}.")
        return seen.total(), float(seen.weights[:, 0] @ Multinomial.log_base_measure(seen.values))


def _log_beta(counts: Array) -> float:
    return float(special.gammaln(counts).sum() - special.gammaln(counts.sum()))


@final
@dataclass(frozen=True, eq=False)
class GammaPoisson(GammaShaped):
    """A gamma prior on the rate of Poisson counts: `concentration` events in `rate` of exposure.

    Examples
    --------
    >>> GammaPoisson(2, 1).update([3, 9], exposure=[1, 2])
    GammaPoisson(concentration=14.0, rate=4.0)
    """

    _positive = ("concentration", "rate")

    def update(
        self, counts: ArrayLike, sample_weight: Weights = None, *, exposure: ArrayLike = 1.0
    ) -> Self:
        seen = Observed.of(counts, sample_weight).unsigned("a count")
        seen.refusing(~np.greater(exposure, 0), "its exposure is not above zero")
        return type(self)(self.concentration + seen.total(), self.rate + seen.total(exposure))

    def predictive(self, exposure: ArrayLike = 1.0) -> NegativeBinomial:
        return NegativeBinomial(self.mean() * np.asarray(exposure), self.concentration)

    def log_evidence(
        self, counts: ArrayLike, sample_weight: Weights = None, *, exposure: ArrayLike = 1.0
    ) -> Array:
        after = self.update(counts, sample_weight, exposure=exposure)
        seen = Observed.of(counts, sample_weight)
        base = seen.total(special.xlogy(seen.values, exposure) - log_factorial(seen.values))
        return base + after.log_mass() - self.log_mass()


@final
@dataclass(frozen=True, eq=False)
class GammaExponential(GammaShaped):
    """A gamma prior on the rate of exponential waits: `concentration` that took `rate` in all."""

    _positive = ("concentration", "rate")

    def update(self, waits: ArrayLike, sample_weight: Weights = None) -> Self:
        seen = Observed.of(waits, sample_weight).unsigned("a wait")
        return type(self)(self.concentration + seen.weight, self.rate + seen.total())

    def predictive(self) -> Lomax:
        return Lomax(self.concentration, self.rate)

    def log_evidence(self, waits: ArrayLike, sample_weight: Weights = None) -> Array:
        return self.update(waits, sample_weight).log_mass() - self.log_mass()
