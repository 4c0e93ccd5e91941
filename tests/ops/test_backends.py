import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional

from hgb import HGBError, ops
from hgb.ops import precision, products
from hgb.ops.backends import choose_backend, use_backend
from hgb.ops.precision import use_precision

SOURCES, DESTINATIONS, TYPES = 13, 9, 3
SKIPPING = products.DroppedMatmul._backward_cls


def skewed_block():
    """Degrees on each side of the kernels' groups of four, with repeated edges, an empty row and a hub."""
    random = np.random.default_rng(0)
    destinations = np.repeat(np.arange(DESTINATIONS), [3, 0, 1, 4, 5, 150, 2, 8, 0])
    sources = random.integers(SOURCES - 1, size=len(destinations))
    types = random.integers(TYPES, size=len(destinations))
    return ops.Block.from_edges(
        sources, random.permutation(destinations), types, (SOURCES, DESTINATIONS, TYPES)
    )


def ends(block):
    return [block.index(name, torch.device("cpu")) for name in ("sources", "destinations", "types")]


def plain_sum(block, x, weights):
    sources, destinations, _ = ends(block)
    incidence = functional.one_hot(destinations, DESTINATIONS).to(x.dtype)
    return torch.einsum("en,ehd->nhd", incidence, x[sources] * weights[:, :, None])


def plain_dot(block, x, y):
    sources, destinations, _ = ends(block)
    return (x[sources] * y[destinations]).sum(2)


def plain_softmax(block, scores):
    return torch.cat([row.softmax(0) for row in scores.split(block.in_degrees.tolist())])


def plain_attention(block, *terms):
    total = sum(term[index] for term, index in zip(terms, ends(block), strict=True))
    return plain_softmax(block, functional.leaky_relu(total, 0.1))


def attention(block, *terms):
    return ops.attention(block, *terms, 0.1)


def assert_same_values_and_gradients(function, reference, inputs, **tolerance):
    inputs = [each.requires_grad_() for each in inputs]
    got, expected = function(*inputs), reference(*inputs)
    torch.testing.assert_close(got, expected, **tolerance)
    grad = torch.randn_like(expected)
    torch.testing.assert_close(
        torch.autograd.grad(got, inputs, grad), torch.autograd.grad(expected, inputs, grad), **tolerance
    )


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("heads", "width"), [(1, 1), (3, 5), (2, 70), (8, 9), (16, 2)])
def test_sparse_ops_follow_their_definitions(backend, dtype, heads, width):
    block = skewed_block()
    edges = block.num_edges
    cases = [
        (ops.neighbour_sum, plain_sum, [(SOURCES, heads, width), (edges, heads)]),
        (ops.neighbour_sum, plain_sum, [(SOURCES, 1, width), (edges, heads)]),
        (ops.edge_dot, plain_dot, [(SOURCES, heads, width), (DESTINATIONS, heads, width)]),
        (ops.edge_softmax, plain_softmax, [(edges, heads)]),
        (attention, plain_attention, [(SOURCES, heads), (DESTINATIONS, heads), (TYPES, heads)]),
    ]
    tolerance = 1e-4 if dtype == torch.float32 else 1e-10
    for op, plain, shapes in cases:
        assert_same_values_and_gradients(
            lambda *inputs, op=op: op(block, *inputs),
            lambda *inputs, plain=plain: plain(block, *inputs),
            [torch.randn(shape, dtype=dtype) for shape in shapes],
            atol=tolerance,
            rtol=tolerance,
        )


@pytest.mark.parametrize(
    ("heads", "width", "scale"), [(8, 8, 1), (8, 1, 1), (8, 19, 1), (8, 8, 5), (8, 5, 300), (3, 5, 1)]
)
@pytest.mark.parametrize("rate", [0.0, 0.6])
def test_attending_at_once_equals_its_steps(backend, heads, width, scale, rate):
    block = skewed_block()

    def at_once(*inputs):
        torch.manual_seed(1)
        return ops.attend(block, *inputs, 0.1, rate)

    def in_steps(x, *terms):
        torch.manual_seed(1)
        weights = plain_attention(block, *terms, torch.zeros(TYPES, heads))
        return plain_sum(block, x, ops.dropout(weights, rate, True))

    terms = [scale * torch.randn(count, heads) for count in (SOURCES, DESTINATIONS)]
    inputs = [torch.randn(SOURCES, heads, width), *terms]
    assert_same_values_and_gradients(at_once, in_steps, inputs, atol=1e-5, rtol=1e-5)
    assert at_once(inputs[0], terms[0] * torch.nan, terms[1])[block.in_degrees > 0].isnan().all()


def test_a_block_without_edges_sums_to_zero(backend):
    none = np.zeros(0, int)
    block = ops.Block.from_edges(none, none, none, (4, 3, 1))
    x = torch.randn(4, 2, 5, requires_grad=True)
    weights = ops.attention(block, x[:, :, 0], x[:3, :, 1], torch.zeros(1, 2), 0.2)
    total = ops.neighbour_sum(block, x, weights)
    total.sum().backward()
    assert torch.equal(total, torch.zeros(3, 2, 5))
    assert not x.grad.any()


@pytest.mark.parametrize("heads", [2, 16])
def test_softmax_survives_huge_scores(backend, heads):
    block = skewed_block()
    scores = 1e4 * torch.randn(block.num_edges, heads)
    torch.testing.assert_close(ops.edge_softmax(block, scores), plain_softmax(block, scores))


@pytest.mark.parametrize("rows", [7, 8099])  # the fused back end treats large products differently
@pytest.mark.parametrize("columns", [3, 70])
def test_dense_products(backend, rows, columns):
    tolerance = {"atol": 1e-3, "rtol": 1e-4}
    assert_same_values_and_gradients(
        ops.matmul, torch.matmul, [torch.randn(rows, 130), torch.randn(130, columns)], **tolerance
    )
    assert_same_values_and_gradients(
        ops.head_matmul,
        lambda x, weight: (x.transpose(0, 1) @ weight).transpose(0, 1),
        [torch.randn(rows, 3, 48), torch.randn(3, 48, 64)],
        **tolerance,
    )


@pytest.mark.parametrize(("rows", "used", "widths"), [(2100, 2100, (128, 128)), (1500, 1283, (192, 256))])
@pytest.mark.parametrize(("drop", "rate"), [(ops.dropout, 0.5), (ops.elu_dropout, 0.95)])
def test_a_product_may_skip_what_dropout_has_dropped(monkeypatch, rows, used, widths, drop, rate):
    monkeypatch.setattr(products, "_skipping_pays", lambda: True)

    def after_dropout(multiply, h, weight):
        torch.manual_seed(1)
        return multiply(drop(h, rate, True)[:used], weight)

    # A kept entry that happens to be zero still has its gradient.
    inputs = [torch.randn(rows, widths[0]).round(), torch.randn(widths)]
    skipping, whole = (partial(after_dropout, each) for each in (ops.matmul, torch.matmul))
    assert isinstance(skipping(*(each.requires_grad_() for each in inputs)).grad_fn, SKIPPING)
    assert_same_values_and_gradients(skipping, whole, inputs, atol=1e-2, rtol=1e-4)


@pytest.mark.parametrize(
    "changed",
    [lambda x: x.add_(1), lambda x: x[1:], lambda x: x[:, :128], lambda x: ops.matmul(x, torch.eye(256))],
)
def test_a_product_skips_nothing_unless_its_input_is_dropouts_own(monkeypatch, changed):
    monkeypatch.setattr(products, "_skipping_pays", lambda: True)
    x = changed(ops.dropout(torch.randn(2100, 256, requires_grad=True), 0.5, True))
    assert not isinstance(ops.matmul(x, torch.randn(x.shape[1], 128)).grad_fn, SKIPPING)


@pytest.mark.parametrize("has_instructions", [True, False])
@pytest.mark.parametrize(
    ("op", "shapes"),
    [(ops.matmul, [(2100, 128), (128, 128)]), (ops.head_matmul, [(4100, 2, 64), (2, 64, 64)])],
)
def test_bf16_rounds_a_large_products_factors_and_result(backend, monkeypatch, has_instructions, op, shapes):
    monkeypatch.setattr(precision, "has_bf16", lambda _: has_instructions)
    x, weight = (torch.randn(shape, requires_grad=True) for shape in shapes)
    with use_precision("bf16"):
        got = op(x, weight)
        small = op(x[:9], weight)
    assert torch.equal(small, op(x[:9], weight))
    expected = op(x.bfloat16().double(), weight.bfloat16().double()).bfloat16().float()
    assert got.dtype == torch.float32
    assert (got == expected).float().mean() > 0.99  # a sum near a boundary may round the other way
    assert (got == op(x, weight)).float().mean() < 0.01
    grad = torch.randn_like(got)
    gradients = (torch.autograd.grad(each, [x, weight], grad) for each in (got, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=2**-7)


def test_unit_rows(backend):
    x = torch.randn(6, 5, dtype=torch.float64) * torch.arange(6)[:, None]
    assert_same_values_and_gradients(ops.unit_rows, functional.normalize, [x])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_elu_is_exact_to_the_precision_of_its_type(backend, dtype):
    x = torch.cat([-torch.logspace(-20, 3, 5000), torch.linspace(-20, 5, 5000)]).to(dtype)
    torch.testing.assert_close(
        ops.elu_dropout(x, 0.5, training=False), functional.elu(x), atol=0, rtol=8 * torch.finfo(dtype).eps
    )
    assert ops.elu_dropout(torch.full((100,), torch.nan, dtype=dtype), 0.5, training=False).isnan().all()


@pytest.mark.parametrize(
    ("op", "activation"), [(ops.dropout, torch.clone), (ops.elu_dropout, functional.elu)]
)
@pytest.mark.parametrize("rate", [0.1, 0.5, 0.8])
def test_dropout_uses_one_mask_forwards_and_backwards(backend, op, activation, rate):
    x = torch.randn(400, 500, requires_grad=True)
    out = op(x, rate, True)
    kept = out != 0
    assert kept.float().mean() == pytest.approx(1 - rate, abs=0.005)
    assert_same_values_and_gradients(lambda _: out, lambda x: activation(x) * kept / (1 - rate), [x])


def test_dropout_masks_are_seeded_and_independent(backend):
    def mask():
        return ops.dropout(torch.ones(2**18), 0.5, True) - 1

    first, second = mask(), mask()
    torch.manual_seed(0)
    assert torch.equal(mask(), first)
    for other in [second, *(first.roll(lag) for lag in (1, 2, 8, 64, 512, 2**16))]:
        assert abs((first * other).mean()) < 0.01  # five standard deviations


@pytest.mark.parametrize("op", [ops.dropout, ops.elu_dropout])
def test_a_rate_of_one_drops_all_and_a_higher_one_is_refused(backend, op):
    assert not op(torch.randn(40), 1.0, True).any()
    with pytest.raises(ValueError, match="between 0 and 1"):
        op(torch.randn(40), 1.5, True)


def test_attention_at_a_rate_of_one_sums_nothing(backend):
    inputs = torch.randn(SOURCES, 8, 8), torch.randn(SOURCES, 8), torch.randn(DESTINATIONS, 8)
    assert not ops.attend(skewed_block(), *inputs, 0.1, 1.0).any()


def test_the_kernels_never_read_float64_as_float32():
    block, x, terms = skewed_block(), torch.randn(SOURCES, 8, 8), torch.randn(SOURCES, 8)
    with pytest.raises(ValueError, match="float64"):
        ops.edge_dot(block, x, x[:DESTINATIONS].double())
    with pytest.raises(ValueError, match="float64"):
        ops.attend(block, x, terms, terms[:DESTINATIONS].double(), 0.1, 0.0)


def test_a_large_product_refuses_heads_that_do_not_match():
    with pytest.raises(RuntimeError):
        ops.head_matmul(torch.zeros(2**13, 2, 64), torch.zeros(4, 32, 32))


def test_a_wrong_shape_is_refused_before_it_reaches_a_kernel():
    with pytest.raises(ValueError, match="x has shape"):
        ops.neighbour_sum(skewed_block(), torch.ones(SOURCES - 1, 1, 4))


def test_a_gpu_defaults_to_the_torch_back_end():
    assert choose_backend(None, torch.device("cuda")) == "torch"
    with pytest.raises(HGBError, match="--backend torch"):
        choose_backend("fused", torch.device("cuda"))


def test_a_broken_dgl_gets_a_message_with_the_fix(tmp_path):
    (tmp_path / "dgl.py").write_text("raise FileNotFoundError('Cannot find DGL C++ graphbolt library')")
    command = [sys.executable, "-m", "hgb", "run", "--model", "gcn", "--dataset", "demo", "--backend", "dgl"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "pip install dgl==1.1.3" in done.stderr
    assert "Traceback" not in done.stderr


def test_ranking_as_the_first_kernel_keeps_the_number_of_threads():
    script = (
        "import numpy, scipy.sparse, torch; from hgb.ops.best_columns import best_columns;"
        "torch.set_num_threads(1); assert torch.get_num_threads() == 1;"
        "best_columns(numpy.ones((2, 3), 'f'), scipy.sparse.csr_array((2, 3)), numpy.arange(3), 1);"
        "print(torch.get_num_threads())"
    )
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "1\n"


def test_the_plain_edge_dot_is_the_same_in_pieces(monkeypatch):
    monkeypatch.setattr("hgb.ops.torch_backend.DOTS_AT_ONCE", 7)
    block = skewed_block()
    with use_backend("torch"):
        assert_same_values_and_gradients(
            partial(ops.edge_dot, block),
            partial(plain_dot, block),
            [torch.randn(SOURCES, 3, 5), torch.randn(DESTINATIONS, 3, 5)],
        )
