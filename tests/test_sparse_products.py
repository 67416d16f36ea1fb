"""The kernels behind smooths and many levels, against the same products of dense matrices."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from scipy.special import expit

import likelier as lk
from likelier.linear.aliasing import pinned
from likelier.linear.covariance import SparseCovariance
from likelier.optimize.arrowhead import ArrowheadMatrix, Stage
from likelier.optimize.curvature import factorise
from likelier.terms.design import Design
from likelier.terms.splines import PSpline


def design_of(categories, runs, rows=300):
    """Each category has 12 columns, of which a row may have none. Each run has 9."""
    rng = np.random.default_rng(0)
    parts = [np.eye(13)[rng.integers(13, size=rows), 1:] for _ in range(categories)]
    for _ in range(runs):
        lag = np.arange(9) - rng.integers(6, size=(rows, 1))
        parts.append(((lag >= 0) & (lag < 4)) * 1.0)
    cells = np.hstack(parts)
    sparse = scipy.sparse.csr_array(cells * rng.normal(size=cells.shape))
    return Design(range(rows), {}, str, rng.normal(size=(rows, 2)), sparse, np.ones(2), runs)


@pytest.mark.parametrize(("categories", "runs"), [(1, 0), (2, 0), (0, 1), (0, 3), (2, 3)])
def test_cross_products_are_those_of_the_whole_matrix(categories, runs):
    design = design_of(categories, runs)
    Z, weights = design.matrix(), np.random.default_rng(1).normal(size=(2, len(design)))
    for w, dense, sparse in zip(weights, design.grams(weights), design.sparse_grams(weights)):
        assert_allclose(dense, Z.T * w @ Z, atol=1e-11)
        assert_allclose(sparse.matrix().toarray(), Z.T * w @ Z, atol=1e-11)


@pytest.mark.parametrize("power", [1, 4])
def test_splines_are_those_of_scipy_on_even_and_uneven_knots(power):
    knots = np.linspace(0, 1, 12) ** power
    x = np.append(np.random.default_rng(0).random(200) ** power, knots)
    found = np.zeros((len(x), 14))
    np.put_along_axis(found, *PSpline(knots).rows(x), axis=1)
    steps, gaps = np.arange(1, 4), np.diff(knots)
    extended = np.concatenate([-gaps[0] * steps[::-1], knots, 1 + gaps[-1] * steps])
    assert_allclose(found, BSpline.design_matrix(x, extended, 3).toarray(), atol=1e-12)


def test_an_arrowhead_of_picked_columns_inverts_as_the_dense_matrix_does():
    Z, picked = design_of(2, 1).matrix(), np.random.default_rng(0).permutation(36)[:30]
    whole = Z.T @ Z + np.eye(36)
    stage = Stage.of(np.where((picked >= 3) & (picked < 15), picked, -1))
    matrix = ArrowheadMatrix.of(scipy.sparse.csr_array(whole), (stage,), picked)
    free = ~np.isin(np.arange(30), stage.rest[:4])
    for hessian, kept in (matrix, np.arange(30)), (pinned(matrix, ~free), np.flatnonzero(free)):
        expected = np.linalg.inv(whole[np.ix_(picked[kept], picked[kept])])
        curvature = factorise(hessian)
        assert_allclose(curvature.inverse_blocks(kept[None])[0], expected, atol=1e-13)
        assert_allclose(curvature.inverse_blocks(kept[:, None]).ravel(), expected.diagonal())


def test_scores_of_smooths_beside_many_levels_vary_as_the_dense_covariance_says():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=2000), rng.integers(300, size=2000)
    y = np.sin(2 * x) + rng.normal(size=300)[g] + rng.normal(size=2000)
    table = pd.DataFrame({"x": x, "g": pd.Categorical(g), "y": y})
    model = lk.GLM("gaussian", formula="y ~ s(x) + (1 | g)").fit(table)
    covariance = model.fit_.predictive.covariance
    design = next(model.schema_.blocks(table[:50], "", {}).map(model.terms_.design))
    assert isinstance(covariance, SparseCovariance)
    assert_allclose(covariance.of_scores(design), covariance.dense().of_scores(design))


def test_curves_with_thin_tails_converge_on_a_table_that_is_sampled():
    rng = np.random.default_rng(2)
    x, k = rng.normal(size=70_000), rng.integers(8, size=70_000)
    table = pd.DataFrame({"x": x, "k": pd.Categorical(k), "y": rng.logistic(size=len(x)) < x / 4})
    model = lk.GLM("binomial", formula="y ~ k + s(x, by=k)").fit(table.astype({"y": int}))
    assert model.converged_
    assert np.abs(model.predict(table) - expit(x / 4)).mean() < 0.015


@pytest.mark.parametrize("count", [2, 40])
def test_quadratic_forms_of_dense_rows_match_the_plain_sum(count):
    rng = np.random.default_rng(0)
    design = Design(range(700), {}, str, rng.normal(size=(700, 30)), None, rng.normal(size=30))
    matrices, Z = rng.normal(size=(count, 31, 31)), design.matrix()
    matrices += matrices.transpose(0, 2, 1)
    assert_allclose(design.quadratics(matrices), (Z @ matrices * Z).sum(axis=2), atol=1e-10)
