"""Every estimator. The suites for invariance, sources and scikit-learn run over this list."""

import warnings

import numpy as np
import pytest
from entries import Entry, moments, probabilities
from sklearn.exceptions import ConvergenceWarning

import likelier as lk

RANDOMISED = {"check_sample_weight_equivalence_on_dense_data": "The starts are random."}
ORDERED = dict.fromkeys(
    [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
    "The check shuffles the rows, and the perceptron depends on their order.",
)


class Unseparated(Entry):
    """No plane separates the classes of the suites' table, and the perceptron says so."""

    def fit(self, X, y=None, **roles):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return super().fit(X, y, **roles)


def distances(model, X):
    """Sorted, as clusters are numbered along the first column, whichever that is."""
    every = np.asarray(model.transform(X))
    own = every[np.arange(len(every)), np.asarray(model.predict(X))]
    return np.column_stack([own, np.sort(every)])


def scores(model, X):
    return model.decision_function(X)


def clustering(name, model):
    return Entry(name, model, None, distances, categories=False, unit_free=False)


def perceptron(name, model, target):
    repeats = not model.shuffle
    return Unseparated(
        name, model, target, scores, weights_are_repeats=repeats, expected_failures=ORDERED
    )


def gaussian(structure, **options):
    model = lk.GaussianClassifier(structure)
    return Entry(f"gaussian-{structure}", model, "classes", probabilities, False, **options)


def memberships(model, X):
    return model.predict_proba(X)


def mixture(name, model, **options):
    return Entry(name, model, None, memberships, expected_failures=RANDOMISED, **options)


ESTIMATORS = [
    Entry("auto-classifier", lk.AutoClassifier(), "binary", probabilities, tolerance=1e-6),
    Entry("auto-regressor", lk.AutoRegressor(), "amount", moments, tolerance=1e-6),
    Entry("logistic", lk.LogisticRegression(), "binary", probabilities),
    Entry("softmax", lk.LogisticRegression(), "classes", probabilities),
    Entry("softmax-ridge", lk.LogisticRegression(lk.NormalPrior(0.5)), "classes", probabilities),
    Entry("linear", lk.LinearRegression(), "real", moments),
    Entry("linear-evidence", lk.LinearRegression("evidence"), "real", moments),
    Entry("lasso", lk.LinearRegression(lk.LaplacePrior(0.1)), "real", moments),
    Entry("glm", lk.GLM(), "real", moments),
    Entry("poisson", lk.GLM("poisson"), "count", moments),
    Entry("negative-binomial", lk.GLM("negative_binomial"), "count", moments, tolerance=1e-6),
    Entry("gamma", lk.GLM("gamma"), "amount", moments, tolerance=1e-6),
    Entry("student", lk.GLM("student_t"), "real", tolerance=1e-5),
    Entry("ordinal", lk.OrdinalRegression(), "classes", probabilities),
    gaussian("full"),
    gaussian("tied"),
    gaussian("VEI"),
    Entry("naive-bayes", lk.NaiveBayes(), "classes", probabilities),
    mixture(
        "gaussian-mixture",
        lk.GaussianMixture(range(2, 4), n_init=4),
        categories=False,
    ),
    mixture("auto-mixture", lk.AutoMixture()),
    mixture("mixture", lk.Mixture(3, n_init=4)),
    Entry(
        "regression-mixture",
        lk.RegressionMixture(n_init=3),
        "amount",
        moments,
        tolerance=1e-6,
        expected_failures=RANDOMISED,
    ),
    clustering("k-means", lk.KMeans(3)),
    Entry("k-means-standardized", lk.KMeans(3, standardize=True), None, distances, False),
    clustering("k-medians", lk.KMeans(3, "manhattan")),
    perceptron("perceptron", lk.Perceptron(), "binary"),
    perceptron("perceptron-pocket", lk.Perceptron("pocket", False, max_iter=20), "classes"),
    Entry("hinge", lk.LinearClassifier(), "binary", scores, tolerance=1e-6),
    Entry("squared", lk.LinearClassifier("squared"), "classes", scores),
    Entry("sigmoid", lk.LinearClassifier("sigmoid"), "binary", scores, tolerance=1e-6),
]


def every(condition=lambda entry: True):
    chosen = [entry for entry in ESTIMATORS if condition(entry)]
    return pytest.mark.parametrize("entry", chosen, ids=[entry.name for entry in chosen])
