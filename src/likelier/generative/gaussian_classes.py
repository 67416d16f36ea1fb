"""Gaussian classes: one M step where rows are complete, and EM where cells are missing."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.column_moments import ColumnMoments
from likelier.data.moments import GroupMoments, diagonals
from likelier.data.pieces import piecewise
from likelier.data.training import Training
from likelier.engine.source import Source
from likelier.groups import em
from likelier.groups.covariances import Structure
from likelier.groups.gaussians import group_moments
from likelier.groups.memberships import HardAssignment
from likelier.groups.parts import select
from likelier.groups.redundancy import ColumnBasis
from likelier.groups.shrinkage import ClassEstimate, Singular, estimate_classes, from_observed

_RUNAWAY = 1e16
"""A variance that grows by this factor has lost the observed cells in its rounding."""
_FEW_ROWS = 20
"""With fewer rows a column, a class whose EM does not converge is taken to be singular."""


class ClassFit(NamedTuple):
    estimate: ClassEstimate
    log_likelihood: float
    """Of the columns, given the classes."""
    run: em.EMRun[ClassEstimate] | None = None


def classes_of(block: Block, count: int) -> HardAssignment:
    return HardAssignment(cast(Index, block.target), block.weight, count)


def class_moments(blocks: Source[Block], count: int, structures: list[Structure]) -> GroupMoments:
    """With as much of the scatter as these structures need, which is NaN if a cell is missing."""
    diagonal, pooled = all(s.diagonal for s in structures), all(s.shared for s in structures)

    def summarize(block: Block) -> GroupMoments:
        members = classes_of(block, count)
        if diagonal:
            spread = members.spread(block.numbers)
            scatter = np.where(spread.absent, np.nan, spread.scatter)
            return GroupMoments(spread.weight[:, 0], spread.mean, scatter)
        return group_moments(block.numbers, members, pooled)

    def in_pieces(block: Block) -> GroupMoments:
        # Rows are copied, so small pieces save memory, unless a summary is as large as a piece.
        d = block.numbers.shape[1]
        return piecewise(
            summarize, 1 if diagonal or d > 128 else d if pooled else d // 16 + 1, block
        )

    return blocks.reduce(in_pieces)


def complete_rows(block: Block) -> Block:
    return block.take(np.flatnonzero(~np.isnan(block.numbers).any(axis=1)))


def restricted(moments: GroupMoments, columns: Index, diagonal: bool) -> GroupMoments:
    scatter = diagonals(moments.scatter) if diagonal else moments.scatter
    if len(columns) < moments.mean.shape[1]:
        scatter = scatter[:, columns] if diagonal else scatter[:, columns[:, None], columns]
    return GroupMoments(moments.weight, select(moments.mean, columns), scatter)


def without_combinations(basis: ColumnBasis, moments: GroupMoments | None) -> ColumnBasis:
    """With few rows for the columns, some combination vanishes by chance, and shrinkage serves."""
    if moments is None or moments.scatter.ndim == 2 or len(basis.kept) < 2:
        return basis
    own, total = restricted(moments, basis.kept, False), moments.weight.sum()
    if total < len(own.weight) + 2 * len(basis.kept):
        return basis
    mean, within = own.weight @ own.mean / total, own.scatter.sum(axis=0)
    between = (own.mean - mean).T * own.weight @ (own.mean - mean)
    # Classes that lie far apart must not make their columns look collinear.
    spreads = within.diagonal()
    excess = (between.diagonal()[spreads > 0] / spreads[spreads > 0]).max(initial=1.0)
    found = basis.independent(mean, within + between / excess)
    # If over half the columns look redundant, the cause is too few distinct rows.
    return found if 2 * len(found.kept) >= len(basis.kept) else basis


def fit_complete(
    moments: GroupMoments,
    kept: Index,
    sd: Array,
    structure: Structure,
    shrinkage: str | float | None,
) -> ClassFit:
    moments = restricted(moments, kept, structure.diagonal)
    estimate = estimate_classes(moments, structure, shrinkage, sd)
    return ClassFit(estimate, estimate.gaussians.expected_log_density(moments))


@dataclass(frozen=True, eq=False)
class _MissingCellModel:
    """The EM model, whose hidden variables are the missing cells."""

    kept: Index
    sd: Array
    structure: Structure
    shrinkage: float | None
    singular: Singular | None
    ceiling: Array
    """Variances above this have run away: the observed cells are lost in their rounding."""

    def expect(self, rows: Source[Block], parameters: ClassEstimate) -> tuple[float, GroupMoments]:
        gaussians = parameters.gaussians

        def summarize(block: Block) -> tuple[GroupMoments, float]:
            members = classes_of(block, len(gaussians.means))
            return gaussians.completed(select(block.numbers, self.kept), members)

        moments, entropy = rows.reduce(partial(piecewise, summarize, min(len(self.kept), 32)))
        return gaussians.expected_log_density(moments) + entropy, moments

    def estimate(self, moments: GroupMoments, near: Array | None) -> ClassEstimate:
        return estimate_classes(
            moments, self.structure, self.shrinkage, self.sd, near, self.singular
        )

    def solve(self, statistics: GroupMoments, parameters: ClassEstimate) -> ClassEstimate | None:
        found = self.estimate(statistics, parameters.gaussians.covariances)
        lost = found.gaussians.degenerate() | (found.gaussians.variances > self.ceiling)
        return None if lost.any() else found

    def gain(self, statistics: GroupMoments, before: ClassEstimate, after: ClassEstimate) -> float:
        expected = [each.gaussians.expected_log_density(statistics) for each in (before, after)]
        return expected[1] - expected[0]

    def parameterisation(self, anchor: ClassEstimate) -> em.Parameterisation[ClassEstimate]:
        def restore(place: Array, near: ClassEstimate) -> ClassEstimate | None:
            found = anchor.gaussians.at(place)
            return None if found.degenerate().any() else ClassEstimate(found, near.intensity)

        # An extrapolation must raise the likelihood, which a shrunk estimate does not maximise.
        leaps = self.structure.is_linear and self.singular is None and not self.shrinkage
        return em.Parameterisation(
            lambda each: each.gaussians.coordinates(anchor.gaussians), restore if leaps else None
        )


def fit_incomplete(
    training: Training,
    seen: ColumnMoments,
    kept: Index,
    structure: Structure,
    shrinkage: str | float | None,
    stop: em.Stopping,
) -> ClassFit:
    """`seen` is of each class's observed cells in the kept columns."""
    assert training.class_weights is not None
    sd, blocks = training.spread.sd[kept], training.blocks.cached()
    apart = from_observed(seen, training.class_weights, training.spread.mean[kept], sd)
    first = estimate_classes(apart, structure.on_columns, "auto", sd)
    start = ClassEstimate(first.gaussians.shaped_for(structure), first.intensity)
    ceiling = _RUNAWAY * np.maximum(start.gaussians.variances.max(axis=0), sd**2)
    if isinstance(shrinkage, str):
        model = _MissingCellModel(kept, sd, structure, None, first.singular, ceiling)
    else:
        model = _MissingCellModel(kept, sd, structure, shrinkage, None, ceiling)
    few = apart.weight < _FEW_ROWS * len(kept)
    for attempt in range(5):
        found = em.run_em(model, blocks, start, stop)
        # A small class with missing cells can have an unbounded likelihood, which rises slowly.
        sinking = found.status is em.EMStatus.OUT_OF_PASSES and stop.tol and stop.max_iter >= 1000
        sinking = bool(sinking and few.any() and shrinkage == "auto" and attempt < 2)
        if not sinking and found.status is not em.EMStatus.COLLAPSED:
            return ClassFit(found.parameters, found.objective, found)
        moments = model.expect(blocks, found.parameters)[1]
        if shrinkage != "auto":
            break
        # Once shrunk, a class stays so: a rule that switched on and off would never settle.
        singular = Singular.find(moments)
        if sinking or attempt > 1:
            marked = few | (attempt > 2)
            singular = Singular(
                singular.constant, bool(marked.all()), singular.own | marked[:, None]
            )
        model = replace(model, singular=singular.merge(model.singular or singular))
    return ClassFit(model.estimate(moments, None), -np.inf)
