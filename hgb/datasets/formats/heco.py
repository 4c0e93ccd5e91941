"""HeCo's graphs (Wang et al., KDD 2021), under its own splits or under one in HGB's label files."""

import io
import zipfile
from pathlib import PurePosixPath

import numpy as np

from hgb.core.graph import Array, Graph, Relation
from hgb.core.pairs import checked_ids, distinct_edges
from hgb.core.problem import Examples
from hgb.datasets.content import Content, FixedSplits, roles_of
from hgb.datasets.files import DatasetFiles
from hgb.datasets.formats.one_type import reading
from hgb.datasets.hgb_format.node_task import LABELS, TEST_LABELS
from hgb.datasets.registry import DatasetSpec
from hgb.tasks import NodeClassification
from hgb.tasks.labels import LabelFile, read_labels


def read(files: DatasetFiles, spec: DatasetSpec) -> Content | FixedSplits:
    graph = _graph(files, spec)
    task = NodeClassification(next(iter(graph.num_nodes)), tuple(spec.classes), multi_label=False)
    if spec.labels_per_class is None:
        parts = (_label_file(files, spec, name).examples(graph, task) for name in (LABELS, TEST_LABELS))
        train, test = (part.take(np.argsort(part.queries)) for part in parts)
        return Content(task, graph, train, test)
    count = graph.num_nodes[task.target]
    labels = _ids(files, "labels", len(task.classes))
    ids = (_ids(files, f"{part}_{spec.labels_per_class}", count) for part in ("train", "val", "test"))
    return FixedSplits(task, graph, Examples(np.arange(count), labels), roles_of(count, *ids)[None])


def _graph(files: DatasetFiles, spec: DatasetSpec) -> Graph:
    """Each edge list joins the first type to the next of the others. It is stored in both directions."""
    target, *others = spec.node_types
    edges = {}
    for other, name in zip(others, (each for each in spec.files if each.endswith(".txt")), strict=True):
        with reading(files, name) as stream:
            pairs = np.loadtxt(stream, np.int64, ndmin=2).T
            for ids, node_type in zip(pairs, (target, other), strict=True):
                checked_ids(ids, spec.node_types[node_type], node_type)
        edges[Relation(target, "to", other)] = distinct_edges(pairs)
        edges[Relation(other, "to", target)] = distinct_edges(pairs[::-1])
    return Graph(dict(spec.node_types), edges, dict.fromkeys(spec.node_types))


def _ids(files: DatasetFiles, stem: str, count: int) -> Array:
    with reading(files, f"heco/{stem}.npy") as stream:
        return checked_ids(np.load(stream, allow_pickle=False), count)


def _label_file(files: DatasetFiles, spec: DatasetSpec, name: str) -> LabelFile:
    """The set has it as a file of its own, or else within its one zip."""
    if name in spec.files:
        return files.read(name, read_labels)
    (zipped,) = (each for each in spec.files if each.endswith(".zip"))
    with reading(files, zipped) as stream, zipfile.ZipFile(io.BytesIO(stream.read())) as archive:
        member = f"{PurePosixPath(zipped).stem}/{name}"
        return read_labels(io.BytesIO(archive.read(member)), f"{files.describe(zipped)}/{member}")
