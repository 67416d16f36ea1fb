"""Least squares: one pass gives a root of [Z y]'[Z y], and every prior is solved from that."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Mask
from likelier.data.linear.design import Design
from likelier.data.linear.terms import Terms
from likelier.distributions.likelihoods import Curvature
from likelier.kernels.compensated import add_residual_products
from likelier.solvers.linear import rank
from likelier.solvers.linear.estimate import (
    Curved,
    Estimate,
    Findings,
    PriorSettings,
    Request,
    conclude,
)
from likelier.solvers.linear.penalty import Penalised, Penalty
from likelier.solvers.linear.scales import Extremes, Scales
from likelier.solvers.linear.task import (
    TOO_FEW_ROWS,
    Target,
    Task,
    has_too_few_rows,
    refuse_without_prior,
)
from likelier.solvers.newton import Outcome, Quadratic, newton
from likelier.solvers.triangles import cholesky, invert

# Cells up to which QR factors, and a pass in double length, cost little beside a call's overhead.
_CHEAP_QR, _CHEAP_REFINEMENT = 2**20, 2**15


@dataclass(frozen=True, eq=False)
class Reduced:
    """All that least squares needs of the rows seen so far."""

    root: Array
    """Its cross-products are those of the terms, in their order, and then of y - `shift`."""
    shift: float
    target: Target
    extremes: Extremes | None
    """Kept only while there are more terms than rows."""

    def total_squares(self, intercept: bool) -> float:
        ones, y = self.root[:, 0], self.root[:, -1]
        centred = y - ones * (ones @ y / (ones @ ones)) if intercept else y
        return float(centred @ centred)


@dataclass(frozen=True, eq=False)
class _Squares:
    """A surface that needs no pass."""

    columns: Array
    target: Array
    basis: Array | None = None
    outputs = 1
    canonical = True

    @cached_property
    def _gram(self) -> Array:
        return self.columns.T @ self.columns

    def evaluate(self, coef: Array, curvature: Curvature) -> Quadratic:
        miss = self.columns @ coef[0] - self.target
        hessian = None if curvature is Curvature.NONE else self._gram
        return Quadratic(0.5 * float(miss @ miss), (miss @ self.columns)[None], hessian)


class Fit(NamedTuple):
    estimate: Estimate
    findings: Findings
    reduced: Reduced
    intercept: float
    """At zero, and with the digits that subtracting the centre's score would cancel."""


def response(design: Design, shift: float = 0.0) -> Array:
    return design.target - (design.roles.get("offset", 0.0) + shift)


def fit_least_squares(task: Task, request: Request) -> Fit:
    target = task.target
    shift = (target.total - target.offset) / target.weight if task.terms.intercept else 0.0
    reduced, geometry = reduce_rows(task, shift, precise=request.is_flat)
    fit, inflation = _solve(reduced, task.terms, task.candidates, request, geometry)
    # Rounding shows in the coefficients only where columns are alike, or the noise is slight.
    noise = fit.estimate.deviance / (reduced.total_squares(task.terms.intercept) or 1)
    fragile = inflation > 1e3 or (_cells(task) <= _CHEAP_REFINEMENT and noise < 0.01 * inflation)
    if fragile or noise < 1e-5:
        return _refine(task, fit, compensated=fragile)
    return fit


def _cells(task: Task) -> int:
    return task.target.rows * task.terms.width


def reduce_rows(task: Task, shift: float, *, precise: bool) -> tuple[Reduced, rank.Geometry | None]:
    """`precise` asks for a root that can tell nearly collinear terms from collinear ones."""
    terms, target, candidates = task.terms, task.target, task.candidates
    shifted, columns = partial(response, shift=shift), terms.columns[candidates]
    whole = task.designs.reduce(lambda d: d.gram_with(shifted(d), d.fit_weight))
    chosen = np.append(columns, terms.width)
    gram, centre = whole[chosen[:, None], chosen], terms.centre[candidates]
    too_few = has_too_few_rows(target, candidates)

    geometry = None
    if not precise:
        root = _any_root(gram)
    else:
        if not too_few:
            geometry = rank.from_gram(
                gram, centre, partial(rank.residual_norms, task.designs, columns)
            )
        if geometry is None or (_cells(task) <= _CHEAP_QR and geometry.inflation > 1e3):
            geometry, root = None, rank.qr_root(task.designs, columns, target=shifted)
        else:
            root = np.vstack([geometry.root, np.zeros(len(gram))])
            root[-1, -1] = math.sqrt(max(gram[-1, -1] - root[:, -1] @ root[:, -1], 0))
    placed = np.zeros((len(root), len(candidates) + 1))
    placed[:, np.append(candidates, True)] = root
    return Reduced(placed, shift, target, task.extremes if too_few else None), geometry


def solve_reduced(reduced: Reduced, terms: Terms, candidates: Mask, request: Request) -> Fit:
    return _solve(reduced, terms, candidates, request, None)[0]


def _any_root(gram: Array) -> Array:
    if (factor := cholesky(gram)) is not None:
        return factor
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    spread, axes = np.linalg.eigh(gram / np.outer(norms, norms))
    seen = spread > 1e-15 * len(gram)
    return (axes[:, seen] * np.sqrt(spread[seen])).T * norms


def _solve(
    reduced: Reduced,
    terms: Terms,
    candidates: Mask,
    request: Request,
    geometry: rank.Geometry | None,
) -> tuple[Fit, float]:
    root, target = reduced.root, reduced.target
    findings, active, held = Findings(), candidates, np.zeros_like(candidates)
    basis, inflation = None, 1.0

    def scales() -> Scales:
        ones, body = root[:, 0], root[:, :-1]
        return Scales.from_sums(ones @ body, (body**2).sum(axis=0), target.weight, terms.intercept)

    if request.is_flat:
        geometry = geometry or rank.from_root(root[:, :-1][:, candidates], terms.centre[candidates])
        active, held = identify(geometry, terms, target, candidates, request, findings)
        if not held.any():
            basis, inflation = invert(geometry.root[:, geometry.kept]), geometry.inflation
    columns = root[:, :-1][:, active]
    surface = _Squares(columns if basis is None else columns @ basis, root[:, -1], basis)
    total = float(root[:, -1] @ root[:, -1])
    shrunk = np.arange(len(active))[active] > 0
    settings = PriorSettings(request, lambda: scales().unit[active], shrunk, target.repeats)
    penalty = settings.first(math.sqrt(total / target.repeats), 1.0)
    if held.any():
        ridge = scales().weak_ridge(terms, reduced.extremes) * held * (request.dispersion or 1)
        penalty = Penalty(ridge[active], penalty.lasso)

    # Mixed columns are orthonormal, so a product solves them.
    point = np.zeros(len(shrunk)) if basis is None else surface.target @ surface.columns
    for turn in range(request.max_iter + 1):
        objective = Penalised(surface, penalty)
        found = newton(
            objective,
            point,
            tolerance=lambda _: request.tol * total + 1e-300,
            max_iter=request.max_iter,
        )
        point, coef = found.point, objective.coef_of(found.point)
        findings.record(found)
        # The surface is exactly quadratic, so the evidence needs just one revision.
        final = request.prior == "evidence" and turn > 0
        if final or (better := settings.revised(surface, penalty, coef)) is None:
            break
        penalty = better
    else:
        findings.outcome = Outcome.OUT_OF_PASSES
    numbers = root[:, np.argsort(terms.columns)[: 1 + terms.n_dense]]
    findings.gram = numbers.T @ numbers
    deviance = 2 * surface.evaluate(point[None], Curvature.NONE).loss
    noise = request.dispersion or max(max(deviance, 1e-40 * total) / target.repeats, 1e-300)
    curved = Curved.at(surface, penalty, coef, noise, found.last.hessian)
    coef = coef + reduced.shift * ~shrunk
    estimate = conclude(coef, penalty, deviance, curved, active, held)
    intercept = estimate.mode.mean[0, 0] - estimate.mode.mean[0] @ terms.centre
    return Fit(estimate, findings, reduced, float(intercept)), inflation


def identify(
    geometry: rank.Geometry,
    terms: Terms,
    target: Target,
    candidates: Mask,
    request: Request,
    findings: Findings,
) -> tuple[Mask, Mask]:
    """The terms to estimate, and those among them that need a weak prior."""
    active, held = candidates.copy(), np.zeros_like(candidates)
    if not geometry.aliases:
        return active, held
    place = np.flatnonzero(candidates)
    if request.prior != "jeffreys" and has_too_few_rows(target, candidates):
        held[place[np.concatenate([list(geometry.aliases), *geometry.aliases.values()])]] = True
        held[0], findings.why_held = False, TOO_FEW_ROWS
        if request.prior is None:
            raise refuse_without_prior(terms, held, TOO_FEW_ROWS)
    else:
        findings.aliases = {int(place[j]): place[used] for j, used in geometry.aliases.items()}
        active[list(findings.aliases)] = False
    return active, held


def _refine(task: Task, fit: Fit, compensated: bool) -> Fit:
    """Correct the coefficients by their residuals, which are summed in double length if need be."""
    estimate, terms = fit.estimate, task.terms
    assert estimate.mode.root is not None
    root, coef = (
        estimate.mode.root[0],
        np.array([estimate.mode.mean[0], np.zeros(len(terms.columns))]),
    )
    measure = _compensated_residuals if compensated else _plain_residuals
    placed, previous = np.zeros((2, terms.width)), math.inf
    for _ in range(6):
        placed[:, terms.columns] = coef
        deviance, parts = task.designs.reduce(partial(measure, placed.copy()))
        if estimate.lasso.any():
            return fit._replace(estimate=replace(estimate, deviance=deviance))
        products = np.array(
            [math.fsum(column) for column in np.vstack(parts).T[terms.columns].tolist()]
        )
        whitened = (products - estimate.ridge * coef[0]) @ root
        step, gain = root @ whitened, float(whitened @ whitened)
        if not gain < previous:
            break
        low = coef[1] + step
        coef = np.array([high := coef[0] + low, low - (high - coef[0])])
        previous = gain
        # One more step would shrink this one by the factor's error, which is under 1e-6.
        if gain <= 1e-8 * deviance and (np.abs(step) <= 1e-11 * np.abs(high)).all():
            break
    mode = replace(estimate.mode, mean=coef[:1])
    estimate = replace(estimate, mode=mode, posterior=mode, deviance=deviance)
    return fit._replace(estimate=estimate, intercept=_exact_intercept(coef, terms.centre))


def _exact_intercept(coef: Array, centre: Array) -> float:
    rough = coef[0, 0] - coef[0] @ centre
    if abs(rough) * 100 >= np.abs(coef[0]) @ np.abs(centre):
        return float(rough)
    exact = [Fraction(high) + Fraction(low) for high, low in coef.T.tolist()]
    return float(exact[0] - sum(b * Fraction(c) for b, c in zip(exact, centre.tolist())))


def _plain_residuals(placed: Array, design: Design) -> tuple[float, list[Array]]:
    miss = response(design) - design.scores(placed[0])
    weighted = design.weighted(miss)
    return float(weighted @ miss), [design.project(weighted)]


def _compensated_residuals(placed: Array, design: Design) -> tuple[float, list[Array]]:
    S, products = design.sparse, np.zeros_like(placed)
    starts, columns, values = (
        np.zeros(len(design) + 1, np.int32),
        np.empty(0, np.int32),
        np.empty(0),
    )
    if S is not None:
        starts, columns, values = S.indptr, S.indices, S.data
    y, w = response(design), design.fit_weight
    squares = add_residual_products(
        design.dense, design.centre, starts, columns, values, y, w, placed, products
    )
    return squares, [products]
