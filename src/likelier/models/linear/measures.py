"""How well a GLM fits: its dispersion, likelihood and evidence, by R's conventions."""

import math

import numpy as np
from scipy import special

from likelier.arrays import Array
from likelier.data.linear.design import Design
from likelier.data.training import Note
from likelier.distributions.continuous import LOG_2PI
from likelier.distributions.families import Binomial, Family, Gaussian, NegativeBinomial, Poisson
from likelier.distributions.likelihoods import Curvature, held_scores, likelihood_of
from likelier.distributions.links import LINKS, Identity, Power
from likelier.distributions.predictive import Response
from likelier.errors import DataError
from likelier.models.linear.inference import Quality, flat_count, laplace_evidence
from likelier.solvers.linear.estimate import Estimate
from likelier.solvers.linear.glm import Baseline
from likelier.solvers.linear.task import Target, Task


def baseline(task: Task, family: Family, link_name: str) -> Baseline:
    target, link, likelihood = task.target, LINKS[link_name], likelihood_of(family, link_name)
    response, mean = Response(family, link), np.array([target.mean])
    with np.errstate(all="ignore"):
        if not (isinstance(link, Identity) or target.mean > 0):
            mean = np.array([target.high / 2])
        score = link.score(mean)
    if not (
        response.allows(score).all() and math.isclose(link.mean(score)[0], mean[0], rel_tol=1e-5)
    ):
        raise DataError(
            f"The target {task.terms.schema.title('y')!r} averages {target.mean:g}, which is no "
            f"mean for the {family.name} family with the {link_name} link, so no finite fit "
            "exists. Check the column, or choose another family or link."
        )
    variance, has_units = family.variance(mean)[0], isinstance(link, Identity | Power)
    information = link.slopes(score, mean)[0][0] ** 2 / variance
    return Baseline(
        score - target.offset / target.weight,
        float(max(mean[0] ** 2, 1e-16 * target.high**2) / variance),
        float(information) if has_units or family.has_dispersion else 1.0,
        can_separate=bool((likelihood.favoured(np.array([target.low, target.high])) >= 0).any()),
        scores_have_units=has_units,
    )


def _gaussian_log_likelihood(deviance: float, target: Target, variance: float) -> float:
    if not variance:
        return math.inf
    spread = target.repeats * (LOG_2PI + math.log(variance)) - target.log_precision
    return -(spread + deviance / variance) / 2


def of_least_squares(estimate: Estimate, target: Target, known: float | None) -> Quality:
    rows, count, deviance = target.repeats, estimate.n_coefficients, estimate.deviance
    log_likelihood = _gaussian_log_likelihood(deviance, target, known or deviance / rows)
    if known:
        marginal = laplace_evidence(estimate, log_likelihood, known)
        return Quality(rows, known, rows - count, math.inf, log_likelihood, count, marginal)
    # A normal prior in noise sds is conjugate: it spends no rows, and its penalty counts as error.
    df = rows - (count if estimate.lasso.any() else flat_count(estimate))
    squares, marginal = deviance + estimate.shrinkage, math.nan
    if df > 0 and squares and flat_count(estimate) <= 1:
        noise = math.lgamma(df / 2) - df / 2 * math.log(math.pi * squares)
        marginal = estimate.log_volume + target.log_precision / 2 + noise
    dispersion = squares / df if df > 0 else math.nan
    return Quality(rows, dispersion, rows - count, df, log_likelihood, count + 1, marginal)


def of_glm(
    task: Task, estimate: Estimate, family: Family, link: str, known: float | None
) -> tuple[Quality, list[Note]]:
    target, count, deviance = task.target, estimate.n_coefficients, estimate.deviance
    placed = np.zeros(task.terms.width)
    placed[task.terms.columns] = estimate.mode.mean[0]
    likelihood, response = likelihood_of(family, link), Response(family, LINKS[link])
    by_deviance = known or max(deviance / target.weight, 1e-300)

    def summarize(design: Design) -> tuple[float, float]:
        eta, y, w = design.offset_scores(placed), design.target, design.fit_weight
        with np.errstate(all="ignore"):
            _, slope, information = likelihood.terms(y, eta[None], Curvature.EXPECTED)
            pearson = np.nansum(w * slope[0] * np.divide(slope, information)[0])
            held = held_scores(response.link, eta)
            beyond = 0.0 if held is eta else float(w @ (slope[0] * (eta - held))) / by_deviance
            return float(pearson), _log_likelihood(response, design, held, by_deviance) - beyond

    pearson, log_likelihood = task.designs.reduce(summarize)
    rows, df = target.repeats, target.repeats - count
    if isinstance(family, Gaussian):
        log_likelihood = _gaussian_log_likelihood(deviance, target, known or deviance / rows)
    # Without a Hessian, the rows that a ridge spends are unknown, and matter if terms are many.
    unknown = df <= 0 or (estimate.mode.root is None and estimate.ridge.any() and count > rows / 2)
    dispersion = known or (math.nan if unknown else pearson / df)
    parameters = count + (known is None or isinstance(family, NegativeBinomial))
    marginal = laplace_evidence(estimate, log_likelihood, by_deviance)
    quality = Quality(
        rows, dispersion, df, math.inf if known else df, log_likelihood, parameters, marginal
    )
    return quality, _dispersion_notes(family, pearson, df, grouped=target.weight > rows)


def _log_likelihood(response: Response, design: Design, eta: Array, dispersion: float) -> float:
    y, w = design.target, design.fit_weight
    if isinstance(response.family, Binomial):
        trials = design.roles.get("trials", w / design.weight)
        return float(response.at(eta, 1 / trials).log_prob(y * np.rint(trials)) @ (w / trials))
    if response.family.name in ("gaussian", "tweedie"):
        # The first has a closed form. R gives none for the second, whose density is a series.
        return math.nan
    try:
        return float(response.at(eta, dispersion).log_prob(y) @ w)
    except NotImplementedError:
        return math.nan


def _dispersion_notes(family: Family, pearson: float, df: float, grouped: bool) -> list[Note]:
    if isinstance(family, NegativeBinomial) and family.theta == math.inf:
        return [Note("The counts vary no more than Poisson's, so theta is infinite.")]
    testable = isinstance(family, Poisson) or (isinstance(family, Binomial) and grouped)
    if not testable or df <= 0 or pearson < 1.2 * df or special.chdtrc(df, pearson) > 0.001:
        return []
    remedy = 'Use family="negative_binomial"'
    if isinstance(family, Binomial):
        remedy += ", with the trials as exposure, if successes are rare; otherwise HC3 errors"
    return [
        Note(
            f"The fit is overdispersed: Pearson's chi-square is {pearson / df:.3g} times its "
            f"degrees of freedom, so standard errors and intervals are too narrow. {remedy}."
        )
    ]
