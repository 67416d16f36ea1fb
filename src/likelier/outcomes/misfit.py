"""Signs in a sample of the residuals that a family plainly fails, each with its remedy.

A sign must be both too large for chance, and large enough to spoil an interval.
"""

import math

import numpy as np
from scipy import special

from likelier.arrays import Array
from likelier.outcomes.target import ScoredRows

_BY_CHANCE, _SDS = 1e-4, 4.5
_NOTABLE_DISPERSION = 1.2
"""It widens errors by a tenth."""
_NOTABLE_SPREAD = 1.35
"""Between the rows' two halves. A 90 % interval then covers about 85 % of the wider half."""
_NOTABLE_TAILS = 0.94
"""Residuals' mean size over their rms, relative to the normal's. Student's is this at 6 df."""
_NOTABLE_ZEROS = 0.03
"""As a share of the rows."""
_FEWEST_IN_A_HALF = 10
_ROUNDING = 1e-9


def of_spread(sample: ScoredRows, squares: Array, spent: float, for_tails: str) -> list[str]:
    """From squared residuals which, at the same precision, should all be alike and normal."""
    w, eta = sample.weight, sample.scores[:, 0]
    if "fit_weight" in sample.roles:
        squares = squares * (sample.fit_weight / w)
    n, total = float(w.sum()), float(w @ squares)
    if not (total > 0 and spent < 0.5 and n >= 2 * _FEWEST_IN_A_HALF):
        return []
    sizes, upper = np.sqrt(np.abs(squares)), w * (eta > w @ eta / n)
    above, size, size_above = float(upper.sum()), float(w @ sizes), float(upper @ sizes)
    found, scatter = [], total / n - (size / n) ** 2
    if min(above, n - above) >= _FEWEST_IN_A_HALF and 0 < size_above < size:
        high, low = size_above / above, (size - size_above) / (n - above)
        ratio, error = max(high / low, low / high), scatter * n / (above * (n - above))
        if ratio * (1 - spent) > _NOTABLE_SPREAD and (high - low) ** 2 > _SDS**2 * error:
            found.append(
                f"The spread {'grows' if high > low else 'shrinks'} with the score: residuals are "
                f"{ratio:.2g} times as large in one half of the rows as in the other, where "
                "intervals are too narrow. Give a GLM dispersion=, a formula of the columns that "
                'the spread depends on, or choose another family, such as "gamma" or "lognormal".'
            )
    # Geary's ratio, whose sd in a normal sample is 0.27 of itself over root n.
    lightness = size / math.sqrt(n * total * (1 - spent) * 2 / math.pi)
    if not found and lightness < min(_NOTABLE_TAILS, 1 - _SDS * 0.27 / math.sqrt(n)):
        found.append(
            "The residuals have heavy tails: far outcomes come more often than the family allows, "
            f"so intervals at high levels are too narrow. {for_tails}."
        )
    return found if found and not _is_exact(sample, squares) else []


def _is_exact(sample: ScoredRows, squares: Array) -> bool:
    """Whether the residuals are only rounding, on the scale of the scores."""
    return bool(np.sqrt(squares.max()) <= _ROUNDING * np.abs(sample.scores[:, 0]).max())


def of_dispersion(
    sample: ScoredRows, squares: Array, kurtosis: Array, spent: float, remedy: str
) -> list[str]:
    """From squared Pearson residuals, and the excess kurtosis that the family gives each."""
    w = sample.weight
    df, pearson = float(w.sum()) * (1 - spent), float(w @ squares)
    # Rare events make the statistic far more variable than a chi-square of as many rows.
    scale = max(float(w @ (2 + kurtosis) / (2 * w.sum())), 1)
    if not pearson > _NOTABLE_DISPERSION * df > 0:
        return []
    if not special.chdtrc(df / scale, pearson / scale) < _BY_CHANCE:
        return []
    return [
        f"The fit is overdispersed: Pearson's chi-square is {pearson / df:.3g} times its degrees "
        f"of freedom, so standard errors and intervals are too narrow. {remedy}."
    ]


def of_zeros(sample: ScoredRows, chances: Array) -> list[str]:
    """From each row's chance of a zero."""
    w = sample.weight
    n, seen, expected = float(w.sum()), float(w @ (sample.target == 0)), float(w @ chances)
    # The 1 allows for the skew of a count of rare zeros.
    sd = math.sqrt(float(w @ (chances * (1 - chances))) + 1)
    if not seen - expected > max(_SDS * sd, _NOTABLE_ZEROS * n):
        return []
    return [
        f"There are too many zeros: {100 * seen / n:.0f} % of the rows, where the fit expects "
        f'{100 * expected / n:.0f} %, so intervals are too narrow. Add zeros="~ 1".'
    ]
