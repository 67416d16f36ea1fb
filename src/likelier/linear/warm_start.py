"""A first look at a likelihood's rows: their rank, a Hessian's cost, and a sample to start from."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Matrix
from likelier.engine.local import LocalSource
from likelier.engine.source import Source
from likelier.linear import rank
from likelier.linear.objective import Objective, RowLoss
from likelier.linear.penalty import Penalty
from likelier.linear.training_design import TrainingDesign
from likelier.linear.variance_blocks import PenaltyBlock, VarianceBlock
from likelier.optimize.curvature import Hessian
from likelier.optimize.newton import Status, newton
from likelier.optimize.triangles import cholesky
from likelier.outcomes.outcome import Information, output_pairs
from likelier.terms.design import Design

# Work is rows × coefficients². Below the first, a Hessian costs no more than a call's overhead.
_NOTICEABLE_WORK, _WORK_FOR_THREADS = 2e7, 2e8
_DEAR_HESSIAN, _LEAST_ROWS_FOR_SINGLE = 5, 2**14
"""In gradient passes; and the rows over which rounding errors average out."""
_MOST_INFLATION_FOR_SINGLE = 100
"""Single precision then leaves about six digits in a standard error."""


def suits_single_precision(hessian: Hessian | None) -> bool:
    """Whether it is well conditioned, and far from overflow and underflow in float32."""
    if not isinstance(hessian, np.ndarray) or (factor := cholesky(hessian)) is None:
        return False
    diagonal = hessian.diagonal()
    in_range = diagonal.min() > 1e-20 and diagonal.max() < 1e20
    return bool(in_range and all(factor.diagonal() ** 2 * _MOST_INFLATION_FOR_SINGLE > diagonal))


def _work(rows: TrainingDesign, outputs: int) -> float:
    return rows.visited * float(outputs * len(rows.candidates)) ** 2


def shared_out(rows: TrainingDesign, outputs: int) -> TrainingDesign:
    designs = cut_up(rows.designs, _work(rows, outputs))
    return rows if designs is rows.designs else replace(rows, designs=designs)


def cut_up(designs: Source[Design], work: float) -> Source[Design]:
    """Cut up a lone block if a pass is work enough for several threads."""
    if designs.n_blocks > 1 or not designs.in_memory or work < _WORK_FOR_THREADS:
        return designs
    only = next(designs.map(lambda design: design))
    return LocalSource.of(only, -(-len(only) // 4))


class Start(NamedTuple):
    point: Array
    hessian: Hessian | None = None
    """A stand-in for the one there."""
    trusted_decrement: float = math.inf
    """The most that a sample's own error explains. A larger one means that the sample missed a far
    outlier, and from such a start Newton's steps are slower than from the null model."""


@dataclass(frozen=True, eq=False)
class Pilot:
    rows: TrainingDesign
    sample: Source[Design] | None
    """Drawn only where the table is several times as large."""
    gram: Matrix
    """Of the design's columns: the sample's if that settles their rank, or else every row's."""
    hessian_cost: float
    """In gradient passes."""
    is_typical: bool
    """A sample says little of a rare level, so that its Hessian would mislead."""

    @classmethod
    def of(
        cls, rows: TrainingDesign, outputs: int, *, find_rank: bool
    ) -> tuple[Self, rank.RankInfo | None]:
        if rows.is_sparse:
            return cls(rows, None, rows.gram, 0.0, False), None
        terms, columns, sample = rows.terms, rows.candidates, _draw(rows, outputs)
        if terms.is_penalised:
            # Each step also revises the variances, which needs an exact Hessian.
            return cls(rows, sample, rows.gram, 0.0, False), None
        gram, info = (sample or rows.designs).reduce(rank.weighted_gram), None
        if sample:
            info = rank.from_gram(gram[columns[:, None], columns], terms.centre[columns], None)
        typical = info is not None and terms.width == 1 + terms.n_dense
        if find_rank and info is None:
            gram = rows.designs.reduce(rank.weighted_gram) if sample else gram
            info = rank.of_columns(rows.designs, columns, terms.centre, gram)
        cost = len(output_pairs(outputs)[0]) / outputs**0.5 * (0.6 + terms.n_dense / 35)
        cost *= _work(rows, outputs) > _NOTICEABLE_WORK
        return cls(rows, sample, gram, cost, typical), info if find_rank else None

    def takes_single(self, guess: Hessian | None) -> bool:
        """Whether single precision would save much, and is enough for Hessians like this one."""
        dear = self.hessian_cost > _DEAR_HESSIAN and self.rows.visited >= _LEAST_ROWS_FOR_SINGLE
        return dear and suits_single_precision(guess)

    def warm_start(self, loss: RowLoss, penalty: Penalty, point: Array, noise: float) -> Start:
        """A better start than the null model's `point`. `noise` is the dispersion, roughly."""
        if self.sample is None and penalty.blocks:
            return Start(point)
        if self.sample is None:
            return Start(point, self._null_hessian(loss, penalty, point))
        share = self.sample.reduce(lambda d: d.fit_weight.sum()) / self.rows.target.weight
        count = self.sample.n_rows
        if penalty.blocks:
            penalty = replace(penalty, blocks=tuple(_for_sample(b, share) for b in penalty.blocks))
        guess = self._null_hessian(loss, penalty, point) if self.is_typical else None
        loss = replace(loss, designs=self.sample, scale=1 / share, single=self.takes_single(guess))
        found = newton(
            Objective(loss, penalty),
            point,
            # The sample's own error is a decrement of about one row's loss for each coefficient.
            tolerance=lambda total: 0.5 * point.size * abs(total) / count,
            max_iter=20,
            hessian_cost=self.hessian_cost * (self.hessian_cost > _DEAR_HESSIAN),
            guess=guess,
        )
        if found.status is not Status.CONVERGED:
            return Start(point)
        error = point.size * max(2 * found.history[-1] / count, noise / share)
        return Start(found.point, found.last.hessian if self.is_typical else None, 10 * error)

    def _null_hessian(self, loss: RowLoss, penalty: Penalty, point: Array) -> Hessian | None:
        """At the null model every row has the same information, so the Hessian is a multiple of
        the Gram matrix."""
        terms, target, coordinates = self.rows.terms, self.rows.target, loss.coordinates
        varied = terms.schema.roles.keys() & {"offset", "exposure"} or not terms.intercept
        if varied or penalty.lasso.any() or coordinates.free is not None:
            return None
        with np.errstate(all="ignore"):
            y, eta = np.array([target.low]), coordinates.coef(point)[:, :1]
            each = loss.likelihood.derivatives(y, eta, Information.EXPECTED).second
        each = each[:, 0] * target.weight / self.gram[0, 0]
        grams = (
            [size * self.gram for size in each]
            if self.rows.is_sparse
            else each[:, None, None] * self.gram
        )
        return penalty.added_to(coordinates.hessian(grams))


def _for_sample(block: VarianceBlock, share: float) -> VarianceBlock:
    """A prior worth one of the sample's rows. Under a weaker one, a curve's ends would follow the
    few rows that the sample has there, and be far from the others."""
    if isinstance(block, PenaltyBlock):
        return replace(block, strengths=np.full(block.n_parameters, block.unit / share))
    return replace(block, covariance=block.covariance * share)


def _draw(rows: TrainingDesign, outputs: int) -> Source[Design] | None:
    count = rows.visited
    affordable = min(count // 32, 2**21 // (1 + rows.terms.n_dense))
    plain = rows.terms.named_columns if rows.terms.is_penalised else rows.candidates
    size = max(16_384, 40 * outputs * len(plain), affordable)
    sample = rows.designs.subsample(size, counted=count, saving=4)
    return LocalSource.of(sample) if sample else None
