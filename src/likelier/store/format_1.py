"""The migration from format 1, which was a graph of tagged objects, to a document of format 2.

It works on plain data and knows none of the package's classes. Every name in it is one that
release 0.1 wrote or that format 2 declares, so no later change to the code calls for one here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.store.document import MAX_LENGTH, Plain
from likelier.store.format_1_linear import (
    Record,
    column_moments,
    glm,
    imputer,
    linear_regression,
    listed,
    planes,
    regressions,
)

MAX_UNFOLDED = 2**26
"""Values in a model, with a shared one counted each time, as the migration visits them."""
MAX_NESTED = 256
"""Models and priors in a file, counted likewise. A policy over a GLM has at most seven."""

_SEARCH = "n_init tol max_iter missing categorical random_state"
_TERMS = "formula fit_intercept missing categorical max_iter"
_PUBLIC = {
    "GaussianClassifier": (
        "gaussian_classifier",
        "covariance_type priors shrinkage missing categorical tol max_iter",
    ),
    "NaiveBayes": ("naive_bayes", "distributions priors smoothing missing categorical"),
    "GaussianMixture": (
        "gaussian_mixture",
        f"n_components covariance_type criterion means_init weights_init precisions_init {_SEARCH}",
    ),
    "Mixture": ("mixture", f"n_components distributions covariance_type criterion {_SEARCH}"),
    "KMeans": ("k_means", f"n_clusters metric init {_SEARCH}"),
    "Policy": ("policy", "model loss base_rate capacity abstain prices prefit"),
    "LinearRegression": ("linear_regression", f"prior noise tol {_TERMS}"),
    "GLM": ("glm", f"family link prior tol {_TERMS}"),
    "LogisticRegression": ("logistic_regression", f"prior tol {_TERMS}"),
    "LinearClassifier": ("linear_classifier", f"loss C standardize n_init tol {_TERMS}"),
    "Perceptron": ("perceptron", f"method shuffle standardize random_state {_TERMS}"),
    "RegressionMixture": (
        "regression_mixture",
        f"n_components family link criterion formula fit_intercept {_SEARCH}",
    ),
    "NormalPrior": ("normal_prior", "scale standardize"),
    "LaplacePrior": ("laplace_prior", "scale standardize"),
    "ElasticNetPrior": ("elastic_net_prior", "normal_scale laplace_scale standardize"),
    "Tweedie": ("tweedie", "power"),
    "AsymmetricLoss": ("asymmetric_loss", "under over"),
}
"""For each tag that a user could construct: its kind, and the names of its parameters."""


def migrate(header: Plain, arrays: list[Array]) -> Plain:
    """The model of a format 1 file, as format 2 holds it."""
    root = decode(header["model"], header["objects"], arrays)
    if not (isinstance(root, Record) and _is_fitted(root)):
        raise ValueError("it holds no model")
    return _model(root)


def decode(root: Any, entries: list[Plain], arrays: list[Array]) -> Any:
    """Objects are listed after all that they refer to, so the graph has no cycle."""
    objects: list[Any] = []
    sizes: list[int] = []
    unfolded = 0

    def value_of(node: Any) -> Any:
        nonlocal unfolded
        if (unfolded := unfolded + 1) > MAX_UNFOLDED:
            raise ValueError("its objects refer to each other too many times")
        match node:
            case list():
                return [value_of(item) for item in node]
            case {"float": str(text)}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(value_of(items))
            case {"range": [int(start), int(stop), int(step)]} if abs(stop - start) <= MAX_LENGTH:
                return range(start, stop, step)
            case {"dict": list(pairs)}:
                return dict(value_of(pairs))
            case {"labels": list(items)}:
                # One cell an item, since NumPy would spell out a forged range.
                return np.fromiter(value_of(items), dtype=object)
            case {"array": int(number)} if number >= 0:
                return arrays[number]
            case {"object": int(number)} if number >= 0:
                unfolded += sizes[number]
                return objects[number]
            case dict():
                raise ValueError(f"unknown kind of value {list(node)}")
        return node

    for entry in entries:
        unfolded = MAX_UNFOLDED // MAX_NESTED if entry["type"] in _PUBLIC else 0
        state = {name: value_of(node) for name, node in entry["state"].items()}
        objects.append(Record(entry["type"], state))
        sizes.append(unfolded)
    unfolded = 0
    return value_of(root)


def _is_fitted(old: Record) -> bool:
    return "schema_" in old or "_fitted" in old or bool(old.get("prefit"))


def _unfitted(old: Record) -> Plain:
    kind, names = _PUBLIC[old.tag]
    return {"kind": kind, "parameters": {name: _parameter(old[name]) for name in names.split()}}


def _parameter(value: Any) -> Any:
    match value:
        case Record():
            return {"fitted": _model(value)} if _is_fitted(value) else _unfitted(value)
        case list():
            return [_parameter(item) for item in value]
        case tuple():
            return {"tuple": _parameter(list(value))}
        case range():
            return {"range": [value.start, value.stop, value.step]}
        case dict():
            return {"dict": [_parameter(list(pair)) for pair in value.items()]}
        case np.ndarray() if value.dtype == object:
            return {"labels": _parameter(value.tolist())}
    return value


def _model(old: Record) -> Plain:
    head, fitted = _unfitted(old), _FITTED[old.tag](old)
    if old.tag == "Policy":
        return head | fitted
    statistics = {"rows": old["n_rows_"]} | fitted.pop("statistics", {})
    tail = {"statistics": statistics, "notes": old["notes_"]}
    return head | {"columns": _columns(old["schema_"])} | fitted | tail


def _columns(schema: Record) -> Plain:
    categories = zip(listed(schema["categorical"]), listed(schema["levels"]), strict=True)
    return {
        "names": listed(schema["features"]),
        "named": schema["named"],
        "sparse": schema["sparse"],
        "numeric": listed(schema["numeric"]),
        "dates": listed(schema["dates"]),
        "categorical": [{"name": name, "levels": listed(levels)} for name, levels in categories],
        "roles": schema["roles"],
        "classes": None if schema["classes"] is None else listed(schema["classes"]),
        "missing": schema["missing"],
    }


def _distribution(part: Record) -> Plain:
    if part.tag == "LevelPart":
        return {"family": "categorical", "probabilities": part["probs"]}
    if part.tag == "LawPart":
        averages = dict(zip(("means", "mean_logs"), part["averages"]))
        return {"family": part["name"], "columns": part["columns"]} | averages
    covariances = part["gaussians"]["covariances"]
    return {
        "family": "gaussian",
        "columns": part["columns"],
        "structure": part["code"],
        "means": part["gaussians"]["means"],
        "variances" if covariances.ndim == 2 else "covariances": covariances,
        "column_sds": part["sd"],
    }


def _distributions(old: Record) -> Plain:
    basis = old["basis_"]
    return {
        "distributions": [_distribution(part) for part in old["product_"]["parts"]],
        "redundant": {
            "columns": basis["left_out"],
            "centre": basis["centre"],
            "slopes": basis["slopes"],
        },
    }


def _likelihood_statistics(old: Record) -> Plain:
    return {
        "log_likelihood": old["log_likelihood_"],
        "n_parameters": old["n_parameters_"],
        "bic": old["bic_"],
        "converged": old["converged_"],
        "iterations": old["n_iter_"],
        "selection": old["_selection"],
    }


def _naive_bayes(old: Record) -> Plain:
    return {
        "class_priors": old["product_"]["weights"],
        "class_weights": old["class_count_"],
        **_distributions(old),
        "shrinkage": old["shrinkage_"],
        "observed_weights": old["_cells_seen"],
    }


def _class_moments(moments: Record | None) -> Plain | None:
    if moments is None:
        return None
    key = "sums_of_squares" if moments["scatter"].ndim == 2 else "scatter_matrices"
    return {"weights": moments["weight"], "means": moments["mean"], key: moments["scatter"]}


def _gaussian_classifier(old: Record) -> Plain:
    return _naive_bayes(old) | {
        "covariance_type": old["covariance_type_"],
        "statistics": _likelihood_statistics(old),
        "resume": {
            # Its weights were never scaled, and this sum keeps them so.
            "squared_weight": float(old["class_count_"].sum()),
            "covariance_type": old["_fitted_type"],
            "column_moments": column_moments(old["_spread"]),
            "class_moments": _class_moments(old["_moments_so_far"]),
        },
    }


def _mixing(old: Record) -> Plain:
    statistics = _likelihood_statistics(old) | {"history": old["_history"]}
    return {"weights": old["weights_"], "statistics": statistics}


def _mixture(old: Record) -> Plain:
    return _mixing(old) | {
        **_distributions(old),
        "covariance_type": old["covariance_type_"],
        "covariance_layout": old["_shape"],
        "known_labels": old["known_labels_"],
        "column_sds": old["_sd"],
    }


def _k_means(old: Record) -> Plain:
    return {
        "metric": old["metric_"],
        "centres": old["cluster_centers_"],
        "sizes": old["cluster_sizes_"],
        "column_moments": column_moments(old["spread_"]),
        "imputer": imputer(old["filler_"]),
        "transform_output": old.get("_sklearn_output_config", {}).get("transform"),
        "statistics": {
            "inertia": old["inertia_"],
            "cluster_inertias": old["cluster_inertias_"],
            "converged": old["converged_"],
            "iterations": old["n_iter_"],
            "selection": {
                name: old["gaps_"][name].tolist()
                for name in ("n_clusters", "inertia", "gap", "std_error")
            }
            if old["gaps_"]
            else None,
            "history": old["history_"],
        },
    }


def _policy(old: Record) -> Plain:
    return {
        "model": None if old["prefit"] else _model(old["_fitted"]),
        "target": old.get("_target"),
        "class_shares": old.get("_sample_shares"),
    }


_FITTED: dict[str, Callable[[Record], Plain]] = {
    "GaussianClassifier": _gaussian_classifier,
    "NaiveBayes": _naive_bayes,
    "GaussianMixture": _mixture,
    "Mixture": _mixture,
    "KMeans": _k_means,
    "Policy": _policy,
    "LinearRegression": linear_regression,
    "GLM": glm,
    "LogisticRegression": glm,
    "LinearClassifier": planes,
    "Perceptron": planes,
    "RegressionMixture": lambda old: _mixing(old) | regressions(old),
}
