"""A result that prints well in a terminal and in a notebook."""

import math
import textwrap
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from likelier.errors import printable

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS_SHOWN = 60


def shown(value: Any, digits: int = 4) -> str:
    """A value as short text that is safe to print."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        if math.isnan(value := float(value)):
            return "-"
        return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"
    return printable(str(value))


@dataclass(frozen=True, eq=False)
class Grid:
    """Columns of equal length. The first `labels` of them name the rows."""

    columns: dict[Any, Any]
    labels: int = 1
    caption: str = ""

    def frame(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self.columns).set_index(list(self.columns)[: self.labels])

    def records(self) -> list[dict[str, Any]]:
        return [
            dict(zip(map(str, self.columns), map(_plain, row)))
            for row in zip(*self.columns.values())
        ]

    def _cells(self) -> tuple[list[list[str]], str]:
        columns = [[name, *values[:MOST_ROWS_SHOWN]] for name, values in self.columns.items()]
        hidden = len(next(iter(self.columns.values()))) - MOST_ROWS_SHOWN
        more = f"... and {hidden:,} more rows." if hidden > 0 else ""
        return [[shown(cell) for cell in row] for row in zip(*columns)], more

    def text(self) -> str:
        rows, more = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows)]
        sides = "<" * self.labels + ">" * len(widths)
        lines = ["  ".join(f"{c:{s}{w}}" for c, s, w in zip(row, sides, widths)) for row in rows]
        return "\n".join(filter(None, [shown(self.caption), *map(str.rstrip, lines), more]))

    def html(self) -> str:
        rows, more = self._cells()

        def line(row: list[str], tag: str) -> str:
            sides = ["left"] * self.labels + ["right"] * len(row)
            cells = (
                f'<{tag} style="text-align:{s}">{escape(c)}</{tag}>' for c, s in zip(row, sides)
            )
            return f"<tr>{''.join(cells)}</tr>"

        caption = f"<caption>{escape(self.caption)}</caption>" if self.caption else ""
        body = "".join(line(row, "td") for row in rows[1:])
        table = f"<table>{caption}<thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
        return table + (f"<p>{more}</p>" if more else "")


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A title, a few figures, tables and notes. `table` is the first table, as a pandas frame."""

    title: str
    facts: dict[str, Any]
    grids: list[Grid]
    notes: list[str] = field(default_factory=list)

    @cached_property
    def table(self) -> Any:
        return self.grids[0].frame()

    @cached_property
    def dispersion_table(self) -> "pd.DataFrame":
        """The terms of a GLM's `dispersion` formula."""
        return self._captioned("dispersion")

    @cached_property
    def zeros_table(self) -> "pd.DataFrame":
        """The terms of a GLM's `zeros` formula."""
        return self._captioned("zeros")

    def _captioned(self, caption: str) -> "pd.DataFrame":
        for grid in self.grids[1:]:
            if grid.caption == caption:
                return grid.frame()
        raise AttributeError(f"Only a GLM that was given `{caption}` has a {caption}_table.")

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON: a number that is not finite becomes `None`."""
        return {
            "title": self.title,
            **{name: _plain(value) for name, value in self.facts.items()},
            "table": self.grids[0].records(),
            **{grid.caption: grid.records() for grid in self.grids[1:]},
            "notes": self.notes,
        }

    def figures(self) -> list[str]:
        return [
            f"{name.replace('_', ' ')}: {shown(value, 6)}" for name, value in self.facts.items()
        ]

    def __repr__(self) -> str:
        figures = "   ".join(figure.replace(" ", "\0") for figure in self.figures())
        head = "\n".join([shown(self.title), *textwrap.wrap(figures, 96, break_on_hyphens=False)])
        notes = (
            textwrap.fill(f"- {shown(note)}", 96, subsequent_indent="  ") for note in self.notes
        )
        parts = [head.replace("\0", " "), *(grid.text() for grid in self.grids), "\n".join(notes)]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        figures = " &middot; ".join(map(escape, self.figures()))
        tables = "".join(grid.html() for grid in self.grids)
        return f"<div><p><b>{escape(self.title)}</b><br>{figures}</p>{tables}<ul>{notes}</ul></div>"


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
