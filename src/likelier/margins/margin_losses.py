"""Losses of the margin, y × score with y = ±1, and their minima under a penalty of |w|² / 2."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, final

import numpy as np
from scipy.special import expit

from likelier.arrays import Array, Index
from likelier.engine.local import LocalSource
from likelier.linear.conclusion import estimate
from likelier.linear.coordinates import Coordinates
from likelier.linear.driver import solve
from likelier.linear.lbfgs import lbfgs
from likelier.linear.least_squares import NOTABLE_INFLATION
from likelier.linear.objective import Objective, RowLoss
from likelier.linear.penalty import Penalty
from likelier.linear.problem import FitOptions
from likelier.linear.scales import WEAK_SCALE
from likelier.linear.training_design import TrainingDesign
from likelier.margins.planes import Planes, signs_of
from likelier.optimize.arrowhead import in_full
from likelier.optimize.curvature import MOST_DENSE, factorise
from likelier.optimize.newton import Solution, Status, newton, settled
from likelier.outcomes.outcome import Derivatives, Information, Likelihood
from likelier.outcomes.real import GaussianOutcome
from likelier.outcomes.target import TargetSummary
from likelier.terms.design import Design

# The sigmoid's starts race on this many rows, which is enough to rank their minima.
_PILOT_ROWS = 8192
# As shares of the greatest loss: when a start stops, and when two tie, so that the first wins.
_START_TOLERANCE, _TIE = 1e-7, 1e-6
# An axis with less than this share of the largest variance is rounding error.
_FLAT = 1e-9


class Plane(NamedTuple):
    """One output's fit."""

    coef: Array
    history: list[float]
    """The objective after each step."""
    converged: bool
    gap: float = np.nan


@dataclass(frozen=True)
class MarginLoss(Likelihood):
    """The loss of one class against the rest, in the form that solvers take for a likelihood."""

    positive: int

    @property
    def canonical(self) -> bool:
        """Whether it is convex."""
        return True

    def of_margins(self, margins: Array, information: Information) -> tuple[Array, Array, Array]:
        """The loss and two derivatives."""
        raise NotImplementedError

    def derivatives(self, y: Array, eta: Array, information: Information) -> Derivatives:
        signs = (y == self.positive) * 2.0 - 1
        loss, slope, second = self.of_margins(signs * eta[0], information)
        first = loss, (signs * slope)[None]
        if information is Information.NONE:
            return Derivatives(*first)
        return Derivatives(*first, second[None])


@final
class Squared(MarginLoss):
    def of_margins(self, margins: Array, information: Information) -> tuple[Array, Array, Array]:
        return (margins - 1) ** 2 / 2, margins - 1, np.ones_like(margins)


@final
class Sigmoid(MarginLoss):
    """A smooth count of errors, which a far row cannot raise by more than 1."""

    canonical = False

    def of_margins(self, margins: Array, information: Information) -> tuple[Array, Array, Array]:
        loss = expit(-margins)
        slope = loss * (loss - 1)
        # In place of an expected curvature, a positive one of the same size.
        second = slope * (2 * loss - 1) if information is Information.OBSERVED else -slope / 3
        return loss, slope, second


@dataclass(frozen=True, eq=False)
class Minimiser:
    """|w|² / 2 + C × the total loss, over the columns that have a rate. The intercept is free."""

    planes: Planes
    C: float

    @cached_property
    def columns(self) -> Index:
        return np.flatnonzero(self.planes.rates)

    @property
    def wide(self) -> bool:
        return len(self.columns) > MOST_DENSE

    @cached_property
    def ridge(self) -> Array:
        return (self.columns > 0) / self.planes.rates[self.columns]

    def total(self, loss: Likelihood) -> RowLoss:
        planes = self.planes
        return RowLoss(
            planes.designs, loss, Coordinates(1, len(planes.rates), self.columns), self.C
        )

    def descend(self, problem: RowLoss, point: Array, tolerance: float, max_iter: int) -> Solution:
        """Until a step would gain no more than `tolerance`."""
        ridge = self.ridge
        penalty = Penalty(ridge, np.zeros_like(ridge))
        if self.wide:
            return lbfgs(problem, penalty, point, tolerance=lambda _: tolerance, max_iter=max_iter)

        def stop(at: Array, step: Array, decrement: float, _: float) -> Status | None:
            return settled(at, step, decrement, tolerance)

        # The line search accepts a rise of many tolerances, so only `stop` is given the tolerance.
        return newton(
            Objective(problem, penalty),
            point,
            tolerance=lambda _: 0.0,
            max_iter=max_iter,
            stop=stop,
        )


def _as_plane(problem: RowLoss, found: Solution) -> Plane:
    coef = problem.coordinates.coef(found.point)[0]
    return Plane(coef, found.history, found.status is Status.CONVERGED)


def fit_squared(planes: Planes, tol: float, max_iter: int) -> list[Plane]:
    """Least squares on targets of ±1. As in a regression, a weak prior steps in where it must."""
    positives = [planes.positive_class(output) for output in range(planes.outputs)]
    minimiser, terms = Minimiser(planes, WEAK_SCALE**2), planes.terms
    if minimiser.wide:
        start, enough = np.zeros(len(minimiser.columns)), tol * minimiser.C * planes.weight
        problems = [minimiser.total(Squared(positive)) for positive in positives]
        return [_as_plane(p, minimiser.descend(p, start, enough, max_iter)) for p in problems]
    first = planes.designs.derive(
        lambda d: replace(d, roles=d.roles | {"y": signs_of(d, positives[0])})
    )
    rows = TrainingDesign(first, terms, first.reduce(TargetSummary.of))
    solved = solve(rows, GaussianOutcome(), FitOptions("auto", 1.0, 1e-14, 200))
    (mode, _, deviance), (problem, found, _) = estimate(solved), solved
    coordinates, squares = problem.coordinates, np.array([deviance])
    points = np.zeros((len(positives), coordinates.size))
    points[0], intercepts = found.point, mode.mean[0] - coordinates.coef(found.point)[0]

    def residuals(coef: Array, design: Design) -> tuple[Array, Array]:
        misses = 2.0 * (design.target == np.array(positives)[:, None])
        misses -= design.scores(coef + np.eye(1, design.width))
        weighted = design.weighted(misses)
        return np.einsum("ki,ki->k", weighted, misses), design.project(weighted)

    # The other classes share the first's factorisation. One step solves, and one more may refine.
    is_exact = problem.penalty.is_flat and problem.identified.inflation < NOTABLE_INFLATION
    for _ in range((2 - is_exact) * (len(positives) > 1)):
        assert found.last.hessian is not None
        coef = coordinates.coef(points)[:, 0] + intercepts
        squares, products = planes.designs.reduce(partial(residuals, coef))
        slopes = coordinates.of_columns(products) - list(map(problem.penalty.gradient, points))
        points += (steps := factorise(found.last.hessian).solve(slopes.T).T)
        squares = np.maximum(squares - np.vecdot(steps, slopes), 0)
    coef = coordinates.coef(points)[:, 0] + intercepts
    return [Plane(each, [float(total)], True) for each, total in zip(coef, squares)]


def fit_sigmoid(
    minimiser: Minimiser, positive: int, starts: int, tol: float, max_iter: int
) -> Plane:
    """The best of some local minima. On a large table, the starts race on a sample."""
    planes, problem = minimiser.planes, minimiser.total(Sigmoid(positive))
    pilot, whole = problem, minimiser.C * planes.weight
    size = max(_PILOT_ROWS, 20 * len(minimiser.columns))
    if sample := planes.designs.subsample(size):
        pilot = replace(problem, designs=LocalSource.of(sample), scale=whole / sample.weight.sum())
    points = _starts(minimiser, replace(pilot, likelihood=Squared(positive)), starts)
    tried = [
        minimiser.descend(pilot, point, _START_TOLERANCE * whole, max_iter) for point in points
    ]
    least = min(found.history[-1] for found in tried)
    best = next(found for found in tried if found.history[-1] <= least + _TIE * whole)
    return _as_plane(problem, minimiser.descend(problem, best.point, tol * whole, max_iter))


def _starts(minimiser: Minimiser, squares: RowLoss, count: int) -> list[Array]:
    """Zero, and steep planes both ways along the least-squares normal and principal axes.

    Outliers can reverse the least-squares plane. No start depends on row order or on chance.
    """
    zero = np.zeros(len(minimiser.columns))
    found = minimiser.descend(squares, zero, _TIE * minimiser.C * minimiser.planes.weight, 30)
    directions = [found.point]
    if found.last.hessian is not None:
        size = np.sqrt(minimiser.planes.rates[minimiser.columns]) * (minimiser.columns > 0)
        gram = in_full(found.last.hessian) / (minimiser.C * minimiser.planes.weight)
        # Coded columns are not centred, so the intercept must keep the plane through the mean.
        mean = gram[0] * (minimiser.columns[0] == 0)
        spreads, axes = np.linalg.eigh((gram - np.outer(mean, mean)) * np.outer(size, size))
        for spread, axis in zip(spreads[::-1][: count // 2], axes.T[::-1] * size):
            if spread > _FLAT * spreads[-1]:
                axis[0] -= axis @ mean
                directions.append(
                    axis / np.sqrt(spread) * (1 if axis @ gram @ found.point >= 0 else -1)
                )
    return [zero, *(sharp * direction for direction in directions for sharp in (6, -6))][:count]
