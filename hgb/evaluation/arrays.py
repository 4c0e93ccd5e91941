"""What callers pass as arrays."""

import numpy as np
from numpy.typing import ArrayLike

from hgb.core.errors import HGBError
from hgb.core.graph import Array


def as_array(values: ArrayLike, what: str) -> Array:
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise HGBError(f"The {what} do not form an array ({error}). Pass a NumPy array.") from None


def as_scores(values: ArrayLike, shape: tuple[int, ...], fix: str) -> Array:
    """A finite floating-point copy, in no less precision than it came in."""
    scores = as_array(values, "scores")
    if scores.shape != shape:
        raise HGBError(f"The scores have shape {scores.shape}, not {shape}. {fix}")
    if not np.can_cast(scores.dtype, np.float64):
        raise HGBError(f"The scores are {scores.dtype}, not real numbers of at most 64 bits. {fix}")
    if not np.isfinite(scores).all():
        place = np.argwhere(~np.isfinite(scores))[0]
        raise HGBError(f"The score {scores[tuple(place)]} in row {place[0]} is not finite. {fix}")
    return scores.astype(np.result_type(scores.dtype, np.float32))
