"""Smooth terms and the parts of dates."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from grouped_rows import (
    FAMILIES,
    assert_copies_agree,
    beliefs,
    grouped_rows,
    model_of,
    predictions,
    with_gaps,
)
from numpy.testing import assert_allclose
from r_cases import cases, r_table, table_of
from scipy import special, stats

import likelier as lk
from likelier.cli.main import main

# Most of these models leave out a part of the truth, which the checks of a family notice.
pytestmark = pytest.mark.filterwarnings("ignore:.*intervals.* are too:likelier.DataWarning")
ROWS = grouped_rows()
SEASONS = "weekday(day) + s(yearday(day), cyclic=[0.5, 366.5])"


@pytest.mark.parametrize("case", cases("curves", "smooth"))
def test_smooths_are_those_of_mgcv(case):
    table, expected = table_of(case), case["expected"]
    if "query" in case:
        table = table.query(case["query"]).astype({"date": "datetime64[ns]"})
    model = lk.GLM(case["family"], formula=case["formula"]).fit(table)
    score = {"gaussian": np.asarray, "binomial": special.logit}.get(case["family"], np.log)
    rows, errors = table.iloc[expected["rows"]], np.array(expected["se_link"])
    assert model.converged_
    assert (abs(score(model.predict(rows)) - score(expected["fitted"])) < 0.15 * errors).all()
    low, high = map(score, model.predict_dist(rows).mean_interval(0.6827))
    assert_allclose((high - low) / 2, errors, rtol=0.03)
    assert_allclose(len(table) - model.df_residual_, expected["edf_total"], rtol=0.03)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("terms", ["k + s(x, by=k)", "te(x, z)", f"s(x) + (z | g) + {SEASONS}"])
def test_weights_are_repeats_and_units_and_names_change_nothing(family, terms):
    weighted = model_of(family, terms).fit(ROWS, sample_weight="repeats")
    other = ROWS.assign(x=ROWS.x * 1e3 - 5e6, z=ROWS.z / 100 + 7, g=ROWS.g.str[::-1])
    other = other.replace({"k": {"a": "z"}}).iloc[:, ::-1]
    repeated = model_of(family, terms).fit(other.loc[other.index.repeat(other.repeats)])
    assert weighted.converged_ and repeated.converged_
    assert_allclose(predictions(weighted, ROWS), predictions(repeated, other), 1e-3, 1e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "softmax"])
@pytest.mark.parametrize("terms", ["k + s(x, by=k)", "te(x, z) + month(day)", "s(x, by=z)"])
def test_a_saved_smooth_is_the_same_model(family, terms, tmp_path):
    rows = with_gaps(ROWS)
    assert_copies_agree(model_of(family, terms).fit(rows), rows, tmp_path / "model")


# Both kinds of file give the solver the same blocks, so each family needs only one of them.
@pytest.mark.parametrize(
    ("source", "family"),
    [
        *[("csv", "gaussian"), ("parquet", "negative_binomial"), ("csv", "softmax")],
        *[("dask", family) for family in ("gaussian", "negative_binomial", "softmax")],
    ],
)
def test_every_source_gives_one_fit(family, source, tmp_path, monkeypatch):
    rows, terms = with_gaps(ROWS), "s(x) + z + (z | g) + (1 | k:h) + weekday(day)"
    expected = model_of(family, terms).fit(rows)
    for module in ("memory", "files.file_table", "files.row_store"):
        monkeypatch.setattr(f"likelier.data.{module}.rows_per_block", lambda columns: 256)
    if source == "dask":
        table = dd.from_pandas(rows, npartitions=2)
    else:
        getattr(rows, f"to_{source}")(tmp_path / "table", index=False)
        table = lk.read(tmp_path / "table")
    with lk.config(memory=0):
        found = model_of(family, terms).fit(table)
    assert_allclose(predictions(found, rows), predictions(expected, rows), 1e-3, 1e-4)
    assert_allclose(beliefs(found, rows), beliefs(expected, rows), 1e-3)


def test_an_exposure_is_a_weighted_rate():
    rows = ROWS.assign(years=ROWS.repeats + 0.5, rate=ROWS.poisson / (ROWS.repeats + 0.5))
    counts = lk.GLM("poisson", formula="poisson ~ s(x) + (1 | g)").fit(rows, exposure="years")
    rates = lk.GLM("poisson", formula="rate ~ s(x) + (1 | g)").fit(rows, precision_weight="years")
    assert_allclose(counts.predict(rows), rates.predict(rows) * rows.years, rtol=1e-3)


def test_the_units_of_precisions_change_nothing():
    fits = [
        model_of("gaussian", "s(x) + (1 | g)").fit(ROWS, precision_weight=(ROWS.repeats + 1) * unit)
        for unit in (1e-12, 1e12)
    ]
    assert_allclose(*(fit.predict(ROWS) for fit in fits), atol=1e-6)


def test_smooths_of_the_mean_and_the_spread_ignore_the_targets_units():
    model = lk.GLM(formula="accel ~ s(times)", dispersion="~ s(times)")
    table = r_table("MASS", "mcycle")
    edfs = [model.fit(table.assign(accel=table.accel * u)).edf_["s(times)"] for u in (1, 0.01)]
    assert_allclose(*edfs, rtol=0.02)
    assert 12 < edfs[0] < 16


def test_past_its_range_a_smooth_is_a_line_whose_interval_widens():
    model = model_of("gaussian", "s(x)").fit(ROWS)
    for far in np.arange(7.0, 12), -np.arange(1.0, 6):
        assert_allclose(np.diff(model.predict({"x": far}), 2), 0, atol=1e-9)
        assert (np.diff(model.predict_dist({"x": far}).var()) > 0.1).all()


def test_a_cyclic_smooth_meets_itself():
    model = model_of("gaussian", "s(x, cyclic=[0, 6])").fit(ROWS)
    assert_allclose(*model.predict({"x": [1e-9, 1, 6 - 1e-9, 13]}).reshape(2, 2), atol=1e-7)


def test_a_smooth_of_two_values_is_their_means():
    rows = ROWS.assign(x=1.0 * (ROWS.x > 3))
    model = model_of("gaussian", "s(x)").fit(rows)
    assert_allclose(model.edf_["s(x)"], 1, atol=1e-6)
    assert_allclose(model.predict({"x": [0, 1]}), rows.groupby("x").gaussian.mean(), atol=1e-6)


@pytest.mark.parametrize("terms", ["s(x)", "te(x, z)"])
def test_one_far_value_leaves_knots_for_the_others(terms):
    rows = ROWS.assign(y=np.sin(ROWS.x) + ROWS.z / 20, x=ROWS.x.mask(ROWS.index == 0, 300))
    assert lk.LinearRegression(formula=f"y ~ {terms}").fit(rows).r_squared_ > 0.85


def test_a_run_of_zeros_is_expected_to_stay_near_zero():
    model = model_of("poisson", "s(x)").fit(ROWS.assign(poisson=ROWS.poisson * (ROWS.x > 3)))
    assert model.predict_dist({"x": np.linspace(0.1, 2, 9)}).mean().max() < 0.05


def test_bands_cover_the_curve():
    rng, grid, covered = np.random.default_rng(0), np.linspace(0, 6, 40), []
    for x in rng.uniform(0, 6, (60, 300)):
        model = lk.LinearRegression(formula="y ~ s(x)").fit({"x": x, "y": rng.normal(np.sin(x))})
        low, high = model.predict_dist({"x": grid}).mean_interval(0.95)
        covered.append((low < np.sin(grid)) & (np.sin(grid) < high))
    assert 0.92 < np.mean(covered) < 0.98


def test_a_curve_that_is_not_there_is_seldom_found():
    rng, p_values = np.random.default_rng(0), []
    for x, y in rng.normal(size=(150, 2, 100)):
        (smooth,) = lk.LinearRegression(formula="y ~ s(x)").fit({"x": x, "y": y}).fit_.smooths
        p_values.append(stats.chi2.sf(smooth.statistic, smooth.df))
    assert 0.01 < np.mean(np.array(p_values) < 0.05) < 0.11


def test_the_parts_of_a_date_are_those_of_pandas():
    day = ROWS.day.dt
    plain = ROWS.assign(a=day.day_name(), b=day.month_name(), c=day.hour, d=day.day_of_year)
    parts = model_of("gaussian", "weekday(day) + month(day) + hour(day) + yearday(day)").fit(ROWS)
    expected = model_of("gaussian", "a + b + c + d").fit(plain)
    assert_allclose(parts.predict(ROWS), expected.predict(plain), atol=1e-9)
    assert {"weekday(day)[Sunday]", "month(day)[May]"} < set(parts.term_names_)


def test_a_missing_number_is_filled_from_its_weekday():
    rows = with_gaps(ROWS.assign(x=ROWS.x + ROWS.day.dt.day_of_week, name=ROWS.day.dt.day_name()))
    derived, plain = (
        model_of("gaussian", f"z + x + {f}").fit(rows) for f in ("weekday(day)", "name")
    )
    assert_allclose(derived.predict(rows), plain.predict(rows), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (model_of("gaussian", "s(g)"), r"needs numbers.*\(1 \| g\)"),
        (model_of("gaussian", "s(x - x)"), "values that differ"),
        (model_of("gaussian", "s(x):k"), "use by="),
        (model_of("gaussian", "s(x, k=2)"), "whole number from 3"),
        (model_of("gaussian", "weekday(x)"), "needs dates"),
        (model_of("binomial", "s(x)", prior="jeffreys"), "Use 'auto'"),
        (model_of("binomial", "z + s(x)", prior=lk.LaplacePrior()), "Use a NormalPrior"),
        (lk.Perceptron(formula="binomial ~ s(x)"), "Perceptron cannot fit smooths"),
        (lk.LinearClassifier(formula="binomial ~ x + (1 | g)"), "cannot fit smooths or random"),
        (lk.RegressionMixture(formula="gaussian ~ s(x)"), "cannot fit smooths"),
    ],
)
def test_what_cannot_be_fitted_is_refused(model, message):
    with pytest.raises(lk.DataError, match=message):
        model.fit(ROWS)


@pytest.mark.parametrize("terms", ["s(x)", "(1 | g)", "weekday(day)"])
def test_batches_are_refused(terms):
    with pytest.raises(lk.DataError, match="all the rows at once"):
        model_of("gaussian", terms).partial_fit(ROWS)


def test_the_command_fits_and_predicts(tmp_path, capsys):
    data, saved, out = (str(tmp_path / name) for name in ("rows.csv", "m.lk", "out.csv"))
    ROWS.to_csv(data, index=False)
    formula = f"gaussian ~ s(x) + (z | g) + {SEASONS}"
    assert not main(["fit", data, "--formula", formula, "-o", saved])
    assert {"smooths", "random effects"} < set(capsys.readouterr().out.splitlines())
    assert not main(["predict", saved, data, "-o", out])
    expected = lk.LinearRegression(formula=formula).fit(ROWS).predict(ROWS)
    assert_allclose(pd.read_csv(out).prediction, expected, atol=1e-4)


def test_a_smooth_that_shrinks_to_nothing_is_not_significant():
    rng = np.random.default_rng(0)
    rows = {
        "hour": np.tile(np.arange(24.0), 2),
        "y": np.append(noise := rng.normal(size=24), -noise),
    }
    model = lk.LinearRegression(formula="y ~ s(hour, cyclic=[0, 24])").fit(rows)
    assert max(model.edf_.values()) < 0.01
    assert model.summary().grids[1].columns["p_value"][0] > 0.5
