"""What a report has to say, and how that becomes its verdict and its advice."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from likelier.decision.evaluation import CostReport
from likelier.reporting import page

_MOST_ADVICE = 4


class Severity(IntEnum):
    NOTE = -1
    FINE = 0
    CARE = 1
    STOP = 2


_STATUS = {
    Severity.FINE: "Passed the checks on this page",
    Severity.CARE: "Use with care",
    Severity.STOP: "Not ready to use",
}
_LABELS = {
    Severity.NOTE: "Note",
    Severity.FINE: "Fine",
    Severity.CARE: "Take care",
    Severity.STOP: "Problem",
}


class Check(NamedTuple):
    """One thing that was looked at, in plain words."""

    severity: Severity
    text: str
    advice: str = ""
    headline: str = ""
    """The first check that says stop gives the page its verdict. Others add theirs to the lead."""


class Account(NamedTuple):
    """The verdict, lead, advice and figures hold unless a check says stop."""

    verdict: str
    lead: str
    advice: list[str]
    figures: dict[str, str]
    checks: list[Check]
    """Of equally severe ones, the earlier matters more."""
    parts: list[str]
    """HTML."""
    technical: Sequence[str] = ()
    """HTML for the analyst."""
    costs: CostReport | None = None

    def html(self, subject: str, closing: Sequence[str]) -> str:
        checks = sorted(self.checks, key=lambda check: -check.severity)
        worst = max([Severity.FINE, *(check.severity for check in checks)])
        verdict, lead, figures = self.verdict, [self.lead], self.figures
        advice = [check.advice for check in checks if check.severity == worst]
        if worst is Severity.STOP:
            verdict, lead, figures = checks[0].headline, [checks[0].text], {}
        else:
            lead += [check.headline for check in checks]
            advice = [*self.advice[:1], *advice[:_MOST_ADVICE], *self.advice[1:]]
        listed = [(c.severity.name.lower(), _LABELS[c.severity], c.text) for c in checks]
        parts = [
            page.opening(worst.name.lower(), _STATUS[worst], verdict, " ".join(filter(None, lead))),
            page.steps("What to do", dict.fromkeys(filter(None, advice))),
            page.tiles(figures),
            *self.parts,
            *([page.heading("What was checked"), page.labelled(listed)] if listed else []),
            *closing,
        ]
        return page.document(subject, parts)
