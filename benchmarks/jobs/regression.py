import numpy as np
from harness import Race, added_memory, check, intelex, job
from sklearn import linear_model
from sklearn.metrics import mean_gamma_deviance, mean_poisson_deviance, mean_squared_error
from workloads import claims, regression

import likelier as lk


def glum(**options):
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(**options)


def least_squares_on(X, y):
    return Race(
        lambda: lk.LinearRegression().fit(X, y),
        {
            "intelex": lambda: intelex("linear_model", "LinearRegression")().fit(X, y),
            "scikit-learn (Ridge)": lambda: linear_model.Ridge(alpha=0).fit(X, y),
            "scikit-learn": lambda: linear_model.LinearRegression().fit(X, y),
        },
        lambda model: mean_squared_error(y, model.predict(X)),
    )


@job("Least squares", "1M × 50", 2)
def least_squares():
    return least_squares_on(*regression(1_000_000, 50))


@job("Least squares, more columns", "800k × 61", 2)
def more_columns():
    return least_squares_on(*regression(800_000, 61))


@job("Least squares, small", "200 × 5", 1)
def small():
    return least_squares_on(*regression(200, 5))


@job('Bayesian regression, `"evidence"`', "1M × 50", 20)
def evidence():
    X, y = regression(1_000_000, 50)
    return Race(
        lambda: lk.LinearRegression("evidence").fit(X, y),
        {"scikit-learn": lambda: linear_model.BayesianRidge().fit(X, y)},
        lambda model: mean_squared_error(y, model.predict(X)),
    )


@job("Lasso", "500k × 100", 2)
def lasso():
    X, y = regression(500_000, 100)
    alpha = 0.3
    prior = lk.LaplacePrior(1 / (alpha * len(y)), standardize=False)
    return Race(
        lambda: lk.LinearRegression(prior, noise=1).fit(X, y),
        {
            "scikit-learn (Gram)": lambda: linear_model.Lasso(alpha, precompute=True).fit(X, y),
            "scikit-learn (LARS)": lambda: linear_model.LassoLars(alpha).fit(X, y),
            "glum": lambda: glum(alpha=alpha, l1_ratio=1).fit(X, y),
        },
        lambda model: (
            mean_squared_error(y, model.predict(X)) / 2 + alpha * np.abs(model.coef_).sum()
        ),
    )


@job("Poisson with 300 levels", "1M × 18", 5)
def poisson():
    X, y, exposure = claims(1_000_000)
    offset = np.log(exposure)
    return Race(
        lambda: lk.GLM("poisson").fit(X, y, exposure=exposure),
        {"glum": lambda: glum(family="poisson", drop_first=True).fit(X, y, offset=offset)},
        lambda model: mean_poisson_deviance(y, model.predict(X, exposure=exposure)),
        peer_objective=lambda model: mean_poisson_deviance(y, model.predict(X, offset=offset)),
    )


@job("Gamma", "400k × 30", 2)
def gamma():
    X, score = regression(400_000, 30)
    y = np.random.default_rng(1).gamma(2, np.exp(0.1 * score) / 2)
    return Race(
        lambda: lk.GLM("gamma").fit(X, y),
        {
            "scikit-learn": lambda: linear_model.GammaRegressor(alpha=0).fit(X, y),
            "glum": lambda: glum(family="gamma", link="log").fit(X, y),
        },
        lambda model: mean_gamma_deviance(y, model.predict(X)),
    )


@check("Memory that least squares adds to a 1M × 50 array", " %", 25)
def memory():
    X, y = regression(1_000_000, 50)
    return 100 * added_memory(lambda: lk.LinearRegression().fit(X, y)) / X.nbytes
