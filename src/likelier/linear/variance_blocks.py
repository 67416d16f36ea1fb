"""Blocks of coordinates under a normal prior whose variances the evidence chooses."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.terms.term import RandomTerm

_LEAST_FACTOR = 0.05
"""One step may multiply or divide an sd by this. A longer one could overshoot onto a plateau."""
_WEAKEST, _STRONGEST = 1e-8, 1e16
"""In rows. A weaker prior would leave a singular fit to rounding, and a stronger one is as zero."""
_FLATTEST = 1e9
"""The ratio of a covariance's variances at which it counts as singular: a correlation of 1."""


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
    owner: RandomTerm | None = None
    is_diagonal = True

    @property
    def n_parameters(self) -> int:
        return len(self.strengths)

    @property
    def is_weakest(self) -> bool:
        return bool((self.strengths <= self.unit * _WEAKEST).all())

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
        return self.at(np.log(_sd_factors(step)))

    def at(self, parameters: Array) -> Self:
        """Given the logs of the factors by which its sds have grown."""
        strengths = self.strengths * np.exp(-2 * parameters)
        return replace(self, strengths=strengths.clip(self.unit * _WEAKEST, self.unit * _STRONGEST))

    def slope_at(self, parameters: Array, gradient: Array) -> Array:
        """In the parameters of `at`, from the `gradient` that the block there has in its own."""
        return gradient


@dataclass(frozen=True, eq=False)
class CovarianceBlock:
    """Groups of coordinates that share one covariance, as correlated slopes do.

    A step multiplies the covariance's root, whose longest axis is first, by a triangle.
    """

    indices: Index  # (groups, size)
    covariance: Array
    owner: RandomTerm
    mixing: Array
    """Turns a group's coordinates into its effects."""
    is_diagonal = False

    @property
    def n_parameters(self) -> int:
        return len(self.covariance) * (len(self.covariance) + 1) // 2

    @cached_property
    def _roots(self) -> tuple[Array, Array]:
        """Of the covariance, and its inverse."""
        variances, axes = np.linalg.eigh(self.covariance)
        sd, axes = np.sqrt(np.maximum(variances[::-1], variances[-1] / _FLATTEST)), axes[:, ::-1]
        return axes * sd, (axes / sd).T

    @cached_property
    def precision(self) -> Array:
        return self._roots[1].T @ self._roots[1]

    @property
    def diagonal(self) -> Array:
        return self.precision.diagonal()

    def derivatives(self, moments: BlockMoments) -> BlockDerivatives:
        whiten, (units, own) = self._roots[1], _triangles(len(self.covariance))
        mean = moments.mean @ whiten.T
        excess = mean.T @ mean + whiten @ moments.covariance.sum(axis=0) @ whiten.T
        excess -= len(mean) * np.eye(len(excess))
        gradient = -np.einsum("jab,ab->j", units, excess)
        second = np.diag(_rising(gradient) * own) - np.einsum(
            "jab,ac,kcb->jk", units, excess, units
        )
        pushes = -mean @ (units + units.transpose(0, 2, 1)) @ whiten
        return BlockDerivatives(gradient, second, pushes, None)

    def moved(self, step: Array) -> Self:
        own = _triangles(len(self.covariance))[1]
        return self.at(np.where(own, _sd_factors(step) - 1, step))

    def _root_at(self, parameters: Array) -> Array:
        root = self._roots[0]
        return root + root @ np.tensordot(parameters, _triangles(len(root))[0], 1)

    def at(self, parameters: Array) -> Self:
        """Given what the triangle adds to the identity."""
        root = self._root_at(parameters)
        variances, axes = np.linalg.eigh(root @ root.T)
        floored = np.maximum(variances, variances[-1] / _FLATTEST)
        return replace(self, covariance=axes * floored @ axes.T)

    def slope_at(self, parameters: Array, gradient: Array) -> Array:
        units, whiten = _triangles(len(self.covariance))[0], self.at(parameters)._roots[1]
        lower = np.tensordot(gradient, units, 1)
        of_root = whiten.T @ (lower + np.tril(lower, -1).T) @ whiten @ self._root_at(parameters)
        return np.tensordot(units, self._roots[0].T @ of_root, 2)


VarianceBlock: TypeAlias = PenaltyBlock | CovarianceBlock


@cache
def _triangles(size: int) -> tuple[Array, Mask]:
    """A matrix with a single 1 for each cell of a lower triangle, and which lie on the diagonal."""
    rows, columns = np.tril_indices(size)
    return np.eye(size)[rows, :, None] * np.eye(size)[columns, None], rows == columns


def _sd_factors(step: Array) -> Array:
    return np.maximum(1 - np.abs(step), _LEAST_FACTOR) ** -np.sign(step)


def _rising(gradient: Array) -> Array:
    """What the Hessian's diagonal gains where a step divides an sd by 1 - d, not times 1 + d."""
    return 2 * np.minimum(gradient, 0)
