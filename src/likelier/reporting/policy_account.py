"""The report's account of a policy."""

from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.base import clone, is_classifier

from likelier.decision.evaluation import CostReport
from likelier.decision.policy import Policy
from likelier.decision.rule import BayesRule
from likelier.estimator.summary import shown
from likelier.reporting import page, plot
from likelier.reporting.cross_validation import FOLDS, CrossValidation
from likelier.reporting.plot.decisions import capacity_curve
from likelier.reporting.predictions import Account, percent


def of_policy(policy: Policy, cv: CrossValidation, model: Account) -> Account:
    found, sample = _costs(policy, cv), cv.sample
    rivals = {name: cost for name, cost in found.baselines.items() if name != "perfect knowledge"}
    best = min(rivals, key=rivals.__getitem__)
    answer = (
        f"On {cv.rows}, these decisions cost {shown(found.cost, 3)} a row. The best "
        f"simpler rule, “{best}”, costs {shown(rivals[best], 3)}."
    )
    figures = {
        f"a row, give or take {shown(found.std_error, 2)}": shown(found.cost, 3),
        f"a row, by “{best}”": shown(rivals[best], 3),
    } | dict(list(model.figures.items())[:1])
    summary = found.summary()
    compared = replace(summary.grids[0], caption=f"Cost for one row, on {cv.rows}")
    tables = [compared, replace(policy.summary().grids[0], caption="The costs that were given")]
    parts, pictures = [page.heading("The decisions and their cost")], []
    if found.outcomes:
        tables.insert(
            1,
            replace(found.outcomes, caption=f"Rows by action and true state, on {cv.rows}"),
        )
        taken = ", ".join(
            f"“{action}” for {percent(share)}" for action, share in found.shares.items() if share
        )
        parts.append(
            page.paragraph(f"Each row gets the action with the least expected cost: {taken}.")
        )
        pictures = _pictures(policy, sample)
    notes = [*policy.summary().notes, *summary.notes]
    parts += [
        page.bullets(notes),
        page.side_by_side(page.table(tables[0]), page.stacked(*map(page.table, tables[1:]))),
        page.side_by_side(*pictures),
    ]
    return Account(answer, figures, [page.paragraph(model.answer), *model.parts, *parts])


def _costs(policy: Policy, cv: CrossValidation) -> CostReport:
    sample = cv.sample
    rule = policy._read_rule()
    limits = None
    if isinstance(rule, BayesRule) and rule.limits:
        # A count is for the whole table, of which the sample is a part.
        limits = {
            rule.loss.actions[at]: round(min(v, 2**53) * sample.fraction)
            if isinstance(v, int)
            else v
            for at, v in rule.limits.items()
        }
    data = sample.table if rule.columns else None
    if cv.failure:
        return policy.evaluate(sample.X, data=data, **sample.roles)
    fresh = clone(policy).set_params(model=clone(policy.model_), prefit=False, capacity=limits)
    return fresh.cross_validate(sample.X, data=data, cv=FOLDS, **sample.roles)


def _pictures(policy: Policy, sample: Any) -> list[str]:
    pictures = []
    if is_classifier(policy) and len(policy.classes_) == 2:
        columns = list(policy._read_rule().columns)
        usual = {name: [sample.table[name].median()] for name in columns if name in sample.table}
        caption = "Each action's expected cost. Without limits, the lowest line wins."
        caption += "".join(
            f" {name} is at its median, {shown(value[0])}." for name, value in usual.items()
        )
        rarer = policy.classes_.tolist()[int(sample.class_codes(policy.classes_).mean() <= 0.5)]
        if len(usual) == len(columns):
            pictures.append(
                page.figure(partial(plot.risk, policy, state=rarer, data=usual or None), caption)
            )
    if policy.capacity:
        caption = "What other limits would cost, as the model expects it of the training rows."
        pictures.append(page.figure(partial(capacity_curve, policy, sample), caption))
    return pictures
