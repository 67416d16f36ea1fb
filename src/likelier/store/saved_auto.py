"""The documents of the automatic classifier and regression."""

from dataclasses import replace

import numpy as np

from likelier.arrays import Array, Index
from likelier.auto.additive_score import AdditiveScore
from likelier.auto.attribution import Attribution
from likelier.auto.auto_classifier import AutoClassifier
from likelier.auto.auto_regressor import AutoRegressor
from likelier.auto.basis import MOST_FACTORS, ProductBasis
from likelier.auto.class_scores import ClassScores
from likelier.auto.error_shape import ErrorShape
from likelier.auto.feature_choice import prediction_feature
from likelier.auto.features import FORMS, PARTS, Feature, Features
from likelier.auto.passes import Pooling
from likelier.auto.rates import Rates
from likelier.auto.term_variances import TermKind
from likelier.auto.warp import Warp
from likelier.auto.warped_amounts import ErrorSpread, WarpedAmounts
from likelier.data.schema import Schema
from likelier.outcomes.count import NegativeBinomialOutcome
from likelier.outcomes.tweedie import EstimatedTweedie
from likelier.store.document import Document, Plain

_KINDS = {
    "line": TermKind.LINE,
    "curve": TermKind.CURVE,
    "levels": TermKind.LEVELS,
    "contrast": TermKind.CONTRAST,
    "pair": TermKind.PAIR,
    "rule": TermKind.RULE,
    "far_line": TermKind.FAR_LINE,
    "product": TermKind.PRODUCT,
}
_PART_LEVELS = {"weekday": 7, "anniversary": 372}
_WARP_KEYS = "power", "shift", "top", "floor", "ceiling", "centre", "unit"


def _joined(arrays: list[Array]) -> Array:
    return np.concatenate([np.zeros(0), *arrays])


def _parted(document: Document, key: str, sizes: Index) -> list[Array]:
    return np.split(document.array(key, int(sizes.sum())), np.cumsum(sizes))[:-1]


def _write_features(features: Features, shares: list[Array]) -> Plain:
    def entry(f: Feature) -> Plain:
        head = {"name": f.name, "columns": f.columns, "form": f.form, "reading": f.reading}
        return head | {"size": f.size, "mix": f.mix.tolist(), "common": f.common.tolist()}

    knots = _joined([feature.knots for feature in features.every])
    return {"features": list(map(entry, features.every)), "knots": knots, "shares": _joined(shares)}


def _read_feature(entry: Document, schema: Schema, knots: Array) -> Feature:
    form = next(each for each in FORMS if each == entry.text("form", FORMS))
    reading = entry.text("reading", ["number", "trend", "codes", "sum", "log sum", *PARTS])
    columns, size = tuple(entry.list_of("columns", str)), entry.integer("size")
    among = schema.categorical if reading == "codes" else schema.numeric
    entry.require(
        len(columns) == 1 + ("sum" in reading) and set(columns) <= set(among), "columns", "is wrong"
    )
    places, mix = (
        tuple(map(among.index, columns)),
        np.array(entry.list_of("mix", float, int), float),
    )
    common = np.array(entry.list_of("common", int), np.intp)
    entry.require(len(mix) == 2 * ("sum" in reading), "mix", "does not suit the columns")
    if form in ("line", "cycle"):
        entry.require(reading not in ("codes", *_PART_LEVELS), "reading", "does not give a number")
        knots = knots[:size]
        entry.require(
            len(knots) == size > 2 and (np.diff(knots) > 0).all(), "size", "has no rising knots"
        )
        return Feature(entry.text("name"), columns, form, size, places, reading, knots, mix)
    levels = len(schema.levels[places[0]]) if reading == "codes" else _PART_LEVELS.get(reading)
    if form == "common levels":
        entry.require(
            reading == "codes"
            and len(common)
            and 0 <= common.min() <= common.max() < (levels or 0),
            "common",
            "is wrong",
        )
        levels = len(common) + 1
    entry.require(size == levels, "size", "is not the number of levels")
    return Feature(entry.text("name"), columns, form, size, places, reading, common=common)


def _read_features(document: Document, schema: Schema) -> tuple[Features, list[Array]]:
    every, knots = [], document.array("knots", None)
    for entry in document.sections("features"):
        every.append(_read_feature(entry, schema, knots))
        knots = knots[len(every[-1].knots) :]
    features = Features(tuple(every))
    document.require(
        (np.diff(features.ordered.astype(int)) <= 0).all(), "features", "is out of order"
    )
    return features, _parted(document, "shares", features.sizes + 2)


def _write_score(score: AdditiveScore) -> Plain:
    root, names = score.root[np.tril_indices(len(score.root))], {k: n for n, k in _KINDS.items()}
    return {
        "function_features": score.basis.owners,
        "function_values": _joined(list(score.basis.tables)),
        "factors": score.basis.factors,
        "kinds": [names[TermKind(kind)] for kind in score.kinds],
        "coefficients": score.coef,
        "edf": score.edf,
        "covariance_root": single
        if np.array_equal(single := root.astype(np.float32), root)
        else root,
        "level_effects": score.level_effects,
        "level_variances": score.level_doubts,
        "level_edf": score.level_edf,
        "level_spreads": score.level_spreads,
        "information": score.information,
        "share_means": score.share_means,
        "share_sds": score.share_sds,
    }


def _read_score(document: Document, features: Features, shares: list[Array]) -> AdditiveScore:
    owners = document.array("function_features", None, dtype=np.intp).astype(np.intp)
    document.require(
        ((owners >= 0) & (owners < len(features))).all(), "function_features", "is out of range"
    )
    names, pooling = document.list_of("kinds", str), Pooling.of(features)
    document.require(set(names) <= set(_KINDS), "kinds", "has an unknown kind")
    factors = document.array(
        "factors", count := len(names) + 1, MOST_FACTORS, dtype=np.intp
    ).astype(np.intp)
    used = factors >= 0
    is_packed = (used[:, 1:] <= used[:, :-1]).all() and used[1:, 0].all() and not used[0, 0]
    document.require(
        is_packed and -1 <= factors.min() <= factors.max() < len(owners),
        "factors",
        "is out of range",
    )
    packed = document.array("covariance_root", count * (count + 1) // 2)
    root = np.zeros((count, count))
    root[np.tril_indices(count)] = packed
    document.require(document.number("information") > 0, "information", "is not above zero")
    score = AdditiveScore(
        features,
        shares,
        ProductBasis(
            owners, _parted(document, "function_values", features.sizes[owners] + 2), factors
        ),
        np.array([_KINDS[name] for name in names], np.intp),
        document.array("coefficients", count),
        document.array("edf", count),
        root,
        document.array("level_effects", int(pooling.starts[-1])),
        document.array("level_variances", int(pooling.starts[-1])),
        document.array("level_edf", len(pooling.features)),
        document.array("level_spreads", len(features)),
        document.number("information"),
    )
    count = len(Attribution.of(score).owners)
    return replace(
        score,
        share_means=document.array("share_means", count),
        share_sds=document.array("share_sds", count),
    )


def write_auto_classifier(model: AutoClassifier) -> Plain:
    scores = model.class_scores_.scores
    return _write_features(scores[0].features, scores[0].shares) | {
        "scores": list(map(_write_score, scores)),
        "loadings": model.class_scores_.loadings,
        "overlap": model.class_scores_.overlap,
        "class_shares": model.class_prior_,
    }


def read_auto_classifier(model: AutoClassifier, document: Document) -> None:
    features, count = _read_features(document, model.schema_), len(model.schema_.classes or ())
    scores = [_read_score(each, *features) for each in document.sections("scores")]
    document.require(scores and count > 1, "scores", "is empty")
    loadings, overlap = document.array("loadings", len(scores), count), document.number("overlap")
    document.require(0 <= overlap <= 1, "overlap", "is not from 0 to 1")
    model.class_scores_ = ClassScores(scores, loadings, overlap)
    model.class_prior_ = document.array("class_shares", count)


def write_auto_regressor(model: AutoRegressor) -> Plain:
    amounts = model.amounts_
    head = _write_features(amounts.location.features, amounts.location.shares)
    head["location"] = _write_score(amounts.location)
    if isinstance(amounts, Rates):
        outcome = amounts.outcome
        if isinstance(outcome, NegativeBinomialOutcome):
            return head | {"rate": {"highest": amounts.highest, "theta": outcome.theta}}
        own = {"power": outcome.power, "log_dispersion": outcome.last_dispersion or 0.0}
        return head | {"rate": {"highest": amounts.highest, **own}}
    warp, spread = amounts.warp, amounts.spread
    last = {"knots": spread.score.features[-1].knots, "shares": spread.score.shares[-1]}
    return head | {
        "warp": {key: float(getattr(warp, key)) for key in _WARP_KEYS} | {"whole": warp.whole},
        "spread": _write_score(spread.score) | last | {"limits": np.array(spread.limits)},
        "errors": {
            "normals": amounts.errors.normals,
            "values": amounts.errors.errors,
            "extremes": np.array(amounts.errors.extremes),
        },
        "extremes": amounts.extremes and _write_score(amounts.extremes),
        "zeros": amounts.zeros and _write_score(amounts.zeros),
    }


def read_auto_regressor(model: AutoRegressor, document: Document) -> None:
    features, shares = _read_features(document, model.schema_)
    location = _read_score(document.section("location"), features, shares)
    if "rate" in document:
        rate = document.section("rate")
        if "theta" in rate:
            rate.require(rate.number("theta") > 0, "theta", "is not above zero")
            model.amounts_ = Rates(
                NegativeBinomialOutcome(rate.number("theta")), location, rate.number("highest")
            )
            return
        rate.require(1 < rate.number("power") < 2, "power", "is not between 1 and 2")
        outcome = EstimatedTweedie(
            rate.number("power"), last_dispersion=rate.number("log_dispersion")
        )
        model.amounts_ = Rates(outcome.linked("log"), location, rate.number("highest"))
        return
    own, spread, errors = map(document.section, ("warp", "spread", "errors"))
    own.require(own.number("power") in (0, 0.5, 1), "power", "is not 0, 0.5 or 1")
    warp = Warp(whole=own.flag("whole"), **{key: own.number(key) for key in _WARP_KEYS})
    knots, normals = spread.array("knots", None), errors.array("normals", None)
    spread.require(len(knots) > 2 and (np.diff(knots) > 0).all(), "knots", "does not rise")
    errors.require(len(normals) > 1, "normals", "is too short")
    more = Features((*features.every, replace(prediction_feature(), size=len(knots), knots=knots)))
    score = _read_score(spread, more, [*shares, spread.array("shares", len(knots) + 2)])
    low, high = spread.array("limits", 2).tolist()
    zeros, extremes = (
        _read_score(document.section(key), features, shares) if key in document else None
        for key in ("zeros", "extremes")
    )
    below, above = errors.array("extremes", 2).tolist()
    suits = min(below, above) >= 0 and below + above < 1 and bool(below + above) == bool(extremes)
    errors.require(suits, "extremes", "does not suit the model")
    shape = ErrorShape(normals, errors.array("values", len(normals)), (below, above))
    model.amounts_ = WarpedAmounts(
        warp, location, ErrorSpread(score, (low, high)), shape, zeros, extremes
    )
