"""Reverse relations, meta-paths and walks, in NumPy and SciPy."""
