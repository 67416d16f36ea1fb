"""A missing number is filled from its row's levels too, so that a gap invents no effect."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import likelier as lk
from likelier.data.level_sums import LevelSums


def gappy(levels, rows=20_000, share=0.3):
    """The categories move x, but have no effect of their own on y."""
    rng = np.random.default_rng(0)
    g, h = rng.integers(0, levels, rows), rng.integers(0, 2, rows)
    x = 2 * (g % 2) + 3 * (g % 2) * h + rng.normal(size=rows)
    table = pd.DataFrame({"g": g.astype(str), "h": h.astype(str), "x": x})
    table["y"] = x + rng.normal(size=rows)
    table["hit"] = rng.logistic(size=rows) < 0.3 * (x - 2)
    return table.assign(x=np.where(rng.random(rows) < share, np.nan, x))


@pytest.mark.parametrize(
    "model",
    [
        lk.LinearRegression(formula="y ~ x + g * h"),
        lk.LogisticRegression(formula="hit ~ x + g * h"),
    ],
    ids=["linear", "logistic"],
)
def test_a_gap_invents_no_effect_of_a_level_or_an_interaction(model):
    whole, table = (model.fit(gappy(2, share=share)).summary().table for share in (0, 0.3))
    moved = (table.estimate - whole.estimate) / table.std_error
    assert moved[["g[1]", "h[1]", "g[1]:h[1]"]].abs().max() < 1.5


def test_gaps_leave_the_slope_alone_with_many_levels():
    model = lk.LinearRegression(formula="y ~ x + g").fit(gappy(400).query("h == '0'"))
    assert_allclose(model.coef_[0], 1, atol=0.03)
    odd = np.array([int(name[2:-1]) % 2 for name in model.term_names_[1:400]], bool)
    assert abs(model.coef_[1:400][odd].mean() - model.coef_[1:400][~odd].mean()) < 0.1


def test_blank_flippers_leave_the_species_effects_alone():
    penguins = pd.read_csv("examples/penguins.csv").dropna()
    model, found = lk.LinearRegression(formula="body_mass_g ~ flipper_length_mm + species"), []
    whole = model.fit(penguins).coef_[2]
    for seed in range(10):
        blank = np.random.default_rng(seed).random(len(penguins)) < 0.2
        found.append(
            model.fit(
                penguins.assign(flipper_length_mm=penguins.flipper_length_mm.mask(blank))
            ).coef_[2]
        )
    assert abs(np.mean(found) - whole) < 50


@pytest.mark.parametrize("batches", [1, 3])
def test_a_first_gap_at_predict_gets_its_levels_mean(batches):
    table, model = gappy(4, 3000).dropna(), lk.LinearRegression(formula="y ~ x + g")
    for part in np.array_split(np.argsort(table.g.to_numpy())[::-1], batches):
        model.partial_fit(table.iloc[part])
    said = model.predict({"g": ["0", "1", "2", "3"], "x": [np.nan] * 4})
    assert_allclose(said, table.groupby("g").y.mean(), atol=1e-3)


def test_batches_of_small_weights_equal_one_fit():
    table = gappy(3, 600).dropna()
    table["w"] = np.random.default_rng(0).uniform(0, 1e-3, len(table)) * (
        1 + 5 * (table.index > 300)
    )
    whole, parts = (lk.LinearRegression(formula="y ~ x * g") for _ in range(2))
    whole.fit(table, sample_weight="w")
    for rows in np.array_split(np.arange(len(table)), 3):
        parts.partial_fit(table.iloc[rows], sample_weight="w")
    assert_allclose([parts.coef_, parts.coef_se_], [whole.coef_, whole.coef_se_])


@pytest.mark.parametrize("sizes", [(30, 5), (900, 20), (900, 900)])
def test_levels_shift_the_fills_by_the_same_least_squares_however_many_they_are(sizes):
    rng = np.random.default_rng(0)
    codes = rng.integers(sizes, size=(2500, 2)) + np.array([0, sizes[0]])
    D = scipy.sparse.csr_array(
        (np.ones(5000), codes.ravel(), range(0, 5001, 2)), (2500, sum(sizes))
    )
    X, w = rng.normal(size=(2500, 2)), rng.uniform(0.5, 2, 2500)
    right = D.T @ (w[:, None] * (X - np.average(X, 0, w)))
    effects = LevelSums.of(D, w).solver()(right)
    shifts = D @ effects - np.average(D @ effects, 0, w)
    assert_allclose(D.T @ (w[:, None] * shifts) + 0.01 * effects, right, atol=1e-8)
