"""Estimators, policies and the command predict in one pass, which builds each design once."""

from collections import Counter

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from entries import make_table
from numpy.testing import assert_allclose
from test_unidentified import CELLS, quietly

import likelier as lk
from likelier.cli.main import main
from likelier.data.files.sheet import Sheet
from likelier.terms.terms import Terms

TABLE = make_table(200)
ORDER = lk.AsymmetricLoss(under=3, over="1 + amount")
TRIAGE = {"go": {"yes": 0, "no": "amount"}, "check": 0.1, "stop": {"yes": 6, "no": 0}}
MODELS = {
    "regression": lk.LinearRegression(formula="real ~ a + g"),
    "classifier": lk.LogisticRegression(formula="binary ~ a + g"),
    "amounts": lk.Policy(lk.LinearRegression(formula="real ~ a + g"), ORDER),
    "actions": lk.Policy(
        lk.LogisticRegression(formula="binary ~ a + g"), TRIAGE, capacity={"check": 0.1}
    ),
}


def count_calls(monkeypatch, *methods):
    calls = Counter()
    for owner, name in methods:
        original = getattr(owner, name)

        def counting(*arguments, name=name, original=original):
            calls[name] += 1
            return original(*arguments)

        monkeypatch.setattr(owner, name, counting)
    return calls


@pytest.mark.parametrize("name", MODELS)
def test_the_command_builds_one_design_for_a_block(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lk.save(MODELS[name].fit(TABLE), "model.lk")
    TABLE.to_csv("new.csv", index=False)
    calls = count_calls(monkeypatch, (Terms, "design"), (Sheet, "parse"))
    assert main(["predict", "model.lk", "new.csv", "-o", "out.csv"]) == 0
    # A small file is parsed once for its values, and once to copy its cells as they were written.
    assert calls == {"design": 1, "parse": 2}


def test_rows_that_cannot_be_settled_cost_no_second_design_and_are_reported_once(monkeypatch):
    policy = quietly(lk.Policy(lk.LinearRegression(formula="y ~ g * h"), ORDER).fit, CELLS)
    new = pd.DataFrame({"g": list("acc"), "h": list("uvv"), "amount": 1.0})
    calls = count_calls(monkeypatch, (Terms, "design"))
    for predict in policy.model_.predict, policy.predict:
        with pytest.warns(lk.DataWarning, match="for 2 rows, the first being row 1") as raised:
            predict(new)
        assert len(raised) == 1
    assert calls == {"design": 2}


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
def test_rows_that_cannot_be_settled_are_reported_from_dask():
    model = quietly(lk.LinearRegression(formula="y ~ g * h").fit, CELLS)
    lazy = model.predict(dd.from_pandas(CELLS.assign(h="v"), npartitions=1))
    with pytest.warns(lk.DataWarning, match="cannot settle the prediction for 2 rows"):
        lazy.compute(scheduler="sync")


def test_a_limit_that_reads_rows_twice_counts_their_unseen_levels_once(tmp_path):
    policy, new = MODELS["actions"].fit(TABLE), pd.concat([TABLE] * 200).assign(g="new")
    new.to_parquet(tmp_path / "new.parquet", index=False)
    with lk.config(memory=2**18), pytest.warns(lk.DataWarning, match="in 40,000 rows") as raised:
        policy.predict(tmp_path / "new.parquet")
    assert len(raised) == 1


def test_an_exposure_gives_the_same_orders_by_name_by_value_and_beside_other_costs():
    table = TABLE.assign(t=np.arange(200) % 3 + 1.0)
    policy = lk.Policy(lk.GLM("poisson", formula="count ~ a + amount"), ORDER).fit(
        table, exposure="t"
    )
    expected = policy.model_.predict_dist(table).quantile(3 / (4 + table.amount))
    assert_allclose(policy.predict(table), expected)
    assert_allclose(policy.predict(table.drop(columns="t"), exposure=table.t), expected)
    assert_allclose(policy.predict(table, data=table[["amount"]]), expected)
    assert_allclose(policy.predict(dd.from_pandas(table, npartitions=2)).compute(), expected)
    with pytest.raises(TypeError, match="exposures"):
        policy.predict(table, exposures=1)


def test_an_amounts_policy_lists_its_attributes():
    names = dir(MODELS["amounts"].fit(TABLE))
    assert "predict" in names and "classes_" not in names
