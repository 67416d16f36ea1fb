"""An empty cell or a new level is averaged over, in training and in prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import likelier as lk

pytestmark = pytest.mark.filterwarnings("ignore::likelier.DataWarning")
EFFECTS = {"a": -3.0, "b": 0.0, "c": 4.0}


def table_of(rows, seed=0):
    """Given z, x has the mean 0.6 z and the variance 0.64."""
    rng = np.random.default_rng(seed)
    z, g = rng.normal(size=rows), rng.choice(list(EFFECTS), rows, p=[0.5, 0.3, 0.2])
    table = pd.DataFrame({"x": 0.6 * z + 0.8 * rng.normal(size=rows), "z": z, "g": g})
    score = 3 * table.x - table.z + table.g.map(EFFECTS)
    return table.assign(
        y=score + rng.normal(size=rows),
        bent=2 * table.x**2 + rng.normal(size=rows),
        count=rng.poisson(np.exp(score / 4)),
        yes=rng.random(rows) < special.expit(score),
        kind=np.array(list("pqr"))[
            (np.outer(score, [0, 0.5, -0.4]) + rng.gumbel(size=(rows, 3))).argmax(1)
        ],
    )


def with_gaps(table, column, share=0.4):
    return table.assign(**{column: table[column].mask(np.arange(len(table)) % 10 < 10 * share)})


TABLE, NEW = table_of(6000), table_of(4000, 1)


def test_the_variance_of_a_row_is_that_of_what_it_lacks():
    model = lk.LinearRegression(formula="y ~ x + z + g").fit(TABLE)
    between = np.cov(list(EFFECTS.values()), aweights=[0.5, 0.3, 0.2], ddof=0)
    for gaps, variance in [
        ({"x": np.nan}, 9 * 0.64),
        ({"g": None}, between),
        ({"x": np.nan, "z": np.nan}, 10 - 3.6),
    ]:
        assert_allclose(model.predict_dist(NEW[:5].assign(**gaps)).var(), 1 + variance, rtol=0.06)


def test_a_slope_that_depends_on_the_level_scales_the_gap():
    table = TABLE.assign(y=TABLE.x * TABLE.g.map(EFFECTS) + TABLE.y - 3 * TABLE.x)
    model = lk.LinearRegression(formula="y ~ x * g + z").fit(table)
    variances = model.predict_dist({"x": [np.nan] * 3, "g": list(EFFECTS), "z": [0] * 3}).var()
    assert_allclose(variances, [1 + 0.64 * slope**2 for slope in EFFECTS.values()], rtol=0.08)


def test_a_curve_is_averaged_over_the_gap():
    model = lk.LinearRegression(formula="bent ~ s(x) + z").fit(TABLE)
    row = {"x": [np.nan], "z": [0.0]}
    assert_allclose(model.predict(row), 2 * 0.64, rtol=0.08)
    assert_allclose(model.predict_dist(row).var(), 1 + 8 * 0.64**2, rtol=0.12)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (lk.LogisticRegression(formula="yes ~ x + z + g"), "predict_proba"),
        (lk.LogisticRegression(formula="kind ~ x * g + z"), "predict_proba"),
        (lk.OrdinalRegression("kind ~ x + z + g", order=list("rpq")), "predict_proba"),
        (lk.GLM("poisson", formula="count ~ x + z + g"), "predict"),
    ],
)
def test_a_missing_level_is_each_level_by_its_share(model, method):
    predict, rows = getattr(model.fit(TABLE), method), NEW[:30]
    shares = TABLE.g.value_counts(normalize=True)
    expected = sum(share * predict(rows.assign(g=level)) for level, share in shares.items())
    assert_allclose(predict(rows.assign(g=None)), expected, rtol=1e-7)
    if method == "predict_proba":
        assert_allclose(model.predict_dist(rows.assign(g=None)).probs, expected, atol=0.01)


@pytest.mark.parametrize("target", ["yes", "kind"])
def test_a_missing_number_is_integrated_out_of_the_probabilities(target):
    model, rows = lk.LogisticRegression(formula=f"{target} ~ x + z + g").fit(TABLE), NEW[:30]
    nodes, weights = special.roots_hermitenorm(40)
    each = [model.predict_proba(rows.assign(x=0.6 * rows.z + 0.8 * node)) for node in nodes]
    expected, empty = np.average(each, 0, weights), rows.assign(x=np.nan)
    assert_allclose(model.predict_proba(empty), expected, atol=0.025)
    assert_allclose(model.predict_dist(empty).probs, expected, atol=0.025)
    drawn = model.predict_dist(empty).sample(3000, 0) == model.classes_[0]
    assert_allclose(drawn.mean(axis=0), expected[:, 0], atol=0.05)


def test_a_policy_decides_on_the_average_probability():
    model = lk.LogisticRegression(formula="yes ~ x + z + g").fit(TABLE)
    # At its mean x gives a chance of 0.95, which the gap brings down to 0.85.
    row = {"x": [np.nan], "z": [-1.25], "g": ["c"]}
    policy = lk.Policy(model, {"act": {False: 9, True: 0}, "wait": {False: 0, True: 1}}).fit(TABLE)
    assert list(policy.predict(row)) == ["wait"]
    assert list(policy.predict(row | {"x": [-0.75]})) == ["act"]


@pytest.mark.parametrize("column", ["x", "g"])
def test_gaps_in_training_leave_the_noise_of_complete_rows_alone(column):
    model = lk.LinearRegression(formula="y ~ x + z + g").fit(with_gaps(TABLE, column))
    assert_allclose(model.dispersion_, 1, rtol=0.06)
    rows = with_gaps(NEW, column)
    low, high = model.predict_dist(rows).interval(0.9)
    covered = ((low < rows.y) & (rows.y < high)).groupby(rows[column].isna()).mean()
    assert_allclose(covered, 0.9, atol=0.025)


@pytest.mark.parametrize("column", ["x", "g"])
def test_a_gap_that_means_does_not_apply_adds_no_noise(column):
    table = with_gaps(TABLE, column)
    part = 3 * TABLE.x - 1.8 * TABLE.z if column == "x" else TABLE.g.map(EFFECTS)
    table["y"] -= part * table[column].isna()
    model = lk.LinearRegression(formula="y ~ x + z + g").fit(table)
    assert_allclose(model.predict_dist(table[:10]).var(), 1, rtol=0.15)


@pytest.mark.parametrize(
    ("model", "slope"),
    [
        (lk.LogisticRegression(formula="yes ~ x + z + g"), 3),
        (lk.GLM("poisson", formula="count ~ x + z + g"), 0.75),
    ],
)
def test_gaps_in_training_do_not_flatten_the_slopes(model, slope):
    table = model.fit(with_gaps(TABLE, "x", 0.6)).summary().table
    truth = pd.Series({"x": 3, "z": -1, "g[c]": 7}) * slope / 3
    assert ((table.estimate[truth.index] - truth).abs() < 3 * table.std_error[truth.index]).all()


def test_the_names_of_classes_and_the_order_of_columns_change_nothing():
    table, rows = with_gaps(TABLE[:1500], "x"), with_gaps(with_gaps(NEW[:20], "x"), "g", 0.6)
    first = lk.LogisticRegression(formula="kind ~ x + z + g").fit(table)
    renamed = table.replace({"p": "s", "a": "d"})
    second = lk.LogisticRegression(formula="kind ~ g + z + x").fit(renamed)
    found = second.predict_proba(rows.replace({"a": "d"}))[:, [2, 0, 1]]
    assert_allclose(found, first.predict_proba(rows), atol=1e-6)


def test_a_saved_model_keeps_what_its_gaps_showed(tmp_path):
    table = with_gaps(TABLE[:1000], "x")
    model = lk.LinearRegression(formula="y ~ x + z + g").fit(table)
    lk.save(model, tmp_path / "model")
    found = lk.load(tmp_path / "model").predict_dist(table[:10]).var()
    assert_allclose(found, model.predict_dist(table[:10]).var(), rtol=1e-12)
    robust = model.summary("HC0", table).table.std_error
    assert_allclose(robust, model.summary().table.std_error, rtol=0.15)


@pytest.mark.parametrize(
    ("term", "prior"),
    [
        ("shop", "auto"),
        ("shop", "evidence"),
        ("(1 | shop)", "auto"),
        ("shop * x", "auto"),
        ("(1 + x | shop)", "auto"),
    ],
)
def test_a_new_level_is_as_uncertain_as_the_levels_are_varied(term, prior):
    rng, covered = np.random.default_rng(0), []
    for _ in range(30):
        shop, x = np.append(np.arange(300) % 15, np.arange(15, 415)), rng.normal(size=700)
        effects = rng.normal(0, [2, 1.5 * ("x" in term)], (415, 2))[shop]
        y = effects[:, 0] + (1 + effects[:, 1]) * x + rng.normal(size=700)
        table = pd.DataFrame({"shop": shop.astype(str), "x": x, "y": y})
        model = lk.LinearRegression(prior, formula=f"y ~ x + {term}").fit(table[:300])
        low, high = model.predict_dist(table[300:]).interval(0.9)
        covered.append(np.mean((low < y[300:]) & (y[300:] < high)))
    assert 0.88 < np.mean(covered) < 0.92


@pytest.mark.parametrize("term", ["shop", "(1 | shop)"])
def test_a_new_level_has_the_probabilities_of_the_levels_together(term):
    rng = np.random.default_rng(0)
    shop = np.arange(8000) % 80
    scores = rng.normal([2, 0, 0], 1.2, (80, 3))[shop] + rng.gumbel(size=(8000, 3))
    table = pd.DataFrame({"shop": shop.astype(str), "kind": scores.argmax(axis=1)})
    model = lk.LogisticRegression("evidence", f"kind ~ {term}").fit(table)
    shares = np.bincount(table.kind) / len(table)
    assert_allclose(model.predict_dist({"shop": ["new"]}).probs[0], shares, atol=0.025)
    assert model.predict_proba({"shop": ["new"]})[0, 0] > shares[0] + 0.05


def test_a_few_complete_rows_do_not_make_the_noise_look_slight():
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        X = rng.normal(size=(260, 6))
        y = X.sum(axis=1) + rng.normal(size=260)
        gaps = np.where(rng.random((60, 6)) < 0.25, np.nan, X[:60])
        low, high = lk.LinearRegression().fit(gaps, y[:60]).predict_dist(X[60:]).interval(0.9)
        covered.append(np.mean((low < y[60:]) & (y[60:] < high)))
    assert 0.86 < np.mean(covered) < 0.95
