import warnings

import numpy as np
from entries import Entry
from sklearn.exceptions import ConvergenceWarning

import likelier as lk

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


ENTRIES = [
    clustering("k-means", lk.KMeans(3)),
    clustering("k-medians", lk.KMeans(3, "manhattan")),
    perceptron("perceptron", lk.Perceptron(), "binary"),
    perceptron("perceptron-pocket", lk.Perceptron("pocket", False, max_iter=20), "classes"),
    Entry("hinge", lk.LinearClassifier(), "binary", scores, tolerance=1e-6),
    Entry("squared", lk.LinearClassifier("squared"), "classes", scores),
    Entry("sigmoid", lk.LinearClassifier("sigmoid"), "binary", scores, tolerance=1e-6),
]
