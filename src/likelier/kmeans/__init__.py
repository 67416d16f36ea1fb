"""k-means, under each metric."""
