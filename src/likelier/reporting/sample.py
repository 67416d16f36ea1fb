"""Some rows of a table, in hand for a plot or a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse

from likelier.arrays import Array, Index
from likelier.data.frames import as_frame
from likelier.data.names import Matcher, find_columns
from likelier.data.opening import open_table
from likelier.data.pairing import paired
from likelier.data.quantiles import weighted_quantiles
from likelier.decision.other_libraries import features_for, take_rows
from likelier.errors import DataError
from likelier.estimator.estimator import Estimator

MOST_DOTS = 3_000
_AT_PREDICT = ("exposure", "offset")
_RIDGE = 1e-6
"""This keeps the covariance of collinear standardised columns invertible."""


def model_of(fitted: Any) -> Any:
    """A policy's model, or else the model itself."""
    return getattr(fitted, "model_", fitted)


def require_kind(model: Any, is_right: bool, kind: str) -> None:
    if not is_right:
        raise DataError(f"This plot needs {kind}. This {type(model).__name__} is not one.")


@dataclass(frozen=True, eq=False)
class Sample:
    model: Any
    table: Any
    """A pandas frame under the model's own column names, or else sparse rows."""
    roles: dict[str, Array]
    """The target, weights, exposure and so on."""
    n_rows: int
    """In the whole table."""
    fraction: float
    """The share of the table's rows that were drawn, before any were left out."""
    unit: str | None = None
    """A column such as a patient's number, whose rows are alike and are held out together."""

    @classmethod
    def of(cls, fitted: Any, X: Any, roles: Mapping[str, Any], most: int = MOST_DOTS) -> Self:
        """Rows with no weight or exposure, or no value for a known target, are left out."""
        model = model_of(fitted)
        own, (X, roles) = isinstance(model, Estimator), paired(X, roles)
        opened = model._schema.open(X) if own else open_table(X)
        known = model.schema_.roles if own else getattr(fitted, "_columns", {})
        present = Matcher(opened.names)
        roles = {k: v for k, v in known.items() if v and present.find(v) is not None} | {
            role: value for role, value in roles.items() if value is not None
        }
        if opened.sparse:
            rows = np.sort(np.random.default_rng(0).permutation(opened.n_rows)[:most])
            table = scipy.sparse.csr_array(X)[rows]
        else:
            dates = model.schema_.match(opened, {}, type(model).__name__).dates if own else {}
            table = as_frame(opened, most=most, dates=dates)
            rows = table.index.to_numpy()
        values = {}
        for role, value in roles.items():
            if isinstance(value, str):
                values[role] = table[find_columns([value], opened.names, "was named")[0]].to_numpy()
            else:
                values[role] = np.broadcast_to(np.ravel(value), opened.n_rows)[rows]
        if own and not opened.sparse:
            table = table.rename(columns=_model_names(model, opened))
        counts = ~pd.isna(values.get("y", rows)) & (values.get("sample_weight", 1) > 0)
        counts &= (values.get("exposure", 1) != 0) & (values.get("trials", 1) != 0)
        fraction = len(rows) / max(opened.n_rows, 1)
        return cls(model, table, values, opened.n_rows, fraction).take(np.flatnonzero(counts))

    def __len__(self) -> int:
        return int(self.table.shape[0])

    def take(self, rows: Index) -> Self:
        roles = {role: values[rows] for role, values in self.roles.items()}
        return replace(self, table=take_rows(self.table, rows), roles=roles)

    def having(self, columns: Mapping[str, Any]) -> Self:
        """The same rows, with other values in some columns."""
        table = self.table.copy(deep=False)
        for name, values in columns.items():
            table[name] = values
        return replace(self, table=table)

    @property
    def units(self) -> Index | None:
        return None if self.unit is None else pd.factorize(self.table[self.unit])[0]

    @property
    def is_dense(self) -> bool:
        return not scipy.sparse.issparse(self.table)

    @property
    def features(self) -> list[str]:
        if isinstance(self.model, Estimator):
            schema = self.model.schema_
            used = {*schema.numeric, *schema.categorical}
            return [name for name in schema.features if name in used]
        return list(getattr(self.model, "feature_names_in_", self.table.columns))

    @property
    def numeric(self) -> list[str]:
        if isinstance(self.model, Estimator):
            return list(self.model.schema_.numeric)
        return [name for name in self.features if self.table[name].dtype.kind in "iuf"]

    @property
    def X(self) -> Any:
        """As the model takes it."""
        if scipy.sparse.issparse(self.table):
            return self.table
        if isinstance(self.model, Estimator):
            names = self.features if self.model.schema_.named else self.model.schema_.features
            # A model with no terms uses no column, but a table needs one.
            return self.table[list(names)] if names else self._unused_columns
        named = hasattr(self.model, "feature_names_in_")
        return features_for(self.model, self.table) if named else self.table.to_numpy()

    @property
    def _unused_columns(self) -> pd.DataFrame:
        """Never the whole table, from which a copy of the model would learn the target."""
        offered = self.model.schema_.features
        return self.table.reindex(columns=list(offered)) if offered else self.table

    @property
    def y(self) -> Array:
        if "y" not in self.roles:
            raise DataError("This needs the target. Pass y, as an array or the name of a column.")
        return self.roles["y"]

    @property
    def weight(self) -> Array:
        return self.roles.get("sample_weight", np.ones(len(self))).astype(float)

    @property
    def target_name(self) -> str:
        if self._response:
            return str(self._response.text)
        return self.model.schema_.title("y") if isinstance(self.model, Estimator) else "y"

    @property
    def _response(self) -> Any:
        formula = getattr(getattr(self.model, "terms_", None), "formula", None)
        return formula and formula.response

    def class_codes(self, classes: Array) -> Index:
        """Each row's position among `classes`, or -1."""
        (codes, labels), known = pd.factorize(self.y), Matcher(classes.tolist())
        return np.array(known.places(labels.tolist()))[codes]

    def amounts(self) -> Array:
        """The target on the scale of `predict_dist`."""
        classes = self.model.schema_.classes if isinstance(self.model, Estimator) else None
        y = self.class_codes(np.array(classes)) if classes else self.y
        if response := self._response:
            return response.expression({response.expression.columns[0]: y.astype(float)})
        return y.astype(float)

    @property
    def trials(self) -> Any:
        return self.roles.get("trials", 1.0)

    def predict(self, model: Any = None) -> Array:
        roles = {role: values for role, values in self.roles.items() if role in _AT_PREDICT}
        return (model or self.model).predict(self.X, **roles)

    @property
    def outcome_roles(self) -> dict[str, Array]:
        return {k: values for k, values in self.roles.items() if k not in ("y", "sample_weight")}

    @cached_property
    def usual(self) -> dict[str, Any]:
        """Each column's middle or commonest value."""
        numeric, w = set(self.numeric), self.weight * self.roles.get("exposure", 1) * self.trials
        return {name: _typical(v, name in numeric, w) for name, v in self.table.items()}

    def typical(self, varied: Mapping[str, Any]) -> Self:
        """Rows in which the `varied` columns run through their values, and all else is typical."""
        rows = len(next(iter(varied.values()))) if varied else 1
        roles = {
            role: np.full(rows, np.sort(v)[len(v) // 2]) for role, v in self.outcome_roles.items()
        }
        table = pd.DataFrame(self.usual | dict(varied), range(rows))
        for name in varied:
            if self.table[name].dtype.kind == "M" and table[name].dtype.kind == "f":
                table[name] = pd.to_datetime(table[name], unit="D")
        return replace(self, table=table, roles=roles)

    def axes(
        self, chosen: Sequence[str | int] | None, count: int, groups: Array | Index | None = None
    ) -> list[str]:
        """The chosen columns, or else the numeric ones that best tell the groups apart."""
        if scipy.sparse.issparse(self.table):
            raise DataError("This plot needs dense columns, and the table is sparse.")
        if chosen is not None:
            names = [name if isinstance(name, str) else self.features[name] for name in chosen]
            return list(find_columns(names, tuple(self.table.columns), "was to be plotted"))
        varying = [name for name in self.numeric if self.table[name].nunique() > 1]
        if len(varying) < count:
            raise DataError(
                f"This plot needs {count} numeric columns that vary, not {len(varying)}."
            )
        if groups is None or len(varying) == count:
            return varying[:count]
        return _most_telling(self.table[varying].apply(numbers_of), groups, count)


def as_dates(column: pd.Series) -> pd.Series:
    return pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)


def numbers_of(column: Any) -> Any:
    """As a model sees them: a date is days since 1970."""
    if column.dtype.kind == "M":
        return (column - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return pd.to_numeric(column).astype(float)


def _typical(column: pd.Series, numeric: bool, w: Array) -> Any:
    filled = column.notna().to_numpy()
    if not filled.any():
        return np.nan
    column, w = column[filled], w[filled]
    if numeric or (column.dtype.kind == "f" and column.nunique() > 20):
        values = column if column.dtype.kind == "M" else numbers_of(column)
        low, high = weighted_quantiles(values.to_numpy(), w, 0.5 + np.array([-1e-12, 1e-12]))
        return low if column.dtype.kind == "M" else (low + high) / 2
    codes, levels = pd.factorize(column)
    return levels[np.bincount(codes, w).argmax()]


def _most_telling(numbers: Any, groups: Array | Index, count: int) -> list[str]:
    """The columns over which most rows lie nearest their own group's mean."""
    z = ((numbers - numbers.mean()) / numbers.std()).fillna(0)[:MOST_DOTS]
    codes = pd.factorize(groups[:MOST_DOTS])[0]
    means = z.groupby(codes).mean()
    within = z - means.to_numpy()[codes]

    def rightly_placed(names: tuple[str, ...]) -> float:
        chosen = list(names)
        metric = np.linalg.inv(within[chosen].cov().fillna(0) + _RIDGE * np.eye(count))
        gaps = z[chosen].to_numpy()[:, None] - means[chosen].to_numpy()
        return float(np.mean((gaps @ metric * gaps).sum(axis=2).argmin(axis=1) == codes))

    promising = set(within.var().nsmallest(8).index)
    return list(
        max(combinations([name for name in z if name in promising], count), key=rightly_placed)
    )


def _model_names(model: Estimator, table: Any) -> dict[str, str]:
    schema = model.schema_
    layout = schema.match(table, {}, type(model).__name__)
    return dict(zip(layout.numeric + layout.categorical, schema.numeric + schema.categorical))
