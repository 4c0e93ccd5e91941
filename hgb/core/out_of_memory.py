"""Turning a failed allocation into advice."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from hgb.core.errors import HGBError

ADVICE = (
    "Lower hidden, layers or batch_size, use --set plan=sampled if the model has it, "
    "or free some memory by running less at once."
)
# For the host's memory, torch and its libraries raise a RuntimeError that only its text tells apart.
_SIGNS = ("DefaultCPUAllocator", "std::bad_alloc")
# On a GPU, torch's allocator has an error of its own, but the driver, cuBLAS and cuDNN report theirs as text.
_GPU_SIGNS = ("OutOfMemoryError", "CUDA error: out of memory", "_STATUS_ALLOC_FAILED")


class OutOfMemory(HGBError):
    """An allocation has failed, or would."""


def as_out_of_memory(error: BaseException) -> OutOfMemory | None:
    """The error with advice, if it is a failed allocation of Python, NumPy, numba, torch or the system."""
    if isinstance(error, HGBError):
        return error if isinstance(error, OutOfMemory) else None
    summary = traceback.format_exception_only(error)[0].strip().splitlines()[0]
    is_the_systems = isinstance(error, OSError) and error.errno == errno.ENOMEM
    # numba reports a failure inside a parallel loop as the cause of a SystemError.
    is_pythons = any(isinstance(each, MemoryError) for each in (error, error.__cause__))
    if is_pythons or is_the_systems or any(sign in summary for sign in _SIGNS + _GPU_SIGNS):
        cause = ". ".join(summary.split(". ")[:3])  # torch goes on about its allocator's settings
        return OutOfMemory(f"The memory ran out ({cause.removesuffix('.')}). {ADVICE}")
    return None


@contextmanager
def advising_on_memory() -> Iterator[None]:
    """Raise `OutOfMemory` in place of a failed allocation."""
    try:
        yield
    except HGBError:
        raise
    except Exception as error:
        if advised := as_out_of_memory(error):
            traceback.clear_frames(error.__traceback__)  # or a notebook would keep the run's tensors
            raise advised from error
        raise
