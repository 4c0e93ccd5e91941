"""The fused back end's ways for a large sample, held to the torch back end on small ones."""

import numpy as np
import pytest
import torch

from hgb import ops
from hgb.nn import GraphAttention, attention
from hgb.ops import feature_rows, products, scattering
from hgb.ops.backends import use_backend

SOURCES, DESTINATIONS, EDGES = 300, 70, 500


def on(backend, function, inputs):
    with use_backend(backend):
        out = function(*inputs)
        return out, torch.autograd.grad(out.sin().sum(), inputs)


def assert_as_torch(function, *shapes):
    torch.manual_seed(0)
    inputs = [(torch.randn(shape) / 2).requires_grad_() for shape in shapes]
    found = on("fused", function, inputs)
    torch.testing.assert_close(found, on("torch", function, inputs), atol=1e-4, rtol=1e-4)
    return found[0]


def thin_block(edges=EDGES):
    ends = (np.random.RandomState(each).randint(each, size=edges) for each in (SOURCES, DESTINATIONS, 3))
    return ops.Block.from_edges(*ends, (SOURCES, DESTINATIONS, 3))


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(("heads", "width"), [(1, 32), (3, 37), (2, 5)])
def test_scattered_gradients_need_no_sorted_edges(heads, width, threads, monkeypatch):
    monkeypatch.setattr(scattering, "LEAST_SOURCES", SOURCES)
    block = thin_block()
    for own in (1, heads):
        assert_as_torch(lambda *x: ops.neighbour_sum(block, *x), (SOURCES, own, width), (EDGES, heads))
    assert_as_torch(lambda *x: ops.edge_dot(block, *x), (SOURCES, heads, width), (DESTINATIONS, heads, width))
    assert_as_torch(
        lambda *x: ops.attention(block, *x, 0.1), (SOURCES, heads), (DESTINATIONS, heads), (3, heads)
    )
    assert not {"by_source", "by_type"} & vars(block).keys()


@pytest.mark.parametrize(("width", "columns"), [(1, 32), (19, 64)])
def test_feature_rows_are_multiplied_where_they_lie(width, columns, threads, monkeypatch):
    monkeypatch.setattr(feature_rows, "LEAST_ROWS", 1)
    random = np.random.RandomState(0)
    features, rows = random.randn(50, width).astype(np.float32), random.randint(50, size=203)
    out = assert_as_torch(lambda weight: feature_rows.rows_times(features, rows, weight), (width, columns))
    assert "RowsTimes" in out.grad_fn.name()
    assert features.flags.writeable
    with pytest.raises(IndexError):
        feature_rows.rows_times(features, np.array([50]), torch.ones(width, columns))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="all products are then torch's")
def test_thin_heads_are_multiplied_in_one_pass(threads, monkeypatch):
    monkeypatch.setattr(products, "_LARGE_PRODUCT", 1)
    monkeypatch.setattr(products.thin_products, "LEAST_ROWS", 1)
    assert "Thin" in assert_as_torch(ops.head_matmul, (101, 3, 64), (3, 64, 32)).grad_fn.name()


def test_summing_wide_inputs_first_changes_nothing(monkeypatch):
    layer, block = GraphAttention(24, 2, 8, slope=0.1, attention_dropout=0, residual=True), thin_block(80)
    x, found = torch.randn(SOURCES, 24, requires_grad=True), []
    for cost, sums_first in [(1, True), (1000, False)]:
        monkeypatch.setattr(attention, "EDGE_COST", cost)
        assert layer._sums_first(block, 24) == sums_first
        found.append(on("fused", lambda *_: layer(block, x)[0], [x, *layer.parameters()]))
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)
