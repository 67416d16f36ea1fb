"""A first look at a likelihood's rows: a sample to start from, their geometry, a Hessian's cost."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array
from likelier.data.linear.design import Design
from likelier.distributions.likelihoods import Curvature, output_pairs
from likelier.engine.local import LocalSource
from likelier.engine.source import Source
from likelier.solvers.linear import rank
from likelier.solvers.linear.penalty import Penalised, Penalty
from likelier.solvers.linear.problem import Problem
from likelier.solvers.linear.task import Task
from likelier.solvers.newton import Outcome, newton

# Work is rows × coefficients². Below the first, a Hessian costs no more than a call's overhead.
_NOTICEABLE_WORK, _WORK_FOR_THREADS = 2e7, 2e8


def _work(task: Task, outputs: int) -> float:
    return task.target.rows * float(outputs * task.candidates.sum()) ** 2


def shared_out(task: Task, outputs: int) -> Task:
    """Cut up a lone block if its Hessian is work enough for several threads."""
    designs = task.designs
    if designs.n_blocks > 1 or not designs.in_memory or _work(task, outputs) < _WORK_FOR_THREADS:
        return task
    rows = next(designs.map(lambda design: design))
    return replace(task, designs=LocalSource.of(rows, -(-len(rows) // 4)))


class Start(NamedTuple):
    coef: Array
    hessian: Array | None = None
    """A stand-in for the one there."""
    trusted_gain: float = math.inf
    """More than a sample's error explains. A far outlier that the sample missed, and that its fit
    puts on the wrong side, bends the loss at a corner which Newton's steps only creep towards."""


@dataclass(frozen=True, eq=False)
class Survey:
    task: Task
    pilot: Source[Design] | None
    """A sample, where the table is several times as large."""
    gram: Array
    """Of the design's columns: the sample's if that settles the geometry, or else every row's."""
    geometry: rank.Geometry | None
    hessian_cost: float
    """In gradient passes."""
    pilot_is_typical: bool
    """A sample says little of a rare level, so that its Hessian would mislead."""

    @classmethod
    def of(cls, task: Task, outputs: int, *, find_geometry: bool) -> Self:
        terms, pilot = task.terms, _draw(task, outputs)
        columns, centre = terms.columns[task.candidates], terms.centre[task.candidates]
        chosen = np.ix_(columns, columns)
        gram = (pilot or task.designs).reduce(_gram)
        geometry = rank.from_gram(gram[chosen], centre, None) if pilot else None
        typical = geometry is not None and terms.width == 1 + terms.n_dense
        if find_geometry and geometry is None:
            gram = task.designs.reduce(_gram) if pilot else gram
            measure = partial(rank.residual_norms, task.designs, columns)
            geometry = rank.from_gram(gram[chosen], centre, measure)
            geometry = geometry or rank.from_root(rank.qr_root(task.designs, columns), centre)
        cost = len(output_pairs(outputs)[0]) / outputs**0.5 * (0.6 + terms.n_dense / 50)
        cost *= _work(task, outputs) > _NOTICEABLE_WORK
        return cls(task, pilot, gram, geometry if find_geometry else None, cost, typical)

    def warm_start(self, problem: Problem, coef: Array, penalty: Penalty, noise: float) -> Start:
        """A better start than the baseline's `coef`. `noise` is the outcome's sd, or else 1."""
        if self.pilot is None:
            return Start(coef, self._baseline_hessian(problem, coef, penalty))
        share = self.pilot.reduce(lambda d: d.fit_weight.sum()) / self.task.target.weight
        objective = Penalised(replace(problem, designs=self.pilot, scale=1 / share), penalty)
        rows, typical = self.pilot.n_rows, self.pilot_is_typical
        found = newton(
            objective,
            objective.point_of(coef),
            # The sample's own error is a gain of about one row's loss for each coefficient.
            tolerance=lambda loss: 0.5 * coef.size * loss / rows,
            max_iter=20,
            hessian_cost=self.hessian_cost * (self.hessian_cost > 5),
            guess=self._baseline_hessian(problem, coef, penalty) if typical else None,
        )
        if found.outcome is not Outcome.CONVERGED:
            return Start(coef)
        hessian = found.last.hessian if typical else None
        error = coef.size * max(2 * found.history[-1] / rows, noise**2 / share)
        return Start(objective.coef_of(found.point), hessian, 10 * error)

    def _baseline_hessian(self, problem: Problem, coef: Array, penalty: Penalty) -> Array | None:
        """Rows with one score curve alike, so their Gram matrix serves."""
        terms, target = self.task.terms, self.task.target
        varied = terms.schema.roles.keys() & {"offset", "exposure"} or not terms.intercept
        if varied or penalty.lasso.any():
            return None
        with np.errstate(all="ignore"):
            row = problem.likelihood.terms(np.array([target.low]), coef[:, :1], Curvature.EXPECTED)
        grams = row.curvature[:, :, None] * (target.weight / self.gram[0, 0]) * self.gram
        return problem.assemble(grams) + Penalised(problem, penalty).precision


def _gram(design: Design) -> Array:
    return design.grams(design.fit_weight[None])[0]


def _draw(task: Task, outputs: int) -> Source[Design] | None:
    rows = task.target.rows
    affordable = min(rows // 32, 2**21 // (1 + task.terms.n_dense))
    size = max(16_384, 40 * outputs * int(task.candidates.sum()), affordable)
    sample = task.designs.sample(size * task.designs.n_rows // rows) if rows >= 4 * size else None
    return LocalSource.of(sample) if sample else None
