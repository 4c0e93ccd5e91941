"""Running a numba kernel on tensors."""

from collections.abc import Callable
from typing import Any

import numba
import torch
from torch import Tensor


def launch(kernel: Callable[..., None], *arguments: Any) -> None:
    """Run a kernel on the tensors' own memory, with as many threads as torch uses."""
    threads, numba_threads = torch.get_num_threads(), numba.get_num_threads()
    wanted = min(threads, numba.config.NUMBA_NUM_THREADS)
    if wanted != numba_threads:
        numba.set_num_threads(wanted)
    try:
        kernel(*(x.detach().contiguous().numpy() if isinstance(x, Tensor) else x for x in arguments))
    finally:
        if wanted != numba_threads:
            numba.set_num_threads(numba_threads)
        if torch.get_num_threads() != threads:  # numba resets a shared OpenMP runtime on starting
            torch.set_num_threads(threads)
