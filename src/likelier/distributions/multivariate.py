"""Distributions of a vector, whose entries lie along the last axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, final

import numpy as np
from scipy import linalg, special

from likelier.arrays import Array
from likelier.distributions.continuous import LOG_2PI
from likelier.distributions.exponential import ExponentialFamily
from likelier.distributions.observed import observed_moments, require_rows
from likelier.errors import DataError


@dataclass(frozen=True, slots=True, eq=False)
class Root:
    """The lower Cholesky factor of a covariance."""

    lower: Array

    @classmethod
    def of(cls, matrix: Array, name: str = "covariance") -> Self:
        size = np.sqrt(np.abs(np.diag(matrix)))
        if not (np.abs(matrix - matrix.T) <= 1e-8 * np.outer(size, size)).all():
            raise ValueError(f"{name} must be a symmetric matrix of finite numbers.")
        lower, failed = linalg.lapack.dpotrf(matrix, lower=True)
        if failed:
            raise ValueError(f"{name} must be positive definite, but is not by entry {failed - 1}.")
        return cls(lower)

    @property
    def log_determinant(self) -> float:
        """Of the covariance."""
        return float(2 * np.log(np.diag(self.lower)).sum())

    def squared_length(self, gap: Array) -> Array:
        """Mahalanobis's, of each vector."""
        flat = gap.reshape(-1, len(self.lower)).T
        white = linalg.solve_triangular(self.lower, flat, lower=True, check_finite=False)
        return np.einsum("ji,ji->i", white, white).reshape(gap.shape[:-1])[()]

    def solve(self, right: Array) -> Array:
        """The covariance's inverse, times a vector or a matrix."""
        return linalg.cho_solve((self.lower, True), right)

    def draw(self, rng: np.random.Generator, n: int) -> Array:
        return rng.standard_normal((n, len(self.lower))) @ self.lower.T


def hold_vector_and_matrices(owner: Any, *matrices: str) -> None:
    """Make a frozen dataclass's `loc` a vector, and the named fields matrices of its size.

    A number or a vector stands for a diagonal matrix.
    """
    loc = np.atleast_1d(np.asarray(owner.loc, dtype=float))
    if loc.ndim != 1:
        raise ValueError(f"loc must be a vector, but its shape is {loc.shape}.")
    object.__setattr__(owner, "loc", loc)
    for name in matrices:
        matrix = np.asarray(getattr(owner, name), dtype=float)
        if matrix.shape not in ((), loc.shape, 2 * loc.shape):
            raise ValueError(f"loc has {len(loc)} entries, but {name} the shape {matrix.shape}.")
        matrix = matrix if matrix.ndim == 2 else matrix * np.eye(len(loc))
        Root.of(matrix, name)
        object.__setattr__(owner, name, matrix)


def _gap(y: Any, loc: Array) -> Array:
    y = np.asarray(y, dtype=float)
    if y.shape[-1:] != loc.shape:
        raise DataError(f"Give {len(loc)} numbers along the last axis, not the shape {y.shape}.")
    return y - loc


@final
@dataclass(frozen=True, eq=False)
class MultivariateNormal(ExponentialFamily):
    """T(y) is y and then the entries of yyᵀ, row by row.

    Examples
    --------
    >>> MultivariateNormal.fit([[0, 0], [2, 0], [0, 2], [2, 2]]).covariance
    array([[1., 0.],
           [0., 1.]])
    """

    loc: Array
    covariance: Array

    def __post_init__(self) -> None:
        hold_vector_and_matrices(self, "covariance")

    @cached_property
    def root(self) -> Root:
        return Root.of(self.covariance)

    @classmethod
    def fit(cls, X: Any, sample_weight: Any = None) -> Self:
        """The mean, and the covariance with divisor n."""
        moments = observed_moments(X, sample_weight)
        require_rows(moments.weight)
        lower, failed = linalg.lapack.dpotrf(moments.scatter, lower=True)
        flat = np.diag(lower) ** 2 <= 1e-13 * np.diag(moments.scatter)
        if failed or flat.any():
            raise DataError(
                f"Column {failed - 1 if failed else flat.argmax()} is constant, or follows exactly "
                "from the columns before it, so the likelihood has no maximum. Drop it, give more "
                "rows, or update a NormalInverseWishart prior."
            )
        return cls(moments.mean, moments.covariance)

    @classmethod
    def from_natural(cls, eta: Any) -> Self:
        eta = np.asarray(eta, dtype=float)
        size = int(np.sqrt(len(eta)))
        square = eta[size:].reshape(size, size)
        precision = Root.of(-(square + square.T), "The precision")
        return cls(precision.solve(eta[:size]), precision.solve(np.eye(size)))

    @property
    def natural_parameters(self) -> Array:
        precision = self.root.solve(np.eye(len(self.loc)))
        return np.concatenate([precision @ self.loc, -0.5 * precision.ravel()])

    @classmethod
    def log_partition(cls, eta: Any) -> Array:
        normal = cls.from_natural(eta)
        return 0.5 * (normal.root.squared_length(normal.loc) + normal.root.log_determinant)

    def sufficient_statistics(self, y: Any) -> Array:
        y = np.asarray(y, dtype=float)
        products = y[..., :, None] * y[..., None, :]
        return np.concatenate([y, products.reshape(*y.shape[:-1], -1)], axis=-1)

    def log_base_measure(self, y: Any) -> Array:
        return np.full(np.shape(y)[:-1], -0.5 * len(self.loc) * LOG_2PI)

    def mean(self) -> Array:
        return self.loc

    def var(self) -> Array:
        return np.diag(self.covariance)

    def log_prob(self, y: Any) -> Array:
        constant = len(self.loc) * LOG_2PI + self.root.log_determinant
        return -0.5 * (self.root.squared_length(_gap(y, self.loc)) + constant)

    def sample(self, n: int = 1, random_state: Any = None) -> Array:
        return self.loc + self.root.draw(np.random.default_rng(random_state), n)


@final
@dataclass(frozen=True, eq=False)
class MultivariateStudentT:
    """Its covariance is the matrix `scale`, times df / (df − 2)."""

    df: float
    loc: Array
    scale: Array

    def __post_init__(self) -> None:
        if not self.df > 0:
            raise ValueError(f"df must be above zero, not {self.df}.")
        hold_vector_and_matrices(self, "scale")

    @cached_property
    def root(self) -> Root:
        return Root.of(self.scale)

    def mean(self) -> Array:
        """The centre, which is the mean wherever `df` is above 1."""
        return self.loc

    def var(self) -> Array:
        return np.diag(self.scale) * (self.df / (self.df - 2) if self.df > 2 else np.inf)

    def log_prob(self, y: Any) -> Array:
        half, squared = len(self.loc) / 2, self.root.squared_length(_gap(y, self.loc))
        # A difference of two log-gammas would cancel at a large df.
        constant = special.gammaln(half) - special.betaln(self.df / 2, half)
        constant -= half * np.log(np.pi * self.df) + self.root.log_determinant / 2
        return constant - (self.df / 2 + half) * np.log1p(squared / self.df)

    def sample(self, n: int = 1, random_state: Any = None) -> Array:
        rng = np.random.default_rng(random_state)
        return self.loc + self.root.draw(rng, n) * np.sqrt(self.df / rng.chisquare(self.df, (n, 1)))
