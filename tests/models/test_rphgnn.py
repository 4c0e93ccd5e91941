"""RpHGNN against its equations in dense matrices."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.nn import functional

import hgb
from hgb import Graph, Relation
from hgb.core.problem import Examples, Problem
from hgb.models import RpHGNN, rphgnn
from hgb.nn import memory
from hgb.tasks import NodeClassification
from hgb.training.footprint import LIMIT
from tests.models.cases import NODES, fitted, planted_problem

SIZES, WIDTHS = {"b": 5, "a": 9, "c": 12}, {"b": 32, "a": 40, "c": 36}
AB, AA, CB = Relation("a", "on", "b"), Relation("a", "cites", "a"), Relation("c", "in", "b")
TASK = NodeClassification("a", tuple("xyz"), False)
LABELLED = Examples(np.arange(4), np.arange(4) % 3)


def small_problem(task=TASK):
    """Some edges are stored twice, and the first node of each type has none."""
    random = np.random.RandomState(0)
    edges = {
        each: np.stack([random.randint(1, SIZES[end], size=14) for end in (each.head, each.tail)])
        for each in (AB, AA, CB)
    }
    features = {
        "b": random.randn(5, 3).astype(np.float32),
        "a": sparse.csr_array(random.randn(9, 40).clip(0).astype(np.float32)),
        "c": None,
    }
    return Problem(task, Graph(SIZES, edges, features), LABELLED, LABELLED)


def model_of(problem, seed=3, **settings):
    torch.manual_seed(seed)
    return RpHGNN(problem, RpHGNN.Config(**{"random_width": 36, "hidden": 5} | settings)).eval()


def dense_groups(graph, target, rounds, has_own):
    """The target's groups, each `[nodes, slices, width]`."""

    def counts(relation):
        joined = np.zeros((SIZES[relation.head], SIZES[relation.tail]))
        joined[tuple(graph.edges[relation])] = 1
        return joined

    joins = {"ab": counts(AB), "ba": counts(AB).T, "aa": counts(AA) + counts(AA).T}
    joins |= {"cb": counts(CB), "bc": counts(CB).T}
    means = {ends: each / each.sum(axis=1, keepdims=True).clip(1) for ends, each in joins.items()}
    random = np.random.RandomState(3)
    x = {"b": np.pad(graph.features["b"], [(0, 0), (0, 29)]), "a": graph.features["a"].toarray()}
    x["c"] = random.normal(0, 1 / 6, (12, 36))
    groups = {(ends, 2): [x[target]] for ends in means if has_own}
    for _ in range(rounds):
        messages = {}
        for (t, s), mean in means.items():
            messages |= {(t + s, 1): mean @ x[s], (t + s, 2): mean @ means[s + t] @ x[t]}
        x = dict.fromkeys(x, 0)
        for key, message in messages.items():
            groups.setdefault(key, []).append(message)
            dice = random.randint(6, size=(message.shape[1], WIDTHS[key[0][0]]), dtype=np.uint8)
            projection = 3**0.5 * ((dice == 0) * 1.0 - (dice == 1))
            x[key[0][0]] += functional.normalize(torch.tensor(message @ projection)).numpy()
    return [torch.tensor(np.stack(groups[key], axis=1)).float() for key in messages if key[0][0] == target]


def perceptron(layers, x):
    for layer in layers:
        x = x @ layer.weight + layer.bias
        x = torch.where(x > 0, x, layer.activation.weight * x)
    return x


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("a", {}),
        ("a", {"join": "mean", "own_features": False, "rounds": 4, "layers": 3}),
        ("b", {"layers": 1}),
        ("c", {"rounds": 1}),
    ],
)
def test_outputs_are_those_of_the_equations(target, settings):
    problem = small_problem(replace(TASK, target=target))
    model, graph = model_of(problem, **settings), problem.graph
    for each in model.parameters():
        torch.nn.init.normal_(each, std=0.5)
    (network,), config = model.networks, model.config
    slices = dense_groups(graph, target, config.rounds, config.own_features and target != "c")
    groups = [
        perceptron(group.layers, (torch.einsum("mk,nkd->nmd", group.mixtures, x) + group.shifts).flatten(1))
        for group, x in zip(network.groups, slices, strict=True)
    ]
    joined = sum(groups) / len(groups) if config.join == "mean" else torch.cat(groups, dim=1)
    dense = perceptron(network.layers, joined) @ network.out.weight + network.out.bias
    some = np.array([4, 0, 2, 2, 1, 3])
    torch.testing.assert_close(model(graph.nodes_of(target)[some]), dense[some], atol=1e-4, rtol=1e-4)


def test_a_seed_draws_the_same_projection_in_every_release():
    """Saved models depend on it. NumPy keeps the stream of `RandomState` fixed."""
    assert rphgnn.random_signs(np.random.RandomState(0), 2, 6).tolist() == [
        [0, 0, 0, 0, 0, 0],
        [1, 0, -1, 1, 0, 0],
    ]


def test_the_seed_alone_gives_a_loaded_model_its_messages():
    problem, nodes = small_problem(), np.arange(5, 14)
    trained, other = model_of(problem), model_of(problem, seed=4)
    torch.manual_seed(3)
    torch.rand(100)  # another release of torch may draw otherwise
    loaded = RpHGNN(problem, trained.config).eval()
    for each in (loaded, other):
        each.load_state_dict(trained.state_dict())
    assert torch.equal(loaded(nodes), trained(nodes))
    assert not torch.allclose(other(nodes), trained(nodes))


def test_wide_features_keep_their_inner_products():
    problem = small_problem()
    wide = sparse.random_array((9, 5000), density=0.02, dtype=np.float32, format="csr", random_state=0)
    graph = replace(problem.graph, features={**problem.graph.features, "a": wide})
    own, products = (
        model_of(replace(problem, graph=graph), rounds=1).networks[0].own,
        (wide @ wide.T).toarray(),
    )
    assert own.shape == (9, 1024)
    np.testing.assert_allclose(own @ own.T, products, atol=0.15 * products.max())


def test_a_small_relation_stores_rows_for_its_own_nodes_only():
    edges = {Relation("a", str(each), "a"): np.array([[each], [each + 1]]) for each in range(45)}
    model = model_of(Problem(TASK, Graph({"a": 1000}, edges, {"a": None}), LABELLED, LABELLED))
    assert [len(group.slices) for group in model.networks[0].groups] == [2] * 90


def test_a_task_may_embed_several_types_and_one_without_relations():
    class Pairs(NodeClassification):
        embedded_types = frozenset("ac")

    problem = small_problem(Pairs("a", tuple("xyz"), False))
    model = model_of(replace(problem, graph=replace(problem.graph, edges={AB: problem.graph.edges[AB]})))
    nodes = np.array([20, 6, 25, 13, 14])
    rows = model(nodes)
    torch.testing.assert_close(rows, torch.cat([model(nodes[[at]]) for at in range(5)]))
    assert len(rows.unique(dim=0)) == 5


def test_messages_that_cannot_fit_are_refused_before_they_are_computed(monkeypatch):
    monkeypatch.setenv(LIMIT, "0")
    monkeypatch.setattr(memory, "TRIFLE", 0)
    monkeypatch.setattr(rphgnn, "_states", None)
    with pytest.raises(hgb.HGBError, match="Lower rounds"):
        fitted("rphgnn", planted_problem(NODES), rounds=8)
