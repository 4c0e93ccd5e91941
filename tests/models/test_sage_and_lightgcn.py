"""GraphSAGE against PyG's layers, and LightGCN against its equation."""

import numpy as np
import pytest
import torch
from torch_geometric.nn import SAGEConv

from hgb.nn import with_reverse_relations
from hgb.training.fit import Hardware, build
from tests.models.cases import ITEMS, LINKS, NODES, configured, planted_problem


def encoder_of(name, task, **settings):
    problem, (spec, config) = planted_problem(task), configured(name, task, **settings)
    with (hardware := Hardware.choose()).seeded(0):
        return build(spec, problem, config, hardware).eval().encoder, problem


def test_sage_is_a_sum_of_pygs_layers_over_the_relations():
    encoder, problem = encoder_of("sage", NODES)
    graph, h = with_reverse_relations(problem.graph), encoder.projection()
    for index, layer in enumerate(encoder.layers):
        layer.bias.data.normal_()
        x, kinds = h.relu() if index else h, graph.node_types()
        h = torch.einsum("ni,nio->no", x, layer.own[kinds]) + layer.bias[kinds]
        for relation, weight in zip(graph.edges, layer.relation, strict=True):
            convolution = SAGEConv(encoder.width, encoder.width, root_weight=False, bias=False)
            convolution.lin_l.weight.data = weight.T
            h = h + convolution(x, torch.tensor(np.stack(graph.global_edges(relation))))
    torch.testing.assert_close(encoder(encoder.plan(np.arange(graph.total_nodes))), h)


@pytest.mark.parametrize("task", [LINKS, ITEMS])
def test_lightgcn_is_the_mean_of_the_smoothed_vectors(task):
    encoder, problem = encoder_of("lightgcn", task, layers=3)
    graph = problem.graph
    (relation,) = problem.task.edges_of(problem.train)
    a = torch.zeros(graph.total_nodes, graph.total_nodes)
    a[graph.global_edges(relation)] = 1
    a = a + a.T
    scale = a.sum(dim=1).clamp(min=1).rsqrt()
    a, e = scale[:, None] * a * scale, encoder.projection()
    expected = (e + a @ e + a @ a @ e + a @ a @ a @ e) / 4
    torch.testing.assert_close(encoder(encoder.plan(np.arange(graph.total_nodes))), expected)
