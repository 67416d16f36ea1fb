"""NumPy stands in for kernels on small blocks, so the two must agree, and little must compile."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from entries import Entry, make_table, probabilities
from estimators import ESTIMATORS
from numpy.testing import assert_allclose
from scipy import special

import likelier as lk
from likelier.data.column_moments import ColumnMoments
from likelier.kernels import small
from likelier.kernels.column_sums import summed_rows
from likelier.kernels.compile import kernel
from likelier.kernels.gram import weighted_grams
from likelier.kernels.logit import fill_logit_terms

NAMES = "softmax gaussian-full gaussian-tied naive-bayes gaussian-mixture mixture k-means k-medians"
CHOSEN = [
    *(entry for entry in ESTIMATORS if entry.name in NAMES.split()),
    Entry("auto", lk.AutoClassifier(), "binary", probabilities),
    Entry("smooth", lk.LogisticRegression(formula="~ s(b, k=6) + g"), "binary", probabilities),
]


@pytest.mark.parametrize("entry", CHOSEN, ids=lambda entry: entry.name)
def test_kernels_and_numpy_give_the_same_fit(entry, monkeypatch):
    X, y = entry.data()
    new = X.assign(b=3 * X["b"])
    plain = entry.output(entry.fit(X, y), new)
    monkeypatch.setattr(small, "SMALL_CELLS", 0)
    assert_allclose(entry.output(entry.fit(X, y), new), plain, rtol=1e-6, atol=1e-8)


def test_scoring_with_loaded_models_compiles_nothing(tmp_path):
    for entry in CHOSEN:
        X, y = entry.data()
        lk.save(entry.fit(X, y), tmp_path / f"{entry.name}.lk")
    table = make_table(300)
    table.loc[:3, "b"] = np.nan
    table.to_csv(tmp_path / "new.csv", index=False)
    code = """
import pathlib, likelier as lk
from likelier.kernels.compile import on_first_compilation
for path in pathlib.Path().glob("*.lk"):
    with on_first_compilation(lambda: print(path, "compiled")):
        model = lk.load(path)
        for method in "predict", "predict_proba", "predict_dist", "transform":
            getattr(model, method, str)("new.csv")
    print("scored")
"""
    package = str(Path(lk.__file__).parents[1])
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": package}
    done = subprocess.run(
        [sys.executable, "-c", code], env=fresh, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.split() == ["scored"] * len(CHOSEN), done.stderr


def test_read_only_and_writable_arrays_share_their_code():
    first = kernel(lambda pair: pair[0][0] + pair[1])
    frozen = np.arange(3.0)
    frozen.flags.writeable = False
    assert [first((x, 1)) for x in (frozen, np.ones(3), frozen)] == [1, 2, 1]
    assert len(first.signatures) == 1


@pytest.mark.parametrize("columns", [1, 2, 3, 4, 9, 14])
@pytest.mark.parametrize("layout", ["C", "F", "some rows of F"])
def test_products_of_a_large_block_in_any_layout(columns, layout):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(9001, columns)), rng.normal(size=(2, 9001))
    stored = np.asfortranarray(np.vstack([X, X]))[:9001] if len(layout) > 1 else X.copy(layout)
    Z = np.column_stack([np.ones(len(X)), X - X[0], w[0]])
    assert_allclose(weighted_grams(stored, X[0], w, w[0]), Z.T * w[:, None] @ Z, atol=1e-9)
    for weights in w, w[:1], w[0]:
        assert_allclose(summed_rows(weights, stored), weights @ X, atol=1e-9, strict=True)


def test_the_logistic_loss_is_good_to_its_last_digits():
    size = np.r_[0, np.geomspace(1e-18, 700, 5000), 709, 1e300]
    eta, out = np.r_[size, -size, np.nan], np.empty((3, 2 * len(size) + 1))
    fill_logit_terms(np.ones(len(eta)), eta, out)
    miss = special.expit(-eta)
    expected = -special.log_expit(eta), -miss, miss * special.expit(eta)
    assert_allclose(out, expected, rtol=2e-15, atol=1e-307)


@pytest.mark.parametrize("rows", [50, 9003])
@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("gaps", [False, True])
def test_the_first_pass_finds_each_columns_range(rows, layout, gaps):
    X = np.random.default_rng(0).normal(size=(rows, 11)).astype(np.float32, layout)
    X[-1, 0], X[0, 10] = 9, -9
    if gaps:
        X[::3, 4] = X[:, 5] = np.nan
    moments, ranges = ColumnMoments.with_ranges(X, np.ones(rows))
    frame = pd.DataFrame(X.astype(float))
    assert_allclose([ranges.low, ranges.high], [frame.min(), frame.max()], rtol=0)
    assert_allclose(moments.mean, frame.mean().fillna(0), atol=1e-12)
