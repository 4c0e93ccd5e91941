"""Refusing a model that would read rows from after an example's time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from hgb.core.errors import HGBError
from hgb.core.graph import Features, Graph
from hgb.core.problem import Problem
from hgb.heads import Head

PROBED = 64


def require_no_future(name: str, make: Callable[[Problem], Head], problem: Problem) -> None:
    """A user's model inherits its claim, and may yet have counted degrees, say, over the whole graph.

    `make` must build from the same seed each time.
    """
    assert problem.graph.timeline is not None
    times, train = problem.graph.timeline.times, problem.train.queries
    middle = np.median(times[train])
    earlier = train[times[train] <= middle]
    asked = earlier[np.argsort(times[earlier], kind="stable")[-PROBED:]]
    with torch.no_grad():
        whole, cut = (make(each).eval()(asked) for each in (problem, _until(problem, middle)))
    if not torch.allclose(whole, cut, rtol=1e-4, atol=1e-5, equal_nan=True):
        raise HGBError(
            f"{name} answers otherwise when the rows after an example's time are changed, so it would see "
            "the future. Let it read the graph and the features only through its plan, and no label."
        )


def _until(problem: Problem, moment: float) -> Problem:
    """Without the later edges, and with other features and labels for the later nodes."""
    graph, timeline, train = problem.graph, problem.graph.timeline, problem.train
    assert timeline is not None
    kept = {relation: graph.edge_times(relation) <= moment for relation in graph.edges}
    edges = {relation: each[:, kept[relation]] for relation, each in graph.edges.items()}
    timeline = replace(timeline, edges={each: times[kept[each]] for each, times in timeline.edges.items()})

    def rolled(is_later: np.ndarray) -> np.ndarray:
        order = np.arange(len(is_later))
        order[is_later] = np.roll(order[is_later], 1)
        return order

    def changed(name: str, rows: Features) -> Features:
        return None if rows is None else rows[rolled(graph.node_times(name) > moment)]

    features = {name: changed(name, rows) for name, rows in graph.features.items()}
    labels = replace(train, targets=train.targets[rolled(timeline.known[train.queries] > moment)])
    return replace(problem, graph=Graph(graph.num_nodes, edges, features, timeline=timeline), train=labels)
