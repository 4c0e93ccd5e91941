"""The floor that ignores the knowledge graph: matrix factorisation (Rendle et al. 2009)."""

import numpy as np
from torch import Tensor

from hgb import ops
from hgb.core.config import Training
from hgb.core.graph import Array
from hgb.models._settings import Hidden
from hgb.nn import Encoder, xavier_uniform
from hgb.tasks import Problem, Recommendation


class MFConfig(Training):
    lr: float = 1e-3
    hidden: Hidden = 64


class MF(Encoder):
    """Floor: matrix factorisation with the BPR loss, without the knowledge graph.

    Each user and item has a free vector (Rendle et al., UAI 2009). Any other node gets zeros.
    """

    Config = MFConfig
    tasks = ("recommendation",)
    floor = True
    beside_runs = False  # it trains as long as any model
    space = {"features": (), "hidden": (16, 32, 64, 128)}
    plans_each_step = True  # a step then reads only its own rows
    types_read = ()

    def __init__(self, problem: Problem, config: MFConfig) -> None:
        super().__init__()
        assert isinstance(problem.task, Recommendation)
        nodes = np.concatenate(problem.task.users_and_items(problem.graph))
        self.width, self.row_of = config.hidden, np.full(problem.graph.total_nodes, -1)
        self.row_of[nodes] = np.arange(len(nodes))
        self.config, self.vectors = config, xavier_uniform(len(nodes), self.width)

    def forward(self, plan: Array) -> Tensor:
        rows = self.row_of[plan]
        has_vector = ops.to_device(rows[:, None] >= 0, self.vectors.device, self.vectors.dtype)
        return ops.take_rows(self.vectors, rows.clip(0)) * has_vector
