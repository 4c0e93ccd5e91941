"""Same-size models from PyG's stock layers. Each returns the class scores of a plan's nodes.

With a trimmed plan, each layer gets only the nodes and edges that it needs, as with `trim_to_layer`.
"""

import torch
from peer_parts import (
    Projection,
    as_rows,
    by_relation,
    dense_features,
    edge_index,
    metapath_indices,
    relation_edges,
    relation_keys,
)
from torch import nn
from torch.nn import functional
from torch_geometric.nn import GATConv, GCNConv, HANConv, HeteroConv, HGTConv, SAGEConv

from hgb.nn.edges import merged_edges


class Gcn(nn.Module):
    """A sparse matrix, which PyG's manual recommends over an edge list."""

    def __init__(self, graph, config, target, classes):
        super().__init__()
        self.edges, self.depth = merged_edges(graph), config.layers + 1
        self.projection, self.dropout = Projection(graph, config.hidden), nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(self.make_layers(config, classes))

    def make_layers(self, config, classes):
        widths = [config.hidden] * config.layers + [classes]
        layers = [GCNConv(config.hidden, width, normalize=False) for width in widths]
        layers[0].lin = nn.Identity()  # as in HGB, the first layer has no weight
        return layers

    def layer_edges(self, block, nodes):
        pairs = edge_index(block)
        weights = torch.tensor(self.edges.in_degrees[nodes]).float()[pairs].prod(0).rsqrt()
        shape = block.num_destinations, block.num_sources
        return torch.sparse_coo_tensor(pairs.flip(0), weights, shape, check_invariants=True).to_sparse_csr()

    def prepare(self, plan):
        layers = [(self.layer_edges(each, plan.inputs), each.num_destinations) for each in plan.blocks]
        return as_rows(plan.inputs, self.edges.num_sources), layers, torch.tensor(plan.outputs)

    def forward(self, rows, layers, outputs):
        h = self.projection(rows)
        for index, (layer, (edges, count)) in enumerate(zip(self.layers, layers, strict=True)):
            h = layer(self.dropout(functional.elu(h) if index else h), edges)[:count]
        return h[outputs]


class Gat(Gcn):
    def make_layers(self, config, classes):
        options = {"negative_slope": config.slope, "dropout": config.attention_dropout, "bias": False}
        return [
            GATConv(config.hidden * (config.heads if index else 1), *shape, add_self_loops=False, **options)
            for index, shape in enumerate([(config.hidden, config.heads)] * config.layers + [(classes, 1)])
        ]

    def layer_edges(self, block, nodes):
        return edge_index(block)


class Rgcn(nn.Module):
    """A mean convolution per relation. RGCNConv would transform every node for every relation."""

    def __init__(self, graph, config, target, classes):
        super().__init__()
        self.graph, self.edges, self.target = graph, relation_edges(graph), target
        self.projection, self.dropout = Projection(graph, config.hidden), nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(self.make_layers(config, classes))
        self.depth = len(self.layers)

    def make_layers(self, config, classes):
        self.out = nn.Identity()
        return [
            self.by_key(config.hidden, width, False) for width in [config.hidden] * config.layers + [classes]
        ]

    def by_key(self, in_width, width, own):
        return HeteroConv(
            {key: SAGEConv(in_width, width, root_weight=own) for key in relation_keys(self.graph)}
        )

    def prepare(self, plan):
        return by_relation(self.graph, plan)

    def forward(self, rows, layers, outputs):
        h = self.projection.by_type(rows)
        for index, (layer, (edges, _, counts)) in enumerate(zip(self.layers, layers, strict=True)):
            h = layer({name: self.activated(x, index) for name, x in h.items()}, edges)
            h = {name: x[: counts[name]] for name, x in h.items() if name in counts}
        return self.out(h[self.target][outputs])

    def activated(self, x, index):
        return self.dropout(x.relu() if index else x)


class Sage(Rgcn):
    def make_layers(self, config, classes):
        self.out = nn.Linear(config.hidden, classes)
        return [self.by_key(config.hidden, config.hidden, True) for _ in range(config.layers)]


class Hgt(Rgcn):
    def make_layers(self, config, classes):
        self.out, metadata = (
            nn.Linear(config.hidden, classes),
            (list(self.graph.num_nodes), relation_keys(self.graph)),
        )
        return [HGTConv(config.hidden, config.hidden, metadata, config.heads) for _ in range(config.layers)]

    def activated(self, x, index):
        return x if index else x.tanh()


class Han(nn.Module):
    """It cannot be trimmed, since the weights of its meta-paths depend on all nodes."""

    edges = None

    def __init__(self, graph, config, target, classes):
        super().__init__()
        self.x, self.target, self.dropout = dense_features(graph, target), target, nn.Dropout(config.dropout)
        self.pairs = {
            (target, f"p{at}", target): each for at, each in enumerate(metapath_indices(graph, config))
        }
        width, metadata = config.heads * config.hidden, ([target], list(self.pairs))
        self.layer = HANConv(self.x.shape[1], width, metadata, config.heads, dropout=config.attention_dropout)
        self.out = nn.Linear(width, classes)

    def forward(self, outputs):
        return self.out(self.layer({self.target: self.dropout(self.x)}, self.pairs)[self.target][outputs])


PEERS = {"simple_hgn": Gat, "gcn": Gcn, "gat": Gat, "rgcn": Rgcn, "sage": Sage, "han": Han, "hgt": Hgt}
