"""Families, links, priors and covariance structures."""
