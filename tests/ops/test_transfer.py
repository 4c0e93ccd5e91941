"""The pretend device sees what a GPU would suffer, and the ops spare it that."""

import numpy as np
import pytest
import torch

from hgb import ops
from hgb.ops import transfer
from hgb.ops.transfer import to_host
from tests.ops.test_backends import DESTINATIONS, SOURCES, skewed_block
from tests.pretend_device import DEVICE, MisplacedError, PretendDevice


@pytest.fixture
def device():
    with PretendDevice() as device:
        yield device


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([torch.ones(1), x]),
        lambda x: x.index_select(0, torch.tensor([0])),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.zeros(()).add_(x.sum()),
        lambda x: x.numpy(),
    ],
)
def test_the_pretend_device_refuses_a_misplaced_tensor(device, mistake):
    with pytest.raises(MisplacedError):
        mistake(torch.ones(3, device=DEVICE))


@pytest.mark.parametrize(
    ("use", "copies", "waits"),
    [
        (lambda x: (x * torch.tensor(2.0)).cumsum(0)[x.long()], 0, 0),
        (lambda x: torch.ones(3).to(x, non_blocking=True), 1, 0),
        (lambda x: torch.ones(3).to(x), 1, 1),
        (lambda x: x.copy_(torch.ones(3)), 1, 1),
        (lambda x: torch.tensor([1], device=x.device), 1, 1),
        (lambda x: x.new_tensor([1]), 1, 1),
        (lambda x: x[np.array([0, 1])], 1, 1),
        (lambda x: x.sum().item(), 0, 1),
        (lambda x: bool(x.any()), 0, 1),
        (lambda x: x.cpu(), 0, 1),
        (lambda x: x.tolist(), 0, 1),
        (lambda x: x.nonzero(), 0, 1),
        (lambda x: x[x > 0], 0, 1),
        (lambda x: x.unique(), 0, 1),
        (lambda x: x.repeat_interleave(x.long()), 0, 1),
        (lambda x: x.repeat_interleave(x.long(), output_size=3), 0, 0),
    ],
)
def test_the_pretend_device_counts_copies_and_waits(device, use, copies, waits):
    use(torch.ones(3, device=DEVICE))
    assert (len(device.copies), len(device.waits)) == (copies, waits)


def test_the_pretend_device_counts_live_bytes(device):
    x = torch.ones(100, device=DEVICE)
    view = (x + x)[:1]
    assert device.held == 800
    del view
    assert (device.held, device.peak) == (400, 800)


def test_an_array_and_its_views_are_uploaded_once_and_without_a_wait(device):
    x, rows = torch.arange(9, device=DEVICE), np.array([4, 2, 7], np.uint32)
    taken = [ops.take_rows(x, each) for _ in range(3) for each in (rows, rows[:2], rows[1:], rows[::2])]
    assert (len(device.copies), device.waits) == (4, [])
    assert [each.tolist() for each in taken] == [[4, 2, 7], [4, 2], [2, 7], [4, 7]] * 3


def test_no_change_in_place_leaves_a_stale_upload(device):
    rows = np.array([1, 2])
    first = ops.to_device(rows, DEVICE)
    rows[0] = 5
    ops.to_device(rows, DEVICE).zero_()
    assert (first.tolist(), ops.to_device(rows, DEVICE).tolist()) == ([1, 2], [5, 2])
    assert ops.to_device(rows, DEVICE, torch.float64).dtype == torch.float64


def test_uploads_end_with_their_array_and_do_not_pile_up(device):
    rows = np.arange(100)
    for start in range(50):
        ops.to_device(rows[start:], DEVICE)
    assert 0 < device.peak <= (transfer.MOST_COPIES + 1) * rows.nbytes
    del rows
    assert device.held == 0


def test_several_tensors_come_back_in_one_wait(device):
    tensors = [torch.rand(2, 3), torch.tensor(0.1, dtype=torch.float64), torch.rand(0, 2)]
    fetched = to_host(*(each.to(DEVICE, non_blocking=True) for each in tensors))
    assert len(device.waits) == 1
    torch.testing.assert_close(fetched, tensors, rtol=0, atol=0)


def test_the_sparse_ops_take_as_many_calls_and_keep_as_little_for_any_heads(device, monkeypatch):
    def step(heads, width=64):
        sizes = SOURCES, DESTINATIONS
        x, y = (torch.ones(each, heads, width, device=DEVICE, requires_grad=True) for each in sizes)
        before, device.peak = len(calls), device.held
        ops.neighbour_sum(block, x, ops.edge_dot(block, x, y)).sum().backward()
        assert device.peak < 4 * block.num_edges * heads * width
        return len(calls) - before

    block, calls, wrapped = skewed_block(), [], device._wrapped
    block = ops.Block(20 * block.starts, block.sources.repeat(20), block.types.repeat(20), SOURCES, 3)
    monkeypatch.setattr(device, "_wrapped", lambda value: calls.append(None) or wrapped(value))
    step(2)  # uploads the block
    assert step(2) == step(16) > 0
