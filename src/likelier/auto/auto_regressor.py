"""A regression that writes its own model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.base import RegressorMixin

from likelier.arrays import Array
from likelier.auto import description
from likelier.auto.additive_score import AdditiveScore
from likelier.auto.amount_choice import fit_amounts
from likelier.auto.auto_model import AutoModel, ShareLayout
from likelier.auto.features import Placed
from likelier.auto.forecast import AmountModel, Beliefs, Forecast, shared_errors
from likelier.auto.outcome_words import outcome_name, outcome_remarks, score_unit
from likelier.auto.rates import Rates
from likelier.auto.study import Study, sample_size
from likelier.auto.warped_amounts import WarpedAmounts
from likelier.data.block import Block
from likelier.data.training import LARGEST_SCALE
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError
from likelier.estimator.chunk_predictor import PredictiveSteps
from likelier.estimator.estimator import require_roles
from likelier.estimator.explanation import explanation_frame
from likelier.estimator.parameters import seed_from
from likelier.estimator.summary import Summary
from likelier.inputs import ColumnLike, TableLike
from likelier.linear.mean_model import explained_share
from likelier.linear.prediction import snapshot

if TYPE_CHECKING:
    import pandas as pd

_ROUTES = {"zeros": "by the chance of a zero", "extremes": "by the chance of an extreme"}
_NUDGE = 1e-6
"""Where shares cancel, a score is moved this far to find what they are worth."""


class AutoRegressor(RegressorMixin, AutoModel):
    """A mean and an interval for an amount, from any table, with no tuning.

    Its terms are found as `AutoClassifier`'s are. It also chooses the kind of outcome, such as
    counts, skewed amounts or amounts with many zeros, and models how far each row may stray.
    A target that is never negative is never predicted below zero.

    Parameters
    ----------
    interactions : "auto" or int
        The most pairs of columns that may act together. 0 gives a purely additive model. Only
        "auto" also allows rules on three or four columns.
    categorical : list of str or int, optional
        Columns to take as categories, although they hold numbers.
    random_state : int, optional
        Picks the rows on which the terms are chosen, if the table has over 30,000.

    Attributes
    ----------
    outcome_ : str
        The kind of outcome that was chosen, in words.
    edf_ : dict
        How much of the model each column and pair takes up.
    notes_ : list of str

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> size = rng.uniform(1, 4, 2000)
    >>> price = 100 * size**2 * rng.lognormal(0, 0.1, 2000)
    >>> model = AutoRegressor().fit({"size": size}, price)
    >>> np.round(model.predict_dist({"size": [2.0]}).interval(0.9), -2).ravel()
    array([300., 500.])
    """

    amounts_: WarpedAmounts | Rates

    def fit(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        *,
        exposure: ColumnLike = None,
    ) -> Self:
        """The arguments may name columns. A weight counts a row that many times.

        A row's mean is in proportion to its `exposure`, such as the years that it was insured.
        """
        most_pairs, seed = self._most_pairs, seed_from(self.random_state)
        roles = {"y": y, "sample_weight": sample_weight, "exposure": exposure}
        training = self._read(X, roles, "numbers")
        blocks, name = training.blocks, training.schema.title("y")
        lowest = blocks.reduce(partial(_checked_least, name), min)
        sample = blocks.subsample(sample_size(training), seed, training.n_rows, saving=1)
        with one_blas_thread:
            study = Study.of(training, most_pairs, sample)
            self.amounts_ = fit_amounts(study, lowest)
        study.progress.erase()
        self._remember(training, study.notes)
        return self

    @property
    def outcome_(self) -> str:
        self._require_fit()
        return outcome_name(self.amounts_)

    @property
    def _scores(self) -> list[AdditiveScore]:
        return list(self.amounts_.scores.values())

    @property
    def _mean_scores(self) -> list[AdditiveScore]:
        return [score for name, score in self.amounts_.scores.items() if name != "log_sd"]

    def _predictive_roles(
        self, X: TableLike, given: Mapping[str, ColumnLike]
    ) -> tuple[TableLike, dict[str, ColumnLike]]:
        require_roles([role for role, value in given.items() if value is not None], ["exposure"])
        if "exposure" in self._schema.roles:
            X = self.schema_.open(X)
            return X, self._roles(X, {"exposure": given.get("exposure")}, ("exposure",))
        if given.get("exposure") is not None:
            raise DataError("The model was fitted with no exposure. Pass exposure= to `fit` too.")
        return X, {}

    def _predictions(self, design: Block) -> Array:
        model = self.amounts_
        return self._by_pieces(lambda *rows: _mean(model, _beliefs(model, False, *rows)), design)

    def predict(self, X: TableLike, *, exposure: ColumnLike = None) -> Array:
        """Each row's mean, in the target's units."""
        X, roles = self._predictive_roles(X, {"exposure": exposure})
        return self._apply(self._predictions, X, **roles)

    def predict_dist(
        self, X: TableLike, plug_in: bool = False, *, exposure: ColumnLike = None
    ) -> Forecast:
        """The distribution of each row's outcome, with `interval`, `quantile`, `cdf` and `sample`.

        It is wider for an empty cell, a new level, a far value or a kind of row that was rare.
        With `plug_in`, which is quicker, every row is taken to be as rare as the average.
        """
        found = self._distribution(X := snapshot(X), plug_in, exposure=exposure)
        return found if plug_in else replace(found, draw_shared=partial(self._shared_errors, X))

    def _shared_errors(self, X: TableLike, rng: np.random.Generator, count: int) -> Array:
        blocks = self.schema_.blocks(X, type(self).__name__, {})
        return shared_errors(self.amounts_.location, blocks, rng, count)

    def _predictive(self, plug_in: bool) -> PredictiveSteps[Forecast]:
        model = self.amounts_

        def figures(rows: Placed, block: Block) -> Array:
            return np.transpose(np.broadcast_arrays(*_beliefs(model, not plug_in, rows, block)))

        def distribution(found: Array) -> Forecast:
            beliefs = Beliefs(*np.ascontiguousarray(found.T))
            return Forecast(model.distribution(beliefs), model, beliefs, None)

        return PredictiveSteps(partial(self._by_pieces, figures), distribution)

    def score(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        *,
        exposure: ColumnLike = None,
    ) -> float:
        """R², the share of the target's variance that is predicted. Arguments may name columns."""
        X, roles = self._predictive_roles(X, {"exposure": exposure})
        return explained_share(self, X, y, sample_weight=sample_weight, **roles)

    def explain(self, X: TableLike, *, exposure: ColumnLike = None) -> "pd.DataFrame":
        """Each row's prediction, as `baseline` plus a share for each column or pair of columns.

        They are in the target's units. `baseline` is the prediction when every share is at its
        training average, for an exposure of 1. Where effects multiply, as under a log, a row's
        shares are scaled together so that they still sum to its prediction.
        """
        shares, table = self._shares(), self.schema_.open(X)
        roles = self._predictive_roles(table, {"exposure": exposure})[1]
        explained = partial(self._by_pieces, partial(_explained, self.amounts_, shares))
        return explanation_frame(
            self._apply(explained, table, **roles), shares.names, list(roles), table
        )

    def summary(self) -> Summary:
        """What the model chose, in plain words, with the columns that matter most first."""
        shares, model, target = self._shares(), self.amounts_, self.schema_.title("y")
        sds = {
            name: shares.laid_out(k, own.share_sds)
            for k, (name, own) in enumerate(model.scores.items())
        }
        slopes = {name: score_unit(model, name) for name in sds if name != "log_sd"}
        sizes = np.sqrt(sum((slope * sds[name]) ** 2 for name, slope in slopes.items()))
        units = [(slope, _ROUTES.get(name, "")) for name, slope in slopes.items()]
        grids = description.grids(
            self._mean_scores, self.schema_, shares.names, shares.places, sizes, units
        )
        per = ", for each unit of exposure" * ("exposure" in self.schema_.roles)
        notes = [
            *outcome_remarks(model, target, dict(zip(shares.names, sds.get("log_sd", ())))),
            f"Effects are changes in {target} for a middling row{per}. A part's typical effect is "
            "the sd of its share over the training rows.",
            *description.remarks(self._mean_scores, self.schema_, sizes, shares.names),
        ]
        facts = {"rows": self.n_rows_, "outcome": self.outcome_}
        facts |= {"effective_parameters": round(sum(self.edf_.values()), 1)}
        return Summary(f"Automatic regression of {target}", facts, grids, [*notes, *self.notes_])


def _checked_least(name: str, block: Block) -> float:
    y = block.target
    block.refuse(np.abs(y) > LARGEST_SCALE, y, name, "its square cannot be computed. Rescale it.")
    if "exposure" in block.roles:
        block.refuse(y < 0, y, name, "a total over an exposure cannot be negative. Correct it.")
    return float(y.min())


def _beliefs(model: AmountModel, averaged: bool, rows: Placed, block: Block) -> Beliefs:
    return model.beliefs(rows, averaged=averaged)._replace(
        exposure=block.roles.get("exposure", 1.0)
    )


def _mean(model: AmountModel, beliefs: Beliefs) -> Array:
    return model.distribution(beliefs).mean()


def _explained(
    model: WarpedAmounts | Rates, shares: ShareLayout, rows: Placed, block: Block
) -> Array:
    """Each score in turn is moved to its average, and its shares split what that changes."""
    beliefs, located = model.beliefs(rows, averaged=False), rows.located
    rate = before = _mean(model, beliefs)
    parts = np.zeros((len(shares.names), len(block)))
    for k, name in reversed(list(enumerate(model.scores))):
        spread = model.spread if isinstance(model, WarpedAmounts) and name == "log_sd" else None
        own = shares.of(k, spread.with_location(located, beliefs.score) if spread else located)
        move = np.where(np.abs(total := own.sum(axis=0)) < _NUDGE, _NUDGE, total)
        if name == "score":
            beliefs = model.relocated(beliefs, located, -move)
        else:
            beliefs = beliefs._replace(**{name: getattr(beliefs, name) - move})
        after = _mean(model, beliefs)
        parts, before = parts + own * ((before - after) / move), after
    exposed = [rate * (block.roles["exposure"] - 1)] if "exposure" in block.roles else []
    return np.vstack([rate - parts.sum(axis=0), parts, *exposed]).T
