"""One of several classes, given as codes. Class 0 scores zero, and each other has an output."""

from dataclasses import dataclass
from typing import final

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.distributions.base import Distribution
from likelier.distributions.quadrature import log_average, score_clouds
from likelier.kernels.responsibilities import to_responsibilities
from likelier.outcomes.binomial import logit_derivatives
from likelier.outcomes.links import Logit
from likelier.outcomes.outcome import Derivatives, Information, Outcome, ScoreSpread, output_pairs
from likelier.outcomes.target import NullModel, TargetSummary

_LEAST_SCORE = -200.0
"""A class this far behind adds nothing. Further behind, products would underflow, which is slow."""
_MANY_OUTPUTS = 3
"""With fewer, a node's own pairs cost too little to be worth compiling a kernel."""


@final
@dataclass(frozen=True, eq=False)
class ClassOutcome(Outcome):
    shares: Array
    """Of each class among the training rows."""
    name = "softmax"
    canonical = True
    has_amounts = False

    @property
    def outputs(self) -> int:
        return len(self.shares) - 1

    def has_terms(self) -> Mask:
        return np.ones(self.outputs, bool)

    def null_model(self, target: TargetSummary) -> NullModel:
        return NullModel(np.log(self.shares[1:] / self.shares[0]), can_separate=True)

    def derivatives(self, y: Array, eta: Array, information: Information) -> Derivatives:
        if len(eta) == 1:
            return logit_derivatives(y, eta[0], information)
        probs = _below_largest(eta)
        own = y.astype(np.intp) * len(y) + np.arange(len(y))
        loss = -probs.take(own)
        total = np.exp(probs, out=probs).sum(axis=0)
        probs *= 1 / total
        second = np.empty((0, 0))
        if information is not Information.NONE:
            second, at = np.empty((len(output_pairs(len(eta))[0]), len(y))), 0
            for k in range(1, len(probs)):
                np.multiply(probs[k:], -probs[k], out=second[at : at + len(probs) - k])
                second[at] += probs[k]
                at += len(probs) - k
        probs.ravel()[own] -= 1
        return Derivatives(loss + np.log(total), probs[1:], second)

    def mean_derivatives(self, y: Array, scores: Array, weights: Array) -> Derivatives:
        """The mean of p p' is one small product for each row, so no node needs its own pairs."""
        outputs, nodes, count = scores.shape
        if outputs < _MANY_OUTPUTS:
            return super().mean_derivatives(y, scores, weights)
        probs = np.empty((outputs + 1, nodes, count))
        probs[0], probs[1:] = 0, scores
        own, rows, roots = y.astype(np.intp), np.arange(count), np.sqrt(weights)
        own_scores, flat = probs[own, :, rows].T, probs.reshape(outputs + 1, -1)
        log_totals = to_responsibilities(flat, roots.repeat(count), _LEAST_SCORE)
        loss = weights @ (log_totals.reshape(nodes, count) - own_scores)
        first, by_row = roots @ probs, np.ascontiguousarray(probs.transpose(2, 0, 1))
        first[own, rows] -= 1
        products, classes = by_row @ by_row.transpose(0, 2, 1), np.arange(outputs + 1)
        # As a sum over the other classes, p (1 - p) cannot round to less than zero.
        products[:, classes, classes] = 0
        products[:, classes, classes] = -np.einsum("ijk->ij", products)
        left, right = output_pairs(outputs)
        return Derivatives(loss, first[1:], -products[:, left + 1, right + 1].T)

    def recession_direction(self, y: Array) -> Index:
        return y.astype(np.intp)

    def class_contrasts(self) -> Array | None:
        m = self.outputs
        return np.column_stack([-np.ones(m), np.eye(m)]) if m > 1 else None

    def averaged_scores(self, spread: ScoreSpread, eta: Array) -> Array:
        log_probs = spread.log_average(log_softmax, eta)
        return log_probs[1:] - log_probs[0]

    def distribution(self, eta: Array, dispersion: Array | float) -> Distribution:
        raise NotImplementedError("Classes have probabilities: see `softmax`.")


def _below_largest(eta: Array) -> Array:
    """Every class's score, the baseline's zero first, less the largest in its row."""
    scores = np.empty((len(eta) + 1, *eta.shape[1:]))
    np.negative(eta.max(axis=0, initial=0.0), out=scores[0])
    np.add(eta, scores[0], out=scores[1:])
    return scores


def softmax(eta: Array) -> Array:
    """Classes × rows, from the scores of all but the baseline."""
    probs = _below_largest(eta)
    np.exp(probs, out=probs)
    probs /= probs.sum(axis=0)
    return probs


def log_softmax(eta: Array) -> Array:
    if len(eta) == 1:
        return np.array(Logit().log_tails(eta[0])[::-1])
    scores = _below_largest(eta)
    scores -= np.log(np.exp(scores).sum(axis=0))
    return scores


def mixed_log_softmax(eta: Array, covariance: Array) -> Array:
    """Classes × rows: the log of each class's probability, averaged over normal scores."""
    result = np.empty((len(eta) + 1, eta.shape[1]))
    for rows, scores, weights in score_clouds(eta, covariance):
        probs = weights @ softmax(scores)
        # Logs cost twice as much, and matter only where a probability would underflow.
        exact = probs.min() > 1e-290
        result[:, rows] = np.log(probs) if exact else log_average(log_softmax(scores), weights)
    # The weights' rounding can lift a certain class above 1.
    return np.minimum(result, 0, out=result)
