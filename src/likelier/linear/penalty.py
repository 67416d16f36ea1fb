"""A prior's part in the objective. Every prior compiles to one `Penalty` on the solver's point."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.linear.variance_blocks import CovarianceBlock, VarianceBlock
from likelier.optimize.curvature import Curvature, Hessian, plus, plus_blocks


@dataclass(frozen=True, eq=False)
class Penalty:
    """point' precision point / 2 + lasso' |point|, in units of the dispersion."""

    ridge: Array
    """The part of the precision's diagonal that is not tuned."""
    lasso: Array
    blocks: tuple[VarianceBlock, ...] = ()
    redundant: bool = False
    """Whether only the L1 weights tell some axes apart."""
    mixing: Array | None = None
    """If the axes were preconditioned: this turns a point into the one that `ridge` applies to."""
    tilt: Array | None = None
    """A linear term, by which Laplace's approximation moves the coefficients that it maximises."""
    smooths: Mapping[str, Index] = field(default_factory=dict)
    """Each smooth's coordinates, straight or penalised."""

    @cached_property
    def diagonal(self) -> Array:
        diagonal = self.ridge.copy() if self.blocks else self.ridge
        for block in self.blocks:
            diagonal[block.indices] += (
                block.diagonal[:, None] if block.is_diagonal else block.diagonal
            )
        return diagonal

    @cached_property
    def _correlated(self) -> list[CovarianceBlock]:
        return [block for block in self.blocks if isinstance(block, CovarianceBlock)]

    @cached_property
    def _mixed(self) -> Array:
        assert self.mixing is not None
        return self.mixing.T * self.diagonal @ self.mixing

    @cached_property
    def proper(self) -> Mask:
        """The coordinates that have a normal prior."""
        return self.diagonal > 0

    @cached_property
    def tuned(self) -> Mask:
        tuned = np.zeros(len(self.ridge), bool)
        for block in self.blocks:
            tuned[block.indices] = True
        return tuned

    @cached_property
    def shrinks(self) -> bool:
        return bool(self.proper.any())

    @property
    def is_flat(self) -> bool:
        return not (self.shrinks or self.lasso.any())

    @property
    def log_determinant(self) -> float:
        """Over the coordinates that are `proper`."""
        total = 0.0 if self.mixing is None else 2 * np.linalg.slogdet(self.mixing)[1]
        for block in self._correlated:
            total -= len(block.indices) * (
                np.linalg.slogdet(block.covariance)[1] + np.log(block.diagonal).sum()
            )
        return float(np.log(self.diagonal[self.proper]).sum() + total)

    def added_to(self, hessian: Hessian) -> Hessian:
        hessian = plus(hessian, self.diagonal if self.mixing is None else self._mixed)
        for block in self._correlated:
            hessian = plus_blocks(hessian, block.indices, block.precision - np.diag(block.diagonal))
        return hessian

    def gradient(self, point: Array) -> Array:
        """Of the quadratic part."""
        gradient = self.diagonal * point if self.mixing is None else self._mixed @ point
        for block in self._correlated:
            gradient[block.indices] = point[block.indices] @ block.precision
        return gradient

    def value(self, point: Array) -> float:
        """Of the smooth part."""
        return float((self.gradient(point) / 2 + (0.0 if self.tilt is None else self.tilt)) @ point)

    def solve(self, right: Array) -> Array:
        """The prior covariance times some columns, with zeros where the prior is flat."""
        solution = right / np.where(self.proper, self.diagonal, np.inf)[:, None]
        for block in self._correlated:
            solution[block.indices] = block.covariance @ right[block.indices]
        return solution

    def trace(self, curvature: Curvature, among: Mask | None = None) -> float:
        """Of the precision times a Hessian's inverse: the coefficients that the prior settles."""
        if self.mixing is not None:
            return float(np.vdot(curvature.root @ self._mixed, curvature.root))
        single, total = self.proper.copy() if among is None else self.proper & among, 0.0
        for block in self._correlated:
            if single[block.indices].all():
                total += float((curvature.inverse_blocks(block.indices) * block.precision).sum())
                single[block.indices] = False
        shrunk = np.flatnonzero(single)
        return total + float(
            self.diagonal[shrunk] @ curvature.inverse_blocks(shrunk[:, None]).ravel()
        )

    def as_normal(self, dispersion: float) -> Self:
        """With each Laplace prior replaced by the normal that has its variance."""
        ridge = self.ridge + self.lasso**2 / (2 * dispersion)
        return replace(self, ridge=ridge, lasso=np.zeros_like(ridge), redundant=False)
