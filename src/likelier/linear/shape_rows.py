"""The scored rows from which an outcome's shape, such as theta, is estimated.

Random effects follow their rows' noise, so at the mode too little of it is left. The slope of
Laplace's evidence in a shape is that of the log-likelihood averaged over the effects' posterior, to
second order. Two scores a row, one sd either side of the posterior's mean, give that average.
"""

from dataclasses import replace

import numpy as np

from likelier.engine.source import Source
from likelier.linear.aliasing import pinned
from likelier.linear.covariance import covariance_of
from likelier.linear.firth import logdet_gradient
from likelier.linear.problem import Problem
from likelier.optimize.curvature import factorise
from likelier.optimize.newton import Solution
from likelier.outcomes.target import ScoredRows
from likelier.terms.design import Design


def scored_rows(problem: Problem, found: Solution) -> Source[ScoredRows]:
    designs, penalty, point = problem.rows.designs, problem.penalty, found.point
    if not problem.has_groups:
        coef = problem.coef(point)
        return designs.derive(lambda design: ScoredRows.of(design, design.offset_scores(coef)))
    assert found.last.hessian is not None
    noise = problem.options.dispersion or 2 * found.last.loss / problem.rows.target.repeats
    curvature = factorise(pinned(found.last.hessian, ~penalty.tuned))
    covariance = covariance_of(curvature, problem.coordinates)
    information, units = problem.outcome.reported_information, problem.null.scores_have_units
    skew = logdet_gradient(problem.row_loss, point, covariance, information, units)
    coef = problem.coef(point - curvature.solve(skew) * noise / 2)

    def either_side(design: Design) -> ScoredRows:
        eta, sd = design.offset_scores(coef), np.zeros((len(coef), len(design)))
        sd[0] = np.sqrt(np.maximum(covariance.of_scores(design)[:, 0, 0] * noise, 0))
        halves = {"sample_weight": design.weight / 2, "fit_weight": design.fit_weight / 2}
        half = replace(design, roles={**design.roles, **halves})
        return ScoredRows.join([ScoredRows.of(half, eta - sd), ScoredRows.of(half, eta + sd)])

    return designs.derive(either_side)
