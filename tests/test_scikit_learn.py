import pickle

import numpy as np
import pytest
from entries import make_table
from estimators import every
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit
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


ROWS = make_table(300)
X, Y, W = ROWS[["a", "b", "c"]], ROWS.binary, 1.0 + 9 * (ROWS.binary == "no").to_numpy()
LOSS = {"go": {"yes": 0, "no": 4}, "stop": {"yes": 3, "no": 0}}


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("in_dict", [False, True])
def test_the_cost_scorer_takes_a_searchs_weights(routed, in_dict):
    train, test = np.arange(200), np.arange(200, 300)
    policy = lk.Policy(lk.LogisticRegression(), LOSS).fit(X[:200], Y[:200], W[:200])
    with config_context(enable_metadata_routing=routed):
        model, scorer = lk.LogisticRegression(), lk.cost_scorer(LOSS)
        model = model.set_fit_request(sample_weight=True) if routed else model
        scoring = {"score": scorer, "other": lk.cost_scorer()} if in_dict else scorer
        search = GridSearchCV(model, {}, scoring=scoring, cv=[(train, test)], refit=False)
        found = search.fit(X, Y, sample_weight=W).cv_results_["mean_test_score"]
    assert_allclose(found, -policy.evaluate(X[200:], Y[200:], W[200:]).cost)


def test_scoring_a_policy_applies_its_base_rate_once():
    rate = {"no": 0.1, "yes": 0.9}
    policy = lk.Policy(lk.LogisticRegression(), LOSS, rate).fit(X, Y)
    assert_allclose(lk.cost_scorer(LOSS, rate)(policy, X, Y), policy.score(X, Y))


@pytest.mark.parametrize("how", ["nested", "searched", "routed"])
def test_weights_reach_the_end_of_nested_pipelines(how):
    with config_context(enable_metadata_routing=how == "routed"):
        last = lk.LogisticRegression()
        last = last.set_fit_request(sample_weight=True) if how == "routed" else last
        model = make_pipeline("passthrough", make_pipeline("passthrough", last))
        model = GridSearchCV(model, {}, cv=2) if how == "searched" else model
        found = lk.Policy(model, LOSS).fit(X, Y, W).predict_proba(X)
    assert_allclose(found, lk.LogisticRegression().fit(X, Y, W).predict_proba(X))


@pytest.mark.parametrize(
    "model", [lk.LogisticRegression(), lk.NaiveBayes(), lk.Policy(lk.LogisticRegression())], ids=str
)
def test_a_model_that_asked_for_metadata_is_saved(model, tmp_path):
    with config_context(enable_metadata_routing=True):
        lk.save(model.set_fit_request(sample_weight=True).fit(X, Y, W), tmp_path / "model.lk")
    assert_array_equal(lk.load(tmp_path / "model.lk").predict_proba(X), model.predict_proba(X))


def cost_by_hand(policy, target, pairs):
    reports = [
        clone(policy).fit(X.iloc[train], target.iloc[train]).evaluate(X.iloc[at], target.iloc[at])
        for train, at in pairs
    ]
    return np.average([r.cost for r in reports], weights=[r.n_rows for r in reports])


@pytest.mark.parametrize("amounts", [False, True])
def test_folds_by_time_by_group_and_by_column(amounts):
    policy, y = lk.Policy(lk.LogisticRegression(), LOSS), Y
    if amounts:
        policy, y = lk.Policy(lk.LinearRegression(), lk.AsymmetricLoss(3, 1)), ROWS.real
    site = np.arange(300) // 100
    report = policy.cross_validate(X, y, cv=TimeSeriesSplit(2))
    assert report.n_rows == 200
    assert_allclose(report.cost, cost_by_hand(policy, y, TimeSeriesSplit(2).split(X)))
    expected, table = cost_by_hand(policy, y, KFold(3).split(X)), X.assign(site=site**2, y=y)
    for report in (
        policy.cross_validate(X, y, cv=3, groups=site),
        policy.cross_validate(table, "y", cv=3, groups="site"),
        policy.cross_validate(table, "y", cv=GroupKFold(3), groups="site"),
        policy.cross_validate(table, "y", cv="site"),
    ):
        assert_allclose(report.cost, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 5, "groups": np.arange(300) % 3}, "from 2 to the 3 groups"),
        ({"cv": np.arange(300) % 2, "groups": np.arange(300) % 3}, "the group of row 0"),
        ({"groups": np.r_[np.arange(299), np.nan]}, "groups has no value in row 299"),
        ({"groups": [1, 2]}, "groups has 2 values"),
        ({"cv": "fold"}, "no column 'fold'"),
        ({"cv": np.zeros(300)}, "one fold"),
        ({"cv": RepeatedKFold(random_state=0)}, "none twice"),
    ],
)
def test_bad_folds_are_named(options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.Policy(lk.LogisticRegression(), LOSS).cross_validate(X, Y, **options)
