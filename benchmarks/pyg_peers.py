"""Same-size models from PyG's stock layers. Each returns the class scores of the `target` type."""

import torch
from peer_parts import Projection, dense_features, index_by_relation, merged_index, metapath_indices, rows_of
from torch import nn
from torch.nn import functional
from torch_geometric.nn import GATConv, GCNConv, HANConv, HeteroConv, HGTConv, SAGEConv
from torch_geometric.utils import to_torch_csr_tensor


class Gcn(nn.Module):
    """A sparse matrix, which PyG's manual recommends over an edge list."""

    def __init__(self, graph, config, target, classes):
        super().__init__()
        self.edges = to_torch_csr_tensor(merged_index(graph), size=graph.total_nodes)
        self.projection, self.rows = Projection(graph, config.hidden), rows_of(graph, target)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(
            GCNConv(config.hidden, width, cached=True, add_self_loops=False)
            for width in [config.hidden] * config.layers + [classes]
        )
        self.layers[0].lin = nn.Identity()  # as in HGB, the first layer has no weight

    def forward(self):
        h = self.projection()
        for index, layer in enumerate(self.layers):
            h = layer(self.dropout(functional.elu(h) if index else h), self.edges)
        return h[self.rows]


class Gat(Gcn):
    def __init__(self, graph, config, target, classes):
        super().__init__(graph, config, target, classes)
        self.edges = merged_index(graph)
        options = {"negative_slope": config.slope, "dropout": config.attention_dropout, "bias": False}
        self.layers = nn.ModuleList(
            GATConv(config.hidden * (config.heads if index else 1), *shape, add_self_loops=False, **options)
            for index, shape in enumerate([(config.hidden, config.heads)] * config.layers + [(classes, 1)])
        )


class Rgcn(nn.Module):
    """A mean convolution per relation. RGCNConv would transform every node for every relation."""

    def __init__(self, graph, config, target, classes):
        super().__init__()
        self.edges, self.target = index_by_relation(graph), target
        self.projection = Projection(graph, config.hidden)
        self.layers = nn.ModuleList(
            HeteroConv({key: SAGEConv(config.hidden, width, root_weight=False) for key in self.edges})
            for width in [config.hidden] * config.layers + [classes]
        )

    def forward(self):
        h = self.projection.by_type()
        for layer in self.layers[:-1]:
            h = {node_type: rows.relu() for node_type, rows in layer(h, self.edges).items()}
        return self.layers[-1](h, self.edges)[self.target]


class Han(nn.Module):
    def __init__(self, graph, config, target, classes):
        super().__init__()
        self.x, self.target, self.dropout = dense_features(graph, target), target, nn.Dropout(config.dropout)
        self.edges = {
            (target, f"p{at}", target): each for at, each in enumerate(metapath_indices(graph, config))
        }
        width, metadata = config.heads * config.hidden, ([target], list(self.edges))
        self.layer = HANConv(self.x.shape[1], width, metadata, config.heads, dropout=config.attention_dropout)
        self.out = nn.Linear(width, classes)

    def forward(self):
        return self.out(self.layer({self.target: self.dropout(self.x)}, self.edges)[self.target])


class Hgt(nn.Module):
    def __init__(self, graph, config, target, classes):
        super().__init__()
        self.edges, self.target = index_by_relation(graph), target
        self.projection = Projection(graph, config.hidden)
        metadata = list(graph.num_nodes), list(self.edges)
        self.layers = nn.ModuleList(
            HGTConv(config.hidden, config.hidden, metadata, config.heads) for _ in range(config.layers)
        )
        self.out = nn.Linear(config.hidden, classes)

    def forward(self):
        h = {node_type: torch.tanh(rows) for node_type, rows in self.projection.by_type().items()}
        for layer in self.layers:
            h = layer(h, self.edges)
        return self.out(h[self.target])


PEERS = {"gcn": Gcn, "gat": Gat, "rgcn": Rgcn, "han": Han, "hgt": Hgt}
