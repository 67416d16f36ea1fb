"""A classifier's scores, and the search for them. Two classes have one, and more have one each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from scipy import special

from likelier.arrays import Array, Mask
from likelier.auto.additive_score import AdditiveScore
from likelier.auto.features import Features, Placed
from likelier.auto.growth import Growth
from likelier.auto.passes import ScoreRows
from likelier.auto.study import Study, sample_size
from likelier.data.block import Block
from likelier.data.training import Note, Training
from likelier.engine.blocks import row_uniforms
from likelier.outcomes.outcome import Derivatives, Information
from likelier.outcomes.softmax import ClassOutcome

_ORDERED = 0.6
"""The share of the scores' variance along one direction, from which it gets its own score."""


@dataclass(frozen=True, eq=False)
class ClassLoss:
    """A softmax in which no class is a baseline, so that the prior treats them all alike."""

    loadings: Array

    def __call__(self, y: Array, eta: Array) -> Derivatives:
        outcome = ClassOutcome(np.ones(self.loadings.shape[1]))
        if len(eta) == 1:
            return outcome.derivatives(y, eta, Information.EXPECTED)
        contrasts = self.loadings[:, 1:] - self.loadings[:, :1]
        loss, first, _ = outcome.derivatives(y, contrasts.T @ eta, Information.NONE)
        probs = first + (y == np.arange(1, len(first) + 1)[:, None])
        second = contrasts**2 @ probs - (contrasts @ probs) ** 2
        return Derivatives(loss, contrasts @ first, np.maximum(second, 1e-12))

    def coupling(self, eta: Array) -> Iterator[Array]:
        probs = special.softmax(self.loadings.T @ eta, axis=0)
        means = self.loadings @ probs
        for a, b in combinations(range(len(eta)), 2):
            yield (self.loadings[a] * self.loadings[b]) @ probs - means[a] * means[b]


@dataclass(frozen=True, eq=False)
class ClassScores:
    scores: list[AdditiveScore]
    loadings: Array
    """Scores × classes: what each score adds to each class."""
    overlap: float
    """1 where the scores say nothing of the classes, and 0 where they part them."""

    @property
    def contrasts(self) -> Array:
        """The same against the other class of two, or else against the mean of them all."""
        centred = self.loadings - self.loadings.mean(axis=1, keepdims=True)
        return 2 * centred if centred.shape[1] == 2 else centred

    def tempering(self, rows: Placed, logits: Array, *, averaged: bool) -> Array:
        """What multiplies each row's logits, to average over their doubt (MacKay, 1992).

        The mode lies nearer zero than the posterior's mean, by about as much as averaging would
        temper a usual row. So of the coefficients' variance, only the excess counts. Where classes
        are apart, it lies mostly on the side of more certainty, and counts less again.
        """
        variances = np.array([score.doubt(rows) for score in self.scores])
        if averaged:
            excess = [score.variance(rows.located) - score.usual_variance for score in self.scores]
            variances += self.overlap * np.maximum(excess, 0)
        if len(self.scores) > 1 and variances.any():
            second, best = np.argsort(logits, axis=0)[-2:]
            variances *= (self.loadings[:, best] - self.loadings[:, second]) ** 2
        return (1 + np.pi / 8 * variances.sum(axis=0)) ** -0.5

    def logits(self, rows: Placed, *, averaged: bool = False) -> Array:
        """classes × rows"""
        logits = self.loadings.T @ np.array([score.mean(rows.located) for score in self.scores])
        return logits * self.tempering(rows, logits, averaged=averaged)


def event_search(study: Study, happened: Mask, w: Array) -> Growth:
    """For the log-odds of something that happens in some of the sample's rows."""
    rows = ScoreRows(study.catalogue.rows, happened.astype(np.intp), w)
    return study.search(rows, ClassLoss(np.eye(2)[1:]), [special.logit(w @ happened / w.sum())])


def _sampling_rates(training: Training) -> Array:
    """Each class's. Rare classes keep all their rows, as they hold most of what can be learned."""
    assert training.class_weights is not None
    counts, room = training.class_weights / training.weight * training.n_rows, sample_size(training)
    if training.n_rows <= room:
        return np.ones(len(counts))
    ordered = np.sort(counts)
    quotas = (room - np.cumsum(ordered) + ordered) / np.arange(len(counts), 0, -1)
    return np.minimum(quotas[np.argmax(quotas < ordered)] / counts, 1)


def _sampled(rates: Array, seed: int, block: Block) -> list[Block]:
    return [block.take(np.flatnonzero(row_uniforms(block.rows, seed) < rates[block.class_codes]))]


def _examples(features: Features, block: Block) -> ScoreRows:
    return ScoreRows(features.locate(block), block.target, block.weight)


def _ordering(growth: Growth) -> Array | None:
    """The direction along which the classes' scores mostly vary, as those of grades do."""
    eta, w = growth.held.scored(growth.mode.parts)[0], growth.held.rows.weight
    eta = eta - eta.mean(axis=0)
    eta -= (eta @ w / w.sum())[:, None]
    spread, axes = np.linalg.eigh((eta * w) @ eta.T)
    if not spread[-1] > _ORDERED * spread.sum() + 1e-6 * w.sum():
        return None
    return axes[:, -1] * np.sign(axes[np.argmax(np.abs(axes[:, -1])), -1])


def fit_classes(training: Training, most_pairs: float, seed: int) -> tuple[ClassScores, list[Note]]:
    assert training.class_weights is not None
    rates, sample = _sampling_rates(training), None
    if rates.min() < 1:
        sample = Block.join(training.blocks.reduce(partial(_sampled, rates, seed)))
    study, two = Study.of(training, most_pairs, sample), len(rates) == 2

    def centred(logs: Array) -> list[float]:
        return (np.diff(logs) if two else logs - logs.mean()).tolist()

    rows = ScoreRows(study.catalogue.rows, study.sample.target, study.sample.weight)
    loadings, intercepts = np.eye(len(rates))[two:], centred(np.log(training.class_weights * rates))
    growth = study.search(rows, ClassLoss(loadings), intercepts)
    growth.round(crossed=False)
    if not two and (ordering := _ordering(growth)) is not None:
        loadings = np.vstack([loadings, ordering])
        growth = study.search(rows, ClassLoss(loadings), [*intercepts, 0.0])
        growth.round(crossed=False)
    growth.round(crossed=False)
    growth.grow()
    overlap = growth.mode.overlap
    examples = partial(_examples, study.features)
    scores = study.conclude(growth, examples, shifts=centred(-np.log(rates)))
    study.progress.erase()
    weight = rows.weight / rates[study.sample.class_codes]
    return ClassScores(
        [study.measured(score, weight) for score in scores], loadings, overlap
    ), study.notes
