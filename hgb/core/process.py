"""What hgb may change in a process: anything in its own, and nothing for good in a caller's."""

import gc
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from types import ModuleType

OWNED = Event()  # set in the command and in workers

# Without these, DGL announces a guess on stdout, and scikit-learn's OpenMP can abort beside torch's.
_DURING_A_CALL = {"DGLBACKEND": "pytorch", "KMP_DUPLICATE_LIB_OK": "True"}
# The standard library's folder, and that of the packages, which `pip install --target` can put anywhere.
_LIBRARIES = tuple(f"{Path(str(find_spec(each).origin)).parents[1]}{os.sep}" for each in ("json", "numpy"))  # type: ignore[union-attr]
_installed: dict[str, object] = {}  # thousands, which every call would otherwise look at twice


def own_process() -> None:
    """Allow the settings that make training faster, but cannot be taken back."""
    OWNED.set()
    # oneDNN and torch each keep what they set up for 1024 shapes, and every sampled step brings new ones.
    # Those small, lasting allocations split the heap's free blocks, which multiplies a run's memory.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "32")


@contextmanager
def importing() -> Iterator[None]:
    """Collect no garbage meanwhile. Imports make a million objects, which all stay."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def restoring_process() -> Iterator[None]:
    """Put back the environment, the import path and the user's modules. Imported libraries stay."""
    environment, path, modules = dict(os.environ), list(sys.path), user_modules()
    os.environ.update(_DURING_A_CALL | environment)
    try:
        yield
    finally:
        forget_modules({name for name, module in user_modules().items() if module is not modules.get(name)})
        sys.modules.update(modules)
        sys.path[:] = path
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


def is_library(file: str) -> bool:
    if "site-packages" in file or "dist-packages" in file or file.startswith(_LIBRARIES):
        return True
    path = Path(file)
    return path.is_absolute() and any(each.name in _pip_put_in(each.parent) for each in (path, *path.parents))


@cache
def _pip_put_in(folder: Path) -> set[str]:
    """What `pip install --target` has put there. A project under development has no RECORD."""
    records = (each.read_text("RECORD") or "" for each in distributions(path=[str(folder)]))
    return {re.split("[/,]", line)[0] for record in records for line in record.splitlines()}


def user_modules() -> dict[str, ModuleType]:
    """The imported modules that are neither installed nor hgb's."""
    fresh = {
        name: module for name, module in sys.modules.copy().items() if _installed.get(name) is not module
    }
    _installed.update((name, module) for name, module in fresh.items() if _is_installed(module))
    return {name: module for name, module in fresh.items() if is_user_module(module)}


def _is_installed(module: object) -> bool:
    members = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
    return members.get("__name__", "").startswith("hgb.") or is_library(members.get("__file__") or "")


def is_user_module(module: object) -> bool:
    if not issubclass(type(module), ModuleType):
        return False
    members = object.__getattribute__(module, "__dict__")  # without waking a lazy module
    if members.get("__name__", "").partition(".")[0] in ("hgb", "torch"):  # which may run from a clone
        return False
    if file := members.get("__file__"):
        return file.endswith(".py") and not is_library(file)
    return {is_library(each) for each in members.get("__path__", ())} == {False}  # a folder without __init__


def forget_modules(packages: set[str]) -> None:
    """Have the next import of these top-level names read their files, unless they are libraries."""
    for name in user_modules() if packages else ():
        if name.partition(".")[0] in packages - {"__main__"}:
            del sys.modules[name]
