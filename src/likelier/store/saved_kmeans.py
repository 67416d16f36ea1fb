"""The document of k-means."""

import numpy as np

from likelier.kmeans.kmeans import KMeans
from likelier.kmeans.points import METRICS
from likelier.store.document import Document, Plain
from likelier.store.saved_columns import (
    read_column_moments,
    read_imputer,
    write_column_moments,
    write_imputer,
)

_SELECTION = {"n_clusters": int, "inertia": float, "gap": float, "std_error": float}


def write_k_means(model: KMeans) -> Plain:
    selection = {name: model.gaps_[name].tolist() for name in _SELECTION} if model.gaps_ else None
    return {
        "metric": model.metric_,
        "standardized": model.standardized_,
        "centres": np.asarray(model.cluster_centers_),
        "sizes": model.cluster_sizes_,
        "column_moments": write_column_moments(model.spread_),
        "imputer": write_imputer(model.filler_),
        "transform_output": getattr(model, "_sklearn_output_config", {}).get("transform"),
        "statistics": {
            "inertia": model.inertia_,
            "cluster_inertias": model.cluster_inertias_,
            "converged": model.converged_,
            "iterations": model.n_iter_,
            "selection": selection,
            "history": model.history_,
        },
    }


def read_k_means(model: KMeans, document: Document) -> None:
    d = len(model.schema_.numeric)
    model.metric_ = document.text("metric", METRICS)
    model.standardized_ = "standardized" in document and document.flag("standardized")
    model.cluster_centers_ = document.array("centres", None, d)
    model.n_clusters_ = k = len(model.cluster_centers_)
    document.require(k and d, "centres", "is empty")
    model.cluster_sizes_ = document.array("sizes", k)
    model.spread_ = read_column_moments(document.section("column_moments"), d)
    model.filler_ = read_imputer(document, d)
    if "transform_output" in document:
        model.set_output(transform=document.text("transform_output"))

    statistics = document.section("statistics")
    model.inertia_ = statistics.number("inertia")
    model.cluster_inertias_ = statistics.array("cluster_inertias", k)
    model.converged_ = statistics.flag("converged")
    model.n_iter_ = statistics.integer("iterations")
    model.history_ = statistics.array("history", None)
    selection = statistics.table("selection", _SELECTION) if "selection" in statistics else {}
    model.gaps_ = {name: np.array(column) for name, column in selection.items()}
