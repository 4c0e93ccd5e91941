"""The sizes of a dataset's parts, in words."""

from hgb.core.problem import Examples
from hgb.datasets import Dataset
from hgb.datasets.revision import ImportedSet


def part_sizes(data: Dataset) -> dict[str, str]:
    """Parts that do not overlap, each with its unit, so that an owner can add them up to a table's rows."""
    task, labelled, noun = data.task, data.labelled, data.task.prediction_format.noun

    def links(examples: Examples) -> int:
        return sum(each.shape[1] for each in task.edges_of(examples).values())

    def size(examples: Examples) -> str:
        return _counted(links(examples), "link") if task.edges_of(examples) else _counted(len(examples), noun)

    if data.validates is None:
        sizes = {"training": f"{size(labelled)}, of which each seed holds some out for validation"}
    else:
        train, valid = labelled.take(~data.validates), labelled.take(data.validates)
        sizes = {"training": size(train), "validation": size(valid)}
    test = _counted(len(data.queries), noun)
    if task.edges_of(labelled):
        are_pairs = data.queries.ndim > 1
        if isinstance(data.cache, ImportedSet):
            count = links(data.cache.sealed_answers(data.fingerprint))
            negatives = _counted(len(data.queries) - count, f"negative {noun}")
            test = _counted(count, "link") + (f", and {negatives}" if are_pairs else f" of {test}")
        else:
            test = f"{test}, negative ones included" if are_pairs else f"the links of {test}"
    return sizes | {"test": test}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
