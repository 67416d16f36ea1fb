"""Random intercepts and slopes, nested and crossed."""

import numpy as np
import pandas as pd
import pytest
from grouped_rows import assert_copies_agree, grouped_rows, model_of, with_gaps
from numpy.testing import assert_allclose
from r_cases import cases, r_table, table_of
from scipy import optimize, special

import likelier as lk
from likelier.linear import driver

# Most of these models leave out a part of the truth, which the checks of a family notice.
pytestmark = pytest.mark.filterwarnings("ignore:.*intervals.* are too:likelier.DataWarning")
ROWS = grouped_rows()


def assert_is_that_of_r(case):
    table, expected, exact = table_of(case), case["expected"], case["family"] == "gaussian"
    model = lk.GLM(case["family"], formula=case["formula"]).fit(table, trials=case.get("trials"))
    found, errors = model.summary().table, pd.Series(expected["std_errors"])
    tolerance, moved = 1e-4 if exact else 1e-3, found.estimate - pd.Series(expected["coefficients"])
    assert model.converged_
    assert (abs(moved) / errors < (1e-4 if exact else 5e-3)).all()
    assert_allclose(found.std_error[errors.index], errors, rtol=tolerance)
    for group, sds in expected["sds"].items():
        assert_allclose(model.group_sd_[group][list(sds)], list(sds.values()), rtol=tolerance)
    for group, correlation in expected["correlations"].items():
        assert_allclose(model.group_correlation_[group].iloc[0, 1], correlation, atol=tolerance)
    assert abs(model.log_likelihood_ - expected["log_likelihood"]) < (1e-5 if exact else 1e-3)
    assert_allclose(model.predict(table[:5]), expected["fitted"], rtol=tolerance)


@pytest.mark.parametrize("case", cases("curves", "mixed"))
def test_random_effects_are_those_of_lme4(case):
    assert_is_that_of_r(case)


@pytest.mark.parametrize(
    "case", [case for case in cases("curves", "mixed") if case.id in ("cbpp", "contraception")]
)
def test_the_steady_search_finds_them_too(case, monkeypatch):
    monkeypatch.setattr(driver, "with_variances", driver.with_steady_variances)
    assert_is_that_of_r(case)


def test_ordered_ratings_are_those_of_clmm():
    model = lk.OrdinalRegression(formula="rating ~ temp + contact + (1 | judge)")
    model.fit(r_table("ordinal", "wine"))
    found = [*model.coef_.ravel(), model.group_sd_["judge"].item(), model.log_likelihood_]
    assert_allclose(found, [3.063, 1.835, 1.131, -81.57], rtol=1e-3)


def test_rare_events_in_small_groups_reach_the_top_of_laplaces_approximation():
    rng = np.random.default_rng(1)
    y = rng.logistic(size=(150, 2)) < rng.normal(-2, 5, (150, 1))
    model = lk.GLM("binomial", formula="y ~ (1 | g)").fit(
        {"g": np.arange(300) // 2, "y": y.ravel()}
    )

    def laplace(intercept, sd):
        def of_group(k):
            def slope(u):
                return k - 2 * special.expit(intercept + u) - u / sd**2

            eta = intercept + (u := optimize.brentq(slope, -200, 200))
            volume = np.log1p(2 * sd**2 * special.expit(eta) * special.expit(-eta))
            return k * eta - 2 * np.logaddexp(0, eta) - ((u / sd) ** 2 + volume) / 2

        return np.bincount(y.sum(axis=1)) @ [of_group(k) for k in range(3)]

    found = [model.intercept_, model.group_sd_["g"].item()]
    best = optimize.minimize(lambda p: -laplace(*p), found, method="Nelder-Mead")
    assert model.converged_
    assert_allclose(model.log_likelihood_, -best.fun, atol=1e-4)


def test_theta_is_not_lost_to_the_effects_of_small_groups():
    rng, g = np.random.default_rng(0), np.arange(4500) // 3
    y = rng.poisson(rng.gamma(2, np.exp(rng.normal(1, 0.8, 1500)[g]) / 2))
    model = lk.GLM("negative_binomial", formula="y ~ (1 | g)").fit({"g": g, "y": y})
    assert_allclose([model.theta_, model.group_sd_["g"].item()], [2, 0.8], rtol=0.12)


def test_groups_without_noise_have_the_sd_of_their_values():
    means = ROWS.groupby("g").z.mean()
    model = model_of("gaussian", "(1 | g)").fit(ROWS.assign(gaussian=ROWS.g.map(means)))
    assert_allclose(model.group_sd_["g"], means.std(), rtol=1e-4)


def test_a_constant_target_has_no_variance():
    model = model_of("gaussian", "s(x) + (1 | g)").fit(ROWS.assign(gaussian=1.0))
    assert_allclose([model.group_sd_["g"].item(), *model.predict(ROWS[:1])], [0, 1], atol=1e-12)


def test_an_intercept_that_is_given_twice_shares_its_variance():
    once, twice = (model_of("gaussian", f).fit(ROWS) for f in ("(z | g)", "(1 | g) + (z | g)"))
    assert_allclose(twice.predict(ROWS), once.predict(ROWS), atol=1e-3)


def test_robust_errors_include_the_variation_between_groups():
    model = model_of("gaussian", "z + s(x) + (z | g)").fit(ROWS)
    robust = model.summary("HC0", ROWS).table.std_error
    assert_allclose(robust, model.summary().table.std_error, rtol=0.03)


@pytest.mark.parametrize(
    ("terms", "family"),
    [
        *[("(z | g) + (1 | weekday(day))", family) for family in ("gaussian", "gamma", "softmax")],
        *[("s(x) + (1 | k/g/h)", family) for family in ("gaussian", "poisson", "softmax")],
    ],
)
def test_saved_random_effects_are_the_same_model(family, terms, tmp_path):
    rows = with_gaps(ROWS)
    assert_copies_agree(model_of(family, terms).fit(rows), rows, tmp_path / "model")


@pytest.mark.parametrize(
    ("terms", "change", "message"),
    [
        ("(1 | g)", {"g": "all"}, "has one level.*Remove"),
        ("(1 | g)", {"g": range(400)}, "one row for each level.*coarser"),
        ("(z | g)", {"z": ROWS.groupby("g").z.transform("mean")}, "'z' never varies within"),
        ("(k | g)", {"k": ROWS.g.str.len().astype(str)}, r"'k\[3\]' never varies within"),
    ],
)
def test_effects_that_no_table_could_settle_are_refused(terms, change, message):
    with pytest.raises(lk.DataError, match=message):
        model_of("gaussian", terms).fit(ROWS.assign(**change))
