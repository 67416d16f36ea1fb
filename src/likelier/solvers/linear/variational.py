"""The normal distribution that is nearest to a skewed posterior (Opper and Archambeau, 2009).

Laplace's approximation is centred on the mode, so under separation it puts mass where the
likelihood rules it out. This one minimises the divergence, and needs no random numbers.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from likelier.arrays import Array
from likelier.data.linear.design import Design
from likelier.distributions.likelihoods import Curvature, RowTerms, output_pairs
from likelier.distributions.quadrature import score_clouds
from likelier.solvers.linear.problem import Problem, ScoreCovariance, add_up
from likelier.solvers.newton import Quadratic
from likelier.solvers.triangles import damped_cholesky, invert, solve_with


class _Candidate(NamedTuple):
    mean: Array
    precision: Array
    root: Array
    divergence: float
    gradient: Array
    target: Array
    """The precision that would be a fixed point."""


def nearest_normal(
    problem: Problem, prior: Array, mode: Array, hessian: Array, dispersion: float
) -> tuple[Array, Array]:
    """The mean, and a root of the covariance at dispersion 1. `prior` is a precision matrix."""
    sparse_prior = scipy.sparse.csr_array(prior) if len(mode) > 100 else prior
    # In many dimensions, the averages' own error hides a smaller gain.
    negligible = 1e-3 * len(mode) * max(len(mode) / 50, 1)

    def assess(mean: Array, precision: Array) -> _Candidate:
        factor = damped_cholesky(precision)
        root = invert(factor)
        average = _average(problem, mean, root * np.sqrt(dispersion))
        assert average.hessian is not None
        loss = (average.loss + 0.5 * mean @ prior @ mean) / dispersion
        divergence = (
            loss + 0.5 * np.vdot(sparse_prior @ root, root) + np.log(factor.diagonal()).sum()
        )
        gradient = average.gradient.ravel() + prior @ mean
        return _Candidate(mean, precision, root, divergence, gradient, average.hessian + prior)

    best, rate = assess(mode, hessian), 1.0
    # Where every direction separates, the mass lies about twice as far out as the mode.
    if (outer := assess(2 * mode, hessian)).divergence < best.divergence:
        best, rate = outer, 0.3
    for narrowing in 4.0 ** np.arange(1, 10):
        if np.isfinite(best.divergence) and np.isfinite(best.target).all():
            break
        best = assess(mode, narrowing * hessian)
    else:
        return mode, invert(damped_cholesky(hessian))
    for _ in range(60):
        precision = best.precision + rate * (best.target - best.precision)
        step = solve_with(damped_cholesky(precision), best.gradient)
        trial = assess(best.mean - rate * step, precision)
        gain = best.divergence - trial.divergence
        if gain > 0:
            best = trial
        if abs(gain) < negligible * rate or rate < 0.02:
            break
        rate = min(1.0, 1.25 * rate) if gain > 0 else rate / 2
    # Predictions depend most on the mean suiting the covariance, which the last step changed.
    for _ in range(3):
        step = solve_with(damped_cholesky(best.target), best.gradient)
        if step @ best.gradient < 1e-4 * dispersion:
            break
        trial = assess(best.mean - step, best.precision)
        if not trial.divergence < best.divergence:
            break
        best = trial
    return best.mean, best.root


def _average(problem: Problem, mean: Array, root: Array) -> Quadratic:
    """The loss and its derivatives, averaged over normal coefficients."""
    m = problem.outputs
    placed, covariance = problem.placed(mean.reshape(m, -1)), ScoreCovariance.of(problem, root)

    def summarize(design: Design) -> Quadratic:
        pairs = len(output_pairs(m)[0])
        averages = np.empty((1 + m + pairs, len(design)))
        clouds = score_clouds(design.offset_scores(placed), covariance(design), rough=True)
        for rows, scores, weights in clouds:
            y = np.tile(design.target[rows], len(weights))
            terms = problem.likelihood.terms(y, scores.reshape(m, -1), Curvature.EXPECTED)
            parts = [weights @ np.reshape(part, (-1, len(weights), len(rows))) for part in terms]
            averages[:, rows] = np.concatenate(parts)
        return add_up(design, RowTerms(averages[0], averages[1 : 1 + m], averages[1 + m :]))

    with np.errstate(all="ignore"):
        return problem.restricted(problem.designs.reduce(summarize))
