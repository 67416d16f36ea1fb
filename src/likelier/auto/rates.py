"""Counts and totals whose mean is the exponential of a score, times any exposure."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array
from likelier.auto.additive_score import AdditiveScore
from likelier.auto.features import Features, Located, Placed
from likelier.auto.forecast import Beliefs
from likelier.auto.growth import Growth
from likelier.auto.passes import HeldRows, OutcomeLoss, ScoreRows
from likelier.auto.study import Study, left_out
from likelier.data.block import Block
from likelier.distributions import counts
from likelier.distributions.base import Distribution
from likelier.engine.local import LocalSource
from likelier.linear.training_design import log_exposure
from likelier.outcomes.count import NegativeBinomialOutcome
from likelier.outcomes.target import ScoredRows
from likelier.outcomes.tweedie import EstimatedTweedie

_HEADROOM = 1.0
"""How far a log rate may rise past the highest in training."""
_MOST_DOUBT = 4.0
"""A log rate that is less sure than this would put nearly all its chance on zero."""

RateOutcome = NegativeBinomialOutcome | EstimatedTweedie


def _offset(block: Block) -> Array | float:
    return log_exposure(block.roles) if "exposure" in block.roles else 0.0


def _widened(outcome: RateOutcome, mean: Array, variance: Array | float) -> Distribution:
    """Of the same family and mean, with the variance that an unsure log rate adds."""
    growth = np.expm1(np.minimum(variance, _MOST_DOUBT))
    if isinstance(outcome, NegativeBinomialOutcome):
        return counts.NegativeBinomial(mean, 1 / ((1 + growth) / outcome.theta + growth + 1e-12))
    dispersion, mean = np.exp(outcome.last_dispersion or 0.0), np.maximum(mean, 1e-100)
    return outcome.at_mean(mean, dispersion * (1 + growth) + growth * mean ** (2 - outcome.power))


@dataclass(frozen=True, eq=False)
class Rates:
    outcome: RateOutcome
    location: AdditiveScore
    """The log of the rate."""
    highest: float

    def beliefs(self, rows: Placed, *, averaged: bool) -> Beliefs:
        located, score = rows.located, self.location
        unused = np.zeros(len(log_rate := score.mean(located)))
        shared = score.variance(located) if averaged else unused
        own, far = score.cell_doubt(located), score.far_doubt(rows)
        # An unknown cell may be any of its values, and the mean is their average.
        return Beliefs(
            log_rate + own / 2, shared, own, far, unused, unused, unused, unused, score.growth(rows)
        )

    @property
    def scores(self) -> dict[str, AdditiveScore]:
        return {"score": self.location}

    def relocated(self, beliefs: Beliefs, rows: Located, move: Array) -> Beliefs:
        return beliefs._replace(score=beliefs.score + move)

    def distribution(self, beliefs: Beliefs) -> Distribution:
        mean = (
            np.exp(np.clip(beliefs.score, -200, self.highest + np.maximum(beliefs.growth, 0)))
            * beliefs.exposure
        )
        return _widened(self.outcome, mean, beliefs.variance)


class RateSearch(NamedTuple):
    """After its first round."""

    growth: Growth
    cap: float
    """No row's target counts for more than this."""

    @classmethod
    def begun(cls, study: Study, outcome: RateOutcome, cap: float) -> "RateSearch":
        block = study.sample
        rows = _examples(study.features, cap, block)
        rate = max(rows.y @ rows.weight, 1e-9) / (np.exp(rows.offset) * rows.weight).sum()
        outcome = _refitted(
            outcome, block, rows, np.log(rate) + rows.offset + np.zeros((1, len(block)))
        )
        dispersion = None if isinstance(outcome, NegativeBinomialOutcome) else 1.0
        growth = study.search(rows, OutcomeLoss(outcome), [np.log(rate)], dispersion=dispersion)
        growth.mode.estimate_dispersion()
        search = cls(growth, cap)
        search._round(study, crossed=False, rules=False)
        return search

    @property
    def _outcome(self) -> RateOutcome:
        loss = self.growth.held.score_loss
        assert isinstance(loss, OutcomeLoss) and isinstance(loss.outcome, RateOutcome)
        return loss.outcome

    def _round(self, study: Study, *, crossed: bool, rules: bool = True) -> None:
        """Then the family's shape is estimated again."""
        if crossed:
            self.growth.grow()
        else:
            self.growth.round(crossed=False, rules=rules)
        held, mode = self.growth.held, self.growth.mode
        outcome = _refitted(self._outcome, study.sample, held.rows, held.scored(mode.parts)[0])
        self.growth.use(HeldRows(held.rows, OutcomeLoss(outcome), mode.pooling, held))
        mode.estimate_dispersion()

    def log_probs(self, y: Array) -> Array:
        """A quick estimate of each row's, had it been left out."""
        mode = self.growth.mode
        mean = np.exp(self.growth.held.scored(mode.parts)[0][0])
        return _widened(self._outcome, mean, 0.0).log_prob(y) - mode.edf / mode.rows

    def finished(self, study: Study) -> Rates:
        self._round(study, crossed=False)
        self._round(study, crossed=True)
        (score,) = study.conclude(self.growth, partial(_examples, study.features, self.cap))
        rows, eta = self.growth.held.rows, self.growth.held.scored(self.growth.mode.parts)[0]
        # Left-out scores overstate the noise by about as much as fitted ones understate it.
        between = (eta + left_out(self.growth, score).score) / 2
        outcome = _refitted(self._outcome, study.sample, rows, between)
        return Rates(outcome, study.measured(score), float((eta - rows.offset).max()) + _HEADROOM)


def _examples(features: Features, cap: float, block: Block) -> ScoreRows:
    y = np.minimum(block.target, cap)
    return ScoreRows(features.locate(block), y, block.weight, offset=_offset(block))


def _refitted(outcome: RateOutcome, block: Block, rows: ScoreRows, eta: Array) -> RateOutcome:
    scored = ScoredRows.of(replace(block, roles=block.roles | {"y": rows.y}), eta)
    return outcome.refitted(LocalSource.of(scored))[0]
