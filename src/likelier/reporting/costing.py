"""What a policy's decisions cost in a trial, and what they save over simpler rules."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.quantiles import weighted_quantiles
from likelier.data.remarks import Remarks
from likelier.decision.cases import Cases, known_cases
from likelier.decision.cost_expression import UsedColumns
from likelier.decision.evaluation import CostReport, evaluate_amounts
from likelier.decision.policy import Policy
from likelier.decision.quantile_rule import QuantileRule
from likelier.decision.reweighting import WeightTotals
from likelier.decision.rule import BayesRule
from likelier.engine.source import Source
from likelier.reporting.sample import Sample
from likelier.reporting.scorecard import Measured, known_rows, sizes
from likelier.reporting.trial import Holdout, Trial
from likelier.reporting.wording import amount, quoted

_REWEIGHINGS, _STRETCHES = 24, 20
_ROUNDING = 1e-9


class Rival(NamedTuple):
    """A simpler rule, which keeps the same limits."""

    name: str
    """What follows "the rule is to"."""
    saving: Measured
    """The policy's over it, for one row."""
    uses_model: bool


class Costing(NamedTuple):
    report: CostReport
    rivals: list[Rival]
    """The cheapest first."""
    rows: float
    """How many the totals are for: the table's, or its latest ones."""
    run_short: float = np.nan
    """For amounts, the share of rows whose outcome was above the amount."""


def costing(policy: Policy, trial: Trial) -> Costing:
    rule, tested = policy._read_rule(), trial.tested
    rows = WeightTotals.of(tested.weight).size / tested.fraction
    if isinstance(rule, QuantileRule):
        found = _of_amounts(rule, trial, rows)
    else:
        found = _of_actions(policy, rule, trial, rows)
    return found._replace(rivals=sorted(found.rivals, key=lambda rival: rival.saving.value))


def _units(trial: Trial) -> Index:
    """Rows whose costs may go together, as those of neighbouring days do, share a number."""
    rows, units = np.arange(len(trial.places)), trial.tested.units
    if units is None and trial.holdout is Holdout.LATEST:
        return rows * _STRETCHES // len(rows)
    return rows if units is None else units


def _for_part(rule: BayesRule, share: float) -> BayesRule:
    """Counts and the budget are for the whole table, of which this share is tested."""
    if share == 1:
        return rule
    limits = {
        at: round(min(limit, 2**53) * share) if isinstance(limit, int) else limit
        for at, limit in rule.limits.items()
    }
    return replace(rule, limits=limits, budget=None if rule.budget is None else rule.budget * share)


def _may_be_refused(rule: BayesRule, action: int) -> bool:
    """Whether it spends from a budget, or has a cost that can rule it out."""
    costs = UsedColumns.of([rule.loss.expressions[at] for at in rule.loss.slots[action] if at >= 0])
    return bool(costs.infinities or (rule.spend and rule.spend[action] != 0))


def _of_actions(policy: Policy, rule: BayesRule, trial: Trial, rows: float) -> Costing:
    sample, tested = trial.sample, trial.tested
    probs = np.concatenate([fit.predict_proba(sample.take(test).X) for fit, _, test in trial.folds])
    part = tested.weight.sum() / sample.weight.sum() if trial.holdout is Holdout.LATEST else 1
    rule, data = _for_part(rule, part * sample.fraction), tested.table if rule.columns else None

    def evaluated(w: Array | None) -> CostReport:
        known = {"y": tested.y, "sample_weight": w}
        return policy._report(rule, known_cases(probs, len(probs), data, rule.used, known, True))

    found = evaluated(tested.roles.get("sample_weight"))
    # Limits tie the rows' costs together, so a saving's error comes from Rubin's bootstrap.
    draws = np.random.default_rng(0).exponential(size=(_REWEIGHINGS, len(probs)))[:, _units(trial)]
    others = [evaluated(w * (rows * sample.fraction / w.sum())) for w in tested.weight * draws]
    names = {
        f"always {action}": f"always choose {quoted(action)}"
        + " wherever the limits allow" * (action in found.limited or _may_be_refused(rule, at))
        for at, action in enumerate(rule.loss.actions)
    }
    names["likeliest class"] = "act as if the likeliest outcome were certain"
    rivals = []
    for key, name in names.items():
        saving = found.baselines[key] - found.cost
        error = float(np.std([other.baselines[key] - other.cost for other in others], ddof=1))
        if np.isfinite(saving):
            saving *= abs(saving) > _ROUNDING * abs(found.cost)
            rivals.append(Rival(name, Measured(saving, error), key == "likeliest class"))
    return Costing(found, rivals, rows)


def _of_amounts(rule: QuantileRule, trial: Trial, rows: float) -> Costing:
    def by_row(found: Cases) -> Array:
        amounts = rule.amounts(found)
        figures = amounts, rule.expected(found, amounts)[1], found.block.target, *rule.rates(found)
        return np.column_stack(np.broadcast_arrays(*figures))

    def cases(policy: Policy, part: Sample, remarks: Remarks) -> Source[Cases]:
        known = {role: part.roles.get(role) for role in ("y", "sample_weight")}
        data = part.table if rule.columns else None
        return policy._cases(rule, part.X, data, part.outcome_roles, known, remarks)

    with Remarks() as remarks:
        sources = [cases(fit, trial.sample.take(test), remarks) for fit, _, test in trial.folds]
        amounts, means, y, under, over = np.concatenate([s.gather(by_row) for s in sources]).T
        found = evaluate_amounts(rule, sources)
    known, w, size = known_rows(trial), trial.tested.weight, sizes(trial.tested)
    level = float(w @ under / (w @ (under + over)))
    rate = weighted_quantiles(known.y / sizes(known), known.weight * sizes(known), level)

    def saving(other: Array) -> Measured:
        paid = (np.maximum(under * (y - each), over * (each - y)) for each in (other, amounts))
        return Measured.of(np.subtract(*paid), w, _units(trial))

    fixed = "one fixed rate" if np.ptp(size) else f"the same amount ({amount(rate * size[0])})"
    rivals = [
        Rival(f"always choose {fixed}", saving(rate * size), False),
        Rival("choose the model's average forecast", saving(means), True),
    ]
    rivals = [rival for rival in rivals if np.isfinite(rival.saving.value)]
    return Costing(found, rivals, rows, trial.mean(y > amounts))
