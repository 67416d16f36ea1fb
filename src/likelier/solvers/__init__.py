"""Solvers. They see summaries of rows, and never know where the rows live."""
