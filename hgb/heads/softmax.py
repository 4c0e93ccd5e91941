"""The softmax loss of links, over all the tails of their relation or a sample of them."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import softplus
from torch.utils.checkpoint import checkpoint

from hgb import ops
from hgb.core.graph import Array, Graph, Relation
from hgb.core.pairs import row_numbers
from hgb.nn import PairDecoder

SCORES_PER_CHUNK = 2**23
SCALE_PACE = 5  # Adam moves a number by about lr a step, and the scale may have to grow tenfold
NO_RIVAL = -1e9  # finite, so that a head which is linked to every tail still has a gradient
FEWEST_COLD, MOST_COLD = 0.05, 0.5

Hide = Annotated[float, Field(gt=0, le=0.5, description="largest share of links in a step, if loss=softmax")]
RivalCount = Annotated[int, Field(ge=1, description="tails in the softmax, sampled if there are more")]


class Rivals(NamedTuple):
    tails: Array  # distinct, by id within their type
    nodes: Array  # the same by global id
    log_weights: Array  # minus the logarithm of each one's chance to be drawn


class TailSampler:
    """Draws `count` distinct tails: half of them evenly, and half by their number of links.

    The well-linked tails hold most of a softmax's sum, so a uniform sample would estimate it poorly.
    """

    def __init__(self, degrees: Array, first: int, count: int) -> None:
        self.first, self.count = first, min(count, len(degrees))
        self.order = np.argsort(-degrees, kind="stable")
        shares = degrees[self.order] + max(degrees.mean(), 1e-9)
        # The tails whose chance would pass 1 are always drawn, and the others share the remaining places.
        scales = (self.count - np.arange(len(shares))) / np.cumsum(shares[::-1])[::-1]
        self.chances = np.minimum(shares * scales[np.argmax(shares * scales <= 1)], 1)
        self.ends = np.cumsum(self.chances)

    def draw(self, random: np.random.RandomState) -> Rivals:
        if self.count == len(self.order):
            return Rivals(self.order, self.order + self.first, np.zeros(self.count))
        # Evenly spaced points meet each tail with exactly its chance, at a cost that only `count` sets.
        places = np.searchsorted(self.ends[:-1], random.random_sample() + np.arange(self.count), side="right")
        return Rivals(self.order[places], self.order[places] + self.first, -np.log(self.chances[places]))


def cold_share(trained: Array, validated: Array) -> float:
    """How many of the validation links have a head without a training link, as under a split by time."""
    share = np.isin(validated, trained, invert=True).mean()
    return min(share, MOST_COLD) if share >= FEWEST_COLD else 0.0


def hidden_together(pairs: Array, size: int, cold: float) -> list[Array]:
    """An epoch's batches, as positions in `pairs`, which has each link's two global ids.

    The links between two nodes follow one another, since each hides the others. So do all the links of a
    share `cold` of the heads: only then does a model learn what to suggest to a head that has none.
    """
    places = torch.randperm(len(pairs)).numpy()[row_numbers(np.sort(pairs, axis=1))]
    if cold:
        heads = row_numbers(pairs[:, 0])
        is_cold = torch.rand(len(pairs)).numpy()[heads] < cold
        places = np.where(is_cold, torch.randperm(len(pairs)).numpy()[heads] + 0.5, places)
    return np.array_split(np.argsort(places, kind="stable"), ceil(len(pairs) / size))


class SoftmaxLoss(nn.Module):
    """Sets each link against the tails that its head lacks, as the filtered ranks do."""

    def __init__(
        self, graph: Graph, relations: Sequence[Relation], known: list[sparse.csr_array], rivals: int
    ) -> None:
        """`known` has each relation's training links, `[heads, tails]`."""
        super().__init__()
        self.graph, self.relations, self.known = graph, relations, known
        self.samplers = [
            TailSampler(known.sum(axis=0), graph.offsets[each.tail], rivals)
            for each, known in zip(relations, self.known, strict=True)
        ]
        self.most = max(each.count for each in self.samplers)
        # Scores of unit-length embeddings span too little to tell one tail from thousands.
        self.log_scale = nn.Parameter(torch.zeros(()))

    def draw(self, random: np.random.RandomState) -> list[Rivals]:
        return [each.draw(random) for each in self.samplers]

    def forward(
        self,
        decoder: PairDecoder,
        links: Array,
        own: Tensor,
        rivals: list[Rivals],
        nodes: Array,
        rows: Tensor,
    ) -> Tensor:
        """The mean loss of the `links`, whose scores are `own`. `rows` embed the sorted `nodes`."""
        scale, total = (SCALE_PACE * self.log_scale).exp(), own.new_zeros(())
        for position in np.unique(links[:, 0]).tolist():
            drawn, mine = rivals[position], np.flatnonzero(links[:, 0] == position)
            heads, head_of = np.unique(links[mine, 1], return_inverse=True)
            first = self.graph.offsets[self.relations[position].head]
            sources, tails = (
                ops.take_rows(rows, np.searchsorted(nodes, each)) for each in (heads + first, drawn.nodes)
            )
            score = partial(decoder.all_pairs, position)
            sums = _log_sums(score, sources, tails, scale, self.known[position][heads], drawn)
            total = total + softplus(ops.take_rows(sums, head_of) - scale * ops.take_rows(own, mine)).sum()
        return total / len(links)


def _log_sums(
    score: Callable[[Tensor, Tensor], Tensor],
    heads: Tensor,
    tails: Tensor,
    scale: Tensor,
    known: sparse.csr_array,
    drawn: Rivals,
) -> Tensor:
    """For each head, the logarithm of the estimated sum of exp(score) over the tails that it lacks.

    `tails` are the rows of the `drawn` ones, and `known` has a row for each head and a column for every tail.
    """
    known, weights = known[:, drawn.tails], ops.to_device(drawn.log_weights, tails.device, tails.dtype)

    def sums(rows: Tensor, tails: Tensor, linked: sparse.csr_array) -> Tensor:
        scores = torch.addcmul(weights, score(rows, tails), scale)
        places = tuple(ops.to_device(each, scores.device, torch.int64) for each in linked.nonzero())
        scores[places] = scores.new_full((), NO_RIVAL)  # a plain number would be a copy that waits
        return scores.logsumexp(dim=1)

    if len(heads) <= (size := max(SCORES_PER_CHUNK // len(tails), 1)):
        return sums(heads, tails, known)
    # Each chunk's scores are computed again for the gradient, so that only one is ever held.
    chunks = enumerate(heads.split(size))
    return torch.cat(
        [
            checkpoint(sums, rows, tails, known[at * size : (at + 1) * size], use_reentrant=False)
            for at, rows in chunks
        ]
    )
