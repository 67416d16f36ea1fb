"""Segments of any table, with each column's distribution chosen from its values."""

from functools import partial
from typing import TYPE_CHECKING, NoReturn, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.opening import open_table
from likelier.data.training import Note, Training, read_training
from likelier.engine.pool import one_blas_thread
from likelier.engine.source import Source
from likelier.errors import DataError, counted, listing
from likelier.estimator.parameters import require_choice, require_count, seed_from
from likelier.estimator.summary import Grid, Summary
from likelier.groups import em, products
from likelier.groups.anomalies import cell_deviances, unusual_rows
from likelier.groups.argument_types import Counts, MissingCells
from likelier.groups.columns import reading_notes
from likelier.groups.parts import posterior
from likelier.groups.redundancy import ColumnBasis, independent_in_sample
from likelier.inputs import ColumnChoice, ColumnLike, Seed, TableLike
from likelier.kernels.responsibilities import largest
from likelier.mixtures.density import MixtureDensity
from likelier.mixtures.hidden_components import counts_asked
from likelier.mixtures.profiles import Profiles
from likelier.mixtures.recasting import KINDS, Recasting
from likelier.mixtures.segment_components import ComponentsModel, with_background
from likelier.mixtures.segment_search import (
    LEAST_SHARE,
    RECURS,
    SEPARATION,
    SegmentSearch,
    by_segment,
)

if TYPE_CHECKING:
    from pandas import DataFrame

_SEARCHED_ROWS, _DESCRIBED_ROWS = 4_000, 50_000
"""A segment that is worth a name shows in the first many, and its medians settle in the second."""
_MOST_CHECKED = 500
"""With more columns, a search for those that repeat others would cost more than the fit."""
_MOST_STEPS, _TOL, _NEGLIGIBLE = 200, 1e-3, 1e-4
"""The last run of EM ends this near its peak, or once ten steps gain this little a row."""


class AutoMixture(MixtureDensity):
    """Segments of a table as it comes: amounts, zeros, counts, ratings, flags and categories.

    Each numeric column is put on a scale that suits its values. A segment may be several normal
    components, a few wild rows go to a background, and one segment means that the rows have none.
    Segments come out largest first. The methods are those of `Mixture`.

    Parameters
    ----------
    n_components : int, range or "auto"
        The count of segments. "auto" keeps as many as lie apart and recur on resampled rows.
    missing : {"integrate", "drop", "error"}
    categorical : list of str or int, optional
        Numeric columns that hold codes.
    random_state : int, Generator or None

    Attributes
    ----------
    n_components_ : int
    weights_ : ndarray
        Each segment's share of the rows that are not wild.
    recurrence_ : ndarray
        Each segment's overlap, from 0 to 1, with its match in fresh fits to resampled rows.
    separation_ : float
        The distance between the nearest two segments, in their own standard deviations. It
        is marked down where one is much the smaller. Under 2.5, they shade into each other.
    background_ : float
        The share of the rows that are wild.
    distributions_ : dict
        What each column was taken for.
    means_, level_probs_
        Of each segment's rows, in the columns' own units.
    log_likelihood_, bic_, n_parameters_, selection_, labels_
        As in `Mixture`. `selection_` counts components, and judges them on the search's sample.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> spend = rng.lognormal(np.repeat([2, 6], [600, 300]), 0.6)
    >>> model = AutoMixture().fit({"spend": spend})
    >>> model.n_components_, model.weights_.round(2), model.distributions_
    (2, array([0.67, 0.33]), {'spend': 'skewed, so on a log scale'})
    """

    criterion = "bic"

    def __init__(
        self,
        n_components: Counts = "auto",
        *,
        missing: MissingCells = "integrate",
        categorical: ColumnChoice = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.missing = missing
        self.categorical = categorical
        self.random_state = random_state

    def fit(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> Self:
        """`y` is ignored. `sample_weight` is an array or a column's name, and counts repeats."""
        counts, seed = counts_asked(self.n_components), seed_from(self.random_state)
        with one_blas_thread:
            training = self._read(X, sample_weight)
            rows = training.blocks.cached()
            sample = _sample(rows, training, _DESCRIBED_ROWS, seed)
            basis = _basis(training, sample)
            scales = Recasting.of(sample, basis.left_out[basis.slopes.any(axis=1)])
            sizes = scales.sizes(training.schema)
            if not (scales.scored or max(sizes, default=0) > 1):
                raise DataError(
                    f"Every column is constant or empty ({listing(training.schema.features)}), "
                    f"over {counted(training.n_rows, 'sample')}, so there is nothing to cluster."
                )
            recast = partial(_recast, scales, sizes)
            size = max(_SEARCHED_ROWS, 100 * max(counts or [0]))
            # Among many segments, one of a quarter the average size is no stray.
            least_share = min(LEAST_SHARE, 0.25 / max(counts or [1]))
            searched = recast(_sample(rows, training, size, seed))
            search = SegmentSearch(searched, sizes, seed, least_share)
            choice = search.choose(counts) or _refuse(search, min(counts or [1]))
            stop = em.Stopping(_MOST_STEPS, _TOL, _NEGLIGIBLE * training.weight)
            recast_rows = rows.derive(recast).cached()
            run = em.run_em(ComponentsModel(), recast_rows, choice.fit.components, stop)
            components, segments = run.parameters, choice.grouping.segments
            weights = by_segment(components.product.weights, segments)
            order = np.argsort(-weights.round(9), kind="stable")
            segments = order.argsort()[segments]
            shares = components.log_joint(recast(sample))
            posterior(shares, sample)
            mass = by_segment(shares[:-1] * sample.weight, segments)
            profiles = Profiles.of(sample, scales, sizes, mass)
        self._forget_fit()
        self.components_, self.segments_, self.scales_ = components, segments, scales
        self.n_components_, self.weights_, self.profiles_ = len(order), weights[order], profiles
        self.recurrence_, self.separation_ = choice.recurrence[order], choice.grouping.separation
        self.background_ = float(np.average(shares[-1], weights=sample.weight))
        self.basis_, self.n_parameters_ = basis, components.n_parameters
        self.log_likelihood_ = run.objective - components.log_prior
        self.bic_ = self._criterion_of(self.log_likelihood_, training.weight)
        self.converged_, self.n_iter_ = run.status.settled, len(run.objectives) - 1
        self._selection, self._history, self._sizes = search.table(choice), run.history, sizes
        if rows.in_memory:
            self.labels_ = self._training_labels(rows, self._predictions)
        notes = self._notes(training) + [Note(run.ending)] * (not self.converged_)
        self._remember(training, notes)
        return self

    def _read(self, X: TableLike, sample_weight: ColumnLike) -> Training:
        require_choice("missing", self.missing, ("integrate", "drop", "error"))
        if (table := open_table(X)).sparse:
            raise DataError("AutoMixture takes no sparse matrix. Use Mixture, or make it dense.")
        roles = {"sample_weight": sample_weight}
        return read_training(
            table, roles, target="none", categorical=self.categorical, missing=self.missing
        )

    def _notes(self, training: Training) -> list[Note]:
        notes = reading_notes(training, self.basis_)
        if wild := round(self.background_ * training.n_rows):
            text = f"Set aside about {counted(wild, 'wild row')}, so that no segment bends to fit"
            notes.append(Note(f"{text} such rows. `anomalies` finds them."))
        if self.n_components_ == 1 and counts_asked(self.n_components) != [1]:
            notes.append(
                Note(
                    "The rows show no segments: no split both lies apart and recurs on resampled "
                    "rows. To cut them into groups all the same, ask for a count."
                )
            )
        if self.separation_ < SEPARATION:
            notes.append(
                Note(
                    "Some segments shade into each other: they are slices of one group, and other "
                    "borders would serve about as well."
                )
            )
        if weak := np.flatnonzero(self.recurrence_ < RECURS).tolist():
            text = f"Segment {listing(weak)} did not recur on resampled rows, and may be chance."
            notes.append(Note(text))
        return notes

    def _recast(self, block: Block) -> Block:
        return _recast(self.scales_, self._sizes, block)

    def _memberships(self, recast: Block) -> tuple[Array, Array]:
        """Among the components, given that a row is not wild; and each row's log density."""
        scores = self.components_.log_joint(recast)
        evidence = np.logaddexp(posterior(scores[:-1], recast), scores[-1])
        return scores[:-1], evidence + recast.roles["log_slope"]

    def _posterior(self, block: Block) -> tuple[Array, Array]:
        shares, evidence = self._memberships(self._recast(block))
        return by_segment(shares, self.segments_), evidence

    def _log_density(self, block: Block, evidence: Array) -> Array:
        used = sorted({*self.scales_.scored, *self.scales_.flagged})
        seen = (block.codes >= 0).any(axis=1) | ~np.isnan(block.numbers[:, used]).all(axis=1)
        return np.where(seen, evidence, np.nan)

    def _filled(self, block: Block) -> tuple[Array, Index]:
        recast = self._recast(block)
        shares = self._memberships(recast)[0]
        scores, codes = np.zeros(recast.numbers.shape), recast.codes.copy()
        for part in self.components_.product.parts:
            part.expect(recast, shares, scores, codes)
        numbers, codes = self.scales_.restore(scores, codes)
        numbers = np.where(np.isnan(block.numbers), numbers, block.numbers)
        self.basis_.complete(numbers)
        return numbers, codes

    def _unusual(self, block: Block) -> dict[str, Array]:
        recast, scales, own = self._recast(block), self.scales_, block.codes.shape[1]
        groups = largest(self._memberships(recast)[0])
        found, total = cell_deviances(self.components_.product, recast, groups)
        scores, levels, flags = np.split(found, np.cumsum([len(scales.scored), own]), axis=1)
        numbers = np.full(block.numbers.shape, np.nan)
        numbers[:, scales.scored] = scores
        numbers[:, scales.flagged] = np.fmax(numbers[:, scales.flagged], flags)
        return unusual_rows((np.hstack([numbers, levels]), total), self.schema_)

    def sample(self, n: int = 1, random_state: Seed = None) -> tuple["DataFrame | Array", Index]:
        """`n` new rows and their segments. None is wild, or outside the training range."""
        self._require_fit()
        require_count("n", n)
        rng = np.random.default_rng(self.random_state if random_state is None else random_state)
        product = self.components_.product
        groups = rng.choice(len(product.weights), n, p=product.weights)
        scores, codes = np.zeros((n, len(self.scales_.scored))), np.full((n, len(self._sizes)), -1)
        for part in product.parts:
            part.draw(rng, groups, scores, codes)
        numbers, codes = self.scales_.restore(scores, codes)
        self.basis_.complete(numbers)
        return products.as_table(self.schema_, numbers, codes), self.segments_[groups]

    @property
    def means_(self) -> Array:
        """Segments × numeric columns."""
        self._require_fit()
        return self.profiles_.means[:-1]

    @property
    def level_probs_(self) -> dict[str, Array]:
        """Segments × sorted levels, for each categorical column."""
        names = self._schema.categorical
        return dict(
            zip(names, np.split(self.profiles_.shares[:-1], np.cumsum(self._sizes), axis=1))
        )

    @property
    def distributions_(self) -> dict[str, str]:
        found = dict.fromkeys(self._schema.categorical, "categories")
        for name, scale in zip(self.schema_.numeric, self.scales_.each):
            heaped = scale.kind != "flag" and not np.isnan(scale.heap)
            found[name] = KINDS[scale.kind] + f", with {scale.heap:g} as a flag" * heaped
        return {name: found[name] for name in self.schema_.features if name in found}

    def summary(self) -> Summary:
        """What sets each segment apart, how well it recurs, and what each column is taken for."""
        kinds = self.distributions_
        words, values = self.profiles_.described(self.scales_, self.schema_)
        table = {
            "component": list(range(self.n_components_)),
            "weight": self.weights_,
            "recurrence": self.recurrence_.round(2),
            "what sets it apart": [
                "; ".join(own) or "near the average in every column" for own in words
            ],
        }
        taken = Grid({"column": list(kinds), "taken for": list(kinds.values())}, 2, "columns")
        return Summary("Segments", self._facts(), [Grid(table), values, taken], self.notes_)


def _recast(scales: Recasting, sizes: list[int], block: Block) -> Block:
    return with_background(sizes, scales.recast(block))


def _basis(training: Training, sample: Block) -> ColumnBasis:
    """Of a total and its parts, the total is the largest, and so is the one that is left out."""
    basis = ColumnBasis.varying(
        training.spread, np.abs(training.spread.mean).argsort(kind="stable")
    )
    return independent_in_sample(basis, sample) if len(basis.kept) <= _MOST_CHECKED else basis


def _sample(rows: Source[Block], training: Training, size: int, seed: int) -> Block:
    """With its weights as they are, so that a search asks no more of it than it can show."""
    drawn = rows.subsample(size, seed, training.n_rows, saving=1)
    return drawn or Block.join(rows.reduce(lambda block: [block]))


def _refuse(search: SegmentSearch, count: int) -> NoReturn:
    rows = counted(len(search.view.distinct.w), "distinct row")
    raise DataError(
        f"The table cannot make {counted(count, 'segment')}: over {rows}, some segment always "
        "emptied or held too few rows. Ask for fewer."
    )
