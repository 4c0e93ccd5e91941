"""Lets `hgb diagnose` see a model's hidden states. At any other time it does nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from torch import Tensor

from hgb.core.graph import Array

States = list[tuple[Array, Tensor]]

_states: ContextVar[States | None] = ContextVar("states", default=None)


def traced(nodes: Array, rows: Tensor, matters: Array | None = None) -> Tensor:
    """Return a hidden state as it is, and show it to `hgb diagnose`.

    Args:
        nodes: Global ids. The rows belong to the first of them.
        rows: The state, `[nodes or fewer, ...]`.
        matters: By global id, whether a node's state here can reach an output, if not all can.
    """
    if (states := _states.get()) is not None:
        kept = np.arange(len(rows)) if matters is None else np.flatnonzero(matters[nodes[: len(rows)]])
        states.append((nodes[kept], rows.detach().flatten(1)[kept]))
    return rows


def is_tracing() -> bool:
    """Whether `traced` is recording, for a model whose shortcut skips a hidden state."""
    return _states.get() is not None


@contextmanager
def tracing() -> Iterator[States]:
    states: States = []
    token = _states.set(states)
    try:
        yield states
    finally:
        _states.reset(token)
