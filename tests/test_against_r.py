import numpy as np
import pytest
from numpy.testing import assert_allclose
from r_cases import cases, table_of

import likelier as lk


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-6, atol=1e-12)


def by_term(column, expected):
    assert sorted(column.index) == sorted(expected)
    close(column[list(expected)], list(expected.values()))


def roles_of(case):
    roles = {role: case[role] for role in ("exposure", "trials") if role in case}
    if "weights" in case:
        precise = case["weights_kind"] == "precision"
        roles["precision_weight" if precise else "sample_weight"] = case["weights"]
    return roles


def fit(model, case):
    model.set_params(formula=case["formula"], categorical=case["categorical"])
    return model.fit(table_of(case), **roles_of(case))


def check_inference(model, case):
    expected, table = case["expected"], model.summary().table
    assert model.converged_ and model.n_rows_ == case["n"]
    by_term(table.estimate, expected["coefficients"])
    by_term(table.std_error, expected["std_errors"])
    close(model.coef_.ravel(), [expected["coefficients"][name] for name in model.term_names_])
    close(model.coef_se_.ravel(), [expected["std_errors"][name] for name in model.term_names_])
    if "p_values" in expected:
        # A far tail magnifies the error of its statistic.
        by_term(np.log(table.p_value), {k: np.log(p) for k, p in expected["p_values"].items()})
    for kind in ("HC0", "HC3"):
        if robust := expected.get(f"std_errors_{kind.lower()}"):
            by_term(model.summary(errors=kind, data=table_of(case)).table.std_error, robust)
    for name in (
        "deviance",
        "dispersion",
        "log_likelihood",
        "aic",
        "bic",
        "df_residual",
        "r_squared",
    ):
        if expected.get(name) is not None:
            close(getattr(model, f"{name}_"), expected[name])


@pytest.mark.parametrize("case", cases("linear_models", "lm"))
def test_lm(case):
    model, first = fit(lk.LinearRegression(), case), table_of(case)[:5]
    check_inference(model, case)
    close(model.predict(first), case["expected"]["fitted"])
    interval = np.transpose(model.predict_dist(first).interval(0.95))
    close(interval, case["expected"]["prediction_interval_95"])


@pytest.mark.parametrize("case", cases("linear_models", "glm", "negbin"))
def test_glm(case):
    family = case.get("family", "negative_binomial")
    family = lk.Tweedie(case["variance_power"]) if family == "tweedie" else family
    model = fit(lk.GLM(family, case["link"]), case)
    check_inference(model, case)
    close(model.predict(table_of(case)[:5]), case["expected"]["fitted"])
    if case["kind"] == "negbin":
        close(model.theta_, case["expected"]["theta"])
        # R reports the information one iteration before the end.
        assert_allclose(model.theta_se_, case["expected"]["theta_std_error"], rtol=1e-4)


@pytest.mark.parametrize(
    "case", [case for case in cases("linear_models", "glm") if case.id == "logit_birthwt"]
)
def test_logistic_regression(case):
    model = fit(lk.LogisticRegression(), case)
    check_inference(model, case)
    close(model.predict_proba(table_of(case)[:5])[:, 1], case["expected"]["fitted"])


@pytest.mark.parametrize("case", cases("linear_models", "firth"))
@pytest.mark.parametrize("model", [lk.LogisticRegression(), lk.GLM("binomial")], ids=repr)
def test_firth(case, model):
    check_inference(fit(model.set_params(prior="jeffreys"), case), case)


@pytest.mark.parametrize("case", cases("linear_models", "multinom"))
def test_multinomial(case):
    model, expected = fit(lk.LogisticRegression(), case), case["expected"]
    assert list(model.classes_) == expected["classes"]
    for k, name in enumerate(expected["classes"][1:], start=1):
        table = model.summary().table.loc[name]
        by_term(table.estimate, expected["coefficients"][name])
        by_term(table.std_error, expected["std_errors"][name])
        close(np.r_[model.intercept_[k], model.coef_[k]], table.estimate)
    close([model.deviance_, model.aic_], [expected["deviance"], expected["aic"]])
    close(model.predict_proba(table_of(case)[:5]), expected["probabilities"])


@pytest.mark.parametrize("case", cases("linear_models", "ridge", "lasso"))
def test_ridge_and_lasso(case):
    strength = case["n"] * case["penalty"]
    if case["kind"] == "ridge":
        prior = lk.NormalPrior(2 / np.sqrt(strength), standardize=False)
    else:
        prior = lk.LaplacePrior(4 / strength, standardize=False)
    model, expected = fit(lk.LinearRegression(prior, noise=2), case), case["expected"]
    by_term(model.summary().table.estimate, expected["coefficients"])
    assert list(model.coef_ == 0) == [expected["coefficients"][t] == 0 for t in model.term_names_]
    close(model.predict(table_of(case)[:5]), expected["fitted"])
