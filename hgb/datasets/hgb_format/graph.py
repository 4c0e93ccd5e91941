"""The files that every task shares: node.dat, link.dat and info.dat."""

from typing import Any, NamedTuple

from hgb.core.graph import Graph
from hgb.datasets.files import DatasetFiles
from hgb.datasets.hgb_format.info import read_info, relation_names, type_names
from hgb.datasets.hgb_format.links import Links, read_links
from hgb.datasets.hgb_format.nodes import read_nodes

NODES, LINKS, INFO = "node.dat", "link.dat", "info.dat"


class GraphFiles(NamedTuple):
    graph: Graph
    links: dict[int, Links]  # by relation id, in the order of `graph.edges`
    info: Any


def read_graph(files: DatasetFiles) -> GraphFiles:
    info = None
    if INFO in files:
        with files.open(INFO) as stream:
            info = read_info(stream, files.describe(INFO))
    with files.open(NODES) as stream:
        counts, features = read_nodes(stream, files.describe(NODES))
    with files.open(LINKS) as stream:
        links = read_links(stream, files.describe(LINKS), counts)
    types = type_names(info, len(counts))
    relations = relation_names(info, {i: (types[r.head_type], types[r.tail_type]) for i, r in links.items()})
    graph = Graph(
        num_nodes=dict(zip(types, counts, strict=True)),
        edges={relation: link.edges for relation, link in zip(relations, links.values(), strict=True)},
        features=dict(zip(types, features, strict=True)),
    )
    return GraphFiles(graph, links, info)
