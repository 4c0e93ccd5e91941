"""Runs: a model trained on a dataset for some seeds, scored and saved."""

from hgb.runner.experiment import run

__all__ = ["run"]
