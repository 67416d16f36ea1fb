import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from r_cases import r_table
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

import likelier as lk

pytestmark = pytest.mark.filterwarnings("ignore:Stopped (at max_iter|with)")
rng = np.random.default_rng
METHODS = ["online", "averaged", "pocket", "batch"]
every_method = pytest.mark.parametrize("method", METHODS)


def textbook(method="online", **settings):
    return lk.Perceptron(method, shuffle=False, standardize=False, **settings)


def noisy(rows, classes=2, seed=0, columns=4):
    r = rng(seed)
    X = r.normal(size=(rows, columns))
    utility = X @ r.normal(size=(columns, classes)) + r.gumbel(size=(rows, classes))
    return X, utility.argmax(axis=1)


def separable(classes=2, seed=0, gap=0.2):
    r = rng(seed)
    X = r.normal(size=(300, 3))
    scores = X @ r.normal(size=(3, classes)) + r.normal(0, 0.3, classes)
    clear = np.diff(np.sort(scores))[:, -1] > gap
    return X[clear], scores[clear].argmax(axis=1)


def by_hand(X, y, passes):
    """Kesler's rule: the weights after every row."""
    W, seen = np.zeros((y.max() + 1, X.shape[1] + 1)), []
    for z, own in list(zip(np.c_[np.ones(len(X)), X], y)) * passes:
        scores = W @ z
        rival = np.where(np.arange(len(W)) == own, -np.inf, scores).argmax()
        if scores[own] <= scores[rival]:
            W = W + np.outer(np.eye(len(W))[own] - np.eye(len(W))[rival], z)
        seen.append(W)
    return np.array(seen)


def weights_of(model):
    return np.c_[model.intercept_, model.coef_]


def test_the_textbook_rule_is_clean_at_pass_29():
    x = np.arange(1, 21.0)[:, None]
    y = x[:, 0] > 14
    model = textbook().fit(x, y)
    assert (model.n_iter_, model.converged_) == (29, True)
    assert_array_equal(weights_of(model), [[-57, 4]])
    assert "made no mistakes" in repr(model.summary())
    assert lk.Perceptron().fit(x, y).score(x, y) == 1
    with pytest.warns(ConvergenceWarning, match="Stopped at max_iter.* in pass 28"):
        assert not textbook(max_iter=28).fit(x, y).converged_


@pytest.mark.parametrize("rows", [50, 70_000])
def test_the_textbook_rule_is_scikit_learns(rows):
    X, y = noisy(rows)
    theirs = linear_model.Perceptron(shuffle=False, tol=None, max_iter=3).fit(X, y)
    assert_allclose(weights_of(textbook(max_iter=3).fit(X, y)), weights_of(theirs))


def test_many_classes_follow_keslers_rule_and_its_average():
    X, y = noisy(80, 4)
    seen = by_hand(X, y, 3)
    assert_allclose(weights_of(textbook(max_iter=3).fit(X, y)), seen[-1], atol=1e-12)
    assert_allclose(weights_of(textbook("averaged", max_iter=3).fit(X, y)), seen.mean(axis=0))


def test_standardising_is_the_textbook_rule_on_z_scores():
    X, y = noisy(100)
    Z, raw = (X - X.mean(axis=0)) / X.std(axis=0), X * [1, 50, 1e-3, 2] + 7
    model = lk.Perceptron("online", shuffle=False, max_iter=5).fit(raw, y)
    assert_allclose(
        model.decision_function(raw), textbook(max_iter=5).fit(Z, y).decision_function(Z)
    )


def test_a_batch_step_adds_up_every_mistake():
    X, y = noisy(60)
    Z, w = np.c_[np.ones(60), X] * (2 * y - 1)[:, None], np.zeros(5)
    for _ in range(4):
        w = w + Z[Z @ w <= 0].sum(axis=0)
    assert_allclose(weights_of(textbook("batch", max_iter=4).fit(X, y))[0], w)


@every_method
@pytest.mark.parametrize("classes", [2, 3])
def test_on_separable_rows_it_stops_with_no_error(method, classes):
    for seed in range(5):
        X, y = separable(classes, seed)
        model = lk.Perceptron(method, random_state=seed).fit(X, y)
        assert model.converged_ and model.margin_ > 0
        assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("seed", range(5))
def test_the_mistake_bound(seed):
    X, y = separable(seed=seed, gap=0.05)
    Z = np.c_[np.ones(len(X)), X] * (2 * y - 1)[:, None]
    widest = SVC(kernel="linear", C=1e6).fit(np.r_[Z, -Z], np.repeat([1, 0], len(Z))).coef_[0]
    gamma, radius = (Z @ widest).min() / np.linalg.norm(widest), np.linalg.norm(Z, axis=1).max()
    model = lk.Perceptron("online", standardize=False, random_state=seed).fit(X, y)
    assert model.converged_
    assert 0 < model.history_.sum() <= (radius / gamma) ** 2


def test_a_margin_lost_to_rounding_is_no_clean_pass():
    for seed in range(150):
        X = rng(seed).integers(-9, 10, (12, 3)) / 10
        y = X @ [1, 2, -1.5] > 0.01
        assert_array_equal(textbook().fit(X, y).predict(X), y)


def test_the_pocket_holds_the_best_weights_that_it_met():
    X, y = noisy(120, 3)
    wrong = [((np.c_[np.ones(120), X] @ W.T).argmax(axis=1) != y).sum() for W in by_hand(X, y, 5)]
    assert (textbook("pocket", max_iter=5).fit(X, y).predict(X) != y).sum() == min(wrong)


def test_ripleys_two_classes():
    train, test = r_table("MASS", "synth.tr"), r_table("MASS", "synth.te")
    pocket = textbook("pocket", max_iter=100).fit(train, "yc")
    assert (pocket.predict(train) != train.yc).sum() == 34 == 250 * pocket.training_error_
    assert (pocket.predict(test) != test.yc).sum() == 109
    assert (lk.LinearClassifier("squared").fit(train, "yc").predict(test) != test.yc).sum() == 108
    for seed in range(20):
        model = lk.Perceptron(random_state=seed).fit(train, "yc")
        assert (model.predict(test) != test.yc).sum() <= 125


@pytest.mark.parametrize("method", ["averaged", "pocket"])
def test_a_large_table_sorted_by_class_is_mixed(method):
    X, y = noisy(150_000)
    best = linear_model.LogisticRegression().fit(X, y).score(X, y)
    order = y.argsort()
    model = lk.Perceptron(method, max_iter=2).fit(X[order], y[order])
    assert model.score(X, y) > best - 0.003
    assert model.progress_.time == 300_000


def test_sparse_blocks_are_mixed_as_dense_ones_are():
    X, y = noisy(70_000)
    X, model = np.where(X > 0.3, X, 0), lk.Perceptron(max_iter=2)
    expected = weights_of(model.fit(X, y))
    assert_allclose(weights_of(model.fit(scipy.sparse.csr_array(X), y)), expected, atol=1e-8)


@every_method
@pytest.mark.parametrize("standardize", [False, True])
def test_sparse_rows_give_what_dense_ones_do(method, standardize):
    X, y = noisy(200, 3, columns=8)
    X = np.where(X > 0.3, X, 0)
    model = lk.Perceptron(method, standardize=standardize, max_iter=6)
    expected = weights_of(model.fit(X, y))
    assert_allclose(weights_of(model.fit(scipy.sparse.csr_array(X), y)), expected, atol=1e-8)


@every_method
def test_a_weight_is_that_many_repeats_running(method):
    (X, y), w = noisy(100), rng(1).integers(4, size=100)
    model = lk.Perceptron(method, shuffle=False, max_iter=7)
    expected = weights_of(model.fit(X.repeat(w, axis=0), y.repeat(w)))
    assert_allclose(weights_of(model.fit(X, y, w)), expected, atol=1e-9)


def test_a_formula_is_a_feature_map():
    table = pd.DataFrame(rng(2).normal(size=(200, 2)), columns=["a", "b"])
    table = table.assign(inside=lambda t: t.a**2 + t.b**2 < 1).query("abs(a**2 + b**2 - 1) > 0.1")
    assert lk.Perceptron(formula="inside ~ I(a**2) + I(b**2)").fit(table).score(table) == 1
    assert not lk.Perceptron().fit(table, "inside").converged_


@pytest.mark.parametrize("method", ["online", "averaged"])
def test_batches_continue_one_pass(method):
    X, y = noisy(90, 3)
    model = textbook(method)
    for rows in np.split(np.arange(90), [1, 40]):
        model.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    assert_allclose(weights_of(model), weights_of(textbook(method, max_iter=1).fit(X, y)))
    assert model.n_rows_ == 90


def test_batches_may_bring_new_levels_and_move_the_mean():
    r = rng(3)
    table = pd.DataFrame({"x": r.normal(1e6, 50, 4000), "g": r.choice(["b", "c"], 4000)})
    table.loc[2000::3, "g"] = "a"
    table["y"] = (table.x - 1e6) / 50 + table.g.map({"a": 2, "b": 0, "c": -1}) > 0
    model = lk.Perceptron()
    for start in list(range(0, 4000, 200)) * 3:
        model.partial_fit(table[start : start + 200], "y")
    assert model.term_names_ == ["x", "g[b]", "g[c]"]
    assert model.score(table) > 0.97


def test_bad_input_is_named():
    X, y = noisy(30, 3)
    with pytest.raises(lk.DataError, match="one class"):
        lk.Perceptron().fit(X, 0 * y)
    with pytest.raises(lk.DataError, match="has 2, which is not among the classes 0, 1"):
        lk.Perceptron().partial_fit(X[y < 2], y[y < 2]).partial_fit(X, y)
    with pytest.raises(lk.DataError, match=r"no class probabilities.*LogisticRegression"):
        lk.Policy(lk.Perceptron()).fit(X, y)
    with pytest.raises(ValueError, match="method must be one of"):
        lk.Perceptron("voted").fit(X, y)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_fit_ends_early_only_where_no_plane_separates(classes):
    from scipy.optimize import linprog

    ended = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(80, 5))
        y = (X @ rng.normal(size=(5, classes)) + seed / 40 * rng.gumbel(size=(80, classes))).argmax(
            1
        )
        model, Z = lk.Perceptron().fit(X, y), np.c_[np.ones(80), X]
        leads = [
            np.kron(np.eye(classes)[own] - np.eye(classes)[k], z)
            for z, own in zip(Z, y)
            for k in range(classes)
            if k != own
        ]
        found = linprog(
            np.zeros(6 * classes), -np.array(leads), -np.ones(len(leads)), bounds=(None, None)
        )
        if "no plane separates" in model.notes_[-1]:
            ended += 1
            assert found.status == 2 and model.n_iter_ == 50 and not model.converged_
        else:
            assert model.converged_ or model.n_iter_ == 1000
    assert 5 < ended < 28


def test_a_level_that_separates_a_few_rows_does_not_hide_the_overlap_of_the_rest():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(1000, 3)), np.arange(1000) < 5]
    y = (X[:, 0] > rng.logistic(size=1000)) | (X[:, 3] > 0)
    model = lk.Perceptron().fit(X, y)
    assert "no plane separates" in model.notes_[-1] and model.n_iter_ == 10
