"""From a description's tables to a dataset's content and ids."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Features, Graph, Relation
from hgb.datasets.content import Content
from hgb.datasets.importing import leaks
from hgb.datasets.importing.description import Description, Edges, End, Link, Nodes
from hgb.datasets.importing.features import read_features
from hgb.datasets.importing.link_target import link_content, with_distinct_edges
from hgb.datasets.importing.node_target import node_content
from hgb.datasets.importing.regression_target import value_content
from hgb.tables.column import Cells, Column, natural_order, positions_in, warn_of_lists
from hgb.tables.limits import require_within
from hgb.tables.table import Rows, Table, open_table

logger = logging.getLogger(__name__)


class Mentions(NamedTuple):
    """A relation's ids as its table spells them."""

    rows: Rows
    heads: tuple[Array, Column]  # as `Column.items` gives them
    tails: list[tuple[Array, Column]]


def read_tables(description: Description) -> tuple[Content, dict[str, list[str]]]:
    leaks.refuse_target_as_input(description)
    target, relations = description.target, description.relations()
    dating = _dating_columns(description)
    # Every header and size is checked before the first cell is read.
    node_tables = {
        name: _open_nodes(description, name, dating) for name, nodes in description.nodes.items() if nodes.id
    }
    edge_tables = {
        relation: _open(description, edges, str(relation), _edge_columns(edges, dating.get(relation)))
        for relation, edges in relations.items()
        if not isinstance(edges.tail, Link)
    }
    require_within("edges", sum(each.size for each in edge_tables.values()), "The graph")
    label_columns = [target.id, target.column, description.split.column]
    label_table = None if target.id is None else _open(description, target, "the target", label_columns)

    ids: dict[str, Cells] = {}
    rows: dict[str, Rows] = {}
    for name, table in node_tables.items():
        nodes, fix = description.nodes[name], "Remove one, or keep the first with `repeated: first`."
        rows[name], ids[name] = _by_id(table.read(), str(nodes.id), nodes.repeated == "first", fix)
    mentions = {
        each: _mentions(edge_tables[each].read() if each in edge_tables else rows[each.head], edges)
        for each, edges in relations.items()
    }
    ids = {name: ids[name] if name in ids else _mentioned_ids(name, mentions) for name in description.nodes}
    require_within("nodes", sum(map(len, ids.values())), "The graph")

    edges, when, origins, shared = {}, {}, {}, _shared_tables(description)
    for relation, spec in relations.items():
        mentioned = mentions.pop(relation)
        edges[relation], sources = _edges(relation, spec, mentioned, ids)
        if relation in dating:
            when[relation] = mentioned.rows[dating[relation]].take(sources)
        if relation in shared:
            origins[relation] = (
                mentioned.rows[spec.head.column[0]].rows[sources] * len(relations) + shared[relation]
            )
    require_within("edges", sum(each.shape[1] for each in edges.values()), "The graph")
    specs = {name: _expanded(description, name, table) for name, table in node_tables.items()}
    features: dict[str, Features] = {
        name: read_features(rows[name], specs[name], len(ids[name]), name) if name in rows else None
        for name in ids
    }
    graph = Graph({name: len(each) for name, each in ids.items()}, edges, features)

    if target.node is None:
        content = link_content(graph, description.targets, description.split, when, origins)
    else:
        own, nodes = rows.get(target.node, Rows({})), specs.get(target.node, Nodes())
        content = _label_content(description, graph, ids, label_table or rows[target.node], own, nodes)
    return content, {name: each.to_pylist() for name, each in ids.items()}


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


def _edge_columns(edges: Edges, dating: str | None) -> list[str | None]:
    return [*edges.head.column, *edges.tail.column, dating]


def _open(description: Description, part: Any, owner: str, columns: Iterable[str | None]) -> Table:
    """`part` is a section that has a table and a format."""
    names = list(dict.fromkeys(name for name in columns if name is not None))
    return open_table(part.table, owner, part.format.over(description.format), names).with_columns(names)


def _open_nodes(description: Description, node_type: str, dating: Mapping[Relation, str]) -> Table:
    nodes, target = description.nodes[node_type], description.target
    names = [nodes.id, *(name for name in nodes.features if "*" not in name)]
    for relation, edges in description.relations().items():
        if relation.head == node_type and isinstance(edges.tail, Link):
            names += _edge_columns(edges, dating.get(relation))
    if target.node == node_type and target.table is None:
        names += [target.column, description.split.column]
    table = _open(description, nodes, node_type, names)
    table = table.with_columns(_expanded(description, node_type, table).features)
    if nodes.repeated == "refuse":
        require_within("nodes", table.size, table.place)
    return table


def _expanded(description: Description, node_type: str, table: Table) -> Any:
    """The type's settings, with the columns that each `*` stands for."""
    nodes = description.nodes[node_type]
    reserved = leaks.named_columns(description, nodes.table)
    kinds = ("numeric", "categorical", "text")
    return nodes.model_copy(update={kind: table.expand(getattr(nodes, kind), reserved) for kind in kinds})


def _by_id(rows: Rows, name: str, keep_first: bool, fix: str) -> tuple[Rows, Cells]:
    """One row for each id, and those ids. They are sorted, so that the order of rows leaves no trace."""
    column = rows[name]
    column.refuse(column.blank(), "the id is blank. Fill it in, or remove the row.")
    ids = column.text()
    if (last := ids[-1].as_py()).casefold().rstrip(":") in ("total", "grand total", "sum"):
        logger.warning(
            "The last row of %s becomes the node %r. If it is a sum, remove it.", column.table, last
        )
    first = positions_in(ids, ids)
    repeats = first != np.arange(len(first))
    if not keep_first:
        column.refuse(repeats, lambda at: f"the id {{cell}} is in row {column.rows[first[at]]} too. {fix}")
    elif repeats.any():
        logger.info("Left out %s rows of %s that repeat an id.", f"{repeats.sum():,}", column.table)
    order = natural_order(ids)
    order = order[~repeats[order]]
    return rows.take(order), ids.take(order)


def _mentions(rows: Rows, edges: Edges) -> Mentions:
    head, tails = rows[edges.head.column[0]], [rows[name] for name in edges.tail.column]
    blank = "the id is blank. Fill it in, or leave such rows out with `dangling: drop`."
    if head.has_lists:
        raise head.error("holds lists, but a row has one head. Make it the tail.")
    if edges.head.dangling == "refuse":
        head.refuse(head.blank(), blank)
    # In a list or a node's row, a blank means no link. A row that is one edge has lost its other end.
    is_one_edge = not (isinstance(edges.tail, Link) or edges.tail.joined_by or tails[0].has_lists)
    if is_one_edge and len(tails) == 1 and edges.tail.dangling == "refuse":
        tails[0].refuse(tails[0].blank(), blank)
    return Mentions(rows, head.items(None), [tail.items(edges.tail.joined_by) for tail in tails])


def _mentioned_ids(node_type: str, mentions: Mapping[Relation, Mentions]) -> Cells:
    found = [each.heads for relation, each in mentions.items() if relation.head == node_type]
    found += [end for relation, each in mentions.items() if relation.tail == node_type for end in each.tails]
    ids = pc.unique(pa.chunked_array([pc.unique(column.cells) for _, column in found]))
    warn_of_lists(ids, f"one {node_type}")
    return ids.take(natural_order(ids))


def _edges(
    relation: Relation, spec: Edges, mentions: Mentions, ids: Mapping[str, Cells]
) -> tuple[Array, Array]:
    """The edges, repeats included, and the position of the row that each comes from."""
    positions, column = mentions.heads
    head_of = np.full(len(mentions.rows[spec.head.column[0]]), -1)
    head_of[positions] = _resolve(column, spec.head, ids)
    sources = np.concatenate([positions for positions, _ in mentions.tails])
    tails = np.concatenate([_resolve(column, spec.tail, ids) for _, column in mentions.tails])
    edges = np.stack([head_of[sources], tails])
    if not (whole := (edges >= 0).all(axis=0)).all():
        logger.info("Left out %s edges of %s with a dangling id.", f"{(~whole).sum():,}", relation)
        edges, sources = edges[:, whole], sources[whole]
    if not len(sources):
        raise HGBError(f"The relation {relation} has no edge. Check its columns and types, or leave it out.")
    return edges, sources


def _resolve(column: Column, end: End, ids: Mapping[str, Cells]) -> Array:
    nodes = positions_in(column.cells, ids[end.type])
    if end.dangling == "refuse":
        column.refuse(
            nodes < 0,
            f"no {end.type} has the id {{cell}}. Correct it, add that node, set joined_by if it is a list, "
            "or leave such edges out with `dangling: drop`.",
        )
    return nodes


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
        rows, own = _by_id(source.read(), str(target.id), False, "Keep one row, with its labels as a list.")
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
