"""Finding and adding a timeline's examples by their subject and time."""

from dataclasses import replace

import numpy as np

from hgb.core.graph import Array, Graph
from hgb.core.pairs import row_numbers
from hgb.core.timeline import Timeline


def find_examples(timeline: Timeline, subjects: Array, times: Array) -> Array:
    """Return the position of the example of each subject and stated time, or -1."""
    pairs = np.column_stack([np.append(timeline.subjects, subjects), np.append(timeline.stated, times)])
    stored, asked = np.split(row_numbers(pairs), [len(timeline.times)])
    positions = np.full(len(pairs), -1)
    positions[stored] = np.arange(len(stored))
    return positions[asked]


def with_examples(graph: Graph, subjects: Array, times: Array) -> tuple[Graph, Array]:
    """Return a graph with these distinct examples, and their positions. Those that it lacked come last."""
    timeline = graph.timeline
    assert timeline is not None
    positions = find_examples(timeline, subjects, times)
    new = np.flatnonzero(positions < 0)
    positions[new] = len(timeline.times) + np.arange(len(new))
    timeline = replace(
        cut_at(timeline, np.append(timeline.stated, times[new]), timeline.until),
        subjects=np.append(timeline.subjects, subjects[new]),
        known=np.append(timeline.known, np.full(len(new), np.inf)),  # no model has their labels
    )
    counts = {**graph.num_nodes, timeline.example: len(timeline.times)}
    return replace(graph, num_nodes=counts, timeline=timeline), positions


def cut_at(timeline: Timeline, stated: Array, until: float) -> Timeline:
    """Return the timeline with examples of the `stated` times, which read no further than `until`."""
    return replace(timeline, times=np.minimum(stated, until), until=until, uncut=stated)


def as_stale_as_the_test(timeline: Timeline, train: Array, valid: Array, seed: int) -> Timeline:
    """Return the timeline in which these examples go without their latest rows, as the test's do by `until`.

    A model that has only met fresh rows would trust old ones as much. Each training example lags as far as a
    random later one does, and the validation examples read no row from their own period.
    """
    stated, times = timeline.stated, timeline.times.copy()
    lags = (stated - times)[stated > stated[valid].max()]
    if not lags.any():
        return timeline
    times[train] = stated[train] - np.random.RandomState(seed).choice(lags, len(train))
    times[valid] = np.maximum(stated[valid] - lags.max(), stated[valid].min())
    return replace(timeline, times=times)
