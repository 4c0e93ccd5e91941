"""A real GPU gives the numbers of the CPU. Without one, these tests are skipped."""

import json
import subprocess
import sys
import warnings
from functools import cache

import numpy as np
import pytest
import torch

import hgb
from hgb import ops
from hgb.core.out_of_memory import OutOfMemory
from hgb.ops.backends import use_backend
from hgb.ops.precision import use_precision
from hgb.training import checkpoint
from hgb.training.fit import Hardware, fit
from hgb.training.job import JobSpec
from hgb.training.restore import Saved, restore
from hgb.training.tensor_files import read_tensors, write_tensors
from tests.models.cases import (
    CASES,
    ITEMS,
    LINKS,
    NODES,
    TRAINED,
    VALUES,
    configured,
    loss_and_gradients,
    planted_problem,
)
from tests.models.test_time_rule import described, rows

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = "cuda"
CLOSE = {"rtol": 1e-3, "atol": 1e-4, "check_device": False}  # float32 sums, in another order
QUICK = {"epochs": 3, "pretrained": False}
problem_of = cache(planted_problem)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("heads", "width"), [(1, 1), (3, 5), (8, 64), (1, 1100)])
@pytest.mark.parametrize("edges", [0, 7, 20_000])
def test_the_ops_give_the_values_and_gradients_of_the_cpu(dtype, heads, width, edges):
    random, counts = np.random.default_rng(0), (700, 500, 3)
    sources, destinations, types = (random.integers(count - 1, size=edges) for count in counts)
    block = ops.Block.from_edges(sources, destinations**3 // counts[1] ** 2, types, counts)  # with hubs
    at_source, at_destination = ((count, heads, width) for count in counts[:2])
    for op, shapes in [
        (ops.neighbour_sum, [at_source, (edges, heads)]),
        (ops.neighbour_sum, [(counts[0], 1, width), (edges, heads)]),
        (ops.edge_dot, [at_source, at_destination]),
        (ops.edge_softmax, [(edges, heads)]),
        (lambda *given: ops.attention(*given, 0.1), [(count, heads) for count in counts]),
    ]:
        numbers, found = [random.random(shape) for shape in shapes], []
        for device in (GPU, "cpu"):
            inputs = [torch.tensor(each, dtype=dtype, device=device, requires_grad=True) for each in numbers]
            with use_backend("torch"):
                result = op(block, *inputs)
            found.append([result, *torch.autograd.grad(result.square().sum(), inputs)])
        torch.testing.assert_close(*found, **CLOSE)


def test_edge_dot_is_right_past_the_threads_that_an_int32_can_number():
    edges, heads, nodes = 2**20 + 2**16, 64, 100
    ends = np.random.default_rng(0).integers(nodes, size=(2, edges))
    block = ops.Block.from_edges(*ends, np.zeros(edges, int), (nodes, nodes, 1))
    x, y = torch.rand(2, nodes, heads, 1, device=GPU)
    with use_backend("torch"):
        found = ops.edge_dot(block, x, y)
    expected = x[block.index("sources", x.device)] * y[block.index("destinations", x.device)]
    torch.testing.assert_close(found, expected[..., 0])


@pytest.mark.parametrize(("name", "task"), TRAINED)
def test_a_model_has_the_loss_and_gradients_of_the_cpu(name, task):
    on_gpu, on_cpu = (loss_and_gradients(name, task, "torch", device) for device in (GPU, "cpu"))
    torch.testing.assert_close(on_gpu, on_cpu, **CLOSE)


@pytest.mark.parametrize(("name", "task"), CASES)
def test_a_saved_model_gives_the_same_outputs_on_either_device(name, task, tmp_path):
    (spec, config), problem = configured(name, task, **QUICK), problem_of(task)
    trained, _ = fit(spec, problem, config, 0, Hardware.choose(GPU))
    write_tensors(tmp_path / "model", trained.model.state_dict(), {"format_version": 2})
    saved = Saved(spec, config, read_tensors(tmp_path / "model", 2)[0], 0)
    with trained.evaluating() as model:
        expected = model(problem.valid.queries)
    for device in (GPU, "cpu"):
        with restore(saved, problem, Hardware.choose(device)).evaluating() as model:
            torch.testing.assert_close(model(problem.valid.queries), expected, **CLOSE)


@pytest.mark.parametrize(
    ("name", "task", "settings"),
    [
        ("simple_hgn", NODES, {"plan": "sampled", "batch_size": 16, "features": "none"}),
        ("simple_hgn", NODES, {"plan": "full", "stop_on": "loss,macro_f1"}),
        ("gcn", NODES, {"ortho": True}),
        ("gcn", LINKS, {}),
        ("gcn", LINKS, {"loss": "bce"}),
        ("gat", VALUES, {"stop_on": "mae"}),
        ("lightgcn", ITEMS, {}),
        ("rgcn", NODES, {"layout": "paper"}),
        ("sage", "past", {"plan": "past", "batch_size": 64, "fanout": 4}),
    ],
)
def test_without_dropout_a_training_follows_that_of_the_cpu(name, task, settings):
    problem = (
        hgb.import_dataset(described(rows(0)), "shop").problem(0) if task == "past" else problem_of(task)
    )
    rates = {key: 0.0 for key in configured(name, problem.task.name)[1].model_dump() if "dropout" in key}
    spec, config = configured(name, problem.task.name, **QUICK | rates | settings)
    outputs = []
    for device in (GPU, "cpu"):
        with fit(spec, problem, config, 0, Hardware.choose(device))[0].evaluating() as model:
            outputs.append(model(problem.valid.queries))
    torch.testing.assert_close(*outputs, **CLOSE | {"atol": 1e-3})


@pytest.mark.parametrize("name", ["gcn", "simple_hgn", "rgcn", "hgt", "han", "sehgnn", "pshgcn"])
def test_a_full_batch_epoch_waits_for_the_card_once(name):
    spec, config, waits = *configured(name, NODES, epochs=3), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")

        def after_epoch():
            waits.append(
                [(each.filename, each.lineno) for each in caught if "synchroniz" in str(each.message)]
            )
            caught.clear()

        torch.cuda.set_sync_debug_mode("warn")
        try:
            fit(spec, problem_of(NODES), config, 0, Hardware.choose(GPU), lambda _: after_epoch)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert len(waits[-1]) == 1, waits[-1]


def test_a_training_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "MOST_SHARE", float("inf"))
    source, loaded = hgb.loading.find_source("gcn"), configured("gcn", NODES, epochs=6)
    job = JobSpec(source, "code", {}, 0, GPU, None, torch.get_num_threads(), loaded)
    note = (ran := []).append  # a checkpoint does not look into it

    def weights(file, stop=None):
        def watch(progress):
            def after_epoch():
                note(progress.history.epochs)
                if progress.history.epochs == stop:
                    raise KeyboardInterrupt

            return after_epoch

        with job.opened(problem_of(NODES), file) as opened:
            return opened.fit(watch)[0].model.state_dict()

    with pytest.raises(KeyboardInterrupt):
        weights(tmp_path / "state", stop=4)
    resumed = weights(tmp_path / "state")
    assert ran == [1, 2, 3, 4, 1, 4, 5, 6]
    torch.testing.assert_close(resumed, weights(None), **CLOSE)


def test_bfloat16_rounds_large_products():
    x, weight = torch.rand(1024, 256, device=GPU), torch.rand(256, 256, device=GPU)
    with use_backend("torch"), use_precision("bf16"):
        rounded = ops.matmul(x, weight)
    assert rounded.dtype == torch.float32
    assert 1e-4 < ((rounded - x @ weight) / rounded).abs().max() < 1e-2


def test_a_tensor_that_is_too_large_for_the_card_ends_with_advice():
    with pytest.raises(OutOfMemory, match="Lower hidden"), Hardware.choose(GPU).seeded(0):
        torch.empty(2**40, device=GPU)


def test_the_commands_train_compare_and_predict(tmp_path):
    def command(line):
        words = [sys.executable, "-m", "hgb", *line.split()]
        ended = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    command(
        f"compare --models gcn --datasets demo --seeds 2 --no-floors --workers 2 --device {GPU} --out all"
    )
    result = json.loads((tmp_path / "all/demo/gcn/result.json").read_text())
    assert result["provenance"]["device"] == torch.cuda.get_device_name()
    assert all(0 < run["peak_memory_mb"] < 200 for run in result["runs"])
    on_gpu, on_cpu = (command(f"predict all/demo/gcn --device {each}") for each in (GPU, "cpu"))
    classes = [[line.split(",")[:2] for line in text.splitlines()] for text in (on_gpu, on_cpu)]
    assert classes[0] == classes[1] != []
