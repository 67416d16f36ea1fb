"""How well a classifier or a regression predicts, in words, a picture and a table."""

from functools import partial
from typing import NamedTuple

import numpy as np

from likelier.data.cells import level_text
from likelier.data.quantiles import weighted_quantiles
from likelier.errors import counted
from likelier.estimator.summary import Grid
from likelier.reporting import charts, page
from likelier.reporting.account import Check, Severity
from likelier.reporting.scorecard import Measured, Scorecard, known_rows, outcomes, sizes, weights
from likelier.reporting.target_words import TargetWords
from likelier.reporting.trial import Holdout
from likelier.reporting.wording import amount, percent

_MOST_CLASSES = 12
_NOTABLE_GAP = 0.1
"""Between a tier's predictions and its outcomes, in standard deviations of the outcome."""
_NOTABLE_CUT = 0.1
"""A model that cuts the guess's mean miss by less than this is better described by its sorting.
One that adds this much to the guess's loss is worse than guessing."""
_PROMISING = 0.25


class Performance(NamedTuple):
    claim: str
    """What follows "the model" in a sentence."""
    figures: dict[str, str]


def performance(card: Scorecard, words: TargetWords) -> Performance:
    """By single rows where the model does well at those, and otherwise by how it sorts them."""
    if words.classes:
        usual = int(card.guess[0].argmax())
        right, always = card.mean(card.right), card.mean(card.actual[:, usual])
        claim = (
            f"gets {words.name} right {percent(right)} of the time, against {percent(always)} for "
            f"always saying {words.classes[usual]}"
        )
        figures = {
            "predicted right": percent(right),
            f"right by always saying {words.classes[usual]}": percent(always),
        }
        by_rows = not (words.event and _has_chances(card)) or 1 - right < (1 - always) / 2
    else:
        miss, guessed = misses(card, words)
        claim = (
            f"misses {words.name} by {amount(miss)} on average, against {amount(guessed)} for the "
            "best simple guess"
        )
        figures = {
            "average miss": amount(miss),
            "average miss of the best simple guess": amount(guessed),
        }
        by_rows = miss < (1 - _NOTABLE_CUT) * guessed and not (words.event or words.per)
    low, high = card.tiers[0], card.tiers[-1]
    rises = np.diff(words.in_units(np.array([low.actual.value, high.actual.value])))[0] > 0
    if (by_rows and card.gain.is_clear) or len(words.classes) > 2 or not rises:
        return Performance(claim, figures)
    most, least, overall = map(words.text, (high.actual.value, low.actual.value, _overall(card)))
    top, bottom = (
        f"{_part(high.share)} that it rated highest",
        f"{_part(low.share)} that it rated lowest",
    )
    claim = (
        f"tells high {words.name} from low: {words.measure} was {most} in the "
        f"{top.replace(' that', ' of rows that')}, and {least} in the {bottom}"
    )
    if words.per and not words.is_share and low.actual.value > 0:
        claim = (
            f"tells high rates of {words.name} from low: the rows that it rated highest had "
            f"{amount(high.actual.value / low.actual.value, 2)} times the rate of the lowest"
        )
    if words.event:
        claim = (
            f"picks out rows where {words.name} is {words.event}: they were {most} of the {top}, "
            f"against {overall} of all rows"
        )
    figures = {f"in the {top}": most, "in all rows": overall, f"in the {bottom}": least}
    subject = f"were {words.event}" if words.event else f"{words.name}{words.per}"
    return Performance(claim, {f"{subject}, {where}": value for where, value in figures.items()})


def _part(share: float) -> str:
    return "fifth" if abs(share - 0.2) < 0.015 else percent(share)


def _overall(card: Scorecard) -> float:
    return card.mean(card.actual[:, card.event]) / card.mean(card.size)


def misses(card: Scorecard, words: TargetWords) -> tuple[float, float]:
    """The mean size of the model's miss and of the best guess's, which is usually a median."""
    known = known_rows(card.trial)
    rates = outcomes(known)[:, 0] / sizes(known)
    middle = card.size * weighted_quantiles(rates, weights(known) * sizes(known), 0.5)
    own, *guesses = (
        card.mean(np.abs(words.in_units(card.actual[:, 0]) - words.in_units(said)))
        for said in (card.predicted[:, 0], card.guess[:, 0], middle)
    )
    return own, min(guesses)


def explained_text(share: float) -> str:
    return percent(share) if share >= 0.001 else "none"


def against_guessing(card: Scorecard, words: TargetWords) -> Check:
    rows, count = card.trial.rows, counted(len(card.weight), "row")
    explains = f"it explains {explained_text(card.explained)} of the variation in {words.modelled}"
    if not np.ptp(card.actual, axis=0).any():
        return Check(
            Severity.STOP,
            f"It was tried on {count}, with only one value of {words.name}.",
            f"Check that {words.name} is filled in rightly, or gather more rows.",
            "These rows cannot show whether the model beats guessing.",
        )
    if card.gain.is_clear:
        if card.trial.holdout is Holdout.NONE:
            return Check(Severity.FINE, f"On the rows that it was fitted on, {explains}.")
        return Check(Severity.FINE, f"The model beats guessing: on {rows}, {explains}.")
    where = "" if card.trial.holdout is Holdout.SHUFFLED else f"On {rows}, "
    model = f"{where}the model" if where else "The model"
    is_worse = card.explained < -_NOTABLE_CUT
    at_best = card.explained + 2 * card.gain.error / (card.mean(card.loss(card.guess)) or np.inf)
    if at_best > _PROMISING and not (card.sorts or (-card.gain).is_clear):
        return Check(
            Severity.STOP,
            f"On {rows}, {explains}. With {count}, luck could account for much of that figure.",
            "Gather more rows, and fit the model again, before you rely on it.",
            "There are too few rows to tell whether the model beats guessing.",
        )
    if card.sorts and not is_worse:
        return Check(
            Severity.CARE,
            f"Rows that the model rates higher do turn out higher, but {explains}, which is "
            "within chance of a guess.",
            "Rely on the order in which it puts the rows, and not on its figures.",
            "The model's figures are not clearly closer than a guess, though the order is useful.",
        )
    if card.sorts:
        return Check(
            Severity.STOP,
            f"Rows that it rates higher do turn out higher, so the columns tell something about "
            f"{words.name}. But its figures are so far off that one guess for all rows is closer.",
            "Do not use the model's figures. Ask the analyst for a model that suits the table.",
            f"{model} is worse than guessing, though it puts rows in a useful order.",
        )
    is_worse &= (-card.gain).is_clear
    return Check(
        Severity.STOP,
        f"Tried on {count}, its predictions were not reliably closer to what happened than one "
        "guess for all rows, which needs no model. Any pattern that it shows may be chance.",
        f"Do not use this model. For every row, go by {_the_guess(card, words)}. To do better, "
        f"find columns that say more about {words.name}, or more rows.",
        f"{model} is {'worse' if is_worse else 'no better'} than guessing {words.name}.",
    )


def _the_guess(card: Scorecard, words: TargetWords) -> str:
    if "offset" in card.trial.sample.roles and not words.per:
        return "the offset alone"
    if words.classes and not words.event:
        return f"the commonest outcome, {words.classes[int(card.guess[0].argmax())]}"
    return f"{words.measure}, which is {words.text(_overall(card))}"


def _has_chances(card: Scorecard) -> bool:
    return hasattr(card.trial.sample.model, "predict_proba")


def calibration(card: Scorecard, words: TargetWords) -> list[Check]:
    """Whether the predictions come true, on average, for rows that are rated alike."""
    if words.classes and not _has_chances(card):
        return []
    spread = np.sqrt(card.mean(card.loss(card.guess)) / card.mean(card.size))
    spread /= np.sqrt(2) if words.classes else 1
    off = []
    for tier in card.tiers:
        error = tier.actual.error
        if words.is_share:
            # A tier in which nothing happened has no scatter, but is not known exactly.
            chance = np.clip(tier.predicted, 0, 1)
            error = max(error, np.sqrt(chance * (1 - chance) / card.size[tier.rows].sum()))
        gap = Measured(abs(tier.predicted - tier.actual.value), error)
        if gap.is_sure and gap.value > _NOTABLE_GAP * spread:
            off.append((gap.value, tier))
    what = "chances" if words.classes else "predictions"
    if not off:
        text = f"From its lowest {what} to its highest, the model was not clearly off on average."
        return [Check(Severity.FINE, text)]
    tier = max(off, key=lambda each: each[0])[1]
    text = (
        f"For {percent(tier.share)} of rows, {words.measure} was predicted to be "
        f"{words.text(tier.predicted)}, and was {words.text(tier.actual.value)}."
    )
    advice = f"Do not take the model's {what} at face value. Ask the analyst to correct them."
    return [Check(Severity.CARE, text, advice, f"The model's {what} are off for some rows.")]


def quality_section(card: Scorecard, words: TargetWords, caveat: str) -> list[str]:
    """A `caveat` takes the place of any claim."""
    shown, rows = [], card.trial.rows
    if not words.classes or _has_chances(card):
        rating = "how sure the model was" if len(words.classes) > 2 else "the model's prediction"
        caption = (
            f"Rows are grouped by {rating}, and the bars show {words.measure}. With a sound model, "
            "the bars rise from left to right, and end near the dots."
        )
        shown.append(page.figure(partial(charts.draw_tiers, card.tiers, words), caption))
    else:
        caption = f"The share of each outcome that the model got right, on {rows}."
        shown.append(page.figure(partial(charts.draw_share_right, card), caption))
    if not words.is_share and not words.per:
        caption = "Each dot is a row. The nearer it is to the line, the better its prediction."
        said, happened = (words.in_units(v[:, 0]) for v in (card.predicted, card.actual))
        shown.append(page.figure(partial(charts.draw_outcomes, said, happened), caption))
    elif 0 < len(words.classes) <= _MOST_CLASSES:
        shown.append(page.table(_counts(card)))
    text = f"On {rows}, the model {performance(card, words).claim}."
    if not card.gain.is_clear:
        link, joint = ("some", "but") if card.sorts else ("no clear", "and")
        text = (
            f"On {rows}, what happened had {link} link with what the model predicted, "
            f"{joint} its predictions were not clearly closer than one guess for all rows."
        )
    weighted = " Rows are weighted as in the fit." * bool(np.ptp(card.weight))
    return [
        page.heading("How well it predicts"),
        page.paragraph(caveat or text),
        page.side_by_side(*shown),
        page.small_print(card.trial.method + weighted),
    ]


def _counts(card: Scorecard) -> Grid:
    classes = card.trial.sample.model.classes_.tolist()
    chosen = np.eye(len(classes))[card.predicted.argmax(axis=1)]
    counts = chosen.T @ (card.actual * (card.weight / min(card.weight.mean(), 1))[:, None])
    said = {f"said {level_text(c)}": v.round().astype(int) for c, v in zip(classes, counts)}
    return Grid({"truly": classes} | said, caption="Rows, by the outcome that it thought likeliest")
