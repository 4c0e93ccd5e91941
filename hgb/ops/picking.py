"""Picking distinct rows out of several tables, without joining the tables first."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from hgb.core.graph import Array
from hgb.ops.transfer import to_device


class Picks(NamedTuple):
    """Which rows to pick, and how to take their gradient back."""

    runs: list[tuple[int, Array]]  # consecutive picks from one table, with their rows in it
    places: list[Array]  # for each table's rows, where they stand among the picks
    unpicked: list[Array]

    @classmethod
    def of(cls, rows: Array, sizes: Sequence[int]) -> "Picks | None":
        """`rows` count through all tables. None unless they are distinct, and come in long runs."""
        firsts, places = np.cumsum([0, *sizes]), np.full(sum(sizes), -1)
        places[rows] = np.arange(len(rows))
        tables = np.searchsorted(firsts[1:], rows, "right")
        cuts = np.flatnonzero(np.diff(tables, prepend=-1))
        if not 0 < 16 * len(cuts) <= len(rows) == np.count_nonzero(places >= 0):
            return None
        runs = zip(tables[cuts].tolist(), np.split(rows - firsts[tables], cuts[1:]), strict=True)
        by_table = np.split(places, firsts[1:-1])
        return cls(list(runs), [each.clip(0) for each in by_table], [np.flatnonzero(x < 0) for x in by_table])


class _Pick(Function):
    @staticmethod
    def forward(ctx: Any, picks: Picks, *tables_and_biases: Any) -> Tensor:
        tables, biases, ctx.picks = tables_and_biases[::2], tables_and_biases[1::2], picks
        sizes = [len(rows) for _, rows in picks.runs]
        out = tables[0].new_empty(sum(sizes), tables[0].shape[1])
        for (at, rows), part in zip(picks.runs, out.split(sizes), strict=True):
            torch.index_select(tables[at], 0, to_device(rows, out.device), out=part)
            if biases[at] is not None:
                part.add_(biases[at])
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grads: list[Tensor | None] = [None]
        for places, unpicked in zip(ctx.picks.places, ctx.picks.unpicked, strict=True):
            wanted = ctx.needs_input_grad[len(grads) : len(grads) + 2]
            if not any(wanted):
                grads += [None, None]
                continue
            own = grad.index_select(0, to_device(places, grad.device))
            own.index_fill_(0, to_device(unpicked, grad.device), 0)
            grads += [own, own.sum(0) if wanted[1] else None]
        return tuple(grads)


def pick(picks: Picks, parts: Sequence[tuple[Tensor, Tensor | None]]) -> Tensor:
    """The picked rows of the tables, each plus its table's bias if there is one."""
    return _Pick.apply(picks, *(each for part in parts for each in part))
