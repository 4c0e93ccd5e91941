"""The base class of tasks."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph, Relation
from hgb.core.metric import Metric
from hgb.core.names import require_name
from hgb.core.pairs import checked_ids, row_numbers
from hgb.core.problem import Examples, Problem, Split
from hgb.metrics import METRICS
from hgb.tasks.findings import Finding
from hgb.tasks.predictions import PredictionFormat

EXAMPLES_PER_VALIDATION_EXAMPLE = 5


@dataclass(frozen=True)
class Task:
    """What is predicted on a dataset, and how it is split, scored, stored and audited. It holds no answers.

    A task is a frozen dataclass whose fields are text, numbers, `Relation`s or tuples of them. It sets
    `name`, `head` and `metrics`, and defines `query_types`. Everything else has a default, for queries that
    are rows of node ids with one number to predict for each.

    Attributes:
        name: The name under which `register` makes it known.
        head: The `Head` class that trains it, or `"module:Name"`, which only training imports.
        metrics: The names of its metrics. A table is ranked by the first that all its rows have. A class
            may list `Metric` objects here, beside the names of built-in ones; their names replace them.
        core_metrics: Those that a board entry must have, besides the first. An entry may lack any other,
            so a metric can be added later.
        transductive: Whether test items are made of nodes that training sees, so that one-hot ids can help.
        suggests_links: Whether `hgb predict` lists new edges, for which the model then reads all known ones.
        prediction_format: The class that reads, writes, checks and packs its predictions.
        format_version: The version of the stored formats that first had it.
    """

    name: ClassVar[str]
    head: ClassVar[Any]
    metrics: ClassVar[Any]
    core_metrics: ClassVar[tuple[str, ...]] = ()
    transductive: ClassVar[bool] = True
    suggests_links: ClassVar[bool] = False
    prediction_format: ClassVar[type[PredictionFormat]] = PredictionFormat
    format_version: ClassVar[int] = 2
    _own_metrics: ClassVar[dict[str, Metric]] = {}

    def __init_subclass__(cls) -> None:
        if isinstance(listed := vars(cls).get("metrics"), tuple | list):
            cls._own_metrics = cls._own_metrics | {m.name: m for m in listed if isinstance(m, Metric)}
            cls.metrics = tuple(each.name if isinstance(each, Metric) else each for each in listed)

    @property
    def query_types(self) -> tuple[str, ...]:
        """The node type of each column of a query. Ids count from 0 within their type."""
        raise HGBError(f"The task {self.name} needs `query_types`: the node type of each column of a query.")

    @property
    def embedded_types(self) -> frozenset[str]:
        """The node types whose embeddings the head reads."""
        return frozenset(self.query_types)

    @property
    def tuned_by(self) -> str:
        """The validation score by which inputs and settings are chosen. By default it is the first metric."""
        return self.metrics[0]

    def output_width(self, hidden: int) -> int:
        """Return the width of an encoder's last layer: `hidden`, unless that layer gives the outputs.

        Args:
            hidden: The width that the model's settings ask for.
        """
        return hidden

    def decide(self, outputs: Array) -> Array:
        """Return the predictions that `score` takes, one row per query, from a model's raw outputs.

        Args:
            outputs: The head's outputs, with one row for each query.
        """
        return outputs

    def named_classes(self) -> tuple[str, ...]:
        """Return the classes' names by id, if the answers are classes. `hgb report` then scores each."""
        return ()

    @staticmethod
    def classes_of(predicted: Array) -> Array:
        """Return the class ids `[items]`, or the booleans `[items, classes]`, that some predictions hold.

        Args:
            predicted: Predictions as `decide` gives them.
        """
        return predicted

    def metric(self, name: str) -> Metric:
        """Return the task's own or a built-in metric. A key such as `mrr:<relation>` gives that of `mrr`.

        Args:
            name: The metric's name, or a score's key.
        """
        known = METRICS | self._own_metrics
        return known[require_name("metric", name.partition(":")[0], known)]

    def score(self, truth: Examples, predicted: Array) -> dict[str, float]:
        """Return each metric's score by its name.

        Args:
            truth: The queries and their answers.
            predicted: One row for each of them, as `decide` gives.
        """
        return self._scores(self.metrics, truth, predicted)

    def new_answers(self, graph: Graph, truth: Examples) -> Examples:
        """Return the same queries, with the answers that a ranked list is scored on.

        Args:
            graph: The dataset's graph. No list holds what it already shows.
            truth: The queries and their answers.
        """
        return truth

    def score_places(self, truth: Examples, places: Array) -> dict[str, float]:
        """Return the metrics of a run's ranked lists, if the task's `prediction_format` has such lists.

        Args:
            truth: What `new_answers` gives.
            places: For each of them, what the format's `places_in` gives.
        """
        return {}

    def _scores(self, names: Iterable[str], truth: Examples, predicted: Array) -> dict[str, float]:
        functions = {name: self.metric(name).function for name in names}
        return {name: float(function(truth, predicted)) for name, function in functions.items() if function}

    def test_units(self, queries: Array) -> Array:
        """Return the id of what each test query was sampled with, `[queries]`. By default that is its first.

        Intervals and tests leave out whole units, so a score over a user's or a head's rows stays whole.

        Args:
            queries: One row for each answer.
        """
        return queries.reshape(len(queries), -1)[:, 0]

    def rank_all_tails(self, graph: Graph, truth: Examples, score_tails: Any) -> dict[str, float]:
        """Return the metrics that need a score for every tail. See `Evaluator.rank_all_tails`.

        Args:
            graph: The dataset's graph.
            truth: The queries and their answers.
            score_tails: Returns the scores `[heads, tails]` for a relation's position and some heads.
        """
        raise HGBError(f"A {self.name} dataset has no links to rank.")

    def split(self, graph: Graph, labelled: Examples, seed: int) -> Split:
        """Hold out a validation part, by default a random fifth. It depends on the seed alone.

        Args:
            graph: The dataset's graph.
            labelled: The training and validation examples.
            seed: The run's seed.

        Returns:
            The graph that training may see, the training examples and the validation examples.
        """
        held_out = len(labelled) // EXAMPLES_PER_VALIDATION_EXAMPLE
        if held_out == 0:
            raise HGBError(
                f"The dataset has {len(labelled)} training labels, too few to hold any out for validation. "
                f"Label at least {EXAMPLES_PER_VALIDATION_EXAMPLE} {self.prediction_format.noun}s."
            )
        # NumPy keeps RandomState's stream fixed across its versions; it does not promise that of Generator.
        shuffled = np.random.RandomState(seed).permutation(len(labelled))
        valid, train = np.split(np.argsort(row_numbers(labelled.queries))[shuffled], [held_out])
        return Split(graph, labelled.take(np.sort(train)), labelled.take(np.sort(valid)))

    def fixed_split(self, graph: Graph, train: Examples, valid: Examples, seed: int) -> Split:
        """Return the same as `split`, for a dataset that says which examples validate.

        Args:
            graph: The dataset's graph.
            train: The training examples.
            valid: The validation examples.
            seed: The run's seed.
        """
        return Split(graph, train, valid)

    def _without_traces(self, problem: Problem, queries: Array) -> Problem:
        """The problem with no edge that would answer a test query."""
        return problem

    def on_graph(self, problem: Problem, graph: Graph) -> Problem:
        """Return the problem for a trained model to answer on. By default the examples stay as they are.

        Args:
            problem: What the model was trained on.
            graph: A graph with any edges, in which each type's further nodes follow the trained ones.
        """
        return replace(problem, graph=graph)

    def check(self, graph: Graph, labelled: Examples, queries: Array) -> None:
        """Raise a `ValueError` if imported or downloaded examples, or the test queries, are out of range.

        Args:
            graph: The dataset's graph.
            labelled: The training and validation examples.
            queries: The test queries.
        """
        for rows in (labelled.queries, queries):
            if len(columns := rows.reshape(len(rows), -1).T) != len(self.query_types):
                raise ValueError(f"its queries need one column for each of {', '.join(self.query_types)}")
            for node_type, ids in zip(self.query_types, columns, strict=True):
                checked_ids(ids, graph.num_nodes.get(node_type, 0), node_type)
        if labelled.targets.dtype.kind not in "biuf" or not np.isfinite(labelled.targets).all():
            raise ValueError("its targets are not all finite numbers")

    def for_labels(self, labelled: Examples) -> Self:
        """Return the task with whatever it takes from a dataset's training labels, when that is loaded.

        Args:
            labelled: The training and validation examples.
        """
        return self

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Return the task whose fields were stored as JSON. A field that is not there takes its default.

        Args:
            stored: The fields by name.
        """
        held = [field for field in fields(cls) if field.name in stored]
        return cls(**{each.name: _restored(stored[each.name], "Relation" in str(each.type)) for each in held})

    def identity(self, graph: Graph) -> list[int]:
        """Return the integers that stand for the task in a dataset's fingerprint. They must never change.

        Args:
            graph: The dataset's graph.
        """
        return list(json.dumps(asdict(self), sort_keys=True).encode())

    def describe(self) -> dict[str, Any]:
        """Return what `hgb datasets info` shows of the task."""
        return asdict(self)

    def file_ids(self, graph: Graph, node_type: str) -> Array:
        """Return the ids under which prediction files know a type's nodes.

        Args:
            graph: The dataset's graph.
            node_type: One of the graph's node types.
        """
        return np.arange(graph.num_nodes[node_type])

    def totals(self, graph: Graph) -> dict[str, int]:
        """Return the counts that papers state of such a set, where they are not those of its types.

        Args:
            graph: The dataset's graph.
        """
        return {}

    def edges_of(self, examples: Examples) -> dict[Relation, Array]:
        """Return the edges [2, edges] that these examples are, for a task that predicts edges.

        Args:
            examples: Queries with their answers.
        """
        return {}

    def audit(self, graph: Graph, train: Examples, test: Examples) -> list[Finding]:
        """Return the findings of `hgb datasets audit`. They hold counts and scores, never a test answer.

        Args:
            graph: The dataset's graph.
            train: The training examples.
            test: The test examples, with their answers.
        """
        return []

    def split_sizes(self, train: Examples, test: Examples) -> list[dict[str, Any]]:
        """Return the rows of the table of splits on a dataset's card.

        Args:
            train: The training examples.
            test: The test examples, with their answers.
        """
        return [{"counted": "examples", "train": len(train), "test": len(test)}]

    def caveats(self, graph: Graph, train: Examples, test: Examples) -> list[str]:
        """Return what an evaluator should warn of, because it bounds every model's score.

        Args:
            graph: The dataset's graph.
            train: The training examples.
            test: The test examples, with their answers.
        """
        return []

    def shortcuts(self, graph: Graph, queries: Array, score: Callable) -> Iterable[tuple[float, str]]:
        """Return the ROC-AUC and the description of each rule that might read answers off a download.

        Args:
            graph: The graph that entrants download.
            queries: The test queries.
            score: Returns the test scores of one prediction for each query.
        """
        return []

    @classmethod
    def toy_problem(cls) -> Problem:
        """Return a small problem that any sound model learns, for `hgb.testing.check_model`."""
        raise HGBError(f"The task {cls.name} has no `toy_problem` to check a model on. Give it one.")

    @classmethod
    def awkward_problems(cls) -> list[Problem]:
        """Return tiny problems, with isolated nodes and the like, that a model must survive."""
        return []


def _restored(value: Any, holds_relations: bool) -> Any:
    if not isinstance(value, list):
        return value
    is_relation = holds_relations and value and isinstance(value[0], str)
    return Relation(*value) if is_relation else tuple(_restored(each, holds_relations) for each in value)
