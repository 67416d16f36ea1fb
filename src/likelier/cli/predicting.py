"""`likelier predict`: the input's columns and then ours, a stretch of rows at a time."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

import likelier as lk
from likelier.arrays import Array
from likelier.cli import console
from likelier.cli.costs import policy_over, read_costs
from likelier.cli.output import Format, check_outputs, write_table
from likelier.cli.reading import table_from
from likelier.data.cells import Kind, level_text
from likelier.data.schema import unseen_gathered
from likelier.data.table import Table
from likelier.errors import DataError

Columns = dict[str, Any]
Batches = Iterator[pa.RecordBatch]


def predict(args: Namespace) -> None:
    check_outputs([args.output], [args.model, args.data, args.costs])
    output = Format.of(args.output)
    if args.interval is not None and not 0 < args.interval < 1:
        raise ValueError(f"--interval lies between 0 and 1, such as 0.9, not {args.interval:g}.")
    loaded = lk.load(args.model)
    model = getattr(loaded, "model_", loaded)
    policy = None if model is loaded else loaded
    if args.costs:
        policy = policy_over(model, read_costs(args.costs), prefit=True)
    if args.interval is not None and (is_classifier(model) or not hasattr(model, "predict_dist")):
        raise ValueError(
            f"--interval is for amounts, which {type(model).__name__} does not predict."
        )
    roles = {}
    if args.exposure is not None:
        if "exposure" not in model.schema_.roles:
            raise ValueError("The model was fitted without an exposure, so it takes no --exposure.")
        roles["exposure"] = (
            float(args.exposure) if args.exposure.replace(".", "", 1).isdecimal() else args.exposure
        )
    table = model.schema_.open(table_from(args, args.data))
    output.require_room(table.n_rows)
    with unseen_gathered():
        if policy and is_classifier(model):
            parts = map(partial(_of_decisions, model.classes_), policy.decisions(table))
        else:
            describe = partial(_of_model, model, policy, args.interval, roles)
            chunks = table.chunks((), table.names, {})
            parts = chunks.map(lambda chunk: describe(chunk.as_table()))
        records = _typed(table) if output.is_typed else table.records()
        write_table(_joined(records, parts), args.output)


def _probability_columns(labels: Any, probs: Array) -> Columns:
    return {f"p_{level_text(label)}": column for label, column in zip(labels, probs.T)}


def _of_decisions(classes: Array, decided: Any) -> Columns:
    columns = {"prediction": classes[decided.probs.argmax(axis=1)]}
    columns |= _probability_columns(classes.tolist(), decided.probs)
    return columns | {"action": decided.action, "expected_cost": decided.expected_cost}


def _of_model(
    model: Any, policy: Any, level: float | None, roles: dict[str, Any], table: Table
) -> Columns:
    columns = {"prediction": model.predict(table, **roles)}
    with unseen_gathered() as repeats:
        columns |= _beside_prediction(model, policy, level, roles, table)
        # The prediction has counted these rows' unseen levels.
        repeats.clear()
    return columns


def _beside_prediction(
    model: Any, policy: Any, level: float | None, roles: dict[str, Any], table: Table
) -> Columns:
    columns: Columns = {}
    if hasattr(model, "predict_dist") and not is_classifier(model):
        if level or policy or not np.isnan(getattr(model, "dispersion_", 0)).any():
            outcome = model.predict_dist(table, **roles)
            # With trials, the prediction is a share of them, and so is its interval.
            unit = outcome.support[1] if "trials" in model.schema_.roles else 1
            with np.errstate(invalid="ignore"):
                columns["lower"], columns["upper"] = np.divide(outcome.interval(level or 0.9), unit)
    elif hasattr(model, "predict_proba"):
        probs = model.predict_proba(table)
        labels = model.classes_.tolist() if hasattr(model, "classes_") else range(probs.shape[1])
        columns |= _probability_columns(labels, probs)
    if policy:
        columns["action"] = policy.predict(table, **roles)
        columns["expected_cost"] = policy.risk(table, **roles)[:, 0]
    return columns


def _aligned(records: Batches, parts: Iterator[Columns]) -> Iterator[tuple[pa.RecordBatch, ...]]:
    """Pairs that cover the same rows, although the two streams are cut at different ones."""
    waiting = None
    for part in parts:
        added = pa.record_batch(part)
        while len(added):
            while not waiting:
                waiting = next(records)
            rows = min(len(waiting), len(added))
            yield waiting[:rows], added[:rows]
            waiting, added = waiting[rows:], added[rows:]


def _joined(records: Batches, parts: Iterator[Columns]) -> Batches:
    names = None
    for given, added in _aligned(records, parts):
        names = names or _free_names(given.schema.names, added.schema.names)
        yield pa.record_batch([*given.columns, *added.columns], names)


def _typed(table: Any) -> Batches:
    """The input, with the numbers and dates that a text file holds as text given their types."""
    names = []
    for name in table.names:
        with suppress(DataError):
            names += [name] * (table.kind(name) in (Kind.NUMBER, Kind.DATE))
    if not names:
        yield from table.records()
        return
    for given, typed in _aligned(table.records(), table.exact(names)):
        pairs = zip(given.schema.names, given.columns)
        yield pa.record_batch(
            {n: typed[n] if n in names and pa.types.is_string(c.type) else c for n, c in pairs}
        )


def _free_names(given: list[str], wanted: list[str]) -> list[str]:
    names = list(given)
    for name in wanted:
        free = name
        while free in names:
            free += "_new"
        if free != name:
            console.tell(f"The table already has a column {name!r}, so ours is {free!r}.")
        names.append(free)
    return names
