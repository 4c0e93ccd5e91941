"""Refusing a feature that holds a date from the future of an example that reads it."""

import numpy as np

from hgb.core.graph import Array
from hgb.datasets.importing.features.values import DATE_FIX
from hgb.datasets.importing.network import Network
from hgb.datasets.importing.spellings import blanked
from hgb.datasets.importing.times import on_one_clock
from hgb.tables.dates import read_dates
from hgb.tables.header import column_key

LATER = (
    "{{cell}} is later than its row, and than a prediction that reads the row, so models could see the "
    "future. Remove the column from dates, or make it the time of a relation of its own. If its dates are "
    "fixed beforehand, as a due date is, add `known_ahead: [{name}]` under nodes.{node_type}."
)


def refuse_later_dates(network: Network, times: Array, subjects: tuple[str, Array] | None = None) -> None:
    """`times` are those of the predictions, and `subjects` the type and the nodes that they are about."""
    moments = np.append(np.unique(times), np.inf)
    for node_type, spec in network.specs.items() if network.is_dated else ():
        settled = set(map(column_key, [*spec.known_ahead, *(spec.time.columns if spec.time else ())]))
        if not (names := [name for name in spec.dates if column_key(name) not in settled]):
            continue
        since = np.fmin(_read_since(network, node_type, times, subjects), np.inf)  # NaN is never read
        first = moments[np.searchsorted(moments, since)]
        zone = (spec.time and spec.time.zone) or network.clock.split.zone
        for name in names:
            column = blanked(network.rows[node_type][name])
            dates = on_one_clock(
                column, read_dates(column, spec.setting("time_format", name), DATE_FIX), zone
            )
            column.refuse(dates > first, LATER.format(name=name, node_type=node_type))


def _read_since(network: Network, node_type: str, times: Array, subjects: tuple[str, Array] | None) -> Array:
    """Each row's time. Without one, that of its first timed edge, or example of itself or a neighbour."""
    if node_type in network.node_times:
        return network.node_times[node_type]
    asked = {
        name: np.full(len(ids), np.inf if subjects else times.min()) for name, ids in network.ids.items()
    }
    if subjects:
        np.minimum.at(asked[subjects[0]], subjects[1], times)
    since = asked[node_type].copy()
    for relation, edges in network.edges.items():
        for end in (each for each in (0, 1) if relation[2 * each] == node_type):
            counts, others = network.counts_from(relation), asked[relation[2 - 2 * end]][edges[1 - end]]
            np.fmin.at(since, edges[end], np.where(np.isneginf(counts), others, counts))
    return since
