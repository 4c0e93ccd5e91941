"""One problem under two numberings of its nodes, for the check that no model reads their order."""

from dataclasses import replace

import numpy as np

from hgb.core.graph import Array, Graph
from hgb.core.problem import Examples, Problem
from hgb.tasks import Task, toys

SUBJECT, GROUPS = toys.BOUGHT.head, 3


def numbered_twice(task: type[Task]) -> tuple[Problem, Problem] | None:
    """Neither edges nor features tell the answers. The ids do in the first problem, and not in the second.

    None, unless the task's toy problem is on the planted graph.
    """
    if task.__module__.partition(".")[0] != "hgb" or not task.transductive:
        return None
    problem = _blinded(task.toy_problem())
    count = problem.graph.num_nodes[SUBJECT]
    shuffled = np.random.RandomState(0).permutation(count)
    by_group = np.argsort(np.lexsort((shuffled, np.arange(count) % GROUPS)))
    return _renumbered(problem, by_group), _renumbered(problem, shuffled)


def _blinded(problem: Problem) -> Problem:
    """Half of the subjects validate. No subject has an edge of its own, but for its training examples."""
    task, graph, count = problem.task, problem.graph, problem.graph.num_nodes[SUBJECT]
    train = problem.train.take(_subjects(problem.train) < count // 2)
    valid = problem.valid.take(_subjects(problem.valid) >= count // 2)
    alike = np.stack([np.arange(count), np.zeros(count, np.int64)])
    edges = {**graph.edges, toys.BOUGHT: alike, **task.edges_of(train)}
    return Problem(task, replace(graph, edges=edges), train, valid)


def _renumbered(problem: Problem, new_ids: Array) -> Problem:
    def examples(old: Examples) -> Examples:
        new = replace(old, queries=old.queries.copy())
        _subjects(new)[:] = new_ids[_subjects(old)]
        return new

    graph, (heads, tails) = problem.graph, problem.graph.edges[toys.BOUGHT]
    rows = graph.features[SUBJECT]
    assert rows is not None
    edges = {**graph.edges, toys.BOUGHT: np.stack([new_ids[heads], tails])}
    graph = Graph(graph.num_nodes, edges, {**graph.features, SUBJECT: rows[np.argsort(new_ids)]})
    return Problem(problem.task, graph, examples(problem.train), examples(problem.valid))


def _subjects(examples: Examples) -> Array:
    """A view of the column that names the node, or the head of a pair."""
    return examples.queries if examples.queries.ndim == 1 else examples.queries[:, -2]
