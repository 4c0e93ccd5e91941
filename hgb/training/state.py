"""What has changed in a web of objects, as JSON and tensors, and how to change another like it.

A model's state is more than its `state_dict`: random streams, counters and sampled neighbours count too.
Storing only the changes spares the graph, and never has to create an object, so it needs no pickle.
"""

import random
import sys
import weakref
import zlib
from collections import deque
from collections.abc import Iterator
from enum import Enum
from functools import cached_property, partial
from io import IOBase
from logging import Logger
from pathlib import PurePath
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from numba.core.dispatcher import Dispatcher
from torch import Tensor
from torch.nn import Parameter

from hgb.core.graph import Graph
from hgb.core.problem import Problem
from hgb.core.process import is_library
from hgb.training.tensor_files import raw_bytes

MOST_OBJECTS = 200_000
SCALARS = (type(None), bool, int, float, str)
VALUES = (np.generic, bytes, complex, range, frozenset, Enum, PurePath, torch.dtype, torch.device)
CONSTANT = (Problem, Graph, ModuleType, Logger, IOBase, Dispatcher)
SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set}


class UnstorableError(Exception):
    """Some state cannot be read, or cannot be written as plain data."""


class Snapshot(NamedTuple):
    """Enough of a value to tell later whether it has changed."""

    kind: str
    mark: Any = None
    parts: dict[str, "Snapshot"] = {}
    array: weakref.ref | None = None


def snapshot(value: Any, path: str = "", seen: dict[int, tuple[str, Any]] | None = None) -> Snapshot:
    """A part that several objects share is described where it is first met."""
    seen, kind = {} if seen is None else seen, type(value).__name__
    if isinstance(value, (*SCALARS, *VALUES)):
        return Snapshot(kind, repr(value))
    if isinstance(value, CONSTANT) or (isinstance(value, type) and not any(map(_is_users, value.__mro__))):
        return Snapshot(kind)
    if id(value) in seen:
        return Snapshot("shared", seen[id(value)][0])
    if not isinstance(value, tuple):
        seen[id(value)] = path, value  # which keeps its id from being given to another
    if len(seen) > MOST_OBJECTS:
        raise UnstorableError(f"it holds over {MOST_OBJECTS:,} objects")
    if isinstance(value, Iterator):
        raise UnstorableError(f"it holds an iterator ({kind})")
    if _stream(value):
        return Snapshot(kind, object())  # so it is always stored
    if isinstance(value, list | tuple | deque | set) and all(isinstance(each, SCALARS) for each in value):
        return Snapshot(kind, str(zlib.crc32(repr(value).encode(errors="replace"))))
    parts = {name: snapshot(part, f"{path}.{name}", seen) for name, part in _parts(value).items()}
    if isinstance(value, Tensor | np.ndarray):
        return Snapshot(kind, (tuple(value.shape), str(value.dtype), _crc(value)), parts, weakref.ref(value))
    if isinstance(value, dict | set):
        return Snapshot(kind, list(map(_key_mark, value)), parts)
    if isinstance(value, list | tuple | deque):
        return Snapshot(kind, len(value), parts)
    return Snapshot(kind, value.__qualname__ if isinstance(value, FunctionType | type) else None, parts)


def changes(value: Any, before: Snapshot, now: Snapshot, tensors: dict[str, Tensor]) -> dict[str, Any]:
    """How to make what `before` describes into `value`, which `now` describes. It adds to `tensors`."""
    found: dict[str, Any] = {}
    if (before.kind, before.mark) != (now.kind, now.mark) and not _only_filled(before, now):
        if before.kind == now.kind and _stream(value):
            return {"stream": _plain(_stream(value)[0](), tensors)}
        if before.kind == now.kind and isinstance(value, dict | list | deque | set):
            return {"refill": _plain(dict(value) if isinstance(value, dict) else list(value), tensors)}
        return {"set": _plain(value, tensors)}
    if before.mark != now.mark:
        found["fill"] = _plain(value.detach() if isinstance(value, Tensor) else value, tensors)
    parts = _parts(value) if now.parts else {}
    for name, part in now.parts.items():
        if name not in before.parts and isinstance(getattr(type(value), name, None), cached_property):
            continue  # it is computed again when it is needed
        if change := changes(parts[name], before.parts.get(name, Snapshot("absent")), part, tensors):
            found.setdefault("parts", {})[name] = change
    if gone := [name for name in before.parts if name not in now.parts]:
        found["gone"] = gone
    return found


def apply(value: Any, change: dict[str, Any], tensors: dict[str, Tensor]) -> Any:
    """The changed value. It is the same object if that can change, since others may share it."""
    if "set" in change:
        return _from_plain(change["set"], tensors)
    if "refill" in change:
        value.clear()
        (value.extend if isinstance(value, list | deque) else value.update)(
            _from_plain(change["refill"], tensors)
        )
    if "stream" in change:
        _stream(value)[1](_from_plain(change["stream"], tensors))
    if "fill" in change:
        with torch.no_grad():
            value[...] = _from_plain(change["fill"], tensors)
    for name in change.get("gone", ()):
        del vars(value)[name]
    parts = _parts(value) if "parts" in change else {}
    for name, each in change.get("parts", {}).items():
        if (new := apply(parts.get(name), each, tensors)) is not parts.get(name, ...):
            value = _with_part(value, name, new)
    return value


def _only_filled(before: Snapshot, now: Snapshot) -> bool:
    """Whether it is the same array, written to in place. Its views must then see the change too."""
    same = before.array is not None and now.array is not None and before.array() is now.array()
    return same and before.mark[:2] == now.mark[:2]


def _parts(value: Any) -> dict[str, Any]:
    """By name, or by position after a `#`. Keys that are objects or addresses differ between processes."""
    items: Any = ()
    if isinstance(value, Tensor):
        return (
            {"requires_grad": value.requires_grad, "grad": value.grad} if isinstance(value, Parameter) else {}
        )
    if isinstance(value, FunctionType):
        cells = {f"#{at}": cell for at, cell in enumerate(value.__closure__ or ())}
        used = value.__code__.co_names if _is_users(value) else ()
        return cells | {name: value.__globals__[name] for name in used if name in value.__globals__}
    if isinstance(value, type):
        own = vars(value) if _is_users(value) else {}
        members = {name: each for name, each in own.items() if not name.startswith(("__", "_abc"))}
        return members | {"#0": value.__bases__}
    if isinstance(value, CellType):
        return {"cell_contents": value.cell_contents} if value != CellType() else {}
    if isinstance(value, dict | list | tuple | deque):
        items = value.values() if isinstance(value, dict) else value
    elif isinstance(value, MethodType):
        items = value.__self__, value.__func__
    elif isinstance(value, partial):
        items = value.func, value.args, value.keywords
    elif hasattr(value, "__dict__"):
        items = (type(value),)
    slots = [name for name in getattr(type(value), "__slots__", ()) if not name.startswith("__")]
    named = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    attributes = {} if isinstance(value, MethodType) else getattr(value, "__dict__", {})
    return {f"#{at}": item for at, item in enumerate(items)} | named | attributes


def _with_part(value: Any, name: str, new: Any) -> Any:
    if isinstance(value, tuple) and name.startswith("#"):
        items = [new if f"#{at}" == name else each for at, each in enumerate(value)]
        return getattr(type(value), "_make", tuple)(items)
    if name.startswith("#"):
        value[list(value)[int(name[1:])] if isinstance(value, dict) else int(name[1:])] = new
    elif isinstance(value, FunctionType):
        value.__globals__[name] = new
    elif isinstance(value, type | Tensor | CellType):
        setattr(value, name, new)
    else:
        object.__setattr__(value, name, new)  # also of a frozen one
    return value


def _plain(value: Any, tensors: dict[str, Tensor]) -> Any:
    kind = type(value)
    if kind in SCALARS:
        return value
    if kind in SEQUENCES.values():
        return [kind.__name__, [_plain(each, tensors) for each in value]]
    if kind is dict:
        return ["dict", [[_plain(key, tensors), _plain(each, tensors)] for key, each in value.items()]]
    name = str(len(tensors))
    if kind is Tensor and value.layout == torch.strided and not (value.is_leaf and value.requires_grad):
        tensors[name] = value
        return ["tensor", name, str(value.device)]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufc":
        tensors[name] = torch.from_numpy(np.array(value))
        return ["array" if kind is np.ndarray else "number", name]
    raise UnstorableError(f"an object of its ({kind.__name__}) is replaced during training")


def _from_plain(plain: Any, tensors: dict[str, Tensor]) -> Any:
    if not isinstance(plain, list):
        return plain
    kind, content, *device = plain
    if kind in SEQUENCES:
        return SEQUENCES[kind](_from_plain(each, tensors) for each in content)
    if kind == "dict":
        return {_from_plain(key, tensors): _from_plain(each, tensors) for key, each in content}
    if kind == "tensor":
        return tensors[content].to(device[0], copy=True)
    return tensors[content].numpy().copy()[... if kind == "array" else ()]


def _stream(value: Any) -> Any:
    """For a random stream, the functions that get and set its state."""
    if isinstance(value, torch.Generator | np.random.RandomState):
        return value.get_state, value.set_state
    if isinstance(value, np.random.Generator):
        return lambda: value.bit_generator.state, partial(setattr, value.bit_generator, "state")
    return (value.getstate, value.setstate) if type(value) is random.Random else None


def _crc(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return (
            zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data) if _numeric(array) else 0
        )
    if array.layout == torch.strided:
        return zlib.crc32(raw_bytes(array))
    return _crc(array._values() if array.is_sparse else array.values())


def _numeric(array: np.ndarray) -> bool:
    return array.size > 0 and not array.dtype.hasobject


def _key_mark(key: Any) -> str:
    return repr(key) if isinstance(key, (*SCALARS, tuple)) else type(key).__name__


def _is_users(code: FunctionType | type) -> bool:
    if isinstance(code, type):
        return any(isinstance(each, FunctionType) and _is_users(each) for each in vars(code).values())
    package = str(code.__globals__.get("__name__")).partition(".")[0]
    is_known = package == "hgb" or package in sys.stdlib_module_names
    return not is_known and not is_library(code.__code__.co_filename)
