import numpy as np
import pandas as pd
import pytest
from entries import make_table
from numpy.testing import assert_allclose
from r_cases import r_table
from scipy import special
from sklearn.exceptions import ConvergenceWarning

import likelier as lk
from likelier.outcomes.links import LINKS
from likelier.outcomes.outcome import Information
from likelier.outcomes.registry import as_outcome

TABLE = make_table(300)
X = TABLE[["a", "b", "g"]]
FAMILIES = ["gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", lk.Tweedie(1.4)]


def line(model):
    return np.r_[model.intercept_, model.coef_]


def column(values):
    return np.array(values, dtype=float)[:, None]


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_derivatives_match_differences(family, link):
    terms = as_outcome(family, link).derivatives
    y, eta = np.array([0.2, 0.5, 0.9]), LINKS[link].score(np.array([[0.6, 0.3, 0.7]]))
    here, up, down = (terms(y, eta + step, Information.OBSERVED) for step in (0, 1e-5, -1e-5))
    assert_allclose(here.first[0], (up.loss - down.loss) / 2e-5, rtol=1e-6)
    assert_allclose(here.second, (up.first - down.first) / 2e-5, rtol=1e-6, atol=1e-8)


def test_poisson_on_calendar_years():
    model = lk.GLM("poisson").fit(
        column(range(2015, 2025)), [10, 14, 15, 22, 27, 31, 44, 50, 66, 80]
    )
    found = [*line(model), model.intercept_se_, *model.coef_se_, model.log_likelihood_]
    assert_allclose(found, [-454.3196180, 0.2266387485, 41.90934250, 0.02073460217, -26.45044092])


def test_a_tiny_target_does_not_fake_convergence():
    y = np.array([1, 3, 2, 5, 4, 8, 7, 12, 11, 19]) * 1e-6
    assert_allclose(
        line(lk.GLM(link="log").fit(column(range(10)), y)), [-13.27299998, 0.2593574637]
    )


@pytest.mark.parametrize(("noise", "far"), [(1e-3, -1e5), (1.5, -1e3), (1.5, 300)])
def test_a_gamma_prediction_far_outside_the_rows_is_a_distribution(noise, far):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 1))
    y = np.exp(2 + 0.02 * x[:, 0] + noise * rng.normal(size=60))
    outcome = lk.GLM("gamma").fit(x, y).predict_dist([[far]])
    below = outcome.cdf([[0], [5], [1e6]]).ravel()
    assert 0 == below[0] <= below[1] <= below[2] <= 1
    assert outcome.log_prob(5.0) < 0


def test_the_inverse_link_stays_in_its_domain():
    model = lk.GLM("gamma", "inverse").fit(column(range(8)), [1, 1, 2, 1, 2, 3, 80, 5])
    assert_allclose(line(model), [0.3849089285, -0.05231931906])
    for predict in (model.predict, model.predict_dist):
        with pytest.raises(lk.DataError, match="No valid mean exists for row 1"):
            predict([[7], [8]])


def test_an_optimum_on_the_edge_is_not_called_converged():
    with pytest.warns(ConvergenceWarning, match="edge of the family's range"):
        model = lk.GLM("poisson", "identity").fit(column(range(6)), [0, 0, 0, 1, 4, 9])
    assert not model.converged_


def test_an_exposure_is_needed_again():
    x, exposure = column([0, 0, 1, 1]), [100, 300, 200, 50]
    model = lk.GLM("poisson").fit(x, [3, 9, 14, 6], exposure=exposure)
    assert_allclose(line(model), [-3.506557897, 0.9808292530])
    assert_allclose(model.predict(x, exposure=exposure), [3, 9, 16, 4])
    assert_allclose(model.predict(x, exposure=1), [0.03, 0.03, 0.08, 0.08])
    with pytest.raises(lk.DataError, match="exposure=1"):
        model.predict(x)
    by_offset = lk.GLM("poisson").fit(x, [3, 9, 14, 6], offset=np.log(exposure))
    assert_allclose(line(by_offset), line(model))


def test_the_binomial_family_is_logistic_regression():
    glm, logistic = (
        lk.GLM("binomial").fit(X, TABLE.binary),
        lk.LogisticRegression().fit(X, TABLE.binary),
    )
    assert_allclose(glm.predict_dist(X).mean(), logistic.predict_dist(X).probs[:, 1], atol=1e-6)
    assert_allclose(glm.aic_, logistic.aic_)


def test_trials_are_rows_written_out():
    grouped = (
        TABLE.groupby("g").binary.agg(yes=lambda b: (b == "yes").sum(), n="size").reset_index()
    )
    model = lk.GLM("binomial", "probit").fit(grouped, "yes", trials="n")
    rows = lk.GLM("binomial", "probit").fit(TABLE[["g"]], TABLE.binary)
    assert_allclose([model.coef_, model.coef_se_], [rows.coef_, rows.coef_se_], rtol=1e-6)
    assert_allclose(model.predict_dist(grouped, plug_in=True).mean(), grouped.yes)


class QuasiPoisson:
    def variance(self, mu):
        return mu

    def deviance(self, y, mu):
        return 2 * special.kl_div(y, mu)


def test_a_users_own_family(tmp_path):
    own, poisson = (lk.GLM(family).fit(X, TABLE["count"]) for family in (QuasiPoisson(), "poisson"))
    assert_allclose(own.coef_, poisson.coef_)
    assert_allclose(own.coef_se_, poisson.coef_se_ * np.sqrt(own.dispersion_), rtol=1e-6)
    with pytest.raises(TypeError, match="QuasiPoisson"):
        lk.save(own, tmp_path / "model.lk")


def test_overdispersion_is_named_only_where_it_is():
    assert "negative_binomial" in repr(lk.GLM("poisson").fit(X, TABLE["count"]).summary())
    calm = np.random.default_rng(0).binomial(10, 0.3, len(X))
    assert lk.GLM("poisson").fit(X, calm).notes_ == []
    assert lk.GLM("negative_binomial").fit(X, calm).theta_ == np.inf
    shares = np.random.default_rng(0).beta(2, 3, len(X))
    assert "overdispersed" in lk.GLM("binomial").fit(X, (40 * shares).round(), trials=40).notes_[0]


@pytest.mark.parametrize(
    ("family", "roles", "message"),
    [
        (
            "poisson",
            {"y": "signed"},
            "'signed' has -1 in row 2, but the poisson family needs values of 0 or more",
        ),
        ("gamma", {"y": "zero"}, "'zero' has 0 in row 1.*Tweedie"),
        ("binomial", {"y": "fine"}, "'fine' has 2 in row 1.*trials="),
        ("binomial", {"y": "fine", "trials": 3}, "'fine' has 4 in row 3.*trials"),
        ("poisson", {"y": "fine", "exposure": "zero"}, "'zero' has 0 in row 1.*must be positive"),
        ("poisson", {"y": "fine", "sample_weight": "signed"}, "'signed' has -1 in row 2.*weight"),
        ("poisson", {"y": "fine", "offset": [0, 0, np.nan, 0]}, "'offset' has no value in row 2"),
        ("poisson", {"y": [0, 0, 0, 0]}, "averages 0"),
    ],
)
def test_bad_input_names_the_column_row_and_remedy(family, roles, message):
    table = {"fine": [1, 2, 3, 4], "zero": [1, 0, 1, 2], "signed": [1, 0, -1, 2]}
    with pytest.raises(lk.DataError, match=message):
        lk.GLM(family).fit(table, **roles)


@pytest.mark.parametrize(
    ("data", "family", "formula", "exposure", "covered", "width", "loss"),
    [
        (
            ("MASS", "Insurance"),
            "poisson",
            "Claims ~ C(District) + Group + Age",
            "Holders",
            58,
            22.6,
            3.037,
        ),
        (
            ("COUNT", "fishing"),
            "negative_binomial",
            "totabund ~ meandepth + period",
            "sweptarea",
            130,
            531.0,
            5.992,
        ),
    ],
)
def test_held_out_intervals_for_counts(data, family, formula, exposure, covered, width, loss):
    table, scores = r_table(*data), []
    for _, new in table.groupby(table.index % 5):
        model = lk.GLM(family, formula=formula).fit(table.drop(new.index), exposure=exposure)
        outcome, y = model.predict_dist(new), new[formula.split()[0]]
        low, high = outcome.interval(0.9)
        scores.append(
            pd.DataFrame({0: y.between(low, high), 1: high - low, 2: -outcome.log_prob(y)})
        )
    assert_allclose(pd.concat(scores).mean(), [covered / len(table), width, loss], rtol=2e-3)


def test_an_exposure_and_an_offset_both_count():
    rng = np.random.default_rng(0)
    x, time, offset = rng.normal(size=(200, 1)), rng.uniform(1, 9, 200), rng.normal(size=200)
    y = rng.poisson(time * np.exp(offset + x[:, 0] / 2))
    both = lk.GLM("poisson").fit(x, y, exposure=time, offset=offset)
    joined = lk.GLM("poisson").fit(x, y, offset=offset + np.log(time))
    assert_allclose(both.intercept_, joined.intercept_)
    assert_allclose(
        both.predict(x, exposure=time, offset=offset), joined.predict(x, offset=offset) * time
    )
