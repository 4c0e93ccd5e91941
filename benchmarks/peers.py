"""Same-size models from other libraries' stock layers, written as their users would write them."""

import os

import numpy as np
import torch
from scipy import sparse
from torch import nn
from torch.nn import functional

os.environ.setdefault("DGLBACKEND", "pytorch")


class Projection(nn.Module):
    """One-hot features are a lookup and sparse ones stay sparse, so that the peer is not held back here."""

    def __init__(self, graph, width):
        super().__init__()
        self.features = [self._tensor(graph.features[node_type]) for node_type in graph.num_nodes]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for x, count in zip(self.features, graph.num_nodes.values(), strict=True):
            self.weights.append(
                nn.init.xavier_normal_(torch.empty(count if x is None else x.shape[1], width))
            )
            self.biases.append(torch.zeros(width))

    @staticmethod
    def _tensor(x):
        if sparse.issparse(x):
            x = x.tocoo()
            return torch.sparse_coo_tensor(
                np.stack(x.coords), x.data, x.shape, check_invariants=True
            ).coalesce()
        return None if x is None else torch.tensor(x)

    def forward(self):
        parts = zip(self.features, self.weights, self.biases, strict=True)
        return torch.cat([(w if x is None else x @ w) + b for x, w, b in parts])


class DglGat(nn.Module):
    """No edge types and no residuals, so it does less than Simple-HGN at the same sizes."""

    def __init__(self, graph, edges, config, last_shape):
        import dgl
        from dgl.nn import GATConv

        super().__init__()
        self.graph = dgl.graph(tuple(edges), num_nodes=graph.total_nodes)
        self.projection = Projection(graph, config.hidden)
        shapes = [(config.heads, config.hidden)] * config.layers + [last_shape]
        self.layers = nn.ModuleList(
            GATConv(
                config.heads * config.hidden if index else config.hidden,
                width,
                heads,
                config.dropout,
                config.attention_dropout,
                config.slope,
                activation=functional.elu if index < config.layers else None,
                bias=False,
            )
            for index, (heads, width) in enumerate(shapes)
        )

    def forward(self):
        h = self.projection()
        for layer in self.layers:
            h = layer(self.graph, h).flatten(1)
        return h
