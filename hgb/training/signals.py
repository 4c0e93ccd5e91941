"""Measuring how signals and gradients pass through a model's layers."""

from collections import defaultdict
from functools import partial
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import parametrize

from hgb.core.graph import Array
from hgb.heads import Head
from hgb.nn.layered import EXAMPLES_PER_CHUNK
from hgb.nn.trace import States, tracing
from hgb.training.ortho import named_transforms

MOST_NODES = 2000  # smoothness compares every pair


def forward_signals(model: Head) -> dict[str, float | None]:
    """Magnification and smoothness, on a fixed sample of the nodes that the task embeds."""
    problem, encoder, was_training = model.problem, model.encoder, model.training
    nodes = _sample(problem.graph.nodes_of_types(problem.task.embedded_types))
    if timeline := problem.graph.timeline:  # one chunk of pasts, which starts with a row for each example
        nodes = _sample(nodes, EXAMPLES_PER_CHUNK)
    with torch.no_grad(), parametrize.cached(), tracing() as states:
        first, last = None, model.eval().encoder(encoder.plan(nodes))
    model.train(was_training)
    if timeline:
        offsets, count = problem.graph.offsets, len(nodes)
        roots = timeline.subjects[nodes - offsets[timeline.example]] + offsets[timeline.subject]
        rooted = (rows for ids, rows in states if any(np.array_equal(ids[:count], x) for x in (roots, nodes)))
        states = [(nodes, rows[:count]) for rows in rooted]
    if states:
        first, last = _first_and_last(states, nodes)
    # In float64, since a deep model's states can be too small or too large to square in float32.
    lengths = torch.linalg.vector_norm(last.double(), dim=1)
    directions = functional.normalize(last.double(), eps=1e-300)
    smoothness = 2 * torch.pdist(directions).sum() / len(last) ** 2
    if first is None:
        return {"magnification": None, "smoothness": _number(smoothness)}
    before = torch.linalg.vector_norm(first.double(), dim=1)
    return {
        "magnification": _number((lengths / before)[before > 0].mean()),
        "smoothness": _number(smoothness),
    }


class GradientLog:
    """The norm of the loss's gradient at each hidden transform, as a mean over each epoch's steps.

    Under Ortho-GConv it is taken at the weight that the layer uses, and without the regulariser's part,
    which is alike in all layers and would hide how the task's differs.
    """

    def __init__(self, model: Head) -> None:
        self.steps: dict[str, list[float]] = defaultdict(list)
        self.by_epoch: dict[str, list[float | None]] = {}
        for label, (module, name, _) in named_transforms(model.encoder).items():
            self.by_epoch[label] = []
            if parametrize.is_parametrized(module, name):
                ortho = module.get_submodule(f"parametrizations.{name}.0")
                ortho.register_forward_hook(partial(self._watch, label))
            else:
                getattr(module, name).register_hook(partial(self._note, label))

    def end_epoch(self) -> None:
        for label, epochs in self.by_epoch.items():
            norms = self.steps.pop(label, None)
            epochs.append(_number(fmean(norms)) if norms else None)

    def _watch(self, label: str, _: object, __: object, weight: Tensor) -> Tensor:
        for_layer = weight.view_as(weight)  # the regulariser has already taken `weight` itself
        if for_layer.requires_grad:
            for_layer.register_hook(partial(self._note, label))
        return for_layer

    def _note(self, label: str, gradient: Tensor) -> None:
        self.steps[label].append(gradient.double().norm().item())


def _first_and_last(states: States, wanted: Array) -> tuple[Tensor | None, Tensor]:
    """The first and last state of the nodes with the most states. One alone is only the last."""
    visits = np.bincount(np.concatenate([np.unique(nodes) for nodes, _ in states]))
    deepest = np.flatnonzero(visits == visits.max())
    chosen = np.intersect1d(wanted, deepest)
    if len(chosen) == 0:  # as when whole graphs are wanted, and the states are their nodes'
        chosen = _sample(deepest)

    def earliest(ordered: States) -> Tensor:
        missing, found, parts = chosen, [], []
        for nodes, rows in ordered:
            here, _, places = np.intersect1d(missing, nodes, return_indices=True)
            if len(here):
                missing = np.setdiff1d(missing, here)
                found.append(here)
                parts.append(rows[places])
        return torch.cat(parts)[np.argsort(np.concatenate(found))]

    return earliest(states) if visits.max() > 1 else None, earliest(states[::-1])


def _sample(nodes: Array, most: int = MOST_NODES) -> Array:
    return np.sort(np.random.RandomState(0).permutation(nodes)[:most])


def _number(value: Tensor | float) -> float | None:
    return float(value) if np.isfinite(float(value)) else None
