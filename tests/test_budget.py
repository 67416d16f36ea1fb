import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from entries import make_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from sklearn import linear_model

import likelier as lk
from likelier.cli.costs import policy_over, read_costs
from likelier.decision import programme

TABLE = make_table(1500)[["a", "b", "g", "amount", "binary"]]
LOSS = {
    "wait": {"yes": "20 * amount", "no": 0},
    "call": {"yes": "2 + 15 * amount", "no": 2},
    "offer": {"yes": "12 * amount", "no": "4 * amount"},
}
SPEND = {"call": 2, "offer": "4 * amount"}


@pytest.fixture(scope="module")
def model():
    return lk.LogisticRegression(formula="binary ~ a + b + g").fit(TABLE)


def policy(model, loss=LOSS, **options):
    return lk.Policy(model, loss, **{"spend": SPEND, "budget": 900, "prefit": True} | options)


def spending(table):
    return np.c_[np.zeros(len(table)), np.full(len(table), 2), 4 * table.amount]


def bound(cost, spend, budget, room, mass=None):
    """SciPy's answer to the linear programme, from tables of rows × actions."""
    (n, k), allowed = cost.shape, np.isfinite(cost).ravel()
    mass = np.ones(n) if mass is None else mass
    limits = [spend.ravel(), *(np.tile(np.eye(k)[a], n) for a in room)]
    return optimize.linprog(
        np.where(allowed, cost.ravel(), 0),
        np.array(limits),
        [budget, *room.values()],
        scipy.sparse.kron(scipy.sparse.eye(n), np.ones((1, k))),
        mass,
        np.c_[np.zeros(n * k), np.where(allowed, np.inf, 0)],
    )


def problem(seed, n):
    """Some have ties, ruled-out actions, capacities, or no action that is free."""
    rng = np.random.default_rng(seed)
    k = int(rng.integers(2, 6))
    cost, spend = rng.normal(size=(n, k)) * 10, rng.lognormal(size=(n, k))
    if rng.random() < 0.4:
        cost, spend = np.round(cost / 5), np.ceil(spend)
    if rng.random() < 0.3:
        spend[:] = spend[0]
    if rng.random() < 0.8:
        spend[:, 0] = 0
    if rng.random() < 0.4:
        cost[rng.random((n, k)) < 0.2] = np.inf
        cost[np.isinf(cost).all(axis=1), 0] = 0
    room = {a: int(rng.integers(0, n // 2 + 2)) for a in range(1, k) if rng.random() < 0.4}
    return cost, spend, float(np.round(rng.uniform(0, 1.2) * n)), room


def decided(cost, spend, budget, room):
    actions = range(cost.shape[1])
    data = {f"c{a}": cost[:, a] for a in actions} | {f"s{a}": spend[:, a] for a in actions}
    loss, spends = ({a: f"{letter}{a}" for a in actions} for letter in "cs")
    probs = np.full((len(cost), 2), 0.5)
    return lk.decide(probs, loss, ["x", "y"], data, room, spend=spends, budget=budget)


def check_against_the_bound(cost, spend, budget, room):
    best = bound(cost, spend, budget, room)
    if best.status:
        with pytest.raises(lk.DataError, match=r"budget is|capacity has too few"):
            decided(cost, spend, budget, room)
        return False
    choice, rows = decided(cost, spend, budget, room), np.arange(len(cost))
    assert spend[rows, choice].sum() <= budget
    assert all(np.sum(choice == a) <= places for a, places in room.items())
    finite = np.where(np.isfinite(cost), cost, np.nan)
    one_row = np.max(np.nanmax(finite, axis=1) - np.nanmin(finite, axis=1))
    assert -1e-7 <= cost[rows, choice].sum() - best.fun <= one_row + 1e-7
    return True


def test_a_budget_is_kept_and_is_within_one_row_of_the_linear_programme():
    answered = [check_against_the_bound(*problem(seed, 10 + seed)) for seed in range(100)]
    assert 70 < sum(answered) < 100


def test_settling_rows_by_a_sample_leaves_the_answer_as_good(monkeypatch):
    monkeypatch.setattr(programme, "_ROWS_WORTH_A_SAMPLE", 50)
    monkeypatch.setattr(programme, "_DOUBTFUL_SDS", 0.5)
    assert sum(check_against_the_bound(*problem(seed, 500)) for seed in range(20)) > 12


def test_a_few_rows_get_the_best_of_all_assignments():
    checked = 0
    for seed in range(60):
        cost, spend, budget, room = problem(seed, 4)
        every, rows = np.array(list(itertools.product(range(cost.shape[1]), repeat=4))), range(4)
        kept = spend[rows, every].sum(axis=1) <= budget
        for action, places in room.items():
            kept &= (every == action).sum(axis=1) <= places
        if (least := cost[rows, every[kept]].sum(axis=1).min(initial=np.inf)) < np.inf:
            assert cost[rows, decided(cost, spend, budget, room)].sum() == pytest.approx(least)
            checked += 1
    assert checked > 40


def test_equal_rows_are_served_in_order_and_rounding_loses_none():
    probs, loss = np.full((10, 2), 0.5), {"wait": 1, "mail": 0}
    found = lk.decide(probs, loss, ["x", "y"], spend={"mail": 0.1}, budget=0.3)
    assert found.tolist() == ["mail"] * 3 + ["wait"] * 7
    assert set(lk.decide(probs, loss, ["x", "y"], spend={"mail": 0.1}, budget=0)) == {"wait"}


@pytest.mark.parametrize("room", [{}, {1: 40}])
def test_the_report_has_the_programmes_price_and_the_gap_to_it(model, room):
    fitted = policy(model, capacity={"call": 40} if room else None)
    report, best = fitted.evaluate(TABLE), bound(fitted.risk(TABLE), spending(TABLE), 900, room)
    prices = [report.shadow_prices[name] for name in ["budget", "call"][: 1 + len(room)]]
    assert_allclose(prices, -best.ineqlin.marginals, rtol=1e-6)
    assert report.gap == pytest.approx(report.expected_cost * len(TABLE) - best.fun, abs=1e-6)
    chosen = fitted.predict(TABLE)[:, None] == fitted.actions_
    assert 899 < report.spent == pytest.approx(spending(TABLE)[chosen].sum())
    assert "of its budget of 900. Each unit more would save" in repr(report)
    assert "would save nothing" in repr(policy(model, budget=1e9).evaluate(TABLE))


def test_baselines_keep_the_budget(model):
    baselines, leaves = policy(model).evaluate(TABLE).baselines, TABLE.binary == "yes"
    paid = np.c_[
        20 * TABLE.amount * leaves, 2 + 15 * TABLE.amount * leaves, (4 + 8 * leaves) * TABLE.amount
    ]
    means, spend = paid.mean(axis=0), spending(TABLE)
    for a, name in ((1, "always call"), (2, "always offer")):
        share = 900 / spend[:, a].sum()
        assert baselines[name] == pytest.approx(share * means[a] + (1 - share) * means[0])
    assert baselines["perfect knowledge"] * 1500 == pytest.approx(bound(paid, spend, 900, {}).fun)


def test_weights_count_as_repeats(model):
    w = np.random.default_rng(0).integers(1, 4, len(TABLE))
    fitted = policy(model, capacity={"call": 60})
    report = fitted.evaluate(TABLE, sample_weight=w)
    best = bound(fitted.risk(TABLE), spending(TABLE), 900, {1: 60}, w)
    assert report.expected_cost * w.sum() == pytest.approx(best.fun)
    assert report.spent == pytest.approx(900) and report.gap == 0


def test_prices_decide_one_row_at_a_time_as_the_budget_did(model):
    fitted = policy(model, capacity={"call": 40})
    live = fitted.at_prices(TABLE)
    assert live.budget is None and set(live.prices) == {"budget", "call"}
    assert np.sum((actions := live.predict(TABLE)) != fitted.predict(TABLE)) <= 8
    assert [live.predict(TABLE[i : i + 1])[0] for i in range(20)] == actions[:20].tolist()
    assert 860 < live.evaluate(TABLE).spent <= 900
    row, edges = TABLE[:1], live.thresholds("yes", TABLE[:1])
    p = live.predict_proba(row)[0, 1]
    assert edges.index[(edges.probability_from <= p) & (p < edges.probability_to)] == actions[0]
    with pytest.raises(lk.DataError, match="no fixed thresholds"):
        policy(model).thresholds("yes", row)


def test_a_budget_holds_on_a_file_in_a_model_file_and_in_a_costs_file(model, tmp_path):
    actions = policy(model).predict(TABLE)
    TABLE.to_parquet(tmp_path / "rows.parquet")
    lk.save(policy(model), tmp_path / "policy.lk")
    assert_array_equal(lk.load(tmp_path / "policy.lk").predict(tmp_path / "rows.parquet"), actions)
    (costs := tmp_path / "costs.toml").write_text(
        '[loss]\nwait = { yes = "20 * amount", no = 0 }\n'
        'call = { yes = "2 + 15 * amount", no = 2 }\n'
        'offer = { yes = "12 * amount", no = "4 * amount" }\n'
        '[spend]\ncall = 2\noffer = "4 * amount"\n[budget]\ntotal = 900\n'
    )
    assert_array_equal(policy_over(model, read_costs(costs), prefit=True).predict(TABLE), actions)


def test_cross_validation_spends_one_budget_with_any_model():
    fitted = policy(linear_model.LogisticRegression(), prefit=False)
    report = fitted.cross_validate(TABLE[["a", "amount", "binary"]], "binary", cv=2)
    assert 899 < report.spent <= 900


@pytest.mark.parametrize(
    "rule",
    [
        "inf * (g == 'north')",
        "where(g == 'north', inf, 0)",
        "ifelse(g != 'North', 0, Inf)",
        "(1 / (g != 'north') - 1)",
    ],
)
def test_an_infinite_cost_rules_an_action_out(model, rule, tmp_path):
    loss = LOSS | {"offer": {"yes": "12 * amount", "no": f"4 * amount + {rule}"}}
    north, fitted = (TABLE.g == "north").to_numpy(), policy(model, loss)
    assert_array_equal(np.isinf(fitted.risk(TABLE)[:, 2]), north)
    actions = fitted.predict(TABLE)
    assert "offer" in actions and "offer" not in actions[north]
    TABLE.to_csv(tmp_path / "rows.csv", index=False)
    assert_array_equal(fitted.predict(tmp_path / "rows.csv"), actions)
    report = fitted.evaluate(TABLE)
    assert np.isfinite([report.cost, *report.baselines.values()]).all()
    assert len(report.baselines) == 5


def test_a_simple_rule_skips_the_rows_for_which_it_is_ruled_out(model):
    loss = {"wait": 3, "act": "1 + inf * (g == 'north')"}
    report = lk.Policy(model, loss, prefit=True).evaluate(TABLE)
    assert report.baselines["always act"] == pytest.approx(1 + 2 * np.mean(TABLE.g == "north"))
    edges = lk.Policy(model, loss, prefit=True).thresholds(data={"g": ["north"]})
    assert edges.index.tolist() == ["wait"]


def test_rows_with_no_other_action_get_the_limited_places_first():
    data = pd.DataFrame({"urgent": [0, 0, 1, 1], "gain": [9, 8, 1, 2]})
    loss, probs = {"wait": "inf * urgent", "see": "-gain"}, np.array([[1.0, 0.0]] * 4)
    found = lk.decide(probs, loss, ["x", "y"], data, {"see": 3})
    assert found.tolist() == ["see", "wait", "see", "see"]
    with pytest.raises(lk.DataError, match="too few places"):
        lk.decide(probs, loss, ["x", "y"], data, {"see": 1})


def test_a_misspelt_label_is_pointed_out(model):
    fitted = lk.Policy(model, {"wait": 3, "act": "inf * (g == 'northh')"}, prefit=True)
    with pytest.warns(lk.DataWarning, match="Did you mean 'north'"):
        fitted.predict(TABLE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": -1}, "zero or more"),
        ({"budget": "900"}, "must be a number"),
        ({"budget": np.nan}, "must be a number"),
        ({"spend": None}, "what each action takes"),
        ({"spend": {"cal": 1}}, "names the action 'cal'"),
        ({"spend": {"call": -1}}, "zero or more"),
        ({"spend": {"call": "a"}}, r"comes to -.* in row \d"),
        ({"spend": {"wait": 1, "call": 2, "offer": 3}}, "least that these rows can spend is 1,500"),
        ({"prices": {"call": 1}}, "one or the other"),
        (
            {"loss": dict.fromkeys(LOSS, "inf * (a > 0)")},
            "Every action has an infinite cost in row",
        ),
        ({"loss": LOSS | {"call": "-inf * (a > 0)"}}, "comes to -inf in row"),
        ({"loss": LOSS | {"budget": 1}}, "Rename that action"),
        ({"loss": lk.AsymmetricLoss()}, "need a table of actions"),
    ],
)
def test_bad_budgets_are_refused(model, options, message):
    with pytest.raises(lk.DataError, match=message):
        policy(model, **options).predict(TABLE)


def test_a_column_named_inf_is_never_taken_for_infinity():
    data, probs = {"inf": [1.0, 3.0]}, np.full((2, 2), 0.5)
    assert lk.decide(probs, {"a": "`inf`", "b": 2}, ["x", "y"], data).tolist() == ["a", "b"]
    with pytest.raises(lk.DataError, match="between backticks"):
        lk.decide(probs, {"a": "2 * inf * `inf`", "b": 2}, ["x", "y"], data)


def test_rounding_never_shows_as_spending_past_the_budget():
    table = pd.DataFrame({"x": [0, 1, 0, 1], "y": ["no", "no", "yes", "yes"]})
    loss = {"call": 0, "wait": 1}
    policy = lk.Policy(lk.LogisticRegression(), loss, spend={"call": 0.1}, budget=0.3)
    assert policy.fit(table, "y").evaluate(table).spent == 0.3
