"""Relations as matrices, and each relation's reverse."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from hgb.core.graph import Array, Graph, Relation
from hgb.core.timeline import Timeline


def adjacency(graph: Graph, relation: Relation) -> sparse.csr_array:
    """Boolean [heads, tails]. An edge that is stored twice counts once."""
    heads, tails = graph.edges[relation]
    shape = graph.num_nodes[relation.head], graph.num_nodes[relation.tail]
    return sparse.csr_array((np.ones(len(heads), bool), (heads, tails)), shape=shape)


@dataclass(frozen=True, eq=False)
class Edited(Graph):
    """A graph with other edges than a model was trained on.

    The `original` edges still decide each relation's reverse and the meta-paths, so that the weights fit.
    """

    original: Mapping[Relation, Array]
    timeline: Timeline | None = field(kw_only=True)  # required: without it, a model would read the future


def schema_edges(graph: Graph) -> dict[Relation, Array]:
    """The edges that decide which relations are in use, and which are each other's reverses."""
    original = graph.original if isinstance(graph, Edited) else {}
    return {relation: original.get(relation, edges) for relation, edges in graph.edges.items()}


@dataclass(frozen=True, eq=False)
class TwoWay:
    """A graph in which every relation has a reverse. A symmetric relation is its own."""

    graph: Graph
    reverse: Mapping[Relation, Relation]
    added: frozenset[Relation]  # the reverses that the dataset does not store

    @cached_property
    def forwards(self) -> list[Relation]:
        """The first relation of each pair."""
        places = {relation: at for at, relation in enumerate(self.graph.edges)}
        return [relation for relation, at in places.items() if at <= places[self.reverse[relation]]]

    def direction(self, relation: Relation) -> tuple[int, int]:
        """The position of the relation's pair in `forwards`, and 1, -1 for the reverse or 0 if symmetric."""
        if relation in self.forwards:
            return self.forwards.index(relation), int(self.reverse[relation] != relation)
        return self.forwards.index(self.reverse[relation]), -1


def two_way(graph: Graph) -> TwoWay:
    """Pair each relation with a stored one that is its exact transpose, or else add `rev_<name>`."""
    whole = replace(graph, edges=schema_edges(graph))
    matrices = {relation: adjacency(whole, relation) for relation in graph.edges}
    edges, reverse = dict(graph.edges), dict[Relation, Relation]()
    # Only a relation with the mirrored sums of ends can be a transpose, which spares comparing all pairs.
    sums = {relation: [int(each.sum()) for each in matrix.nonzero()] for relation, matrix in matrices.items()}
    alike = defaultdict(list)
    for relation in matrices:
        alike[relation.head, relation.tail, *sums[relation]].append(relation)
    for relation, matrix in matrices.items():
        if relation in reverse:
            continue
        transposes = (
            other
            for other in alike[relation.tail, relation.head, *reversed(sums[relation])]
            if other not in reverse
            and graph.timeline is None  # a later row could decide it
            and (matrices[other] != matrix.T).nnz == 0
        )
        partner = next(transposes, None)
        if partner is None:
            partner = Relation(relation.tail, f"rev_{relation.name}", relation.head)
            while partner in edges:
                partner = partner._replace(name=f"{partner.name}_")
            edges[partner] = graph.edges[relation][::-1]
        reverse[relation], reverse[partner] = partner, relation
    if timeline := graph.timeline:
        times = {reverse[relation]: each for relation, each in timeline.edges.items() if relation in reverse}
        graph = replace(graph, timeline=replace(timeline, edges={**timeline.edges, **times}))
    independent = graph.independent | {
        reverse[each] for each in graph.independent if each in reverse and reverse[each] not in graph.edges
    }
    return TwoWay(
        replace(graph, edges=edges, independent=independent),
        reverse,
        frozenset(edges) - frozenset(graph.edges),
    )
