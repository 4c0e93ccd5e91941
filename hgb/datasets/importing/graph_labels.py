"""The labels of a graph in memory, in any of their usual forms, as a column of class names."""

import re
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.datasets.importing.description import Target
from hgb.datasets.importing.spellings import as_texts, positions_of
from hgb.tables.column import Column
from hgb.tables.limits import require_within


def class_column(
    labels: Any, target: Target, count: int, as_column: Callable[[Any], Column]
) -> tuple[Column, Target, Array | None]:
    """The labels as class names, the target with its classes, and the labelled nodes of a matrix."""
    array = _as_array(labels)
    if array.ndim == 2 and array.shape[1] == 1 and array.dtype.kind in "iuf":
        array = array[:, 0]  # as OGB gives them
    if array.ndim == 2 and array.dtype.kind in "biuf":
        return _label_matrix(array.astype(np.float32), target, count)
    if array.dtype.kind not in "iuf":
        names = [None if _is_number(each) and each < 0 else each for each in labels] if array.ndim else labels
        return as_column(names), target, None
    column, known = as_column(array), array >= 0
    fix = 'Give integers or names, or predict numbers with "task": "regression".'
    column.refuse(known & (array != np.floor(array)) | (array >= 2**63), f"{{cell}} is not a class id. {fix}")
    codes = pa.array(np.where(known, array, 0).astype(np.int64), mask=~known)
    if target.classes is None:
        # Ids that mostly fill the range from 0 are those of classes, however many. Others may be amounts.
        if 2 * len(pc.unique(codes.drop_null())) > array[known].max(initial=0):
            target = target.model_copy(update={"task": "classification"})
    elif not _lists_values(target, codes):
        named = array < len(target.classes)
        fix = 'Name each one, or leave such labels out with "other": "drop".'
        column.refuse(
            known & ~named & (target.other == "refuse"), f"{{cell}} is past the classes' end. {fix}"
        )
        codes = pa.array(target.classes).take(pc.if_else(named, codes, None))
    return replace(column, cells=codes), target, None


def _as_array(labels: Any) -> Array:
    """Numbers beside None, NA or a mask become floats beside NaN."""
    if sparse.issparse(labels):
        require_within("pairs of a labelled node and a class", int(np.prod(labels.shape)), "The target")
        return labels.toarray()
    if np.ma.is_masked(labels):
        labels = labels.tolist()
    try:
        array = np.asarray(labels)
    except ValueError:  # lists of several lengths
        return np.zeros(0, object)
    if array.dtype == object and all(map(_is_number, array[~(blank := pd.isna(array))])):
        return np.where(blank, np.nan, array).astype(np.float64)
    return array


def _is_number(label: Any) -> bool:
    return isinstance(label, Real) and not isinstance(label, bool)


def _lists_values(target: Target, codes: pa.Array) -> bool:
    """Whether `classes` has the numbers to keep, as [1, 3] may, and not a name for each id from 0."""
    names = target.classes or []
    if not all(re.fullmatch(r"\d+", name) for name in names):
        return False
    used = pc.unique(codes.drop_null()).cast(pa.large_string())
    return target.other == "drop" or bool((positions_of(used, as_texts(names)) >= 0).all())


def _label_matrix(matrix: Array, target: Target, count: int) -> tuple[Column, Target, Array]:
    classes = target.classes or list(map(str, range(matrix.shape[1])))
    unlabelled = (np.isnan(matrix) | (matrix < 0)).all(axis=1)
    if matrix.shape != (count, len(classes)) or not np.isin(matrix[~unlabelled], (0, 1)).all():
        raise HGBError(
            f"A matrix of labels must be {count:,} x {len(classes)}, with 0s and 1s, or with -1 throughout "
            "the row of an unlabelled node."
        )
    ones = sparse.csr_array(matrix == 1)
    lists = pa.LargeListArray.from_arrays(ones.indptr.astype(np.int64), pa.array(classes).take(ones.indices))
    column = Column("The target", "labels", lists, np.arange(1, count + 1))
    return column, target.model_copy(update={"classes": classes}), np.flatnonzero(~unlabelled)
