"""A row that the training rows cannot settle gets a neutral answer, a wide one, and a warning."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likelier as lk

CELLS = pd.DataFrame({"g": list("aaaabbbbcc"), "h": list("uuvvuuvvuu")})
CELLS["y"] = [0.9, 1.1, 1.9, 2.1, 0.9, 1.1, 10.9, 11.1, 4.9, 5.1]


def quietly(call, *arguments):
    with warnings.catch_warnings(action="ignore", category=lk.DataWarning):
        return call(*arguments)


@pytest.mark.parametrize("names", ["abc", "bcA"])
@pytest.mark.parametrize("formula", ["y ~ g * h", "y ~ h * g"])
def test_an_empty_cell_has_no_interaction_and_a_wide_interval(names, formula, tmp_path):
    table = CELLS.assign(g=CELLS.g.map(dict(zip("abc", names))))
    lk.save(quietly(lk.LinearRegression(formula=formula).fit, table), tmp_path / "model.lk")
    model, empty = lk.load(tmp_path / "model.lk"), {"g": [names[2]], "h": ["v"]}
    with pytest.warns(lk.DataWarning, match="cannot settle the prediction for 1 row"):
        low, high = model.predict_dist(empty).interval(0.9)
    # The other levels gain 1 and 10 from v.
    assert_allclose(quietly(model.predict, empty), 5 + 5.5, rtol=1e-4)
    assert low < 5 + 1 and high > 5 + 10
    assert_allclose(model.predict(table), table.groupby(["g", "h"]).y.transform("mean"))
    assert np.ptp(model.predict_dist(table[:1]).interval(0.9)) < 1


def test_a_class_in_an_empty_cell_is_uncertain():
    table = CELLS.loc[CELLS.index.repeat(100)].assign(y=np.arange(1000) % 20 > 0)
    model = quietly(lk.LogisticRegression(formula="y ~ g * h").fit, table)
    probs = quietly(model.predict_dist, {"g": ["c", "c"], "h": ["u", "v"]}).probs[:, 1]
    assert probs[0] > 0.94 and probs[1] < 0.85


@pytest.mark.parametrize("order", [["store", "region"], ["region", "store"]])
def test_a_new_store_is_like_its_region(order):
    store = np.arange(1200) % 12
    table = pd.DataFrame({"store": store.astype(str), "region": np.array(list("NESW"))[store // 3]})
    y = store // 3 * 10.0 + store % 3 + np.sin(np.arange(1200))
    model = quietly(lk.LinearRegression().fit, table[order], y)
    said = quietly(model.predict, {"region": list("NESW"), "store": ["new"] * 4})
    assert_allclose(said, [1, 11, 21, 31], atol=0.05)


def test_columns_that_part_company_are_not_trusted():
    x = np.arange(20.0)
    table = {"a": x, "b": 2 * x, "c": np.ones(20), "y": x + np.sin(x)}
    model = quietly(lk.LinearRegression().fit, table, "y")
    usual = np.ptp(model.predict_dist({"a": [5], "b": [10], "c": [1]}).interval(0.9))
    for row in {"a": [5], "b": [30], "c": [1]}, {"a": [5], "b": [10], "c": [2]}:
        with pytest.warns(lk.DataWarning, match="cannot settle"):
            assert np.ptp(model.predict_dist(row).interval(0.9)) > 5 * usual
