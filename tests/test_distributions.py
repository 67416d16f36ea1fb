"""The public distributions, against SciPy and against the laws of exponential families."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import likelier as lk

D = lk.distributions
COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])
PROBS = [0.2, 0.5, 0.3]

SCALARS = [
    (D.Normal(1.5, 0.8), stats.norm(1.5, 0.8)),
    (D.Bernoulli(0.3), stats.bernoulli(0.3)),
    (D.Binomial(7, 0.3), stats.binom(7, 0.3)),
    (D.Poisson(3.5), stats.poisson(3.5)),
    (D.Exponential(2.0), stats.expon(scale=0.5)),
    (D.Gamma(3.0, 2.0), stats.gamma(3, scale=0.5)),
    (D.StudentT(9, 1, 2), stats.t(9, 1, 2)),
    (D.NegativeBinomial(4, 2), stats.nbinom(2, 1 / 3)),
    (D.Beta(2, 5), stats.beta(2, 5)),
    (D.BetaBinomial(9, 2, 5), stats.betabinom(9, 2, 5)),
    (D.Lomax(9, 2), stats.lomax(9, scale=2)),
]
FAMILIES = [
    *(ours for ours, _ in SCALARS[:6]),
    D.Categorical(PROBS, ["a", "b", "c"]),
    D.Multinomial(6, PROBS),
    D.MultivariateNormal([1, -1], COVARIANCE),
]
every_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda d: type(d).__name__)


def fixed(family):
    """The arguments that are given, and never estimated."""
    return {"trials": family.trials} if isinstance(family, D.Binomial | D.Multinomial) else {}


def fit(family, y, w=None):
    return type(family).fit(y, w, **(fixed(family) if isinstance(family, D.Binomial) else {}))


def statistics(family, y):
    return family.sufficient_statistics(y).reshape(len(y), -1)


def gradient(function, at, step=1e-4):
    steps = step * np.eye(len(at))
    return np.array([(function(at + h) - function(at - h)) / (2 * step) for h in steps])


def partition_of(family):
    shape = np.shape(family.natural_parameters)
    return lambda eta: family.log_partition(eta.reshape(shape))


@pytest.mark.parametrize(("ours", "theirs"), SCALARS, ids=lambda d: type(d).__name__)
def test_agrees_with_scipy(ours, theirs):
    y = np.array([-1, 0, 1, 2, 5, 12]) if ours.discrete else np.array([-1, 0.1, 0.7, 3])
    assert_allclose(ours.log_prob(y), theirs.logpmf(y) if ours.discrete else theirs.logpdf(y))
    assert_allclose(ours.cdf(y), theirs.cdf(y))
    assert_allclose(ours.quantile([0.05, 0.5, 0.99]), theirs.ppf([0.05, 0.5, 0.99]))
    assert_allclose([ours.mean(), ours.var()], theirs.stats())
    draws = ours.sample(40_000, 0)
    assert_allclose([draws.mean(), draws.var()], theirs.stats(), rtol=0.07)


def test_distributions_of_vectors_agree_with_scipy():
    Y = np.random.default_rng(0).normal(size=(5, 2))
    normal = D.MultivariateNormal([1, -1], COVARIANCE)
    assert_allclose(normal.log_prob(Y), stats.multivariate_normal([1, -1], COVARIANCE).logpdf(Y))
    t = D.MultivariateStudentT(7, [1, -1], COVARIANCE)
    assert_allclose(t.log_prob(Y), stats.multivariate_t([1, -1], COVARIANCE, 7).logpdf(Y))
    assert_allclose(np.cov(t.sample(100_000, 0).T), COVARIANCE * 7 / 5, rtol=0.05)
    counts = [[1, 2, 3], [6, 0, 0], [1, 1, 1]]
    assert_allclose(
        D.Multinomial(6, PROBS).log_prob(counts), stats.multinomial(6, PROBS).logpmf(counts)
    )
    assert_allclose(
        D.Dirichlet([2, 3, 4]).log_prob(PROBS), stats.dirichlet([2, 3, 4]).logpdf(PROBS)
    )


@every_family
def test_the_density_has_the_exponential_form(family):
    y, eta = family.sample(20, 0), family.natural_parameters
    form = statistics(family, y) @ np.ravel(eta) - family.log_partition(eta)
    assert_allclose(family.log_base_measure(y) + form, family.log_prob(y))
    again = type(family).from_natural(eta, **fixed(family))
    assert_allclose([again.mean(), again.var()], [family.mean(), family.var()])


@every_family
def test_derivatives_of_the_log_partition_are_the_mean_and_variance(family):
    a, eta = partition_of(family), np.ravel(family.natural_parameters)
    first, second = gradient(a, eta), gradient(lambda at: gradient(a, at), eta)
    size = np.size(family.mean())
    y_itself = [1] if isinstance(family, D.Gamma) else np.arange(size)
    assert_allclose(first[y_itself], np.ravel(family.mean()), rtol=1e-5)
    assert_allclose(np.diag(second)[y_itself], np.ravel(family.var()), rtol=1e-5)
    T = statistics(family, family.sample(200_000, 1))
    assert_allclose(first, T.mean(axis=0), atol=0.03)
    assert_allclose(second, np.atleast_2d(np.cov(T.T)), rtol=0.06, atol=0.03)


@every_family
def test_the_fit_matches_the_weighted_statistics(family):
    y, w = family.sample(60, 2), np.random.default_rng(2).integers(4, size=60)
    fitted = fit(family, y, w)
    expected = statistics(family, y.repeat(w, axis=0)).mean(axis=0)
    found = gradient(partition_of(fitted), np.ravel(fitted.natural_parameters), 1e-6)
    assert_allclose(found, expected, rtol=1e-6)


def test_the_normal_fit_is_the_mean_and_the_variance_with_divisor_n():
    X = np.random.default_rng(3).normal(size=(30, 2)) @ COVARIANCE + 1.7e9
    near = X - 1.7e9
    assert_allclose(D.MultivariateNormal.fit(X).covariance, np.cov(near.T, bias=True))
    X[4, 1] = near[4, 1] = np.nan
    fitted = D.Normal.fit(pd.DataFrame(X))
    assert_allclose(fitted.mean() - 1.7e9, np.nanmean(near, axis=0), atol=1e-6)
    assert_allclose(fitted.var(), np.nanvar(near, axis=0))


@pytest.mark.parametrize("concentration", [0.02, 1, 300, 1e7])
def test_the_gamma_fit_agrees_with_scipy(concentration):
    y = np.random.default_rng(4).gamma(concentration, size=200)
    a, _, scale = stats.gamma.fit(y, floc=0)
    fitted = D.Gamma.fit(y)
    assert_allclose([fitted.concentration, fitted.rate], [a, 1 / scale], rtol=1e-6)


def test_missing_labels_and_weightless_rows_are_absent():
    fitted = D.Categorical.fit(["b", None, "a", "b", "z"], [1, 5, 2, 1, 0])
    assert_array_equal(fitted.classes, ["a", "b"])
    assert_allclose(fitted.probs, [0.5, 0.5])
    assert D.Poisson.fit([2, -np.inf, np.nan, 4], [1, 0, 1, 1]).rate == 3


def test_certain_outcomes_have_a_log_probability_of_zero():
    assert_array_equal(D.Bernoulli([0, 1]).log_prob([0, 1]), [0, 0])
    assert D.Multinomial(2, [0, 1]).log_prob([0, 2]) == 0
    assert D.Categorical([0, 1]).log_prob(0) == -np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: D.Poisson.fit([1, -2]), "-2 in row 1, but a count cannot be negative"),
        (lambda: D.Binomial.fit([1, 9], trials=5), "9 in row 1, but successes cannot outnumber"),
        (lambda: D.Gamma.fit([[1, 2], [3, 0]]), "0 in row 1, column 1"),
        (lambda: D.Normal.fit([0.1] * 3), "Every value is the same"),
        (lambda: D.Normal.fit([1, np.inf]), "inf in row 1"),
        (lambda: D.Normal.fit([]), "nothing to fit"),
        (lambda: D.Normal.fit(["a"]), "Give numbers"),
        (lambda: D.Normal.fit([1, 2], [1, -1]), "sample_weight has -1 in row 1"),
        (lambda: D.MultivariateNormal.fit([[1, 2], [2, 4], [4, 8]]), "Column 1 .* follows exactly"),
        (lambda: D.MultivariateNormal.fit([[1, 2], [2, np.nan]]), "row 1, column 1.*GaussianMix"),
    ],
)
def test_bad_data_is_named(call, message):
    with pytest.raises(lk.DataError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: D.Normal(0, -1), "scale"),
        (lambda: D.Binomial(3, 1.5), "between 0 and 1"),
        (lambda: D.Categorical([0.5, 0.6]), "sum to 1"),
        (lambda: D.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: D.MultivariateNormal([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: D.Beta(0, 1), "a must be above zero"),
    ],
)
def test_bad_parameters_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
