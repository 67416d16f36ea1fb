"""The training columns that a policy must watch itself, because its model does not.

Those are the numbers that only the costs use, and every column of another library's model.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from likelier.data.names import Matcher
from likelier.data.opening import open_table
from likelier.data.remarks import Remarks
from likelier.data.table import name_by_position
from likelier.data.training import read_training
from likelier.decision.cases import Cases
from likelier.decision.cost_expression import UsedColumns
from likelier.decision.other_libraries import features_for, take_rows
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.estimator.feed_faults import FeedWatch
from likelier.estimator.training_profile import TrainingProfile
from likelier.inputs import TableLike

_WATCHED_ROWS = 2_000


class OwnColumns(NamedTuple):
    features: TrainingProfile | None = None
    costs: TrainingProfile | None = None

    @classmethod
    def of(cls, model: Any, X: TableLike, features: Any, used: UsedColumns) -> Self:
        """`features` is `X` without its target, if the model is another library's."""
        own = costs = None
        if features is not None:
            # Other libraries take inputs that are no table, such as a list of documents.
            with suppress(TypeError, ValueError):
                table = features_for(model, features)
                own = TrainingProfile.of(read_training(table, {}, target="none", codes="numbers"))
        watched = Matcher(model._schema.numeric if features is None else own.names if own else ())
        wanted = [name for name in used.numeric if watched.find(name) is None]
        with suppress(DataError):
            offered = Matcher(open_table(X).names if wanted else ())
            if names := [name for name in wanted if offered.find(name) is not None]:
                costs = TrainingProfile.of(read_training(X, {}, target="none", features=names))
        return cls(own, costs)

    def watch_features(self, X: Any, remarks: Remarks) -> None:
        """`X` is in memory."""
        if self.features is None or self.features.schema.sparse:
            return
        watch, schema = FeedWatch(self.features), self.features.schema
        with suppress(TypeError, ValueError):
            rows = np.arange(0, len(X), len(X) // _WATCHED_ROWS | 1)
            for block in schema.blocks(take_rows(X, rows), "The model", {}).map(lambda own: own):
                watch.look(replace(block, name_row=lambda at: name_by_position(rows[at])))
            remarks.watches.append(watch)

    def watching_costs(
        self, cases: Source[Cases], used: UsedColumns, remarks: Remarks
    ) -> Source[Cases]:
        if self.costs is None:
            return cases
        places = Matcher(used.numeric).places(self.costs.schema.numeric)
        if -1 in places or self.costs.schema.categorical:
            return cases
        remarks.watches.append(watch := FeedWatch(self.costs))

        def look(found: Cases) -> Cases:
            block = found.block
            watch.look(replace(block, numbers=block.numbers[:, places], codes=block.codes[:, :0]))
            return found

        return cases.derive(look)
