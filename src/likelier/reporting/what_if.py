"""How the prediction for a typical row changes when one of its columns does.

Only the model's predictions are used, so any model can be shown.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from likelier.arrays import Array
from likelier.errors import DataError, counted
from likelier.reporting import charts, page
from likelier.reporting.ranking import Driver
from likelier.reporting.sample import Sample, numbers_of, typical_value, weighted_quantiles
from likelier.reporting.scorecard import forecast, rarer_class, sizes
from likelier.reporting.target_words import TargetWords
from likelier.reporting.wording import amount, cell_text, joined, percent, quoted, signed

_MOST_PANELS, _MOST_LEVELS, _MOST_SERIES = 6, 8, 5
_FEWEST_ROWS = 20
"""A level's effect is not shown on the word of fewer rows, unless the table itself is small."""
_POINTS, _TAIL = 40, 0.025
_STUDENT_90 = 2.13
"""Nine in ten of Student's deviates lie within this, at the four degrees of freedom of five folds."""


@dataclass(frozen=True, eq=False)
class WhatIf:
    sample: Sample
    words: TargetWords
    copies: list[Any]
    """Those of cross-validation, if it was on the model's own table. They give the margins."""

    def section(self, drivers: list[Driver]) -> list[str]:
        if self.words.classes and not hasattr(self.sample.model, "predict_proba"):
            return []
        try:
            usual = self._predicted({})[0]
        except DataError:
            return []
        panels = [panel for driver in drivers for panel in self._panels(driver.columns)]
        if not panels:
            return []
        k = int(usual.argmax()) if len(usual) > 2 else self._event
        text = (
            "A typical row has the middle or commonest value in every column. For it, the model "
            f"puts {self._subject(k)} at {self._text(usual[k])}. Each panel changes one thing "
            "about that row. These are patterns in the table, and need not be causes."
        )
        shown = page.side_by_side(*panels[:_MOST_PANELS])
        return [page.heading("What moves the prediction"), page.paragraph(text), shown]

    @property
    def _event(self) -> int:
        return rarer_class(self.sample)

    def _subject(self, k: int) -> str:
        words = self.words
        if label := words.classes[k] if words.classes else words.event:
            return f"the chance of {label}"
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
        rows = self.sample.typical(varied)
        said = forecast(self.sample.model if model is None else model, rows)
        return self.words.in_units(said / sizes(rows)[:, None])

    def _panels(self, group: tuple[str, ...]) -> list[str]:
        table, numeric = self.sample.table, self.sample.numeric
        name = max(group, key=lambda each: (each in numeric, table[each].count()))
        try:
            if name not in numeric or table[name].nunique() <= 2:
                return self._of_levels(name, group)
            return self._of_weekdays(name) + self._of_number(name, group)
        except DataError:
            # The model may have no valid prediction for a row that never occurs.
            return []

    def _together(self, name: str, values: Any, group: tuple[str, ...]) -> dict[str, Any]:
        """Columns that repeat `name` move with it, as they do in the table. Two such columns can
        have huge effects that cancel, and neither means anything by itself."""
        sample, column = self.sample, self.sample.table[name]
        varied: dict[str, Any] = {name: values}
        for other in (each for each in group if each != name):
            cells, numeric = sample.table[other], other in sample.numeric
            if name in sample.numeric:
                x, filled = numbers_of(column).to_numpy(), cells.notna().to_numpy()
                gaps = [np.abs(x - v) for v in numbers_of(pd.Series(values))]
                gaps = [np.where(filled & (gap == gap), gap, np.inf) for gap in gaps]
                near = [gap <= np.quantile(gap, 0.01, method="lower") for gap in gaps]
            else:
                near = [(column.isna() if pd.isna(v) else column == v).to_numpy() for v in values]
            varied[other] = [typical_value(cells[at], numeric, sample.weight[at]) for at in near]
            if numeric and name in sample.numeric and cells.dtype.kind != "M":
                # The typical rows must be as near the line that joins the two as real rows are.
                own = [typical_value(column[at], True, sample.weight[at]) for at in near]
                varied[name] = np.array(own, dtype=np.asarray(values).dtype)
        return varied

    def _title(self, name: str, group: tuple[str, ...]) -> str:
        others = [each for each in group if each != name]
        return f"{name} (with {joined(others, 2)} in step)" if others else name

    def _of_levels(self, name: str, group: tuple[str, ...]) -> list[str]:
        codes, levels = pd.factorize(self.sample.table[name], use_na_sentinel=False)
        w = self.sample.weight
        rows, mass = np.bincount(codes), np.bincount(codes, w)
        # A row of a summarised table stands for many.
        rows = (
            rows
            if not self.words.per
            else np.maximum(rows, np.bincount(codes, self.sample.amounts()))
        )
        fewest = min(_FEWEST_ROWS, len(codes) // 10)
        common = [k for k in np.argsort(-mass, kind="stable") if rows[k] >= fewest]
        if len(common) < 2:
            return []
        values = list(levels[common])
        said = self._predicted(self._together(name, pd.Series(values).to_numpy(), group))
        labels = [cell_text(value) for value in values]
        note = ""
        if rare := len(levels) - len(common):
            note = (
                f" Not shown: {counted(rare, 'value')} with under {fewest} rows, too few to judge."
            )
        return [self._bars(self._title(name, group), labels, said, note)]

    def _bars(self, title: str, labels: list[str], said: Array, note: str = "") -> str:
        """The first label is the typical row's."""
        k = int(np.ptp(said, axis=0).argmax()) if said.shape[1] > 2 else self._event
        values, order = said[:, k], np.argsort(-said[:, k], kind="stable")
        if (hidden := len(order) - _MOST_LEVELS - 1) > 0:
            ends = {0, *order[: _MOST_LEVELS // 2], *order[-_MOST_LEVELS // 2 :]}
            hidden, order = len(order) - len(ends), order[np.isin(order, list(ends))]
            note = f" Another {hidden} lie between these.{note}"
        rows = [
            (labels[at], values[at] - values[0], self._change(values[at], values[0]))
            if at
            else (labels[0], 0.0, "typical")
            for at in order
        ]
        far = int(np.abs(values - values[0]).argmax()) or 1
        text = (
            f"With {quoted(labels[far])} in place of {quoted(labels[0])}, {self._subject(k)} goes "
            f"from {self._text(values[0])} to {self._text(values[far])}."
        )
        small = [page.small_print(note.strip())] if note else []
        return page.panel(title, page.paragraph(text), page.bars("", rows), *small)

    def _of_weekdays(self, name: str) -> list[str]:
        """A curve over years cannot show a weekly pattern, which is often the larger."""
        column = self.sample.table[name]
        if column.dtype.kind != "M":
            return []
        days = pd.Timestamp(self.sample.usual[name]) + pd.to_timedelta(np.arange(8), unit="D")
        said = self._predicted({name: days})
        trend = np.linspace(said[0], said[7], 8)
        if (
            np.abs(said - trend).max()
            <= np.abs(said[7] - said[0]).max() + 1e-9 * np.abs(said).max()
        ):
            return []
        seen = np.flatnonzero(days[:7].dayofweek.isin(column.dt.dayofweek))
        return [self._bars(f"{name}: the day of the week", list(days.day_name()[seen]), said[seen])]

    def _grid(self, name: str) -> Array:
        """The column's usual range, without the extremes at which a curve rests on few rows."""
        column, usual = self.sample.table[name], self.sample.usual[name]
        filled, is_date = column.notna().to_numpy(), column.dtype.kind == "M"
        values = (column if is_date else numbers_of(column)).to_numpy()[filled]
        low, high = weighted_quantiles(values, self.sample.weight[filled], [_TAIL, 1 - _TAIL])
        inside = np.unique(values[(low <= values) & (values <= high)])
        if is_date and high - low > 20 * (week := np.timedelta64(7, "D")):
            # Whole weeks keep to the typical row's weekday.
            step = week * -(-(high - low) // (week * 8 * _POINTS))
            return usual + step * np.arange(-((usual - low) // step), (high - usual) // step + 1)
        if len(inside) <= _POINTS:
            return inside
        spaced = low + (high - low) * np.linspace(0, 1, _POINTS)
        return np.unique([usual, *inside[np.searchsorted(inside[:-1], spaced)]])

    def _of_number(self, name: str, group: tuple[str, ...]) -> list[str]:
        if len(grid := self._grid(name)) < 2:
            return []
        varied = self._together(name, grid, group)
        x, said = varied[name], self._predicted(varied)
        at = int(np.abs(x - self.sample.usual[name]).argmin())
        k = int(np.ptp(said, axis=0).argmax()) if said.shape[1] > 2 else self._event
        drawn = np.sort(np.argsort(-said.max(axis=0))[:_MOST_SERIES]) if said.shape[1] > 2 else [k]
        curve = said[:, k]
        if not np.ptp(curve) > 1e-6 * np.abs(curve).max():
            return []
        a, b = sorted([int(curve.argmin()), int(curve.argmax())])
        text = (
            f"From {cell_text(x[a])} to {cell_text(x[b])}, {self._subject(k)} "
            f"{'rises' if curve[b] > curve[a] else 'falls'} from {self._text(curve[a])} to "
            f"{self._text(curve[b])} ({self._change(curve[b], curve[a])})."
        )
        band = self._band(varied, k, at, curve) if len(drawn) == 1 else None
        labels = self.sample.model.classes_[drawn].tolist() if len(drawn) > 1 else []
        draw = partial(
            charts.draw_curve,
            *(x, said[:, drawn], band, (x[at], said[at, drawn]), labels, self.words.is_share),
        )
        caption = f"The dot is the typical row, at {cell_text(x[at])}."
        caption += " The shading is the margin of error of the change." * (band is not None)
        figure = page.figure(draw, caption, 2.2)
        return [page.panel(self._title(name, group), page.paragraph(text), figure)]

    def _band(self, varied: dict[str, Any], k: int, at: int, curve: Array) -> Array | None:
        """The jackknife's 90 % margin, from copies that each lack one fold."""
        if len(self.copies) < 2:
            return None
        curves = np.array([self._predicted(varied, copy)[:, k] for copy in self.copies])
        margin = _STUDENT_90 * np.sqrt((len(curves) - 1) * (curves - curves[:, [at]]).var(axis=0))
        ends = np.array([curve - margin, curve + margin])
        return ends.clip(0, 1) if self.words.is_share else ends
