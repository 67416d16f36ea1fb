"""The sizes that a loaded model's arrays must have.

Kernels check no bounds, so a forged file must not be able to hand them an array that is too short.
"""

from typing import Any

import numpy as np

from likelier.data.schema import Schema


def require_consistent(model: Any) -> None:
    """Of an estimator that has just been rebuilt. A `ValueError` says what disagrees."""
    state = vars(model)
    if (schema := state.get("schema_")) is None:
        return
    if "terms_" in state:
        _check_terms(state["terms_"], schema)
    for scorer in filter(None, (state.get("_point"), state.get("_uncertain"))):
        _check_terms(scorer.terms, schema)
        _check_coefficients(scorer.coef, model.terms_, schema)
        _require(scorer.terms.width == model.terms_.width, "the terms")
    if "estimate_" in state:
        _check_coefficients(model.estimate_.mode, model.terms_, schema)
        _check_coefficients(model.estimate_.posterior, model.terms_, schema)
    if "components_" in state:
        _require(
            np.shape(model.components_.coef) == (len(model.weights_), model.terms_.width),
            "the components",
        )
    if "product_" in state:
        _check_product(model.product_, schema)
    if "cluster_centers_" in state:
        count, columns = np.shape(model.cluster_centers_)
        _require(count > 0 and columns == len(schema.numeric), "the centres")
        _check_columns(model.spread_, model.filler_, columns)


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"the size of {what} does not suit the model's columns")


def _check_columns(spread: Any, filler: Any, count: int) -> None:
    _require(
        np.shape(spread.mean) == np.shape(spread.scatter) == np.shape(spread.weight) == (count,),
        "the spread",
    )
    if filler is not None:
        square = filler.covariance is None or np.shape(filler.covariance) == (count, count)
        _require(square and np.shape(filler.mean) == (count,), "the filler")


def _check_terms(terms: Any, schema: Schema) -> None:
    _require(terms.schema == schema, "the terms")
    _require(np.shape(terms.missing_shares) == (len(schema.numeric),), "the missing shares")
    sizes = [(len(levels) + 1,) for levels in schema.levels]
    _require(list(map(np.shape, terms.level_weights)) == sizes, "the levels")
    numbers = len(terms.plan.products if terms.formula else schema.numeric)
    _check_columns(terms.spread, terms.filler, numbers)


def _check_coefficients(coef: Any, terms: Any, schema: Schema) -> None:
    outputs, count = shape = np.shape(coef.mean)
    classes = len(schema.classes or ())
    _require(
        outputs in {max(classes - 1, 1), classes or 1} and count == len(terms.columns),
        "the coefficients",
    )
    _require(coef.root is None or np.shape(coef.root)[:-1] == shape, "their covariance")


def _check_product(product: Any, schema: Schema) -> None:
    (groups,) = np.shape(product.weights)
    _require(groups and groups == len(schema.classes or product.weights), "the groups")
    for part in product.parts:
        if hasattr(part, "firsts"):
            firsts = np.cumsum([0, *map(len, schema.levels)])
            _require(np.array_equal(part.firsts, firsts), "the levels")
            _require(np.shape(part.probs) == (groups, firsts[-1]), "the levels' probabilities")
            continue
        (d,) = np.shape(part.columns)
        _require(d and np.isin(part.columns, np.arange(len(schema.numeric))).all(), "a part")
        if hasattr(part, "averages"):
            _require(np.shape(part.averages) == (part.law.n_statistics, groups, d), "the averages")
        else:
            stack, *each = np.shape(part.gaussians.covariances)
            _require(
                stack in (1, groups) and each == [d] * (2 - part.structure.diagonal),
                "the covariances",
            )
            _require(np.shape(part.gaussians.means) == (groups, d), "the means")
