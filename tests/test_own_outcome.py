"""An outcome with two parameters is one class, and its derivatives come for free."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likelier as lk
from likelier.outcomes.outcome import Outcome
from likelier.outcomes.target import Range


class BetaOutcome(Outcome):
    name, parameters, range = (
        "beta",
        ("mean", "log_precision"),
        Range(0, 1, includes_low=False, includes_high=False),
    )

    def start(self, mean):
        return [special.logit(mean), 0.0]

    def distribution(self, eta, dispersion):
        mean, precision = special.expit(eta[0]), np.exp(eta[1])
        return lk.distributions.Beta(mean * precision, (1 - mean) * precision)


def test_beta_regression_reaches_scipys_maximum():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    mean = special.expit(0.5 + x)
    y = rng.beta(20 * mean, 20 * (1 - mean))

    def loss(b):
        mean, precision = special.expit(b[0] + b[1] * x), np.exp(b[2])
        return -stats.beta.logpdf(y, mean * precision, (1 - mean) * precision).sum()

    best, model = optimize.minimize(loss, [0, 0, 1]), lk.GLM(BetaOutcome()).fit({"x": x}, y)
    assert model.converged_
    assert_allclose([model.intercept_, *model.coef_, model.log_precision_], best.x, rtol=1e-5)
    assert_allclose([model.log_likelihood_, model.aic_], [-best.fun, 2 * best.fun + 6])
    slopes = [optimize.approx_fprime(best.x + h, loss, 1e-5) for h in np.eye(4, 3) * 1e-4]
    hessian = (slopes[:3] - slopes[3]) / 1e-4
    assert_allclose(model.coef_se_, np.sqrt(np.linalg.inv(hessian)[1, 1]), rtol=1e-3)
    low, high = model.predict_dist({"x": x}).interval(0.9)
    assert 0.87 < np.mean((low < y) & (y < high)) < 0.93
