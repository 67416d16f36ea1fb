"""Whether a finite estimate exists is decided from the data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize
from scipy.special import log_expit
from sklearn.datasets import load_breast_cancer, load_digits, load_iris

import likelier as lk
from likelier.linear import variational

SIDES = [0, 0, 0, 1, 1, 1]


def column(*values):
    return np.array(values, dtype=float).reshape(-1, 1)


@pytest.mark.parametrize("x", [[1, 2, 3, 4, 5, 6], [1, 2, 3, 3, 5, 6]], ids=["complete", "quasi"])
def test_separated_data_get_a_weak_prior_or_an_error(x):
    with pytest.raises(lk.SeparationError, match=r"'x0'.*separation"):
        lk.LogisticRegression(prior=None).fit(column(x), SIDES)
    with pytest.warns(lk.SeparationWarning, match="'x0'"):
        model = lk.LogisticRegression().fit(column(x), SIDES)

    def objective(b):
        margins = (b[0] + b[1] * np.array(x)) * (2 * np.array(SIDES) - 1)
        return -log_expit(margins).sum() + (b[1] * np.std(x) / 2.5) ** 2 / 2

    best = minimize(objective, [0, 0], method="Nelder-Mead", tol=1e-12).x
    assert_allclose([*model.intercept_, *model.coef_[0]], best, rtol=1e-6)
    assert model.converged_


def test_nearly_separated_data_raise_no_alarm():
    model = lk.LogisticRegression(prior=None).fit(column(1, 2, 3.01, 3, 5, 6), SIDES)
    assert_allclose([*model.intercept_, *model.coef_[0]], [-15.84696263, 5.270247941])


def test_a_far_group_does_not_fake_convergence():
    counts = [0, 4, 3, 3, 100, 6, 2, 0]
    x, y = np.repeat([0, 1, 2, 1000.0] * 2, counts), np.repeat([1] * 4 + [0] * 4, counts)
    model = lk.LogisticRegression().fit(column(x), y)
    assert_allclose([*model.intercept_, *model.coef_[0]], [-4.508132619, 3.005421746])


@pytest.mark.parametrize("far", [1e4, 1e7, 1e10])
def test_a_rightly_classified_outlier_changes_nothing(far):
    x, y = np.arange(6.0), [0, 0, 1, 0, 1, 1]
    model = lk.LogisticRegression(prior=None).fit(column([*x, far]), [*y, 1])
    assert model.converged_
    assert_allclose([*model.intercept_, *model.coef_[0]], [-3.035068965, 1.214027586], rtol=1e-6)


@pytest.mark.parametrize("far", [1e13, -1e15, 3.4e38])
@pytest.mark.parametrize("side", [0, 1])
def test_a_value_that_drowns_its_column_is_named_and_not_called_separation(far, side):
    with pytest.raises(lk.DataError, match=r"'x0' has -?[\d.]+e\+\d+ in row 6.*take logs"):
        lk.LogisticRegression().fit(column(*range(6), far), [0, 0, 1, 0, 1, 1, side])


def test_an_outlier_does_not_hide_separation():
    with pytest.raises(lk.SeparationError):
        lk.LogisticRegression(prior=None).fit(column(1, 2, 3, 4, 5, 1e9), SIDES)


def is_separated(X, y):
    signed = np.c_[np.ones(len(X)), X] * (2 * y - 1)[:, None]
    return linprog(-signed.sum(axis=0), -signed, np.zeros(len(X)), bounds=(-1, 1)).fun < -1e-7


@pytest.mark.parametrize("seed", range(60))
def test_the_verdict_is_that_of_a_linear_programme(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(10, 40)
    X = np.c_[rng.integers(4, size=(rows, 2)), np.arange(rows) < 3, rng.normal(size=rows).round(1)]
    y = np.r_[rng.random(rows - 2) < 1 / (1 + np.exp(3 - 2 * X[:-2, 0])), 0, 1]
    try:
        exists = lk.LogisticRegression(prior=None).fit(X * [1e6, 1, 1, 1e-5] + 9, y).converged_
    except lk.SeparationError:
        exists = False
    assert exists != is_separated(X, y)


@pytest.mark.parametrize("rows", [400, 90_000])
def test_only_the_level_with_one_outcome_is_held(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.choice(["a", "b"], rows)})
    table["y"] = rng.random(rows) < 1 / (1 + np.exp(-table.x))
    table.loc[rows - 4 :, ["g", "y"]] = "rare", False
    with pytest.warns(lk.SeparationWarning, match=r"for 'g\[rare\]':"):
        model = lk.LogisticRegression().fit(table, "y")
    rest = lk.LogisticRegression().fit(table[:-4], "y")
    assert_allclose(model.coef_[0, :2], rest.coef_[0], atol=0.02)


def test_a_poisson_group_with_no_events():
    X = np.eye(3)[np.repeat([0, 1, 2], 3)][:, 1:]
    with pytest.warns(lk.SeparationWarning, match="for 'x1':"):
        model = lk.GLM("poisson").fit(X, [2, 4, 3, 7, 5, 6, 0, 0, 0])
    assert_allclose(model.predict(X[3:4]), 6)
    assert_allclose(model.intercept_, np.log(3), atol=0.06)
    assert model.predict_dist(X[-1:]).mean() < 0.5


@given(count=st.integers(1, 10_000))
def test_an_empty_groups_predictive_mean_is_near_the_exact_one(count):
    with pytest.warns(lk.SeparationWarning):
        model = lk.GLM("poisson").fit(column([0] * 50 + [1] * 3), [count] * 50 + [0] * 3)
    b = np.linspace(-25, 5, 3001)
    density = np.exp(-3 * count * np.exp(b) - b**2 / 12.5)
    exact = count * np.exp(b) @ density / density.sum()
    assert_allclose(model.predict_dist(column(1)).mean(), exact, rtol=0.25)


def test_one_separable_class_among_three():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(lk.SeparationWarning):
        model = lk.LogisticRegression().fit(X, y)
    with pytest.warns(lk.SeparationWarning):
        renamed = lk.LogisticRegression().fit(X, 2 - y)
    assert model.converged_ and model.score(X, y) > 0.97
    assert_allclose(model.predict_proba(X), renamed.predict_proba(X)[:, ::-1], atol=1e-8)


def test_a_skewed_posterior_predicts_as_mcmc_does():
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(lk.SeparationWarning):
        model = lk.LogisticRegression().fit(X[::2], y[::2])
    draws = model.posterior_.sample(1500, data=(X[::2], y[::2]), random_state=0)
    exact = np.exp(log_expit(draws[:, 0] + X[1::2] @ draws[:, 1:].T)).mean(axis=1)
    assert np.abs(model.predict_dist(X[1::2]).probs[:, 1] - exact).max() < 0.06


def test_more_terms_than_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10, 30)), rng.normal(size=10)
    with pytest.warns(lk.SeparationWarning, match="more terms than rows"):
        model = lk.LinearRegression().fit(X, y)
    assert_allclose(model.coef_, lk.LinearRegression(lk.NormalPrior(2.5)).fit(X, y).coef_)
    with pytest.raises(lk.SeparationError, match="more terms than rows"):
        lk.LinearRegression(prior=None).fit(X, y)


def test_many_separated_classes_and_columns():
    X, y = load_digits(return_X_y=True)
    with pytest.warns(lk.SeparationWarning):
        model = lk.LogisticRegression().fit(X[:900, X[:900].any(axis=0)], y[:900])
    assert model.converged_
    assert model.score(X[900:, X[:900].any(axis=0)], y[900:]) > 0.9


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("side", [0, 1])
def test_each_tail_of_each_link_shows_its_separation(link, side):
    rng = np.random.default_rng(0)
    x, flag = rng.normal(size=500), np.arange(500) < 3
    y = np.where(flag, side, x > rng.logistic(size=500))
    with pytest.warns(lk.SeparationWarning, match="for 'x1':"):
        lk.GLM("binomial", link=link).fit(np.c_[x, flag], y)


@pytest.mark.parametrize("prior", [None, lk.LaplacePrior(1e3)], ids=["flat", "lasso"])
def test_rare_levels_far_from_the_base_rate_reach_their_own_rates(prior):
    events, rows = np.array([400, 400, 1, 2, 1]), np.array([30_000, 2000, 2, 3, 10])
    table = pd.DataFrame({"g": np.repeat(list("abcde"), rows)})
    y = np.concatenate([np.arange(count) < some for some, count in zip(events, rows)])
    model = lk.LogisticRegression(prior=prior).fit(table, y)
    assert model.converged_
    assert_allclose(model.predict_proba(table.drop_duplicates())[:, 1], events / rows, rtol=1e-3)


@pytest.mark.parametrize("seed", [3, 19])
def test_a_lasso_brings_back_a_level_that_has_lost_its_curvature(seed):
    rng = np.random.default_rng(seed)
    g, x = np.minimum(rng.zipf(2.0, 20_000), 60), rng.normal(size=20_000)
    y = x - 4 + 3 * rng.normal(size=61)[g] * (g > 1) > rng.logistic(size=20_000)
    model = lk.LogisticRegression(prior=lk.LaplacePrior(0.05))
    model.fit({"x": x, "g": g.astype(str)}, y)
    assert model.converged_ and np.abs(model.coef_).max() < 15


def test_separation_along_nearly_collinear_columns_settles():
    rng = np.random.default_rng(1)
    x = np.exp(3 * rng.normal(size=5000))
    X, y = np.c_[x, 2 * x], rng.integers(3, size=5000)
    X[:8], X[7, 1], y[7] = (np.nan, 0), 1, 0
    with pytest.warns(lk.SeparationWarning):
        model = lk.LogisticRegression().fit(X, y)
    assert model.converged_
    assert_allclose(model.predict_proba(X).mean(axis=0), np.bincount(y) / 5000)


@pytest.mark.parametrize("seed", [0, 5])
def test_a_lasso_too_wide_for_a_hessian_settles_on_rare_levels(seed):
    rng, rows = np.random.default_rng(seed), 12_000
    g = np.where(rng.random(rows) < 0.7, rng.integers(3000, size=rows), rng.zipf(1.5, rows) % 50)
    table = pd.DataFrame({"x": rng.normal(size=rows), "g": g.astype(str)})
    y = table.x - 4 + 3 * rng.normal(size=3000)[g] > rng.logistic(size=rows)
    model = lk.LogisticRegression(prior=lk.LaplacePrior(2.0, standardize=False)).fit(table, y)
    pulls = (y - model.predict_proba(table)[:, 1]).groupby(g).sum()
    assert model.converged_ and model.n_iter_ < 300
    assert_allclose(np.sort(pulls.abs())[-2], 1 / 2.0, rtol=0.01)


def long_table(gap):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=12_000)
    rows = pd.DataFrame(rng.normal(size=(len(y), 3)) + gap * y[:, None], columns=list("abc"))
    return rows.assign(g=rng.choice(list("pqr"), len(y)), w=rng.integers(1, 4, len(y)), y=y)


@pytest.fixture
def thinnings(monkeypatch):
    found, thinned = [], variational.thinned
    monkeypatch.setattr(variational, "thinned", lambda *a: found.append(thinned(*a)) or found[-1])
    return found


@pytest.mark.filterwarnings("ignore::likelier.SeparationWarning")
def test_a_long_separated_table_gets_the_posterior_of_all_its_rows(
    thinnings, monkeypatch, tmp_path
):
    rows, between = long_table(gap=7), long_table(gap=3.5)[:200]
    rows.to_parquet(path := tmp_path / "rows.parquet", row_group_size=1000)

    def probs(source):
        return lk.LogisticRegression().fit(source, "y", "w").predict_dist(between).probs

    quick = probs(rows)
    assert thinnings[0].designs.n_rows < len(rows) / 2
    assert_allclose(probs(path), quick, atol=1e-6)
    monkeypatch.setattr(variational, "thinned", lambda *_: None)
    assert_allclose(quick, probs(rows), atol=0.01)


@pytest.mark.filterwarnings("ignore::likelier.SeparationWarning")
def test_a_rare_separated_level_gets_the_posterior_of_all_the_rows(
    thinnings, monkeypatch, tmp_path
):
    rows = long_table(gap=1)
    rows.loc[rare := rows.index[rows.y == 1][:5], "g"] = "rare"
    rows.to_parquet(path := tmp_path / "rows.parquet", row_group_size=1000)
    new = pd.concat([rows.loc[rare], rows[:50]])

    def probs(source):
        return lk.LogisticRegression().fit(source, "y", "w").predict_dist(new).probs

    quick = probs(rows)
    assert_allclose(probs(path), quick, atol=1e-6)
    assert not thinnings
    monkeypatch.setattr(variational, "_vague_rows_search", lambda *_: None)
    assert_allclose(quick, probs(rows), atol=1e-3)
    # Rows that overlap are never thinned.
    assert thinnings == [None]
