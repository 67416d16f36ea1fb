"""`likelier predict`: the input's columns and then ours, a stretch of rows at a time."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

import likelier as lk
from likelier.arrays import Array
from likelier.cli import console
from likelier.cli.costs import policy_over, read_costs
from likelier.cli.output import Format, check_outputs, write_table
from likelier.cli.read_options import table_from
from likelier.data.cells import Kind, level_text
from likelier.data.files.file_table import FileTable
from likelier.data.remarks import Remarks
from likelier.data.table import Chunk, Table
from likelier.decision.beliefs import target_transform
from likelier.decision.cases import CostColumns, chunk_cases
from likelier.decision.cost_expression import UsedColumns
from likelier.decision.policy import Decided, Policy
from likelier.decision.quantile_rule import QuantileRule
from likelier.errors import DataError
from likelier.estimator.chunk_predictor import ModelInput
from likelier.estimator.estimator import Estimator
from likelier.groups.anomalies import FindsAnomalies
from likelier.inputs import ColumnLike

Columns = dict[str, Array]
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
    of_amounts = hasattr(model, "predict_dist") and not is_classifier(model)
    if args.interval is not None and not of_amounts:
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
    with Remarks() as remarks:
        if of_amounts:
            parts = _amounts(model, policy, args.interval, table, roles, remarks)
        elif policy:
            parts = map(partial(_decisions, model), policy.decisions(table))
        else:
            predictor, chunks = model._predictor(table, roles, remarks)
            parts = chunks.map(partial(predictor, partial(_labels, model)))
        records = _typed(table) if output.is_typed else table.records()
        records = _joined(records, parts)
        if args.explain:
            from likelier.cli import explaining

            if policy:
                records = _joined(records, explaining.of_policy(policy, table, roles))
            else:
                records = _joined(records, explaining.of_model(model, table, of_amounts=of_amounts))
        write_table(records, args.output)


def _probability_columns(model: Estimator, probs: Array) -> Columns:
    labels = model.schema_.classes if is_classifier(model) else None
    return {f"p_{level_text(k)}": p for k, p in zip(labels or range(probs.shape[1]), probs.T)}


def _decisions(model: Estimator, decided: Decided) -> Columns:
    columns = {"prediction": model.classes_[decided.probs.argmax(axis=1)]}
    columns |= _probability_columns(model, decided.probs)
    return columns | {"action": decided.action, "expected_cost": decided.expected_cost}


def _labels(model: Estimator, design: ModelInput) -> Columns:
    columns = {"prediction": model._predictions(design)}
    if hasattr(model, "predict_proba"):
        columns |= _probability_columns(model, model._probabilities(design))
    if isinstance(model, FindsAnomalies) and not model.schema_.sparse:
        columns |= model._unusual(design)
    return columns


def _amounts(
    model: Estimator,
    policy: Policy | None,
    level: float | None,
    table: Table,
    given: Mapping[str, ColumnLike],
    remarks: Remarks,
) -> Iterator[Columns]:
    """Under a policy, every column is in the target's units, whatever the formula does to it."""
    rule = cast(QuantileRule, policy._read_rule()) if policy else None
    costs = CostColumns.locate(table, rule.used if rule else UsedColumns(), {}, labelled=False)
    predictor, chunks = model._predictor(
        *model._predictive_roles(table, given), remarks, costs.names
    )
    if not (level or policy) and np.isnan(getattr(model, "dispersion_", 0)).any():
        return chunks.map(lambda chunk: {"prediction": predictor(model._predictions, chunk)})
    believe = policy._forecaster().by_block() if policy else model._predictive(plug_in=False)
    transform = target_transform(model) if policy else None

    def describe(chunk: Chunk) -> Columns:
        mean, outcome = predictor(lambda d: (model._predictions(d), believe(d)), chunk)
        columns = {"prediction": transform.undo(mean) if transform else mean}
        # With trials, the prediction is a share of them, and so is its interval.
        unit = outcome.support[1] if "trials" in model.schema_.roles and not transform else 1
        with np.errstate(invalid="ignore"):
            columns["lower"], columns["upper"] = np.divide(outcome.interval(level or 0.9), unit)
        if rule:
            cases = chunk_cases(costs.layout, chunk, outcome)
            columns["action"] = amounts = rule.amounts(cases)
            columns["expected_cost"] = rule.expected(cases, amounts)[0]
        return columns

    return chunks.map(describe)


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


def _typed(table: FileTable) -> Batches:
    """The input, with the numbers and dates that a text file holds as text given their types.

    Times with a zone stay as they were written, since no type holds offsets that differ.
    """
    names = []
    for name in table.names:
        with suppress(DataError):
            typed = table.kind(name) in (Kind.NUMBER, Kind.DATE)
            names += [name] * (typed and not table.clock(name).zones)
    if not names:
        yield from table.records()
        return
    for given, exact in _aligned(table.records(), table.exact(names)):
        pairs = zip(given.schema.names, given.columns)
        yield pa.record_batch(
            {n: exact[n] if n in names and pa.types.is_string(c.type) else c for n, c in pairs}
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
