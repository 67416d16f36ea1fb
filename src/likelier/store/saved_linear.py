"""The documents of linear regression, GLMs and logistic regression."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from likelier.arrays import Index
from likelier.linear.bayesian import BayesianLinearModel
from likelier.linear.components import SmoothStatistics
from likelier.linear.covariance import DenseCovariance, SparseCovariance
from likelier.linear.fit import Convergence, Fit, FitStatistics, LaplaceApproximation
from likelier.linear.incremental import Batches
from likelier.linear.regression import LinearRegression
from likelier.linear.scales import Extremes
from likelier.linear.squares import GramRows, ReducedRows
from likelier.linear.unidentified import Unidentified
from likelier.optimize.arrowhead import InverseFactors
from likelier.outcomes.target import Noise, TargetSummary
from likelier.store.document import Document, Plain
from likelier.store.saved_terms import placed, read_outcome, read_terms, write_outcome, write_terms
from likelier.terms.terms import Terms

_STATISTICS = (
    *("weight", "deviance", "dispersion", "df_residual", "df_dispersion"),
    *("log_likelihood", "n_parameters", "log_marginal_likelihood"),
)
"""The keys of a fit's statistics, in their order."""
_TARGET = "repeats", "weight", "total", "offset", "log_precision", "low", "high", "least_weight"
"""The keys of a target's summary, in their order after its rows."""


def write_glm(model: BayesianLinearModel) -> Plain:
    fit, s = model.fit_, model.fit_.statistics
    columns, (converged, steps, history) = fit.terms.named_columns, fit.convergence
    figures = s.rows, s.deviance, s.dispersion, s.df_residual, s.df, s.log_likelihood
    statistics = dict(zip(_STATISTICS, map(float, (*figures, s.n_parameters, s.marginal))))
    search = {"converged": converged, "iterations": steps, "history": history}
    return {
        "terms": write_terms(fit.terms),
        "outcome": write_outcome(fit.outcome),
        **_write_normal(fit.mode, columns),
        "intercepts": fit.intercepts,
        "estimated": fit.estimated[:, columns],
        "has_prior": fit.has_prior,
        "posterior": fit.skewed and _write_normal(fit.skewed, columns),
        "unidentified": fit.unidentified and _write_unidentified(fit.unidentified),
        "smooths": [
            {"name": name, "edf": edf, "chi_square": chi, "df": df}
            for name, edf, chi, df in fit.smooths
        ],
        "random_effects": [{"covariance": covariance} for covariance in fit.group_covariances],
        "predictive_dispersion": s.noise
        and {"factor": s.noise.factor, "log_variance": s.noise.variance},
        "gap_scales": None
        if fit.gap_scales is None
        else {
            "columns": list(fit.gap_scales),
            "scales": np.array(list(fit.gap_scales.values()), float),
        },
        "design_means": None if fit.design_means is None else fit.design_means[columns],
        "misfits": list(s.misfits),
        "statistics": statistics | {"r_squared": s.r_squared} | search,
    }


def read_glm(model: BayesianLinearModel, document: Document) -> None:
    (terms, columns), section = read_terms(document, model.schema_), document.section("statistics")
    outcome = read_outcome(document, model.schema_)
    shape = outcome.outputs, len(columns)
    statistics = FitStatistics(*map(section.number, _STATISTICS))  # type: ignore[arg-type]
    if "r_squared" in section:
        statistics = replace(statistics, r_squared=section.number("r_squared"))
    if "predictive_dispersion" in document:
        noise = document.section("predictive_dispersion")
        factor, variance = noise.number("factor"), noise.number("log_variance")
        noise.require(factor > 0 and variance >= 0, "factor", "or its variance is negative")
        statistics = replace(statistics, noise=Noise(factor, variance))
    if "misfits" in document:
        statistics = replace(statistics, misfits=tuple(document.list_of("misfits", str)))
    skewed = unidentified = None
    if "posterior" in document:
        skewed = _read_normal(document.section("posterior"), shape, columns, terms.width)
    if "unidentified" in document:
        unidentified = _read_unidentified(document.section("unidentified"), terms, columns)
    search = (
        section.flag("converged"),
        section.integer("iterations"),
        section.array("history", None),
    )
    smooths, random = (
        document.sections(key) if key in document else [] for key in ("smooths", "random_effects")
    )
    fit = Fit(
        terms,
        outcome.given_dispersion(statistics.dispersion),
        _read_normal(document, shape, columns, terms.width),
        document.array("intercepts", outcome.outputs),
        placed(document.array("estimated", *shape, dtype=bool), columns, terms.width) != 0,
        document.flag("has_prior"),
        statistics,
        Convergence(*search),
        skewed,
        unidentified,
        tuple(
            SmoothStatistics(each.text("name"), *map(each.number, ("edf", "chi_square", "df")))
            for each in smooths
        ),
        tuple(
            each.array("covariance", *[len(term.effects)] * 2)
            for each, term in zip(random, terms.random, strict=True)
        ),
        _read_gap_scales(document.section("gap_scales")) if "gap_scales" in document else None,
    )
    if "design_means" in document:
        means = placed(document.array("design_means", len(columns)), columns, terms.width)
        fit = replace(fit, design_means=means)
    model._adopt(fit)


write_logistic_regression, read_logistic_regression = write_glm, read_glm
write_ordinal_regression, read_ordinal_regression = write_glm, read_glm


def _every_output(columns: Index, outputs: int, width: int) -> Index:
    return (width * np.arange(outputs)[:, None] + columns).ravel()


def _read_gap_scales(section: Document) -> dict[str, float]:
    scales = section.array("scales", len(columns := section.list_of("columns", str)))
    section.require(bool((scales >= 0).all()), "scales", "has one that is negative")
    return dict(zip(columns, scales.tolist()))


def _write_normal(normal: LaplaceApproximation, columns: Index) -> Plain:
    covariance = normal.covariance
    written: Plain | None = None
    if isinstance(covariance, DenseCovariance):
        written = {"root": covariance.root[..., columns]}
    elif covariance:
        local, loading, root = covariance.factors.rows(_every_output(columns, *normal.mean.shape))
        written = {
            "local": write_sparse(local.T),
            "loadings": write_sparse(loading.T),
            "root": root,
        }
    return {"coefficients": normal.mean[:, columns], "covariance": written}


def _read_normal(
    document: Document, shape: tuple[int, int], columns: Index, width: int
) -> LaplaceApproximation:
    mean = placed(document.array("coefficients", *shape), columns, width)
    if "covariance" not in document:
        return LaplaceApproximation(mean)
    if "local" not in (section := document.section("covariance")):
        root = placed(section.array("root", None, *shape), columns, width)
        return LaplaceApproximation(mean, DenseCovariance(root))
    places = _every_output(columns, len(mean), width)
    local, loading = (
        read_sparse(section.section(key), places, mean.size).T.tocsr()
        for key in ("local", "loadings")
    )
    factors = InverseFactors(
        local, loading, section.array("root", loading.shape[1], loading.shape[1])
    )
    return LaplaceApproximation(mean, SparseCovariance(factors, len(mean)))


def _write_unidentified(unidentified: Unidentified) -> Plain:
    directions = write_sparse(unidentified.directions[:, unidentified.terms.named_columns])
    return {
        "directions": directions,
        "variance": unidentified.spread,
        "dispersion": unidentified.dispersion,
    }


def _read_unidentified(section: Document, terms: Terms, columns: Index) -> Unidentified:
    directions = read_sparse(section.section("directions"), columns, terms.width)
    return Unidentified(terms, directions, section.number("variance"), section.number("dispersion"))


def write_sparse(matrix: scipy.sparse.csr_array) -> Plain:
    matrix = matrix.tocsr().sorted_indices()
    return {
        "row_starts": matrix.indptr.astype(np.int64),
        "columns": matrix.indices.astype(np.int32),
        "values": matrix.data,
    }


def read_sparse(section: Document, columns: Index, width: int) -> scipy.sparse.csr_array:
    """Compressed rows, whose columns are moved to these places."""
    values, starts = section.array("values", None), section.array("row_starts", None, dtype=np.intp)
    listed = section.array("columns", len(values), dtype=np.intp).astype(np.intp, copy=False)
    section.require(((listed >= 0) & (listed < len(columns))).all(), "columns", "is out of range")
    matrix = scipy.sparse.csr_array((values, columns[listed], starts), (len(starts) - 1, width))
    matrix.check_format()
    return matrix.sorted_indices()


def write_linear_regression(model: LinearRegression) -> Plain:
    if (batches := model.batches_) is None:
        return write_glm(model)
    reduced, extremes = batches.reduced, batches.reduced.extremes
    resume = {
        **_write_sums(reduced, model.terms_.columns),
        "target_shift": reduced.shift,
        "target": {"rows": reduced.target.rows} | dict(zip(_TARGET, reduced.target[1:])),
        "ranges": extremes and {"low": extremes.low, "high": extremes.high},
        "weight_scale": batches.weight_scale,
        "squared_weight": batches.squared_weight,
    }
    return write_glm(model) | {"resume": resume}


def _write_sums(reduced: ReducedRows | GramRows, columns: Index) -> Plain:
    if isinstance(reduced, ReducedRows):
        return {"root": reduced.root[:, [*columns, -1]]}
    gram = scipy.sparse.csr_array(reduced.gram)[columns][:, columns]
    return {"gram": write_sparse(gram), "target_products": reduced.products[[*columns, -1]]}


def read_linear_regression(model: LinearRegression, document: Document) -> None:
    read_glm(model, document)
    model.batches_ = None
    if "resume" not in document:
        return
    resume, (terms, columns) = document.section("resume"), read_terms(document, model.schema_)
    target, extremes = resume.section("target"), None
    if "ranges" in resume:
        extremes = Extremes(
            *(resume.section("ranges").array(k, terms.n_numbers) for k in ("low", "high"))
        )
    summary, shift = (
        TargetSummary(target.integer("rows"), *map(target.number, _TARGET)),
        resume.number("target_shift"),
    )
    with_target = np.append(columns, terms.width)
    reduced: ReducedRows | GramRows
    if "gram" in resume:
        rows = read_sparse(resume.section("gram"), columns, terms.width).tocoo()
        gram = scipy.sparse.csr_array(
            (rows.data, (columns[rows.row], rows.col)), (terms.width,) * 2
        )
        products = placed(
            resume.array("target_products", len(with_target)), with_target, terms.width + 1
        )
        reduced = GramRows(gram, products, shift, summary, extremes)
    else:
        root = placed(resume.array("root", None, len(with_target)), with_target, terms.width + 1)
        reduced = ReducedRows(root, shift, summary, extremes)
    model.batches_ = Batches(
        reduced, resume.number("weight_scale"), resume.number("squared_weight")
    )
