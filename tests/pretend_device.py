"""A pretend GPU: its tensors hold CPU numbers, refuse to mix with the host's, and count copies and waits.

    with PretendDevice() as device:
        fit(spec, problem, config, seed, device.hardware)

It goes by the name of torch's meta device, the only other one that a build without CUDA can differentiate on.
"""

import traceback
import weakref
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

import hgb
from hgb.training.fit import Hardware

DEVICE, HOST = torch.device("meta"), torch.device("cpu")
PACKAGE = str(Path(hgb.__file__).parent)
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
# On CUDA these bring a value or their result's size to the host, or read an error code there.
WAITING = {
    *("_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "bincount", "histc"),
    *("_unique", "_unique2", "unique_dim", "unique_consecutive", "_to_sparse", "_coalesce"),
    *("masked_scatter_backward", "_linalg_check_errors", "_linalg_svd", "_linalg_eigh"),
}


class MisplacedError(RuntimeError):
    """What CUDA would refuse."""


class OnDevice(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    is_meta = False  # it has values

    def __new__(cls, numbers):
        layout = {"strides": numbers.stride(), "storage_offset": numbers.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, numbers.shape, dtype=numbers.dtype, device=DEVICE, **layout)
        tensor.numbers = numbers
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise MisplacedError(f"{function} got a tensor of a pretend device that is no longer in use")

    def __repr__(self):
        return f"OnDevice({self.numbers})"

    def numpy(self):
        raise MisplacedError("A device's tensor cannot become a NumPy array. Call `cpu` first.")

    def tolist(self):
        return self.cpu().tolist()

    # For the meta device, torch would drop the numbers of Python's and NumPy's values.
    def new_tensor(self, data, dtype=None):
        return torch.tensor(data, dtype=dtype or self.dtype, device=DEVICE)

    def __getitem__(self, index):
        return super().__getitem__(_as_tensors(index))

    def __setitem__(self, index, value):
        value = value if isinstance(value, Tensor) else torch.tensor(value, dtype=self.dtype)
        super().__setitem__(_as_tensors(index), value)


class PretendDevice(TorchDispatchMode):
    """Inside it, `DEVICE` behaves as a GPU does.

    Attributes:
        copies: For each copy from the host, the operation and the line of hgb that made it.
        waits: Likewise, for each time that the host would wait for the device.
        held: The bytes of its live tensors.
        peak: The most that they have been.
    """

    hardware = Hardware(DEVICE, "torch")

    def __init__(self):
        super().__init__()
        self.copies, self.waits, self.held, self.peak = [], [], 0, 0
        self._storages, self._stack = weakref.WeakSet(), ExitStack()

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # nothing is compiled, and switching the compiler off for each operation takes time

    def __enter__(self):
        for name in ("tensor", "as_tensor"):
            self._stack.enter_context(patch.object(torch, name, partial(_by_the_host, getattr(torch, name))))
        fused = "torch.optim.optimizer._get_fused_kernels_supported_devices"
        self._stack.enter_context(patch(fused, lambda: [HOST.type, DEVICE.type]))
        self._stack.enter_context(patch.object(nn.Module, "_apply", _keeping_parameters(nn.Module._apply)))
        return super().__enter__()

    def __exit__(self, *error):
        self._stack.close()
        return super().__exit__(*error)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs, given = kwargs or {}, []
        inner, options = _unwrapped(args, given), {key: _unwrapped(x, given) for key, x in kwargs.items()}
        target, name = kwargs.get("device"), function._opname
        if target != DEVICE and not any(isinstance(each, OnDevice) for each in given):
            return function(*args, **kwargs)
        if name == "_to_copy":
            self._note_copy(args[0].device, target or DEVICE, kwargs.get("non_blocking"))
        elif name == "copy_":
            self._note_copy(args[1].device, args[0].device, args[2:] and args[2])
        elif name in INDEXING:
            self._note_indexing(name, *args)
        elif not name.startswith("new_") and not name.endswith("_like"):  # these read only a shape
            _require_device(name, given)
            if name in WAITING or (name == "repeat_interleave" and kwargs.get("output_size") is None):
                self.waits.append(_place(name))
        result = function(*inner, **options | ({"device": HOST} if target else {}))
        if torch.Tag.inplace_view in function.tags:
            return return_and_correct_aliasing(function, args, kwargs, args[0])
        if result is not None and function._schema.is_mutable and function._schema.returns[0].alias_info:
            return kwargs.get("out", args[0])
        return result if target == HOST else self._wrapped(result)

    def _note_copy(self, source, target, non_blocking):
        if source == HOST and target == DEVICE:
            self.copies.append(_place("copy"))
        if source != target and not non_blocking:
            self.waits.append(_place("blocking copy"))

    def _note_indexing(self, name, x, indices, values=None, accumulate=False, *_):
        """CUDA takes the host's indices and copies them. A mask is turned into indices by `nonzero`."""
        if x.device != DEVICE:
            raise MisplacedError(f"{name} got a host's tensor, with indices or values on the device")
        indices = [each for each in indices if each is not None]
        masks = [each for each in indices if each.dtype == torch.bool and each.device == DEVICE]
        if values is not None and values.device == HOST:
            _require_device(name, [x, values])
            if len(masks) == len(indices) == 1 and not accumulate:
                return  # it runs as masked_fill
            self._note_copy(HOST, DEVICE, False)
        for each in indices:
            self._note_copy(each.device, DEVICE, False)
        self.waits.extend(_place("mask") for _ in masks)

    def _wrapped(self, value):
        if isinstance(value, list | tuple):
            return type(value)(map(self._wrapped, value))
        if not isinstance(value, Tensor):
            return value
        if (storage := value.untyped_storage()) not in self._storages:
            self._storages.add(storage)
            self._hold(storage.nbytes())
            weakref.finalize(storage, self._hold, -storage.nbytes())
        return OnDevice(value)

    def _hold(self, size):
        self.held += size
        self.peak = max(self.peak, self.held)


def _unwrapped(value, tensors):
    if isinstance(value, list | tuple):
        return [_unwrapped(each, tensors) for each in value]
    if isinstance(value, Tensor):
        tensors.append(value)
    return value.numbers if isinstance(value, OnDevice) else value


def _require_device(name, tensors):
    """As on CUDA, a single number may come from the host, unless it is what the operation changes."""
    for at, each in enumerate(tensors):
        if not isinstance(each, OnDevice) and (each.ndim or (at == 0 and name.endswith("_"))):
            raise MisplacedError(f"{name} got tensors of the device, and {each.shape} on {each.device}")


def _keeping_parameters(apply):
    """A module that moves to a GPU keeps its `Parameter` objects, and so its tied weights."""

    def swapping(*args, **kwargs):
        with patch.object(torch.__future__, "_swap_module_params_on_conversion", True):
            return apply(*args, **kwargs)

    return swapping


def _by_the_host(make, data, *args, device=None, **options):
    if device is None or torch.device(device) != DEVICE:
        return make(data, *args, device=device, **options)
    return make(data, *args, **options).to(DEVICE)


def _as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(_as_tensors, index))
    return torch.as_tensor(index) if isinstance(index, list | np.ndarray) else index


def _place(what):
    frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
    inside = (f"{file[len(PACKAGE) + 1 :]}:{line}" for file, line in frames if file.startswith(PACKAGE))
    return f"{what} at {' < '.join(islice(inside, 3))}"
