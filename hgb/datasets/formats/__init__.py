"""Which reader a registered set's files go to."""

from collections.abc import Callable
from pathlib import Path

from hgb.datasets.content import Content, FixedSplits
from hgb.datasets.files import DatasetFiles
from hgb.datasets.formats import (
    described,
    gatne,
    geom_gcn,
    graph_list,
    heco,
    kgcn,
    ogb,
    planetoid,
    rdf,
    recbole,
)
from hgb.datasets.hgb_format import dataset_files, read_content
from hgb.datasets.registry import DatasetSpec

_READERS: dict[str, Callable[[DatasetFiles, DatasetSpec], Content | FixedSplits]] = {
    "described": described.read,
    "gatne": gatne.read,
    "geom_gcn": geom_gcn.read,
    "graph_list": graph_list.read,
    "heco": heco.read,
    "kgcn": kgcn.read,
    "ogb": ogb.read,
    "planetoid": planetoid.read_with_geom_gcn_splits,
    "planetoid_semi": planetoid.read_with_own_split,
    "rdf": rdf.read,
    "recbole": recbole.read,
}


def open_files(spec: DatasetSpec, path: Path) -> DatasetFiles:
    if spec.format == "hgb":
        return dataset_files(path)
    return DatasetFiles(path, next(iter(spec.files)), expected=f"the original layout of {spec.name}")


def read_registered(spec: DatasetSpec, files: DatasetFiles, split: int = 0) -> Content:
    if spec.format == "hgb":
        return read_content(files, spec.task)
    found = _READERS[spec.format](files, spec)
    return found.content(split) if isinstance(found, FixedSplits) else found
