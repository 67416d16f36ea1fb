"""How well a linear model fits: its dispersion, likelihood and evidence, by R's conventions."""

import math
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array
from likelier.distributions.continuous import LOG_2PI
from likelier.engine.local import LocalSource
from likelier.linear.aliasing import STIFF, pinned
from likelier.linear.fit import FitStatistics
from likelier.linear.problem import Problem
from likelier.optimize.curvature import Curvature, Hessian, factorise
from likelier.outcomes.target import FitSums, ScoredRows
from likelier.terms.design import Design

_ROUNDING = 1e-14
"""A mean deviance below this share of a typical one is rounding, and has no likelihood to climb."""
_JUDGED_ROWS, _BLOCK_STRIDE = 800, 16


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
    by_deviance, r_squared = known or max(deviance / target.weight, 1e-300), None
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
        if math.isnan(log_likelihood):
            log_likelihood = outcome.total_log_likelihood(summed, deviance, target)
        # Without a Hessian, the rows that a ridge spends are unknown, and matter if terms are many.
        vague = problem.is_matrix_free and problem.penalty.shrinks and count > rows / 2
        dispersion = known or (math.nan if df <= 0 or vague else pearson / df)
    noise = None
    # The coefficients of the first score are those that bias a dispersion.
    first = max(count - (~outcome.has_terms()).sum(), 0) / outcome.has_terms().sum()
    if dispersion > 0 and (
        known or deviance > _ROUNDING * problem.null.typical_loss * target.weight
    ):
        sums = FitSums(target, deviance, dispersion, first)
        noise, likeliest = outcome.noise(problem.rows.designs, sums)
        log_likelihood = log_likelihood if math.isnan(likeliest) else likeliest
    marginal = complexity.laplace_evidence(log_likelihood, by_deviance)
    if reduced and not known:
        # A normal prior in noise sds is conjugate: it spends no rows, and its penalty is error.
        df, squares, marginal = rows - complexity.flat, deviance + complexity.shrinkage, math.nan
        dispersion = squares / df if df > 0 else math.nan
        if df > 0 and squares:
            integral = math.lgamma(df / 2) - df / 2 * math.log(math.pi * squares)
            marginal = complexity.log_volume + target.log_precision / 2 + integral
    if problem.has_groups:
        n_parameters += complexity.group_parameters - count
        log_likelihood = _with_groups(problem, deviance, complexity, log_likelihood)
    if math.isnan(marginal):
        marginal = _unit_information_evidence(problem, log_likelihood, n_parameters, by_deviance)
    misfits = _misfits(problem, coef, first / rows)
    figures = dispersion, rows - count, df, log_likelihood, n_parameters, marginal, r_squared
    return FitStatistics(rows, deviance, *figures, noise, misfits), [*outcome.remarks(), *misfits]


def _unit_information_evidence(
    problem: Problem, log_likelihood: float, n_parameters: float, dispersion: float
) -> float:
    """A flat prior has no evidence of its own, but one that is worth a single row has -BIC / 2.

    The intercepts' share of that prior is taken back out, since beside a normal prior theirs has
    density 1. The two can then be compared, whatever the target's units.
    """
    intercepts = problem.rows.terms.intercept * int(problem.outcome.has_terms().sum())
    width = LOG_2PI + math.log(dispersion) - math.log(problem.null.information)
    return (
        log_likelihood
        + (intercepts * width - n_parameters * math.log(problem.rows.target.repeats)) / 2
    )


def _misfits(problem: Problem, coef: Array, spent: float) -> tuple[str, ...]:
    rows, designs = problem.rows, problem.rows.unmerged or problem.rows.designs
    if not (problem.outcome.is_checked and rows.is_whole):
        return ()
    if rows.unmerged and rows.unmixing is not None:
        coef = coef @ rows.unmixing.T
    size = min(max(_JUDGED_ROWS, designs.n_rows // 128), 16 * _JUDGED_ROWS)
    # Each block may have to be read again, so a few that are evenly spaced stand for them all.
    blocks = range(designs.n_blocks)[designs.n_blocks // 2 % _BLOCK_STRIDE :: _BLOCK_STRIDE]

    def add(parts: list[ScoredRows], design: Design) -> list[ScoredRows]:
        if (stride := len(design) * len(blocks) // size) > 1:
            design = design.take(slice(None, None, stride | 1))
        return [*parts, ScoredRows.of(design, design.offset_scores(coef))]

    with np.errstate(all="ignore"):
        if isinstance(designs, LocalSource):
            parts = designs.fold(add, list[ScoredRows](), blocks)
        else:
            # A cluster's workers cannot take blocks in turn.
            parts = [ScoredRows.of(d, d.offset_scores(coef))] if (d := designs.sample(size)) else []
        if not parts:
            return ()
        sample = parts[0] if len(parts) == 1 else ScoredRows.join(parts)
        return tuple(problem.outcome.misfits(sample, spent))


def _with_groups(
    problem: Problem, deviance: float, complexity: Complexity, conditional: float
) -> float:
    """lme4's log-likelihood: REML for least squares, and otherwise Laplace's approximation."""
    target, known = problem.rows.target, problem.options.dispersion
    if problem.outcome.is_least_squares:
        df, squares = target.repeats - complexity.flat, deviance + complexity.shrinkage
        noise = known or max(squares / df, 1e-300)
        spread = df * (LOG_2PI + math.log(noise)) - target.log_precision + squares / noise
        return complexity.group_volume - spread / 2
    return (
        conditional
        + complexity.group_volume
        - complexity.shrinkage / (2 * complexity.noise(problem, deviance))
    )
