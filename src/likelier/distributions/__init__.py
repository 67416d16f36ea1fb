"""Distributions for direct use: exponential families, and their conjugate priors.

Names load on first use, so that a model which needs one module does not import them all.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "categorical": ("Categorical", "Multinomial"),
    "conjugate": (
        "MultivariateNormalMean",
        "NormalInverseGamma",
        "NormalInverseWishart",
        "NormalMean",
    ),
    "conjugate_counts": ("Beta", "Dirichlet", "GammaExponential", "GammaPoisson"),
    "continuous": ("Exponential", "Gamma", "Lomax", "Normal", "StudentT"),
    "counts": ("Bernoulli", "BetaBinomial", "Binomial", "NegativeBinomial", "Poisson"),
    "multivariate": ("MultivariateNormal", "MultivariateStudentT"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
