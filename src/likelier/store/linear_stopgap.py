"""The estimators that have `terms_`, whose fitted state is held as a graph of format 1."""

import json
import math
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.data.schema import Schema
from likelier.store.document import Document, Plain
from likelier.store.format_1 import Record, decode

_HOMES = {
    "Schema": "data.schema:Schema",
    "Spread": "data.spread:Spread",
    "Filler": "data.filling:Filler",
    "Terms": "data.linear.terms:Terms",
    "Formula": "data.linear.formula:Formula",
    "Variable": "data.linear.formula:Variable",
    "Standardized": "data.linear.bases:Standardized",
    "Polynomial": "data.linear.bases:Polynomial",
    "Spline": "data.linear.bases:Spline",
    "GaussianFamily": "distributions.families:Gaussian",
    "BinomialFamily": "distributions.families:Binomial",
    "PoissonFamily": "distributions.families:Poisson",
    "NegativeBinomialFamily": "distributions.families:NegativeBinomial",
    "GammaFamily": "distributions.families:Gamma",
    "InverseGaussianFamily": "distributions.families:InverseGaussian",
    "Tweedie": "distributions.families:Tweedie",
    "NormalPrior": "distributions.priors:NormalPrior",
    "LaplacePrior": "distributions.priors:LaplacePrior",
    "ElasticNetPrior": "distributions.priors:ElasticNetPrior",
    "Coefficients": "solvers.linear.estimate:Coefficients",
    "Estimate": "solvers.linear.estimate:Estimate",
    "Target": "solvers.linear.task:Target",
    "Extremes": "solvers.linear.scales:Extremes",
    "Reduced": "solvers.linear.least_squares:Reduced",
    "Quality": "models.linear.inference:Quality",
    "Scorer": "models.linear.scored:Scorer",
    "Regressions": "solvers.mixtures.regressions:Regressions",
    "PerceptronProgress": "solvers.margins.perceptron:Progress",
}
_TAGS = {f"likelier.{home}": tag for tag, home in _HOMES.items()}
_ELSEWHERE = ("schema_", "n_rows_", "notes_", "_metadata_request", "_sklearn_output_config")


def write_graph(state: Plain) -> Plain:
    objects: list[Plain] = []
    arrays: list[Array] = []
    seen: dict[int, tuple[Any, Plain]] = {}

    def pack(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if type(value) is list:
            return [pack(item) for item in value]
        if type(value) is tuple:
            return {"tuple": pack(list(value))}
        if type(value) is dict:
            return {"dict": [pack(list(pair)) for pair in value.items()]}
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"labels": pack(value.tolist())}
        if id(value) not in seen:
            seen[id(value)] = value, add(value)
        return seen[id(value)][1]

    def add(value: Any) -> Plain:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {"array": len(arrays) - 1}
        if isinstance(value, Record):
            tag, parts = value.tag, dict(value)
        else:
            tag = _TAGS[f"{type(value).__module__}:{type(value).__qualname__}"]
            names = getattr(value, "_fields", ())
            names = [field.name for field in fields(value)] if is_dataclass(value) else names
            parts = {name: getattr(value, name) for name in names}
        packed = {name: pack(part) for name, part in parts.items()}
        objects.append({"type": tag, "state": packed})
        return {"object": len(objects) - 1}

    fitted = [name for name in state if "_" in (name[0], name[-1]) and name not in _ELSEWHERE]
    root = pack({name: state[name] for name in fitted})
    return {"graph": json.dumps([root, objects]), "graph_arrays": arrays}


def _write(model: Any) -> Plain:
    return write_graph(vars(model))


def _build(tag: str, state: Plain) -> Any:
    module, name = _HOMES[tag].split(":")
    return getattr(import_module(f"likelier.{module}"), name)(**state)


def _read(model: Any, document: Document) -> None:
    root, objects = json.loads(document.text("graph"))
    state = decode(root, objects, document.list_of("graph_arrays", np.ndarray), _build)
    if any(hasattr(type(model), name) or name in vars(model) for name in state):
        raise ValueError(f"an attribute would replace a part of {type(model).__name__}")
    vars(model).update(state)
    schema = model.schema_
    _check_terms(model.terms_, schema)
    for scorer in filter(None, (state.get("_point"), state.get("_uncertain"))):
        _check_terms(scorer.terms, schema)
        _check_coefficients(scorer.coef, model.terms_, schema)
        _require(scorer.terms.width == model.terms_.width, "the terms")
    if "estimate_" in state:
        _check_coefficients(model.estimate_.mode, model.terms_, schema)
        _check_coefficients(model.estimate_.posterior, model.terms_, schema)
    if "components_" in state:
        shape = len(model.weights_), model.terms_.width
        _require(np.shape(model.components_.coef) == shape, "the components")


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"the size of {what} does not suit the model's columns")


def _check_terms(terms: Any, schema: Schema) -> None:
    _require(terms.schema == schema, "the terms")
    _require(np.shape(terms.missing_shares) == (len(schema.numeric),), "the missing shares")
    sizes = [(len(levels) + 1,) for levels in schema.levels]
    _require(list(map(np.shape, terms.level_weights)) == sizes, "the levels")
    d, spread = len(terms.plan.products if terms.formula else schema.numeric), terms.spread
    _require({*map(np.shape, (spread.mean, spread.scatter, spread.weight))} == {(d,)}, "the spread")
    if (filler := terms.filler) is not None:
        square = filler.covariance is None or np.shape(filler.covariance) == (d, d)
        _require(square and np.shape(filler.mean) == (d,), "the filler")


def _check_coefficients(coef: Any, terms: Any, schema: Schema) -> None:
    outputs, count = shape = np.shape(coef.mean)
    classes = len(schema.classes or ())
    suits = outputs in {max(classes - 1, 1), classes or 1} and count == len(terms.columns)
    _require(suits, "the coefficients")
    _require(coef.root is None or np.shape(coef.root)[:-1] == shape, "their covariance")


write_linear_regression = write_glm = write_logistic_regression = _write
write_linear_classifier = write_perceptron = write_regression_mixture = _write
read_linear_regression = read_glm = read_logistic_regression = _read
read_linear_classifier = read_perceptron = read_regression_mixture = _read
