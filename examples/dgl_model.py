"""hgb run --model examples/dgl_model.py:DGLSage --dataset demo"""

import torch
from dgl.nn import SAGEConv
from torch import nn

import hgb


class DGLSage(hgb.Encoder):
    """GraphSAGE in DGL, with a layer for each relation."""

    inductive = True  # its weights also serve a graph with new nodes and edges

    class Config(hgb.Training):
        lr: float = 0.01
        hidden: int = 32
        layers: int = 2

    def __init__(self, problem, config):
        super().__init__()
        self.width, self.counts = config.hidden, problem.graph.num_nodes
        self.project = hgb.TypeProjection(problem.graph, self.width)
        self.graph = hgb.interop.to_dgl(problem.graph, features=False, reverse=True)
        self.layers = nn.ModuleList(
            nn.ModuleList(SAGEConv(self.width, self.width, "mean") for _ in self.graph.canonical_etypes)
            for _ in range(config.layers)
        )

    def forward(self, nodes):
        rows = self.project()
        # DGL sorts the types by name, so the order of the rows comes from hgb's graph.
        h = dict(zip(self.counts, rows.split(list(self.counts.values())), strict=True))
        self.graph = self.graph.to(rows.device)
        for layer in self.layers:
            x = {key: nn.functional.dropout(nn.functional.elu(h[key]), 0.5, self.training) for key in h}
            received = {key: [] for key in h}
            for convolve, (head, name, tail) in zip(layer, self.graph.canonical_etypes, strict=True):
                received[tail].append(convolve(self.graph[head, name, tail], (x[head], x[tail])))
            h |= {key: sum(parts) / len(parts) for key, parts in received.items() if parts}
        return torch.cat(list(h.values()))[nodes]
