"""From saved weights back to a predictor, on the graph of their training or on a grown one.

In a grown graph each type's trained nodes keep their positions, new nodes follow them, and the edges are any.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from hgb.core.config import Training
from hgb.core.errors import HGBError
from hgb.core.graph import Graph
from hgb.core.problem import Problem
from hgb.core.spec import ModelSpec, task_key
from hgb.heads import Head
from hgb.loading import find_model, model_names
from hgb.training.fit import Hardware, Predictor, build
from hgb.training.growing import adds_only_examples, as_trained, grown_weights, with_isolated_nodes

PROBED_QUERIES = 64


class Saved(NamedTuple):
    spec: ModelSpec
    config: Training
    weights: Mapping[str, Tensor]
    seed: int


class UnfitWeightsError(HGBError):
    """The weights are not those of the model as its code is now."""


class NotInductiveError(HGBError):
    """The model answers only on the graph that it was trained on. `cause` says why."""

    def __init__(self, spec: ModelSpec, problem: Problem, cause: str) -> None:
        specs = (find_model(name) for name in model_names())
        able = [each.name for each in specs if task_key(each, problem.task) and each.encoder.inductive]
        self.cause = f"{spec.name} takes no new nodes or edges, since {cause}."
        super().__init__(f"{self.cause} These models do: {', '.join(able)}.")


def restore(saved: Saved, problem: Problem, hardware: Hardware, graph: Graph | None = None) -> Predictor:
    """The model that was trained on `problem`. With a grown `graph`, it answers on that instead."""
    if graph is None:
        return _loaded(saved, _built(saved, problem, hardware), saved.weights, hardware)
    is_inductive = saved.spec.encoder is None or saved.spec.encoder.inductive
    only_examples = adds_only_examples(graph, problem.graph)  # which any model that keeps time should take
    if not (is_inductive or only_examples):
        raise _not_declared(saved.spec, problem)
    derived: Collection[str] = ()
    if not (is_inductive and saved.spec.name in model_names()):
        derived = probe(saved, problem, hardware, graph if only_examples else None)
    return _grown(saved, _built_on(graph, saved, problem, hardware), problem, hardware, derived)


def probe(saved: Saved, problem: Problem, hardware: Hardware, graph: Graph | None = None) -> list[str]:
    """Refuse a model whose answers move when isolated nodes are added, since a subclass inherits its claim.

    Returns the names of the saved tensors that only restate the graph, and would bring the old one back.
    `graph` is the trained one with such nodes, by default a few of each type.
    """
    model = _built(saved, problem, hardware)
    larger = _built_on(graph or with_isolated_nodes(problem.graph), saved, problem, hardware)
    derived, others = [], larger.state_dict()
    for key, own in model.state_dict(keep_vars=True).items():
        if (
            not own.requires_grad
            and key in others
            and key in saved.weights
            and own.cpu().equal(saved.weights[key].cpu())
        ):
            # One that moves and keeps its shape is a statistic or a random draw, which the weights rely on.
            moves = own.is_floating_point() and own.shape == others[key].shape and not own.equal(others[key])
            derived += [] if moves else [key]
    queries = problem.valid.queries[:: -(-len(problem.valid) // PROBED_QUERIES)]
    with _loaded(saved, model, saved.weights, hardware).evaluating():
        before = model(queries)
    with _grown(saved, larger, problem, hardware, derived).evaluating():
        after = larger(queries)[..., : before.shape[-1]]  # each new item adds a column
    if not torch.allclose(after, before, rtol=1e-3, atol=1e-4):
        raise NotInductiveError(saved.spec, problem, "its answers change when unconnected nodes are added")
    return derived


def _built_on(graph: Graph, saved: Saved, trained: Problem, hardware: Hardware) -> Head:
    model = _built(saved, trained.task.on_graph(trained, as_trained(graph, trained.graph)), hardware)
    if not (model.encoder.inductive or adds_only_examples(graph, trained.graph)):
        raise _not_declared(saved.spec, trained)
    return model


def _grown(
    saved: Saved, model: Head, trained: Problem, hardware: Hardware, derived: Collection[str]
) -> Predictor:
    weights = {**saved.weights, **{key: own for key, own in model.state_dict().items() if key in derived}}
    try:
        return _loaded(saved, model, grown_weights(weights, model, trained), hardware)
    except UnfitWeightsError as error:
        cause = f"its weights do not fit such a graph ({str(error).rstrip('.')})"
        raise NotInductiveError(saved.spec, trained, cause) from None


def _built(saved: Saved, problem: Problem, hardware: Hardware) -> Head:
    with hardware.seeded(saved.seed):
        return build(saved.spec, problem, saved.config, hardware)


def _loaded(saved: Saved, model: Head, weights: Mapping[str, Tensor], hardware: Hardware) -> Predictor:
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise UnfitWeightsError(" ".join(str(error).split("\n", 1)[-1].split())[:300]) from None
    return Predictor(model, hardware, saved.seed, spec=saved.spec, config=saved.config)


def _not_declared(spec: ModelSpec, problem: Problem) -> NotInductiveError:
    if spec.name in model_names():
        return NotInductiveError(spec, problem, "what it has learnt is tied to the graph of its training")
    return NotInductiveError(spec, problem, "its class does not state `inductive = True`")
