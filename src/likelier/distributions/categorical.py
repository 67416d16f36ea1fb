"""Distributions over classes: of one label, and of the counts of many."""

from dataclasses import dataclass
from typing import Self, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from likelier.arrays import Array, Index
from likelier.data.cells import MISSING, as_labels, to_cells
from likelier.data.names import Matcher
from likelier.distributions.base import Reals
from likelier.distributions.counts import log_factorial
from likelier.distributions.exponential import ExponentialFamily
from likelier.distributions.observed import Observed, require_rows, row_weights
from likelier.errors import DataError, listing
from likelier.inputs import Seed


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Shares(ExponentialFamily):
    log_probs: Array
    """One entry a class along the last axis, and before it any axes of rows."""

    def __init__(self, probs: ArrayLike | None, log_probs: ArrayLike | None) -> None:
        if (probs is None) == (log_probs is None):
            raise TypeError("Give either probs or log_probs.")
        if log_probs is None:
            probs = np.atleast_1d(np.asarray(probs, dtype=float))
            total = probs.sum(axis=-1, keepdims=True)
            if not ((probs >= 0).all() and np.allclose(total, 1, rtol=0, atol=1e-6)):
                raise ValueError("probs must be zero or more, and sum to 1 along the last axis.")
            log_probs = special.xlogy(1, probs / total)
        object.__setattr__(self, "log_probs", np.asarray(log_probs))

    @property
    def probs(self) -> Array:
        return np.exp(self.log_probs)

    @property
    def natural_parameters(self) -> Array:
        """The log probabilities. Adding a constant to them all gives the same distribution."""
        return self.log_probs


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Categorical(Shares):
    """One of some `classes`, which default to 0, 1, 2 and so on.

    Examples
    --------
    >>> Categorical.fit(["a", "b", "b", "b"])
    Categorical(probs=array([0.25, 0.75]), classes=array(['a', 'b'], dtype='<U1'))
    """

    classes: NDArray[np.generic]

    def __init__(
        self,
        probs: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        *,
        log_probs: ArrayLike | None = None,
    ) -> None:
        Shares.__init__(self, probs, log_probs)
        object.__setattr__(self, "classes", named_classes(classes, self.log_probs.shape[-1]))

    def __repr__(self) -> str:
        return f"Categorical(probs={self.probs!r}, classes={self.classes!r})"

    @classmethod
    def fit(
        cls,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        classes: ArrayLike | None = None,
    ) -> Self:
        """The share of each label. `classes` defaults to those that occur, sorted."""
        counts, classes = count_labels(y, sample_weight, classes)
        require_rows(counts.sum())
        return cls(counts / counts.sum(), classes)

    @classmethod
    def from_natural(cls, eta: ArrayLike, classes: ArrayLike | None = None) -> Self:
        return cls(classes=classes, log_probs=special.log_softmax(eta, axis=-1))

    @staticmethod
    def log_partition(eta: ArrayLike) -> Array:
        return special.logsumexp(eta, axis=-1)

    def sufficient_statistics(self, y: ArrayLike) -> Array:
        """Each class's indicator."""
        return (_places(y, self.classes)[..., None] == np.arange(len(self.classes))).astype(float)

    def mean(self) -> Array:
        """The mean of each class's indicator."""
        return self.probs

    def var(self) -> Array:
        return self.probs * -np.expm1(self.log_probs)

    def log_prob(self, y: ArrayLike) -> Array:
        shape = np.broadcast_shapes(np.shape(y), self.log_probs.shape[:-1])
        codes = np.broadcast_to(_places(y, self.classes), shape)
        table = np.broadcast_to(self.log_probs, (*shape, len(self.classes)))
        return np.take_along_axis(table, codes[..., None], axis=-1)[..., 0][()]

    def sample(self, n: int = 1, random_state: Seed = None) -> NDArray[np.generic]:
        """`n` labels along a new first axis."""
        uniform = np.random.default_rng(random_state).random((n, *self.log_probs.shape[:-1], 1))
        return self.classes[(uniform >= self.probs.cumsum(axis=-1)[..., :-1]).sum(axis=-1)]


@final
@dataclass(frozen=True, eq=False, init=False, repr=False)
class Multinomial(Shares):
    """How many of some `trials` fall in each class.

    Examples
    --------
    >>> Multinomial.fit([[3, 1], [3, 1]]).mean()
    array([3., 1.])
    """

    trials: Reals

    def __init__(
        self, trials: Reals, probs: ArrayLike | None = None, *, log_probs: ArrayLike | None = None
    ) -> None:
        Shares.__init__(self, probs, log_probs)
        if np.any(np.less(trials, 0)):
            raise ValueError("trials cannot be negative.")
        object.__setattr__(self, "trials", np.asarray(trials, dtype=float)[()])

    def __repr__(self) -> str:
        return f"Multinomial(trials={self.trials}, probs={self.probs!r})"

    @classmethod
    def fit(cls, counts: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """From rows × classes. Where the rows' totals differ, `trials` has one for each row."""
        observed = observed_counts(counts, sample_weight)
        totals, trials = observed.total(), observed.values.sum(axis=1)[observed.weights[:, 0] > 0]
        require_rows(totals.sum())
        each = trials[0] if (trials == trials[0]).all() else np.sum(counts, axis=-1)
        return cls(each, totals / totals.sum())

    @classmethod
    def from_natural(cls, eta: ArrayLike, trials: Reals) -> Self:
        return cls(trials, log_probs=special.log_softmax(eta, axis=-1))

    def log_partition(self, eta: ArrayLike) -> Array:
        return self.trials * Categorical.log_partition(eta)

    @staticmethod
    def log_base_measure(y: ArrayLike) -> Array:
        y = np.asarray(y, dtype=float)
        return log_factorial(y.sum(axis=-1)) - log_factorial(y).sum(axis=-1)

    def mean(self) -> Array:
        return np.expand_dims(self.trials, -1) * self.probs

    def var(self) -> Array:
        return self.mean() * -np.expm1(self.log_probs)

    def log_prob(self, y: ArrayLike) -> Array:
        y = np.asarray(y, dtype=float)
        outside = (y < 0).any(axis=-1) | (np.abs(y.sum(axis=-1) - self.trials) > 1e-9 * self.trials)
        chance = (y * np.where(y > 0, self.log_probs, 0.0)).sum(axis=-1)
        return np.where(outside, -np.inf, self.log_base_measure(np.abs(y)) + chance)[()]

    def sample(self, n: int = 1, random_state: Seed = None) -> Index:
        """`n` rows of counts along a new first axis."""
        trials, shape = np.rint(self.trials).astype(np.int64), (n, *self.mean().shape[:-1])
        return np.random.default_rng(random_state).multinomial(trials, self.probs, shape)


def named_classes(classes: ArrayLike | None, count: int) -> NDArray[np.generic]:
    classes = np.arange(count) if classes is None else np.asarray(classes)
    if classes.shape != (count,):
        raise ValueError(f"There are {count} classes, but {classes.size} names for them.")
    return classes


def count_labels(
    y: ArrayLike, sample_weight: ArrayLike | None, classes: ArrayLike | None
) -> tuple[Array, NDArray[np.generic]]:
    """Each class's weight, and the classes. Missing labels are left out."""
    labels = [y] if np.isscalar(y) else y
    if np.ndim(y) > 1:
        raise DataError(f"Give one label a row, not the shape {np.shape(y)}.")
    codes, levels = as_labels(to_cells(labels, "y")) if np.size(y) else (np.empty(0, np.intp), [])
    w = row_weights(sample_weight, len(codes))
    weights = np.bincount(codes[codes != MISSING], w[codes != MISSING], len(levels))
    seen = {level: weight for level, weight in zip(levels, weights) if weight}
    classes = np.asarray(sorted(seen) if classes is None else classes)
    totals = np.bincount(_places(list(seen), classes), list(seen.values()), len(classes))
    return totals.astype(float), classes


def observed_counts(counts: ArrayLike, sample_weight: ArrayLike | None) -> Observed:
    """Rows × classes. A row with a missing count is left out whole."""
    observed = Observed.of(np.atleast_2d(counts), sample_weight).unsigned("a count")
    return Observed(observed.values, observed.weights.min(axis=1, keepdims=True))


def _places(y: ArrayLike, classes: NDArray[np.generic]) -> Index:
    labels, back = np.unique(np.asarray(y), return_inverse=True)
    places = list(map(Matcher(classes.tolist()).find, labels.tolist()))
    if None in places:
        strange = labels.tolist()[places.index(None)]
        raise DataError(f"{strange!r} is not among the classes {listing(classes.tolist())}.")
    return np.array(places, dtype=np.intp)[back].reshape(np.shape(y))
