"""Blocks of rows, and the sources that run over them."""
