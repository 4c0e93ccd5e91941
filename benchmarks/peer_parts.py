"""What the peers share: inputs and edges, in the forms that other libraries take."""

import numpy as np
import torch
from scipy import sparse
from torch import nn

from hgb.nn.edges import merged_edges
from hgb.walks.metapaths import parse
from hgb.walks.reach import reach
from hgb.walks.relations import adjacency, two_way


class Projection(nn.Module):
    """One-hot features are a lookup and sparse ones stay sparse, so that the peer is not held back here."""

    def __init__(self, graph, width):
        super().__init__()
        self.types = list(graph.num_nodes)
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

    def by_type(self):
        parts = zip(self.types, self.features, self.weights, self.biases, strict=True)
        return {node_type: (w if x is None else x @ w) + b for node_type, x, w, b in parts}

    def forward(self):
        return torch.cat(list(self.by_type().values()))


def edge_index(block):
    return torch.stack([block.index(end, torch.device("cpu")) for end in ("sources", "destinations")])


def merged_index(graph):
    return edge_index(merged_edges(graph))


def index_by_relation(graph):
    return {
        (relation.head, f"r{position}", relation.tail): torch.tensor(edges, dtype=torch.int64)
        for position, (relation, edges) in enumerate(two_way(graph).graph.edges.items())
    }


def metapath_indices(graph, config):
    schema = two_way(graph)
    paths = (parse(schema, text) for text in config.metapaths.split(","))
    reached = (reach([adjacency(schema.graph, r) for r in path], config.max_pairs) for path in paths)
    return [torch.tensor(np.stack(each.pairs.nonzero()), dtype=torch.int64) for each in reached]


def dense_features(graph, node_type):
    x = graph.features[node_type]
    return torch.tensor(x.toarray() if sparse.issparse(x) else x)


def rows_of(graph, node_type):
    return slice(graph.offsets[node_type], graph.offsets[node_type] + graph.num_nodes[node_type])
