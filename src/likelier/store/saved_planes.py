"""The documents of the linear classifiers that have no probabilities."""

from likelier.margins.discriminant import Discriminant
from likelier.margins.learner import Checkpoint
from likelier.margins.linear_classifier import LinearClassifier
from likelier.margins.perceptron import Perceptron
from likelier.store.document import Document, Plain
from likelier.store.saved_terms import placed, read_terms, write_terms


def _write_planes(model: Discriminant, **figures: float | None) -> Plain:
    accuracy = {"margin": model.margin_, "training_error": model.training_error_}
    search = {"converged": model.converged_, "iterations": model.n_iter_, "history": model.history_}
    return {
        "terms": write_terms(model.terms_),
        "coefficients": model.planes_[:, model.terms_.columns],
        "intercepts": model.intercept_,
        "statistics": accuracy | search | figures,
    }


def _read_planes(model: Discriminant, document: Document) -> None:
    terms, columns = read_terms(document, model.schema_)
    statistics = document.section("statistics")
    classes = len(model.schema_.classes or ())
    coef = document.array("coefficients", 1 if classes == 2 else classes, len(columns))
    model._adopt(terms, placed(coef, columns, terms.width))
    model.intercept_ = document.array("intercepts", len(coef))
    model.margin_, model.training_error_ = map(statistics.number, ("margin", "training_error"))
    model.converged_, model.n_iter_ = statistics.flag("converged"), statistics.integer("iterations")
    model.history_ = statistics.array("history", None)


def write_linear_classifier(model: LinearClassifier) -> Plain:
    gap = getattr(model, "duality_gap_", None)
    return _write_planes(model, objective=model.objective_, duality_gap=gap)


def read_linear_classifier(model: LinearClassifier, document: Document) -> None:
    _read_planes(model, document)
    model.objective_ = (statistics := document.section("statistics")).number("objective")
    if "duality_gap" in statistics:
        model.duality_gap_ = statistics.number("duality_gap")


def write_perceptron(model: Perceptron) -> Plain:
    resume = {"weights": model.progress_.coefs, "rows_seen": float(model.progress_.time)}
    return _write_planes(model) | {"resume": resume}


def read_perceptron(model: Perceptron, document: Document) -> None:
    _read_planes(model, document)
    resume = document.section("resume")
    model.progress_ = Checkpoint(
        resume.array("weights", 3, *model.planes_.shape), resume.number("rows_seen")
    )
