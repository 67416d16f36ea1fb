import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import special, stats
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import likelier as lk

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "debt": RNG.normal(size=600).round(2),
        "noise": RNG.normal(size=600),
        "plan": pd.Categorical(RNG.choice(["basic", "gold"], 600, p=[0.7, 0.3])),
    },
    index=np.arange(600) + 1000,
)
SCORE = 2 * TABLE.debt - 3 * (TABLE.plan == "gold")
STATUS = np.where(RNG.random(600) < special.expit(SCORE), "bad", "good")
LOSS = {"lend": {"bad": 10, "good": 0}, "ask": 2, "refuse": {"bad": 0, "good": 5}}
ROWS = pd.DataFrame({"debt": [2.5, 0.0, -2.5], "noise": 0.3, "plan": ["basic", "gold", "basic"]})
PIPELINE = make_pipeline(
    make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough"),
    linear_model.LogisticRegression(),
)


def test_the_saving_is_the_gap_to_the_second_least_risk():
    policy = lk.Policy(lk.LogisticRegression(), LOSS).fit(TABLE, STATUS)
    found, risk = policy.explain(TABLE), policy.risk(TABLE)
    assert list(found) == ["action", "expected_cost", "runner_up", "saving", "reasons"]
    assert found.index.equals(TABLE.index) and found.reasons.str.len().min() > 0
    assert_array_equal(found[["action", "runner_up"]], policy.actions_[risk.argsort()[:, :2]])
    assert_allclose(found.expected_cost, risk.min(axis=1))
    assert_allclose(found.saving, np.diff(np.sort(risk))[:, 0])


@pytest.mark.parametrize("model", [lk.LogisticRegression(), lk.NaiveBayes(), PIPELINE])
def test_the_first_reason_is_the_cell_that_decides(model):
    found = lk.Policy(model, LOSS).fit(TABLE, STATUS).explain(ROWS)
    assert found.action.tolist() == ["refuse", "lend", "lend"]
    assert found.reasons.str.split("; ").str[0].tolist() == [
        "debt is 2.5",
        "plan is gold",
        "debt is -2.5",
    ]
    assert not found.reasons.str.contains("noise").any()


@pytest.mark.parametrize("kind", [lk.LogisticRegression, lk.OrdinalRegression])
def test_several_classes_have_reasons(kind):
    grade = np.digitize(SCORE + np.random.default_rng(1).logistic(size=600), [-2, 1])
    found = lk.Policy(kind()).fit(TABLE, grade).explain(ROWS)
    assert found.action.tolist() == [2, 0, 0] and found.runner_up.tolist() == [1, 1, 1]
    assert found.reasons.str.split("; ").str[0].tolist() == [
        "debt is 2.5",
        "plan is gold",
        "debt is -2.5",
    ]


def test_a_pair_and_an_empty_cell_are_put_in_words():
    y = np.where(TABLE.debt * np.where(TABLE.plan == "gold", 3, -1) > TABLE.noise, "bad", "good")
    table = TABLE.assign(y=y, other=np.where((y == "bad") & (TABLE.index % 4 > 0), np.nan, 1.0))
    policy = lk.Policy(lk.LogisticRegression(formula="y ~ debt * plan"), LOSS).fit(table)
    assert policy.explain(ROWS.assign(debt=2)).reasons[1].startswith("debt is 2 with plan is gold")
    table["other"] = np.where(table.other.isna() ^ (TABLE.index % 10 == 0), None, "given")
    policy = lk.Policy(lk.LogisticRegression(formula="y ~ other"), LOSS).fit(table)
    assert policy.explain(table[table.other.isna()]).reasons.eq("other is empty").all()


def test_limits_and_rules_are_reasons_too():
    loss = LOSS | {"refuse": {"bad": 0, "good": "5 + inf * (plan == 'gold')"}}
    policy = lk.Policy(lk.LogisticRegression(), loss, spend={"ask": 1}, budget=20).fit(
        TABLE, STATUS
    )
    found = policy.explain(TABLE)
    assert_array_equal(found.action, policy.predict(TABLE))
    refused = (policy.risk(TABLE).argmin(axis=1) == 1) & (found.action != "ask")
    assert refused.any()
    assert_array_equal(found.saving < 0, refused)
    assert_array_equal(found.reasons.str.contains("the limits leave no room for ask"), refused)
    assert_array_equal(found.reasons.str.contains("refuse is ruled out"), TABLE.plan == "gold")
    only = policy.set_params(loss={"lend": 0, "ask": np.inf}).explain(ROWS)
    assert only.runner_up.isna().all() and only.saving.isna().all()


def test_every_source_gives_the_same_explanation(tmp_path):
    policy = lk.Policy(lk.LogisticRegression(), LOSS, capacity={"ask": 30}).fit(TABLE, STATUS)
    TABLE.to_parquet(tmp_path / "rows.parquet", index=False)
    expected = policy.explain(TABLE.reset_index(drop=True))
    for source in (tmp_path / "rows.parquet", dd.from_pandas(TABLE, npartitions=3)):
        assert_frame_equal(policy.explain(source), expected)


def test_arrays_have_reasons_and_where_columns_cannot_be_tried_the_chance_is_given():
    X = TABLE[["debt", "noise"]].to_numpy()
    policy = lk.Policy(linear_model.LogisticRegression(), LOSS).fit(X, STATUS)
    assert policy.explain(np.array([[2.5, 0]])).reasons[0] == "x0 is 2.5"
    for blind, rows in (
        (lk.Policy(policy.model_, LOSS, prefit=True), X),
        (policy, scipy.sparse.csr_array(X)),
    ):
        assert blind.explain(rows).reasons.str.fullmatch(r"the chance of \w+ is [\d.e-]+ %").all()


def test_an_amount_is_set_against_the_mean():
    y = SCORE + np.random.default_rng(2).normal(size=600)
    policy = lk.Policy(lk.LinearRegression(), lk.AsymmetricLoss(3, 1)).fit(TABLE, y)
    found, sd = policy.explain(ROWS), policy.model_.predict_dist(ROWS).var() ** 0.5
    assert_allclose(found.action, policy.predict(ROWS))
    assert_allclose(found.runner_up, policy.model_.predict(ROWS), atol=1e-6)
    gap = stats.norm.pdf(0) - stats.norm.pdf(stats.norm.ppf(0.75))
    assert_allclose(found.saving, 4 * sd * gap, rtol=0.01)
    assert found.reasons[0].startswith("debt is 2.5 (higher)")
    assert found.reasons[1] == "plan is gold (lower)"
