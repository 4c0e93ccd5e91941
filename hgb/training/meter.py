"""The time and memory of one training, whatever else its process has done."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from math import inf
from pathlib import Path

import psutil
import torch
from numba.core.event import Event, Listener, install_listener

from hgb.core.problem import Problem
from hgb.training.memory import peak_memory_mb, release_free_memory

LIBRARIES_MB = 300  # about what a fresh worker holds before it gets its data
SAMPLE_SECONDS = 0.02
RUNNING: ContextVar["Meter | None"] = ContextVar("meter", default=None)
_LATEST = threading.local()


def clock() -> float:
    """Seconds, less those in which this thread waited for a core, so that other load adds no cost."""
    waited = 0
    with suppress(OSError):  # only Linux tells
        waited = int(Path("/proc/thread-self/schedstat").read_bytes().split()[1])
    # A wait between the two readings counts at first and not later, which would turn the clock back.
    _LATEST.seconds = max(time.perf_counter() - waited / 1e9, getattr(_LATEST, "seconds", -inf))
    return _LATEST.seconds


class Compiling(Listener):
    """The seconds of Numba's compiler by `clock`. Its own timer would count the waits for a core too."""

    seconds, _started, _depth = 0.0, 0.0, 0

    def on_start(self, event: Event) -> None:
        self._started = self._started if self._depth else clock()
        self._depth += 1

    def on_end(self, event: Event) -> None:
        self._depth -= 1
        self.seconds += 0 if self._depth else clock() - self._started


class Meter:
    """Memory is the process's peak meanwhile, less what it held beyond the libraries and the data.

    Pages mapped from files are left out, since a forked worker shows only those that it has touched itself.
    On a GPU, memory is instead the peak of torch's tensors there, less those that it held before.
    """

    def __init__(self, problem: Problem, device: torch.device) -> None:
        release_free_memory()  # or reusing it would look like needing none
        self._process, self._compiling = psutil.Process(), Compiling()
        self._peak, self._earlier_peak = self._resident()[0], peak_memory_mb() or 0
        self._others = max(self._peak - LIBRARIES_MB - _megabytes(problem), 0)
        self._gpu = device if device.type == "cuda" else None
        if self._gpu:
            torch.cuda.reset_peak_memory_stats(device)
            self._peak = self._others = torch.cuda.memory_allocated(device) / 1e6
        self._started, self._paused = clock(), False

    @property
    def seconds(self) -> float:
        """Without compiling, or whichever model came first after an install would pay for all kernels."""
        return max(clock() - self._started - self._compiling.seconds, 0.0)

    @property
    def peak_mb(self) -> float:
        self._sample()
        return round(self._peak - self._others, 1)

    def add(self, seconds: float, peak_mb: float) -> None:
        """Count work that was done earlier."""
        self._started -= seconds
        self._peak = max(self._peak, peak_mb + self._others)

    @contextmanager
    def running(self) -> Iterator[None]:
        def sample() -> None:
            while not self._gpu and not ended.wait(SAMPLE_SECONDS):
                self._sample()

        ended = threading.Event()
        (sampler := threading.Thread(target=sample, daemon=True)).start()
        outer = RUNNING.set(self)
        try:
            with install_listener("numba:compile", self._compiling):
                yield
        finally:
            RUNNING.reset(outer)
            ended.set()
            sampler.join()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._sample()
        started, self._paused = clock(), True
        try:
            yield
        finally:
            self._started += clock() - started
            self._earlier_peak, self._paused = peak_memory_mb() or 0, False

    def _sample(self) -> None:
        if self._gpu:
            self._peak = max(self._peak, torch.cuda.max_memory_allocated(self._gpu) / 1e6)
            return
        # The system's own peak misses nothing, but is this training's only once it has risen.
        highest, (own, mapped) = peak_memory_mb() or 0, self._resident()
        if not self._paused:
            self._peak = max(self._peak, own, highest - mapped if highest > self._earlier_peak else 0)

    def _resident(self) -> tuple[float, float]:
        """The process's own megabytes, and those mapped from files, which only Linux tells apart."""
        held = self._process.memory_info()
        mapped = getattr(held, "shared", 0)
        return (held.rss - mapped) / 1e6, mapped / 1e6


def _megabytes(problem: Problem) -> float:
    graph = problem.graph
    arrays = [*graph.edges.values(), *(each for each in graph.features.values() if each is not None)]
    return sum(each.nbytes if hasattr(each, "nbytes") else 2 * each.data.nbytes for each in arrays) / 1e6
