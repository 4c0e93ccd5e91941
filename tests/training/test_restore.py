"""Saved weights on a graph with further nodes and other edges."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import hgb
from hgb.core.config import resolve
from hgb.core.graph import Relation
from hgb.loading import find_model, open_model, task_configs
from hgb.tasks import find_task
from hgb.tasks.toys import BOUGHT
from hgb.training.fit import Hardware, fit
from hgb.training.growing import with_isolated_nodes
from hgb.training.restore import NotInductiveError, Saved, restore
from tests.models.cases import CASES, GRAPHS, ITEMS, LINKS, NODES, VALUES, configured

# Regression differs from classes only in the head, so one model stands for it.
INDUCTIVE = [
    (name, task)
    for name, task in CASES
    if find_model(name).encoder.inductive and (task != VALUES or name in ("median", "linear"))
]
CPU = Hardware.choose()


def saved(model, problem, **settings):
    if isinstance(model, str):
        spec, config = configured(model, problem.task.name, **{"epochs": 1, "pretrained": False} | settings)
    else:
        spec = open_model(model)[0]
        config = resolve(task_configs(spec)[problem.task.name], {"epochs": 1})
    return Saved(spec, config, fit(spec, problem, config, 0, CPU)[0].model.state_dict(), 0)


def outputs(model, problem, queries, graph=None):
    with restore(model, problem, CPU, graph).evaluating() as head:
        return head(queries)


def with_twin(graph, user):
    """The first new user has the features and the purchases of an old one."""
    grown, twin, (heads, tails) = with_isolated_nodes(graph), graph.num_nodes["user"], graph.edges[BOUGHT]
    grown.features["user"][twin] = graph.features["user"][user]
    copied = np.stack([np.full((heads == user).sum(), twin), tails[heads == user]])
    return replace(grown, edges={**graph.edges, BOUGHT: np.hstack([graph.edges[BOUGHT], copied])}), twin


@pytest.mark.parametrize(("name", "task"), INDUCTIVE)
def test_isolated_nodes_change_nothing_and_a_twin_gets_its_models_answer(name, task):
    problem = find_task(task).toy_problem()
    model, queries = saved(name, problem), problem.valid.queries
    before, after = (
        outputs(model, problem, queries, each) for each in (None, with_isolated_nodes(problem.graph))
    )
    torch.testing.assert_close(after[..., : before.shape[-1]], before)
    if task != GRAPHS and name != "lightgcn":  # which has nothing but a vector for each node
        old = queries[:1]
        graph, twin = with_twin(problem.graph, old[0, 1] if task == LINKS else old[0])
        new = np.array([[0, twin, old[0, 2]]] if task == LINKS else [twin])
        torch.testing.assert_close(
            *outputs(model, problem, np.concatenate([old, new]), graph), atol=1e-5, rtol=1e-4
        )


def test_the_frozen_factors_of_a_recommender_stay_with_their_nodes():
    problem = find_task(ITEMS).toy_problem()
    model = saved("simple_hgn", problem, pretrained=False)
    frozen = torch.randn(problem.graph.total_nodes, 64)
    model = Saved(
        model.spec,
        model.config.model_copy(update={"pretrained": True}),
        {**model.weights, "encoder.frozen": frozen},
        0,
    )
    users = np.arange(90)
    after = outputs(model, problem, users, with_isolated_nodes(problem.graph))
    assert after.shape == (90, 63)
    torch.testing.assert_close(after[:, :60], outputs(model, problem, users))


def test_a_node_that_gets_its_first_edge_is_like_a_new_one():
    problem = find_task(LINKS).awkward_problems()[0]  # item 5 has no edge
    model, graph = saved("sage", problem), with_isolated_nodes(problem.graph)
    edges = {**graph.edges, BOUGHT: np.hstack([graph.edges[BOUGHT], [[0, 0], [5, 6]]])}
    torch.testing.assert_close(
        *outputs(model, problem, np.array([[0, 1, 5], [0, 1, 6]]), replace(graph, edges=edges))
    )


def test_a_relation_that_had_no_edge_is_not_read(caplog):
    problem = find_task(NODES).awkward_problems()[0]
    model, users = saved("sage", problem), np.arange(12)
    edges = {**problem.graph.edges, Relation("user", "returned", "item"): np.array([[0], [3]])}
    after = outputs(model, problem, users, replace(problem.graph, edges=edges))
    torch.testing.assert_close(after, outputs(model, problem, users))
    assert "user-returned-item had no edge in training" in caplog.text


@pytest.mark.parametrize("name", ["sage", "linear"])
def test_a_relation_that_was_symmetric_stays_so(name):
    problem, knows = find_task(NODES).toy_problem(), Relation("user", "knows", "user")
    pairs = np.stack([np.arange(80), np.arange(3, 83)])

    def graph(*more):
        return replace(
            problem.graph, edges={**problem.graph.edges, knows: np.hstack([pairs, pairs[::-1], *more])}
        )

    problem, users, new = replace(problem, graph=graph()), np.arange(90), np.array([[88], [1]])
    model = saved(name, problem)
    one_way = outputs(model, problem, users, graph(new))
    torch.testing.assert_close(one_way, outputs(model, problem, users, graph(new, new[::-1])))
    assert not torch.allclose(one_way, outputs(model, problem, users))


def test_a_model_that_cannot_names_those_that_can():
    problem = find_task(LINKS).toy_problem()
    with pytest.raises(NotInductiveError, match=r"han takes no new nodes.* do: .*ease, gat, gcn") as raised:
        restore(saved("han", problem), problem, CPU, problem.graph)
    assert "linear" not in str(raised.value)


class Summing(hgb.Encoder):
    """It saves its edges, a statistic of the features, and a table of its own."""

    inductive = True

    def __init__(self, problem, config):
        super().__init__()
        graph, self.width = problem.graph, 4
        self.table = torch.nn.Embedding(graph.total_nodes, 4)
        self.register_buffer("edges", torch.tensor(np.stack(graph.global_edges(BOUGHT))))
        self.register_buffer("centre", torch.tensor(graph.features["user"].mean(axis=0)))

    def forward(self, nodes):
        h = self.table.weight
        return (torch.zeros_like(h).index_add(0, self.edges[0], h[self.edges[1]]) - self.centre)[nodes]


class Positional(hgb.models.SAGE):
    tasks = (NODES,)

    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.noise = torch.randn(problem.graph.total_nodes, self.width)

    def forward(self, plan):
        return super().forward(plan) + self.noise[plan.nodes]


def test_a_users_model_reads_the_new_edges_and_not_its_saved_ones():
    problem = find_task(NODES).toy_problem()
    model, (graph, twin) = saved(Summing, problem), with_twin(problem.graph, 7)
    expected = outputs(model, problem, np.array([7, 7]))
    torch.testing.assert_close(outputs(model, problem, np.array([7, twin]), graph), expected)


def test_a_subclass_that_inherits_a_false_claim_is_caught():
    problem = find_task(NODES).toy_problem()
    with pytest.raises(NotInductiveError, match="answers change when unconnected nodes are added"):
        restore(saved(Positional, problem), problem, CPU, with_isolated_nodes(problem.graph))
    with pytest.raises(AssertionError, match=r"check `inductive`.*set `inductive = False`"):
        hgb.testing.check_model(
            Positional, skip=["rows", "gradients", "repeatable", "order", "labels", "ids", "awkward"]
        )
