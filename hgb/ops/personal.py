"""Neighbourhoods that each user weighs differently: by the softmax of their interests in the edges' types."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from hgb import ops
from hgb.core.graph import Array
from hgb.ops import fusing, lanes
from hgb.ops.block import Block
from hgb.ops.kernels import helper, kernel
from hgb.ops.launching import launch


def tree_means(
    x: Tensor, relations: Tensor, users: Array, rows: Array, owners: Array, types: Array
) -> tuple[Tensor, Tensor, Tensor]:
    """Each parent's own row plus the mean of its children's, under the softmax of user · relation.

    Args:
        x: The rows of users and of nodes. One table for both spares a pass over its gradient.
        relations: A row for each type.
        users: Each tree's user, as a row of `x`.
        rows: Each node's row of `x`. The parents come first, and the children last.
        owners: Each parent's tree.
        types: `[parents, children]`.

    Returns:
        The users' rows, the parents' results, and the weights `[parents, children]`.
    """
    if fusing.suits(x, x.shape[1]):
        return _TreeMeans.apply(x, relations, users, rows, owners, types)
    who, h = ops.take_rows(x, np.append(users, rows)).split([len(users), len(rows)])
    choices = (owners[:, None] * len(relations) + types).ravel()
    weights = ops.take_rows((who @ relations.T).flatten(), choices).view(types.shape).softmax(dim=1)
    children = h[len(h) - types.size :].unflatten(0, types.shape)
    return who, h[: len(types)] + (weights[:, :, None] * children).sum(dim=1), weights


class _TreeMeans(Function):
    """On one thread, since a batch of trees takes little longer than it takes to start others."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, relations: Tensor, *trees: Array) -> tuple[Tensor, ...]:
        outputs = tuple(map(torch.from_numpy, _tree_means(*trees, *_arrays(x, relations))))
        ctx.trees = trees
        ctx.save_for_backward(x, relations, outputs[2])
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        found = _tree_means_backward(*ctx.trees, *_arrays(*ctx.saved_tensors, *grads))
        return *map(torch.from_numpy, found), None, None, None, None


def _arrays(*tensors: Tensor) -> list[Array]:
    return [each.detach().contiguous().numpy() for each in tensors]


@helper
def _tree_means(
    users: Array, rows: Array, owners: Array, types: Array, x: Array, relations: Array
) -> tuple[Array, Array, Array]:
    who, out = np.zeros((len(users), x.shape[1]), np.float32), np.zeros((len(types), x.shape[1]), np.float32)
    weights, first, fanout = np.empty(types.shape, np.float32), len(rows) - types.size, types.shape[1]
    for tree in range(len(users)):
        fusing.add_scaled(1, x[users[tree]], who[tree])
    for parent in range(len(types)):
        own, top, total = weights[parent], np.float32(-np.inf), np.float32(0)
        for child in range(fanout):
            own[child] = fusing.dot(who[owners[parent]], relations[types[parent, child]])
            top = max(top, own[child])
        for child in range(fanout):
            own[child] = np.exp(own[child] - top)
            total += own[child]
        fusing.add_scaled(1, x[rows[parent]], out[parent])
        for child in range(fanout):
            own[child] /= total
            fusing.add_scaled(own[child], x[rows[first + parent * fanout + child]], out[parent])
    return who, out, weights


@helper
def _tree_means_backward(
    users: Array, rows: Array, owners: Array, types: Array, x: Array, relations: Array, weights: Array,
    who_grad: Array, grad: Array, weight_grad: Array,
) -> tuple[Array, Array]:  # fmt: skip
    x_grad, relation_grad = np.zeros_like(x), np.zeros_like(relations)
    first, fanout, of_weights = len(rows) - types.size, types.shape[1], np.empty(types.shape[1], np.float32)
    for tree in range(len(users)):
        fusing.add_scaled(1, who_grad[tree], x_grad[users[tree]])
    for parent in range(len(types)):
        user, mean = users[owners[parent]], np.float32(0)
        fusing.add_scaled(1, grad[parent], x_grad[rows[parent]])
        for child in range(fanout):
            row = rows[first + parent * fanout + child]
            fusing.add_scaled(weights[parent, child], grad[parent], x_grad[row])
            of_weights[child] = fusing.dot(grad[parent], x[row]) + weight_grad[parent, child]
            mean += weights[parent, child] * of_weights[child]
        for child in range(fanout):
            kind, of_score = types[parent, child], weights[parent, child] * (of_weights[child] - mean)
            fusing.add_scaled(of_score, relations[kind], x_grad[user])
            fusing.add_scaled(of_score, x[user], relation_grad[kind])
    return x_grad, relation_grad


def merged_by_type(block: Block, x: Tensor) -> tuple[Block, Tensor]:
    """A block and rows that give `own_plus_mean` the same result, from one edge for each node and type.

    A type's edges weigh the same for any user, so one edge from their sources' mean can stand for them.
    """
    keys = block.destinations.astype(np.int64) * block.num_types + block.types
    keys, merged, counts = np.unique(keys, return_inverse=True, return_counts=True)
    (destinations, types), own = np.divmod(keys, block.num_types), block.num_destinations
    members = Block.from_edges(block.sources, merged, block.types, (len(x), len(keys), block.num_types))
    x = torch.cat([x[:own], ops.propagate(members, x) / torch.from_numpy(counts[:, None])])
    starts = np.searchsorted(destinations, np.arange(own + 1))
    return Block(starts, own + np.arange(len(keys)), types, len(x), block.num_types, counts), x


def own_plus_mean(block: Block, x: Tensor, interests: Tensor) -> Tensor:
    """`[destinations, users, width]`: each node's own row plus its sources', under a softmax over its edges.

    `x` is `[sources, users or 1, width]`, and every node needs an edge. An edge's score is its type's entry
    in `interests`, `[types, users]`, and its weight says how often it counts. This and `tanh_dots` have no
    gradients, and are only for rows of which `fusing.suits` holds.
    """
    out = x.new_empty(block.num_destinations, interests.shape[1], x.shape[2])
    # float64 keeps a row's sum above zero, also if its types all score far below the user's favourite.
    likes, counts = interests.double().softmax(dim=0), block.weights_like(x)
    parts = block.by_destination.parts(torch.get_num_threads())
    launch(_own_plus_mean, parts, block.starts, block.sources, block.types, counts, x, likes, out)
    return out


def tanh_dots(x: Tensor, who: Tensor) -> Tensor:
    """`[nodes, users]`: tanh of `x`, `[nodes, users, width]`, times each user's row of `who`."""
    out = x.new_empty(x.shape[:2])
    launch(_tanh_dots, x, who, out)
    return out


@helper
def _own_plus_mean_rows(
    begin: int, end: int, starts: Array, sources: Array, types: Array, counts: Array,
    x: Array, likes: Array, out: Array,
) -> None:  # fmt: skip
    users, groups, totals = likes.shape[1], x.shape[2] // lanes.COUNT, np.empty(likes.shape[1])
    size, step = x.shape[1] * groups, min(x.shape[1] - 1, 1) * groups
    weights = np.empty(users, np.float32)
    for row in range(begin, end):
        first, last = np.int64(starts[row]), np.int64(starts[row + 1])
        totals[:] = 0
        for edge in range(first, last):
            count, kind = counts[edge, 0], types[edge]
            for user in range(users):
                totals[user] += count * likes[kind, user]
        for edge in range(first, last):
            count, kind, source = counts[edge, 0], types[edge], np.int64(sources[edge])
            for user in range(users):
                weights[user] = count * likes[kind, user] / totals[user]
            for k in range(groups):
                for user in range(users):
                    at, within = (row * users + user) * groups + k, user * step + k
                    before = lanes.load(x, row * size + within) if edge == first else lanes.load(out, at)
                    term = lanes.filled(weights[user]) * lanes.load(x, source * size + within)
                    lanes.store(out, at, before + term)


@kernel
def _own_plus_mean(
    parts: Array,
    starts: Array,
    sources: Array,
    types: Array,
    counts: Array,
    x: Array,
    likes: Array,
    out: Array,
) -> None:
    for part in prange(len(parts) - 1):
        _own_plus_mean_rows(parts[part], parts[part + 1], starts, sources, types, counts, x, likes, out)


@helper
def _tanh_dots_of_node(x: Array, who: Array, out: Array) -> None:
    groups = who.shape[1] // lanes.COUNT
    for user in range(len(who)):
        sums = lanes.filled(0)
        for at in range(user * groups, (user + 1) * groups):
            sums = fusing.multiply_add(fusing.tanh(lanes.load(x, at)), lanes.load(who, at), sums)
        out[user] = lanes.total(sums)


@kernel
def _tanh_dots(x: Array, who: Array, out: Array) -> None:
    for node in prange(len(x)):
        _tanh_dots_of_node(x[node], who, out[node])
