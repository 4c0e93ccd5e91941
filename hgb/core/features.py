"""Useful-type selection: which node types keep their given features."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from hgb.core.errors import HGBError
from hgb.core.graph import Features, Graph
from hgb.core.names import require_name

# HGB's feats-type codes, as the position of the type kept and what the others get.
_CODES = {"1": (0, "zeros"), "2": (0, "onehot"), "4": (2, "onehot"), "5": (2, "zeros")}
_ALIASES = {"0": "all", "3": "none"}
_ZEROS_WIDTH = 10  # HGB's. It sets the scale at which the projection's bias starts.


def feature_inputs(graph: Graph, choice: str) -> dict[str, str]:
    """What each type feeds the model under a choice such as `author,paper:zeros`: given, onehot or zeros."""
    kept, substitute = _parse(choice.strip(), list(graph.num_nodes))
    inputs = {
        node_type: substitute if node_type not in kept else "onehot" if given is None else "given"
        for node_type, given in graph.features.items()
    }
    if timeline := graph.timeline:
        # The nodes that come after the training could never learn a vector of their own.
        inputs |= {name: "zeros" for name in timeline.nodes if inputs[name] == "onehot"}
        inputs[timeline.example] = "given" if inputs[timeline.subject] == "given" else "zeros"
    return inputs


def select_features(graph: Graph, choice: str) -> Graph:
    features: dict[str, Features] = dict(graph.features)
    for node_type, source in feature_inputs(graph, choice).items():
        if source == "onehot":
            features[node_type] = None
        elif source == "zeros":
            features[node_type] = sparse.csr_array(
                (graph.num_nodes[node_type], _ZEROS_WIDTH), dtype=np.float32
            )
        elif graph.timeline and node_type == graph.timeline.example:
            features[node_type] = features[graph.timeline.subject][graph.timeline.subjects]  # type: ignore[index]
    return replace(graph, features=features)


def row_normalised(graph: Graph) -> Graph:
    """Each node's features with absolute sum 1. A row of zeros stays one."""
    from sklearn.preprocessing import normalize  # slow to import, and only training needs it

    scaled = {name: None if rows is None else normalize(rows, "l1") for name, rows in graph.features.items()}
    return replace(graph, features=scaled)


def _parse(choice: str, types: list[str]) -> tuple[list[str], str]:
    if choice in _CODES:
        position, substitute = _CODES[choice]
        if position >= len(types):
            raise HGBError(
                f"Feature code {choice} keeps node type {position}, which this graph lacks. "
                f"Name the types to keep: {', '.join(types)}."
            )
        return [types[position]], substitute
    names, _, substitute = _ALIASES.get(choice, choice).partition(":")
    substitute = require_name(
        "feature substitute", substitute.replace("-", "") or "onehot", ["onehot", "zeros"]
    )
    kept = [require_name("node type", name, [*types, "all", "none"]) for name in names.split(",")]
    if len(kept) > 1 and {"all", "none"}.intersection(kept).difference(types):
        raise HGBError(f"In features={choice}, all or none must stand alone.")
    return types if "all" in kept else kept, substitute
