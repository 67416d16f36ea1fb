"""What a fit noticed: in plain words for the reader, and as it was written for the analyst."""

import re
from dataclasses import replace

from sklearn.base import BaseEstimator

from likelier.errors import counted
from likelier.estimator.estimator import Estimator
from likelier.estimator.summary import Grid, Summary
from likelier.margins.perceptron import Perceptron
from likelier.reporting import page
from likelier.reporting.account import Check, Severity
from likelier.reporting.wording import requoted, structure_text

_ASK = "Ask the analyst to read the notes at the foot of this page."
_FEW = "Too few rows, or rows that are too alike,"
_PLAIN: dict[str, tuple[Severity, str]] = {
    r"Left out ([\d,]+ rows?) with (.*)\.": (Severity.NOTE, r"The fit left out \1 with \2."),
    r"Left out (.*?): (?:by its name|a label)": (
        Severity.NOTE,
        r"The fit left out \1, taking such a column for an identifier.",
    ),
    r"Took (.*?) for a category": (Severity.NOTE, r"The numbers in \1 were read as codes."),
    r"Kept ([\d,]+ rows?) with missing cells": (
        Severity.NOTE,
        r"The fit kept \1 with empty cells.",
    ),
    r"Set aside about ([\d,]+) wild": (Severity.NOTE, r"Odd rows were set aside: about \1."),
    r"No finite maximum|In some component": (
        Severity.NOTE,
        "The table cannot settle the size of some effects, as happens when all the rows of some "
        "kind have the same outcome. The model may be too sure about such rows.",
    ),
    r"No rows are left to estimate": (
        Severity.CARE,
        "The model has as many things to estimate as there are rows, so it cannot say how far "
        "off it may be.",
    ),
    r"Some variances cannot": (Severity.CARE, f"{_FEW} left the spread of some groups unknown."),
    r"From every start|A component rests": (
        Severity.CARE,
        f"{_FEW} make up one of the groups, so it may not be real.",
    ),
    r"Column (.*) has over 99% of the variance": (
        Severity.CARE,
        r"The numbers in \1 are so much larger than the others that they alone set the segments.",
    ),
    r"There is no clear count": (Severity.CARE, "No count of segments fitted clearly best."),
    r"The search ended at": (
        Severity.CARE,
        "The search stopped early, so there may be more groups.",
    ),
}
"""By how a note starts. Saved models keep their notes only as text."""
_TERMS = {
    "were integrated out": "were averaged over",
    "errors and intervals describe the posterior, approximately": (
        "errors and intervals include it, and are approximate"
    ),
    "standard errors, posterior or test": "standard errors, intervals or test",
}


def fit_checks(model: BaseEstimator) -> list[Check]:
    checks = []
    # Where classes overlap, a perceptron never settles, and its average is still its answer.
    if not getattr(model, "converged_", True) and not isinstance(model, Perceptron):
        text = (
            "The calculation stopped before it had found the best fit, so the predictions and "
            "every figure on this page could change if it went on."
        )
        advice = (
            "Have the model fitted again. The notes for the analyst, below, say what to change."
        )
        checks.append(Check(Severity.STOP, text, advice, "The fit failed: it did not finish."))
    others = 0
    for note in getattr(model, "notes_", ()):
        for start, (severity, plain) in _PLAIN.items():
            if found := re.match(start, note):
                text = requoted(found.expand(plain))
                checks.append(Check(severity, text, _ASK * (severity is Severity.CARE)))
                break
        else:
            others += 1
    closing = f"The fit left {counted(others, 'technical note')} for the analyst, below."
    return list(dict.fromkeys(checks)) + [Check(Severity.NOTE, closing)] * bool(others)


def analyst_section(model: BaseEstimator, notes: list[str], parts: list[str]) -> list[str]:
    title, details = type(model).__name__, []
    if isinstance(model, Estimator):
        summary = _spelt_out(model.summary())
        title, notes = summary.title, [*summary.notes, *notes]
        details = [page.paragraph(" · ".join(summary.figures())), *map(page.table, summary.grids)]
    body = page.paragraph(title), page.bullets(notes), page.side_by_side(*parts), *details
    return [page.heading("For the analyst"), page.folded("The fit's notes and figures", *body)]


def _spelt_out(summary: Summary) -> Summary:
    def reworded(note: str) -> str:
        for term, plain in _TERMS.items():
            note = note.replace(term, plain)
        return note

    def structures(grid: Grid) -> Grid:
        if grid.caption != "selection" or "covariance_type" not in grid.columns:
            return grid
        spelt = [structure_text(code) for code in grid.columns["covariance_type"]]
        return replace(grid, columns=grid.columns | {"covariance_type": spelt})

    facts = {k: structure_text(v) if k == "covariance" else v for k, v in summary.facts.items()}
    notes = [reworded(note) for note in summary.notes]
    return Summary(summary.title, facts, [structures(grid) for grid in summary.grids], notes)
