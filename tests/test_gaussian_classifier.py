import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from r_cases import cases, r_table, table_of
from scipy import optimize, special, stats

import likelier as lk
from likelier.groups.covariances import ALIASES, STRUCTURES

rng = np.random.default_rng


def three_classes(rows=240, d=3, seed=0):
    r = rng(seed)
    y = np.arange(rows) % 3
    mixing = np.eye(d) + 0.5 * r.normal(size=(3, d, d))
    return np.einsum("ij,ijk->ik", r.normal(size=(rows, d)), mixing[y]) + r.normal(size=(3, d))[
        y
    ], y


def with_holes(X, share=0.2, seed=1):
    return np.where(rng(seed).random(X.shape) < share, np.nan, X)


def log_joint(model, X):
    """By SciPy, over each row's observed cells."""
    scores = np.tile(np.log(model.class_prior_), (len(X), 1))
    for i, row in enumerate(X):
        if (seen := ~np.isnan(row)).any():
            for k, (mean, cov) in enumerate(zip(model.means_, model.full_covariances_)):
                normal = stats.multivariate_normal(mean[seen], cov[np.ix_(seen, seen)])
                scores[i, k] += normal.logpdf(row[seen])
    return scores


@pytest.mark.parametrize("case", cases("generative", "lda", "qda"))
def test_against_r(case):
    table, expected = table_of(case)[[*case["columns"], case["response"]]], case["expected"]
    model = lk.GaussianClassifier({"lda": "tied", "qda": "full"}[case["kind"]])
    model.fit(table, case["response"])
    assert model.classes_.tolist() == expected["classes"]
    assert_allclose(model.class_prior_, expected["priors"])
    assert_allclose(model.means_, expected["means"], atol=1e-12)
    assert_allclose(model.predict_proba(table[:5]), expected["probabilities_ml"], rtol=1e-8)
    assert (model.predict(table) == table[case["response"]]).sum() == expected["n_correct_ml"]


@pytest.mark.parametrize("case", cases("generative", "mvn_missing"))
def test_a_class_with_missing_cells_gets_r_s_estimate(case):
    X, expected = table_of(case)[case["columns"]].to_numpy(), case["expected"]
    model = lk.GaussianClassifier().fit(np.vstack([X, -X]), np.repeat([0, 1], len(X)))
    assert_allclose(model.means_[0], expected["mean"], rtol=1e-7)
    assert_allclose(model.covariances_[1], expected["covariance"], rtol=1e-6)
    assert_allclose(model.log_likelihood_ / 2 + len(X) * np.log(2), expected["log_likelihood"])


@pytest.mark.parametrize(
    ("structure", "errors", "loss"),
    [
        ("tied-spherical", 287, 0.4844),
        ("spherical", 269, 0.4541),
        ("tied", 108, 0.2653),
        ("full", 102, 0.2642),
    ],
)
def test_ripleys_two_classes(structure, errors, loss):
    train, test = r_table("MASS", "synth.tr"), r_table("MASS", "synth.te")
    model = lk.GaussianClassifier(structure).fit(train, "yc")
    assert (model.predict(test) != test.yc).sum() == errors
    assert -model.predict_dist(test, True).log_prob(test.yc).mean() == pytest.approx(loss, abs=5e-5)


@pytest.mark.parametrize("structure", [*STRUCTURES])
@pytest.mark.parametrize("holes", [0, 0.2])
def test_probabilities_and_likelihood_are_scipys(structure, holes):
    X, y = three_classes(60)
    X = with_holes(X, holes)
    model = lk.GaussianClassifier(structure).fit(X, y)
    expected = log_joint(model, X)
    assert_allclose(model.predict_log_proba(X), special.log_softmax(expected, 1), atol=1e-9)
    assert_allclose(model.predict_proba(X), special.softmax(expected, 1), atol=1e-10)
    assert_allclose(model.log_likelihood_, expected[np.arange(60), y].sum())
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))
    assert model.converged_


def covariances_from(code, free):
    """Three 2 × 2 covariances, from a volume, a shape and an angle for each."""
    volume, shape, angle = (
        {"I": np.zeros(3), "E": values[[0, 0, 0]], "V": values}[letter]
        for letter, values in zip(code, free.reshape(3, 3))
    )
    axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).T
    return axes * np.exp(volume[:, None] + np.outer(shape, [1, -1]))[:, None] @ axes.mT


@pytest.mark.parametrize("code", STRUCTURES)
def test_each_structure_reaches_the_maximum_that_an_optimiser_finds(code):
    X, y = three_classes(d=2)
    own = np.array([np.cov(X[y == k].T, bias=True) for k in range(3)])

    def loss(free):
        covariances = covariances_from(code, free)
        misfit = np.trace(np.linalg.solve(covariances, own), axis1=1, axis2=2)
        return (np.linalg.slogdet(covariances)[1] + misfit).sum()

    starts = rng(0).normal(0, 0.5, (3, 9))
    best = min((optimize.minimize(loss, start) for start in starts), key=lambda found: found.fun)
    model = lk.GaussianClassifier(code).fit(X, y)
    assert_allclose(model.full_covariances_, covariances_from(code, best.x), atol=1e-3)


@pytest.mark.parametrize("d", [20, 60])
def test_many_columns(d):
    X, y = three_classes(900, d)
    model = lk.GaussianClassifier().fit(np.asfortranarray(X), y)
    assert_allclose(model.covariances_[2], np.cov(X[y == 2].T, bias=True), atol=1e-10)
    assert_allclose(model.decision_function(X[:5]), log_joint(model, X[:5]), rtol=1e-7)


@pytest.mark.parametrize("structure", ["full", "tied", "diag"])
def test_near_classes_keep_their_digits_beside_a_far_one(structure):
    X, y = three_classes()
    near = lk.GaussianClassifier(structure).fit(X + 50 * (y == 2)[:, None], y)
    far = lk.GaussianClassifier(structure).fit(X + 1e8 * (y == 2)[:, None], y)
    assert_allclose(far.predict_proba(X[y < 2]), near.predict_proba(X[y < 2]), atol=1e-6)


def test_boundaries_are_a_bisector_a_plane_and_a_quadric():
    X, y = three_classes()
    X, y = X[y < 2], y[y < 2]
    sphere = lk.GaussianClassifier("tied-spherical").fit(X, y)
    gap = sphere.means_[1] - sphere.means_[0]
    assert_allclose(sphere.coef_[0] / np.linalg.norm(sphere.coef_), gap / np.linalg.norm(gap))
    assert_allclose(
        sphere.signed_distance(sphere.means_), np.linalg.norm(gap) * np.array([-0.5, 0.5])
    )
    line = X[0] + np.outer(np.arange(5), X[1])
    tied = lk.GaussianClassifier("tied").fit(X, y)
    assert_allclose(tied.decision_function(line), line @ tied.coef_[0] + tied.intercept_)
    full = lk.GaussianClassifier("full").fit(X, y)
    assert_allclose(np.diff(full.decision_function(line), 3), 0, atol=1e-9)
    assert np.abs(np.diff(full.decision_function(line), 2)).min() > 0.01
    with pytest.raises(AttributeError, match="curved"):
        full.signed_distance(line)


def test_planes_hold_for_complete_rows_beside_incomplete_ones():
    X, y = three_classes()
    model = lk.GaussianClassifier("tied").fit(X, y)
    scores = model.decision_function(np.vstack([X, [np.nan] * 3]))
    assert_allclose(scores[:-1], X @ model.coef_.T + model.intercept_, atol=1e-10)
    assert_allclose(scores[-1], np.log(model.class_prior_))


def test_new_priors_shift_the_log_odds_by_a_constant():
    X, y = three_classes()
    X, y = X[y < 2], np.array(["no", "yes"])[y[y < 2]]
    shifted = lk.GaussianClassifier(priors={"yes": 0.1, "no": 0.9}).fit(X, y).decision_function(X)
    assert_allclose(shifted - lk.GaussianClassifier().fit(X, y).decision_function(X), np.log(1 / 9))
    with pytest.raises(ValueError, match="sum to 1"):
        lk.GaussianClassifier(priors=[0.5, 0.6]).fit(X, y)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (lk.GaussianClassifier("tied"), 0.8222411020),
        (lk.GaussianClassifier(), 0.8195415678),
        (lk.NaiveBayes(), 0.7965580745),
    ],
)
@pytest.mark.parametrize("units", [(1e4, 1e-4), (1e-30, 1e30)])
def test_columns_in_very_different_units(model, expected, units):
    y = np.repeat([0, 1], 20)
    X = (rng(12).normal(size=(40, 2)) + np.outer(y, [0, 3])) * units
    assert_allclose(model.fit(X, y).predict_proba([[0, 2 * units[1]]])[0, 1], expected, rtol=1e-9)


def test_a_class_with_one_row():
    x, y = np.array([[0, 1, 2, 4, 5, 6, 9.0]]).T, [0, 0, 0, 1, 1, 1, 2]
    tied = lk.GaussianClassifier("tied").fit(x, y)
    assert_allclose(tied.predict_proba([[7.5]])[0, 2], 0.9169330622)
    for model in lk.GaussianClassifier(), lk.NaiveBayes():
        with pytest.warns(lk.DataWarning, match="class 2 has one row"):
            assert model.fit(x, y).predict_proba([[8.99]])[0, 2] > 0.99
        assert model.shrinkage_.tolist() == [0, 0, 1]
    with pytest.raises(lk.DataError, match=r"class 2 has one row.*shrinkage='auto'"):
        lk.GaussianClassifier(shrinkage=None).fit(x, y)


@pytest.mark.parametrize("structure", ["full", "diag", "EVE", "EVV"])
@pytest.mark.parametrize("holes", [0, 0.1])
def test_a_column_constant_within_a_class_is_shrunk_there_alone(structure, holes):
    X, y = three_classes()
    X[y == 1, 2] = 0.1
    frame = pd.DataFrame(with_holes(X, holes), columns=list("abc"))
    with pytest.warns(lk.DataWarning, match="class 1 is constant in column 'c'"):
        model = lk.GaussianClassifier(structure).fit(frame, y)
    assert (model.shrinkage_ > 0).tolist() == [False, True, False]
    assert model.score(frame, y) > 0.7


@pytest.mark.parametrize("structure", ["full", "tied"])
@pytest.mark.parametrize("holes", [0, 0.05])
def test_more_columns_than_rows_is_usable_and_has_no_units(structure, holes):
    y, units = np.arange(430) % 2, 10.0 ** rng(1).integers(-6, 6, 40)
    X = with_holes(rng(0).normal(size=(430, 40)) + 0.8 * y[:, None], holes)
    found = []
    for table in X, X * units:
        with pytest.warns(lk.DataWarning, match="40 columns"):
            model = lk.GaussianClassifier(structure).fit(table[:30], y[:30])
        found.append(model.predict_dist(table[30:]).probs)
        assert model.score(table[30:], y[30:]) > 0.9
    assert_allclose(*found, atol=1e-6)


@pytest.mark.parametrize("structure", ["full", "tied"])
def test_redundant_columns_are_named_and_change_nothing(structure):
    X, y = three_classes()
    X, y = X[(y > 0) | (np.arange(240) < 60)], y[(y > 0) | (np.arange(240) < 60)]
    wide = np.column_stack([X, X[:, 0] - 2 * X[:, 1] + 5, np.full(len(X), 7.1)])
    with pytest.warns(lk.DataWarning) as caught:
        model = lk.GaussianClassifier(structure).fit(wide, y)
    assert [str(w.message)[:15] for w in caught] == ["Left out 'x4': ", "Left out 'x3': "]
    plain = lk.GaussianClassifier(structure).fit(X, y)
    assert_allclose(model.predict_proba(wide), plain.predict_proba(X), atol=1e-12)
    assert_allclose(model.means_[1], wide[y == 1].mean(axis=0))
    if structure == "full":
        assert_allclose(model.covariances_[1], np.cov(wide[y == 1].T, bias=True), atol=1e-12)


def test_a_column_constant_within_every_class_decides():
    X, y = three_classes()
    with pytest.warns(lk.DataWarning, match="'x3' is constant within every class"):
        model = lk.GaussianClassifier("tied").fit(np.column_stack([X, y]), y)
    assert model.score(np.column_stack([X, y]), y) == 1


def test_a_given_shrinkage_blends_with_the_pooled_variances():
    X, y = three_classes()
    pooled = lk.GaussianClassifier("tied").fit(X, y).covariances_
    expected = 0.7 * np.cov(X[y == 0].T, bias=True) + 0.3 * np.diag(np.diag(pooled))
    assert_allclose(lk.GaussianClassifier(shrinkage=0.3).fit(X, y).covariances_[0], expected)


@pytest.mark.parametrize("structure", ALIASES)
def test_the_predictive_is_student_t(structure):
    X, y = three_classes(30)
    model, new = lk.GaussianClassifier(structure).fit(X, y), np.array([[0.5, np.nan, -1], X[0]])
    rows, means = (30, 3) if "tied" in structure else (10, 1)
    df = rows - means - (2 if structure in ("full", "tied") else 0)
    expected = np.zeros((2, 3))
    for i, row in enumerate(new):
        seen = np.flatnonzero(~np.isnan(row))
        for k, (mean, cov) in enumerate(zip(model.means_, model.full_covariances_)):
            for cells in seen[:, None] if "diag" in structure else [seen]:
                scale = cov[np.ix_(cells, cells)] * 1.1 * rows / df
                t = stats.multivariate_t(mean[cells], scale, df * (3 if "sph" in structure else 1))
                expected[i, k] += t.logpdf(row[cells])
    assert_allclose(model.predict_dist(new).probs, special.softmax(expected, 1))
    assert_allclose(model.predict_dist(new[1:]).probs, special.softmax(expected[1:], 1))


def test_with_few_rows_the_predictive_beats_the_plug_in():
    wins = 0
    for seed in range(40):
        X, y = three_classes(630, 5, seed)
        model = lk.GaussianClassifier().fit(X[:30], y[:30])
        fits = [model.predict_dist(X[30:], plug_in).log_prob(y[30:]).sum() for plug_in in (0, 1)]
        wins += fits[0] > fits[1]
    assert wins >= 38


@pytest.mark.parametrize("structure", ["full", "tied", "diag", "auto"])
def test_batches_give_the_whole_fit_though_a_class_comes_late(structure):
    X, y = three_classes()
    X, y = X[np.argsort(-y)] + 1e6, np.sort(y)[::-1]
    model = lk.GaussianClassifier(structure)
    for rows in np.split(np.arange(240), [50, 120]):
        model.partial_fit(X[rows], y[rows])
    whole = lk.GaussianClassifier(structure).fit(X, y)
    assert_allclose(model.predict_dist(X).probs, whole.predict_dist(X).probs, atol=1e-7)
    assert model.n_rows_ == 240
    with pytest.raises(lk.DataError, match="complete rows"):
        model.partial_fit(with_holes(X), y)


def test_bic_finds_the_structure_that_made_the_rows():
    y = np.arange(3000) % 3
    X = rng(0).normal(size=(3000, 3)) @ [[1, 1, 0], [0, 1, 2], [0, 0, 1]] * (1 + y[:, None])
    model = lk.GaussianClassifier("auto").fit(X, y)
    assert model.covariance_type_ == "VEE"
    assert len(model.selection_) == 14
    assert "selection" in repr(model.summary())


def test_a_fit_to_samples_recovers_the_model():
    X, y = three_classes()
    model = lk.GaussianClassifier(priors=[0.2, 0.3, 0.5]).fit(pd.DataFrame(X, columns=[*"abc"]), y)
    again = lk.GaussianClassifier().fit(*model.sample(60_000, random_state=0))
    assert_allclose(again.class_prior_, [0.2, 0.3, 0.5], atol=0.01)
    assert_allclose(again.covariances_, model.covariances_, atol=0.15)


def test_refusals_name_the_cause():
    with pytest.raises(lk.DataError, match=r"'g' holds text.*NaiveBayes"):
        lk.GaussianClassifier().fit({"x": [1, 2], "g": ["a", "b"]}, [0, 1])
    with pytest.raises(lk.DataError, match="'tied' or 'diag'"):
        lk.GaussianClassifier().fit(np.eye(4, 9000), [0, 0, 1, 1])
    with pytest.raises(ValueError, match="covariance_type must be"):
        lk.GaussianClassifier("round").fit(*three_classes())
    with pytest.raises(lk.DataError, match="row 1 lie too far"):
        lk.GaussianClassifier().fit(*three_classes()).predict_proba([[0, 0, 0], [1e200, 0, 0]])
