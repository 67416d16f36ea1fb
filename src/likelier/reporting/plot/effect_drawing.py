"""Effects with their intervals, drawn as curves, a surface or levels."""

from collections.abc import Sequence
from typing import NamedTuple

import matplotlib.axis
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from likelier.arrays import Array, Index
from likelier.reporting import style
from likelier.reporting.style import BLUE, GREY, INK, ORANGE, plain

CURVE_POINTS, SURFACE_POINTS = 200, 60
MOST_SERIES = 12
"""As many as a legend holds."""
_MOST_BANDS = 7
"""Past this many the colours repeat, and the bands would hide the curves."""
_MOST_NAMED = 40
"""Levels whose names fit down a figure."""
_MOST_RANKED = 300
"""Intervals that can be told apart across a figure."""
_VAGUE = 3
"""A surface fades where its interval is this many times as wide as in its best-known tenth, unless
that is still narrow beside the effect."""


class Bands(NamedTuple):
    """Each is series × values."""

    estimate: Array
    low: Array
    high: Array


def draw_curves(
    ax: Axes | None, name: str, x: Array | Index, bands: Bands, series: list[str], title: str
) -> Axes:
    has_bands, lines = len(series) <= _MOST_BANDS, []
    ax = style.prepared(ax, plain(name), title if has_bands else title.partition(",\n")[0])
    for k, (colour, estimate, low, high) in enumerate(zip(style.colours(len(series)), *bands)):
        if has_bands:
            ax.fill_between(x, low, high, color=colour, alpha=0.18, lw=0)
        lines += ax.plot(x, estimate, color=colour, ls=style.dashes(k), lw=2 if has_bands else 1.2)
    ax.axhline(0, color=GREY, lw=0.8, zorder=1)
    if len(series) > 1:
        style.legend(ax, lines, series)
    return ax


def draw_surface(
    ax: Axes | None, names: Sequence[str], values: Sequence[Array | Index], bands: Bands, title: str
) -> Axes:
    ax = style.prepared(ax, plain(names[0]), plain(names[1]))
    width = np.nan_to_num(bands.high - bands.low)
    vague = _VAGUE * float(np.quantile(width, 0.1))
    # Far from the rows a surface can be anything, and must not use up the colours.
    most = np.nanmax(np.abs(bands.estimate[width <= vague])) or 1.0
    vague = max(vague, most / 2)
    steps = np.asarray(MaxNLocator(14, symmetric=True).tick_values(-most, most))
    colours = LinearSegmentedColormap.from_list("effect", [BLUE, "white", ORANGE])
    filled = ax.contourf(*values, bands.estimate, steps, cmap=colours, extend="both")
    ax.contour(*values, bands.estimate, steps, colors=INK, linewidths=0.4, alpha=0.5)
    if width.max() > vague:
        ax.contourf(*values, width, [vague, width.max()], colors="white", alpha=0.75, zorder=2.5)
        edge = ax.contour(*values, width, [vague], colors=GREY, linestyles=":", zorder=2.5)
        style.legend(ax, edge.legend_elements()[0], ["faded where it is far less certain"])
    bar = ax.figure.colorbar(filled, ax=ax, label=title)
    bar.outline.set_visible(False)
    bar.ax.tick_params(color=GREY, labelsize=9)
    return ax


def draw_levels(
    ax: Axes | None,
    name: str,
    labels: Sequence[str],
    bands: Bands,
    series: list[str],
    title: str,
    by_size: bool,
) -> Axes:
    count, order = len(labels), np.argsort(bands.estimate[0], kind="stable")
    if count > _MOST_NAMED:
        return _draw_ranks(ax, name, labels, bands, series, title)
    order = order[::-1] if by_size else np.arange(count)
    size = style.SIZE[0], min(1.4 + 0.1 * count * (1 + len(series)), 10)
    ax, dots = style.prepared(ax, title.replace("\n", " "), plain(name), size=size), []
    ax.xaxis.label.set(fontsize=9, x=1, ha="right")
    for k, (colour, estimate, low, high) in enumerate(zip(style.colours(len(series)), *bands)):
        places = np.arange(count) + 0.7 * ((k + 0.5) / len(series) - 0.5)
        ax.hlines(places, low[order], high[order], color=colour, lw=2, alpha=0.5)
        dots += ax.plot(estimate[order], places, style.marker(k), color=colour, ms=5)
    ax.axvline(0, color=GREY, lw=0.8, zorder=1)
    ax.set_yticks(range(count), [plain(labels[at], 32) for at in order])
    ax.set_ylim(count - 0.3, -0.7)
    ax.tick_params(axis="y", length=0)
    if len(series) > 1:
        style.legend(ax, dots, series)
    return ax


def _draw_ranks(
    ax: Axes | None, name: str, labels: Sequence[str], bands: Bands, series: list[str], title: str
) -> Axes:
    """Every level's effect is on the line, and evenly spaced ones have their interval."""
    count, lines = len(labels), []
    ax = style.prepared(ax, f"{count:,} levels of {plain(name)}, ranked by effect", title)
    ranks = np.unique(np.linspace(0, count - 1, _MOST_RANKED // len(series)).round().astype(int))
    for k, (colour, estimate, low, high) in enumerate(zip(style.colours(len(series)), *bands)):
        order = np.argsort(estimate, kind="stable")
        ax.vlines(ranks + 1, low[order[ranks]], high[order[ranks]], color=colour, lw=1, alpha=0.3)
        lines += ax.plot(np.arange(count) + 1, estimate[order], style.dashes(k), color=colour, lw=2)
        for rank, side, shift in ((0, "left", 6), (count - 1, "right", -6)) * (len(series) == 1):
            text, place = plain(labels[order[rank]], 24), (rank + 1, estimate[order[rank]])
            ax.annotate(
                text, place, (shift, 0), textcoords="offset points", ha=side, va="center", size=9
            )
    ax.axhline(0, color=GREY, lw=0.8, zorder=1)
    if len(series) > 1:
        style.legend(ax, lines, series)
    return ax


def date_ticks(axis: matplotlib.axis.Axis) -> None:
    axis.set_major_locator(locator := AutoDateLocator(maxticks=7))
    axis.set_major_formatter(ConciseDateFormatter(locator))


def axis_ends(between: Sequence[object], *, dates: bool) -> Array:
    if dates:
        local = pd.DatetimeIndex([pd.Timestamp(end).tz_localize(None) for end in between])
        between = list((local - pd.Timestamp(0)) / pd.Timedelta(days=1))
    ends = np.asarray(between, float)
    if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
        raise ValueError("between must be two values, the lower first.")
    return ends
