"""Formulas and terms: how a block of a table becomes a block of a design matrix."""
