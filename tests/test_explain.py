import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy import special

import likelier as lk


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 400
    g, h = rng.choice(list("abc"), n, p=[0.2, 0.3, 0.5]), rng.choice(list("uv"), n)
    x = rng.normal(5, 1, n) + (g == "b")
    z, shop = rng.normal(2, 1, n) + 0.3 * x, rng.integers(0, 12, n)
    eta = np.sin(x) + 0.3 * (x - 5) * (z - 3 + (g == "a")) + (h == "u") * (g == "c") + shop / 8 - 1
    time = rng.uniform(0.5, 2, n)
    columns = {
        "y": eta + rng.normal(0, 0.5, n),
        "count": rng.poisson(time * np.exp(eta / 2)),
        "yes": rng.random(n) < special.expit(eta),
        "kind": np.array(list("pqr"))[np.digitize(eta + rng.logistic(size=n), [-1, 0.5])],
    }
    features = {"x": x, "z": z, "g": g, "h": h, "shop": [f"s{at}" for at in shop], "time": time}
    return pd.DataFrame(features | columns, index=rng.permutation(n) + 100)


def with_gaps(table):
    rng = np.random.default_rng(1)
    return table.assign(**{n: table[n].mask(rng.random(len(table)) < 0.1) for n in "xzg"})


def test_an_additive_share_is_its_coefficient_times_the_distance_from_the_mean(table):
    model = lk.LinearRegression(formula="y ~ x + g").fit(table)
    found, coef = model.explain(table), model.summary().table.estimate
    effect = table.g.map({"a": 0, "b": coef["g[b]"], "c": coef["g[c]"]})
    assert list(found) == ["baseline", "x", "g"] and found.index.equals(table.index)
    assert_allclose(found.baseline, table.y.mean())
    assert_allclose(found.x, coef["x"] * (table.x - table.x.mean()))
    assert_allclose(found.g, effect - effect.mean())


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("bs(x, df=4) * g + log(z + 9) + z", ["x", "g", "z", "x:g"]),
        ("x * z * g", ["x", "z", "g", "x:z", "x:g", "z:g", "x:z:g"]),
        ("0 + g + g:x + g:h", ["g", "g:x", "g:h"]),
        ("s(x, by=g) + g + s(z)", ["g", "z", "x:g"]),
        ("te(x, z) + (1 | shop/h)", ["shop", "shop:h", "x:z"]),
        ("x + (1 + x | shop)", ["x", "shop", "x:shop"]),
        ("1", []),
    ],
)
def test_shares_sum_to_the_score_and_average_zero(table, terms, names):
    model = lk.LinearRegression(formula=f"y ~ {terms}").fit(table, sample_weight="time")
    found = model.explain(table)
    assert list(found) == ["baseline", *names]
    assert_allclose(found.sum(axis=1), model.predict(table), atol=1e-9)
    assert_allclose(table.time @ found[names], 0, atol=1e-8)


@pytest.mark.parametrize("terms", ["x * z * g * h", "poly(x, 2) * g + z * h", "g + g:x"])
def test_shares_ignore_origins_and_baselines(table, terms):
    moved = table.assign(x=3 * table.x + 100, z=table.z - 7, g=table.g.replace("a", "z"))
    before, after = (
        lk.GLM("poisson", formula=f"count ~ {terms}").fit(rows).explain(rows)
        for rows in (table, moved)
    )
    assert_allclose(after, before, atol=1e-6)


def test_an_exposure_and_an_offset_have_columns_of_their_own(table):
    rows = with_gaps(table).rename(columns={"z": "baseline"})
    model = lk.GLM("poisson", formula="count ~ s(x) + baseline * g")
    model.fit(rows, exposure="time", offset=rows.y / 10)
    found = model.explain(rows, offset=0.25)
    assert_allclose(found.exposure, np.log(rows.time))
    assert_allclose(found.offset, 0.25)
    assert found["baseline (column)"].std() > 0 == np.ptp(found.baseline)
    assert_allclose(np.exp(found.sum(axis=1)), model.predict(rows, offset=0.25))


def test_gaps_and_new_levels_sum_to_the_log_odds(table):
    model = lk.LogisticRegression(formula="yes ~ s(x) + z * g + (1 | shop)").fit(table)
    rows = with_gaps(table).assign(shop=table.shop.replace("s3", "new"))
    with pytest.warns(lk.DataWarning):
        found, scores = model.explain(rows), model.decision_function(rows)
        assert_allclose(model.explain(rows, label=False), -found)
    assert_allclose(found.sum(axis=1), scores, atol=1e-9)
    assert np.ptp(found.baseline) == 0
    assert_allclose(found.x[rows.x.notna()], model.explain(table).x[rows.x.notna()])


def test_one_of_several_classes_is_measured_against_their_mean(table):
    rows = with_gaps(table)[["x", "z", "g", "kind"]]
    model = lk.LogisticRegression().fit(rows, "kind")
    scores = (log_probs := model.predict_log_proba(rows)) - log_probs.mean(axis=1, keepdims=True)
    assert_allclose(model.explain(rows).sum(axis=1), scores.max(axis=1), atol=1e-9)
    assert_allclose(model.explain(rows, label="p").sum(axis=1), scores[:, 0], atol=1e-9)
    with pytest.raises(lk.DataError, match="no class 's'"):
        model.explain(rows, label="s")


def test_ordered_classes_share_one_score(table):
    model = lk.OrdinalRegression("kind ~ x + z").fit(table)
    probs = model.predict_proba(table)
    assert_allclose(model.explain(table).sum(axis=1), table[["x", "z"]] @ model.coef_)
    for label, chance in ("p", probs[:, 0]), ("q", 1 - probs[:, 0]), ("r", probs[:, 2]):
        assert_allclose(special.expit(model.explain(table, label).sum(axis=1)), chance)


def test_every_source_and_a_saved_model_agree(table, tmp_path):
    rows = with_gaps(table).reset_index(drop=True)
    model = lk.LogisticRegression(formula="yes ~ x * g + s(z, by=h)").fit(rows)
    rows.to_parquet(tmp_path / "rows.parquet")
    lk.save(model, tmp_path / "model.lk")
    for source in tmp_path / "rows.parquet", dd.from_pandas(rows, npartitions=3):
        found = lk.load(tmp_path / "model.lk").explain(source)
        pd.testing.assert_frame_equal(found, model.explain(rows), atol=1e-9)


def test_a_sparse_matrix_is_explained_as_an_array_is(table):
    X = table[["x", "z"]].to_numpy()
    dense, sparse = (
        lk.LinearRegression().fit(each, table.y.to_numpy()).explain(each)
        for each in (X, scipy.sparse.csr_array(X))
    )
    pd.testing.assert_frame_equal(sparse, dense)


def test_batches_are_explained_as_one_fit_is(table):
    whole, batches = (lk.LinearRegression(formula="y ~ x * g") for _ in range(2))
    batches.partial_fit(table[:150]).partial_fit(table[150:])
    assert_allclose(batches.explain(table), whole.fit(table).explain(table), atol=1e-9)


def test_without_a_formula_a_numbers_share_is_its_slope_times_its_gap_from_the_mean():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=80), "plan": rng.choice(["basic", "gold"], 80)})
    model = lk.LinearRegression().fit(X, X.x + 3 * (X.plan == "gold"))
    assert_allclose(model.explain(X).x, X.x - X.x.mean(), atol=1e-9)
