"""GATNE's link sets (Cen et al., KDD 2019): training links, and frozen pairs for validation and test."""

from dataclasses import replace

import numpy as np

from hgb.core.graph import Array, Graph, Relation
from hgb.core.pairs import distinct_edges, row_numbers
from hgb.datasets.content import Content
from hgb.datasets.edge_sets import link_content
from hgb.datasets.files import DatasetFiles
from hgb.datasets.formats.one_type import reading
from hgb.datasets.registry import DatasetSpec
from hgb.tasks.link_prediction import LinkPrediction, pairs_as_examples

NODE = "node"


def read(files: DatasetFiles, spec: DatasetSpec) -> Content:
    """A row is a relation, two nodes and, outside train.txt, whether they are linked.

    The nodes are those of train.txt, in order of id. Held-out pairs of a relation that is not scored are
    dropped. As in any link set, the graph holds the validation links until `Dataset.problem` takes them out.
    """
    with reading(files, "train.txt") as stream:
        train = np.loadtxt(stream, np.int64, ndmin=2)
        nodes, ends = np.unique(train[:, [1, 2]].ravel(), return_inverse=True)
    kinds, ends = train[:, 0], ends.reshape(-1, 2).T
    relations = {kind: Relation(NODE, f"relation{kind}", NODE) for kind in np.unique(kinds).tolist()}
    scored = tuple(spec.scored_relations or relations)
    task = LinkPrediction(tuple(relations[kind] for kind in scored), scored)

    links, negatives = _frozen_pairs(files, "valid.txt", nodes, scored)
    valid = pairs_as_examples(links, linked=True) + pairs_as_examples(negatives, linked=False)
    valid = valid.take(np.argsort(row_numbers(valid.queries), kind="stable"))
    edges = {relation: distinct_edges(ends[:, kinds == kind]) for kind, relation in relations.items()}
    graph = Graph({NODE: len(nodes)}, edges, {NODE: None})
    labelled = task.links(graph) + valid
    known = {r: distinct_edges(np.hstack([edges[r], more])) for r, more in task.edges_of(valid).items()}

    tested = _frozen_pairs(files, "test.txt", nodes, scored)
    content = link_content(task, replace(graph, edges=edges | known), *tested, ["shipped"] * len(scored))
    validates = np.arange(len(labelled)) >= len(labelled) - len(valid)
    return replace(content, labelled=labelled, validates=validates)


def _frozen_pairs(
    files: DatasetFiles, name: str, nodes: Array, scored: tuple[int, ...]
) -> tuple[list[Array], list[Array]]:
    """Each scored relation's links, and its negatives. A pair that the file repeats counts each time."""
    with reading(files, name) as stream:
        kinds, *ends, linked = np.loadtxt(stream, np.int64, ndmin=2).T
        if not np.isin(ends, nodes).all():
            raise ValueError("it has a node that train.txt lacks")
    pairs = np.searchsorted(nodes, ends)
    links, negatives = ([pairs[:, (kinds == k) & (linked == label)] for k in scored] for label in (1, 0))
    return links, negatives
