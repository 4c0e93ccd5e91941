"""Times as text, in the ids of examples and in what is shown."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

DAY = 86_400  # seconds


def spelled(times: ArrayLike, is_dated: bool) -> list[str]:
    """Return each time as ISO text in UTC, which is a date alone at midnight, or as the plain number."""
    moments, places = np.unique(np.asarray(times, np.float64) + 0.0, return_inverse=True)
    if is_dated:
        texts = np.datetime_as_string(np.round(moments * 1e6).astype("datetime64[us]")).tolist()
        texts = [each.removesuffix(".000000").removesuffix("T00:00:00") for each in texts]
    else:
        texts = [np.format_float_positional(each, trim="-") for each in moments]
    return [texts[at] for at in places.ravel().tolist()]


def example_ids(subjects: Iterable[str], times: ArrayLike, is_dated: bool) -> list[str]:
    """Return `<subject>@<time>` for each example. A subject's id may hold an @ too."""
    return [f"{subject}@{time}" for subject, time in zip(subjects, spelled(times, is_dated), strict=True)]
