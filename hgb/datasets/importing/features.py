"""A node table's feature columns as one matrix. Nothing here is given the labels or the split."""

import unicodedata

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from hgb.core.graph import Array, Features
from hgb.datasets.content import MAX_SPARSE_DENSITY
from hgb.datasets.importing.description import Nodes
from hgb.tables.column import Column, positions_in
from hgb.tables.limits import require_within
from hgb.tables.numbers import read_numbers, refuse_mixed_marks
from hgb.tables.table import Rows


def read_features(rows: Rows, nodes: Nodes, count: int, node_type: str) -> Features:
    """The numbers, a flag for each numeric column that has blanks, the categories, and then the texts."""
    if not nodes.features:
        return None
    refuse_mixed_marks(rows.columns[name] for name in nodes.numeric)
    numbers, blocks = np.empty((count, len(nodes.numeric)), np.float32), []
    for position, name in enumerate(nodes.numeric):
        column = rows[name]
        values = read_numbers(column)
        if (blank := np.isnan(values)).all():
            raise column.error("has no number. Leave it out of numeric.")
        numbers[:, position] = _scaled(values, blank, nodes.scale)
        if blank.any():
            blocks.append(sparse.csr_array(blank[:, None], dtype=np.float32))
    blocks += [_one_hot(rows[name], nodes.vocabulary) for name in nodes.categorical]
    blocks += [_tf_idf(rows[name], nodes) for name in nodes.text]
    if not blocks:
        return numbers
    rest = sparse.hstack(blocks, format="csr", dtype=np.float32)
    filled, size = numbers.size + rest.nnz, numbers.size + count * rest.shape[1]
    is_sparse = filled < MAX_SPARSE_DENSITY * size
    require_within("feature values", filled if is_sparse else size, node_type, "Lower its vocabulary.")
    if is_sparse:
        return sparse.csr_array(sparse.hstack([sparse.csr_array(numbers), rest], format="csr"))
    return np.hstack([numbers, rest.toarray()])


def _scaled(values: Array, blank: Array, scale: str) -> Array:
    """Blanks get the mean."""
    if scale == "log":
        values = np.sign(values) * np.log1p(np.abs(values))
    known = values[~blank]
    values = np.where(blank, known.mean(), values)
    if scale == "none":
        return values
    return (values - known.mean()) / known.std() if np.ptp(known) else np.zeros_like(values)


def _one_hot(column: Column, vocabulary: int) -> sparse.csr_array:
    nodes, items = column.items(None)
    if not len(items):
        raise column.error("is blank in every row. Leave it out of categorical.")
    values = pc.unique(items.cells).sort()
    places = nodes, positions_in(items.cells, values)
    present = sparse.csr_array((np.ones(len(nodes), bool), places), shape=(len(column), len(values)))
    return _commonest(present.astype(np.float32), vocabulary)


def _tf_idf(column: Column, nodes: Nodes) -> sparse.csr_array:
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer  # slow to import

    words = CountVectorizer(token_pattern=r"\w+")
    counter = words if nodes.tokens == "words" else CountVectorizer(analyzer="char_wb", ngram_range=(1, 2))
    texts = (unicodedata.normalize("NFC", text) for text in column.text().fill_null("").to_pylist())
    try:
        counts = counter.fit_transform(texts)
    except ValueError:
        raise column.error("has no word in any row. Leave it out of text.") from None
    return sparse.csr_array(TfidfTransformer().fit_transform(_commonest(counts, nodes.vocabulary)))


def _commonest(counts: sparse.csr_array, most: int) -> sparse.csr_array:
    """The columns that the most nodes have. scikit-learn's own cut breaks ties differently by processor."""
    nodes = np.bincount(counts.indices, minlength=counts.shape[1])
    return counts[:, np.sort(np.argsort(-nodes, kind="stable")[:most])]
