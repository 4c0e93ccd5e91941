"""What the peers share: inputs and edges, in the forms that other libraries take.

A peer has a `depth` and the `edges` of its graph. Its `prepare` turns a plan into what its `forward` takes,
once and outside the time. A plan is the whole graph, or is trimmed to the nodes that each layer needs.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import nn

from hgb.nn.edges import merged_edges, typed_edges
from hgb.walks.metapaths import parse
from hgb.walks.reach import reach
from hgb.walks.relations import adjacency, two_way


class Projection(nn.Module):
    """One-hot features are a lookup and sparse ones stay sparse, so that the peer is not held back here."""

    def __init__(self, graph, width):
        super().__init__()
        self.types = list(graph.num_nodes)
        self.features = [as_tensor(graph.features[node_type]) for node_type in graph.num_nodes]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for x, count in zip(self.features, graph.num_nodes.values(), strict=True):
            self.weights.append(
                nn.init.xavier_normal_(torch.empty(count if x is None else x.shape[1], width))
            )
            self.biases.append(torch.zeros(width))

    def by_type(self, inputs):
        """`inputs` has the ids of each type that is read, and their rows of its features."""
        found = {}
        for name, weight, bias in zip(self.types, self.weights, self.biases, strict=True):
            if name in inputs:
                rows, x = inputs[name]
                found[name] = (taken(weight, rows) if x is None else x @ weight) + bias
        return found

    def forward(self, rows):
        whole = {name: (None, x) for name, x in zip(self.types, self.features, strict=True)}
        return taken(torch.cat(list(self.by_type(whole).values())), rows)


def as_tensor(x):
    if sparse.issparse(x):
        if torch.get_default_device().type != "cpu":  # where a dense product is the quicker one
            return torch.tensor(x.toarray())
        x = x.tocoo()
        return torch.sparse_coo_tensor(np.stack(x.coords), x.data, x.shape, check_invariants=True).coalesce()
    return None if x is None else torch.tensor(x)


def taken(x, rows):
    return x if rows is None else x.index_select(0, rows)


def as_rows(ids, count):
    """None stands for all in order, so that the whole graph pays for no copy."""
    return None if np.array_equal(ids, np.arange(count)) else torch.tensor(ids, dtype=torch.int64)


class TypedLayer(NamedTuple):
    edges: dict  # by (source type, name, destination type), with ids within the types
    sources: dict  # their number in each type. The destinations are the first of them.
    destinations: dict


def relation_edges(graph):
    return typed_edges(two_way(graph).graph)


def by_relation(graph, plan):
    """A plan on `relation_edges` as each type's inputs, a `TypedLayer` for each block, and the outputs."""
    types, within, rows = graph.node_types()[plan.inputs], np.empty(len(plan.inputs), np.int64), {}
    for at, (name, count) in enumerate(graph.num_nodes.items()):
        if len(ids := plan.inputs[types == at]):
            ids, x = ids - graph.offsets[name], graph.features[name]
            within[types == at] = np.arange(len(ids))
            rows[name] = as_rows(ids, count), None if x is None else as_tensor(x[ids])

    def counts(first):
        sizes = np.bincount(types[:first], minlength=len(graph.num_nodes)).tolist()
        return {name: size for name, size in zip(graph.num_nodes, sizes, strict=True) if size}

    layers = []
    for block in plan.blocks:
        pairs = torch.tensor(within)[edge_index(block)]
        edges = {key: pairs[:, block.types == at] for at, key in enumerate(relation_keys(graph))}
        edges = {key: each for key, each in edges.items() if each.numel()}
        layers.append(TypedLayer(edges, counts(block.num_sources), counts(block.num_destinations)))
    return rows, layers, torch.tensor(within[plan.outputs])


def edge_index(block):
    return torch.stack([block.index(end, torch.get_default_device()) for end in ("sources", "destinations")])


def merged_index(graph):
    return edge_index(merged_edges(graph))


def relation_keys(graph):
    return [(each.head, f"r{at}", each.tail) for at, each in enumerate(two_way(graph).graph.edges)]


def metapath_indices(graph, config):
    schema = two_way(graph)
    paths = (parse(schema, text) for text in config.metapaths.split(","))
    reached = (reach([adjacency(schema.graph, r) for r in path], config.max_pairs) for path in paths)
    return [torch.tensor(np.stack(each.pairs.nonzero()), dtype=torch.int64) for each in reached]


def dense_features(graph, node_type):
    x = graph.features[node_type]
    return torch.tensor(x.toarray() if sparse.issparse(x) else x)
