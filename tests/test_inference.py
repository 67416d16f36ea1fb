import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from r_cases import cases, r_table, table_of
from scipy import optimize, special, stats

import likelier as lk


def by_term(column, expected):
    assert list(column.index) == list(expected)
    assert_allclose(column, list(expected.values()), rtol=1e-6)


@pytest.mark.parametrize("case", cases("inference", "inference"))
def test_against_r(case):
    table, expected = table_of(case), case["expected"]
    models = {"gaussian": lk.LinearRegression(), "binomial": lk.LogisticRegression()}
    model = models.get(case["family"], lk.GLM("poisson"))
    model.set_params(formula=case["formula"]).fit(table)
    for name in ("df", "statistic", "p_value") * ("drop1" in expected):
        by_term(model.drop1(table)[name], {k: v[name] for k, v in expected["drop1"].items()})
    if "se_cluster" in expected:
        found = model.summary("cluster", table, groups=case["cluster"])
        by_term(found.table.std_error, expected["se_cluster"])
        assert f"{expected['n_clusters']} groups of {case['cluster']!r}" in found.notes[-1]
    if intervals := expected.get("profile_interval_95"):
        found = model.summary(intervals="profile", data=table).table
        assert_allclose(found[["lower", "upper"]], list(intervals.values()), rtol=1e-6)
        by_term(model.marginal_effects(table).estimate, expected["marginal_effects"])
        by_term(model.marginal_effects(table).std_error, expected["marginal_effects_se"])


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 300
    g, shop, year = rng.choice(list("abc"), n), rng.integers(0, 40, n), rng.integers(0, 6, n)
    x, z, time = rng.normal(size=n), rng.lognormal(0, 2, n), rng.uniform(0.5, 2, n)
    eta = np.sin(x) + 0.3 * x * (g == "b") + np.log(z) / 5 + rng.normal(0, 0.5, 40)[shop]
    return pd.DataFrame(
        {
            **{"x": x, "z": z, "g": g, "shop": shop, "year": year, "time": time},
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n), "D"),
            "y": eta + rng.normal(size=n),
            "count": rng.poisson(time * np.exp(eta) * rng.gamma(2, 0.5, n)),
            "cost": rng.gamma(3, np.exp(eta)),
            "yes": 1 * (rng.random(n) < special.expit(eta)),
            "kind": np.array(list("pqr"))[np.digitize(eta + rng.logistic(size=n), [-1, 0.5])],
            "w": rng.integers(0, 3, n),
        }
    )


# Clustered errors


def test_two_groupings_match_statsmodels(table):
    theirs = smf.ols("y ~ time", table).fit(
        cov_type="cluster", cov_kwds={"groups": table[["shop", "year"]].to_numpy()}, use_t=True
    )
    model = lk.LinearRegression(formula="y ~ time").fit(table)
    found = model.summary("cluster", table, groups=["shop", "year"])
    assert_allclose(found.table.std_error, theirs.bse)
    assert_allclose(found.table[["lower", "upper"]], theirs.conf_int())
    assert "so few" in found.notes[-1]


@pytest.mark.parametrize(
    "model",
    [
        lk.LogisticRegression(formula="kind ~ x + g"),
        lk.OrdinalRegression("kind ~ x + g"),
        lk.GLM("poisson", formula="count ~ z + s(x)"),
    ],
    ids=["classes", "ordered", "smooth"],
)
def test_groups_of_one_row_give_hc0(table, model):
    alone = model.fit(table).summary("cluster", table, groups=np.arange(len(table))).table
    hc0 = model.summary("HC0", table).table.std_error
    assert_allclose(alone.std_error, hc0 * np.sqrt(300 / 299), rtol=2e-3 if model.edf_ else 1e-9)


def test_a_row_with_no_group_is_named(table):
    model = lk.LinearRegression(formula="y ~ x").fit(table)
    with pytest.raises(lk.DataError, match="'shop' has no value in row 7"):
        model.summary("cluster", table.assign(shop=table.shop.drop(7)), groups="shop")
    with pytest.raises(ValueError, match="need both"):
        model.summary(data=table, groups="shop")


def everything(model, rows):
    return [
        model.summary("cluster", rows, groups="shop").table,
        model.summary(intervals="profile", data=rows).table,
        model.marginal_effects(rows),
        model.drop1(rows),
    ]


def test_every_source_agrees_and_weights_are_repeats(table, tmp_path):
    rows = table.assign(shop="s" + table.shop.astype(str))
    model = lk.GLM("poisson", formula="count ~ poly(x, 2) * g + log(z)")
    repeated = rows.loc[rows.index.repeat(rows.w)]
    expected = everything(model.fit(repeated, exposure="time"), repeated)
    model.fit(rows, sample_weight="w", exposure="time")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for source in tmp_path / "rows.csv", dd.from_pandas(rows, npartitions=2):
        for found, wanted in zip(everything(model, source), expected):
            pd.testing.assert_frame_equal(found, wanted, rtol=1e-5)


# Ratios and profile intervals


def test_ratios_are_the_exponentials(table):
    model = lk.GLM("poisson", formula="count ~ x + g").fit(table, exposure="time")
    logs, ratios = model.summary().table, model.summary(exponentiate=True)
    ends = ["estimate", "lower", "upper"]
    assert_allclose(ratios.table[ends], np.exp(logs[ends]))
    assert_allclose(ratios.table.p_value, logs.p_value)
    assert "rate ratios" in repr(ratios)
    with pytest.raises(lk.DataError, match="not logs"):
        lk.LinearRegression(formula="y ~ x").fit(table).summary(exponentiate=True)


@pytest.mark.parametrize("prior", ["auto", "jeffreys"])
def test_a_skewed_profile_has_fallen_by_the_right_amount_at_its_ends(prior):
    x, y = np.arange(12.0), np.array([0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1])

    def loss(intercept, slope):
        Z = np.column_stack([np.ones(12), x])
        p = special.expit(eta := Z @ [intercept, slope])
        firth = np.linalg.slogdet(Z.T * (p * (1 - p)) @ Z)[1] / 2 if prior == "jeffreys" else 0
        return np.logaddexp(0, eta).sum() - y @ eta - firth

    model = lk.LogisticRegression(prior).fit(x[:, None], y)
    found = model.summary(intervals="profile", data=(x[:, None], y), level=0.99).table.iloc[1]
    least = loss(model.intercept_[0], found.estimate)
    for end in found.lower, found.upper:
        best = optimize.minimize_scalar(loss, (-5.6 * end, -5.4 * end), args=(end,)).fun
        assert_allclose(2 * (best - least), stats.chi2.ppf(0.99, 1), rtol=1e-6)
    assert found.upper - found.estimate > 2 * (found.estimate - found.lower)


def test_profile_intervals_refuse_other_rows(table):
    model = lk.LogisticRegression(formula="yes ~ x").fit(table)
    with pytest.raises(lk.DataError, match="Pass the training table"):
        model.summary(intervals="profile", data=table.assign(yes=1 - table.yes))


# Tests of whole terms


def test_drop1_keeps_margins_and_matches_refits(table):
    model = lk.GLM("gamma", formula="cost ~ bs(x, df=4) * g + log(z)").fit(table)
    found, fewer = model.drop1(table), lk.GLM("gamma", formula="cost ~ bs(x, df=4) + g + log(z)")
    assert found.df.to_dict() == {"log(z)": 1, "bs(x, df=4):g": 8}
    f = (fewer.fit(table).deviance_ - model.deviance_) / 8 / model.dispersion_
    assert_allclose(found.iloc[1, 1:], [f, stats.f.sf(f, 8, model.df_residual_)])


@pytest.mark.parametrize(
    ("model", "target", "df"),
    [
        (lk.GLM("negative_binomial"), "count", 2),
        (lk.GLM("poisson", zeros="~ g"), "count", 2),
        (lk.LogisticRegression(), "kind", 4),
        (lk.OrdinalRegression(), "kind", 2),
    ],
    ids=["shape", "zeros", "classes", "ordered"],
)
def test_drop1_is_the_likelihood_ratio(table, model, target, df):
    fewer = model.set_params(formula=f"{target} ~ x").fit(table).log_likelihood_
    found = model.set_params(formula=f"{target} ~ x + g").fit(table).drop1(table).loc["g"]
    assert_allclose([found.df, found.statistic], [df, 2 * (model.log_likelihood_ - fewer)], 1e-5)


@pytest.mark.filterwarnings("ignore::likelier.DataWarning")
def test_drop1_with_redundant_columns_gaps_and_separation(table):
    rows = table[["x", "z", "y"]].assign(twice=2 * table.x, z=table.z.mask(table.w == 0))
    found = lk.LinearRegression().fit(rows, "y").drop1((rows.drop(columns="y"), rows.y))
    assert found.df.to_dict() == {"x": 0, "z": 2, "twice": 0}
    assert found.p_value.isna().tolist() == [True, False, True]
    rows = table.assign(yes=table.yes * (table.g != "c"))
    found = lk.LogisticRegression(formula="yes ~ g").fit(rows).drop1(rows).statistic["g"]
    cells = pd.crosstab(rows.g, rows.yes)
    assert_allclose(found, stats.chi2_contingency(cells, lambda_="log-likelihood")[0], 1e-6)


def test_drop1_is_walds_with_groups_smooths_or_robust_errors(table):
    model = lk.LinearRegression(formula="y ~ log(z) + g + s(x) + (1 | shop)").fit(table)
    found, summary = model.drop1(table), model.summary()
    assert list(found.index) == ["log(z)", "g", "s(x)"]
    assert_allclose(found.p_value["log(z)"], summary.table.p_value["log(z)"])
    theirs = smf.ols("y ~ x + g", table).fit(cov_type="cluster", cov_kwds={"groups": table.shop})
    model = lk.LinearRegression(formula="y ~ x + g").fit(table)
    found, test = model.drop1(table, errors="cluster", groups="shop"), theirs.f_test(np.eye(4)[1:3])
    assert_allclose(found.loc["g"], [2, test.fvalue, test.pvalue])


# Marginal effects


def test_slopes_and_their_errors_match_statsmodels_for_several_classes(table):
    X = table[["x", "time"]]
    theirs = sm.MNLogit(table.kind, sm.add_constant(X)).fit(disp=False, tol=1e-12).get_margeff()
    found = lk.LogisticRegression().fit(X, table.kind).marginal_effects(X)
    assert found.index[1] == ("p", "time")
    assert_allclose(found.estimate, theirs.margeff.T.ravel(), rtol=1e-6)
    assert_allclose(found.std_error, theirs.margeff_se.T.ravel(), rtol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        lk.GLM("poisson", formula="count ~ bs(x, df=4) * g + log(z):x"),
        lk.GLM("gamma", "inverse", formula="I(cost + 20) ~ x + g + sqrt(z / (1 + z))"),
        lk.GLM("poisson", formula="count ~ s(x, by=g) + g + s(log(z)) + (1 + x | shop)"),
        lk.GLM("poisson", formula="count ~ x + log(z)", zeros="~ x + g"),
    ],
    ids=["splines", "inverse", "smooths", "zeros"],
)
def test_effects_are_differences_of_predictions(table, model):
    found, mean = model.fit(table).marginal_effects(table).estimate, model.predict
    assert sorted(found.index) == ["g[b]", "g[c]", "x", "z"]
    assert_allclose(found["g[c]"], np.mean(mean(table.assign(g="c")) - mean(table.assign(g="a"))))
    for name, step in ("x", 1e-6), ("z", 1e-6 * table.z):
        up, down = (mean(table.assign(**{name: table[name] + s})) for s in (step, -step))
        assert_allclose(found[name], np.mean((up - down) / (2 * step)), rtol=1e-5)


def test_an_effect_through_an_interaction_is_the_centred_coefficient(table):
    rows = table.assign(t=table.time - table.time.mean())
    robust = {"errors": "cluster", "groups": "shop"}
    found = lk.LinearRegression(formula="y ~ x * time").fit(rows).marginal_effects(rows, **robust)
    centred = lk.LinearRegression(formula="y ~ x * t").fit(rows).summary(data=rows, **robust)
    assert_allclose(found.loc["x"], centred.table.loc["x"], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::likelier.DataWarning")
def test_steps_parts_of_dates_and_gaps_keep_their_own_coefficients(table):
    rows = table.assign(x=table.x.mask(table.w == 0))
    model = lk.LinearRegression(formula="y ~ x + year + I(year > 2) + day + weekday(day)").fit(rows)
    found = model.marginal_effects(rows)
    expected = model.summary().table.drop(["Intercept", "x[missing]"])
    pd.testing.assert_frame_equal(found, expected, rtol=1e-5)
    assert list(model.marginal_effects(rows, "year").index) == ["year", "I(year > 2)"]


def test_a_real_table_with_gaps_gets_every_figure():
    rows = r_table("survival", "cancer")
    model = lk.LogisticRegression(formula="status ~ age + C(sex) + bs(`wt.loss`, df=3)").fit(rows)
    profile = model.summary(intervals="profile", data=rows).table
    assert ((profile.lower < profile.estimate) & (profile.estimate < profile.upper)).all()
    assert model.drop1(rows).df.tolist() == [1, 1, 4]
    assert model.marginal_effects(rows).notna().all(axis=None)


def test_a_category_of_many_levels():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"g": np.arange(1_800) % 600, "x": rng.normal(size=1_800)})
    rows["y"] = rows.x + rng.normal(size=600)[rows.g] + rng.normal(size=1_800)
    model = lk.LinearRegression(formula="y ~ x + C(g)").fit(rows)
    line, slope = lk.LinearRegression(formula="y ~ x").fit(rows), model.summary().table.loc["x"]
    f = (line.deviance_ - model.deviance_) / 599 / model.dispersion_
    assert_allclose(model.drop1(rows).statistic, [(slope.estimate / slope.std_error) ** 2, f])
    assert_allclose(model.marginal_effects(rows, "x").loc["x"], slope, rtol=1e-6)


def test_a_useless_term_of_a_perfect_fit_is_not_significant():
    rows = {"x": np.arange(8.0), "z": [0, 1] * 4, "y": 2 * np.arange(8.0)}
    assert lk.LinearRegression().fit(rows, "y").drop1(rows).p_value.tolist() == [0, 1]
