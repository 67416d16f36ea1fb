"""Losses, risk, capacity and cost reports."""
