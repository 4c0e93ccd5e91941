"""A label column as a node classification task."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgb.core.graph import Array, Graph
from hgb.core.names import require_name
from hgb.core.problem import Examples
from hgb.datasets.content import TEST, TRAIN, VALID, Content
from hgb.datasets.importing import splits
from hgb.datasets.importing.description import Split, Target
from hgb.tables.column import Cells, Column, natural_order, positions_in, warn_of_lists
from hgb.tables.limits import require_within
from hgb.tasks import NodeClassification

logger = logging.getLogger(__name__)

MANY_NUMBERS = 20  # beyond which they are likelier amounts than the codes of classes


def node_content(
    graph: Graph,
    target: Target,
    split: Split,
    nodes: Array,
    labels: Column,
    when: Column | None,
    labelled: Array | None = None,
) -> Content:
    """`nodes` ascend, and the columns have a cell for each. `when` is the split's column.

    A blank label means an unlabelled node, unless `labelled` says which nodes are.
    """
    multi_label = bool(target.joined_by) or labels.has_lists
    owners, items = labels.items(target.joined_by)
    if not len(items):
        raise labels.error("has no label.")
    names = pc.unique(items.cells)
    names = names.take(natural_order(names))
    warn_of_lists(names, "one class")
    hint = ""
    if (
        not (target.task or target.classes)
        and len(names) > MANY_NUMBERS
        and pc.mean(pc.match_substring_regex(names, r"^[-+]?\d[-+\d., eE]*$")).as_py() > 0.9
    ):
        hint = "To predict it as a number, set `task: regression` under target. "
        logger.warning("%r has %d different numbers, which become classes. %s", labels.name, len(names), hint)
    if target.classes is None:
        fix = f"{hint}Set joined_by if its cells are lists, or name the classes to keep with `other: drop`."
        require_within("classes", len(names), f"{labels.table}, column {labels.name!r},", fix)
    else:
        names = pa.array(target.classes, pa.large_string())
        require_within("classes", len(names), "The target")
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
    roles = splits.example_roles(targets, split, None if when is None else when.take(rows))

    if target.classes is None:
        # Models see the classes, so the test labels have no say in them.
        item_roles = roles[np.searchsorted(rows, owners)]
        seen = np.unique(codes[np.isin(item_roles, (TRAIN, VALID))])
        names = names.take(seen)
        fault = f"is a class that only test nodes have. {hint}List all under target.classes"
        _codes(items.take(np.flatnonzero(item_roles == TEST)), names, target, fault)
        if multi_label:
            targets = targets[:, seen]
        else:
            roles[~np.isin(targets, seen)] = 0
            targets = np.searchsorted(seen, targets)
    classes, spellings = tuple(names.to_pylist()), dict[str, str]()
    task = NodeClassification(str(target.node), classes, multi_label)
    if target.positive is not None:
        if not task.is_binary:
            raise labels.error("does not have one of two classes in each row. Remove target.positive.")
        task = replace(task, positive=classes.index(require_name("positive class", target.positive, classes)))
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


def _codes(items: Column, names: Cells, target: Target, fault: str) -> Array:
    codes = positions_in(items.cells, names)
    if target.other == "refuse":
        items.refuse(codes < 0, f"{{cell}} {fault}, or leave such labels out with `other: drop`.")
    elif dropped := int((codes < 0).sum()):
        logger.info("Left out %s labels of other classes.", f"{dropped:,}")
    return codes
