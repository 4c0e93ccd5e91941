"""The newer data that a saved model is to answer on: tables, or a later import of its set."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from hgb.core.errors import HGBError
from hgb.core.names import canonical
from hgb.datasets import Dataset
from hgb.datasets.revision import ImportedSet
from hgb.evaluation.own_links import with_own_test_links

if TYPE_CHECKING:
    from hgb.datasets.newer import GrownGraph

log = logging.getLogger(__name__)

Data: TypeAlias = str | PathLike[str] | Mapping[str, Any] | Dataset


def is_description(given: Data) -> bool:
    if isinstance(given, str | PathLike):
        return Path(given).suffix.lower() in (".yaml", ".yml")
    return isinstance(given, Mapping)


def grown_graph(trained: Dataset, newer: Data) -> "GrownGraph":
    from hgb.datasets.newer import grown_by_dataset, grown_by_tables  # pandas is slow to import

    if isinstance(newer, Dataset):
        grown = grown_by_dataset(trained, newer, with_own_test_links(newer) or newer.graph)
        if canonical(newer.name) != canonical(trained.name):
            _require_shared_nodes(trained, newer, grown)
        source = f"the import {place_of(newer)}"
    else:
        grown = grown_by_tables(trained, newer)
        source = "the given tables" if isinstance(newer, Mapping) else f"the tables of {newer}"
    counts, timeline = grown.graph.num_nodes, trained.graph.timeline
    types = counts.keys() - {timeline and timeline.example}
    new = sum(counts[name] - trained.graph.num_nodes[name] for name in types)
    log.info("Using %s, with %s new %s.", source, f"{new:,}", "node" if new == 1 else "nodes")
    return grown


@contextmanager
def naming_the_way_back(trained: Dataset) -> Iterator[None]:
    """Adds to a refusal how to get the answers on the data of training."""
    try:
        yield
    except HGBError as error:
        if not isinstance(trained.cache, ImportedSet):
            raise
        way = f"For the data that the model was trained on, give --dataset {place_of(trained)}"
        raise HGBError(f"{error} {way}") from None


def _require_shared_nodes(trained: Dataset, other: Dataset, grown: "GrownGraph") -> None:
    """Under another name, only the user's own ids can show that it is the same data."""
    has_ids = all(
        isinstance(each.cache, ImportedSet) and each.cache.manifest["own_ids"] for each in (trained, other)
    )
    types = {timeline.subject} if (timeline := trained.graph.timeline) else trained.task.embedded_types
    kept = (~grown.absent[name][: trained.graph.num_nodes[name]] for name in types)
    if not (has_ids and any(each.any() for each in kept)):
        raise HGBError(
            f"{other.name} is no later import of {trained.name}: no id of yours shows a node in both. If it "
            f"holds newer data, give its description, or import it with `--name {trained.name} --overwrite`."
        )


def place_of(data: Dataset) -> str:
    return data.cache.place if isinstance(data.cache, ImportedSet) else data.name
