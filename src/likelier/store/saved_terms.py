"""What a model file says of a linear model's terms, and of its outcome."""

from dataclasses import replace

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.schema import Schema
from likelier.outcomes.joint import Extended
from likelier.outcomes.links import LINKS
from likelier.outcomes.ordinal import OrdinalOutcome
from likelier.outcomes.outcome import Outcome
from likelier.outcomes.registry import GLM_FAMILIES
from likelier.outcomes.softmax import ClassOutcome
from likelier.outcomes.tweedie import EstimatedTweedie, Tweedie
from likelier.store.document import Document, Plain
from likelier.store.saved_columns import (
    read_column_moments,
    read_imputer,
    write_column_moments,
    write_imputer,
)
from likelier.terms.bases import Basis, Polynomial, Spline, Standardized
from likelier.terms.formula import Formula, Variable
from likelier.terms.terms import Terms

_OF_CLASSES = {"softmax": ClassOutcome, "ordinal": OrdinalOutcome}


def write_terms(terms: Terms) -> Plain:
    return {
        "names": terms.names,
        "intercept": terms.intercept,
        "formula": terms.formula and _write_formula(terms.formula),
        "levels": [{"weights": weights} for weights in terms.level_weights],
        "missing_shares": terms.missing_shares,
        "moments": write_column_moments(terms.spread),
        "imputer": write_imputer(terms.imputer),
    }


def read_terms(document: Document, schema: Schema) -> tuple[Terms, Index]:
    """With the design column of each coefficient that the file lists."""
    section = document.section("terms")
    intercept, levels = section.flag("intercept"), section.sections("levels")
    section.require(
        len(levels) == len(schema.levels), "levels", "does not suit the model's columns"
    )
    moments = section.section("moments")
    terms = Terms(
        schema,
        _read_formula(section.section("formula"), intercept) if "formula" in section else None,
        intercept,
        tuple(each.array("weights", len(own) + 1) for each, own in zip(levels, schema.levels)),
        section.array("missing_shares", len(schema.numeric)),
        read_column_moments(moments, len(moments.array("means", None))),
    )
    count = len(terms.plan.products if terms.formula else schema.numeric)
    moments.array("means", count)
    indicators = sum(grouping.width for grouping in terms.groupings)
    terms = replace(terms, imputer=read_imputer(section, count, indicators))
    # A file of format 1 has no names, and lists its coefficients in the order of `term_names_`.
    if "names" not in section or (names := section.list_of("names", str)) == terms.names:
        return terms, terms.columns
    section.require(sorted(names) == sorted(terms.names), "names", "are not those of the terms")
    place = dict(zip(terms.names, terms.columns[1:]))
    return terms, np.array([0, *map(place.__getitem__, names)])


def placed(listed: Array, columns: Index, width: int) -> Array:
    """With the file's coefficients, along the last axis, put in the design's columns."""
    whole = np.zeros((*listed.shape[:-1], width), listed.dtype)
    whole[..., columns] = listed
    return whole


def _write_formula(formula: Formula) -> Plain:
    return {
        "response": formula.response and _write_variable(formula.response),
        "variables": list(map(_write_variable, formula.variables)),
        "terms": [{"variables": term} for term in formula.terms],
    }


def _read_formula(formula: Document, intercept: bool) -> Formula:
    variables = tuple(map(_read_variable, formula.sections("variables")))
    terms = tuple(tuple(term.list_of("variables", int)) for term in formula.sections("terms"))
    formula.require(
        all(0 <= at < len(variables) for t in terms for at in t), "terms", "is out of range"
    )
    response = _read_variable(formula.section("response")) if "response" in formula else None
    return Formula(response, intercept, variables, terms)


def _write_variable(variable: Variable) -> Plain:
    kind = "column" if variable.is_column else "comparison" if variable.is_logical else "expression"
    head = {"text": variable.text, "kind": "category" if variable.is_category else kind}
    return head | {"baseline": variable.baseline, "basis": _write_basis(variable.basis)}


def _read_variable(variable: Document) -> Variable:
    kind = variable.text("kind", ("column", "category", "comparison", "expression"))
    return Variable(
        variable.text("text"),
        is_column=kind in ("column", "category"),
        is_category=kind == "category",
        baseline=variable.text("baseline") if "baseline" in variable else None,
        basis=_read_basis(variable.section("basis")) if "basis" in variable else None,
        is_logical=kind == "comparison",
    )


def _write_basis(basis: Basis | None) -> Plain | None:
    match basis:
        case Standardized():
            return {"kind": "scale", "mean": basis.mean, "sd": basis.sd}
        case Polynomial():
            constants = {"centres": basis.centres, "norms": basis.norms}
            return {"kind": "powers" if basis.raw else "poly", "degree": basis.degree} | constants
        case Spline():
            return {
                "kind": "bs",
                "degree": basis.degree,
                "knots": basis.knots,
                "include_intercept": bool(basis.include_intercept),
                "lower_bound": basis.lower_bound,
                "upper_bound": basis.upper_bound,
            }
    return None


def _read_basis(basis: Document) -> Basis:
    kind = basis.text("kind", ("scale", "powers", "poly", "bs"))
    if kind == "scale":
        return Standardized(mean=basis.number("mean"), sd=basis.number("sd"))
    if kind == "bs":
        return Spline(
            knots=tuple(basis.list_of("knots", float, int)),
            degree=basis.integer("degree"),
            include_intercept=basis.flag("include_intercept"),
            lower_bound=basis.number("lower_bound"),
            upper_bound=basis.number("upper_bound"),
        )
    degree, (centres, norms) = (
        basis.integer("degree"),
        (basis.list_of(k, float) for k in ("centres", "norms")),
    )
    basis.require(
        kind == "powers" or len(centres) == len(norms) == degree + 1, "norms", "is too short"
    )
    return Polynomial(degree, kind == "powers", tuple(centres), tuple(norms))


def write_outcome(outcome: Outcome) -> Plain:
    if isinstance(outcome, ClassOutcome | OrdinalOutcome):
        return {"family": outcome.name, "class_shares": outcome.shares}
    head: Plain = {"family": outcome.name, "link": outcome.link_name}
    if len(outcome.parameters) > 1:
        head["scores"] = list(outcome.parameters)
    family = outcome
    while isinstance(family, Extended):
        family = family.base
    if isinstance(family, Tweedie):
        head["power"] = family.power
    errors = {f"{name}_se": error for name, error in outcome.shape_errors.items()}
    return head | outcome.shape | errors


def read_outcome(document: Document, schema: Schema) -> Outcome:
    section = document.section("outcome")
    name = section.text("family", (*GLM_FAMILIES, *_OF_CLASSES, "tweedie"))
    if name in _OF_CLASSES:
        return _OF_CLASSES[name](section.array("class_shares", len(schema.classes or ())))
    outcome = GLM_FAMILIES.get(name) or (
        EstimatedTweedie() if "power_se" in section else Tweedie(section.number("power"))
    )
    outcome = outcome.linked(section.text("link", LINKS) if "link" in section else None)
    scores = section.list_of("scores", str) if "scores" in section else ["mean"]
    outcome = outcome.with_dispersion() if "dispersion" in scores else outcome
    outcome = outcome.with_zeros() if "zeros" in scores else outcome
    section.require(scores == list(outcome.parameters), "scores", "are not the family's")
    shape = {key: section.number(key) for name in outcome.shape for key in (name, f"{name}_se")}
    return outcome.with_shape(**shape)
