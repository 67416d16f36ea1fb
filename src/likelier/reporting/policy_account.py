"""The report's account of a policy: what it saves, what it does, and what its limits cost."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.base import is_classifier

from likelier.decision.budget import BUDGET
from likelier.decision.policy import Policy
from likelier.errors import counted
from likelier.estimator.summary import Grid
from likelier.reporting import page, plot
from likelier.reporting.account import Account, Check, Severity
from likelier.reporting.costing import Costing, Rival, costing
from likelier.reporting.examination import Examination
from likelier.reporting.plot.decisions import capacity_curve
from likelier.reporting.sample import Sample
from likelier.reporting.scorecard import rarer_class
from likelier.reporting.trial import Holdout, Trial
from likelier.reporting.wording import amount, cell_text, percent, quoted, signed

_Z_95 = 1.96
_NOTABLE_SURPRISE = 0.1
"""Between the cost that the model expected and the real one, as a share of the saving or cost."""


def of_policy(policy: Policy, examined: Examination, model: Account) -> Account:
    trial = examined.main.trial
    found = costing(policy, trial)
    best, rows = found.rivals[0], counted(found.rows, "row")
    rows = f"the latest {rows}" if trial.holdout is Holdout.LATEST else rows
    rows += " (as weighted)" * ("sample_weight" in trial.sample.roles)
    lead = ""
    unaided = next((rival for rival in found.rivals if not rival.uses_model), best)
    if best.uses_model and not best.saving.is_clear and not (-best.saving).is_clear:
        lead = f" It would cost the same to {best.name}."
        if further := found.rows * best.saving.value:
            lead = (
                f" To {best.name} cost {amount(abs(further), 2)} "
                f"{'more' if further > 0 else 'less'}, but that gap could be chance."
            )
        best = unaided
    total, margin = found.rows * best.saving.value, found.rows * _Z_95 * best.saving.error
    kind = "the best rule that needs no model" if lead else "the best simple rule"
    verdict = f"On {rows}, these decisions save about {amount(total, 2)} over {kind}."
    lead = (
        f"That rule is to {best.name}. Allowing for chance, the saving lies between "
        f"{amount(total - margin, 2)} and {amount(total + margin, 2)}, in the units of the costs "
        f"that were given.{lead}"
    )
    figures = {
        f"saved on {rows}": amount(total, 2),
        "saved for each row": amount(best.saving.value),
    }
    if best is not unaided:
        whole = amount(found.rows * unaided.saving.value, 2)
        figures["saved over the best rule with no model"] = whole
        lead += f" Over the best rule that needs no model, the saving is about {whole}."
    if found.report.spent is not None:
        figures["spent"] = amount(found.report.spent / trial.sample.fraction)
    checks = [*model.checks, _saving_check(best, total, margin, rows), *_surprise(found, best)]
    advice = [_plan(found), *_limit_advice(found), *model.advice[1:]]
    parts = [*_decisions_section(policy, trial, found, rows), *model.parts]
    technical = [*model.technical, *_risk_picture(policy, trial.sample)]
    return Account(verdict, lead, advice, figures, checks, parts, technical, found.report)


def _saving_check(best: Rival, total: float, margin: float, rows: str) -> Check:
    if best.saving.is_clear:
        return Check(Severity.FINE, "The saving over the simple rule is more than chance.")
    is_worse = (-best.saving).is_clear
    text = f"On {rows}, they cost the same as the simple rule, which is to {best.name}."
    if total:
        text = (
            f"On {rows}, they cost {amount(abs(total), 2)} {'less' if total > 0 else 'more'} than "
            f"the simple rule, give or take {amount(margin, 2)}. That rule is to {best.name}."
        )
    return Check(
        Severity.STOP,
        text,
        f"Go by the simple rule for now: {best.name}.",
        f"These decisions {'cost more than' if is_worse else 'do not clearly beat'} a simple rule.",
    )


def _surprise(found: Costing, best: Rival) -> list[Check]:
    report = found.report
    gap, scale = report.cost - report.expected_cost, min(abs(report.cost), abs(best.saving.value))
    if not report.miscalibrated or abs(gap) < _NOTABLE_SURPRISE * scale:
        return []
    text = (
        f"The model expected these decisions to cost {amount(report.expected_cost)} a row, and "
        f"they cost {amount(report.cost)}. The saving on this page is from the real cost."
    )
    advice = "Budget on this page's costs, and not on those that the model expects."
    return [Check(Severity.CARE, text, advice) if gap > 0 else Check(Severity.NOTE, text)]


def _taken(found: Costing) -> str:
    shares = sorted(found.report.shares.items(), key=lambda each: -each[1])
    *first, last = (f"{quoted(action)} for {percent(share)}" for action, share in shares if share)
    return f"{', '.join(first)} and {last} of rows" if first else f"{last} of rows"


def _plan(found: Costing) -> str:
    if found.report.shares:
        return f"Follow the decisions. They come to {_taken(found)}."
    return (
        "Use the recommended amounts. They allow for the costs of too few and of too "
        f"many, and fell short on {percent(found.run_short)} of rows."
    )


def _limit_advice(found: Costing) -> list[str]:
    report, advice = found.report, []
    for name, price in report.shadow_prices.items():
        if price and name == BUDGET and report.budget is not None:
            advice.append(
                "Consider a larger budget: each extra 100 should save about "
                f"{amount(100 * price)}, though less as the budget grows."
            )
        elif price:
            advice.append(
                f"Raise the limit on {quoted(name)} if you can: one more should save about "
                f"{amount(price, 2)}, after its cost."
            )
    return advice


def _limit_notes(found: Costing, trial: Trial) -> list[str]:
    report = found.report
    notes = [
        f"One more place for {quoted(name)} should save {amount(price)}."
        if price
        else f"The limit on {quoted(name)} costs nothing."
        for name, price in report.shadow_prices.items()
        if name in report.limited
    ]
    if report.budget is not None and report.spent is not None:
        spent, budget = (v / trial.sample.fraction for v in (report.spent, report.budget))
        notes.append(f"The decisions spend {amount(spent, 6)} of a budget of {amount(budget, 6)}.")
        if price := report.shadow_prices[BUDGET]:
            better = (
                f"save more than another {amount(report.gap, 2)}" if report.gap else "save more"
            )
            notes += [
                f"Each extra 1 of budget should save {amount(price)}, after the costs of the "
                "actions that it pays for.",
                f"By the model's chances, no other use of the budget could {better}.",
            ]
        else:
            notes.append("A larger budget would save nothing.")
    if notes and trial.holdout is Holdout.LATEST:
        notes.append("The latest rows were given their share of each limit.")
    if report.reweighted:
        notes.append(
            "Costs and shares are adjusted to the mix of outcomes that was given for the real "
            "world. The counts of rows are not."
        )
    return notes


def _decisions_section(policy: Policy, trial: Trial, found: Costing, rows: str) -> list[str]:
    report = found.report
    costs = {"follow these decisions": report.cost}
    costs |= {rival.name: report.cost + rival.saving.value for rival in found.rivals}
    costs["know every outcome beforehand"] = report.baselines["perfect knowledge"]
    compared = {
        "rule": list(costs),
        "total cost": [amount(found.rows * cost) for cost in costs.values()],
        "extra cost": [
            "",
            *(signed(found.rows * (c - report.cost)) for c in [*costs.values()][1:]),
        ],
    }
    caption = f"On {rows}." + " A cost below zero is a gain." * (min(costs.values()) < 0)
    target, given = quoted(trial.sample.target_name), policy.summary().grids[0]
    given = replace(given, caption=f"The costs that were given, by {target}")
    if not report.outcomes:
        rates = {"for each unit": ["too few", "too many"], "cost": given.columns["cost a unit"]}
        given = Grid(rates, caption="The costs that were given")
    tables = [page.table(given)]
    text = f"On {trial.rows}, the decisions cost {amount(report.cost)} a row."
    if report.outcomes:
        counts = replace(report.outcomes, caption=f"Rows, by decision and by {target}")
        tables.insert(0, page.table(counts))
        text = f"The choice was {_taken(found)}. {text}"
    shown = [page.table(Grid(compared, caption=caption)), page.stacked(*tables)]
    if policy.capacity:
        caption = "How the cost would change with the limit, as the model expects it."
        shown.append(page.figure(partial(capacity_curve, policy, trial.sample), caption))
    return [
        page.heading("The decisions and their cost"),
        page.paragraph(text),
        page.bullets(_limit_notes(found, trial)),
        page.side_by_side(*shown),
    ]


def _risk_picture(policy: Policy, sample: Sample) -> list[str]:
    if not (is_classifier(policy) and len(policy.classes_) == 2):
        return []
    columns = list(policy._read_rule().columns)
    if any(name not in sample.table for name in columns):
        return []
    usual = {name: np.array([sample.usual[name]]) for name in columns}
    caption = "Each action's expected cost. Without limits, the lowest line wins."
    caption += "".join(f" Here {name} is {cell_text(v[0])}." for name, v in usual.items())
    state = policy.classes_.tolist()[rarer_class(sample)]
    return [page.figure(partial(plot.risk, policy, state=state, data=usual or None), caption)]
