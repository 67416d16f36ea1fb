"""The report's account of a classifier or a regression."""

from functools import partial

from likelier.estimator.summary import Grid
from likelier.reporting import charts, leaks, page
from likelier.reporting.account import Account, Check, Severity
from likelier.reporting.column_groups import Redundancy
from likelier.reporting.coverage import Coverage
from likelier.reporting.examination import NOTABLE_SHORTFALL, Examination
from likelier.reporting.new_table import Changes
from likelier.reporting.predictions import (
    against_guessing,
    calibration,
    explained_text,
    misses,
    performance,
    quality_section,
)
from likelier.reporting.ranking import (
    ESSENTIAL,
    MOST_COLUMNS,
    Driver,
    can_rank,
    rank,
    ranking_section,
)
from likelier.reporting.sample import model_of
from likelier.reporting.scorecard import Scorecard
from likelier.reporting.target_words import TargetWords
from likelier.reporting.trial import Holdout
from likelier.reporting.what_if import WhatIf
from likelier.reporting.wording import amount, cell_text, joined, percent, quoted

_GRAVE_SHORTFALL = 0.5
WATCH = "Check the model again on each new table, since what it has learnt can go out of date."


def of_model(examined: Examination, changes: Changes, noticed: list[Check]) -> Account:
    """Checks of the table and of the fit come first, as they explain any later ones that fail."""
    card, copies, sample = examined.main, examined.copies, examined.sample
    words, revealing = TargetWords.of(sample), leaks.revealing_columns(sample)
    checks = _against_a_refit(examined, words, changes.broken)
    has_failed = not card.gain.is_clear or any(c.severity is Severity.STOP for c in checks)
    checks += [*(changes.as_faults() if has_failed else changes.checks), *noticed]
    if revealing:
        checks.insert(0, leaks.leak_check(copies, revealing, words))
    checks += _over_time(examined, words)
    guessing = against_guessing(card, words)
    if any(check.severity is Severity.STOP for check in checks):
        # Its cause is known, and has its own remedy.
        guessing = guessing._replace(advice="")
    checks += [*_untested(card), guessing]
    coverage, has_skill = Coverage.of(card), card.gain.is_clear or card.sorts
    checks += calibration(card, words) if has_skill else []
    checks += [coverage.check()] if coverage else []
    caveat = (
        f"Do not quote these figures until {joined(revealing)} can be trusted." if revealing else ""
    )
    parts = leaks.leak_section(sample, revealing[0], words) if revealing else []
    parts += [*quality_section(card, words, caveat), *_comparison_section(examined, words)]
    parts = [*changes.parts, *parts] if changes.broken else [*parts, *changes.parts]
    is_stale = examined.is_new_table and any(c.severity is Severity.STOP for c in checks)
    drivers: list[Driver] = []
    if (copies.gain.is_clear or copies.sorts) and copies.explained > 0:
        drivers, shown = ([], []) if revealing or is_stale else _columns(examined, words)
        checks += [] if revealing else leaks.subtler_leaks(copies, drivers, words)
        parts += shown
    if revealing:
        checks = [check for check in checks if check.severity is not Severity.FINE]
    claim, figures = performance(card, words)
    if coverage:
        figures["of outcomes fell in ranges meant to hold 90 %"] = percent(coverage.share)
    where = {Holdout.SHUFFLED: "rows that it had not seen"}.get(card.trial.holdout, card.trial.rows)
    lead = (
        f"On {where}, it explains {explained_text(card.explained)} of the variation in "
        f"{words.modelled}, where guessing would explain none and a perfect model all."
    )
    if drivers and (drivers[0].lost or 0) >= ESSENTIAL:
        lead += f" It relies most on {joined(drivers[0].columns)}."
    advice = [_use(card, words, coverage), WATCH]
    failure = card.trial.failure
    technical = [page.paragraph(f"No rows could be held out: {failure}")] * bool(failure)
    return Account(f"The model {claim}.", lead, advice, figures, checks, parts, technical)


def _use(card: Scorecard, words: TargetWords, coverage: Coverage | None) -> str:
    if words.per:
        return "Use the model's rates to compare groups of rows, or to plan or price for them."
    if card.explained < (0.5 if words.event else 0.25):
        return (
            "Use the model to compare groups of rows, or to choose which to deal with first. It "
            "cannot say for sure what will happen in any one row."
        )
    if words.is_share:
        return "Use the model on rows like these, and look twice where it is unsure."
    if coverage and coverage.check().severity is Severity.FINE:
        return "Use the model on rows like these, and plan on its range as well as its prediction."
    return "Use the model on rows like these, and allow for its average miss."


def _untested(card: Scorecard) -> list[Check]:
    trial = card.trial
    if trial.failure:
        text = "No rows could be set aside, so the figures below flatter it. It may do much worse."
        advice = "Test the model on more rows before you rely on it."
        return [Check(Severity.STOP, text, advice, "The model could not be tested.")]
    groupings = getattr(trial.sample.model, "group_sd_", None)
    if not groupings or trial.holdout is not Holdout.SHUFFLED:
        return []
    text = f"The model learns about each {joined(groupings)}. Expect it to do worse on a new one."
    return [Check(Severity.NOTE, text)]


def _against_a_refit(examined: Examination, words: TargetWords, broken: list[str]) -> list[Check]:
    saved, copies = examined.main, examined.copies
    if not examined.is_new_table or copies.trial.failure or not copies.gain.is_clear:
        return []
    text = (
        f"On this table, the saved model explains {explained_text(saved.explained)} of the "
        f"variation in {words.modelled}, and one that is fitted afresh explains "
        f"{explained_text(copies.explained)}."
    )
    shortfall = saved.shortfall(copies.in_order_of(saved))
    advice = "" if broken else "If the table is right, have the model fitted again on recent rows."
    if shortfall > _GRAVE_SHORTFALL:
        text += f" The likely cause is a change in {joined(broken)}." if broken else ""
        return [Check(Severity.STOP, text, advice, "The saved model has gone bad on this table.")]
    if shortfall > NOTABLE_SHORTFALL:
        return [Check(Severity.CARE, text, advice, "A model fitted afresh would do better.")]
    return [Check(Severity.FINE, f"{text} There is no clear need to fit it again.")]


def _over_time(examined: Examination, words: TargetWords) -> list[Check]:
    if (dates := examined.dates) is None:
        return []
    if (latest := examined.latest) is None:
        text = (
            f"A copy that was fitted on the earlier rows, by {quoted(dates.name)}, could not "
            "predict the latest. The figures here are for rows from the same period."
        )
        return [Check(Severity.CARE, text, "Do not use the model to forecast until it is tested.")]
    text = (
        f"Fitted on rows before {cell_text(dates.iloc[latest.trial.places].min())}, the model "
        f"explains {explained_text(latest.explained)} of the variation in the rest."
    )
    if not examined.is_worse_ahead:
        return [Check(Severity.FINE, f"It was tested on the future too. {text}")]
    text += (
        " Tested on rows from the period that it was fitted on, it seems to explain "
        f"{explained_text(examined.copies.explained)}."
    )
    if latest.gain.is_clear or not examined.copies.gain.is_clear:
        advice = "Plan on the figures for the latest rows, and have the model fitted again often."
        headline = (
            "The model does worse on the future than on the past, so these figures look ahead."
        )
        return [Check(Severity.CARE, text, advice, headline)]
    advice = (
        "Do not forecast with this model. Ask the analyst whether things have changed, or whether "
        "it carries a curve on beyond the dates that it has seen."
    )
    headline = "The model cannot forecast: on the latest rows, it does not beat a guess."
    return [Check(Severity.STOP, text, advice, headline)]


def _comparison_section(examined: Examination, words: TargetWords) -> list[str]:
    latest, dates, copies = examined.latest, examined.dates, examined.copies
    if latest is not None and dates is not None:
        when = dates.iloc[latest.trial.places]
        title, cards = "How well it looks ahead", {"shuffled rows": copies, "latest rows": latest}
        text = (
            "A test on shuffled rows lets a model see the days on either side, which a forecast "
            f"cannot. So a copy was also fitted on the rows before {cell_text(when.min())}, by "
            f"{quoted(dates.name)}, and asked to predict the rest, up to {cell_text(when.max())}."
        )
        caption = f"Over the latest rows: {words.measure}."
        shown = [page.figure(partial(charts.draw_over_time, latest, when, words), caption)]
    elif examined.is_new_table and not copies.trial.failure:
        title, cards = "Would a fresh fit do better?", {"saved": examined.main, "fresh": copies}
        text = "Copies of the model were fitted on parts of this table, and tried on the rest."
        shown = []
    else:
        return []
    figures = {name: _figures(card, words) for name, card in cards.items()}
    grid = {"": list(next(iter(figures.values())))} | {k: [*v.values()] for k, v in figures.items()}
    shown.append(page.table(Grid(grid)))
    return [page.heading(title), page.paragraph(text), page.side_by_side(*shown)]


def _figures(card: Scorecard, words: TargetWords) -> dict[str, str]:
    figures = {"variation explained": explained_text(card.explained)}
    if words.classes:
        return figures | {"predicted right": percent(card.mean(card.right))}
    coverage = Coverage.of(card)
    return figures | {
        "average miss": amount(misses(card, words)[0]),
        "held by its 90 % ranges": percent(coverage.share) if coverage else "no ranges",
    }


def _columns(examined: Examination, words: TargetWords) -> tuple[list[Driver], list[str]]:
    """The columns that matter, and the sections about them."""
    sample, trial = examined.sample, examined.copies.trial
    if not can_rank(sample):
        text = f"Columns are not ranked in a sparse table, or in one of over {MOST_COLUMNS}."
        return [], [page.small_print(text)] if sample.features else []
    redundancy = Redundancy.of(sample)
    drivers = rank(examined.copies, redundancy)
    copies = [] if examined.is_new_table else [model_of(fold.fitted) for fold in trial.folds]
    effects = WhatIf(sample, words, redundancy, copies).section(drivers)
    # Shares of a lead that may be chance would mean nothing.
    return drivers, (ranking_section(drivers) if examined.copies.gain.is_clear else []) + effects
