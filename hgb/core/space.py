"""Search spaces: for each setting, the values that tuning may try."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from hgb.core.features import feature_inputs
from hgb.core.problem import Problem

Space: TypeAlias = Mapping[str, Sequence[Any] | Callable[[Problem], Sequence[Any]]]


def offered(values: Sequence[Any] | Callable[[Problem], Sequence[Any]], problem: Problem) -> list[Any]:
    return list(values(problem) if callable(values) else values)


def feature_choices(problem: Problem) -> list[str]:
    """HGB's four ways to feed a model, less those that come to the same on this graph."""
    graph = problem.graph
    targets = ",".join(each for each in graph.num_nodes if each in problem.task.embedded_types)
    targets = graph.timeline.subject if graph.timeline else targets
    distinct: dict[tuple[str, ...], str] = {}
    for choice in ("all", "none", f"{targets}:onehot", f"{targets}:zeros"):
        inputs = tuple(feature_inputs(graph, choice).values())
        if problem.task.transductive or "onehot" not in inputs:
            distinct.setdefault(inputs, choice)
    return list(distinct.values())


# Every model that learns starts from these, so that none has the advantage of a wider range.
SHARED: Space = {
    "lr": (1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 2e-2, 5e-2),
    "weight_decay": (0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2),
    "features": feature_choices,
    "loss": ("softmax", "bce"),
    "decoder": ("dot", "distmult", "bilinear"),
}
