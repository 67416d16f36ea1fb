"""The training average of each column of the design, from which explanations are measured."""

from functools import reduce

import numpy as np

from likelier.arrays import Array
from likelier.linear.training_design import TrainingDesign
from likelier.terms.design import Design
from likelier.terms.terms import Terms


def independent_means(terms: Terms) -> Array:
    """From each variable's own mean or shares. They are exact unless `needs_rows`."""
    means = terms.by_column(terms.spread.mean, 0.0) - terms.centre
    means[0], first = 1, 1 + terms.n_numbers
    for term in () if terms.is_plain else terms.plan.coded:
        shares = (np.append(coded.factor.shares[coded.skipped :], 0) for coded in term.coded)
        times = 1.0 if term.times is None else terms.spread.mean[term.times]
        means[first : first + term.width] = times * reduce(np.multiply.outer, shares).ravel()
        first += term.width
    return means


def needs_rows(terms: Terms) -> bool:
    """Whether some column's mean depends on how the variables occur together."""
    if terms.is_plain:
        return False
    crossed = any(len(term.parts) > 1 for term in terms.plan.coded)
    return bool(crossed or terms.plan.smooths or terms.spread.absent.any())


def measured_means(rows: TrainingDesign) -> Array | None:
    """With rows counted by `sample_weight`, or `None` where `independent_means` serves."""
    terms = rows.terms
    if not (needs_rows(terms) and (rows.is_whole or terms.intercept)):
        return None
    # Least squares has these sums already, but weighted by each row's precision too.
    alike = (
        rows.target.weight == rows.target.repeats and "precision_weight" not in terms.schema.roles
    )
    if rows.reduced and terms.intercept and (alike or not rows.is_whole):
        means = rows.reduced.scales(intercept=True).mean
    else:
        sums = rows.designs.reduce(_sums)
        means = sums / sums[0]
    return means if rows.unmixing is None else _unmixed(means, rows)


def _sums(design: Design) -> Array:
    return design.project(design.roles.get("whole_weight", design.weight))


def _unmixed(means: Array, rows: TrainingDesign) -> Array:
    assert rows.unmixing is not None
    dense = slice(1 + rows.terms.n_dense)
    own = np.linalg.solve(rows.unmixing[dense, dense].toarray().T, means[dense])
    return np.append(own, means[dense.stop :])
