"""`dispersion=` and `zeros=`, which take every kind of term."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import likelier as lk


def table_of(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.uniform(-2, 2, rows), rng.normal(size=rows), rng.integers(0, 30, rows)
    effects = np.random.default_rng(1).normal(0, 0.7, 30)[g]
    table = pd.DataFrame({"x": x, "z": z, "g": [f"g{k}" for k in g], "sd": np.exp(np.sin(2 * x))})
    table["curved"] = z + table.sd * rng.normal(size=rows)
    table["grouped"] = z + np.exp(effects / 2) * rng.normal(size=rows)
    table["chance"] = special.expit(x**2 - 2)
    table["count"] = rng.poisson(np.exp(1.5 + 0.3 * z)) * (rng.random(rows) > table.chance)
    table["cost"] = rng.gamma(3, np.exp(z) / 3) * (rng.random(rows) > special.expit(effects))
    return table


TABLE = table_of()
MODELS = {
    "curved": lk.GLM(formula="curved ~ z", dispersion="~ s(x)"),
    "grouped": lk.GLM(formula="grouped ~ z", dispersion="~ (1 | g)"),
    "count": lk.GLM("poisson", formula="count ~ s(z)", zeros="~ s(x)"),
    "cost": lk.GLM("gamma", formula="cost ~ z", dispersion="~ x", zeros="~ (1 | g)"),
}


@pytest.fixture(scope="module")
def fitted():
    return {name: model.fit(TABLE) for name, model in MODELS.items()}


def test_a_smooth_finds_the_spread_and_the_zeros(fitted):
    spread = fitted["curved"].predict_dist(TABLE).var() ** 0.5
    assert np.abs(np.log(spread / TABLE.sd)).mean() < 0.05
    assert np.abs(fitted["count"].predict_dist(TABLE).cdf(0) - TABLE.chance).mean() < 0.04
    assert 4 < fitted["curved"].edf_["dispersion: s(x)"] < 12


def test_random_effects_find_their_sd(fitted):
    sd = np.random.default_rng(1).normal(0, 0.7, 30).std(ddof=1)
    assert_allclose(fitted["grouped"].group_sd_["dispersion: g"]["Intercept"], sd, rtol=0.15)
    assert_allclose(fitted["cost"].group_sd_["zeros: g"]["Intercept"], sd, rtol=0.15)
    known, new = (
        fitted["grouped"].predict_dist(TABLE[:1].assign(g=g), plug_in=plug_in).var()
        for g, plug_in in [("g0", True), ("g0", False)]
    )
    assert new > known


@pytest.mark.parametrize("name", MODELS)
def test_files_and_saved_models_give_the_same(name, fitted, tmp_path):
    model, rows = fitted[name], TABLE[:20]
    assert model.converged_
    lk.save(model, tmp_path / "model")
    loaded = lk.load(tmp_path / "model")
    assert repr(loaded.summary()) == repr(model.summary())
    assert_allclose(loaded.predict_dist(rows).interval(), model.predict_dist(rows).interval())
    TABLE.to_parquet(tmp_path / "rows.parquet", row_group_size=700)
    streamed = lk.GLM(**model.get_params()).fit(lk.read(tmp_path / "rows.parquet"))
    assert_allclose(streamed.predict(rows), model.predict(rows), rtol=1e-5)


def test_without_a_formula_the_mean_has_every_column():
    rows = TABLE[["x", "z", "curved"]]
    plain = lk.GLM(dispersion="~ x").fit(rows, "curved").summary()
    written = lk.GLM(formula="curved ~ x + z", dispersion="~ x").fit(rows).summary()
    pd.testing.assert_frame_equal(plain.table, written.table)
    pd.testing.assert_frame_equal(plain.dispersion_table, written.dispersion_table)
    assert not hasattr(plain, "zeros_table")


@pytest.mark.filterwarnings("ignore::likelier.SeparationWarning")
@pytest.mark.parametrize(("family", "target"), [("poisson", "count"), ("gamma", "cost")])
def test_a_level_with_no_zeros_may_still_have_one(family, target):
    rows = TABLE[(TABLE[target] > 0) | (TABLE.z < 1)].assign(high=lambda t: t.z >= 1)
    model = lk.GLM(family, formula=f"{target} ~ z", zeros="~ high").fit(rows)
    assert model.converged_ and model.summary().zeros_table.std_error.max() < 10
    assert 1e-5 < model.predict_dist(rows[rows.high]).cdf(0).mean() < 0.02


@pytest.mark.parametrize(
    ("formula", "message"),
    [("curved ~ x", "takes no target"), ("~ x - 1", "intercept"), ("~ curved", "has the target")],
)
def test_a_bad_formula_is_explained(formula, message):
    with pytest.raises(lk.DataError, match=message):
        lk.GLM(formula="curved ~ z", dispersion=formula).fit(TABLE)
