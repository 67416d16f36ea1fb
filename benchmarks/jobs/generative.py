import numpy as np
import pandas as pd
from harness import Race, added_memory, check, job
from sklearn import discriminant_analysis, naive_bayes
from sklearn.metrics import log_loss
from workloads import blobs, documents

import likelier as lk

LDA = discriminant_analysis.LinearDiscriminantAnalysis
PEERS = {
    "tied": {f"scikit-learn ({solver})": LDA(solver) for solver in ("lsqr", "eigen")},
    "full": {
        f"scikit-learn ({solver})": discriminant_analysis.QuadraticDiscriminantAnalysis(
            solver=solver
        )
        for solver in ("eigen", "svd")
    },
    "diag": {"scikit-learn": naive_bayes.GaussianNB()},
}


def fits(model, peers, X, y):
    return Race(
        lambda: model.fit(X, y),
        {name: lambda peer=peer: peer.fit(X, y) for name, peer in peers.items()},
        lambda fitted: log_loss(y, fitted.predict_proba(X)),
        tolerance=1e-6,
    )


def predictions(model, peers, X, y, rows=None):
    new, some = X[:rows], slice(50_000)
    name, peer = next(iter(peers.items()))
    model.fit(X[some], y[some]), peer.fit(X[some], y[some])
    return Race(
        lambda: model.predict_proba(new),
        {name: lambda: peer.predict_proba(new)},
        lambda probabilities: probabilities[:, 0].mean(),
        tolerance=1e-2,
    )


def framed(X, y):
    return pd.DataFrame(X).add_prefix("x"), y


def codes(rows, columns=20, levels=12, classes=5):
    X, y = blobs(rows, columns, classes)
    return np.clip(X * 2 + levels / 2, 0, levels - 1).astype(np.int64), y


def register(title, model, peers, tables):
    """`tables` maps a label to its workload, how to make it, and the two targets."""
    for label, (workload, make, *targets) in tables.items():
        for verb, race, target in zip(("fit", "`predict_proba`"), (fits, predictions), targets):
            build = lambda race=race, make=make: race(model, peers, *make())  # noqa: E731
            job(f"{title}, {verb}{label}", workload, target)(build)


for shape, targets in {"tied": (5, 2), "full": (8, 8), "diag": (4, 10)}.items():
    register(
        f"Gaussian classifier ({shape})",
        lk.GaussianClassifier(shape),
        PEERS[shape],
        {
            "": ("1M × 32, 10 classes", lambda: blobs(1_000_000, 32, 10), *targets),
            ", from pandas": ("500k × 8, 2 classes", lambda: framed(*blobs(500_000, 8, 2)), 2, 2),
            ", wide": ("50k × 200, 3 classes", lambda: blobs(50_000, 200, 3, 0.1), 2, 2),
            ", small": ("200 × 5, 2 classes", lambda: blobs(200, 5, 2), 1, 1),
        },
    )

register(
    "Naive Bayes (categorical)",
    lk.NaiveBayes("categorical"),
    {"scikit-learn": naive_bayes.CategoricalNB()},
    {"": ("1M × 20, 5 classes", lambda: codes(1_000_000), 2, 2)},
)
register(
    "Naive Bayes (sparse)",
    lk.NaiveBayes(),
    {"scikit-learn": naive_bayes.MultinomialNB()},
    {
        "": ("200k × 100k, 2 classes", lambda: documents(200_000, 100_000), 2, 2),
        ", many classes": (
            "200k × 50k, 20 classes",
            lambda: documents(200_000, 50_000, 60, 20),
            2,
            2,
        ),
    },
)
register(
    "Naive Bayes (Gaussian)",
    lk.NaiveBayes(),
    PEERS["diag"],
    {
        "": ("1M × 32, 10 classes", lambda: blobs(1_000_000, 32, 10), 4, 10),
        ", small": ("200 × 5, 2 classes", lambda: blobs(200, 5, 2), 1, 1),
    },
)


@check("Memory that a Gaussian classifier adds to a 1M × 32 array", " %", 25)
def memory():
    X, y = blobs(1_000_000, 32, 10)
    return 100 * added_memory(lambda: lk.GaussianClassifier().fit(X, y)) / X.nbytes
