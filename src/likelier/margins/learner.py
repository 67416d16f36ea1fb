"""The perceptron: online, averaged, pocket and batch."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.cells import read_only
from likelier.data.shuffle import fold_mixed
from likelier.engine.pool import interruptible_slices
from likelier.engine.source import Source
from likelier.kernels.online import PerceptronState, perceptron_passes
from likelier.kernels.simd import CACHE_LINE
from likelier.margins.overlap import classes_overlap
from likelier.margins.planes import Planes, errors, margin_stats, row_parts, signs_of
from likelier.terms.design import Design

Method = Literal["averaged", "online", "pocket", "batch"]
# Scoring a snapshot reads every row, so on a large table the pocket scores only this many.
_SNAPSHOTS_A_PASS = 32
# The averaged weights change little once this many rows have been seen.
_VISITS_TO_SETTLE = 4_000
# A margin below this share of the largest score may be rounding error.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """All that a further batch needs. `coefs` is (current, lagged, pocket) × outputs × columns."""

    coefs: Array
    time: float

    @property
    def average(self) -> Array:
        return self.coefs[0] - self.coefs[1] / self.time


def scores_every_update(planes: Planes) -> bool:
    """Whether the pocket can afford to score each update, at a cost quadratic in the rows."""
    rows = planes.designs.n_rows
    return rows <= 2048 and rows**2 * planes.terms.width * planes.outputs <= 2**27


def usual_passes(planes: Planes, method: Method) -> int:
    """1,000 up to 2,000 rows, and 10 from 20,000, where a pass makes many more updates."""
    work = planes.designs.n_rows**2 * max(planes.terms.n_dense / 50, 1) / 4e9
    if method == "pocket" and scores_every_update(planes):
        work = planes.designs.n_rows**2 * (planes.terms.width + 10) * planes.outputs / 2e9
    return 1000 if method == "batch" else int(np.clip(1 / work, 10, 1000))


class Learner:
    """Passes over the rows, from where earlier batches left off. `rng` shuffles, if it is given."""

    def __init__(
        self,
        planes: Planes,
        blocks: Source[Block],
        method: Method,
        start: Checkpoint,
        rng: np.random.Generator | None,
    ) -> None:
        self.mistakes: list[float] = []
        self.inseparable = False
        self._planes, self._blocks, self._method, self._rng = planes, blocks, method, rng
        self._rule, self._designs = planes.rule, planes.designs
        if self._rule.mean_norm:
            self._blocks = blocks.derive(partial(_with_mean_dots, planes)).cached()
            self._designs = self._blocks.derive(planes.terms.design).cached()
        self._exhaustive = method == "pocket" and scores_every_update(planes)
        weights, lagged = map(_aligned, self._from_coef(start.coefs[:2]))
        averages, room = method == "averaged" or (method == "pocket" and not self._exhaustive), 0
        if method == "pocket":
            every = int(min(planes.weight, 8192)) + blocks.n_rows
            room = every if self._exhaustive else min(_SNAPSHOTS_A_PASS, 2**22 // weights.size)
        lagged, snapshots = lagged if averages else lagged[:0], np.empty((room, *weights.shape))
        self._state = PerceptronState(weights, lagged, snapshots, np.array([start.time, 0, 0, 1.0]))
        self._pocket = start.coefs[2]

    @property
    def checkpoint(self) -> Checkpoint:
        weights, lagged, _, counters = self._state
        both = self._rule.to_coef(np.array([weights, lagged if len(lagged) else 0 * weights]))
        return Checkpoint(np.array([*both, self._pocket]), float(counters[0]))

    @property
    def clean(self) -> bool:
        return bool(self.mistakes) and not self.mistakes[-1]

    def run_unless_inseparable(self, passes: int) -> Array:
        """As `run`, but the averaged method stops early on proof that no pass can be clean."""
        enough = max(-(-_VISITS_TO_SETTLE // self._planes.designs.n_rows), 10)
        if self._method == "averaged" and 3 * enough < passes:
            coef = self.run(enough)
            self.inseparable = not self.clean and classes_overlap(self._planes, coef)
            if self.clean or self.inseparable:
                return coef
        return self.run(passes)

    def run(self, passes: int) -> Array:
        """The coefficients, after a clean pass or after `passes`."""
        while len(self.mistakes) < passes and not self.clean:
            if self._method == "batch":
                self._batch_pass()
            elif self._method == "pocket":
                self._pocket_pass()
            else:
                self._online_passes(passes - len(self.mistakes))
            if self.clean:
                self._confirm()
        checkpoint = self.checkpoint
        current = checkpoint.coefs[0]
        if self._method != "averaged":
            return self._pocket if self._method == "pocket" and not self.clean else current
        # Further clean passes would only draw the average towards the current weights.
        for share in (1, 0.5, 0.25, 0.1, 0.01):
            blend = current + share * (checkpoint.average - current)
            if not self.clean or margin_stats(self._planes, blend).margin > 0:
                return blend
        return current

    def _confirm(self) -> None:
        """Check a clean pass by predicting, in which a margin of almost zero may change sign."""
        coef = self._rule.to_coef(self._state.weights)
        if wrong := float(self._planes.designs.reduce(partial(errors, coef[None]))[0]):
            size = self._planes.designs.reduce(lambda d: np.abs(d.scores(coef)).max(), max)
            threshold = max(_ROUNDING * size, 10 * self._rule.threshold)
            self._rule = self._rule._replace(threshold=threshold)
            self.mistakes[-1] = wrong

    def _online_passes(self, most: int) -> None:
        """Up to `most` where one block holds every row, and otherwise one."""
        designs, rng = self._designs, self._rng
        # In multiplications: a row has a fixed overhead, and its products vectorise poorly.
        row_work = 10 * (20 + min(self._planes.terms.width, 500) * self._planes.outputs)
        passes = next(interruptible_slices(most, designs.n_rows * row_work)).stop
        counts, parts = np.empty(passes if designs.n_blocks == 1 else 1), []

        classes = None if self._planes.outputs == 1 else self._planes.outputs

        def learn(design: Design) -> None:
            order, seed = (
                (np.arange(len(design)), int(rng.integers(2**62))) if rng else (np.arange(0), 0)
            )
            if rng and len(counts) > 1:
                design = replace(design, dense=np.ascontiguousarray(design.dense))
            dots = read_only(design.roles.get("mean_dots", np.empty(0)))
            rows = *row_parts(design), read_only(design.class_codes), read_only(design.weight)
            done = perceptron_passes(
                *rows, dots, order, self._rule, classes, self._state, seed, counts
            )
            parts.append(counts[:done].copy())

        if rng is None or designs.n_blocks == 1:
            designs.fold(lambda _, design: learn(design), None)
        else:
            terms = self._planes.terms
            fold_mixed(self._blocks, max(terms.n_dense, 16), terms.design, learn, rng)
        self.mistakes += np.sum(parts, axis=0).tolist()

    def _pocket_pass(self) -> None:
        """Score the pass's updates, or on a large table a few of them and their running average."""
        _, lagged, snapshots, counters = self._state
        updates = self.mistakes[-1] if self.mistakes else self._planes.weight / 4
        stride = 1 if self._exhaustive else 1 + updates // max(len(snapshots), 1)
        counters[1:] = stride, 0, stride
        self._online_passes(1)
        checkpoint = self.checkpoint
        last = [checkpoint.coefs[0], checkpoint.average] if len(lagged) else [checkpoint.coefs[0]]
        candidates = np.concatenate(
            [[self._pocket], self._rule.to_coef(snapshots[: int(counters[2])]), last]
        )
        wrong = self._planes.designs.reduce(partial(errors, candidates))
        self._pocket = candidates[wrong.argmin()]

    def _batch_pass(self) -> None:
        weights, counters = self._state.weights, self._state.counters
        updates = partial(_batch_update, self._rule.to_coef(weights), self._rule.threshold)
        missed, total = self._planes.designs.reduce(updates)
        weights[:, :-1] += total * self._rule.rates
        weights[:, -1] += total @ self._rule.scaled_mean[0]
        counters[0] += self._planes.weight
        self.mistakes.append(float(missed))

    def _from_coef(self, coef: Array) -> Array:
        bias = coef[..., 0] + coef @ self._planes.sparse_mean
        weights = coef + bias[..., None] * self._rule.scaled_mean[0]
        weights[..., 0] = bias
        return np.concatenate([weights, (weights @ self._planes.sparse_mean)[..., None]], axis=-1)


def _with_mean_dots(planes: Planes, block: Block) -> Block:
    sparse = planes.terms.design(block).sparse
    assert sparse is not None
    mean_dots = sparse @ planes.rule.scaled_mean[0, 1:]
    return replace(block, roles=block.roles | {"mean_dots": mean_dots})


def _aligned(weights: Array) -> Array:
    """A copy whose slopes start on a cache line, as a split store is slow to read back."""
    room = np.empty(weights.size + 8)
    skip = -(room.ctypes.data + 8) % CACHE_LINE // 8
    room[skip : skip + weights.size] = weights.ravel()
    return room[skip : skip + weights.size].reshape(weights.shape)


def _batch_update(coef: Array, threshold: float, design: Design) -> tuple[float, Array]:
    """The weight of the mistakes, and minus the gradient of the perceptron criterion."""
    scores, y, rows = design.scores(coef), design.class_codes, np.arange(len(design))
    if len(coef) == 1:
        signs = signs_of(design, 1)
        missed = design.weighted(signs * scores[0] <= threshold)
        return missed.sum(), design.project((signs * missed)[None])
    own, scores[y, rows] = scores[y, rows], -np.inf
    rival, updates = scores.argmax(axis=0), np.zeros_like(scores)
    missed = design.weighted(own - scores[rival, rows] <= threshold) * 1.0
    updates[y, rows], updates[rival, rows] = missed, -missed
    return missed.sum(), design.project(updates)
