"""Fetching, verifying, parsing and caching datasets."""

from hgb.datasets.dataset import Dataset
from hgb.datasets.load import load_dataset

__all__ = ["Dataset", "load_dataset"]
