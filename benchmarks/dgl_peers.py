"""Same-size models from DGL's stock layers, written as their users would write them.

Each returns the class scores of the `target` type. Without a target, the GAT embeds every node.
"""

import os

os.environ.setdefault("DGLBACKEND", "pytorch")

import dgl
import torch
from dgl.nn import GATConv, GraphConv, HeteroGraphConv, HGTConv
from peer_parts import (
    Projection,
    dense_features,
    edge_index,
    index_by_relation,
    merged_index,
    metapath_indices,
    rows_of,
)
from torch import nn
from torch.nn import functional

from hgb.nn.edges import typed_edges
from hgb.walks.relations import two_way


class Gcn(nn.Module):
    def __init__(self, graph, config, target, classes):
        super().__init__()
        self.graph = dgl.graph(tuple(merged_index(graph)), num_nodes=graph.total_nodes)
        self.projection, self.rows = Projection(graph, config.hidden), rows_of(graph, target)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(
            GraphConv(config.hidden, config.hidden, weight=index > 0, activation=functional.elu)
            for index in range(config.layers)
        )
        self.layers.append(GraphConv(config.hidden, classes))

    def forward(self):
        h = self.projection()
        for layer in self.layers:
            h = layer(self.graph, self.dropout(h))
        return h[self.rows]


class Gat(nn.Module):
    def __init__(self, graph, config, target, classes):
        super().__init__()
        self.graph = dgl.graph(tuple(merged_index(graph)), num_nodes=graph.total_nodes)
        self.projection = Projection(graph, config.hidden)
        self.rows = rows_of(graph, target) if target else slice(None)
        shape = config.heads, config.hidden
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
            for index, (heads, width) in enumerate(
                [shape] * config.layers + [(1, classes) if target else shape]
            )
        )

    def forward(self):
        h = self.projection()
        for layer in self.layers:
            h = layer(self.graph, h).flatten(1)
        return h[self.rows]


class Rgcn(nn.Module):
    """A convolution per relation, which transforms nodes. RelGraphConv would transform every edge."""

    def __init__(self, graph, config, target, classes):
        super().__init__()
        edges = {key: tuple(index) for key, index in index_by_relation(graph).items()}
        self.graph = dgl.heterograph(edges, dict(graph.num_nodes))
        self.projection, self.target = Projection(graph, config.hidden), target
        self.layers = nn.ModuleList(
            HeteroGraphConv({name: GraphConv(config.hidden, width, "right") for name in self.graph.etypes})
            for width in [config.hidden] * config.layers + [classes]
        )

    def forward(self):
        h = self.projection.by_type()
        for layer in self.layers[:-1]:
            h = {node_type: rows.relu() for node_type, rows in layer(self.graph, h).items()}
        return self.layers[-1](self.graph, h)[self.target]


class Han(nn.Module):
    def __init__(self, graph, config, target, classes):
        super().__init__()
        self.x, width = dense_features(graph, target), config.heads * config.hidden
        self.graphs = [
            dgl.graph(tuple(each), num_nodes=len(self.x)) for each in metapath_indices(graph, config)
        ]
        sizes = self.x.shape[1], config.hidden, config.heads, config.dropout, config.attention_dropout
        self.layers = nn.ModuleList(
            GATConv(*sizes, activation=functional.elu, allow_zero_in_degree=True) for _ in self.graphs
        )
        self.score = nn.Sequential(
            nn.Linear(width, config.fusion_width), nn.Tanh(), nn.Linear(config.fusion_width, 1, bias=False)
        )
        self.out = nn.Linear(width, classes)

    def forward(self):
        pairs = zip(self.layers, self.graphs, strict=True)
        z = torch.stack([layer(graph, self.x).flatten(1) for layer, graph in pairs], dim=1)
        return self.out((self.score(z).mean(0).softmax(0) * z).sum(1))


class Hgt(nn.Module):
    def __init__(self, graph, config, target, classes):
        super().__init__()
        edges = typed_edges(two_way(graph).graph)
        self.edge_types, order = edges.index("types", torch.device("cpu")).sort(stable=True)
        self.graph = dgl.graph(tuple(edge_index(edges)[:, order]), num_nodes=graph.total_nodes)
        self.node_types = torch.tensor(graph.node_types(), dtype=torch.int64)
        self.projection, self.rows = Projection(graph, config.hidden), rows_of(graph, target)
        sizes = (
            config.hidden,
            config.hidden // config.heads,
            config.heads,
            len(graph.num_nodes),
            edges.num_types,
        )
        self.layers = nn.ModuleList(
            HGTConv(*sizes, config.dropout, config.layer_norm) for _ in range(config.layers)
        )
        self.out = nn.Linear(config.hidden, classes)

    def forward(self):
        h = self.projection().tanh()
        for layer in self.layers:
            h = layer(self.graph, h, self.node_types, self.edge_types, presorted=True)
        return self.out(h[self.rows])


# Simple-HGN's peer has no edge types and no residuals, so it does less at the same sizes.
PEERS = {"simple_hgn": Gat, "gcn": Gcn, "gat": Gat, "rgcn": Rgcn, "han": Han, "hgt": Hgt}
