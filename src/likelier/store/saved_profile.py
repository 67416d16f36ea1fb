"""What a model file keeps of the training columns' values, for checks on drift."""

import numpy as np

from likelier.data.column_ranges import ColumnRanges
from likelier.data.schema import Schema
from likelier.estimator.training_profile import TrainingProfile
from likelier.store.document import Document, Plain
from likelier.store.saved_columns import read_column_moments, write_column_moments


def write_profile(profile: TrainingProfile) -> Plain:
    return {
        "rows": profile.rows,
        **write_column_moments(profile.spread),
        "lows": profile.ranges.low,
        "highs": profile.ranges.high,
        "level_weights": np.concatenate([np.empty(0), *profile.level_weights]),
        "curved": list(profile.curved),
        **({} if np.isnan(most := profile.most_exposure) else {"most_exposure": most}),
    }


def read_profile(profile: Document, schema: Schema) -> TrainingProfile:
    count, ends = len(schema.numeric), np.cumsum([0, *(len(own) + 1 for own in schema.levels)])
    weights = profile.array("level_weights", int(ends[-1]))
    return TrainingProfile(
        schema,
        profile.integer("rows"),
        read_column_moments(profile, count),
        ColumnRanges(profile.array("lows", count), profile.array("highs", count)),
        tuple(np.split(weights, ends[1:])[:-1]),
        tuple(profile.list_of("curved", str)),
        profile.number("most_exposure") if "most_exposure" in profile else np.nan,
    )
