"""A trained model's answers, under the dataset's own ids and class names."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph
from hgb.core.names import require_name
from hgb.core.text import quoted
from hgb.datasets import Dataset
from hgb.evaluation.own_links import with_own_test_links
from hgb.heads import Head, Request
from hgb.heads.base import Columns, finite, numbered
from hgb.loading import Model
from hgb.nn import BlockEncoder
from hgb.runner.as_of import ask, require_subject
from hgb.runner.id_lists import GivenId, positions_of
from hgb.runner.newer_data import Data, naming_the_way_back
from hgb.runner.reopen import OpenRun, opened
from hgb.tasks.names import TRAINED
from hgb.training.fit import Predictor
from hgb.training.restore import NotInductiveError

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


def predict(
    run: str | PathLike[str],
    *,
    dataset: Data | None = None,
    at: object = None,
    seed: int = 0,
    ids: Iterable[object] | None = None,
    all: bool = False,
    top: int | None = None,
    relation: str | None = None,
    embeddings: str | None = None,
    model: Model | None = None,
    backend: str | None = None,
    device: str = "cpu",
) -> "pd.DataFrame":
    """A saved model's answers, as `hgb predict` writes them.

    By default it answers for the nodes that have no training label, or lists the best new links or items. If
    the labels are split by time, it answers for each subject as of the latest time in the data.

    Args:
        run: The folder of a run.
        dataset: The data to answer on: newer tables, as a description file or a dict that may hold
            DataFrames; an import of the set, as `name` or `name@revision`; or where the run's dataset has
            moved to. The default is the latest import.
        at: On a set whose labels are split by time, the time to answer as of: ISO text, a date, a datetime or
            a number. The default is the latest in the data. `examples` gives the test examples at their own.
        seed: Which of the run's models.
        ids: Only these nodes, or heads, by the dataset's own ids.
        all: Whether to answer for the labelled nodes too.
        top: New links or items for each node, 10 by default.
        relation: Only this one of the predicted relations.
        embeddings: A node type whose embeddings to give instead.
        model: Your own model, if its code has moved or changed, or is in no file.
        backend: As for `hgb.run`.
        device: As for `hgb.run`.

    Returns:
        A table with the columns of the command's CSV. Ids, times and class names are text.
    """
    import pandas as pd

    given = None if ids is None else [GivenId(str(each)) for each in ([ids] if np.isscalar(ids) else ids)]
    if given == []:
        raise HGBError("`ids` is empty. Leave it out to get the default rows.")
    options: dict[str, Any] = {"ids": given, "all": bool(all), "top": top, "relation": relation, "at": at}
    options |= {"seed": seed, "dataset": dataset, "model": model, "backend": backend, "device": device}
    return pd.concat(map(pd.DataFrame, answers(run, embeddings, **options)), ignore_index=True)


def answers(run: str | PathLike[str], embeddings: str | None, **arguments: Any) -> Iterator[Columns]:
    """The table in pieces. The arguments are those of `predict`, with each of the `ids` as a `GivenId`."""
    options = {key: arguments.pop(key) for key in ("ids", "all", "top", "relation", "at")}
    options = {key: value for key, value in options.items() if value is not None and value is not False}
    if {"ids", "all"} <= options.keys():
        raise HGBError("Give either --all or some ids, not both.")
    if options.get("top", 1) < 1:
        raise HGBError(f"--top must be at least 1, not {options['top']}.")
    with opened(run, **arguments, takes="latest") as found:
        if found.data.graph.timeline:
            yield _as_of(found, embeddings, options)
            return
        if "at" in options:
            raise HGBError(f"--at needs a set whose labels are split by time, and {found.data.name} is none.")
        trained, known = _best_informed(found)
        with trained.evaluating() as model:
            taken, what = model.export_options, found.data.task.name.replace("_", " ")
            if embeddings is not None:
                taken, what = ("ids", "all"), "embeddings"
            for option in sorted(options.keys() - {*taken}):
                raise HGBError(f"--{option} does not apply to {what}. Leave it out.")
            if found.grown and "ids" not in taken:
                with naming_the_way_back(found.data):
                    raise HGBError(f"A model of {what} answers only its test items, and newer data has none.")
            chosen = partial(_chosen, found, options.get("ids", ()))
            request = Request(found.node_ids, chosen, known, found.data.queries, options, found.absent)
            if embeddings is not None:
                yield _embeddings(model, embeddings, request)
            elif not model.task.edges_of(model.problem.valid):  # suggested links are all new
                yield from _with_trained(list(model.export(request)), model, request)
            else:
                yield from model.export(request)


def _with_trained(pieces: list[Columns], model: Head, request: Request) -> list[Columns]:
    """Marks the model's own examples, if there are any, since they may be the set's test items by now."""
    types, queries = model.task.query_types, (model.problem.train + model.problem.valid).queries
    titles = ["id"] if all("id" in each for each in pieces) else [f"node{at}" for at in range(len(types))]
    if not all(title in each for each in pieces for title in titles):
        return pieces
    nodes = zip(types, queries.reshape(len(queries), -1).T, strict=True)
    own = set(zip(*(request.ids(node_type)[each] for node_type, each in nodes), strict=True))
    rows = (zip(*(each[title] for title in titles), strict=True) for each in pieces)
    marks = [np.fromiter((row in own for row in each), bool) for each in rows]
    if not any(each.any() for each in marks):
        return pieces
    return [piece | {TRAINED: each} for piece, each in zip(pieces, marks, strict=True)]


def _as_of(found: OpenRun, embeddings: str | None, options: dict[str, Any]) -> Columns:
    graph, given = found.data.graph, options.get("ids", ())
    assert graph.timeline is not None
    for option in sorted(options.keys() - {"ids", "all", "at"}):
        raise HGBError(
            f"--{option} does not apply to {found.data.task.name.replace('_', ' ')}. Leave it out."
        )
    if embeddings is not None:
        require_subject(graph, embeddings)
    subjects = _chosen(found, given, graph.timeline.subject)
    asked = ask(found, options.get("at"), subjects, named=bool(given), labelled="all" in options)
    with asked.trained.evaluating() as model:
        positions = np.arange(len(asked.timeline.times))  # which stand for the ids until they are named
        parts = lambda _: positions, lambda _: asked.examples, lambda: model.graph
        request = Request(*parts, found.data.queries, {"all": True}, found.absent)
        if embeddings is not None:
            return asked.named(_embeddings(model, graph.timeline.example, request))
        pieces = list(model.export(request))
        (answered,) = _with_trained(pieces, model, request)
        return asked.named(answered)


def _best_informed(found: OpenRun) -> tuple[Predictor, Callable[[], Graph]]:
    """The model on all the edges that it can take, and what gives the graph of all the known ones."""
    if grown := found.grown:
        return found.model(), lambda: grown.graph
    known = cache(partial(_known_graph, found.data))
    if found.data.task.suggests_links:
        try:
            return found.load(known()), known
        except NotInductiveError as error:
            log.warning("Suggesting from the training links alone, without the held-out ones: %s", error)
    return found.load(None), known


def _chosen(found: OpenRun, given: Sequence[GivenId], node_type: str) -> Array:
    """Within the type, in the order given and without repeats. Without ids, those of all its nodes."""
    ids, absent = found.node_ids(node_type), found.absent(node_type)
    if not given:
        return np.setdiff1d(np.arange(len(ids)), absent)
    nodes = positions_of(ids.tolist(), given, node_type)
    for node in nodes[np.isin(nodes, absent)]:
        with naming_the_way_back(found.data):
            raise HGBError(f"The newer data no longer has the {node_type} {quoted(ids[node])}.")
    return nodes


def _embeddings(model: Head, node_type: str, request: Request) -> Columns:
    graph, encoder, trained = model.graph, model.encoder, model.task.embedded_types
    node_type = require_name("node type", node_type, graph.num_nodes)
    if node_type not in trained:
        # Any other encoder may take a node for one of the task's types, and return another's row.
        reads_all = encoder.types_read is None or set(encoder.types_read) == set(graph.num_nodes)
        if not (isinstance(encoder, BlockEncoder) and reads_all):
            raise HGBError(f"This model embeds only {' and '.join(sorted(trained))}, not {node_type}.")
        log.warning("No loss acted on the rows of %s, so they may pass through untrained weights.", node_type)
    nodes = request.chosen(node_type)
    rows = finite(model.embeddings_of(nodes + graph.offsets[node_type]))
    return {"id": request.ids(node_type)[nodes], **numbered("e", rows.cpu().numpy())}


def _known_graph(data: Dataset) -> Graph:
    whole = with_own_test_links(data)
    if whole is None:
        log.info("The test links of %s stay sealed, so some of these may be among them.", data.name)
    return whole or data.graph
