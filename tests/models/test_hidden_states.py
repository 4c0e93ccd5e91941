"""`--embeddings` gives the states before the outputs, whatever else is asked for."""

import numpy as np
import pytest
import torch
from torch import nn

import hgb
from hgb import ops
from hgb.core.spec import config_class
from hgb.loading import open_model
from hgb.nn import LayeredEncoder, TypeProjection, merged_edges
from hgb.training.fit import Hardware, build
from tests.models.cases import GRAPHS, ITEMS, LINKS, NODES, TRAINED, VALUES, configured, planted_problem


def built(model, task=NODES, **settings):
    problem, hardware = planted_problem(task), Hardware.choose(backend="torch")
    if isinstance(model, str):
        spec, config = configured(model, task, **settings)
    else:
        config = config_class(spec := open_model(model)[0], problem.task)(**settings)
    with hardware.seeded(0):
        return build(spec, problem, config, hardware).eval()


def states(model, nodes):
    with Hardware.choose(backend="torch").seeded(0), torch.no_grad():
        return model.embeddings_of(nodes)


# HetGNN's states are zeros until its pretraining, and its last layer is the head's.
@pytest.mark.parametrize(
    ("name", "task"), [(name, task) for name, task in TRAINED if task in (NODES, GRAPHS) and name != "hetgnn"]
)
def test_they_are_no_class_scores_and_belong_to_their_nodes(name, task):
    model = built(name, task)
    nodes = model.nodes_of(model.problem.valid.queries)
    found, asked = states(model, nodes), [7, 2, 7, 4]
    assert len(found) == len(nodes) and found.shape[1] >= 8 > len(model.task.classes)
    assert len(found.unique(dim=0)) > len(nodes) / 4
    torch.testing.assert_close(states(model, nodes[asked]), found[asked], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["gcnii", "gtn"])
def test_the_output_layer_makes_the_outputs_of_them(name):
    model = built(name, VALUES)
    queries = model.problem.valid.queries[::-1].copy()
    with Hardware.choose(backend="torch").seeded(0):
        torch.testing.assert_close(model.encoder.out(states(model, model.nodes_of(queries))), model(queries))


def test_a_normalisation_after_the_output_layer_hides_nothing():
    model = built("sehgnn")
    assert states(model, model.nodes_of(np.arange(5))).shape[1] == model.encoder.out[0].in_features


class Untraced(LayeredEncoder):
    emits_logits = True

    def __init__(self, problem, config):
        super().__init__(TypeProjection(problem.graph, 8), merged_edges(problem.graph), 2, config)
        self.width = problem.task.output_width(8)
        self.layers = nn.ModuleList([nn.Linear(8, 5), nn.Linear(5, self.width)])

    def layer(self, index, block, h, nodes, edge_state):
        return ops.propagate(block, self.layers[index](h)).tanh(), None


@pytest.mark.parametrize("plan", ["pruned", "full", "sampled"])
def test_an_own_layered_model_gives_what_its_last_layer_gets(plan):
    model, nodes = built(Untraced, plan=plan), np.array([9, 3, 40])
    encoder = model.encoder
    with Hardware.choose(backend="torch").seeded(0):
        first = ops.propagate(encoder.edges, encoder.layers[0](encoder.projection())).tanh()
    torch.testing.assert_close(states(model, nodes), first[nodes])


@pytest.mark.parametrize(
    ("name", "task"),
    [("linear", NODES), ("gbdt", VALUES), ("majority", NODES), ("ease", LINKS), ("popularity", ITEMS)],
)
def test_a_model_without_layers_says_which_kind_has_them(name, task):
    with pytest.raises(hgb.HGBError, match=r"no hidden states.*graph neural networks"):
        states(built(name, task), np.arange(3))
