"""Link prediction's negatives, decoder and loss."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hgb import ops
from hgb.core.config import LinkBatches, LinkTraining
from hgb.core.graph import Array
from hgb.core.problem import Examples, Problem
from hgb.nn.decoders import make_decoder
from hgb.nn.encoder import Encoder
from hgb.tasks.link_prediction import LinkPrediction
from hgb.training.pipeline import Pipeline, finite


class LinkPipeline(Pipeline):
    def __init__(self, encoder: Encoder, problem: Problem, config: LinkBatches) -> None:
        super().__init__()
        assert isinstance(problem.task, LinkPrediction)
        self.encoder, self.problem, self.task, self.config = encoder, problem, problem.task, config
        graph, relations = problem.graph, self.task.relations
        decoder = encoder.own_decoder()
        if decoder is None:
            assert isinstance(config, LinkTraining)
            decoder = make_decoder(config.decoder, len(relations), encoder.width, len(graph.edges))
        self.decoder = decoder
        end_types = {end for relation in relations for end in (relation.head, relation.tail)}
        self.candidates = np.concatenate(
            [graph.nodes_of(each) for each in graph.num_nodes if each in end_types]
        )
        self.tail_counts = np.array([graph.num_nodes[relation.tail] for relation in relations])

    def training_losses(self) -> Iterator[Tensor]:
        links = self.problem.train
        for rows in torch.randperm(len(links)).split(self.config.batch_size):
            yield self._loss(self._with_negatives(links.take(rows.numpy())))

    def validation_loss(self) -> float:
        valid = self.problem.valid
        if self.config.valid_negatives == "uniform":
            valid = self._with_negatives(valid.take(valid.targets))
        return self._loss(valid).item()

    def predict(self, queries: Array) -> Array:
        return finite(self.scores(queries)).cpu().numpy()

    def tail_scorer(self) -> Callable[[int, Array], Array]:
        """A function from a target relation's position and some heads to their scores with every tail."""
        graph, embeddings = self.problem.graph, self.encoder(self._plan)

        @torch.no_grad()
        def score(position: int, heads: Array) -> Array:
            relation = self.task.relations[position]
            first_head, first_tail = self._rows([graph.offsets[relation.head], graph.offsets[relation.tail]])
            tails = embeddings[first_tail : first_tail + self.tail_counts[position]]
            scores = self.decoder.all_pairs(position, ops.take_rows(embeddings, heads + first_head), tails)
            return scores.cpu().numpy()

        return score

    @cached_property
    def _plan(self) -> Any:
        # A batch's receptive field is nearly all of this one, and would have to be rebuilt at every step.
        return self.encoder.plan(self.candidates)

    def _rows(self, nodes: Any) -> Array:
        return np.searchsorted(self.candidates, nodes)

    def _with_negatives(self, links: Examples) -> Examples:
        """Add one pair per link, with its head and a uniform tail. As in HGB, that may be a true link."""
        queries = links.queries.copy()
        queries[:, 2] = torch.rand(len(links), dtype=torch.float64).numpy() * self.tail_counts[queries[:, 0]]
        return links + Examples(queries, np.zeros(len(links), bool))

    def _loss(self, examples: Examples) -> Tensor:
        scores = self.scores(examples.queries)
        return functional.binary_cross_entropy_with_logits(scores, torch.tensor(examples.targets).to(scores))

    def scores(self, queries: Array) -> Tensor:
        """Raw scores. Grouped by head the pairs form a block, so no [pairs, width] tensor is built."""
        embeddings = self.encoder(self._plan)
        heads, tails = map(self._rows, self.task.global_pairs(self.problem.graph, queries))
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
