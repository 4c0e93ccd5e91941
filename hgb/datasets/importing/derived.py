"""Labels derived from what happened to each entity in the window after a time."""

from dataclasses import replace

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Relation
from hgb.core.moments import DAY
from hgb.core.timeline import Events
from hgb.datasets.content import TEST, TRAIN, VALID, Content
from hgb.datasets.importing.derived_conditions import meeting
from hgb.datasets.importing.derived_keys import Derive
from hgb.datasets.importing.derived_windows import Periods, covered, summaries
from hgb.datasets.importing.description import Description, find_relations
from hgb.datasets.importing.network import Network, read_network
from hgb.datasets.importing.spellings import blanked
from hgb.datasets.importing.timed_target import TimedLabels, timed_set
from hgb.datasets.importing.times import Clock
from hgb.datasets.revision import FeatureSource
from hgb.tables.column import Column
from hgb.tables.numbers import read_numbers
from hgb.tasks import NodeClassification

PARTS = {TRAIN: "training", VALID: "validation", TEST: "test"}


def derived_set(
    description: Description, derive: Derive
) -> tuple[Content, dict[str, list[str]], dict[str, FeatureSource]]:
    """Return the content, each type's ids, and how the features were made."""
    if description.split.by != "time" or description.split.column:
        raise HGBError("Derived labels have times of their own. Set `by: time` under split, and no column.")
    relation, end = _counted_relation(description, derive)
    network = read_network(description, edge_columns={relation: derive.columns}, timed=True)
    network.require_edges()
    kind = (
        {"task": "classification", "classes": ["0", "1"], "positive": "1"}
        if derive.is_binary
        else {"task": "regression"}
    )
    target, examples = (
        description.target.model_copy(update=kind),
        _labels(description, derive, network, relation, end),
    )
    content, ids, sources = timed_set(network, target, description.split, examples)
    if isinstance(content.task, NodeClassification):
        content = replace(content, task=replace(content.task, by_scores=True))
    return content, ids, sources


def _counted_relation(description: Description, derive: Derive) -> tuple[Relation, int]:
    """The relation of the events, and its end that is the entity: 0 for the head and 1 for the tail."""
    (relation,), node = find_relations([derive.over], description.relations()), description.target.node
    if description.relations()[relation].relation:
        raise HGBError(f"target.derive.over: {relation} is a table of triples. Describe one relation of it.")
    own = {"head": relation.head, "tail": relation.tail}
    ends = [end for end, node_type in own.items() if node_type == node and derive.end in (None, end)]
    if not ends:
        place = f"its {derive.end}" if derive.end else "either end"
        raise HGBError(
            f"target.derive.over: {relation} has no {node} at {place}. Name the relation that links the rows "
            f"to their {node}."
        )
    if len(ends) > 1:
        raise HGBError(
            f"target.derive.over: {relation} has a {node} at both ends. Say which one a row counts for, with "
            "`end: head` or `end: tail`."
        )
    return relation, list(own).index(ends[0])


def _labels(
    description: Description, derive: Derive, network: Network, relation: Relation, end: int
) -> TimedLabels:
    """`network` has all rows, also those after `until`, and the columns that `derive` names."""
    owners, times = network.edges[relation][end], _row_times(network, relation, end)
    rows, clock = network.edge_rows[relation], network.clock
    # A row with a list of tails is several edges, which count once for each entity.
    lines = rows[description.relations()[relation].head.column[0]].rows
    order = np.lexsort((owners, lines))
    is_first = np.r_[True, (np.diff(lines[order]) != 0) | (np.diff(owners[order]) != 0)]
    kept = order[is_first & np.isfinite(times[order])]
    if not len(kept):
        raise HGBError(
            f"target.derive.over: {relation} has no row with a time. Give its table a time column."
        )
    owners, times, rows = owners[kept], times[kept], rows.take(kept)
    # A row that counts from the end of its day happened within it, as one with a time of day did.
    shift = clock.span(_shift(description, relation, end))
    clock.require_order(
        times - shift + 1 if shift > 0 else times, f"the {relation} rows that give the labels"
    )

    # Before the first row, a window is empty for want of records. A window that holds a row is not.
    others = [*network.node_times.values(), *network.edge_times.values()] * (
        derive.examples == "with_future_rows"
    )
    first = min(each[np.isfinite(each)].min(initial=np.inf) for each in [times, *others])
    periods = Periods(clock.span(derive.next), clock.span(derive.every or derive.next))
    opens, parts = _schedule(periods, derive.steps, clock, first, times.max())
    closes = opens + periods.length
    subjects, at = _asked(derive, network, str(description.target.node), owners, times, opens, closes)

    values = np.ones(len(times)) if derive.column is None else read_numbers(blanked(rows[derive.column]))
    counted = meeting(derive.where, rows, len(times)) & ~np.isnan(values)
    events = Events(owners[counted], times[counted], values[counted])
    kind = "count" if derive.is_binary else derive.label
    labels = summaries(kind, events, values[counted], subjects, opens[at], closes[at])
    if derive.is_binary:
        labels = ((labels > 0) == (derive.label == "any")).astype(np.float64)
    defined = ~np.isnan(labels)
    subjects, at, labels = subjects[defined], at[defined], labels[defined]
    _require_variety(labels, parts[at], f"{clock.text(times.min())} to {clock.text(times.max())}")
    column = Column.of(labels, "The target", derive.column or derive.label)
    return TimedLabels(subjects, opens[at], closes[at], column, parts[at])


def _row_times(network: Network, relation: Relation, end: int) -> Array:
    """Each edge's own time, or else that of its other end."""
    if relation in network.edge_times:
        return network.edge_times[relation]
    others, other = network.edges[relation][1 - end], relation[::2][1 - end]
    return network.node_times[other][others] if other in network.node_times else np.full(len(others), -np.inf)


def _shift(description: Description, relation: Relation, end: int) -> float:
    """All that the description adds to the times of the relation's rows."""
    time, total = description.relations()[relation].time, 0.0
    node_type = {"head": relation.head, "tail": relation.tail}.get(
        str(time and time.of), relation[2 - 2 * end]
    )
    if time and not time.is_none:
        total = time.shift or 0
        if time.column:
            return total
    while time := (nodes := description.nodes[node_type]).time:
        total += time.shift or 0
        if time.of is None:
            break
        node_type = nodes.links[time.of].type
    return total


def _asked(
    derive: Derive, network: Network, node_type: str, owners: Array, times: Array, opens: Array, closes: Array
) -> tuple[Array, Array]:
    """Each example's entity, and the position of its time. `owners` and `times` are those of the rows."""
    born = np.searchsorted(opens, _births(network, node_type))
    if derive.examples == "existing":
        return covered(np.arange(len(born)), born, np.full(len(born), len(opens)))
    if derive.last is not None:
        lately = opens - network.clock.span(derive.last)
        firsts, ends = np.searchsorted(opens, times), np.searchsorted(lately, times)
    else:
        firsts, ends = np.searchsorted(closes, times), np.searchsorted(opens, times)
    # A node's features are not known before its own time.
    return covered(
        owners, np.maximum(firsts, born[owners]) if node_type in network.node_times else firsts, ends
    )


def _births(network: Network, node_type: str) -> Array:
    """From when each entity is known to exist: its own time, or else that of its first timed row.

    That an entity is in an undated table tells that it will appear some day, which nobody knew before.
    """
    if node_type in network.node_times:
        return np.where(np.isnan(own := network.node_times[node_type]), np.inf, own)
    born = np.full(len(network.ids[node_type]), np.inf)
    for relation, edges in network.edges.items():
        for end in (end for end in (0, 1) if relation[::2][end] == node_type):
            times = network.counts_from(relation)
            np.minimum.at(born, edges[end], np.where(np.isfinite(times), times, np.inf))
    return born


def _schedule(
    periods: Periods, steps: int | None, clock: Clock, first: float, last: float
) -> tuple[Array, Array]:
    """The examples' times in ascending order, and the part of each. `first` and `last` bound the rows."""

    def start(text: str | None, key: str, share: float, end: float) -> float:
        if text is not None:
            return clock.moment(text, f"split.{key}")
        count = min(max(round(share * (last - first) / periods.step), 1), steps or np.inf)
        found = end - periods.length - (count - 1) * periods.step
        if not clock.is_dated or periods.step < DAY or found < first:
            return found
        midnights = (clock.moment(clock.text(found + days * DAY)[:10], key) for days in (1, 0, -1))
        return next(each for each in midnights if each <= found)

    split = clock.split
    test = start(split.test_from, "test_from", split.test, last)
    valid = start(split.valid_from, "valid_from", split.valid, test)
    found = {
        TRAIN: periods.backward(first, min(valid, last)),
        VALID: periods.onward(valid, min(test, last), steps),
        TEST: periods.onward(test, last, steps),
    }
    for part in (part for part, times in found.items() if not len(times)):
        starts = [f"at {clock.text(each)}" if each >= first else "before them" for each in (valid, test)]
        raise HGBError(
            f"No window fits into the {PARTS[part]} part. The rows run from {clock.text(first)} to "
            f"{clock.text(last)}; validation starts {starts[0]}, and the test {starts[1]}. Move valid_from "
            "or test_from under split, or shorten next under derive."
        )
    parts = np.repeat(np.array(list(found), np.int8), [len(each) for each in found.values()])
    return np.concatenate(list(found.values())), parts


def _require_variety(labels: Array, parts: Array, span: str) -> None:
    """A part with one label has no ROC-AUC, and is most often a stretch of time without records."""
    fix = (
        f"The rows run from {span}. Check those times and the keys under derive, or move valid_from or "
        "test_from under split."
    )
    for part, name in PARTS.items():
        if not len(own := labels[parts == part]):
            raise HGBError(f"The {name} part has no example. {fix}")
        if not np.ptp(own):
            raise HGBError(f"All {len(own):,} {name} examples have the label {own[0]:g}. {fix}")
