"""What `GaussianMixture` and `Mixture` share: a mixture of products of column distributions."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.training import Note, Training
from likelier.engine.pool import one_blas_thread
from likelier.engine.source import Source
from likelier.errors import DataError, counted, listing
from likelier.estimator.summary import Summary
from likelier.groups import columns, products
from likelier.groups.anomalies import cell_deviances, unusual_rows
from likelier.groups.argument_types import CovarianceType
from likelier.groups.covariances import Structure, distinct, name_chosen, structures_named
from likelier.groups.family_part import FamilyPart
from likelier.groups.gaussians import Gaussians
from likelier.groups.parts import NormalPart, Part, Product, posterior, select
from likelier.groups.redundancy import ColumnBasis, independent_in_sample
from likelier.inputs import ColumnChoice, ColumnLike, Seed, TableLike
from likelier.kernels.responsibilities import largest
from likelier.mixtures import traits
from likelier.mixtures.batch import log_joint
from likelier.mixtures.density import MixtureDensity
from likelier.mixtures.hidden_components import by_name
from likelier.mixtures.mixing import ProductMixing, correlations_of, grid_of
from likelier.mixtures.selection import Candidate, Selection

if TYPE_CHECKING:
    from pandas import DataFrame
_CHECKED_ROWS = 4096
"""Enough to show each column's rounding step, and any column that repeats others."""


class ProductMixture(MixtureDensity):
    covariance_type: CovarianceType
    categorical: ColumnChoice
    _title = ""
    _remedy = ""

    def _read(self, X: TableLike, roles: dict[str, ColumnLike]) -> columns.ColumnChoices:
        raise NotImplementedError

    def _from_given_start(
        self, selection: Selection, models: list[ProductMixing], basis: ColumnBasis
    ) -> tuple[Candidate | None, list[Note]]:
        return None, []

    def fit(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        *,
        labels: ColumnLike = None,
    ) -> Self:
        """`y` is ignored. `sample_weight` and `labels` are arrays or names of columns.

        A row's label fixes its component, and a missing one, or -1, leaves it to EM. The labels,
        sorted, are `known_labels_`, and the first components are theirs in that order.
        """
        structures = structures_named(self.covariance_type)
        with one_blas_thread:
            roles = {"sample_weight": sample_weight, "labels": labels}
            training, gaussian, others, names = self._read(X, roles)
            least = max(len(names), 1)
            counts, rows = self._counts(least), training.blocks.cached()
            matrices = max(counts) * any(not each.diagonal for each in structures)
            columns.require_room(training.schema, len(gaussian), max(counts), matrices)
            basis = ColumnBasis.varying(training.spread, gaussian)
            sample = rows.sample(max(_CHECKED_ROWS, 8 * len(gaussian))) if len(gaussian) else None
            basis = independent_in_sample(basis, sample) if matrices else basis
            models = _models(training, rows, sample, basis, structures, others)
            selection = self._selection_for(training, rows)
            chosen, notes = self._from_given_start(selection, models, basis)
            keeps_order = chosen is not None
            if chosen is None:
                remedy = columns.unit_advice(structures, training.spread.sd[basis.kept])
                priors = [replace(model, has_prior=True) for model in models if model.normal]
                plenty = training.weight >= 8 * (len(basis.kept) + 1 if matrices else 2)
                chosen, more = self._choose(
                    selection, models, counts, least, remedy or self._remedy, priors, plenty
                )
                notes += more
            assert chosen.run is not None
            product = chosen.run.parameters
            if not keeps_order:
                product = _sorted(product, basis, training, len(names))
        notes = columns.reading_notes(training, basis) + notes + self._record(selection, chosen)
        self.product_, self.basis_, self.known_labels_ = product, basis, list(names)
        self._shape = name_chosen(self.covariance_type, chosen.model.name)
        self.covariance_type_ = self._shape
        self.weights_, self._sd = product.weights, training.spread.sd
        if rows.in_memory:
            self.labels_ = self._training_labels(rows, lambda b: largest(log_joint(product, b)))
        self._remember(training, notes)
        return self

    @property
    def _product(self) -> Product:
        self._require_fit()
        return self.product_

    @property
    def _gaussians(self) -> Gaussians:
        return products.gaussians_of(self._product, self.basis_)

    @property
    def means_(self) -> Array:
        """Components × Gaussian columns."""
        return self._gaussians.means

    @property
    def covariances_(self) -> Array:
        return products.shaped_covariances(self._gaussians, self._shape)

    @property
    def full_covariances_(self) -> Array:
        """Components × d × d, whatever the structure."""
        return self._gaussians.matrices

    def _posterior(self, block: Block) -> tuple[Array, Array]:
        columns.check_values(self.product_.parts, self.schema_, block)
        scores = self.product_.log_joint(block)
        return scores, posterior(scores, block)

    def _log_density(self, block: Block, evidence: Array) -> Array:
        density = evidence + _log_base(self.product_.parts, block)
        if block.complete and (len(self.basis_.kept) or self.product_.find(FamilyPart)):
            return density
        seen = (block.codes >= 0).any(axis=1)
        for part in self.product_.parts:
            if isinstance(part, NormalPart | FamilyPart):
                seen |= ~np.isnan(select(block.numbers, part.columns)).all(axis=1)
        return np.where(seen, density, np.nan)

    def sample(self, n: int = 1, random_state: Seed = None) -> tuple["DataFrame | Array", Index]:
        """`n` new rows and their components. The rows are a frame, if the columns have names."""
        seed = self.random_state if random_state is None else random_state
        return products.draw_rows(self._product, self.basis_, self.schema_, n, seed)

    def _filled(self, block: Block) -> tuple[Array, Index]:
        responsibilities, given = self._posterior(block)[0], block.numbers
        numbers, codes = np.zeros(given.shape), block.codes.copy()
        for part in self.product_.parts:
            part.expect(block, responsibilities, numbers, codes)
        numbers = np.where(np.isnan(given), numbers, given)
        self.basis_.complete(numbers)
        return numbers, codes

    def _unusual(self, block: Block) -> dict[str, Array]:
        own = largest(self._posterior(block)[0])
        return unusual_rows(cell_deviances(self.product_, block, own), self.schema_)

    def summary(self) -> Summary:
        """Each component's share and what sets it apart, its means, and what was compared."""
        grids = traits.describe(
            self._product, self.basis_, self.schema_, self._sd, self.known_labels_
        )
        facts = self._facts()
        if self.product_.find(NormalPart):
            facts["covariance"] = self.covariance_type_
        return Summary(self._title, facts, grids + self._selection_grids(), self.notes_)


def _log_base(parts: tuple[Part, ...], block: Block) -> Any:
    return sum(part.log_base(block) for part in parts if isinstance(part, FamilyPart))


def _models(
    training: Training,
    rows: Source[Block],
    sample: Block | None,
    basis: ColumnBasis,
    structures: list[Structure],
    others: tuple[Part, ...],
) -> list[ProductMixing]:
    """One for each covariance structure to compare."""
    schema, kept, log_base = training.schema, basis.kept, 0.0
    if not (len(kept) or others):
        raise DataError(
            f"Every column is constant or empty ({listing(schema.features)}), over "
            f"{counted(training.n_rows, 'sample')}, so there is nothing to cluster."
        )
    if any(isinstance(part, FamilyPart) for part in others):

        def checked_base(block: Block) -> float:
            columns.check_values(others, schema, block)
            return float(_log_base(others, block) @ block.weight)

        log_base = rows.reduce(checked_base)
    sd = training.spread.sd[kept]
    spread = Gaussians(training.spread.mean[None, kept], sd[None] ** 2)
    grid = grid_of(sample.numbers[:, kept]) if sample else np.zeros(len(kept))
    correlations = None
    if sample and len(kept) and not all(each.diagonal for each in structures):
        correlations = correlations_of(sample.numbers[:, kept], sample.weight)

    def model(each: Structure) -> ProductMixing:
        normal = (NormalPart(kept, spread.shaped_for(each), each.code, sd),) if len(kept) else ()
        blank, own = (
            Product(np.ones(1), (*normal, *others)),
            None if each.diagonal else correlations,
        )
        return ProductMixing(blank, training.weight, grid, own, log_base)

    return list(map(model, distinct(structures, len(kept))))


def _sorted(product: Product, basis: ColumnBasis, training: Training, fixed: int) -> Product:
    names, means = products.profile(product, basis, training.schema)
    return product.take(np.concatenate([np.arange(fixed), fixed + by_name(names, means[fixed:])]))
