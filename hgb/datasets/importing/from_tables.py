"""From a description's tables to a dataset's content and ids."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph, Relation
from hgb.core.names import find_name
from hgb.datasets.content import Content
from hgb.datasets.importing import leaks
from hgb.datasets.importing.derived import derived_set
from hgb.datasets.importing.description import Description, Link, Nodes, Split, find_relations
from hgb.datasets.importing.link_target import link_content, timed_links, with_distinct_edges
from hgb.datasets.importing.network import Network, by_id, open_section, read_network
from hgb.datasets.importing.node_target import node_content
from hgb.datasets.importing.regression_target import value_content
from hgb.datasets.importing.several import PART, AnyTable, has_parts
from hgb.datasets.importing.spellings import as_texts, blanked, positions_of
from hgb.datasets.importing.timed_target import TimedLabels, listed_labels, timed_set
from hgb.datasets.importing.triples import rows_by_relation
from hgb.datasets.revision import FeatureSource
from hgb.tables.column import Cells, Column
from hgb.tables.header import column_key
from hgb.tables.table import Rows


def read_tables(description: Description) -> tuple[Content, dict[str, list[str]], dict[str, FeatureSource]]:
    if not description.has_target:
        raise HGBError(
            "The description has no target. Add `target: {node: TYPE, column: NAME}` to predict a column, or "
            "`target: {relation: NAME}` to predict links."
        )
    if description.target.derive:
        return derived_set(description, description.target.derive)
    named, description = description.target.relation, _with_split(_with_described_targets(description))
    leaks.refuse_target_as_input(description)
    target, split = description.target, description.split
    timed, label_columns = split.by == "time", [target.id, target.column, split.column]
    dating, shared = ({}, {}) if timed else (_part_columns(description), _shared_tables(description))
    label_table = (
        None if target.id is None else open_section(description, target, "the target", label_columns)
    )
    in_node_table = {target.node: label_columns} if target.node and label_table is None else {}
    # A node may be asked about before any edge mentions it.
    listed = label_table.read() if timed and label_table else None
    asked = {} if listed is None else {str(target.node): blanked(listed[str(target.id)])}
    edge_columns = {each: [dating.get(each)] for each in {*shared, *dating}}
    network = read_network(description, in_node_table, edge_columns, timed, asked)
    network.require_edges()
    if timed and target.node:
        return timed_set(network, target, split, _timed_labels(description, network, listed))
    if timed:
        return timed_links(network, target, *_target_relations(description, named, network))
    (graph, sources), ids, rows = network.graph(), network.ids, network.rows
    if target.node is None:
        content = _link_content(description, named, graph, network, dating, shared)
    else:
        own, nodes = rows.get(target.node, Rows({})), network.specs.get(target.node, Nodes())
        content = _label_content(description, graph, ids, label_table or rows[target.node], own, nodes)
    return content, network.listed_ids(), sources


def _timed_labels(description: Description, network: Network, table: Rows | None) -> TimedLabels:
    """Each row of the labels' own `table`, or else of the nodes' table, is an example."""
    target, column, subject = description.target, description.split.column, str(description.target.node)
    if table is None:
        rows, nodes = network.rows[subject], np.arange(len(network.ids[subject]))
    else:
        rows = table
        (own := rows[str(target.id)]).refuse(own.blank(), "the id is blank. Fill it in, or remove the row.")
        nodes = _labelled_nodes(replace(own, cells=own.text()), network.ids[subject], subject)
    listed = None if target.classes is None else as_texts(target.classes)
    filled = np.flatnonzero(~blanked(rows[str(target.column)], listed).blank())
    if not len(filled):
        raise rows[str(target.column)].error("has no label.")
    rows, nodes, time = rows.take(filled), nodes[filled], description.nodes[subject].time
    # The node's own time says best how to read a column that both name.
    is_own = table is None and time and column_key(time.column or "") == column_key(column or "")
    if column and not is_own:
        times = network.clock.read(rows[column])
    elif subject in network.node_times:
        times = network.node_times[subject][nodes]
    else:
        raise HGBError(f"The examples have no time. Give the split a column, or the type {subject} a time.")
    return listed_labels(nodes, times, rows[str(target.column)], target, network.clock)


def _labelled_nodes(column: Column, ids: Cells, node_type: str) -> Array:
    nodes = positions_of(column.cells, ids)
    column.refuse(nodes < 0, f"no {node_type} has the id {{cell}}. Correct it, or remove the row.")
    return nodes


def _with_described_targets(description: Description) -> Description:
    """With its table of triples in place of each target relation that only the data name."""
    relations, names = description.relations(), description.target.relation
    if all(find_name(name, [*map(str, relations), *(each.name for each in relations)]) for name in names):
        return description
    tables = {relation: relation for relation in relations}
    for relation, edges in relations.items():
        if edges.relation:
            columns = [*edges.head.column, *edges.tail.column, edges.relation]  # by which its header is found
            rows = open_section(description, edges, str(relation), columns).read()
            tables |= dict.fromkeys(rows_by_relation(relation, rows[edges.relation], tables), relation)
    described = [str(tables[each]) for each in find_relations(names, tables)]
    return description.model_copy(
        update={"target": description.target.model_copy(update={"relation": described})}
    )


def _with_split(description: Description) -> Description:
    """With a split by file as one by a column. It is the default where the target's files name parts."""
    target, split, relations = description.target, description.split, description.relations()
    tables = [relations[relation].table for relation in description.targets]
    if target.node:
        tables = [description.nodes[target.node].table if target.table is None else target.table]
    if split.by != "file" and ("by" in split.model_fields_set or not any(map(has_parts, tables))):
        return description
    if not all(map(has_parts, tables)):
        raise HGBError(
            "A split by file needs each table of the target in parts, as in `table: {train: a.csv, test: "
            "b.csv}`. Give them so, or set another `by` under split."
        )
    if split.model_fields_set - {"by"}:
        raise HGBError("The target's files name the parts. Remove split, or say how to split anew with `by`.")
    return description.model_copy(update={"split": Split(by="column", column=PART)})


def _part_columns(description: Description) -> dict[Relation, str]:
    """For each relation that has one, the column that says which part an edge belongs to."""
    targets, column = description.targets, description.split.column
    if not (column and targets):
        return {}
    return {
        relation: column
        for relation, edges in description.relations().items()
        if relation in targets
        or (column == PART and has_parts(edges.table) and not isinstance(edges.tail, Link))
    }


def _target_relations(
    description: Description, named: Sequence[str], network: Network
) -> tuple[tuple[Relation, ...], list[Relation]]:
    """All of them, and those that only a table of triples stands for. `named` are as the user gave them."""
    chosen = find_relations(named, {**description.relations(), **network.edges})
    targets = tuple(each for each, key in network.described.items() if each in chosen or key in chosen)
    return targets, [each for each in targets if each not in chosen]


def _link_content(
    description: Description,
    named: Sequence[str],
    graph: Graph,
    network: Network,
    dating: Mapping[Relation, str],
    shared: Mapping[Relation, int],
) -> Content:
    relations, when, origins = description.relations(), {}, {}
    for relation, key in network.described.items():
        if key in dating:
            when[relation] = network.edge_rows[relation][dating[key]]
        if key in shared:
            rows = network.edge_rows[relation][relations[key].head.column[0]].rows
            origins[relation] = rows * len(relations) + shared[key]
    targets, optional = _target_relations(description, named, network)
    return link_content(graph, description.target, targets, description.split, when, origins, optional)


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
    source: AnyTable | Rows,
    features: Rows,
    spec: Nodes,
) -> Content:
    """`source` is the labels' own table, or the nodes' rows. `spec` names the columns in `features`."""
    target, split = description.target, description.split
    node_type = str(target.node)
    if isinstance(source, Rows):
        rows, nodes = source, np.arange(graph.num_nodes[node_type])
    else:
        fix = "Keep one row, with its labels as a list, or split by time if the rows are of different times."
        rows, own = by_id(source.read(), str(target.id), False, fix)
        nodes = _labelled_nodes(column := replace(rows[str(target.id)], cells=own), ids[node_type], node_type)
        order = np.argsort(nodes, kind="stable")  # 3.0 does not sort where 3 does
        column.take(order).refuse(
            np.diff(nodes[order], prepend=-1) == 0, "the id {cell} is repeated. Keep one."
        )
        rows, nodes = rows.take(order), nodes[order]
    labels = rows[str(target.column)]
    sample = leaks.LabelSample(node_type, nodes, blanked(labels), target.joined_by)
    sample.refuse_relations(graph, ids)
    for name in spec.features:
        sample.refuse_column(features[name])
    graph, when = with_distinct_edges(graph), rows[split.column] if split.column else None
    if target.task == "regression":
        return value_content(
            graph, node_type, split, nodes, labels, when, [features[each] for each in spec.numeric]
        )
    return node_content(graph, target, split, nodes, labels, when)
