"""What makes a distribution an exponential family."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from likelier.arrays import Array


class ExponentialFamily(ABC):
    """p(y; η) = b(y) exp(η·T(y) − a(η)), so a′(η) is the mean of T(y), and a″(η) its covariance.

    Where η and T(y) have several entries, those lie along the last axis.
    """

    @property
    @abstractmethod
    def natural_parameters(self) -> Array:
        """η"""

    @abstractmethod
    def log_partition(self, eta: ArrayLike) -> Array:
        """a(η)"""

    def sufficient_statistics(self, y: ArrayLike) -> Array:
        """T(y)"""
        return np.asarray(y, dtype=float)

    def log_base_measure(self, y: ArrayLike) -> Array:
        """log b(y), for y within the support."""
        return np.zeros(np.shape(y))


def stacked(*entries: ArrayLike) -> Array:
    return np.stack(np.broadcast_arrays(*entries), axis=-1)


def unstacked(eta: ArrayLike) -> Array:
    return np.moveaxis(np.asarray(eta, dtype=float), -1, 0)
