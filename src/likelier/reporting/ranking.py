"""Which columns matter: what a model loses when it is fitted again without them.

Shuffling a column shows how far a model leans on it, and needs no refit. But a model may lean on a
column that others could replace, so shuffling only chooses the few that are worth a refit.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likelier.errors import DataError
from likelier.reporting import page
from likelier.reporting.column_groups import column_groups
from likelier.reporting.sample import Sample, model_of
from likelier.reporting.scorecard import Measured, Scorecard, forecast
from likelier.reporting.trial import Fold, Trial, refitted
from likelier.reporting.wording import joined, percent

MOST_COLUMNS = 100
_MOST_GROUPS, _MOST_REFITS = 8, 16
_ROWS_WANTED, _ROWS_SHUFFLED = 1_000, 2_000
_WORTH_A_REFIT = 0.01
"""Of the model's lead over guessing."""


class Driver(NamedTuple):
    columns: tuple[str, ...]
    lost: Measured | None
    """Without them, as a share of the model's lead over guessing, if that could be measured."""

    @property
    def is_needed(self) -> bool:
        return self.lost is not None and self.lost.is_clear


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


def _with_cells_of(sample: Sample, columns: Sequence[str], rows: np.ndarray) -> Sample:
    return sample.having({name: sample.table[name].array[rows] for name in columns})


def _folds_for(trial: Trial, rows: int) -> int:
    return min(-(-rows // len(trial.folds[0].test)), len(trial.folds))


def _leaning(card: Scorecard, groups: list[tuple[str, ...]]) -> list[float]:
    """The rise in loss when each group is shuffled among held-out rows."""
    trial, rises = card.trial, np.zeros(len(groups))
    folds = trial.folds[: _folds_for(trial, _ROWS_WANTED // 2)]
    rng = np.random.default_rng(0)
    for fitted, train, test in folds:
        rows = np.resize(rng.permutation(test), _ROWS_SHUFFLED // len(folds))
        part = Scorecard.of(replace(trial, folds=[Fold(fitted, train, rows)]))
        order = rng.permutation(len(rows))
        for k, group in enumerate(groups):
            try:
                said = forecast(model_of(fitted), _with_cells_of(part.trial.tested, group, order))
                rises[k] += part.lead_over(said).value / len(folds)
            except DataError:
                # Only a column that moves the prediction can leave a row with no valid one.
                rises[k] = np.inf
    return rises.tolist()


def rank(card: Scorecard) -> list[Driver]:
    """The groups that the model leans on most: first those that are needed, by what is lost."""
    sample = card.trial.sample
    if not sample.is_dense or len(sample.features) > MOST_COLUMNS or card.gain.value <= 0:
        return []
    groups = column_groups(sample)
    if len(groups) == 1:
        return [Driver(groups[0], Measured(1.0, 0.0))]
    leaning = sorted(zip(_leaning(card, groups), groups), key=lambda each: -each[0])
    chosen = [g for rise, g in leaning if rise > _WORTH_A_REFIT * card.gain.value][:_MOST_GROUPS]
    if card.trial.failure or not chosen:
        return [Driver(group, None) for group in chosen]
    # A slight lead takes more rows to apportion.
    wanted = int(_ROWS_WANTED / min(4 * card.explained, 1))
    count = min(_folds_for(card.trial, wanted), _MOST_REFITS // len(chosen))
    part, drivers = Scorecard.of(card.trial.first(count)), []
    for group in chosen:
        lost = None
        if (blind := without(part, group)) is not None:
            lead = part.gain.value if part.gain.is_clear else card.gain.value
            lost = Measured(*(figure / lead for figure in part.lead_over(blind.predicted)))
        drivers.append(Driver(group, lost))
    return sorted(drivers, key=lambda d: -d.lost.value if d.lost and d.is_needed else 0)


def ranking_section(drivers: list[Driver]) -> list[str]:
    measured = [(d, d.lost) for d in drivers if d.lost is not None]
    if not measured:
        return []
    needed = [(d, lost.value) for d, lost in measured if d.is_needed]
    spare = [name for d, _ in measured if not d.is_needed for name in d.columns]
    parts = [page.heading("Which columns matter")]
    if needed:
        (first, share), caption = needed[0], "Share of its lead over guessing that is lost without"
        lost = "all" if share > 0.995 else percent(share)
        text = (
            f"The model would miss {joined(first.columns)} most: without "
            f"{'them' if first.columns[1:] else 'it'}, {lost} of its lead over guessing is lost."
        )
        rows = [(", ".join(d.columns), min(v, 1), percent(min(v, 1))) for d, v in needed]
        parts += [page.paragraph(text), page.bars(caption, rows)]
    notes = [
        f"{joined(d.columns)} say nearly the same thing, so they are judged together."
        for d, _ in measured
        if d.columns[1:]
    ]
    if spare:
        notes.append(
            f"The model {'also ' * bool(needed)}leans on {joined(spare, 8)}, but no clear loss "
            "showed in the test: other columns can stand in, or the rows are too few to tell."
        )
    method = (
        "Copies of the model were fitted again without each of the columns that it leans on most, "
        "and tried on held-out rows. Columns overlap, so the shares need not add up to 100 %."
    )
    return [*parts, page.bullets(notes), page.small_print(method)]
