"""The floor that knows only the class frequencies."""

import numpy as np

from hgb.core.config import Training
from hgb.models._fixed import AS_GIVEN, FixedRows
from hgb.tasks import NodeClassification, Problem


class Majority(FixedRows):
    """Floor: the most frequent training class.

    On a multi-label set it predicts the classes that most training nodes have.
    """

    tasks = ("node_classification", "graph_classification")
    task_defaults = AS_GIVEN
    keeps_time = True

    def __init__(self, problem: Problem, config: Training) -> None:
        assert isinstance(problem.task, NodeClassification)
        labels = problem.task.label_matrix(problem.train.targets)
        # On a multi-label set, a positive score predicts the class.
        super().__init__(np.tile(labels.mean(axis=0) - 0.5, (problem.graph.total_nodes, 1)))
