"""Each class's validation scores, and the confusion matrix."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import multilabel_confusion_matrix

from hgb.core.graph import Array

MOST_SCORED, MOST_CONFUSED = 50, 20
LONGEST_HEADING = 12
OTHER = "(all others)"


class ClassScores(NamedTuple):
    """Counts of items, and scores that are None where they would divide by 0."""

    name: str
    examples: int
    found: int
    missed: int
    wrongly_given: int
    precision: float | None
    recall: float | None
    f1: float | None


def commonest(truth: Array, classes: int, most: int) -> Array:
    """The ids of the classes with the most items, in their own order."""
    counts = truth.sum(axis=0) if truth.ndim > 1 else np.bincount(truth, minlength=classes)
    return np.sort(np.argsort(-counts, kind="stable")[:most])


def class_scores(names: tuple[str, ...], truth: Array, predicted: Array) -> list[ClassScores]:
    """From class ids `[items]`, or booleans `[items, classes]`."""
    rows = []
    for at in commonest(truth, len(names), MOST_SCORED):
        true, given = (each[:, at] if each.ndim > 1 else each == at for each in (truth, predicted))
        (_, wrong), (missed, found) = multilabel_confusion_matrix(true, given, labels=[True])[0].tolist()
        parts = [(found, found + wrong), (found, found + missed), (2 * found, 2 * found + wrong + missed)]
        scores = [part / whole if whole else None for part, whole in parts]
        rows.append(ClassScores(names[at], found + missed, found, missed, wrong, *scores))
    return rows


def grouped(names: tuple[str, ...], truth: Array, most: int) -> tuple[list[str], Array]:
    """Names for the commonest classes and one for the rest, and each class's position among those."""
    shown = commonest(truth, len(names), most)
    position = np.full(len(names), len(shown))
    position[shown] = np.arange(len(shown))
    return [names[at] for at in shown] + [OTHER] * (len(shown) < len(names)), position


def confusion(names: tuple[str, ...], truth: Array, predicted: Array) -> dict[str, Any] | None:
    """`counts[true][predicted]`. There is no such matrix where an item can have several classes."""
    if truth.ndim > 1:
        return None
    shown, position = grouped(names, truth, MOST_CONFUSED)
    counts = np.zeros((len(shown), len(shown)), np.int64)
    np.add.at(counts, (position[truth], position[predicted]), 1)
    # Columns that are numbered could be taken for classes that are named by numbers.
    by_name = max(map(len, shown)) <= LONGEST_HEADING or any(map(str.isdigit, shown))
    return {"names": shown, "counts": counts.tolist(), "by_name": by_name}
