"""The terms that a search chose, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta

import numpy as np

from likelier.arrays import Array
from likelier.auto.additive_score import AdditiveScore
from likelier.auto.attribution import Owner, owners_of
from likelier.auto.features import Feature
from likelier.auto.term_variances import TermKind
from likelier.data.cells import level_text
from likelier.data.schema import Schema
from likelier.errors import counted, listing
from likelier.estimator.summary import Grid, shown

_WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_PARTS = {"day": "day of the month", "anniversary": "fixed days of the year"}
_NOTABLE = 0.5
"""The degrees of freedom from which a term is mentioned."""
_SLIGHT = 0.05
"""A part whose effect is under this share of the largest is said to play no part."""
_ONE_WAY = 0.7
"""The share of a curve's ups and downs that must be left once they have cancelled."""
_MOST_RULES = 20


def level_names(feature: Feature, schema: Schema) -> list[str]:
    if feature.reading == "weekday":
        return list(_WEEKDAYS)
    if feature.reading == "anniversary":
        return [f"{month:02}-{day:02}" for month in range(1, 13) for day in range(1, 32)]
    levels = schema.levels[feature.places[0]]
    if feature.form == "common levels":
        return [*(level_text(levels[code]) for code in feature.common), "a rarer level"]
    return list(map(level_text, levels))


def _value(feature: Feature, knot: int) -> str:
    x = float(feature.knots[knot])
    if feature.reading == "season":
        day = date(2001, 1, 1) + timedelta(min(x, 365) - 1)
        return f"{day.day} {day:%b}"
    return str(np.datetime64(round(x), "D")) if feature.reading == "trend" else shown(x)


def _condition(feature: Feature, schema: Schema, table: Array, shares: Array) -> str:
    holds, name = table[: feature.size] > 0.5, feature.name
    empty = bool(shares[-2] and table[-2] > 0.5)
    if holds.all() or not holds.any():
        return f"{name} is {'empty' if empty else 'not empty'}"
    if not feature.is_ordered:
        names = np.array(level_names(feature, schema), object)
        few = bool(holds.sum() <= (~holds).sum())
        chosen = [*names[holds == few], *["empty"] * (bool(shares[-2]) and empty == few)]
        return f"{name} is {'' if few else 'not '}{' or '.join(chosen)}"
    first, last = np.flatnonzero(holds)[[0, -1]]
    sides = [f"≥ {_value(feature, first)}"] * bool(first)
    sides += [f"≤ {_value(feature, last)}"] * bool(last < feature.size - 1)
    return f"{name} {' and '.join(sides)}" + " or is empty" * empty


def _columns(score: AdditiveScore) -> Iterator[tuple[int, TermKind, list[int]]]:
    """Each but the intercept, with its kind and its functions."""
    for column, (kind, factors) in enumerate(zip(score.kinds, score.basis.factors[1:].tolist()), 1):
        yield column, TermKind(kind), [k for k in factors if k >= 0]


def _spent(scores: Sequence[AdditiveScore]) -> dict[Owner, dict[tuple[TermKind, Feature], float]]:
    """Each owner's degrees of freedom, by the kind of term and its first feature."""
    found: dict[Owner, dict[tuple[TermKind, Feature], float]] = {}
    for score in scores:
        terms = [
            (kind, score.basis.owners[own], score.edf[at]) for at, kind, own in _columns(score)
        ]
        terms += [
            (TermKind.LEVELS, np.array([j]), edf)
            for j, edf in zip(score.pooling.features, score.level_edf)
        ]
        for kind, features, edf in terms:
            for owner in (owners := owners_of(score.features, features)):
                own, key = found.setdefault(owner, {}), (kind, score.features[features[0]])
                own[key] = own.get(key, 0.0) + edf / len(owners)
    return found


def degrees_of_freedom(scores: Sequence[AdditiveScore], places: Mapping[Owner, int]) -> Array:
    found = np.zeros(len(places))
    for owner, own in _spent(scores).items():
        found[places[owner]] = sum(own.values())
    return found


def _direction(column: str, scores: Sequence[AdditiveScore], units: Sequence[float]) -> str:
    """Of a number's own effect, where the scores act on one thing and it mostly goes one way."""
    j = next((j for j, f in enumerate(scores[0].features.every) if f.columns == (column,)), None)
    if j is None or len(scores) > 1 or j not in scores[0].main_tables:
        return ""
    effect, shares = units[0] * scores[0].main_tables[j][:-2], scores[0].shares[j][:-2]
    moves = np.diff(effect[shares > 0])
    if abs(moves.sum()) <= _ONE_WAY * np.abs(moves).sum():
        return ""
    return "rising " if moves.sum() > 0 else "falling "


def _words(
    owner: Owner, spent: Mapping[tuple[TermKind, Feature], float], schema: Schema, direction: str
) -> str:
    def edf(*kinds: TermKind) -> float:
        return sum(size for (kind, _), size in spent.items() if kind in kinds)

    if len(owner) > 1:
        forms = {
            TermKind.PAIR: "acting together",
            TermKind.PRODUCT: "as a product",
            TermKind.CONTRAST: "by their contrast",
            TermKind.RULE: "by rules",
        }
        chief = max(forms, key=edf)
        return ", ".join(
            text for kind, text in forms.items() if kind == chief or edf(kind) > _NOTABLE
        )
    if owner[0] in schema.dates:
        parts = {f.reading for (_, f), size in spent.items() if size > _NOTABLE}
        return ", ".join(sorted(_PARTS.get(p, p) for p in parts)) or "a trend"
    if owner[0] in schema.categorical:
        return counted(len(schema.levels[schema.categorical.index(owner[0])]), "pooled level")
    found, straight = [], edf(TermKind.LINE, TermKind.FAR_LINE)
    if (curved := edf(TermKind.CURVE)) > min(straight, 1):
        found.append(f"a {'gently ' * bool(curved < 1 and direction)}{direction}curve")
    elif straight:
        found.append(f"a {direction}straight line")
    if steps := round(edf(TermKind.RULE)):
        found.append("a step" if steps == 1 else f"{steps} steps")
    if edf(TermKind.LEVELS) > _NOTABLE:
        found.append("an effect of being empty")
    return ", ".join(found) or "through rules"


def grids(
    scores: Sequence[AdditiveScore],
    schema: Schema,
    names: Sequence[str],
    places: Mapping[Owner, int],
    sizes: Array,
    units: Sequence[tuple[float, str]],
) -> list[Grid]:
    """The parts, and any rules. `units` has what each score's rise of 1 is worth, and for what."""
    spent, edf, owners = _spent(scores), degrees_of_freedom(scores, places), list(places)
    order = [k for k in np.argsort(-sizes, kind="stable") if sizes[k] > _SLIGHT * sizes.max()]

    def form(owner: Owner) -> str:
        direction = _direction(owner[0], scores, [unit for unit, _ in units])
        return _words(owner, spent.get(owner, {}), schema, direction)

    parts = {
        "part": [names[k] for k in order],
        "form": [form(owners[k]) for k in order],
        "typical_effect": sizes[order],
        "edf": edf[order].round(1),
    }
    rules = []
    for score, (unit, label) in zip(scores, units):
        for at, kind, own in _columns(score):
            if kind == TermKind.RULE and score.edf[at] > _NOTABLE:
                each = zip(score.basis.owners[own], (score.basis.tables[k] for k in own))
                texts = [_condition(score.features[j], schema, t, score.shares[j]) for j, t in each]
                share, effect = score.function_moments[0][own].prod(), score.coef[at] * unit
                text = " and ".join(texts) + f" ({label})" * bool(label)
                rules.append((-(effect**2) * share * (1 - share), text, effect))
    if not rules:
        return [Grid(parts)]
    _, texts, effects = zip(*sorted(rules)[:_MOST_RULES])
    return [Grid(parts), Grid({"where": texts, "effect": effects}, caption="rules")]


def remarks(
    scores: Sequence[AdditiveScore], schema: Schema, sizes: Array, names: Sequence[str]
) -> list[str]:
    columns = {*schema.numeric, *schema.categorical}
    notable = [name for name, size in zip(names, sizes) if size > _SLIGHT * sizes.max()]
    if sum(score.edf[1:].sum() + score.level_edf.sum() for score in scores) < _NOTABLE:
        return ["No column helps, so the model predicts about the same for every row."]
    idle = [c for c in names if c in columns and not any(c in (n, *n.split(":")) for n in notable)]
    found = [f"Little or no part is played by {listing(idle, 12)}."] * bool(idle)
    if not set(notable) - columns:
        found.append("No pair of columns was found to act together to any notable degree.")
    return found
