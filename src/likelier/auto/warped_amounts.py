"""Amounts as a warp of a location, a spread and a shape of errors, perhaps with many zeros."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from likelier.arrays import Array, Mask
from likelier.auto.additive_score import AdditiveScore
from likelier.auto.class_scores import event_search
from likelier.auto.error_shape import ErrorShape, extreme_rows
from likelier.auto.feature_choice import counted_quantiles, prediction_feature, with_knots
from likelier.auto.features import Features, Located, Placed
from likelier.auto.forecast import Beliefs
from likelier.auto.growth import Growth
from likelier.auto.passes import HeldRows, OutcomeLoss, ScoreRows
from likelier.auto.study import LeftOut, Study, left_out
from likelier.auto.term_variances import TermKind
from likelier.auto.warp import Warp, Warped
from likelier.data.block import Block
from likelier.data.pieces import by_pieces
from likelier.distributions.amounts import WithZeros
from likelier.distributions.base import Distribution
from likelier.outcomes.positive import GammaOutcome
from likelier.outcomes.real import GaussianOutcome

_SQUARES = OutcomeLoss(GaussianOutcome())
_SIZES = OutcomeLoss(GammaOutcome().linked("log"))
"""For the errors' absolute sizes, which heavy tails disturb less than their squares."""
_LARGEST_SIZE = 12.0
"""In mean errors. No row counts for more than this in the spread."""
_HUBER = 4.0
"""In sds. An error beyond this pulls on the location no harder than one at it."""
_MOST_REWEIGHINGS = 2
_LEAST_ERROR = 1e-9


@dataclass(frozen=True, eq=False)
class ErrorSpread:
    """The log of the errors' sd. Its last feature is the location."""

    score: AdditiveScore
    limits: tuple[float, float]
    """It stays within what the training rows had."""

    def with_location(self, rows: Located, location: Array) -> Located:
        return rows.joined(Features(self.score.features.every[-1:]).at(location[None]))

    def log_sd(self, rows: Located, location: Array) -> Array:
        return self.score.mean(self.with_location(rows, location))

    def sd(self, log_sd: Array) -> Array:
        return np.exp(np.clip(log_sd, *self.limits))


@dataclass(frozen=True, eq=False)
class WarpedAmounts:
    warp: Warp
    location: AdditiveScore
    spread: ErrorSpread
    errors: ErrorShape
    zeros: AdditiveScore | None = None
    """The log-odds of a zero. The other scores are then of the amounts above it."""
    extremes: AdditiveScore | None = None
    """The log-odds of an extreme error."""

    def beliefs(self, rows: Placed, *, averaged: bool) -> Beliefs:
        located, score = rows.located, self.location
        location = score.mean(located)
        log_sd = self.spread.log_sd(located, location)
        shared = (
            score.variance(located) if averaged else np.full(len(location), score.usual_variance)
        )
        zeros, unsure = np.zeros((2, len(location)))
        if self.zeros:
            unsure = self.zeros.doubt(rows)
            zeros = self.zeros.mean(located) / np.sqrt(1 + np.pi / 8 * unsure)
            unsure += self.zeros.variance(located) if averaged else 0
        own, far = score.cell_doubt(located), score.far_doubt(rows)
        extremes = self.extremes.mean(located) if self.extremes else np.zeros(len(location))
        return Beliefs(
            location, shared, own, far, log_sd, zeros, unsure, extremes, score.growth(rows)
        )

    @property
    def scores(self) -> dict[str, AdditiveScore]:
        found = {"score": self.location, "log_sd": self.spread.score, "zeros": self.zeros}
        found["extremes"] = self.extremes
        return {name: score for name, score in found.items() if score}

    def relocated(self, beliefs: Beliefs, rows: Located, move: Array) -> Beliefs:
        before, after = (self.spread.log_sd(rows, beliefs.score + way) for way in (0, move))
        return beliefs._replace(score=beliefs.score + move, log_sd=beliefs.log_sd + after - before)

    def distribution(self, beliefs: Beliefs) -> Distribution:
        scale = np.sqrt((sd := self.spread.sd(beliefs.log_sd)) ** 2 + beliefs.variance)
        location = self.warp.bounded(beliefs.score - beliefs.growth) + beliefs.growth
        amounts = Warped(location, scale, self.warp, self.errors)
        if self.extremes:
            chance = np.clip(special.expit(beliefs.extremes), 1e-9, 0.9)
            amounts = replace(
                amounts, extremity=chance / sum(self.errors.extremes), noise_share=sd / scale
            )
        return WithZeros(beliefs.zeros, amounts) if self.zeros else amounts


class WarpedSearch(NamedTuple):
    """One warp's search, after its first round."""

    warp: Warp
    growth: Growth

    @classmethod
    def begun(cls, study: Study, warp: Warp, weight: Array) -> "WarpedSearch":
        rows = ScoreRows(study.catalogue.rows, warp.tamed(study.sample.target), weight)
        growth = study.search(rows, _SQUARES, [0.0], dispersion=1.0, steady=True)
        growth.round(crossed=False, rules=False)
        return cls(warp, growth)

    def log_probs(self, y: Array) -> Array:
        """A quick estimate of each row's, had it been left out.

        Half of it takes the spread as even, and half lets it grow with the location. The first
        alone would choose a warp for the spread's sake, which is modelled anyway, and the second
        could hardly tell warps apart.
        """
        held, mode = self.growth.held, self.growth.mode
        z, w = held.rows.y, held.rows.weight
        errors = (z - held.scored(mode.parts)[0][0]) / max(1 - mode.edf / mode.rows, 0.05)
        location, size = z - errors, np.abs(errors) + _LEAST_ERROR
        lines = np.vstack([np.ones(len(z)), np.clip(location, -2.5, 2.5)])
        inverse = np.linalg.pinv((lines * w) @ lines.T)
        even = log_sd = np.full(len(z), np.log(size @ w / w.sum()))
        for _ in range(4):
            pull = w * (np.minimum(size * np.exp(-log_sd), _LARGEST_SIZE) - 1)
            log_sd = log_sd + np.clip(inverse @ (lines @ pull) @ lines, -1, 1)
        each = (
            Warped(location, sd, self.warp, ErrorShape.of(errors / sd, w)).log_prob(y)
            for sd in np.exp([even, log_sd])
        )
        return np.mean(list(each), axis=0)

    def finished(self, study: Study, *, positive: bool) -> WarpedAmounts:
        """If `positive`, it is fitted to the amounts above zero."""
        warp, growth = self
        rows, mode = growth.held.rows, growth.mode
        growth.round(crossed=False)
        spread, unit, shrinking = _reweigh_rows(study, growth)
        for _ in range(_MOST_REWEIGHINGS):
            if shrinking:
                growth.round(crossed=False)
                spread, unit, shrinking = _reweigh_rows(study, growth)
        growth.grow()
        prepare = partial(_prepared, warp, study.scores(mode)[0], spread, unit, positive)
        (score,) = study.conclude(growth, partial(_examples, study.features), prepare=prepare)
        left, reach = left_out(growth, score), np.ptp(rows.y)
        errors = np.clip(
            (rows.y - left.score) * np.exp(_choices(growth) / mode.rows), -reach, reach
        )
        spread, sd, extreme = _usual_spread(study, growth, errors, left, 2)
        errors /= np.sqrt(sd**2 + left.variance)
        shape = ErrorShape.with_extremes(errors, rows.weight, extreme)
        extremes = _fit_extremes(study, extreme, rows.weight) if extreme.any() else None
        return WarpedAmounts(warp, study.measured(score), spread, shape, extremes=extremes)


def _reweigh_rows(study: Study, growth: Growth) -> tuple[ErrorSpread, float, bool]:
    """Weigh the rows by their spread, and by their errors where those are large.

    Returns the spread, what the weights were divided by, and whether extreme errors had made up
    so much of the noise that the location will now change, and the spread with it.
    """
    rows, mode, before = growth.held.rows, growth.mode, growth.mode.dispersion
    left = left_out(growth, study.scores(mode)[0])
    spread, sd, _ = _usual_spread(study, growth, errors := rows.y - left.score, left, 1)
    precision = _precision(errors, sd, left.variance)
    unit = float(precision @ rows.weight / rows.weight.sum())
    reweighted = rows._replace(precision=precision / unit)
    growth.use(HeldRows(reweighted, _SQUARES, mode.pooling, growth.held, steady=True))
    mode.estimate_dispersion()
    return spread, unit, mode.dispersion < before / 3


def _precision(errors: Array, sd: Array, variance: Array | float) -> Array:
    """Half-way, in logs, to the weights that the spread implies. Terms that are missing from the
    model matter as much in noisy rows, which full weights would neglect."""
    sizes = np.abs(errors) / np.sqrt(sd**2 + variance)
    return _HUBER / np.maximum(sizes, _HUBER) / sd


def _prepared(
    warp: Warp, score: AdditiveScore, spread: ErrorSpread, unit: float, positive: bool, block: Block
) -> Block:
    """With the target warped, and the weights that the sample's fit gives."""
    block = block.take(np.flatnonzero(block.target > 0)) if positive else block

    def precision(piece: Block) -> Array:
        location = score.mean(rows := score.features.locate(piece))
        sd = spread.sd(spread.log_sd(rows, location))
        return _precision(warp.tamed(piece.target) - location, sd, score.usual_variance) / unit

    own = {"y": warp.tamed(block.target), "precision": by_pieces(precision, 128, block)}
    return replace(block, roles=block.roles | own)


def _examples(features: Features, block: Block) -> ScoreRows:
    return ScoreRows(features.locate(block), block.target, block.weight, block.roles["precision"])


def _choices(growth: Growth) -> float:
    """The degrees of freedom that choosing the terms and their variances has spent.

    Leaving a row out does not undo those choices, so its error is still too small. A variance
    costs about one, and a term that was picked from many costs more.
    """
    return sum(
        min(shrinkage.sum(), 1) * (1 + (term.kind == TermKind.PAIR) + term.handicap / 2)
        for term, _, shrinkage in growth.mode.drafts[0].parts
    )


def _fit_extremes(study: Study, extreme: Mask, w: Array) -> AdditiveScore:
    """The location all but ignores such rows, so their chance must carry their part of the mean."""
    growth = event_search(study, extreme, w)
    growth.grow(2, crossed=False)
    return study.measured(study.scores(growth.mode)[0])


def _usual_spread(
    study: Study, growth: Growth, errors: Array, left: LeftOut, rounds: int
) -> tuple[ErrorSpread, Array, Mask]:
    """Of the errors that are not extreme. With each row's sd, and which rows are extreme."""
    w, sizes = growth.held.rows.weight, errors * np.sqrt(left.independence)
    spread, sd = _fit_spread(study, growth, sizes, w, rounds)
    if (extreme := extreme_rows(errors / np.sqrt(sd**2 + left.variance), w)).any():
        spread, sd = _fit_spread(study, growth, sizes, w * ~extreme, rounds)
    return spread, sd, extreme


def _fit_spread(
    study: Study, mean: Growth, errors: Array, w: Array, rounds: int
) -> tuple[ErrorSpread, Array]:
    """With each row's sd, as it would be had that row been left out."""
    # Among like rows, a left-out location would give away the row's own error. So would rounding.
    location = mean.held.scored(mean.mode.parts)[0][0].round(5)
    feature = with_knots(prediction_feature(), location, study.sample.weight)
    located = Features((feature,)).at(location[None])
    own = replace(
        study, catalogue=study.catalogue.with_feature(feature, located, study.sample.weight)
    )
    sizes = np.abs(errors) * np.sqrt(np.pi / 2) + _LEAST_ERROR
    mean = sizes @ w / w.sum()
    rows = ScoreRows(own.catalogue.rows, np.clip(sizes, 1e-3 * mean, _LARGEST_SIZE * mean), w)
    growth = own.search(rows, _SIZES, [np.log(mean)], dispersion=0.7, steady=True)
    growth.grow(rounds, crossed=False, rules=False)
    log_sd = left_out(growth, score := own.scores(growth.mode)[0]).score
    log_sd = np.clip(log_sd, *np.log([rows.y[w > 0].min(), rows.y[w > 0].max()]))
    low, high = counted_quantiles(log_sd, w, np.array([0.005, 0.995])).tolist()
    spread = ErrorSpread(own.measured(score), (low, high))
    return spread, spread.sd(log_sd)
