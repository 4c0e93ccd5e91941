"""Refusing to host a set whose download would show what came after its test examples."""

import logging

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.moments import spelled
from hgb.datasets import Dataset

log = logging.getLogger(__name__)


def refuse_later_rows(data: Dataset) -> None:
    """Only hgb's own models keep to an example's past. An entrant's need not, and labels follow from rows."""
    if (timeline := data.graph.timeline) is None:
        return
    first = timeline.stated[data.queries].min()
    rows = [*timeline.nodes.items(), *timeline.edges.items()]
    # After `until` there are only the subjects of later examples, without features or edges.
    later = {str(name): int(np.sum((first < times) & (times <= timeline.until))) for name, times in rows}
    if found := ", ".join(f"{count:,} of {name}" for name, count in later.items() if count):
        (time,) = spelled(np.array([first]), timeline.is_dated)
        raise HGBError(
            f"The download of {data.name} would show entrants the future: it has rows after its first test "
            f"example at {time} ({found}). Import it again with `until: {time}` under split."
        )
    if len(np.unique(timeline.subjects[data.queries])) < len(data.queries):
        log.warning(
            "The download of %s lists several test examples of one %s. If it has one only while it is "
            "active, the later ones hint at the earlier labels. Test examples of one time avoid that.",
            data.name,
            timeline.subject,
        )
