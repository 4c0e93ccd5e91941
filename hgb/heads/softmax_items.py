"""Recommendation under the softmax loss of links."""

from collections.abc import Iterator
from math import ceil
from typing import Any, Literal

import numpy as np
from pydantic import Field

from hgb import ops
from hgb.core.config import hides_links
from hgb.core.problem import Problem
from hgb.heads.items import ItemConfig, ItemHead
from hgb.heads.softmax import SCORES_PER_CHUNK, Hide, RivalCount, SoftmaxLoss, cold_share, hidden_together
from hgb.nn import Encoder, PairDecoder, Step, step_random
from hgb.nn.memory import FLOAT


class SoftmaxItemConfig(ItemConfig):
    loss: Literal["softmax", "bpr"] = Field(
        "softmax", description="softmax over the items, with a step's interactions hidden, or HGB's bpr"
    )
    hide: Hide = 0.25
    rivals: RivalCount = 2048


class SoftmaxItems(ItemHead):
    """Trains as `LinkHead` does, unless `loss` is `bpr`. An epoch then takes a few steps, not hundreds."""

    Config = SoftmaxItemConfig
    _before_the_settings = ItemHead._before_the_settings | {"loss": "bpr"}

    def __init__(self, encoder: Encoder, problem: Problem, config: Any) -> None:
        super().__init__(encoder, problem, config)
        self.softmax = None
        if hides_links(config):
            self.softmax = SoftmaxLoss(self.graph, [self.task.relation], [self.trained], config.rivals)
            largest = ceil(config.hide * len(problem.train))
            self.batch_size = min(self.batch_size or largest, largest)

    def training_steps(self) -> Iterator[Step]:
        return self._softmax_steps(self.softmax) if self.softmax else super().training_steps()

    def step_bytes(self) -> int:
        scores = min(self.batch_size, len(self.users)) * self.softmax.most if self.softmax else 0
        return super().step_bytes() + 8 * FLOAT * min(SCORES_PER_CHUNK, scores)

    def _softmax_steps(self, softmax: SoftmaxLoss) -> Iterator[Step]:
        train, dot = self.problem.train, PairDecoder()
        links = np.column_stack([np.zeros(len(train), np.int64), train.queries, train.targets])
        ends = np.column_stack([self.users[train.queries], self.items[train.targets]])
        cold = cold_share(train.queries, self.problem.valid.queries)
        for rows in hidden_together(ends, self.batch_size, cold):
            pairs, rivals = ends[rows], softmax.draw(step_random())
            nodes = np.union1d(pairs, rivals[0].nodes)
            embeddings = self.encoder(plan := self.encoder.step_plan(nodes, pairs.T))
            users, items = (ops.take_rows(embeddings, each) for each in np.searchsorted(nodes, pairs.T))
            loss = softmax(dot, links[rows], (users * items).sum(dim=1), rivals, nodes, embeddings)
            yield Step(loss, nodes, embeddings, plan)
