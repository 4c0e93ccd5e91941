"""The features of newer nodes, in the terms of the revision that a model was trained on."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Features
from hgb.datasets.dataset import Dataset
from hgb.datasets.importing.feature_columns import FeatureColumns
from hgb.datasets.importing.features.encoding import Encoding, fit_encoding
from hgb.datasets.importing.features.sentences import Sentences
from hgb.datasets.importing.features.values import from_table, key_of, listed
from hgb.datasets.revision import ImportedSet
from hgb.tables.header import column_key
from hgb.tables.table import Rows

logger = logging.getLogger(__name__)

NAMES_SHOWN = 10


@dataclass(frozen=True, eq=False)
class TypeFeatures:
    """What a dataset or newer tables have of one node type's features."""

    place: str  # what messages call the data
    matrix: Any = None  # a dataset's
    is_raw: bool = False  # whether the matrix is known to have gone through no scaler
    values: Rows | None = None  # the feature columns, if they are known
    spec: FeatureColumns = field(default_factory=FeatureColumns)  # which those are
    encoding: Encoding | None = None


def stored_features(data: Dataset) -> dict[str, TypeFeatures]:
    """Return what a dataset keeps of each of its types."""
    own = data.cache if isinstance(data.cache, ImportedSet) else None
    encodings, found = own.encodings() if own else {}, {}
    for position, name in enumerate(data.graph.num_nodes):
        matrix = data.graph.features[name]
        if own and encodings and name in encodings:
            encoding = Encoding.from_json(encodings[name])
            values = from_table(own.feature_values(position), f"The type {name} of {data.name}")
            found[name] = TypeFeatures(data.name, matrix, False, values, encoding.spec, encoding)
        else:
            found[name] = TypeFeatures(data.name, matrix, is_raw=encodings is not None)
    return found


def grown_features(node_type: str, trained: TypeFeatures, newer: TypeFeatures, row_of: Array) -> Features:
    """Return each node's newer features, or else its old ones, in the trained layout.

    `row_of` has each node's row in the newer data, or -1. The trained nodes come first in it.
    """
    if (old := trained.matrix) is None:
        if newer.matrix is not None or newer.spec.features:
            logger.info("Ignoring the features of %s, since the model was trained without.", node_type)
        return None
    if newer.matrix is None and newer.values is None:
        needed = f" from {_others(_columns(trained.spec), ())}" if trained.encoding else ""
        raise HGBError(
            f"The model needs features of {node_type}{needed}, but {newer.place} has none. Add them."
        )
    if trained.encoding and newer.values:
        rows = _encoded(node_type, trained, newer)
    elif trained.is_raw and newer.is_raw:
        rows = newer.matrix
        if rows.shape[1] != old.shape[1]:
            raise HGBError(
                f"{newer.place} has {rows.shape[1]:,} features for each {node_type}, but the model was "
                f"trained on {old.shape[1]:,}. Give the same features, or train on the newer set."
            )
    else:
        rows = _if_unchanged(node_type, trained, newer, row_of[: old.shape[0]])
    return _merged(old, rows, row_of)


def require_names(place: str, what: str, found: Collection[str], needed: Collection[str]) -> None:
    """Refuse newer data that lack what the model was trained on, and say what else is ignored."""
    if lacking := _others(needed, found):
        raise HGBError(
            f"The model was trained on {what} that {place} lacks: {lacking}. Add them under those names, or "
            "import the newer data and train again."
        )
    if extra := _others(found, needed):
        logger.info("Ignoring these %s in %s, since the model was trained without: %s.", what, place, extra)


def require_columns(place: str, node_type: str, found: FeatureColumns, needed: FeatureColumns) -> None:
    require_names(place, f"feature columns of {node_type}", _columns(found), _columns(needed))


def _encoded(node_type: str, trained: TypeFeatures, newer: TypeFeatures) -> Features:
    assert trained.encoding and trained.values and newer.values
    require_columns(newer.place, node_type, newer.spec, trained.spec)
    # A header may have changed its case or spaces, and two headers may differ in nothing else.
    keys = {(kind, column_key(name)): key_of(kind, name) for kind, name in listed(newer.spec)}
    values = {}
    for kind, name in listed(trained.spec):
        key = key_of(kind, name)
        values[key] = newer.values[key if key in newer.values.columns else keys[kind, column_key(name)]]
    encoders = [
        each.found_at(newer.spec.setting("encoder", each.column)) if isinstance(each, Sentences) else each
        for each in trained.encoding.encoders
    ]
    encoding = replace(trained.encoding, encoders=encoders)
    return encoding.apply(Rows(values), node_type, (trained.values, trained.matrix))


def _if_unchanged(node_type: str, trained: TypeFeatures, newer: TypeFeatures, row_of: Array) -> Features:
    """One side's scalers are unknown. They are the other's only if all trained nodes come out as before."""
    if (row_of >= 0).all():
        rows: Any = (
            fit_encoding(newer.values, newer.spec, node_type, row_of)[1] if newer.values else newer.matrix
        )
        if _is_same(trained.matrix, rows[row_of]):
            return rows
    if trained.encoding:
        cause = f"{newer.place} does not hold the columns that the model's features were made from"
        fix = "Give the description of the newer tables, or import them again."
    elif trained.is_raw:
        cause = f"The model's features were given as arrays, but {newer.place} may have scaled them"
        fix = "Import the newer data as a Graph or in HGB format, with the features made in the same way."
    else:
        cause = f"{trained.place} was imported by an earlier hgb, which kept no scalers or vocabularies"
        fix = (
            f"Import the data that the model was trained on again with `--name {trained.place} --overwrite`, "
            "and then any newer data that had this name. If that does not help, train the model again."
        )
    raise HGBError(f"{cause}, and some trained nodes of the type {node_type} have changed or gone. {fix}")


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


def _columns(spec: FeatureColumns) -> list[str]:
    return list(dict.fromkeys(f"{column_key(name)} ({kind})" for kind, name in listed(spec)))


def _others(names: Collection[str], known: Collection[str]) -> str:
    known = set(known)
    others = [name for name in names if name not in known]
    return ", ".join(others[:NAMES_SHOWN]) + ", ..." * (len(others) > NAMES_SHOWN)
