"""What a solver and an estimator may ask of a target's distribution.

Scores, `eta`, are outputs × rows: one linear score for each parameter that has terms.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from enum import Enum
from functools import cache
from itertools import product
from typing import NamedTuple, Protocol, Self

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.block import Observations
from likelier.distributions.base import Distribution
from likelier.engine.source import Source
from likelier.outcomes.belief import ScoreBelief
from likelier.outcomes.margins import Margins, Rivals
from likelier.outcomes.predictive import ScoreMixture
from likelier.outcomes.target import (
    FitSums,
    Noise,
    NullModel,
    Observed,
    Range,
    ScoredRows,
    TargetSummary,
)

_STEP = 1e-3
"""For differences of fourth order, whose error is then about 1e-10."""


class Information(Enum):
    """Which second derivatives are wanted."""

    NONE = "none"
    OBSERVED = "observed"
    EXPECTED = "expected"
    """Or some stand-in that, like it, is never negative."""


class Derivatives(NamedTuple):
    """Each row's loss, and its derivatives in the scores."""

    loss: Array
    """(rows,): half the deviance, and not finite where the score is outside the model."""
    first: Array
    """(outputs, rows)"""
    second: Array = np.empty((0, 0))
    """(pairs, rows), for the pairs of outputs that `output_pairs` lists. Empty unless asked for."""


@cache
def output_pairs(outputs: int) -> tuple[Index, Index]:
    first, second = np.triu_indices(outputs)
    return first, second


class Natural(NamedTuple):
    name: str
    value: float
    slope: float
    """The size of its derivative in the score, which turns the score's error into its own."""


class ScoreSpread(Protocol):
    """How rows' scores vary about given ones, for want of some of their cells."""

    @property
    def shift(self) -> Array:
        """Their mean, less the given scores."""

    def log_average(self, function: Callable[[Array], Array], eta: Array) -> Array:
        """The log of the mean of something, whose log `function` gives from the scores."""


class Likelihood(ABC):
    """A loss for each row, as a function of its scores: all that a minimiser needs."""

    @property
    def outputs(self) -> int:
        return 1

    @property
    def canonical(self) -> bool:
        """Whether the observed information is the expected one, so that the loss is convex."""
        return False

    def has_terms(self) -> Mask:
        """Which outputs have the model's terms. The others have an intercept alone."""
        return np.ones(self.outputs, bool)

    @abstractmethod
    def derivatives(self, y: Array, eta: Array, information: Information) -> Derivatives: ...

    def mean_derivatives(self, y: Array, scores: Array, weights: Array) -> Derivatives:
        """With the expected information, and averaged over `scores`: outputs × nodes × rows."""
        flat, shape = scores.reshape(len(scores), -1), (-1, *scores.shape[1:])
        each = self.derivatives(np.tile(y, len(weights)), flat, Information.EXPECTED)
        loss, first, second = (weights @ np.reshape(part, shape) for part in each)
        return Derivatives(loss[0], first, second)


class Outcome(Likelihood):
    """A target's distribution, given a score for each of its `parameters`.

    A subclass needs only `name`, `parameters`, `range`, `start` and `distribution`. It is then
    fitted by maximum likelihood, with derivatives by finite differences. The first parameter has
    the model's terms, and each other has an intercept.
    """

    parameters: tuple[str, ...] = ("mean",)
    has_amounts = True
    """Whether the target is a quantity, and not a class's code."""
    takes_trials = False
    reported_information = Information.OBSERVED
    """The one that standard errors come from."""

    @property
    def has_dispersion(self) -> bool:
        """Whether the variance has a factor that is estimated after the scores, as a GLM's is."""
        return False

    @property
    def is_least_squares(self) -> bool:
        return False

    @property
    def takes_exposure(self) -> bool:
        return False

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def range(self) -> Range:
        return Range(-np.inf)

    @property
    def outputs(self) -> int:
        return len(self.parameters)

    @property
    def title(self) -> str:
        return f"{self.name.replace('_', ' ')} family"

    @property
    def link_name(self) -> str | None:
        return None

    def linked(self, link: str | None) -> Self:
        """With the link that the user chose."""
        if link is not None:
            raise ValueError(f"The {self.name} family has no choice of link. Leave `link` out.")
        return self

    def with_dispersion(self) -> "Outcome":
        """With a further score, "dispersion": the log of the dispersion."""
        raise ValueError(
            f"The {self.name} family has no dispersion that a likelihood could estimate. Leave "
            '`dispersion` out or, for counts, use family="negative_binomial".'
        )

    def with_zeros(self) -> "Outcome":
        """With a last score, "zeros": the log-odds of an extra zero."""
        raise ValueError(
            f"The {self.name} family takes no `zeros`. They suit the poisson, negative_binomial, "
            "gamma, inverse_gaussian and lognormal families."
        )

    @property
    def precision_score(self) -> int | None:
        """The score from which the log of a row's precision is subtracted, if there is one.

        Otherwise a precision multiplies the row's loss.
        """
        return None

    def on_own_scale(self, parameter: str, score: float) -> "Natural":
        """A further parameter as users know it, where it is the same in every row."""
        return Natural(parameter, score, 1.0)

    # The target

    def check_roles(self, roles: Mapping[str, object]) -> None:
        if roles.get("trials") is not None and not self.takes_trials:
            raise ValueError(f"trials belong to the binomial family, not the {self.name}.")
        if roles.get("exposure") is not None and not self.takes_exposure:
            raise ValueError(
                f"An exposure needs the log or cloglog link, not the {self.title}. Use offset=."
            )

    def check_target(self, rows: Observations, column: str) -> None:
        if self.range.low > -np.inf:
            problem = f"the {self.name} family needs values {self.range}. {self._remedy}"
            rows.refuse(self.range.excludes(rows.target), rows.target, column, problem)

    @property
    def _remedy(self) -> str:
        return "Correct it, or leave it empty if it stands for a missing value."

    # Fitting

    def start(self, mean: float) -> list[float]:
        """A first guess at each score, from the target's mean."""
        raise NotImplementedError

    def null_model(self, target: TargetSummary) -> NullModel:
        return NullModel(np.array(self.start(target.mean)), least_deviance=1.0)

    def started(self, null: NullModel, rows: Source[Observed]) -> NullModel:
        """A better null model, for an outcome that needs more of the target than its summary."""
        return null

    def has_terms(self) -> Mask:
        return np.arange(self.outputs) == 0

    def derivatives(self, y: Array, eta: Array, information: Information) -> Derivatives:
        def loss(*moves: tuple[int, float]) -> Array:
            moved = eta.copy()
            for output, size in moves:
                moved[output] += size * _STEP
            return -self.distribution(moved, 1.0).log_prob(y)

        stencil = {-2: 1 / 12, -1: -8 / 12, 1: 8 / 12, 2: -1 / 12}.items()
        first = np.array([sum(c * loss((k, at)) for at, c in stencil) for k in range(len(eta))])
        found, (left, right) = Derivatives(loss(), first / _STEP), output_pairs(len(eta))
        if information is Information.NONE:
            return found
        if information is Information.EXPECTED:
            # The products of the gradients have the expected information as their mean.
            return found._replace(second=found.first[left] * found.first[right])
        second = [
            sum(a * b * loss((j, a / 2), (k, b / 2)) for a, b in product((-1, 1), repeat=2))
            for j, k in zip(left, right)
        ]
        return found._replace(second=np.array(second) / _STEP**2)

    def saturated_loss(self, y: Array) -> Array | float:
        """What a row's loss lacks of minus its log density."""
        return 0.0

    def recession_direction(self, y: Array) -> Index:
        """The output that each row would send to infinity, counted from 1.

        0 stands for a baseline of zero, which a row favours by sending its scores down, and -1
        for a row that is best served by finite scores.
        """
        return np.full(len(y), -1)

    def margins(self, y: Array) -> Margins:
        """What each row gains from, as scores run to infinity."""
        return Rivals(self.recession_direction(y))

    @property
    def receding_outputs(self) -> slice:
        """Those whose long steps suggest separation. Any other may run to a harmless boundary."""
        return slice(None)

    @property
    def separated_step(self) -> float:
        """The least that Newton's step moves the score of a row that is separated."""
        return 0.2

    def class_contrasts(self) -> Array | None:
        """Where scores are differences between classes: outputs × classes, which forms them."""
        return None

    @property
    def shape(self) -> dict[str, float]:
        """Any parameter that is estimated in turn with the coefficients, by its name."""
        return {}

    @property
    def shape_errors(self) -> dict[str, float]:
        return {}

    def with_shape(self, **shape: float) -> Self:
        """With these values of `shape`, and of their standard errors as `<name>_se`."""
        return self

    def refitted(self, rows: Source[ScoredRows]) -> tuple[Self, bool]:
        """With the `shape` that best suits these scores, and whether that moved it."""
        return self, False

    def log_likelihood(self, deviance: float, target: TargetSummary, known: float | None) -> float:
        """The total, where it follows from the deviance; otherwise NaN.

        `known` is the dispersion, if that was not estimated.
        """
        return -deviance / 2

    def residual_sums(self, rows: ScoredRows, dispersion: float) -> tuple[float, float]:
        """Pearson's chi-square and the log-likelihood, if `has_residuals`."""
        raise NotImplementedError

    def total_log_likelihood(self, summed: float, deviance: float, target: TargetSummary) -> float:
        """From the sum that `residual_sums` gave."""
        return summed

    @property
    def has_residuals(self) -> bool:
        return False

    def remarks(self) -> list[str]:
        """What a user should know of the estimates of its further parameters."""
        return []

    def misfits(self, sample: ScoredRows, spent: float) -> list[str]:
        """How these rows plainly contradict the family, each with its remedy.

        `spent` is the count of coefficients, as a share of all the rows.
        """
        return []

    @property
    def is_checked(self) -> bool:
        """Whether `misfits` could find anything, so that a sample is worth drawing."""
        return False

    def noise(self, rows: Source[Observed], fit: FitSums) -> tuple[Noise | None, float]:
        """With the log-likelihood, if that came of estimating it, and otherwise NaN."""
        if "dispersion" not in self.parameters:
            return None, np.nan
        return Noise(fit.bias, 0.0), np.nan

    def given_dispersion(self, dispersion: float) -> Self:
        """As it stands after a fit, for a family whose mean depends on its dispersion."""
        return self

    # Predicting

    @abstractmethod
    def distribution(self, eta: Array, dispersion: Array | float) -> Distribution:
        """At known scores. `dispersion` has been divided by the row's precision or trials."""

    def mean(self, eta: Array) -> Array:
        return self.distribution(eta, 1.0).mean()

    def averaged_scores(self, spread: ScoreSpread, eta: Array) -> Array:
        """The known scores under which a fit would best match rows whose scores are so spread."""
        return eta + spread.shift

    def allows(self, eta: Array, mean: Array | None = None) -> Mask:
        """Whether each row's scores describe a distribution. Give the mean, if it is known."""
        return np.isfinite(eta[0])

    def sharpness(self, eta: Array, dispersion: Array) -> Array:
        """One over the change of the first score that visibly changes the distribution."""
        here, moved = self.distribution(eta, dispersion), eta.copy()
        moved[0] += _STEP
        return np.fmax(np.abs(self.mean(moved) - here.mean()) / np.sqrt(here.var()) / _STEP, 1)

    @property
    def quadrature_reach(self) -> float:
        """How many sds of an uncertain score matter to the outcome's moments."""
        return 8.0

    def score_near(self, y: Array, dispersion: Array) -> Array:
        """The first score at which the outcome would be about `y`; NaN if that is unknown."""
        return np.full(len(y), np.nan)

    def skew(self, eta: Array, variances: Array) -> Array:
        """For each further score, its posterior mean less its mode, in halves of its variance.

        -1 keeps the mean of exp(score) at its estimate, and 1 that of exp(-score).
        """
        return np.zeros((len(eta) - 1, 1))

    def predictive(self, belief: ScoreBelief, noise: Noise | None) -> Distribution:
        """Mixed over all that is uncertain. With no `noise`, the dispersion is taken as known."""
        if noise and "dispersion" in self.parameters:
            is_dispersion = np.array([[name == "dispersion"] for name in self.parameters])
            belief = replace(belief, eta=belief.eta + is_dispersion * np.log(noise.factor))
        return ScoreMixture.of(self, belief)
