"""Each check on a small generated set, with and without its fault."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hgb.core.graph import Graph, Relation
from hgb.core.problem import Examples
from hgb.datasets.synthetic import bibliography
from hgb.tasks import edges
from hgb.tasks.link_prediction import LinkPrediction, pairs_as_examples
from hgb.tasks.link_prediction.audit import check_links
from hgb.tasks.node_classification import NodeClassification
from hgb.tasks.node_classification.agreement import agreement, one_hot
from hgb.tasks.node_classification.audit import check_nodes

LIKES, KNOWS = Relation("user", "likes", "user"), Relation("user", "knows", "user")
DEMO = bibliography()


def by_check(findings):
    return {finding.check: finding for finding in findings}


def flagged(findings):
    return {name: found.verdict for name, found in findings.items() if found.verdict in ("note", "warning")}


def audit_nodes(task=DEMO.task, graph=DEMO.graph, train=DEMO.labelled, test=DEMO.test):
    return by_check(check_nodes(task, graph, train, test))


def shuffled(examples, seed=0):
    return Examples(examples.queries, np.random.RandomState(seed).permutation(examples.targets))


def relabelled(label_of_id):
    return {
        name: Examples(part.queries, label_of_id(part.queries))
        for name, part in [("train", DEMO.labelled), ("test", DEMO.test)]
    }


def with_author_features(features):
    return replace(DEMO.graph, features={**DEMO.graph.features, "author": features})


def without_edges_of(authors):
    kept = {}
    for relation, ends in DEMO.graph.edges.items():
        own = ends[[relation.head == "author", relation.tail == "author"]]
        kept[relation] = ends[:, ~np.isin(own, authors).any(axis=0)]
    return replace(DEMO.graph, edges=kept)


def test_a_clean_node_set_has_no_finding():
    assert flagged(audit_nodes(graph=with_author_features(None))) == {}


def test_nodes_in_both_splits():
    found = audit_nodes(test=DEMO.test + DEMO.labelled.take(np.arange(3)))["split_overlap"]
    assert (found.verdict, found.figures["in_both"], found.figures["in_neither"]) == ("warning", 3, 0)


def test_repeated_edges():
    relation, ends = next(iter(DEMO.graph.edges.items()))
    graph = replace(DEMO.graph, edges={**DEMO.graph.edges, relation: np.hstack([ends, ends[:, :4]])})
    found = audit_nodes(graph=graph)["duplicate_edges"]
    assert (found.verdict, found.figures["repeated_edges"]) == ("note", 4)


@pytest.mark.parametrize(("count", "verdict"), [(0, "ok"), (2, "note"), (30, "warning")])
def test_copied_feature_rows(count, verdict):
    features = np.random.RandomState(0).random_sample((600, 5)).astype(np.float32)
    train, test = (part.queries[part.targets == 0] for part in (DEMO.labelled, DEMO.test))
    features[test[:count]] = features[train[:count]]
    features[[train[-1], test[-1]]] = 0
    found = audit_nodes(graph=with_author_features(features))["duplicate_features"]
    assert (found.verdict, found.figures["shared_rows"], found.figures["copies"]) == (verdict, count, count)


def test_a_categorical_feature_is_not_a_copy():
    graph = with_author_features(np.eye(3, dtype=np.float32)[np.arange(600) % 3])
    assert audit_nodes(graph=graph)["duplicate_features"].verdict == "note"


def test_rounded_numbers_that_match_by_chance_are_no_warning():
    ages = np.random.RandomState(0).randint(1, 200, (600, 1)).astype(np.float32)
    found = audit_nodes(graph=with_author_features(ages))["duplicate_features"]
    assert (found.verdict, found.figures["copies"] > 20) == ("note", True)


@pytest.mark.parametrize(("labels", "period"), [(lambda ids: ids // 150, 1), (lambda ids: ids % 4, 4)])
def test_labels_that_follow_the_ids(labels, period):
    found = audit_nodes(**relabelled(labels))["id_leak"]
    assert (found.verdict, found.figures["period"]) == ("warning", period)
    assert found.figures["accuracy"] > 0.95


def test_weakly_informative_ids_are_a_leak_only_if_the_data_does_no_better():
    # Two thirds of the authors are numbered by class, and the rest fall anywhere.
    authors = DEMO.labelled + DEMO.test
    authors = authors.take(np.argsort(authors.queries))
    random = np.random.RandomState(0)
    places = np.where(np.arange(600) % 3, authors.targets, random.randint(4, size=600))
    new_id = np.argsort(np.argsort(places + random.random_sample(600)))
    train, test = (Examples(new_id[part.queries], part.targets) for part in (DEMO.labelled, DEMO.test))
    renumbered = {
        relation: np.stack(
            [new_id[ids] if kind == "author" else ids for kind, ids in zip(relation[::2], ends, strict=True)]
        )
        for relation, ends in DEMO.graph.edges.items()
    }
    unrelated = with_author_features(None)
    informative = replace(unrelated, edges=renumbered)
    assert audit_nodes(graph=informative, train=train, test=test)["id_leak"].verdict == "note"
    assert audit_nodes(graph=unrelated, train=train, test=test)["id_leak"].verdict == "warning"


def test_a_dominant_class_is_not_an_id_leak():
    labels = np.random.RandomState(0).choice(4, 600, p=[0.91, 0.03, 0.03, 0.03])
    found = audit_nodes(**relabelled(labels.__getitem__))["id_leak"]
    assert found.figures["accuracy"] > 0.75
    assert found.verdict == "ok"


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_test_labels(seed):
    found = audit_nodes(test=shuffled(DEMO.test, seed))["shuffled_labels"]
    assert found.verdict == "warning"
    assert "look shuffled" in found.summary


def test_labels_that_nothing_predicts_are_not_called_shuffled():
    found = audit_nodes(train=shuffled(DEMO.labelled), test=shuffled(DEMO.test))["shuffled_labels"]
    assert found.verdict == "note"
    assert found.summary.startswith("Cannot tell")


def test_renumbered_classes_are_told_from_shuffled_labels():
    found = audit_nodes(test=Examples(DEMO.test.queries, (DEMO.test.targets + 1) % 4))["shuffled_labels"]
    assert found.verdict == "warning"
    assert "renumbered" in found.summary


def test_partly_shuffled_labels():
    test = DEMO.test.take(np.arange(120)) + shuffled(DEMO.test.take(np.arange(120, 420)))
    found = audit_nodes(test=test)["shuffled_labels"]
    assert found.verdict == "note"
    assert "may be wrong" in found.summary


def test_isolated_test_nodes_are_counted_and_not_taken_for_shuffled():
    graph = replace(without_edges_of(DEMO.test.queries), features=dict.fromkeys(DEMO.graph.features))
    found = audit_nodes(graph=graph)
    assert (found["isolated_nodes"].verdict, found["isolated_nodes"].figures["isolated"]) == ("note", 420)
    assert found["shuffled_labels"].summary.startswith("Cannot tell")


def test_class_balance():
    assert (
        audit_nodes(train=DEMO.labelled.take(DEMO.labelled.targets > 0))["class_balance"].verdict == "warning"
    )
    skewed = DEMO.test.take((DEMO.test.targets > 0) | (np.arange(420) < 20))
    assert audit_nodes(test=skewed)["class_balance"].verdict == "note"


def test_multi_label_sets():
    def several(part):
        labels = one_hot(part.targets, 4) | one_hot(part.targets // 2, 4)
        return Examples(part.queries, labels & (np.random.RandomState(0).random_sample(labels.shape) < 0.9))

    task, train, test = replace(DEMO.task, multi_label=True), several(DEMO.labelled), several(DEMO.test)
    graph = with_author_features(None)
    assert flagged(audit_nodes(task, graph, train, test)) == {}
    assert flagged(audit_nodes(task, graph, train, shuffled(test))) == {"shuffled_labels": "warning"}
    leaking = relabelled(lambda ids: one_hot(ids // 150, 4) | one_hot(ids // 300, 4))
    assert audit_nodes(task, graph, **leaking)["id_leak"].verdict == "warning"


def test_p_values_hold_their_false_alarm_rate_with_a_rare_class():
    random = np.random.RandomState(0)
    draws = [one_hot(random.choice(3, 200, p=[0.8, 0.18, 0.02]), 3) for _ in range(301)]
    assert np.mean([agreement(draws[0], guessed).p_value < 0.05 for guessed in draws[1:]]) <= 0.05


def random_pairs():
    """Distinct pairs of 300 users, none the reverse of another: train, other relation, test, negatives."""
    random = np.random.RandomState(0)
    pairs = random.permutation(np.column_stack(np.triu_indices(300, k=1)))[:2400]
    return np.split(random.permutation(300)[pairs.T], [1500, 1600, 2000], axis=1)


TRAIN, OTHER, TEST, NEGATIVES = random_pairs()


def audit_links(train=TRAIN, other=OTHER, test=TEST, negatives=NEGATIVES, users=300):
    graph = Graph({"user": users}, {KNOWS: other, LIKES: train}, {"user": None})
    pairs = pairs_as_examples([test], linked=True) + pairs_as_examples([negatives], linked=False)
    return by_check(check_links(LinkPrediction((LIKES,), (1,)), graph, pairs))


def test_a_clean_link_set_has_no_finding():
    assert flagged(audit_links()) == {}


@pytest.mark.parametrize(
    ("fault", "check", "verdict", "figures"),
    [
        ({"train": TEST[:, :2]}, "split_overlap", "warning", {"in_both": 2, "false_negatives": 0}),
        ({"train": NEGATIVES[:, :3]}, "split_overlap", "warning", {"in_both": 0, "false_negatives": 3}),
        ({"negatives": TEST[:, :3]}, "split_overlap", "warning", {"false_negatives": 3}),
        ({"train": TEST[::-1, :40]}, "reverse_edges", "warning", {"same_relation": 40, "any_relation": 40}),
        ({"other": TEST[::-1, :2]}, "reverse_edges", "note", {"same_relation": 0, "any_relation": 2}),
        ({"other": TEST[:, :40]}, "duplicate_edges", "warning", {"other_relation": 40}),
        ({"train": TRAIN[:, :5]}, "duplicate_edges", "note", {"repeated_edges": 5, "repeated_pairs": 0}),
        ({"negatives": NEGATIVES[:, :5]}, "duplicate_edges", "note", {"repeated_pairs": 5}),
        ({"negatives": NEGATIVES[:, :5]}, "class_balance", "note", {"test_edges": 400, "negatives": 405}),
        ({"test": [[0, 1], [300, 300]]}, "isolated_nodes", "note", {"isolated": 1, "edges_affected": 2}),
    ],
)
def test_planted_pairs(fault, check, verdict, figures):
    clean = {"train": TRAIN, "other": OTHER, "test": TEST, "negatives": NEGATIVES}
    found = audit_links(**{part: np.hstack([clean[part], fault[part]]) for part in fault}, users=301)[check]
    assert found.verdict == verdict
    assert {name: found.figures[name] for name in figures} == figures


def test_links_that_follow_the_ids():
    found = audit_links(test=TEST // [[1], [3]])["id_leak"]
    assert (found.verdict, found.figures["rule"]) == ("warning", "a lower tail id")


def test_two_hop_negatives_are_an_artefact_and_two_hop_links_are_not():
    adjacency = np.zeros((300, 300), int)
    adjacency[tuple(TRAIN)] = adjacency[tuple(TRAIN[::-1])] = 1
    two_hop = np.argwhere(np.triu((adjacency @ adjacency > 0) & (adjacency == 0), k=1))[::30].T
    artefact, natural = (audit_links(**{part: two_hop})["shared_neighbour"] for part in ("negatives", "test"))
    assert (artefact.verdict, artefact.figures["negatives_sharing"]) == ("warning", 1)
    assert artefact.figures["roc_auc"] == pytest.approx(1 - artefact.figures["edges_sharing"] / 2)
    assert (natural.verdict, natural.figures["rule"]) == ("note", "a shared neighbour")


small_edges = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=12).map(
    lambda pairs: np.array(pairs).T
)


@given(small_edges)
def test_shared_neighbours_match_the_dense_product(ends):
    dense = np.zeros((6, 6), int)
    dense[tuple(ends)] = dense[tuple(ends[::-1])] = 1
    np.fill_diagonal(dense, 0)
    adjacency = edges.neighbours(Graph({"user": 6}, {LIKES: ends}, {"user": None}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hgb.core.chunks.ENTRIES_PER_CHUNK", 7)
        shared = edges.share_a_neighbour(adjacency, *np.divmod(np.arange(36), 6))
    assert np.array_equal(shared, (dense @ dense > 0).ravel())


@given(small_edges, small_edges)
def test_edge_counts_are_those_of_the_graph_that_models_see(likes, knows):
    from hgb.nn.edges import merged_edges

    graph = Graph({"user": 6}, {LIKES: likes, KNOWS: knows}, {"user": None})
    rows, loops = edges.edge_counts(graph)
    counts = [
        *(row["stored"] - row["merged_away"] for row in rows),
        loops,
        *(r["added_reverse"] for r in rows),
    ]
    assert counts == np.bincount(np.asarray(merged_edges(graph).types), minlength=5).tolist()


def test_a_hub_takes_little_memory():
    leaves = np.arange(1, 20_001)
    star = np.stack([np.zeros_like(leaves), leaves])
    graph = Graph({"user": 20_001}, {LIKES: star}, {"user": None})
    labels = Examples(leaves, np.random.RandomState(0).randint(2, size=len(leaves)))
    task = NodeClassification("user", ("a", "b"), multi_label=False)
    tracemalloc.start()
    try:
        nodes = audit_nodes(task, graph, labels.take(leaves % 3 == 0), labels.take(leaves % 3 > 0))
        links = audit_links(train=star, test=star, negatives=np.stack([leaves, leaves[::-1]]), users=20_001)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6  # the squared adjacency has 400 million entries
    assert nodes["shuffled_labels"].summary.startswith("Cannot tell")
    assert links["shared_neighbour"].figures["negatives_sharing"] == 1
