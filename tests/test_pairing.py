"""Each row keeps its own target and weight, in whatever order the rows come."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeClassifier

import likelier as lk

COLUMNS = ["x", "v"]
LOSS = {"go": {0: 1, 1: 0}, "stop": {0: 0, 1: 1}}


def shuffled(how="merge"):
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"k": rng.integers(0, 50, 3000), "x": rng.choice([-2.0, -1, 1, 2], 3000)})
    right = pd.DataFrame({"k": range(50), "v": rng.normal(size=50)})
    left = left.assign(y=2 * left.x + 3 * right.v.to_numpy()[left.k], c=1 * (left.x > 0))
    if how == "merge":
        return dd.from_pandas(left, 6).merge(dd.from_pandas(right, 5), on="k")
    return getattr(dd.from_pandas(left.merge(right), 6), how)("k", shuffle_method="disk")


@pytest.mark.parametrize("how", ["merge", "shuffle", "set_index", "sort_values"])
def test_fit_and_score_after_a_shuffle(how):
    rows = shuffled(how)
    spoilt = rows.y + 50 * rows.c
    model = lk.LinearRegression().fit(rows[COLUMNS], spoilt, 1 - rows.c, offset=rows.x)
    assert_allclose(model.coef_, [1, 3])
    assert_allclose(model.score(rows[COLUMNS], rows.y, offset=rows.x), 1)


@pytest.mark.parametrize("how", ["merge", "shuffle", "set_index", "sort_values"])
def test_the_whole_shuffled_frame_beside_its_own_column(how):
    rows = shuffled(how)
    model = lk.LinearRegression(formula="~ x + v").fit(rows, rows.y)
    assert_allclose([*model.coef_, model.score(rows, rows.y)], [2, 3, 1])
    assert_allclose(model.fit(rows.drop(columns="y"), rows.y).coef_, [2, 3])


def test_classes_and_labels_after_a_merge():
    rows = shuffled()
    assert_allclose(lk.GaussianClassifier().fit(rows[["x"]], rows.c).means_, [[-1.5], [1.5]], 0.03)
    assert_allclose(
        lk.GaussianMixture(2).fit(rows[["x"]], labels=rows.c).means_, [[-1.5], [1.5]], 0.03
    )


@pytest.mark.parametrize("model", [lk.NaiveBayes(), DecisionTreeClassifier()])
def test_a_policy_after_a_merge(model):
    rows = shuffled()
    policy = lk.Policy(model, LOSS).fit(rows[["x"]], rows.c)
    assert policy.evaluate(rows[["x"]], rows.c).cost == 0
    assert policy.cross_validate(rows[["x"]], rows.c, cv=2).cost == 0


def test_what_was_shuffled_apart_is_refused_until_it_is_persisted():
    rows = shuffled()
    for X, y in (rows[COLUMNS].values, rows.y.values), (rows[COLUMNS], rows.y.compute()):
        with pytest.raises(lk.DataError, match=r"X and y did not pass.*persist\(\)"):
            lk.LinearRegression().fit(X, y)
    rows = rows.persist()
    assert_allclose(lk.LinearRegression().fit(rows[COLUMNS].values, rows.y.values).coef_, [2, 3])


def test_an_index_in_another_order_is_refused():
    rows = pd.DataFrame({"x": [3.0, 1, 4, 2], "y": [6.0, 2, 8, 4], "c": [1, 0, 1, 0]})
    X, model = rows[["x"]].sort_values("x"), lk.LinearRegression().fit(rows[["x"]], rows.y)
    for use in (
        lambda: model.fit(X, rows.y),
        lambda: model.score(X, rows.y),
        lambda: lk.KMeans(1).fit(X, sample_weight=rows.y),
        lambda: lk.GaussianMixture(2).fit(X, labels=rows.c),
        lambda: lk.Policy(DecisionTreeClassifier(), LOSS).fit(X, rows.c),
    ):
        with pytest.raises(lk.DataError, match=r"another order.*\.loc\[X.index\]"):
            use()
    assert_allclose(model.fit(X, rows.y.loc[X.index]).coef_, 2)
    assert_allclose(model.fit(rows[["x"]], rows.y.set_axis([9, 2, 1, 0])).coef_, 2)
