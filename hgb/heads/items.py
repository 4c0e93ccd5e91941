"""Recommendation's sampling, BPR loss and ranking."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.nn import functional

from hgb import ops
from hgb.core.config import MostBatches, Training, grown_batch
from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.core.problem import Examples, Problem
from hgb.heads.base import NOT_FINITE, Columns, Head, Request
from hgb.heads.links import DEFAULT_TOP
from hgb.nn import Encoder, Step, step_random
from hgb.nn.memory import FLOAT, INDEX
from hgb.ops.best_columns import best_columns
from hgb.tasks.negatives import free_columns, stored_columns
from hgb.tasks.recommendation import CUTOFF, NO_ITEM, Recommendation

SCORES_PER_CHUNK = 2**23


class Recommending(Training):
    """For a head that brings its own loss."""

    epochs: int = 1000
    stop_on: str = f"recall@{CUTOFF}"
    batch_size: int = 1024
    weight_decay: float = 0.0


class ItemConfig(Recommending):
    l2: float = Field(1e-5, ge=0, description="L2 penalty on the embeddings that a step scores")
    most_batches: MostBatches = 128


class _BPRLoss(Function):
    """Of the users' rows, then their items', then the other items'. Autograd would copy those often."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, l2: float) -> Tensor:
        user, good, bad = rows.chunk(3)
        margins = torch.linalg.vecdot(user, gaps := bad - good)
        ctx.l2 = l2
        ctx.save_for_backward(rows, gaps, margins)
        return functional.softplus(margins).mean() + l2 / (2 * len(user)) * rows.flatten().dot(rows.flatten())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        rows, gaps, margins = ctx.saved_tensors
        share, user = grad / len(gaps), rows[: len(gaps)]
        slopes, out = share * margins.sigmoid()[:, None], rows * (share * ctx.l2)
        for part, factor, sign in zip(out.chunk(3), (gaps, user, user), (1, -1, 1), strict=True):
            part.addcmul_(slopes, factor, value=sign)
        return out, None


class ItemHead(Head):
    r"""Ranks items by their dot product with the user, under the BPR loss (Rendle et al., UAI 2009).

    $-\log \sigma(u^\top i - u^\top j)$, for an item $i$ that the user has and one $j$ that they lack.

    Shapes:
        queries: `[users]`, by id within their type. Returns every item's score, `[users, items]`.
    """

    Config: ClassVar[type[Training]] = ItemConfig
    export_options = ("ids", "all", "top")
    _before_the_settings: ClassVar[dict[str, Any]] = {"most_batches": 0}
    task: Recommendation

    def __init__(self, encoder: Encoder, problem: Problem, config: Any) -> None:
        super().__init__(encoder, problem, config)
        if getattr(config, "plan", None) != "sampled":
            most = getattr(config, "most_batches", 0)  # a head with a `Config` of its own may lack it
            self.batch_size = grown_batch(self.batch_size, len(problem.train), most)
        self.users, self.items = self.task.users_and_items(problem.graph)
        self.trained = self.task.matrix(problem.graph, problem.train)
        self.known = self.task.matrix(problem.graph, problem.train + problem.valid)
        counts = np.diff(self.trained.indptr)
        self.learners = np.flatnonzero((counts > 0) & (counts < len(self.items)))
        if not len(self.learners):
            raise HGBError("Every user has every item, so there is nothing to rank an item above.")
        # Ties follow a fixed shuffle, since ids in ascending order can follow popularity.
        self.precedence = np.random.RandomState(0).permutation(len(self.items))

    def item_scorer(self) -> Callable[[Array], Tensor]:
        """A function from users' global ids to `[users, items]`. A model's own head may override it."""
        embeddings, nodes = self.encoder(self._plan), self._candidates
        columns = ops.take_rows(embeddings, np.searchsorted(nodes, self.items)).T
        return lambda users: ops.take_rows(embeddings, np.searchsorted(nodes, users)) @ columns

    def forward(self, queries: Array) -> Tensor:
        return self.item_scorer()(self.users[queries])

    def training_steps(self) -> Iterator[Step]:
        """As in HGB, a step draws users uniformly, each with an item that it has and one that it lacks."""
        random, total = step_random(), len(self.problem.train)
        size, steps = (self.batch_size, total // self.batch_size + 1) if self.batch_size else (total, 1)
        users = np.concatenate(
            [random.choice(self.learners, size, replace=size > len(self.learners)) for _ in range(steps)]
        )
        liked, other = stored_columns(self.trained, users, random), free_columns(self.trained, users, random)
        triples = np.stack([self.users[users], self.items[liked], self.items[other]])
        for batch in np.split(triples, steps, axis=1):
            nodes = np.unique(batch) if self.encoder.plans_each_step else self._candidates
            plan = self.encoder.step_plan(nodes, batch[:2]) if self.encoder.plans_each_step else self._plan
            embeddings = self.encoder(plan)
            rows = ops.take_rows(embeddings, np.searchsorted(nodes, batch.ravel()))
            yield Step(_BPRLoss.apply(rows, self.config.l2), nodes, embeddings, plan)

    def step_nodes(self) -> Array:
        if not self.encoder.plans_each_step:
            return self._candidates
        batch = self._typical_batch()
        return np.concatenate([self.users[batch.queries], self.items[batch.targets]])

    def step_bytes(self) -> int:
        train, width = len(self.problem.train), self.encoder.width
        # An epoch's triples are drawn at once. A step holds their rows, two products and the gradients.
        triples = 8 * INDEX * max(train, self.batch_size) * self._trains()
        rows = 4 * 3 * (self.batch_size or train) * width
        ranking = 2 * (len(self.users) + len(self.items)) * width + self._scores_held()
        # Its large arrays do not fit into the gaps that the steps leave.
        return super().step_bytes() + triples + FLOAT * (rows * self._trains() + ranking)

    @torch.no_grad()
    def predict(self, queries: Array) -> Array:
        # The validation items are among a user's training items as far as the test is concerned.
        return self._lists(queries, self.known)

    def validation_scores(self) -> dict[str, float]:
        return self.task.score(self.problem.valid, self._lists(self.problem.valid.queries, self.trained))

    def export(self, request: Request) -> Iterator[Columns]:
        relation, graph = self.task.relation, request.known()
        known = self.task.matrix(graph, Examples(*graph.edges[relation]))
        user_ids, item_ids = request.ids(relation.head), request.ids(relation.tail)
        absent = np.isin(np.arange(len(self.items)), request.absent(relation.tail))
        count = min(request.options.get("top", DEFAULT_TOP), len(self.items))
        for users, items, scores in self._ranked(request.chosen(relation.head), known, count, absent):
            rows, ranks = np.nonzero(items != NO_ITEM)
            ranked = {"user": user_ids[users[rows]], "rank": ranks + 1, "item": item_ids[items[rows, ranks]]}
            yield ranked | {"score": scores[rows, ranks]}

    def _validation(self, wanted: set[str]) -> dict[str, float]:
        try:
            scores = self.validation_scores()
        except HGBError:  # it has diverged
            return {}
        return scores | ({"loss": self._validation_loss()} if "loss" in wanted else {})

    def _ranked(
        self, users: Array, barred: sparse.csr_array, count: int, absent: Array | None = None
    ) -> Iterator[tuple[Array, ...]]:
        """Some of the users at a time, with their best items and those items' scores."""
        for some, scores in self._scored(users):
            own = barred[some]
            if absent is not None and absent.any():
                own = own + sparse.csr_array(absent[None])[np.zeros(len(some), int)]
            items = best_columns(scores, own, self.precedence, count)
            if items is None:
                raise HGBError(NOT_FINITE)
            yield some, items, np.take_along_axis(scores, items, axis=1)

    def _scores_held(self) -> int:
        """Ranking makes a chunk while it still holds the one before."""
        return min(2 * max(SCORES_PER_CHUNK, len(self.items)), len(self.users) * len(self.items))

    def _lists(self, queries: Array, barred: sparse.csr_array) -> Array:
        users, rows = np.unique(queries, return_inverse=True)
        return np.concatenate([items for _, items, _ in self._ranked(users, barred, CUTOFF)])[rows]

    def _scored(self, users: Array) -> Iterator[tuple[Array, Array]]:
        score, step = self.item_scorer(), max(SCORES_PER_CHUNK // len(self.items), 1)
        for start in range(0, len(users), step):
            some = users[start : start + step]
            yield some, score(self.users[some]).detach().cpu().numpy()

    def _validation_loss(self) -> float:
        """BPR, against uniform items that are the same at every check."""
        valid, margins = self.problem.valid, []
        others = np.random.RandomState(0).randint(len(self.items), size=len(valid))
        for some, scores in self._scored(np.unique(valid.queries)):
            pairs = np.isin(valid.queries, some)
            rows = np.searchsorted(some, valid.queries[pairs])
            margins.append(scores[rows, others[pairs]] - scores[rows, valid.targets[pairs]])
        return functional.softplus(torch.from_numpy(np.concatenate(margins))).mean().item()

    @cached_property
    def _candidates(self) -> Array:
        return np.sort(np.concatenate([self.users, self.items]))

    @cached_property
    def _plan(self) -> Any:
        return self.encoder.plan(self._candidates)
