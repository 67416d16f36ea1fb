"""The kinds of object that a model file can hold, and what the documents of all models share.

A file names a kind in these tables, never a module or a class.
"""

import inspect
from importlib import import_module
from typing import Any

from sklearn.exceptions import NotFittedError

from likelier.estimator.estimator import Estimator
from likelier.store.document import Document, Plain
from likelier.store.parameter_values import read_value, write_value
from likelier.store.saved_columns import read_columns, write_columns
from likelier.store.saved_profile import read_profile, write_profile

MODELS = {
    "auto_classifier": ("AutoClassifier", "saved_auto"),
    "auto_regressor": ("AutoRegressor", "saved_auto"),
    "gaussian_classifier": ("GaussianClassifier", "saved_classifiers"),
    "naive_bayes": ("NaiveBayes", "saved_classifiers"),
    "gaussian_mixture": ("GaussianMixture", "saved_mixtures"),
    "mixture": ("Mixture", "saved_mixtures"),
    "auto_mixture": ("AutoMixture", "saved_segments"),
    "k_means": ("KMeans", "saved_kmeans"),
    "policy": ("Policy", "saved_policy"),
    "linear_regression": ("LinearRegression", "saved_linear"),
    "glm": ("GLM", "saved_linear"),
    "logistic_regression": ("LogisticRegression", "saved_linear"),
    "ordinal_regression": ("OrdinalRegression", "saved_linear"),
    "linear_classifier": ("LinearClassifier", "saved_planes"),
    "perceptron": ("Perceptron", "saved_planes"),
    "regression_mixture": ("RegressionMixture", "saved_mixtures"),
}
"""Each kind's public name, and the module in `store` that has its pair of functions.

`write_<kind>(model)` returns the fitted quantities. `read_<kind>(model, document)` sets them on a
model that already has its parameters, columns, count of rows and notes.
"""

_PUBLIC_NAMES = {kind: name for kind, (name, _) in MODELS.items()} | {
    "normal_prior": "NormalPrior",
    "laplace_prior": "LaplacePrior",
    "elastic_net_prior": "ElasticNetPrior",
    "tweedie": "Tweedie",
    "asymmetric_loss": "AsymmetricLoss",
}


def write_model(model: Any) -> Plain:
    """The document of a fitted estimator or policy."""
    head = _write_unfitted(model)
    if head["kind"] not in MODELS:
        raise TypeError(f"Cannot save {type(model).__name__} alone. Save the model that uses it.")
    if not model.__sklearn_is_fitted__():
        raise NotFittedError(f"This {type(model).__name__} is not fitted yet. Call `fit` first.")
    fitted = _function("write", head["kind"])(model)
    if not isinstance(model, Estimator):
        return head | fitted
    statistics = {"rows": model.n_rows_} | fitted.pop("statistics", {})
    tail = {"statistics": statistics, "notes": model.notes_}
    tail["profile"] = write_profile(model._training_profile)
    return head | {"columns": write_columns(model.schema_)} | fitted | tail


def read_model(document: Document) -> Any:
    kind, model = document.text("kind", MODELS), _read_unfitted(document)
    if isinstance(model, Estimator):
        model.schema_ = read_columns(document.section("columns"))
        model.n_rows_ = document.section("statistics").integer("rows")
        model.notes_ = document.list_of("notes", str)
    _function("read", kind)(model, document)
    if isinstance(model, Estimator):
        saved = "profile" in document and read_profile(document.section("profile"), model.schema_)
        model._training_profile = saved or model._recovered_profile()
    return model


def _function(verb: str, kind: str) -> Any:
    return getattr(import_module(f"likelier.store.{MODELS[kind][1]}"), f"{verb}_{kind}")


def _class_of(kind: str) -> type:
    return getattr(import_module("likelier"), _PUBLIC_NAMES[kind])


def _kind_of(value: object) -> str:
    # Comparing names first spares importing every other kind.
    for kind, name in _PUBLIC_NAMES.items():
        if type(value).__name__ == name and type(value) is _class_of(kind):
            return kind
    raise TypeError(
        f"Cannot save {getattr(value, '__name__', type(value).__name__)}: a model file holds only "
        "likelier's own models, families and plain data, so that loading one runs no code. Use "
        "pickle."
    )


def _write_unfitted(value: object) -> Plain:
    kind, names = _kind_of(value), inspect.signature(type(value)).parameters
    parameters = {name: write_value(getattr(value, name), _write_object) for name in names}
    return {"kind": kind, "parameters": parameters}


def _read_unfitted(document: Document) -> Any:
    constructor = _class_of(document.text("kind", _PUBLIC_NAMES))
    given = document.section("parameters").plain
    return constructor(**{name: read_value(node, _read_object) for name, node in given.items()})


def _write_object(value: Any) -> Plain:
    if _kind_of(value) in MODELS and value.__sklearn_is_fitted__():
        return {"fitted": write_model(value)}
    return _write_unfitted(value)


def _read_object(plain: Plain) -> object:
    document = Document(plain, "parameter")
    if "fitted" in document:
        return read_model(document.section("fitted"))
    return _read_unfitted(document)
