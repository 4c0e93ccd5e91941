"""The content of sets whose answers are edges: links with frozen test pairs, and users' items."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hgb.core.graph import Array, Graph, Relation
from hgb.core.pairs import distinct_edges
from hgb.core.problem import Examples
from hgb.datasets.content import Content
from hgb.tasks import Recommendation
from hgb.tasks.edges import joined_pairs
from hgb.tasks.link_prediction import LinkPrediction, pairs_as_examples
from hgb.tasks.negatives import draw_negatives

NEGATIVES_SEED = 1  # part of every fingerprint with drawn negatives
USER, ENTITY = "user", "entity"
INTERACTS = Relation(USER, "interacts", ENTITY)
TEST_SHARE, SPLIT_SEED = 0.2, 0


def with_drawn_negatives(
    task: LinkPrediction,
    graph: Graph,
    positives: list[Array],
    linked: Mapping[Relation, Array] | None = None,
    independent: Collection[Relation] = (),
) -> Content:
    """`positives` has the distinct test links of each target relation.

    `linked` has all the links of some relations, if there are more than those and the graph's. A pair of
    an `independent` relation may be a negative.
    """
    tested = dict(zip(task.relations, positives, strict=True))
    joined = {relation: np.hstack([graph.edges[relation], links]) for relation, links in tested.items()}
    joined |= linked or {}
    whole = replace(graph, edges={**graph.edges, **joined})
    random, adjacency = np.random.RandomState(NEGATIVES_SEED), whole.undirected()
    barred = joined_pairs(whole, independent) if independent else adjacency
    drawn = [
        draw_negatives(whole, relation, links[0], random, adjacency, barred)
        for relation, links in tested.items()
    ]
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


def recommendation_set(train: Array, test: Array, triples: Mapping[str, Array], items: int = 0) -> Content:
    """Each array is [2, pairs], and may repeat a pair. The largest ids give the counts."""
    train, test = distinct_edges(train), distinct_edges(test)
    users, used_items = (np.hstack([train, test]).max(axis=1) + 1).tolist()
    items = max(items, used_items)
    knowledge = {Relation(ENTITY, name, ENTITY): distinct_edges(pairs) for name, pairs in triples.items()}
    counts = {USER: users, ENTITY: max([items, *(int(pairs.max()) + 1 for pairs in knowledge.values())])}
    graph = Graph(counts, {INTERACTS: train, **knowledge}, dict.fromkeys(counts))
    return Content(Recommendation(INTERACTS, items), graph, Examples(*train), Examples(*test))


def split_by_user(pairs: Array) -> tuple[Array, Array]:
    """Train and test, for a set that has no split. A fifth of each user's items, rounded, goes to test."""
    pairs = distinct_edges(pairs)
    users, counts = pairs[0], np.bincount(pairs[0])
    order = np.lexsort((np.random.RandomState(SPLIT_SEED).random_sample(len(users)), users))
    is_test = np.empty(len(users), bool)
    is_test[order] = (
        np.arange(len(users)) - np.searchsorted(users, users) < np.round(TEST_SHARE * counts)[users]
    )
    return pairs[:, ~is_test], pairs[:, is_test]
