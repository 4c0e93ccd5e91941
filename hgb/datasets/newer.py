"""Newer data as a graph for a trained model: its nodes where they were, and its scalers on the new rows."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph, Relation
from hgb.core.moments import example_ids
from hgb.core.pairs import distinct_edges
from hgb.datasets.dataset import Dataset
from hgb.datasets.importing.description import Description, read_description
from hgb.datasets.importing.feature_columns import KINDS
from hgb.datasets.importing.features.values import read_values
from hgb.datasets.importing.network import Network, read_network
from hgb.datasets.importing.spellings import positions_of
from hgb.datasets.newer_features import (
    TypeFeatures,
    grown_features,
    require_columns,
    require_names,
    stored_features,
)
from hgb.datasets.newer_times import Times, times_of, with_times
from hgb.datasets.revision import ImportedSet
from hgb.tables.column import Cells, composed, positions_in
from hgb.tables.header import is_position

logger = logging.getLogger(__name__)

WHOLE = "Give the whole tables with the same ids, and not only the new rows, or the predictions will suffer."


@dataclass(frozen=True, eq=False)
class GrownGraph:
    """A trained graph, brought up to date.

    Attributes:
        graph: The trained types and relations in their order, with the newer edges and features. In each
            type the trained nodes keep their positions, and the new ones follow.
        ids: Each type's ids as text, `[nodes]`.
        absent: Which of a type's nodes the newer data lacks, bool `[nodes]`. They have their old features
            and no edges.
    """

    graph: Graph
    ids: Mapping[str, Array]
    absent: Mapping[str, Array]


class _Nodes(NamedTuple):
    """One type's nodes, in their own data's order."""

    ids: Cells
    has_own_ids: bool  # or else they are numbered through all the types
    features: TypeFeatures


def grown_by_tables(trained: Dataset, source: str | os.PathLike[str] | Mapping[str, Any]) -> GrownGraph:
    """Return the graph of newer tables, for a model that was trained on `trained`.

    Args:
        trained: The dataset, in the revision that the model was trained on.
        source: A description, as a file or a dict. Of its target and split, only the times are read.
    """
    place = "the newer description" if isinstance(source, Mapping) else os.fspath(source)
    description, known = read_description(source), _nodes(trained)
    timeline, times, nodes = trained.graph.timeline, None, {}
    network = read_network(_with_trained_columns(description, known), timed=timeline is not None)
    if timeline:
        until = np.inf if network.is_dated is None else network.clock.until
        network = network.until(until)
        times = Times(network.node_times, network.edge_times, network.is_dated, until)
    for name, ids in network.ids.items():
        features = TypeFeatures(place)
        if name in known and name in network.specs:
            features = _read_features(network, name, known[name].features, place)
        nodes[name] = _Nodes(ids, True, features)
    edges = _with_trained_triples(description, network, trained.graph)
    return _grown(trained.graph, known, place, nodes, edges, times)


def grown_by_dataset(trained: Dataset, later: Dataset, links: Graph) -> GrownGraph:
    """Return the graph of a later import, for a model that was trained on `trained`.

    Args:
        trained: The dataset, in the revision that the model was trained on.
        later: The later import.
        links: Its graph, with all the links that are known.
    """
    return _grown(trained.graph, _nodes(trained), later.name, _nodes(later), links.edges, times_of(later))


def _grown(
    old: Graph,
    known: Mapping[str, _Nodes],
    place: str,
    nodes: Mapping[str, _Nodes],
    edges: Mapping[Relation, Array],
    times: Times | None,
) -> GrownGraph:
    require_names(place, "node types", nodes, known)
    require_names(place, "relations", list(map(str, edges)), list(map(str, old.edges)))
    ids, absent, positions, features, moved = {}, {}, {}, {}, {}
    for name in known:
        positions[name], texts = _matched(name, known[name], nodes[name], place)
        ids[name] = np.array(texts, dtype=object)
        row_of = np.full(len(texts), -1)
        row_of[positions[name]] = np.arange(len(positions[name]))
        absent[name] = row_of < 0
        features[name] = grown_features(name, known[name].features, nodes[name].features, row_of)
    for relation in old.edges:
        heads, tails = edges[relation]
        ends = [positions[relation.head][heads], positions[relation.tail][tails]]
        is_timed = old.timeline and relation in old.timeline.edges
        moved[relation] = np.stack(ends) if is_timed else distinct_edges(np.stack(ends))
    graph = Graph({name: len(each) for name, each in ids.items()}, moved, features)
    if old.timeline:
        graph, absent[old.timeline.example] = with_times(old, graph, times, positions, place)
        new = graph.timeline
        assert new is not None
        named = example_ids(ids[new.subject][new.subjects], new.stated, new.is_dated)
        ids[new.example] = np.array(named, dtype=object)
    grown = GrownGraph(graph, ids, absent)
    _log_changes(old, grown, place)
    return grown


def _nodes(data: Dataset) -> dict[str, _Nodes]:
    if data.hidden:
        raise HGBError(
            f"{data.name} is a server's download, which lacks the scalers and ids that newer data needs. "
            "Import the data yourself, and train on that."
        )
    own = data.cache.manifest["own_ids"] if isinstance(data.cache, ImportedSet) else ()
    examples = data.graph.timeline.example if data.graph.timeline else None  # they have no table to match
    return {
        name: _Nodes(pa.array(data.node_ids(name), pa.large_string()), position in own, features)
        for position, (name, features) in enumerate(stored_features(data).items())
        if name != examples
    }


def _matched(node_type: str, known: _Nodes, newer: _Nodes, place: str) -> tuple[Array, list[str]]:
    """The position of each newer node in the grown graph, and the ids of all its nodes."""
    if not (known.has_own_ids and newer.has_own_ids) and _is_numbered(known) and _is_numbered(newer):
        # Numbers that run through all the types shift when an earlier type grows.
        if len(newer.ids) < len(known.ids):
            raise HGBError(
                f"{place} has fewer nodes of the type {node_type} than the model was trained on, and no ids "
                "that tell which are gone. Keep the old nodes in their order, and add new ones at the end."
            )
        return np.arange(len(newer.ids)), newer.ids.to_pylist()
    positions = positions_in(newer.ids, known.ids)
    # One export may write 3.0 for another's 3, and an earlier release kept ids in any Unicode form.
    is_met = np.bincount(positions[positions >= 0], minlength=len(known.ids)) > 0
    gone, new = np.flatnonzero(~is_met), np.flatnonzero(positions < 0)
    found = positions_of(composed(newer.ids.take(new)), composed(known.ids.take(gone)))
    found, first = np.unique(found, return_index=True)
    positions[new[first[found >= 0]]] = gone[found[found >= 0]]
    new = np.flatnonzero(positions < 0)
    positions[new] = len(known.ids) + np.arange(len(new))
    return positions, known.ids.to_pylist() + newer.ids.take(new).to_pylist()


def _is_numbered(nodes: _Nodes) -> bool:
    return not nodes.has_own_ids or nodes.ids.to_pylist() == list(map(str, range(len(nodes.ids))))


def _with_trained_columns(description: Description, known: Mapping[str, _Nodes]) -> Description:
    """The model's columns are read even if unlisted, but for positions, which may have shifted."""
    nodes = dict(description.nodes)
    for name in nodes.keys() & known.keys():
        spec, needed = nodes[name], known[name].features.spec
        named = {kind: [each for each in getattr(needed, kind) if not is_position(each)] for kind in KINDS}
        both = {kind: named[kind] + getattr(spec, kind) for kind in KINDS}
        nodes[name] = spec.model_copy(update=both)
    return description.model_copy(update={"nodes": nodes})


def _read_features(network: Network, node_type: str, trained: TypeFeatures, place: str) -> TypeFeatures:
    spec = network.specs[node_type]
    if trained.encoding:
        require_columns(place, node_type, spec, trained.spec)
        spec = spec.model_copy(update={kind: getattr(trained.spec, kind) for kind in KINDS})
    if trained.matrix is None or not spec.features:
        return TypeFeatures(place, spec=spec)
    return TypeFeatures(place, values=read_values(network.rows[node_type], spec), spec=spec)


def _with_trained_triples(description: Description, network: Network, old: Graph) -> dict[Relation, Array]:
    """A relation that a table of triples no longer names is empty, and not lacking."""
    triples = {(each.head, each.tail) for each, spec in description.relations().items() if spec.relation}
    empty = {each: np.zeros((2, 0), np.int64) for each in old.edges if (each.head, each.tail) in triples}
    return empty | network.edges


def _log_changes(old: Graph, grown: GrownGraph, place: str) -> None:
    losses = []
    for name, count in old.num_nodes.items():
        if old.timeline and name == old.timeline.example:
            continue
        new, gone = grown.graph.num_nodes[name] - count, int(grown.absent[name].sum())
        if new or gone:
            logger.info("Of the type %s, %s nodes are new and %s are gone.", name, f"{new:,}", f"{gone:,}")
        if 2 * gone > count:
            losses.append(f"lacks {gone:,} of the {count:,} nodes of the type {name}")
    for relation, edges in old.edges.items():
        if 2 * (count := grown.graph.edges[relation].shape[1]) < edges.shape[1]:
            losses.append(f"has {count:,} edges of {relation} in place of {edges.shape[1]:,}")
    if losses:
        logger.warning("Compared with the trained set, %s %s. %s", place, losses[0], WHOLE)
