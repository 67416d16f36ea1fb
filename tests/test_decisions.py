import numpy as np
import pandas as pd
import pytest
from entries import make_table
from numpy.testing import assert_allclose, assert_array_equal
from r_cases import r_table
from scipy import optimize, stats
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import likelier as lk

TABLE = make_table(2000)[["a", "b", "c", "g", "amount", "binary"]]
LOSS = {"go": {"yes": 0, "no": "10 * amount"}, "check": 2, "stop": {"yes": 6, "no": -1}}
FLAT = {"go": {"yes": 0, "no": 9}, "check": 2, "stop": {"yes": 6, "no": 0}}
RARE = {"no": 0.1, "yes": 0.9}


def policy(loss=LOSS, **options):
    model = lk.LogisticRegression(formula="binary ~ a + b + c + g")
    return lk.Policy(model, loss, **options).fit(TABLE)


def test_risk_is_probability_times_cost_and_the_least_wins():
    fitted = policy()
    no, yes = fitted.model_.predict_dist(TABLE).probs.T
    risk = np.c_[no * 10 * TABLE.amount, np.full(len(no), 2), 6 * yes - no]
    assert_allclose(fitted.risk(TABLE), risk)
    assert_array_equal(fitted.predict(TABLE), fitted.actions_[risk.argmin(axis=1)])
    assert_array_equal(fitted.predict(TABLE.drop(columns="amount"), TABLE), fitted.predict(TABLE))


def test_zero_one_loss_takes_the_likeliest_class_or_abstains():
    fitted = policy(None)
    probs = fitted.model_.predict_dist(TABLE).probs
    assert_array_equal(fitted.predict(TABLE), fitted.classes_[probs.argmax(axis=1)])
    assert_array_equal(
        policy(None, abstain=0.2).predict(TABLE) == "abstain", probs.max(axis=1) < 0.8
    )


def test_two_actions_over_three_states_beat_every_other_rule():
    rng, states = np.random.default_rng(0), ["rise", "fall", "flat"]
    probs = rng.dirichlet([1, 1, 1], 100_000)
    gain = np.array([-10, 15, 1])[rng.multinomial(1, probs).argmax(axis=1)]
    loss = {"buy": {"flat": 1, "rise": -10, "fall": 15}, "hold": 0}
    best = gain @ (lk.decide(probs, loss, states) == "buy")
    others = [probs[:, 0] > cut for cut in (0, 0.3, 0.5, 0.7, 1)] + [probs.argmax(axis=1) == 0]
    assert all(best < gain @ buys for buys in others)


def test_costs_follow_the_names_of_classes():
    probs = pd.DataFrame({"yes": [0.95, 0.05], "no": [0.05, 0.95]})
    for classes in (None, ["no", "yes"]):
        assert lk.decide(probs, FLAT, classes).tolist() == ["go", "stop"]


def test_a_base_rate_shifts_the_log_odds_by_a_constant():
    before, after = (
        np.diff(np.log(policy(base_rate=b).predict_proba(TABLE))) for b in (None, RARE)
    )
    share = (TABLE.binary == "yes").mean()
    assert_allclose(after - before, np.log(9 * (1 - share) / share))


def test_thresholds_are_the_textbooks():
    table = policy(
        {"go": {"yes": 1, "no": 9}, "stop": {"yes": 6, "no": 2}}, base_rate=RARE
    ).thresholds()
    assert_allclose(table.loc["go", "ratio_from"], (9 - 2) / (6 - 1) * 0.1 / 0.9)
    table = policy().thresholds("no", {"amount": 0.9})
    assert list(table.index) == ["go", "check", "stop"]
    assert_allclose(table.probability_to, [2 / 9, 4 / 7, 1])
    assert "check" not in policy(FLAT | {"check": 5}).thresholds().index


def least_total(risk, room):
    rows, actions = risk.shape
    one_each = np.kron(np.eye(rows), np.ones((1, actions)))
    used = np.kron(np.ones((1, rows)), np.eye(actions)[list(room)])
    return optimize.linprog(risk.ravel(), used, list(room.values()), one_each, np.ones(rows)).fun


@pytest.mark.parametrize("seed", range(45))
def test_capacity_and_its_prices_are_those_of_a_linear_programme(seed):
    rng, rows, actions = np.random.default_rng(seed), 60, 3 + seed % 2
    # Rounded costs make many ties.
    risk = (
        rng.normal(size=(rows, actions)).round(0 if seed % 5 == 0 else 9) - [1, 0.5, 0, 0][:actions]
    )
    if seed % 7 == 0:
        risk[:, 1] = risk[:, 0] + 0.25
    room = {a: int(rng.integers(0, 25)) for a in range(1 + seed % 3)}
    room[len(room) - 1] += max(rows - sum(room.values()), 0) if len(room) == actions else 0
    data = pd.DataFrame(risk).add_prefix("r").assign(binary=["no", "yes"] * 30)
    model = lk.LogisticRegression(formula="binary ~ 1").fit(data)
    limited = lk.Policy(model, {a: f"r{a}" for a in range(actions)}, capacity=room, prefit=True)
    chosen, best = limited.predict(data), least_total(risk, room)
    assert all((chosen == a).sum() <= most for a, most in room.items())
    assert_allclose(risk[np.arange(rows), chosen].sum(), best)
    for a, price in limited.shadow_prices(data).items():
        assert_allclose(price, best - least_total(risk, room | {a: room[a] + 1}), atol=1e-7)


@pytest.mark.parametrize("capacity", [{"check": 0.29}, {"check": 29_000, "go": 0}])
def test_capacity_spans_blocks_and_ties_go_to_the_first_rows(capacity):
    chosen = lk.decide(np.full((100_000, 2), 0.5), FLAT, ["no", "yes"], capacity=capacity)
    assert_array_equal(chosen, ["check"] * 29_000 + ["stop"] * 71_000)


def test_a_large_allocation_is_optimal_at_its_own_prices():
    table = make_table(60_000)
    limited = policy(capacity={"check": 0.05, "stop": 0.2})
    chosen, prices = limited.predict(table), limited.shadow_prices(table)
    priced = limited.risk(table) + np.array([0, prices["check"], prices["stop"]])
    assert [(chosen == action).sum() for action in ("check", "stop")] == [3000, 12_000]
    assert_allclose(priced[chosen[:, None] == limited.actions_], priced.min(axis=1))


def test_frozen_prices_decide_single_rows_as_the_batch_did():
    limited = policy(capacity={"check": 0.1})
    priced, batch = limited.at_prices(TABLE), limited.predict(TABLE)
    assert (batch == "check").sum() == 200
    assert_array_equal(priced.predict(TABLE), batch)
    assert priced.predict(TABLE[7:8]) == batch[7]
    with pytest.raises(lk.DataError, match="at_prices"):
        limited.predict(TABLE[:9])


def test_a_report_against_arithmetic_by_hand():
    fitted, no = policy(base_rate=RARE), (TABLE.binary == "no").to_numpy()
    costs = np.c_[no * 10 * TABLE.amount, np.full(len(no), 2), np.where(no, -1, 6)]
    chosen, report = fitted.risk(TABLE).argmin(axis=1), fitted.evaluate(TABLE)
    paid, w = costs[np.arange(len(no)), chosen], np.where(no, 0.1 / no.sum(), 0.9 / (~no).sum())
    assert_allclose([report.cost, report.expected_cost], [w @ paid, w @ fitted.risk(TABLE).min(1)])
    assert_allclose(
        report.std_error, np.hypot(0.1 * stats.sem(paid[no]), 0.9 * stats.sem(paid[~no]))
    )
    likeliest = np.where(fitted.predict_proba(TABLE)[:, 0] > 0.5, costs[:, 2], costs[:, 0])
    assert_allclose(list(report.baselines.values()), w @ np.c_[costs, likeliest, costs.min(axis=1)])
    assert report.counts.loc["go", "no"] == ((chosen == 0) & no).sum()
    assert not report.miscalibrated


def test_weights_and_missing_targets_in_a_report():
    w = np.arange(len(TABLE)) % 3
    table = TABLE.assign(binary=TABLE.binary.mask(TABLE.index < 10))
    weighted, repeated = (
        policy().evaluate(table, None, w),
        policy().evaluate(TABLE.loc[TABLE.index.repeat(w)][9:]),
    )
    assert_allclose([weighted.cost, weighted.std_error], [repeated.cost, repeated.std_error])


def test_a_report_names_miscalibration():
    flipped = TABLE.assign(binary=np.where(TABLE.binary == "no", "yes", "no"))
    assert "miscalibrated" in repr(policy().evaluate(flipped))


def test_the_credit_job():
    credit = r_table("modeldata", "credit_data")
    loss = {
        "approve": {"bad": "0.6 * Amount", "good": 0},
        "review": 20,
        "decline": {"bad": 0, "good": 100},
    }
    triage = lk.Policy(lk.LogisticRegression(), loss, {"bad": 0.1, "good": 0.9}, {"review": 0.1})
    with pytest.warns(lk.DataWarning):
        report = triage.cross_validate(credit, "Status", cv=credit.index % 5)
    assert report.cost <= 29.0
    reviewed = report.counts.loc["review"] / report.counts.sum()
    assert_allclose(reviewed @ np.array([0.1, 0.9]), 0.1, atol=2e-4)
    assert_allclose(report.baselines["always approve"], 69.36, atol=0.005)


def pipeline(**options):
    encode = make_column_transformer((OneHotEncoder(), ["g"]), ("passthrough", ["a", "b", "c"]))
    return make_pipeline(encode, linear_model.LogisticRegression(**options))


@pytest.mark.parametrize("class_weight", [None, "balanced", {"no": 3}], ids=str)
@pytest.mark.parametrize("base_rate", [None, RARE], ids=str)
def test_another_librarys_pipeline_agrees_whatever_its_class_weights(
    class_weight, base_rate, tmp_path
):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    foreign = lk.Policy(pipeline(class_weight=class_weight), LOSS, base_rate).fit(
        tmp_path / "table.csv", "binary"
    )
    assert (
        np.abs(
            foreign.predict_proba(TABLE) - policy(base_rate=base_rate).predict_proba(TABLE)
        ).mean()
        < 0.01
    )
    assert_allclose(
        foreign.evaluate(TABLE).cost, policy(base_rate=base_rate).evaluate(TABLE).cost, atol=0.06
    )
    with pytest.raises(TypeError, match="Cannot save Pipeline"):
        lk.save(foreign, tmp_path / "policy.lk")


def test_a_prefit_model_needs_its_class_shares_for_a_base_rate():
    wrapped = lk.Policy(pipeline().fit(TABLE, TABLE.binary), LOSS, RARE, prefit=True)
    with pytest.raises(lk.DataError, match="class shares"):
        wrapped.predict(TABLE)
    assert len(wrapped.fit(TABLE, "binary").predict(TABLE)) == len(TABLE)


def test_grid_searches_by_cost():
    X, priors = TABLE.drop(columns="binary"), [lk.NormalPrior(1e-4), lk.NormalPrior(1)]
    scored = GridSearchCV(
        lk.LogisticRegression(), {"prior": priors}, scoring=lk.cost_scorer(LOSS, RARE)
    )
    wrapped = GridSearchCV(lk.Policy(lk.LogisticRegression(), LOSS, RARE), {"model__prior": priors})
    assert scored.fit(X, TABLE.binary).best_index_ == 1
    assert_allclose(scored.best_score_, wrapped.fit(X, TABLE.binary).best_score_)


def test_a_saved_policy_decides_alike(tmp_path):
    limited = policy(base_rate=RARE, capacity={"check": 0.05})
    for original in (
        limited,
        limited.at_prices(TABLE),
        lk.Policy(limited.model_, FLAT, prefit=True),
    ):
        lk.save(original, tmp_path / "policy.lk")
        loaded = lk.load(tmp_path / "policy.lk")
        assert_array_equal(loaded.predict(TABLE), original.predict(TABLE))
        assert_array_equal(loaded.risk(TABLE), original.risk(TABLE))


@pytest.mark.parametrize(
    ("family", "target"),
    [("gaussian", "real"), ("negative_binomial", "count"), ("gamma", "amount")],
)
def test_an_asymmetric_loss_orders_a_quantile(family, target):
    table = make_table(40)
    model = lk.GLM(family, formula=f"{target} ~ a + b")
    orders = lk.Policy(model, lk.AsymmetricLoss(under=3, over="1 + 0 * a")).fit(table)
    outcome, amounts = orders.model_.predict_dist(table), orders.predict(table)
    assert_allclose(amounts, outcome.quantile(0.75))
    short = outcome.sample(50_000, random_state=0) - amounts
    assert_allclose(orders.risk(table)[:, 0], np.maximum(3 * short, -short).mean(axis=0), rtol=0.03)
    report = orders.cross_validate(make_table(3000))
    assert report.cost < report.baselines["the predicted mean"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"loss": {"go": {"yes": 0, "no": 1, "maybe": 2}}},
            "state 'maybe', which is not among 'no', 'yes'",
        ),
        ({"loss": {"go": {"yes": 0}}}, "'go' has no value for the state 'no'"),
        ({"loss": {"go": [0, 1]}}, "must map each state's name"),
        ({"loss": [[0, 1], [1, 0]]}, "must map each action"),
        ({"loss": {"go": -np.inf}}, "'go' must be a number"),
        ({"loss": {"go": 10**400}}, "must be a number"),
        ({"loss": {"go": "amont"}}, "no column 'amont', which the costs use"),
        (
            {"loss": {"go": "log(a)"}},
            r"'log\(a\)' comes to nan in row \d+, where 'a' is -",
        ),
        ({"loss": {"go": "g"}}, "'g' has '.*' in row 0, where a number is needed"),
        ({"loss": {"go": "__import__('os').getpid()"}}, "not allowed"),
        ({"loss": {"go": "9 ** 9 ** 9 ** 9"}}, "Every action has an infinite cost"),
        ({"base_rate": {"no": 0.5, "yes": 0.6}}, "sum to 1"),
        ({"base_rate": {"no": 10**400, "yes": 0.6}}, "sum to 1"),
        ({"capacity": {"wait": 3}}, "action 'wait'"),
        ({"capacity": {"go": 1.5}}, "a count as an int"),
        (
            {"capacity": {"go": 5, "check": 5, "stop": 0.5}},
            "leaves some of the 2,000 rows with no action",
        ),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(lk.DataError, match=message):
        policy(**options).predict(TABLE)


def test_a_vast_capacity_is_no_limit():
    assert (policy(capacity={"go": 10**400}).predict(TABLE) == policy().predict(TABLE)).all()


def test_bad_rows_are_named():
    with pytest.raises(lk.DataError, match="'amount' has no value in row 5"):
        policy().predict(TABLE.assign(amount=TABLE.amount.mask(TABLE.index == 5)))
    with pytest.raises(lk.DataError, match="'maybe' in row 0"):
        policy().evaluate(TABLE.assign(binary="maybe"))
    with pytest.raises(lk.DataError, match=r"in row 1 are 0\.5, 0\.7"):
        lk.decide([[0.5, 0.5], [0.5, 0.7]], FLAT, ["no", "yes"])
    with pytest.raises(lk.DataError, match="classes="):
        lk.decide([[0.5, 0.5]], FLAT)
    with pytest.raises(
        lk.DataError, match=r"LinearSVC gives no class prob.*CalibratedClassifierCV"
    ):
        lk.Policy(LinearSVC()).fit(TABLE, "binary")


@pytest.mark.parametrize("own", [True, False])
def test_rows_and_targets_stay_paired_after_a_dask_merge(own):
    import dask.dataframe as dd

    rng = np.random.default_rng(0)
    left = pd.DataFrame({"k": rng.integers(0, 500, 20_000), "x": rng.normal(size=20_000)})
    left["y"] = left.x + rng.normal(0, 0.1, 20_000) > 0
    right = pd.DataFrame({"k": range(500), "v": rng.uniform(1, 2, 500)})
    lazy = dd.from_pandas(left, npartitions=6).merge(dd.from_pandas(right, npartitions=5), on="k")
    whole, loss = left.merge(right), {"go": {True: 0, False: "v"}, "stop": {True: 1, False: 0}}
    model = lk.LogisticRegression() if own else linear_model.LogisticRegression()
    fitted = lk.Policy(model, loss).fit(whole[["x"]], whole.y)
    expected = fitted.evaluate(whole, "y").cost
    for _ in range(3):
        assert_allclose(fitted.evaluate(lazy[["x"]], lazy.y, data=lazy[["v"]]).cost, expected)
        assert_allclose(fitted.evaluate(lazy, lazy.y).cost, expected)
        assert_allclose(fitted.evaluate(lazy, "y", data=lazy[["v"]]).cost, expected)
        assert_allclose(fitted.cross_validate(lazy[["x", "v"]], lazy.y).cost, expected, rtol=0.05)
