"""The families for real amounts, further scores, and what a fit says against its family."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from r_cases import cases, r_table, table_of
from scipy import integrate, optimize, special, stats
from simulated import WORLDS, gamma, negative_binomial, poisson, tweedie, with_zeros

import likelier as lk
from likelier.distributions.counts import QuasiPoisson
from likelier.outcomes.outcome import Information, Likelihood, output_pairs
from likelier.outcomes.registry import as_outcome
from likelier.outcomes.softmax import ClassOutcome


def joint(family, link=None, zeros=False):
    outcome = as_outcome(family, link)
    return outcome.with_zeros() if zeros else outcome.with_dispersion()


def drawn(outcome, rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 1))
    return x, outcome(rng, 1 + 0.5 * x[:, 0])


@pytest.mark.parametrize(
    "given",
    [
        ("gaussian",),
        ("gamma", "inverse", True),
        ("inverse_gaussian", None, True),
        ("lognormal", None, True),
        ("negative_binomial",),
        ("negative_binomial", "sqrt", True),
        ("poisson", None, True),
        ("student_t",),
        ("student_t", "log"),
        (lk.Tweedie(1.3),),
    ],
    ids=str,
)
def test_derivatives_are_those_of_the_density_where_every_score_varies(given):
    outcome, rng = joint(*given), np.random.default_rng(0)
    eta = rng.uniform(-4, 0.5, (outcome.outputs, 60))
    eta[0], eta[-1] = rng.uniform(0.5, 2, 60), rng.uniform(-3, 1, 60)
    y = outcome.distribution(eta, 1.0).sample(1, 0)[0].astype(float)
    found = outcome.derivatives(y, eta, Information.OBSERVED)
    assert_allclose(found.loss, -outcome.distribution(eta, 1.0).log_prob(y), atol=1e-9)
    up, down = (
        [outcome.derivatives(y, eta + h, Information.NONE) for h in steps[:, :, None]]
        for steps in (1e-5 * np.eye(len(eta)), -1e-5 * np.eye(len(eta)))
    )
    assert_allclose(found.first, [(a.loss - b.loss) / 2e-5 for a, b in zip(up, down)], 1e-6, 1e-7)
    second = [(up[j].first[k] - down[j].first[k]) / 2e-5 for j, k in zip(*output_pairs(len(eta)))]
    assert_allclose(found.second, second, 1e-5, 1e-6)


@pytest.mark.parametrize("case", cases("outcomes", "scale", "zero_inflated"))
def test_further_formulas_match_glmmtmb(case):
    table, expected = table_of(case), case["expected"]
    formulas = {"dispersion": case.get("scale_formula"), "zeros": case.get("zero_formula")}
    model = lk.GLM(case["family"], formula=case["formula"], **formulas).fit(table)
    summary = model.summary()
    if formulas["zeros"]:
        further = summary.zeros_table, "zero_coef", "zero_se", 1
    else:
        # The file has the log of an sd, or of theta.
        factor = 2 if case["family"] == "gaussian" else -1
        further = summary.dispersion_table, "scale_coef", "scale_se", factor
    for found, coef, se, factor in (summary.table, "coef", "se", 1), further:
        errors = abs(factor) * pd.Series(expected[se])
        assert ((found.estimate - factor * pd.Series(expected[coef])).abs() < 1e-4 * errors).all()
        assert_allclose(found.std_error[errors.index], errors, rtol=1e-4)
    assert_allclose(model.log_likelihood_, expected["log_likelihood"], atol=1e-5, rtol=0)
    assert_allclose(model.predict(table[:5]), expected["fitted"], rtol=1e-5)
    if "theta" in expected:
        assert_allclose(model.theta_, expected["theta"], rtol=1e-5)


@pytest.mark.parametrize("case", cases("outcomes", "student_t"))
def test_student_t_matches_glmmtmb(case):
    model, expected = lk.GLM("student_t", formula=case["formula"]), case["expected"]
    table = model.fit(table_of(case)).summary().table
    assert_allclose(table.estimate, list(expected["coef"].values()), rtol=1e-6)
    assert_allclose(table.std_error, list(expected["se"].values()), rtol=1e-5)
    found = model.scale_, model.df_, model.df_se_ / model.df_, model.log_likelihood_
    assert_allclose(
        found, [expected[k] for k in ("scale", "df", "log_df_se", "log_likelihood")], 1e-6
    )


def test_lognormal_is_least_squares_on_logs_with_a_mean_in_the_targets_units():
    x, y = drawn(lambda rng, eta: rng.lognormal(eta, 0.8))
    w = np.random.default_rng(1).uniform(0.8, 1.2, len(y))
    model = lk.GLM("lognormal").fit(x, y, precision_weight=w)
    logs = lk.LinearRegression().fit(x, np.log(y), precision_weight=w)
    assert_allclose(model.summary().table, logs.summary().table, rtol=1e-7)
    assert_allclose(model.log_likelihood_, logs.log_likelihood_ - np.log(y).sum())
    assert_allclose(model.predict(x), np.exp(logs.predict(x) + logs.dispersion_ / 2))


@pytest.mark.parametrize(("mean", "dispersion"), [(5, 3), (5, 1), (5, 0.9), (2, 0.5), (3.5, 0.08)])
def test_a_quasi_poisson_count_has_its_mean_and_variance(mean, dispersion):
    count, k = QuasiPoisson(mean, dispersion), np.arange(200)
    p = np.exp(count.log_prob(k))
    assert_allclose([p.sum(), p @ k, p @ (k - mean) ** 2], [1, mean, mean * dispersion], 1e-5)
    assert_allclose(
        [count.cdf(k[:9]), np.full(9, count.var())], [p.cumsum()[:9], [mean * dispersion] * 9], 1e-5
    )
    assert_allclose(count.sample(50_000, 0).var(), mean * dispersion, rtol=0.05)


def test_tweedies_power_maximises_the_likelihood_of_a_sum_of_gammas():
    x, y = drawn(tweedie, 300)
    model, n = lk.GLM(lk.Tweedie()).fit(x, y), np.arange(1, 60)[:, None]

    def loss(b):
        mu, phi, p = np.exp(b[0] + b[1] * x[:, 0]), np.exp(b[2]), b[3]
        count, scale = mu ** (2 - p) / (phi * (2 - p)), phi * (p - 1) * mu ** (p - 1)
        amounts = stats.gamma.logpdf(y + (y == 0), n * (2 - p) / (p - 1), scale=scale)
        positive = special.logsumexp(stats.poisson.logpmf(n, count) + amounts, axis=0)
        return -np.where(y > 0, positive, -count).sum()

    best = optimize.minimize(
        loss, [1, 0.5, 0.4, 1.4], bounds=[(0, 2)] * 3 + [(1.2, 1.7)], tol=1e-13
    )
    assert_allclose([model.intercept_, *model.coef_, model.power_], best.x[[0, 1, 3]], rtol=1e-4)
    assert_allclose([model.log_likelihood_, model.aic_], [-best.fun, 2 * best.fun + 8])
    together = lk.GLM(lk.Tweedie(), dispersion="~ 1").fit(x, y)
    assert_allclose([together.power_, np.log(together.dispersion_)], best.x[[3, 2]], rtol=1e-4)


def test_the_chance_of_no_claim_comes_from_the_likelihood():
    rng = np.random.default_rng(1)
    table = {"y": (rng.random(5000) < 0.1) * rng.lognormal(5, 1.5, 5000)}
    outcome = lk.GLM(lk.Tweedie(1.5), formula="y ~ 1").fit(table).predict_dist(table)
    assert_allclose(outcome.cdf(0), np.mean(table["y"] == 0), atol=0.015)


def test_a_precision_divides_the_dispersion_of_a_hurdles_amounts():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=400), rng.integers(1, 9, 400)
    y = rng.gamma(2 * w, np.exp(x) / (2 * w)) * (rng.random(400) < 0.7)

    def loss(b):
        shape, mu = w / np.exp(b[2]), np.exp(b[0] + b[1] * x)
        return -stats.gamma.logpdf(y, shape, scale=mu / shape)[y > 0].sum()

    best = optimize.minimize(loss, [0, 1, 0]).x
    model = lk.GLM("gamma", zeros="~ 1").fit({"x": x}, y, precision_weight=w)
    assert_allclose([model.intercept_, *model.coef_, np.log(model.dispersion_)], best, atol=1e-5)
    assert_allclose(model.zero_probability_, np.mean(y == 0))
    assert_allclose(model.predict({"x": [0]}), np.exp(best[0]) * np.mean(y > 0), rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "simpler", "name", "limit"),
    [
        (lk.GLM("student_t"), lk.GLM(dispersion="~ 1"), "df_", np.inf),
        (lk.GLM("poisson", zeros="~ 1"), lk.GLM("poisson"), "zero_probability_", 0),
        (lk.GLM("negative_binomial", zeros="~ 1"), lk.GLM("poisson"), "theta_", np.inf),
    ],
)
def test_a_boundary_is_the_simpler_model(model, simpler, name, limit):
    x, y = drawn(lambda rng, eta: np.rint(np.exp(eta) / 4 + rng.uniform(1, 5, len(eta))), 300)
    model, simpler = model.fit(x, y), simpler.fit(x, y)
    assert model.converged_
    assert_allclose(getattr(model, name), limit, atol=1e-8)
    for each in "coef_", "coef_se_", "log_likelihood_":
        assert_allclose(getattr(model, each), getattr(simpler, each), rtol=1e-6)
    ours, theirs = model.predict_dist(x[:5]), simpler.predict_dist(x[:5])
    assert_allclose(ours.cdf(4), theirs.cdf(4), atol=0.005)
    assert_allclose(ours.mean_interval(), theirs.mean_interval(), rtol=0.01)


@pytest.mark.parametrize(("family", "outcome"), [("poisson", poisson), ("gamma", gamma)])
def test_a_level_with_only_zeros_is_held_finite(family, outcome):
    x, y = drawn(with_zeros(outcome), 200)
    table = pd.DataFrame({"x": x[:, 0], "g": ["a"] * 190 + ["b"] * 10})
    with pytest.warns(lk.SeparationWarning, match=r"for 'g\[b\]':"):
        model = lk.GLM(family, zeros="~ 1").fit(table, y * (table.g == "a"))
    assert model.converged_ and np.abs(model.coef_).max() < 10


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lk.GLM("poisson", dispersion="~ 1"), "negative_binomial"),
        (lk.GLM(zeros="~ 1"), "takes no `zeros`"),
        (lk.GLM("lognormal", "identity"), "only the log link"),
    ],
)
def test_a_family_refuses_what_it_lacks(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*drawn(gamma, 20))


@pytest.mark.parametrize("name", WORLDS)
def test_a_saved_or_pickled_model_gives_the_same_distribution(name, tmp_path):
    world = WORLDS[name]
    X, y = world.table(np.random.default_rng(0), 200)
    lk.save(model := world.fit(X, y), tmp_path / "model.lk")
    before = pickle.loads(pickle.dumps(model.predict_dist(X[:4], **world.roles)))
    after = (loaded := lk.load(tmp_path / "model.lk")).predict_dist(X[:4], **world.roles)
    assert str(loaded.summary()) == str(model.summary())
    assert_allclose(loaded.predict(X), model.predict(X), rtol=0)
    assert_allclose(after.log_prob(y[:4]), before.log_prob(y[:4]), rtol=0)
    draws = after.sample(4000, 0)
    assert_allclose(draws, before.sample(4000, 0), rtol=0)
    assert_allclose((draws <= y[:4]).mean(axis=0), after.cdf(y[:4]), atol=0.03)


@pytest.mark.parametrize("name", ["linear", "poisson", "gamma", "gamma-hurdle", "student"])
def test_the_mean_of_a_drawn_table_lies_in_the_mean_interval(name):
    world, new = WORLDS[name], {"a": np.ones(4000), "b": np.ones(4000)}
    outcome = world.fit(*world.table(np.random.default_rng(0), 100)).predict_dist(new)
    means, (low, high) = outcome.sample(400, 0).mean(axis=1), outcome.mean_interval(0.8)
    assert 0.72 < np.mean((low[0] < means) & (means < high[0])) < 0.86


def test_the_mean_interval_of_least_squares_is_the_textbooks():
    y = np.array([1.0, 4, 2, 8, 5])
    outcome = lk.LinearRegression(formula="y ~ 1").fit({"y": y}).predict_dist({"y": [0]})
    assert_allclose(np.ravel(outcome.mean_interval(0.9)), stats.t.interval(0.9, 4, 4, stats.sem(y)))


@pytest.mark.parametrize("model", [lk.LogisticRegression(), lk.OrdinalRegression()])
def test_drawn_classes_share_their_coefficients(model):
    model.set_params(formula="y ~ 1").fit({"y": [0] * 30 + [1] * 40 + [2] * 30})
    shares = (model.predict_dist({"y": np.zeros(3000)}).sample(200, 0) == 0).mean(axis=1)
    assert_allclose(shares.std(), np.sqrt(0.3 * 0.7 / 100), rtol=0.2)


def test_draws_are_of_the_table_as_it_was_predicted():
    x, y = drawn(poisson, 100)
    table = pd.DataFrame({"x": x[:, 0], "t": 1.0})
    outcome = lk.GLM("poisson").fit(table, y, exposure="t").predict_dist(table)
    before = outcome.sample(2, 0)
    table["x"] += 5
    assert_allclose(outcome.sample(2, 0), before)


@pytest.mark.parametrize("exposure", [1e4, 1e7])
@pytest.mark.filterwarnings("ignore:.*far above its greatest training value")
def test_counts_far_from_the_training_exposure(exposure):
    model = lk.GLM("poisson", formula="y ~ 1").fit({"y": [25], "t": [25]}, exposure="t")
    outcome, y = model.predict_dist({"t": [exposure]}), 1.3 * exposure
    z, width = np.log(1.3), 12 / np.sqrt(y)

    def integral(given):
        def both(u):
            return given(y, exposure * np.exp(u)) * stats.norm.pdf(u, 0, 0.2)

        return integrate.quad(both, z - width, z + width)[0]

    assert_allclose(outcome.log_prob(y), np.log(integral(stats.poisson.pmf)), atol=1e-5)
    below = stats.norm.cdf(z - width, 0, 0.2) + integral(stats.poisson.cdf)
    assert_allclose(outcome.cdf(y), below, atol=1e-6)


@pytest.mark.parametrize("name", ["poisson", "binomial", "tweedie", "student", "poisson-zeros"])
def test_the_intervals_of_many_rows_are_those_of_few(name):
    world, rng = WORLDS[name], np.random.default_rng(0)
    model, X = world.fit(*world.table(rng, 3000)), world.table(rng, 25_000)[0]
    many = np.array(model.predict_dist(X, **world.roles).interval())
    order = np.argsort(many[1])
    at = np.r_[:1000, order[:100], order[-100:]]
    few = model.predict_dist(X.iloc[at], **world.roles).interval()
    assert_allclose(many[:, at], few, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
def test_the_gap_in_evidence_between_priors_ignores_the_targets_units(family):
    x, y = drawn(gamma, 100)

    def gap(y):
        flat, normal = (lk.GLM(family, prior=p).fit(x, y) for p in ("auto", "evidence"))
        return flat.log_evidence_ - normal.log_evidence_

    assert_allclose(gap(1000 * y), gap(y), atol=1e-4)
    assert abs(gap(y)) < 3


@pytest.mark.parametrize(
    ("model", "outcome", "message"),
    [
        (lk.GLM("poisson"), negative_binomial, 'overdispersed.*"negative_binomial"'),
        (lk.GLM("poisson"), with_zeros(poisson), 'too many zeros.*zeros="~ 1"'),
        (lk.LinearRegression(), gamma, "spread grows.*dispersion="),
        (lk.LinearRegression(), WORLDS["student"].outcome, 'heavy tails.*"student_t"'),
        (lk.GLM("gamma"), lambda rng, eta: rng.normal(np.exp(eta + 4), 2), "spread shrinks"),
    ],
)
def test_a_family_that_plainly_fails_says_so(model, outcome, message, tmp_path):
    x, y = drawn(outcome, 5000)
    lk.save(model.fit(x, y), tmp_path / "model.lk")
    with warnings.catch_warnings(record=True, action="always") as raised:
        lk.load(tmp_path / "model.lk").predict_dist(x[:2])
    said = pd.Series([str(each.message) for each in raised], dtype=str)
    assert said.str.contains(message).any() and said.str.contains("too narrow").all()
    assert model.summary().notes == said.tolist()


def test_rare_events_and_exact_fits_raise_no_alarm():
    for seed in range(30):
        x, y = drawn(lambda rng, eta: rng.poisson(np.exp(2 * eta - 7)), 1500, seed)
        assert lk.GLM("poisson").fit(x, y).notes_ == []
    assert lk.LinearRegression().fit(x, 3 * x[:, 0] + 0.1).notes_ == []


def test_prices_of_diamonds_need_more_than_least_squares():
    diamonds = r_table("ggplot2", "diamonds")
    assert "spread grows" in lk.LinearRegression(formula="price ~ carat").fit(diamonds).notes_[0]
    assert not lk.GLM("lognormal", formula="price ~ log(carat)").fit(diamonds).notes_


@pytest.mark.parametrize("seed", range(4))
def test_student_t_does_not_collapse_onto_a_few_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 8))
    model = lk.GLM("student_t").fit(X, X[:, 0] + rng.standard_t(4, 30))
    assert model.converged_ and model.df_ >= 1 and model.scale_ > 0.1


def test_a_far_tail_of_billions_of_trials_is_zero():
    assert lk.distributions.Binomial(2_090_231_435, 1.0000000004697826e-06).cdf(38) < 1e-300
    assert QuasiPoisson(2090.2314359819534, np.array([1.059, 0.5])).cdf(38).max() < 1e-300


@pytest.mark.parametrize(("classes", "rows"), [(4, 1), (4, 200), (10, 50)])
@pytest.mark.parametrize("spread", [1.0, 30.0, 1000.0])
def test_many_classes_average_their_derivatives_as_node_by_node(classes, rows, spread):
    rng = np.random.default_rng(0)
    outcome, y = ClassOutcome(np.full(classes, 1 / classes)), rng.integers(classes, size=rows)
    scores, weights = rng.normal(0, spread, (classes - 1, 16, rows)), rng.dirichlet(np.ones(16))
    found = outcome.mean_derivatives(y, scores, weights)
    for part, expected in zip(found, Likelihood.mean_derivatives(outcome, y, scores, weights)):
        assert_allclose(part, expected, rtol=1e-12, atol=1e-14)
    assert (found.second[np.equal(*output_pairs(classes - 1))] >= 0).all()
