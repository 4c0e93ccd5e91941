"""From a description's tables to a dataset's content and ids."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Features, Graph, Relation
from hgb.datasets.content import Content
from hgb.datasets.importing import leaks
from hgb.datasets.importing.description import Description, Link, Nodes
from hgb.datasets.importing.features import read_features
from hgb.datasets.importing.link_target import link_content, with_distinct_edges
from hgb.datasets.importing.network import by_id, open_section, read_network
from hgb.datasets.importing.node_target import node_content
from hgb.datasets.importing.regression_target import value_content
from hgb.datasets.revision import FeatureSource
from hgb.tables.column import Cells, positions_in
from hgb.tables.table import Rows, Table


def read_tables(description: Description) -> tuple[Content, dict[str, list[str]], dict[str, FeatureSource]]:
    if not description.has_target:
        raise HGBError(
            "The description has no target. Add `target: {node: TYPE, column: NAME}` to predict a column, or "
            "`target: {relation: NAME}` to predict links."
        )
    leaks.refuse_target_as_input(description)
    target, relations = description.target, description.relations()
    dating, shared = _dating_columns(description), _shared_tables(description)
    label_columns = [target.id, target.column, description.split.column]
    label_table = (
        None if target.id is None else open_section(description, target, "the target", label_columns)
    )
    in_node_table = {target.node: label_columns} if target.node and label_table is None else {}
    network = read_network(description, in_node_table, {**dict.fromkeys(shared), **dating})
    for relation in (each for each, edges in network.edges.items() if not edges.size):
        raise HGBError(f"The relation {relation} has no edge. Check its columns and types, or leave it out.")
    ids, rows, specs = network.ids, network.rows, network.specs
    features: dict[str, Features] = dict.fromkeys(ids)
    sources: dict[str, FeatureSource] = {}
    for name in (each for each in specs if specs[each].features):
        features[name], sources[name] = read_features(rows[name], specs[name], name)
    graph = Graph({name: len(each) for name, each in ids.items()}, network.edges, features)

    if target.node is None:
        when = {relation: network.edge_rows[relation][column] for relation, column in dating.items()}
        origins = {
            each: network.edge_rows[each][relations[each].head.column[0]].rows * len(relations) + table
            for each, table in shared.items()
        }
        content = link_content(graph, target.task, description.targets, description.split, when, origins)
    else:
        own, nodes = rows.get(target.node, Rows({})), specs.get(target.node, Nodes())
        content = _label_content(description, graph, ids, label_table or rows[target.node], own, nodes)
    return content, {name: each.to_pylist() for name, each in ids.items()}, sources


def _dating_columns(description: Description) -> dict[Relation, str]:
    """For each relation that has one, the column that says which part or time an edge belongs to."""
    relations, targets, split = description.relations(), description.targets, description.split
    found = dict.fromkeys(targets, split.column) if split.column else {}
    tables = {leaks.identity(relations[relation].table) for relation in targets}
    for relation, edges in relations.items():
        # The rest of a held-out row is from the future too.
        shares_rows = split.by == "time" and leaks.identity(edges.table) in tables
        if column := edges.time or (split.column if shares_rows else None):
            found[relation] = column
    return found


def _shared_tables(description: Description) -> dict[Relation, int]:
    """The relations of each edge table that gives a target and more, with a number for the table."""
    relations, targets = description.relations(), description.targets
    tables = {r: leaks.identity(e.table) for r, e in relations.items() if not isinstance(e.tail, Link)}
    of_targets = {table for relation, table in tables.items() if relation in targets}
    shared = list(of_targets & {table for relation, table in tables.items() if relation not in targets})
    return {relation: shared.index(table) for relation, table in tables.items() if table in shared}


def _label_content(
    description: Description,
    graph: Graph,
    ids: Mapping[str, Cells],
    source: Table | Rows,
    features: Rows,
    spec: Nodes,
) -> Content:
    """`source` is the labels' own table, or the nodes' rows. `spec` names the columns in `features`."""
    target, split = description.target, description.split
    node_type = str(target.node)
    if isinstance(source, Rows):
        rows, nodes = source, np.arange(graph.num_nodes[node_type])
    else:
        rows, own = by_id(source.read(), str(target.id), False, "Keep one row, with its labels as a list.")
        nodes = positions_in(own, ids[node_type])
        cause = f"no {node_type} has the id {{cell}}. Correct it, or remove the row."
        replace(rows[str(target.id)], cells=own).refuse(nodes < 0, cause)
    labels = rows[str(target.column)]
    sample = leaks.LabelSample(node_type, nodes, labels, target.joined_by)
    sample.refuse_relations(graph, ids)
    for name in spec.features:
        sample.refuse_column(features[name])
    graph, when = with_distinct_edges(graph), rows[split.column] if split.column else None
    if target.task == "regression":
        return value_content(
            graph, node_type, split, nodes, labels, when, [features[each] for each in spec.numeric]
        )
    return node_content(graph, target, split, nodes, labels, when)
