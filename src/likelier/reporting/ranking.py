"""Which columns matter: what a model loses when it is fitted again without them.

Shuffling a column shows how far a model leans on it, and needs no refit. But a model may lean on a
column that others could replace, so shuffling only chooses the few that are worth a refit.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likelier.arrays import Index
from likelier.errors import DataError
from likelier.reporting import page
from likelier.reporting.column_groups import Redundancy
from likelier.reporting.sample import Sample, model_of
from likelier.reporting.scorecard import Scorecard, forecast
from likelier.reporting.trial import Fold, Trial, refitted
from likelier.reporting.wording import joined, percent

MOST_COLUMNS = 100
_MOST_GROUPS, _MOST_REFITS = 6, 12
_ROWS_WANTED, _ROWS_SHUFFLED = 250, 1_000
_NOTABLE = 0.005
"""Of the model's lead over guessing."""
ESSENTIAL = 0.1
"""A group whose loss costs less of that lead than this is one that the model can spare."""


class Driver(NamedTuple):
    columns: tuple[str, ...]
    lost: float | None
    """Without them, as a share of the model's lead over guessing, if that was measured."""
    is_repeated: bool = False
    """Whether other columns hold most of what they do."""

    @property
    def is_needed(self) -> bool:
        return self.lost is not None and self.lost >= _NOTABLE


def without(card: Scorecard, columns: Sequence[str]) -> Scorecard | None:
    """The same trial, of copies to which these columns say nothing.

    A formula needs all its columns, so they are made constant. A curve needs its column to vary,
    and then they are shuffled.
    """
    trial, sample = card.trial, card.trial.sample
    order = np.random.default_rng(0).permutation(len(sample))
    filled = sample.table[list(columns)].notna().sum(axis=1).to_numpy().argmax()
    for rows in (np.full(len(sample), filled), order):
        blank = _with_cells_of(sample, columns, rows)
        try:
            folds = [
                Fold(refitted(model_of(fitted), blank.take(train)), train, test)
                for fitted, train, test in trial.folds
            ]
            return replace(card, predicted=Trial(blank, trial.holdout, folds).each_row(forecast))
        except ValueError:
            continue
    return None


def _with_cells_of(sample: Sample, columns: Sequence[str], rows: Index) -> Sample:
    return sample.having({name: sample.table[name].array[rows] for name in columns})


def _leaning(card: Scorecard, groups: list[tuple[str, ...]]) -> dict[tuple[str, ...], float]:
    """The rise in loss when each group is shuffled among held-out rows, over the model's lead."""
    trial, rises = card.trial, dict.fromkeys(groups, 0.0)
    folds, rng = _enough_folds(trial, _ROWS_SHUFFLED // 2), np.random.default_rng(0)
    for fitted, train, test in folds:
        # Few rows are shuffled several times over, and a slight lead takes more to apportion.
        count = int(_ROWS_SHUFFLED / min(4 * card.explained, 1) / len(folds))
        rows = np.resize(rng.permutation(test), min(count, max(len(test), _ROWS_SHUFFLED)))
        part = Scorecard.of(replace(trial, folds=[Fold(fitted, train, rows)]))
        order = rng.permutation(len(rows))
        for group in groups:
            try:
                said = forecast(model_of(fitted), _with_cells_of(part.trial.tested, group, order))
                rises[group] += part.lead_over(said).value / card.gain.value / len(folds)
            except DataError:
                # Only a column that moves the prediction can leave a row with no valid one.
                rises[group] = np.inf
    return rises


def _enough_folds(trial: Trial, rows: int) -> list[Fold]:
    return trial.folds[: -(-rows // len(trial.folds[0].test))]


def _lost(card: Scorecard, columns: Sequence[str], lead: float) -> float | None:
    """For a model that is right, the rise in loss is how far its predictions move, which takes few
    rows to measure. No model is quite right, so this is kept near the rise that is seen."""
    if (blind := without(card, columns)) is None:
        return None
    itself = replace(card, actual=card.predicted)
    moved = card.mean(itself.loss(blind.predicted)) / (card.mean(itself.loss(card.guess)) or np.inf)
    seen, error = (figure / lead for figure in card.lead_over(blind.predicted))
    return min(float(np.clip(moved, seen - 2 * error, seen + error)), 1)


def can_rank(sample: Sample) -> bool:
    return sample.is_dense and 0 < len(sample.features) <= MOST_COLUMNS


def rank(card: Scorecard, redundancy: Redundancy) -> list[Driver]:
    """First the groups that are needed, by what is lost, and then others that are leant on."""
    if len(groups := redundancy.groups) == 1:
        return [Driver(groups[0], None)]
    leaning = _leaning(card, groups)
    groups = sorted((g for g in groups if leaning[g] > 2 * _NOTABLE), key=lambda g: -leaning[g])
    # In a linear model, the loss without a column is half this product.
    own = {group: redundancy.own_share(group) for group in groups}
    chosen = sorted(groups, key=lambda group: -leaning[group] * own[group])[:_MOST_GROUPS]
    lost: dict[tuple[str, ...], float | None] = {}
    if chosen and not card.trial.failure:
        folds = _enough_folds(card.trial, _ROWS_WANTED)[: _MOST_REFITS // len(chosen)]
        part = Scorecard.of(replace(card.trial, folds=folds))
        lead = (part if part.gain.is_clear else card).gain.value
        lost = {group: _lost(part, group, lead) for group in chosen}
    drivers = [Driver(group, lost.get(group), own[group] < 0.5) for group in groups]
    return sorted(drivers, key=lambda driver: -(driver.lost or 0) * driver.is_needed)


def ranking_section(drivers: list[Driver]) -> list[str]:
    if all(driver.lost is None for driver in drivers):
        return []
    needed = [(d.columns, d.lost or 0) for d in drivers if d.is_needed]
    parts = [page.heading("Which columns matter")]
    if needed:
        (first, share), caption = needed[0], "How much of its lead over guessing is lost without:"
        lost = "all or nearly all" if share > 0.95 else f"about {_rough(share)}"
        text = (
            f"The model would miss {joined(first)} most: without {'them' if first[1:] else 'it'}, "
            f"{lost} of its lead over guessing is lost."
        )
        text += " So none is essential: others can stand in for each." * (share < ESSENTIAL)
        rows = [(", ".join(columns), share, _rough(share)) for columns, share in needed]
        parts += [page.paragraph(text), page.bars(caption, rows, 2 * ESSENTIAL)]
    else:
        parts.append(
            page.paragraph(
                "The model would do about as well without any one of the columns that it leans on."
            )
        )
    notes = []
    if any(columns[1:] for columns, _ in needed):
        notes.append("Columns on one line largely repeat one another, so they are judged together.")
    spare = [d for d in drivers[: 2 * _MOST_GROUPS] if d.is_repeated and not d.is_needed]
    if spare:
        names = joined([name for driver in spare for name in driver.columns], 6)
        notes.append(f"The model also leans on {names}, but other columns hold much the same.")
    notes.append(
        "Copies of the model were fitted again without the columns that it leans on most, one at a "
        "time. Columns overlap, so the shares need not add up to 100 %."
    )
    return [*parts, page.small_print(" ".join(notes))]


def _rough(share: float) -> str:
    return percent(round(share, 2) or share)
