"""The soft-margin support vector machine, to a proven duality gap.

The objective is |w|² / 2 + C Σ max(0, 1 - margin). Any duals between 0 and C, with equal totals
in the two classes, give the lower bound Σ duals - |Σ duals × y × x|² / 2.
"""

from functools import partial

import numpy as np

from likelier.arrays import Array, Index
from likelier.errors import DataError
from likelier.kernels.hinge_terms import hinge_terms
from likelier.kernels.online import Duals, UpdateRule, dual_ascent
from likelier.margins.margin_losses import Minimiser, Plane
from likelier.margins.planes import row_parts, signs_of
from likelier.optimize.curvature import MOST_DENSE
from likelier.optimize.triangles import damped_cholesky, solve_with
from likelier.terms.design import Design

NARROW = 500
"""Up to this many columns Newton's method is the faster, however ill-conditioned they are."""
# The default duality gaps. Coordinate ascent converges only linearly, so a wide design's is looser.
_NARROW_GAP, _WIDE_GAP = 1e-8, 1e-5
# Rounding hides a smaller gap or step length, rise in the loss, and width of smoothing.
_RESOLUTION, _LOSS_ROUNDING, _LEAST_WIDTH = 1e-12, 1e-14, 1e-17
# Armijo's rule: the share of the predicted gain that a step must make, and what shortens it if not.
_ARMIJO, _BACKTRACK = 1e-4, 0.4
# The steps that are replayed to recover the duals, and the factor that narrows the smoothing.
_REPLAYED, _NARROWING = 4, 0.1
# Measuring the gap costs a pass, so it is done once in this many sweeps.
_SWEEPS_A_ROUND = 8


def fit_hinge(minimiser: Minimiser, positive: int, tol: float | None, max_iter: int) -> Plane:
    """`tol` is the gap, as a share of the objective. By default it is looser for a wide design."""
    if len(minimiser.columns) <= NARROW:
        return _newton(minimiser, positive, _NARROW_GAP if tol is None else tol, max_iter)
    tol = _WIDE_GAP if tol is None else tol
    if minimiser.planes.designs.in_memory:
        sweeps = max_iter if minimiser.wide else min(max_iter, 200)
        found = _ascend(minimiser, positive, tol, -(-sweeps // _SWEEPS_A_ROUND))
        if found.converged or minimiser.wide:
            return found
    if minimiser.wide:
        raise DataError(
            f"Past {MOST_DENSE:,} terms, the hinge loss needs the table in memory. Load it, group "
            "rare levels, or use lk.LogisticRegression or lk.Perceptron."
        )
    return _newton(minimiser, positive, tol, max_iter)


def _lower_bound(rates: Array, dual_sums: Array) -> float:
    """From each class's sum of duals × [1, x]. The larger total is scaled down to the smaller."""
    up, down = dual_sums
    if rates[0] and up[0] != down[0]:
        up, down = (
            (up * (down[0] / up[0]), down) if up[0] > down[0] else (up, down * (up[0] / down[0]))
        )
    return float(up[0] + down[0] - rates[1:] @ (up - down)[1:] ** 2 / 2)


def _hinge_sums(positive: int, replay: Array, widths: Array, design: Design) -> tuple[Array, ...]:
    """The totals, the gradient, each class's dual sums and the Hessian, not yet multiplied by C."""
    rows = np.empty((4, len(design)))
    scores = design.scores(replay)
    totals = hinge_terms(scores, widths, design.class_codes, positive, design.weight, rows)
    sums = design.project(rows)
    return np.array(totals), sums[0], sums[2:], design.grams(rows[1:2])[0]


def _newton(minimiser: Minimiser, positive: int, tol: float, max_iter: int) -> Plane:
    """Newton's method on a smoothed hinge. The smoothing narrows once it dominates the gap."""
    planes, C, columns = minimiser.planes, minimiser.C, minimiser.columns
    ridge = np.zeros(len(planes.rates))
    ridge[columns] = minimiser.ridge
    square, precision = np.ix_(columns, columns), np.diag(minimiser.ridge)
    best = point = trial = np.zeros(len(ridge))
    replay: list[Array] = []
    widths: list[float] = []
    history: list[float] = []
    width, length, current, decrement, upper, lower = 1.0, 1.0, np.inf, 0.0, np.inf, 0.0
    while len(history) <= max_iter and length > _RESOLUTION:
        summarize = partial(
            _hinge_sums, positive, np.array([*replay, trial]), np.array([*widths, width])
        )
        totals, gradient, dual_sums, hessian = planes.designs.reduce(summarize)
        penalty, (before, now, hinge, smoothing) = ridge @ trial**2 / 2, (C * totals).tolist()
        if penalty + hinge < upper:
            best, upper = trial, float(penalty + hinge)
        lower = max(lower, _lower_bound(planes.rates, C * dual_sums))
        history.append(upper)
        if upper - lower <= tol * upper or width < _LEAST_WIDTH:
            break
        if not penalty + before <= current * (1 + _LOSS_ROUNDING) - _ARMIJO * length * decrement:
            length, width = _BACKTRACK * length, widths[-1]
            trial = point + length * replay[-1]
            continue
        point, current, step = trial, penalty + now, np.zeros(len(ridge))
        slope = (C * gradient + ridge * point)[columns]
        step[columns] = -solve_with(damped_cholesky(C * hessian[square] + precision), slope)
        decrement, trial, length = -float(slope @ step[columns]), point + step, 1.0
        replay, widths = [*replay, point, step], [*widths, width]
        # A shorter replay changes the duals, which spoils the next bound; so it is cut in batches.
        if len(widths) == 2 * _REPLAYED:
            replay, widths = replay[2 * _REPLAYED :], widths[_REPLAYED:]
        width *= _NARROWING if decrement < smoothing else 1
    return _with_gap(best, history, lower, tol)


def _with_gap(coef: Array, history: list[float], lower: float, tol: float) -> Plane:
    gap = max(1 - lower / history[-1], 0.0)
    return Plane(coef, history, gap <= max(tol, _RESOLUTION), gap)


def _duals_of(design: Design, positive: int, C: float, rule: UpdateRule) -> Duals:
    split, mean_dot = 1 + len(design.centre), np.zeros(len(design))
    norms = (design.dense - design.centre) ** 2 @ rule.rates[1:split]
    if design.sparse is not None:
        mean_dot = design.sparse @ rule.scaled_mean[0, split:]
        norms += design.sparse.power(2) @ rule.rates[split:] - 2 * mean_dot + rule.mean_norm
    signs, norms = signs_of(design, positive), np.maximum(norms, 1e-300)
    return Duals(np.zeros(len(design)), C * design.weight, signs, norms, mean_dot)


def _ascend(minimiser: Minimiser, positive: int, tol: float, rounds: int) -> Plane:
    """Coordinate ascent on the duals, each round of which ends by measuring the gap.

    The intercept is the multiplier of the duals' constraint, by the augmented Lagrangian method.
    """
    planes, rng = minimiser.planes, np.random.default_rng(0)
    designs, rule = planes.designs, planes.rule
    held = dict(designs.map(lambda d: (d.rows[0], _duals_of(d, positive, minimiser.C, rule))))
    typical = float(np.concatenate([duals.norms for duals in held.values()]).mean())
    rho, free = 0.0, designs.n_rows
    weights, bias, slack = np.zeros((1, len(rule.rates) + 1)), 0.0, np.inf
    best, history, lower = weights[0, :-1].copy(), [minimiser.C * planes.weight], 0.0
    active: dict[int, Index] = {}

    def sweep(worst: float, design: Design) -> float:
        first, seed, now = design.rows[0], int(rng.integers(2**62)), rule._replace(threshold=slack)
        left, largest = dual_ascent(
            *row_parts(design), held[first], now, weights, bias, rho, active[first], seed
        )
        active[first] = active[first][:left]
        return max(worst, largest)

    def measure(coef: Array, design: Design) -> tuple[float, Array]:
        values, _, signs = held[design.rows[0]][:3]
        loss = float(np.maximum(1 - signs * design.scores(coef), 0) @ design.weight)
        return loss, design.project(np.array([values * (signs > 0), values * (signs < 0)]))

    while len(history) <= rounds and history[-1] - lower > tol * history[-1]:
        active.update({first: np.arange(len(duals.values)) for first, duals in held.items()})
        # This rho balances the classes' duals in a sweep. A larger one would shorten every step.
        visits, rho = 0, planes.rates[0] * 3 * typical / max(free, 10)
        while visits < _SWEEPS_A_ROUND * designs.n_rows:
            slack = designs.fold(sweep, 0.0, rng.permutation(designs.n_blocks))
            visits += max(sum(map(len, active.values())), designs.n_rows // 10 + 1)
            bias += rho * weights[0, 0]
        free = sum(int(((d.values > 0) & (d.values < d.caps)).sum()) for d in held.values())
        coef = rule.to_coef(weights[0])
        coef[0] += bias - weights[0, 0]
        loss, dual_sums = designs.reduce(partial(measure, coef))
        objective = float(minimiser.ridge @ coef[minimiser.columns] ** 2 / 2 + minimiser.C * loss)
        best = coef if objective <= history[-1] else best
        history.append(min(objective, history[-1]))
        lower = max(lower, _lower_bound(rule.rates, dual_sums))
    return _with_gap(best, history, lower, tol)
