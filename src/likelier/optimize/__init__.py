"""Minimisers and factorisations, which know no model."""
