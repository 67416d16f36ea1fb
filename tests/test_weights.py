"""Weights that sum to less than Kish's effective size stand for that many rows."""

import dask.dataframe as dd
import numpy as np
import pytest
from entries import make_table
from estimators import every
from numpy.testing import assert_allclose

import likelier as lk

AS_GIVEN = lk.Perceptron, lk.LinearClassifier


def shares(rows):
    """Weights that sum to 1, and the same at their effective size."""
    w = np.random.default_rng(0).uniform(0.2, 1, rows)
    return w / w.sum(), w * w.sum() / (w @ w)


@every(lambda entry: not isinstance(entry.model, AS_GIVEN))
def test_shares_fit_as_their_effective_size_does(entry):
    X, y = entry.data()
    small, full = (entry.fit(X, y, sample_weight=w) for w in shares(len(X)))
    assert_allclose(entry.output(small, X), entry.output(full, X), rtol=1e-5, atol=1e-5)
    assert "Kish" in " ".join(small.notes_) and "Kish" not in " ".join(full.notes_)


@pytest.mark.parametrize("errors", [None, "HC3"])
@pytest.mark.parametrize("lazy", [False, True])
def test_equal_shares_give_the_errors_of_no_weights(errors, lazy):
    rows = make_table(200)[["a", "g", "real"]]
    plain = lk.LinearRegression().fit(rows, "real").summary(errors, rows).table
    rows = dd.from_pandas(rows.assign(w=1 / 200), 3) if lazy else rows.assign(w=1 / 200)
    found = lk.LinearRegression().fit(rows, "real", "w").summary(errors, rows).table
    assert_allclose(found, plain, rtol=1e-7, atol=1e-12)


def test_bic_of_the_training_rows_is_the_fits_own():
    rows, w = make_table(300), np.full(300, 1 / 300)
    for model, X, y in (
        (lk.GaussianMixture(range(1, 4)), rows[["a", "b"]], ()),
        (lk.RegressionMixture(1), rows[["a"]], (rows.real,)),
    ):
        expected = model.fit(X, *y).bic_
        assert_allclose(model.fit(X, *y, sample_weight=w).bic_, expected, rtol=1e-6)
        assert_allclose(model.bic(X, *y, sample_weight=w), expected, rtol=1e-6)


def test_inertia_and_counts_are_in_the_weights_as_given():
    x, w = {"x": [0, 1, 2, 30, 31, 32, 60, 61, 62]}, np.full(9, 1 / 9)
    model = lk.KMeans().fit(x, sample_weight=w)
    assert_allclose(model.cluster_sizes_, [1 / 3] * 3)
    assert_allclose([model.inertia_, -model.score(x, sample_weight=w)], 6 / 9)
    assert_allclose(model.selection_.inertia, lk.KMeans().fit(x).selection_.inertia / 9)
    assert_allclose(lk.NaiveBayes().fit(x, [*"aaabbbbbb"], w).class_count_, [1 / 3, 2 / 3])


def test_a_weight_multiplies_c_and_the_perceptrons_step():
    rows, w = make_table(100), np.full(100, 0.01)
    X, y = rows[["a", "b"]], rows.binary
    weighted = lk.LinearClassifier("sigmoid", C=1).fit(X, y, w)
    assert_allclose(weighted.coef_, lk.LinearClassifier("sigmoid", C=0.01).fit(X, y).coef_, 1e-4)
    model = lk.Perceptron("online", False, False).fit([[1], [-1]], [1, 0], [0.25, 0.25])
    assert abs(model.coef_).max() <= 0.5


@pytest.mark.parametrize("last", [0.01, 3.0])
def test_batches_are_scaled_as_one_table(last, tmp_path):
    rows = make_table(300)[["a", "b", "classes"]].assign(w=np.repeat([0.002, 0.3, last], 100))
    scaled = rows.assign(w=rows.w * max(rows.w.sum() / (rows.w @ rows.w), 1))
    whole, model = lk.GaussianClassifier().fit(scaled, "classes", "w"), lk.GaussianClassifier()
    for start in 0, 100, 200:
        model.partial_fit(rows[start : start + 100], "classes", sample_weight="w")
        lk.save(model, tmp_path / "model.lk")
        model = lk.load(tmp_path / "model.lk")
    assert_allclose(model.bic_, whole.bic_)
    assert_allclose(model.predict_dist(rows).probs, whole.predict_dist(rows).probs)
    assert_allclose(model.class_count_, rows.groupby("classes").w.sum())


def test_distributions_fit_at_any_scale_and_update_by_the_weights_as_given():
    D, x, (small, full) = lk.distributions, np.arange(1.0, 21), shares(20)
    for family in D.Normal, D.Gamma, D.Poisson, D.Exponential:
        assert_allclose(family.fit(x, small).var(), family.fit(x, full).var())
    batches = D.Beta(1, 1).update(x[:9] % 2, small[:9]).update(x[9:] % 2, small[9:])
    assert_allclose(batches.mean(), (1 + small @ (x % 2)) / 3)


def test_weights_whose_squares_vanish_are_refused():
    with pytest.raises(lk.DataError, match="Divide by the largest"):
        lk.LinearRegression().fit([[0], [1], [3]], [0, 1, 2], np.full(3, 1e-200))
