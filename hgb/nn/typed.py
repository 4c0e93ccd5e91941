"""Weights by node type or relation, applied to the rows of one block."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgb import ops
from hgb.core.graph import Array


class Runs(NamedTuple):
    """Consecutive rows of one kind. A plan has few, since it sorts each hop's nodes by id."""

    kinds: list[int]
    sizes: list[int]

    @classmethod
    def of(cls, kinds: Array) -> "Runs":
        firsts = np.flatnonzero(np.diff(kinds, prepend=-1))
        if len(firsts) == 0:
            return cls([0], [0])
        return cls(kinds[firsts].tolist(), np.diff(firsts, append=len(kinds)).tolist())

    def split(self, x: Tensor) -> list[tuple[int, Tensor]]:
        return list(zip(self.kinds, x.split(self.sizes), strict=True))


def typed_linear(x: Tensor, runs: Runs, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Each row times its kind's matrix in `weight` [kinds, in, out], plus its kind's row of `bias`."""
    weights = weight.unbind()
    parts = [ops.matmul(rows, weights[kind]) for kind, rows in runs.split(x)]
    if bias is not None:
        biases = bias.unbind()
        parts = [part.add_(biases[kind]) for kind, part in zip(runs.kinds, parts, strict=True)]
    return torch.cat(parts)


class RelationRows(NamedTuple):
    """A block's edges regrouped, with a row for each relation and destination that has any."""

    messages: ops.Block  # from the sources to the rows
    merge: ops.Block  # from the rows to the destinations
    destinations: Array  # of the rows
    relations: Runs


def relation_rows(block: ops.Block) -> RelationRows:
    if "relation_rows" not in block.derived:
        count = block.num_destinations
        keys, row_of_edge = np.unique(
            block.types.astype(np.int64) * count + block.destinations, return_inverse=True
        )
        relations, destinations = np.divmod(keys, count)
        rows, kinds = len(keys), block.num_types
        block.derived["relation_rows"] = RelationRows(
            ops.Block.from_edges(block.sources, row_of_edge, block.types, (block.num_sources, rows, kinds)),
            ops.Block.from_edges(np.arange(rows), destinations, relations, (rows, count, kinds)),
            destinations,
            Runs.of(relations),
        )
    return block.derived["relation_rows"]
