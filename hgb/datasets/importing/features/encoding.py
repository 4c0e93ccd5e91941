"""All the scalers and vocabularies of a node type: fitting them, and applying them to any rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from hgb.core.graph import Array, Features
from hgb.datasets.content import LARGEST_FEATURE, MAX_SPARSE_DENSITY
from hgb.datasets.importing.feature_columns import FeatureColumns
from hgb.datasets.importing.features.encoders import (
    Categories,
    ColumnEncoder,
    Dates,
    Encoded,
    Numbers,
    TfIdf,
    Vectors,
)
from hgb.datasets.importing.features.sentences import Sentences
from hgb.datasets.importing.features.values import key_of, listed
from hgb.tables.column import Column, positions_in
from hgb.tables.limits import require_within
from hgb.tables.table import Rows

# By their stored names, which must not change.
ENCODERS: dict[str, type[ColumnEncoder]] = {
    "numbers": Numbers,
    "dates": Dates,
    "vectors": Vectors,
    "categories": Categories,
    "tf_idf": TfIdf,
    "sentences": Sentences,
}


@dataclass(frozen=True)
class Encoding:
    """What turns a node type's values into its features."""

    spec: FeatureColumns  # what it was fitted with
    encoders: Sequence[ColumnEncoder]
    is_sparse: bool | None = None  # None leaves it to the share of zeros

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        encoders = [ENCODERS[name](**fields) for name, fields in stored["encoders"]]
        return cls(FeatureColumns.model_construct(**stored["settings"]), encoders, stored["sparse"])

    def to_json(self) -> dict[str, Any]:
        names = {kind: name for name, kind in ENCODERS.items()}
        return {
            "settings": self.spec.model_dump(include=set(FeatureColumns.model_fields) - {"time_format"}),
            "encoders": [[names[type(each)], vars(each)] for each in self.encoders],
            "sparse": self.is_sparse,
        }

    def apply(self, values: Rows, node_type: str, earlier: tuple[Rows, Any] | None = None) -> Features:
        """Return float32 `[rows, width]`: the dense parts, then the flags, categories and TF-IDF.

        For newer rows, `earlier` has the trained nodes' values and features. Their texts need no encoder.
        """
        count, width = len(values[next(iter(values.columns))]), sum(each.width for each in self.encoders)
        require_within("feature values", count * width, node_type, "Leave out some columns.")
        dense, blocks, start = np.empty((count, width), np.float32), [], 0
        for encoder in self.encoders:
            key, place = key_of(encoder.kind, encoder.column), slice(start, start + encoder.width)
            column, start = values[key], place.stop
            if earlier and isinstance(encoder, Sentences):
                part = _reusing(encoder, column, earlier[0][key], earlier[1][:, place])
            else:
                part = encoder.apply(column)
            if part.dense is not None:
                if earlier:
                    cause = "{cell} is too far from the values that the model was trained on. Correct it."
                    column.refuse(np.abs(part.dense).max(axis=1) > LARGEST_FEATURE, cause)
                dense[:, place] = part.dense
            if part.sparse is not None:
                blocks.append(part.sparse)
        return self._joined(dense, blocks, node_type) if blocks else dense

    def _joined(self, dense: Array, blocks: list[sparse.csr_array], node_type: str) -> Features:
        rest = sparse.hstack(blocks, format="csr", dtype=np.float32)
        filled, size = dense.size + rest.nnz, dense.size + len(dense) * rest.shape[1]
        is_sparse = filled < MAX_SPARSE_DENSITY * size if self.is_sparse is None else self.is_sparse
        require_within("feature values", filled if is_sparse else size, node_type, "Lower its vocabulary.")
        if is_sparse:
            return sparse.csr_array(sparse.hstack([sparse.csr_array(dense), rest], format="csr"))
        return np.hstack([dense, rest.toarray()])


def fit_encoding(
    values: Rows, spec: FeatureColumns, node_type: str, rows: Array | None = None
) -> tuple[Encoding, Features]:
    """Fit on the rows at these positions, or else on all. Return the encoding, and all rows' features."""
    fitted, encoders = values if rows is None else values.take(rows), []
    for kind, name in listed(spec):
        encoder = next(each for each in ENCODERS.values() if each.kind == kind)
        if kind == "text" and spec.setting("encoder", name):
            encoder = Sentences
        encoders.append(encoder.fit(name, fitted[key_of(kind, name)], spec))
    encoding = Encoding(spec, encoders)
    features = encoding.apply(values, node_type)
    return replace(encoding, is_sparse=sparse.issparse(features)), features


def _reusing(encoder: Sentences, column: Column, earlier: Column, embeddings: Any) -> Encoded:
    found = positions_in(column.cells, earlier.cells)
    rows = embeddings[found].toarray() if sparse.issparse(embeddings) else embeddings[found]
    rows[found < 0] = encoder.apply(column.take(np.flatnonzero(found < 0))).dense
    return Encoded(rows)
