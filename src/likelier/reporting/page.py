"""One self-contained HTML page, from plain text, tables and plots. All text is escaped here."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from likelier.estimator.summary import Grid

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_WIDTH = 4.4
"""In inches. A wider picture's text is too small on a phone."""
_CSS = files(__package__).joinpath("page.css").read_text(encoding="utf-8")


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def bullets(items: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"


def subheading(text: str) -> str:
    return f"<h3>{escape(text)}</h3>"


def small_print(text: str) -> str:
    return f'<p class="small">{escape(text)}</p>'


def opening(look: str, status: str, verdict: str, lead: str) -> str:
    return (
        f'<p class="status {look}">{escape(status)}</p><h1>{escape(verdict)}</h1>'
        f'<p class="lead">{escape(lead)}</p>'
    )


def steps(title: str, items: Iterable[str]) -> str:
    each = "".join(f"<li>{escape(item)}</li>" for item in items)
    return f'<section class="steps"><h2>{escape(title)}</h2><ol>{each}</ol></section>'


def labelled(items: Iterable[tuple[str, str, str]]) -> str:
    """Each item is a look, a label and a text."""
    each = (
        f'<li><span class="status {look}">{escape(label)}</span> <span>{escape(text)}</span></li>'
        for look, label, text in items
    )
    return f'<ul class="checks">{"".join(each)}</ul>'


def bars(caption: str, rows: Sequence[tuple[str, float, str]], span: float = 0) -> str:
    """Each row is a name, a length from zero, and the text beside it. The full width is at least
    `span`, so that slight figures look slight. Unlike a picture, this stays legible on a phone."""
    low, high = (end(0.0, *(length for _, length, _ in rows)) for end in (min, max))
    scale = 100 / (max(high - low, span) or 1)

    def row(name: str, length: float, text: str) -> str:
        place = (
            f"margin-left:{scale * (min(length, 0) - low):.1f}%;width:{scale * abs(length):.1f}%"
        )
        label = escape(name).replace("_", "_<wbr>")
        bar = f'<td class="track"><span class="{"down" if length < 0 else "up"}" style="{place}">'
        return f'<tr><th scope="row">{label}</th>{bar}</span></td><td>{escape(text)}</td></tr>'

    each = (row(*cells) for cells in rows)
    return f'<table class="bars"><caption>{escape(caption)}</caption>{"".join(each)}</table>'


def tiles(figures: dict[str, str]) -> str:
    each = (
        f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>"
        for name, value in figures.items()
    )
    return f'<dl class="tiles">{"".join(each)}</dl>' if figures else ""


def cards(lists: dict[str, list[str]]) -> str:
    each = (
        f"<div><h3>{escape(title)}</h3>{bullets(items)}</div>" for title, items in lists.items()
    )
    return f'<div class="cards">{"".join(each)}</div>'


def table(grid: Grid) -> str:
    return f'<div class="scroll">{grid.html()}</div>'


def side_by_side(*parts: str) -> str:
    return f'<div class="pair">{"".join(parts)}</div>' if parts else ""


def stacked(*parts: str) -> str:
    return f'<div class="stack">{"".join(parts)}</div>'


def panel(title: str, *parts: str) -> str:
    return f"<section>{subheading(title)}{''.join(parts)}</section>"


def folded(title: str, *parts: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{''.join(parts)}</details>"


def figure(draw: Callable[..., Any], caption: str, height: float = 3.0) -> str:
    """`draw` is called with `ax=`. As an image, a plot's text can reach nothing in the page."""
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "likelier", "text.usetex": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings(action="ignore"):
        canvas, svg = Figure((_WIDTH, height), layout="constrained"), io.BytesIO()
        draw(ax=canvas.subplots())
        canvas.savefig(svg, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    text = escape(caption)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'


def document(kind: str, parts: Iterable[str]) -> str:
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,"><title>{escape(kind)}</title><style>{_CSS}</style></head>
<body><main><p class="kind">{escape(kind)}</p>
{"".join(parts)}
</main></body></html>
"""
