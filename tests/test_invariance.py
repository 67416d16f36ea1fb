"""Under default settings, how a table is scaled, ordered, weighted or stored changes nothing."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from estimators import every
from numpy.testing import assert_allclose, assert_array_equal

import likelier as lk


def outputs(entry, X, y, new=None, **roles):
    return entry.output(entry.fit(X, y, **roles), X if new is None else new)


def assert_same(entry, found, expected, slack=1):
    assert_allclose(found, expected, rtol=entry.tolerance * slack, atol=entry.tolerance * slack)


@every(lambda entry: entry.unit_free)
@pytest.mark.parametrize("plain", [False, True], ids=["untidy", "plain"])
def test_units(entry, plain):
    X, y = entry.data(numbers_only=plain, complete=plain)
    rescaled = X.assign(a=X.a * 1e9, b=X.b * 1e-7, c=X.c * 3)
    assert_same(entry, outputs(entry, rescaled, y), outputs(entry, X, y))


@every()
def test_shifts(entry):
    X, y = entry.data()
    far = X.assign(a=X.a + 1.7e9, b=X.b - 500)
    rounded = far.assign(a=far.a - 1.7e9, b=far.b + 500)
    # A mean near 1.7e9 is itself rounded to 2e-7.
    assert_same(entry, outputs(entry, far, y), outputs(entry, rounded, y), slack=50)


@every()
def test_column_order(entry):
    X, y = entry.data()
    reversed_ = X[X.columns[::-1]]
    assert_same(entry, outputs(entry, reversed_, y, new=X.assign(extra="x")), entry.usual_output)


@every(lambda entry: entry.weights_are_repeats)
def test_weights_are_repeated_rows(entry):
    X, y = entry.data()
    w = np.random.default_rng(1).integers(4, size=len(X))
    again = np.arange(len(X)).repeat(w)
    repeated = outputs(entry, X.iloc[again], None if y is None else y[again], new=X)
    wild = X.assign(a=X.a.where(w > 0, np.inf))
    assert_same(entry, outputs(entry, wild, y, new=X, sample_weight=w), repeated)


@every()
def test_thread_count_changes_no_bit(entry):
    entry = entry.with_few_passes()
    X, y = entry.data(70_000)
    found = []
    for threads in (1, 3):
        with lk.config(threads=threads):
            found.append(outputs(entry, X, y, new=X[:500]))
    assert_array_equal(*found)


def as_csv(X, folder):
    X.to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


def as_parquet(X, folder):
    X.to_parquet(folder / "table.parquet")
    return str(folder / "table.parquet")


TABLES = {
    "polars": lambda X, _: pl.from_pandas(X),
    "arrow": lambda X, _: pa.Table.from_pandas(X),
    "dict": lambda X, _: X.to_dict("list"),
    "nullable": lambda X, _: X.astype({"a": "Float64", "b": "Float64", "c": "object"}),
    "category": lambda X, _: X.astype({"g": "category"} if "g" in X else {}),
    "csv": as_csv,
    "parquet": as_parquet,
}


@every()
@pytest.mark.parametrize("kind", TABLES)
def test_kind_of_table(entry, kind, tmp_path):
    X, y = entry.data()
    assert_same(entry, outputs(entry, TABLES[kind](X, tmp_path), y), entry.usual_output)


@every()
@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, np.float32])
def test_kind_of_array(entry, store):
    X, y = entry.data(numbers_only=True)
    array = store(X.to_numpy())
    before = array.copy()
    expected = outputs(entry, pd.DataFrame(array.astype(float), columns=X.columns), y)
    assert_same(entry, outputs(entry, array, y), expected)
    assert_array_equal(array, before)


@every()
def test_a_saved_model_predicts_the_same_bits(entry, tmp_path):
    X, y = entry.data()
    model = entry.fit(X, y)
    lk.save(model, tmp_path / "model.lk")
    loaded = lk.load(tmp_path / "model.lk")
    assert_array_equal(entry.output(loaded, X), entry.output(model, X))
    assert repr(loaded.summary()) == repr(model.summary())


@every()
def test_a_cell_that_is_not_finite_touches_its_own_row_alone(entry):
    X, y = entry.data(complete=True)
    model, holed = entry.fit(X, y), X.assign(b=X.b.mask(X.index == 7))
    found = entry.output(model, holed)
    assert_allclose(np.delete(found, 7, 0), np.delete(entry.output(model, X), 7, 0), atol=1e-12)
    assert np.isfinite(found[7]).all()
    for value in np.inf, -np.inf:
        for method in "predict", "predict_proba", "decision_function", "predict_dist":
            if hasattr(model, method):
                with pytest.raises(lk.DataError, match=r"'b' has -?inf in row 7"):
                    getattr(model, method)(holed.fillna({"b": value}))
