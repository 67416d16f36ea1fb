"""Orders and costs are in the target's units, whatever a formula does to it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likelier as lk
from likelier.cli.main import main

RNG = np.random.default_rng(0)
X = RNG.uniform(size=400)
SALES = pd.DataFrame({"x": X, "y": np.exp(5 + 0.3 * X + RNG.normal(0, 0.1, 400))})
LOSS = lk.AsymmetricLoss(under=3, over="1 + x")
INVERSES = {
    "log(y)": np.exp,
    "np.log2(y)": lambda z: 2**z,
    "log10(y)": lambda z: 10**z,
    "log1p(y)": np.expm1,
    "log(y + 1)": np.expm1,
    "sqrt(y)": np.square,
    "I(y / 1000)": lambda z: 1000 * z,
    "I(500 - 2 * y)": lambda z: 250 - z / 2,
    "I(-log(y))": lambda z: np.exp(-z),
    "I(1 / y)": lambda z: 1 / z,
    "I(y ** -0.5)": lambda z: z**-2,
    "I((y ** (1 / 3) - 1) * 3)": lambda z: (z / 3 + 1) ** 3,
    "log(400 - y)": lambda z: 400 - np.exp(z),
}


def orders(target, rows=SALES, loss=LOSS):
    return lk.Policy(lk.LinearRegression(formula=f"{target} ~ x"), loss).fit(rows)


def cost(short, rows):
    return np.maximum(3 * short, -(1 + rows.x.to_numpy()) * short)


@pytest.mark.parametrize("target", INVERSES)
def test_orders_risks_and_costs_are_in_the_targets_units(target):
    policy, few = orders(target), SALES[:4]
    levels = (np.arange(20_000)[:, None] + 0.5) / 20_000
    outcomes = INVERSES[target](policy.model_.predict_dist(few).quantile(levels))
    amounts, report = policy.predict(few), policy.evaluate(few)
    assert_allclose((outcomes <= amounts).mean(axis=0), 3 / (4 + few.x), atol=1e-4)
    assert_allclose(policy.risk(few)[:, 0], cost(outcomes - amounts, few).mean(axis=0), rtol=1e-3)
    y = few.y.to_numpy()
    assert_allclose(report.cost, cost(y - amounts, few).mean())
    by_mean = cost(y - outcomes.mean(axis=0), few).mean()
    assert_allclose(report.baselines["the predicted mean"], by_mean, rtol=1e-3)


def test_a_wide_lognormal_has_the_textbooks_risk():
    rows = pd.DataFrame({"y": np.exp(1.5 * stats.norm.ppf((np.arange(50_000) + 0.5) / 50_000))})
    policy = lk.Policy(lk.LinearRegression(formula="log(y) ~ 1"), lk.AsymmetricLoss(3, 1)).fit(rows)
    risk = np.exp(1.5**2 / 2) * (4 * stats.norm.cdf(1.5 - stats.norm.ppf(0.75)) - 1)
    assert_allclose(policy.risk(rows[:1]), risk, rtol=2e-3)


def test_a_few_rows_give_a_risk_of_the_datas_size():
    policy = orders("log(y)", SALES[:6])
    assert_allclose(policy.risk(SALES[:6]), orders("y", SALES[:6]).risk(SALES[:6]), rtol=0.3)


def test_a_root_orders_nothing_below_zero():
    rows = pd.DataFrame({"x": X, "y": np.maximum(RNG.normal(4 * X - 2), 0) ** 2})
    policy, cold = orders("sqrt(y)", rows, lk.AsymmetricLoss(1, 3)), {"x": [0.0]}
    roots = policy.model_.predict_dist(cold).quantile((np.arange(9999)[:, None] + 0.5) / 9999)
    assert policy.predict(cold) == 0
    assert_allclose(policy.risk(cold), (roots.clip(0) ** 2).mean(), rtol=0.01)


def test_counts_in_packs_are_ordered_in_units():
    rows = pd.DataFrame({"x": X, "packs": RNG.poisson(3 + X)}).eval("y = 12 * packs")
    units, packs = (
        lk.Policy(lk.GLM("poisson", formula=f"{target} ~ x"), LOSS).fit(rows)
        for target in ("I(y / 12)", "packs")
    )
    assert_allclose(units.predict(rows), 12 * packs.predict(rows))
    assert_allclose(units.risk(rows), 12 * packs.risk(rows))


@pytest.mark.parametrize(
    "target", ["abs(y)", "I(y ** 2)", "I(y > 150)", "floor(y)", "I(y + log(y))", "min(y, 170)"]
)
def test_a_transform_that_cannot_be_undone_is_refused(target):
    with pytest.raises(lk.DataError, match=r"cannot be undone.*units of 'y'"):
        orders(target)


def test_an_order_that_no_finite_target_gives_is_refused():
    with pytest.raises(lk.DataError, match=r"In row 1, .* no finite 'y'"):
        orders("I(1 / y)").predict({"x": [0, 50]})


def test_folds_the_command_and_the_page_are_in_the_targets_units(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policy = orders("log(y)")
    held_out = policy.cross_validate(SALES)
    assert_allclose(held_out.cost, orders("y").cross_validate(SALES).cost, rtol=0.03)
    SALES.to_csv("t.csv", index=False)
    (tmp_path / "c.toml").write_text("[loss]\nunder = 3\nover = '1 + x'")
    main(
        ["fit", "t.csv", "--formula=log(y) ~ x", "--costs=c.toml", "--report=r.html", "-o", "m.lk"]
    )
    main(["predict", "m.lk", "t.csv", "-o", "out.csv"])
    found = pd.read_csv("out.csv")
    assert_allclose(found.action, policy.predict(SALES), rtol=1e-5)
    assert_allclose(found.prediction, np.exp(policy.model_.predict(SALES)), rtol=1e-5)
    ends = np.exp(policy.model_.predict_dist(SALES).interval(0.9))
    assert_allclose([found.lower, found.upper], ends, rtol=1e-5)
    assert_allclose(found.expected_cost, policy.risk(SALES)[:, 0], rtol=1e-5)
    assert f"cost {held_out.cost:.3g} a row" in (tmp_path / "r.html").read_text(encoding="utf-8")
