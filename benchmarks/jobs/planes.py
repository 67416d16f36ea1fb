import numpy as np
import pandas as pd
from harness import Race, added_memory, check, job
from sklearn import linear_model, svm
from sklearn.feature_extraction.text import TfidfTransformer
from workloads import classification, documents

import likelier as lk


def epochs(X, y, shuffle):
    peer = linear_model.Perceptron(shuffle=shuffle, max_iter=10, tol=None)
    return Race(
        lambda: lk.Perceptron(shuffle=shuffle, max_iter=10).fit(X, y),
        {"scikit-learn": lambda: peer.fit(X, y)},
        lambda model: 1 - model.score(X, y),
    )


def hinge(X, y):
    def objective(model):
        margins = (2 * y - 1) * model.decision_function(X)
        return (model.coef_**2).sum() / 2 + np.maximum(1 - margins, 0).sum()

    return Race(
        lambda: lk.LinearClassifier(standardize=False).fit(X, y),
        {"LinearSVC": lambda: svm.LinearSVC(loss="hinge", random_state=0).fit(X, y)},
        objective,
    )


@job("Perceptron, 10 epochs in order", "1M × 50", 2)
def in_order():
    return epochs(*classification(1_000_000, 50), shuffle=False)


@job("Perceptron, 10 epochs shuffled", "1M × 50", 5)
def shuffled():
    return epochs(*classification(1_000_000, 50), shuffle=True)


@job("Perceptron, from pandas", "500k × 20, 10 epochs", 2)
def from_a_frame():
    X, y = classification(500_000, 20, seed=1)
    return epochs(pd.DataFrame(X).add_prefix("x"), y, shuffle=True)


@job("Perceptron, sparse", "200k × 100k, 10 epochs", 2)
def sparse():
    return epochs(*documents(200_000, 100_000), shuffle=True)


@job("Perceptron, small", "200 × 5, 10 epochs", 1)
def small():
    return epochs(*classification(200, 5), shuffle=True)


@job("Hinge", "200k × 50", 2)
def machine():
    return hinge(*classification(200_000, 50))


@job("Hinge, sparse", "200k × 100k, tf-idf", 2)
def sparse_machine():
    X, y = documents(200_000, 100_000)
    return hinge(TfidfTransformer().fit_transform(X), y)


@job("Hinge, small", "200 × 5", 1)
def small_machine():
    return hinge(*classification(200, 5))


@job("Least-squares classifier", "300k × 50, 10 classes", 2)
def squares():
    X, y = classification(300_000, 50, 10)
    return Race(
        lambda: lk.LinearClassifier("squared").fit(X, y),
        {"RidgeClassifier": lambda: linear_model.RidgeClassifier(alpha=1e-9).fit(X, y)},
        lambda model: ((model.decision_function(X) - (2 * np.eye(10)[y] - 1)) ** 2).sum(),
    )


@check("Memory that a perceptron adds to a float32 1M × 50 array", " %", 25)
def memory():
    X, y = classification(1_000_000, 50)
    X = X.astype(np.float32)
    return 100 * added_memory(lambda: lk.Perceptron(max_iter=2).fit(X, y)) / X.nbytes


@check("Memory that a hinge fit adds to a 1M × 50 array", " %", 25)
def memory_of_hinge():
    X, y = classification(1_000_000, 50)
    return 100 * added_memory(lambda: lk.LinearClassifier().fit(X, y)) / X.nbytes
