"""Many runs of EM as one product with all their components, so that a step costs its arithmetic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.block import Block
from likelier.data.moments import GroupMoments, diagonals
from likelier.data.pieces import piecewise
from likelier.engine.source import Source
from likelier.groups.covariances import Runs, each
from likelier.groups.gaussians import Gaussians
from likelier.groups.memberships import SoftAssignment
from likelier.groups.parts import NormalPart, Part, Product
from likelier.kernels.responsibilities import to_responsibilities_by_run

LEAST_LOG_RESPONSIBILITY = -45.0
"""The log of a membership too small to change any sum, which is taken as none."""
EMPTY = 1e-15
"""A component with less of the weight is lost in the rounding of the others."""
_START_SMOOTHING, _SMOOTHING = 0.02, 1e-9
"""Pseudo-counts, as shares of a component's rows: since EM cannot leave a probability of zero, and
later so that one run's counts cannot collapse the batch."""


def log_joint(product: Product, block: Block, numbers: Index | None = None) -> Array:
    """A row whose role "labels" is not negative can belong to that component alone."""
    scores = product.log_joint(block)
    if (labels := block.roles.get("labels")) is not None:
        numbers = np.arange(len(scores)) if numbers is None else numbers
        scores[(labels >= 0) & (labels != numbers[:, None])] = -np.inf
    return scores


class CovariancePrior(NamedTuple):
    """A conjugate prior: each component has a few more rows, which lie about its mean."""

    sd: Array
    step: Array
    """Of each column in the whole table, and between its nearest values."""
    correlations: Array | None
    """The table's, unless the structure has none. Rows that ignored them would blur a small
    component far more than a large one, which would then take all its rows."""

    @property
    def rows(self) -> int:
        """The least degrees of freedom at which an inverse Wishart distribution has a mean."""
        return len(self.sd) + 2

    def covariances(self, counts: Index) -> Array:
        """For a component among each count of them: an equal share of the table's volume (Fraley
        and Raftery, 2007), and no less than a step, so that a rare value counts for little."""
        shares = self.sd**2 / counts[:, None] ** (2 / len(self.sd))
        if self.correlations is None:
            return np.maximum(shares, self.step**2)
        # The error of rounding to a step is each column's own.
        common = np.sqrt(np.maximum(shares - self.step**2 / 12, 0))
        matrices = common[:, :, None] * self.correlations * common[:, None]
        diagonals(matrices)[:] = np.maximum(shares, self.step**2)
        return matrices

    def added_to(self, moments: GroupMoments, counts: Index) -> GroupMoments:
        scatter, added = moments.scatter, self.rows * self.covariances(counts)
        scatter = scatter + (added if len(scatter) == len(added) else added.sum(axis=0))
        return GroupMoments(moments.weight + self.rows, moments.mean, scatter)

    def log_density(self, gaussians: Gaussians, counts: Index) -> Array:
        """That which each component expects of its extra rows."""
        _, precisions, log_peaks = gaussians.factors
        misfits = (precisions * self.covariances(counts)).reshape(len(counts), -1).sum(axis=1)
        return np.asarray(self.rows * (log_peaks - misfits / 2))


@dataclass(frozen=True, eq=False)
class Starts:
    product: Product
    """Every group has a covariance of its own, even if its run shares one."""
    runs: Runs
    alive: Mask
    rows: Source[Block]
    prior: CovariancePrior | None
    log_base: float
    least_variances: Array

    @classmethod
    def of(
        cls,
        blank: Product,
        rows: Source[Block],
        sample: Block,
        labels: Sequence[Index],
        counts: Sequence[int],
        prior: CovariancePrior | None,
        log_base: float,
        least_variances: Array,
    ) -> Self:
        """A run from each partition of the `sample`, whose blocks `rows` has."""
        if "labels" in sample.roles:
            known = sample.roles["labels"].astype(np.int32)
            labels = [_agreeing(own, known, sample.weight, k) for own, k in zip(labels, counts)]
        runs, table = Runs(np.array(counts)), np.array(labels, np.int16)
        product = blank.take(np.zeros(sum(counts), np.intp))
        if normal := product.find(NormalPart):
            stack = normal.gaussians.covariances[:1].repeat(sum(counts), axis=0)
            own = normal.holding(Gaussians(normal.gaussians.means, stack))
            product = Product(product.weights, (own, *product.parts[1:]))
        alive = np.ones(len(counts), bool)
        batch = cls(product, runs, alive, rows, prior, log_base, least_variances)
        order, numbers = np.argsort(sample.rows), batch._numbers[:, None].astype(np.int16)

        def dealt(block: Block) -> tuple[float, Array]:
            own = table[:, order[np.searchsorted(sample.rows, block.rows, sorter=order)]]
            return 0.0, (runs.spread(own) == numbers) * block.weight

        # Missing cells, and sums about the table's mean, are truer once each group has its own.
        for _ in range(3):
            batch = batch._updated(dealt, starting=True)[1]
            normal = batch.product.find(NormalPart)
            if not (normal and batch.alive.any()) or (
                sample.complete and normal.gaussians.is_compact
            ):
                break
        return batch

    @cached_property
    def _numbers(self) -> Index:
        return np.arange(self.runs.bounds[-1]) - self.runs.spread(self.runs.bounds[:-1])

    def step(self) -> tuple[list[float], Self]:
        def expected(block: Block) -> tuple[Array, Array]:
            w, scores = block.weight, log_joint(self.product, block, self._numbers)
            evidence = to_responsibilities_by_run(
                scores, self.runs.bounds, w, LEAST_LOG_RESPONSIBILITY
            )
            return evidence @ w, scores

        objectives, following = self._updated(expected, starting=False)
        if self.prior:
            gaussians, counts = self.product.normal.gaussians, self.runs.spread(self.runs.sizes)
            objectives += self.runs.total(self.prior.log_density(gaussians, counts))
        return np.where(following.alive, objectives + self.log_base, np.nan).tolist(), following

    def _updated(
        self, deal: Callable[[Block], tuple[Any, Array]], starting: bool
    ) -> tuple[Any, Self]:
        """A pass and an M step. `deal` gives a block's objectives and responsibilities."""

        def summarize(block: Block) -> tuple[Any, Array, tuple[Any, ...]]:
            objectives, responsibilities = deal(block)
            members = SoftAssignment(responsibilities)
            sums = tuple([part.summarize(block, members) for part in self.product.parts])
            return objectives, members.weight, sums

        runs, parts = self.runs, list[Part]()
        objectives, weight, sums = self.rows.reduce(partial(piecewise, summarize, runs.bounds[-1]))
        weights = weight / runs.spread(runs.total(weight))
        failed = ~(weights > EMPTY)
        smoothing = (_START_SMOOTHING if starting else _SMOOTHING) * weight.mean()
        for part, summary in zip(self.product.parts, sums):
            if isinstance(part, NormalPart):
                found, collapsed = self._normal(part, summary, starting)
                failed |= collapsed
                parts.append(found)
            else:
                parts.append((solved := part.solve(summary, smoothing)) or part)
                failed |= solved is None
        product = Product(np.fmax(weights, EMPTY), tuple(parts))
        return objectives, replace(
            self, product=product, alive=self.alive & ~runs.total(failed).astype(bool)
        )

    def _normal(
        self, part: NormalPart, sums: GroupMoments, starting: bool
    ) -> tuple[NormalPart, Mask]:
        runs, near = self.runs, None if starting else part.gaussians.covariances
        if self.prior:
            sums = self.prior.added_to(sums, runs.spread(runs.sizes))
        elif starting:
            # A start's small group borrows a row's worth of spread from the others.
            within = runs.total(sums.scatter) / each(runs.total(sums.weight), sums.scatter)
            sums = GroupMoments(sums.weight + 1, sums.mean, sums.scatter + runs.spread(within))
        covariances = part.structure.estimate(np.fmax(sums.weight, EMPTY), sums.scatter, near, runs)
        found = Gaussians(sums.mean, covariances, in_search=True)
        lost = found.degenerate(part.sd) | (diagonals(covariances) < self.least_variances)
        if (collapsed := np.asarray(lost.any(axis=1))).any():
            # Until their runs are dropped, such groups must not spoil the arithmetic of the rest.
            covariances[collapsed] = part.sd**2 if found.diagonal else np.diag(part.sd**2)
            means = np.where(collapsed[:, None], part.gaussians.means, sums.mean)
            found = Gaussians(means, covariances, in_search=True)
        return part.holding(found), collapsed

    def take(self, runs: list[int]) -> Self:
        kept = np.zeros(len(self.alive), bool)
        kept[runs] = True
        groups = np.flatnonzero(self.runs.spread(kept))
        parts = tuple(part.take(groups) for part in self.product.parts)
        product = Product(self.product.weights[groups], parts)
        return replace(
            self, product=product, runs=Runs(self.runs.sizes[runs]), alive=self.alive[runs]
        )

    def parameters(self, run: int) -> Any:
        """A `Product`, or `None` if the run has collapsed."""
        product = self.product.take(np.arange(*self.runs.bounds[run : run + 2]))
        if normal := product.find(NormalPart):
            own = normal.holding(normal.gaussians.shaped_for(normal.structure))
            product = Product(product.weights, (own, *product.parts[1:]))
        return product if self.alive[run] else None


def _agreeing(labels: Index, known: Index, w: Array, k: int) -> Index:
    """Number the groups to agree best with the labels that are known, and then obey those."""
    from scipy.optimize import linear_sum_assignment

    table, rows = np.zeros((k, k)), known >= 0
    np.add.at(table, (labels[rows], known[rows]), w[rows])
    renamed = linear_sum_assignment(table, maximize=True)[1].astype(np.int32)
    return np.where(rows, known, renamed[labels])
