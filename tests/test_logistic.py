import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from entries import make_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats
from sklearn.exceptions import ConvergenceWarning

import likelier as lk
from likelier.optimize.newton import newton

X6, Y6 = np.arange(6.0)[:, None], [0, 0, 1, 0, 1, 1]
TABLE = make_table(300)
X = TABLE[["a", "b", "c"]].to_numpy()


def test_log_probabilities_stay_exact_in_the_tail():
    model = lk.LogisticRegression().fit(X6, Y6)
    assert_allclose([*model.intercept_, *model.coef_[0]], [-3.035068965, 1.214027586])
    expected = [-57.66631033, -1210.992517]
    assert_allclose(model.predict_log_proba([[50], [1000]])[:, 0], expected)
    assert_allclose(model.predict_dist([[50], [1000]], plug_in=True).log_prob(0), expected)
    assert np.isfinite(model.predict_dist([[1e9]]).log_prob(0))


@pytest.mark.parametrize("x", [2.5, 4, 9, 40])
def test_the_predictive_integrates_over_the_posterior(x):
    model, z = lk.LogisticRegression().fit(X6, Y6), np.array([1, x])
    score = stats.norm(z @ model.posterior_.mean, np.sqrt(z @ model.posterior_.covariance @ z))
    ends = score.ppf([1e-12, 1 - 1e-12])
    exact = integrate.quad(lambda s: special.expit(s) * score.pdf(s), *ends, points=[0])[0]
    assert_allclose(model.predict_dist([[x]]).probs[0, 1], exact, atol=1e-6)


def test_the_softmax_predictive_averages_posterior_draws():
    model = lk.LogisticRegression().fit(X[:60], TABLE.classes[:60])
    draws = model.posterior_.sample(100_000, random_state=0).reshape(-1, 2, 4)
    scores = np.pad(draws @ np.c_[np.ones(20), X[:20]].T, [(0, 0), (1, 0), (0, 0)])
    exact = special.softmax(scores, axis=1).mean(axis=0).T
    assert_allclose(model.predict_dist(X[:20]).probs, exact, atol=3e-3)


@pytest.mark.parametrize("target", ["binary", "classes"])
@pytest.mark.parametrize(
    "prior",
    [
        lk.NormalPrior(0.3, standardize=False),
        lk.LaplacePrior(0.02, standardize=False),
        lk.ElasticNetPrior(0.2, 0.04, standardize=False),
    ],
    ids=repr,
)
def test_priors_are_the_usual_penalties_on_every_class(target, prior):
    y, classes = pd.factorize(TABLE[target], sort=True)
    rows = len(classes) if len(classes) > 2 else 1

    def log_probs(parts):
        # A coefficient is the difference of two parts that are never negative.
        up, down = parts[rows:].reshape(2, rows, 3)
        scores = np.pad(X @ (up - down).T + parts[:rows], [(0, 0), (int(rows == 1), 0)])
        return special.log_softmax(scores, axis=1)

    def objective(parts):
        penalty = parts[rows:] / prior.laplace_scale + (parts[rows:] / prior.normal_scale) ** 2 / 2
        return penalty.sum() - log_probs(parts)[np.arange(len(y)), y].sum()

    bounds, stops = [(None, None)] * rows + [(0, None)] * 6 * rows, {"ftol": 0, "gtol": 1e-8}
    best = optimize.minimize(
        objective, np.zeros(7 * rows), jac="3-point", bounds=bounds, options=stops
    )
    model = lk.LogisticRegression(prior).fit(X, y)
    assert model.converged_
    assert_allclose(model.predict_log_proba(X), log_probs(best.x), atol=1e-5)


@pytest.mark.parametrize("target", ["binary", "classes"])
def test_a_start_from_a_sample_reaches_the_optimum_of_all_the_rows(target):
    table = make_table(80_000).sort_values(target)
    X = table[["a", "b", "c"]]
    model = lk.LogisticRegression().fit(X, table[target])
    misses = (table[target].to_numpy()[:, None] == model.classes_) - model.predict_proba(X)
    assert_allclose(misses.T @ X.assign(one=1) / len(X), 0, atol=1e-10)
    assert (np.diff(model.history_) <= 1e-9).all()


def test_the_largest_score_wins():
    model = lk.LogisticRegression().fit(X, TABLE.classes)
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_, atol=1e-12)
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))
    assert_array_equal(model.signed_distance(X) > 0, np.eye(3)[model.predict(X)])


def test_stepping_back_by_the_signed_distance_reaches_the_boundary():
    model = lk.LogisticRegression().fit(X, TABLE.binary)
    normal = model.coef_ / np.linalg.norm(model.coef_)
    assert_allclose(model.predict_proba(X - model.signed_distance(X)[:, None] * normal), 0.5)


def test_an_unfinished_fit_says_so():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert not lk.LogisticRegression(max_iter=2).fit(X, TABLE.binary).converged_


def test_one_class_is_refused():
    with pytest.raises(lk.DataError, match="one class, 'yes'"):
        lk.LogisticRegression().fit(X6, ["yes"] * 6)


def test_a_sparse_matrix_gives_the_dense_fit():
    thin = X * (np.abs(X) > 1)
    sparse = lk.LogisticRegression().fit(scipy.sparse.coo_array(thin), TABLE.classes)
    dense = lk.LogisticRegression().fit(thin, TABLE.classes)
    assert_allclose(sparse.coef_se_, dense.coef_se_)
    expected = dense.predict_dist(thin).probs
    assert_allclose(sparse.predict_dist(thin).probs, expected)
    assert_allclose(dense.predict_dist(scipy.sparse.csr_matrix(thin)).probs, expected)


def wide(classes):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((1500, 3000), density=0.01, rng=rng, format="csr")
    return X, (X @ rng.normal(0, 2, (3000, classes)) + rng.gumbel(size=(1500, classes))).argmax(1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", [lk.NormalPrior, lk.LaplacePrior])
def test_a_wide_fit_meets_the_conditions_for_an_optimum(kind, classes):
    X, y = wide(classes)
    model = lk.LogisticRegression(kind(2, standardize=False)).fit(X, y)
    pull = (np.eye(classes)[y] - model.predict_proba(X)).T @ X
    if kind is lk.NormalPrior:
        contrast = pull[1:] if classes == 2 else pull - pull[0]
        assert_allclose(contrast, model.coef_ / 4, atol=1e-3)
    else:
        assert_allclose(np.abs(pull).max(axis=0)[model.coef_.any(axis=0)], 0.5, atol=2e-3)
        assert np.abs(pull).max() < 0.502 and (model.coef_ == 0).mean() > 0.3
    assert model.converged_


def test_a_wide_fit_says_what_it_cannot_report():
    X, y = wide(2)
    with pytest.warns(lk.SeparationWarning, match="more terms than rows"):
        model = lk.LogisticRegression().fit(X[:, X.sum(axis=0) > 0], y)
    assert np.isnan(model.coef_se_).all() and "no standard errors" in " ".join(model.notes_)
    with pytest.warns(lk.DataWarning, match="leave out the uncertainty"):
        model.predict_dist(X[:5])
    with pytest.raises(lk.DataError, match="only its mean"):
        model.posterior_.sample(3)


@pytest.mark.parametrize("seed", range(4))
def test_every_start_reaches_one_optimum(seed):
    model = lk.LogisticRegression().fit(X, TABLE.classes)
    problem = model._solved_on((X, TABLE.classes)).problem
    start = np.random.default_rng(seed).normal(0, 3, 8)
    found = newton(problem.objective, start, tolerance=lambda _: 1e-14, max_iter=100)
    assert_allclose(problem.coef(found.point)[:, 1:], model.coef_[1:])


def test_many_classes_have_valid_probabilities_from_bounded_memory():
    rng = np.random.default_rng(0)
    y = np.arange(4000) % 60
    X = rng.normal(size=(4000, 2)) + 0.01 * y[:, None]
    model = lk.LogisticRegression().fit(X, y)
    model.predict_dist(X[:2])
    tracemalloc.start()
    probs = model.predict_dist(X).probs
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # A covariance for every row at once would take 111 MB.
    assert peak < 60e6
    assert_allclose(probs.sum(axis=1), 1)


def test_a_certain_class_has_a_probability_of_at_most_one():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 3
    model = lk.LogisticRegression().fit(rng.normal(size=(600, 1)) + 2 * y[:, None], y)
    assert model.predict_dist(np.linspace(-300, 300, 2001)[:, None]).probs.max() == 1


@pytest.mark.parametrize(("unit", "gap", "digits"), [(1, 0, 6), (1e25, 0, 6), (1, 7, 8)])
def test_errors_of_many_classes_keep_their_digits_whatever_the_precision_of_the_sums(
    unit, gap, digits
):
    """Large Hessians are summed in float32, unless that would overflow or be ill conditioned."""
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=20_000)
    X = rng.normal(size=(len(y), 6)) + 0.3 * np.eye(6)[y]
    X[:, 0] += gap * (y == 0)
    X[:, 1] *= unit
    model = lk.LogisticRegression(prior=None).fit(X, y)
    Z, p = np.c_[np.ones(len(y)), X / X.std(axis=0)], model.predict_proba(X)[:, 1:]
    blocks = [[Z.T * (p[:, a] * ((a == b) - p[:, b])) @ Z for b in range(5)] for a in range(5)]
    errors = np.sqrt(np.linalg.inv(np.block(blocks)).diagonal()).reshape(5, 7)[:, 1:]
    assert_allclose(model.coef_se_[1:] * X.std(axis=0), errors, rtol=10.0**-digits)
