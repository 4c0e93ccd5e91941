"""hgb run --model examples/pyg_model.py:PyGSage --dataset demo"""

import torch
from torch import nn
from torch_geometric.nn import HeteroConv, SAGEConv

import hgb


class PyGSage(hgb.Encoder):
    """GraphSAGE in PyG, with a layer for each relation."""

    inductive = True  # its weights also serve a graph with new nodes and edges

    class Config(hgb.Training):
        lr: float = 0.01
        hidden: int = 32
        layers: int = 2

    def __init__(self, problem, config):
        super().__init__()
        self.width, self.counts = config.hidden, problem.graph.num_nodes
        self.project = hgb.TypeProjection(problem.graph, self.width)
        self.graph = hgb.nn.with_reverse_relations(problem.graph)
        self.data = hgb.interop.to_pyg(self.graph, features=False)
        self.layers = nn.ModuleList(
            HeteroConv({relation: SAGEConv(-1, self.width) for relation in self.data.edge_types})
            for _ in range(config.layers)
        )

    def plan(self, nodes):
        return nodes, self.data

    def step_plan(self, nodes, links):
        """A training step must not see the links that it predicts."""
        if links is None:
            return self.plan(nodes)
        return nodes, hgb.interop.to_pyg(self.graph.without(links), features=False)

    def forward(self, plan):
        (nodes, data), rows = plan, self.project()
        h = dict(zip(self.counts, rows.split(list(self.counts.values())), strict=True))
        for layer in self.layers:
            x = {key: nn.functional.dropout(nn.functional.elu(h[key]), 0.5, self.training) for key in h}
            h |= layer(x, data.to(rows.device).edge_index_dict)  # a type without edges keeps its rows
        return torch.cat(list(h.values()))[nodes]
