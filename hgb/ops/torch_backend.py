"""The ops in plain PyTorch: the reference for the other back ends, and the default on a GPU."""

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from hgb.ops.block import Block


def neighbour_sum(block: Block, x: Tensor, weights: Tensor) -> Tensor:
    sources, starts = block.index("sources", x.device), block.index("starts", x.device)
    # embedding_bag is a weighted sum of rows that never lists the rows.
    heads = [
        functional.embedding_bag(
            sources, rows, starts, mode="sum", per_sample_weights=weight, include_last_offset=True
        )
        for rows, weight in zip(x.expand(-1, weights.shape[1], -1).unbind(1), weights.unbind(1), strict=True)
    ]
    return torch.stack(heads, dim=1)


def edge_dot(block: Block, at_source: Tensor, at_destination: Tensor) -> Tensor:
    def one_head(source: Tensor, destination: Tensor) -> Tensor:
        return (_per_edge(block, "sources", source) * _per_edge(block, "destinations", destination)).sum(1)

    # Recomputing in the backward pass keeps one head's [edges, width] rows alive at a time.
    heads = zip(at_source.unbind(1), at_destination.unbind(1), strict=True)
    return torch.stack([checkpoint(one_head, *head, use_reentrant=False) for head in heads], dim=1)


def edge_softmax(block: Block, scores: Tensor) -> Tensor:
    destinations = block.index("destinations", scores.device)
    zeros = scores.new_zeros(block.num_destinations, scores.shape[1])
    spread = destinations[:, None].expand_as(scores)
    largest = zeros.scatter_reduce(0, spread, scores.detach(), "amax", include_self=False)
    powers = (scores - _per_edge(block, "destinations", largest)).exp()
    return powers / _per_edge(block, "destinations", zeros.index_add(0, destinations, powers))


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
