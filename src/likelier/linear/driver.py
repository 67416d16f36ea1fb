"""The one fit of every linear model: prepare, then find the mode and tune until nothing changes."""

import math
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from likelier.arrays import Array
from likelier.errors import SeparationError, listing
from likelier.linear.mode import Mode, find_mode
from likelier.linear.problem import FitOptions, Problem, in_noise_units, prepare
from likelier.linear.rank import GRAM_INFLATION
from likelier.linear.repeats import with_repeats_merged
from likelier.linear.shape_rows import scored_rows
from likelier.linear.steady_tuning import with_steady_variances
from likelier.linear.training_design import TrainingDesign
from likelier.linear.tuning import with_variances
from likelier.linear.variance_blocks import PenaltyBlock
from likelier.linear.warm_start import Start
from likelier.optimize.newton import Solution, Status
from likelier.optimize.triangles import cholesky
from likelier.outcomes.outcome import Information, Outcome

_SETTLED = 1e-8
"""The relative change in the noise at which it is no longer revised."""
_RUNAWAY = 4.0
"""In sds of the weak prior: an effect of 10 on a log scale, which no finite optimum has."""

Revision: TypeAlias = tuple[Problem, Array | None]
"""The next problem, with a start if its mode must be found again."""


class Solved(NamedTuple):
    problem: Problem
    found: Solution
    steps: int
    """Over every search. `found` has the history of the last one alone."""


def solve(rows: TrainingDesign, outcome: Outcome, options: FitOptions) -> Solved:
    # Least squares makes one pass, and shapes and variances are first sought on samples of rows.
    if not (outcome.is_least_squares or outcome.shape or rows.terms.is_penalised):
        rows = with_repeats_merged(rows)
    return _solved(*prepare(rows, outcome, options))


def solve_reweighted(earlier: Solved, rows: TrainingDesign, outcome: Outcome) -> Solved:
    """For the same rows under other weights and offsets, from the `earlier` mode if possible."""
    if problem := earlier.problem.reweighted(rows):
        return _solved(problem, Start(earlier.found.point, earlier.found.last.hessian))
    return solve(rows, outcome, earlier.problem.options)


def _solved(problem: Problem, start: Start) -> Solved:
    steps = 0
    for turns_left in range(problem.options.max_iter, -1, -1):
        if problem.penalty.blocks and not problem.tuned:
            tuned, near = with_variances(problem, start.point)
            if not _is_trusted(tuned):
                tuned, near = with_steady_variances(problem, start.point)
            problem, start = tuned, Start(near)
        mode = find_mode(problem, start)
        steps += len(mode.found.history) - 1
        revised, point = tune(problem, mode)
        if point is None:
            found = (
                mode.found if revised.settled else mode.found._replace(status=Status.OUT_OF_PASSES)
            )
            return Solved(revised, found, steps)
        if turns_left:
            problem, start = replace(revised, tuned=False, settled=True), Start(point)
    return Solved(problem, mode.found._replace(status=Status.OUT_OF_PASSES), steps)


def _is_trusted(tuned: Problem) -> bool:
    """An expansion that is not convex seems to gain evidence from a prior that vanishes."""
    blocks = () if tuned.rows.reduced else tuned.penalty.blocks
    return tuned.settled and not any(isinstance(b, PenaltyBlock) and b.is_weakest for b in blocks)


def tune(problem: Problem, mode: Mode) -> Revision:
    """Make the first change that this mode calls for."""
    if mode.separated is not None:
        return _hold_separated(problem, mode)
    for revise in _hold_further, _rescale_lasso, _precondition, _refit_shape, _refit_noise:
        problem, point = revise(problem, mode.found)
        if point is not None:
            break
    return problem, point


def _hold_separated(problem: Problem, mode: Mode) -> Revision:
    assert mode.separated is not None
    held = problem.holding(*mode.separated)
    # Axes that were mixed to suit the rows alone may not suit the prior.
    if problem.premultiplied and (root := held.hessian_root(held.null_point())) is not None:
        held = held.preconditioned(root)
    return held, held.null_point()


def _hold_further(problem: Problem, found: Solution) -> Revision:
    """A level with no zeros, or with no spread, sends a further parameter's terms to infinity."""
    rows, identified, runaways = problem.rows, problem.identified, []
    for name in [name for name in rows.terms.others if name not in identified.held_parameters]:
        coef = problem.coef(found.point)[problem.outcome.parameters.index(name)]
        sizes = np.abs(coef) * np.sqrt(rows.weak_ridge)
        if sizes[rows.terms.predictor_of(name).columns].max() > _RUNAWAY:
            runaways.append(name)
    if not runaways:
        return problem, None
    if problem.options.prior is None:
        raise SeparationError(
            f"No finite estimate exists for the terms of {listing(runaways)}. Use prior='auto'."
        )
    held = problem.recompiled(
        replace(identified, held_parameters=(*identified.held_parameters, *runaways))
    )
    return held, held.null_point()


def _rescale_lasso(problem: Problem, found: Solution) -> Revision:
    """The joint mode of coefficients and noise (Städler, Bühlmann and van de Geer, 2010)."""
    penalty, point, rows = problem.penalty, found.point, problem.rows.target.repeats
    if problem.options.dispersion or not penalty.lasso.any():
        return problem, None
    squares = 2 * problem.objective.evaluate(point, Information.NONE).loss
    size = float(penalty.lasso @ np.abs(point)) / math.sqrt(problem.noise)
    noise = ((size + math.sqrt(size**2 + 4 * rows * squares)) / (2 * rows)) ** 2
    if math.isclose(noise, problem.noise, rel_tol=2 * _SETTLED) or not noise:
        return problem, None
    return in_noise_units(problem, noise), point


def _precondition(problem: Problem, found: Solution) -> Revision:
    """Mix the axes if the rows that matter at the mode make the terms nearly collinear."""
    hessian, penalty = found.last.hessian, problem.penalty
    fixed = not (penalty.lasso.any() or penalty.blocks) and problem.coordinates.free is None
    if (
        not isinstance(hessian, np.ndarray)
        or problem.premultiplied
        or problem.rows.reduced
        or not fixed
    ):
        return problem, None
    factor = cholesky(hessian)
    if factor is not None and all(factor.diagonal() ** 2 * GRAM_INFLATION > hessian.diagonal()):
        return problem, None
    if (root := problem.hessian_root(found.point)) is None:
        return problem, None
    return problem.preconditioned(root), (problem.coordinates.as_grid(found.point) @ root.T).ravel()


def _refit_shape(problem: Problem, found: Solution) -> Revision:
    if not problem.outcome.shape or found.status is not Status.CONVERGED:
        return problem, None
    outcome, moved = problem.outcome.refitted(scored_rows(problem, found))
    return replace(problem, outcome=outcome), found.point if moved else None


def _refit_noise(problem: Problem, found: Solution) -> Revision:
    """Jeffreys's prior weighs against the likelihood by the dispersion."""
    options = problem.options
    if options.prior != "jeffreys" or options.dispersion or problem.rows.reduced:
        return problem, None
    noise = problem.mean_deviance(found.point)
    same = found.status is not Status.CONVERGED or math.isclose(
        noise, problem.noise, rel_tol=_SETTLED
    )
    return (problem, None) if same else (replace(problem, noise=noise), found.point)
