"""Tables drawn from each family, by NumPy alone, with the model that should describe them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone

import likelier as lk


@dataclass(frozen=True)
class World:
    model: object
    outcome: Callable
    """Of a generator and each row's score."""
    trials: int | None = None

    def table(self, rng, rows):
        X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
        return X, self.outcome(rng, 1 + 0.5 * X.a.to_numpy() - 0.3 * X.b.to_numpy())

    @property
    def roles(self):
        return {"trials": self.trials} if self.trials else {}

    def fit(self, X, y):
        return clone(self.model).fit(X, y, **self.roles)


def gamma(rng, eta):
    return rng.gamma(2, np.exp(eta) / 2)


def poisson(rng, eta):
    return rng.poisson(np.exp(eta))


def negative_binomial(rng, eta):
    return rng.negative_binomial(2, 2 / (2 + np.exp(eta)))


def tweedie(rng, eta, power=1.4, dispersion=1.5):
    mu = np.exp(eta)
    count = rng.poisson(mu ** (2 - power) / (dispersion * (2 - power)))
    return rng.gamma(
        count * (2 - power) / (power - 1), dispersion * (power - 1) * mu ** (power - 1)
    )


def with_zeros(outcome):
    return lambda rng, eta: outcome(rng, eta) * (rng.random(len(eta)) > 0.25)


WORLDS = {
    "linear": World(lk.LinearRegression(), lambda rng, eta: rng.normal(eta)),
    "gaussian-log": World(lk.GLM(link="log"), lambda rng, eta: rng.normal(np.exp(eta))),
    "student": World(lk.GLM("student_t"), lambda rng, eta: eta + rng.standard_t(4, len(eta))),
    "binomial": World(
        lk.GLM("binomial"), lambda rng, eta: rng.binomial(8, 1 / (1 + np.exp(-eta))), trials=8
    ),
    "poisson": World(lk.GLM("poisson"), poisson),
    "negative-binomial": World(lk.GLM("negative_binomial"), negative_binomial),
    "quasi-wide": World(
        lk.GLM("quasi_poisson"), lambda rng, eta: rng.negative_binomial(np.exp(eta) / 2, 1 / 3)
    ),
    "quasi-narrow": World(
        lk.GLM("quasi_poisson"),
        lambda rng, eta: rng.binomial((np.exp(eta + 2) + rng.random(len(eta))).astype(int), 0.5),
    ),
    "gamma": World(lk.GLM("gamma"), gamma),
    "inverse-gaussian": World(
        lk.GLM("inverse_gaussian"), lambda rng, eta: rng.wald(np.exp(eta), 10)
    ),
    "lognormal": World(lk.GLM("lognormal"), lambda rng, eta: rng.lognormal(eta, 0.8)),
    "tweedie": World(lk.GLM(lk.Tweedie(1.4)), tweedie),
    "tweedie-power": World(lk.GLM(lk.Tweedie()), tweedie),
    "gamma-dispersion": World(lk.GLM("gamma", dispersion="~ 1"), gamma),
    "gamma-hurdle": World(lk.GLM("gamma", zeros="~ 1"), with_zeros(gamma)),
    "poisson-zeros": World(lk.GLM("poisson", zeros="~ 1"), with_zeros(poisson)),
    "negative-binomial-zeros": World(
        lk.GLM("negative_binomial", zeros="~ 1"), with_zeros(negative_binomial)
    ),
}

every_world = list(WORLDS)


def transformed(outcome, y, rng):
    """The randomised probability integral transform, which is uniform if the model is right."""
    upper = outcome.cdf(y)
    lower = outcome.cdf(y - 1) if outcome.discrete else np.where(y == 0, 0, upper)
    return rng.uniform(np.minimum(lower, upper), upper)
