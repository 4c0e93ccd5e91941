"""From a description's tables to a dataset's content and ids."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Features, Graph, Relation
from hgb.core.names import find_name
from hgb.datasets.content import Content, refuse_huge_features
from hgb.datasets.importing import leaks
from hgb.datasets.importing.description import Description, Link, Nodes, Split, find_relations
from hgb.datasets.importing.features import read_features
from hgb.datasets.importing.link_target import link_content, with_distinct_edges
from hgb.datasets.importing.network import Network, by_id, open_section, read_network
from hgb.datasets.importing.node_target import node_content
from hgb.datasets.importing.regression_target import value_content
from hgb.datasets.importing.several import PART, AnyTable, has_parts
from hgb.datasets.importing.spellings import blanked, positions_of
from hgb.datasets.importing.triples import rows_by_relation
from hgb.datasets.revision import FeatureSource
from hgb.tables.column import Cells
from hgb.tables.table import Rows


def read_tables(description: Description) -> tuple[Content, dict[str, list[str]], dict[str, FeatureSource]]:
    if not description.has_target:
        raise HGBError(
            "The description has no target. Add `target: {node: TYPE, column: NAME}` to predict a column, or "
            "`target: {relation: NAME}` to predict links."
        )
    named, description = description.target.relation, _with_split(_with_described_targets(description))
    leaks.refuse_target_as_input(description)
    target = description.target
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
    refuse_huge_features(graph, "Scale them, with `scale: standard` or in the table.")

    if target.node is None:
        content = _link_content(description, named, graph, network, dating, shared)
    else:
        own, nodes = rows.get(target.node, Rows({})), specs.get(target.node, Nodes())
        content = _label_content(description, graph, ids, label_table or rows[target.node], own, nodes)
    return content, {name: each.to_pylist() for name, each in ids.items()}, sources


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


def _dating_columns(description: Description) -> dict[Relation, str]:
    """For each relation that has one, the column that says which part or time an edge belongs to."""
    relations, targets, split = description.relations(), description.targets, description.split
    found = dict.fromkeys(targets, split.column) if split.column else {}
    tables = {leaks.identity(relations[relation].table) for relation in targets}
    for relation, edges in relations.items():
        if edges.time and (relation in targets or not targets or split.by != "time"):
            raise HGBError(
                f"{relation} has a time, which is only for the other relations when links are split by "
                "time. The target's own time is the split's column."
            )
        # The rest of a held-out row is from the future too.
        shares_rows = split.by == "time" and leaks.identity(edges.table) in tables
        in_parts = (
            targets and split.column == PART and has_parts(edges.table) and not isinstance(edges.tail, Link)
        )
        if column := edges.time or (split.column if shares_rows or in_parts else None):
            found[relation] = column
    return found


def _link_content(
    description: Description,
    named: Sequence[str],
    graph: Graph,
    network: Network,
    dating: Mapping[Relation, str],
    shared: Mapping[Relation, int],
) -> Content:
    """`named` are the targets as the user gave them. A table of triples stands for all its relations."""
    relations, when, origins = description.relations(), {}, {}
    for relation, key in network.described.items():
        if key in dating:
            when[relation] = network.edge_rows[relation][dating[key]]
        if key in shared:
            rows = network.edge_rows[relation][relations[key].head.column[0]].rows
            origins[relation] = rows * len(relations) + shared[key]
    chosen = find_relations(named, {**relations, **graph.edges})
    targets = tuple(each for each, key in network.described.items() if each in chosen or key in chosen)
    optional = [each for each in targets if each not in chosen]
    return link_content(graph, description.target.task, targets, description.split, when, origins, optional)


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
        rows, own = by_id(source.read(), str(target.id), False, "Keep one row, with its labels as a list.")
        nodes = positions_of(own, ids[node_type])
        cause = f"no {node_type} has the id {{cell}}. Correct it, or remove the row."
        (column := replace(rows[str(target.id)], cells=own)).refuse(nodes < 0, cause)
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
