import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from r_cases import cases, table_of
from scipy import optimize, special, stats

import likelier as lk

rng = np.random.default_rng


@pytest.mark.parametrize("case", cases("generative", "regression_mixture"))
def test_against_r(case):
    table, expected = table_of(case), case["expected"]
    model = lk.RegressionMixture(case["k"], formula=case["formula"]).fit(table)
    assert_allclose(model.log_likelihood_, expected["log_likelihood"], rtol=1e-11)
    assert model.n_parameters_ == expected["n_parameters"]
    assert_allclose(model.weights_, expected["weights"], rtol=1e-5)
    assert_allclose(model.summary().table.T, pd.DataFrame(expected["coefficients"]), rtol=1e-5)
    assert_allclose(model.dispersion_**0.5, expected["std_devs"], rtol=1e-5)
    assert_allclose(model.predict_proba(table).mean(axis=0), model.weights_, rtol=1e-7)
    assert_allclose(model.bic(table), model.bic_)


# Each makes SciPy's distribution from a score and a positive number.
OUTCOMES = {
    "gaussian": lambda eta, s: stats.norm(eta, s**0.5),
    "poisson": lambda eta, s: stats.poisson(np.exp(eta)),
    "binomial": lambda eta, s: stats.binom(12, special.expit(eta)),
    "gamma": lambda eta, s: stats.gamma(1 / s, 0, s * np.exp(eta)),
    "inverse_gaussian": lambda eta, s: stats.invgauss(s * np.exp(eta), 0, 1 / s),
    "negative_binomial": lambda eta, s: stats.nbinom(1 / s, 1 / (1 + s * np.exp(eta))),
}


def two_lines(family, rows=500):
    r = rng(0)
    x, second = r.normal(size=rows), r.random(rows) < 0.4
    eta = np.where(second, 2.5 - 0.5 * x, 0.3 + 0.8 * x)
    roles = {"trials": 12} if family == "binomial" else {}
    return x, OUTCOMES[family](eta, 0.15).rvs(random_state=r), roles


@pytest.mark.parametrize("family", OUTCOMES)
def test_each_family_ends_at_a_peak_of_scipys_likelihood(family):
    x, y, roles = two_lines(family)
    model = lk.RegressionMixture(2, family, n_init=3).fit({"x": x}, y, **roles)

    def log_likelihood(free):
        each = [OUTCOMES[family](a + b * x, np.exp(s)) for a, b, s in free[1:].reshape(3, 2).T]
        logs = [d.logpmf(y) if hasattr(d, "logpmf") else d.logpdf(y) for d in each]
        return special.logsumexp(logs + special.log_expit([[free[0]], [-free[0]]]), 0).sum()

    spread = 1 / model.theta_ if family == "negative_binomial" else model.dispersion_
    found = np.r_[
        special.logit(model.weights_[0]), model.intercept_, model.coef_[:, 0], np.log(spread)
    ]
    assert model.converged_
    assert_allclose(model.log_likelihood_, log_likelihood(found), rtol=1e-12)
    assert_allclose(optimize.approx_fprime(found, log_likelihood), 0, atol=1e-3)
    assert_allclose(model.coef_[:, 0], [0.8, -0.5], atol=0.2)
    assert model.n_parameters_ == (5 if family in ("poisson", "binomial") else 7)
    history = model.history_
    assert (history.objective.shift()[1:] <= history.bound[1:]).all()
    assert (history.bound <= history.objective).all()
    densities = model.predict_dist({"x": x}, **roles).log_prob(y)
    assert_allclose(densities, model.score_samples({"x": x}, y, **roles))
    assert_allclose(densities.sum(), model.log_likelihood_)


def test_one_component_is_the_glm():
    x, y, _ = two_lines("poisson")
    table = {"x": x, "g": np.arange(500) % 3 == 0, "t": rng(1).uniform(1, 2, 500), "y": y}
    single = lk.RegressionMixture(1, "poisson").fit(table, "y", exposure="t")
    glm = lk.GLM("poisson").fit(table, "y", exposure="t")
    assert_allclose(single.coef_[0], glm.coef_)
    assert_allclose([single.log_likelihood_, single.bic_], [glm.log_likelihood_, glm.bic_])
    assert_allclose(single.predict(table), glm.predict(table))
    with pytest.raises(lk.DataError, match="needs exposure"):
        single.predict({"x": [0], "g": [True]})


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_predictive_distribution_is_the_mixture(family):
    x, y, _ = two_lines(family)
    model = lk.RegressionMixture(2, family, n_init=2).fit({"x": x}, y)
    outcome = model.predict_dist({"x": [-2, 0.5]})
    draws = outcome.sample(100_000, random_state=0)
    assert_allclose(outcome.mean(), model.predict({"x": [-2, 0.5]}))
    assert_allclose(draws.mean(axis=0), outcome.mean(), atol=0.02, rtol=0.02)
    assert_allclose(draws.var(axis=0), outcome.var(), rtol=0.03)
    assert_allclose(
        np.quantile(draws, [0.05, 0.95], axis=0), outcome.interval(0.9), rtol=0.03, atol=0.02
    )


@pytest.mark.parametrize("rows", [450, 30_000])
def test_bic_finds_three_crossing_planes(rows):
    X, slopes = rng(0).normal(size=(rows, 2)), np.array([[2, 0], [-1, 2], [-1, -2]])
    y = (X * slopes[np.arange(rows) % 3]).sum(axis=1) + 0.2 * rng(1).normal(size=rows)
    model = lk.RegressionMixture(range(1, 5)).fit(X, y + 1e9)
    assert sorted(model.coef_.round().tolist()) == sorted(slopes.tolist())


def test_a_row_with_no_outcome_keeps_its_place():
    x, y, _ = two_lines("gaussian")
    model = lk.RegressionMixture(n_init=2).fit({"x": x, "y": y}, "y")
    new = {"x": [0, 0, 0], "y": [0.3, None, 2.5]}
    assert_allclose(model.predict_proba(new), [[1, 0], model.weights_, [0, 1]], atol=1e-3)
    assert np.isnan(model.score_samples(new)).tolist() == [False, True, False]
    with pytest.warns(lk.DataWarning, match="Without outcomes"):
        assert_allclose(model.predict_proba({"x": [1]}), [model.weights_])


def test_a_component_of_zeros_is_held_and_named():
    x, r = rng(0).normal(size=400), rng(1)
    y = r.poisson(np.exp(3 + 0.2 * x)) * (r.random(400) < 0.7)
    with pytest.warns(lk.SeparationWarning, match="'x' has no finite"):
        model = lk.RegressionMixture(2, "poisson", n_init=2).fit({"x": x}, y)
    assert_allclose(model.weights_[0], (y == 0).mean(), rtol=1e-5)
    assert_allclose(model.coef_[:, 0], [0, 0.2], atol=0.05)
    assert_allclose(model.score({"x": x}, y) * 400, model.log_likelihood_)


def test_no_line_settles_on_a_repeated_outcome():
    x = rng(0).normal(size=200)
    model = lk.RegressionMixture(range(1, 4)).fit(
        {"x": x}, (x + 2 * rng(1).normal(size=200)).round()
    )
    assert model.n_components_ == 1


def test_a_repeated_term_is_named():
    x, y, _ = two_lines("gaussian")
    with pytest.warns(lk.DataWarning, match="No estimate for 'twice'"):
        model = lk.RegressionMixture(n_init=2).fit({"x": x, "twice": 2 * x}, y)
    assert model.n_parameters_ == 7 and not model.coef_[:, 1].any()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", [1, 3])
def test_rare_counts_may_leave_a_component_the_likeliest_for_no_row(seed):
    random = rng(seed)
    X = random.normal(size=(3000, 2))
    y = random.poisson(np.exp(X.sum(axis=1) - 6))
    model = lk.RegressionMixture(family="poisson", random_state=0).fit(X, y)
    assert model.log_likelihood_ > lk.GLM("poisson").fit(X, y).log_likelihood_ - 1


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_a_count_that_must_collapse_is_held_by_a_prior(family):
    x = np.arange(60.0)
    y = np.where(x % 2, 1.0, 9.0)
    with pytest.warns(lk.DataWarning, match="a weak prior"):
        model = lk.RegressionMixture(2, family, n_init=1).fit(x[:, None], y)
    assert_allclose(model.weights_, [0.5, 0.5], atol=1e-6)
    assert_allclose(model.log_likelihood_, 60 * model.score(x[:, None], y))
    assert (np.diff(model.history_.objective) >= 0).all()
