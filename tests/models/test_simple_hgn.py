import numpy as np
import pytest
import torch

import hgb
from hgb.core.problem import Problem
from hgb.loading import find_model
from hgb.models import GAT, SimpleHGN
from hgb.nn.edges import merged_edges
from hgb.runner.setup import configure
from hgb.tasks.link_prediction import LinkPrediction
from hgb.training.fit import Hardware, build
from tests.models.oracle import NO_EXAMPLES, Oracle, heads_side_by_side, projection_places

SIZES = {"hidden": 3, "heads": 2}


def places(layers):
    found = projection_places()
    for index, name in enumerate([*(f"layer{k + 1}" for k in range(layers)), "final"]):
        found |= {
            f"layers.{index}.weight": (f"{name}.W", heads_side_by_side),
            f"layers.{index}.residual_weight": (f"{name}.W_res", heads_side_by_side),
            f"layers.{index}.source_vector": f"{name}.a_src",
            f"layers.{index}.destination_vector": f"{name}.a_dst",
            f"layers.{index}.edge_term.embedding": f"{name}.E",
            f"layers.{index}.edge_term.weight": (f"{name}.W_e", heads_side_by_side),
            f"layers.{index}.edge_term.vector": f"{name}.a_e",
        }
    return found


def typed_edges(block):
    return sorted(np.stack([block.sources, block.destinations, block.types], axis=1).tolist())


def logits(model, **settings):
    oracle = Oracle("simple_hgn_nc")
    encoder = model(oracle.node_problem(), model.Config(**SIZES, **settings))
    oracle.load(encoder, places(settings.get("layers", 2)))
    return oracle, encoder(encoder.plan(np.arange(10)))


def test_edge_types_match_the_original():
    oracle = Oracle("simple_hgn_nc")
    assert typed_edges(merged_edges(oracle.graph())) == oracle.data["derived"]["typed_edges"]


def test_parallel_edges_keep_both_relations_of_a_pair():
    oracle = Oracle("simple_hgn_nc")
    hidden_by_merging = [[0, 1, 3], [1, 0, 10]]  # the pair (0, 1) is stored under relations 3 and 4
    expected = sorted(oracle.data["derived"]["typed_edges"] + hidden_by_merging)
    assert typed_edges(merged_edges(oracle.graph(), parallel=True)) == expected


@pytest.mark.parametrize("layers", [2, 3])
def test_node_form_matches_the_original(backend, layers):
    oracle, output = logits(SimpleHGN, layers=layers, edge_width=2)
    oracle.check(oracle.cases[f"L{layers}"], logits=output)


@pytest.mark.parametrize("decoder", ["dot", "bilinear"])
def test_link_form_matches_the_original(backend, decoder):
    oracle = Oracle("simple_hgn_lp")
    graph = oracle.graph()
    task = LinkPrediction(tuple(graph.edges), tuple(range(len(graph.edges))))
    spec = find_model("simple_hgn")
    settings = {**SIZES, "edge_width": 2, "decoder": decoder, "loss": "bce"}
    config = configure(spec, hgb.load_dataset("demo-links"), settings)
    pipeline = build(spec, Problem(task, graph, NO_EXAMPLES, NO_EXAMPLES), config, Hardware.choose())
    targets = len(oracle.data["weights"]["bilinear.W_r"]["value"])
    if decoder == "bilinear":
        pipeline.decoder.weight.data = pipeline.decoder.weight.data[:targets]
    oracle.load(
        pipeline, {f"encoder.{k}": v for k, v in places(2).items()} | {"decoder.weight": "bilinear.W_r"}
    )
    queries = [
        (k, head - graph.offsets[task.relations[k].head], tail - graph.offsets[task.relations[k].tail])
        for head, tail, k in oracle.data["pairs"]
    ]
    embedding = pipeline.encoder(pipeline.encoder.plan(np.arange(10)))
    oracle.check(oracle.cases[decoder], embedding=embedding, scores=pipeline(np.array(queries)))


ABLATIONS = {"edge_types": False, "node_residual": False, "edge_residual": 0, "l2_norm": False}


@pytest.mark.parametrize("part", ABLATIONS)
def test_each_switch_changes_the_output(part):
    _, whole = logits(SimpleHGN, edge_width=2)
    _, ablated = logits(SimpleHGN, edge_width=2, **{part: ABLATIONS[part]})
    assert (whole - ablated).abs().max() > 1e-3


def test_without_its_parts_it_is_gat():
    torch.testing.assert_close(logits(SimpleHGN, **ABLATIONS)[1], logits(GAT)[1])
