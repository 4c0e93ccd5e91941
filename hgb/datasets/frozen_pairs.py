"""A link prediction set's content, with the test pairs that every model is scored on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hgb.core.graph import Array, Graph
from hgb.datasets.content import Content
from hgb.tasks.link_prediction import LinkPrediction, pairs_as_examples
from hgb.tasks.negatives import draw_negatives

NEGATIVES_SEED = 1  # part of every fingerprint with drawn negatives


def with_drawn_negatives(task: LinkPrediction, graph: Graph, positives: list[Array]) -> Content:
    """`positives` has the distinct test links of each target relation."""
    tested = dict(zip(task.relations, positives, strict=True))
    joined = {relation: np.hstack([graph.edges[relation], links]) for relation, links in tested.items()}
    whole = replace(graph, edges={**graph.edges, **joined})
    random = np.random.RandomState(NEGATIVES_SEED)
    drawn = [draw_negatives(whole, relation, links[0], random) for relation, links in tested.items()]
    pairs, kinds = [each.pairs for each in drawn], [each.kind for each in drawn]
    content = link_content(task, graph, positives, pairs, kinds)
    if "partly_uniform" not in kinds:
        return content
    uniform = sum(each.uniform for each in drawn)
    return replace(content, provenance={**content.provenance, "uniform_test_negatives": uniform})


def link_content(
    task: LinkPrediction, graph: Graph, positives: list[Array], negatives: list[Array], kinds: Sequence[str]
) -> Content:
    """For each target relation: its pairs of either answer, and where the negatives came from."""
    test = pairs_as_examples(positives, linked=True) + pairs_as_examples(negatives, linked=False)
    provenance: dict[str, Any] = {"test_negatives": kinds[0]}
    if len(set(kinds)) > 1:
        by_id = dict(zip(map(str, task.relation_ids), kinds, strict=True))
        provenance = {"test_negatives": "mixed", "test_negatives_by_relation": by_id}
    if unopposed := sum(len(np.setdiff1d(p[0], n[0])) for p, n in zip(positives, negatives, strict=True)):
        provenance["heads_without_negatives"] = unopposed
    return Content(task, graph, task.links(graph), test.take(np.lexsort(test.queries.T[::-1])), provenance)
