"""A training table as the searches see it: a sample to choose terms on, and all the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array
from likelier.auto.additive_score import AdditiveScore
from likelier.auto.attribution import Attribution
from likelier.auto.catalogue import Catalogue
from likelier.auto.copies import without_copies
from likelier.auto.feature_choice import choose_features
from likelier.auto.features import Features
from likelier.auto.growth import Growth, most_columns
from likelier.auto.joint_mode import JointMode
from likelier.auto.passes import HeldRows, ScoreLoss, ScoreRows, StreamedRows
from likelier.data.block import Block
from likelier.data.training import Note, Training
from likelier.data.weights import with_weights_times
from likelier.engine.progress import Progress
from likelier.engine.source import Source

SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_SAMPLED = 30_000, 3_000_000, 2_000
_DESIGN_CELLS = 75_000_000
_MEASURED_ROWS = 8_192


def sample_size(training: Training) -> int:
    """Smaller for a wide table, or for many classes, each of which has a design to hold."""
    columns = len(training.schema.numeric) + len(training.schema.categorical)
    scores = len(training.schema.classes or (0,))
    room = _SAMPLE_CELLS // max(columns, 1), _DESIGN_CELLS // (scores * most_columns(scores))
    return max(min(SAMPLE_ROWS, *room), _FEWEST_SAMPLED)


class LeftOut(NamedTuple):
    """What the fit would say of each row, had it not seen that row."""

    score: Array
    variance: Array
    independence: Array
    """One less the row's leverage."""


@dataclass(frozen=True, eq=False)
class Study:
    sample: Block
    everything: Source[Block] | None
    """`None` if the sample has every row."""
    catalogue: Catalogue
    most_pairs: float
    weight_scale: float
    """Below 1 if repeats were found to be copies. Each row is then one observation."""
    progress: Progress = field(default_factory=Progress)

    @classmethod
    def of(cls, training: Training, most_pairs: float, sample: Block | None) -> Self:
        """With no `sample`, it takes all the rows."""
        blocks = training.blocks
        rows = sample or blocks.sample(blocks.n_rows)
        assert rows
        rows, scale = without_copies(rows)
        features = choose_features(training, rows, contrasts=most_pairs > 0)
        catalogue = Catalogue(features, features.locate(rows), rows.weight)
        everything = with_weights_times(scale, blocks) if sample else None
        return cls(rows, everything, catalogue, most_pairs, scale)

    @property
    def notes(self) -> list[Note]:
        text = (
            "Weights or repeated rows were taken for copies, not for separate observations, since "
            "such rows could hardly recur by chance. They count in the fit, but add no certainty."
        )
        return [Note(text)] * (self.weight_scale < 1)

    @property
    def features(self) -> Features:
        return self.catalogue.features

    def search(
        self,
        rows: ScoreRows,
        loss: ScoreLoss,
        intercepts: Sequence[float],
        *,
        dispersion: float | None = None,
        steady: bool = False,
    ) -> Growth:
        """Starting from these intercepts alone. A `dispersion` is a first guess at it."""
        catalogue, count = self.catalogue, float(rows.weight.sum())
        drafts = [catalogue.draft(intercept) for intercept in intercepts]
        held = HeldRows(rows, loss, catalogue.pooling, len(drafts), steady=steady)
        mode = JointMode(
            drafts, held, catalogue.pooling, count, dispersion or 1.0, bool(dispersion)
        )
        repeats = rows.weight if self.weight_scale == 1 else np.sign(rows.weight)
        return Growth(catalogue, held, mode, repeats, self.most_pairs, self.progress)

    def conclude(
        self,
        growth: Growth,
        examples: Callable[[Block], ScoreRows],
        *,
        prepare: Callable[[Block], Block] | None = None,
        shifts: Sequence[float] = (),
    ) -> list[AdditiveScore]:
        """The scores, with their coefficients fitted to all the rows.

        Each block is `prepare`d once, where memory allows. A sample that is not like the table
        leaves its intercepts out by `shifts`.
        """
        mode, blocks = growth.mode, self.everything
        if blocks is None:
            growth.finish()
            return self.scores(mode)
        blocks = blocks.derive(prepare).cached() if prepare else blocks
        count = blocks.reduce(lambda block: float(block.weight.sum()))
        # A sample that keeps all of a rare class already has most of the information.
        more = max(count / mode.rows * np.exp(-np.ptp([0, *shifts])), 1.0)
        growth.finish(more)
        self.progress.erase()
        for draft, shift in zip(mode.drafts, shifts):
            draft.coef[0] += shift
        bases = [draft.library.basis(draft.factors) for draft in mode.drafts]
        loss, information = growth.held.score_loss, mode.sums.information.sum() * more
        mode.passes = StreamedRows(blocks, examples, loss, mode.pooling, bases, information)
        mode.rows = count
        # A thinned Hessian misses rare cells, whose effects would then seem beyond doubt.
        mode.settle(most_growth=5.0)
        return self.scores(mode)

    def scores(self, mode: JointMode) -> list[AdditiveScore]:
        shares = self.catalogue.shares
        return [AdditiveScore.of(self.features, shares, mode, k) for k in range(len(mode.drafts))]

    def measured(self, score: AdditiveScore, weight: Array | None = None) -> AdditiveScore:
        """With the mean and the sd of each column's share, over rows of this `weight`."""
        weight = self.sample.weight if weight is None else weight
        some = slice(None, None, -(-len(weight) // _MEASURED_ROWS))
        shares, w = Attribution.of(score).shares(self.catalogue.rows.take(some)), weight[some]
        means = shares @ w / w.sum()
        sds = np.sqrt((shares - means[:, None]) ** 2 @ w / w.sum())
        return replace(score, share_means=means, share_sds=sds)


def left_out(growth: Growth, score: AdditiveScore) -> LeftOut:
    """Of the sample's rows, by one Newton step from the fit. For a normal it is exact."""
    held, mode = growth.held, growth.mode
    eta, (_, first, second) = held.scored(mode.parts)
    variance = np.hstack(held.each(lambda own: score.variance(own.rows.located, own.designs[0])))
    # A row that stands for several leaves out only one of them.
    each = np.maximum(growth.repeats, 1) * mode.dispersion
    independence = np.maximum(1 - variance * second[0] / each, 0.02)
    variance /= independence
    return LeftOut(eta[0] + variance * first[0] / each, variance, independence)
