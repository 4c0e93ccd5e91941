"""SlotGAT against its equations in dense matrices, in which every node has every slot."""

import numpy as np
import pytest
import torch
from torch.nn.functional import elu, leaky_relu, normalize

import hgb
from hgb import ops
from hgb.core.graph import Graph, Relation
from hgb.core.problem import Problem
from hgb.models.slotgat import MOST_TYPES
from hgb.tasks import LinkPrediction, NodeClassification
from tests.models.cases import LINKS, NODES, VALUES, configured, fitted, planted_problem
from tests.models.oracle import NO_EXAMPLES

# The slots of b and c never reach the pair a2, a3, and that of a reaches every node in two steps.
GRAPH = Graph(
    {"a": 4, "b": 3, "c": 2},
    {
        Relation("a", "to", "b"): np.array([[0, 0, 1, 1], [0, 1, 1, 2]]),
        Relation("a", "to", "a"): np.array([[2], [3]]),
        Relation("c", "to", "b"): np.array([[0, 1], [0, 2]]),
    },
    dict.fromkeys("abc"),
)
CLASSES = NodeClassification("a", ("x", "y"), False)
TASKS = {NODES: CLASSES, LINKS: LinkPrediction((Relation("a", "to", "b"),), (0,))}
MIX = 0.3


def built(task, graph=GRAPH, **settings):
    spec, config = configured("slotgat", task, **{"hidden": 3, "edge_residual": MIX, **settings})
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return spec.build(Problem(TASKS[task], graph, NO_EXAMPLES, NO_EXAMPLES), config).double().eval()


def dense_outputs(model, edges, for_links):
    kinds = torch.full((9, 9), -1)  # [destination, source]
    kinds[edges.destinations.tolist(), edges.sources.tolist()] = torch.tensor(edges.types.tolist())
    h = torch.eye(3)[GRAPH.node_types()].T[:, :, None] * model.projection()  # [slot, node, width]
    parts, previous = [h], None
    for layer in model.layers:
        is_last = layer is model.layers[-1]
        z = (h @ layer.weight).unflatten(2, (layer.heads, -1))
        joined = z.permute(1, 2, 0, 3).flatten(2)  # [node, head, slots side by side]
        scores = (joined * layer.destination_vector).sum(2)[:, None] + (joined * layer.source_vector).sum(2)
        scores = leaky_relu(scores + layer.edge_term()[kinds], model.config.slope)
        alpha = scores.masked_fill(kinds[:, :, None] < 0, -torch.inf).softmax(dim=1)
        if previous is not None and (for_links or not is_last):
            alpha = (1 - MIX) * alpha + MIX * previous
        out = torch.einsum("ijh,tjhd->tihd", alpha, z)
        if previous is not None:
            out = out + (h @ layer.residual_weight).view_as(out)
        out, previous = out if is_last else elu(out), alpha.detach()
        h = out.flatten(2)
        parts.append(out.mean(dim=2))
    slots = torch.cat([normalize(each, dim=2) for each in (parts if for_links else parts[-1:])], dim=2)
    fusion = model.fusion
    shares = ((slots @ fusion.weight + fusion.bias).tanh() @ fusion.query).mean(dim=1).softmax(dim=0)
    fused = (shares[:, None] * slots).sum(0)
    return fused if for_links else normalize(fused)


@pytest.mark.parametrize("task", TASKS)
def test_outputs_and_gradients_follow_the_equations(task):
    model, nodes = built(task, layers=3, l2_norm=True), np.array([2, 0, 8, 0])
    whole = model.edges
    # Without the edges between a0 and b0, as in a step that hides that link.
    kept = np.flatnonzero(~np.isin(whole.sources * 9 + whole.destinations, [4, 36]))
    fewer = ops.Block.from_edges(whole.sources[kept], whole.destinations[kept], whole.types[kept], (9, 9, 7))
    for edges in (whole, fewer):
        ours = model(ops.full_graph(edges, nodes, model.depth))
        dense = dense_outputs(model, edges, task == LINKS)[nodes]
        torch.testing.assert_close(ours, dense)
        torch.testing.assert_close(
            *(torch.autograd.grad(each.sin().sum(), list(model.parameters())) for each in (ours, dense))
        )


def joined_types(count):
    names = ["a", *map(str, range(1, count))]
    pairs = np.stack([np.arange(50)] * 2)
    edges = {Relation(head, "to", tail): pairs for head in names for tail in names if head < tail}
    return Graph(dict.fromkeys(names, 50), edges, dict.fromkeys(names))


def test_the_memory_of_a_node_grows_with_the_types():
    few, many = (
        built(NODES, joined_types(count), hidden=256).step_bytes(np.arange(5)) / count for count in (2, 8)
    )
    assert 3 * few < many < 4.5 * few


def test_too_many_types_are_refused():
    with pytest.raises(hgb.HGBError, match=f"at most {MOST_TYPES} types"):
        built(NODES, joined_types(MOST_TYPES + 1))


def test_values_are_never_scaled_to_length_one():
    with pytest.raises(hgb.HGBError, match="l2_norm"):
        fitted("slotgat", planted_problem(VALUES), l2_norm=True)
