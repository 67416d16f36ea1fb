"""Columns that give the answer away, as one that is filled in after the outcome does."""

import numpy as np
import pandas as pd

from likelier.arrays import Array, Index
from likelier.errors import counted
from likelier.reporting import page
from likelier.reporting.account import Check, Severity
from likelier.reporting.predictions import explained_text
from likelier.reporting.ranking import Driver, without
from likelier.reporting.sample import Sample, numbers_of
from likelier.reporting.scorecard import Scorecard, outcomes, rarer_class, sizes
from likelier.reporting.target_words import TargetWords
from likelier.reporting.wording import cell_text, joined, percent, quoted

_GIVES_AWAY_A_CLASS, _GIVES_AWAY_AN_AMOUNT = 0.9, 0.98
"""The share of the outcome's variation that one column explains."""
_TOO_GOOD = 0.995
_FEWEST_ROWS = 30
_TELLTALE_SHARE = 0.2
"""Of all the events, in rows that one value marks out without exception."""
_MOST_VALUES = 8
_WHEN = "known at the time when a prediction is needed"


def revealing_columns(sample: Sample) -> list[str]:
    """Those that all but settle the outcome by themselves, the most revealing first."""
    if not sample.is_dense or len(sample) < _FEWEST_ROWS:
        return []
    y, least = outcomes(sample), _GIVES_AWAY_A_CLASS
    if y.shape[1] == 1:
        y = pd.DataFrame(y / sizes(sample)[:, None]).rank().to_numpy()
        least = _GIVES_AWAY_AN_AMOUNT if len(np.unique(y)) > 2 else least
    order, numeric = np.random.default_rng(0).permutation(len(y)), set(sample.numeric)
    y, table = y[order], sample.table.iloc[order]
    shares = {name: _explained(table[name], name in numeric, y) for name in sample.features}
    if max(shares.values(), default=0) < least:
        return []
    # Once one column leaks, another that is nearly as telling is likely to be worked out from it.
    return sorted((n for n in shares if 1 - shares[n] <= 2 * (1 - least)), key=lambda n: -shares[n])


def _explained(column: pd.Series, is_number: bool, y: Array) -> float:
    """From how far the outcomes of neighbours differ, when rows are sorted by the column (Rice,
    1984). It needs no model, and takes in thresholds, curves and empty cells."""
    if column.dtype.kind == "M" or not (spread := y.var(axis=0).sum()):
        return 0.0
    keys = numbers_of(column).to_numpy() if is_number else pd.factorize(column)[0]
    order = keys.argsort(kind="stable")
    steps, gaps = np.diff(keys[order]), np.square(np.diff(y[order], axis=0)).sum(axis=1)
    # Neighbours in time are alike with no leak, and a count of the rows is a clock.
    if is_number and steps[0] and (steps == steps[0]).all():
        return 0.0
    if not is_number:
        gaps = gaps[steps == 0] if np.mean(steps == 0) > 0.5 else gaps
    return float(1 - gaps.mean() / (2 * spread))


def leak_check(card: Scorecard, columns: list[str], words: TargetWords) -> Check:
    """`card` is of cross-validation, and `columns` are the revealing ones."""
    names, it, each = joined(columns), *(("them", "each ") if columns[1:] else ("it", ""))
    text = (
        f"By itself, {each and 'each of '}{names} all but settles {words.name}. That usually means "
        "that it is recorded after the outcome, or worked out from it. If so, the model will do "
        "far worse in use than on this page."
    )
    others = len(card.trial.sample.features) > len(columns)
    if others and not card.trial.failure and (blind := without(card, columns)) is not None:
        left = f"the model explains {explained_text(blind.explained)} of the variation"
        left = left if blind.gain.is_clear else "the model is no better than guessing"
        text += f" Without {it}, {left}."
    advice = (
        f"Ask whoever keeps the table whether {each and 'each of '}{names} is {_WHEN}. If not, "
        f"have the model fitted again without {it}. If so, the figures below stand."
    )
    headline = f"{names} give{'' if each else 's'} the answer away, so the results may be too good."
    return Check(Severity.STOP, text, advice, headline)


def subtler_leaks(card: Scorecard, drivers: list[Driver], words: TargetWords) -> list[Check]:
    """Where no single column settles every row."""
    sample = card.trial.sample
    if not sample.is_dense or len(sample) < _FEWEST_ROWS:
        return []
    if card.explained > _TOO_GOOD and not card.trial.failure:
        needed = [name for driver in drivers if driver.is_needed for name in driver.columns]
        names = joined(needed) if needed else "the columns"
        text = f"The model is almost never wrong, as happens when {words.name} is worked out from "
        advice = f"Before use, make sure that {names} will be {_WHEN}."
        headline = f"Results this good are rare: {names} may give the answer away."
        return [Check(Severity.CARE, f"{text}{names}.", advice, headline)]
    if words.classes and words.event and (found := _telltale(sample)):
        name, value, rows = found
        text = (
            f"In all {counted(rows, 'row')} where {quoted(name)} is {value}, {words.name} is "
            f"{words.event}. It may be recorded after the outcome."
        )
        advice = f"Before use, make sure that {quoted(name)} is {_WHEN}."
        headline = f"For some rows, {quoted(name)} gives the answer away."
        return [Check(Severity.CARE, text, advice, headline)]
    return [Check(Severity.FINE, "No single column gives the answer away.")]


def _telltale(sample: Sample) -> tuple[str, str, int] | None:
    """A column, its value and a count of rows, of which every one had the rarer outcome."""
    happened, numeric = outcomes(sample)[:, rarer_class(sample)] > 0, set(sample.numeric)
    least, found = max(_FEWEST_ROWS, _TELLTALE_SHARE * happened.sum()), []
    for name in sample.features:
        column = sample.table[name]
        marks = {"filled in": column.notna(), "empty": column.isna()}
        if name not in numeric or column.nunique() == 2:
            counts = column[happened].value_counts()
            marks |= {quoted(value): column == value for value in counts.index[counts >= least]}
        elif column.dtype.kind != "M":
            marks["above zero"] = numbers_of(column) > 0
        found += [
            (name, value, int(rows.sum()))
            for value, rows in marks.items()
            if rows.sum() >= least and happened[rows.to_numpy()].all()
        ]
    return max(found, key=lambda each: each[2], default=None)


def leak_section(sample: Sample, name: str, words: TargetWords) -> list[str]:
    """The outcome for each of a column's values, for the reader to judge."""
    y, size, w = outcomes(sample), sizes(sample), sample.weight
    event, rows = rarer_class(sample), []
    for label, at in _value_groups(sample.table[name], name in sample.numeric).items():
        means = w[at] @ y[at] / (w[at] @ size[at])
        k = int(means.argmax()) if len(means) > 2 else event
        text = f"{percent(means[k])} {words.classes[k]}" if len(means) > 2 else words.text(means[k])
        rows.append((f"{label} ({counted(len(at), 'row')})", float(words.in_units(means[k])), text))
    what = f"the commonest {words.name}" if len(words.classes) > 2 else words.measure
    return [
        page.heading(f"How {quoted(name)} gives the answer away"),
        page.bars(f"By its value: {what}", rows),
    ]


def _value_groups(column: pd.Series, is_number: bool) -> dict[str, Index]:
    column = column.reset_index(drop=True)
    keys, is_range = column, is_number and column.nunique() > _MOST_VALUES
    if is_range:
        keys = numbers_of(column).rank(method="min", pct=True) * (_MOST_VALUES - 2) // 1.000001
    groups = [part for _, part in column.groupby(keys, dropna=False, sort=is_number)]
    if not is_number:
        groups = sorted(groups, key=len, reverse=True)[:_MOST_VALUES]

    def label(part: pd.Series) -> str:
        ends = (part.min(), part.max()) if is_range else part[:1]
        return " to ".join(dict.fromkeys(map(cell_text, ends)))

    return {label(part): part.index.to_numpy() for part in groups}
