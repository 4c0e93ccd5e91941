"""From a name or a path to a dataset."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.graph import Graph, Relation
from hgb.core.home import home
from hgb.core.names import find_name, require_name
from hgb.datasets import public_file, releases
from hgb.datasets.cache import CacheEntry
from hgb.datasets.content import Content, FixedSplits, PublicPart
from hgb.datasets.dataset import Dataset
from hgb.datasets.formats import read_registered
from hgb.datasets.hgb_format import dataset_files, file_hashes, find_task, read_content
from hgb.datasets.imported import (
    find_imported,
    find_revision,
    imported_names,
    is_imported,
    kept_revisions,
    require_imported,
)
from hgb.datasets.registry import DatasetSpec, registry
from hgb.datasets.revision import ImportedSet

logger = logging.getLogger(__name__)


def load_dataset(name_or_path: str | os.PathLike[str]) -> Dataset:
    """Load a registered dataset, downloading it if need be; an imported one; a folder or zip in HGB or
    KGAT format; or the .npz file that a server gives its entrants.

    A string that spells a registered or imported name means that set, even if a folder has the same name.
    Of a set with several splits, `name:3` gives split 3 alone. The plain name gives split 0, and a run goes
    on to the others with its later seeds. `name@revision` gives a kept revision of an imported set.

    Args:
        name_or_path: A name from `hgb datasets list`, or a path.

    Returns:
        The dataset, without its test answers.
    """
    text = os.fspath(name_or_path)
    path = _as_path(text)
    named = text if isinstance(name_or_path, str) else ""
    if own := find_imported(named):
        if path.exists():
            logger.info("Using the imported %s. For the local folder, write ./%s", own.name, text)
        if find_name(text, registry()):  # by a later release, which must not change a script's data
            logger.warning("Using your imported %s. To use the registered one, rename its folder.", own.name)
        return load_imported(own)
    if name := find_name(named, registry()):
        if path.exists():
            logger.warning("Using the registered %s. For the local folder, write ./%s", name, text)
        return _load_registered(registry()[name])
    if name := find_name(named.rpartition(":")[0], registry()):
        return _load_split(registry()[name], named.rpartition(":")[2])
    if text and path.exists():
        return _load_path(path)
    if is_imported(named.partition("@")[0]):
        require_imported(named)
    if not isinstance(name_or_path, str) or path.name != text or path.suffix:
        raise HGBError(f"There is no folder or zip at {text}. Registered datasets: {', '.join(registry())}.")
    name = require_name("dataset", text, [*registry(), *imported_names()])
    return load_dataset(name)


def dataset_path(given: str | os.PathLike[str] | Dataset) -> Path | None:
    """The folder or file that `load_dataset` reads, if it is given one."""
    if isinstance(given, Dataset):
        return None
    if isinstance(given, str) and (find_name(given, registry()) or is_imported(given)):
        return None  # even if a folder has that name too
    path = _absolute(_as_path(os.fspath(given)))
    return path if path.exists() else None


def load_revision(name: str, fingerprint: str) -> Dataset | None:
    """The revision of an imported set that has this fingerprint, be it the current one or a kept one."""
    if (found := find_revision(name, fingerprint)) is None:
        return None
    if found.folder in kept_revisions(found.name):
        logger.info("Using %s, the kept revision that this run was trained on.", found.place)
    return load_imported(found)


def split_for_seed(dataset: Dataset, seed: int) -> Dataset:
    """What a run trains and tests on with this seed."""
    if dataset.splits == 1:
        return dataset
    return load_dataset(f"{dataset.name}:{seed % dataset.splits}").with_label_rate(dataset.label_rate)


def open_for_audit(name_or_path: str | os.PathLike[str]) -> Dataset:
    """Like `load_dataset`, but also opens a defective release, a misnamed folder or overlapping splits.

    Such a dataset has its `defect` set, and cannot be scored.
    """
    try:
        return load_dataset(name_or_path)
    except HGBError as refusal:
        text = os.fspath(name_or_path)
        is_named = isinstance(name_or_path, str) and (find_name(text, registry()) or is_imported(text))
        if is_named or not text or not _as_path(text).exists() or text.lower().endswith(public_file.SUFFIX):
            raise
        defect = refusal.cause if isinstance(refusal, FileFormatError) else str(refusal)
    path = _as_path(text)
    hashes = file_hashes(dataset_files(path))
    # An entry of its own, or `load_dataset` would find content in the cache that its reader refuses.
    build = partial(_build_path, path.absolute(), hashes, allow_overlap=True)
    entry = _cache_entry({**hashes, "for audit": None}, build)
    return replace(_dataset(_name_of(path), None, entry.public_part(), entry), defect=defect)


def _as_path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises for an unknown ~name)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (resolve would trade a link's name for its target's)


def _name_of(path: Path) -> str:
    absolute = _absolute(path)
    return absolute.stem if absolute.suffix.lower() == ".zip" else absolute.name


def load_imported(own: ImportedSet) -> Dataset:
    own = own.with_checksums()
    return _dataset(own.name, None, own.public_part(), own)


def _load_split(spec: DatasetSpec, split: str) -> Dataset:
    if spec.splits == 1:
        raise HGBError(f"{spec.name} has only one split. Leave out :{split}.")
    if split not in map(str, range(spec.splits)):
        raise HGBError(f"{spec.name} has the splits 0 to {spec.splits - 1}, but not {split!r}.")
    return replace(_load_registered(spec, int(split)), splits=1)


def _load_registered(spec: DatasetSpec, split: int = 0) -> Dataset:
    # Each split has an entry of its own, since one's training labels are another's test answers.
    source = {**spec.files, "name": spec.name, "split": str(split), "fingerprint": spec.fingerprint}
    if spec.known_by_counts_only:  # other files may have taken their place, so the name is no key
        from hgb.datasets.fetch import fetch

        files = fetch(spec)
        source |= file_hashes(files) if spec.format == "hgb" else {f: files.sha256(f) for f in spec.files}
    entry = _cache_entry(source, partial(_build_registered, spec, split))
    public = entry.public_part()
    if spec.fingerprint not in (None, public.fingerprint):
        raise HGBError(
            f"{spec.name} has the fingerprint {public.fingerprint}, not {spec.fingerprint}. "
            f"Delete {entry.folder} and try again; if that does not help, report it as a fault in hgb."
        )
    dataset = _dataset(spec.name, spec, public, entry)
    if spec.described_by:
        dataset = replace(dataset, shared_ids=entry.ids())
    return dataset if spec.splits == 1 else replace(dataset, split=split, splits=spec.splits)


def _build_registered(spec: DatasetSpec, split: int) -> Content:
    if spec.generator is not None:
        generated = resolve_name(f"hgb.datasets.{spec.generator}")()
        return generated.content(split) if isinstance(generated, FixedSplits) else generated
    from hgb.datasets.fetch import fetch  # a cached load should not pay for importing requests

    files = fetch(spec)
    logger.info("Parsing %s; later loads use the cache.", spec.name)
    return read_registered(spec, files, split)


def _load_path(path: Path) -> Dataset:
    if path.suffix.lower() == public_file.SUFFIX and path.is_file():
        return public_file.read_public_file(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        raise HGBError(f"Import the tables first, with `hgb datasets import {path} --name N`. Then give N.")
    hashes = releases.require_whole_release(dataset_files(path))
    entry = _cache_entry(hashes, partial(_build_path, path.absolute(), hashes))
    public, name = entry.public_part(), _name_of(path)
    return _dataset(name, releases.identify(name, public.fingerprint, hashes), public, entry)


def _build_path(path: Path, hashes: Mapping[str, str], allow_overlap: bool = False) -> Content:
    files = dataset_files(path)
    content = read_content(files, find_task(files), allow_overlap)
    if file_hashes(files) != hashes:
        raise HGBError(f"{path} has changed since it was opened. Load the dataset again.")
    return content


def _cache_entry(source: Mapping[str, str | None], build: Callable[[], Content]) -> CacheEntry:
    key = hashlib.sha256(json.dumps(source, sort_keys=True).encode()).hexdigest()[:32]
    return CacheEntry(home() / "cache" / key, build)


def _dataset(
    name: str, spec: DatasetSpec | None, public: PublicPart, entry: CacheEntry | ImportedSet
) -> Dataset:
    if spec is not None and spec.node_types:
        public = _with_registered_names(public, spec)
    provenance = {"data": spec.origin if spec else "user", **public.provenance}
    return Dataset.of(public, provenance, name=name, official_name=spec.name if spec else None, cache=entry)


def _with_registered_names(public: PublicPart, spec: DatasetSpec) -> PublicPart:
    """Presets refer to these names, so they hold whatever info.dat says."""
    old = public.graph
    names: dict[Any, Any] = dict(zip(old.num_nodes, spec.node_types, strict=False))
    relations = [Relation(*text.split("-")) for text in spec.relations]
    found = (
        list(old.num_nodes.values()),
        [(names.get(r.head), names.get(r.tail)) for r in old.edges],
        len(public.task.describe().get("classes", ())),
    )
    if found != (list(spec.node_types.values()), [(r.head, r.tail) for r in relations], len(spec.classes)):
        raise HGBError(
            f"The files of {spec.name} do not have the node counts, relations and classes that the registry "
            "lists. Report it as a fault in hgb."
        )
    names |= dict(zip(old.edges, relations, strict=True))
    parts: list[Any] = [old.edges, old.features]

    def renamed(value: Any) -> Any:
        return names.get(value) or (tuple(map(renamed, value)) if isinstance(value, tuple) else value)

    edges, features = ({names[key]: part[key] for key in part} for part in parts)
    fields = {
        key: tuple(spec.classes) if key == "classes" else renamed(v) for key, v in vars(public.task).items()
    }
    if timeline := old.timeline:
        timeline = replace(
            timeline,
            nodes={names[key]: times for key, times in timeline.nodes.items()},
            edges={names[key]: times for key, times in timeline.edges.items()},
            subject=names[timeline.subject],
            example=names[timeline.example],
        )
    graph = Graph(dict(spec.node_types), edges, features, timeline=timeline)
    return replace(public, graph=graph, task=type(public.task)(**fields))
