"""The checks of a set that is split by time."""

from dataclasses import replace

import numpy as np

from hgb.core.graph import Array, Graph
from hgb.core.moments import spelled
from hgb.core.problem import Examples, independent_relations
from hgb.core.timeline import Timeline
from hgb.datasets.dataset import Dataset
from hgb.evaluation.audit.untimed import untimed_inputs
from hgb.tasks.findings import Finding

NAMES_SHOWN = 8
OF_OTHER_EDGES = ("duplicate_edges", "reverse_edges")


def check_times(dataset: Dataset, test: Examples) -> list[Finding]:
    graph, timeline = dataset.graph, dataset.graph.timeline
    if dataset.provenance.get("time_rule") == "not kept":
        summary = (
            "hgb 0.1.0 split this set by time without keeping later rows from the models, so scores may rest "
            "on the future. Give each relation a `time`, and import it again."
        )
        return [Finding("time_rule", "warning", summary)]
    if timeline is None:
        timed = dataset.provenance.get("timed_relations")
        return [] if timed is None else [_untimed_relations(graph, timed)]
    labelled, problem = dataset.labelled, dataset.problem(0)
    parts = {"train": problem.train.queries, "valid": problem.valid.queries, "test": test.queries}
    return [
        _cut_offs(dataset.node_ids(timeline.example), parts),
        _untimed_relations(graph, list(map(str, timeline.edges))),
        _last_inputs(graph, timeline, test.queries),
        _new_subjects(graph, timeline, test.queries),
        _shared_subjects(timeline, labelled.queries, test.queries),
        untimed_inputs(graph, timeline, labelled + test),
    ]


def check_task(dataset: Dataset, test: Examples) -> list[Finding]:
    """The task's own findings. An earlier edge of a test pair, as a view before a sale, is no leak."""
    task, graph, timed = dataset.task, dataset.graph, dataset.provenance.get("timed_relations", ())
    findings, targets = task.audit(graph, dataset.labelled, test), task.edges_of(dataset.labelled)
    if paths := dataset.provenance.get("revealing_paths"):
        findings = [*findings, Finding("revealing_paths", "warning", " ".join(paths))]
    independent = independent_relations(task)
    skipped = [r for r in graph.edges if r in independent or (str(r) in timed and r not in targets)]
    if not skipped:
        return findings
    edges = {r: each[:, :0] if r in skipped else each for r, each in graph.edges.items()}
    but = (
        f" This skips the relations that have a time or are independent: {_listed(list(map(str, skipped)))}."
    )
    without = {
        each.check: replace(each, summary=each.summary + but)
        for each in task.audit(replace(graph, edges=edges), dataset.labelled, test)
        if each.check in OF_OTHER_EDGES
    }
    return [without.get(each.check, each) for each in findings]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:NAMES_SHOWN]) + ", ..." * (len(names) > NAMES_SHOWN)


def _cut_offs(ids: Array, parts: dict[str, Array]) -> Finding:
    """The examples are in order of time. Their ids say it, also past `until`, where the timeline stops."""
    spans = {
        name: [ids[end].rpartition("@")[2] for end in (at.min(), at.max())] for name, at in parts.items()
    }
    told = [
        f"{len(parts[name]):,} in {name}, from {first} to {last}" for name, (first, last) in spans.items()
    ]
    return Finding("cut_offs", "ok", f"The examples are {'; '.join(told)}.", spans)


def _untimed_relations(graph: Graph, timed: list[str]) -> Finding:
    names = [name for name in map(str, graph.edges) if name not in timed]
    summary = "Every relation has a time."
    if names:
        shown = _listed(names)
        summary = f"These relations have no time, and count as known as soon as their nodes exist: {shown}."
    return Finding("untimed_relations", "note" if names else "ok", summary, {"relations": names})


def _last_inputs(graph: Graph, timeline: Timeline, test: Array) -> Finding:
    rows = np.concatenate([[-np.inf], *timeline.nodes.values(), *map(graph.edge_times, graph.edges)])
    asked, last = timeline.times[test], rows.max()
    unread, stale = int((rows > timeline.times.max()).sum()), int((asked > last).sum())
    if not np.isfinite(last):
        return Finding("last_inputs", "note", "No row has a time, so every example reads the same graph.")
    (shown,) = spelled(np.array([last]), timeline.is_dated)
    return Finding(
        "last_inputs",
        "note" if stale else "ok",
        f"The last input is of {shown}, and {stale:,} of {len(test):,} test examples are later. "
        f"{unread:,} nodes and edges are later than every example, and reach no score.",
        {"last_input": shown, "later_examples": stale, "later_rows": unread},
    )


def _new_subjects(graph: Graph, timeline: Timeline, test: Array) -> Finding:
    since = np.full(graph.num_nodes[timeline.subject], np.inf)
    for relation, edges in graph.edges.items():
        for end in (end for end in (0, 1) if relation[::2][end] == timeline.subject):
            times = graph.edge_times(relation)
            is_timed = relation in timeline.edges or relation[::2][1 - end] in timeline.nodes
            np.minimum.at(since, edges[end], times if is_timed else np.inf)
    new = int((since[timeline.subjects[test]] > timeline.times[test]).sum())
    return Finding(
        "no_past",
        "note" if new else "ok",
        f"In {new:,} of {len(test):,} test examples, the {timeline.subject} has no timed edge yet.",
        {"without_past": new, "test_examples": len(test)},
    )


def _shared_subjects(timeline: Timeline, labelled: Array, test: Array) -> Finding:
    tested = np.unique(timeline.subjects[test])
    both = len(np.intersect1d(tested, timeline.subjects[labelled]))
    return Finding(
        "shared_subjects",
        "note" if both else "ok",
        f"{both:,} of the {len(tested):,} {timeline.subject} nodes in the test have earlier examples"
        + (", so compare scores with the floor earlier_labels." if both else "."),
        {"in_both": both, "test_subjects": len(tested)},
    )
