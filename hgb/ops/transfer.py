"""Moving numbers between the host and a device, with few copies and few waits."""

import weakref
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgb.core.graph import Array

# An array's views may keep this many times its size on a device. Prefixes, one for each layer, then fit, and
# ever new slices do not pile up.
MOST_COPIES = 16


class _Upload(NamedTuple):
    content: bytes
    tensor: Tensor
    version: int  # torch counts a tensor's changes in place


# By the id of the array that owns the memory, and then by the view of it and by what it was made into.
_uploads: dict[int, dict[tuple[Any, ...], _Upload]] = {}


def to_device(array: Array, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Return an array as a tensor on a device, without waiting for the device.

    On a GPU the tensor is kept for as long as the array lives. The same array, or the same view of it, is
    uploaded again only if its numbers have changed. So keep in the plan the arrays that every step reads.

    Args:
        array: The numbers, such as indices, targets or a mask.
        device: Where to put them.
        dtype: The tensor's type. The default is the array's.

    Returns:
        A tensor of the array's shape. Other calls may return it too, so do not change it in place.
    """
    if device.type == "cpu":
        return torch.from_numpy(np.array(array, order="C")).to(dtype)  # quicker than `torch.tensor`
    owner = array = np.asarray(array)
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if id(owner) not in _uploads:
        weakref.finalize(owner, _uploads.pop, id(owner))
    views, content = _uploads.setdefault(id(owner), {}), array.tobytes()
    key = array.ctypes.data, array.shape, array.strides, array.dtype, device, dtype
    kept = views.get(key)
    if kept is None or kept.content != content or kept.version != kept.tensor._version:
        if sum(len(each.content) for each in views.values()) > MOST_COPIES * owner.nbytes:
            views.clear()
        with torch.inference_mode(False):  # or a later training step could not use it
            tensor = torch.tensor(array, dtype=dtype).to(device, non_blocking=True)
        kept = views[key] = _Upload(content, tensor, tensor._version)
    return kept.tensor


def to_host(*tensors: Tensor) -> list[Tensor]:
    """Bring floating-point tensors of one device to the host, all in one wait."""
    if all(each.device.type == "cpu" for each in tensors):
        return [each.detach() for each in tensors]
    flat = [each.detach().flatten() for each in tensors]
    joined = (torch.cat(flat) if len(flat) > 1 else flat[0]).cpu()  # `cat` takes the widest of the types
    parts = zip(joined.split([each.numel() for each in tensors]), tensors, strict=True)
    return [part.view(each.shape).to(each.dtype) for part, each in parts]
