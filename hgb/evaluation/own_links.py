"""The links that the owner of a dataset already knows."""

from dataclasses import replace

import numpy as np

from hgb.core.graph import Graph
from hgb.core.pairs import distinct_edges
from hgb.datasets import Dataset
from hgb.datasets.revision import ImportedSet


def with_own_test_links(data: Dataset) -> Graph | None:
    """An imported set's graph with its test links, and all else that the import withheld, put back.

    Any other set's test links stay sealed.
    """
    if not isinstance(data.cache, ImportedSet):
        return None
    edges, tested = dict(data.graph.edges), data.task.edges_of(data.cache.sealed_answers(data.fingerprint))
    for relation, pairs in [*tested.items(), *data.cache.withheld_edges().items()]:
        edges[relation] = distinct_edges(np.hstack([edges[relation], pairs]))
    return replace(data.graph, edges=edges)
