"""A row's distribution in each group, as a product of independent parts.

A classifier and a mixture differ only in whether the rows' groups are known. Both hold a `Product`,
summarize blocks under it, and solve for the next one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar, final

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block, ones
from likelier.data.moments import GroupMoments
from likelier.estimator.estimator import require_finite
from likelier.groups.covariances import STRUCTURES, Structure, each
from likelier.groups.gaussians import Gaussians
from likelier.groups.memberships import Memberships
from likelier.kernels.grouped import add_level_scores, by_term
from likelier.kernels.responsibilities import to_responsibilities
from likelier.outcomes.column_family import NEVER

Kind = TypeVar("Kind")
LEAST_LOG = -700.0
"""The log of the smallest probability that is told from zero."""
_LEAP_FLOOR = 0.05
"""The share of its last value below which an extrapolation may not take a probability or rate."""


class Part(Protocol):
    """Some columns' distribution in each group. A missing cell carries no evidence."""

    @property
    def n_parameters(self) -> int: ...

    def add_log_density(self, block: Block, scores: Array) -> None:
        """To `scores`, which is groups × rows. It may leave out terms that no parameter affects."""

    def summarize(self, block: Block, members: Memberships) -> Any: ...

    def solve(self, summary: Any, smoothing: float) -> Self | None:
        """`None` if some group's likelihood has no finite maximum."""

    def expected_log_density(self, summary: Any) -> float: ...

    def coordinates(self, anchor: Self) -> Array:
        """The parameters as one vector, in the anchor's units."""

    def at(self, coordinates: Array, near: Self, weights: Array) -> Self | None:
        """Valid parameters at or about these coordinates, with this part as the anchor."""

    def take(self, groups: Index) -> Self: ...

    def draw(self, rng: np.random.Generator, groups: Index, numbers: Array, codes: Index) -> None:
        """Fill this part's columns with a row from each of the groups listed."""

    def expect(self, block: Block, responsibilities: Array, numbers: Array, codes: Index) -> None:
        """Fill this part's columns with each cell's mean or likeliest level, given its row."""


def posterior(scores: Array, block: Block) -> Array:
    """Turn groups × rows of log scores into probabilities, and return each row's log evidence."""
    evidence = to_responsibilities(scores, ones(len(block)), LEAST_LOG)
    return require_finite(evidence[None], block)[0]


def select(numbers: Any, columns: Index) -> Any:
    return numbers if len(columns) == numbers.shape[1] else numbers[:, columns]


@final
@dataclass(frozen=True, eq=False)
class NormalPart:
    columns: Index
    gaussians: Gaussians
    code: str
    sd: Array
    """Of each column over all the rows."""

    @property
    def structure(self) -> Structure:
        return STRUCTURES[self.code]

    @property
    def n_parameters(self) -> int:
        return self.structure.n_parameters(*self.gaussians.means.shape)

    def add_log_density(self, block: Block, scores: Array) -> None:
        self.gaussians.add_log_density(select(block.numbers, self.columns), block.complete, scores)

    def summarize(self, block: Block, members: Memberships) -> GroupMoments:
        return self.gaussians.moments(select(block.numbers, self.columns), block.complete, members)

    def solve(self, summary: GroupMoments, smoothing: float) -> Self | None:
        return self._fitted(summary.weight, summary.mean, summary.scatter, self)

    def nearest(self, free: Gaussians, weights: Array, near: Self | None = None) -> Self | None:
        """What an M step makes of groups that have these means and covariances."""
        return self._fitted(
            weights, free.means, each(weights, free.covariances) * free.covariances, near
        )

    def _fitted(
        self, weight: Array, means: Array, scatter: Array, near: Self | None
    ) -> Self | None:
        guide = near.gaussians.covariances if near else None
        found = Gaussians(means, self.structure.estimate(weight, scatter, guide))
        return None if found.degenerate(self.sd).any() else self.holding(found)

    def holding(self, gaussians: Gaussians) -> Self:
        return type(self)(self.columns, gaussians, self.code, self.sd)

    def expected_log_density(self, summary: GroupMoments) -> float:
        return self.gaussians.expected_log_density(summary)

    def coordinates(self, anchor: Self) -> Array:
        return self.gaussians.coordinates(anchor.gaussians)

    def at(self, coordinates: Array, near: Self, weights: Array) -> Self | None:
        # Extrapolated covariances may break the structure's constraints. An M step restores them.
        return self.nearest(self.gaussians.at(coordinates), weights, near)

    def take(self, groups: Index) -> Self:
        return self.holding(self.gaussians.take(groups))

    def draw(self, rng: np.random.Generator, groups: Index, numbers: Array, codes: Index) -> None:
        numbers[:, self.columns] = self.gaussians.draw(rng, groups)

    def expect(self, block: Block, responsibilities: Array, numbers: Array, codes: Index) -> None:
        X = select(block.numbers, self.columns)
        numbers[:, self.columns] = self.gaussians.conditional_mean(X, responsibilities)


@final
@dataclass(frozen=True, eq=False)
class LevelPart:
    """Every categorical column. Smoothing is a Dirichlet prior of that many rows a level."""

    firsts: Index
    """Column j's levels run from `firsts[j]` up to `firsts[j + 1]`."""
    probs: Array  # (groups, levels)

    @property
    def n_parameters(self) -> int:
        return len(self.probs) * int(np.maximum(np.diff(self.firsts) - 1, 0).sum())

    @cached_property
    def _logs(self) -> Array:
        return np.log(np.maximum(self.probs, NEVER))

    @cached_property
    def _by_level(self) -> Array:
        return by_term(self._logs)

    def by_column(self) -> list[Array]:
        return np.split(self.probs, self.firsts[1:-1], axis=1)

    def add_log_density(self, block: Block, scores: Array) -> None:
        add_level_scores(block.codes, self.firsts, self._by_level, scores)

    def summarize(self, block: Block, members: Memberships) -> Array:
        return members.tally(block.codes, self.firsts)

    def solve(self, summary: Array, smoothing: float) -> Self:
        # The last term matters only to a group that has no cell in some column.
        counts = summary + smoothing + NEVER**0.5 * summary.sum(axis=0)
        sizes = np.diff(self.firsts)
        totals = np.add.reduceat(counts, self.firsts[:-1][sizes > 0], axis=1)
        return type(self)(self.firsts, counts / totals.repeat(sizes[sizes > 0], axis=1))

    def expected_log_density(self, summary: Array) -> float:
        return float((summary * self._logs).sum())

    def coordinates(self, anchor: Self) -> Array:
        return self.probs.ravel()

    def at(self, coordinates: Array, near: Self, weights: Array) -> Self:
        return self.solve(short_of_zero(coordinates, near.probs), 0.0)

    def take(self, groups: Index) -> Self:
        return replace(self, probs=self.probs[groups])

    def draw(self, rng: np.random.Generator, groups: Index, numbers: Array, codes: Index) -> None:
        for j, probs in enumerate(self.by_column()):
            for k in np.unique(groups) if probs.size else ():
                rows = np.flatnonzero(groups == k)
                codes[rows, j] = rng.choice(probs.shape[1], len(rows), p=probs[k])

    def expect(self, block: Block, responsibilities: Array, numbers: Array, codes: Index) -> None:
        for j, probs in enumerate(self.by_column()):
            if probs.size and (rows := np.flatnonzero(block.codes[:, j] < 0)).size:
                codes[rows, j] = (responsibilities[:, rows].T @ probs).argmax(axis=1)


def short_of_zero(values: Array, near: Array) -> Array:
    """EM cannot leave a probability or rate of zero, so a leap must stop short of one."""
    return np.maximum(values.reshape(near.shape), _LEAP_FLOOR * near)


@final
@dataclass(frozen=True, eq=False)
class Product:
    weights: Array
    """Each group's prior probability."""
    parts: tuple[Part, ...]

    def find(self, kind: type[Kind]) -> Kind | None:
        return next((part for part in self.parts if isinstance(part, kind)), None)

    @property
    def normal(self) -> NormalPart:
        """Of a model that is sure to have Gaussian columns."""
        first = self.parts[0]
        assert isinstance(first, NormalPart)
        return first

    def log_priors(self, rows: int) -> Array:
        return np.log(self.weights)[:, None].repeat(rows, axis=1)

    def log_joint(self, block: Block) -> Array:
        """Groups × rows, less any terms that no parameter affects."""
        scores = self.log_priors(len(block))
        for part in self.parts:
            part.add_log_density(block, scores)
        return scores

    def take(self, groups: Index) -> Self:
        weights = self.weights[groups]
        return type(self)(weights / weights.sum(), tuple(part.take(groups) for part in self.parts))
