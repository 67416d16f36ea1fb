"""No prior favours a level, or a number's origin."""

import numpy as np
import pandas as pd
import pytest
from grouped_rows import grouped_rows, model_of, predictions
from numpy.testing import assert_allclose

import likelier as lk

pytestmark = pytest.mark.filterwarnings("ignore:.*intervals.* are too:likelier.DataWarning")
ROWS = grouped_rows(300).assign(h=lambda rows: np.where(rows.h < 4, "u", "v"))


def assert_invariant(model, rows):
    renamed = rows.replace({"k": {"a": "z"}, "g": {"g0": "z"}, "h": {"u": "z"}})
    other = renamed.assign(x=rows.x + 100)
    found, expected = (predictions(model.fit(each), each) for each in (other, rows))
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("terms", ["k + h + x", "k * h * x", "x * z", "k + k:x", "0 + k + h"])
@pytest.mark.parametrize(
    ("family", "prior"),
    [
        ("poisson", "evidence"),
        ("softmax", lk.NormalPrior(0.3)),
        ("gaussian", lk.NormalPrior(0.3, standardize=False)),
        ("binomial", lk.LaplacePrior(0.3)),
        ("gaussian", lk.ElasticNetPrior(0.3, 0.3)),
    ],
)
def test_predictions_ignore_baselines_and_origins(family, prior, terms):
    assert_invariant(model_of(family, terms, prior=prior), ROWS)


@pytest.mark.parametrize("terms", ["g + x", "g * x", "g * k + x", "g * h * x"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_so_do_those_of_separated_rows(family, terms):
    rows = ROWS.assign(**{family: ROWS[family] * (ROWS.g != "g0")})
    with pytest.warns(lk.SeparationWarning):
        assert_invariant(model_of(family, terms), rows)


def test_a_separated_cell_barely_moves_the_others():
    rows = ROWS.assign(binomial=ROWS.binomial * ((ROWS.k != "c") | (ROWS.h != "v")))
    with pytest.warns(lk.SeparationWarning, match=r"for 'k\[c\]:h\[v\]':.*crossed with them"):
        model = model_of("binomial", "k * h").fit(rows)
    shares = rows.groupby(["k", "h"]).binomial.transform("mean")
    assert_allclose(model.predict(rows)[shares > 0], shares[shares > 0], atol=0.02)


def test_the_evidence_pools_each_category_by_itself():
    rng = np.random.default_rng(0)
    age, cell = rng.integers(4, size=4000), np.append(60, rng.integers(60, size=3999))
    claims = np.append(1, rng.poisson(0.05 * 2.0 ** age[1:]))
    rows = {"age": age.astype(str), "cell": cell.astype(str), "claims": claims}
    model = lk.GLM("poisson", prior="evidence").fit(rows, "claims")
    relativities = np.exp(model.summary().table.estimate)
    assert_allclose(relativities["age[3]"], 8, rtol=0.3)
    assert_allclose(relativities.filter(like="cell"), 1, rtol=0.25)


@pytest.mark.filterwarnings("ignore::likelier.DataWarning")
@pytest.mark.parametrize("stores", [40, 3000])
@pytest.mark.parametrize(
    ("terms", "prior"),
    [
        ("store + region", "auto"),
        ("region + store", "auto"),
        ("store + region", "evidence"),
        ("region + (1 | store)", "auto"),
        ("(1 | region/store)", "auto"),
    ],
)
def test_a_new_store_is_like_its_region(stores, terms, prior):
    rng, store = np.random.default_rng(0), np.arange(5 * stores) % stores
    y = rng.normal(store % 4 * 10 + rng.normal(size=stores)[store])
    rows = pd.DataFrame({"store": store, "region": store % 4}).astype(str).assign(y=y)
    model = lk.LinearRegression(prior, formula=f"y ~ {terms}").fit(rows)
    found = model.predict({"region": list("0123"), "store": ["new"] * 4})
    assert_allclose(found, rows.groupby("region").y.mean(), atol=0.1)


@pytest.mark.filterwarnings("ignore::likelier.SeparationWarning", "ignore::likelier.DataWarning")
def test_a_new_store_is_like_its_region_among_thousands_of_empty_cells():
    rng, store = np.random.default_rng(0), np.arange(6000) % 1200
    y = rng.normal(store % 4 * 10 + rng.normal(size=1200)[store])
    rows = pd.DataFrame({"store": store, "region": store % 4}).astype(str).assign(y=y)
    model = lk.LinearRegression(formula="y ~ region / store").fit(rows)
    found = model.predict({"region": list("0123"), "store": ["new"] * 4})
    assert_allclose(found, rows.groupby("region").y.mean(), atol=0.1)
    spread = model.predict_dist({"region": list("0123"), "store": ["new"] * 4}).var()
    # Past the first region, the weak prior that tells regions from their stores adds its own doubt.
    ratios = spread / rows.groupby("region").y.var().to_numpy()
    assert 0.85 < ratios[0] < 1.2 and (ratios > 0.85).all() and (ratios < 4).all()


def test_a_level_without_counts_is_expected_to_have_few():
    g = np.arange(3000) // 5
    rows = {"g": g.astype(str), "y": np.random.default_rng(0).poisson(3, 3000) * (g != 7)}
    model = lk.GLM("poisson", prior=lk.NormalPrior()).fit(rows, "y")
    assert model.predict_dist({"g": ["7"]}).mean() < 0.2
