"""The floor that knows only the training values."""

import torch

from hgb.core.config import Training
from hgb.core.problem import Problem
from hgb.models._fixed import FixedRows


class Median(FixedRows):
    """Floor: the median training value.

    No constant has a lower absolute error on the training nodes.
    """

    tasks = ("node_regression",)
    keeps_time = True

    def __init__(self, problem: Problem, config: Training) -> None:
        super().__init__(torch.zeros(problem.graph.total_nodes, 1))  # the head centres on the median
