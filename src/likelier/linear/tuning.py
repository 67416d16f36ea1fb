"""Choosing the priors' variances: expand the likelihood, maximise its evidence, and repeat."""

from dataclasses import replace

import numpy as np

from likelier.arrays import Array
from likelier.linear.covariance import covariance_of
from likelier.linear.evidence import Evidence, likeliest_variances
from likelier.linear.firth import logdet_gradient
from likelier.linear.penalty import Penalty
from likelier.linear.problem import Problem
from likelier.optimize.curvature import is_positive_definite
from likelier.optimize.newton import Quadratic
from likelier.outcomes.outcome import Information

_SETTLED = 1e-7
"""The rise in log evidence, from one expansion to the next, that is too small to pursue."""
_BEST_RATE = 0.01
"""However fast the rises have shrunk, the next is expected to be this share of the last."""
_MOST_EXPANSIONS = 60


def evidence_at(problem: Problem, penalty: Penalty, point: Array, expansion: Quadratic) -> Evidence:
    """With groups, a likelihood that is not normal gets lme4's Laplace approximation: the groups'
    effects are integrated out, and the other coefficients are maximised with the variances."""
    known, rows = problem.options.dispersion, problem.rows.target.repeats
    evidence = Evidence(expansion, point, penalty, known, rows)
    if problem.outcome.is_least_squares or not problem.has_groups:
        return evidence
    evidence = replace(evidence, logdet_slope=np.zeros(len(point)))
    inverse = covariance_of(evidence.integrated, problem.coordinates)
    units = problem.null.scores_have_units
    slope = logdet_gradient(problem.row_loss, point, inverse, _information(problem), units)
    return evidence.with_slope(slope / 2)


def _information(problem: Problem) -> Information:
    return problem.outcome.reported_information


def _expanded(problem: Problem, penalty: Penalty, point: Array) -> Quadratic:
    found = problem.loss(point, information := _information(problem))
    if information is Information.EXPECTED or problem.loss.canonical or not np.isfinite(found.loss):
        return found
    assert found.hessian is not None
    convex = is_positive_definite(penalty.added_to(found.hessian))
    return found if convex else problem.loss(point, Information.EXPECTED)


def _tilted(evidence: Evidence) -> Penalty:
    return replace(evidence.penalty, tilt=evidence.tilt)


def _misleads(expansion: Quadratic, step: Array, there: Quadratic) -> bool:
    """Whether the loss after a step is above its expansion by more than the quadratic term."""
    assert expansion.hessian is not None
    quadratic = step @ (expansion.hessian @ step) / 2
    return not there.loss - expansion.loss - step @ expansion.gradient <= 2 * abs(quadratic)


def _is_far(evidence: Evidence) -> bool:
    """Whether the expansion is more than a standard error from the mode."""
    step = evidence.mode - evidence.about
    return bool(step @ (evidence.hessian @ step) > evidence.noise)


def with_variances(problem: Problem, point: Array) -> tuple[Problem, Array]:
    """The problem at the likeliest variances, and a point near its mode."""
    penalty, exact = problem.penalty, problem.rows.reduced is not None
    expansion, gain = _expanded(problem, penalty, point), 0.0
    # On a table long enough to be sampled, a pass costs more than a whole search.
    dear = problem.pilot is not None and problem.pilot.sample is not None
    for _ in range(_MOST_EXPANSIONS):
        start = evidence_at(problem, penalty, point, expansion)
        best = likeliest_variances(start, thorough=exact or (dear and gain > 0))
        step = best.mode - point
        earlier = gain
        gain = start.cost - best.cost + float(step @ (best.hessian @ step)) / (2 * best.noise)
        rate = max(gain / earlier, _BEST_RATE) if 0 < gain < earlier else 1.0
        if exact or rate * gain < max(_SETTLED, problem.options.tol * abs(best.cost)):
            tuned = replace(problem, penalty=_tilted(best), tuned=True)
            # The loss is the same, and with many levels is slow to make.
            tuned.__dict__.update(row_loss=problem.row_loss, loss=problem.loss)
            return tuned, best.mode
        trial = _expanded(problem, penalty := _tilted(best), point + step)
        if _misleads(expansion, step, trial) and _is_far(start):
            # Variances from such an expansion mean nothing, so the old ones' mode is sought first.
            penalty, step, gain = _tilted(start), start.mode - point, 0.0
            trial = _expanded(problem, penalty, point + step)
        level = expansion.loss + penalty.value(point)
        for length in 0.3 ** np.arange(20):
            if length < 1:
                trial = _expanded(problem, penalty, point + length * step)
            if trial.loss + penalty.value(point + length * step) <= level + 1e-12 * abs(level):
                point, expansion = point + length * step, trial
                break
        else:
            break
    return replace(problem, penalty=penalty, tuned=True, settled=False), point
