"""Relations to predict as a link prediction task.

A pair of nodes is in one part of the split, whatever the direction and the relation of its edges.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hgb.core.graph import Array, Graph, Relation
from hgb.core.pairs import distinct_edges, unordered_keys
from hgb.datasets.content import TEST, TRAIN, VALID, Content
from hgb.datasets.edge_sets import with_drawn_negatives
from hgb.datasets.importing import splits
from hgb.datasets.importing.description import Split
from hgb.tables.column import Column
from hgb.tasks import LinkPrediction

logger = logging.getLogger(__name__)


def with_distinct_edges(graph: Graph) -> Graph:
    return replace(graph, edges={relation: distinct_edges(edges) for relation, edges in graph.edges.items()})


def link_content(
    graph: Graph,
    targets: tuple[Relation, ...],
    split: Split,
    when: Mapping[Relation, Column],
    origins: Mapping[Relation, Array] | None = None,
) -> Content:
    """`graph` has one edge for each cell of `when`: the split's column, or another relation's time.

    `origins` numbers each edge's row, for the relations that share a table with a target.
    """
    task = LinkPrediction(targets, tuple(map(list(graph.edges).index, targets)))
    keys = np.concatenate([unordered_keys(graph, relation, graph.edges[relation]) for relation in targets])
    pairs, pair_of = np.unique(keys, return_inverse=True)
    edges = dict(graph.edges)
    if split.by == "time":
        clock = splits.Clock.of(when[targets[0]], split)
        times = np.concatenate([clock.read(when[relation]) for relation in targets])
        earliest = np.full(len(pairs), np.nan)  # a link that recurs is known from its first time on
        np.fmin.at(earliest, pair_of, times)
        starts = clock.starts(earliest)
        roles, pair_roles = splits.timed_roles(times, starts), splits.timed_roles(earliest, starts)
        if undated := [str(relation) for relation in edges if relation not in when]:
            logger.info("These have no time, and count as known from the start: %s.", ", ".join(undated))
        # The other relations stay as they were when validation began, since one graph serves all parts.
        for relation in (each for each in graph.edges if each in when and each not in targets):
            edges[relation] = edges[relation][:, clock.read(when[relation]) < starts[0]]
    elif split.by == "column":
        roles = np.concatenate([splits.named_roles(when[relation], split) for relation in targets])
        pair_roles = np.zeros(len(pairs), np.int8)
        np.maximum.at(pair_roles, pair_of, roles)
    else:
        heads = np.full(len(pairs), graph.total_nodes)
        np.minimum.at(heads, pair_of, np.concatenate([graph.global_edges(each)[0] for each in targets]))
        pair_roles = splits.drawn_roles(len(pairs), split, heads if split.by == "stratified" else None)
        roles = pair_roles[pair_of]
    if (elsewhere := (roles != pair_roles[pair_of]) & (roles > 0)).any():
        logger.info("Left out %s links whose two nodes another part joins too.", f"{elsewhere.sum():,}")
        roles[elsewhere] = 0

    fixed, tested = splits.has_fixed_validation(roles, split), []
    ends = np.cumsum([graph.edges[relation].shape[1] for relation in targets])
    if origins and split.by != "time":  # whose cut has removed those rows already
        held_out = np.split(np.isin(pair_roles[pair_of], (VALID, TEST)), ends[:-1])
        edges |= _without_rows(graph, origins, dict(zip(targets, held_out, strict=True)))
    for relation, own in zip(targets, np.split(roles, ends[:-1]), strict=True):
        splits.require_parts(own, split, f"links of {relation}", fixed)
        tested.append(distinct_edges(graph.edges[relation][:, own == TEST]))
        edges[relation] = graph.edges[relation][:, np.isin(own, (TRAIN, VALID))]
    known = task.without_links(with_distinct_edges(replace(graph, edges=edges)), tested)
    content = with_drawn_negatives(task, known, tested)
    keys = np.concatenate([unordered_keys(known, relation, known.edges[relation]) for relation in targets])
    return replace(
        content,
        provenance={"split_by": split.by, **content.provenance},
        validates=pair_roles[np.searchsorted(pairs, keys)] == VALID if fixed else None,
    )


def _without_rows(
    graph: Graph, origins: Mapping[Relation, Array], held_out: Mapping[Relation, Array]
) -> dict[Relation, Array]:
    """The rest of a held-out link's row could show it, as a user's order that has the item does."""
    rows = np.concatenate([origins[each][which] for each, which in held_out.items() if each in origins])
    others = [relation for relation in origins if relation not in held_out]
    return {each: graph.edges[each][:, np.isin(origins[each], rows, invert=True)] for each in others}
