import numpy as np
import pytest
import torch
from torch.optim import SGD, Adam, AdamW

import hgb
from hgb.nn import FeatureMap, Phase
from hgb.runner.setup import Setup
from hgb.training.fit import Hardware, build, fit
from hgb.training.lazy_rows import update_lazily

LR, DECAY = 0.1, 0.3


def trained(kind, steps, lazy=True, phases=(), **options):
    """A table of four rows after steps of some lookups each. None reads the whole table."""
    torch.manual_seed(0)
    table = FeatureMap(None, 4, 3, bias=False)
    optimizer = kind(table.parameters(), LR, weight_decay=DECAY, **options)
    if lazy:
        update_lazily(table, optimizer, phases)
    for lookups in steps:
        read = (table() if each is None else table.rows(np.array(each, np.int64)) for each in lookups)
        torch.cat(list(read)).cos().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    return table.weight.detach(), optimizer.state[table.weight]


@pytest.mark.parametrize("kind", [Adam, AdamW])
def test_steps_that_read_every_row_are_the_optimisers_own(kind, backend):
    steps = [[[3, 0, 1, 2]], [[1, 1, 0], [2, 3, 1]], [None, [2]], [[0, 1, 2, 3]]]
    torch.testing.assert_close(trained(kind, steps, fused=True)[0], trained(kind, steps, lazy=False)[0])


def test_a_row_waits_and_then_takes_the_decay_that_it_missed(backend):
    start, steps = trained(Adam, [])[0], [[[0]], [[]], [[0, 1]]]
    weight, state = trained(Adam, steps)
    assert (weight != start).all(dim=1).tolist() == [True, True, False, False]
    assert not state["exp_avg_sq"][2:].any()
    # The first moment is a tenth of the only gradient so far, and AdamW has the same without the penalty.
    decoupled, without = trained(AdamW, steps)
    torch.testing.assert_close((state["exp_avg"] - without["exp_avg"])[1], 0.1 * 3 * DECAY * start[1])
    mean, square = without["exp_avg"][1] / (1 - 0.9**3), without["exp_avg_sq"][1] / (1 - 0.999**3)
    torch.testing.assert_close(decoupled[1], start[1] * (1 - LR * DECAY) ** 3 - LR * mean / square.sqrt())


@pytest.mark.parametrize(
    ("kind", "options"),
    [(SGD, {}), (Adam, {"amsgrad": True}), (Adam, {"phases": [Phase(list, None, each_epoch=True)]})],
)
def test_any_other_way_to_train_gets_dense_gradients(kind, options):
    assert torch.equal(*(trained(kind, [[[0]], [[1]]], lazy, **options)[0] for lazy in (True, False)))


@pytest.mark.parametrize("name", ["gcn", "hgt"])
def test_only_a_sampled_run_leaves_rows_alone(name):
    def rows_left(plan):
        settings = {
            "plan": plan,
            "fanout": 1,
            "layers": 1,
            "epochs": 1,
            "features": "none",
            "weight_decay": 1,
        }
        setup, hardware = Setup.of(name, hgb.load_dataset("demo"), settings), Hardware.choose()
        problem = setup.data.problem(0)
        with hardware.seeded(0):
            before = build(setup.spec, problem, setup.config, hardware).encoder.projection.embeddings()
        model = fit(setup.spec, problem, setup.config, 0, hardware)[0].model
        next(model.training_steps()).loss.backward()
        after = model.encoder.projection.embeddings()
        assert all(each.grad is not None for each in after.values())  # once training has ended
        return torch.cat([torch.isclose(before[each], after[each], 0, 0).all(dim=1) for each in after])

    assert 0 < rows_left("sampled").float().mean() < 1
    assert not rows_left("full").any()
