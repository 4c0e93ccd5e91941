"""A description's nodes and edges, read without the labels and the split, which newer tables may lack."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Features, Graph, Relation
from hgb.core.timeline import ALWAYS
from hgb.datasets.content import refuse_huge_features
from hgb.datasets.importing import dating, leaks
from hgb.datasets.importing.description import Description, Edges, End, Link, Nodes, Time
from hgb.datasets.importing.feature_columns import KINDS
from hgb.datasets.importing.features import read_features
from hgb.datasets.importing.several import PART, AnyTable, JoinedTable, Several, row_name
from hgb.datasets.importing.spellings import distinct_names, named_items, positions_of, refuse_placeholders
from hgb.datasets.importing.times import Clock
from hgb.datasets.importing.triples import rows_by_relation
from hgb.datasets.revision import FeatureSource
from hgb.tables.column import Cells, Column, natural_order, positions_in, warn_of_lists
from hgb.tables.limits import require_within
from hgb.tables.table import Rows, open_table

logger = logging.getLogger(__name__)


Test = Callable[[Array], Array]  # says which of some times count


@dataclass(frozen=True, eq=False)
class Network:
    """What the tables say of the graph."""

    ids: dict[str, Cells]  # each type's, in the order of its nodes
    rows: dict[str, Rows]  # one for each node, of the types that have a table
    specs: dict[str, Nodes]  # the settings of those types, with the columns that each `*` stands for
    edges: dict[Relation, Array]  # [2, edges], in the order of the rows and with their repeats
    edge_rows: dict[Relation, Rows]  # each edge's row, for the relations whose columns were asked for
    described: dict[Relation, Relation]  # each one's key in `Description.relations`, which triples share
    clock: Clock
    # Of the types and relations that have times, if those were read. NaN is a blank under `blank: drop`.
    node_times: dict[str, Array] = field(default_factory=dict)
    edge_times: dict[Relation, Array] = field(default_factory=dict)
    matrices: Mapping[str, Features] = field(default_factory=dict)  # the features that a Graph came with

    @property
    def is_dated(self) -> bool | None:
        return self.clock.is_dated

    def times_of(self, node_type: str) -> Array:
        return self.node_times.get(node_type, np.full(len(self.ids[node_type]), ALWAYS))

    def counts_from(self, relation: Relation) -> Array:
        """The latest of each edge's own time and its two ends' times."""
        heads, tails = self.edges[relation]
        ends = np.maximum(self.times_of(relation.head)[heads], self.times_of(relation.tail)[tails])
        return np.maximum(ends, self.edge_times.get(relation, ALWAYS))

    def until(self, moment: float) -> Self:
        """Without the later rows, and those whose blank time drops them."""
        return self.keeping(self.nodes_where(lambda times: times <= moment), lambda times: times <= moment)

    def nodes_where(self, counts: Test) -> dict[str, Array]:
        """Which nodes count. One that exists only as an id does if one of its edges does."""
        mentioned = {name for name in self.ids if self.described and name not in self.rows}
        kept = {name: counts(self.times_of(name)) & (name not in mentioned) for name in self.ids}
        for relation, pairs in self.edges.items():
            for end in (each for each in (0, 1) if relation[2 * each] in mentioned):
                kept[relation[2 * end]][pairs[end, counts(self.counts_from(relation))]] = True
        return kept

    def keeping(self, nodes: Mapping[str, Array], counts: Test) -> Self:
        """With only these nodes, and the edges that count, whose ends must be among them."""
        at = {name: np.flatnonzero(each) for name, each in nodes.items()}
        own = {relation: np.flatnonzero(counts(self.counts_from(relation))) for relation in self.edges}
        moved = {name: np.cumsum(each) - 1 for name, each in nodes.items()}
        matrices: Mapping[str, Any] = self.matrices
        return replace(
            self,
            ids={name: each.take(at[name]) for name, each in self.ids.items()},
            rows={name: each.take(at[name]) for name, each in self.rows.items()},
            node_times={name: each[at[name]] for name, each in self.node_times.items()},
            matrices={t: x if x is None or nodes[t].all() else x[at[t]] for t, x in matrices.items()},
            edges={
                r: np.stack([moved[r.head][heads[own[r]]], moved[r.tail][tails[own[r]]]])
                for r, (heads, tails) in self.edges.items()
            },
            edge_rows={relation: each.take(own[relation]) for relation, each in self.edge_rows.items()},
            edge_times={relation: each[own[relation]] for relation, each in self.edge_times.items()},
        )

    def require_edges(self) -> None:
        for relation in (each for each, edges in self.edges.items() if self.described and not edges.size):
            what = "columns, types and times" if self.node_times or self.edge_times else "columns and types"
            raise HGBError(f"The relation {relation} has no edge. Check its {what}, or leave it out.")

    def graph(self, is_trained: Test | None = None) -> tuple[Graph, dict[str, FeatureSource]]:
        """With its features, whose encoders are fitted on the rows of the training period."""
        features, sources = {name: self.matrices.get(name) for name in self.ids}, {}
        for name, spec in self.specs.items():
            if spec.features:
                times = self.node_times.get(name)
                trained = None if is_trained is None or times is None else np.flatnonzero(is_trained(times))
                features[name], sources[name] = read_features(self.rows[name], spec, name, trained)
        graph = Graph({name: len(each) for name, each in self.ids.items()}, self.edges, features)
        refuse_huge_features(graph, "Scale them, with `scale: standard` or in the table.")
        return graph, sources

    def listed_ids(self) -> dict[str, list[str]]:
        return {name: each.to_pylist() for name, each in self.ids.items()}


class Mentions(NamedTuple):
    """A relation's ids as its table spells them."""

    rows: Rows
    heads: tuple[Array, Column]  # as `Column.items` gives them
    tails: list[tuple[Array, Column]]


def read_network(
    description: Description,
    node_columns: Mapping[str, Iterable[str | None]] | None = None,
    edge_columns: Mapping[Relation, Iterable[str | None]] | None = None,
    timed: bool = False,
    named: Mapping[str, Column] | None = None,
) -> Network:
    """Read the ids, links and feature columns, and any other columns given for a type or a relation.

    With `timed`, the times are read too, and each relation must have one or say that it has none.
    `named` has further ids for the types that have no table.
    """
    description, clock = (
        dating.with_all_times(description) if timed else description,
        Clock(description.split),
    )
    relations, node_columns, edge_columns = description.relations(), node_columns or {}, edge_columns or {}

    def columns(time: Time | None) -> list[str]:
        return time.columns if timed and time else []

    wanted = {each: [*edge_columns.get(each, ()), *columns(edges.time)] for each, edges in relations.items()}
    reserved = leaks.named_columns(description)
    # Every header and size is checked before the first cell is read.
    node_tables = {
        name: _open_nodes(
            description, name, [*node_columns.get(name, ()), *columns(nodes.time)], wanted, reserved[name]
        )
        for name, nodes in description.nodes.items()
        if nodes.id
    }
    edge_tables = {
        each: open_section(description, edges, str(each), _edge_columns(edges, wanted[each]))
        for each, edges in relations.items()
        if not isinstance(edges.tail, Link)
    }
    require_within("edges", sum(each.size for each in edge_tables.values()), "The graph")

    ids: dict[str, Cells] = {}
    rows: dict[str, Rows] = {}
    for name, table in node_tables.items():
        nodes, fix = description.nodes[name], "Remove one, or keep the first with `repeated: first`."
        read = table.read()
        if nodes.repeated == "first" and nodes.time and columns(nodes.time):  # the earliest, then
            read = read.take(np.argsort(dating.own_times(clock, nodes.time, read), kind="stable"))
        rows[name], ids[name] = by_id(read, str(nodes.id), nodes.repeated == "first", fix)
        del read
    mentions = {
        each: _mentions(
            edge_tables[each].read(may_be_empty=True) if each in edge_tables else rows[each.head], edges, ids
        )
        for each, edges in relations.items()
    }
    ids = {
        name: ids[name] if name in ids else _mentioned_ids(name, mentions, (named or {}).get(name))
        for name in description.nodes
    }
    require_within("nodes", sum(map(len, ids.values())), "The graph")

    edges, edge_rows, described, edge_times = dict[Relation, Array](), {}, {}, dict[Relation, Array]()
    for relation, spec in relations.items():
        mentioned = mentions.pop(relation)
        pairs, sources = _edges(relation, spec, mentioned, ids)
        groups: Mapping[Relation, Array | slice] = {relation: slice(None)}
        if spec.relation and len(sources):
            groups = rows_by_relation(
                relation, mentioned.rows[spec.relation].take(sources), [*relations, *edges]
            )
        for each, own in groups.items():
            edges[each], described[each] = pairs[:, own], relation
            if relation in edge_columns:
                edge_rows[each] = mentioned.rows.take(sources[own])
        if spec.time and columns(spec.time):
            times = dating.own_times(clock, spec.time, mentioned.rows.take(sources))
            edge_times |= {each: times[own] for each, own in groups.items()}
    require_within("relations", len(edges), "The graph")
    require_within("edges", sum(each.shape[1] for each in edges.values()), "The graph")
    specs = {
        name: _expanded(description.nodes[name], table, reserved[name]) for name, table in node_tables.items()
    }
    node_times = dating.node_times(description, clock, rows, edges) if timed else {}
    for each, key in described.items():
        if timed and (time := relations[key].time) and time.of:
            edge_times[each] = dating.end_times(clock, each, time, edges[each], node_times)
    return Network(ids, rows, specs, edges, edge_rows, described, clock, node_times, edge_times)


def open_section(description: Description, part: Any, owner: str, columns: Iterable[str | None]) -> AnyTable:
    """`part` is a section that has a table and a format."""
    names = list(dict.fromkeys(name for name in columns if name is not None))
    settings = part.format.over(description.format)
    if not isinstance(part.table, Several):
        return open_table(part.table, owner, settings, names).with_columns(names)
    own = [name for name in names if name != PART]
    tables = [open_table(each, owner, settings, own) for each in part.table.sources]
    return JoinedTable(tables, part.table.parts).with_columns(own)


def by_id(rows: Rows, name: str, keep_first: bool, fix: str) -> tuple[Rows, Cells]:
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
        column.refuse(repeats, lambda at: f"the id {{cell}} is in {row_name(column, first[at])} too. {fix}")
    elif repeats.any():
        logger.info("Left out %s rows of %s that repeat an id.", f"{repeats.sum():,}", column.table)
    order = natural_order(ids)
    order = order[~repeats[order]]
    return rows.take(order), ids.take(order)


def _edge_columns(edges: Edges, others: Iterable[str | None]) -> list[str | None]:
    return [*edges.head.column, *edges.tail.column, edges.relation, *others]


def _open_nodes(
    description: Description,
    node_type: str,
    more: Iterable[str | None],
    edge_columns: Mapping[Relation, Iterable[str | None]],
    reserved: set[str],
) -> AnyTable:
    nodes = description.nodes[node_type]
    names = [nodes.id, *(name for name in nodes.features if "*" not in name)]
    for relation, edges in description.relations().items():
        if relation.head == node_type and isinstance(edges.tail, Link):
            names += _edge_columns(edges, edge_columns[relation])
    table = open_section(description, nodes, node_type, [*names, *more])
    table = table.with_columns(_expanded(nodes, table, reserved).features)
    if nodes.repeated == "refuse":
        require_within("nodes", table.size, table.place)
    return table


def _expanded(nodes: Any, table: AnyTable, reserved: set[str]) -> Any:
    """The type's settings, with the columns that each `*` stands for."""
    return nodes.model_copy(update={kind: table.expand(getattr(nodes, kind), reserved) for kind in KINDS})


def _mentions(rows: Rows, edges: Edges, listed: Mapping[str, Cells]) -> Mentions:
    """`listed` has the ids of the types that have a table. None of those is missing or a placeholder."""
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
    ends = [named_items(tail, edges.tail.joined_by, listed.get(edges.tail.type)) for tail in tails]
    if is_one_edge and len(tails) == 1 and (lost := len(head) - len(ends[0][0])):
        logger.info("Left out %s rows of %s that have no %s.", f"{lost:,}", head.table, tails[0].name)
    return Mentions(rows, named_items(head, None, listed.get(edges.head.type)), ends)


def _mentioned_ids(node_type: str, mentions: Mapping[Relation, Mentions], more: Column | None) -> Cells:
    found = [each.heads for relation, each in mentions.items() if relation.head == node_type]
    found += [end for relation, each in mentions.items() if relation.tail == node_type for end in each.tails]
    found += [] if more is None else [more.items(None)]
    for _, column in found:
        refuse_placeholders(column, node_type)
    ids = distinct_names([column for _, column in found])
    warn_of_lists(ids, f"one {node_type}")
    return ids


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
        logger.info("Left out %s edges of %s with a missing or dangling id.", f"{(~whole).sum():,}", relation)
        edges, sources = edges[:, whole], sources[whole]
    return edges, sources


def _resolve(column: Column, end: End, ids: Mapping[str, Cells]) -> Array:
    nodes = positions_of(column.cells, ids[end.type])
    if end.dangling == "refuse" and (nodes < 0).any():
        refuse_placeholders(column.take(np.flatnonzero(nodes < 0)), end.type, fix=", and add that node")
        column.refuse(
            nodes < 0,
            f"no {end.type} has the id {{cell}}. Correct it, add that node, set joined_by if it is a list, "
            "or leave such edges out with `dangling: drop`.",
        )
    return nodes
