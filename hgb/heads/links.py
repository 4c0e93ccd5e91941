"""Link prediction's negatives, decoder and loss."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from hgb import ops
from hgb.core.config import Listed, Training, hides_links
from hgb.core.errors import HGBError
from hgb.core.graph import Array, Relation
from hgb.core.names import find_name, require_name
from hgb.core.problem import Examples, Problem
from hgb.heads.base import Columns, Head, Request, finite
from hgb.heads.softmax import SCORES_PER_CHUNK, Hide, RivalCount, SoftmaxLoss, cold_share, hidden_together
from hgb.nn import Encoder, PairDecoder, Step, step_random
from hgb.nn.decoders import make_decoder
from hgb.nn.memory import FLOAT, INDEX, STORED_EDGE, TRAINED_EDGE
from hgb.tasks import LinkPrediction
from hgb.tasks.link_prediction.all_tails import RANKINGS, SCORES_PER_CALL
from hgb.tasks.link_prediction.best_tails import LIST_METRICS, places_in

log = logging.getLogger(__name__)

DEFAULT_TOP = 10
SCORES_PER_PIECE = 2**22
SCORES_PER_CHECK, FEWEST_HEADS = 2**25, 500


class LinkScoring(Training):
    """For a head that has nothing to train."""

    valid_negatives: Literal["uniform", "two_hop"] = Field(
        "uniform",
        description="stop on uniform negatives, always redrawn, or on fixed ones (two_hop)",
    )
    test_reverses: Literal["hide", "keep"] = Field(
        "hide", description="hide the edges between a test pair's nodes, or keep them as some papers do"
    )


class LinkTraining(LinkScoring):
    """For a head that brings its own decoder, and trains."""

    stop_on: Listed = "filtered_mrr"
    loss: Literal["softmax", "bce"] = Field(
        "softmax", description="softmax over the tails, with a step's links hidden, or HGB's bce"
    )
    hide: Hide = 0.25
    rivals: RivalCount = 2048


class LinkConfig(LinkTraining):
    decoder: Literal["dot", "distmult", "bilinear"] = Field(
        "bilinear", description="dot, distmult or bilinear"
    )


@dataclass(frozen=True, eq=False)
class TailScorer:
    """Scores some heads with every tail. It needs no encoder, so a worker can hand it back."""

    decoder: PairDecoder
    embeddings: Tensor
    firsts: Array  # [target relations, 2]: the rows of the first head and the first tail
    tail_counts: Array

    @torch.no_grad()
    def __call__(self, position: int, heads: Array) -> Array:
        first_head, first_tail = self.firsts[position]
        tails = self.embeddings[first_tail : first_tail + self.tail_counts[position]]
        scores = self.decoder.all_pairs(position, ops.take_rows(self.embeddings, heads + first_head), tails)
        return scores.cpu().numpy()

    def on_cpu(self) -> Self:
        return replace(self, decoder=self.decoder.cpu(), embeddings=self.embeddings.cpu())


class LinkHead(Head):
    r"""Scores pairs with the `decoder` setting, and trains on the `loss` setting.

    Under `softmax`, a link $(h, t)$ costs $-\log(e^{c s_{ht}} / (e^{c s_{ht}} + \sum_j e^{c s_{hj}}))$, where
    $j$ runs over the tails that $h$ lacks and the scale $c$ is learned. Under `bce`, the method `loss` gets
    each link and one negative.

    Shapes:
        queries: `[pairs, 3]`: the relation's position, then head and tail by id within their types. Returns
        raw scores `[pairs]`.
    """

    Config: ClassVar[type[Training]] = LinkConfig
    export_options = ("ids", "all", "top", "relation")
    task_defaults = {"link_prediction if loss=bce": {"stop_on": "loss"}}
    _before_the_settings = {"loss": "bce", "test_reverses": "keep"}
    _as_published = ("loss",)
    _rankings = RANKINGS
    task: LinkPrediction
    decoder: PairDecoder

    def __init__(self, encoder: Encoder, problem: Problem, config: Any) -> None:
        super().__init__(encoder, problem, config)
        self.decoder, self.candidates = (
            self.make_decoder(),
            self.graph.nodes_of_types(self.task.embedded_types),
        )
        self.tail_counts = np.array([self.graph.num_nodes[each.tail] for each in self.task.relations])
        self.softmax = None
        if hides_links(config):
            if type(self).loss is not LinkHead.loss:
                raise HGBError(
                    f"{type(self).__name__}.loss scores pairs, which only the setting loss=bce does."
                )
            known = [self.task.known_tails(self.graph, each) for each in self.task.relations]
            self.softmax = SoftmaxLoss(self.graph, self.task.relations, known, config.rivals)
            largest = ceil(config.hide * len(problem.train))
            self.batch_size = min(self.batch_size or largest, largest)

    def make_decoder(self) -> PairDecoder:
        """The decoder. A model that scores pairs in its own way overrides this."""
        sizes = len(self.task.relations), self.encoder.width, len(self.graph.edges)
        return make_decoder(self.config.decoder, *sizes, as_dot=hides_links(self.config))

    def nodes_of(self, queries: Array) -> Array:
        return np.column_stack(self.task.global_pairs(self.graph, queries))

    def loss(self, outputs: Tensor, targets: Array) -> Tensor:
        answers = ops.to_device(targets, outputs.device, outputs.dtype)
        return functional.binary_cross_entropy_with_logits(outputs, answers)

    def forward(self, queries: Array) -> Tensor:
        return self._scores(queries, self.candidates, self.encoder(self._plan))

    def training_steps(self) -> Iterator[Step]:
        return self._softmax_steps(self.softmax) if self.softmax else self._pair_steps()

    def _softmax_steps(self, softmax: SoftmaxLoss) -> Iterator[Step]:
        for links in self._whole_pairs():
            pairs, rivals = self.nodes_of(links), softmax.draw(step_random())
            nodes = np.flatnonzero(
                np.bincount(np.concatenate([pairs.ravel(), *(each.nodes for each in rivals)]))
            )
            embeddings = self.encoder(plan := self.encoder.step_plan(nodes, pairs.T))
            own = self._scores(links, nodes, embeddings)
            yield Step(softmax(self.decoder, links, own, rivals, nodes, embeddings), nodes, embeddings, plan)

    def _whole_pairs(self) -> list[Array]:
        links, valid = self.problem.train.queries, self.problem.valid
        pairs, validated = self.nodes_of(links), self.nodes_of(valid.queries[valid.targets])
        cold = cold_share(pairs.ravel(), validated[:, 0])
        return [links[each] for each in hidden_together(pairs, self.batch_size, cold)]

    def _pair_steps(self) -> Iterator[Step]:
        for batch in map(self._with_negatives, self._batches()):
            if self.encoder.plans_each_step:
                pairs = self.nodes_of(batch.queries)
                nodes = np.unique(pairs)
                plan = self.encoder.step_plan(nodes, pairs[batch.targets].T)
            else:
                nodes, plan = self.candidates, self._plan
            embeddings = self.encoder(plan)
            loss = self.loss(self._scores(batch.queries, nodes, embeddings), batch.targets)
            yield Step(loss, nodes, embeddings, plan)

    def validation_scores(self) -> dict[str, float]:
        pairs, scorer = super().validation_scores(), self.tail_scorer()
        return self._list_scores(scorer) | pairs | self._ranking_scores(scorer)

    def step_nodes(self) -> Array:
        if not self.encoder.plans_each_step:
            return self.candidates
        rivals = self.softmax.draw(np.random.RandomState(0)) if self.softmax else ()
        return np.concatenate([super().step_nodes(), *(each.nodes for each in rivals)])

    def step_bytes(self) -> int:
        train, valid = len(self.problem.train), len(self.problem.valid)
        links = min(self.batch_size or train, train) * self._trains()
        # A pair has its query twice, its ends and two orders, and is an edge of a block.
        # Each distinct head has a row, and in training also a query and a gradient.
        pair = 10 * INDEX + STORED_EDGE + TRAINED_EDGE
        rows = min(max(3 * links, valid), len(self.candidates)) * self.encoder.width
        # Ranking holds a chunk of scores twice and a mask. The softmax holds them in four forms, each
        # with a gradient.
        scores = 3 * min(SCORES_PER_CALL, len(self.candidates) * int(self.tail_counts.max()))
        if self.softmax:
            scores = max(
                scores, 8 * min(SCORES_PER_CHUNK, min(links, len(self.candidates)) * self.softmax.most)
            )
        return super().step_bytes() + pair * max(2 * links, valid) + FLOAT * (rows + scores)

    def export(self, request: Request) -> Iterator[Columns]:
        name = request.options.get("relation")
        relations = [self._relation(name)] if name else self.task.relations
        if "ids" in request.options and len({each.head for each in relations}) > 1:
            listed = ", ".join(map(str, relations))
            raise HGBError(f"The ids could be of several node types. Choose a --relation from: {listed}.")
        chosen, score, graph = (
            [request.chosen(r.head) for r in relations],
            self.tail_scorer(),
            request.known(),
        )
        for relation, wanted in zip(relations, chosen, strict=True):
            known = self.task.known_tails(graph, relation)
            head_ids, tail_ids = request.ids(relation.head), request.ids(relation.tail)
            step = max(SCORES_PER_PIECE // len(tail_ids), 1)
            for heads in np.split(wanted, range(step, len(wanted), step)):
                scores = finite(torch.as_tensor(score(self.task.relations.index(relation), heads))).float()
                scores.numpy()[known[heads].nonzero()] = scores.numpy()[
                    :, request.absent(relation.tail)
                ] = -np.inf
                best = scores.topk(min(request.options.get("top", DEFAULT_TOP), len(tail_ids)))
                rows, ranks = np.nonzero(best.values.numpy() > -np.inf)
                yield {
                    "relation": np.full(len(rows), str(relation), object),
                    "head": head_ids[heads[rows]],
                    "rank": ranks + 1,
                    "tail": tail_ids[best.indices.numpy()[rows, ranks]],
                    "score": best.values.numpy()[rows, ranks],
                }

    def tail_scorer(self) -> TailScorer:
        graph, relations = self.graph, self.task.relations
        ends = [[graph.offsets[each.head], graph.offsets[each.tail]] for each in relations]
        firsts = np.searchsorted(self.candidates, ends)
        return TailScorer(self.decoder, self.encoder(self._plan).detach(), firsts, self.tail_counts)

    def _report(self) -> dict[str, Any]:
        hides = type(self.encoder).step_plan is not Encoder.step_plan
        if self.softmax and not hides:
            log.info(
                "%s has no `step_plan`, so it trained with its links in view.", type(self.encoder).__name__
            )
        return super()._report() | ({"links_hidden": hides} if self.softmax else {})

    def _relation(self, name: str) -> Relation:
        """By its full name, or by its middle part where that tells it from the others."""
        if len(short := [each for each in self.task.relations if find_name(name, [each.name])]) == 1:
            return short[0]
        if short:
            raise HGBError(f"The relation {name!r} is ambiguous. Write {' or '.join(map(str, short))}.")
        full = {str(each): each for each in self.task.relations}
        return full[require_name("relation", name, full)]

    def _validation(self, wanted: set[str]) -> dict[str, float]:
        of_tails = wanted & {*RANKINGS, *LIST_METRICS, *["loss"] * bool(self.softmax)}
        scores = super()._validation(wanted - of_tails) if wanted - of_tails else {}
        if self.softmax:
            scores.pop("loss", None)  # that of the pairs
        if not of_tails:
            return scores
        scorer, valid = self.tail_scorer(), self.problem.valid
        if self.softmax:
            links, at = valid.queries[valid.targets], (self.candidates, scorer.embeddings)
            rivals = self.softmax.draw(np.random.RandomState(0))
            loss = self.softmax(self.decoder, links, self._scores(links, *at), rivals, *at)
            scores["loss"] = self._to_host(loss)[0].item()
        with suppress(HGBError):  # it has diverged
            scores |= self._ranking_scores(scorer) if of_tails & {*RANKINGS} else {}
            scores |= self._list_scores(scorer) if of_tails & {*LIST_METRICS} else {}
        return scores

    def _ranking_scores(self, scorer: TailScorer) -> dict[str, float]:
        return self.task.rank_all_tails(self.graph, self._ranked_links, scorer)

    def _list_scores(self, scorer: TailScorer) -> dict[str, float]:
        links = self._ranked_links
        lists = self.task.best_tails(self.graph, links.queries, scorer)
        return self.task.score_places(links, places_in(lists, links.queries))

    @cached_property
    def _ranked_links(self) -> Examples:
        """The validation links, or those of a fixed sample of heads where all would cost too much."""
        valid, parts = self.problem.valid, []
        for rows, tails in zip(self.task.rows_by_relation(valid.queries), self.tail_counts, strict=True):
            links = valid.queries[rows & valid.targets]
            heads = np.random.RandomState(0).permutation(np.unique(links[:, 1]))
            parts.append(links[np.isin(links[:, 1], heads[: max(SCORES_PER_CHECK // tails, FEWEST_HEADS)])])
        return Examples(links := np.concatenate(parts), np.ones(len(links), bool))

    def _validation_outputs(self) -> tuple[Tensor, Examples]:
        valid = self.problem.valid
        if self.config.valid_negatives == "uniform":
            valid = self._with_negatives(valid.take(valid.targets))
        return self(valid.queries), valid

    @cached_property
    def _plan(self) -> Any:
        # A batch's receptive field is nearly all of this one, and would have to be rebuilt at every step.
        return self.encoder.plan(self.candidates)

    def _with_negatives(self, links: Examples) -> Examples:
        """Add one pair per link, with its head and a uniform tail. As in HGB, that may be a true link."""
        queries = links.queries.copy()
        queries[:, 2] = torch.rand(len(links), dtype=torch.float64).numpy() * self.tail_counts[queries[:, 0]]
        return links + Examples(queries, np.zeros(len(links), bool))

    def _scores(self, queries: Array, nodes: Array, embeddings: Tensor) -> Tensor:
        """`nodes` are sorted. Grouped by head the pairs form a block, which spares a row per pair."""
        heads, tails = np.searchsorted(nodes, self.task.global_pairs(self.graph, queries))
        order = np.lexsort((heads, queries[:, 0]))
        scores = []
        for position in np.unique(queries[:, 0]).tolist():
            rows = order[queries[order, 0] == position]
            distinct, starts = np.unique(heads[rows], return_index=True)
            pairs = ops.Block(
                np.append(starts, len(rows)), tails[rows], np.zeros(len(rows)), len(embeddings), 1
            )
            scores.append(self.decoder(position, ops.take_rows(embeddings, distinct), embeddings, pairs))
        return ops.take_rows(torch.cat(scores), np.argsort(order))
