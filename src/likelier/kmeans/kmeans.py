"""k-means, under three metrics."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.imputer import MAX_COLUMNS, Imputer, LevelledRows
from likelier.data.opening import open_table
from likelier.data.schema import Schema
from likelier.data.training import Note, Training, read_training
from likelier.engine.pool import one_blas_thread
from likelier.engine.source import Source
from likelier.errors import DataError, DataWarning, counted, listing
from likelier.estimator.parameters import (
    is_count,
    require_choice,
    require_count,
    require_stopping_rule,
)
from likelier.estimator.summary import Grid, Summary
from likelier.groups.anomalies import FindsAnomalies, unusual_rows
from likelier.groups.argument_types import Counts, Starts
from likelier.inputs import ColumnChoice, ColumnLike, Missing, Seed, TableLike
from likelier.kmeans.coreset import starting_centres
from likelier.kmeans.gap import ChosenCount, Gap, choose_count
from likelier.kmeans.lloyd import Lloyd
from likelier.kmeans.points import METRICS, Points, all_distances
from likelier.kmeans.seeding import greedy_seeds, random_rows
from likelier.kmeans.units import Units, as_points

if TYPE_CHECKING:
    from pandas import DataFrame

_SEEDS = {"k-means++": greedy_seeds, "random": random_rows}


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, FindsAnomalies):
    """Centres that leave the rows as near as can be found.

    Parameters
    ----------
    n_clusters : int, range or "auto"
        A range, or "auto", chooses by the gap statistic, which can answer 1. Where no count
        stands out, it keeps a small one, and `notes_` says so.
    metric : {"euclidean", "cosine", "manhattan"}
        The centres are means, unit mean directions, or medians.
    init : "k-means++", "random" or array of clusters × columns
        A seeded start is improved by swapping centres, and its clusters come out sorted. From
        given centres, the steps are plain Lloyd's, and the order is kept.
    n_init : int or "auto"
        Seeded starts, each with its swaps. "auto" makes one, or four from 50,000 rows.
    standardize : bool
        Whether distances and inertias are in each column's standard deviations, and not in its own
        units. Centres are in the columns' own units either way.
    missing : {"indicator", "drop", "error"}
        By default a missing number becomes its conditional mean, given the rest of its row.
    tol : float
        The fit ends when a step lowers the inertia by less than this share, or nothing moves.
    max_iter : int
    random_state : int, Generator or None

    Attributes
    ----------
    cluster_centers_ : ndarray of clusters × columns
    cluster_sizes_, cluster_inertias_ : ndarray
        Each cluster's total weight, and its part of the inertia.
    inertia_ : float
        The weighted total of squared distances, of one minus the cosine, or of Manhattan distances.
    labels_ : ndarray
        Only for a table in memory, and not kept in a model file.
    history_ : ndarray
        The inertia at the start, and after each of the `n_iter_` steps over all the rows.
    selection_ : DataFrame
        Each count that was tried, where there was a choice.

    Examples
    --------
    >>> model = KMeans().fit({"x": [0, 1, 2, 30, 31, 32, 60, 61, 62]})
    >>> model.cluster_centers_.ravel(), model.inertia_
    (array([ 1., 31., 61.]), 6.0)
    """

    metric_: str
    _per_row = ("labels_",)

    def __init__(
        self,
        n_clusters: Counts = "auto",
        metric: Literal["euclidean", "cosine", "manhattan"] = "euclidean",
        init: Literal["k-means++", "random"] | ArrayLike = "k-means++",
        n_init: Starts = "auto",
        *,
        standardize: bool = False,
        missing: Missing = "indicator",
        categorical: ColumnChoice = None,
        tol: float = 1e-8,
        max_iter: int = 1000,
        random_state: Seed = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.standardize = standardize
        self.missing = missing
        self.categorical = categorical
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> Self:
        """`y` is ignored. `sample_weight` is an array or a column's name, and counts repeats."""
        counts = self._checked_counts()
        with one_blas_thread:
            training = self._read(X := open_table(X), sample_weight)
            spread, metric, filler = training.spread, METRICS[self.metric], None
            if spread.absent.any():
                filler = Imputer.fit(
                    training.blocks.derive(LevelledRows.plain), spread, training.weight
                )
            units = Units.of(spread, self.standardize)
            convert = partial(as_points, self.metric, filler, units)
            points = training.blocks.derive(convert).cached()
            seeded = isinstance(self.init, str)
            start, count = (
                self._seeded(points, training, counts)
                if seeded
                else (units.to(self._given(training.schema, counts)), ChosenCount(0, [], True))
            )
            guess = training.weight if self.metric == "cosine" else units.scatter(spread).sum()
            lloyd = Lloyd(points, metric, len(start), training.weight, guess)
            found = lloyd.run(
                metric.placed(start),
                tol=self.tol,
                max_iter=self.max_iter,
                momentum=seeded and self.tol > 0,
            )
            order = _sorting(found.centres) if seeded else np.arange(len(start))
            centres = found.centres[order]
            whole = points.in_memory and training.n_rows == points.n_rows
            labels = lloyd.steps.labels(centres) if whole else None
        self._forget_fit()
        self.cluster_centers_, self.n_clusters_ = units.back(centres), len(centres)
        self.metric_, self.standardized_ = self.metric, bool(self.standardize)
        # Sizes and inertias are reported in the weights as they were given.
        scale = training.weight_scale
        self.cluster_sizes_ = found.last.sizes[order] / scale
        self.cluster_inertias_ = metric.inertia(found.last.costs[order]) / scale
        self.history_ = metric.inertia(np.array(found.history)) / scale
        gaps = [gap._replace(inertia=gap.inertia / scale) for gap in count.gaps]
        self.inertia_, self.n_iter_ = float(self.history_[-1]), len(found.history) - 1
        self.converged_, self.spread_, self.filler_ = bool(found.converged), spread, filler
        self.gaps_ = {name: np.array(column) for name, column in zip(Gap._fields, zip(*gaps))}
        self._remember(training, self._notes(training, count.is_clear))
        if points.in_memory:
            self.labels_ = self._labels_with_left_out(X, points) if labels is None else labels
        return self

    def fit_predict(
        self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None
    ) -> Index:
        """Fit, and label every row."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def predict(self, X: TableLike) -> Index:
        """Each row's nearest centre. Ties go to the first."""
        return self._apply(self._predictions, X)

    def _predictions(self, block: Block) -> Index:
        return METRICS[self.metric_].labels(self._points(block), self._centres)

    def _unusual(self, block: Block) -> dict[str, Array]:
        """Each cluster is taken for a round normal one, as wide as the average cluster."""
        points, metric = self._points(block), METRICS[self.metric_]
        gaps = points.positions() - self._centres[metric.labels(points, self._centres)]
        varying = max(np.count_nonzero(self.spread_.scatter), 1)
        cost = self.inertia_ / metric.inertia(1.0) / self.cluster_sizes_.sum() / varying
        variance = np.pi / 2 * cost**2 if metric.manhattan else cost
        cells = np.where(np.isnan(block.numbers), np.nan, gaps**2 / (variance or 1))
        return unusual_rows((cells, np.nansum(cells, axis=1)), self.schema_)

    def transform(self, X: TableLike) -> Array:
        """Rows × clusters: the distance to each centre."""
        return self._apply(
            lambda b: all_distances(self._points(b), self._centres, METRICS[self.metric_]), X
        )

    def score(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> float:
        """Minus the inertia of these rows."""
        blocks = self._schema.blocks(X, type(self).__name__, {"sample_weight": sample_weight})
        metric, centres = METRICS[self.metric_], self._centres

        def cost(block: Block) -> float:
            return float(block.weight @ metric.nearest(self._points(block), centres)[1])

        return -metric.inertia(blocks.reduce(cost))

    @property
    def selection_(self) -> "DataFrame":
        """Each count's inertia, gap and standard error, on the sample that chose among them."""
        self._require_fit()
        if not self.gaps_:
            raise AttributeError("There is no selection_, as there was no choice of n_clusters.")
        return Grid(self.gaps_).frame()

    def summary(self) -> Summary:
        """Each cluster's size and centre."""
        names, sizes = self._schema.numeric, self.cluster_sizes_
        columns = {
            "cluster": np.arange(len(sizes)),
            "size": sizes,
            "inertia": self.cluster_inertias_,
        }
        for name, centre in zip(names, self.cluster_centers_.T):
            columns[f"{name} (centre)" if name in columns else name] = centre
        grids = [Grid(columns), *([Grid(self.gaps_, caption="selection")] if self.gaps_ else [])]
        facts = {
            "rows": self.n_rows_,
            "clusters": len(sizes),
            "inertia": self.inertia_,
            "converged": self.converged_,
        }
        return Summary(f"k-means, by {self.metric_} distance", facts, grids, self.notes_)

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    @property
    def _centres(self) -> Array:
        return np.array(self._units.to(self.cluster_centers_), dtype=np.float64, order="C")

    @property
    def _units(self) -> Units:
        return Units.of(self.spread_, self.standardized_)

    def _checked_counts(self) -> Sequence[int] | None:
        require_choice("metric", self.metric, METRICS)
        require_choice("missing", self.missing, ("indicator", "drop", "error"))
        if not isinstance(self.standardize, bool | np.bool_):
            raise ValueError(f"standardize must be True or False, not {self.standardize!r}.")
        require_stopping_rule(self.tol, self.max_iter)
        if isinstance(self.init, str):
            require_choice("init", self.init, _SEEDS)
        require_count("n_init", self.n_init, or_auto=True)
        given: Any = self.n_clusters
        if isinstance(given, str) and given == "auto":
            return None
        counts = list(given) if np.iterable(given) else [given]
        if not counts or not all(map(is_count, counts)):
            raise ValueError(f"n_clusters must be 'auto', at least 1, or a range, not {given!r}.")
        return sorted({int(count) for count in counts})

    def _read(self, table: Any, sample_weight: ColumnLike) -> Training:
        if table.sparse:
            raise DataError("KMeans takes no sparse matrix. Make it dense, as TruncatedSVD does.")
        roles = {"sample_weight": sample_weight}
        training = read_training(
            table,
            roles,
            target="none",
            categorical=self.categorical,
            named=getattr(self.init, "columns", ()),
            codes="left out",
            missing=self.missing,
        )
        schema = training.schema
        if schema.categorical or not schema.numeric:
            raise DataError(
                f"Column {listing(schema.categorical or schema.features)} holds text or "
                "categories or codes, which have no distance. Leave it out, or use lk.Mixture."
            )
        return training

    def _given(self, schema: Schema, counts: Sequence[int] | None) -> Array:
        named = schema.named and set(schema.numeric) <= set(getattr(self.init, "columns", ()))
        given = cast("DataFrame", self.init)[list(schema.numeric)] if named else self.init
        centres = np.array(given, float, order="C")
        shape = centres.shape[1:] == (len(schema.numeric),) and len(centres) in (
            counts or [len(centres) or 1]
        )
        if not (shape and (np.abs(centres) <= 1e120).all()):
            raise ValueError(
                f"init must hold {len(schema.numeric)} finite numbers for each of n_clusters="
                f"{self.n_clusters} centres, but its shape is {centres.shape}."
            )
        return centres

    def _seeded(
        self, points: Source[Points], training: Training, counts: Sequence[int] | None
    ) -> tuple[Array, ChosenCount]:
        metric, rng = METRICS[self.metric], np.random.default_rng(self.random_state)
        if counts and counts[0] > training.n_rows:
            raise DataError(
                f"The table has only {counted(training.n_rows, 'row')}, and {counts[0]:,} clusters "
                "need as many distinct rows. Ask for fewer."
            )
        count = choose_count(points, metric, counts, rng)
        shape = count.n_clusters, len(training.spread.mean)
        starts = None if self.n_init == "auto" else int(self.n_init)
        centres = starting_centres(
            points, metric, shape, rng, starts=starts, seeds=_SEEDS[str(self.init)]
        )
        return centres[_sorting(centres)], count

    def _points(self, block: Block) -> Points:
        filler = None if block.complete else self.filler_ or self._implied_filler()
        return as_points(self.metric_, filler, self._units, block)

    def _implied_filler(self) -> Imputer:
        """For a fit on complete rows, in which columns are related through the clusters alone."""
        mean, weight = self.spread_.mean, float(self.spread_.weight.max())
        if self.metric_ == "cosine" or len(mean) > MAX_COLUMNS:
            return Imputer(weight, mean, None)
        gaps = (self.cluster_centers_ - mean) * (self.spread_.scatter > 0)
        covariance = gaps.T * (self.cluster_sizes_ / self.cluster_sizes_.sum()) @ gaps
        np.fill_diagonal(covariance, np.maximum(np.diag(covariance), self.spread_.sd**2))
        return Imputer(weight, mean, covariance)

    def _labels_with_left_out(self, X: TableLike, points: Source[Points]) -> Index:
        """Rows that the fit left out are labelled too; but if one cannot be, they all get -1."""
        with suppress(DataError):
            return self.predict(X)
        labels, metric = np.full(points.n_rows, -1, np.int32), METRICS[self.metric_]
        for rows, found in points.map(lambda p: (p.places, metric.labels(p, self._centres))):
            labels[rows] = found
        return labels

    def _notes(self, training: Training, clear: bool) -> Iterator[Note]:
        names, scatter = training.schema.numeric, self._units.scatter(training.spread)
        if not clear:
            yield Note(
                f"There is no clear count of clusters, so a small one was kept "
                f"({self.n_clusters_}). Choose the count that suits your purpose, or try "
                "lk.AutoMixture, which allows for skewed and rounded columns."
            )
        if training.incomplete_rows:
            rows = counted(training.incomplete_rows, "row")
            yield Note(f"Kept {rows} with missing cells, which became their conditional means.")
        constant = [name for name, spread in zip(names, scatter) if not spread]
        if constant and self.metric != "cosine":
            yield Note(f"Column {listing(constant)} is constant, and plays no part.", DataWarning)
        if len(names) - len(constant) > 1 and scatter.max() > 0.99 * scatter.sum():
            yield Note(
                f"Column {names[scatter.argmax()]!r} has over 99% of the variance, and so decides "
                "the clusters. If its unit is arbitrary, set standardize=True."
            )
        if self.tol and not self.converged_:
            steps = counted(self.max_iter, "step")
            yield Note(f"Centres still moved after {steps}. Raise max_iter.", ConvergenceWarning)


def _sorting(centres: Array) -> Index:
    return np.lexsort(centres.T[::-1])
