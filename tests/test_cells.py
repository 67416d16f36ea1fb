"""A value means the same however it is stored, and one that cannot be meant is refused."""

import subprocess
import sys
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import likelier as lk

X = np.array([0, 0, 1.5, 0, 2.5, 4, 0, 3])
Y = np.array([1, 0, 4, 2, 9, 11, 0, 8.0])
W = np.array([1, 2, 0, 1, 3, 1, 2, 1.0])

STORES = {
    "sparse": lambda v: pd.arrays.SparseArray(v, fill_value=0),
    "sparse with gaps": pd.arrays.SparseArray,
    "big-endian": lambda v: v.astype(">f8"),
    "decimal": lambda v: np.array([Decimal(str(each)) for each in v]),
    "mixed": lambda v: np.array([Decimal(str(each)) if each else 0.0 for each in v]),
}


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
def test_numbers_in_any_container(store):
    x, y, w = map(store, (X, Y, W))
    frame, expected = pd.DataFrame({"x": x, "y": y, "w": w}), np.polyfit(X, Y, 1, w=W**0.5)
    for arguments in (frame, "y", "w"), ({"x": x}, y, w), (np.asarray(x)[:, None], frame.y, w):
        model = lk.LinearRegression().fit(*arguments)
        assert_allclose([*model.coef_, model.intercept_], expected)
        assert_allclose(model.predict(arguments[0]), np.polyval(expected, X))
    assert_array_equal(lk.NaiveBayes().fit({"x": Y}, store(1.0 * (X > 0))).classes_, [0, 1])


def test_big_endian_dates_and_a_decimal_that_is_no_number():
    days = np.arange(8).astype(">M8[s]")
    assert_allclose(lk.LinearRegression().fit({"t": days}, np.arange(8)).coef_, 86_400)
    y = [Decimal("NaN"), *map(Decimal, 2 * X[1:])]
    assert_allclose(lk.LinearRegression().fit({"x": X}, y).coef_, 2)


@pytest.mark.parametrize("dtype", [float, int])
def test_a_masked_cell_is_missing(dtype):
    rows = np.arange(8)
    x = np.ma.array(np.where(rows == 2, 999, rows), dtype, mask=rows == 2)[:, None]
    y = np.ma.array(np.where(rows == 5, 999, 2 * rows), dtype, mask=rows == 5)
    lazy_x, lazy_y = da.from_array(x, 3, asarray=False), da.from_array(y, 5, asarray=False)
    records = np.ma.array([(v,) for v in x.data[:, 0]], [("x", dtype)], mask=[*zip(rows == 2)])
    for table, target in (x, y), (lazy_x, lazy_y), (x, lazy_y), (lazy_x, y), (records, y):
        model = lk.LinearRegression(missing="drop").fit(table, target)
        assert model.n_rows_ == 6
        assert_allclose(model.coef_, 2)


@pytest.mark.parametrize("model", [lk.NaiveBayes, lk.GaussianClassifier])
def test_a_series_of_priors_is_matched_by_label(model):
    y = pd.Series(["well"] * 5 + ["ill"] * 3)
    fitted = model(priors=y.value_counts(normalize=True)).fit({"x": Y}, y)
    assert_allclose(fitted.class_prior_, [3 / 8, 5 / 8])
    with pytest.raises(ValueError, match="each of the classes 'ill', 'well'"):
        model(priors=pd.Series({"well": 0.5, "sick": 0.5})).fit({"x": Y}, y)


def test_shares_are_refused_with_trials():
    rows = {"g": [0, 0, 1, 1], "rate": [0, 0.3, 0.6, 1], "n": [10, 10, 10, 10]}
    for model in lk.GLM("binomial"), lk.RegressionMixture(1, "binomial"):
        with pytest.raises(lk.DataError, match=r"'rate' has 0.3 in row 1.*multiply it"):
            model.fit(rows, "rate", trials="n")
    with pytest.raises(lk.DataError, match="counts, not shares"):
        lk.distributions.Binomial.fit(rows["rate"], trials=10)


def test_a_number_is_no_date(tmp_path):
    model = lk.LinearRegression().fit({"day": pd.date_range("2024-01-01", periods=8), "y": Y}, "y")
    whole = pd.DataFrame({"day": [20240103]})
    whole.to_parquet(tmp_path / "new.parquet")
    others = whole.to_numpy(), tmp_path / "new.parquet", dd.from_pandas(whole, 1)
    for new in whole, whole.astype(float), whole.astype("category"), *others:
        with pytest.raises(lk.DataError, match=r"has 2.02401e\+07 in .*fitted on dates"):
            model.predict(new)
    for empty in None, np.nan:
        assert_allclose(model.predict({"day": [empty]}), Y.mean())


def test_a_plot_over_dates_asks_the_model_about_dates():
    rows = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=8), "x": W, "late": Y > 3})
    ax = lk.plot.regions(lk.NaiveBayes().fit(rows, "late"), rows, ax=Figure().add_subplot())
    # The first day is 19,723 days after 1970 began, and the margins are a twentieth of the range.
    assert_allclose(ax.get_xlim(), [19_723 - 0.35, 19_730 + 0.35])


@pytest.mark.parametrize("fitted", [bool, int, "category"])
@pytest.mark.parametrize("given", [bool, int, float])
def test_one_and_zero_are_true_and_false(fitted, given, tmp_path):
    rows = pd.DataFrame({"flag": [0, 0, 1, 1], "y": [1, 3, 6, 8]})
    old, new = rows.astype({"flag": fitted}), rows.astype({"flag": given})
    new.to_csv(tmp_path / "new.csv", index=False)
    new.to_parquet(tmp_path / "new.parquet")
    for table in new, tmp_path / "new.csv", tmp_path / "new.parquet":
        assert_allclose(lk.LinearRegression().fit(old, "y").predict(table), [2, 2, 7, 7])
        model = lk.GaussianClassifier().fit(old, "flag")
        assert model.score(table) == 1
        assert_allclose(model.partial_fit(table).class_count_, [4, 4])


@pytest.mark.parametrize("model", [lk.GLM("poisson"), lk.RegressionMixture(1, "poisson")])
def test_no_exposure_and_no_events_is_no_row(model):
    rows = pd.DataFrame({"x": [0, 0, 1, 1, 1], "t": [1, 3, 0, 2, 3], "y": [3, 5, 0, 9, 11]})
    model.fit(rows, "y", exposure="t")
    assert model.notes_[0] == "Left out 1 row with no exposure and no events."
    assert_allclose(model.predict(rows), [2, 6, 0, 8, 12], rtol=1e-6)
    outcome = model.predict_dist(rows)
    assert_allclose([outcome.cdf(0)[2], outcome.interval(0.99)[1][2]], [1, 0])
    assert model.score(rows) == pytest.approx(model.score(rows.drop(2)))
    with pytest.raises(lk.DataError, match=r"'t' has 0 in row 2.*no events"):
        model.fit(rows.assign(y=1), "y", exposure="t")
    with pytest.raises(lk.DataError, match="'t' has -1 in row 0"):
        model.predict(rows.assign(t=-1))


@pytest.mark.parametrize("model", [lk.GLM("binomial"), lk.RegressionMixture(1, "binomial")])
def test_no_trials_is_no_row(model):
    rows = pd.DataFrame({"x": [0, 0, 1, 1], "n": [10, 0, 5, 15], "y": [2, 0, 4, 11]})
    model.fit(rows, "y", trials="n")
    assert model.notes_[0] == "Left out 1 row with no trials."
    assert_allclose(model.predict(rows), [0.2, 0.2, 0.75, 0.75], rtol=1e-6)
    assert_allclose(model.predict_dist(rows, plug_in=True).mean(), [2, 0, 3.75, 11.25], rtol=1e-6)
    assert model.predict_dist(rows).interval(0.9)[1][1] == 0
    with pytest.raises(lk.DataError, match=r"'n' has 0 in row 1.*no successes"):
        model.fit(rows.assign(y=1), "y", trials="n")


def test_plain_arrays_do_not_load_the_reader_of_arrow():
    script = (
        "import sys, numpy as np; from likelier.data.cells import as_labels, to_cells\n"
        "as_labels(to_cells(np.arange(3), 'x')); sys.exit('pyarrow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
