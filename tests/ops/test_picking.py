"""Picking rows out of several tables."""

import numpy as np
import pytest
import torch

from hgb.ops.picking import Picks, pick


@pytest.mark.usefixtures("backend")
def test_picks_are_rows_of_the_joined_tables():
    sizes, rows = [4, 2, 3], np.array([8, 0, 3, 6, 1])  # none is the second table's
    tables, bias = (
        [torch.randn(each, 8, requires_grad=True) for each in sizes],
        torch.randn(8, requires_grad=True),
    )
    picked = pick(Picks.of(rows, sizes), list(zip(tables, [bias, None, None], strict=True)))
    expected, grad = torch.cat([tables[0] + bias, *tables[1:]])[rows], torch.randn(5, 8)
    torch.testing.assert_close(picked, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, [*tables, bias], grad) for each in (picked, expected))
    )


@pytest.mark.parametrize("rows", [[1, 3, 1], [0, 9], [-1]])
def test_repeated_or_missing_rows_make_no_picks(rows):
    assert Picks.of(np.array(rows), [4, 5]) is None
