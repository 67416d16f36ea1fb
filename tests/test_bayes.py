"""Posteriors, evidence and predictive distributions, against closed forms and simulation."""

import numpy as np
import pytest
from entries import make_table
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import likelier as lk

TABLE = make_table(40)
X, Y = TABLE[["a", "b", "c"]].to_numpy(), TABLE.real.to_numpy()


def test_a_normal_prior_with_known_noise_has_the_textbook_posterior():
    prior = lk.NormalPrior(0.3, standardize=False)
    model = lk.LinearRegression(prior, noise=1.5, fit_intercept=False).fit(X, Y)
    S = np.linalg.inv(X.T @ X / 1.5**2 + np.eye(3) / 0.3**2)
    assert_allclose(model.posterior_.covariance, S)
    assert_allclose(model.posterior_.mean, S @ X.T @ Y / 1.5**2)
    assert_allclose(model.predict_dist(X).var(), 1.5**2 + np.einsum("ij,jk,ik->i", X, S, X))
    marginal = stats.multivariate_normal(cov=0.3**2 * X @ X.T + 1.5**2 * np.eye(len(X)))
    assert_allclose(model.log_evidence_, marginal.logpdf(Y))


def test_predictive_variance_grows_with_distance_and_shrinks_with_rows():
    model, far = lk.LinearRegression(noise=1), X.mean(axis=0) + np.outer([0, 5, 50], [1, 1, 1])
    before = model.partial_fit(X[:20], Y[:20]).predict_dist(far).var()
    after = model.partial_fit(X[20:], Y[20:]).predict_dist(far).var()
    assert (np.diff(before) > 0).all() and (after > 1).all() and (after < before).all()


def test_evidence_is_the_product_of_predictions():
    prior = lk.NormalPrior(0.5, standardize=False)
    earlier, later = (lk.LinearRegression(prior).fit(X[:n], Y[:n]) for n in (39, 40))
    step = earlier.predict_dist(X[39:]).log_prob(Y[39:])
    assert_allclose(later.log_evidence_ - earlier.log_evidence_, step)


@pytest.mark.parametrize(
    ("model", "y", "tolerance"),
    [
        (lk.LinearRegression(), Y, 1e-9),
        (lk.LinearRegression(noise=2), Y, 1e-9),
        (lk.GLM("poisson"), TABLE["count"], 0.01),
        (lk.LogisticRegression(), TABLE.classes, 0.05),
    ],
)
def test_the_evidence_prior_is_the_best_normal_prior(model, y, tolerance):
    def evidence(log_scale):
        return model.set_params(prior=lk.NormalPrior(np.exp(log_scale))).fit(X, y).log_evidence_

    best = -optimize.minimize_scalar(lambda s: -evidence(s), bounds=(-6, 3)).fun
    assert_allclose(
        model.set_params(prior="evidence").fit(X, y).log_evidence_, best, atol=tolerance
    )
    assert model.converged_


@pytest.mark.parametrize("prior", ["evidence", lk.NormalPrior(), lk.LaplacePrior()], ids=repr)
@pytest.mark.parametrize("unit", [1e6, 1e-6])
def test_priors_carry_no_hidden_units(prior, unit):
    rng = np.random.default_rng(11)
    x = rng.normal(size=(30, 1))
    y = 2 * x[:, 0] + rng.normal(size=30)
    plain = lk.LinearRegression(prior).fit(x, y).predict_dist([[1]])
    scaled = lk.LinearRegression(prior).fit(x * 1e3 + 50, y * unit).predict_dist([[1050]])
    assert_allclose([plain.mean(), np.sqrt(plain.var())], [[1.9], [0.9]], atol=0.12)
    assert_allclose([scaled.mean() / unit, scaled.var() / unit**2], [plain.mean(), plain.var()])


def test_exact_draws_follow_students_t():
    model = lk.LinearRegression().fit(X[:9], Y[:9])
    draws = model.posterior_.sample(5000, random_state=0)[:, 1]
    assert stats.kstest((draws - model.coef_[0]) / model.coef_se_[0], stats.t(5).cdf).pvalue > 0.01


@pytest.mark.parametrize("kind", [lk.NormalPrior, lk.LaplacePrior])
def test_mcmc_matches_numerical_integration(kind):
    table = {"x": np.arange(6.0) - 2.5, "y": np.array([0, 0, 1, 0, 1, 1])}
    model = lk.LogisticRegression(kind(2, standardize=False)).fit(table, "y")
    a, b = np.meshgrid(np.linspace(-10, 10, 301), np.linspace(-5, 14, 301))
    margins = (a[..., None] + b[..., None] * table["x"]) * (2 * table["y"] - 1)
    density = np.exp(
        special.log_expit(margins).sum(-1) - (b**2 / 8 if kind is lk.NormalPrior else abs(b) / 2)
    )
    mean = np.average(b, weights=density)
    slopes = model.posterior_.sample(4000, data=table, random_state=0)[:, 1]
    expected = [mean, np.sqrt(np.average((b - mean) ** 2, weights=density))]
    assert_allclose([slopes.mean(), slopes.std()], expected, rtol=0.06)
    assert mean > 1.2 * model.coef_[0, 0]


def simulate(family, rows, rng):
    X = rng.normal(size=(rows, 4))
    mu = np.exp(0.5 + X @ [0.3, -0.2, 0.1, 0])
    draw = {
        "gaussian": lambda: rng.normal(np.log(mu), 0.7),
        "gamma": lambda: rng.gamma(3, mu / 3),
        "inverse_gaussian": lambda: rng.wald(mu, 8),
        "tweedie": lambda: rng.gamma(rng.poisson(4 * np.sqrt(mu)), np.sqrt(mu) / 4),
        "poisson": lambda: rng.poisson(mu),
        "negative_binomial": lambda: rng.negative_binomial(2, 2 / (2 + mu)),
        "binomial": lambda: rng.binomial(6, mu / (1 + mu)),
    }
    return X, draw[family]()


def fitted_and_tested(family, rows, new_rows, rng):
    roles = {"trials": 6} if family == "binomial" else {}
    model = lk.GLM(lk.Tweedie(1.5) if family == "tweedie" else family)
    model.fit(*simulate(family, rows, rng), **roles)
    X, y = simulate(family, new_rows, rng)
    return model.predict_dist(X, **roles), model.predict_dist(X, plug_in=True, **roles), y


def coverage(outcome, y):
    # An atom's share of the interval, which for a continuous outcome is 0 or 1.
    below, through = outcome.cdf(np.nextafter(y, -np.inf)), outcome.cdf(y) + 1e-12
    return np.mean((np.clip(through, 0.05, 0.95) - np.clip(below, 0.05, 0.95)) / (through - below))


CONTINUOUS = ["gaussian", "gamma", "inverse_gaussian", "tweedie"]
DISCRETE = ["poisson", "negative_binomial", "binomial"]


@pytest.mark.parametrize("family", CONTINUOUS)
def test_ninety_percent_intervals_cover_ninety_percent(family):
    outcome, _, y = fitted_and_tested(family, 20_000, 5000, np.random.default_rng(0))
    low, high = outcome.interval(0.9)
    assert_allclose(np.mean((low <= y) & (y <= high)), 0.9, atol=0.013)


@pytest.mark.parametrize("family", DISCRETE)
def test_the_randomised_transform_of_counts_is_uniform(family):
    rng = np.random.default_rng(0)
    outcome, _, y = fitted_and_tested(family, 20_000, 5000, rng)
    transform = outcome.cdf(y - 1) + rng.random(len(y)) * np.exp(outcome.log_prob(y))
    assert stats.kstest(transform, "uniform").pvalue > 0.01


@pytest.mark.parametrize("family", CONTINUOUS + DISCRETE)
def test_thirty_rows_cover_better_than_the_plug_in(family):
    rng = np.random.default_rng(0)
    runs = [
        fitted_and_tested(family, 30, 50, rng) for _ in range(300 if family == "gaussian" else 40)
    ]
    mixed, plug_in = np.mean([[coverage(a, y), coverage(b, y)] for a, b, y in runs], axis=0)
    assert abs(mixed - 0.9) < (0.008 if family == "gaussian" else abs(plug_in - 0.9))


@pytest.mark.parametrize("family", CONTINUOUS + DISCRETE)
def test_a_predictives_methods_agree_with_each_other(family):
    outcome = fitted_and_tested(family, 25, 3, np.random.default_rng(3))[0]
    draws, q = outcome.sample(100_000, random_state=0), np.array([[0.1], [0.5], [0.99]])
    assert_allclose(
        [outcome.mean(), outcome.var()], [draws.mean(0), draws.var(0)], rtol=0.05, atol=0.01
    )
    points = outcome.quantile(q)
    assert_allclose(outcome.cdf(points), (draws <= points[:, None]).mean(axis=1), atol=0.006)
    assert (outcome.cdf(points) >= q - 1e-9).all() and (outcome.cdf(points - 1e-6) < q).all()
    if family in DISCRETE:
        mass = np.exp(outcome.log_prob(np.arange(4)[:, None])).sum(axis=0)
    else:
        grid = np.linspace(1, 3, 201)[:, None]
        mass = outcome.cdf(1) + integrate.simpson(np.exp(outcome.log_prob(grid)), dx=0.01, axis=0)
    assert_allclose(mass, outcome.cdf(3), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*far above its greatest training value")
def test_large_counts_with_an_uncertain_rate_stay_smooth():
    model = lk.GLM("poisson", formula="y ~ 1").fit({"y": [100], "t": [1]}, exposure="t")
    outcome = model.predict_dist({"t": [1000]})
    expected = 1e5 * np.exp(stats.norm.ppf([0.05, 0.95]) * np.sqrt(0.01 + 1e-5))
    assert_allclose(np.ravel(outcome.interval(0.9)), expected, rtol=2e-4)
