"""Each kind of column's scaler or vocabulary. They hold only plain data, which is stored as JSON."""

import logging
import re
import sys
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hgb.core.graph import Array
from hgb.datasets.importing.feature_columns import FeatureColumns
from hgb.datasets.importing.features.values import lengths
from hgb.datasets.importing.spellings import whole
from hgb.tables.column import Cells, Column, positions_in

logger = logging.getLogger(__name__)

DAY = 86_400
CYCLES = ("year", "week", "day")


class Encoded(NamedTuple):
    """One column's features. A type's dense parts all come before its sparse ones."""

    dense: Array | None = None  # [nodes, width]
    sparse: Any = None  # a CSR array


@dataclass(frozen=True)
class ColumnEncoder:
    """What was learnt of one column, whose cells are as `read_values` gives them."""

    kind: ClassVar[str]  # the key under which a description lists such columns
    column: str

    @classmethod
    def fit(cls, name: str, column: Column, spec: FeatureColumns) -> Self:
        raise NotImplementedError

    @property
    def width(self) -> int:
        """Of the dense part."""
        return 0

    def apply(self, column: Column) -> Encoded:
        raise NotImplementedError


@dataclass(frozen=True)
class Numbers(ColumnEncoder):
    """The scaled number, which is the mean for a blank, and a flag if the fitted rows had blanks."""

    kind = "numeric"
    scale: str
    mean: float
    deviation: float  # 0 for a constant
    flag: bool

    @classmethod
    def fit(cls, name: str, column: Column, spec: FeatureColumns) -> Self:
        values = _logged(_floats(column), spec.scale)
        if not len(known := values[~np.isnan(values)]):
            raise column.error("has no number. Leave it out of numeric.")
        return cls(name, spec.scale, *_moments(known), len(known) < len(values))

    @property
    def width(self) -> int:
        return 1

    def apply(self, column: Column) -> Encoded:
        blank = np.isnan(values := _logged(_floats(column), self.scale))
        values = np.where(blank, self.mean, values)
        if self.scale != "none":
            values = _standard(values, self.mean, self.deviation)
        return Encoded(values[:, None], _flag(blank, self.flag))


@dataclass(frozen=True)
class Dates(ColumnEncoder):
    """The standardised time, and the sine and cosine of its place in each cycle in which the dates differ."""

    kind = "dates"
    mean: float
    deviation: float
    cycles: list[str]
    flag: bool

    @classmethod
    def fit(cls, name: str, column: Column, spec: FeatureColumns) -> Self:
        times = _floats(column)
        if not len(known := times[~np.isnan(times)]):
            raise column.error("has no date. Leave it out of dates.")
        cycles = [cycle for cycle in CYCLES if np.ptp(_phases(known, cycle))]
        return cls(name, *_moments(known), cycles, len(known) < len(times))

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.cycles)

    def apply(self, column: Column) -> Encoded:
        blank = np.isnan(times := _floats(column))
        known, parts = times[~blank], np.zeros((len(times), self.width))
        angles = [2 * np.pi * _phases(known, cycle) for cycle in self.cycles]
        waves = [wave(each) for each in angles for wave in (np.sin, np.cos)]
        # Rounded, since the last digits of a sine differ by processor, and would change the fingerprint.
        parts[~blank] = np.column_stack([_standard(known, self.mean, self.deviation), *np.round(waves, 6)])
        return Encoded(parts, _flag(blank, self.flag))


@dataclass(frozen=True)
class Vectors(ColumnEncoder):
    """Centred, and divided by one deviation for all entries, so that an embedding keeps its distances."""

    kind = "vectors"
    scale: str
    mean: list[float]
    deviation: float
    flag: bool

    @classmethod
    def fit(cls, name: str, column: Column, spec: FeatureColumns) -> Self:
        if not (filled := np.count_nonzero(lengths(column.cells))):
            raise column.error("has no vector. Leave it out of vectors.")
        known = _logged(np.asarray(pc.list_flatten(column.cells)).reshape(filled, -1), spec.scale)
        mean = known.mean(axis=0, dtype=np.float64)
        deviation = np.sqrt(known.var(axis=0, dtype=np.float64).mean()) if np.ptp(known, axis=0).any() else 0
        return cls(name, spec.scale, mean.tolist(), float(deviation), bool(filled < len(column)))

    @property
    def width(self) -> int:
        return len(self.mean)

    def apply(self, column: Column) -> Encoded:
        counts = lengths(column.cells)
        if (counts[counts > 0] != self.width).any():
            raise column.error(
                f"has vectors of {counts.max():,} numbers, but the model was trained on {self.width:,}. Make "
                "them as they were made then, or import the tables and train again."
            )
        values = np.tile(self.mean, (len(column), 1))
        known = np.asarray(pc.list_flatten(column.cells)).reshape(-1, self.width)
        values[counts > 0] = _logged(known, self.scale)
        if self.scale != "none":
            values = _standard(values, np.array(self.mean), self.deviation)
        return Encoded(values, _flag(counts == 0, self.flag))


@dataclass(frozen=True)
class Categories(ColumnEncoder):
    """One-hot. Any other category gives zeros."""

    kind = "categorical"
    names: list[str]
    complete: bool  # whether the vocabulary had room for all

    @classmethod
    def fit(cls, name: str, column: Column, spec: FeatureColumns) -> Self:
        items = pc.list_flatten(column.cells)
        if not len(items):
            raise column.error("is blank in every row. Leave it out of categorical.")
        names = pc.unique(items).sort()
        kept = _commonest(_present(column, positions_in(items, names), len(names)), spec.vocabulary)
        return cls(name, names.take(kept).to_pylist(), len(kept) == len(names))

    def apply(self, column: Column) -> Encoded:
        items, names = pc.list_flatten(column.cells), pa.array(self.names, pa.large_string())
        found = positions_in(items, names)
        if len(unmet := np.flatnonzero(np.bincount(found[found >= 0], minlength=len(names)) == 0)):
            again = positions_in(_respelt(items), _respelt(names.take(unmet)))
            found = np.where((found < 0) & (again >= 0), unmet[again], found)
        if self.complete and len(unseen := np.flatnonzero(found < 0)):
            logger.log(
                logging.WARNING if 2 * len(unseen) > len(found) else logging.INFO,
                "%s of the %s values in the column %r of %s are new to the model, as %r is. They give zeros.",
                *(f"{len(unseen):,}", f"{len(found):,}", column.name, column.table, items[unseen[0]].as_py()),
            )
        return Encoded(sparse=_present(column, found, len(names)))


@dataclass(frozen=True)
class TfIdf(ColumnEncoder):
    """Token counts times their inverse document frequencies, at unit length. Other tokens are skipped."""

    kind = "text"
    tokens: str
    vocabulary: list[str]
    weights: list[float]

    @classmethod
    def fit(cls, name: str, column: Column, spec: FeatureColumns) -> Self:
        from sklearn.feature_extraction.text import TfidfTransformer  # slow to import

        counter = _counter(spec.tokens)
        try:
            counts = counter.fit_transform(column.cells.fill_null("").to_pylist())
        except ValueError:
            raise column.error("has no word in any row. Leave it out of text.") from None
        kept = _commonest(counts, spec.vocabulary)
        weights = TfidfTransformer().fit(counts[:, kept]).idf_
        return cls(name, spec.tokens, counter.get_feature_names_out()[kept].tolist(), weights.tolist())

    def apply(self, column: Column) -> Encoded:
        from sklearn.preprocessing import normalize

        counts = _counter(self.tokens, self.vocabulary).transform(column.cells.fill_null("").to_pylist())
        counts.data = counts.data * np.array(self.weights)[counts.indices]
        return Encoded(sparse=sparse.csr_array(normalize(counts)))


def _floats(column: Column) -> Array:
    return np.asarray(column.cells, dtype=np.float64)


def _logged(values: Array, scale: str) -> Array:
    return np.sign(values) * np.log1p(np.abs(values), dtype=np.float64) if scale == "log" else values


def _moments(known: Array) -> tuple[float, float]:
    return float(known.mean()), float(known.std()) if np.ptp(known) else 0.0


def _standard(values: Array, mean: float | Array, deviation: float) -> Array:
    """In place. What was constant stays 0, since no model has learnt what another value means."""
    if not deviation:
        return np.zeros_like(values)
    values -= mean
    values /= deviation
    return values


def _flag(blank: Array, wanted: bool) -> sparse.csr_array | None:
    return sparse.csr_array(blank[:, None], dtype=np.float32) if wanted else None


def _phases(times: Array, cycle: str) -> Array:
    """From 0 to 1, counted from 1 January, Monday or midnight."""
    days, seconds = np.divmod(times, DAY)
    if cycle != "year":
        return seconds / DAY if cycle == "day" else (days + 3) % 7 / 7
    dates = days.astype(np.int64).astype("datetime64[D]")
    start, end = ((dates.astype("datetime64[Y]") + step).astype(dates.dtype) for step in (0, 1))
    return (dates - start) / (end - start)


def _present(column: Column, found: Array, count: int) -> sparse.csr_array:
    """`found` has a category, or -1, for each item in the column's lists."""
    nodes, known = np.repeat(np.arange(len(column)), lengths(column.cells)), found >= 0
    places = nodes[known], found[known]
    return sparse.csr_array((np.ones(known.sum(), bool), places), (len(column), count)).astype(np.float32)


def _respelt(names: Cells) -> Cells:
    """Another export may write 3 as 3.0, as pandas does beside a blank, or True as TRUE."""
    names, lower = whole(names), pc.utf8_lower(names)
    return pc.if_else(pc.match_substring_regex(lower, "^(true|false)$"), lower, names)


def _commonest(counts: sparse.csr_array, most: int) -> Array:
    """The columns that the most nodes have. scikit-learn's own cut breaks ties differently by processor."""
    nodes = np.bincount(counts.indices, minlength=counts.shape[1])
    return np.sort(np.argsort(-nodes, kind="stable")[:most])


def _counter(tokens: str, vocabulary: list[str] | None = None) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    if tokens == "words":
        return CountVectorizer(token_pattern=_word(), vocabulary=vocabulary)
    return CountVectorizer(analyzer="char_wb", ngram_range=(1, 2), vocabulary=vocabulary)


@cache
def _word() -> str:
    r"""Python's \w lacks combining marks, which are the vowels of many scripts, and the two joiners."""
    marks = "".join(each for each in map(chr, range(sys.maxunicode)) if unicodedata.category(each)[0] == "M")
    # The lookahead spares the end of an ASCII word a search of the long class.
    return rf"\w+(?:(?![\0-\x7f])[{re.escape(marks)}\u200c\u200d]+\w*)*"
