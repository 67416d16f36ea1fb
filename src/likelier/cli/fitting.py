"""`likelier fit`, `cluster` and `show`."""

import inspect
import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

import likelier as lk
from likelier.cli import choices, console
from likelier.cli.costs import policy_over, read_costs
from likelier.cli.flag_wording import flag
from likelier.cli.output import check_outputs, check_suffixes
from likelier.cli.read_options import table_from
from likelier.data.cells import Kind, as_numbers
from likelier.data.column_subset import Without
from likelier.data.names import find_columns
from likelier.data.opening import open_table
from likelier.data.table import Chunk, Table
from likelier.terms.formula import Formula

_LABELS = (Kind.TEXT, Kind.CATEGORY)


def fit(args: Namespace) -> None:
    check_outputs([args.output, args.report], [args.data, args.costs])
    check_suffixes(args.output, args.report)
    costs = read_costs(args.costs) if args.costs else None
    table = open_table(table_from(args, args.data))
    model, settings = chosen_model(args, table)
    roles = {"exposure": args.exposure, "offset": args.offset, "trials": args.trials}
    _fit_and_show(args, table, model, settings, {"y": args.target, **roles}, costs)


def cluster(args: Namespace) -> None:
    check_outputs([args.output, args.report], [args.data])
    check_suffixes(args.output, args.report)
    count, table = choices.read_count(args.k), open_table(table_from(args, args.data))
    model = choices.model_named(args.model or "auto", choices.CLUSTERINGS)
    settings: dict[str, Any] = {"n_components": count}
    if "n_clusters" in model.get_params():
        settings = {"n_clusters": count, "standardize": True}
    _fit_and_show(args, table, model, settings, {}, None)


def show(args: Namespace) -> None:
    _describe(lk.load(args.model), args.json, with_notes=True)


def chosen_model(args: Namespace, table: Table) -> tuple[Any, dict[str, Any]]:
    """With the parameters that the flags give it."""
    response = Formula.read(args.formula, table.names).response if args.formula else None
    if not (args.target or response):
        raise ValueError("Say what to predict, with --target COLUMN or --formula 'COLUMN ~ ...'.")
    settings = {"formula": args.formula, "link": args.link, "family": _family(args)}
    if args.model and args.model.lower() != "auto":
        model = choices.model_named(args.model, choices.PREDICTORS)
    elif not args.model and (settings["family"] or args.link):
        model = lk.GLM()
    elif not args.model and response and not response.is_column:
        model = lk.LinearRegression()
    else:
        labelled = _has_classes(table, response.text if response else args.target)
        if args.model or not (args.formula or args.offset):
            model = lk.AutoClassifier() if labelled and not args.exposure else lk.AutoRegressor()
        else:
            model = lk.LogisticRegression() if labelled else lk.LinearRegression()
    return model, settings


def _family(args: Namespace) -> Any:
    if (args.family or "").lower() == "tweedie":
        return lk.Tweedie()
    if args.family:
        return choices.read_value(args.family.replace("-", "_"))
    if args.model and args.model.lower() != "glm":
        return None
    written = args.model or args.formula or args.link or args.offset
    return "binomial" if args.trials else "poisson" if args.exposure and written else None


def _has_classes(table: Table, target: str) -> bool:
    (name,) = find_columns([target], table.names, "was given as the target")

    def few_values(chunk: Chunk) -> set[float]:
        values = as_numbers(chunk.cells(name), name, chunk.where)
        return set(np.unique(values[values == values])[:3].tolist())

    if table.kind(name) in _LABELS:
        return True
    values = table.chunks((), [name], {}).reduce(few_values, lambda a, b: set(sorted(a | b)[:3]))
    return len(values) == 2 and all(value.is_integer() for value in values)


def _fit_and_show(
    args: Namespace,
    table: Table,
    model: Any,
    settings: dict[str, Any],
    roles: dict[str, Any],
    costs: dict[str, Any] | None,
) -> None:
    settings = settings | {"categorical": args.categorical or None}
    choices.configure(model, {k: v for k, v in settings.items() if v is not None}, args.set)
    roles = {k: v for k, v in (roles | {"sample_weight": args.weight}).items() if v is not None}
    for role in roles.keys() - inspect.signature(model.fit).parameters.keys():
        raise ValueError(f"{type(model).__name__} takes no --{role}. Use --model glm.")
    given = [
        flag(name, str(value))
        for name, value in settings.items()
        if name in ("family", "link") and value
    ]
    console.tell(
        " ".join([f"Fitting {type(model).__name__}", *["with"] * bool(given), *given])
        + ("." if args.model else "; --model chooses another.")
    )
    fitted = policy_over(model, costs) if costs else model
    with warnings.catch_warnings(record=True) as raised:
        fitted.fit(Without(table, args.ignore) if args.ignore else table, **roles)
    warned = [str(warning.message) for warning in raised]
    summary = getattr(fitted, "model_", fitted).summary()
    for note in dict.fromkeys([*warned, *summary.notes]):
        console.tell(note, "warning" if note in warned else "note")
    cost = fitted.evaluate(table, sample_weight=args.weight) if costs else None
    if args.output:
        lk.save(fitted, args.output)
    if args.report:
        lk.report(fitted, table, args.report)
    _describe(fitted, args.json, with_notes=False, training_cost=cost)


def _describe(fitted: Any, as_json: bool, *, with_notes: bool, training_cost: Any = None) -> None:
    model = getattr(fitted, "model_", fitted)
    summary, more = console.reworded(model.summary()), {}
    if model is not fitted:
        more["policy"] = fitted.summary()
    if training_cost:
        title = "Cost for one row, on the training rows, which flatter it (--report holds rows out)"
        more["training_cost"] = replace(training_cost.summary(), title=title)
    if as_json:
        parts = {name: part.to_dict() for name, part in more.items()}
        console.show_json({"model": type(model).__name__, **summary.to_dict(), **parts})
    else:
        shown = [summary if with_notes else replace(summary, notes=[]), *more.values()]
        console.show("\n\n".join(map(repr, shown)))
