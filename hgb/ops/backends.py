"""Choosing the module that carries out the ops."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from types import ModuleType

import torch

from hgb.core.errors import HGBError
from hgb.core.names import require_name

BACKENDS = ("fused", "torch", "dgl")

_chosen: ContextVar[str | None] = ContextVar("backend", default=None)


def choose_backend(name: str | None, device: torch.device) -> str:
    """The named back end, or the device's default, once it is known to work."""
    name = require_name("back end", name or _default(device), BACKENDS)
    if name == "fused" and device.type != "cpu":
        raise HGBError(f"The fused back end runs on CPU only. Use --backend torch on {device}.")
    _load(name)
    return name


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    token = _chosen.set(name)
    try:
        yield
    finally:
        _chosen.reset(token)


def backend_for(x: torch.Tensor) -> ModuleType:
    # The memory check's sketch of a model has shapes, but no values for a kernel to read.
    return _load("torch" if x.is_meta else _chosen.get() or _default(x.device))


def is_fused() -> bool:
    """Whether the fused back end is in use. The others keep more for the backward pass."""
    return (_chosen.get() or "fused") == "fused"


def attends_at_once(heads: int) -> bool:
    """Whether `ops.attend` stores nothing for each edge, on the back end in use."""
    return is_fused() and heads == _load("fused").lanes.COUNT


def _default(device: torch.device) -> str:
    return "fused" if device.type == "cpu" else "torch"


@cache
def _load(name: str) -> ModuleType:
    return import_module(f"hgb.ops.{name}_backend")
