"""Whether something that has no time gives the labels away, as a column that was filled in later does."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse, special

from hgb.core.chunks import chunks
from hgb.core.graph import Array, Graph
from hgb.core.problem import Examples
from hgb.core.timeline import Timeline
from hgb.tasks.findings import SIGNIFICANCE, Finding, Verdict

MOST_SUBJECTS, MOST_CLASSES = 2000, 20
SUSPICIOUS = 0.9  # of the greatest rank correlation that the labels allow; for a class, a ROC-AUC of 0.95


def untimed_inputs(graph: Graph, timeline: Timeline, examples: Examples) -> Finding:
    # One example for each subject keeps them independent. The last is the one that a snapshot would betray.
    latest = examples.take(np.argsort(-timeline.times[examples.queries], kind="stable"))
    subjects, at = np.unique(timeline.subjects[latest.queries], return_index=True)
    sample = np.sort(np.random.RandomState(0).permutation(len(at))[:MOST_SUBJECTS])
    subjects, labels = subjects[sample], _centred_ranks(_label_columns(latest.targets[at[sample]]))
    labels = labels[:, labels.any(axis=0)]
    perfect = np.sort(labels, axis=0).T @ np.arange(len(subjects))
    found = []
    for name, inputs in _inputs(graph, timeline, subjects) if labels.size else ():
        used = np.flatnonzero(np.diff(inputs.indptr))
        for part in chunks(np.full(len(used), len(subjects))):
            ranks = _centred_ranks(inputs[:, used[part]].toarray())
            products = np.abs(ranks.T @ labels)
            lengths = np.outer(np.linalg.norm(ranks, axis=0), np.linalg.norm(labels, axis=0))
            p_values = 2 * special.ndtr(-products / np.maximum(lengths, 1e-12) * np.sqrt(len(subjects) - 1))
            found.append((name, used[part], products / perfect, p_values))
    tries = sum(each[2].size for each in found)
    if not tries:
        return Finding("untimed_inputs", "not applicable", "There is no input without a time to compare.")
    best, source = 0.0, ""
    for name, columns, strengths, p_values in found:
        real = np.where(p_values * tries < SIGNIFICANCE, strengths, 0).max(axis=1)
        if real.max() > best:
            best, source = float(real.max()), name.replace("{}", str(columns[real.argmax()]))
    summary = "No input without a time follows the labels beyond chance."
    if source:
        summary = f"Without a time, {source} follows the labels most closely, with a lift of {best:.2f}"
        summary += ". It may have been recorded after them." if best >= SUSPICIOUS else "."
    verdict: Verdict = "warning" if best >= SUSPICIOUS else "ok"
    return Finding("untimed_inputs", verdict, summary, {"input": source, "lift": best})


def _inputs(graph: Graph, timeline: Timeline, subjects: Array) -> Iterator[tuple[str, sparse.csc_array]]:
    """Columns with a row for each subject, and what they are, with {} for a column's number."""
    own = timeline.subject
    if own not in timeline.nodes and (features := graph.features[own]) is not None:
        yield f"feature {{}} of {own}", sparse.csc_array(features[subjects])
    for relation, edges in graph.edges.items():
        for end in (0, 1):
            near, far = relation[::2][end], relation[::2][1 - end]
            # Edges that are all as old as their subject have no time of their own, whatever they are given.
            if near != own or (graph.edge_times(relation) > graph.node_times(own)[edges[end]]).any():
                continue
            shape = graph.num_nodes[own], graph.num_nodes[far]
            linked = sparse.csr_array((np.ones(edges.shape[1]), (edges[end], edges[1 - end])), shape)[
                subjects
            ]
            yield f"the number of {relation} edges", sparse.csc_array(linked.sum(axis=1)[:, None])
            yield f"the {relation} edge to node {{}}", sparse.csc_array(linked)
            if (features := graph.features[far]) is not None:
                yield f"feature {{}} of {far}, summed over {relation},", sparse.csc_array(linked @ features)


def _label_columns(targets: Array) -> Array:
    """A number as it is, or a column for each of the commonest classes."""
    if targets.dtype.kind == "f":
        return targets[:, None]
    members = targets if targets.ndim > 1 else targets[:, None] == np.unique(targets)
    return members[:, np.argsort(-members.sum(axis=0), kind="stable")[:MOST_CLASSES]].astype(np.float64)


def _centred_ranks(columns: Array) -> Array:
    from scipy import stats  # slow to import

    return stats.rankdata(columns, axis=0) - (len(columns) + 1) / 2
