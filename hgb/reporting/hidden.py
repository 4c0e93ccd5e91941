"""A trained model's hidden states on the validation part, in two dimensions."""

from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.heads import Head
from hgb.reporting.classes import grouped

MOST_POINTS, MOST_COLOURS = 2000, 8


class Projection(NamedTuple):
    width: int
    total: int  # the nodes from which the points were drawn
    points: Array  # [points, 2]
    variance: Array  # each axis's share
    coloured_by: str
    colours: Array  # positions in `legend`, or else numbers
    legend: list[str]


def projection(model: Head) -> Projection | str:
    """The plot's content, or the reason why there is none."""
    nodes, targets = _validation_nodes(model)
    drawn = np.sort(np.random.RandomState(0).permutation(len(nodes))[:MOST_POINTS])
    try:
        states = model.embeddings_of(nodes[drawn]).detach().cpu().double().numpy()
    except HGBError as error:
        return str(error)
    if min(states.shape) < 2 or not np.isfinite(states).all() or not np.ptp(states, axis=0).any():
        return "The hidden states span no plane: they are all alike, not finite, one number wide or too few."
    points = (axes := PCA(2, random_state=0)).fit_transform(states)
    colouring = _colouring(model, nodes[drawn], None if targets is None else targets[drawn])
    return Projection(states.shape[1], len(nodes), points, axes.explained_variance_ratio_, *colouring)


def _validation_nodes(model: Head) -> tuple[Array, Array | None]:
    """Global ids, with their answers if each item is one node."""
    valid, offsets = model.problem.valid, model.graph.offsets
    if edges := model.task.edges_of(valid):
        ends = [pairs + np.array([[offsets[r.head]], [offsets[r.tail]]]) for r, pairs in edges.items()]
        return np.unique(np.hstack(ends)), None
    nodes = model.nodes_of(valid.queries).ravel()
    return (nodes, valid.targets) if len(nodes) == len(valid) else (np.unique(nodes), None)


def _colouring(model: Head, nodes: Array, targets: Array | None) -> tuple[str, Array, list[str]]:
    names = model.task.named_classes()
    if targets is None or (targets.ndim > 1 and not names):
        types = model.graph.node_types()[nodes]
        legend, position = grouped(tuple(model.graph.num_nodes), types, MOST_COLOURS)
        return "node type", position[types], legend
    if not names:
        return "true value", targets.astype(np.float64), []
    if targets.ndim > 1:
        count = targets.sum(axis=1)
        targets = np.where(count == 1, targets.argmax(axis=1), len(names) + (count == 0))
        names = (*names, "(several classes)", "(no class)")
    legend, position = grouped(names, targets, MOST_COLOURS)
    return "true class", position[targets], legend
