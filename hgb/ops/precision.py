"""The precision of the dense products."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from llvmlite import binding
from torch import Tensor

_chosen: ContextVar[str] = ContextVar("precision", default="float32")
# In a smaller or narrower product, converting the factors costs more than it gains.
_LEAST_MULTIPLICATIONS, _LEAST_WIDTH = 2**25, 32


@contextmanager
def use_precision(name: str) -> Iterator[None]:
    token = _chosen.set(name)
    try:
        yield
    finally:
        _chosen.reset(token)


@cache
def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        with torch.cuda.device(device):  # torch asks the current one
            return torch.cuda.is_bf16_supported(including_emulation=False)
    features = binding.get_host_cpu_features()
    return any(features.get(name) for name in ("avx512bf16", "amx-bf16", "bf16"))


def product(multiply: Callable[[Tensor, Tensor], Tensor], x: Tensor, weight: Tensor) -> Tensor:
    is_large = len(x) * weight.numel() >= _LEAST_MULTIPLICATIONS and min(weight.shape[-2:]) >= _LEAST_WIDTH
    if _chosen.get() != "bf16" or not is_large:
        return multiply(x, weight)
    # Without the instructions, torch's bfloat16 product is dozens of times slower than float32's. Both sum in
    # float32, so rounding the factors and the result gives the same numbers.
    carrier = torch.bfloat16 if has_bf16(x.device) else x.dtype
    return multiply(x.bfloat16().to(carrier), weight.bfloat16().to(carrier)).bfloat16().to(x.dtype)
