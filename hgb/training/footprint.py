"""Refusing a model that cannot fit in memory, before it takes that memory."""

import os
import random
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import torch

from hgb.core.config import SampledTraining, Training
from hgb.core.errors import HGBError
from hgb.core.out_of_memory import OutOfMemory
from hgb.heads import Head
from hgb.nn.encoder import is_linear
from hgb.nn.memory import FLOAT, Ledger, NoRoomError
from hgb.training.allocations import Allocations

LIMIT = "HGB_MEMORY_GB"
# A container's limit, which the system's own figures ignore.
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
COPIES_IN_TRAINING = 5  # a parameter, its gradient, Adam's two moments and the best weights
COPIES_IN_LOADING = 2  # a parameter, and what the file holds
# Without gradients, one layer's states are freed before the next one's are made.
PREDICTING_SHARE = 1 / 3
LIBRARIES = 150 * 10**6  # that a process's first training loads: the kernels, and torch's compiler for Adam
CPU = torch.device("cpu")


class TooLargeError(OutOfMemory):
    """The check's refusal. `needed` is its estimate in bytes."""

    needed = 0.0


def build_within_memory(
    name: str, make: Callable[[], Head], config: Training, device: torch.device, trains: bool
) -> Head:
    """Make the model and put it on the device, unless building and then using it would not fit.

    It draws the same random numbers as one call of `make`.
    """
    room, on_cpu = _free_bytes(CPU), device.type == "cpu"
    room -= LIBRARIES if trains and "torch._dynamo" not in sys.modules else 0
    copies = COPIES_IN_TRAINING if trains else COPIES_IN_LOADING
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()  # noqa: NPY002
    refusal, share = partial(_refusal, name, config, trains), 1 if trains else PREDICTING_SHARE

    def attempt(may_sketch: bool) -> Head | None:
        ledger, model = Ledger(room, step_share=share if on_cpu else 0), None
        allocations = Allocations(ledger, copies if on_cpu else 1, partial(_free_bytes, CPU), may_sketch)
        try:
            with allocations.watching():
                model = make()
        except NoRoomError:
            raise refusal(ledger, None, CPU) from None
        except Exception:
            if not allocations.is_sketch:  # code may need the values that a sketch lacks
                raise
        if model is not None:
            ledger = ledger if on_cpu else Ledger(_free_bytes(device), step_share=share)
            _complete(ledger, model, copies, trains)
        if ledger.needed > ledger.room:
            raise refusal(ledger, model, CPU if model is None else device)
        return None if allocations.is_sketch else model

    if (model := attempt(may_sketch=True)) is None:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        np.random.set_state(states[2])  # noqa: NPY002
        model = attempt(may_sketch=False)
    assert model is not None
    return model.to(device)


def _complete(ledger: Ledger, model: Head, copies: int, trains: bool) -> None:
    """Enter what only the whole model can tell."""
    # A saved tensor that does not train is held once more, as the best weights or in the file.
    saved = {id(each) for each in model.state_dict(keep_vars=True).values()}
    ledger.parameters = sum(
        (copies if each.requires_grad else 1 + (id(each) in saved)) * each.numel() * each.element_size()
        for each in (*model.parameters(), *model.buffers())
        if not torch.nn.parameter.is_lazy(each) and each.layout == torch.strided
    )
    if trains and model.config.ortho:
        ledger.parameters += _ortho_bytes(model)
    ledger.step = model.step_bytes()


def _ortho_bytes(model: Head) -> float:
    """A transform is held four more times, and each Newton step keeps three of its Gram matrices."""
    config, numbers = model.config, 0.0
    for module, name, heads in model.encoder.transforms():
        weight = getattr(module, name)
        rows, columns = weight.shape[-2:][:: -1 if is_linear(module) else 1]
        sides = rows / config.ortho_groups, columns / (heads if config.ortho_blocks == "head" else 1)
        numbers += weight.numel() * (4 + 3 * config.ortho_steps * min(sides) / max(sides))
    return FLOAT * numbers


def _refusal(
    name: str, config: Training, trains: bool, ledger: Ledger, model: Head | None, device: torch.device
) -> TooLargeError:
    place = "" if device == CPU else f" on {device}"
    advice = _advice(config, ledger, model) if trains else "Free some memory, or use a larger machine"
    error = TooLargeError(
        f"{name} needs about {ledger.needed / 1e9:.3g} GB more memory{place} with these settings"
        f"{', if not more' if model is None else ''}, but {max(ledger.room, 0) / 1e9:.3g} GB are free. "
        f"{advice}. To try anyway, set {LIMIT} to a larger figure."
    )
    error.needed = ledger.needed
    return error


def _advice(config: Training, ledger: Ledger, model: Head | None) -> str:
    if ledger.parameters > ledger.kept + max(ledger.passing, ledger.step):
        return "Lower hidden, or replace one-hot inputs, as in --features TYPE:zeros"
    if ledger.advice:
        return ledger.advice
    if model is not None and ledger.step > 2 * model.encoder.step_bytes(model.step_nodes()):
        return "Lower batch_size or hidden"  # the head's share is the larger
    if not isinstance(config, SampledTraining):
        return "Lower hidden or layers, or take a model that has the setting fanout"
    if config.plan != "sampled":
        return "Train on sampled neighbours, with --set plan=sampled"
    if model is not None:
        nodes = model.step_nodes()
        if model.encoder.step_bytes(nodes[:1]) >= model.encoder.step_bytes(nodes):
            return "Lower hidden or heads, since predicting holds a whole layer's states"
    return "Lower batch_size, fanout or hidden"


def _free_bytes(device: torch.device) -> float:
    on_gpu = device.type == "cuda"
    held = torch.cuda.memory_allocated(device) if on_gpu else psutil.Process().memory_info().rss
    if stated := os.environ.get(LIMIT):
        try:
            return float(stated) * 1e9 - held
        except ValueError:
            raise HGBError(f"{LIMIT} must be a number of gigabytes, such as 16, not {stated!r}.") from None
    if on_gpu:  # the driver counts other processes, and also what torch has freed but keeps for reuse
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - held
    limits = [Path(each).read_text().strip() for each in CGROUP_LIMITS if Path(each).is_file()]
    return min([psutil.virtual_memory().available, *(int(each) - held for each in limits if each.isdigit())])
