"""The look that every plot shares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from likelier.arrays import Array
from likelier.data.cells import level_text
from likelier.estimator.summary import shown

# Okabe and Ito's colours, which stay apart under the common kinds of colour-blindness.
_PALETTE = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#B8A800"
BLUE, ORANGE = _PALETTE[:2]
INK, GREY = "#222222", "#8A8A8A"
SIZE = (5.6, 3.7)
_MARKERS = "os^Dv<>Ph*"
_DASHES = ("-", "--", "-.", ":")


def colours(count: int) -> Array:
    """count × 3. Past seven they repeat, and markers and dashes tell them apart."""
    return np.array([to_rgb(_PALETTE[k % len(_PALETTE)]) for k in range(count)])


def marker(k: int) -> str:
    return _MARKERS[k % len(_MARKERS)]


def dashes(k: int) -> str:
    return _DASHES[k % len(_DASHES)]


def plain(text: Any, most: int = 40) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    text = shown(level_text(text))
    return (text if len(text) <= most else f"{text[: most - 1]}…").replace("$", r"\$")


def prepared(
    ax: Axes | None, x: str = "", y: str = "", *, size: tuple[float, float] = SIZE
) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize=9)
    ax.set(xlabel=x, ylabel=y)
    return ax


def dots(ax: Axes, x: Any, y: Any, **look: Any) -> Any:
    size = float(np.clip(3000 / max(len(x), 1), 7, 22))
    usual: dict[str, Any] = {"s": size, "alpha": 0.75, "linewidths": 0, "color": GREY}
    return ax.scatter(x, y, rasterized=len(x) > 500, **usual | look)


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[Any]) -> None:
    """Above the axes, where it hides nothing."""
    # A leading underscore would make matplotlib drop the entry.
    texts = [f" {text}" if text.startswith("_") else text for text in map(plain, labels[:12])]
    widths = [len(text) + 5 for text in texts]
    # On several lines, each column is as wide as its longest entry.
    columns = max(len(texts) if sum(widths) <= 62 else 62 // max(widths), 1)
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    look: dict[str, Any] = {
        "frameon": False,
        "fontsize": 9,
        "columnspacing": 1.0,
        "handlelength": 1.6,
        "handletextpad": 0.4,
    }
    ax.legend(handles[:12], texts, ncols=columns, **place, **look)
