"""The covariance of a linear model's coefficients, at dispersion 1, and of its rows' scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from likelier.arrays import Array
from likelier.linear.coordinates import Coordinates
from likelier.optimize.curvature import Curvature
from likelier.outcomes.outcome import output_pairs
from likelier.terms.design import Design

_SCORES_AT_ONCE = 2**18
"""Up to this many, scoring every direction of the root costs less than a call's overhead."""


@dataclass(frozen=True, eq=False)
class Covariance:
    root: Array
    """directions × outputs × design columns. Independent standard normals weight the directions."""

    @classmethod
    def of(cls, curvature: Curvature, coordinates: Coordinates) -> Self:
        return cls(coordinates.coef(curvature.root))

    def mapped(self, linear: Callable[[Array], Array]) -> Self:
        """Of a linear function of the coefficients, which acts along the last axis."""
        return type(self)(linear(self.root))

    def variances(self) -> Array:
        """outputs × columns"""
        return np.einsum("rmk,rmk->mk", self.root, self.root)

    def widened(self, directions: Array) -> Self:
        return type(self)(np.concatenate([self.root, directions]))

    def matrix(self, linear: Callable[[Array], Array] = np.asarray) -> Array:
        """Of the coefficients, flattened, or of a linear function of them."""
        flat = linear(self.root).reshape(len(self.root), -1)
        return flat.T @ flat

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """count × outputs × columns, about a mean of zero."""
        return np.tensordot(rng.standard_normal((len(self.root), count)), self.root, (0, 0))

    @cached_property
    def _by_pair(self) -> Array:
        (_, outputs, width), (first, second) = self.root.shape, output_pairs(self.root.shape[1])
        blocks = self.matrix().reshape(outputs, width, outputs, width)[first, :, second]
        return (blocks + blocks.transpose(0, 2, 1)) / 2

    def of_scores(self, design: Design) -> Array:
        """rows × outputs × outputs"""
        rank, outputs, width = self.root.shape
        # The root keeps every digit, and the covariance is cheaper where there are many levels.
        mostly_dense = outputs == 1 and width < 2 * len(design.centre) + 8
        if not (mostly_dense or len(design) * outputs * rank <= _SCORES_AT_ONCE):
            return pair_matrices(design.quadratics(self._by_pair), outputs)
        spread = design.scores(self.root.reshape(-1, width))
        if outputs == 1:
            return np.einsum("ri,ri->i", spread, spread)[:, None, None]
        spread = np.ascontiguousarray(spread.T).reshape(len(design), rank, outputs)
        return spread.transpose(0, 2, 1) @ spread


def pair_matrices(pairs: Array, outputs: int) -> Array:
    """rows × outputs × outputs, from pairs × rows."""
    (first, second), matrices = output_pairs(outputs), np.empty((pairs.shape[1], outputs, outputs))
    matrices[:, first, second] = matrices[:, second, first] = pairs.T
    return matrices
