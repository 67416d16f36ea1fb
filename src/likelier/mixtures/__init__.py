"""EM, the search over its starts, and Gaussian classes."""
