"""Every estimator. The suites for invariance, sources and scikit-learn run over this list."""

import entries_generative
import entries_geometric
import pytest
from entries import Entry, moments, probabilities

import likelier as lk

ESTIMATORS = [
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
    *entries_generative.ENTRIES,
    *entries_geometric.ENTRIES,
]


def every(condition=lambda entry: True):
    chosen = [entry for entry in ESTIMATORS if condition(entry)]
    return pytest.mark.parametrize("entry", chosen, ids=[entry.name for entry in chosen])
