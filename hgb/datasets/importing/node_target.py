"""A label column as a node classification task."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph
from hgb.core.names import require_name
from hgb.core.problem import Examples
from hgb.datasets.content import TRAIN, VALID, Content
from hgb.datasets.importing import splits
from hgb.datasets.importing.description import Split, Target
from hgb.datasets.importing.spellings import (
    as_texts,
    distinct_names,
    named_items,
    positions_of,
    refuse_placeholders,
    whole,
)
from hgb.tables.column import Cells, Column, flags, warn_of_lists
from hgb.tables.limits import require_within
from hgb.tasks import NodeClassification

logger = logging.getLogger(__name__)

FEW_CODES, MOST_DIGITS = 5, 10  # whole numbers that are plainly classes: any so few, or so many from 0 or 1
AMOUNT = r"^[-+]?[$€£¥]? ?(0|[1-9]\d*|[.,]\d+)([., ']\d+)*([eE][-+]?\d+)? ?[%€]?$"  # 007 is a code


def node_content(
    graph: Graph,
    target: Target,
    split: Split,
    nodes: Array,
    labels: Column,
    when: splits.When,
    labelled: Array | None = None,
) -> Content:
    """`nodes` ascend, and the columns have a cell for each. `when` is the split's column.

    A blank label means an unlabelled node, unless `labelled` says which nodes are.
    """
    multi_label = bool(target.joined_by) or labels.has_lists
    listed = None if target.classes is None else as_texts(target.classes)
    owners, items = named_items(labels, target.joined_by, listed)
    if not len(items):
        raise labels.error("has no label.")
    if listed is None or target.other == "refuse" or multi_label:
        refuse_placeholders(items, "class", listed, ", or list it in the target's classes")
    if listed is None:
        if not (target.task or multi_label):
            _refuse_amounts(items)
        names = distinct_names([items])
        fix = "Set joined_by if its cells are lists, or name the classes to keep with `other: drop`."
        require_within("classes", len(names), f"{labels.table}, column {labels.name!r},", fix)
    else:
        require_within("classes", len(names := listed), "The target")
        if names.null_count or len(pc.unique(names)) < len(names):
            raise HGBError("target.classes has a blank name, or two that look the same. Correct the list.")
    codes = _codes(items, names, target, "is not among the target's classes. Correct it, add it to them")

    rows = np.unique(owners if multi_label else owners[codes >= 0]) if labelled is None else labelled
    if not (codes >= 0).any():
        raise labels.error("has none of the target's classes. Check their spelling.")
    if multi_label:
        require_within("pairs of a labelled node and a class", len(rows) * len(names), "The target")
        targets = np.zeros((len(rows), len(names)), bool)
        targets[np.searchsorted(rows, owners[codes >= 0]), codes[codes >= 0]] = True
    else:
        targets = codes[codes >= 0]
    roles = splits.example_roles(targets, split, when, rows)

    if target.classes is None:
        # Models see the classes, so the test labels have no say in them.
        item_roles = roles[np.searchsorted(rows, owners)]
        # Under a split by time, neither have the validation labels, which are from the future too.
        deciding, others = (
            ((TRAIN,), "later examples") if split.by == "time" else ((TRAIN, VALID), "test nodes")
        )
        splits.require_parts(roles, split, "labelled nodes", splits.has_fixed_validation(roles, split))
        seen = np.unique(codes[np.isin(item_roles, deciding)])
        names = names.take(seen)
        fault = f"is a class that only {others} have. List all under target.classes"
        _codes(items.take(np.flatnonzero(item_roles > max(deciding))), names, target, fault)
        if multi_label:
            targets = targets[:, seen]
        else:
            roles[~np.isin(targets, seen)] = 0
            targets = np.searchsorted(seen, targets)
    classes, spellings = tuple(names.to_pylist()), dict[str, str]()
    if not multi_label:
        warn_of_lists(names, "one class")
    task = NodeClassification(str(target.node), classes, multi_label)
    if target.positive is not None:
        if not task.is_binary:
            raise labels.error("does not have one of two classes in each row. Remove target.positive.")
        if (positive := int(positions_of(as_texts([target.positive]), names)[0])) < 0:
            positive = classes.index(require_name("positive class", target.positive, classes))
        task = replace(task, positive=positive)
    content = splits.example_content(task, graph, Examples(nodes[rows], targets), roles, split)
    for name in classes:
        if (other := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
            logger.warning("%r and %r are two classes. If they mean one, spell them alike.", other, name)
    if len(classes) < 2 and not multi_label:
        raise labels.error(f"has only the class {classes[0]!r} to learn from. Label nodes of another.")
    if multi_label and not (used := targets[roles > 0].any(axis=0)).all():
        raise labels.error(
            f"no node has the class {classes[used.argmin()]!r}, which would count as 0 in every Macro-F1. "
            "Correct its spelling, or remove it from the classes."
        )
    return content


def _refuse_amounts(items: Column) -> None:
    """Numbers are classes only where they plainly are, since prices as classes would score too."""
    names = pc.unique(whole(pc.unique(items.cells)))
    if len(names) <= 2 or flags(pc.match_substring_regex(names, AMOUNT)).mean() <= 0.5:
        return
    if len(names) <= MOST_DIGITS and flags(pc.match_substring_regex(names, r"^(-?\d+|\D+)$")).all():
        codes = sorted(int(name) for name in names.to_pylist() if name.isascii() and name.isdigit())
        if len(names) <= FEW_CODES or codes in (list(range(first, first + len(codes))) for first in (0, 1)):
            return
    raise items.error(
        f"has {len(names):,} different numbers, such as {', '.join(names[:3].to_pylist())}. Say under target "
        "which is meant: `task: regression` to predict the number, or `task: classification` to make each "
        "one a class."
    )


def _codes(items: Column, names: Cells, target: Target, fault: str) -> Array:
    codes = positions_of(items.cells, names)
    if target.other == "refuse":
        items.refuse(codes < 0, f"{{cell}} {fault}, or leave such labels out with `other: drop`.")
    elif dropped := int((codes < 0).sum()):
        logger.info("Left out %s labels of other classes.", f"{dropped:,}")
    return codes
