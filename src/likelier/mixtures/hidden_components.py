"""What every mixture shares: the count of its components, their choice, and the fit's record."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from likelier.arrays import Array, Index
from likelier.data.training import Note, Training
from likelier.engine.source import Source
from likelier.errors import DataError, DataWarning, counted
from likelier.estimator.estimator import Estimator
from likelier.estimator.parameters import (
    is_count,
    require_choice,
    require_count,
    require_stopping_rule,
    seed_from,
)
from likelier.estimator.summary import Grid
from likelier.groups import em
from likelier.groups.argument_types import Counts, Criterion, Starts
from likelier.groups.products import frame_of
from likelier.inputs import Seed
from likelier.mixtures.search import Mixing, Search
from likelier.mixtures.selection import ALWAYS_TRIED, MOST_TRIED, Candidate, Selection

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_COMPONENTS = 2_000
_FALL = 1e6
"""A fall of this many times the log-likelihood's rounding shows a nearly singular component."""


def counts_asked(asked: Counts) -> list[int] | None:
    """Rising, or `None` for "auto"."""
    if isinstance(asked, str) and asked == "auto":
        return None
    several = isinstance(asked, range | list | tuple)
    counts = cast(Sequence[int], asked)[: MAX_COMPONENTS + 1] if several else [cast(int, asked)]
    if not (counts and all(map(is_count, counts)) and max(counts) <= MAX_COMPONENTS):
        raise ValueError(
            f"n_components must be 'auto', a count from 1 to {MAX_COMPONENTS:,}, or a range of "
            f"those, not {asked!r}."
        )
    return sorted({int(k) for k in counts})


class HiddenComponents(Estimator):
    n_components: Counts
    criterion: Criterion
    n_init: Starts
    tol: float
    max_iter: int
    random_state: Seed

    def _counts(self, least: int = 1) -> list[int]:
        """Those to try, rising. Every other setting that the search uses is checked too."""
        require_choice("criterion", self.criterion, ("bic", "icl"))
        require_stopping_rule(self.tol, self.max_iter)
        require_count("n_init", self.n_init, or_auto=True)
        counts = counts_asked(self.n_components) or range(1, max(least + 2, ALWAYS_TRIED) + 1)
        if max(counts) < least:
            raise DataError(
                f"The labels name {least:,} groups. Ask for that many components or more."
            )
        return [k for k in counts if k >= least]

    def _selection_for(self, training: Training, rows: Source[Any]) -> Selection:
        search = Search(rows, training.n_rows, training.weight, seed_from(self.random_state))
        stop = em.Stopping.for_table(training.n_rows, self.max_iter, self.tol)
        return Selection(
            search, self.criterion, stop, None if self.n_init == "auto" else self.n_init
        )

    def _choose(
        self,
        selection: Selection,
        models: Sequence[Mixing[Any]],
        counts: list[int],
        least: int,
        remedy: str,
        with_priors: Sequence[Mixing[Any]] = (),
        plenty: bool = True,
    ) -> tuple[Candidate, list[Note]]:
        """`remedy` is what to try where components collapse.

        If no fit of several components is sound, the models `with_priors` stand in. Unless rows are
        `plenty`, that would only fit noise, and so is done only for a count that has no fit at all.
        """
        distinct, whole = selection.search.distinct_rows(models[0], max(counts))
        if whole and distinct < counts[0]:
            raise DataError(
                f"The table has {counted(distinct, 'distinct row')}, which cannot make "
                f"{counts[0]:,} components. Ask for fewer."
            )
        possible = [k for k in counts if k <= distinct] or [max(distinct, least)]
        chosen = selection.choose(models, possible, self.n_components == "auto")
        tried, several = selection.candidates, [k for k in possible if k > 1]
        failed = not any(candidate.sound for candidate in tried if candidate.k > 1)
        if failed and several and with_priors and (plenty or not (chosen.run or 1 in possible)):
            tried[:] = [candidate for candidate in tried if candidate.k == 1]
            chosen = selection.choose(with_priors, several, False)
        if chosen.run is None and selection.widen():
            chosen = selection.choose(models, possible, self.n_components == "auto")
        if chosen.run is None:
            raise DataError(
                f"With {counted(possible[0], 'component')}, one empties or collapses from every "
                f"start: over {counted(distinct, 'distinct row')}, it has no spread in some "
                "direction. Look for too few rows, wild values, or columns that repeat others"
                f"{', or ask for fewer components' * (possible[0] > least)}. {remedy}"
            )
        notes = []
        if chosen.model in with_priors:
            text = (
                "From every start, some component collapsed onto a few rows or a repeated value, "
                f"such as zero. So a weak prior holds each one's spread. {remedy}"
            )
            notes.append(Note(text, DataWarning))
        elif lost := sum(not candidate.sound for candidate in tried if candidate is not chosen):
            text = f"{lost:,} of {len(tried):,} fits collapsed or had a spurious component."
            notes.append(Note(f"{text} They took no part in the choice."))
        if not chosen.sound:
            text = (
                "A component rests on so few rows or values that it may be spurious. Ask for fewer."
            )
            notes.append(Note(text, DataWarning))
        if self.n_components == "auto" and chosen.k == MOST_TRIED:
            text = f"The search ended at {MOST_TRIED} components. Give a range to try more."
            notes.append(Note(text, DataWarning))
        return chosen, notes

    def _record(self, selection: Selection, chosen: Candidate) -> list[Note]:
        run = chosen.run
        assert run is not None
        self._forget_fit()
        self.n_components_, self.n_parameters_ = chosen.k, chosen.model.n_parameters(chosen.k)
        self.log_likelihood_, self.bic_ = chosen.log_likelihood, selection.bic(chosen)
        self.converged_ = run.status.settled
        self.n_iter_ = len(run.objectives) - 1
        self._selection, self._history = selection.table(chosen), run.history
        if run.first_fall(_FALL):
            self.converged_ = False
            text = (
                "Rounding lowered the log-likelihood, so a component is close to collapse. Add "
                "rows, or ask for fewer components."
            )
            return [Note(text, ConvergenceWarning)]
        if run.status is em.EMStatus.CONVERGED or not self.tol:
            return []
        return [Note(run.ending, None if self.converged_ else ConvergenceWarning)]

    @property
    def selection_(self) -> "DataFrame":
        """What was tried, as a pandas frame."""
        self._require_fit()
        return frame_of(self._selection)

    @property
    def history_(self) -> "DataFrame":
        """A pandas frame, with a row for the start and one for each step of the last run.

        `bound` is Jensen's, after that step's M step. The E step then lifts it to `objective`.
        """
        self._require_fit()
        return frame_of(self._history)

    def _criterion_of(self, log_likelihood: float, weight: float, bic: bool = True) -> float:
        return self.n_parameters_ * (math.log(weight) if bic else 2) - 2 * log_likelihood

    def _facts(self) -> dict[str, Any]:
        return {
            "rows": self.n_rows_,
            "components": self.n_components_,
            "log_likelihood": self.log_likelihood_,
            "BIC": self.bic_,
        }

    def _selection_grids(self) -> list[Grid]:
        """The best ten, in the order tried."""
        scores = np.array(self._selection[self.criterion])
        rows = np.sort(scores.argsort()[:10])
        columns = {name: [values[at] for at in rows] for name, values in self._selection.items()}
        for name, blank in (
            ("icl", np.isnan(columns["icl"]).all()),
            ("covariance_type", columns["covariance_type"][0] == "-"),
        ):
            if blank:
                del columns[name]
        return [Grid(columns, caption="selection")] if len(rows) > 1 else []


def by_name(names: list[str], values: Array) -> Index:
    """The order of components by their values, the term that is first by name deciding first.

    So no unit changes it, nor any order of the rows or of named columns.
    """
    first = sorted(range(len(names)), key=names.__getitem__)[:16]
    return np.lexsort(values[:, first].T[::-1])
