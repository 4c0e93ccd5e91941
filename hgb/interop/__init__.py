"""Graphs to and from DGL and PyG. Only nodes, edges and features go across, and never a label.

Both ways copy, so that neither side can change the other.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hgb.core.errors import HGBError, needs_extra
from hgb.core.graph import Features, Graph, Relation
from hgb.core.process import restoring_process
from hgb.walks.relations import two_way

__all__ = ["from_dgl", "from_pyg", "to_dgl", "to_pyg"]


def to_dgl(graph: Graph, *, features: bool = True, reverse: bool = False) -> Any:
    """Convert a graph to DGL.

    DGL sorts the types by name. Ids within a type stay, but those of `dgl.to_homogeneous` are not hgb's.

    Args:
        graph: An `hgb.Graph`, such as `problem.graph`.
        features: Whether to copy the features. Sparse ones become dense, and one-hot types get none.
        reverse: Whether to add the reverse of each relation that lacks one.

    Returns:
        A heterograph, with each type's features as `feat`.
    """
    dgl = _library("dgl", "dgl")
    edges, rows = _as_tensors(graph, features, reverse)
    if not edges:
        raise HGBError("DGL cannot hold a graph without any relation. Add one, even if it has no edges.")
    converted = dgl.heterograph({key: tuple(pairs) for key, pairs in edges.items()}, dict(graph.num_nodes))
    for node_type, each in rows.items():
        converted.nodes[node_type].data["feat"] = each
    return converted


def from_dgl(graph: Any, *, features: str = "feat") -> Graph:
    """Convert a graph from DGL.

    Args:
        graph: A whole `DGLGraph`, not a block.
        features: The name of the node data to take. A type without it counts as one-hot.

    Returns:
        An `hgb.Graph` with copies of the edges and features, which `hgb.import_dataset` takes.
    """
    if not isinstance(graph, _library("dgl", "dgl").DGLGraph) or graph.is_block:
        raise HGBError(f"Expected a whole DGL graph, but got a {type(graph).__name__}.")
    return _as_graph(
        {name: graph.num_nodes(name) for name in graph.ntypes},
        {key: torch.stack(graph.edges(order="eid", etype=key)) for key in graph.canonical_etypes},
        {name: graph.nodes[name].data.get(features) for name in graph.ntypes},
    )


def to_pyg(graph: Graph, *, features: bool = True, reverse: bool = False) -> Any:
    """Convert a graph to PyG.

    Args:
        graph: An `hgb.Graph`, such as `problem.graph`.
        features: Whether to copy the features. Sparse ones become dense, and one-hot types get none.
        reverse: Whether to add the reverse of each relation that lacks one.

    Returns:
        A `HeteroData`, with each type's features as `x`.
    """
    data = _library("torch_geometric.data", "pyg").HeteroData()
    edges, rows = _as_tensors(graph, features, reverse)
    # Not data[name], which takes a node type for a relation of the same name.
    for node_type, count in graph.num_nodes.items():
        data.get_node_store(node_type).num_nodes = count
    for node_type, each in rows.items():
        data.get_node_store(node_type).x = each
    for relation, pairs in edges.items():
        data.get_edge_store(*relation).edge_index = pairs
    return data


def from_pyg(data: Any, *, features: str = "x") -> Graph:
    """Convert a graph from PyG.

    Args:
        data: A `HeteroData` with an `edge_index` for each relation.
        features: The name of the node data to take. A type without it counts as one-hot.

    Returns:
        An `hgb.Graph` with copies of the edges and features, which `hgb.import_dataset` takes.
    """
    if not isinstance(data, _library("torch_geometric.data", "pyg").HeteroData):
        raise HGBError(
            f"Expected a HeteroData, but got a {type(data).__name__}. A Data has `to_heterogeneous()`."
        )
    counts, rows = {}, {name: store.get(features) for name, store in data.node_items()}
    for name, store in data.node_items():
        count = store.num_nodes if rows[name] is None or "num_nodes" in store else len(rows[name])
        if count is None:
            raise HGBError(f"The number of {name} nodes is unknown. Set data[{name!r}].num_nodes.")
        counts[name] = int(count)
    for relation, store in data.edge_items():
        if "edge_index" not in store:
            raise HGBError(f"{'-'.join(relation)} has no edge_index. Convert it before any ToSparseTensor.")
    return _as_graph(counts, {relation: store.edge_index for relation, store in data.edge_items()}, rows)


@restoring_process()
def _library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except Exception as error:  # one built for another torch fails with OSError or RuntimeError too
        raise HGBError(f"{module} cannot be imported ({error}). {needs_extra('It', extra)}") from error


def _as_tensors(graph: Graph, features: bool, reverse: bool) -> tuple[dict[Any, Tensor], dict[str, Tensor]]:
    """The edges, and the features of the types that have any. Both libraries' layers want those dense."""
    if not isinstance(graph, Graph):
        raise HGBError(f"Expected an hgb.Graph, such as `dataset.graph`, but got a {type(graph).__name__}.")
    edges = (two_way(graph).graph if reverse else graph).edges
    given = {name: rows for name, rows in graph.features.items() if features and rows is not None}
    pairs = {tuple(key): torch.from_numpy(np.array(each, np.int64, order="C")) for key, each in edges.items()}
    return pairs, {name: _dense(rows) for name, rows in given.items()}


def _as_graph(counts: dict[str, int], edges: Mapping[Any, Tensor], features: Mapping[str, Any]) -> Graph:
    """Checked, since the kernels trust the ids that they are given."""
    arrays = {}
    for triple, pairs in edges.items():
        relation = Relation(*triple)
        if pairs.ndim != 2 or len(pairs) != 2 or (pairs.is_floating_point() and pairs.numel()):
            raise HGBError(f"The edges of {relation} must be integers of the shape [2, edges].")
        arrays[relation] = np.array(pairs.cpu().numpy(), np.int64)
        for end, ids in zip((relation.head, relation.tail), arrays[relation], strict=True):
            if end not in counts:
                raise HGBError(f"{relation} has edges, but there is no node type {end}. Set its num_nodes.")
            if len(wrong := ids[(ids < 0) | (ids >= counts[end])]):
                raise HGBError(f"{relation} has an edge at {end} {wrong[0]}, but there are {counts[end]}.")
    return Graph(counts, arrays, {name: _features(name, features[name], n) for name, n in counts.items()})


def _dense(rows: Any) -> Tensor:
    return torch.from_numpy(rows.toarray() if sparse.issparse(rows) else np.array(rows))


def _features(node_type: str, rows: Any, count: int) -> Features:
    if rows is None:
        return None
    if not isinstance(rows, Tensor) or rows.ndim != 2 or len(rows) != count:
        raise HGBError(f"The features of {node_type} must be a tensor of the shape [{count}, width].")
    rows = rows.detach().to("cpu", torch.float32, copy=True)
    if rows.layout == torch.strided:
        return rows.contiguous().numpy()
    entries = rows.to_sparse_coo().coalesce()
    return sparse.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), tuple(rows.shape))
