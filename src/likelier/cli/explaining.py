"""The columns that `likelier predict --explain` adds."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from likelier.arrays import Array
from likelier.data.cells import level_text
from likelier.data.remarks import Remarks
from likelier.data.table import Table
from likelier.decision.policy import Policy
from likelier.decision.reasons import Reasons
from likelier.estimator.chunk_predictor import ModelInput
from likelier.estimator.estimator import Classifier, Estimator
from likelier.inputs import ColumnLike


def of_policy(
    policy: Policy, table: Table, roles: Mapping[str, ColumnLike]
) -> Iterator[dict[str, pa.Array]]:
    for found in policy._justified(table, None, roles):
        runner_up = found.runner_up
        if runner_up.dtype == object:
            names = [None if name is None else level_text(name) for name in runner_up]
            runner_up = pa.array(names, pa.string())
        yield {"runner_up": runner_up, "saving": found.saving, "reasons": found.reasons}


def of_model(model: Estimator, table: Table, *, of_amounts: bool) -> Iterator[dict[str, Array]]:
    reasons = Reasons.of(model, model._training_profile, table)
    if reasons is None or not (
        of_amounts or isinstance(model, Classifier) or hasattr(model, "predict_proba")
    ):
        raise ValueError(f"This {type(model).__name__} gives no reasons. Leave --explain out.")
    if of_amounts:
        sizes = table.chunks((), (), {}).map(len)
        return ({"reasons": reasons.for_amounts(size)} for size in sizes)
    # The predictions themselves have already said what there is to remark on.
    predictor, chunks = model._predictor(table, {}, Remarks())
    return (
        {"reasons": reasons.for_classes(probs, np.eye(probs.shape[1])[probs.argmax(axis=1)])}
        for probs in chunks.map(partial(predictor, partial(_chances, model)))
    )


def _chances(model: Estimator, design: ModelInput) -> Array:
    if hasattr(model, "predict_proba") or not isinstance(model, Classifier):
        return model._probabilities(design)
    # Without probabilities, the winner is set against all the other classes alike.
    return 1.0 + np.eye(len(model.classes_))[model._winners(design)]
