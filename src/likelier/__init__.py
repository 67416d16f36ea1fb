"""From a table, to probabilities, to the decision that costs least.

Names load on first use, so that importing the package loads no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from likelier import distributions as distributions
    from likelier.auto.auto_classifier import AutoClassifier as AutoClassifier
    from likelier.auto.auto_regressor import AutoRegressor as AutoRegressor
    from likelier.data.reading import read as read
    from likelier.decision.comparison import compare as compare
    from likelier.decision.loss import AsymmetricLoss as AsymmetricLoss
    from likelier.decision.policy import Policy as Policy
    from likelier.decision.rule import decide as decide
    from likelier.decision.scorer import cost_scorer as cost_scorer
    from likelier.errors import DataError as DataError
    from likelier.errors import DataWarning as DataWarning
    from likelier.errors import SeparationError as SeparationError
    from likelier.errors import SeparationWarning as SeparationWarning
    from likelier.generative.gaussian_classifier import GaussianClassifier as GaussianClassifier
    from likelier.generative.naive_bayes import NaiveBayes as NaiveBayes
    from likelier.kmeans.kmeans import KMeans as KMeans
    from likelier.linear.glm import GLM as GLM
    from likelier.linear.logistic import LogisticRegression as LogisticRegression
    from likelier.linear.ordinal_regression import OrdinalRegression as OrdinalRegression
    from likelier.linear.priors import ElasticNetPrior as ElasticNetPrior
    from likelier.linear.priors import LaplacePrior as LaplacePrior
    from likelier.linear.priors import NormalPrior as NormalPrior
    from likelier.linear.regression import LinearRegression as LinearRegression
    from likelier.margins.linear_classifier import LinearClassifier as LinearClassifier
    from likelier.margins.perceptron import Perceptron as Perceptron
    from likelier.mixtures.auto_mixture import AutoMixture as AutoMixture
    from likelier.mixtures.gaussian_mixture import GaussianMixture as GaussianMixture
    from likelier.mixtures.mixture import Mixture as Mixture
    from likelier.mixtures.own_em import em as em
    from likelier.mixtures.regression_mixture import RegressionMixture as RegressionMixture
    from likelier.outcomes.tweedie import Tweedie as Tweedie
    from likelier.reporting import plot as plot
    from likelier.reporting.report import report as report
    from likelier.settings import config as config
    from likelier.store.archive import load as load
    from likelier.store.archive import save as save

_HOMES = {
    "AsymmetricLoss": "decision.loss",
    "AutoClassifier": "auto.auto_classifier",
    "AutoRegressor": "auto.auto_regressor",
    "AutoMixture": "mixtures.auto_mixture",
    "DataError": "errors",
    "DataWarning": "errors",
    "ElasticNetPrior": "linear.priors",
    "GLM": "linear.glm",
    "GaussianClassifier": "generative.gaussian_classifier",
    "GaussianMixture": "mixtures.gaussian_mixture",
    "KMeans": "kmeans.kmeans",
    "LaplacePrior": "linear.priors",
    "LinearClassifier": "margins.linear_classifier",
    "LinearRegression": "linear.regression",
    "LogisticRegression": "linear.logistic",
    "Mixture": "mixtures.mixture",
    "NaiveBayes": "generative.naive_bayes",
    "NormalPrior": "linear.priors",
    "OrdinalRegression": "linear.ordinal_regression",
    "Perceptron": "margins.perceptron",
    "Policy": "decision.policy",
    "RegressionMixture": "mixtures.regression_mixture",
    "SeparationError": "errors",
    "SeparationWarning": "errors",
    "Tweedie": "outcomes.tweedie",
    "compare": "decision.comparison",
    "config": "settings",
    "cost_scorer": "decision.scorer",
    "decide": "decision.rule",
    "em": "mixtures.own_em",
    "load": "store.archive",
    "read": "data.reading",
    "report": "reporting.report",
    "save": "store.archive",
}
_MODULES = {"distributions": "distributions", "plot": "reporting.plot"}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        value = getattr(import_module(f"likelier.{_HOMES[name]}"), name)
    elif name in _MODULES:
        value = import_module(f"likelier.{_MODULES[name]}")
    elif name == "__version__":
        value = import_module("importlib.metadata").version("likelier")
    else:
        raise AttributeError(f"module 'likelier' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return __all__
