"""Fits of linear classifiers that have no likelihood."""
