"""How much the validation scores fall when a trained model loses one relation."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgb.core.errors import HGBError
from hgb.core.graph import Relation
from hgb.core.problem import Problem
from hgb.heads import Head
from hgb.training.fit import Predictor
from hgb.training.portfolio import rebuilt
from hgb.walks.relations import Edited, TwoWay, two_way

log = logging.getLogger(__name__)

MOST_OUTPUTS = 2**22  # that are compared, to tell a relation that is not read from one that does not help
NOT_READ = "Not measured: no output changes, so the model does not read this relation when it predicts."


class Removal(NamedTuple):
    relations: list[str]  # one, and its reverse if the dataset stores that
    edges: int
    scores: dict[str, float] | None  # on validation, without it
    why_not: str = ""


def removals(trained: Predictor, problem: Problem, most: int) -> tuple[list[Removal], int]:
    """For the `most` relations with the most edges. Also gives how many have any edge."""
    schema, edges = two_way(problem.graph), problem.graph.edges
    used = sorted((each for each in schema.forwards if edges[each].size), key=lambda each: -edges[each].size)
    return list(_each(trained, problem, schema, used[:most])) if most else [], len(used)


def _each(trained: Predictor, problem: Problem, schema: TwoWay, chosen: list[Relation]) -> Iterator[Removal]:
    learnt, whole, outputs = _learnt(trained, problem), trained.validation_scores(), _outputs(trained)
    graph = problem.graph
    for relation in chosen:
        log.info("Validating without %s", relation)
        removed = {each: schema.graph.edges[each] for each in (relation, schema.reverse[relation])}
        edges = {each: pairs[:, :0] if each in removed else pairs for each, pairs in graph.edges.items()}
        if timeline := graph.timeline:
            times = {each: own[: edges[each].shape[1]] for each, own in timeline.edges.items()}
            timeline = replace(timeline, edges=times)
        edited = Edited(graph.num_nodes, edges, graph.features, removed, timeline=timeline)
        emptied = replace(problem, graph=edited)
        about = [str(each) for each in removed if each in edges], graph.edges[relation].shape[1]
        try:
            without = replace(trained, model=_with_weights(rebuilt(trained, emptied), trained.model, learnt))
            scores = without.validation_scores()
            is_read = scores != whole or not torch.equal(_outputs(without), outputs)
        except Exception as error:  # a model that was not written for an empty relation can raise anything
            cause = error if isinstance(error, HGBError) else f"{type(error).__name__}: {error}"
            yield Removal(*about, None, f"Not measured: the model cannot run without it. {str(cause)[:300]}")
        else:
            yield Removal(*about, scores) if is_read else Removal(*about, None, NOT_READ)


def _learnt(trained: Predictor, problem: Problem) -> dict[str, Tensor]:
    """The saved tensors, less the fixed ones that come from the data. Those could bring the edges back."""
    fresh = rebuilt(trained, problem).state_dict()
    trains = {
        name for name, each in trained.model.named_parameters(remove_duplicate=False) if each.requires_grad
    }
    saved = trained.model.state_dict()
    return {name: each for name, each in saved.items() if name in trains or not _same(each, fresh[name])}


def _same(one: Tensor, other: Tensor) -> bool:
    return bool(np.array_equal(one.to_dense().cpu(), other.to_dense().cpu()))


def _with_weights(model: Head, whole: Head, learnt: dict[str, Tensor]) -> Head:
    if model.state_dict().keys() == whole.state_dict().keys():
        with suppress(RuntimeError):  # a shape differs
            model.load_state_dict(learnt, strict=False)
            return model
    raise HGBError("What it has learnt is tied to those edges, and does not fit a graph that lacks them.")


def _outputs(trained: Predictor) -> Tensor:
    with trained.evaluating() as model:
        queries = np.unique(model.problem.valid.queries, axis=0)
        count = max(MOST_OUTPUTS // model(queries[:1]).numel(), 1)
        return model(queries[:: -(-len(queries) // count)])
