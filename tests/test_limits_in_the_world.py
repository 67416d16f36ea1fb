"""Limits on a table that stands for the world, and the rules that a policy is compared with."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import linear_model

import likelier as lk

LOSS = {
    "approve": {"bad": "600 * size", "good": 0},
    "review": "10 + size",
    "visit": {"bad": "60 * size", "good": 4},
    "decline": {"bad": 0, "good": 100},
}
RARE = {"bad": 0.1, "good": 0.9}
CAPACITIES = [
    {"review": 0.1},
    {"review": 0.07, "visit": 0.13},
    {"review": 11, "decline": 0.05},
    {"approve": 0.5, "review": 0.1, "visit": 0.2, "decline": 0.3},
]


def applicants(n, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    s = np.where(rng.logistic(size=n) < 2 * x + shift, "bad", "good")
    w = rng.integers(0, 5, n)
    return pd.DataFrame({"x": x, "size": rng.uniform(0.2, 2, n), "w": w, "s": s})


def fitted(rows, base_rate=None, capacity=None):
    return lk.Policy(lk.LogisticRegression(formula="s ~ x"), LOSS, base_rate, capacity).fit(rows)


def programme(costs, mass, capacity):
    """The least mean cost, and each limit's price."""
    rows, actions = costs.shape
    limited = np.eye(actions)[[list(LOSS).index(action) for action in capacity]]
    room = [v if isinstance(v, int) else v * mass.sum() for v in capacity.values()]
    used = sparse.kron(np.ones((1, rows)), limited)
    whole = sparse.kron(sparse.eye(rows), np.ones((1, actions)))
    found = optimize.linprog(costs.ravel(), used, room, whole, mass)
    return found.fun / mass.sum(), -found.ineqlin.marginals


def true_costs(rows):
    bad, size = (rows.s == "bad").to_numpy(), rows["size"].to_numpy()
    return np.c_[600 * size * bad, 10 + size, np.where(bad, 60 * size, 4), 100 * ~bad]


@pytest.mark.parametrize("capacity", CAPACITIES, ids=str)
@pytest.mark.parametrize("base_rate", [None, RARE], ids=str)
def test_reweighted_limits_solve_the_linear_programme(base_rate, capacity):
    rows = applicants(300).eval("w = w * 1.37 + size")
    policy, mass = fitted(rows, base_rate, capacity), rows.w
    if base_rate:
        mass = mass * rows.s.map(base_rate) * mass.sum() / mass.groupby(rows.s).transform("sum")
    report = policy.evaluate(rows, sample_weight="w")
    least, prices = programme(policy.risk(rows), mass, capacity)
    assert_allclose(report.expected_cost, least)
    assert_allclose(list(report.shadow_prices.values()), prices, atol=1e-6)
    assert policy.shadow_prices(rows, sample_weight="w") == report.shadow_prices
    perfect = programme(true_costs(rows), mass, capacity)[0]
    assert_allclose(report.baselines["perfect knowledge"], perfect)
    assert min(report.cost, *report.baselines.values()) >= perfect - 1e-9


@pytest.mark.parametrize("seed", range(12))
def test_rounding_cannot_strand_an_action_with_no_room(seed):
    rows = applicants(80, seed).assign(w=np.random.default_rng(seed).lognormal(1, 1, 80))
    capacity = {"approve": 0.2, "visit": 0, "decline": 0.1}
    policy = fitted(rows, None, capacity)
    least = programme(policy.risk(rows), rows.w, capacity)[0]
    assert_allclose(policy.evaluate(rows, None, "w").expected_cost, least)


def test_a_large_reweighted_allocation_solves_the_linear_programme():
    rows, capacity = applicants(15_000), {"review": 0.05, "visit": 0.1}
    policy = fitted(rows, RARE, capacity)
    mass = rows.s.map(RARE) / rows.s.map(rows.s.value_counts())
    report, risk = policy.evaluate(rows), policy.risk(rows)
    prices = np.array([0, *report.shadow_prices.values(), 0])
    # No allocation can cost less than the dual's value at any prices.
    dual = mass @ (risk + prices).min(axis=1) - prices[1:3] @ [0.05, 0.1]
    assert_allclose([report.expected_cost, report.shares["visit"]], [dual, 0.1])


@pytest.mark.parametrize("capacity", CAPACITIES, ids=str)
@pytest.mark.parametrize("base_rate", [None, RARE], ids=str)
def test_weights_equal_repeats_under_limits(base_rate, capacity):
    rows = applicants(400)
    policy = fitted(rows, base_rate, capacity)
    reports = policy.evaluate(rows, None, "w"), policy.evaluate(rows.loc[rows.index.repeat(rows.w)])
    weighted, repeated = (
        [r.cost, r.std_error, r.expected_cost, *r.baselines.values(), *r.shadow_prices.values()]
        for r in reports
    )
    assert_allclose(weighted, repeated, atol=1e-9)
    assert reports[0].counts.equals(reports[1].counts)


def test_equal_weights_that_sum_to_one_change_nothing():
    rows = applicants(333)
    policy = fitted(rows, None, {"review": 11, "visit": 0.1})
    plain, scaled = (policy.evaluate(rows, None, w) for w in (None, np.full(333, 1 / 333)))
    assert_allclose([scaled.cost, scaled.std_error], [plain.cost, plain.std_error])


@pytest.mark.parametrize("by", ["base rate", "arrays", "weights", "another library"])
def test_a_balanced_sample_gives_the_worlds_prices_and_cost(by):
    world = applicants(100_000, shift=-4)
    sample, shares = world.groupby("s").head(4000), world.s.value_counts(normalize=True)
    sample = sample.assign(w=sample.s.map(shares) * 25)
    policy = lk.Policy(lk.LogisticRegression(formula="s ~ x"), LOSS, None, {"visit": 0.1})
    X, given, known = sample, {"sample_weight": "w"}, {}
    if by in ("base rate", "arrays"):
        policy.base_rate, given = shares.to_dict(), {}
    if by == "arrays":
        X, given = sample[["x", "size"]], (known := {"y": sample.s.to_numpy()})
    if by == "another library":
        policy.model, X = linear_model.LogisticRegression(), sample
        given["y"] = "s"
    live = policy.fit(X, **given).at_prices(X, **known)
    assert_allclose(np.mean(live.predict(world) == "visit"), 0.1, atol=0.01)
    real = true_costs(world)[policy.predict(world)[:, None] == policy.actions_].mean()
    assert_allclose(policy.cross_validate(X, **given).cost, real, rtol=0.06)
    assert (policy.predict(sample) == "visit").sum() == 800


def test_rows_with_no_target_are_the_worlds_own():
    rows = applicants(500)
    policy = fitted(rows, RARE, {"review": 0.1})
    for live in (rows.drop(columns="s"), rows.assign(s=None)):
        assert (policy.at_prices(live).predict(live) == "review").sum() == 50


@pytest.mark.parametrize("priced", [False, True])
def test_simple_rules_give_their_places_by_lot(priced):
    rows = applicants(2000, shift=-1).sort_values("s")
    loss = {"skip": {"bad": 100, "good": 0}, "call": 10}
    policy = lk.Policy(lk.LogisticRegression(formula="s ~ x"), loss, None, {"call": 40}).fit(rows)
    report = (policy.at_prices(rows) if priced else policy).evaluate(rows)
    skip, wanted = 100.0 * (rows.s == "bad"), policy.predict_proba(rows)[:, 0] > 0.5
    saved = {
        "always skip": 0,
        "always call": skip.mean() - 10,
        "likeliest class": skip[wanted].mean() - 10,
        "perfect knowledge": 90,
    }
    assert report.baselines == pytest.approx({k: skip.mean() - 0.02 * v for k, v in saved.items()})


def test_the_page_keeps_a_count_when_rows_have_no_weight(tmp_path):
    rows = applicants(1000).assign(w=np.arange(1000) % 2 * 4)
    policy = fitted(rows, None, {"review": 100}).fit(rows, sample_weight="w")
    lk.report(policy, rows, tmp_path / "page.html")
    assert "“review” for 5" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_the_page_and_the_plot_count_the_worlds_rows(tmp_path):
    rows = applicants(2000)
    policy = fitted(rows, RARE, {"review": 0.1})
    lk.report(policy, rows, tmp_path / "page.html")
    assert "“review” for 10" in (tmp_path / "page.html").read_text(encoding="utf-8")
    marked = lk.plot.capacity(policy, rows).lines[1].get_ydata()
    assert_allclose(marked, policy.evaluate(rows).expected_cost)
