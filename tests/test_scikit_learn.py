import pickle

import numpy as np
import pytest
from entries import make_table
from estimators import every
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import likelier as lk


# The checks' tables are tiny, and so often separated or collinear.
@pytest.mark.filterwarnings("ignore")
@every(lambda entry: entry.name != "softmax")
def test_check_estimator(entry):
    results = check_estimator(
        entry.model, expected_failed_checks=entry.expected_failures, on_fail=None
    )
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.filterwarnings("ignore")
def test_check_estimator_on_a_policy():
    results = check_estimator(lk.Policy(lk.LogisticRegression()), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@every()
def test_pickle(entry):
    X, y = entry.data()
    model = entry.fit(X, y)
    expected = entry.output(model, X)
    assert_array_equal(entry.output(pickle.loads(pickle.dumps(model)), X), expected)


def test_a_grid_search_over_a_pipeline_rejects_a_crushing_prior():
    table = make_table(300)
    priors = [lk.NormalPrior(1e-4), lk.NormalPrior(1.0)]
    search = GridSearchCV(
        make_pipeline(StandardScaler(), lk.LogisticRegression()),
        {"logisticregression__prior": priors},
        scoring="neg_log_loss",
    ).fit(table[["a", "b", "c"]], table.binary)
    assert search.best_params_["logisticregression__prior"] == priors[1]
    assert np.isfinite(search.best_score_)
