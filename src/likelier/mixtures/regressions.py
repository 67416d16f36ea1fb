"""A mixture of GLMs, as a model for EM: the M step is a weighted GLM fit for each component."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.moments import diagonals
from likelier.engine.local import LocalSource
from likelier.engine.source import Source
from likelier.groups import em
from likelier.linear.coordinates import Coordinates, DesignSums
from likelier.linear.objective import add_up
from likelier.mixtures.mixing import e_step, solved_weights, weights_at
from likelier.mixtures.partitions import View, standardized
from likelier.mixtures.pilot import PilotSample
from likelier.mixtures.race import OneByOne
from likelier.optimize.curvature import factorise
from likelier.optimize.newton import Quadratic, Status, newton
from likelier.optimize.triangles import invert
from likelier.outcomes.family import Family
from likelier.outcomes.outcome import Information
from likelier.outcomes.target import ScoredRows
from likelier.terms.design import Design

_PRIOR_ROWS = 3
"""The weight of the prior on a dispersion, as for the variance of one normal column."""
_START_SHARE = 1e-3
"""Each group of a start gets this much of every row, so that its coefficients stay finite."""


@dataclass(frozen=True, eq=False)
class Regressions:
    family: Family
    weights: Array
    coef: Array
    """Components × columns of the design."""
    spread: Array
    """Each component's dispersion, or one over its family's shape."""

    def family_of(self, k: int) -> Family:
        if not self.family.shape:
            return self.family
        shape = 1 / self.spread[k] if self.spread[k] else np.inf
        return self.family.with_shape(**dict.fromkeys(self.family.shape, shape))

    @property
    def dispersion(self) -> Array:
        return self.spread if self.family.has_dispersion else np.ones(len(self.weights))

    def scores(self, design: Design) -> Array:
        """Components × rows. A mean that underflows is still a mean, and is held above zero."""
        return self.family.link.above_underflow(design.offset_scores(self.coef))

    def log_joint(self, design: Design) -> Array:
        """Components × rows. A component with no valid mean for a row cannot have made it."""
        scores, y = self.scores(design), design.target
        precision = design.fit_weight / design.weight if "fit_weight" in design.roles else 1.0
        valid = self.family.allows(scores[None])
        eta = scores if (whole := valid.all()) else np.where(valid, scores, self.harmless_score)
        for k, (weight, dispersion) in enumerate(zip(np.log(self.weights), self.dispersion)):
            scores[k] = weight + self.family_of(k).log_prob(y, eta[k, None], dispersion / precision)
        return scores if whole else np.where(valid, scores, -np.inf)

    @property
    def harmless_score(self) -> Array:
        return self.family.link.score(np.array([0.5]))


class Statistics(NamedTuple):
    weight: Array
    sums: tuple[DesignSums, ...]
    """Each component's half deviance and its derivatives, over the whole design's columns."""
    rows: Source[Design]
    responsibilities: Callable[[Design], Array]


def _own_rows(design: Design, w: Array) -> Design:
    """The design as one component sees it."""
    weight = w * design.fit_weight / design.weight if "fit_weight" in design.roles else w
    return replace(design, roles=design.roles | {"fit_weight": weight})


def _sums(at: Regressions, design: Design, responsibilities: Array) -> tuple[DesignSums, ...]:
    eta = np.where(responsibilities > 0, at.scores(design), at.harmless_score)
    with np.errstate(all="ignore"):
        terms = (
            at.family_of(k).derivatives(design.target, eta[k, None], Information.EXPECTED)
            for k in range(len(eta))
        )
        return tuple(add_up(_own_rows(design, w), own) for w, own in zip(responsibilities, terms))


@dataclass(frozen=True, eq=False)
class RegressionMixing:
    one: Regressions
    """A single component, from which starts are fitted."""
    columns: Index
    """Those of the design that have a coefficient."""
    root: Array
    """Of their mean cross-products, which gives coefficients their units."""
    ridge: Array
    """The precision of a normal prior on each, which may be zero."""
    weight: float
    least_dispersion: float
    has_prior: bool = False
    """Whether each component has a few more rows of a set deviance, so that none can collapse."""
    name = invariance = "-"

    @property
    def _has_spread(self) -> bool:
        return self.one.family.has_dispersion or bool(self.one.family.shape)

    def n_parameters(self, k: int) -> int:
        return k * (len(self.columns) + self._has_spread + 1) - 1

    def rows_needed(self, k: int) -> int:
        return k * max(128, 32 * len(self.columns))

    def penalty(self, parameters: Regressions) -> float:
        total = (parameters.coef[:, self.columns] ** 2 @ self.ridge).sum() / 2
        if self.has_prior:
            spread, k = parameters.spread, len(parameters.spread)
            peaks = parameters.family.at_mean(np.ones(k), spread).log_prob(np.ones(k))
            total += _PRIOR_ROWS * (self._prior_deviance(k) / (2 * spread) - peaks).sum()
        return float(total)

    def _prior_deviance(self, k: int) -> float:
        """That of an equal share of the outcome's range, which spans about four deviations."""
        return float(self.one.spread[0] / (4 * k) ** 2)

    def responsibilities(self, block: Design, parameters: Regressions) -> Array:
        return e_step(parameters.log_joint(block), block.weight)[1]

    def expect(self, rows: Source[Design], parameters: Regressions) -> tuple[float, Statistics]:
        def summarize(design: Design) -> tuple[float, Array, tuple[DesignSums, ...]]:
            total, responsibilities = e_step(parameters.log_joint(design), design.weight)
            return total, responsibilities.sum(axis=1), _sums(parameters, design, responsibilities)

        total, weight, sums = rows.reduce(summarize)
        statistics = Statistics(
            weight, sums, rows, partial(self.responsibilities, parameters=parameters)
        )
        return total - self.penalty(parameters), statistics

    def solve(
        self, statistics: Statistics, parameters: Regressions, steps: int = 2
    ) -> Regressions | None:
        if (weights := solved_weights(statistics.weight)) is None:
            return None
        objective = _MStep(self, statistics, parameters)
        try:
            point = objective.minimum(steps)
        except np.linalg.LinAlgError:
            return None
        found = replace(objective.at(point), weights=weights)
        spread = self._spread(found, objective.losses(point), statistics)
        if self.one.family.has_dispersion and len(weights) == 1:
            # A curve through every row is a valid fit, so its variance gets a floor above rounding.
            spread = np.fmax(spread, max(self.least_dispersion, 1e-16 * self.one.spread[0]))
        elif self.one.family.has_dispersion and not spread.min() > self.least_dispersion:
            return None
        return replace(found, spread=spread)

    def _spread(self, found: Regressions, losses: Array, statistics: Statistics) -> Array:
        """By maximum likelihood."""
        if found.family.shape:
            return 1 / np.array([_shape(found, k, statistics) for k in range(len(losses))])
        if not found.family.has_dispersion:
            return found.spread
        rows = _PRIOR_ROWS * self.has_prior
        deviance = (2 * losses + rows * self._prior_deviance(len(losses))) / (
            statistics.weight + rows
        )
        return found.family.likeliest_dispersion(np.maximum(deviance, 1e-300))

    def gain(self, statistics: Statistics, before: Regressions, after: Regressions) -> float:
        def rise(design: Design) -> float:
            old, responsibilities = before.log_joint(design), statistics.responsibilities(design)
            rises = np.subtract(
                after.log_joint(design), old, np.zeros_like(old), where=responsibilities > 0
            )
            return float(np.vdot(responsibilities, rises))

        return statistics.rows.reduce(rise) - self.penalty(after) + self.penalty(before)

    def parameterisation(self, anchor: Regressions) -> em.Parameterisation[Regressions]:
        k, unit = len(anchor.weights), anchor.dispersion

        def flatten(at: Regressions) -> Array:
            moves = (at.coef - anchor.coef)[:, self.columns] @ self.root.T / unit[:, None] ** 0.5
            return np.concatenate([at.weights, at.spread / unit, moves], axis=None)

        def restore(place: Array, near: Regressions) -> Regressions:
            coef = anchor.coef.copy()
            coef[:, self.columns] += (
                place[2 * k :].reshape(k, -1) * unit[:, None] ** 0.5 @ self._unroot
            )
            spread = np.maximum(place[k : 2 * k] * unit, 0.05 * near.spread)
            spread = spread if self._has_spread else near.spread
            return replace(
                near, weights=weights_at(place[:k], near.weights), coef=coef, spread=spread
            )

        return em.Parameterisation(flatten, restore)

    @cached_property
    def damping(self) -> Array:
        """Curvature that keeps a step finite along terms which a component's rows hardly use."""
        return 1e-11 * self.weight * self.root.T @ self.root

    @cached_property
    def _unroot(self) -> Array:
        return invert(self.root).T

    def heat(
        self, pilot: PilotSample, labels: Sequence[Index], counts: Sequence[int]
    ) -> OneByOne[Regressions]:
        starts = list(map(partial(self.from_labels, pilot.block), labels, counts))
        return OneByOne(self, pilot.source(self.n_parameters(max(counts))), starts)

    def from_labels(self, block: Design, labels: Index, k: int) -> Regressions | None:
        own = labels == np.arange(k)[:, None]
        responsibilities = (own + _START_SHARE * (k > 1)) * block.weight
        rows, one = LocalSource.of(block, len(block)), self.one
        found: Regressions | None = replace(
            one, weights=np.ones(k) / k, coef=one.coef.repeat(k, 0), spread=one.spread.repeat(k)
        )
        # The second round recovers the digits that a long step of least squares loses.
        for _ in range(2):
            if found is not None:
                sums = _sums(found, block, responsibilities)
                found = self.solve(
                    Statistics(responsibilities.sum(1), sums, rows, lambda _: responsibilities),
                    found,
                    30,
                )
        return found

    def is_sound(self, parameters: Regressions, rows: Array | None = None) -> bool:
        """A curve can pass through a few rows by chance."""
        needed = (len(self.columns) + 1) * (1 + self.one.family.has_dispersion) - 0.5
        rows = parameters.weights * self.weight if rows is None else rows
        return bool(len(rows) == 1 or self.has_prior or rows.min() >= needed)

    def _residuals(self, one: Regressions, design: Design) -> Array:
        """Pearson's, as one column."""
        eta = one.scores(design)
        with np.errstate(all="ignore"):
            terms = one.family_of(0).derivatives(design.target, eta, Information.EXPECTED)
            return np.nan_to_num(-terms.first / np.sqrt(terms.second), posinf=0, neginf=0).T

    def _overall(self, block: Design) -> Regressions:
        return self.from_labels(block, np.zeros(len(block), np.int32), 1) or self.one

    def outlyingness(self, sample: Design) -> Callable[[Design], Array]:
        one = self._overall(sample)
        return lambda design: self._residuals(one, design)[:, 0] ** 2 * design.weight

    def views(self, block: Design) -> tuple[list[View], list[View]]:
        """Lines may lie apart, run side by side, or cross."""
        residuals, w = self._residuals(self._overall(block), block), block.weight
        X = standardized(block.matrix()[:, self.columns], w)
        tables = np.hstack([X, 2 * residuals]), residuals, np.hstack([residuals, residuals * X])
        return [View(table, X[:, :0], w, standardized) for table in tables], []

    def unidentified(self, statistics: Statistics, prior: Array) -> Mask:
        """The coefficients of which, in some component, the rows say far less than a weak prior."""
        hessians = np.array(
            [each.hessian[0] for each in statistics.sums if each.hessian is not None]
        )
        hessians = hessians[:, self.columns[:, None], self.columns] + np.diag(1e-6 * prior + 1e-12)
        variances = np.einsum("kii->ki", np.linalg.inv(hessians))
        return ~(np.abs(variances).max(axis=0) * prior < 100)


def _shape(found: Regressions, k: int, statistics: Statistics) -> float:
    def scored(design: Design) -> ScoredRows:
        own = _own_rows(design, statistics.responsibilities(design)[k])
        eta = np.where(own.fit_weight > 0, found.scores(own)[k], found.harmless_score)
        return ScoredRows.of(own, eta[None])

    (shape,) = found.family_of(k).refitted(statistics.rows.derive(scored))[0].shape.values()
    return shape


class _MStep:
    """What the M step minimises over all components' coefficients, at fixed memberships."""

    lasso = None

    def __init__(self, model: RegressionMixing, statistics: Statistics, start: Regressions) -> None:
        self._model, self._statistics, self._start = model, statistics, start
        self._own = Coordinates(1, start.coef.shape[1], model.columns)
        self._expand(start.coef[:, model.columns], statistics.sums)

    def _expand(self, coef: Array, sums: tuple[DesignSums, ...]) -> None:
        losses, gradients, hessians = zip(*map(self._own.quadratic, sums))
        self._coef, self._losses = coef, np.array(losses)
        self._gradients, self._hessians = np.vstack(gradients), np.array(hessians)

    def at(self, point: Array) -> Regressions:
        return replace(self._start, coef=self._own.coef(point.reshape(self._coef.shape))[:, 0])

    def _slopes(self, point: Array) -> tuple[Array, Array]:
        step = point.reshape(self._coef.shape) - self._coef
        return step, self._gradients + (self._hessians @ step[:, :, None])[:, :, 0]

    def losses(self, point: Array) -> Array:
        """Each component's, by the expansion about the last pass, and no less than its rounding."""
        step, slopes = self._slopes(point)
        losses = self._losses + np.vecdot(step, self._gradients + slopes) / 2
        return np.maximum(losses, 1e-15 * self._losses)

    def minimum(self, steps: int) -> Array:
        """As near as so many of Newton's steps come. Least squares needs only one."""
        start = self._coef.ravel()
        if not self._start.family.is_least_squares:
            return newton(
                self, start, tolerance=lambda _: 0.0, max_iter=steps, stop=self._verdict
            ).point
        gradients, hessians = self._derivatives(start)
        solved = [factorise(each).solve(own) for each, own in zip(hessians, gradients)]
        return start - np.concatenate(solved)

    def _verdict(self, point: Array, step: Array, gain: float, tolerance: float) -> Status | None:
        """A short step needs no pass to confirm it."""
        moves = step.reshape(self._coef.shape) @ self._model.root.T
        short = gain <= 1e-4 * min(self._model.weight, 100) and np.abs(moves).max() < 0.1
        return Status.CONVERGED if short else None

    def _derivatives(self, point: Array) -> tuple[Array, Array]:
        """Each component's gradient and Hessian."""
        scale, ridge = 1 / self._start.dispersion[:, None], self._model.ridge
        hessians = self._hessians + self._model.damping
        hessians *= scale[:, None]
        diagonals(hessians)[:] += ridge
        return self._slopes(point)[1] * scale + ridge * point.reshape(self._coef.shape), hessians

    def __call__(self, point: Array, hessian: bool) -> Quadratic:
        coef, ridge = point.reshape(self._coef.shape), self._model.ridge
        if not np.array_equal(coef, self._coef):
            at, responsibilities = self.at(point), self._statistics.responsibilities
            self._expand(
                coef, self._statistics.rows.reduce(lambda d: _sums(at, d, responsibilities(d)))
            )
        k, p, (gradients, hessians) = len(coef), len(ridge), self._derivatives(point)
        whole, own = np.zeros((k, p, k, p)), np.arange(k)
        whole[own, :, own] = hessians
        loss = self.losses(point) @ (1 / self._start.dispersion) + (coef**2 @ ridge).sum() / 2
        return Quadratic(float(loss), gradients.ravel(), whole.reshape(k * p, k * p))
