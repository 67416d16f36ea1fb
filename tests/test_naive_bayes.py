import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from r_cases import cases, table_of
from scipy import special, stats
from sklearn import naive_bayes

import likelier as lk

rng = np.random.default_rng


@pytest.mark.parametrize("case", cases("generative", "naive_bayes"))
def test_against_r(case):
    table, expected = table_of(case)[[*case["columns"], case["response"]]], case["expected"]
    model = lk.NaiveBayes(smoothing=0).fit(table, case["response"])
    assert_allclose(model.predict_proba(table[:5]), expected["probabilities_ml"], rtol=1e-9)
    assert_allclose(model.means_.T, list(expected["means"].values()))
    levels = [list(row.values()) for row in expected["level_probabilities"]["wc"].values()]
    assert_allclose(model.level_probs_["wc"], levels)
    assert model.summary().table.loc["hc[yes]", "no"] == pytest.approx(0.363076923076923)


def test_weights_are_repeats_and_zero_is_absence():
    x, w = np.array([[0, 1, 2, 3, 4, 1e6]]).T, [2, 1, 3, 1, 2, 0]
    assert_allclose(lk.NaiveBayes().fit(x, [0, 0, 0, 1, 1, 1], w).var_, [[29 / 36], [2 / 9]])


def word_counts(rows=300):
    y = np.arange(rows) % 3
    return rng(0).poisson(rng(1).gamma(0.5, 1, (3, 12))[y]), y, rng(2).integers(1, 4, rows)


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array, scipy.sparse.coo_matrix])
@pytest.mark.parametrize(
    ("kind", "peer"),
    [("multinomial", naive_bayes.MultinomialNB), ("bernoulli", naive_bayes.BernoulliNB)],
)
def test_word_counts_match_scikit_learn(store, kind, peer):
    X, y, w = word_counts()
    model = lk.NaiveBayes(kind, smoothing=0.5).fit(store(X), y, w)
    expected = peer(alpha=0.5).fit(X, y, w).predict_log_proba(X)
    assert_allclose(model.predict_log_proba(store(X)), expected, atol=1e-11)


def test_a_sparse_matrix_is_word_counts_and_whole_numbers_are_not():
    X, y, _ = word_counts()
    sparse = lk.NaiveBayes().fit(scipy.sparse.csr_array(X), y)
    assert_allclose(sparse.predict_proba(X), naive_bayes.MultinomialNB().fit(X, y).predict_proba(X))
    X = X + rng(3).poisson(1, X.shape)
    expected = naive_bayes.GaussianNB(var_smoothing=0).fit(X, y).predict_proba(X)
    assert_allclose(lk.NaiveBayes().fit(X, y).predict_proba(X), expected)


def test_codes_match_scikit_learn():
    X, y, w = word_counts()
    X = np.sign(X) + rng(0).integers(2, size=X.shape)
    expected = naive_bayes.CategoricalNB().fit(X, y, w).predict_proba(X)
    assert_allclose(lk.NaiveBayes("categorical").fit(X, y, w).predict_proba(X), expected)


def mixed(rows=400):
    r, y = rng(0), np.arange(rows) % 2
    columns = {
        "size": r.normal(y, 1 + y),
        "visits": r.poisson(2 + 2 * y),
        "wait": r.exponential(1 + y),
        "spend": r.gamma(2 + 3 * y),
        "town": np.where(r.random(rows) < 0.3 + 0.4 * y, "a", "b"),
    }
    kinds = {"visits": lk.distributions.Poisson, "wait": "exponential", "spend": "gamma"}
    return pd.DataFrame(columns), y, kinds


def test_mixed_columns_with_holes_match_scipy_column_by_column():
    table, y, kinds = mixed()
    table = table.mask(rng(1).random(table.shape) < 0.15)
    expected = np.zeros((len(y), 2))
    for k in range(2):
        own = {name: table[name][y == k].dropna() for name in table}
        terms = [
            stats.norm(*stats.norm.fit(own["size"])).logpdf(table["size"]),
            stats.poisson(own["visits"].mean()).logpmf(table.visits),
            stats.expon(0, own["wait"].mean()).logpdf(table.wait),
            stats.gamma(*stats.gamma.fit(own["spend"], floc=0)).logpdf(table.spend),
            np.log(table.town.map(own["town"].value_counts(normalize=True))),
        ]
        expected[:, k] = np.nansum(terms, axis=0)
    model = lk.NaiveBayes(kinds, smoothing=0).fit(table, y)
    assert_allclose(model.predict_proba(table), special.softmax(expected, 1), atol=1e-9)


def test_a_rate_is_smoothed_by_rows_at_the_tables_mean():
    model = lk.NaiveBayes("poisson", smoothing=2).fit({"n": [0, 0, 4, 8]}, list("aabb"))
    assert_allclose(model.summary().table.loc["n"], [(0 + 6) / 4, (12 + 6) / 4])


def test_an_unseen_level_carries_no_evidence():
    table, y, kinds = mixed()
    model = lk.NaiveBayes(kinds).fit(table, y)
    with pytest.warns(lk.DataWarning, match="'elsewhere' in 400 rows"):
        unseen = model.predict_proba(table.assign(town="elsewhere"))
    without = lk.NaiveBayes(kinds).fit(table.drop(columns="town"), y)
    assert_allclose(unseen, without.predict_proba(table))


def test_log_probabilities_stay_finite_without_smoothing():
    model = lk.NaiveBayes(smoothing=0).fit({"a": list("ppqq"), "b": list("rrss")}, [0, 0, 1, 1])
    assert_allclose(model.predict_proba({"a": ["p"], "b": ["s"]}), [[0.5, 0.5]])
    assert np.isfinite(model.predict_log_proba({"a": ["p"], "b": ["r"]})).all()


def test_a_column_never_observed_in_a_class_is_named():
    table = {"x": [1, 2, 3, 5], "z": [1, 2, None, None]}
    with pytest.warns(lk.DataWarning, match="z in class b"):
        model = lk.NaiveBayes().fit(table, list("aabb"))
    assert_allclose(model.predict_proba({"x": [None], "z": [4]}), [[0.5, 0.5]])


def test_a_fit_to_samples_recovers_the_model():
    table, y, kinds = mixed()
    model = lk.NaiveBayes(kinds).fit(table, y)
    again = lk.NaiveBayes(kinds).fit(*model.sample(40_000, random_state=0))
    assert_allclose(again.summary().table, model.summary().table, atol=0.06)


def test_refusals_name_the_column_and_the_row():
    table, y, kinds = mixed()
    bad = table.assign(visits=table.visits.where(table.index != 7, -1))
    with pytest.raises(lk.DataError, match=r"'visits' has -1 in row 7.*cannot be negative"):
        lk.NaiveBayes(kinds).fit(bad, y)
    with pytest.raises(lk.DataError, match="'visits' has -1 in row 7"):
        lk.NaiveBayes(kinds).fit(table, y).predict(bad)
    with pytest.raises(lk.DataError, match="'x1' has -2 in row 1"):
        lk.NaiveBayes().fit(scipy.sparse.csr_array([[1, 0], [0, -2]]), [0, 1])
    with pytest.raises(lk.DataError, match="'town' holds the categories"):
        lk.NaiveBayes({"town": "poisson"}).fit(table, y)
    with pytest.raises(lk.DataError, match="Did you mean 'visits'"):
        lk.NaiveBayes({"visit": "poisson"}).fit(table, y)
    with pytest.raises(ValueError, match="'cauchy'"):
        lk.NaiveBayes("cauchy").fit(table, y)
