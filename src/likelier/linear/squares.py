"""Least squares needs no rows once it has a root of [Z y]'[Z y], which serves for every prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from likelier.arrays import Array, Matrix
from likelier.linear.coordinates import Coordinates
from likelier.linear.scales import Extremes, Scales
from likelier.optimize.newton import Quadratic
from likelier.optimize.triangles import any_root
from likelier.outcomes.outcome import Information
from likelier.outcomes.target import TargetSummary


@dataclass(frozen=True, eq=False)
class SquaresLoss:
    columns: Array
    target: Array
    canonical = True

    @cached_property
    def _gram(self) -> Array:
        return self.columns.T @ self.columns

    def __call__(self, point: Array, information: Information) -> Quadratic:
        miss = self.columns @ point - self.target
        hessian = None if information is Information.NONE else self._gram
        return Quadratic(0.5 * float(miss @ miss), miss @ self.columns, hessian)


@dataclass(frozen=True, eq=False)
class ReducedRows:
    root: Array
    """Its cross-products are those of the design's columns, and then of y - `shift`."""
    shift: float
    target: TargetSummary
    extremes: Extremes | None
    """Kept only while there are more terms than rows."""

    def loss(self, coordinates: Coordinates) -> SquaresLoss:
        return SquaresLoss(coordinates.of_columns(self.root[:, :-1]), self.root[:, -1])

    def scales(self, intercept: bool) -> Scales:
        ones, body = self.root[:, 0], self.root[:, :-1]
        return Scales.from_sums(ones @ body, (body**2).sum(axis=0), self.target.weight, intercept)

    def total_squares(self, intercept: bool) -> float:
        ones, y = self.root[:, 0], self.root[:, -1]
        centred = y - ones * (ones @ y / (ones @ ones)) if intercept else y
        return float(centred @ centred)


@dataclass(frozen=True, eq=False)
class QuadraticLoss:
    """A loss that is exactly its expansion about zero."""

    at_zero: Quadratic
    canonical = True

    def __call__(self, point: Array, information: Information) -> Quadratic:
        loss, gradient, hessian = self.at_zero
        assert hessian is not None
        slope = gradient + hessian @ point
        value = max(loss + float((gradient + slope) @ point) / 2, 0.0)
        return Quadratic(value, slope, None if information is Information.NONE else hessian)


@dataclass(frozen=True, eq=False)
class GramRows:
    """The same as cross-products, for a design whose root would be large or singular."""

    gram: Matrix
    products: Array
    """Of the design's columns, and last of y - `shift`, with y - `shift`."""
    shift: float
    target: TargetSummary
    extremes: Extremes | None

    def loss(self, coordinates: Coordinates) -> QuadraticLoss:
        gradient = -coordinates.gradient(self.products[None, :-1])
        hessian = coordinates.hessian(
            self.gram[None] if isinstance(self.gram, np.ndarray) else [self.gram]
        )
        return QuadraticLoss(Quadratic(self.products[-1] / 2, gradient, hessian))

    def scales(self, intercept: bool) -> Scales:
        return Scales.from_gram(self.gram, intercept)

    def total_squares(self, intercept: bool) -> float:
        return float(self.products[-1] - intercept * self.products[0] ** 2 / self.target.weight)

    @property
    def root(self) -> Array:
        gram = self.gram if isinstance(self.gram, np.ndarray) else self.gram.toarray()
        return any_root(np.block([[gram, self.products[:-1, None]], [self.products]]))


Reduced: TypeAlias = ReducedRows | GramRows
