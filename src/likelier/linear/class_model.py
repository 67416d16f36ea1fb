"""What logistic and ordinal regression share: class probabilities, and draws of whole tables."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from likelier.arrays import Array, Mask
from likelier.distributions.categorical import Categorical
from likelier.estimator.chunk_predictor import PredictiveSteps
from likelier.inputs import Seed, TableLike
from likelier.linear.bayesian import BayesianLinearModel
from likelier.linear.marginal_effects import Response
from likelier.linear.prediction import NewRows, SharedScores
from likelier.linear.score_model import finite_scores
from likelier.terms.design import Design


class PredictedClasses(Categorical):
    _given_draw: Callable[[np.random.Generator, int], Array]

    def __init__(
        self,
        classes: NDArray[np.generic],
        log_probs: Array,
        given_draw: Callable[[np.random.Generator, int], Array],
    ) -> None:
        """`given_draw` gives draws × rows × classes of log probabilities."""
        super().__init__(classes=classes, log_probs=log_probs)
        vars(self).update(_given_draw=given_draw)

    def sample(self, n: int = 1, random_state: Seed = None) -> NDArray[np.generic]:
        """`n` whole tables along a new first axis. A table's rows share their coefficients."""
        rng = np.random.default_rng(random_state)
        given = Categorical(classes=self.classes, log_probs=self._given_draw(rng, n))
        return given.sample(1, rng)[0]


class ClassModel(BayesianLinearModel):
    _given_scores: Callable[[Array], Array]
    """Turns outputs × ... into classes × ... of log probabilities."""
    _over_scores: Callable[[Array, Array], Array]
    """The same, averaged over normal scores whose covariance is rows × outputs × outputs."""

    def predict_proba(self, X: TableLike) -> Array:
        """Rows × `classes_`, at the point estimate. An empty cell is averaged over."""
        return self._apply(self._probabilities, X)

    def predict_log_proba(self, X: TableLike) -> Array:
        """Finite however far into a tail a row lies."""
        return self._apply(self._log_probs, X)

    def predict_dist(self, X: TableLike, plug_in: bool = False) -> Categorical:
        """Class probabilities in `probs`, averaged over the posterior and over any new level."""
        return self._distribution(X, plug_in)

    def _response(self) -> Response:
        classes, given = self.schema_.classes or (), self._given_scores
        if len(classes) == 2:
            return Response(lambda eta: 1 / (1 + np.exp(-eta)))
        return Response(lambda eta: np.exp(given(eta)), classes)

    def _log_probs(self, design: Design) -> Array:
        """rows × classes"""
        raise NotImplementedError

    def _predictive(
        self, plug_in: bool, rows: NewRows | None = None
    ) -> PredictiveSteps[Categorical]:
        fit, classes = self.fit_, np.array(self.schema_.classes)
        if plug_in or not self._reports_uncertainty():
            return PredictiveSteps(
                self._log_probs, lambda found: Categorical(classes=classes, log_probs=found)
            )

        def distribution(found: Array) -> Categorical:
            log_probs, unsure = found[:, :-1], found[:, -1] > 0
            if rows is None:
                return Categorical(classes=classes, log_probs=log_probs)
            scores = SharedScores(fit, rows)
            draw = partial(_drawn, scores, self._given_scores, unsure, log_probs[unsure])
            return PredictedClasses(classes, log_probs, draw)

        # Each row has a covariance between every two classes.
        width = fit.outcome.outputs**2 // 4 + 1
        return PredictiveSteps(partial(fit.by_pieces, self._averaged, width=width), distribution)

    def _averaged(self, design: Design) -> Array:
        """Each row's log probabilities, and then whether it has an unknown cell."""
        posterior, found = (
            self.fit_.predictive,
            np.zeros((len(self.schema_.classes or ()) + 1, len(design))),
        )
        assert posterior.covariance
        eta, covariance = (
            finite_scores(design, posterior.mean),
            posterior.covariance.of_scores(design),
        )
        if unknowns := self.fit_.unknowns(design, new_levels=True):
            found[:-1] = np.minimum(unknowns.log_mixture(self._over_scores, eta, covariance), 0)
            found[-1] = unknowns.variances.any(axis=0)
        else:
            found[:-1] = self._over_scores(eta, covariance)
        return found.T


def _drawn(
    scores: SharedScores,
    given_scores: Callable[[Array], Array],
    unsure: Mask,
    averaged: Array,
    rng: np.random.Generator,
    count: int,
) -> Array:
    """A row with an unknown cell owes most of its doubt to that, and so is drawn by itself."""
    log_probs = np.moveaxis(given_scores(scores.drawn(rng, count)), 0, -1)
    log_probs[:, unsure] = averaged
    return log_probs
