"""Each example's part of the split: drawn, named in a column, or by time. 0 is no part."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph
from hgb.core.pairs import row_numbers
from hgb.core.problem import Examples
from hgb.datasets.content import TEST, TRAIN, VALID, Content
from hgb.datasets.importing.description import Split
from hgb.datasets.importing.spellings import blanked
from hgb.datasets.importing.times import BLANK, Clock
from hgb.tables.column import Column, positions_in
from hgb.tasks import Task

PARTS = {"train": TRAIN, "training": TRAIN, "valid": VALID, "val": VALID, "validation": VALID, "test": TEST}
QUANTILES = 10  # the strata of a numeric target
PART_NAMES = {TRAIN: "training", VALID: "validation", TEST: "test"}

# The split's column, with a cell for each example, or what gives the parts of the examples at some positions.
When = Column | Callable[[Array], Array] | None


def example_roles(targets: Array, split: Split, when: When, rows: Array) -> Array:
    """For examples that each stand alone, as labelled nodes do. `rows` are their positions in `when`."""
    if when is not None:
        return named_roles(when.take(rows), split) if isinstance(when, Column) else when(rows)
    if split.by == "random":
        return drawn_roles(len(targets), split)
    if targets.dtype.kind == "f":
        cuts = np.quantile(targets, np.arange(1, QUANTILES) / QUANTILES)
        return drawn_roles(
            len(targets), split, row_numbers(np.searchsorted(cuts, targets)), keep_single=False
        )
    # Each set of classes is a stratum. Many have one node, and the test part needs its share of those.
    return drawn_roles(len(targets), split, row_numbers(targets), keep_single=targets.ndim == 1)


def example_content(task: Task, graph: Graph, examples: Examples, roles: Array, split: Split) -> Content:
    fixed, known = has_fixed_validation(roles, split), np.isin(roles, (TRAIN, VALID))
    require_parts(roles, split, f"labelled {task.prediction_format.noun}s", fixed)
    labelled, test = examples.take(known), examples.take(roles == TEST)
    return Content(
        task, graph, labelled, test, {"split_by": split.by}, roles[known] == VALID if fixed else None
    )


def drawn_roles(count: int, split: Split, strata: Array | None = None, keep_single: bool = True) -> Array:
    """Every so-manyth in a shuffled order, which gives each stratum its share to within a node or two.

    With `keep_single`, a stratum's only member trains.
    """
    random = np.random.RandomState(split.seed)
    order = random.permutation(count)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
        if keep_single:
            order = order[np.bincount(strata)[strata[order]] > 1]
    roles, size = np.full(count, TRAIN, np.int8), len(order)
    for role, share in ((TEST, split.test), (VALID, split.valid)):
        wanted = min(round(share * size), len(order))
        chosen = (np.arange(wanted) * len(order) + int(random.random_sample() * len(order))) // max(wanted, 1)
        roles[order[chosen]] = role
        order = np.delete(order, chosen)
    return roles


def named_roles(column: Column, split: Split) -> Array:
    column = blanked(column)
    found = positions_in(pc.utf8_lower(column.text()), pa.array(PARTS, pa.large_string()))
    blank = column.blank()
    column.refuse(blank & (split.blank == "refuse"), BLANK)
    column.refuse((found < 0) & ~blank, "{cell} is not a part of the split. Write train, valid or test.")
    return np.array([*PARTS.values(), 0], np.int8)[found]


def starts(times: Array, clock: Clock) -> tuple[float, float]:
    """When validation and test begin. Examples of one time are never parted."""
    split, known = clock.split, np.sort(times[np.isfinite(times)])
    if not len(known):
        raise HGBError("The target has no time to split by. Fill in its times.")
    if split.test_from is None:
        test = known[min(round((1 - split.test) * len(known)), len(known) - 1)]
    else:
        test = clock.moment(split.test_from, "split.test_from")
    if split.valid_from is None:
        before = int(np.searchsorted(known, test))
        return known[max(before - max(round(split.valid * len(known)), 1), 0)], test
    valid = clock.moment(split.valid_from, "split.valid_from")
    if valid >= test:
        raise HGBError("split: valid_from must be before the start of the test part. Move either.")
    return valid, test


def cut_offs(clock: Clock, starts: tuple[float, float]) -> dict[str, str]:
    """The provenance of a split by time."""
    moments = {"valid_from": starts[0], "test_from": starts[1], "until": clock.until}
    return {"split_by": "time"} | {key: clock.text(each) for key, each in moments.items() if each < np.inf}


def timed_roles(times: Array, starts: tuple[float, float]) -> Array:
    roles = np.select([times >= starts[1], times >= starts[0], times < starts[0]], [TEST, VALID, TRAIN], 0)
    return roles.astype(np.int8)


def has_parts(roles: Array, validates: bool) -> bool:
    return all((roles == role).any() for role in (TRAIN, TEST, *[VALID] * validates))


def require_parts(roles: Array, split: Split, what: str, validates: bool) -> None:
    """`validates` says that the validation part is fixed, and not drawn by each run's seed."""
    if has_parts(roles, validates):
        return
    counts = np.bincount(roles, minlength=TEST + 1)
    fix = {"column": "Mark rows for each part.", "time": "Set valid_from and test_from between its times."}
    raise HGBError(
        f"The split leaves {counts[TRAIN]:,} {what} to train on, {counts[VALID]:,} to validate and "
        f"{counts[TEST]:,} to test. {fix.get(split.by, 'Change the shares valid and test, or add data.')}"
    )


def has_fixed_validation(roles: Array, split: Split) -> bool:
    return bool((roles == VALID).any() if split.by == "column" else split.valid)
