import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import likelier as lk

D = lk.distributions
NOISE = np.array([[2.0, 0.6], [0.6, 1.0]])
REAL, VECTOR = D.Normal(3, 2), D.MultivariateNormal([3, -2], NOISE)

# Each prior, the distribution of its data, and that distribution given drawn parameters.
CASES = [
    (D.NormalMean(1, 0.7, 2), REAL, lambda mean: D.Normal(mean, 2)),
    (D.NormalInverseGamma(1, 2, 5, 4), REAL, lambda d: D.Normal(d.mean, d.variance**0.5)),
    (D.Beta(2, 3), D.Bernoulli(0.7), D.Bernoulli),
    (D.Dirichlet([1, 2, 3]), D.Categorical([0.5, 0.3, 0.2]), D.Categorical),
    (D.GammaPoisson(3, 2), D.Poisson(2), D.Poisson),
    (D.GammaExponential(5, 2), D.Exponential(3), D.Exponential),
    (D.MultivariateNormalMean([1, 0], [[1, -0.3], [-0.3, 2]], NOISE), VECTOR, None),
    (D.NormalInverseWishart([1, 0], 2, 9, 6 * NOISE), VECTOR, None),
]


def every(cases):
    ids = [type(case[0]).__name__ for case in cases]
    return pytest.mark.parametrize(("prior", "truth", "given"), cases, ids=ids)


@every(CASES)
def test_the_evidence_is_the_product_of_one_step_predictions(prior, truth, given):
    y, w = truth.sample(12, 0), np.random.default_rng(0).integers(3, size=12)
    belief, total = prior, 0.0
    for value in y.repeat(w, axis=0):
        total += belief.predictive().log_prob(value)
        belief = belief.update(value)
    assert_allclose(prior.log_evidence(y, w), total)
    assert_allclose(prior.update(y, w).predictive().log_prob(y), belief.predictive().log_prob(y))


@every(CASES)
def test_no_rows_change_nothing(prior, truth, given):
    y = truth.sample(3, 0)
    assert_allclose(prior.update(y[:0]).predictive().log_prob(y), prior.predictive().log_prob(y))
    assert_allclose(prior.log_evidence(y, np.zeros(3)), 0, atol=1e-12)


@every(CASES[:6])
def test_the_predictive_averages_the_likelihood_over_draws(prior, truth, given):
    likelihood = given(prior.sample(200_000, 1))
    for value in truth.sample(3, 1):
        average = np.exp(likelihood.log_prob(value)).mean()
        assert_allclose(np.exp(prior.predictive().log_prob(value)), average, rtol=0.03)


@every(CASES)
def test_the_predictive_meets_maximum_likelihood_as_rows_arrive(prior, truth, given):
    y, gaps = truth.sample(20_000, 2), []
    for n in (20, 20_000):
        best = type(truth).fit(y[:n]).mean()
        gaps.append(np.abs(prior.update(y[:n]).predictive().mean() - best).max())
    assert gaps[1] < min(gaps[0] / 50, 2e-3)


def test_a_normal_mean_blends_the_prior_with_the_sample():
    x, (loc, scale, noise) = np.array([2.0, 5, 3, 6]), (1.0, 0.7, 2.0)
    posterior = D.NormalMean(loc, scale, noise).update(x)
    share = 4 * scale**2 / (4 * scale**2 + noise**2)
    variance = 1 / (1 / scale**2 + 4 / noise**2)
    assert_allclose([posterior.loc, posterior.scale**2], [share * 4 + (1 - share) * loc, variance])
    assert_allclose(posterior.predictive().var(), noise**2 + variance)


def test_a_mean_vector_blends_by_precision():
    prior, X = CASES[6][0], VECTOR.sample(5, 3)
    before, noise = np.linalg.inv(prior.covariance), np.linalg.inv(NOISE)
    covariance = np.linalg.inv(before + 5 * noise)
    posterior = prior.update(X)
    assert_allclose(posterior.loc, covariance @ (before @ prior.loc + noise @ X.sum(axis=0)))
    assert_allclose(posterior.predictive().covariance, NOISE + covariance)
    assert_allclose(np.cov(posterior.sample(50_000, 0).T), covariance, rtol=0.1)


def test_a_vague_prior_gives_the_sample_mean_its_usual_error():
    X = VECTOR.sample(50, 4)
    posterior = D.MultivariateNormalMean([0, 0], 1e18, NOISE).update(X)
    assert_allclose(posterior.loc, X.mean(axis=0))
    assert_allclose(posterior.covariance, NOISE / 50)


def test_draws_of_a_mean_and_covariance_have_the_textbook_moments():
    prior = CASES[7][0]
    draws = prior.sample(50_000, 5)
    assert_allclose(draws.variance.mean(axis=0), NOISE, rtol=0.03)
    assert_allclose(np.cov(draws.mean.T), NOISE / 2, rtol=0.06)
    assert_allclose(prior.predictive().var(), np.diag(NOISE) * 1.5)


def test_evidence_with_trials_exposure_and_counts_is_the_integral():
    k, n = np.array([2, 0, 5]), np.array([4, 3, 9])
    chance = integrate.quad(
        lambda p: stats.binom.pmf(k, n, p).prod() * stats.beta.pdf(p, 2, 3), 0, 1
    )
    assert_allclose(D.Beta(2, 3).log_evidence(k, trials=n), np.log(chance[0]))
    assert_allclose(D.Dirichlet([2, 3]).log_evidence(np.c_[k, n - k]), np.log(chance[0]))
    gamma = stats.gamma(3, scale=0.5)
    rate = integrate.quad(lambda r: stats.poisson.pmf(k, n * r).prod() * gamma.pdf(r), 0, 20)
    assert_allclose(D.GammaPoisson(3, 2).log_evidence(k, exposure=n), np.log(rate[0]))
