"""Finding the last hidden states of an encoder whose rows are already the outputs."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hgb import ops
from hgb.core.graph import Array
from hgb.nn.trace import States, tracing


def find_last_hidden(encoder: Any, nodes: Array) -> Tensor | None:
    """The sorted `nodes`' inputs to the layer that gives the outputs, or else their last traced state."""
    calls = list[tuple[Tensor, Tensor]]()

    def note(layer: nn.Module, given: tuple[Any, ...], made: Any) -> None:
        x = given[0] if given else None
        if not (isinstance(x, Tensor) and isinstance(made, Tensor) and x.ndim > 1):
            return
        # A layer that keeps the shape, such as a normalisation, gets class scores itself.
        if made.shape == (len(x), encoder.width) and (x.shape != made.shape or isinstance(layer, nn.Linear)):
            calls.append((x, made))

    with ExitStack() as hooks, tracing() as states:
        for layer in (each for each in encoder.modules() if not isinstance(each, nn.Sequential)):
            hooks.enter_context(layer.register_forward_hook(note))
        outputs = encoder(encoder.plan(nodes))
    # The outputs must be that layer's own rows, or its inputs could be those of other nodes.
    for given, made in calls:
        rows = np.arange(len(nodes)) if len(made) == len(nodes) else nodes
        if rows[-1] < len(made) and torch.equal(ops.take_rows(made, rows), outputs):
            return ops.take_rows(given, rows).flatten(1)
    return _last_traced(states, nodes)


def _last_traced(states: States, nodes: Array) -> Tensor | None:
    """One state for all the nodes, since those of two layers do not share a space."""
    for ids, state in reversed(states):
        if np.isin(nodes, ids).all():
            order = np.argsort(ids)
            return ops.take_rows(state, order[np.searchsorted(ids, nodes, sorter=order)])
    return None
