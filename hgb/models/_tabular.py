"""What `linear` and `gbdt` share: from a task to plain learning problems, and from a fit to outputs."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hgb.core.graph import Array
from hgb.core.space import SHARED, Space
from hgb.heads.calibration import prior_logits
from hgb.models._histories import Histories
from hgb.models._neighbourhoods import Neighbourhoods
from hgb.models._solved import AUTO, Solver
from hgb.nn import Encoder
from hgb.tasks import NodeClassification, NodeRegression, NodeTask, Problem

LOSSES = ("squared", "absolute")
UNSEEN = -30.0  # the logit of a class that no training node has
ENTRY = 8  # bytes of a sparse matrix's non-zero


Chosen = dict[str, Any]


class Target(NamedTuple):
    """One call of a library: a number, a yes or no, or one of several classes, numbered from 0."""

    outputs: Array  # the model's columns that its raw scores add to
    train: Array
    valid: Array  # -1 for a class that no training node has


class Tabular(Encoder):
    """A model of the rows of `Neighbourhoods`. A subclass writes `learn` and `scores`.

    Its outputs are logits, or the target in the unit of `NodeRegression.scaling`.
    """

    Recipe = Solver
    tasks = ("node_classification", "node_regression")
    task_defaults = {"node_classification": {"balance": AUTO}}  # on registered sets too: they have no paper
    space: ClassVar[Space] = {
        **dict.fromkeys(SHARED.keys() - {"features"}, ()),
        "id_hops": (0, 1, 2),
        "feature_hops": (0, 1, 2),
        "entries": (256, 1024, 4096),
    }
    emits_logits = True
    inductive = keeps_time = True
    row_width: int  # the numbers that `scores` holds for each row

    def __init__(self, problem: Problem, config: Any) -> None:
        super().__init__()
        assert isinstance(problem.task, NodeTask)
        self.config, self.width = config, problem.task.output_width(0)
        self.first_node = problem.graph.offsets[problem.task.target]
        graph, target = problem.graph, problem.task.target
        self.inputs = Histories(problem, config) if graph.timeline else Neighbourhoods(graph, target, config)
        self.register_buffer("offset", torch.zeros(self.width))  # of classes with nothing to learn
        self.chosen: Chosen = {}

    def learn(self, problem: Problem, targets: list[Target], given: Chosen | None) -> None:
        """Fit `inputs` and the model, and note in `chosen` what validation chose, unless that is `given`."""
        raise NotImplementedError

    def scores(self, rows: sparse.csr_array) -> Array:
        """The raw scores `[rows, width]` that the stored model gives rows of `inputs.matrix`."""
        raise NotImplementedError

    def solve(self, problem: Problem, given: Chosen | None) -> None:
        self.learn(problem, list(_targets(problem)), given)
        if isinstance(task := problem.task, NodeClassification):
            prior, is_learnt = prior_logits(task, problem.train.targets)
            fixed = np.where(is_learnt, 0, prior if task.multi_label else UNSEEN)
            self.get_buffer("offset").copy_(torch.from_numpy(fixed))

    def outputs(self, nodes: Array) -> Array:
        """The raw scores of nodes, by id within their type. They are 0 until there is a fit."""
        if not len(nodes) or not len(self.inputs["layout"]):
            return np.zeros((len(nodes), self.width))
        pieces = self.inputs.pieces(nodes, self.row_width)
        return np.concatenate([self.scores(self.inputs.matrix(each)) for each in pieces])

    def forward(self, plan: Array) -> Tensor:
        offset = self.get_buffer("offset")
        return torch.from_numpy(self.outputs(plan - self.first_node)).to(offset) + offset

    def report(self) -> dict[str, Any]:
        return {"chosen": self.chosen, "matrix": self.inputs.report()}


def _targets(problem: Problem) -> Iterator[Target]:
    task, train, valid = problem.task, problem.train.targets, problem.valid.targets
    if isinstance(task, NodeRegression):
        centre, scale = task.scaling(train)
        yield Target(np.array([0]), (train - centre) / scale, (valid - centre) / scale)
    elif train.ndim > 1:
        for label in np.flatnonzero(train.any(axis=0) & ~train.all(axis=0)):
            yield Target(np.array([label]), train[:, label].astype(int), valid[:, label].astype(int))
    elif len(seen := np.unique(train)) > 1:
        # Two classes have one score, the second's logit over the first's.
        known = np.where(np.isin(valid, seen), np.searchsorted(seen, valid), -1)
        yield Target(seen[1:] if len(seen) == 2 else seen, np.searchsorted(seen, train), known)
