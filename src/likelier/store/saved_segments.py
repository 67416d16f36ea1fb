"""The document of `AutoMixture`."""

import numpy as np

from likelier.groups.parts import LevelPart, Part, Product
from likelier.groups.redundancy import ColumnBasis
from likelier.mixtures.auto_mixture import AutoMixture
from likelier.mixtures.profiles import Profiles
from likelier.mixtures.recasting import KINDS, Recasting, Scale
from likelier.mixtures.segment_components import Components
from likelier.store.document import Document, Plain
from likelier.store.saved_distributions import read_gaussian, write_part
from likelier.store.saved_mixtures import read_mixing, write_mixing


def write_auto_mixture(model: AutoMixture) -> Plain:
    product, profiles, basis = model.components_.product, model.profiles_, model.basis_
    return write_mixing(model, model.weights_) | {
        "scales": [_write_scale(scale) for scale in model.scales_.each],
        "redundant": {
            "columns": basis.left_out,
            "kept": basis.kept,
            "centre": basis.centre,
            "slopes": basis.slopes,
        },
        "components": {
            "weights": product.weights,
            "segments": model.segments_,
            "background": model.components_.background,
            "distributions": [write_part(part) for part in product.parts],
        },
        "profiles": {
            "means": profiles.means,
            "typical": profiles.typical,
            "scores": profiles.scores,
            "shares": profiles.shares,
        },
        "recurrence": model.recurrence_,
        "separation": model.separation_,
        "wild_share": model.background_,
    }


def read_auto_mixture(model: AutoMixture, document: Document) -> None:
    model.weights_ = read_mixing(model, document)
    model.scales_ = scales = Recasting(tuple(map(_read_scale, document.sections("scales"))))
    k, p, d = len(model.weights_), len(model.schema_.numeric), len(scales.scored)
    document.require(len(scales.each) == p, "scales", "does not hold each numeric column once")
    model._sizes = scales.sizes(model.schema_)
    firsts = np.cumsum([0, *model._sizes])

    redundant = document.section("redundant")
    left_out, kept = redundant.positions("columns", p), redundant.positions("kept", p)
    slopes = redundant.array("slopes", len(left_out), len(kept))
    model.basis_ = ColumnBasis(redundant.array("centre", p), kept, left_out, slopes)

    components, parts = document.section("components"), list[Part]()
    weights, written = components.array("weights", None), components.sections("distributions")
    families = ["gaussian"] * bool(d) + ["categorical"] * bool(firsts[-1])
    found = [each.text("family") for each in written]
    components.require(found == families, "distributions", "does not suit the model's columns")
    if d:
        parts.append(read_gaussian(written[0], np.arange(d), len(weights)))
    if firsts[-1]:
        probs = written[-1].array("probabilities", len(weights), firsts[-1])
        parts.append(LevelPart(firsts, probs))
    model.components_ = Components(Product(weights, tuple(parts)), components.number("background"))
    model.segments_ = components.array("segments", len(weights), dtype=np.intp).astype(np.intp)
    covered = np.array_equal(np.unique(model.segments_), np.arange(k))
    components.require(covered, "segments", "does not number the segments")

    profiles = document.section("profiles")
    widths = {"means": p, "typical": d, "scores": d, "shares": int(firsts[-1])}
    model.profiles_ = Profiles(*(profiles.array(key, k + 1, n) for key, n in widths.items()))
    model.recurrence_ = document.array("recurrence", k)
    model.separation_ = document.number("separation")
    model.background_ = document.number("wild_share")


def _write_scale(scale: Scale) -> Plain:
    return {
        "kind": scale.kind,
        "heap": scale.heap,
        "step": scale.step,
        "knots": scale.knots,
        "scores": scale.scores,
        "slopes": scale.slopes,
    }


def _read_scale(scale: Document) -> Scale:
    knots = scale.array("knots", None)
    scale.require(len(knots), "knots", "is empty")
    scores, slopes = scale.array("scores", len(knots)), scale.array("slopes", len(knots))
    kind, heap, step = scale.text("kind", KINDS), scale.number("heap"), scale.number("step")
    return Scale(kind, heap, step, knots, scores, slopes)
