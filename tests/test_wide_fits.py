"""Fits of thousands of coefficients: by eliminating a category's levels, or with no Hessian."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from grouped_rows import assert_copies_agree, model_of
from numpy.testing import assert_allclose

import likelier as lk

pytestmark = pytest.mark.filterwarnings("ignore:.*intervals.* are too:likelier.DataWarning")


def panel(levels, each=6):
    rng, g = np.random.default_rng(0), np.arange(levels * each) // each
    x, year = rng.normal(size=len(g)), rng.integers(-5, 5, len(g))
    eta = 0.3 * x + rng.normal(0, 0.4, levels)[g]
    columns = {
        **{"g": g.astype(str), "x": x, "year": year + 2020.0},
        "next": (g + rng.integers(2, size=len(g))).astype(str),
        "gaussian": rng.normal(eta),
        "poisson": rng.poisson(np.exp(2 + eta + 0.02 * year**2 + 0.01 * year**3)),
        "binomial": 1 * (rng.logistic(size=len(g)) < eta),
    }
    return pd.DataFrame(columns)


PANEL, SMALL = panel(2600), panel(60, 40)
POWERS = "year + I(year ** 2) + I(year ** 3)"


def test_least_squares_is_that_within_the_levels(tmp_path):
    model = model_of("gaussian", "x + g").fit(PANEL)
    x, y = (PANEL[c] - PANEL.groupby("g")[c].transform("mean") for c in ("x", "gaussian"))
    slope = x @ y / (x @ x)
    noise = ((y - slope * x) ** 2).sum() / (len(y) - 2601)
    assert_allclose([model.coef_[0], model.coef_se_[0]], [slope, np.sqrt(noise / (x @ x))])
    assert_allclose(model.predict_dist(PANEL).var(), noise * (1 + 1 / 6 + x**2 / (x @ x)), 1e-3)
    assert_copies_agree(model, PANEL, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1e6


def test_a_balanced_panel_has_the_variances_of_its_anova(tmp_path):
    model, y = model_of("gaussian", "(1 | g)").fit(PANEL), PANEL.groupby("g").gaussian
    within = y.var().mean()
    found = model.dispersion_, model.group_sd_["g"].item() ** 2
    assert_allclose(found, [within, y.mean().var() - within / 6], rtol=1e-5)
    assert_copies_agree(model, PANEL, tmp_path / "model")


def test_raw_powers_reach_the_optimum():
    raw, neat = (model_of("poisson", f"g + {f}").fit(PANEL) for f in (POWERS, "poly(year, 3)"))
    assert raw.converged_ and np.isfinite(raw.coef_se_).all()
    assert_allclose(raw.deviance_, neat.deviance_, rtol=1e-8)


def test_only_the_levels_that_lack_an_outcome_are_held():
    with pytest.warns(lk.SeparationWarning):
        model = model_of("binomial", "x + g").fit(PANEL)
    missed = (PANEL.binomial - model.predict(PANEL)).groupby(PANEL.g).sum()
    lacking = PANEL.groupby("g").binomial.nunique() == 1
    assert model.converged_ and (missed[lacking].abs() > 0.1).all()
    # The level with which the others are compared bears their priors' pull.
    assert (missed[~lacking].abs() > 1e-6).sum() <= 1


def test_a_smooth_of_what_the_levels_settle_adds_nothing():
    rows = PANEL.assign(size=PANEL.groupby("g").x.transform("mean"))
    smooth, plain = (model_of("gaussian", f).fit(rows) for f in ("g + s(size)", "g"))
    assert smooth.edf_["s(size)"] < 1e-3
    assert_allclose(smooth.df_residual_, plain.df_residual_)


def test_two_huge_crossed_groupings_are_refused():
    rng = np.random.default_rng(0)
    rows = {"a": rng.integers(8000, size=30_000), "b": rng.integers(8000, size=30_000)}
    with pytest.raises(lk.DataError, match=r"too many coefficients.*Group rare levels"):
        lk.LinearRegression(formula="~ (1 | a) + (1 | b)").fit(rows, rng.normal(size=30_000))


def without_hessian(model, *data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("likelier.linear.problem.MOST_DENSE", 1)
        model.fit(*data)
    assert model.converged_ and np.isnan(model.coef_se_).all()
    return model


@pytest.mark.parametrize(
    "prior", ["auto", lk.NormalPrior(standardize=False), lk.LaplacePrior(standardize=False)]
)
def test_with_no_hessian_a_flat_valley_is_followed_to_its_end(prior):
    model = model_of("poisson", f"g + next + {POWERS}", prior=prior)
    expected = model.fit(SMALL).deviance_
    assert_allclose(without_hessian(model, SMALL).deviance_, expected, rtol=1e-5)


def test_with_no_hessian_a_sure_row_is_no_separation():
    rows = SMALL.assign(x=SMALL.x.mask(SMALL.binomial.idxmax() == SMALL.index, 200))
    model = model_of("binomial", "x + g")
    expected = model.fit(rows).deviance_
    assert_allclose(without_hessian(model, rows).deviance_, expected, rtol=1e-8)


@pytest.mark.parametrize("tied", [0, 1.5])
def test_with_no_hessian_separation_is_found(tied):
    x = SMALL.x * (SMALL.x.abs() > tied)
    rows = SMALL.assign(x=x, binomial=np.where(x == 0, SMALL.binomial, x > 0))
    with pytest.warns(lk.SeparationWarning, match="for 'x':" if tied else "for 'x', "):
        without_hessian(model_of("binomial", "x + g"), rows)


def test_with_no_hessian_a_word_of_one_class_is_separation():
    rng = np.random.default_rng(0)
    X, y = scipy.sparse.random_array((2000, 30), density=0.05, rng=rng), rng.random(2000) < 0.5
    without_hessian(lk.LogisticRegression(), X.tocsr(), y)
    with pytest.warns(lk.SeparationWarning):
        without_hessian(lk.LogisticRegression(), X.tocsr(), y & (X.toarray()[:, 0] == 0))
