"""A loaded dataset."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.core.names import require_name
from hgb.core.problem import Problem
from hgb.datasets.cache import CacheEntry
from hgb.datasets.content import PublicPart
from hgb.datasets.label_rate import thinned
from hgb.datasets.registry import Origin
from hgb.datasets.revision import ImportedSet
from hgb.tasks.predictions import PredictionFormat

logger = logging.getLogger(__name__)

NOT_KEPT = (
    "%s was split by time before hgb kept later rows from the models, so its scores may be too good. Give "
    "each relation a `time` in its description, and import it again with --overwrite."
)


@dataclass(frozen=True, eq=False)
class Dataset(PublicPart):
    """A graph, its training labels and the test items to predict. It holds no test answers.

    `load_dataset` and `import_dataset` return one.

    Attributes:
        name: What results call it.
        fingerprint: SHA-256 of its numbers. Scores compare only where it is equal.
        task: What is predicted, and how it is scored.
        graph: The typed nodes, edges and features.
        labelled: The training and validation examples. `problem` parts them.
        queries: The distinct test items, shuffled. The task says what a row means.
        provenance: What a result records about the data.
        validates: Which of `labelled` are for validation, if the set says so.
        official_name: The registered set that has this content, whatever `name` is.
        cache: Internal: its files, unless they stay on a server.
        split: The one that it holds, if the set has several.
        splits: How many of them a run goes through.
        defect: Why it may be audited but not scored.
        label_rate: The share of the training examples that `problem` gives.
        shared_ids: Internal: a registered set's own ids, or those that a server's download shows.
    """

    name: str
    official_name: str | None
    cache: CacheEntry | ImportedSet | None = field(repr=False)
    split: int | None = None
    splits: int = 1
    defect: str | None = None
    label_rate: float = 1
    shared_ids: Mapping[str, Array] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, public: PublicPart, provenance: dict[str, Any], **known: Any) -> Self:
        """Internal: build one from its stored part.

        Args:
            public: All but the test answers.
            provenance: What a result records about the data.
            **known: The other fields.
        """
        if provenance.get("split_by") == "time" and "valid_from" not in provenance:
            logger.warning(NOT_KEPT, known["name"])
            provenance = provenance | {"time_rule": "not kept"}
        known |= {"task": public.task.for_labels(public.labelled), "provenance": provenance}
        return cls(**{**vars(public), **known})

    @property
    def origin(self) -> Origin:
        """`official`, `rebuilt`, `unverified`, `synthetic` or `user`."""
        return self.provenance["data"]

    @property
    def prediction_format(self) -> PredictionFormat:
        """Internal: reads, writes and checks predictions for this set."""
        ids = self.node_ids if self.has_own_ids else None
        parts = self.task, self.graph, self.labelled, self.queries, self.title
        return self.task.prediction_format(*parts, own_ids=ids, is_named=self.is_named)

    @property
    def has_own_ids(self) -> bool:
        """Internal: whether `node_ids` gives ids of the user's."""
        return bool(
            self.cache.manifest["own_ids"] if isinstance(self.cache, ImportedSet) else self.shared_ids
        )

    @property
    def is_named(self) -> bool:
        """Internal: whether it was imported with ids or class names, under which hgb writes its files."""
        if not isinstance(self.cache, ImportedSet):
            return self.shared_ids is not None
        return self.has_own_ids or any(name != str(at) for at, name in enumerate(self.task.named_classes()))

    @property
    def title(self) -> str:
        """Its name, with the split if it has several."""
        return self.name if self.split is None else f"{self.name}:{self.split}"

    @property
    def hidden(self) -> bool:
        """Whether this is only the public part of a dataset that a server hosts."""
        return self.cache is None

    def entry_with_answers(self) -> CacheEntry | ImportedSet:
        """Internal."""
        if self.cache is None:
            raise HGBError(
                f"The test labels of {self.name} stay on its server, so nothing here can score on them. "
                "Train with `hgb run` or `hgb tune`, and send the predictions with `hgb submit`."
            )
        return self.cache

    def node_ids(self, node_type: str) -> Array:
        """Return each node's id as text, `[nodes]`, by its position within the type.

        These are the user's own ids for a set imported from tables, and else those of its prediction files.

        Args:
            node_type: One of `graph.num_nodes`.
        """
        node_type = require_name("node type", node_type, self.graph.num_nodes)
        if isinstance(self.cache, ImportedSet):
            position = list(self.graph.num_nodes).index(node_type)
            if (own := self.cache.own_ids(position, self.graph.num_nodes[node_type])) is not None:
                return own
        if self.shared_ids and node_type in self.shared_ids:
            return self.shared_ids[node_type]
        return np.array(list(map(str, self.task.file_ids(self.graph, node_type).tolist())), dtype=object)

    def problem(self, seed: int, *, keep_reverses: bool = False) -> Problem:
        """Return what training may see.

        Args:
            seed: Chooses the validation part. Every model gets the same one for the same seed.
            keep_reverses: Whether the graph keeps its edges between the two nodes of a test pair, which some
                published link sets have.
        """
        if self.validates is None:
            graph, train, valid = self.task.split(self.graph, self.labelled, seed)
        else:
            train, valid = self.labelled.take(~self.validates), self.labelled.take(self.validates)
            task: Any = self.task
            if timed := self.provenance.get("timed_relations"):
                # Their edges are all from before validation, so they stay whatever their pairs do later.
                earlier = {r for r in self.graph.edges if str(r) in timed} - task.edges_of(valid).keys()
                task = replace(task, independent=(*task.independent, *earlier))
            graph, train, valid = task.fixed_split(self.graph, train, valid, seed)
        train = train if self.label_rate == 1 else thinned(train, self.label_rate, seed)
        problem = Problem(self.task, graph, train, valid)
        if keep_reverses or self.provenance.get("split_by") == "time":  # an earlier edge is no trace
            return problem
        return self.task._without_traces(problem, self.queries)

    def with_label_rate(self, rate: float) -> Self:
        """Return the set with only a share of its training labels. Validation and test stay whole.

        Args:
            rate: Above 0, and at most 1. For one seed, a smaller share lies within a larger one.
        """
        if not 0 < rate <= 1:
            raise HGBError(f"A label rate is above 0 and at most 1, as in 0.1 for a tenth, but got {rate:g}.")
        if rate < 1 and self.task.edges_of(self.labelled):
            raise HGBError(f"The labels of {self.name} are its graph's own edges, so it takes no label rate.")
        return replace(self, label_rate=1 if rate == 1 else rate)
