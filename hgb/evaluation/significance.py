"""Which differences the seeds and the test sample can tell from chance.

Seeds and test items are two crossed random effects, as readers and cases are in Obuchowski and Rockette's
model. A jackknife over groups of items gives the items' part of the variance, for any metric.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from heapq import heappop, heappush
from itertools import chain
from math import comb, inf, sqrt
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from hgb.core.graph import Array
from hgb.core.metric import Metric

LEVEL = 0.05
FEWEST_RUNS = 3  # to be level; two seeds often leave a gap of 50 points unproven
ROUNDING = 1e-12  # as a share of the scores
SMALLEST_P, SMALLEST_SHOWN = 1e-15, 0.001


class Moments(NamedTuple):
    """What tests need of a row, worked out once for all its pairs."""

    runs: int
    mean: float
    seed_variance: float  # of the mean
    shared_variance: float  # the part of that which comes from seeds disagreeing on single items
    shifts: Array  # of the mean, [groups]


@dataclass(frozen=True, eq=False)
class Sample:
    """One row's runs, under one metric."""

    scores: Array  # [runs]
    shifts: Array | None  # [runs, groups], from evaluation/jackknife.py
    pairing: Hashable = None  # rows with the same one are paired run by run

    @classmethod
    def of(cls, runs: Sequence[Mapping[str, Any]], metric: str, paired: bool) -> Self:
        """From a result's runs, with their `shifts` added where they are known."""
        shifts = [run.get("shifts", {}).get(metric) for run in runs]
        return cls(
            np.array([run["test"][metric] for run in runs], float),
            None if any(each is None for each in shifts) else np.array(shifts),
            tuple((run.get("seed"), run.get("split")) for run in runs) if paired else None,
        )

    @cached_property
    def moments(self) -> Moments | None:
        """None unless there are two runs, and their shifts."""
        if self.shifts is None or (runs := len(self.scores)) < 2:
            return None
        shifts = np.nan_to_num(self.shifts[:, ~np.isnan(self.shifts).all(axis=0)])
        shared = _jackknife(shifts - shifts.mean(axis=0)) / (runs * (runs - 1))
        mean, variance = float(self.scores.mean()), float(self.scores.var(ddof=1))
        return Moments(runs, mean, variance / runs, shared, shifts.mean(axis=0))


class Estimate(NamedTuple):
    """A mean or a difference, with the two parts of its variance and their degrees of freedom."""

    value: float
    seed_variance: float
    seed_freedom: float
    item_variance: float
    item_freedom: int

    def margin(self, level: float = LEVEL) -> float:
        """Half of the interval. Each part has its own quantile of Student's t, as in Banerjee's test.

        One quantile at Satterthwaite's degrees of freedom trusts seeds that agree by luck. Among many rows
        some always do, and equal models would be called different several times as often as `level`.
        """
        seeds, items = stdtrit([self.seed_freedom, self.item_freedom], level / 2).tolist()
        return sqrt(seeds**2 * self.seed_variance + items**2 * self.item_variance)

    def interval(self, bounds: tuple[float, float] = (-inf, inf)) -> list[float]:
        return [max(self.value - self.margin(), bounds[0]), min(self.value + self.margin(), bounds[1])]

    def p_value(self) -> float:
        """The level at which the interval just reaches 0."""
        size = abs(self.value)
        least = max(SMALLEST_P, 0.5**self.item_freedom)  # the chance that all groups lean one way
        if size <= self.margin(1):
            return 1.0
        if size >= self.margin(least):
            return least
        # The margin is nearly a straight line in the normal quantile, so a few steps find the root.
        score = brentq(lambda z: self.margin(2 * ndtr(z)) - size, ndtri(least / 2), 0, xtol=1e-7)
        return float(2 * ndtr(score))


class Verdict(NamedTuple):
    best: bool  # several are, only if their means are equal
    p_value: float | None  # that it is as good as any row; None for the best, or if there is no test
    level: bool  # with the best
    has_seeds: bool = True  # whether it and the best are tested, with enough seeds to be level

    @property
    def level_if_judged(self) -> bool | None:
        """None where `level` is false only for lack of seeds or of a test."""
        is_worse = self.p_value is not None and self.p_value < LEVEL
        return self.level if self.has_seeds or is_worse else None

    @property
    def is_unsettled(self) -> bool:
        """Tested, and neither shown to be worse nor level."""
        return not self.level and self.p_value is not None and self.p_value >= LEVEL


def mean_of(sample: Sample) -> Estimate | None:
    return sample.moments and _sum(sample.moments)


def difference(a: Sample, b: Sample) -> Estimate | None:
    """The mean of `a` less that of `b`, which are always paired over items."""
    if not (a.moments and b.moments) or a.shifts is None or b.shifts is None:
        return None
    if a.pairing is not None and a.pairing == b.pairing:
        found = mean_of(Sample(a.scores - b.scores, a.shifts - b.shifts))
    else:
        found = _sum(a.moments, b.moments._replace(mean=-b.moments.mean, shifts=-b.moments.shifts))
    return found._replace(value=0.0) if found and tie(a.moments.mean, b.moments.mean) else found


def against_the_best(samples: Sequence[Sample], metric: Metric) -> list[Verdict]:
    """A model confidence set (Hansen, Lunde and Nason 2011), on two-sided tests of pairs.

    The loser of the clearest pair leaves, with Bonferroni's correction over all pairs of the rows that are
    left, until only the best is. The best is picked after seeing the scores, so correcting only for the
    pairs that include it would call equal models different far more often than `LEVEL`.
    """
    merits = [metric.sign * float(each.scores.mean()) for each in samples]
    best, *_ = ranked = sorted(range(len(samples)), key=lambda at: -merits[at])
    left = [at for at in ranked if samples[best].moments and samples[at].moments]
    p_values, highest = dict[int, float](), 0.0
    for p, loser in _losers(samples, left):
        p_values[loser] = highest = max(highest, min(p * comb(len(left) - len(p_values), 2), 1.0))
        if highest == 1:
            p_values = dict.fromkeys(left[1:], 1.0) | p_values
            break
    # Seeds that scatter widely can hide a gap of any size, which must not pass for being level.
    bar = max((merits[at] for at, p in p_values.items() if p < LEVEL), default=-inf)
    judged = {at for at in p_values if min(len(samples[each].scores) for each in (at, best)) >= FEWEST_RUNS}
    return [
        Verdict(True, None, False)
        if tie(merit, merits[best])
        else Verdict(False, p_values.get(at), at in judged and merit > bar, at in judged)
        for at, merit in enumerate(merits)
    ]


def p_text(p: float) -> str:
    if p < LEVEL <= round(p, 3):  # or two rows with one p would have different marks
        return f"<{LEVEL}"
    return f"<{SMALLEST_SHOWN}" if p < SMALLEST_SHOWN else f"{p:.3f}"


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    scaled = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(scaled, 1)[np.argsort(order)].tolist()


def shared_ranks(merits: Sequence[float]) -> list[int]:
    """Each one's rank, from 1 for the highest. Those that `tie` share theirs."""
    ranks, rank, last = [0] * len(merits), 0, None
    for place, at in enumerate(sorted(range(len(merits)), key=lambda at: -merits[at]), 1):
        if last is None or not tie(merits[at], last):
            rank, last = place, merits[at]
        ranks[at] = rank
    return ranks


def mean_ranks(merits: Array) -> tuple[list[float], float]:
    """Mean ranks, and Nemenyi's critical difference. `merits` is [datasets, rows], and higher is better."""
    from scipy import stats  # slow to import, and only several datasets have ranks

    datasets, rows = merits.shape
    quantile = stats.studentized_range.ppf(1 - LEVEL, rows, inf) / sqrt(2)
    ranks = stats.rankdata(-merits, axis=1).mean(axis=0)
    return ranks.tolist(), float(quantile * sqrt(rows * (rows + 1) / (6 * datasets)))


def _losers(samples: Sequence[Sample], ranked: Sequence[int]) -> Iterator[tuple[float, int]]:
    """The p and the loser of the clearest pair among the rows that are left, until one is.

    Solving for p is slow, and a contest has tens of thousands of pairs. So they wait in the order of a
    lower bound, and only one that comes up while both of its rows are left is solved.
    """
    if len(ranked) < 2:
        return
    first, second = np.triu_indices(len(ranked), 1)
    bounds = _least_p([samples[at] for at in ranked], first, second)
    winners, losers = np.array(ranked)[first], np.array(ranked)[second]
    order = np.lexsort((losers, winners, bounds))
    waiting = zip(*(each[order].tolist() for each in (bounds, winners, losers)), strict=True)
    solved, gone = list[tuple[float, int, int]](), set[int]()
    for pair in chain(waiting, [(inf, -1, -1)]):
        while solved and solved[0] < pair:
            p, winner, loser = heappop(solved)
            if winner not in gone and loser not in gone:
                gone.add(loser)
                yield p, loser
        bound, winner, loser = pair
        is_open = bound < inf and winner not in gone and loser not in gone
        if is_open and (gap := difference(samples[winner], samples[loser])):
            heappush(solved, (gap.p_value(), winner, loser))


def _least_p(samples: Sequence[Sample], first: Array, second: Array) -> Array:
    """For each pair of these positions, a number that the p of its difference is not below."""
    if any(each.pairing is not None for each in samples):
        return np.zeros(len(first))
    moments = filter(None, (each.moments for each in samples))
    runs, means, seeds, shared, shifts = map(np.array, zip(*moments, strict=True))
    groups, gaps = shifts.shape[1], np.abs(means[first] - means[second])
    apart = np.concatenate([(shifts[at + 1 :] - own).var(axis=1) for at, own in enumerate(shifts)])
    of_items = np.maximum((groups - 1) * apart - shared[first] - shared[second], 0)
    of_seeds, unsure = seeds[first] + seeds[second], seeds**2 / (runs - 1)
    with np.errstate(all="ignore"):
        welch = np.fmax(of_seeds**2 / (unsure[first] + unsure[second]), 1)
        # The margin is at least the seeds' part alone, and at least both parts under the smaller quantile.
        alone = stdtr(welch, -gaps / np.sqrt(of_seeds))
        both = stdtr(np.maximum(welch, groups - 1), -gaps / np.sqrt(of_seeds + of_items))
    # 0.999 leaves room for the solver's error.
    return np.fmax(0.999 * 2 * np.fmax(alone, both), max(SMALLEST_P, 0.5 ** (groups - 1)))


def _sum(*parts: Moments) -> Estimate:
    """The sum of means that share their test items, but have independent seeds."""
    of_seeds, shifts = sum(each.seed_variance for each in parts), reduce(add, (each.shifts for each in parts))
    shares = (each.seed_variance / of_seeds if of_seeds else 1 for each in parts)
    welch = 1 / sum(share**2 / (each.runs - 1) for share, each in zip(shares, parts, strict=True))
    # Where seeds disagree on an item, both variances have that noise. It must count once.
    of_items = max(_jackknife(shifts) - sum(each.shared_variance for each in parts), 0.0)
    return Estimate(sum(each.mean for each in parts), of_seeds, max(welch, 1), of_items, len(shifts) - 1)


def _jackknife(shifts: Array) -> float:
    """The variance over test samples, summed over the rows of `shifts` if it has several."""
    return float((shifts.shape[-1] - 1) * shifts.var(axis=-1).sum())


def tie(a: float, b: float) -> bool:
    """Whether two means are equal, but for the order in which they were summed."""
    return bool(abs(a - b) <= ROUNDING * max(abs(a), abs(b)))
