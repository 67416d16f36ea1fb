"""A mixture of products of column distributions, as a model for EM and for the search."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.moments import GroupMoments, diagonals
from likelier.data.pieces import piecewise
from likelier.distributions.continuous import LOG_2PI
from likelier.engine.source import Source
from likelier.groups import em
from likelier.groups.family_part import FamilyPart
from likelier.groups.gaussians import Gaussians
from likelier.groups.memberships import HardAssignment, SoftAssignment
from likelier.groups.parts import LevelPart, NormalPart, Part, Product, select, short_of_zero
from likelier.kernels.responsibilities import to_responsibilities
from likelier.mixtures.batch import (
    EMPTY,
    LEAST_LOG_RESPONSIBILITY,
    CovariancePrior,
    Starts,
    log_joint,
)
from likelier.mixtures.partitions import View, centred, standardized, whitened, widest
from likelier.mixtures.pilot import PilotSample

_MOST_COORDINATES = 64
"""Wider counts or levels are projected to this many before k-means, to keep the starts cheap."""
_NARROW_STEPS, _NARROW_SDS = 0.35, 0.25
"""A component whose sd is below both these shares, of a column's rounding step and of its sd, sits
on one rounded value. Rounding alone gives an sd of 0.29 steps."""
_STRAY_ROWS = 1e-4
"""A component that has less than this much of a row off one value has collapsed onto it."""

Statistics = tuple[Array, tuple[Any, ...]]
"""Each component's weight, and each part's summary."""


def e_step(scores: Array, w: Array) -> tuple[float, Array]:
    """The log-likelihood, and the weighted responsibilities, which overwrite the log scores."""
    return float(to_responsibilities(scores, w, LEAST_LOG_RESPONSIBILITY) @ w), scores


def solved_weights(weight: Array) -> Array | None:
    weights = weight / weight.sum()
    return weights if weights.min() > EMPTY else None


def weights_at(coordinates: Array, near: Array) -> Array:
    weights = short_of_zero(coordinates, near)
    return weights / weights.sum()


def weights_gain(weight: Array, before: Array, after: Array) -> float:
    return float(weight @ np.log(after / before))


def grid_of(X: Array) -> Array:
    gaps = np.diff(np.sort(X, axis=0).astype(float), axis=0)
    least = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
    return np.where(least < np.inf, least, 0.0)


def correlations_of(X: Array, w: Array) -> Array:
    """Shrunk towards zero where the rows are few for the columns, so that they have an inverse."""
    Z, ridge = standardized(X, w), np.clip((X.shape[1] / w.sum()) ** 4, 1e-9, 1)
    return np.asarray(Z.T * w @ Z * ((1 - ridge) / w.sum()))


@dataclass(frozen=True, eq=False)
class ProductMixing:
    blank: Product
    """One component, whose Gaussian part comes first and has the table's means and variances."""
    weight: float
    grid: Array
    """The least gap between two values of each Gaussian column."""
    correlations: Array | None
    """Of those columns, if the structure has any."""
    log_base: float = 0.0
    """The part of the log-likelihood that no parameter affects."""
    has_prior: bool = False
    """Whether each component's covariance has a conjugate prior, so that none can collapse."""

    @property
    def normal(self) -> NormalPart | None:
        return self.blank.find(NormalPart)

    @property
    def name(self) -> str:
        return self.normal.code if self.normal else "-"

    @property
    def invariance(self) -> Hashable:
        structure = self.normal and self.normal.structure
        return structure and (structure.affine, structure.diagonal, structure.spherical)

    @property
    def _prior(self) -> CovariancePrior | None:
        if not self.has_prior:
            return None
        return CovariancePrior(self.blank.normal.sd, self.grid, self.correlations)

    @cached_property
    def least_variances(self) -> Array:
        """With less, a component's rows all have one value of a column, and EM cannot return."""
        structure = self.normal and self.normal.structure
        free = structure and structure.is_linear and not (structure.spherical or self.has_prior)
        return self.grid**2 * (_STRAY_ROWS / self.weight if free else 0.0)

    def penalty(self, parameters: Product) -> float:
        if not (prior := self._prior):
            return 0.0
        k = len(parameters.weights)
        return -float(prior.log_density(parameters.normal.gaussians, np.full(k, k)).sum())

    def n_parameters(self, k: int) -> int:
        others = sum(part.n_parameters for part in self.blank.parts if part is not self.normal)
        normal = (
            self.normal.structure.n_parameters(k, len(self.normal.columns)) if self.normal else 0
        )
        return k - 1 + k * others + normal

    def rows_needed(self, k: int) -> int:
        full = self.normal and not self.normal.structure.diagonal
        return k * max(128, 16 * len(self.normal.columns) if self.normal and full else 0)

    def responsibilities(self, block: Block, parameters: Product) -> Array:
        return e_step(log_joint(parameters, block), block.weight)[1]

    def expect(self, rows: Source[Block], parameters: Product) -> tuple[float, Statistics]:
        def summarize(block: Block) -> tuple[float, Statistics]:
            total, responsibilities = e_step(log_joint(parameters, block), block.weight)
            members = SoftAssignment(responsibilities)
            sums = tuple([part.summarize(block, members) for part in parameters.parts])
            weight = sums[0].weight if isinstance(sums[0], GroupMoments) else members.weight
            return total, (weight, sums)

        total, statistics = rows.reduce(partial(piecewise, summarize, len(parameters.weights)))
        return total + self.log_base - self.penalty(parameters), statistics

    def solve(self, statistics: Statistics, parameters: Product) -> Product | None:
        if (weights := solved_weights(statistics[0])) is None:
            return None
        sums, k = list(statistics[1]), len(weights)
        if prior := self._prior:
            sums[0] = prior.added_to(sums[0], np.full(k, k))
        found = _product(weights, [p.solve(s, 0.0) for p, s in zip(parameters.parts, sums)])
        normal = found and found.find(NormalPart)
        lost = normal and (diagonals(normal.gaussians.covariances) < self.least_variances).any()
        return None if lost else found

    def gain(self, statistics: Statistics, before: Product, after: Product) -> float:
        gain = weights_gain(statistics[0], before.weights, after.weights)
        return (
            gain
            + self.penalty(before)
            - self.penalty(after)
            + sum(
                new.expected_log_density(sums) - old.expected_log_density(sums)
                for old, new, sums in zip(before.parts, after.parts, statistics[1])
            )
        )

    def parameterisation(self, anchor: Product) -> em.Parameterisation[Product]:
        def pieces(product: Product) -> list[Array]:
            return [
                product.weights,
                *(p.coordinates(a) for p, a in zip(product.parts, anchor.parts)),
            ]

        def restore(place: Array, near: Product) -> Product | None:
            weights = weights_at(place[: ends[0]], near.weights)
            spans = zip(anchor.parts, near.parts, ends, ends[1:])
            return _product(weights, [a.at(place[i:j], n, weights) for a, n, i, j in spans])

        ends = np.cumsum([len(piece) for piece in pieces(anchor)]).tolist()
        return em.Parameterisation(lambda product: np.concatenate(pieces(product)), restore)

    def heat(self, pilot: PilotSample, labels: Sequence[Index], counts: Sequence[int]) -> Starts:
        rows = pilot.source(sum(map(self.n_parameters, counts)))
        fixed = self._prior, self.log_base, self.least_variances
        return Starts.of(self.blank, rows, pilot.block, labels, counts, *fixed)

    def is_sound(self, parameters: Product, rows: Array | None = None) -> bool:
        """A few rows can lie near a plane by chance, and rounding puts many on one line. Either is
        a cluster only if it lies far from all the others."""
        normal = parameters.find(NormalPart)
        rows = parameters.weights * self.weight if rows is None else rows
        if normal is None or len(rows) == 1 or self.has_prior:
            return True
        if (parameters.weights * self.weight if normal.structure.shared else rows).min() < 1.5:
            return False
        structure, gaussians, d = normal.structure, normal.gaussians, len(normal.columns)
        few = rows < (0 if structure.shared else 2 * (2 if structure.diagonal else d + 1) - 0.5)
        narrow = (
            gaussians.variances
            < np.minimum(_NARROW_STEPS * self.grid, _NARROW_SDS * normal.sd) ** 2
        )
        if not len(suspects := np.flatnonzero(few | narrow.any(axis=1))):
            return True
        widened, probes = gaussians.covariances.copy(), gaussians.means[None, suspects]
        diagonals(widened)[:] += (self.grid * narrow.any(axis=0)) ** 2
        if not (structure.diagonal or structure.shared):
            # A thin component may reach from an outlier into a cluster, so probe its long axis.
            lengths, axes = np.linalg.eigh(
                gaussians.covariances[suspects] / np.outer(normal.sd, normal.sd)
            )
            along = axes[:, :, -1] * np.sqrt(lengths[:, -1:]) * normal.sd
            probes = probes + np.array([-1, -1 / 3, 0, 1 / 3, 1])[:, None, None] * along
        others, owners = Gaussians(gaussians.means, widened), np.tile(suspects, len(probes))
        others.add_log_density(
            probes.reshape(-1, d), True, density := np.zeros((len(rows), len(owners)))
        )
        squared = 2 * (others.factors.log_peaks[:, None] - density)
        squared[owners, np.arange(len(owners))] = np.inf
        # A cluster's own rows have squared distances of mean d and sd √(2d), far below this.
        return bool(squared.min() > 25 + d + 10 * np.sqrt(2 * d))

    def outlyingness(self, sample: Block) -> Callable[[Block], Array]:
        normal = self.normal
        if normal and normal.structure.affine and sample.complete:
            one = HardAssignment(np.zeros(len(sample), np.int32), sample.weight, 1)
            normal = normal.solve(normal.summarize(sample, one), 0.0) or normal
        elif normal:
            normal = normal.holding(Gaussians(normal.gaussians.means, normal.sd[None] ** 2))

        def score(block: Block) -> Array:
            odd = np.zeros((1, len(block)))
            if normal:
                normal.add_log_density(block, odd)
                cells = normal.gaussians.factors.log_peaks
                if not block.complete:
                    seen = ~np.isnan(select(block.numbers, normal.columns))
                    cells = np.einsum("ij,j->i", seen, -np.log(normal.sd) - LOG_2PI / 2)
                odd = cells - odd
            known = block.roles.get("labels", -1) >= 0
            return np.where(known, np.inf, (1 + odd[0]) * block.weight)

        return score

    def views(self, block: Block) -> tuple[list[View], list[View]]:
        normal, w = self.normal, block.weight
        others = [_coordinates(part, block) for part in self.blank.parts if part is not normal]
        fixed = np.hstack([np.empty((len(block), 0)), *others])
        X = select(block.numbers, normal.columns) if normal else fixed[:, :0]
        standard = View(X, fixed, w, standardized)
        if normal is None or (X.shape[1] == 1 and not others):
            return [standard], []
        structure = normal.structure
        if others:
            return [standard, View(X, fixed[:, :0], w, standardized)], []
        if structure.affine:
            return [View(X, fixed, w, whitened)], [standard]
        if structure.diagonal and not structure.spherical:
            return [standard], []
        return [standard, View(X, fixed, w, centred if structure.spherical else whitened)], []


def _product(weights: Array, parts: list[Part | None]) -> Product | None:
    return None if None in parts else Product(weights, tuple(filter(None, parts)))


def _coordinates(part: Part, block: Block) -> Array:
    """Rows × a few coordinates, in which each of a part's columns has a variance near 1."""
    w = block.weight
    if isinstance(part, FamilyPart):
        X = select(block.numbers, part.columns) ** 0.5
        if part.family.joint:
            X = np.nan_to_num(X) if isinstance(X, np.ndarray) else X
            X = X * (np.maximum((X * X).sum(axis=1), 1e-300) ** -0.5)[:, None]
        few = isinstance(X, np.ndarray) and X.shape[1] <= _MOST_COORDINATES
        return standardized(X if few else widest(X, w, _MOST_COORDINATES // 2, 1), w)
    assert isinstance(part, LevelPart)
    return level_coordinates(part.firsts, block)


def level_coordinates(firsts: Index, block: Block) -> Array:
    """Centred indicators of the levels, or a projection of them if they are many."""
    rng, w, levels = np.random.default_rng(0), block.weight, firsts[-1]
    places = (
        np.eye(levels)
        if levels <= _MOST_COORDINATES
        else rng.standard_normal((levels, _MOST_COORDINATES)) / _MOST_COORDINATES**0.5
    )
    points = np.zeros((len(block), places.shape[1]))
    for first, codes in zip(firsts, block.codes.T):
        if (seen := codes >= 0).any():
            own = places[first + codes[seen]]
            points[seen] += 2**0.5 * (own - w[seen] @ own / w[seen].sum())
    return points
