"""Which rows of a description have a time, and the times that they take from linked rows."""

from collections.abc import Mapping

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Relation
from hgb.datasets.importing.description import Description, Edges, Link, Nodes, Time
from hgb.datasets.importing.leaks import identity
from hgb.datasets.importing.times import Clock
from hgb.tables.header import column_key
from hgb.tables.table import Rows

NO_LINK = (
    "{{cell}} has no {link} with a time to take. Link it, or add to its time `blank: drop`, which leaves "
    "such rows out, or `blank: earliest`, which counts them as known from the start."
)


def with_all_times(description: Description) -> Description:
    """With the split's column as the time of the target's table. Refuses a relation that is left open."""
    description = _with_implied_times(description)
    relations = description.relations()
    if left_open := [relation for relation, edges in relations.items() if edges.time is None]:
        first = left_open[0]
        place = f"edges.{first.name}"
        fix = "`time: {of: head}` or `time: {of: tail}` if an edge is as old as that node"
        if isinstance(relations[first].tail, Link):
            place, fix = (
                f"nodes.{first.head}",
                "`time: {of: LINK}` if a row is as old as one that it links to",
            )
        raise HGBError(
            f"The split is by time, but the description does not say when the edges of "
            f"{', '.join(map(str, left_open))} came to be, so models could see the future. Under {place}, "
            f"add `time: COLUMN`, or {fix}, or `time: none` if all were known from the start."
        )
    _refuse_untimed_rows(description)
    return description


def _refuse_untimed_rows(description: Description) -> None:
    """Where one part of a description takes away the time that another gives, or never asks for it."""
    for name, nodes in description.nodes.items():
        for key, link in nodes.links.items():
            if nodes.time is None and link.time and link.time.of == "tail":
                raise HGBError(
                    f"The link {key} makes each {name} as old as its {link.type}, so models would read later "
                    f"rows too. Under nodes.{name}, add `time: COLUMN`, or `time: none` if all were known by "
                    "then."
                )
    target, column = description.target, description.split.column
    sections: list[Edges | Nodes] = [*description.edges.values(), *description.nodes.values()]
    dated = {identity(each.table): each.time.column for each in sections if each.time and each.time.column}
    if target.table is not None and column:
        dated.setdefault(identity(target.table), column)
    for name, edges in description.edges.items():
        # An edge of the row's own node waits for that node.
        owners = [description.nodes[end.type].table for end in (edges.head, edges.tail)]
        is_own = identity(edges.table) in [identity(each) for each in owners if each is not None]
        if edges.time and edges.time.is_none and not is_own and (found := dated.get(identity(edges.table))):
            raise HGBError(
                f"edges.{name} has `time: none`, but the rows of its table have the time {found!r} elsewhere "
                f"in the description, so models would read the later ones. Give it `time: {found}` too, or "
                "put what was known from the start in a table of its own."
            )


def _with_implied_times(description: Description) -> Description:
    target, column, relations = description.target, description.split.column, description.relations()
    if description.split.by != "time" or column is None or not description.has_target:
        return description
    time, targets = Time(column=column, shift=0), description.targets
    tables = {identity(relations[each].table) for each in targets}
    if target.node:
        tables = {identity(description.nodes[target.node].table if target.table is None else target.table)}

    def own_time(relation: Relation, given: Time | None) -> Time | None:
        if relation not in targets or given is None:
            return time if relation in targets else given
        if column_key(given.column or "") != column_key(column):
            raise HGBError(
                f"The target {relation} has a time, and the split has the column {column!r}. Remove one."
            )
        return given

    nodes, edges = {}, {}
    for name, spec in description.nodes.items():
        implied = time if spec.table is not None and identity(spec.table) in tables else None
        links = {
            key: link.model_copy(update={"time": own_time(Relation(name, key, link.type), link.time)})
            for key, link in spec.links.items()
        }
        nodes[name] = spec.model_copy(update={"time": spec.time or implied, "links": links})
    for name, each in description.edges.items():
        given = own_time(Relation(each.head.type, name, each.tail.type), each.time)
        edges[name] = each.model_copy(
            update={"time": given or (time if identity(each.table) in tables else None)}
        )
    return description.model_copy(update={"nodes": nodes, "edges": edges})


def own_times(clock: Clock, time: Time, rows: Rows) -> Array:
    """Of rows whose time is in a column."""
    return clock.read(rows[str(time.column)], time, rows[time.time_of_day] if time.time_of_day else None)


def node_times(
    description: Description, clock: Clock, rows: Mapping[str, Rows], edges: Mapping[Relation, Array]
) -> dict[str, Array]:
    """Of the types that have a time. A row with several links to take it from takes the latest."""
    found: dict[str, Array] = {}

    def settle(name: str, path: tuple[str, ...]) -> None:
        spec = description.nodes[name]
        if name in found or spec.time is None or spec.time.is_none:
            return
        if spec.time.of is None:
            found[name] = own_times(clock, spec.time, rows[name])
            return
        link = Relation(name, spec.time.of, spec.links[spec.time.of].type)
        if link.tail in (path := (*path, name)):
            raise HGBError(f"The time of {name} comes from itself, through {link}. Give one type a column.")
        settle(link.tail, path)
        times, (heads, tails) = np.full(len(ids := rows[name][str(spec.id)]), np.nan), edges[link]
        np.fmax.at(times, heads, _times_of(link.tail, found, name)[tails])
        found[name] = clock.finished(times, spec.time, ids, NO_LINK.format(link=link.name))

    for name in description.nodes:
        settle(name, ())
    return {name: found[name] for name in description.nodes if name in found}


def end_times(
    clock: Clock, relation: Relation, time: Time, edges: Array, nodes: Mapping[str, Array]
) -> Array:
    """Of edges that take their head's or their tail's time."""
    node_type, ends = (relation.head, edges[0]) if time.of == "head" else (relation.tail, edges[1])
    return _times_of(node_type, nodes, str(relation))[ends] + clock.span(time.shift or 0)


def _times_of(node_type: str, known: Mapping[str, Array], taker: str) -> Array:
    if node_type not in known:
        raise HGBError(
            f"{taker} takes the time of {node_type}, which has none. Add `time: COLUMN` under "
            f"nodes.{node_type}, or give {taker} another time."
        )
    return known[node_type]
