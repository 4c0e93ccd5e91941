"""Refusing a description that would give the target to the models."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph, Relation
from hgb.datasets.importing.description import Description
from hgb.datasets.importing.several import Several
from hgb.tables import table as tables
from hgb.tables.column import Cells, Column
from hgb.tables.header import column_key

NODES_COMPARED = 500


class Use(NamedTuple):
    """Two columns of a table whose pairing the models see."""

    table: Hashable
    columns: frozenset[str]
    types: frozenset[str]  # those that it joins, if it is a relation
    name: str


def identity(table: Any) -> Hashable:
    if isinstance(table, Several):
        return frozenset(map(identity, table.sources))
    return tables.identity(table)


def named_columns(description: Description) -> dict[str, set[str]]:
    """By node type, the keys of its table's columns that the description names, and that `*` skips."""
    target, by_table = description.target, defaultdict[Hashable, set[str]](set)
    names = {column_key(name) for name in (target.column, target.id, description.split.column) if name}
    parts: list[Any] = [*description.nodes.values(), *description.relations().values()]
    for each in (each for each in parts if each.time):
        by_table[identity(each.table)].update(map(column_key, each.time.columns))
    for use in _uses(description):
        by_table[use.table] |= use.columns
    return {name: names | by_table[identity(nodes.table)] for name, nodes in description.nodes.items()}


def refuse_target_as_input(description: Description) -> None:
    target, uses = description.target, list(_uses(description))
    if target.node and target.column:
        table = description.nodes[target.node].table if target.table is None else target.table
        for use in uses:
            if use.table == identity(table) and column_key(target.column) in use.columns:
                raise HGBError(
                    f"The column {target.column!r} is the target, so it cannot be in {use.name} too: "
                    "models would read the answers from it. Remove it there."
                )
    for relation in description.targets:
        for own in (use for use in uses if use.name == f"the relation {relation}"):
            # A relation between the same types is safe, since it loses the held-out pairs too.
            for use in uses:
                if (use.table, use.columns) == (own.table, own.columns) and use.types != own.types:
                    raise HGBError(
                        f"The columns {' and '.join(sorted(own.columns))} are the target {relation}, so they "
                        f"cannot be in {use.name} too: models would read the answers from them. Remove one."
                    )


class LabelSample:
    """Some nodes' labels, by which a copy of them is known under another name or in another table."""

    def __init__(self, node_type: str, nodes: Array, labels: Column, joined_by: str | None) -> None:
        filled = np.flatnonzero(~labels.blank())
        rows = filled[:: max(len(filled) // NODES_COMPARED, 1)]
        self.node_type, self.nodes, self.joined_by = node_type, nodes[rows], joined_by
        self.labels = self._sets(labels.take(rows))

    def refuse_column(self, column: Column) -> None:
        """It has a cell for each node of the type."""
        try:
            found = self._sets(column.take(self.nodes))
        except HGBError:  # what is not text spells no label
            return
        if self._is_copy(found):
            raise column.error("repeats the labels, so models would read the answers from it. Leave it out.")

    def refuse_relations(self, graph: Graph, ids: Mapping[str, Cells]) -> None:
        for relation, edges in graph.edges.items():
            for end in (each for each in (0, 1) if relation[2 * each] == self.node_type):
                self.refuse_relation(relation, end, edges, ids)

    def refuse_relation(self, relation: Relation, end: int, edges: Array, ids: Mapping[str, Cells]) -> None:
        """`end` is 0 if the labelled nodes are its heads, and 1 if they are its tails."""
        found = edges[:, np.isin(edges[end], self.nodes)]
        owners, names = (
            np.searchsorted(self.nodes, found[end]),
            ids[relation[2 - 2 * end]].take(found[1 - end]),
        )
        if self._is_copy(_grouped(owners, names)):
            raise HGBError(
                f"The relation {relation} links each {self.node_type} to its own labels, so models would "
                "read the answers from it. Leave it out."
            )

    def _sets(self, column: Column) -> dict[int, frozenset[str]]:
        owners, items = column.items(self.joined_by)
        return _grouped(owners, items.cells)

    def _is_copy(self, found: dict[int, frozenset[str]]) -> bool:
        """Over the nodes that have both, if those are most."""
        both = found.keys() & self.labels.keys()
        is_same = all(found[each] == self.labels[each] for each in both)
        return is_same and 2 * len(both) > len(self.labels) and len({found[each] for each in both}) > 1


def _grouped(owners: Array, texts: Cells) -> dict[int, frozenset[str]]:
    groups = defaultdict(set)
    for owner, text in zip(owners.tolist(), texts.to_pylist(), strict=True):
        groups[owner].add(re.sub(r"[.,]0+$", "", text.casefold()))  # 1.0 spells 1 too
    return {owner: frozenset(group) for owner, group in groups.items()}


def _uses(description: Description) -> Iterator[Use]:
    def use(table: Any, columns: list[str], types: list[str], name: str) -> Use:
        return Use(identity(table), frozenset(map(column_key, columns)), frozenset(types), name)

    for node_type, nodes in description.nodes.items():
        if nodes.id is not None:
            yield use(nodes.table, [nodes.id], [], f"the ids of {node_type}")
            for name in nodes.features:
                yield use(nodes.table, [nodes.id, name], [], f"the features of {node_type}")
    for relation, edges in description.relations().items():
        for name in edges.tail.column:
            types = [relation.head, relation.tail]
            yield use(edges.table, [*edges.head.column, name], types, f"the relation {relation}")
