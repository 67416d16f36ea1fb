import numpy as np
from harness import Race, job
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
