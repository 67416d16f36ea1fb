"""Tags of the k-means and linear classifier models."""

HOMES: dict[str, str] = {"KMeans": "models.kmeans:KMeans"}
