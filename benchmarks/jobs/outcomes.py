import numpy as np
import pandas as pd
from harness import Race, best_time, check, job
from jobs.curves import PATIENCE, in_r
from scipy import special

import likelier as lk


def scored(rows, columns=10):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return rng, X, X @ np.full(columns, 0.18)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def by_likelihood(ours, theirs):
    return Race(
        ours,
        {"statsmodels": theirs},
        lambda model: -model.log_likelihood_,
        peer_objective=lambda result: -result.llf,
    )


@job("Zero-inflated Poisson", "200k × 10", 2)
def inflated_poisson():
    from statsmodels.discrete.count_model import ZeroInflatedPoisson

    rng, X, score = scored(200_000)
    y = rng.poisson(np.exp(1 + score)) * (rng.random(len(X)) > 0.25)
    return by_likelihood(
        lambda: lk.GLM("poisson", zeros="~ 1").fit(X, y),
        lambda: ZeroInflatedPoisson(y, with_ones(X)).fit(maxiter=200, disp=False),
    )


@job("Zero-inflated negative binomial", "50k × 10", 2)
def inflated_negative_binomial():
    from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP

    rng, X, score = scored(50_000)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + score))) * (rng.random(len(X)) > 0.25)
    return by_likelihood(
        lambda: lk.GLM("negative_binomial", zeros="~ 1").fit(X, y),
        lambda: ZeroInflatedNegativeBinomialP(y, with_ones(X)).fit(maxiter=200, disp=False),
    )


@job("Student's t regression", "50k × 10", 2)
def student():
    from statsmodels.miscmodels.tmodel import TLinearModel

    rng, X, score = scored(50_000)
    y = score + rng.standard_t(4, len(X))
    return by_likelihood(
        lambda: lk.GLM("student_t").fit(X, y),
        lambda: TLinearModel(y, with_ones(X)).fit(method="bfgs", maxiter=200, disp=False),
    )


@job("Ordinal, 5 classes", "50k × 10", 2)
def ordinal():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    rng, X, score = scored(50_000)
    y = np.digitize(score + rng.logistic(size=len(X)), special.logit([0.2, 0.4, 0.6, 0.8]))
    return by_likelihood(
        lambda: lk.OrdinalRegression().fit(X, y),
        lambda: OrderedModel(y, X, distr="logit").fit(method="bfgs", maxiter=200, disp=False),
    )


@job("Quasi-Poisson", "200k × 10", 2)
def quasi_poisson():
    import statsmodels.api as sm

    rng, X, score = scored(200_000)
    y = rng.negative_binomial(np.exp(1 + score), 0.5)
    return Race(
        lambda: lk.GLM("quasi_poisson").fit(X, y),
        {"statsmodels": lambda: sm.GLM(y, with_ones(X), sm.families.Poisson()).fit(scale="X2")},
        lambda model: model.deviance_,
        peer_objective=lambda result: result.deviance,
    )


def tweedie(rng, score):
    count = rng.poisson(np.exp(score / 2))
    return rng.gamma(count, np.exp(score / 2))


def negative_binomial(rng, score):
    return rng.negative_binomial(2, 2 / (2 + np.exp(1 + score)))


def with_zeros(draw):
    return lambda rng, score: draw(rng, score) * (rng.random(len(score)) > 0.25)


def gamma(rng, score):
    return rng.gamma(2, np.exp(score))


TERMS = "~ x0 + x1"
OUTCOMES = {
    "Gaussian with a dispersion formula": (
        lk.GLM(dispersion=TERMS),
        f"gaussian, dispformula={TERMS}",
        lambda rng, score: rng.normal(score, np.exp(score / 2)),
    ),
    "Negative binomial with a zeros formula": (
        lk.GLM("negative_binomial", zeros=TERMS),
        f"nbinom2, ziformula={TERMS}",
        with_zeros(negative_binomial),
    ),
    "Gamma hurdle": (
        lk.GLM("gamma", zeros=TERMS),
        f"ziGamma('log'), ziformula={TERMS}",
        with_zeros(gamma),
    ),
    "Student's t": (
        lk.GLM("student_t"),
        "t_family",
        lambda rng, score: score + rng.standard_t(4, len(score)),
    ),
    "Tweedie with its power": (lk.GLM(lk.Tweedie()), "tweedie", tweedie),
}
"""Each has our model, glmmTMB's arguments, and a draw of the outcome from a score."""


def table_of(rows, draw):
    rng, X, score = scored(rows)
    return pd.DataFrame(X).add_prefix("x").assign(y=draw(rng, score))


def against_glmmtmb(model, arguments, draw):
    table = table_of(10_000, draw)
    call = f"glmmTMB(y ~ {' + '.join(table.columns[:-1])}, d, family={arguments})"
    return Race(
        lambda: model.fit(table, "y"),
        {"glmmTMB": lambda: in_r("glmmTMB", table, call, "-logLik(fit)")},
        lambda model: -model.log_likelihood_,
        tolerance=1e-7,
        peer_objective=float,
    )


def intervals_in_fits(model, draw):
    table = table_of(1_000_000, draw)
    fit = best_time(lambda: model.fit(table, "y"), PATIENCE / 10)[0]
    return best_time(lambda: model.predict_dist(table).interval(), PATIENCE / 10)[0] / fit


for name, case in OUTCOMES.items():
    job(f"{name}, against R", "10k × 10", 5)(lambda case=case: against_glmmtmb(*case))

for name, *case in [
    ("gamma", lk.GLM("gamma"), gamma),
    ("negative binomial", lk.GLM("negative_binomial"), negative_binomial),
    ("Tweedie", lk.GLM(lk.Tweedie(1.5)), tweedie),
    ("zeros formula", *OUTCOMES["Negative binomial with a zeros formula"][::2]),
]:
    check(f"Intervals for 1M rows, {name}", " fits", 10)(lambda case=case: intervals_in_fits(*case))
