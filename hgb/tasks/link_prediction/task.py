"""The task of telling links from unlinked pairs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph, Relation
from hgb.core.metric import Metric
from hgb.core.pairs import checked_ids, unordered_keys
from hgb.core.problem import Examples, Problem, Split
from hgb.tasks import toys
from hgb.tasks.base import Task
from hgb.tasks.edges import independent_ids, joined_pairs, without_links
from hgb.tasks.findings import Finding
from hgb.tasks.link_prediction.all_tails import RANKINGS, ScoreTails, filtered_metrics
from hgb.tasks.link_prediction.best_tails import LIST_METRICS, best_tails, list_metrics
from hgb.tasks.link_prediction.predictions import LinkPredictions
from hgb.tasks.negatives import draw_negatives

VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class LinkPrediction(Task):
    """A query is a row (position in `relations`, head, tail), each node by its id within its type.

    Targets say whether the pair is linked, and predictions are raw scores: higher means more likely.
    Training examples are all links; validation examples are links and negatives like the test's.

    Args:
        relations: The target relations.
        relation_ids: Their numbers in the dataset's files.
        independent: The other relations between a target's two node types that keep their edges between the
            nodes of a held-out link, since those are no trace of it.

    Shapes:
        Queries are `[pairs, 3]`, and targets and predictions `[pairs]`.
    """

    name: ClassVar[str] = "link_prediction"
    head = "hgb.heads:LinkHead"
    # The pairs' negatives can often be told by how they were drawn, so a full ranking comes first.
    core_metrics = ("roc_auc", "mrr")
    metrics = (*LIST_METRICS, *core_metrics)
    prediction_format = LinkPredictions
    suggests_links = True
    format_version = 1
    _own_metrics = {RANKINGS[0]: Metric(RANKINGS[0], "Filtered MRR", None, bounds=(0.0, 1.0), percent=True)}

    relations: tuple[Relation, ...]
    relation_ids: tuple[int, ...]
    independent: tuple[Relation, ...] = ()

    @property
    def embedded_types(self) -> frozenset[str]:
        return frozenset(end for relation in self.relations for end in (relation.head, relation.tail))

    @property
    def tuned_by(self) -> str:
        """Not the lists' metrics, which are 0 for every trial that finds no link among its best few tails."""
        return RANKINGS[0] if self.metrics[0] in LIST_METRICS else self.metrics[0]

    def links(self, graph: Graph) -> Examples:
        """Return the graph's edges in the target relations.

        Args:
            graph: The dataset's graph.
        """
        return pairs_as_examples([graph.edges[relation] for relation in self.relations], linked=True)

    def edges_of(self, examples: Examples) -> dict[Relation, Array]:
        parts = zip(self.relations, self.rows_by_relation(examples.queries), strict=True)
        return {relation: examples.queries[rows & examples.targets, 1:].T for relation, rows in parts}

    def rows_by_relation(self, queries: Array) -> list[Array]:
        """Return a boolean mask over the queries for each target relation.

        Args:
            queries: One row for each item.
        """
        return [queries[:, 0] == position for position in range(len(self.relations))]

    def split(self, graph: Graph, labelled: Examples, seed: int) -> Split:
        """The labelled links are the graph's own edges, so this splits the graph.

        Args:
            graph: The dataset's graph.
            labelled: The training and validation examples.
            seed: The run's seed.
        """
        random = np.random.RandomState(seed)
        shared = {r: edges for r, edges in graph.edges.items() if r not in self.independent}
        held_out = _hold_out(replace(graph, edges=shared), random)
        for relation in self.relations:
            if not held_out[relation].any():
                raise HGBError(
                    f"Seed {seed} holds no edge of {relation} out for validation. Each head's first edge "
                    f"trains and {VALIDATION_SHARE:.0%} of the others validate, so it needs more edges."
                )
        visible = replace(graph, edges={**graph.edges, **{r: shared[r][:, ~held_out[r]] for r in shared}})
        return self._split(graph, visible, [graph.edges[r][:, held_out[r]] for r in self.relations], random)

    def fixed_split(self, graph: Graph, train: Examples, valid: Examples, seed: int) -> Split:
        """The set says which links validate. The seed draws their negatives, unless the set has those too.

        Args:
            graph: The dataset's graph.
            train: The training examples.
            valid: The validation examples.
            seed: The run's seed.
        """
        links = list(self.edges_of(valid).values())
        visible = self.without_links(graph, links)
        if not valid.targets.all():
            return Split(visible, self.links(visible), valid)
        return self._split(graph, visible, links, np.random.RandomState(seed))

    def _split(
        self, graph: Graph, visible: Graph, links: list[Array], random: np.random.RandomState
    ) -> Split:
        held, adjacency = zip(self.relations, links, strict=True), graph.undirected()
        linked = joined_pairs(graph, self.independent) if self.independent else adjacency
        negatives = [
            draw_negatives(graph, relation, pairs[0], random, adjacency, linked).pairs
            for relation, pairs in held
        ]
        valid = pairs_as_examples(links, linked=True) + pairs_as_examples(negatives, linked=False)
        return Split(visible, self.links(visible), valid)

    def _without_traces(self, problem: Problem, queries: Array) -> Problem:
        """Links and negatives are treated alike, so no answer is read."""
        pairs = [queries[rows, 1:].T for rows in self.rows_by_relation(queries)]
        graph = self.without_links(problem.graph, pairs)
        is_whole = all(graph.edges[r].shape == each.shape for r, each in problem.graph.edges.items())
        return problem if is_whole else self.on_graph(problem, graph)

    def on_graph(self, problem: Problem, graph: Graph) -> Problem:
        return replace(problem, graph=graph, train=self.links(graph))

    def without_links(self, graph: Graph, links: list[Array]) -> Graph:
        """Return the graph with no edge, in either direction, between each target relation's given pairs.

        The `independent` relations stay whole.

        Args:
            graph: The dataset's graph.
            links: One array `[2, pairs]` for each target relation.
        """
        return without_links(graph, dict(zip(self.relations, links, strict=True)), self.independent)

    def score(self, truth: Examples, predicted: Array) -> dict[str, float]:
        parts, names = (
            self.rows_by_relation(truth.queries),
            [m for m in self.metrics if m not in LIST_METRICS],
        )
        return self.summarise([self._scores(names, truth.take(rows), predicted[rows]) for rows in parts])

    def new_answers(self, graph: Graph, truth: Examples) -> Examples:
        is_new = truth.targets.copy()
        for relation, rows in zip(self.relations, self.rows_by_relation(truth.queries), strict=True):
            if rows.any():
                is_new[rows] &= ~self.known_tails(graph, relation)[tuple(truth.queries[rows, 1:].T)]
        return Examples(truth.queries, is_new)

    def score_places(self, truth: Examples, places: Array) -> dict[str, float]:
        parts = [rows & truth.targets for rows in self.rows_by_relation(truth.queries)]
        if not all(rows.any() for rows in parts):
            return {}
        return self.summarise([list_metrics(truth.queries[rows], places[rows]) for rows in parts])

    def best_tails(self, graph: Graph, queries: Array, score_tails: ScoreTails) -> Array:
        """Return the 20 best new tails for each relation and head of the queries, sorted by those.

        Args:
            graph: Its links are not new.
            queries: Their tails are not read, and so get no advantage.
            score_tails: As for `rank_all_tails`.
        """
        parts = enumerate(zip(self.relations, self.rows_by_relation(queries), strict=True))
        return np.concatenate(
            [
                best_tails(np.unique(queries[rows, 1]), self.known_tails(graph, r), partial(score_tails, at))
                for at, (r, rows) in parts
            ]
        )

    def test_units(self, queries: Array) -> Array:
        return queries[:, 1]

    def rank_all_tails(self, graph: Graph, truth: Examples, score_tails: ScoreTails) -> dict[str, float]:
        scores = [
            filtered_metrics(links, self.known_tails(graph, relation, links), partial(score_tails, position))
            for position, (relation, links) in enumerate(self.edges_of(truth).items())
        ]
        return self.summarise(scores)

    @staticmethod
    def known_tails(graph: Graph, relation: Relation, *more_links: Array) -> sparse.csr_array:
        """Return the tails that are not new to a head, boolean `[heads, tails]`.

        Within one type a link counts both ways, and so does the head. `more_links` are `[2, links]` each.

        Args:
            graph: The dataset's graph.
            relation: The relation whose edges are known.
            *more_links: Further known links.
        """
        shape = graph.num_nodes[relation.head], graph.num_nodes[relation.tail]
        pairs = np.hstack([graph.edges[relation], *more_links])
        if relation.head == relation.tail:
            pairs = np.hstack([pairs, pairs[::-1], np.tile(np.arange(shape[0]), (2, 1))])
        return sparse.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=shape)

    def summarise(self, scores: list[dict[str, float]]) -> dict[str, float]:
        """Return each metric's mean over the relations and, with several, `metric:relation` for each.

        Args:
            scores: Each relation's scores by metric.
        """
        summary = {metric: fmean(each[metric] for each in scores) for metric in scores[0]}
        if len(scores) > 1:
            for relation, each in zip(self.relations, scores, strict=True):
                summary |= {f"{metric}:{relation}": value for metric, value in each.items()}
        return summary

    def global_pairs(self, graph: Graph, queries: Array) -> tuple[Array, Array]:
        """Return the queries' heads and tails as global ids.

        Args:
            graph: The dataset's graph.
            queries: One row for each item.
        """
        offsets = np.array([[graph.offsets[r.head], graph.offsets[r.tail]] for r in self.relations])
        heads, tails = (queries[:, 1:] + offsets[queries[:, 0]]).T
        return heads, tails

    def check(self, graph: Graph, labelled: Examples, queries: Array) -> None:
        queries = np.concatenate([labelled.queries, queries])
        checked_ids(queries[:, 0], len(self.relations), "relation")
        for relation, rows in zip(self.relations, self.rows_by_relation(queries), strict=True):
            for node_type, ids in zip(relation[::2], queries[rows, 1:].T, strict=True):
                checked_ids(ids, graph.num_nodes[node_type], node_type)

    def file_ids(self, graph: Graph, node_type: str) -> Array:
        return graph.nodes_of(node_type)

    def identity(self, graph: Graph) -> list[int]:
        return [*map(list(graph.edges).index, self.relations), *independent_ids(graph, self.independent)]

    def describe(self) -> dict[str, Any]:
        shown = {"independent": list(map(str, self.independent))} if self.independent else {}
        return {"targets": dict(zip(self.relation_ids, map(str, self.relations), strict=True)), **shown}

    def audit(self, graph: Graph, train: Examples, test: Examples) -> list[Finding]:
        from hgb.tasks.link_prediction.audit import check_links  # SciPy's tests are slow to import

        return check_links(self, graph, test)

    def shortcuts(self, graph: Graph, queries: Array, score: Callable) -> Iterable[tuple[float, str]]:
        from hgb.tasks.link_prediction.audit import shortcut_rules

        graph = replace(
            graph, edges={r: each for r, each in graph.edges.items() if r not in self.independent}
        )
        for rule, fix, holds in shortcut_rules(graph, *self.global_pairs(graph, queries)):
            scores = score(holds.astype(float))
            for relation in self.relations:
                found = scores.get(f"roc_auc:{relation}", scores["roc_auc"])
                yield found, f'the rule "{rule}" scores ROC-AUC {found:.1%} on {relation}. {fix}'

    def split_sizes(self, train: Examples, test: Examples) -> list[dict[str, Any]]:
        parts = {"train": train, "test": test, "test_negatives": Examples(test.queries, ~test.targets)}
        edges = {name: self.edges_of(part) for name, part in parts.items()}
        return [
            {"relation": str(r), **{name: edges[name][r].shape[1] for name in parts}} for r in self.relations
        ]

    @classmethod
    def toy_problem(cls) -> Problem:
        task, graph = cls((toys.BOUGHT,), (0,)), toys.planted_graph()
        graph, train, valid = task.split(graph, task.links(graph), 0)
        links = valid.take(valid.targets)
        strangers = Examples(links.queries ^ [0, 0, 1], ~links.targets)  # the next or previous item
        return Problem(task, graph, train, links + strangers)

    @classmethod
    def awkward_problems(cls) -> list[Problem]:
        task, graph = cls((toys.BOUGHT,), (0,)), toys.awkward_graph()
        pairs = np.array([[0, 0, 1], [0, 0, 4], [0, 11, 5], [0, 11, 0]])
        return [Problem(task, graph, task.links(graph), Examples(pairs, np.array([True, False] * 2)))]


def pairs_as_examples(pairs: list[Array], linked: bool) -> Examples:
    """`pairs` has one [2, pairs] array for each target relation."""
    positions = np.repeat(np.arange(len(pairs)), [each.shape[1] for each in pairs])
    queries = np.column_stack([positions, np.concatenate(pairs, axis=1).T])
    return Examples(queries, np.full(len(queries), linked))


def _hold_out(graph: Graph, random: np.random.RandomState) -> dict[Relation, Array]:
    """Which edges of each relation leave the graph.

    The choice is made per unordered pair of nodes, so that neither a reverse edge nor one of another
    relation shows a held-out link. As in HGB, each head keeps its first edge in each relation.
    """
    keys, firsts = [], []
    for relation, edges in graph.edges.items():
        heads, tails = edges
        keys.append(unordered_keys(graph, relation, edges))
        order = np.lexsort((tails, heads))
        firsts.append(keys[-1][order[np.unique(heads[order], return_index=True)[1]]])
    pairs = np.unique(np.concatenate(keys))
    leaves = random.random_sample(len(pairs)) < VALIDATION_SHARE
    leaves[np.searchsorted(pairs, np.concatenate(firsts))] = False
    return {
        relation: leaves[np.searchsorted(pairs, key)] for relation, key in zip(graph.edges, keys, strict=True)
    }
