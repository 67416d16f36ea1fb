"""What a model file says of a linear model's terms, and of its outcome."""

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
from likelier.store.saved_formula import read_formula, write_formula
from likelier.terms.terms import Terms

_OF_CLASSES = {"softmax": ClassOutcome, "ordinal": OrdinalOutcome}


def write_terms(terms: Terms) -> Plain:
    return {
        "names": terms.names,
        "intercept": terms.intercept,
        "formula": terms.formula and write_formula(terms.formula),
        "other_formulas": [
            {"parameter": name} | write_formula(f) for name, f in terms.others.items()
        ],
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
    others = section.sections("other_formulas") if "other_formulas" in section else []
    terms = Terms(
        schema,
        read_formula(section.section("formula"), intercept) if "formula" in section else None,
        intercept,
        tuple(each.array("weights", len(own) + 1) for each, own in zip(levels, schema.levels)),
        section.array("missing_shares", len(schema.numeric)),
        read_column_moments(moments, len(moments.array("means", None))),
        others={each.text("parameter"): read_formula(each, True) for each in others},
    )
    count = len(terms.plan.products if terms.formula else schema.numeric)
    moments.array("means", count)
    indicators = sum(grouping.width for grouping in terms.groupings)
    terms = terms.changed(imputer=read_imputer(section, count, indicators))
    # A file of format 1 has no names, and lists its coefficients in the order of `term_names_`.
    if "names" not in section or (names := section.list_of("names", str)) == terms.names:
        return terms, terms.named_columns
    section.require(sorted(names) == sorted(terms.names), "names", "are not those of the terms")
    place = dict(zip(terms.names, terms.columns[1:]))
    return terms, np.array(
        [0, *map(place.__getitem__, names), *terms.named_columns[len(names) + 1 :]]
    )


def placed(listed: Array, columns: Index, width: int) -> Array:
    """With the file's coefficients, along the last axis, put in the design's columns."""
    whole = np.zeros((*listed.shape[:-1], width), listed.dtype)
    whole[..., columns] = listed
    return whole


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
