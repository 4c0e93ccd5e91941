"""A column of numbers as a node regression task."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph
from hgb.core.problem import Examples
from hgb.datasets.content import TRAIN, Content
from hgb.datasets.importing import splits
from hgb.datasets.importing.description import Split
from hgb.datasets.importing.leaks import NODES_COMPARED
from hgb.datasets.importing.spellings import blanked
from hgb.tables.column import Column
from hgb.tables.numbers import read_numbers, refuse_mixed_marks
from hgb.tasks import NodeRegression
from hgb.tasks.node_regression.predictions import LARGEST_VALUE

COPY = "repeats the target, so models would read the answers from it. Leave it out."


def value_content(
    graph: Graph,
    node_type: str,
    split: Split,
    nodes: Array,
    labels: Column,
    when: splits.When,
    inputs: Sequence[Column] = (),
) -> Content:
    """Return the task of predicting `labels`, in which a blank is an unlabelled node.

    `nodes` ascend, and `labels` and `when`, the split's column, have a cell for each. `inputs` are the
    numeric feature columns, with a cell for each node of the type.
    """
    labels = blanked(labels)
    refuse_mixed_marks([labels, *inputs])
    values = read_numbers(labels) + 0.0  # -0.0 would have a fingerprint of its own
    labels.refuse(np.abs(values) >= LARGEST_VALUE, "{cell} is too large. Give the target in a larger unit.")
    if not len(rows := np.flatnonzero(~np.isnan(values))):
        raise labels.error("has no number.")
    _refuse_total(labels.take(rows), values[rows])
    examples = Examples(nodes[rows], values[rows])
    _refuse_copies(graph, node_type, examples, inputs)
    roles = splits.example_roles(examples.targets, split, when, rows)
    content = splits.example_content(NodeRegression(node_type), graph, examples, roles, split)
    if not np.ptp(trained := examples.targets[roles == TRAIN]):
        raise labels.error(f"has only the value {trained[0]:g} to learn from. Label nodes with others.")
    return content


def as_flat(values: Any) -> Any:
    """Return a graph's targets as a flat sequence. OGB gives them as [nodes, 1]."""
    try:
        array = values.toarray() if sparse.issparse(values) else np.asanyarray(values)  # which keeps a mask
    except (ValueError, TypeError, RuntimeError) as error:
        raise HGBError(f"The labels do not form an array ({error}). Give one number for each node.") from None
    return array[:, 0] if array.shape[1:] == (1,) else array if array.ndim else values


def _refuse_total(labels: Column, values: Array) -> None:
    """A table's closing sum would become one node's value, and outweigh every other error."""
    is_last = labels.rows == labels.rows.max()
    total, others = values[is_last][0], values[~is_last]
    if np.isclose(total, others.sum(), rtol=1e-6, atol=0) and abs(total) > 4 * np.abs(others).max(initial=0):
        labels.refuse(is_last, "{cell} is the sum of the other rows, and no node's value. Remove that row.")


def _refuse_copies(graph: Graph, node_type: str, examples: Examples, inputs: Sequence[Column]) -> None:
    """As numbers, since 1200.50 and 1.200,5 are one value. The audit finds the target in another unit."""
    sample = examples.take(np.arange(0, len(examples), len(examples) // NODES_COMPARED + 1))
    for column in inputs:
        if _is_copy(read_numbers(column)[sample.queries], sample.targets):
            raise column.error(COPY)
    if (features := graph.features[node_type]) is not None:
        columns = sparse.csc_array(features[sample.queries])
        for at in np.flatnonzero(np.diff(columns.indptr) == np.count_nonzero(sample.targets)):
            if _is_copy(columns[:, [at]].toarray()[:, 0], sample.targets):
                raise HGBError(f"Column {at} of the features of {node_type} {COPY}")


def _is_copy(found: Array, values: Array) -> bool:
    """Over the nodes that have both, if those are most, and to the precision of a feature."""
    both = ~np.isnan(found)
    is_same = np.array_equal(found[both].astype(np.float32), values[both].astype(np.float32))
    return bool(is_same and 2 * both.sum() > len(values) and np.ptp(values[both]))
