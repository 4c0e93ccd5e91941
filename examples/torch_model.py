"""hgb run --model examples/torch_model.py:MeanNet --dataset demo"""

import numpy as np
import torch
from torch import nn

import hgb


class MeanNet(hgb.Encoder):
    """Each node joins its own state with the mean of its neighbours'."""

    inductive = True  # its weights also serve a graph with new nodes and edges

    class Config(hgb.Training):
        lr: float = 0.01
        hidden: int = 32
        layers: int = 2

    def __init__(self, problem, config):
        super().__init__()
        graph, self.width = problem.graph, config.hidden
        self.project = hgb.TypeProjection(graph, self.width)
        self.layers = nn.ModuleList(nn.Linear(2 * self.width, self.width) for _ in range(config.layers))
        edges = torch.tensor(np.hstack([graph.global_edges(relation) for relation in graph.edges]))
        self.register_buffer("edges", torch.cat([edges, edges.flip(0)], dim=1), persistent=False)

    def forward(self, nodes):
        h, (sources, targets) = self.project(), self.edges  # h has a row for every node, by global id
        degrees = targets.bincount(minlength=len(h)).clamp(min=1)[:, None]
        for layer in self.layers:
            h = nn.functional.dropout(nn.functional.elu(h), 0.5, self.training)
            total = torch.zeros_like(h).index_add(0, targets, h.index_select(0, sources))
            h = layer(torch.cat([h, total / degrees], dim=1))
        return h[nodes]
