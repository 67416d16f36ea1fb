"""The rules for input, which are the same for every estimator."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from entries import make_table
from numpy.testing import assert_allclose

import likelier as lk

GROUPS = {"g": ["p", "p", "q", "q"], "y": [1, 3, 6, 8]}


def fit(X, y="y", *weights, **options):
    return lk.LinearRegression(**options).fit(X, y, *weights)


def test_columns_are_matched_by_name():
    model = fit({"a": [0, 1, 2, 3, 4], "b": [1, 0, 3, 1, 2]}, [-1, 2, 1, 5, 6])
    assert_allclose(model.predict({"b": [1], "note": [object()], " A ": [5]}), 9)
    with pytest.raises(lk.DataError, match="no column 'a', which the model was fitted on"):
        model.predict({"b": [1]})


def test_one_column_never_stands_for_two():
    model = fit({"a": [0, 1, 2, 3, 4], "A": [1, 0, 3, 1, 2]}, [-1, 2, 1, 5, 6])
    with pytest.raises(lk.DataError, match="no column 'A'"):
        model.predict({"a": [1]})


def test_an_unseen_level_gets_the_average_effect():
    with pytest.warns(lk.DataWarning, match="'g' has 'r' in 2 rows"):
        assert_allclose(fit(GROUPS).predict({"g": ["r", " Q", None, "r"]}), [4.5, 7, 4.5, 4.5])
    with pytest.raises(lk.DataError, match="'r' in row 1"):
        fit(GROUPS, missing="error").predict({"g": ["p", "r"]})


def test_levels_are_sorted_and_terms_keep_the_columns_order():
    table = make_table(60).assign(flag=lambda t: t.b > 0, code=lambda t: 9 + t.classes)
    table["g"] = pd.Categorical(table.g, ["west", "unused", "north", "south", "east"])
    model = fit(table[["code", "a", "g", "flag", "real"]], "real", categorical=["code"])
    assert model.term_names_ == [
        *("code[10]", "code[11]", "a", "g[north]", "g[south]", "g[west]", "flag[True]")
    ]
    assert_allclose(model.predict(table.astype({"code": float})), model.predict(table))


def test_a_level_that_only_the_last_block_has():
    g = np.array(["b"] * 70_000 + ["a"] * 2)
    assert_allclose(
        fit({"g": g, "y": (g == "b") * 3.0}).summary().table.estimate, [0, 3], atol=1e-9
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_dates_become_days(frame):
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(k) for k in (0, 1, 5)]
    model = fit(frame({"day": days, "y": [0, 2, 10]}))
    assert_allclose(model.coef_, 2)
    assert_allclose(model.predict({"day": pd.to_datetime(["2024-01-11 12:00"])}), 21)
    assert_allclose(model.predict({"day": ["2024-01-11"]}), 20)


def test_an_identifier_is_left_out_unless_it_is_wanted():
    table = make_table(100)[["a", "real"]].assign(name=[f"n{k}" for k in range(100)])
    with pytest.warns(lk.DataWarning, match="Left out 'name'"):
        model = fit(table, "real")
    assert model.term_names_ == ["a"] and len(model.predict(table[["a"]])) == 100
    ridge = {"prior": lk.NormalPrior()}
    assert len(fit(table, "real", categorical=["name"], **ridge).coef_) == 100
    assert len(fit(table, "real", np.full(100, 2), **ridge).coef_) == 100


def test_conditional_means_leave_correlated_slopes_unbiased():
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([5, -3], [[1, 0.8], [0.8, 1]], 20_000)
    y = X @ [1, 2] + rng.normal(size=len(X))
    X[rng.random(len(X)) < 0.4, 1] = np.nan
    model = fit(X, y)
    assert model.term_names_ == ["x0", "x1", "x1[missing]"]
    assert_allclose(model.coef_, [1, 2, 0], atol=0.06)
    assert "approximate" in model.notes_[0]


def test_a_gap_that_training_never_had_gets_its_conditional_mean():
    table = make_table(500)
    model = fit(table[["a", "c", "real"]], "real")
    filled = fit(table[["a", "c"]], "c").predict({"a": [7]})
    expected = model.predict({"a": [7], "c": filled})
    assert_allclose(model.predict({"a": [7], "c": [None]}), expected, rtol=1e-4)


def test_a_fit_says_what_it_did_with_each_kind_of_gap():
    table = make_table(50)[["a", "g", "real"]]
    table.loc[:2, "a"], table.loc[2:3, "g"], table.loc[48:, "real"] = np.nan, None, np.nan
    kept, dropped = fit(table, "real"), fit(table, "real", missing="drop")
    assert kept.notes_[0] == "Left out 2 rows with no value for 'real'."
    assert kept.notes_[1].startswith("Kept 4 rows") and "g[missing]" in kept.term_names_
    assert dropped.notes_[1] == "Left out 4 rows with missing cells."
    assert_allclose(dropped.coef_, fit(table.dropna(), "real").coef_)
    with pytest.raises(lk.DataError, match=r"'a' has no value.* in row 0"):
        fit(table, "real", missing="error")


def test_infinity_is_named_by_the_users_own_row():
    X = np.random.default_rng(0).normal(size=(70_000, 2))
    model = fit(X, X[:, 0])
    X[[40_000, 69_000], 1] = -np.inf
    for use in (model.predict, lambda X: model.fit(X, X[:, 0])):
        with pytest.raises(lk.DataError, match="'x1' has -inf in row 40,000"):
            use(X)
    assert_allclose(model.coef_, [1, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (GROUPS, "z", "no column 'z', which was given as y"),
        (GROUPS, [1, 2], r"y has shape \(2,\), but the table has 4 rows"),
        (GROUPS, "g", "'g' has 'p' in row 0, where a number is needed"),
        ({"x": [1, 2], "y": [None, None]}, "y", "No row is left"),
        ({"x": [1e200, 0], "y": [1, 2]}, "y", "'x' has values beyond 1e100"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "x", "y"]), "y", "More than one column is named"),
        (np.arange(4), [1, 2, 3, 4], "Reshape your data"),
    ],
)
def test_bad_tables_are_explained(X, y, message):
    with pytest.raises(lk.DataError, match=message):
        fit(X, y)


def test_users_text_stays_text_in_a_summary():
    summary = fit({"<b>\x1b[31m": [1, 2, 4], "y": [1, 2, 3]}).summary()
    assert "\x1b" not in repr(summary) and "&lt;b&gt;" in summary._repr_html_()
