"""`linear` and `gbdt`, and the matrix that they share."""

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse, special
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

import hgb
from hgb.cli import main
from hgb.core.graph import Graph, Relation
from hgb.core.problem import Examples, Problem
from hgb.loading import find_model, task_configs
from hgb.models import _neighbourhoods
from hgb.models._neighbourhoods import Block, NeighbourhoodConfig, Neighbourhoods
from hgb.models._solved import climb
from hgb.models._trees import Forest
from hgb.tasks import NodeClassification, NodeRegression
from tests.models.cases import SOLVED, fitted
from tests.runner.test_predict import numbers, predicted

HAS, IN = Relation("user", "has", "item"), Relation("item", "in", "shop")
BACK = Relation("item", "rev_has", "user")
BOTH = ["linear", "gbdt"]


def shop_graph():
    """Users have two numbers among 70 words, and items have dense numbers. User 0 has no item."""
    random = np.random.RandomState(0)
    has, inside = random.rand(30, 20) < 0.15, random.rand(20, 4) < 0.3
    has[0] = False
    own = np.hstack([random.randn(30, 1), 1000 + random.rand(30, 1), random.poisson(0.1, (30, 70))])
    features = {
        "user": sparse.csr_array(own, dtype=np.float32),
        "item": random.rand(20, 3).astype(np.float32),
    }
    edges = {HAS: np.stack(has.nonzero()), IN: np.stack(inside.nonzero())}
    return Graph({"user": 30, "item": 20, "shop": 4}, edges, features | {"shop": None}), has, inside


def blocks_of(graph, **settings):
    inputs = Neighbourhoods(graph, "user", NeighbourhoodConfig(**settings))
    inputs.fit(nodes := np.arange(graph.num_nodes["user"]))
    rows = inputs.matrix(nodes).toarray()
    return {block: rows[:, own] for block, own in inputs.blocks()}, inputs


def scaled(matrix, order=2):
    return matrix / np.linalg.norm(matrix, order, axis=1, keepdims=True).clip(1e-12)


def standardised(matrix):
    return (matrix - matrix.mean(axis=0)) / matrix.std(axis=0) / matrix.shape[1] ** 0.5


def test_the_blocks_are_dense_products():
    graph, has, inside = shop_graph()
    own = graph.features["user"].toarray().astype(float)
    counts, words = standardised(own[:, :2]), scaled(own[:, 2:])
    out, back, on = (scaled(1.0 * each, 1) for each in (has, has.T, inside))
    expected = {
        Block("degrees"): np.log1p(np.tile(has.sum(axis=1), (2, 1)).T) / 2**0.5,
        Block("numbers"): counts,
        Block("words"): words,
        Block("numbers", (HAS,)): out @ standardised(graph.features["item"]),
        Block("ids", (HAS,)): scaled(out),
        Block("ids", (HAS, IN)): scaled(out @ on),
        Block("numbers", (HAS, BACK)): out @ back @ counts,
        Block("words", (HAS, BACK)): scaled(out @ back @ words),
        Block("ids", (HAS, BACK)): scaled(out @ back),
    }
    found, inputs = blocks_of(graph, feature_hops=2)
    assert found.keys() == expected.keys()
    for block, size in zip(inputs.planned, inputs.sizes, strict=True):
        np.testing.assert_allclose(found[block], expected[block][:, expected[block].any(axis=0)], atol=1e-3)
        assert np.count_nonzero(found[block]) <= 30 * size + 1e-9


def test_stored_columns_serve_a_graph_with_further_nodes():
    graph = shop_graph()[0]
    _, old = blocks_of(graph)
    users = sparse.vstack([graph.features["user"], 50 * graph.features["user"][[5]]], format="csr")
    features = graph.features | {
        "user": users,
        "item": np.vstack([graph.features["item"], np.float32([[9, 9, 9]])]),
    }
    edges = graph.edges | {HAS: np.hstack([graph.edges[HAS], [[30], [20]]])}
    grown = Graph({"user": 31, "item": 21, "shop": 4}, edges, features)
    (new := Neighbourhoods(grown, "user", NeighbourhoodConfig())).load_state_dict(old.state_dict())
    np.testing.assert_allclose(new.matrix(np.arange(31))[:30].toarray(), old.matrix(np.arange(30)).toarray())


def test_a_hub_and_many_relations_stay_within_the_limits(monkeypatch):
    monkeypatch.setattr(_neighbourhoods, "MOST_PATHS", 3)
    count = 20_000  # the hub's square would have 400 million entries
    edges = {Relation("user", f"r{size}", "shop"): np.tile(np.arange(size), (2, 1)) for size in (1, 4, 2, 3)}
    edges[HAS] = np.stack([np.arange(count), np.zeros(count, int)])
    sizes = {"user": count, "item": 1, "shop": 4}
    found, inputs = blocks_of(Graph(sizes, edges, dict.fromkeys(sizes)))
    assert {block.path[0].name for block in found if len(block.path) == 1} == {"has", "r4", "r3"}
    # Two first steps, and of the 1 + 2 * 4 paths that go on from the others all but three.
    assert inputs.report()["skipped_paths"] == 2 + 6
    assert inputs.report()["skipped_blocks"] == ["ids of user-item-user"]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_stored_trees_give_scikit_learns_scores_also_at_their_thresholds(classes):
    random = np.random.RandomState(classes)
    rows = random.randint(5, size=(200, 4)).astype(np.float32)
    values = rows[:, 0] * rows[:, 1] + random.randn(200)
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    model = kind(max_iter=6, min_samples_leaf=3).fit(
        rows, values.astype(int) % classes if classes else values
    )
    width = 3 if classes == 3 else 1
    (forest := Forest()).keep([(model, 4, np.arange(width))], width)
    asked = random.choice(np.arange(-1, 10) / 2, (500, 4))
    assert set(forest["value"][forest["column"] >= 0]) <= set(asked.ravel())
    stages = list(model.staged_decision_function(asked) if classes else model.staged_predict(asked))
    np.testing.assert_allclose(forest(asked), stages[3].reshape(500, -1), atol=1e-12)


def test_linear_gives_the_probabilities_of_a_logistic_regression():
    problem = hgb.load_dataset("demo").problem(0)
    model = fitted("linear", problem, penalty=0.5, balance=0).model
    inputs, chosen = model.encoder.inputs, model.encoder.chosen
    rows = inputs.matrix(np.arange(600)).toarray().astype(float)
    for block, own in inputs.blocks():
        rows[:, own] *= {"ids": chosen["id_weight"], "degrees": chosen["degree_weight"]}.get(block.kind, 1)
    oracle = LogisticRegression(C=2, tol=1e-8, max_iter=999).fit(
        rows[problem.train.queries], problem.train.targets
    )
    np.testing.assert_allclose(model(np.arange(600)).softmax(dim=1), oracle.predict_proba(rows), atol=2e-3)


def test_degrees_that_say_nothing_do_not_drown_a_few_labels():
    """The ids are many and faint, so they need a penalty under which the degrees would fit noise."""
    random, labels = np.random.RandomState(0), np.arange(1000) % 4
    own = np.repeat(np.arange(1000), 2)
    edges = {
        Relation("user", "reads", "book"): np.stack([own, 4 * random.randint(150, size=2000) + labels[own]])
    }
    for kind in range(6):
        users = np.repeat(np.arange(1000), random.zipf(1.5, 1000).clip(max=60))
        edges[Relation("user", f"clicks{kind}", "ad")] = np.stack([users, np.arange(len(users))])
    counts = {"user": 1000, "book": 600, "ad": max(each.shape[1] for each in edges.values())}
    examples, task = Examples(np.arange(1000), labels), NodeClassification("user", tuple("abcd"), False)
    graph = Graph(counts, edges, dict.fromkeys(counts))
    problem = Problem(task, graph, examples.take(np.r_[:80]), examples.take(np.r_[80:1000]))
    assert fitted("linear", problem, id_hops=1).model.encoder.chosen["degree_weight"] == 0


def table_problem(task, features, targets):
    graph, examples = Graph({"user": len(targets)}, {}, {"user": features}), Examples(np.arange(600), targets)
    return Problem(task, graph, examples.take(np.r_[:400]), examples.take(np.r_[400:600]))


@pytest.mark.parametrize("name", BOTH)
@pytest.mark.parametrize("beside_words", [False, True])
def test_the_length_of_a_row_of_numbers_counts(name, beside_words):
    random = np.random.RandomState(0)
    size = random.uniform(1, 9, 600)
    features = np.outer(size, [1e6, 2e6]).astype(np.float32)  # all rows point the same way
    if beside_words:
        features = sparse.csr_array(np.hstack([features, random.rand(600, 70) < 0.03]), dtype=np.float32)
    problem = table_problem(NodeRegression("user"), features, 100 + size)
    assert fitted(name, problem, epochs=40).validation_scores()["mae"] < 0.2  # a constant has 2


@pytest.mark.parametrize("name", BOTH)
def test_two_classes_get_calibrated_logits_and_a_rare_one_is_balanced(name):
    random = np.random.RandomState(0)
    features = random.randn(600, 1).astype(np.float32)
    chances = special.expit(1.2 * features[:, 0] - 2.5)
    problem = table_problem(
        NodeClassification("user", ("no", "yes"), False), features, 1 * (random.rand(600) < chances)
    )
    plain, chosen = (fitted(name, problem, balance=each) for each in (0, "auto"))
    assert np.abs(plain.model(np.arange(600)).softmax(dim=1)[:, 1].numpy() - chances).mean() < 0.06
    assert chosen.model.calibration.balance > 0
    assert chosen.validation_scores()["macro_f1"] > plain.validation_scores()["macro_f1"]


@pytest.mark.parametrize("name", BOTH)
@pytest.mark.parametrize("multi_label", [False, True])
def test_a_class_that_training_lacks_is_never_predicted(name, multi_label):
    features = np.random.RandomState(0).randn(600, 1).astype(np.float32)
    classes = np.where(features[:, 0] > 0, 2, 0)
    classes[-5:] = 1
    targets = np.eye(3, dtype=bool)[classes] if multi_label else classes
    problem = table_problem(NodeClassification("user", ("a", "b", "c"), multi_label), features, targets)
    answers = fitted(name, problem, epochs=20)(np.arange(595))
    assert not np.any(answers[:, 1] if multi_label else answers == 1)
    assert np.mean(answers == targets[:595]) > 0.98


@pytest.mark.parametrize("name", BOTH)
def test_a_saved_model_answers_without_fitting_again(name, tmp_path, monkeypatch):
    result = hgb.run(name, "demo", out=tmp_path)
    run = result["runs"][0]
    assert not result["uses_labels"] and run["parameters"] > 100 and "loss" in run["chosen"]
    monkeypatch.setattr(Neighbourhoods, "fit", pytest.fail)
    rows, data = predicted(tmp_path, "--all"), hgb.load_dataset("demo")
    np.testing.assert_allclose(numbers(rows, "p_").sum(axis=1), 1, atol=1e-4)
    classes = np.array([data.task.classes.index(row["class"]) for row in rows])[data.queries]
    assert hgb.Evaluator("demo").score(classes) == run["test"]
    assert np.array_equal(hgb.load_model(tmp_path).predict(data.queries), classes)


@pytest.mark.parametrize("name", sorted(SOLVED))
def test_no_setting_of_the_training_loop_is_listed_or_accepted(name):
    used = {"ease": {"features"}, "linear": {"features"}, "gbdt": {"features", "epochs", "patience"}}[name]
    for config in task_configs(find_model(name)).values():
        assert config.model_fields.keys() & {*hgb.Training.model_fields, "valid_negatives"} == used
    with pytest.raises(hgb.HGBError, match="setting 'lr'"):
        hgb.run(name, "demo-links" if name == "ease" else "demo", settings={"lr": 0.1})


@pytest.mark.parametrize("peak", range(7))
def test_climbing_finds_a_single_peak(peak):
    assert climb(range(7), lambda value: (-abs(value - peak), str(value))) == (peak, 0, str(peak))


def test_the_command_tunes_a_model_that_lacks_the_loops_settings(tmp_path, jobs):
    flags = ["--model=linear", "--dataset=demo-values", "--trials=1", "--features=all", f"--out={tmp_path}"]
    assert CliRunner().invoke(main, ["tune", *flags], catch_exceptions=False).exit_code == 0
    assert "penalty: auto" in (tmp_path / "demo-values/linear/best.yaml").read_text()
