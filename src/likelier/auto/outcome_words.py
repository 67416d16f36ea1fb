"""An automatic regression's outcome, in plain words."""

import numpy as np

from likelier.auto.forecast import Beliefs
from likelier.auto.rates import Rates
from likelier.auto.warped_amounts import WarpedAmounts
from likelier.errors import listing
from likelier.estimator.summary import shown
from likelier.outcomes.count import NegativeBinomialOutcome

_SCALES = {1.0: "amounts", 0.5: "amounts on a square-root scale", 0.0: "amounts on a log scale"}
_HEAVY, _SKEWED, _UNEVEN = 1.2, 1.3, 1.3
"""Ratios from which tails, skew and a changing spread are worth a sentence."""


def outcome_name(model: WarpedAmounts | Rates) -> str:
    if isinstance(model, WarpedAmounts):
        return _SCALES[model.warp.power] + ", with many zeros" * bool(model.zeros)
    return "counts" if isinstance(model.outcome, NegativeBinomialOutcome) else "totals of amounts"


def score_unit(model: WarpedAmounts | Rates, name: str) -> float:
    """What a rise of 1 in one of the scores adds to the mean of a middling row."""
    middle = dict.fromkeys(Beliefs._fields[:-1], np.zeros(2))
    middle |= {own: np.full(2, score.middle) for own, score in model.scores.items()}
    middle[name] = middle[name] + [-0.1, 0.1]
    return float(np.diff(model.distribution(Beliefs(**middle)).mean())[0] / 0.2)


def outcome_remarks(
    model: WarpedAmounts | Rates, target: str, spreaders: dict[str, float]
) -> list[str]:
    """`spreaders` has the sd of each column's share of the log spread."""
    if isinstance(model, Rates):
        if not isinstance(model.outcome, NegativeBinomialOutcome):
            return [
                f"{target} is taken for a sum of separate amounts (Tweedie), and effects multiply."
            ]
        more = np.exp(model.location.middle) > model.outcome.theta / 8
        family = (
            "more than chance alone would (negative binomial)" if more else "by chance (Poisson)"
        )
        return [f"{target} is taken for a count, on which effects multiply. It varies {family}."]
    found = [
        {
            1.0: f"Effects add up on {target} as it stands.",
            0.5: f"Effects add up on the square root of {target}, which predicted it best.",
            0.0: f"Effects multiply {target}: its log predicted it best.",
        }[model.warp.power]
    ]
    if model.zeros:
        found.append("Zeros are common, so one model gives their chance, and another the rest.")
    if model.extremes:
        share = shown(100 * sum(model.errors.extremes), 2)
        found.append(
            f"About {share} % of rows lie very far off. A further model gives that chance."
        )
    low, below, middle, above, high = model.errors.error_at(np.array([-2.3, -0.7, 0, 0.7, 2.3]))
    if (high - low) / (above - below) > _HEAVY * 2.3 / 0.7:
        found.append(
            "Large errors are commoner than a bell curve has them, and intervals allow for that."
        )
    if not 1 / _SKEWED < (lean := (high - middle) / (middle - low)) < _SKEWED:
        found.append(
            f"Errors reach further {'up' if lean > 1 else 'down'}wards, and so do intervals."
        )
    if (ratio := np.exp(np.ptp(model.spread.limits))) > _UNEVEN:
        chief = sorted((n for n in spreaders if spreaders[n] > 0.05), key=lambda n: -spreaders[n])
        cause = listing(chief[:3]) if chief else "the size of the prediction"
        found.append(
            f"Some rows stray {shown(ratio, 2)} times as far as others, chiefly by {cause}."
        )
    ends = (("below", model.warp.floor), ("above", model.warp.ceiling))
    if limits := [
        f"{side} {shown(end)}"
        for side, end in ends
        if np.isfinite(end) and not (model.zeros and side == "below")
    ]:
        found.append(f"As in the training rows, {target} is never put {' or '.join(limits)}.")
    return found
