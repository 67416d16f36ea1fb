import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn import linear_model, metrics
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import likelier as lk

FOLDS = KFold(3, shuffle=True, random_state=0)
COSTS = {"call": {"no": 1, "yes": 1}, "wait": {"no": 0, "yes": "3 * time"}}


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 300
    x, time = rng.normal(size=n), rng.uniform(0.5, 2, n)
    return pd.DataFrame(
        {
            "x": x,
            "time": time,
            "left": np.where(rng.random(n) < special.expit(2 * x), "yes", "no"),
            "cost": np.exp(x + rng.normal(0, 0.5, n)),
            "claims": rng.poisson(time * np.exp(x / 2)),
            "shop": rng.integers(0, 30, n),
        }
    )


def test_log_losses_and_their_paired_error_are_scikit_learns(table):
    rows, theirs = table[["x", "left"]], make_pipeline(StandardScaler(), DummyClassifier())
    models = {
        "guess": theirs,
        "logit": lk.LogisticRegression(),
        "glm": lk.GLM("binomial", formula="left ~ x"),
    }
    found = lk.compare(models, rows, "left", FOLDS)
    guess, logit = (
        cross_val_predict(model, rows[["x"]], rows.left, cv=FOLDS, method="predict_proba")
        for model in (theirs, linear_model.LogisticRegression(C=np.inf, tol=1e-10))
    )
    gaps = np.log(logit / guess)[np.arange(len(rows)), (rows.left == "yes") * 1]
    assert_allclose(found.table.loss[["logit", "glm"]], metrics.log_loss(rows.left, logit))
    expected = metrics.log_loss(rows.left, guess), gaps.mean(), gaps.std(ddof=1) / len(gaps) ** 0.5
    assert_allclose(found.table.loc["guess"], expected, rtol=1e-6)
    assert found.best != "guess" == found.table.index[-1]
    brier = lk.compare(models, rows, cv=FOLDS, metric="brier").table.loss["logit"]
    assert_allclose(brier, metrics.brier_score_loss(rows.left == "yes", logit[:, 1]))


def test_a_model_with_no_probabilities_makes_it_the_error_rate(table):
    models = {"hinge": lk.LinearClassifier(), "logit": lk.LogisticRegression()}
    found = lk.compare(models, table[["x"]].to_numpy(), table.left, FOLDS)
    wrong = cross_val_predict(models["hinge"], table[["x"]], table.left, cv=FOLDS) != table.left
    assert_allclose(found.table.loss["hinge"], wrong.mean())
    assert "error rate" in repr(found) and "may be chance" in repr(found)


def test_a_transformed_target_is_judged_in_its_own_units(table, tmp_path):
    table.to_csv(tmp_path / "rows.csv", index=False)
    models = {
        "logged": lk.LinearRegression(formula="log(cost) ~ x"),
        "lognormal": lk.GLM("lognormal", formula="cost ~ x"),
        "line": lk.LinearRegression(formula="cost ~ x"),
    }
    loss = lk.compare(models, tmp_path / "rows.csv").table.loss
    assert_allclose(loss["logged"], loss["lognormal"], rtol=0.02)
    assert loss["line"] > 1.2 * loss["logged"]


def test_a_model_that_takes_no_exposure_learns_the_rate(table):
    theirs = linear_model.PoissonRegressor(alpha=0, tol=1e-10)
    rows = table[["x", "time", "claims"]].assign(claims=table.claims.mask(table.x > 2))
    models = {"ours": lk.GLM("poisson"), "theirs": theirs}
    loss = lk.compare(models, rows, "claims", exposure="time", metric="poisson").table.loss
    assert_allclose(loss["ours"], loss["theirs"], rtol=1e-6)


def test_weights_are_repeats_and_a_groups_copies_add_nothing(table):
    models = {"line": lk.LinearRegression(), "flat": lk.LinearRegression(formula="cost ~ 1")}
    rows = table[["x", "cost"]].assign(fold=np.arange(300) % 3, w=1 + table.shop % 3)
    weighted = lk.compare(models, rows, "cost", "fold", sample_weight="w").table
    repeated = rows.loc[rows.index.repeat(rows.w)].drop(columns="w")
    assert_allclose(weighted, lk.compare(models, repeated, "cost", "fold").table)
    once = rows.drop(columns="w")
    twice = pd.concat([once, once]).reset_index()
    grouped = lk.compare(models, twice, "cost", "fold", groups="index").table
    assert_allclose(grouped, lk.compare(models, once, "cost", "fold").table)


@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"capacity": {"call": 0.2}, "base_rate": {"no": 0.8, "yes": 0.2}},
        {"spend": {"call": "time"}, "budget": 40},
    ],
)
def test_policies_cost_what_their_own_cross_validation_says(table, limits):
    rows, cv = table[["x", "time", "left"]], TimeSeriesSplit(3)
    policy = lk.Policy(lk.LogisticRegression(), COSTS, **limits)
    found = lk.compare({"policy": policy, "guess": DummyClassifier()}, rows, "left", cv).table
    guessing = lk.Policy(DummyClassifier(), COSTS, **limits)
    expected = [each.cross_validate(rows, "left", cv=cv).cost for each in (policy, guessing)]
    assert_allclose(found.loss[["policy", "guess"]], expected)
    assert 0 < found.std_error["guess"] < 0.2


def test_policies_for_amounts(table):
    loss = lk.AsymmetricLoss(under=3, over="time")
    policy = lk.Policy(lk.GLM("gamma", formula="cost ~ x"), loss)
    models = {"gamma": policy, "line": lk.LinearRegression(formula="cost ~ x")}
    found = lk.compare(models, table, groups="shop")
    assert_allclose(found.table.loss["gamma"], policy.cross_validate(table, groups="shop").cost)
    assert found.best == "gamma"


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"a": lk.LogisticRegression(), "b": lk.GLM()}, "'a' predicts classes and 'b' amounts"),
        ({"a": lk.GLM(formula="cost ~ x"), "b": lk.GLM(formula="x ~ cost")}, "different targets"),
        ({"a": lk.GLM(formula="cost ~ size")}, "For the model 'a'.*no column 'size'"),
        ({"a": lk.KMeans(2)}, "predicts no target"),
        ([lk.GLM()], "by name"),
    ],
)
def test_what_cannot_be_compared_is_named(table, models, message):
    y = "left" if "classes" in message else None
    with pytest.raises((lk.DataError, TypeError), match=message):
        lk.compare(models, table, y)
