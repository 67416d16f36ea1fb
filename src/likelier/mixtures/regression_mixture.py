"""Mixtures of generalised linear models."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.utils import Tags

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.remarks import Remarks
from likelier.data.training import Note
from likelier.data.weights import kish_factor, sum_of_squares
from likelier.distributions.mixture_distribution import MixtureDistribution
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError, listing, warn
from likelier.estimator.chunk_predictor import PredictiveSteps
from likelier.estimator.parameters import require_choice
from likelier.estimator.summary import Grid, Summary
from likelier.groups import em
from likelier.groups.argument_types import Counts, Criterion, Starts
from likelier.groups.parts import posterior
from likelier.inputs import ColumnChoice, ColumnLike, Missing, Seed, TableLike
from likelier.linear.mean_model import read_amounts
from likelier.linear.score_model import ScoreModel, missing_notes
from likelier.linear.training_design import TrainingDesign, outcome_design, where_exposed
from likelier.mixtures.hidden_components import HiddenComponents
from likelier.mixtures.regression_terms import mixing_for, released, term_notes
from likelier.mixtures.regressions import Regressions
from likelier.outcomes.family import Family
from likelier.outcomes.links import LinkName
from likelier.outcomes.registry import FAMILIES, FamilyName
from likelier.terms.design import Design
from likelier.terms.terms import Terms


class RegressionMixture(HiddenComponents, ScoreModel):
    """Each row follows one of several GLMs, and which one is hidden.

    The components' weights do not depend on the columns. They come out sorted by their score at
    the average row.

    Parameters
    ----------
    n_components : int, range or "auto"
    family : str
        "gaussian", "binomial", "poisson", "negative_binomial", "gamma" or "inverse_gaussian". Each
        component has its own dispersion or shape.
    formula, link, fit_intercept, missing, categorical
        As in `GLM`.
    criterion, n_init, tol, max_iter, random_state
        As in `GaussianMixture`.

    Attributes
    ----------
    weights_, intercept_, dispersion_ : ndarray
        One entry a component. The negative binomial also has `theta_`.
    coef_ : ndarray
        Components × `term_names_`.
    log_likelihood_, bic_, n_parameters_, n_components_, selection_, history_
        As in `GaussianMixture`.

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 400))
    >>> y = np.where(np.arange(400) % 2, 1 + 2 * x, -x) + noise / 10
    >>> RegressionMixture(2).fit({"x": x}, y).coef_.round(1)
    array([[-1.],
           [ 2.]])
    """

    _scores_reveal_gaps = False

    def __init__(
        self,
        n_components: Counts = 2,
        family: FamilyName = "gaussian",
        formula: str | None = None,
        *,
        link: LinkName | None = None,
        criterion: Criterion = "bic",
        fit_intercept: bool = True,
        missing: Missing = "indicator",
        categorical: ColumnChoice = None,
        n_init: Starts = "auto",
        tol: float = em.DEFAULT_TOL,
        max_iter: int = 1000,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.formula = formula
        self.link = link
        self.criterion = criterion
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.categorical = categorical
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.target_tags.required = False, True
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags

    def fit(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        *,
        exposure: ColumnLike = None,
        offset: ColumnLike = None,
        trials: ColumnLike = None,
    ) -> Self:
        """Each argument after `X` is an array or the name of a column, as in `GLM.fit`."""
        require_choice("family", self.family, FAMILIES)
        family, counts = FAMILIES[self.family].linked(self.link), self._counts()
        assert isinstance(family, Family)
        if scipy.sparse.issparse(X):
            raise DataError("RegressionMixture cannot take a sparse matrix. Make it dense.")
        roles = {"y": y, "sample_weight": sample_weight, "exposure": exposure, "offset": offset}
        # A start or a leap may overflow, and is then dropped.
        with one_blas_thread, np.errstate(all="ignore"):
            training, terms = read_amounts(self, X, roles | {"trials": trials}, family)
            rows = TrainingDesign.of(training, terms, family)
            model = mixing_for(training, rows, family, max(counts))
            selection = self._selection_for(training, rows.designs)
            remedy = "Ask for fewer components, or use fewer terms."
            priors = [replace(model, has_prior=True)] * family.has_dispersion
            chosen, notes = self._choose(selection, [model], counts, 1, remedy, priors, False)
            chosen, held = released(selection, chosen)
            terms = terms.ready_for_gaps(training)
        assert chosen.run is not None
        found = chosen.run.parameters
        order = np.lexsort(found.coef[:, terms.columns].T[::-1])
        notes += self._record(selection, chosen) + term_notes(terms, model.columns, held)
        if training.schema.classes and chosen.k > 1:
            text = (
                "Single yes-or-no outcomes can hardly tell components apart. Group them as trials."
            )
            notes.append(Note(text))
        coef = terms.with_averages(found.coef[order])
        self._adopt(terms, Regressions(family, found.weights[order], coef, found.spread[order]))
        self._remember(training, missing_notes(training) + notes)
        return self

    def _adopt(self, terms: Terms, components: Regressions) -> None:
        self.terms_, self.components_, shown = terms, components, terms.reported(components.coef)
        self.intercept_, self.coef_ = shown[:, 0], shown[:, 1:]
        self.weights_, self.dispersion_ = components.weights, components.dispersion
        for name in components.family.shape:
            with np.errstate(divide="ignore"):
                setattr(self, f"{name}_", 1 / components.spread)

    def _roles_for(
        self, X: TableLike, given: dict[str, Any], needed: tuple[str, ...]
    ) -> tuple[Any, dict[str, Any]]:
        X = self._schema.open(X)
        if strange := given.keys() - {"exposure", "offset", "trials"}:
            raise TypeError(f"Unexpected keyword argument {listing(sorted(strange))}.")
        self.components_.family.check_roles(given)
        return X, self._roles(X, dict.fromkeys(needed) | given, needed)

    def _design(self, block: Block) -> Design:
        return outcome_design(self.terms_, self.components_.family, block)

    def _scores(self, design: Design) -> Array:
        eta = self.components_.scores(design)
        if not (valid := self.components_.family.allows(eta[None]).all(axis=0)).all():
            raise DataError(
                f"A component has no valid mean for {design.where(int(valid.argmin()))}, which "
                "lies beyond what this model can describe. Leave it out, or check its values."
            )
        return eta

    def predict(self, X: TableLike, **roles: ColumnLike) -> Array:
        """The mixture's mean. An `exposure` or `offset` that the fit used is needed here too."""
        X, roles = self._roles_for(X, roles, ("exposure", "offset"))
        return self._apply(self._predictions, X, **roles)

    def _predictions(self, design: Design) -> Array:
        link = self.components_.family.link
        return where_exposed(design, self.weights_ @ link.mean(self._scores(design)))

    def predict_dist(
        self, X: TableLike, plug_in: bool = False, **roles: ColumnLike
    ) -> MixtureDistribution:
        """The mixture of the components' distributions, each at its point estimate."""
        return self._distribution(X, plug_in, **roles)

    def _predictive_roles(
        self, X: TableLike, given: Mapping[str, ColumnLike]
    ) -> tuple[TableLike, dict[str, ColumnLike]]:
        return self._roles_for(X, dict(given), ("exposure", "offset", "trials"))

    def _predictive(self, plug_in: bool) -> PredictiveSteps[MixtureDistribution]:
        return PredictiveSteps(lambda d: np.vstack([d.fit_weight, self._scores(d)]).T, self._mixed)

    def _mixed(self, parameters: Array) -> MixtureDistribution:
        trials, *scores = parameters.T
        with np.errstate(divide="ignore"):
            noise = self.dispersion_[:, None] / trials
        each = [
            self.components_.family_of(k).distribution(eta[None], noise[k])
            for k, eta in enumerate(scores)
        ]
        return MixtureDistribution(self.weights_, each)

    def _posterior(self, block: Block) -> Array:
        """Rows × (1 + components): the log density of the outcome, and then the memberships."""
        scores = self.components_.log_joint(self._design(block))
        return np.vstack([posterior(scores, block), scores]).T

    def _given_outcomes(self, X: TableLike, y: ColumnLike, roles: dict[str, ColumnLike]) -> Array:
        X, roles = self._roles_for(X, roles, ("exposure", "offset", "trials"))
        found = np.tile([np.nan, *self.weights_], (X.n_rows, 1))
        if (y := self._roles(X, {"y": y})["y"]) is None:
            self._apply(lambda block: block.weight, X)
            warn("Without outcomes, no row says anything of its component. Pass them as y.")
            return found
        with Remarks() as remarks:
            observed = self._observed(X, y, remarks, **roles)
            for rows, values in observed.map(lambda block: (block.places, self._posterior(block))):
                found[rows] = values
        return found

    def predict_proba(self, X: TableLike, y: ColumnLike = None, **roles: ColumnLike) -> Array:
        """Rows × components: the memberships, given each row's outcome; without one, `weights_`.

        By default `y` is the column that it was at the fit.
        """
        return self._given_outcomes(X, y, roles)[:, 1:]

    def score_samples(self, X: TableLike, y: ColumnLike = None, **roles: ColumnLike) -> Array:
        """The log density of each row's outcome, and NaN for a row that has none."""
        return self._given_outcomes(X, y, roles)[:, 0]

    def _totals(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike, roles: dict[str, ColumnLike]
    ) -> tuple[float, float]:
        X, roles = self._roles_for(X, roles, ("exposure", "offset", "trials"))
        roles |= self._roles(X, {"sample_weight": sample_weight})

        def summarize(block: Block) -> tuple[float, float, float]:
            w = block.weight
            return float(self._posterior(block)[:, 0] @ w), float(w.sum()), sum_of_squares(block)

        total, weight, squares = self._total(summarize, X, y, **roles)
        factor = kish_factor(weight, squares)
        return factor * total, factor * weight

    def score(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        **roles: ColumnLike,
    ) -> float:
        """The mean of `score_samples`. R² would reward a mean that lies between the components."""
        total, weight = self._totals(X, y, sample_weight, roles)
        return total / weight

    def bic(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        **roles: ColumnLike,
    ) -> float:
        """Lower is better. `bic_` is the fit's own."""
        return self._criterion_of(*self._totals(X, y, sample_weight, roles))

    def sample(
        self, X: TableLike, n: int = 1, random_state: Seed = None, **roles: ColumnLike
    ) -> Array:
        """`n` outcomes for each row, along a new first axis."""
        return self.predict_dist(X, False, **roles).sample(n, random_state)

    def summary(self) -> Summary:
        """Each component's coefficients, weight and spread."""
        names, labels = ["Intercept", *self.term_names_], list(map(str, range(self.n_components_)))
        values = np.column_stack([self.intercept_, self.coef_])
        parts: dict[str, Any] = {"component": labels, "weight": self.weights_}
        family = self.components_.family
        parts |= {"dispersion": self.dispersion_} if family.has_dispersion else {}
        parts |= {name: getattr(self, f"{name}_") for name in family.shape}
        grids = [
            Grid({"term": names} | dict(zip(labels, values))),
            Grid(parts, caption="components"),
        ]
        title = f"Mixture of regressions of {self.schema_.title('y')}: {family.name} family"
        return Summary(title, self._facts(), grids + self._selection_grids(), self.notes_)
