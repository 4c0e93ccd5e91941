"""The floor that knows what became of each subject before."""

from typing import ClassVar

import numpy as np
import torch
from scipy import special
from torch import Tensor

from hgb.core.config import Training
from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.core.problem import Problem
from hgb.core.space import SHARED, Space
from hgb.core.timeline import Events
from hgb.nn import Encoder
from hgb.tasks import NodeRegression, NodeTask

DOUBT = 0.02  # keeps the logits finite, and changes no order


class EarlierLabels(Encoder):
    """Floor: the mean of the subject's own earlier labels, or for a number their median.

    It is for examples at a time. A subject without any gets that of all subjects' earlier labels. A label
    counts once it is known, and a validation label only after the last validation example.
    """

    tasks = ("node_classification", "node_regression")
    space: ClassVar[Space] = dict.fromkeys(SHARED, ())
    floor = emits_logits = inductive = keeps_time = needs_time = uses_labels = True
    types_read = ()
    place: Tensor

    def __init__(self, problem: Problem, config: Training) -> None:
        super().__init__()
        task, timeline, train, valid = problem.task, problem.graph.timeline, problem.train, problem.valid
        assert isinstance(task, NodeTask)
        if timeline is None:
            raise HGBError("earlier_labels needs examples at a time, as a split by time gives.")
        self.task, self.timeline, self.first_node = task, timeline, problem.graph.offsets[task.target]
        self.width = task.output_width(0)
        labelled = train + valid.take(np.isin(valid.queries, train.queries, invert=True))
        known = timeline.known[labelled.queries]
        known[len(train) :] = np.maximum(
            known[len(train) :], np.nextafter(timeline.stated[valid.queries].max(), np.inf)
        )
        if isinstance(task, NodeRegression):
            centre, scale = task.scaling(train.targets)
            labels = (labelled.targets[:, None] - centre) / scale
        else:
            labels = task.label_matrix(labelled.targets).astype(np.float64)
        # Each label is there twice: as its subject's, and as that of one owner who stands for all subjects.
        self.everyone = problem.graph.num_nodes[timeline.subject]
        owners = np.append(timeline.subjects[labelled.queries], np.full(len(labelled), self.everyone))
        self.events = Events(owners, np.tile(known, 2), owners)
        self.labels = labels[self.events.order % len(labelled)]
        self.register_buffer("place", torch.zeros(0), persistent=False)  # which follows the model to a device

    def forward(self, plan: Array) -> Tensor:
        examples = plan - self.first_node
        times = self.timeline.times[examples]
        own = np.stack(self.events.before(self.timeline.subjects[examples], times))
        shared = np.stack(self.events.before(np.full(len(plan), self.everyone), times))
        runs, run_of = np.unique(np.where(own[1] > own[0], own, shared).T, axis=0, return_inverse=True)
        return torch.from_numpy(self._summaries(runs)[run_of.ravel()]).to(self.place)

    def _summaries(self, runs: Array) -> Array:
        if isinstance(self.task, NodeRegression):
            medians = [np.median(self.labels[first:end]) if end > first else 0.0 for first, end in runs]
            return np.array(medians).reshape(-1, 1)
        sums = np.cumsum(np.vstack([np.zeros(self.width), self.labels]), axis=0)
        means = (sums[runs[:, 1]] - sums[runs[:, 0]]) / np.maximum(np.diff(runs), 1)
        shares = (1 - DOUBT) * means + DOUBT / 2
        return special.logit(shares) if getattr(self.task, "multi_label", False) else np.log(shares)
