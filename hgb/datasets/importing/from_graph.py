"""From a graph in memory and its target to a dataset's content and ids."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from scipy import sparse

from hgb.core.chunks import chunks
from hgb.core.errors import HGBError
from hgb.core.graph import Features, Graph, Relation
from hgb.core.names import require_name
from hgb.core.pairs import row_numbers
from hgb.core.problem import Examples
from hgb.datasets.content import Content, refuse_huge_features
from hgb.datasets.importing import splits
from hgb.datasets.importing.description import Split, Target, check_names, find_relations, parse
from hgb.datasets.importing.graph_labels import class_column
from hgb.datasets.importing.link_target import link_content, with_distinct_edges
from hgb.datasets.importing.node_target import node_content
from hgb.datasets.importing.regression_target import as_flat, value_content
from hgb.tables.column import Column, positions_in
from hgb.tables.limits import require_within
from hgb.tasks import Task, find_task
from hgb.tasks.predictions import as_array

TARGET_KEYS = ("node", "labels", "classes", "other", "joined_by", "positive", "task", "format", "relation")


def read_graph(
    graph: Graph,
    target: Mapping[str, Any],
    split: Mapping[str, Any],
    ids: Mapping[str, Sequence[Any]],
) -> tuple[Content, dict[str, list[str]]]:
    """The settings are a description's, with arrays in place of the labels' and the split's columns."""
    graph, when = _checked(graph), split.get("column")
    parts = parse(Split, {**split, **({} if when is None else {"column": "column"})}, prefix="split")
    if parts.by == "file":
        raise HGBError('A Graph has no files to split by. Give split={"by": "column", "column": PARTS}.')
    own_ids = {require_name("node type", name, graph.num_nodes): values for name, values in ids.items()}
    texts = {name: _ids(values, name, graph.num_nodes[name]) for name, values in own_ids.items()}
    # Without ids of their own, nodes would be known by the global numbers of HGB's files.
    texts |= {name: list(map(str, range(n))) for name, n in graph.num_nodes.items() if name not in texts}
    if "queries" in target or not isinstance(target.get("task", ""), str):
        return _own_task(with_distinct_edges(graph), target, parts, when), texts
    given = {require_name("key of the target", key, TARGET_KEYS): each for key, each in target.items()}
    if "relation" not in given and not {"node", "labels"} <= given.keys():
        raise HGBError('A Graph needs target={"node": TYPE, "labels": ARRAY} or target={"relation": NAME}.')
    labels = given.pop("labels", None)
    if isinstance(given.get("relation"), tuple):
        given["relation"] = "-".join(given["relation"])
    goal = parse(Target, given | ({} if labels is None else {"column": "labels"}), prefix="target")
    if goal.node is None:
        targets = find_relations(goal.relation, graph.edges)
        return link_content(
            graph, goal.task, targets, parts, _edge_columns(graph, targets, when, parts)
        ), texts
    graph, node_type = with_distinct_edges(graph), require_name("node type", goal.node, graph.num_nodes)
    nodes = np.arange(count := graph.num_nodes[node_type])
    dating = None if when is None else _column(when, "The split", "column", count)

    def labelling(values: Any) -> Column:
        return replace(_column(values, "The target", "labels", count), format=goal.format)

    if goal.task == "regression":
        return value_content(graph, node_type, parts, nodes, labelling(as_flat(labels)), dating), texts
    column, goal, labelled = class_column(
        labels, goal.model_copy(update={"node": node_type}), count, labelling
    )
    return node_content(graph, goal, parts, nodes, column, dating, labelled), texts


def _own_task(graph: Graph, target: Mapping[str, Any], split: Split, when: Any) -> Content:
    task = target.get("task")
    if not isinstance(task, Task) or target.keys() != {"task", "queries", "targets"}:
        raise HGBError(
            'Give target={"task": TASK, "queries": ARRAY, "targets": ARRAY}, with an instance of a Task.'
        )
    queries, targets = (as_array(target[key], key) for key in ("queries", "targets"))
    try:
        if find_task(task.name).from_json(json.loads(json.dumps(asdict(task)))) != task:
            raise ValueError("the task would not load as it is. Register its class, and use tuples for lists")
        if not (queries.size and queries.ndim in (1, 2) and queries.shape[:1] == targets.shape[:1]):
            raise ValueError(f"queries {queries.shape} and targets {targets.shape} need one row per example")
        task.check(graph, examples := Examples(queries, targets), queries)
        if task.edges_of(examples):
            raise ValueError('its test edges would stay in the graph. Give target={"relation": NAME}')
        if (numbers := row_numbers(queries)).max() + 1 < len(queries):
            raise ValueError(f"the query {queries[numbers == np.bincount(numbers).argmax()][0]} is repeated")
    except (ValueError, TypeError) as error:
        raise HGBError(f"The target does not fit the task {task.name} on this graph: {error}.") from None
    order, kind = np.argsort(numbers), {"f": np.float64, "b": bool}.get(targets.dtype.kind, np.int64)
    examples = Examples(queries.astype(np.int64), targets.astype(kind)).take(order)
    dating = None if when is None else _column(when, "The split", "column", len(order)).take(order)
    return splits.example_content(
        task, graph, examples, splits.example_roles(examples.targets, split, dating), split
    )


def _column(values: Any, owner: str, name: str, count: int) -> Column:
    if isinstance(values, str) or not hasattr(values, "__len__") or len(values) != count:
        raise HGBError(
            f"{owner} needs {count:,} values as its {name}: one for each node, edge or query, in order."
        )
    if getattr(values, "ndim", 1) != 1:
        raise HGBError(f"{owner} needs a flat array as its {name}, not one of shape {tuple(values.shape)}.")
    return Column.of(values, owner, name)


def _edge_columns(
    graph: Graph, targets: Sequence[Relation], when: Any, split: Split
) -> dict[Relation, Column]:
    if when is None:
        return {}
    by_name = when if isinstance(when, Mapping) else {targets[0]: when}
    found = {
        find_relations([name if isinstance(name, str) else "-".join(name)], graph.edges)[0]: values
        for name, values in by_name.items()
    }
    if not set(targets) <= found.keys() or (split.by == "column" and len(found) > len(targets)):
        raise HGBError(
            "The split's column must map each target relation to its array. Others take only times."
        )
    return {
        relation: _column(values, "The split", str(relation), graph.edges[relation].shape[1])
        for relation, values in found.items()
    }


def _ids(values: Any, node_type: str, count: int) -> list[str]:
    column = _column(values, f"The type {node_type}", "ids", count)
    column.refuse(column.blank(), "the id is blank. Give each node one.")
    texts = column.text()
    column.refuse(
        positions_in(texts, texts) != np.arange(count), "{cell} is repeated. Give each node its own."
    )
    return list(texts.to_pylist())


def _checked(graph: Graph) -> Graph:
    """With the types that the kernels expect, which do not check the ids that they are given."""
    check_names("node type", graph.num_nodes)
    counts = {name: int(count) for name, count in graph.num_nodes.items()}
    require_within("nodes", sum(counts.values()), "The graph")
    require_within("edges", sum(np.shape(each)[-1] for each in graph.edges.values()), "The graph")
    if not graph.edges or min(counts.values(), default=0) < 1:
        raise HGBError("The graph needs a relation, and a node of each type.")
    edges = {}
    for names, given in graph.edges.items():
        relation, pairs = Relation(*names), np.asarray(given)
        check_names("relation", [relation.name])
        if pairs.ndim != 2 or len(pairs) != 2 or pairs.dtype.kind not in "iu":
            raise HGBError(
                f"The edges of {relation} are {pairs.dtype} {pairs.shape}, not integers [2, edges]."
            )
        for node_type, nodes in zip((relation.head, relation.tail), pairs, strict=True):
            for at in np.flatnonzero((nodes < 0) | (nodes >= counts.get(node_type, 0)))[:1]:
                raise HGBError(
                    f"Edge {at} of {relation} has the {node_type} {nodes[at]}, but the graph has "
                    f"{counts.get(node_type, 0):,} of that type. Each type counts its nodes from 0."
                )
        edges[relation] = pairs.astype(np.int64, copy=False)
    for name in graph.features.keys() - counts.keys():
        raise HGBError(f"The graph has features for {name!r}, which is not one of its node types.")
    features = {name: _features(graph.features.get(name), name, count) for name, count in counts.items()}
    refuse_huge_features(graph := Graph(counts, edges, features), "Scale them.")
    return graph


def _features(given: Any, node_type: str, count: int) -> Features:
    if given is None:
        return None
    rows = given if sparse.issparse(given) else np.asarray(given)
    if rows.ndim != 2 or rows.shape[0] != count or not rows.shape[1] or rows.dtype.kind not in "biuf":
        raise HGBError(
            f"The features of {node_type} are {rows.dtype} {rows.shape}, not numbers [{count}, width]."
        )
    require_within("feature values", rows.size, node_type)
    with np.errstate(over="ignore"):
        if sparse.issparse(rows):
            rows = sparse.csr_array(rows, dtype=np.float32, copy=True)
            rows.sum_duplicates()
            rows.eliminate_zeros()
            finite = np.isfinite(rows.data).all()
        else:
            rows = rows.astype(np.float32, copy=False)
            finite = all(np.isfinite(rows[part]).all() for part in chunks(np.full(count, rows.shape[1])))
    if not finite:
        raise HGBError(f"The features of {node_type} are not all finite in float32. Fill in or scale them.")
    return rows
