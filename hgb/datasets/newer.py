"""Newer data as a graph for a trained model: its nodes where they were, and its scalers on the new rows."""

import logging
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Features, Graph, Relation
from hgb.core.pairs import distinct_edges
from hgb.datasets.dataset import Dataset
from hgb.datasets.importing.description import Description, read_description
from hgb.datasets.importing.feature_columns import KINDS, FeatureColumns
from hgb.datasets.importing.features.encoding import Encoding, fit_encoding
from hgb.datasets.importing.features.sentences import Sentences
from hgb.datasets.importing.features.values import composed, from_table, key_of, listed, read_values
from hgb.datasets.importing.network import read_network
from hgb.datasets.revision import ImportedSet
from hgb.tables.column import Cells, positions_in
from hgb.tables.header import column_key
from hgb.tables.table import Rows

logger = logging.getLogger(__name__)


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


class _NewerNodes(NamedTuple):
    """One type's nodes, in the newer data's own order."""

    ids: Cells
    values: Rows | None = None  # its feature columns, if they are known
    spec: FeatureColumns = FeatureColumns()  # which those are
    features: Features = None  # a later set's own
    is_raw: bool = False  # whether those are known to have gone through no scaler
    has_own_ids: bool = True


def grown_by_tables(trained: Dataset, source: str | os.PathLike[str] | Mapping[str, Any]) -> GrownGraph:
    """Return the graph of newer tables, for a model that was trained on `trained`.

    Args:
        trained: The dataset, in the revision that the model was trained on.
        source: A description, as a file or a dict. Its target and split are not read.
    """
    place = "the newer description" if isinstance(source, Mapping) else os.fspath(source)
    description, encodings = read_description(source), _encodings(trained)
    network = read_network(_with_trained_columns(description, encodings or {}))
    nodes = {name: _NewerNodes(ids) for name, ids in network.ids.items()}
    for name in (each for each in trained.graph.num_nodes if each in network.specs):
        spec = network.specs[name]
        if encodings and name in encodings:
            needed = encodings[name].spec
            _log_extra(place, f"feature columns of {name}", _columns(spec), _columns(needed))
            spec = spec.model_copy(update={kind: getattr(needed, kind) for kind in KINDS})
        if spec.features and trained.graph.features[name] is not None:
            nodes[name] = _NewerNodes(network.ids[name], read_values(network.rows[name], spec), spec)
        else:
            _log_extra(place, f"feature columns of {name}", _columns(spec), ())
    return _grown(trained, encodings, place, nodes, network.edges)


def grown_by_dataset(trained: Dataset, later: Dataset, links: Graph) -> GrownGraph:
    """Return the graph of a later import, for a model that was trained on `trained`.

    Args:
        trained: The dataset, in the revision that the model was trained on.
        later: The later import.
        links: Its graph, with all the links that are known.
    """
    encodings, nodes = _encodings(later), {}
    for name, features in later.graph.features.items():
        nodes[name] = _NewerNodes(
            pa.array(later.node_ids(name), pa.large_string()),
            features=features,
            is_raw=encodings is not None and name not in encodings,
            has_own_ids=_has_own_ids(later, name),
        )
        if encodings and name in encodings and trained.graph.features.get(name) is not None:
            nodes[name] = nodes[name]._replace(values=_stored_values(later, name), spec=encodings[name].spec)
        elif features is not None and trained.graph.features.get(name, features) is None:
            logger.info("Ignoring the features of %s, since the model was trained without.", name)
    return _grown(trained, _encodings(trained), later.name, nodes, links.edges)


def _grown(
    trained: Dataset,
    encodings: Mapping[str, Encoding] | None,
    place: str,
    nodes: Mapping[str, _NewerNodes],
    edges: Mapping[Relation, Array],
) -> GrownGraph:
    old = trained.graph
    for what, found, needed in (("node types", nodes, old.num_nodes), ("relations", edges, old.edges)):
        _require(place, what, list(map(str, found)), list(map(str, needed)))
        _log_extra(place, what, list(map(str, found)), list(map(str, needed)))
    ids, absent, positions, features = {}, {}, {}, {}
    for name, count in old.num_nodes.items():
        newer = nodes[name]
        positions[name], ids[name] = _matched(trained, name, newer, place)
        row_of = np.full(len(ids[name]), -1)  # each node's row in the newer data
        row_of[positions[name]] = np.arange(len(newer.ids))
        absent[name] = row_of < 0
        _log_change(place, name, count, absent[name])
        features[name] = old.features[name]
        if features[name] is not None:
            rows = _newer_features(trained, encodings, name, newer, row_of[:count], place)
            features[name] = _merged(features[name], rows, row_of)
    moved = {
        each: distinct_edges(
            np.stack([positions[each.head][edges[each][0]], positions[each.tail][edges[each][1]]])
        )
        for each in old.edges
    }
    return GrownGraph(Graph({name: len(each) for name, each in ids.items()}, moved, features), ids, absent)


def _matched(trained: Dataset, node_type: str, newer: _NewerNodes, place: str) -> tuple[Array, Array]:
    """The position of each newer node in the grown graph, and the ids of all its nodes."""
    known, ids = trained.node_ids(node_type), np.array(newer.ids.to_pylist(), dtype=object)
    if not (newer.has_own_ids or _has_own_ids(trained, node_type)):
        # Such ids count through all the types, so they shift when an earlier type grows.
        if len(ids) < len(known):
            raise HGBError(
                f"{place} has fewer nodes of the type {node_type} than the model was trained on, and no ids "
                "that tell which are gone. Keep the old nodes in their order, and add new ones at the end."
            )
        return np.arange(len(ids)), ids
    texts = pa.array(known, pa.large_string())
    positions = positions_in(newer.ids, texts)
    # An earlier import may have kept an id in another Unicode form.
    gone, new = np.setdiff1d(np.arange(len(known)), positions), np.flatnonzero(positions < 0)
    again, first = np.unique(positions_in(composed(newer.ids.take(new)), composed(texts.take(gone))), True)
    positions[new[first[again >= 0]]] = gone[again[again >= 0]]
    new = np.flatnonzero(positions < 0)
    positions[new] = len(known) + np.arange(len(new))
    return positions, np.concatenate([known, ids[new]])


def _newer_features(
    trained: Dataset,
    encodings: Mapping[str, Encoding] | None,
    node_type: str,
    newer: _NewerNodes,
    row_of: Array,
    place: str,
) -> Any:
    """In the newer data's order. `row_of` has each trained node's row there, or -1."""
    old: Any = trained.graph.features[node_type]
    encoding = (encodings or {}).get(node_type)
    if encoding and (newer.values or newer.features is None):
        return _encoded(encoding, node_type, newer, (_stored_values(trained, node_type), old), place)
    if newer.values is None and newer.features is None:
        raise HGBError(f"{place} has no features for {node_type}, but the model needs them. Add them.")
    was_raw = encodings is not None and encoding is None
    if was_raw and newer.is_raw:
        if (width := newer.features.shape[1]) != old.shape[1]:  # type: ignore[union-attr]
            raise HGBError(
                f"{place} has {width:,} features for each {node_type}, but the model was trained on "
                f"{old.shape[1]:,}. Give the same features, or train on the newer set."
            )
        return newer.features
    # One side's scalers are unknown. They are the other's only if all trained nodes come out as they were.
    if (row_of >= 0).all():
        rows = (
            fit_encoding(newer.values, newer.spec, node_type, row_of)[1] if newer.values else newer.features
        )
        if _is_same(old, rows[row_of]):  # type: ignore[index]
            return rows
    if encodings is None:
        cause = f"{trained.name} was imported by an earlier hgb, which kept no scalers or vocabularies"
        fix = (
            f"Import the data that the model was trained on again, with `--name {trained.name} --overwrite`, "
            "and then any newer data that had this name. If the model still asks for that, train it again."
        )
    elif was_raw:
        cause = f"The model was trained on features that were given as arrays, which {place} may have scaled"
        fix = "Import the newer data as a Graph or in HGB format, with the features made in the same way."
    else:
        cause = f"{place} does not hold the columns that the model's features were made from"
        fix = "Give the description of the newer tables, or import them again."
    raise HGBError(f"{cause}, and some trained nodes of the type {node_type} have changed or gone. {fix}")


def _encoded(
    encoding: Encoding, node_type: str, newer: _NewerNodes, earlier: tuple[Rows, Any], place: str
) -> Any:
    what, found, needed = f"feature columns of {node_type}", _columns(newer.spec), _columns(encoding.spec)
    _require(place, what, found, needed)
    _log_extra(place, what, found, needed)
    assert newer.values is not None
    # A header may have changed its case or spaces, and two headers may differ in nothing else.
    names = {(kind, column_key(name)): name for kind, name in listed(newer.spec)}
    names |= {(kind, name): name for kind, name in listed(newer.spec)}
    values = {
        key_of(kind, name): newer.values[
            key_of(kind, names.get((kind, name)) or names[kind, column_key(name)])
        ]
        for kind, name in listed(encoding.spec)
    }
    encoders = list(encoding.encoders)
    for at, each in enumerate(encoders):
        is_lost = (
            isinstance(each, Sentences)
            and Path(each.encoder).is_absolute()
            and not Path(each.encoder).is_dir()
        )
        if is_lost and (moved := newer.spec.setting("encoder", each.column)):
            encoders[at] = replace(each, encoder=moved)  # type: ignore[call-arg]
    return replace(encoding, encoders=encoders).apply(Rows(values), node_type, earlier)


def _merged(old: Any, newer: Any, row_of: Array) -> Features:
    """Each node's newer row, or else its old one, in the old layout."""
    gone = np.flatnonzero(row_of < 0)
    if sparse.issparse(old):
        order = row_of.copy()
        order[gone] = newer.shape[0] + np.arange(len(gone))
        return sparse.csr_array(sparse.vstack([sparse.csr_array(newer), old[gone]], format="csr"))[order]
    rows = newer[row_of].toarray() if sparse.issparse(newer) else np.asarray(newer[row_of])
    rows[gone] = old[gone]
    return rows


def _is_same(old: Any, newer: Any) -> bool:
    if old.shape != newer.shape:
        return False
    if sparse.issparse(old) or sparse.issparse(newer):
        return not (sparse.csr_array(old) != sparse.csr_array(newer)).nnz
    return np.array_equal(old, newer)


def _encodings(data: Dataset) -> dict[str, Encoding] | None:
    """Of the types whose features were made from columns. None if the set does not say which those are."""
    stored = data.cache.encodings() if isinstance(data.cache, ImportedSet) else {}
    return None if stored is None else {name: Encoding.from_json(each) for name, each in stored.items()}


def _stored_values(data: Dataset, node_type: str) -> Rows:
    assert isinstance(data.cache, ImportedSet)
    table = data.cache.feature_values(list(data.graph.num_nodes).index(node_type))
    return from_table(table, f"the type {node_type} in {data.name}")


def _has_own_ids(data: Dataset, node_type: str) -> bool:
    position = list(data.graph.num_nodes).index(node_type)
    return isinstance(data.cache, ImportedSet) and position in data.cache.manifest["own_ids"]


def _with_trained_columns(description: Description, encodings: Mapping[str, Encoding]) -> Description:
    """The model's columns are read whether or not the newer description lists them."""
    nodes = dict(description.nodes)
    for name in nodes.keys() & encodings.keys():
        spec, needed = nodes[name], encodings[name].spec
        nodes[name] = spec.model_copy(
            update={kind: getattr(needed, kind) + getattr(spec, kind) for kind in KINDS}
        )
    return description.model_copy(update={"nodes": nodes})


def _columns(spec: FeatureColumns) -> list[str]:
    return list(dict.fromkeys(f"{column_key(name)} ({kind})" for kind, name in listed(spec)))


def _require(place: str, what: str, found: Collection[str], needed: Collection[str]) -> None:
    if lacking := _others(needed, found):
        raise HGBError(
            f"The model was trained on {what} that {place} lacks: {lacking}. Add them under those names, or "
            "import the newer data and train again."
        )


def _log_extra(place: str, what: str, found: Collection[str], needed: Collection[str]) -> None:
    if extra := _others(found, needed):
        logger.info("Ignoring these %s in %s, since the model was trained without: %s.", what, place, extra)


def _others(names: Collection[str], known: Collection[str]) -> str:
    known = set(known)
    others = [name for name in names if name not in known]
    return ", ".join(others[:10]) + (f" and {len(others) - 10:,} more" if len(others) > 10 else "")


def _log_change(place: str, node_type: str, trained: int, absent: Array) -> None:
    new, gone = len(absent) - trained, int(absent.sum())
    if 2 * gone > trained:
        logger.warning(
            "%s of the %s trained nodes of the type %s are not in %s, and have lost their edges. Give the "
            "whole tables with the same ids, and not only the new rows, or the predictions will suffer.",
            *(f"{gone:,}", f"{trained:,}", node_type, place),
        )
    elif new or gone:
        logger.info("%s: %s nodes are new, and %s are gone.", node_type, f"{new:,}", f"{gone:,}")
