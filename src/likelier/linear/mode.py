"""Step two of a fit, `find_mode`: the minimum of one problem, or the terms that have none."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from likelier.arrays import Array, Mask
from likelier.errors import DataError
from likelier.linear.identification import SEPARATION, Identification
from likelier.linear.lbfgs import lbfgs, newton_cg
from likelier.linear.objective import Objective
from likelier.linear.priors import is_flat
from likelier.linear.problem import Problem
from likelier.linear.separation import (
    moves_a_row_far,
    receding_terms,
    separated_terms,
    separates_every_row,
)
from likelier.linear.warm_start import Start, suits_single_precision
from likelier.optimize.newton import Solution, Status, StoppingRule, newton, settled

_LONG_PAST = 1e-3
"""The share of the tolerance by which Newton's steps to any finite optimum have become short."""
_NEARLY_FLAT = 1e-5
"""The decrement, in one row's losses, below which a step that is still long suggests separation."""


class Separation(NamedTuple):
    identified: Identification
    involved: Mask
    """The design columns whose estimates are not finite."""
    reason: str


class Mode(NamedTuple):
    found: Solution
    separated: Separation | None = None


def find_mode(problem: Problem, start: Start) -> Mode:
    options, tolerance = problem.options, partial(_tolerance, problem)
    search = partial(newton, tolerance=tolerance, max_iter=options.max_iter)
    objective = problem.objective
    if problem.rows.reduced:
        return Mode(search(objective, start.point))
    if options.prior == "jeffreys":
        # The Hessian leaves out the prior's curvature, so steps converge only linearly.
        found = search(
            objective,
            start.point,
            tolerance=lambda loss: 1e-4 * tolerance(abs(loss) + problem.noise),
            max_iter=5 * options.max_iter,
            hessian_cost=30,
        )
        return Mode(found)
    separated: list[Separation] = []

    def unless_separated(
        point: Array, step: Array, decrement: float, enough: float
    ) -> Status | None:
        verdict = _verdict(problem, point, step, decrement, enough)
        if isinstance(verdict, Separation):
            separated.append(verdict)
            return Status.SEPARATED
        return verdict

    stop = unless_separated if _may_separate(problem) else settled
    if problem.pilot is None:
        found = _without_hessian(problem, start.point, stop)
        if found.status is Status.SEPARATED and not separated:
            every = problem.rows.terms.mask(problem.identified.columns)
            separated.append(Separation(problem.identified, every, SEPARATION))
        return Mode(found, separated[0] if separated else None)
    search = partial(search, hessian_cost=problem.pilot.hessian_cost, stop=stop)
    single = problem.pilot.takes_single(start.hessian)
    first = (
        Objective(replace(problem.row_loss, single=True), problem.penalty) if single else objective
    )
    found = search(
        first, start.point, guess=start.hessian, trusted_decrement=start.trusted_decrement
    )
    if not math.isfinite(found.history[0]):
        found = search(objective, problem.null_point())
    elif single and not (separated or suits_single_precision(found.last.hessian)):
        rest = search(objective, found.point)
        found = rest._replace(history=found.history[:-1] + rest.history)
    if not math.isfinite(found.history[0]):
        raise DataError(
            "The fit has no valid start: some row's mean is outside the family's range even "
            "with no terms. Check the offset, add an intercept, or use the log link."
        )
    return Mode(found, separated[0] if separated else None)


def _may_separate(problem: Problem) -> bool:
    return is_flat(problem.options.prior) and problem.null.can_separate


def _tolerance(problem: Problem, loss: float) -> float:
    tol, null = problem.options.tol, problem.null
    if reduced := problem.rows.reduced:
        return tol * reduced.total_squares(False) + 1e-300
    floor = null.least_deviance * null.typical_loss * problem.rows.target.weight
    # On a small table a further step costs next to nothing. L-BFGS only estimates its decrement.
    if problem.pilot is None:
        margin = 100.0
    else:
        dear = problem.pilot.hessian_cost or problem.penalty.blocks or problem.rows.is_sparse
        margin = 1.0 if dear else 0.01
    return margin * tol * (2 * abs(loss) + floor)


def _verdict(
    problem: Problem, point: Array, step: Array, decrement: float, tolerance: float
) -> Status | Separation | None:
    """A small decrement proves a finite optimum only if the step also moves no row's score far."""
    rows, typical, coordinates = problem.rows, problem.null.typical_loss, problem.coordinates
    if problem.options.dispersion:
        typical = min(typical, 1) * rows.target.weight / rows.target.rows
    if decrement > max(_NEARLY_FLAT * typical, 100 * tolerance):
        return None
    if not moves_a_row_far(rows, problem.outcome, moved := coordinates.coef(step)):
        return settled(point, step, decrement, tolerance)
    identified = problem.identified.with_baselines(rows, problem.outcome)[0]
    free = identified.columns[~identified.weakly_penalised[identified.columns]]
    if rows.is_sparse or problem.is_matrix_free:
        endless = decrement < _LONG_PAST * tolerance
        involved = receding_terms(rows, problem.outcome, moved, identified.baselines, endless)
        involved &= rows.terms.mask(free)
    else:
        coef = coordinates.coef(point)
        involved = separated_terms(
            rows, problem.outcome, coef, decrement, free, identified.baselines
        )
    if not involved[1:].any():
        return settled(point, step, decrement, 1e-10 * tolerance)
    rows.require_resolvable(involved)
    return Separation(identified, involved, SEPARATION)


def _without_hessian(problem: Problem, point: Array, stop: StoppingRule) -> Solution:
    loss, penalty, steps = problem.row_loss, problem.penalty, problem.options.max_iter
    tolerance, doubtful = partial(_tolerance, problem), _may_separate(problem)
    doubtful &= not problem.identified.weakly_penalised[problem.identified.columns[1:]].all()
    # Under separation it would never end, and only Newton's steps can show that.
    patience = steps if doubtful else 20 * steps
    rough = lbfgs(loss, penalty, point, tolerance=tolerance, max_iter=patience)
    unheld, coef = doubtful and not penalty.shrinks, problem.coef(rough.point)
    if unheld and separates_every_row(problem.rows, problem.outcome, coef):
        return rough._replace(status=Status.SEPARATED)
    return newton_cg(loss, penalty, rough, tolerance=tolerance, max_iter=steps, stop=stop)
