"""The documents of the classifiers that work by Bayes' rule."""

from likelier.data.moments import GroupMoments
from likelier.generative.bayes_rule import GenerativeClassifier
from likelier.generative.gaussian_classifier import GaussianClassifier
from likelier.groups.covariances import ALIASES, STRUCTURES
from likelier.store.document import Document, Plain
from likelier.store.saved_columns import read_column_moments, write_column_moments
from likelier.store.saved_distributions import read_distributions, write_distributions

_SELECTION = {
    "covariance_type": str,
    "log_likelihood": float,
    "n_parameters": int,
    "bic": float,
    "shrunk": bool,
}


def write_naive_bayes(model: GenerativeClassifier) -> Plain:
    return {
        "class_priors": model.product_.weights,
        "class_weights": model.class_count_,
        **write_distributions(model.product_, model.basis_),
        "shrinkage": model.shrinkage_,
        "observed_weights": model._cells_seen,
    }


def read_naive_bayes(model: GenerativeClassifier, document: Document) -> None:
    k = len(model.schema_.classes or ())
    document.require(k, "columns", "has no classes")
    model.class_prior_ = document.array("class_priors", k)
    model.class_count_ = document.array("class_weights", k)
    model.product_, model.basis_ = read_distributions(document, model.schema_, model.class_prior_)
    model.shrinkage_ = document.array("shrinkage", k)
    model._cells_seen = document.array("observed_weights", k, len(model.basis_.kept))


def write_gaussian_classifier(model: GaussianClassifier) -> Plain:
    # A fit on rows with missing cells cannot be resumed, so its moments would be of no use.
    moments = None if model._spread.absent.any() else model._moments_so_far
    return write_naive_bayes(model) | {
        "covariance_type": model.covariance_type_,
        "statistics": {
            "log_likelihood": model.log_likelihood_,
            "n_parameters": model.n_parameters_,
            "bic": model.bic_,
            "converged": model.converged_,
            "iterations": model.n_iter_,
            "selection": {name: model._selection[name] for name in _SELECTION},
        },
        "resume": {
            "squared_weight": model._squared_weight,
            "covariance_type": model._fitted_type,
            "column_moments": write_column_moments(model._spread),
            "class_moments": moments and _write_class_moments(moments),
        },
    }


def read_gaussian_classifier(model: GaussianClassifier, document: Document) -> None:
    read_naive_bayes(model, document)
    document.require(len(model.basis_.kept), "distributions", "has no Gaussian columns")
    model.covariance_type_ = document.text("covariance_type", [*ALIASES, *STRUCTURES])

    statistics = document.section("statistics")
    model.log_likelihood_ = statistics.number("log_likelihood")
    model.n_parameters_ = statistics.integer("n_parameters")
    model.bic_ = statistics.number("bic")
    model.converged_ = statistics.flag("converged")
    model.n_iter_ = statistics.integer("iterations")
    model._selection = statistics.table("selection", _SELECTION)

    resume, k, p = document.section("resume"), len(model.class_count_), len(model.schema_.numeric)
    several = isinstance(resume.plain.get("covariance_type"), list)
    model._fitted_type = (
        resume.list_of("covariance_type", str) if several else resume.text("covariance_type")
    )
    model._squared_weight = resume.number("squared_weight")
    model._spread = read_column_moments(resume.section("column_moments"), p)
    model._moments_so_far = None
    if "class_moments" in resume:
        model._moments_so_far = _read_class_moments(resume.section("class_moments"), k, p)


def _write_class_moments(moments: GroupMoments) -> Plain:
    key = "sums_of_squares" if moments.scatter.ndim == 2 else "scatter_matrices"
    return {"weights": moments.weight, "means": moments.mean, key: moments.scatter}


def _read_class_moments(moments: Document, k: int, p: int) -> GroupMoments:
    if "sums_of_squares" in moments:
        scatter = moments.array("sums_of_squares", k, p)
    else:
        scatter = moments.array("scatter_matrices", {1, k}, p, p)
    return GroupMoments(moments.array("weights", k), moments.array("means", k, p), scatter)
