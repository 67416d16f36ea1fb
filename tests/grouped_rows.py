"""A table with a curve, groups and dates, and a target for each family."""

import pickle

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal
from sklearn.base import clone

import likelier as lk

FAMILIES = (
    *("gaussian", "binomial", "poisson", "negative_binomial", "gamma", "inverse_gaussian"),
    *("tweedie", "softmax"),
)


def grouped_rows(n=400, seed=0):
    rng = np.random.default_rng(seed)
    g, h, k = (rng.integers(levels, size=n) for levels in (15, 8, 3))
    x, z = rng.uniform(0, 6, n), rng.normal(size=n)
    eta = 0.7 * np.sin(x) + 0.2 * k + rng.normal(0, 0.3, 8)[h]
    eta += rng.normal(0, 0.5, 15)[g] + rng.normal(0.3, 0.3, 15)[g] * z
    mu, utilities = np.exp(eta), rng.gumbel(size=(n, 3)) + np.outer(eta, [0, 1, -1])
    columns = {
        **{"x": x, "z": z, "g": [f"g{i}" for i in g], "h": h, "k": np.array(list("abc"))[k]},
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(17_000, size=n), "h"),
        "repeats": rng.integers(4, size=n),
        "gaussian": rng.normal(eta, 0.5),
        "binomial": 1 * (rng.logistic(size=n) < eta),
        "poisson": rng.poisson(mu),
        "negative_binomial": rng.poisson(rng.gamma(3, mu / 3)),
        "gamma": rng.gamma(4, mu / 4),
        "inverse_gaussian": rng.wald(mu, 8),
        "tweedie": rng.gamma(2 * rng.poisson(mu), 0.5),
        "softmax": np.array(list("pqr"))[utilities.argmax(axis=1)],
    }
    return pd.DataFrame(columns)


def with_gaps(rows):
    strides = {"x": 9, "z": 11, "g": 13, "k": 17}
    return rows.assign(**{c: rows[c].mask(rows.index % n == 0) for c, n in strides.items()})


def model_of(family, terms, **options):
    formula = f"{family} ~ {terms}"
    if family == "softmax":
        return lk.LogisticRegression(formula=formula, **options)
    if family == "gaussian":
        return lk.LinearRegression(formula=formula, **options)
    return lk.GLM(lk.Tweedie(1.5) if family == "tweedie" else family, formula=formula, **options)


def predictions(model, rows):
    is_classifier = isinstance(model, lk.LogisticRegression)
    return model.predict_proba(rows) if is_classifier else model.predict(rows)


def beliefs(model, rows):
    outcome = model.predict_dist(rows)
    return outcome.probs if isinstance(model, lk.LogisticRegression) else outcome.var()


def assert_copies_agree(model, rows, path):
    lk.save(model, path)
    for copy in lk.load(path), pickle.loads(pickle.dumps(model)), clone(model).fit(rows):
        assert_array_equal(predictions(copy, rows), predictions(model, rows))
        assert_array_equal(beliefs(copy, rows), beliefs(model, rows))
        assert str(copy.summary()) == str(model.summary()) and copy.edf_ == model.edf_
        for name in "group_sd_", "group_correlation_", "group_effects_":
            found, expected = getattr(copy, name), getattr(model, name)
            assert list(found) == list(expected) and all(
                found[g].equals(expected[g]) for g in found
            )
