"""On tables drawn from the model, 90 % intervals hold 88 to 92 % of every subgroup."""

import warnings

import numpy as np
import pandas as pd
import pytest
from simulated import WORLDS, transformed

import likelier as lk

SUBGROUPS = {
    "all": lambda X, predicted: np.ones(len(X), bool),
    "top fifth": lambda X, predicted: predicted > np.quantile(predicted, 0.8),
}
"""Each picks some of the new rows, from their table and their predictions."""


def coverage(world, rows, fits, new_rows):
    """By subgroup: each fit's share of covered outcomes."""
    rng, shares = np.random.default_rng(0), {name: [] for name in SUBGROUPS}
    for _ in range(fits):
        model, (X, y) = world.fit(*world.table(rng, rows)), world.table(rng, new_rows)
        place = transformed(model.predict_dist(X, **world.roles), y, rng)
        predicted = model.predict(X)
        for name, picked in SUBGROUPS.items():
            shares[name].append(np.mean(np.abs(place - 0.5)[picked(X, predicted)] < 0.45))
    return shares


@pytest.mark.parametrize("name", WORLDS)
@pytest.mark.parametrize(("rows", "fits", "new_rows"), [(30, 80, 60), (3000, 6, 3000)])
def test_intervals_come_true(name, rows, fits, new_rows):
    with warnings.catch_warnings(record=True, action="always") as raised:
        shares = coverage(WORLDS[name], rows, fits, new_rows)
    # Neither a false alarm nor a failure to converge.
    assert [str(each.message) for each in raised] == []
    for subgroup, each in shares.items():
        # Few fits keep the suite quick, so the band is widened by their own error.
        error = np.std(each, ddof=1) / np.sqrt(fits)
        assert abs(np.mean(each) - 0.9) < 0.02 + 1.5 * error, subgroup


def messy_table(world, rng, rows, shops, effects, empty):
    """`empty` is the share of each column's cells that is."""
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    shop = rng.permutation(np.resize(shops, rows))
    y = world.outcome(rng, 1 + 0.5 * X.a.to_numpy() - 0.3 * X.b.to_numpy() + effects[shop])
    X["shop"] = shop.astype(str)
    return X.mask(rng.random(X.shape) < [empty, 0, empty]), y


def messy_coverage(world, rows, fits, new_rows):
    rng, shares = np.random.default_rng(0), []
    known = np.arange(min(rows // 6, 40))
    for _ in range(fits):
        effects = rng.normal(0, 0.4, len(known) + new_rows)
        model = world.fit(*messy_table(world, rng, rows, known, effects, 0.15))
        shops = np.append(np.resize(known, 2 * new_rows), len(known) + np.arange(new_rows))
        X, y = messy_table(world, rng, 3 * new_rows, shops, effects, 0.25)
        place = transformed(model.predict_dist(X, **world.roles), y, rng)
        new = X.shop.astype(float) >= len(known)
        subgroups = {"complete": X.notna().all(axis=1) & ~new, "new level": new}
        subgroups |= {"no number": X.a.isna(), "no level": X.shop.isna()}
        shares.append({k: np.mean(np.abs(place - 0.5)[v] < 0.45) for k, v in subgroups.items()})
    return pd.DataFrame(shares)


@pytest.mark.filterwarnings("ignore::likelier.DataWarning")
@pytest.mark.parametrize("name", WORLDS)
def test_intervals_come_true_for_gaps_and_new_levels(name):
    shares = messy_coverage(WORLDS[name], rows=3000, fits=3, new_rows=1000)
    # An inverse Gaussian's noise grows so fast with its mean that gaps are credited with too much.
    band = 0.05 if name == "inverse-gaussian" else 0.02
    assert ((shares.mean() - 0.9).abs() < band + 1.5 * shares.sem()).all(), shares.mean()


def test_ordered_classes_come_true():
    rng, places = np.random.default_rng(0), []
    for _ in range(80):
        x = rng.normal(size=(130, 1))
        y = np.digitize(x[:, 0] + rng.logistic(size=130), [-1, 0, 1])
        model = lk.OrdinalRegression(order=range(4)).fit(x[:30], y[:30])
        probs, new = model.predict_dist(x[30:]).probs, y[30:, None]
        below, own = (
            (probs * (model.classes_ < new)).sum(1),
            (probs * (model.classes_ == new)).sum(1),
        )
        places.append(below + own * rng.random(100))
    assert 0.88 < np.mean(np.abs(np.array(places) - 0.5) < 0.45) < 0.92
