"""Merging equal rows changes nothing but the time that a fit takes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likelier as lk
from likelier.linear import repeats

ROWS = 40_000


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, g = rng.integers(6, size=ROWS), rng.integers(4, size=ROWS)
    score, days = 0.2 * x - 0.3 * g, rng.integers(1, 3, ROWS)
    return pd.DataFrame({"x": x, "g": np.array(list("abcd"))[g], "days": days}).assign(
        hit=1 * (rng.logistic(size=ROWS) < score),
        count=rng.poisson(days * np.exp(score) * rng.gamma(2, 0.5, ROWS)),
        holed=np.where(rng.random(ROWS) < 0.2, np.nan, x),
        rare=np.where(np.arange(ROWS) == ROWS - 1, "last", "other"),
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "roles"),
    [
        (lk.LogisticRegression(formula="hit ~ x + g + rare"), {}),
        (lk.LogisticRegression(formula="hit ~ holed + g"), {"sample_weight": "days"}),
        (lk.LogisticRegression(formula="g ~ x"), {}),
        (lk.OrdinalRegression(formula="x ~ hit"), {}),
        (lk.GLM("poisson", formula="count ~ x + g"), {"exposure": "days"}),
        (lk.GLM("quasi_poisson", formula="count ~ x + g"), {"precision_weight": "days"}),
        (lk.GLM("binomial", formula="hit ~ x"), {"trials": "days"}),
    ],
    ids=lambda value: getattr(value, "formula", ""),
)
def test_the_fit_is_that_of_every_row(table, model, roles, monkeypatch):
    def fitted():
        model.fit(table, **roles)
        figures = model.coef_, model.coef_se_, model.deviance_, model.dispersion_, model.bic_
        return np.concatenate(figures, axis=None), model.notes_, model.n_rows_

    joined, found = repeats._joined, []
    monkeypatch.setattr(repeats, "_joined", lambda parts: found.append(joined(parts)) or found[-1])
    merged = fitted()
    assert 0 < len(found[0].design) < ROWS / 20 and found[0].counts.sum() == ROWS
    monkeypatch.setattr(repeats, "_LEAST_ROWS", ROWS + 1)
    whole = fitted()
    # Each search stops within its own tolerance, and takes its errors from its last Hessian.
    assert_allclose(merged[0], whole[0], rtol=1e-4, atol=1e-8)
    assert merged[1:] == whole[1:]


def test_rows_that_differ_only_in_a_later_block_are_left_as_they_are(table, monkeypatch):
    model = lk.LogisticRegression(formula="hit ~ x")
    table = table.assign(x=table["x"] + np.maximum(np.arange(ROWS) - 35_000, 0) / ROWS)
    merged = model.fit(table).coef_
    monkeypatch.setattr(repeats, "_MOST_DISTINCT", 100)
    assert_allclose(model.fit(table).coef_, merged, rtol=1e-6)
