"""All that the owner of a dataset knows, to train a model for use and not for scoring."""

from dataclasses import replace

from hgb.core.problem import Problem
from hgb.datasets import Dataset
from hgb.datasets.revision import ImportedSet
from hgb.evaluation.own_links import with_own_test_links


def whole_problem(data: Dataset, seed: int) -> Problem:
    """It trains on the validation part too, and on an imported set's test part. Any other's stays sealed.

    `valid` stays, since models take shapes from it, but must choose nothing.
    """
    problem = data.problem(seed)
    if data.task.suggests_links:
        return data.task.on_graph(problem, with_own_test_links(data) or data.graph)
    labelled = data.labelled
    if isinstance(data.cache, ImportedSet):
        labelled += data.cache.sealed_answers(data.fingerprint)
    return replace(problem, graph=data.graph, train=labelled)
