"""The documents of mixtures."""

from likelier.arrays import Array
from likelier.groups.covariances import ALIASES, STRUCTURES
from likelier.mixtures.hidden_components import HiddenComponents
from likelier.mixtures.product_mixture import ProductMixture
from likelier.mixtures.regression_mixture import RegressionMixture
from likelier.mixtures.regressions import Regressions
from likelier.outcomes.family import Family
from likelier.store.document import Document, Plain
from likelier.store.saved_distributions import read_distributions, write_distributions
from likelier.store.saved_terms import placed, read_outcome, read_terms, write_outcome, write_terms

_COVARIANCE_TYPES = (*ALIASES, *STRUCTURES, "-")
"""The last is that of a mixture with no Gaussian columns."""

_SELECTION = {
    "n_components": int,
    "covariance_type": str,
    "log_likelihood": float,
    "n_parameters": int,
    "bic": float,
    "icl": float,
    "status": str,
    "chosen": bool,
}


def write_mixing(model: HiddenComponents, weights: Array) -> Plain:
    """What every mixture has, whatever its components: their weights, and the record of EM."""
    return {
        "weights": weights,
        "statistics": {
            "log_likelihood": model.log_likelihood_,
            "n_parameters": model.n_parameters_,
            "bic": model.bic_,
            "converged": model.converged_,
            "iterations": model.n_iter_,
            "selection": {name: model._selection[name] for name in _SELECTION},
            "history": {"objective": model._history["objective"], "bound": model._history["bound"]},
        },
    }


def read_mixing(model: HiddenComponents, document: Document) -> Array:
    """Sets the record of EM and the count of components, and returns their weights."""
    weights, statistics = document.array("weights", None), document.section("statistics")
    document.require(len(weights), "weights", "is empty")
    model.n_components_ = len(weights)
    model.log_likelihood_ = statistics.number("log_likelihood")
    model.n_parameters_ = statistics.integer("n_parameters")
    model.bic_ = statistics.number("bic")
    model.converged_ = statistics.flag("converged")
    model.n_iter_ = statistics.integer("iterations")
    model._selection = statistics.table("selection", _SELECTION)
    history = statistics.section("history")
    objective = history.array("objective", None)
    model._history = {"objective": objective, "bound": history.array("bound", len(objective))}
    return weights


def write_mixture(model: ProductMixture) -> Plain:
    return write_mixing(model, model.product_.weights) | {
        **write_distributions(model.product_, model.basis_),
        "covariance_type": model.covariance_type_,
        "covariance_layout": model._shape,
        "known_labels": model.known_labels_,
        "column_sds": model._sd,
    }


def read_mixture(model: ProductMixture, document: Document) -> None:
    model.weights_ = read_mixing(model, document)
    model.product_, model.basis_ = read_distributions(document, model.schema_, model.weights_)
    model.covariance_type_ = document.text("covariance_type", _COVARIANCE_TYPES)
    model._shape = document.text("covariance_layout", _COVARIANCE_TYPES)
    model.known_labels_ = list(document.levels("known_labels"))
    model._sd = document.array("column_sds", len(model.schema_.numeric))


write_gaussian_mixture, read_gaussian_mixture = write_mixture, read_mixture


def write_regression_mixture(model: RegressionMixture) -> Plain:
    return write_mixing(model, model.weights_) | {
        "terms": write_terms(model.terms_),
        "outcome": write_outcome(model.components_.family),
        "coefficients": model.components_.coef[:, model.terms_.columns],
        "intercepts": model.intercept_,
        "spreads": model.components_.spread,
    }


def read_regression_mixture(model: RegressionMixture, document: Document) -> None:
    weights, (terms, columns) = read_mixing(model, document), read_terms(document, model.schema_)
    if not isinstance(family := read_outcome(document, model.schema_), Family):
        raise ValueError("its outcome is not a family of a GLM")
    coef = placed(document.array("coefficients", len(weights), len(columns)), columns, terms.width)
    spreads = document.array("spreads", len(weights))
    model._adopt(terms, Regressions(family, weights, terms.with_averages(coef), spreads))
    model.intercept_ = document.array("intercepts", len(weights))
