"""How a model tells the memory check what it is about to take."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from hgb.ops.backends import is_fused

FLOAT, INDEX = 4, 8  # bytes
# For each edge, a block stores a source and a type. In training, the back end adds the destination, a weight
# and two orders. Finding the order by source takes four more indices for a moment.
STORED_EDGE, TRAINED_EDGE, SORTING_EDGE = 8, 24, 32
# Freed tensors leave gaps between the others, which later ones do not fill exactly.
FRAGMENTATION = 1.2
# Structures up to this size are built even where a refusal is certain, so that it can give the whole need.
TRIFLE = 200 * 10**6


class NoRoomError(Exception):
    """Ends the building of a model that cannot fit."""


@dataclass
class Ledger:
    """The bytes that a model has announced while it is built, besides its parameters and buffers."""

    room: float
    parameters: float = 0  # with the copies that training makes
    kept: float = 0
    passing: float = 0
    step: float = 0
    advice: str = ""
    step_share: float = 1  # less than all where the model will only predict

    @property
    def needed(self) -> float:
        return self.kept + max(self.passing, self.parameters + FRAGMENTATION * self.step_share * self.step)


_ledger: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


def reserve(kept: float = 0, passing: float = 0, *, step: float = 0, advice: str = "") -> None:
    """Announce a large structure in a model's constructor, before building it.

    If the run cannot fit, it is refused here. Parameters and buffers need no call, since the memory check
    sees them by itself. Outside a run this does nothing.

    Args:
        kept: The bytes that the structure holds from then on.
        passing: Further bytes that building it takes for a while.
        step: The bytes of a training step, if they are known already. A refusal then counts them too.
        advice: The settings that make it smaller, as in `"Lower hops"`.
    """
    if (ledger := _ledger.get()) is None:
        return
    ledger.kept += kept
    ledger.passing, ledger.step = max(ledger.passing, passing), max(ledger.step, step)
    ledger.advice = advice or ledger.advice
    if ledger.needed > ledger.room and ledger.kept + passing > TRIFLE:
        raise NoRoomError


def attention_bytes(heads: int, edges: Sequence[int]) -> int:
    """What attention weights take at a step's peak, given each layer's number of edges.

    A layer keeps them before and after dropout, and the gradients of the largest pass. Back ends other than
    the fused one also keep the scores, and index each edge once for every head.
    """
    return (2 if is_fused() else 3) * FLOAT * heads * (sum(edges) + max(edges))


@contextmanager
def recording(ledger: Ledger) -> Iterator[None]:
    token = _ledger.set(ledger)
    try:
        yield
    finally:
        _ledger.reset(token)
