"""A factorised Hessian. It solves, and gives parts of its inverse, however it is held."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias, final

import numpy as np

from likelier.arrays import Array, Index
from likelier.optimize.triangles import damped_cholesky, invert, solve_with

Hessian: TypeAlias = Array

MOST_DENSE = 2_500
"""The widest matrix that is formed and factorised in full, which takes about a second."""


class Curvature(Protocol):
    @property
    def log_determinant(self) -> float: ...

    @property
    def root(self) -> Array:
        """Its rows r sum, as outer products, to the inverse."""

    @property
    def inverse(self) -> Array | None:
        """The whole of it, if that is small enough to form."""

    def solve(self, right: Array) -> Array: ...

    def inverse_blocks(self, groups: Index) -> Array:
        """The selected inverse: for each row of `groups`, the square block on those coordinates."""


@final
@dataclass(frozen=True, eq=False)
class DenseCurvature:
    factor: Array

    @cached_property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.factor.diagonal()).sum())

    @cached_property
    def root(self) -> Array:
        return invert(self.factor).T

    @cached_property
    def inverse(self) -> Array:
        return self.root.T @ self.root

    def solve(self, right: Array) -> Array:
        return solve_with(self.factor, right)

    def inverse_blocks(self, groups: Index) -> Array:
        picked = self.root.T[groups]
        return picked @ picked.transpose(0, 2, 1)


def factorise(hessian: Hessian) -> Curvature:
    return DenseCurvature(damped_cholesky(hessian))


def plus(hessian: Hessian, precision: Array) -> Hessian:
    """A `precision` with one axis is a diagonal."""
    if precision.ndim == 2:
        return hessian + precision
    total = hessian.copy()
    total.flat[:: len(total) + 1] += precision
    return total
