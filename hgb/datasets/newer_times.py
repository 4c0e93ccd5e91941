"""The times of newer data, in the terms of the timeline that a model was trained on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hgb.core.as_of import cut_at, with_examples
from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph, Relation
from hgb.core.timeline import ALWAYS, Timeline
from hgb.datasets.dataset import Dataset
from hgb.datasets.importing.timed_target import distinct_timed_edges


class Times(NamedTuple):
    """What newer data says of time, in its own order."""

    nodes: Mapping[str, Array]
    edges: Mapping[Relation, Array]
    is_dated: bool | None  # None if nothing has a time
    until: float  # later rows were left out
    examples: Timeline | None = None  # of an import


def times_of(data: Dataset) -> Times | None:
    """Return those of a dataset, if its labels are split by time."""
    if (timeline := data.graph.timeline) is None:
        return None
    return Times(timeline.nodes, timeline.edges, timeline.is_dated, timeline.until, timeline)


def with_times(
    old: Graph, grown: Graph, times: Times | None, positions: Mapping[str, Array], place: str
) -> tuple[Graph, Array]:
    """Return the grown graph with its timeline and examples, and which of those the newer data lacks.

    Args:
        old: The trained graph.
        grown: The newer one, without the examples' type. Its edges are in the order of `times`.
        times: The newer data's.
        positions: Where each newer node is in `grown`.
        place: What messages call the newer data.
    """
    trained = old.timeline
    assert trained is not None
    times = _alike(trained, grown, times, place)
    nodes, edges, edge_times = {}, dict(grown.edges), {}
    for name, before in trained.nodes.items():
        nodes[name] = np.append(before, np.full(grown.num_nodes[name] - len(before), ALWAYS))
        nodes[name][positions[name]] = times.nodes[name]
    for relation in trained.edges:
        own = times.edges.get(relation, np.zeros(0))
        edges[relation], edge_times[relation] = distinct_timed_edges(edges[relation], own)
    graph = Graph(
        {**grown.num_nodes, trained.example: len(trained.times)},
        edges,
        {**grown.features, trained.example: None},
        timeline=replace(cut_at(trained, trained.stated, times.until), nodes=nodes, edges=edge_times),
    )
    subjects = positions[trained.subject]
    if times.examples is None:
        return graph, np.isin(trained.subjects, subjects, invert=True)
    graph, present = with_examples(graph, subjects[times.examples.subjects], times.examples.stated)
    return graph, np.bincount(present, minlength=graph.num_nodes[trained.example]) == 0


def _alike(trained: Timeline, grown: Graph, times: Times | None, place: str) -> Times:
    """A row that lost its time would be read as of any time. One that gained it meets no trained weight."""
    if times is None or (times.examples or trained).subject != trained.subject:
        raise HGBError(
            f"The model answers for {trained.subject} as of a time, but {place} has no such labels split by "
            "time. Give the description of its tables instead."
        )
    used = [relation for relation, edges in grown.edges.items() if edges.size]
    for names, before, now in (
        (grown.num_nodes, trained.nodes, times.nodes),
        (used, trained.edges, times.edges),
    ):
        for name in (each for each in names if (each in before) != (each in now)):
            had, has, fix = (
                ("a time", "none", "its `time`") if name in before else ("no time", "one", "`time: none`")
            )
            raise HGBError(
                f"In training {name} had {had}, but in {place} it has {has}. Give it {fix}, or train again."
            )
    if times.is_dated not in (None, trained.is_dated):
        had, has = ("dates", "plain numbers") if trained.is_dated else ("plain numbers", "dates")
        raise HGBError(f"In training the times were {had}, but those of {place} are {has}. Write them alike.")
    return times
