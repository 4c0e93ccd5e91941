"""The files that every task shares: node.dat, link.dat and info.dat."""

from typing import Any

from hgb.core.graph import Graph
from hgb.datasets.content import refuse_huge_features
from hgb.datasets.files import DatasetFiles
from hgb.datasets.hgb_format.info import read_info, relation_names, type_names
from hgb.datasets.hgb_format.links import Links, read_links
from hgb.datasets.hgb_format.nodes import read_nodes

NODES, LINKS, INFO = "node.dat", "link.dat", "info.dat"


def read_graph(files: DatasetFiles) -> tuple[Graph, dict[int, Links], Any]:
    """The graph, its edges by relation id in the order of `graph.edges`, and the content of info.dat."""
    info = files.read(INFO, read_info) if INFO in files else None
    counts, features = files.read(NODES, read_nodes)
    links = files.read(LINKS, read_links, counts)
    types = type_names(info, len(counts))
    relations = relation_names(info, {i: (types[r.head_type], types[r.tail_type]) for i, r in links.items()})
    graph = Graph(
        num_nodes=dict(zip(types, counts, strict=True)),
        edges={relation: link.edges for relation, link in zip(relations, links.values(), strict=True)},
        features=dict(zip(types, features, strict=True)),
    )
    refuse_huge_features(graph, f"Scale them in {files.describe(NODES)}.")
    return graph, links, info
