import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

import hgb
from hgb.cli import main
from hgb.models import ease
from tests.models.cases import fitted
from tests.runner.test_predict import predicted


def dense_scores(links, penalty):
    inverse = np.linalg.inv(links.T @ links + penalty * np.eye(links.shape[1]))
    return links @ (np.eye(len(inverse)) - inverse / inverse.diagonal())


def dense_links(problem, relation):
    links = np.zeros([problem.graph.num_nodes[each] for each in relation[::2]])
    links[tuple(problem.graph.edges[relation])] = 1
    return np.maximum(links, links.T) + np.eye(len(links)) if relation.head == relation.tail else links


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_both_sides_of_woodbury_give_the_dense_formula(shape, monkeypatch):
    monkeypatch.setattr(ease, "AT_ONCE", 50)
    links = 1.0 * (np.random.RandomState(0).rand(*shape) < 0.3)
    links[3], links[:, 5] = 0, 0
    solution, heads = ease.Solution(sparse.csr_array(links), 2.0), np.array([7, 3, 0, 7, 11])
    assert solution.inverse.shape == (11, 11)
    expected = dense_scores(links, 2.0)
    expected[~links.any(axis=1)] = links.sum(axis=0) / links.any(axis=1).sum()  # these rank by popularity
    np.testing.assert_allclose(solution(heads), expected[heads], atol=1e-6)


def test_each_relation_takes_the_penalty_that_ranks_its_validation_links_well(monkeypatch):
    monkeypatch.setattr(ease, "AT_ONCE", 5000)
    problem = hgb.load_dataset("demo-links").problem(0)
    task, valid, model = problem.task, problem.valid, fitted("ease", problem)
    chosen = model.model.encoder.report()["chosen"]["penalty"]
    assert len(set(chosen.values())) == 2
    for position, relation in enumerate(task.relations):
        links, at = dense_links(problem, relation), ease.PENALTIES.index(chosen[str(relation)])
        less, own, more = (dense_scores(links, each) for each in ease.PENALTIES[at - 1 : at + 2])
        pairs = valid.queries[valid.queries[:, 0] == position]
        np.testing.assert_allclose(model(pairs), own[pairs[:, 1], pairs[:, 2]], atol=1e-6)
        np.testing.assert_allclose(model.tail_scorer()(position, np.arange(len(own))), own, atol=1e-6)
        held = task.edges_of(valid)[relation]
        known = task.known_tails(problem.graph, relation, held)
        merits = [
            ease.filtered_metrics(held, known, x.__getitem__)["filtered_mrr"] for x in (less, own, more)
        ]
        assert np.argmax(merits) == 1


@pytest.mark.parametrize(
    ("dataset", "head", "tail"), [("demo-links", "head", "tail"), ("demo-items", "user", "item")]
)
def test_a_saved_model_scores_with_the_penalty_that_was_chosen(dataset, head, tail, tmp_path):
    flags = ["run", "--model", "ease", "--dataset", dataset, "--out", str(tmp_path)]
    assert CliRunner().invoke(main, flags, catch_exceptions=False).exit_code == 0
    penalties = json.loads((tmp_path / "result.json").read_bytes())["runs"][0]["chosen"]["penalty"]
    data = hgb.load_dataset(dataset)
    relation = next(each for each in data.graph.edges if str(each) in penalties)
    assert penalties[str(relation)] != 100  # that of a model that has not chosen
    known = data.task.on_graph(data.problem(0), data.graph)  # with the validation links
    scores = dense_scores(dense_links(known, relation), penalties[str(relation)])
    rows = [
        row for row in predicted(tmp_path, "--top", 2) if row.get("relation", str(relation)) == str(relation)
    ]
    heads, tails = (data.node_ids(each).tolist() for each in relation[::2])
    expected = [scores[heads.index(row[head]), tails.index(row[tail])] for row in rows]
    assert len(rows) == 2 * len(heads)
    np.testing.assert_allclose([float(row["score"]) for row in rows], expected, atol=1e-5)


def test_past_its_size_it_refuses(monkeypatch):
    monkeypatch.setattr(ease, "MOST_SIDE", 280)
    monkeypatch.setattr(ease, "Solution", pytest.fail)
    with pytest.raises(hgb.HGBError, match=r"for user-follows-user, and its limit is 280"):
        hgb.run("ease", "demo-links")
