"""Fitting a grown graph and a trained model's weights to each other."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hgb.core.graph import Array, Graph
from hgb.core.problem import Problem
from hgb.heads import Head
from hgb.nn import TypeProjection
from hgb.walks.relations import Edited, adjacency, two_way

log = logging.getLogger(__name__)


def as_trained(graph: Graph, trained: Graph) -> Edited:
    """The graph under the relations of training, so that no edge meets a weight that has never trained."""
    if (graph.timeline is None) != (trained.timeline is None):
        raise ValueError("A grown graph has a timeline if, and only if, the trained one has.")
    schema, edges = two_way(trained), {}
    for relation, before in trained.edges.items():
        edges[relation], reverse = graph.edges[relation], schema.reverse[relation]
        if edges[relation].size and not before.size:
            log.warning("%s had no edge in training, so the model does not read its new ones.", relation)
            edges[relation] = before
        elif before.size and reverse not in schema.added:  # the model counts on the stored reverse
            both = adjacency(graph, relation) + adjacency(graph, reverse).T
            edges[relation] = np.stack(both.nonzero()).astype(np.int64)
    if (timeline := graph.timeline) is not None:  # which has no stored reverses, so edges only ever go
        times = {each: own[: edges[each].shape[1]] for each, own in timeline.edges.items()}
        timeline = replace(timeline, edges=times)
    return Edited(graph.num_nodes, edges, graph.features, schema.graph.edges, timeline=timeline)


def adds_only_examples(graph: Graph, trained: Graph) -> bool:
    """Whether it is the trained graph itself, asked about further subjects and times."""
    return graph.timeline is not None and graph.edges is trained.edges and graph.features is trained.features


def grown_weights(weights: Mapping[str, Tensor], model: Head, trained: Problem) -> dict[str, Tensor]:
    """The weights for a model on a grown graph, with a neutral row for each node that has not trained one.

    Those are the new nodes, and in a `TypeProjection` also the old ones that get their first edge.
    """
    old, new, grown = trained.graph.num_nodes, model.graph.num_nodes, dict(weights)
    projections = (each for each in model.modules() if isinstance(each, TypeProjection))
    embedded = {id(weight): name for each in projections for name, weight in each.embeddings().items()}
    # On a timeline a first edge may come after the time that is asked about, and must then change nothing.
    was_linked, is_linked = (
        _linked(trained.graph),
        _linked((trained if model.graph.timeline else model).graph),
    )
    for name, nodes in _labelled(trained).items():
        was_linked[name][nodes] = True
    for key, own in model.state_dict(keep_vars=True).items():
        if key not in weights or (own.shape == weights[key].shape and id(own) not in embedded):
            continue
        # A tensor whose length follows one type's count, or that of all nodes, has a row for each of those.
        layouts = [[embedded[id(own)]]] if id(own) in embedded else [*([name] for name in old), list(old)]
        for types in layouts:
            counts = sum(old[name] for name in types), sum(new[name] for name in types)
            if (weights[key].shape[:1], own.shape[:1]) == (counts[:1], counts[1:]):
                parts = zip(types, weights[key].split([old[name] for name in types]), strict=True)
                is_cold = {t: is_linked[t][: old[t]] & ~was_linked[t] & (id(own) in embedded) for t in types}
                grown[key] = torch.cat([_filled(rows, is_cold[name], new[name]) for name, rows in parts])
                break
    return grown


def with_isolated_nodes(graph: Graph, count: int = 3) -> Graph:
    """Each type gets `count` further nodes, which have its first node's features and no edge."""

    def extended(rows: Any) -> Any:
        return None if rows is None else rows[np.r_[: rows.shape[0], [0] * count]]

    counts = {name: nodes + count for name, nodes in graph.num_nodes.items()}
    features = {name: extended(rows) for name, rows in graph.features.items()}
    if (timeline := graph.timeline) is not None:
        keys = "subjects", "times", "known", "uncut"
        of_examples = {key: extended(getattr(timeline, key)) for key in keys}
        nodes = {name: extended(times) for name, times in timeline.nodes.items()}
        timeline = replace(timeline, nodes=nodes, **of_examples)
    return Graph(counts, graph.edges, features, timeline=timeline)


def _filled(rows: Tensor, is_cold: Array, count: int) -> Tensor:
    """Zeros validate a little better than the trained rows' mean, and weight decay leads there too."""
    kept = torch.from_numpy(np.flatnonzero(~is_cold))
    filled = rows.new_zeros(count, *rows.shape[1:])
    filled[kept] = rows[kept]
    return filled


def _linked(graph: Graph) -> dict[str, Array]:
    """By type, which nodes have an edge."""
    found = {name: np.zeros(count, bool) for name, count in graph.num_nodes.items()}
    for relation, (heads, tails) in graph.edges.items():
        found[relation.head][heads] = found[relation.tail][tails] = True
    return found


def _labelled(problem: Problem) -> dict[str, Array]:
    """The nodes whose own label trains their row, with or without an edge."""
    task, queries = problem.task, problem.train.queries
    return (
        dict.fromkeys(task.embedded_types, queries) if len(task.embedded_types) == queries.ndim == 1 else {}
    )
