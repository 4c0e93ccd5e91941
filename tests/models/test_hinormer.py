"""HINormer against its equations in dense matrices, and the drawing of its sequences."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import layer_norm, leaky_relu, normalize

import hgb
from hgb.core.graph import Graph, Relation
from hgb.core.problem import Problem
from hgb.models import hinormer
from hgb.models.hinormer import draw_sequences, shuffled_neighbours
from hgb.tasks import NodeClassification
from hgb.training.loop import EarlyStopping
from tests.models.cases import NODES, VALUES, configured, fitted, planted_problem
from tests.models.oracle import NO_EXAMPLES

# Node a3 has only a loop, and a0 and a1 are joined twice.
GRAPH = Graph(
    {"a": 4, "b": 3, "c": 2},
    {
        Relation("a", "to", "a"): np.array([[0, 1, 3], [1, 0, 3]]),
        Relation("a", "to", "b"): np.array([[0, 0, 1, 2], [0, 1, 1, 2]]),
        Relation("c", "to", "b"): np.array([[0, 0, 1], [0, 2, 1]]),
    },
    dict.fromkeys("abc"),
)
PROBLEM = Problem(NodeClassification("a", ("x", "y", "z"), False), GRAPH, NO_EXAMPLES, NO_EXAMPLES)
LINKED = GRAPH.undirected().toarray() & ~np.eye(9, dtype=bool)


def built(seed=0, problem=PROBLEM, **settings):
    spec, config = configured("hinormer", NODES, hidden=3, **settings)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = spec.build(problem, config).double().eval()
        for each in model.parameters():  # so that no zero or one hides a term
            each.data += 0.3 * torch.rand_like(each)
    return model


def dense_output(model, node):
    config, types = model.config, torch.tensor(GRAPH.node_types())
    linked = LINKED + config.self_loops * np.eye(9)
    scale = linked.sum(1).clip(1) ** -0.5
    adjacency = torch.tensor(scale[:, None] * linked * scale)
    h, r = model.projection(), torch.eye(3).double()[types]
    for layer in model.graph_layers:
        h = (adjacency @ h @ layer.weight + layer.bias).relu()
        r = (adjacency @ layer.type_scale[types, 0].diag() @ r @ layer.type_weight + layer.type_bias).relu()
    h, r = (each[model.sequences[node].tolist()] for each in (h, r))
    for layer in model.layers:
        heads = []
        for v, p, q in zip((h @ layer.value).chunk(2, dim=1), layer.type_query, layer.type_key, strict=True):
            scores = leaky_relu(v, 0.01) @ layer.vector + config.type_weight * (r @ p) @ (r @ q).T
            heads.append((scores / config.temperature).softmax(dim=1) @ v)
        h = layer_norm(h + torch.cat(heads, dim=1) @ layer.output, (6,), layer.norm.weight, layer.norm.bias)
    return normalize(model.output(h[0]), dim=0)


@pytest.mark.parametrize(("layers", "loops"), [(1, True), (3, False)])
def test_outputs_and_gradients_follow_the_equations(layers, loops, monkeypatch):
    monkeypatch.setattr(hinormer, "POSITIONS_PER_PIECE", 14)
    monkeypatch.setattr(hinormer, "PIECES_PER_PASS", 2)
    model = built(layers=layers, self_loops=loops, length=7, type_weight=0.7, temperature=0.4, l2_norm=True)
    nodes = np.array([2, 0, 3, 8, 0])
    ours, dense = model(model.plan(nodes)), torch.stack([dense_output(model, each) for each in nodes])
    torch.testing.assert_close(ours, dense)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sin().sum(), list(model.parameters())) for each in (ours, dense))
    )
    with torch.no_grad():
        torch.testing.assert_close(model(model.plan(nodes)), dense)


def test_a_sequence_takes_each_entrys_neighbours_in_turn():
    sequences = built(length=12).sequences.tolist()
    assert sequences.pop(3) == [3] * 12
    assert [each[0] for each in sequences] == [0, 1, 2, 4, 5, 6, 7, 8]
    for sequence in sequences:
        rest = sequence[1:]
        for entry in sequence:
            neighbours = set(np.flatnonzero(LINKED[entry]))
            taken, rest = rest[: len(neighbours)], rest[len(neighbours) :]
            assert len(set(taken)) == len(taken) and set(taken) <= neighbours
        assert not rest


def test_sequences_follow_the_seed():
    first, again, other = (built(seed).sequences for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_hubs_neighbours_are_drawn_alike_whatever_their_ids():
    count, random = 20_000, np.random.RandomState(0)
    spokes = {Relation("leaf", "of", "hub"): np.stack([np.arange(count), np.zeros(count, np.int64)])}
    star = Graph({"leaf": count, "hub": 1}, spokes, {"leaf": None, "hub": None})
    drawn = draw_sequences(shuffled_neighbours(star, random), 6, random)[:count, 2:].astype(np.int64)
    assert np.bincount(drawn.ravel() // 2000) == pytest.approx([8000] * 10, rel=0.1)
    assert max(Counter(drawn.ravel().tolist()).values()) < 20
    assert np.median(np.abs(np.diff(drawn))) > count / 5  # no runs of ids


def test_tiny_gains_keep_the_weights_but_do_not_renew_the_patience():
    stopping = EarlyStopping(torch.nn.Identity(), 2, least_gain=0.1)
    for cost, exhausted in [(1, False), (0.94, False), (0.88, False), (0.87, False), (0.86, True)]:
        assert stopping.improved([cost]) and stopping.exhausted == exhausted


def test_training_ends_once_the_steps_are_too_small_to_matter():
    spec, config = configured("hinormer", NODES, lr=1e-9, patience=2, epochs=9, length=4)
    assert hgb.run(spec.name, "demo", settings=config.model_dump())["runs"][0]["epochs"] == 3


def test_values_are_never_scaled_to_length_one():
    with pytest.raises(hgb.HGBError, match="l2_norm"):
        fitted("hinormer", planted_problem(VALUES), l2_norm=True)


def test_too_many_types_are_refused():
    names = ["a", *map(str, range(hinormer.MOST_TYPES))]
    with pytest.raises(hgb.HGBError, match=f"at most {hinormer.MOST_TYPES} types"):
        built(problem=replace(PROBLEM, graph=Graph(dict.fromkeys(names, 1), {}, dict.fromkeys(names))))
