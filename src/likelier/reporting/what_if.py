"""How the prediction changes with each column, against that for a typical row.

Only the model's predictions are used, so any model can be shown. A column that others all but fix,
such as a total beside its parts, can have a huge coefficient that theirs cancel. To change it alone
would describe rows that cannot exist, so real rows are compared instead.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from likelier.arrays import Array, Index
from likelier.data.quantiles import weighted_quantiles
from likelier.errors import DataError, counted
from likelier.reporting import charts, page
from likelier.reporting.column_groups import Redundancy
from likelier.reporting.ranking import Driver
from likelier.reporting.sample import Sample, numbers_of
from likelier.reporting.scorecard import forecast, rarer_class, sizes
from likelier.reporting.target_words import TargetWords
from likelier.reporting.wording import amount, cell_text, joined, percent, quoted, signed

_MOST_PANELS, _MOST_LEVELS, _MOST_SERIES = 6, 8, 5
_FEWEST_ROWS = 20
"""A level's effect is not shown on the word of fewer rows, unless the table itself is small."""
_POINTS, _MOST_WEEKS, _RANGES, _TAIL = 40, 1_000, 12, 0.025
_STUDENT_90 = 2.13
"""Nine in ten of Student's deviates lie within this, at five folds' degrees of freedom."""
_TIED = "Other columns change with this one, so these are averages over real rows."


class ColumnResponse(NamedTuple):
    """The predictions along one column."""

    values: Array
    said: Array
    """values × classes"""
    usual: int
    """The position of the typical value."""
    margins: Array | None = None
    """Of each prediction's difference from the typical one."""
    note: str = ""

    def without_odd_days(self) -> Self:
        """A holiday would otherwise pass for the low point of a trend."""
        smooth = partial(median_filter, size=(5, 1), mode="nearest")
        margins = None if self.margins is None else smooth(self.margins)
        note = "Holidays and other odd days are smoothed out."
        return self._replace(said=smooth(self.said), margins=margins, note=note)


@dataclass(frozen=True, eq=False)
class WhatIf:
    sample: Sample
    words: TargetWords
    redundancy: Redundancy
    copies: list[Any]
    """Those of cross-validation, if it was on the model's own table. They give the margins."""

    def section(self, drivers: list[Driver]) -> list[str]:
        if self.words.classes and not hasattr(self.sample.model, "predict_proba"):
            return []
        try:
            usual = self._predicted({})[0]
        except DataError:
            return []
        each = (panel for driver in drivers for panel in self._panels(driver.columns))
        if not (panels := list(islice(each, _MOST_PANELS))):
            return []
        k = int(usual.argmax()) if len(usual) > 2 else self._event
        text = (
            "A typical row has the middle or commonest value in every column. For it, the model "
            f"puts {self._subject(k)} at {self._text(usual[k])}. Each panel changes one thing "
            "about that row, unless it says otherwise. These are patterns in the table, and need "
            "not be causes."
        )
        shown = page.side_by_side(*panels)
        return [page.heading("What moves the prediction"), page.paragraph(text), shown]

    @cached_property
    def _event(self) -> int:
        return rarer_class(self.sample)

    @cached_property
    def _mass(self) -> Array:
        return self.sample.weight * sizes(self.sample)

    @cached_property
    def _rates(self) -> Array:
        return forecast(self.sample.model, self.sample) / sizes(self.sample)[:, None]

    @cached_property
    def _ordinary_days(self) -> dict[str, Any]:
        """The middle date may be a Sunday, so it gives way to the most ordinary day of its week."""
        usual, table = {}, self.sample.table
        for name in (each for each in self.sample.numeric if table[each].dtype.kind == "M"):
            days = self.sample.usual[name] + np.arange(-3, 4) * np.timedelta64(1, "D")
            days = days[pd.Index(days).dayofweek.isin(table[name].dt.dayofweek)]
            said = forecast(self.sample.model, self.sample.typical({name: days}))[:, -1]
            usual[name] = days[said.argsort(kind="stable")[len(days) // 2]]
        return usual

    @property
    def _usual(self) -> dict[str, Any]:
        return self.sample.usual | self._ordinary_days

    def _subject(self, k: int) -> str:
        words = self.words
        if label := words.classes[k] if words.classes else words.event:
            return f"the chance that {words.name} is {label}"
        return f"{words.name}{words.per}"

    def _text(self, value: float) -> str:
        return percent(value) if self.words.is_share else amount(value)

    def _change(self, value: float, usual: float) -> str:
        if self.words.is_share:
            return f"{signed(round(100 * (value - usual), 1), 2)} points"
        if self.words.is_relative and min(value, usual) > 0:
            return f"×{value / usual:.2f}"
        return signed(value - usual)

    def _predicted(self, varied: dict[str, Any], model: Any = None) -> Array:
        count = max(map(len, varied.values()), default=1)
        dates = {name: np.repeat(day, count) for name, day in self._ordinary_days.items()}
        rows = self.sample.typical(dates | varied)
        said = forecast(self.sample.model if model is None else model, rows)
        return self.words.in_units(said / sizes(rows)[:, None])

    def _varying(self, name: str, values: Array, usual: int) -> ColumnResponse:
        """With the jackknife's 90 % margins, from copies that each lack one fold."""
        margins = None
        if len(self.copies) > 1:
            each = np.array([self._predicted({name: values}, copy) for copy in self.copies])
            margins = _STUDENT_90 * np.sqrt((len(each) - 1) * (each - each[:, [usual]]).var(axis=0))
        return ColumnResponse(values, self._predicted({name: values}), usual, margins)

    def _averages(self, codes: Index) -> Array:
        """The mean prediction for the rows of each code. A code of -1 is left out."""
        totals = [np.bincount(codes + 1, self._mass * each)[1:] for each in self._rates.T]
        return np.column_stack(totals) / np.bincount(codes + 1, self._mass)[1:, None]

    def _is_number(self, name: str) -> bool:
        return name in self.sample.numeric and self.sample.table[name].nunique() > 2

    def _codes(self, name: str) -> Index:
        """Each row's level, or its range of a number."""
        column = self.sample.table[name]
        if not self._is_number(name):
            return pd.factorize(column, use_na_sentinel=False)[0]
        count = np.clip(len(column) // _FEWEST_ROWS, 2, _RANGES)
        return pd.factorize(np.ceil(numbers_of(column).rank(pct=True) * count), sort=True)[0]

    def _telling(self, name: str) -> float:
        codes = self._codes(name)
        return float(self._averages(codes)[codes].var(axis=0).sum())

    def _panels(self, group: tuple[str, ...]) -> list[str]:
        name = max(group, key=self._telling) if group[1:] else group[0]
        try:
            if not self._is_number(name):
                return self._of_levels(name)
            if not self.redundancy.is_free(name).all():
                return self._curve(name, self._along_real_rows(name))
            grid = self._grid(name)
            usual = int(np.abs(grid - self._usual[name]).argmin())
            found = self._varying(name, grid, usual)
            if grid.dtype.kind == "M" and len(grid) > _POINTS:
                found = found.without_odd_days()
            return self._of_weekdays(name) + self._curve(name, found)
        except DataError:
            # The model may have no valid prediction for a row that never occurs.
            return []

    def _along_real_rows(self, name: str) -> ColumnResponse:
        column, codes = self.sample.table[name], self._codes(name)
        column = column if column.dtype.kind == "M" else numbers_of(column)
        middles = column[codes >= 0].groupby(codes[codes >= 0]).median().to_numpy()
        usual = int(np.abs(middles - self._usual[name]).argmin())
        return ColumnResponse(
            middles, self.words.in_units(self._averages(codes)), usual, note=_TIED
        )

    def _of_levels(self, name: str) -> list[str]:
        codes, levels = pd.factorize(self.sample.table[name], use_na_sentinel=False)
        rows, fewest = np.bincount(codes), min(_FEWEST_ROWS, len(codes) // 10)
        if self.words.per:
            # A row of a summarised table stands for many.
            rows = np.maximum(rows, np.bincount(codes, self.sample.amounts()))
        order = np.argsort(-np.bincount(codes, self._mass), kind="stable")
        if len(common := order[rows[order] >= fewest]) < 2:
            return []
        values = np.asarray(levels)[common]
        free = np.broadcast_to(self.redundancy.is_free(name, values.tolist()), len(values))
        if free[0] and free.sum() > 1:
            found = self._varying(name, values[free], 0)
            if tied := [cell_text(value) for value in values[~free]]:
                note = f"Not shown: {joined(tied)}, with which other columns change too."
                found = found._replace(note=note)
        else:
            found = ColumnResponse(
                values, self.words.in_units(self._averages(codes)[common]), 0, note=_TIED
            )
        if rare := len(levels) - len(common):
            note = f"Too rare to judge: {counted(rare, 'value')} with under {fewest} rows."
            found = found._replace(note=f"{found.note} {note}")
        return [self._bars(name, [cell_text(value) for value in found.values], found)]

    def _shown_class(self, found: ColumnResponse) -> int:
        return int(np.ptp(found.said, axis=0).argmax()) if found.said.shape[1] > 2 else self._event

    def _bars(self, title: str, labels: list[str], found: ColumnResponse) -> str:
        """The first label is the typical row's."""
        k, note = self._shown_class(found), found.note
        values, order = found.said[:, k], np.argsort(-found.said[:, k], kind="stable")
        if len(order) > _MOST_LEVELS + 2:
            ends = {0, *order[: _MOST_LEVELS // 2], *order[-_MOST_LEVELS // 2 :]}
            note = f"Another {len(order) - len(ends)} lie between these. {note}"
            order = order[np.isin(order, list(ends))]
        changes = values - values[0]
        unsure = np.abs(changes) < (0 if found.margins is None else found.margins[:, k])
        texts = [self._change(v, values[0]) + "*" * int(u) for v, u in zip(values, unsure)]
        rows = [(labels[at], changes[at], texts[at] if at else "typical") for at in order]
        note = "* Within the margin of error. " * bool(unsure[order].any()) + note.strip()
        text = f"No value differs clearly from {quoted(labels[0])}."
        if far := int(np.abs(changes * ~unsure).argmax()):
            text = (
                f"With {quoted(labels[far])} in place of {quoted(labels[0])}, {self._subject(k)} "
                f"goes from {self._text(values[0])} to {self._text(values[far])}."
            )
        small = [page.small_print(note)] if note else []
        quartiles = self.words.in_units(np.quantile(self._rates[:, k], [0.25, 0.75]))
        bars = page.bars("", rows, float(np.nan_to_num(np.ptp(quartiles), posinf=0)))
        return page.panel(title, page.paragraph(text), bars, *small)

    def _of_weekdays(self, name: str) -> list[str]:
        """A curve over years cannot show a weekly pattern, which is often the larger."""
        column = self.sample.table[name]
        if column.dtype.kind != "M":
            return []
        days = pd.Timestamp(self._usual[name]) + pd.to_timedelta(np.arange(8), unit="D")
        said = self._predicted({name: days})
        drift = np.abs(said[7] - said[0]).max() + 1e-3 * np.abs(said).max()
        if np.abs(said - np.linspace(said[0], said[7], 8)).max() <= drift:
            return []
        days = days[:7][days[:7].dayofweek.isin(column.dt.dayofweek)]
        found = self._varying(name, days.to_numpy(), 0)
        return [self._bars(f"{name}: the day of the week", list(days.day_name()), found)]

    def _grid(self, name: str) -> Array:
        """The column's usual range, without the extremes at which a curve rests on few rows."""
        column, usual = self.sample.table[name], self._usual[name]
        filled, is_date = column.notna().to_numpy(), column.dtype.kind == "M"
        values = (column if is_date else numbers_of(column)).to_numpy()[filled]
        low, high = weighted_quantiles(values, self._mass[filled], np.array([_TAIL, 1 - _TAIL]))
        inside = np.unique(values[(low <= values) & (values <= high)])
        if is_date and high - low > 20 * (week := np.timedelta64(7, "D")):
            # Whole weeks keep to the typical row's weekday.
            step = week * -(-(high - low) // (week * _MOST_WEEKS))
            return usual + step * np.arange(-((usual - low) // step), (high - usual) // step + 1)
        if len(inside) <= _POINTS:
            return inside
        spaced = low + (high - low) * np.linspace(0, 1, _POINTS)
        return np.unique([usual, *inside[np.searchsorted(inside[:-1], spaced)]])

    def _curve(self, name: str, found: ColumnResponse) -> list[str]:
        (x, said, at, margins, note), k = found, self._shown_class(found)
        curve = said[:, k]
        if not np.ptp(curve) > 1e-6 * np.abs(curve).max():
            return []
        a, b = sorted([int(curve.argmin()), int(curve.argmax())])
        text = (
            f"From {cell_text(x[a])} to {cell_text(x[b])}, {self._subject(k)} "
            f"{'rises' if curve[b] > curve[a] else 'falls'} from {self._text(curve[a])} to "
            f"{self._text(curve[b])} ({self._change(curve[b], curve[a])})."
        )
        if margins is not None and (np.abs(curve - curve[at]) <= margins[:, k])[[a, b]].all():
            text += " That is within the margin of error."
        drawn, labels, band = np.array([k]), [], None
        caption = f"The dot marks a typical value, {cell_text(x[at])}. {note}".strip()
        if said.shape[1] > 2:
            drawn = np.sort(np.argsort(-np.ptp(said, axis=0))[:_MOST_SERIES])
            labels = self.sample.model.classes_[drawn].tolist()
        elif margins is not None:
            band = curve + np.outer([-1, 1], margins[:, k])
            band = band.clip(0, 1) if self.words.is_share else band
            caption += " The shading is the margin of error."
        series = said[:, drawn]
        draw = partial(charts.draw_curve, x, series, band, at, labels, self.words.is_share)
        return [page.panel(name, page.paragraph(text), page.figure(draw, caption, 2.2))]
