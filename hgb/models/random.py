"""The floor that ignores the data."""

import torch

from hgb.core.config import Training
from hgb.models._fixed import AS_GIVEN, FixedRows
from hgb.tasks import BUILT_IN, NodeClassification, NodeRegression, Problem

WIDTH = 64  # of the random embeddings, which give a pair the same score whenever it is asked about


class Random(FixedRows):
    """Floor: random classes or scores.

    For a numeric target, each node gets the value of a random training node.
    """

    tasks = tuple(BUILT_IN)
    keeps_time = True
    beside_runs = False  # the other floors say more
    inductive = False  # its rows are drawn by position
    task_defaults = AS_GIVEN

    def __init__(self, problem: Problem, config: Training) -> None:
        task, nodes = problem.task, problem.graph.total_nodes
        if isinstance(task, NodeClassification):
            super().__init__(torch.randn(nodes, len(task.classes)))
        elif isinstance(task, NodeRegression):
            values = torch.from_numpy(task.label_matrix(problem.train.targets))
            super().__init__(values[torch.randint(len(values), (nodes,))])
        else:
            super().__init__(torch.nn.functional.normalize(torch.randn(nodes, WIDTH)))
