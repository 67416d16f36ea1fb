"""Least squares needs no rows once it has a root of [Z y]'[Z y], which serves for every prior."""

from dataclasses import dataclass
from functools import cached_property

from likelier.arrays import Array
from likelier.linear.coordinates import Coordinates
from likelier.linear.scales import Extremes, Scales
from likelier.optimize.newton import Quadratic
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
