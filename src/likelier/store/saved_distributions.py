"""The columns' distributions within each class or component, in a model file."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.schema import Schema
from likelier.groups.covariances import STRUCTURES
from likelier.groups.family_part import FamilyPart
from likelier.groups.gaussians import Gaussians
from likelier.groups.parts import LevelPart, NormalPart, Part, Product
from likelier.groups.redundancy import ColumnBasis
from likelier.outcomes.registry import COLUMN_FAMILIES
from likelier.store.document import Document, Plain

_AVERAGES = ("means", "mean_logs")
"""Of a family's sufficient statistics. Only the gamma has the second."""


def write_distributions(product: Product, basis: ColumnBasis) -> Plain:
    return {
        "distributions": [write_part(part) for part in product.parts],
        "redundant": {"columns": basis.left_out, "centre": basis.centre, "slopes": basis.slopes},
    }


def read_distributions(
    document: Document, schema: Schema, weights: Array
) -> tuple[Product, ColumnBasis]:
    """`weights` has each group's prior probability."""
    p, parts = len(schema.numeric), list[Part]()
    redundant = document.section("redundant")
    left_out = redundant.positions("columns", p)
    kept: Index = np.empty(0, np.intp)
    columns, families = [left_out], set[str]()
    for each in document.sections("distributions"):
        family = each.text("family", {"gaussian", "categorical", *COLUMN_FAMILIES} - families)
        families.add(family)
        if family == "categorical":
            firsts = np.cumsum([0, *map(len, schema.levels)])
            parts.append(LevelPart(firsts, each.array("probabilities", len(weights), firsts[-1])))
            continue
        columns.append(own := each.positions("columns", p))
        each.require(len(own), "columns", "is empty")
        if family == "gaussian":
            each.require(not parts, "family", "is Gaussian, which must come first")
            parts.append(read_gaussian(each, kept := own, len(weights)))
        else:
            names = _AVERAGES[: COLUMN_FAMILIES[family].n_statistics]
            averages = np.stack([each.array(name, len(weights), len(own)) for name in names])
            parts.append(FamilyPart(own, family, averages))
    covered = np.array_equal(np.sort(np.concatenate(columns)), np.arange(p))
    document.require(covered, "distributions", "does not hold each numeric column once")
    slopes = redundant.array("slopes", len(left_out), len(kept))
    basis = ColumnBasis(redundant.array("centre", p), kept, left_out, slopes)
    return Product(weights, tuple(parts)), basis


def write_part(part: Part) -> Plain:
    if isinstance(part, LevelPart):
        return {"family": "categorical", "probabilities": part.probs}
    if isinstance(part, FamilyPart):
        return {"family": part.name, "columns": part.columns} | dict(zip(_AVERAGES, part.averages))
    assert isinstance(part, NormalPart)
    return {
        "family": "gaussian",
        "columns": part.columns,
        "structure": part.code,
        "means": part.gaussians.means,
        "variances" if part.structure.diagonal else "covariances": part.gaussians.covariances,
        "column_sds": part.sd,
    }


def read_gaussian(gaussian: Document, columns: Index, k: int) -> NormalPart:
    code, d = gaussian.text("structure", STRUCTURES), len(columns)
    if STRUCTURES[code].diagonal:
        covariances = gaussian.array("variances", {1, k}, d)
    else:
        covariances = gaussian.array("covariances", {1, k}, d, d)
    gaussians = Gaussians(gaussian.array("means", k, d), covariances)
    return NormalPart(columns, gaussians, code, gaussian.array("column_sds", d))
