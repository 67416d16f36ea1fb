"""What a model file says of a formula: its variables, terms, smooths and random effects."""

import math

import numpy as np

from likelier.store.document import Document, Plain
from likelier.terms.bases import Basis, Polynomial, Spline, Standardized
from likelier.terms.derived import DerivedLevels
from likelier.terms.formula import Formula, RandomEffects
from likelier.terms.smooth import Smooth
from likelier.terms.splines import PSpline
from likelier.terms.variable import Variable

_KINDS = "column", "category", "derived_category", "comparison", "expression"


def write_formula(formula: Formula) -> Plain:
    return {
        "response": formula.response and _write_variable(formula.response),
        "variables": list(map(_write_variable, formula.variables)),
        "terms": _write_terms(formula.terms),
        "smooths": list(map(_write_smooth, formula.smooths)),
        "random_effects": list(map(_write_random, formula.random)),
    }


def read_formula(formula: Document, intercept: bool) -> Formula:
    variables = tuple(map(_read_variable, formula.sections("variables")))
    response = _read_variable(formula.section("response")) if "response" in formula else None
    smooths, random = (
        formula.sections(key) if key in formula else [] for key in ("smooths", "random_effects")
    )
    return Formula(
        response,
        intercept,
        variables,
        _read_terms(formula, len(variables)),
        tuple(_read_smooth(each, len(variables)) for each in smooths),
        tuple(_read_random(each, len(variables)) for each in random),
    )


def _places(section: Document, key: str, count: int) -> tuple[int, ...]:
    places = tuple(section.list_of(key, int))
    section.require(places and all(0 <= at < count for at in places), key, "is out of range")
    return places


def _write_terms(terms: tuple[tuple[int, ...], ...]) -> list[Plain]:
    return [{"variables": term} for term in terms]


def _read_terms(section: Document, count: int) -> tuple[tuple[int, ...], ...]:
    return tuple(_places(term, "variables", count) for term in section.sections("terms"))


def _write_smooth(smooth: Smooth) -> Plain:
    splines = [{"knots": spline.knots, "cyclic": spline.cyclic} for spline in smooth.splines]
    by = None if smooth.by is None else [smooth.by]
    return {"name": smooth.name, "variables": smooth.margins, "by": by, "splines": splines}


def _read_smooth(section: Document, count: int) -> Smooth:
    margins, splines = _places(section, "variables", count), []
    for each in section.sections("splines"):
        knots = np.ascontiguousarray(each.array("knots", None))
        each.require(len(knots) > 1 and (np.diff(knots) > 0).all(), "knots", "do not rise")
        splines.append(PSpline(knots, each.flag("cyclic")))
    section.require(len(splines) == len(margins) <= 3, "splines", "do not suit its variables")
    by = _places(section, "by", count)[0] if "by" in section else None
    return Smooth(section.text("name"), margins, by, splines=tuple(splines))


def _write_random(effects: RandomEffects) -> Plain:
    head = {"groups": effects.groups, "intercept": effects.intercept}
    return head | {"terms": _write_terms(effects.terms), "levels": _write_levels(effects.levels)}


def _read_random(section: Document, count: int) -> RandomEffects:
    groups, terms = _places(section, "groups", count), _read_terms(section, count)
    return RandomEffects(
        groups, section.flag("intercept"), terms, _read_levels(section, len(groups))
    )


def _write_levels(levels: DerivedLevels | None) -> Plain | None:
    if levels is None:
        return None
    components = [{"values": values} for values in levels.values]
    return {"components": components, "keys": levels.keys, "weights": levels.weights}


def _read_levels(parent: Document, count: int) -> DerivedLevels | None:
    if "levels" not in parent:
        return None
    section = parent.section("levels")
    values = tuple(each.array("values", None) for each in section.sections("components"))
    section.require(len(values) == count, "components", "do not suit its variables")
    keys = section.positions("keys", math.prod(map(len, values)))
    return DerivedLevels(values, keys, section.array("weights", len(keys) + 1))


def _write_variable(variable: Variable) -> Plain:
    kind = "column" if variable.is_column else "comparison" if variable.is_logical else "expression"
    kind = (
        "derived_category" if variable.is_derived else "category" if variable.is_category else kind
    )
    head = {"text": variable.text, "kind": kind, "baseline": variable.baseline}
    return head | {"basis": _write_basis(variable.basis), "levels": _write_levels(variable.levels)}


def _read_variable(variable: Document) -> Variable:
    kind = variable.text("kind", _KINDS)
    return Variable(
        variable.text("text"),
        is_column=kind in ("column", "category"),
        is_category=kind in ("category", "derived_category"),
        baseline=variable.text("baseline") if "baseline" in variable else None,
        basis=_read_basis(variable.section("basis")) if "basis" in variable else None,
        is_logical=kind == "comparison",
        levels=_read_levels(variable, 1),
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
