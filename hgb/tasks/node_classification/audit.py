"""The checks for node classification. Inside this module, targets are boolean [nodes, classes]."""

import hashlib
from collections import Counter, defaultdict
from math import ceil

import numpy as np
from scipy import sparse, stats

from hgb.core.graph import Array, Graph
from hgb.core.problem import Examples
from hgb.tasks.edges import count_repeats, neighbours, stored_keys
from hgb.tasks.findings import SIGNIFICANCE, Finding, Verdict, verdict_on_count, verdict_on_rule
from hgb.tasks.node_classification import NodeClassification
from hgb.tasks.node_classification.agreement import Agreement, agreement, one_hot
from hgb.tasks.node_classification.shuffling import shuffled_labels, try_simple_rules


def check_nodes(task: NodeClassification, graph: Graph, train: Examples, test: Examples) -> list[Finding]:
    if not task.multi_label:
        train, test = (Examples(p.queries, one_hot(p.targets, len(task.classes))) for p in (train, test))
    if graph.timeline:  # its examples have no edges or features, and their ids are in order of time
        return [_class_balance(task, train, test)]
    trials = try_simple_rules(graph, task.target, train, test)
    return [
        _split_overlap(task, graph, train, test),
        Finding("reverse_edges", "not applicable", "Node classification has no test edges."),
        _duplicate_edges(graph),
        _duplicate_features(task, graph, train, test),
        _id_leak(task, graph, train, test, from_data=trials[0].test),
        shuffled_labels(trials),
        _isolated_nodes(task, graph, test),
        _class_balance(task, train, test),
        Finding("shared_neighbour", "not applicable", "Node classification has no test pairs."),
    ]


def _split_overlap(task: NodeClassification, graph: Graph, train: Examples, test: Examples) -> Finding:
    both = len(np.intersect1d(train.queries, test.queries))
    total = graph.num_nodes[task.target]
    neither = total - len(train) - len(test) + both
    return Finding(
        "split_overlap",
        "warning" if both else "ok",
        f"Of {total:,} {task.target} nodes, {both:,} are in both train and test and {neither:,} in neither.",
        {"in_both": both, "in_neither": neither, "nodes": total},
    )


def _duplicate_edges(graph: Graph) -> Finding:
    repeats = sum(map(count_repeats, stored_keys(graph).values()))
    return Finding(
        "duplicate_edges",
        "note" if repeats else "ok",
        f"{repeats:,} stored edges repeat another of the same relation.",
        {"repeated_edges": repeats},
    )


def _duplicate_features(task: NodeClassification, graph: Graph, train: Examples, test: Examples) -> Finding:
    if graph.features[task.target] is None:
        return Finding("duplicate_features", "not applicable", f"The {task.target} nodes have no features.")
    features = sparse.csr_array(graph.features[task.target]).sorted_indices()

    def digest(node: int) -> bytes | None:
        row = slice(*features.indptr[node : node + 2])
        content = features.indices[row].tobytes() + features.data[row].tobytes()
        return hashlib.sha256(content).digest() if content else None

    labels_by_row = defaultdict(list)
    for node, labels in zip(train.queries, train.targets, strict=True):
        labels_by_row[digest(node)].append(labels)
    labels_by_row.pop(None, None)  # a row of zeros stands for missing features
    twins = [labels_by_row.get(digest(node), []) for node in test.queries]
    shared = sum(map(bool, twins))
    # A row that recurs within train is more likely a category than a copied record.
    pairs = zip(twins, test.targets, strict=True)
    lone = [(found[0].tobytes(), labels.tobytes()) for found, labels in pairs if len(found) == 1]
    copies, tested = sum(a == b for a, b in lone), Counter(labels.tobytes() for labels in test.targets)
    # Rows of a few rounded numbers match by chance, and then their labels agree only by chance too.
    excess = copies - sum(tested[twin] for twin, _ in lone) / len(test)
    return Finding(
        "duplicate_features",
        verdict_on_count(ceil(excess), len(test)) if excess > 0 else "note" if shared else "ok",
        f"{shared:,} of {len(test):,} test nodes have the non-zero feature row of a training node"
        + (f"; {copies:,} of them match just one training node, and have its labels too." if shared else "."),
        {"shared_rows": shared, "copies": copies, "test_nodes": len(test)},
    )


def _id_leak(
    task: NodeClassification, graph: Graph, train: Examples, test: Examples, from_data: Agreement
) -> Finding:
    # Files sorted by class give runs of ids; files that take the classes in turn give a period.
    periods = sorted({1, len(task.classes)})
    results = {}
    for period in periods:
        places = (p.queries % period * 2 * graph.num_nodes[task.target] + p.queries for p in (train, test))
        results[period] = agreement(test.targets, train.targets[_nearest(*places)], tries=len(periods))
    # The plain rule is the one to report unless the other does significantly well, and better.
    period = max(periods, key=lambda p: results[p].lift if results[p].significant else -1)
    best, majority = results[period], float(test.targets[:, train.targets.sum(axis=0).argmax()].mean())
    rule = "nearest training id" + (f" with the same remainder modulo {period}" if period > 1 else "")
    verdict, remark = verdict_on_rule(best.p_value, best.lift), ""
    # Ids given in order of collection put related nodes side by side, and so echo the graph. That is
    # a leak once ids rival the data, or settle more of the answer than they leave open.
    if verdict == "warning" and best.lift < 1 / 2 and best.clearly_below(from_data):
        verdict, remark = "note", "; ids are informative, but less so than a simple rule on the data"
    return Finding(
        "id_leak",
        verdict,
        f"Copying from the {rule} gives test nodes labels that are {best.accuracy:.1%} right "
        f"(chance {best.chance:.1%}, commonest training class {majority:.1%}){remark}.",
        {
            "accuracy": best.accuracy,
            "chance": best.chance,
            "majority": majority,
            "lift": best.lift,
            "p_value": best.p_value,
            "period": period,
        },
    )


def _nearest(known: Array, wanted: Array) -> Array:
    """The position in `known` of the value nearest to each wanted one; the lower of two that tie."""
    order = np.argsort(known)
    return order[np.searchsorted((known[order][:-1] + known[order][1:]) / 2, wanted)]


def _isolated_nodes(task: NodeClassification, graph: Graph, test: Examples) -> Finding:
    degrees = np.diff(neighbours(graph).indptr)
    isolated = int((degrees[test.queries + graph.offsets[task.target]] == 0).sum())
    return Finding(
        "isolated_nodes",
        "note" if isolated else "ok",
        f"{isolated:,} of {len(test):,} test nodes have no edge to another node.",
        {"isolated": isolated, "test_nodes": len(test)},
    )


def _class_balance(task: NodeClassification, train: Examples, test: Examples) -> Finding:
    in_train, in_test = train.targets.sum(axis=0), test.targets.sum(axis=0)
    tests = (
        stats.fisher_exact([[a, len(train) - a], [b, len(test) - b]])
        for a, b in zip(in_train, in_test, strict=True)
    )
    p_value = min(1.0, len(task.classes) * float(min(result.pvalue for result in tests)))
    verdict: Verdict
    if unseen := int(((in_train == 0) & (in_test > 0)).sum()):
        verdict, remark = "warning", f"{unseen:,} of the classes in test have no training node"
    elif untested := int(((in_train > 0) & (in_test == 0)).sum()):
        verdict, remark = "note", f"{untested:,} of the classes in train have no test node"
    elif p_value < SIGNIFICANCE:
        verdict, remark = "note", "the shares in train differ by more than a random split explains"
    else:
        verdict, remark = "ok", "the shares in train are as close as a random split would leave them"
    return Finding(
        "class_balance",
        verdict,
        f"Classes hold {in_test.min() / len(test):.1%} to {in_test.max() / len(test):.1%} of the test nodes; "
        f"{remark}.",
        {"train": in_train.tolist(), "test": in_test.tolist(), "p_value": p_value},
    )
