"""When a graph's rows came to be, and the times at which its examples are asked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ALWAYS = -np.inf  # the time of what is known from the start


@dataclass(frozen=True, eq=False)
class Timeline:
    """The times of a graph whose labels are split by time.

    Each example asks about one subject as of one time, and may read only the rows at or before that time.
    The examples are the nodes of a type of their own, which is the graph's last, and has no edges.

    Args:
        nodes: For the types that have times, when each node came to be.
        edges: For the relations that have times, when each edge did, in the order of `graph.edges`. A pair
            of nodes may have an edge at each of many times.
        subject: The node type that the examples ask about.
        example: The examples' own node type, which is the task's target.
        subjects: Each example's subject, by id within its type.
        times: Each example's time.
        known: From when each example's label may be an input. It is later than the example's time.
        unit: The shortest age that models tell apart, such as a day.
        is_dated: Whether times are seconds since 1970 in UTC, and not plain numbers.
        until: The time after which rows were left out. A later example has this one in `times`.
        uncut: Each example's time before that, if it may differ. Read it as `stated`.

    Shapes:
        Times are float64, and `subjects` is int64.
    """

    nodes: Mapping[str, Array]
    edges: Mapping[Any, Array]
    subject: str
    example: str
    subjects: Array
    times: Array
    known: Array
    unit: float
    is_dated: bool
    until: float = np.inf
    uncut: Array | None = None

    @property
    def stated(self) -> Array:
        """Each example's time as its label states it. With the subject, it names the example."""
        return self.times if self.uncut is None else self.uncut


class Events:
    """Rows that each have an owner and a time, sorted so that an owner's past is one run.

    Attributes:
        order: The rows by owner, then by time, and then by `ties`.
        times: Their times, in that order.
    """

    def __init__(self, owners: Array, times: Array, ties: Array) -> None:
        self.order = np.lexsort((ties, times, owners))
        self.times, self._moments = times[self.order], np.unique(times)
        self._keys = self._key(owners[self.order], self.times)

    def before(self, owners: Array, times: Array) -> tuple[Array, Array]:
        """Where in `order` each owner's rows at or before its time begin, and where they end."""
        firsts = np.searchsorted(self._keys, owners.astype(np.int64) * (len(self._moments) + 1))
        return firsts, np.searchsorted(self._keys, self._key(owners, times), side="right")

    def _key(self, owners: Array, times: Array) -> Array:
        # Ranks stand for the times, so that one integer holds both.
        ranks = np.searchsorted(self._moments, times, side="right")
        return owners.astype(np.int64) * (len(self._moments) + 1) + ranks


def recency(ages: Array) -> Array:
    """`[ages, 8]`: each fades from 1 to 0 with an age in units, over 1, 4, 16 and so on of them."""
    return np.exp(-ages.astype(np.float32)[:, None] * FADING)


FADING = np.float32(4) ** -np.arange(8, dtype=np.float32)
