"""PSHGCN against its equations in dense matrices, with one matrix for each word."""

from functools import reduce
from itertools import pairwise, product

import numpy as np
import pytest
import torch

import hgb
from hgb import Graph, Relation
from hgb.core.problem import Examples, Problem
from hgb.models import PSHGCN
from hgb.tasks import NodeClassification
from tests.models.cases import LINKS, fitted, planted_problem

SIZES = {"a": 7, "b": 5, "c": 3, "alone": 2}
AB, AA, BC = Relation("a", "on", "b"), Relation("a", "cites", "a"), Relation("b", "in", "c")


def problem_of(edges, sizes=SIZES):
    labelled = Examples(np.arange(4), np.arange(4) % 3)
    graph = Graph(sizes, edges, dict.fromkeys(sizes))
    return Problem(NodeClassification("a", tuple("xyz"), False), graph, labelled, labelled)


def random_edges():
    """Some are stored twice, and the last node of each type has none."""
    random = np.random.RandomState(0)
    return {
        each: np.stack([random.randint(SIZES[end] - 1, size=9) for end in (each.head, each.tail)])
        for each in (AB, AA, BC)
    }


def model_of(problem, **settings):
    torch.manual_seed(0)
    return PSHGCN(problem, PSHGCN.Config(input_width=4, hidden=6, **settings)).double().eval()


def dense_outputs(model, graph):
    size = graph.total_nodes

    def means(relation, flip=False):
        joined, ends = torch.zeros(size, size).double(), graph.global_edges(relation)
        joined[ends[::-1] if flip else ends] = 1
        if relation.head == relation.tail:
            own = graph.nodes_of(relation.head)
            joined[ends[::-1]] = joined[own, own] = 1
        return joined / joined.sum(dim=1, keepdim=True).clamp_min(1)

    letters = [means(AB), means(AB, True), means(AA), means(BC), means(BC, True)]
    ends, reverse = ["ab", "ba", "aa", "bc", "cb"], [1, 0, 2, 4, 3]
    words = [
        word
        for length in range(model.config.order + 1)
        for word in product(range(5), repeat=length)
        if all(ends[left][1] == ends[right][0] for left, right in pairwise(word))
    ]
    assert sorted(words) == sorted(model.polynomial.words)

    def polynomial(spelt):
        return sum(
            weight * reduce(torch.matmul, [letters[each] for each in spelt(word)], torch.eye(size).double())
            for word, weight in zip(model.polynomial.words, model.coefficients, strict=True)
        )

    first = polynomial(list)
    second = polynomial(lambda word: [reverse[each] for each in reversed(word)])
    h = (torch.cat([each.weight for each in model.projection.maps]) @ model.weight + model.bias).relu()
    h = (h - h.mean(dim=1, keepdim=True)) / (h.var(dim=1, keepdim=True, correction=0) + 1e-5).sqrt()
    filtered = (first.T if model.config.reverse == "transpose" else second) @ first @ h
    return filtered @ model.out_weight + model.out_bias


@pytest.mark.parametrize("reverse", ["transpose", "relations"])
@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_outputs_and_gradients_are_those_of_the_equations(order, reverse):
    problem = problem_of(random_edges())
    model, nodes = model_of(problem, order=order, reverse=reverse), np.arange(17)[::-1].copy()
    torch.nn.init.normal_(model.coefficients)
    ours, dense = model(model.plan(nodes)), dense_outputs(model, problem.graph)[nodes]
    torch.testing.assert_close(ours, dense, atol=1e-5, rtol=1e-5)
    gradients = (torch.autograd.grad(each.square().mean(), [*model.parameters()]) for each in (ours, dense))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("reverse", ["transpose", "relations"])
def test_a_step_sees_the_graph_without_its_links(reverse):
    edges = random_edges()
    edges[Relation("b", "likes", "a")] = edges[AB][::-1, :4]  # a second relation on the same pairs
    problem, nodes = problem_of(edges), np.arange(17)
    graph, model = problem.graph, model_of(problem, order=2, reverse=reverse)
    links = np.concatenate([np.stack(graph.global_edges(each))[:, :3] for each in (AB, AA)], axis=1)
    hidden = {frozenset(pair) for pair in links.T.tolist()}
    rest = {
        each: pairs[
            :, [frozenset(pair) not in hidden for pair in zip(*graph.global_edges(each), strict=True)]
        ]
        for each, pairs in edges.items()
    }
    without, whole = model_of(problem_of(rest), order=2, reverse=reverse), model(model.plan(nodes))
    seen = model(model.step_plan(nodes, links))
    torch.testing.assert_close(seen, without(without.plan(nodes)))
    assert not torch.allclose(seen, whole)
    assert torch.equal(model(model.step_plan(nodes, None)), whole)


def test_a_stored_reverse_adds_no_word():
    edges = random_edges()
    reverses = {Relation(r.tail, "back", r.head): pairs[::-1] for r, pairs in edges.items()}
    plain, doubled = (model_of(problem_of(each)) for each in (edges, edges | reverses))
    assert torch.equal(plain(plain.plan(np.arange(17))), doubled(doubled.plan(np.arange(17))))


def test_many_relations_lower_the_default_order_and_a_stated_one_is_refused():
    def related(count):
        edges = {Relation("a", str(each), "a"): np.array([[0], [each]]) for each in range(count)}
        return problem_of(edges, {"a": 50})

    assert model_of(related(10)).report() == {"order": 2, "words": 111}
    assert model_of(related(45)).report() == {"order": 1, "words": 46}
    with pytest.raises(hgb.HGBError, match=r"Order 16 gives .* Set order=1 or less"):
        model_of(related(45), order=16)


@pytest.mark.parametrize("kind", ["input_dropout", "dropout"])
def test_each_dropout_acts_in_training(kind):
    model = model_of(problem_of(random_edges()), **{"input_dropout": 0.0, "dropout": 0.0, kind: 0.5}).train()
    plan = model.plan(np.arange(17))
    assert not torch.equal(model(plan), model(plan))


def test_the_coefficients_have_their_own_rate_and_every_parameter_has_one():
    problem = planted_problem(LINKS)
    head = fitted("pshgcn", problem, epochs=1, decoder="bilinear", lr=0.25, filter_lr=0.5).model
    groups = PSHGCN.Recipe(head).optimizer(list(head.parameters())).param_groups
    rates = {each: group["lr"] for group in groups for each in group["params"]}
    assert rates == dict.fromkeys(head.parameters(), 0.25) | {head.encoder.coefficients: 0.5}
