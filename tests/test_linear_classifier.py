import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, LinearSVC
from test_perceptron import noisy, separable, textbook, weights_of

import likelier as lk

rng = np.random.default_rng
every_loss = pytest.mark.parametrize("loss", ["hinge", "squared", "sigmoid"])


def raw(loss="hinge", **settings):
    return lk.LinearClassifier(loss, standardize=False, **settings)


def hinge_objective(model, X, y, C=1.0, w=1):
    coef = model.coef_.toarray() if scipy.sparse.issparse(model.coef_) else model.coef_
    margins = (2 * y - 1) * (X @ coef[0] + np.ravel(model.intercept_)[0])
    return (coef**2).sum() / 2 + C * (w * np.maximum(1 - margins, 0)).sum()


@every_loss
def test_the_largest_discriminant_wins(loss):
    X, y = noisy(300, 4)
    labels = np.array(list("abcd"))[y]
    model = lk.LinearClassifier(loss).fit(X, labels)
    scores = X @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(X), scores, atol=1e-12)
    assert_array_equal(model.predict(X), model.classes_[scores.argmax(axis=1)])
    assert_allclose(model.margin_, model.signed_distance(X)[np.arange(300), y].min())
    assert_allclose(model.training_error_, 1 - model.score(X, labels))
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("model", [lk.LinearClassifier(), lk.Perceptron()])
def test_a_step_of_the_signed_distance_reaches_the_boundary(model):
    X, y = separable()
    distance = model.fit(X := X * [1, 30, 0.1] + 5, y).signed_distance(X)
    normal = model.coef_[0] / np.linalg.norm(model.coef_)
    assert_allclose(model.decision_function(X - np.outer(distance, normal)), 0, atol=1e-9)
    assert_allclose(model.margin_, ((2 * y - 1) * distance).min())


@pytest.mark.parametrize("classes", [2, 3])
def test_the_squared_loss_is_least_squares(classes):
    X, y = noisy(100, classes)
    targets = 2 * np.eye(classes)[y] - 1
    expected = np.linalg.lstsq(np.c_[np.ones(100), X], targets)[0].T[classes == 2 :]
    assert_allclose(weights_of(lk.LinearClassifier("squared").fit(X, y)), expected)
    doubled = lk.LinearClassifier("squared").fit(np.c_[X, X[:, 0]], y)
    assert_allclose(weights_of(doubled)[:, :-1], expected)


def test_far_rightly_classified_rows_move_only_the_squared_loss_line():
    x, y = np.r_[-3:-1:20j, 1:3:20j], np.repeat([0, 1], 20)
    far = np.r_[x, np.full(10, 40)][:, None], np.r_[y, np.ones(10, int)]

    def boundary(loss, X, y):
        model = raw(loss).fit(X, y)
        return -model.intercept_[0] / model.coef_[0, 0]

    for loss in ("hinge", "sigmoid"):
        assert_allclose(boundary(loss, *far), boundary(loss, x[:, None], y), atol=1e-3)
    assert boundary("squared", *far) > boundary("squared", x[:, None], y) + 1


def test_the_sigmoid_loss_has_local_minima_and_restarts_find_the_best():
    x = np.r_[-3:-1:20j, 1:3:20j, np.full(6, 60.0)]
    y = np.repeat([0, 1, 0], [20, 20, 6])

    def objective(plane):
        return plane[1] ** 2 / 2 + 5 * expit((1 - 2 * y) * (plane[0] + plane[1] * x)).sum()

    best = min(minimize(objective, start).fun for start in rng(0).normal(0, 3, (30, 2)))
    one, many = (raw("sigmoid", C=5, n_init=n).fit(x[:, None], y) for n in (1, 9))
    assert_allclose([many.objective_, objective(weights_of(many)[0])], best, rtol=1e-7)
    assert one.converged_ and one.objective_ > 2 * best
    assert (many.predict(x[:, None]) != y).sum() == 6


def test_the_sigmoid_loss_ignores_wild_labels_in_a_large_table():
    X = rng(1).normal(size=(40_000, 3))
    y = (X[:, 0] > 0) * 1
    X[:2000, 0], y[:2000] = 40, 0
    assert lk.LinearClassifier("sigmoid").fit(X, y).training_error_ < 0.06
    assert lk.LinearClassifier("squared").fit(X, y).training_error_ > 0.3


@pytest.mark.parametrize("C", [1e-3, 1, 30])
@pytest.mark.parametrize("shape", [(300, 4), (30, 80), (60, 600)])
def test_hinge_is_libsvms_machine_within_the_stated_gap(C, shape):
    (X, y), w = noisy(shape[0], columns=shape[1]), rng(2).uniform(0.2, 3, shape[0])
    model = raw(C=C).fit(X, y, w)
    theirs = hinge_objective(SVC(kernel="linear", C=C, tol=1e-9).fit(X, y, w), X, y, C, w)
    assert model.converged_ and model.duality_gap_ <= (1e-8 if shape[1] < 500 else 1e-5)
    assert_allclose(model.objective_, hinge_objective(model, X, y, C, w))
    assert model.objective_ * (1 - model.duality_gap_) <= theirs * (1 + 1e-12)
    # libsvm keeps its kernel matrix in float32.
    assert_allclose(model.objective_, theirs, rtol=1e-3)


def test_without_an_intercept_it_is_liblinears_problem():
    X, y = noisy(400)
    theirs = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-9, max_iter=10**6, random_state=0)
    assert_allclose(raw(fit_intercept=False).fit(X, y).coef_, theirs.fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize("C", [1, 1e4])
def test_hinge_minds_no_conditioning(C):
    X, y = load_breast_cancer(return_X_y=True)
    model = raw(C=C).fit(X, y)
    assert model.duality_gap_ <= 1e-8 and model.n_iter_ < 60


@pytest.mark.parametrize("seed", range(5))
def test_the_hard_margin_is_at_least_the_perceptrons(seed):
    X, y = separable(seed=seed)
    model, widest = raw(C=1e9).fit(X, y), SVC(kernel="linear", C=1e9, tol=1e-8).fit(X, y)
    assert_allclose(model.margin_, 1 / np.linalg.norm(widest.coef_), rtol=1e-4)
    assert model.margin_ >= textbook().fit(X, y).margin_ > 0


@every_loss
def test_sparse_rows_give_what_dense_ones_do(loss):
    X, y = noisy(200, columns=8)
    X, model = np.where(X > 0.3, X, 0), lk.LinearClassifier(loss)
    expected = weights_of(model.fit(X, y))
    assert_allclose(weights_of(model.fit(scipy.sparse.csr_array(X), y)), expected, atol=1e-4)


def words(rows=1500, width=4000):
    X = scipy.sparse.random_array((rows, width), density=0.005, format="csr", rng=rng(3))
    return X, (X @ rng(3).normal(size=width) + rng(4).normal(0, 1, rows) > 1) * 1


def test_hinge_on_a_design_too_wide_for_a_hessian():
    X, y = words()
    model = raw().fit(X, y)
    theirs = hinge_objective(SVC(kernel="linear", tol=1e-7).fit(X, y), X, y)
    assert_allclose([model.objective_, hinge_objective(model, X, y)], theirs, rtol=1e-5)


@every_loss
def test_wide_designs_converge_by_default(loss):
    X, y = words()
    model = lk.LinearClassifier(loss).fit(X, y)
    assert model.converged_ and model.score(X, y) > 0.97


def test_bad_input_is_named():
    X, y = noisy(50)
    with pytest.warns(ConvergenceWarning, match="% above its least objective"):
        assert not lk.LinearClassifier(max_iter=2).fit(X, y).converged_
    with pytest.raises(lk.DataError, match="no boundary"):
        lk.LinearClassifier().fit(0 * X + 3, y).signed_distance(X)
    for wrong in ({"C": 0}, {"loss": "zero-one"}, {"n_init": 0}, {"tol": -1}):
        with pytest.raises(ValueError, match=f"{next(iter(wrong))} must"):
            lk.LinearClassifier(**wrong).fit(X, y)
