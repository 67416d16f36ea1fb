"""The search for a model's terms: offer what the residuals suggest, refit, and drop what fails."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.auto.catalogue import Catalogue
from likelier.auto.draft import Offer
from likelier.auto.joint_mode import JointMode
from likelier.auto.passes import HeldRows
from likelier.auto.rules import Residuals
from likelier.auto.scout import Scout
from likelier.auto.term_variances import TermKind
from likelier.engine.progress import Progress

MOST_COLUMNS = 1_200
"""Of one score. The time grows with its square."""
_ALL_COLUMNS, _FEWEST_COLUMNS = 3_000, 150
"""Of several scores together, and the least that each may then have."""
_MOST_CROSSED = 400
"""New columns in a round that seeks interactions."""
_LEAST_EDF = 0.1
"""Of a column, on a thousand rows."""
_MOST_ROUNDS = 5
_WORTH_A_ROUND = 0.002
"""The gain in log likelihood a row, below which the search ends."""


def most_columns(scores: int) -> int:
    """Of each."""
    return min(MOST_COLUMNS, max(_ALL_COLUMNS // scores, _FEWEST_COLUMNS))


class Growth:
    def __init__(
        self,
        catalogue: Catalogue,
        held: HeldRows,
        mode: JointMode,
        repeats: Array,
        most_pairs: float,
        progress: Progress,
    ) -> None:
        """`repeats` are the observations that each row stands for."""
        self.mode, self.repeats, self._progress = mode, repeats, progress
        self._scouts = [Scout(catalogue, draft, most_pairs) for draft in mode.drafts]
        self._most = most_columns(len(mode.drafts))
        self.use(held)

    def use(self, held: HeldRows) -> None:
        """Go on with the same design, under another loss or other weights."""
        self.held = self.mode.passes = held
        self.mode.evaluate()

    @property
    def _least(self) -> float:
        """The degrees of freedom that a column must have. More rows can spare more."""
        return float(np.clip(_LEAST_EDF * (self.mode.rows / 1000) ** 0.4, 0.02, 0.4))

    def round(self, *, crossed: bool, rules: bool = True) -> None:
        """With `crossed`, it seeks interactions too."""
        mode, origins, least = self.mode, [], self._least
        _, first, second = self.held.scored(mode.parts)[1]
        for scout, r, w in zip(self._scouts, -first / mode.dispersion, second / mode.dispersion):
            kept = scout.draft.standing_offers(w.sum(), least)
            rows = Residuals(r, w, self.repeats)
            new = scout.offers(rows, least, crossed=crossed, rules=rules)
            if crossed:
                room = min(max(self._most - sum(len(o.places) for o in kept), 100), _MOST_CROSSED)
                used = np.cumsum([len(offer.places) for offer in new])
                new = [o for o, count in zip(new, used) if count <= room or len(o.places) == 1]
            # The last to be revised keeps what it shares with others: the best, and the simplest.
            last = {TermKind.LINE: 1, TermKind.PRODUCT: 1, TermKind.RULE: 2}
            new.reverse()
            new.sort(key=lambda offer: last.get(offer.term.kind, 0))
            origins.append(scout.draft.accept(_within_budget(kept + new, self._most)))
        self._refit(origins)

    def _refit(self, origins: list[Index]) -> None:
        mode = self.mode
        self.held.redesign(mode.drafts, origins)
        mode.settle()
        self._progress.passes += 1
        terms = sum(len(draft.parts) for draft in mode.drafts)
        self._progress.show(
            f"Choosing terms: round {self._progress.passes}, with {terms:,} in hand"
        )

    def grow(
        self, most_rounds: int = _MOST_ROUNDS, *, crossed: bool = True, rules: bool = True
    ) -> None:
        for _ in range(most_rounds):
            before = self.mode.expected_loss
            self.round(crossed=crossed, rules=rules)
            if before - self.mode.expected_loss < max(2.0, _WORTH_A_ROUND * self.mode.rows):
                break

    def finish(self, more_rows: float = 1.0) -> None:
        """Drop what has failed, and give the rest the detail that `more_rows` times could see."""
        mode, origins = self.mode, []
        for draft, information in zip(mode.drafts, mode.information):
            offers = draft.standing_offers(information * more_rows, self._least)
            origins.append(draft.accept(_within_budget(offers, self._most)))
        self._refit(origins)


def _within_budget(offers: list[Offer], most: int) -> list[Offer]:
    """Without the columns that the rows say least about, if there are too many."""
    worth = np.concatenate([np.zeros(0), *(each.shrinkage for each in offers)])
    if len(worth) <= most:
        return offers
    least = np.sort(worth)[-most - 1]
    cut = [Offer(term, at[own > least], own[own > least]) for term, at, own in offers]
    return [each for each in cut if len(each.places)]
