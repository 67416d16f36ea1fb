"""How well a linear model fits: its dispersion, likelihood and evidence, by R's conventions."""

import math
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array
from likelier.distributions.continuous import LOG_2PI
from likelier.linear.aliasing import STIFF, pinned
from likelier.linear.fit import FitStatistics
from likelier.linear.problem import Problem
from likelier.optimize.curvature import Curvature, Hessian, factorise
from likelier.outcomes.target import ScoredRows
from likelier.terms.design import Design


class Complexity(NamedTuple):
    """What the prior makes of the coefficients."""

    effective: float
    """Their effective number."""
    flat: int
    """Those that have no normal prior."""
    shrinkage: float = 0.0
    """Twice the normal priors' penalty at the mode."""
    log_volume: float = math.nan
    """Half the log-determinant of the posterior covariance, less that of the priors. It is NaN
    unless every coefficient but the intercepts has a normal prior."""
    group_volume: float = math.nan
    """With groups: the same for the coefficients that lme4's likelihood integrates out."""
    group_parameters: float = math.nan
    """With groups: the other coefficients' effective number, and the variances."""

    @classmethod
    def of(
        cls, problem: Problem, point: Array, curvature: Curvature | None, hessian: Hessian | None
    ) -> Self:
        penalty, coordinates = problem.penalty, problem.coordinates
        if penalty.is_flat:
            return cls(coordinates.size, coordinates.size)
        flat, shrinkage = int((~penalty.proper).sum()), float(penalty.gradient(point) @ point)
        if penalty.lasso.any():
            count = int(np.count_nonzero(problem.coef(point)))
            return cls(
                min(count, int(np.count_nonzero(point)) + bool(problem.rows.reduced)),
                count,
                shrinkage,
            )
        if curvature is None:
            return cls(coordinates.size, flat, shrinkage)
        volume = (penalty.log_determinant - curvature.log_determinant) / 2
        if coordinates.contrasts is not None:
            # The intercepts' flat prior has density 1 before their axes are rotated.
            volume += problem.rows.terms.intercept * np.linalg.slogdet(coordinates.contrasts)[1]
        proper = volume if flat <= coordinates.outputs else math.nan
        found = cls(coordinates.size - penalty.trace(curvature), flat, shrinkage, proper)
        if not problem.has_groups:
            return found
        grouped, blocks = (
            np.zeros(len(point), bool),
            [block for block in penalty.blocks if block.owner],
        )
        for block in blocks:
            grouped[block.indices] = True
        count = (
            (~grouped).sum()
            - penalty.trace(curvature, ~grouped)
            + sum(block.n_parameters for block in blocks)
        )
        if not problem.outcome.is_least_squares:
            assert hessian is not None
            integrated = factorise(pinned(hessian, ~penalty.tuned)).log_determinant
            others = (~penalty.tuned).sum() * math.log(STIFF) - np.log(
                penalty.diagonal[penalty.proper & ~penalty.tuned]
            ).sum()
            volume = (penalty.log_determinant - integrated + others) / 2
        return found._replace(group_volume=volume, group_parameters=float(count))

    def noise(self, problem: Problem, deviance: float) -> float:
        """The dispersion at which Laplace's approximation is largest."""
        return (
            problem.options.dispersion or (deviance + self.shrinkage) / problem.rows.target.repeats
        )

    def laplace_evidence(self, log_likelihood: float, dispersion: float) -> float:
        """Exact for a Gaussian with known noise. The intercept's flat prior has density 1."""
        flat = self.flat * (LOG_2PI + math.log(dispersion))
        return log_likelihood + self.log_volume + (flat - self.shrinkage / dispersion) / 2


def fit_statistics(
    problem: Problem, coef: Array, deviance: float, complexity: Complexity
) -> tuple[FitStatistics, list[str]]:
    """With what the residuals say against the family."""
    outcome, target, known = problem.outcome, problem.rows.target, problem.options.dispersion
    rows, count = target.repeats, complexity.effective
    log_likelihood = outcome.log_likelihood(deviance, target, known)
    n_parameters = count + (known is None) + len(outcome.shape)
    by_deviance, remarks, r_squared = known or max(deviance / target.weight, 1e-300), [], None
    dispersion, df = known or math.nan, math.inf if known else rows - count
    if reduced := problem.rows.reduced:
        total = reduced.total_squares(problem.rows.terms.intercept)
        r_squared = 1 - deviance / total if total else math.nan
    elif outcome.has_residuals:

        def summarize(design: Design) -> tuple[float, float]:
            with np.errstate(all="ignore"):
                scored = ScoredRows.of(design, design.offset_scores(coef))
                return outcome.residual_sums(scored, by_deviance)

        pearson, summed = problem.rows.designs.reduce(summarize)
        log_likelihood = summed if math.isnan(log_likelihood) else log_likelihood
        remarks = outcome.diagnose(pearson, rows - count, target)
        # Without a Hessian, the rows that a ridge spends are unknown, and matter if terms are many.
        vague = problem.is_matrix_free and problem.penalty.shrinks and count > rows / 2
        dispersion = known or (math.nan if df <= 0 or vague else pearson / df)
    marginal = complexity.laplace_evidence(log_likelihood, by_deviance)
    if reduced and not known:
        # A normal prior in noise sds is conjugate: it spends no rows, and its penalty is error.
        df, squares, marginal = rows - complexity.flat, deviance + complexity.shrinkage, math.nan
        dispersion = squares / df if df > 0 else math.nan
        if df > 0 and squares:
            noise = math.lgamma(df / 2) - df / 2 * math.log(math.pi * squares)
            marginal = complexity.log_volume + target.log_precision / 2 + noise
    if problem.has_groups:
        n_parameters += complexity.group_parameters - count
        log_likelihood = _with_groups(problem, deviance, complexity, log_likelihood)
    figures = dispersion, rows - count, df, log_likelihood, n_parameters, marginal, r_squared
    return FitStatistics(rows, deviance, *figures), remarks


def _with_groups(
    problem: Problem, deviance: float, complexity: Complexity, conditional: float
) -> float:
    """lme4's log-likelihood: REML for least squares, and otherwise Laplace's approximation."""
    target, known = problem.rows.target, problem.options.dispersion
    if problem.outcome.is_least_squares:
        df, squares = target.repeats - complexity.flat, deviance + complexity.shrinkage
        noise = known or squares / df
        spread = df * (LOG_2PI + math.log(noise)) - target.log_precision + squares / noise
        return complexity.group_volume - spread / 2
    return (
        conditional
        + complexity.group_volume
        - complexity.shrinkage / (2 * complexity.noise(problem, deviance))
    )
