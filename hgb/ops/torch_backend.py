"""The ops in plain PyTorch: the reference for the other back ends, and the default on a GPU."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hgb.ops.block import Block

# CUDA's kernel gives each product 32 threads and numbers them in an int32. From 2**26 products on, it reads
# and writes outside its tensors.
DOTS_AT_ONCE = 2**25


def neighbour_sum(block: Block, x: Tensor, weights: Tensor) -> Tensor:
    return _NeighbourSum.apply(block, x, weights)


def edge_dot(block: Block, at_source: Tensor, at_destination: Tensor) -> Tensor:
    return _EdgeDot.apply(block, at_source, at_destination)


class _NeighbourSum(torch.autograd.Function):
    """Autograd's own gradient would keep two indices for each edge and head, and sort them at every step."""

    @staticmethod
    def forward(context: Any, block: Block, x: Tensor, weights: Tensor) -> Tensor:
        context.block = block
        context.save_for_backward(x, weights)
        return _into_destinations(block, x, weights)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        block, (x, weights), (_, wants_x, wants_weights) = _saved(context)
        of_x = _into_sources(block, gradient, weights).sum_to_size(x.shape) if wants_x else None
        return None, of_x, _dots(block, x, gradient) if wants_weights else None


class _EdgeDot(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, block: Block, at_source: Tensor, at_destination: Tensor) -> Tensor:
        context.block = block
        context.save_for_backward(at_source, at_destination)
        return _dots(block, at_source, at_destination)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        block, (at_source, at_destination), (_, wants_source, wants_destination) = _saved(context)
        of_source = _into_sources(block, at_destination, gradient) if wants_source else None
        return None, of_source, _into_destinations(block, at_source, gradient) if wants_destination else None


def _saved(context: Any) -> tuple[Block, tuple[Tensor, ...], tuple[bool, ...]]:
    return context.block, context.saved_tensors, context.needs_input_grad


def _into_destinations(block: Block, x: Tensor, weights: Tensor) -> Tensor:
    return _sums(block.index("starts", x.device)[:-1], block.index("sources", x.device), x, weights)


def _into_sources(block: Block, x: Tensor, weights: Tensor) -> Tensor:
    """The sum against the edges' direction. They are sorted by source once, on the device."""
    if (key := ("by_source", x.device)) not in block.derived:
        sources, order = block.index("sources", x.device).sort(stable=True)
        starts = torch.searchsorted(sources, torch.arange(block.num_sources, device=x.device))
        block.derived[key] = starts, block.index("destinations", x.device)[order], order
    starts, destinations, order = block.derived[key]
    return _sums(starts, destinations, x, weights.index_select(0, order))


def _sums(starts: Tensor, rows: Tensor, x: Tensor, weights: Tensor) -> Tensor:
    """For each of `starts` and each head, the weighted sum of the `rows` of `x` from there to the next."""
    heads, width = weights.shape[1], x.shape[2]
    if not len(rows) or not width:
        return x.new_zeros(len(starts), heads, width)
    # embedding_bag is a weighted sum of rows that never lists the rows. Each head has a run of its bags.
    head = torch.arange(heads, device=x.device)[:, None]
    sums = functional.embedding_bag(
        _flat_rows(rows, head, x).flatten(),
        x.detach().flatten(0, 1),
        (starts + head * len(rows)).flatten(),
        mode="sum",
        per_sample_weights=weights.detach().T.flatten(),
    )
    # Not a view, which autograd would forbid a layer to change in place.
    return sums.view(heads, len(starts), width).transpose(0, 1).clone(memory_format=torch.contiguous_format)


def _dots(block: Block, at_source: Tensor, at_destination: Tensor) -> Tensor:
    device, heads = at_source.device, at_destination.shape[1]
    head = torch.arange(heads, device=device)
    sources = _flat_rows(block.index("sources", device)[:, None], head, at_source)
    destinations = _flat_rows(block.index("destinations", device)[:, None], head, at_destination)
    # The gradient of embedding_bag's weights is the dot product of two listed rows, and lists neither. It
    # reads no offsets when it is given each entry's bag, and 0 is the mode "sum".
    kernel = torch.ops.aten._embedding_bag_per_sample_weights_backward
    tables, edges = (at_destination.flatten(0, 1), at_source.flatten(0, 1)), max(DOTS_AT_ONCE // heads, 1)
    dots = [
        kernel(*tables, rows.flatten(), head[:0], bags.flatten(), 0).view_as(rows)
        for rows, bags in zip(sources.split(edges), destinations.split(edges), strict=True)
    ]
    return torch.cat(dots)


def _flat_rows(nodes: Tensor, head: Tensor, x: Tensor) -> Tensor:
    """Where these nodes' heads lie in `x.flatten(0, 1)`. If `x` has one head, it serves them all."""
    return torch.add(head % x.shape[1], nodes, alpha=x.shape[1])


def edge_softmax(block: Block, scores: Tensor) -> Tensor:
    return _EdgeSoftmax.apply(block, scores)


class _EdgeSoftmax(torch.autograd.Function):
    """It keeps only its result, where autograd would keep three numbers for each edge and head."""

    @staticmethod
    def forward(context: Any, block: Block, scores: Tensor) -> Tensor:
        spread = block.index("destinations", scores.device)[:, None].expand_as(scores)
        largest = scores.new_zeros(block.num_destinations, scores.shape[1])
        largest.scatter_reduce_(0, spread, scores, "amax", include_self=False)
        powers = (scores - _per_edge(block, "destinations", largest)).exp_()
        context.block = block
        context.save_for_backward(weights := powers.div_(_totals(block, powers)))
        return weights

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        block, (weights,), _ = _saved(context)
        products = gradient * weights
        return None, products.addcmul_(weights, _totals(block, products), value=-1)


def _totals(block: Block, values: Tensor) -> Tensor:
    """For each edge, the sum over all the edges into its destination."""
    sums = values.new_zeros(block.num_destinations, values.shape[1])
    return _per_edge(
        block, "destinations", sums.index_add_(0, block.index("destinations", sums.device), values)
    )


def edge_scores(
    block: Block, at_source: Tensor, at_destination: Tensor, at_type: Tensor, slope: float
) -> Tensor:
    total = (
        _per_edge(block, "sources", at_source)
        + _per_edge(block, "destinations", at_destination)
        + _per_edge(block, "types", at_type)
    )
    return functional.leaky_relu(total, slope)


def attention(
    block: Block, at_source: Tensor, at_destination: Tensor, at_type: Tensor, slope: float
) -> Tensor:
    return edge_softmax(block, edge_scores(block, at_source, at_destination, at_type, slope))


def matmul(x: Tensor, weight: Tensor) -> Tensor:
    return x @ weight


def head_matmul(x: Tensor, weight: Tensor) -> Tensor:
    return torch.einsum("nhi,hio->nho", x, weight)


def unit_rows(x: Tensor) -> Tensor:
    return functional.normalize(x)


def dropout(x: Tensor, rate: float) -> Tensor:
    return functional.dropout(x, rate)


def elu_dropout(x: Tensor, rate: float) -> Tensor:
    return functional.dropout(functional.elu(x), rate)


def _per_edge(block: Block, key: str, values: Tensor) -> Tensor:
    return values.index_select(0, block.index(key, values.device))
