import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from entries import make_table
from numpy.testing import assert_allclose
from r_cases import r_table

import likelier as lk

NIST = Path(__file__).parents[2] / "shared" / "reference" / "nist"
SETS = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{k}" for k in "12345"),
]


def line(model):
    return np.r_[model.intercept_, model.coef_]


def errors(model):
    return np.r_[model.intercept_se_, model.coef_se_]


@pytest.mark.skipif(not NIST.exists(), reason="NIST's reference sets are not beside the project")
@pytest.mark.parametrize("name", SETS)
def test_nist(name):
    truth = json.loads((NIST / "certified.json").read_text())[name]
    table = pd.read_csv(NIST / f"{name}.csv", dtype=str).map(float)
    X = table[truth["columns"]].to_numpy(float)
    X = np.hstack([X**power for power in range(1, (truth["degree"] or 1) + 1)])
    model = lk.LinearRegression(fit_intercept=truth["intercept"]).fit(X, table[truth["response"]])
    first = int(not truth["intercept"])
    assert_allclose(
        line(model)[first:], truth["coefficients"], rtol=1e-7 if name == "Filip" else 1e-11
    )
    assert_allclose(
        errors(model)[first:], truth["std_errors"], rtol=1e-6, atol=1e-9 * (name[-1] in "12")
    )


def exact_solution(Z, y):
    rows = [[*map(Fraction, z), Fraction(t)] for z, t in zip(Z.tolist(), y.tolist())]
    k = Z.shape[1]
    system = [[sum(r[a] * r[b] for r in rows) for b in range(k + 1)] for a in range(k)]
    for a in range(k):
        system[a] = [value / system[a][a] for value in system[a]]
        for b in set(range(k)) - {a}:
            system[b] = [v - system[b][a] * u for v, u in zip(system[b], system[a])]
    return [float(row[-1]) for row in system]


@pytest.mark.parametrize("copies", [1, 4000])
def test_an_ill_conditioned_polynomial_is_solved_to_the_last_digits(copies):
    x = np.linspace(3, 9, 40)
    Z, y = np.vander(x, 9, increasing=True), np.random.default_rng(0).normal(size=40)
    model = lk.LinearRegression().fit(np.tile(Z[:, 1:], (copies, 1)), np.tile(y, copies))
    assert_allclose(line(model), exact_solution(Z, y), rtol=1e-12)


def test_columns_in_very_different_units():
    rng = np.random.default_rng(1)
    Z = rng.normal(size=(50, 2))
    model = lk.LinearRegression().fit(Z * [1e9, 1e-7], 1 + Z @ [2, 3] + rng.normal(size=50))
    assert_allclose(line(model), [0.8942332549, 2.010951140e-9, 29292701.56])
    assert_allclose(errors(model), [0.1366574149, 1.575326964e-10, 1646541.801])


def test_unix_timestamps():
    model = lk.LinearRegression().fit(
        1.7e9 + 60 * np.arange(8)[:, None], [3, 5, 4, 8, 9, 9, 13, 14]
    )
    assert_allclose([*line(model), *model.coef_se_], [-44861108.53, 19 / 720, 0.002891202777])


@pytest.mark.parametrize("complement", [True, False])
@pytest.mark.parametrize("model", [lk.LinearRegression(), lk.GLM("gaussian", "identity")], ids=repr)
def test_collinear_columns_are_named_and_change_nothing(model, complement):
    a, b = np.arange(8.0), np.array([1, 0, 0, 1, 1, 0, 1, 0.0])
    X = np.c_[a, b, 1 - b if complement else b]
    with pytest.warns(lk.DataWarning, match="'x2', being exactly collinear with .*'x1'"):
        model.fit(X, [2, 1, 4, 6, 7, 5, 10, 8])
    assert_allclose(model.predict(X), 0.2304216867 + 1.138554217 * a + 2.319277108 * b)
    assert_allclose([model.df_residual_, model.coef_se_[0]], [5, 0.1380293884])
    assert model.summary().table.loc["x2"].isna().all()


@pytest.mark.parametrize(
    ("model", "target"), [(lk.LinearRegression(), "real"), (lk.GLM("poisson"), "count")]
)
def test_nearly_collinear_is_not_collinear(model, target):
    table = make_table(200)
    expected = model.fit(table[["a", "b"]], table[target]).predict_dist(table).var()
    close = pd.DataFrame({"a": table.a, "b": table.a + 1e-9 * table.b})
    assert_allclose(model.fit(close, table[target]).predict_dist(close).var(), expected, rtol=1e-5)


def test_a_weak_lasso_on_more_terms_than_rows_is_exact():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 120)), rng.normal(size=30)
    model = lk.LinearRegression(lk.LaplacePrior(100, standardize=False), noise=1).fit(X, y)
    pull, used = (y - model.predict(X)) @ X, model.coef_ != 0
    assert_allclose(pull[used], 0.01 * np.sign(model.coef_[used]))
    assert used.sum() < 30 and np.abs(pull[~used]).max() < 0.01


def test_a_constant_column_is_named():
    with pytest.warns(lk.DataWarning, match="'c': it never varies"):
        model = lk.LinearRegression().fit({"c": [0.1] * 4, "x": [1, 2, 3, 4]}, [2, 4, 6, 8])
    assert_allclose(line(model), [0, 0, 2], atol=1e-14)


def test_weights_count_in_the_degrees_of_freedom():
    x, y = np.array([[0, 1, 2, 3, 4, 1e6]]).T, [1, 3, 2, 6, 7, -50]
    model = lk.LinearRegression().fit(x, y, [2, 1, 3, 1, 2, 0])
    assert_allclose([*line(model), *errors(model)], [4 / 9, 1.5, 0.6804138174, 0.2777777778])
    assert model.df_residual_ == 7
    assert_allclose(model.summary().facts["ML_noise_variance_(RSS/n)"], model.deviance_ / 9)


@pytest.mark.filterwarnings("ignore::likelier.DataWarning")
@pytest.mark.parametrize(
    "prior", ["auto", "evidence", lk.NormalPrior(0.2), lk.LaplacePrior(0.05)], ids=repr
)
@pytest.mark.parametrize(
    "formula", ["real ~ a + b + g", "real ~ g * a + g * binary", "real ~ g + c - 1"]
)
def test_batches_equal_one_fit_though_the_baseline_arrives_last(prior, formula):
    table = make_table(200).sort_values("g", ascending=False)
    table["a"] += 1e4
    whole, stepwise = (lk.LinearRegression(prior, formula=formula) for _ in range(2))
    whole.fit(table)
    for start, stop in [(0, 2), (2, 60), (60, 61), (61, 200)]:
        stepwise.partial_fit(table[start:stop])
    assert stepwise.n_rows_ == 200
    # A search for variances stops within 1e-5 of their errors, even on its way to zero.
    slack = 1e-4 * (prior == "evidence")
    tables = stepwise.summary().table, whole.summary().table
    pd.testing.assert_frame_equal(*tables, rtol=1e-6 + slack, atol=1e-8 + slack)
    variances = stepwise.predict_dist(table).var(), whole.predict_dist(table).var()
    assert_allclose(*variances, rtol=1e-7 + slack)


def test_batches_refuse_what_needs_all_the_rows():
    table = make_table(50)
    with pytest.raises(lk.DataError, match="knots"):
        lk.LinearRegression(formula="real ~ bs(a, df=5)").partial_fit(table)
    model = lk.LinearRegression(formula="real ~ a").fit(table)
    with pytest.raises(lk.DataError, match="'a' has missing numbers"):
        model.partial_fit(table.assign(a=table.a.mask(table.index == 3)))
    assert model.n_rows_ == 50


def test_predicting_each_assay_run_from_those_before():
    runs = [run for _, run in r_table("datasets", "DNase").groupby("Run")]
    model, scores = lk.LinearRegression(formula="density ~ poly(log(conc), 3)"), []
    for seen, new in zip(runs, runs[1:]):  # noqa: RUF007
        outcome = model.partial_fit(seen).predict_dist(new)
        low, high = outcome.interval(0.9)
        scores.append([new.density.between(low, high), high - low, -outcome.log_prob(new.density)])
    assert_allclose(np.mean(scores, axis=(0, 2)), [145 / 160, 0.208, -1.307], atol=1e-3)
