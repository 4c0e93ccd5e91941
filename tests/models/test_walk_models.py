"""GATNE and HetGNN against their papers' equations, written out for one node at a time."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from hgb.core.graph import Graph, Relation
from hgb.models import gatne, hetgnn
from hgb.training.fit import Hardware, build
from tests.models.cases import LINKS, NODES, configured, planted_problem


def encoder_of(name, problem, **settings):
    spec, config = configured(name, problem.task.name, **settings)
    with Hardware.choose().seeded(0):
        return build(spec, problem, config, Hardware.choose()).encoder


def with_more_types(problem, count):
    """Each has three nodes, of which one has an edge, so that most nodes meet none of the type."""
    graph, names = problem.graph, [f"extra{each}" for each in range(count)]
    first = next(iter(graph.num_nodes))
    edges = {Relation(first, "has", name): np.array([[at], [0]]) for at, name in enumerate(names)}
    counts, features = graph.num_nodes | dict.fromkeys(names, 3), graph.features | dict.fromkeys(names)
    return replace(problem, graph=Graph(counts, graph.edges | edges, features))


@torch.no_grad()
def test_hetgnn_attends_over_its_own_content_and_the_types_that_it_has_met(backend):
    model = encoder_of("hetgnn", with_more_types(planted_problem(NODES), 2), neighbours=3)
    model.attention.normal_()
    content = torch.cat([each(np.arange(each.features.features.count)) for each in model.contents])
    nodes, lacking = np.array([len(content) - 1, 7, 0, len(content) - 3, 7]), set()
    for node, found in zip(nodes, model.embed(nodes), strict=True):
        lists = zip(model.readers, (each[node] for each in model.neighbours), strict=True)
        parts = torch.stack([content[node], *(read(content[x])[0].mean(0) for read, x in lists if x[0] >= 0)])
        of_own, of_part = model.attention[model.node_types[node]]
        shares = functional.leaky_relu(content[node] @ of_own + parts @ of_part).softmax(0)
        torch.testing.assert_close(found, shares @ parts)
        lacking.add(len(model.readers) + 1 - len(parts))
    assert len(lacking) > 1


def test_hetgnn_embeds_no_more_negatives_for_many_types(monkeypatch):
    model, asked = encoder_of("hetgnn", with_more_types(planted_problem(NODES), 40), neighbours=1), []
    monkeypatch.setattr(model, "embed", lambda nodes: asked.append(nodes) or torch.zeros(len(nodes), 4))
    loss = model._skip_gram_loss(np.array([0]), np.array([1]), np.random.RandomState(0))
    assert model.negatives * len(model.readers) <= hetgnn.NEGATIVES_PER_STEP
    assert len(set(model.node_types[asked[0]])) == len(model.readers)
    torch.testing.assert_close(loss, 2 * torch.tensor(2.0).log())  # the negatives still weigh as one


@torch.no_grad()
def test_gatne_scores_each_pair_in_a_window_against_its_centres_negatives(backend):
    model = encoder_of("gatne", planted_problem(LINKS), loss="bce", negatives=2, neighbours=6)
    model.attention.normal_()
    count, (walks, relations) = len(model.layers), (each[::97][:6] for each in model._walks)
    with Hardware.choose().seeded(0):
        drawn = gatne.sampled_neighbours(model.layers, 6, gatne.run_random())
    sums = model.by_relation[drawn * count + np.arange(count)[:, None], 0].sum(2)
    powers = np.random.RandomState(1).random_sample((*walks.shape, 2))
    negatives = model._by_frequency[((len(model._by_frequency) + 1) ** powers).astype(int) - 1]
    terms = []
    for walk, relation, others in zip(walks, relations, negatives, strict=True):
        for place, node in enumerate(walk):
            shares = ((sums[node] @ model.attention[relation]).tanh() @ model.query[relation]).softmax(0)
            row = model.base[node] + (shares * sums[node]).sum(0) @ model.lift[relation]
            scores = model.context[:, 0] @ row / row.norm()
            apart = functional.softplus(scores[others[place]]).sum()
            near = [at for at in range(len(walk)) if 0 < abs(at - place) <= gatne.WINDOW]
            terms += [functional.softplus(-scores[walk[at]]) + apart for at in near]
    found = model._skip_gram(walks, relations, np.random.RandomState(1)).loss
    torch.testing.assert_close(found, torch.stack(terms).mean())
