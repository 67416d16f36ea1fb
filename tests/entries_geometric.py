import numpy as np
from entries import Entry

import likelier as lk


def distances(model, X):
    """Sorted, as clusters are numbered along the first column, whichever that is."""
    every = model.transform(X)
    return np.column_stack([every[np.arange(len(every)), model.predict(X)], np.sort(every)])


def clustering(name, model):
    return Entry(name, model, None, distances, categories=False, unit_free=False)


ENTRIES = [
    clustering("k-means", lk.KMeans(3)),
    clustering("k-medians", lk.KMeans(3, "manhattan")),
]
