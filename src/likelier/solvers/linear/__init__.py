"""Fits of models with a linear score and a likelihood."""
