"""One self-contained HTML page, from plain text, tables and plots. All text is escaped here."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable
from html import escape
from importlib.resources import files
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from likelier.estimator.summary import Grid
from likelier.reporting.style import SIZE

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CSS = files(__package__).joinpath("page.css").read_text(encoding="utf-8")


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def bullets(items: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"


def tiles(figures: dict[str, str]) -> str:
    each = (
        f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>"
        for name, value in figures.items()
    )
    return f'<dl class="tiles">{"".join(each)}</dl>'


def cards(lists: dict[str, list[str]]) -> str:
    each = (
        f"<div><h3>{escape(title)}</h3>{bullets(items)}</div>" for title, items in lists.items()
    )
    return f'<div class="cards">{"".join(each)}</div>'


def table(grid: Grid) -> str:
    return f'<div class="scroll">{grid.html()}</div>'


def side_by_side(*parts: str) -> str:
    return f'<div class="pair">{"".join(parts)}</div>'


def stacked(*parts: str) -> str:
    return f'<div class="stack">{"".join(parts)}</div>'


def folded(title: str, *parts: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{''.join(parts)}</details>"


def figure(draw: Callable[..., Any], caption: str, height: float = 3.4) -> str:
    """`draw` is called with `ax=`. As an image, a plot's text can reach nothing in the page."""
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "likelier", "text.usetex": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings(action="ignore"):
        canvas, svg = Figure((0.88 * SIZE[0], height), layout="constrained"), io.BytesIO()
        draw(ax=canvas.subplots())
        canvas.savefig(svg, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    text = escape(caption)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'


def document(kind: str, answer: str, parts: Iterable[str]) -> str:
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,"><title>{escape(kind)}</title><style>{_CSS}</style></head>
<body><main><p class="kind">{escape(kind)}</p><h1>{escape(answer)}</h1>
{"".join(parts)}
</main></body></html>
"""
