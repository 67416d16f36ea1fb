"""A policy undoes what class weights did to a model's probabilities, and no more."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import likelier as lk

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2000, 2)), RNG.normal(size=(5000, 2))
Y, TRUTH = RNG.logistic(size=2000) < 2 * X[:, 0] - 3.5, expit(2 * NEW[:, 0] - 3.5)
BALANCED = LogisticRegression(class_weight="balanced")
FOREST = {"n_estimators": 20, "random_state": 0}
BENT = {
    "logistic": BALANCED,
    "pipeline": make_pipeline(StandardScaler(), make_pipeline(BALANCED)),
    "search": GridSearchCV(LogisticRegression(), {"class_weight": [{True: 9}]}, cv=2),
    "bagging": ensemble.BaggingClassifier(BALANCED, 3, random_state=0),
    "voting": ensemble.VotingClassifier([("a", BALANCED), ("b", BALANCED)], voting="soft"),
    "shallow forest": ensemble.RandomForestClassifier(
        max_depth=3, class_weight="balanced", **FOREST
    ),
    "boosted": ensemble.HistGradientBoostingClassifier(
        max_iter=30, max_depth=2, class_weight="balanced"
    ),
}
UNBENT = {
    "forest": ensemble.RandomForestClassifier(class_weight="balanced_subsample", **FOREST),
    "tree": DecisionTreeClassifier(class_weight="balanced", random_state=0),
    "svc": CalibratedClassifierCV(SVC(class_weight="balanced"), cv=2, ensemble=False),
    "stack": ensemble.StackingClassifier([("a", BALANCED)], cv=2),
}


@pytest.mark.parametrize("prefit", [False, True])
@pytest.mark.parametrize("name", BENT)
def test_a_bend_is_undone(name, prefit):
    policy = lk.Policy(BENT[name].fit(X, Y), prefit=prefit).fit(X, Y)
    raw, said = (model.predict_proba(NEW)[:, 1] for model in (policy.model_, policy))
    assert_allclose(said.mean(), Y.mean(), rtol=0.15)
    assert np.abs(said - TRUTH).mean() < 0.25 * np.abs(raw - TRUTH).mean()


def test_overconfident_trees_that_are_bent_in_part_decide_better():
    loss = {"go": {True: 30, False: 0}, "stop": {True: 0, False: 1}}
    trees = ensemble.HistGradientBoostingClassifier(
        learning_rate=0.5, max_iter=15, class_weight="balanced"
    )
    policy = lk.Policy(trees, loss).fit(X, Y)
    raw = lk.decide(policy.model_.predict_proba(NEW), loss, [False, True])
    costs = [np.where(a == "go", 30 * TRUTH, 1 - TRUTH).mean() for a in (policy.predict(NEW), raw)]
    assert costs[0] < costs[1]
    assert_allclose(policy.predict_proba(NEW)[:, 1].mean(), Y.mean(), rtol=0.15)


@pytest.mark.parametrize("name", UNBENT)
def test_an_unbent_model_is_left_alone(name):
    policy = lk.Policy(UNBENT[name]).fit(X, Y)
    assert_array_equal(policy.predict_proba(NEW), policy.model_.predict_proba(NEW))


def test_a_bend_among_three_classes_is_undone_under_weights_and_a_base_rate():
    y, w = np.digitize(X[:, 0] + RNG.logistic(size=2000), [1, 3]), 1 + (X[:, 1] > 0)
    bent, plain = (
        lk.Policy(model, base_rate={0: 0.5, 1: 0.4, 2: 0.1}).fit(X, y, w).predict_proba(NEW)
        for model in (BENT["voting"], LogisticRegression())
    )
    assert np.abs(bent - plain).mean() < 0.01


def test_a_prefit_model_with_no_rows_is_corrected_exactly_or_named():
    x, y = np.repeat([[0], [1]], 100, axis=0), np.r_[np.arange(100) < 10, np.arange(100) < 30]
    exact = LogisticRegression(C=1e12, tol=1e-12, class_weight={True: 9}).fit(x, y)
    for policy in (lk.Policy(exact, prefit=True), lk.Policy(exact, prefit=True).fit(x, y)):
        assert_allclose(policy.predict_proba([[0], [1]])[:, 1], [0.1, 0.3], atol=1e-5)
    for name in ("logistic", "bagging"):
        with pytest.warns(lk.DataWarning, match=r"class weights.*training rows to policy\.fit"):
            lk.Policy(BENT[name].fit(X, Y), prefit=True).predict(NEW)


@pytest.mark.parametrize("kind", [lk.LogisticRegression, LogisticRegression])
def test_a_model_without_class_weights_is_fitted_once(kind):
    fits = []

    class Counted(kind):
        def fit(self, X, y):
            fits.append(len(X))
            return super().fit(X, y)

    lk.Policy(Counted()).fit(X, Y).predict(NEW)
    assert fits == [2000]


def test_the_scorer_undoes_a_bend():
    score = lk.cost_scorer({"go": {True: 9, False: 0}, "stop": {True: 0, False: 1}})
    y = RNG.random(5000) < TRUTH
    bent, plain = (score(m.fit(X, Y), NEW, y) for m in (BENT["bagging"], LogisticRegression()))
    assert_allclose(bent, plain, rtol=0.03)
