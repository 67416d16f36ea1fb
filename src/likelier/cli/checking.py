"""`likelier check`: whether new rows suit a saved model, and what its decisions cost on them."""

import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

from sklearn.base import is_classifier

import likelier as lk
from likelier.cli import console
from likelier.cli.costs import policy_over, read_costs
from likelier.cli.read_options import table_from
from likelier.data.cells import MISSING
from likelier.data.names import Matcher, find_columns
from likelier.data.table import Table
from likelier.decision.cases import CostColumns
from likelier.decision.evaluation import CostReport
from likelier.decision.policy import Policy
from likelier.errors import DataError, listing
from likelier.estimator.drift import FIGURES
from likelier.estimator.summary import Grid, Summary

BROKEN = 1
_MOVED, _MOVED_LEVELS, _CHANCE = 0.5, 0.2, 3
"""A number or a category has moved past these shifts, and this many standard errors."""
_CLEAR = 2
"""Standard errors by which a simpler rule must win."""


def check(args: Namespace) -> int:
    loaded = lk.load(args.model)
    model = getattr(loaded, "model_", loaded)
    if args.costs:
        loaded = policy_over(model, read_costs(args.costs), prefit=True)
    parts, faults, source = dict[str, Summary](), list[str](), table_from(args, args.data)
    try:
        table = model.schema_.open(source)
        parts["drift"], faults = _drift(loaded, model, table)
        # The drift has already said what a prediction would warn of.
        with warnings.catch_warnings(action="ignore", category=lk.DataWarning):
            if target := _target(args, model, table):
                parts["outcomes"] = _outcomes(loaded, model, table, target)
            elif isinstance(loaded, Policy):
                _try_costs(loaded, table)
    except DataError as error:
        faults.append(str(error))
    if args.json:
        plain = {name: console.reworded(part).to_dict() for name, part in parts.items()}
        console.show_json({"broken": bool(faults), "faults": faults, **plain})
    else:
        verdict = "The feed is broken." if faults else "The feed looks sound."
        console.show("\n\n".join([verdict, *(repr(console.reworded(p)) for p in parts.values())]))
    for fault in faults:
        console.tell(fault, "fault")
    return BROKEN if faults else 0


def _drift(loaded: Any, model: Any, table: Table) -> tuple[Summary, list[str]]:
    drifts, schema = loaded._drifts(table), model.schema_
    figures = {name: own for part in drifts for name, own in part.figures.items()}
    faults, rows = [fault for part in drifts for fault in part.faults], drifts[0].rows
    columns = {name: [own[at] for own in figures.values()] for at, name in enumerate(FIGURES)}
    accounted = {*schema.dates, *(fault.column for fault in faults)}
    moved = [
        name
        for name, shift in zip(figures, columns["shift"])
        if name not in accounted
        and shift
        > max(_MOVED_LEVELS if name in schema.categorical else _MOVED, _CHANCE / rows**0.5)
    ]
    notes = [f"The values of {listing(moved)} have moved, which may be no fault."] * bool(moved)
    if schema.numeric and not (schema.sparse or model._training_profile.has_ranges):
        notes.append("The model file has no training ranges. Fit it again for a full check.")
    grid = Grid({"column": list(figures), **columns})
    summary = Summary("Change in each column since training", {"rows": rows}, [grid], notes)
    return summary, [fault.text for fault in faults]


def _target(args: Namespace, model: Any, table: Table) -> str | None:
    """The column of outcomes, if the table has one that is not all empty."""
    name = args.target or model.schema_.roles.get("y")
    if args.target and "y" not in model.schema_.roles:
        raise ValueError(f"{type(model).__name__} predicts no target. Leave --target out.")
    if name is None or Matcher(table.names).find(name) is None:
        if args.target:
            raise ValueError(f"--target must be one of {listing(table.names, 20)}, not {name!r}.")
        return None
    (name,) = find_columns([name], table.names, "holds the target")
    filled = table.chunks((), [name], {}).map(lambda own: own.encoded(name).codes.max() > MISSING)
    return name if any(filled) else None


def _try_costs(policy: Policy, table: Table) -> None:
    """A cell that the costs cannot use would stop a prediction."""
    used = policy._read_rule().used
    if used.names:
        rule, layout = policy._read_rule(), CostColumns.locate(table, used, {}, False).layout
        layout.blocks(table, {}).reduce(rule.require_costs)


def _outcomes(loaded: Any, model: Any, table: Table, target: str) -> Summary:
    weights = model.schema_.roles.get("sample_weight")
    weights = weights if weights and Matcher(table.names).find(weights) is not None else None
    if isinstance(loaded, Policy):
        return _judged(
            loaded.evaluate(table, target, weights), "Cost of the saved model's decisions"
        )
    if is_classifier(model) and hasattr(model, "predict_proba"):
        report = Policy(model, prefit=True).evaluate(table, target, weights)
        return _judged(report, "Cost of the saved model's answers, at 1 for each wrong one")
    figures = {
        "measure": ["share right" if is_classifier(model) else "share of variation explained"]
    }
    score = model.score(table, target, sample_weight=weights)
    notes = ["It does worse than the mean of these rows would. Fit it again."] * bool(score < 0)
    return Summary("The saved model on these rows", {}, [Grid(figures | {"value": [score]})], notes)


def _judged(report: CostReport, title: str) -> Summary:
    summary = report.summary()
    simple = {name: cost for name, cost in report.baselines.items() if name.startswith("always")}
    best = min(simple, key=simple.__getitem__, default=None)
    if best and simple[best] < report.cost - _CLEAR * report.std_error:
        summary.notes.insert(0, f"The rule {best!r} would cost less. Fit the model again.")
    return replace(summary, title=f"{title}, for one row")
