from dataclasses import replace

import numpy as np
import pytest

import hgb
from hgb.core.graph import Graph, Relation
from hgb.core.problem import Examples, Problem
from hgb.loading import find_model, task_configs
from hgb.tasks.link_prediction import LinkPrediction
from hgb.tasks.node_classification import NodeClassification
from hgb.training.fit import Hardware, fit

KNOWS = Relation("person", "knows", "person")
# Two triangles, 0-1-2 and 3-4-5, a tail 5-6, and node 7 alone.
GRAPH = Graph(
    {"person": 8}, {KNOWS: np.array([[0, 1, 2, 3, 4, 5, 5], [1, 2, 0, 4, 5, 3, 6]])}, {"person": None}
)


def fitted(name, problem, seed=0, **settings):
    spec = find_model(name)
    return fit(spec, problem, task_configs(spec)[problem.task.name](**settings), seed, Hardware.choose())[0]


def node_problem(targets, multi_label=False):
    train = Examples(np.array([0, 3, 4]), np.array(targets))
    return Problem(NodeClassification("person", ("a", "b", "c"), multi_label), GRAPH, train, train)


def link_problem(valid_targets):
    task = LinkPrediction((KNOWS,), (0,))
    valid = Examples(np.array([[0, 3, 6], [0, 0, 7]]), np.array(valid_targets))
    return Problem(task, GRAPH, task.links(GRAPH), valid)


def test_majority():
    assert fitted("majority", node_problem([0, 2, 2]))(np.array([1, 7])).tolist() == [2, 2]
    sets = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 1]], bool)
    assert fitted("majority", node_problem(sets, True))(np.array([7])).tolist() == [[True, True, False]]


def test_label_propagation_follows_edges_and_falls_back_to_the_majority():
    predict = fitted("label_propagation", node_problem([1, 2, 2]))
    assert predict(np.array([1, 2, 5, 6, 7])).tolist() == [1, 1, 2, 2, 2]


def test_label_propagation_is_not_swamped_by_hubs():
    # Everyone knows the hubs 10 to 19. Only their own edges tell 8, who knows 0, from 9, who knows 1.
    edges = [(person, hub) for person in range(10) for hub in range(10, 20)] + [(8, 0), (9, 1)]
    graph = Graph({"person": 20}, {KNOWS: np.array(edges).T}, {"person": None})
    train = Examples(np.arange(8), np.array([0] + [1] * 7))
    problem = Problem(NodeClassification("person", ("a", "b", "c"), False), graph, train, train)
    assert fitted("label_propagation", problem)(np.array([8, 9])).tolist() == [0, 1]


def test_mlp_ignores_the_edges():
    problem = hgb.load_dataset("demo").problem(0)
    no_edges = replace(problem, graph=replace(problem.graph, edges={}))
    with_edges, without = (
        fitted("mlp", each, epochs=20)(problem.valid.queries) for each in (problem, no_edges)
    )
    assert len(set(without)) > 1
    assert with_edges.tolist() == without.tolist()


def test_popularity_counts_the_tails_links():
    predict = fitted("popularity", link_problem([True, False]))
    assert predict(np.array([[0, 0, 5], [0, 1, 6], [0, 1, 7]])).tolist() == [3, 1, 0]


@pytest.mark.parametrize(("valid_targets", "sign"), [([True, False], 1), ([False, True], -1)])
def test_common_neighbours_takes_its_sign_from_validation(valid_targets, sign):
    predict = fitted("common_neighbours", link_problem(valid_targets))
    assert predict(np.array([[0, 4, 6], [0, 1, 6]])).tolist() == [sign, 0]


def test_common_neighbours_counts_every_pair_as_the_square_of_the_matrix_does(monkeypatch):
    monkeypatch.setattr("hgb.models.common_neighbours.LOOKUPS_AT_ONCE", 7)
    predict, linked = fitted("common_neighbours", link_problem([True, False])), GRAPH.undirected().toarray()
    pairs = np.argwhere(np.ones((1, 8, 8)))
    assert predict(pairs).tolist() == (linked.astype(int) @ linked).ravel().tolist()


def test_random_is_at_chance_and_changes_with_the_seed():
    runs = hgb.run("random", "demo-links", seeds=2)["runs"]
    assert runs[0]["test"] != runs[1]["test"]
    assert [run["test"]["roc_auc"] for run in runs] == pytest.approx([0.5, 0.5], abs=0.06)


def test_common_neighbours_shows_the_artefact_of_real_lastfm(real_data):
    scores = hgb.run("common_neighbours", "LastFM")["runs"][0]["test"]
    assert scores["roc_auc"] > 0.6
    assert scores["filtered_hits@10"] < 0.001
