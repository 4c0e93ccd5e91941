"""A trained model's hidden states on the validation part, in two dimensions."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from torch import Tensor, nn

from hgb.core.graph import Array
from hgb.heads import Head
from hgb.nn.encoder import is_linear
from hgb.nn.trace import tracing
from hgb.reporting.classes import grouped

MOST_POINTS, MOST_COLOURS = 2000, 8


class Hidden(NamedTuple):
    what: str  # which states these are
    nodes: Array  # global ids
    states: Array  # [nodes, width]


class Projection(NamedTuple):
    what: str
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
    if isinstance(hidden := hidden_states(model, nodes[drawn]), str):
        return hidden
    states = hidden.states.astype(np.float64)
    if min(states.shape) < 2 or not np.isfinite(states).all() or not np.ptp(states, axis=0).any():
        return "The hidden states span no plane: they are all alike, not finite, one number wide or too few."
    rows = drawn[np.isin(nodes[drawn], hidden.nodes)]
    points = (axes := PCA(2, random_state=0)).fit_transform(states)
    colouring = _colouring(model, hidden.nodes, None if targets is None else targets[rows])
    return Projection(
        hidden.what, states.shape[1], len(nodes), points, axes.explained_variance_ratio_, *colouring
    )


def hidden_states(model: Head, nodes: Array) -> Hidden | str:
    """The last state before the outputs, of those of the nodes that have one."""
    encoder, calls = model.encoder, list[tuple[Tensor, Tensor]]()
    if not list(model.parameters()):
        return "This model has no weights in layers, and so no hidden states."
    if not isinstance(getattr(model, "decoder", None), nn.Identity):
        return Hidden(
            "embeddings that the model gives the task's head", nodes, _plain(encoder(encoder.plan(nodes)))
        )

    def note(_: nn.Module, given: tuple[Any, ...], made: Tensor) -> None:
        calls[:] = [(given[0], made)] if given else []

    with ExitStack() as hooks, tracing() as states:
        for module in filter(is_linear, encoder.modules()):
            hooks.enter_context(module.register_forward_hook(note))
        outputs = encoder(encoder.plan(nodes))
    # The outputs must be that layer's own rows, or its inputs could be those of other nodes.
    for given, made in calls:
        for rows in (np.arange(len(nodes)), nodes):
            if rows.max() < len(made) and torch.equal(made[rows], outputs):
                return Hidden("inputs of the model's output layer", nodes, _plain(given[rows]))
    # One layer's states for all points, since those of two layers do not share a space.
    covered = [np.isin(nodes, ids) for ids, _ in states]
    if last := [at for at, each in enumerate(covered) if each.mean() > 0.5][-1:]:
        (ids, state), shown = states[last[0]], nodes[covered[last[0]]]
        order = np.argsort(ids)
        rows = order[np.searchsorted(ids, shown, sorter=order)]
        return Hidden("last hidden states before the model's output layer", shown, _plain(state[rows]))
    if states:  # a model without a self term computes a node's outputs from its neighbours' states alone
        ids, state = states[-1]
        around = model.graph.undirected()[nodes][:, ids].astype(np.float32)
        if (shown := around.sum(axis=1) > 0).any():
            means = normalize(around[shown], "l1") @ _plain(state)
            return Hidden("means of each node's neighbours' last hidden states", nodes[shown], means)
    return (
        "This model gives its outputs directly, and shows no hidden state for these items. "
        "A model of your own can show one with hgb.nn.traced."
    )


def _plain(rows: Tensor) -> Array:
    return rows.detach().flatten(1).float().cpu().numpy()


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
