"""A stray code such as 9999 in a table so large that a fit starts from a sample which lacks it."""

import warnings

import numpy as np
import pytest
from scipy import optimize, special

import likelier as lk

ROWS = 70_000


def poisson(y, eta, _):
    return y * eta - np.exp(eta) - special.gammaln(y + 1)


def gamma(y, eta, shape):
    scaled = np.log(shape * y) - eta
    return shape * scaled - np.exp(scaled) - np.log(y) - special.gammaln(shape)


def negative_binomial(y, eta, theta):
    ways = special.gammaln(y + theta) - special.gammaln(theta) - special.gammaln(y + 1)
    return ways + y * eta + theta * np.log(theta) - (y + theta) * np.logaddexp(eta, np.log(theta))


def logit(y, eta, _):
    return special.log_expit((2 * y - 1) * eta)


def probit(y, eta, _):
    return special.log_ndtr((2 * y - 1) * eta)


def cloglog(y, eta, _):
    return np.where(y == 1, np.log(-np.expm1(-np.exp(np.maximum(eta, -700)))), -np.exp(eta))


def table(log_likelihood, stray):
    rng = np.random.default_rng(0)
    mu = np.exp(x := rng.normal(size=ROWS))
    draws = {
        poisson: rng.poisson(mu),
        gamma: rng.gamma(3, mu / 3),
        negative_binomial: rng.negative_binomial(2, 2 / (2 + mu)),
    }
    y = draws.get(log_likelihood, x > rng.logistic(size=ROWS)).astype(float)
    x[0], y[0] = stray, log_likelihood in draws
    return x, y


@pytest.mark.parametrize("stray", [120, 3000, -3000, 99_999, -99_999, 1e9, -1e9])
@pytest.mark.parametrize("truth", [poisson, gamma, negative_binomial, logit, probit, cloglog])
def test_the_fit_reaches_the_maximum_in_few_steps(truth, stray):
    x, y = table(truth, stray)
    name = truth.__name__
    model = lk.GLM("binomial", link=name) if truth in (logit, probit, cloglog) else lk.GLM(name)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        model.fit(x[:, None], y)
        intercept, slope = model.intercept_, model.coef_[0]
        shape = model.theta_ if truth is negative_binomial else ROWS / model.deviance_

        def height(factor=1.0, shape=shape):
            return truth(y, intercept + factor * slope * x, shape).sum()

        assert model.converged_ and model.n_iter_ < 40
        assert model.log_likelihood_ == pytest.approx(height(), rel=1e-9)
        assert height() >= max(height(0.999), height(1.001)) - 1e-6
    if truth is negative_binomial:
        best = optimize.minimize_scalar(lambda theta: -height(shape=theta), bounds=(0.1, 10)).x
        assert model.theta_ == pytest.approx(best, rel=1e-4)
