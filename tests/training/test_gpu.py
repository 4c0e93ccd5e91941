"""Starting a card, and checking and reporting its memory, against mocks of `torch.cuda`."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from click.testing import CliRunner

import hgb
from hgb.cli import main
from hgb.core.out_of_memory import OutOfMemory, advising_on_memory
from hgb.ops.precision import has_bf16
from hgb.training import footprint
from hgb.training.fit import Hardware, _assembled, fit
from hgb.training.meter import Meter
from tests.models.cases import NODES, configured, planted_problem
from tests.pretend_device import PretendDevice

GPU, MB = torch.device("cuda:1"), 10**6


@pytest.fixture
def card(monkeypatch):
    """The second of two, in megabytes. Asking about the first fails."""
    card = SimpleNamespace(free=300, reserved=150, allocated=50, peak=900)
    answers = {
        "mem_get_info": lambda: (card.free * MB, 8000 * MB),
        "memory_reserved": lambda: card.reserved * MB,
        "memory_allocated": lambda: card.allocated * MB,
        "max_memory_allocated": lambda: card.peak * MB,
        "reset_peak_memory_stats": lambda: setattr(card, "peak", card.allocated),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda device, answer=answer: {GPU: answer}[device]())
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    return card


def test_a_run_reports_the_cards_peak_without_what_it_held_before(card):
    with (meter := Meter(planted_problem(NODES), GPU)).running():
        assert meter.peak_mb == 0
        card.peak = 170
        assert meter.peak_mb == 120
        meter.add(0, 200)  # before a checkpoint
    assert meter.peak_mb == 200


def test_the_check_counts_other_processes_and_torchs_own_reserve(card, monkeypatch):
    problem, (spec, config) = planted_problem(NODES), configured("mlp", NODES, hidden=2000, layers=2)
    make = partial(_assembled, spec, problem, config, problem.train)
    card.free, card.reserved = 10, 70
    with pytest.raises(footprint.TooLargeError, match=r"more memory on cuda:1 .* 0\.03 GB are free"):
        footprint.build_within_memory("mlp", make, config, GPU, trains=True)
    monkeypatch.setenv(footprint.LIMIT, "2")
    assert footprint._free_bytes(GPU) == 1950 * MB


def test_a_step_on_the_card_needs_no_room_on_the_host(monkeypatch):
    def build(problem, config):
        hgb.nn.reserve(300 * MB, step=5000 * MB)
        return spec.encoder(problem, config)

    spec, config = configured("mlp", NODES, epochs=1)
    spec = replace(spec, build=build)
    monkeypatch.setattr(footprint, "_free_bytes", lambda device: 1000 * MB)
    with PretendDevice() as device:
        assert fit(spec, planted_problem(NODES), config, 0, device.hardware)[1].epochs == 1
    with pytest.raises(footprint.TooLargeError):
        fit(spec, planted_problem(NODES), config, 0, Hardware.choose())


@pytest.mark.parametrize(
    ("name", "settings"), [("han", {"hidden": 2}), ("gat", {"hidden": 1}), ("slotgat", {})]
)
def test_the_estimate_covers_what_the_torch_back_end_keeps(monkeypatch, name, settings):
    spec, config = configured(name, NODES, epochs=1, heads=8, **settings)
    problem = hgb.load_dataset("demo").problem(0)
    with PretendDevice() as device:
        fit(spec, problem, config, 0, device.hardware)
        monkeypatch.setattr(footprint, "_free_bytes", lambda where: 0 if where.type != "cpu" else 1e12)
        with pytest.raises(footprint.TooLargeError) as refusal:
            fit(spec, problem, config, 0, device.hardware)
    assert 0.85 < refusal.value.needed / device.peak < 1.5


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("The NVIDIA driver on your system is too old (found version 11040)."),
        RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore lines"),
        AssertionError("Torch not compiled with CUDA enabled"),
        torch.cuda.DeferredCudaCallError("CUDA call failed lazily at initialization\n\nMore lines"),
    ],
)
def test_a_card_that_cannot_start_gets_a_message(card, monkeypatch, error, tmp_path):
    def start():
        raise error

    monkeypatch.setattr(torch.cuda, "_lazy_init", start)
    assert Hardware.choose("cuda:1").device == GPU  # which starts nothing
    arguments = [
        "run",
        "--model",
        "gcn",
        "--dataset",
        "demo",
        "--device",
        "cuda:1",
        "--out",
        tmp_path / "run",
    ]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert (result.exit_code, type(result.exception)) == (1, SystemExit)
    assert f"cannot start cuda:1 ({str(error)[:30]}" in result.output
    assert "More lines" not in result.output


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 is full. More. Text."),
        RuntimeError("CUDA error: out of memory\nMore lines"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_full_card_gets_advice(monkeypatch, error):
    def fail():
        raise error

    monkeypatch.setattr(torch.cuda, "_lazy_init", fail)
    for work in (advising_on_memory()(fail), Hardware(GPU, "torch").start):
        with pytest.raises(OutOfMemory, match=r"ran out \(.*CUDA.*Lower hidden") as advised:
            work()
        assert "More" not in str(advised.value)


@pytest.mark.parametrize(("major", "is_native"), [(7, False), (8, True)])
def test_emulated_bfloat16_is_no_support(monkeypatch, major, is_native):
    current, majors = [0], {0: 9, GPU.index: major}
    mocks = {
        "is_available": lambda: True,
        "device": lambda device: nullcontext(current.append(device.index)),
        "current_device": lambda: current[-1],
        "get_device_properties": lambda index: SimpleNamespace(major=majors[index]),
        "_check_bf16_tensor_supported": lambda index: True,
    }
    for name, mock in mocks.items():
        monkeypatch.setattr(torch.cuda, name, mock)
    assert has_bf16.__wrapped__(GPU) is is_native
