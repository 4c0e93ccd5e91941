"""scikit-learn's boosted trees as plain arrays, which are saved and applied without it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hgb.core.chunks import chunks
from hgb.core.graph import Array
from hgb.models._solved import Arrays

PAIRS_AT_ONCE = 2**18  # of a row and a tree


class Forest(Arrays):
    """The nodes of all trees, one tree after another.

    A node with a `column` of -1 is a leaf, and its `value` adds to its tree's `output`. Any other sends a row
    to its first child if the row's number in that column is at most its `value`, and else to the second.
    """

    def __init__(self) -> None:
        super().__init__("column", "value", "child", "root", "output", "base")

    def keep(self, fits: Sequence[tuple[Any, int, Array]], width: int) -> None:
        """Take the trees of `HistGradientBoosting` models, each with its rounds to keep and its outputs."""
        base, trees, outputs = np.zeros(width), [], []
        for model, rounds, own in fits:
            # scikit-learn has no public way to its trees. A test holds these to its own predictions.
            base[own] = model._baseline_prediction.ravel()
            trees += [tree.nodes for each in model._predictors[:rounds] for tree in each]
            outputs += list(own) * rounds
        sizes = np.array([len(each) for each in trees], np.int32)
        roots = np.cumsum(sizes, dtype=np.int32) - sizes

        def joined(field: str) -> Array:
            return np.concatenate([np.zeros(0, np.int32), *(each[field] for each in trees)])

        children = np.column_stack([joined("left"), joined("right")]) + np.repeat(roots, sizes)[:, None]
        self.store(
            column=np.where(joined("is_leaf"), -1, joined("feature_idx")).astype(np.int32),
            value=np.where(joined("is_leaf"), joined("value"), joined("num_threshold")).astype(np.float64),
            child=children.astype(np.int32),
            root=roots,
            output=np.array(outputs, np.int32),
            base=base,
        )

    def forward(self, rows: Array) -> Array:
        """The raw scores `[rows, outputs]` of dense rows that have no missing value."""
        column, value, children, root = (self[name] for name in ("column", "value", "child", "root"))
        scores = np.tile(self["base"], (len(rows), 1))
        for part in chunks(np.full(len(rows), len(root)), PAIRS_AT_ONCE):
            some = rows[part]
            at, row = np.tile(root, len(some)), np.repeat(np.arange(len(some)), len(root))
            moving = np.flatnonzero(column[at] >= 0)
            while len(moving):
                nodes = at[moving]
                at[moving] = later = children[nodes, 1 * (some[row[moving], column[nodes]] > value[nodes])]
                moving = moving[(column[later] >= 0) & (later > nodes)]  # even a false file ends
            places = row * scores.shape[1] + np.tile(self["output"], len(some))
            scores[part] += np.bincount(places, value[at], scores[part].size).reshape(len(some), -1)
        return scores
