"""The floor that knows each node's own features and no graph."""

from torch import Tensor, nn

from hgb import ops
from hgb.core.config import Training
from hgb.core.graph import Array
from hgb.models._settings import DROPOUTS, Dropout, Hidden, Layers
from hgb.nn import Encoder, FeatureMap, traced
from hgb.tasks import NodeTask, Problem


class MLPConfig(Training):
    lr: float = 5e-3
    layers: Layers = 1
    hidden: Hidden = 64
    dropout: Dropout = 0.5


class MLP(Encoder):
    """Floor: a perceptron on each node's own features, without the graph.

    It projects the target type's features, and then has `layers` - 1 linear layers, with ELU and dropout.
    """

    Config = MLPConfig
    tasks = ("node_classification", "node_regression")
    floor = keeps_time = True
    inductive = True
    space = {"features": (), "layers": (1, 2, 3), "hidden": (32, 64, 128), "dropout": DROPOUTS}

    def __init__(self, problem: Problem, config: MLPConfig) -> None:
        super().__init__()
        assert isinstance(problem.task, NodeTask)
        graph, target = problem.graph, problem.task.target
        self.width, self.dropout, self.first_node = config.hidden, config.dropout, graph.offsets[target]
        self.config, self.types_read = config, [target]
        self.projection = FeatureMap(graph.features[target], graph.num_nodes[target], self.width)
        self.layers = nn.ModuleList(nn.Linear(self.width, self.width) for _ in range(config.layers - 1))

    def forward(self, plan: Array) -> Tensor:
        h = self.projection()
        h = ops.take_rows(h, ops.to_device(plan, h.device).long() - self.first_node)
        for layer in self.layers:
            h = layer(traced(plan, ops.elu_dropout(h, self.dropout, self.training)))
        return traced(plan, ops.elu_dropout(h, self.dropout, self.training))
