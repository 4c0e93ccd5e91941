"""The task of ranking items for users."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph, Relation
from hgb.core.pairs import checked_ids
from hgb.core.problem import Examples, Problem, Split
from hgb.metrics.top_k import CUTOFF
from hgb.tasks import toys
from hgb.tasks.base import Task
from hgb.tasks.edges import independent_ids, without_links
from hgb.tasks.findings import Finding
from hgb.tasks.recommendation.audit import check_items
from hgb.tasks.recommendation.predictions import ItemPredictions

VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Recommendation(Task):
    """An example is an interaction: its query is a user, and its target an item. So users repeat.

    A prediction is a user's `CUTOFF` best items, best first, other than those that the user is known to have.

    Args:
        relation: The interactions, from users to items. All other relations are side information.
        items: How many of the first nodes of the tail's type are items. A knowledge graph has more entities.
        independent: The other relations between users and items that keep their edges between the
            nodes of a held-out interaction, since those are no trace of it.

    Shapes:
        Queries and targets are `[interactions]`, and predictions `[users, CUTOFF]`.
    """

    name: ClassVar[str] = "recommendation"
    head = "hgb.heads:ItemHead"
    metrics = core_metrics = (f"recall@{CUTOFF}", f"ndcg@{CUTOFF}")
    prediction_format = ItemPredictions
    suggests_links = True
    format_version = 1

    relation: Relation
    items: int
    independent: tuple[Relation, ...] = ()

    @property
    def embedded_types(self) -> frozenset[str]:
        return frozenset([self.relation.head, self.relation.tail])

    def split(self, graph: Graph, labelled: Examples, seed: int) -> Split:
        """Each user keeps one item, drawn at random, and each other one validates with the same chance.

        Args:
            graph: The dataset's graph.
            labelled: The training and validation examples.
            seed: The run's seed.
        """
        random = np.random.RandomState(seed)
        order = random.permutation(len(labelled))
        held_out = random.random_sample(len(labelled)) < VALIDATION_SHARE
        held_out[order[np.unique(labelled.queries[order], return_index=True)[1]]] = False
        if not held_out.any():
            raise HGBError(
                f"Seed {seed} holds no interaction out for validation. Each user keeps one item and "
                f"{VALIDATION_SHARE:.0%} of the others validate, so the dataset needs more interactions."
            )
        return self.fixed_split(graph, labelled.take(~held_out), labelled.take(held_out), seed)

    def fixed_split(self, graph: Graph, train: Examples, valid: Examples, seed: int) -> Split:
        """The validation pairs leave the graph, in either direction and in all but `independent` relations.

        Args:
            graph: The dataset's graph.
            train: The training examples.
            valid: The validation examples.
            seed: The run's seed.
        """
        return Split(without_links(graph, self.edges_of(valid), self.independent), train, valid)

    def on_graph(self, problem: Problem, graph: Graph) -> Problem:
        tail = self.relation.tail  # its new nodes are items, unless the type also holds other entities
        task = (
            replace(self, items=graph.num_nodes[tail])
            if self.items == problem.graph.num_nodes[tail]
            else self
        )
        known = Examples(*graph.edges[self.relation])
        return Problem(task, graph, known.take(known.targets < task.items), problem.valid)

    def edges_of(self, examples: Examples) -> dict[Relation, Array]:
        return {self.relation: np.stack([examples.queries, examples.targets])}

    def check(self, graph: Graph, labelled: Examples, queries: Array) -> None:
        checked_ids(np.concatenate([labelled.queries, queries]), graph.num_nodes[self.relation.head], "user")
        checked_ids(np.array([self.items - 1]), graph.num_nodes[self.relation.tail], "item")
        checked_ids(labelled.targets, self.items, "item")

    def matrix(self, graph: Graph, interactions: Examples) -> sparse.csr_array:
        """Return the interactions as a boolean matrix `[users, items]`.

        Args:
            graph: The dataset's graph.
            interactions: Users as queries, with items as targets.
        """
        entries = np.ones(len(interactions), bool), (interactions.queries, interactions.targets)
        return sparse.csr_array(entries, shape=(graph.num_nodes[self.relation.head], self.items))

    def users_and_items(self, graph: Graph) -> tuple[Array, Array]:
        """Return the global ids of the users, and of the items.

        Args:
            graph: The dataset's graph.
        """
        return graph.nodes_of(self.relation.head), graph.nodes_of(self.relation.tail)[: self.items]

    def totals(self, graph: Graph) -> dict[str, int]:
        """What papers state of such a set. The entities include the items.

        Args:
            graph: The dataset's graph.
        """
        triples = [edges.shape[1] for relation, edges in graph.edges.items() if relation != self.relation]
        return {
            "users": graph.num_nodes[self.relation.head],
            "items": self.items,
            "entities": graph.num_nodes[self.relation.tail],
            "relations": len(triples),
            "triples": sum(triples),
        }

    def identity(self, graph: Graph) -> list[int]:
        return [list(graph.edges).index(self.relation), self.items, *independent_ids(graph, self.independent)]

    def describe(self) -> dict[str, Any]:
        shown = {"independent": list(map(str, self.independent))} if self.independent else {}
        return {"target": str(self.relation), "items": self.items, **shown}

    def audit(self, graph: Graph, train: Examples, test: Examples) -> list[Finding]:
        return check_items(self.matrix(graph, train), self.matrix(graph, test))

    def caveats(self, graph: Graph, train: Examples, test: Examples) -> list[str]:
        both = self.matrix(graph, train).multiply(self.matrix(graph, test)).sum()
        caveat = f"{both} of the {len(test)} test pairs are also in train, and count as misses for any model."
        return [caveat] if both else []

    def split_sizes(self, train: Examples, test: Examples) -> list[dict[str, Any]]:
        return [
            {"counted": f"interactions with {self.items:,} items", "train": len(train), "test": len(test)},
            {
                "counted": "users",
                "train": len(np.unique(train.queries)),
                "test": len(np.unique(test.queries)),
            },
        ]

    @classmethod
    def toy_problem(cls) -> Problem:
        task, graph = cls(toys.BOUGHT, 60), toys.planted_graph()
        sequels = np.stack([np.arange(57), np.arange(3, 60)])  # so that a model can weigh two relations
        graph = replace(graph, edges={**graph.edges, Relation("item", "precedes", "item"): sequels})
        return Problem(task, *task.split(graph, Examples(*graph.edges[toys.BOUGHT]), 0))

    @classmethod
    def awkward_problems(cls) -> list[Problem]:
        graph, valid = toys.awkward_graph(), Examples(np.array([0, 0, 11]), np.array([1, 4, 5]))
        return [Problem(cls(toys.BOUGHT, 6), graph, Examples(*graph.edges[toys.BOUGHT]), valid)]
