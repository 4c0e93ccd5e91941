"""A model that is made of other models. `hgb.training.portfolio` trains and chooses them."""

from collections.abc import Sequence
from math import log
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.core.problem import Problem
from hgb.heads.base import NO_LAYERS, Head
from hgb.heads.classes import ClassHead
from hgb.nn import Encoder


class Portfolio(Encoder):
    """Averages its members' answers for nodes: their calibrated probabilities, or their values.

    Its `Config` has the setting `portfolio`, which names the models to try.

    Attributes:
        members: The trained heads of the chosen models, by name.
        own_columns: The models that are also tried without any edge, to tell what the graph adds.
    """

    own_columns: ClassVar[Sequence[str]] = ()
    emits_logits = inductive = keeps_time = True

    def __init__(self, problem: Problem, config: Any) -> None:
        super().__init__()
        self.task = cast(Any, problem.task)
        self.width, self.members = self.task.output_width(0), nn.ModuleDict()
        self.first_node = problem.graph.offsets[self.task.target]

    def forward(self, plan: Array) -> Tensor:
        members: list[Any] = list(self.members.values())
        return self.average([self.answer(each, plan - self.first_node) for each in members])

    def last_hidden_states(self, nodes: Array) -> Tensor:
        """Those of the members that have layers, side by side.

        Args:
            nodes: Global ids, sorted and without repeats.
        """
        members: list[Any] = [each for each in self.members.values() if list(each.parameters())]
        if not members:
            raise HGBError(f"This run chose {' and '.join(self.members)}. {NO_LAYERS}")
        return torch.cat([each.embeddings_of(nodes) for each in members], dim=1)

    @staticmethod
    def answer(member: Head, queries: Array) -> Tensor:
        """A member's outputs, in the form that `average` takes.

        Args:
            member: Its trained head.
            queries: Nodes by id within the target type.
        """
        return member.calibrated_logits(queries) if isinstance(member, ClassHead) else member(queries)

    def average(self, answers: list[Tensor]) -> Tensor:
        """The logits of the mean probabilities, or the mean values.

        Args:
            answers: Each member's, `[nodes, width]`.
        """
        stacked = torch.stack(answers)
        if not self.task.named_classes():
            return stacked.mean(dim=0)
        if self.task.multi_label:
            return logsigmoid(stacked).logsumexp(dim=0) - logsigmoid(-stacked).logsumexp(dim=0)
        return stacked.logsumexp(dim=0) - log(len(answers))
