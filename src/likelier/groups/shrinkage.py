"""Class covariances that are maximum likelihood where that exists, and shrunk where it does not.

A singular pooled covariance moves towards its own diagonal, and a singular class's towards the
pooled one. Both intensities follow the oracle approximation of Chen, Wiesel, Eldar and Hero (2010),
in coordinates that make the target the identity, so no unit enters.
"""

from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Mask
from likelier.data.column_moments import ColumnMoments
from likelier.data.moments import GroupMoments, diagonals
from likelier.groups.covariances import Structure, each
from likelier.groups.gaussians import Gaussians

_LEAST_INTENSITY = 1e-7
"""With less shrinkage, a singular covariance could still look collinear."""


class Singular(NamedTuple):
    constant: Mask
    """The columns that are constant within every class."""
    pooled: bool
    """Whether the pooled covariance is singular in the other columns too."""
    own: Mask
    """Groups × columns: where a class has no spread of its own. Everywhere, if its rows are few."""

    @classmethod
    def find(cls, moments: GroupMoments) -> "Singular":
        weight, scatter, constant = moments.weight, moments.scatter, _constant_columns(moments)
        pooled = scatter.sum(axis=0, keepdims=True) / weight.sum()
        own = scatter / each(weight, scatter) if len(scatter) == len(weight) else pooled.copy()
        diagonals(pooled)[:, constant] = 1 + np.abs(moments.mean[:, constant]).max(axis=0) ** 2
        short = bool(Gaussians(moments.mean, pooled).degenerate().any())
        return cls(constant, short, Gaussians(moments.mean, own).degenerate())

    def merge(self, other: "Singular") -> "Singular":
        return Singular(
            self.constant | other.constant, self.pooled | other.pooled, self.own | other.own
        )


class ClassEstimate(NamedTuple):
    gaussians: Gaussians
    intensity: Array
    """For each group: the largest share of its covariance that came from a target."""
    singular: Singular | None = None


def estimate_classes(
    moments: GroupMoments,
    structure: Structure,
    shrinkage: str | float | None,
    sd: Array,
    near: Array | None = None,
    singular: Singular | None = None,
) -> ClassEstimate:
    """`sd` is each column's over all classes. What `singular` marks is shrunk in any case.

    Unless `shrinkage` is "auto", the result may be degenerate.
    """
    weight, scatter, intensity = moments.weight, moments.scatter, np.zeros(len(moments.weight))
    if not isinstance(shrinkage, str) and shrinkage:
        scatter, intensity = _towards_diagonal(moments, sd, shrinkage), intensity + shrinkage
        moments = GroupMoments(weight, moments.mean, scatter)
    if singular is None and shrinkage == "auto" and not structure.is_linear:
        # An iterative M step stops before its covariance turns singular, so test the scatter.
        suspect = Singular.find(moments)
        singular = suspect if suspect.own.any() else None
    if singular is None:
        found = Gaussians(moments.mean, structure.estimate(weight, scatter, near))
        if shrinkage != "auto" or not found.degenerate().any():
            return ClassEstimate(found, intensity)
        singular = Singular.find(moments)
    pooled, intensity[:] = _sound_pool(moments, sd, singular)
    if structure.shared:
        scatter = weight.sum() * pooled
    else:
        intensities = _own_intensities(moments, pooled, singular.own)
        scatter = (1 - intensities) * scatter + intensities * each(weight, scatter) * pooled
        intensity = intensities.reshape(len(weight), -1).max(axis=1)
    found = Gaussians(moments.mean, structure.estimate(weight, scatter, near))
    return ClassEstimate(found, intensity, singular)


def _constant_columns(moments: GroupMoments) -> Mask:
    variances = diagonals(moments.scatter).sum(axis=0, keepdims=True) / moments.weight.sum()
    return Gaussians(moments.mean, variances).degenerate().sum(axis=0) > 0


def _pooled_variances(moments: GroupMoments, sd: Array, constant: Mask) -> Array:
    """A column that is constant in every class gets the spread that one more row might show."""
    total = moments.weight.sum()
    variances = diagonals(moments.scatter).sum(axis=0, keepdims=True) / total
    return np.where(constant, np.maximum(sd**2 / max(total, 1), variances), variances)


def _towards_diagonal(moments: GroupMoments, sd: Array, share: float) -> Array:
    pooled = len(moments.scatter) < len(moments.weight)
    weight = moments.weight.sum(keepdims=True) if pooled else moments.weight
    scatter = (1 - share) * moments.scatter
    target = _pooled_variances(moments, sd, _constant_columns(moments))
    diagonals(scatter)[:] += share * weight[:, None] * target
    return scatter


def _intensity(white: Array, df: float) -> float:
    """For a covariance whose target is the identity. With no degree of freedom, it is 1."""
    squares, trace, d = np.vdot(white, white), white.trace(), len(white)
    noise, distance = squares + trace**2 + d, df * max(squares - 2 * trace + d, 0)
    return float(max(noise / max(distance, noise), _LEAST_INTENSITY))


def _sound_pool(moments: GroupMoments, sd: Array, singular: Singular) -> tuple[Array, float]:
    total, variances = moments.weight.sum(), _pooled_variances(moments, sd, singular.constant)
    pooled, share = moments.scatter.sum(axis=0, keepdims=True) / total, 0.0
    diagonals(pooled)[:] = variances
    if singular.pooled and pooled.ndim == 3:
        unit = np.sqrt(variances[0])
        share = _intensity(pooled[0] / np.outer(unit, unit), total - len(moments.weight))
        pooled *= 1 - share
        diagonals(pooled)[:] = variances
    return pooled, max(share, float(singular.constant.any() / max(total, 1)))


def _own_intensities(moments: GroupMoments, pooled: Array, singular: Mask) -> Array:
    df = moments.weight - 1
    if pooled.ndim == 2:
        return singular / np.maximum(df, 1)[:, None]
    root, intensities = Gaussians(moments.mean, pooled).factors.roots[0], np.zeros((len(df), 1, 1))
    for k in np.flatnonzero(singular.any(axis=1)):
        intensities[k] = _intensity(root @ moments.scatter[k] @ root.T / moments.weight[k], df[k])
    return intensities


def from_observed(seen: ColumnMoments, weight: Array, mean: Array, sd: Array) -> GroupMoments:
    """Diagonal moments, in which each class's missing cells are like its observed ones.

    Where it has none, they are like those of the whole table, which has this mean and sd.
    """
    known = seen.weight > 0
    variances = np.where(known, seen.sd, sd) ** 2
    return GroupMoments(weight, np.where(known, seen.mean, mean), weight[:, None] * variances)
