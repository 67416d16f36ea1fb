"""A prior's part in the objective. Every prior compiles to one `Penalty` on the solver's point."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from likelier.arrays import Array, Mask
from likelier.linear.variance_blocks import PenaltyBlock
from likelier.optimize.curvature import Curvature


@dataclass(frozen=True, eq=False)
class Penalty:
    """point' precision point / 2 + lasso' |point|, in units of the dispersion."""

    ridge: Array
    """The part of the precision's diagonal that is not tuned."""
    lasso: Array
    blocks: tuple[PenaltyBlock, ...] = ()
    redundant: bool = False
    """Whether only the L1 weights tell some axes apart."""
    mixing: Array | None = None
    """If the axes were preconditioned: this turns a point into the one that `ridge` applies to."""

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.zeros(size), np.zeros(size))

    @cached_property
    def diagonal(self) -> Array:
        diagonal = self.ridge.copy() if self.blocks else self.ridge
        for block in self.blocks:
            diagonal[block.indices[:, 0]] += block.diagonal
        return diagonal

    @cached_property
    def precision(self) -> Array:
        """A matrix, or just its diagonal if it has nothing else."""
        return self.diagonal if self.mixing is None else self.mixing.T * self.diagonal @ self.mixing

    @cached_property
    def proper(self) -> Mask:
        """The coordinates that have a normal prior."""
        return self.diagonal > 0

    @cached_property
    def shrinks(self) -> bool:
        return bool(self.proper.any())

    @property
    def is_flat(self) -> bool:
        return not (self.shrinks or self.lasso.any())

    @property
    def log_determinant(self) -> float:
        """Over the coordinates that are `proper`."""
        mixed = 0.0 if self.mixing is None else 2 * np.linalg.slogdet(self.mixing)[1]
        return float(np.log(self.diagonal[self.proper]).sum() + mixed)

    def gradient(self, point: Array) -> Array:
        return self.precision * point if self.precision.ndim == 1 else self.precision @ point

    def solve(self, right: Array) -> Array:
        """The prior covariance times some columns, with zeros where the prior is flat."""
        return right / np.where(self.proper, self.diagonal, np.inf)[:, None]

    def trace(self, curvature: Curvature) -> float:
        """Of the precision times a Hessian's inverse: the coefficients that the prior settles."""
        if self.mixing is not None:
            return float(np.vdot(curvature.root @ self.precision, curvature.root))
        shrunk = np.flatnonzero(self.proper)
        return float(self.diagonal[shrunk] @ curvature.inverse_blocks(shrunk[:, None]).ravel())

    def as_normal(self, dispersion: float) -> Self:
        """With each Laplace prior replaced by the normal that has its variance."""
        ridge = self.ridge + self.lasso**2 / (2 * dispersion)
        return replace(self, ridge=ridge, lasso=np.zeros_like(ridge), redundant=False)
