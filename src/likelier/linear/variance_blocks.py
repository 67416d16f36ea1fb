"""Blocks of coordinates under a normal prior whose variances the evidence chooses."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index

_LEAST_FACTOR = 0.05
"""One step may multiply or divide an sd by this. A longer one could overshoot onto a plateau."""
_WEAKEST, _STRONGEST = 1e-8, 1e16
"""In rows. A weaker prior would leave a singular fit to rounding, and a stronger one is as zero."""


class BlockMoments(NamedTuple):
    """A block's posterior, with the dispersion as its unit."""

    mean: Array  # (groups, size)
    covariance: Array  # (groups, size, size)


class BlockDerivatives(NamedTuple):
    """Of minus the log evidence, in a block's own parameters."""

    gradient: Array
    second: Array
    """The part of the Hessian that comes from how the parameters give the covariance."""
    pushes: Array
    """parameters × groups × size: the precision's derivative, times the mean."""
    diagonals: Array | None
    """parameters × groups: the precision's derivative, if that is diagonal."""


@dataclass(frozen=True, eq=False)
class PenaltyBlock:
    """Its precision is a sum of strength × matrix, on axes that make each matrix diagonal."""

    indices: Index  # (coordinates, 1)
    matrices: Array
    """strengths × coordinates: each matrix's diagonal."""
    strengths: Array
    unit: float
    """A strength that is worth about one row."""

    @property
    def n_parameters(self) -> int:
        return len(self.strengths)

    @cached_property
    def diagonal(self) -> Array:
        return self.strengths @ self.matrices

    def derivatives(self, moments: BlockMoments) -> BlockDerivatives:
        excess = moments.mean[:, 0] ** 2 + moments.covariance[:, 0, 0] - 1 / self.diagonal
        parts = self.strengths[:, None] * self.matrices
        # A strength that is as weak as it may be stays there, and so has no derivatives.
        parts[(self.strengths <= self.unit * _WEAKEST) & (parts @ excess > 0)] = 0
        gradient = -parts @ excess
        second = (
            np.diag(_rising(gradient) - 3 * gradient)
            - 4 * (parts * (excess / self.diagonal)) @ parts.T
        )
        pushes = -2 * parts[:, :, None] * moments.mean
        return BlockDerivatives(gradient, second, pushes, -2 * parts)

    def moved(self, step: Array) -> Self:
        strengths = self.strengths / _sd_factors(step) ** 2
        return replace(self, strengths=strengths.clip(self.unit * _WEAKEST, self.unit * _STRONGEST))


def _sd_factors(step: Array) -> Array:
    return np.maximum(1 - np.abs(step), _LEAST_FACTOR) ** -np.sign(step)


def _rising(gradient: Array) -> Array:
    """What the Hessian's diagonal gains where a step divides an sd by 1 - d, not times 1 + d."""
    return 2 * np.minimum(gradient, 0)
