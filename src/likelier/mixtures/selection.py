"""The choice of a mixture's count of components, and of its model, by BIC or ICL."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np

from likelier.groups import em
from likelier.groups.em import EMStatus
from likelier.mixtures.race import NEGLIGIBLE, Restart
from likelier.mixtures.search import Mixing, Search

ALWAYS_TRIED, MOST_TRIED, PATIENCE = 9, 64, 3
"""An open search tries up to nine components, and then more until three in a row are no better."""

_STATUS = {
    EMStatus.CONVERGED: "converged",
    EMStatus.FLAT: "converged",
    EMStatus.OUT_OF_PASSES: "stopped early",
    EMStatus.ABANDONED: "stopped early",
    EMStatus.COLLAPSED: "collapsed",
}
_FEW_CANDIDATES, _CLOSE = 5, 6
"""More candidates are surveyed, and only those this near the best BIC are then searched. A wider
gap is strong evidence (Kass and Raftery, 1995)."""
_SURVEY_STARTS, _LEADER_STARTS, _LARGE_STARTS, _STARTS = 3, 10, 20, 48
"""For each candidate of a survey, and for its leaders; and else for many rows, or for few."""
_FEW_ROWS = 1500
"""So few rows have many local maxima, and make a start cheap."""
_FEW_STEPS = 100
"""With `tol=0` and a smaller `max_iter`, EM runs from one start."""
_RANKING_TOL = 1e-3
"""The distance from its maximum at which a candidate's criterion is exact enough to rank it."""


@dataclass(frozen=True, eq=False)
class Candidate:
    model: Mixing[Any]
    k: int
    run: em.EMRun[Any] | None = None
    """Over all the rows. `None` if every start collapsed."""
    sound: bool = False
    restart: Restart[Any] | None = None
    """Where the race was over all the rows."""
    others: Iterator[Restart[Any]] | None = None
    entropy: float = math.nan

    @cached_property
    def log_likelihood(self) -> float:
        return (
            self.run.objective + self.model.penalty(self.run.parameters) if self.run else math.nan
        )

    @property
    def status(self) -> str:
        if self.run and not self.sound:
            return "spurious"
        return _STATUS[self.run.status if self.run else EMStatus.COLLAPSED]


class Selection:
    """`candidates` lists what was tried."""

    def __init__(self, search: Search, criterion: str, stop: em.Stopping, starts: int | None):
        self.candidates: list[Candidate] = []
        self.search, self._criterion, self.stop, self._starts = search, criterion, stop, starts

    def widen(self) -> bool:
        """Start afresh with the default search, if the user had limited its starts."""
        limited, self._starts = self._starts is not None, None
        if limited:
            self.candidates.clear()
        return limited

    def bic(self, candidate: Candidate) -> float:
        penalty = candidate.model.n_parameters(candidate.k) * math.log(self.search.weight)
        return penalty - 2 * candidate.log_likelihood

    def _score(self, candidate: Candidate) -> tuple[bool, float]:
        """Lower is better, and one that is not sound never beats one that is."""
        score = self.bic(candidate) + (2 * candidate.entropy if self._criterion == "icl" else 0)
        return not candidate.sound, math.inf if math.isnan(score) else score

    @property
    def best(self) -> Candidate:
        return min(self.candidates, key=self._score)

    def choose(
        self, models: Sequence[Mixing[Any]], counts: Sequence[int], open_ended: bool
    ) -> Candidate:
        """Among these, and any candidates that are listed already."""
        many, search = len(models) * len(counts) + len(self.candidates) > 1, self.search
        # A user who asks for a few plain steps wants to see them all, so no race comes first.
        # Nor does one help a lone start on a table that needs no sample.
        few_steps = not self.stop.tol and self.stop.max_iter < _FEW_STEPS
        pilot = search.pilot(max(models, key=lambda m: m.rows_needed(1)), max(counts))
        lone = pilot.whole and (models[0].has_prior or 1 in (self._starts, counts[0]))
        if not many and (lone or (few_steps and self._starts in (None, 1))):
            start = search.start(models[0], counts[0])
            if found := self.from_starts(models, [start], counts[0]):
                return found
        if len(models) * len(counts) <= (_FEW_CANDIDATES if pilot.whole else 1):
            starts = _STARTS if len(pilot.block) <= _FEW_ROWS else _LARGE_STARTS
            self.candidates += [
                self._searched(m, k, many, starts) for k in counts for m in _distinct(models, k)
            ]
        else:
            self._survey(models, counts)
            for k in range(max(counts) + 1, MOST_TRIED + 1 if open_ended else 0):
                if self.best.k < k - PATIENCE:
                    break
                self._survey(models, [k])
            self._search_leaders()
        self._continue_rivals(many)
        self.candidates.sort(key=lambda candidate: candidate.k)
        return self._winner()

    def _survey(self, models: Sequence[Mixing[Any]], counts: Sequence[int]) -> None:
        starts = min(self._starts or _STARTS, _SURVEY_STARTS)
        for model in models:
            if own := [k for k in counts if model in _distinct(models, k)]:
                rivals = [self.bic(c) for c in self.candidates if c.sound and c.restart]
                fields = self.search.survey(model, own, starts, -min(rivals, default=math.inf) / 2)
                self.candidates += [self._best_of(model, k, f, True) for k, f in zip(own, fields)]

    def _search_leaders(self) -> None:
        """Search fully for the best candidate, and for its rivals if the table is small."""
        leaders = sorted(self.candidates, key=self._score)[: 3 if self.best.restart else 1]
        for old in leaders if self._starts != 1 else ():
            if old.k > 1 and self._score(old)[1] <= self._score(self.best)[1] + _CLOSE:
                self.replace(
                    old,
                    min(
                        self._searched(old.model, old.k, True, _LEADER_STARTS), old, key=self._score
                    ),
                )

    def _winner(self) -> Candidate:
        """The best candidate that does not collapse in its final run."""
        while (leader := self.best).run:
            found = self.replace(leader, self._finished(leader))
            if found.run and (found.sound >= leader.sound or found is self.best):
                return found
        return leader

    def from_starts(
        self, models: Sequence[Mixing[Any]], starts: Sequence[Any], k: int
    ) -> Candidate | None:
        """The best of one run for each model, unless they all collapse."""
        for model, start in zip(models, starts):
            blank = Candidate(model, k)
            self.candidates.append(
                self._with(blank, self._run(model, start, self.stop)) if start else blank
            )
        if self.best.run:
            return self.best
        self.candidates.clear()
        return None

    def replace(self, old: Candidate, new: Candidate) -> Candidate:
        self.candidates[self.candidates.index(old)] = new
        return new

    def _searched(self, model: Mixing[Any], k: int, many: bool, starts: int) -> Candidate:
        found = self.search.peaks(model, k, self._starts or starts, self._starts is None)
        return self._best_of(model, k, found, many)

    def _best_of(
        self, model: Mixing[Any], k: int, field: list[Restart[Any]], many: bool
    ) -> Candidate:
        """The first sound restart, run on all the rows for long enough to be ranked."""
        pilot = self.search.pilot(model, k)
        restarts: Iterator[Restart[Any]]
        restarts = (each for each in field if self.search.is_sound(model, each.latest(), pilot))
        sound = (first := next(restarts, None)) is not None
        restarts = chain([first], restarts) if first else iter(field)
        if pilot.whole:
            if (restart := next(restarts, None)) is None:
                return Candidate(model, k)
            return self._scored(Candidate(model, k, restart.run, sound, restart, restarts), many)
        # Maxima within three standard errors on a sample are ranked on all the rows.
        noise, stop = pilot.unit * model.n_parameters(k) ** 0.5 * 3, em.Stopping(3, _RANKING_TOL)
        while finalists := list(islice(restarts, 1 if many else 2)):
            rivals = [r for r in finalists[1:] if r.status.settled]
            close = [r.run for r in finalists[:1] + rivals if r.score > finalists[0].score - noise]
            if abs(close[0].objective - close[-1].objective) < NEGLIGIBLE * pilot.unit:
                del close[1:]
            if len(close) == 1 and not many:
                return Candidate(model, k, close[0], sound, None, restarts)
            runs = [self._run(model, rough.parameters, stop) for rough in close]
            if runs := [found for found in runs if found.status is not EMStatus.COLLAPSED]:
                best = max(runs, key=lambda c: (model.is_sound(c.parameters), c.objective))
                found = Candidate(model, k, best, model.is_sound(best.parameters), None, restarts)
                return self._scored(found, many)
        return Candidate(model, k)

    def _run(self, model: Mixing[Any], start: Any, stop: em.Stopping) -> em.EMRun[Any]:
        return em.run_em(model, self.search.rows, start, stop)

    def _scored(self, candidate: Candidate, compared: bool = True) -> Candidate:
        """With its entropy, unless that would cost a large table a pass that nothing needs."""
        wanted = self._criterion == "icl" or (compared and candidate.restart is not None)
        if not (candidate.run and wanted):
            return candidate
        summarize = partial(entropy, candidate.model, candidate.run.parameters)
        return replace(candidate, entropy=self.search.rows.reduce(summarize))

    def _continue_rivals(self, many: bool) -> None:
        """Continue, on all the rows, every run from a sample that could still win."""
        for old in sorted(self.candidates, key=self._score) if many else ():
            if old.restart or not old.run or old.run.status.settled:
                continue
            goal = old.run.objective + (self.bic(old) - self._score(self.best)[1]) / 2
            goal = -math.inf if old is self.best else goal
            if not em.is_hopeless(old.run.objectives, goal):
                stop = em.Stopping(200, _RANKING_TOL, max(1e-5 * self.search.n_rows, 0.5), 0, goal)
                found = self._run(old.model, old.run.parameters, stop)
                self.replace(old, self._with(old, found))

    def _with(self, old: Candidate, found: em.EMRun[Any]) -> Candidate:
        if found.status is EMStatus.COLLAPSED:
            return Candidate(old.model, old.k)
        new = replace(old, run=found, sound=self.search.is_sound(old.model, found.parameters))
        return self._scored(new, len(self.candidates) > 1)

    def _finished(self, old: Candidate) -> Candidate:
        """Run to convergence. If it collapses on the way, the next best restarts are tried."""
        assert old.run is not None
        if old.restart:
            new = self._with(old, old.restart.finish(old.model, self.search.rows, self.stop))
        else:
            new = self._with(old, self._run(old.model, old.run.parameters, self.stop))
        for restart in islice(old.others or (), 0 if new.sound else 4):
            other = self._with(old, self._run(old.model, restart.latest(), self.stop))
            if (new := min(new, other, key=self._score)).sound:
                break
        return new

    def table(self, chosen: Candidate) -> dict[str, list[Any]]:
        """A spurious candidate has no criterion, unless it was chosen for want of another."""
        rows = self.candidates
        bics = [self.bic(row) if row.sound or row is chosen else math.nan for row in rows]
        icls = [bic + 2 * row.entropy for bic, row in zip(bics, rows)]
        return {
            "n_components": [row.k for row in rows],
            "covariance_type": [row.model.name for row in rows],
            "log_likelihood": [row.log_likelihood for row in rows],
            "n_parameters": [row.model.n_parameters(row.k) for row in rows],
            "bic": bics,
            "icl": icls,
            "status": [row.status for row in rows],
            "chosen": [row is chosen for row in rows],
        }


def _distinct(models: Sequence[Mixing[Any]], k: int) -> list[Mixing[Any]]:
    """With one component, models that differ in what components share are the same."""
    first = {model.n_parameters(1): model for model in reversed(models)}
    return [model for model in models if k > 1 or model in first.values()]


def entropy(model: Mixing[Any], parameters: Any, block: Any) -> float:
    """The total entropy of the rows' responsibilities."""
    weighted = model.responsibilities(block, parameters)
    return -float(np.vdot(weighted, np.log(np.maximum(weighted / block.weight, 1e-300))))
