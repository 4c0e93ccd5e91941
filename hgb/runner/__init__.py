"""Runs: a model trained on a dataset for some seeds, scored and saved."""

from hgb.runner.answers import predict
from hgb.runner.experiment import run
from hgb.runner.refitting import refit
from hgb.runner.reopen import load_model

__all__ = ["load_model", "predict", "refit", "run"]
