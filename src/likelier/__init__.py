"""From a table, to probabilities, to the decision that costs least.

Names load on first use, so that importing the package loads no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from likelier.distributions.families import Tweedie as Tweedie
    from likelier.distributions.priors import ElasticNetPrior as ElasticNetPrior
    from likelier.distributions.priors import LaplacePrior as LaplacePrior
    from likelier.distributions.priors import NormalPrior as NormalPrior
    from likelier.errors import DataError as DataError
    from likelier.errors import DataWarning as DataWarning
    from likelier.errors import SeparationError as SeparationError
    from likelier.errors import SeparationWarning as SeparationWarning
    from likelier.models.glm import GLM as GLM
    from likelier.models.logistic import LogisticRegression as LogisticRegression
    from likelier.models.regression import LinearRegression as LinearRegression
    from likelier.settings import config as config
    from likelier.store.archive import load as load
    from likelier.store.archive import save as save

_HOMES = {
    "AsymmetricLoss": "decision.loss",
    "Policy": "decision.policy",
    "cost_scorer": "decision.scorer",
    "decide": "decision.rule",
    "DataError": "errors",
    "DataWarning": "errors",
    "ElasticNetPrior": "distributions.priors",
    "GLM": "models.glm",
    "LaplacePrior": "distributions.priors",
    "LinearRegression": "models.regression",
    "LogisticRegression": "models.logistic",
    "NormalPrior": "distributions.priors",
    "SeparationError": "errors",
    "SeparationWarning": "errors",
    "Tweedie": "distributions.families",
    "config": "settings",
    "read": "data.reading",
    "GaussianClassifier": "models.gaussian_classifier",
    "NaiveBayes": "models.naive_bayes",
    "GaussianMixture": "models.gaussian_mixture",
    "Mixture": "models.mixture",
    "RegressionMixture": "models.regression_mixture",
    "em": "models.own_em",
    "KMeans": "models.kmeans",
    "Perceptron": "models.perceptron",
    "LinearClassifier": "models.linear_classifier",
    "load": "store.archive",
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
