"""Making a stored dataset from tables, a graph in memory, or files in HGB or KGAT format."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hgb.core.errors import HGBError
from hgb.core.graph import Graph
from hgb.datasets import imported, releases
from hgb.datasets.content import Content
from hgb.datasets.dataset import Dataset
from hgb.datasets.hgb_format import dataset_files, find_task, read_content
from hgb.datasets.load import load_imported
from hgb.datasets.revision import FeatureSource

logger = logging.getLogger(__name__)


def import_dataset(
    source: str | os.PathLike[str] | Mapping[str, Any] | Graph,
    name: str,
    *,
    overwrite: bool = False,
    target: Mapping[str, Any] | None = None,
    split: Mapping[str, Any] | None = None,
    ids: Mapping[str, Sequence[Any]] | None = None,
    times: Mapping[Any, Any] | None = None,
) -> Dataset:
    """Store a dataset under `name`, by which every command and `load_dataset` then find it.

    Args:
        source: A YAML description of tables; the same as a dict, whose tables may be DataFrames; a folder
            or zip in HGB or KGAT format; or a `Graph`. Only a `Graph` takes the arguments from `target` on.
        name: Up to 60 letters, digits, `_` and `-`.
        overwrite: Whether to replace an imported dataset of that name. The replaced revision is kept for
            the models that were trained on it.
        target: What to predict. `{"node": "paper", "labels": y}` gives classes, and numbers with
            `"task": "regression"`. `{"relation": "cites"}` gives links, and ranked items with
            `"task": "recommendation"`. `{"task": task, "queries": q, "targets": y}` gives a registered `Task`
            of your own.
        split: The settings of a description's `split`, with an array as its `column`.
        ids: Your own ids by node type, in the order of the nodes. Other types count from 0.
        times: Under a split by time, each relation's array of times, or None if its edges are as old as
            their nodes. Node types may have times too.

    Returns:
        The dataset, as `load_dataset(name)` gives it.

    Shapes:
        labels: `[nodes]`, or 0s and 1s `[nodes, classes]` for several classes per node.
        queries: Integers `[examples]` or `[examples, columns]`, with one row of `targets` for each.
    """
    imported.require_free(name, overwrite)
    own_ids: Mapping[str, Sequence[str]] = {}
    sources: Mapping[str, FeatureSource] = {}
    if isinstance(source, Graph):
        from hgb.datasets.importing.from_graph import read_graph  # loading should not pay for pandas

        content, own_ids = read_graph(
            source, target or {}, split or {}, ids or {}, {} if times is None else times
        )
    elif any(each is not None for each in (target, split, ids, times)):
        raise HGBError(
            "Only a Graph takes target, split, ids and times. For tables, put them in the description."
        )
    elif not isinstance(source, str | os.PathLike | Mapping):
        raise HGBError(f"Cannot import a {type(source).__name__}. Give a description, a path or a Graph.")
    elif isinstance(source, Mapping) or Path(source).suffix.lower() in (".yaml", ".yml"):
        from hgb.datasets.importing.description import read_description
        from hgb.datasets.importing.from_tables import read_tables

        content, own_ids, sources = read_tables(read_description(source))
    else:
        content = _read_hgb_format(Path(source))
    imported.store(name, content, own_ids, overwrite, sources)
    del content, own_ids, sources  # or the graph would be in memory twice
    stored = imported.find_imported(name)
    assert stored is not None
    dataset = load_imported(stored)
    if official := releases.with_content(dataset.fingerprint):
        logger.info("%s has the content of %s, and gets its presets.", name, official.name)
    return dataset


def _read_hgb_format(path: Path) -> Content:
    if not (path.is_dir() or (path.is_file() and path.suffix.lower() == ".zip")):
        cause = f"{path} cannot be imported by itself" if path.exists() else f"There is nothing at {path}"
        raise HGBError(
            f"{cause}. Give a .yaml description of your tables, or a folder or zip in HGB or KGAT format."
        )
    files = dataset_files(path)
    releases.require_whole_release(files)
    return read_content(files, find_task(files))
