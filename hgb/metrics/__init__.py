"""Scores, as plain functions of NumPy arrays."""
