"""Which rows are ranked together, with their ranks and the marks of `hgb compare`."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import NamedTuple

from hgb.core.metric import Metric
from hgb.evaluation.significance import (
    FEWEST_RUNS,
    LEVEL,
    Estimate,
    Sample,
    Verdict,
    against_the_best,
    difference,
    mean_of,
    shared_ranks,
)
from hgb.leaderboard.marks import Contender, Lead, lead_of
from hgb.leaderboard.rows import TUNED, Row
from hgb.metrics import ranking_order

SUBMISSIONS, SEARCHED, PRESETS, ABLATIONS = "entries", "tuned", "presets", "ablations"
OF_A_HOST = {SEARCHED: "Tuned baselines", PRESETS: "Baselines"}  # the groups' titles in a contest
UNJUDGED = Verdict(False, None, False, has_seeds=False)


class Tested(NamedTuple):
    sample: Sample
    why_not: str  # empty if the sample has all that a test needs
    why_in_short: str  # the same as a clause


class Gain(NamedTuple):
    over: Row
    value: float
    interval: list[float] | None


class Placed(NamedTuple):
    """A row in a group. Its p and intervals have no more digits than are shown, as they come from labels."""

    row: Row
    title: str
    rank: int | None
    verdict: Verdict
    interval: list[float] | None
    gain: Gain | None

    @property
    def mark(self) -> str:
        return "best" if self.verdict.best else "level" if self.verdict.level else ""

    @property
    def why_not_level(self) -> str:
        """For a row whose p alone would make it level."""
        if not self.verdict.is_unsettled:
            return ""
        if self.verdict.has_seeds:
            return "a higher row is shown worse"
        return "too few seeds" if self.row.seeds < FEWEST_RUNS else "best has few seeds"

    @property
    def numbered(self) -> str:
        """Submissions can share a name, even within a team."""
        return self.title + (f" #{self.row.about['id']}" if "id" in self.row.about else "")

    @property
    def label(self) -> str:
        """What to call it outside its own line of the table."""
        return self.numbered + ("" if self.row.submitter is None else f" by {self.row.submitter}")


@dataclass(eq=False)
class Group:
    """`members` are in order of arrival. `plain` gives what a variant or an ablation is held against."""

    name: str  # in its page's address
    title: str
    about: str
    members: Sequence[Row]
    known: Sequence[Metric]  # in the task's order
    test: Callable[[Row, Metric], Tested]
    plain: Mapping[Row, Row]

    @cached_property
    def metrics(self) -> list[Metric]:
        """Those that any row has, led by the first that all have, which they are ranked by."""
        had = (each for each in self.known if any(each.name in row.test for row in self.members))
        return ranking_order(had, [row.test for row in self.members])

    @property
    def metric(self) -> Metric:
        return self.metrics[0]

    @property
    def preferred(self) -> Metric | None:
        """The metric that the task would rank by, where only some rows have it."""
        first = next(each for each in self.known if each in self.metrics)
        return None if first == self.metric else first

    def tested(self, row: Row) -> Tested:
        return self.test(row, self.metric)

    @property
    def is_ranked(self) -> bool:
        return self.name != ABLATIONS

    @cached_property
    def rows(self) -> list[Placed]:
        ranks = ranks_of(self.members, self.metric)
        samples = [self.tested(row).sample for row in ranks]
        verdicts = against_the_best(samples, self.metric) if self.is_ranked else [UNJUDGED] * len(samples)
        titles = Counter(row.title.removesuffix(TUNED) for row in ranks)
        placed = []
        for (row, rank), sample, verdict in zip(ranks.items(), samples, verdicts, strict=True):
            short = row.title.removesuffix(TUNED)
            is_plain = self.name.startswith(SEARCHED) and titles[short] == 1
            placed.append(
                Placed(
                    row,
                    short if is_plain else row.title,
                    rank if self.is_ranked else None,
                    verdict._replace(p_value=verdict.p_value and _rounded(verdict.p_value)),
                    self._interval(mean_of(sample), self.metric.bounds),
                    self._gain(row),
                )
            )
        return placed

    @property
    def is_mixed(self) -> bool:
        """Whether protocols differ. What had nothing to choose does not differ by its budget."""
        rows = (row for row in self.members if not (row.floor or row.had_nothing_to_choose))
        return len({row.protocol.text for row in rows}) > 1

    @property
    def untested(self) -> dict[str, list[Placed]]:
        """The rows that have no interval and no test, by the reason."""
        return self._by_reason(lambda row: self.tested(row).why_not)

    def unpublished(self, metric: str) -> dict[str, list[Placed]]:
        """The rows that have no published figure, by the reason."""
        return self._by_reason(lambda row: row.why_unpublished * (metric not in row.published))

    @cached_property
    def lead(self) -> Lead:
        """Whether the first row's lead is real."""
        return lead_of(
            [
                Contender(v.best, v.p_value, v.level_if_judged, row.seeds, self.tested(row).why_in_short)
                for row, v in ((each.row, each.verdict) for each in self.rows)
            ]
        )

    def _by_reason(self, reason_of: Callable[[Row], str]) -> dict[str, list[Placed]]:
        found: dict[str, list[Placed]] = {}
        for each in self.rows:
            if reason := reason_of(each.row):
                found.setdefault(reason, []).append(each)
        return found

    def _interval(self, estimate: Estimate | None, bounds: tuple[float, float]) -> list[float] | None:
        if estimate is None:
            return None
        ends = estimate.interval(bounds)
        return [float(f"{float(self.metric.format(end)) / self.metric.scale:.12g}") for end in ends]

    def _gain(self, row: Row) -> Gain | None:
        plain, name = self.plain.get(row), self.metric.name
        if self.name == SUBMISSIONS or plain is None or name not in plain.test:
            return None
        gap = difference(self.tested(row).sample, self.tested(plain).sample)
        return Gain(plain, row.test[name].mean - plain.test[name].mean, self._interval(gap, (-inf, inf)))


def ranks_of(rows: Sequence[Row], metric: Metric) -> dict[Row, int]:
    """The best first. Equal scores share a rank, and stay in the order given."""
    ranks = shared_ranks([metric.sign * row.test[metric.name].mean for row in rows])
    return dict(sorted(zip(rows, ranks, strict=True), key=lambda each: each[1]))


def groups_of(
    rows: Sequence[Row], metrics: Sequence[Metric], test: Callable[[Row, Metric], Tested]
) -> list[Group]:
    """The one to show first comes first. Rows are told apart by what they record, never by their names."""
    own = [row for row in rows if row.submitter is None]
    tuned = _tuned(own)
    changed = dict(_changed(own, tuned))
    ranked = [row for row in own if row not in changed]
    plain = {(row.kind, row in tuned): row for row in reversed(ranked) if row.is_explained}
    bases = {row: plain.get(((row.model, row.source, None), row in tuned)) for row in ranked if row.variant}
    held = changed | {row: base for row, base in bases.items() if base}
    # A variant stands apart only if there is anything to stand apart from.
    variants = {row for row in ranked if row.variant} if not all(row.variant for row in ranked) else set()

    def among(is_tuned: bool, is_variant: bool) -> list[Row]:
        return [row for row in ranked if (row in tuned, row in variants) == (is_tuned, is_variant)]

    presets = among(False, False)
    are_presets = all(row.trials == 0 or row.floor for row in presets)
    parts = {row.about["contest"]["part"] for row in rows if "contest" in row.about}
    has_teams, is_final = len(own) < len(rows), "private" in parts
    listed = [
        (
            SUBMISSIONS,
            ("Final entries" if is_final else "All entries") + " and baselines" * bool(ranked),
            ("Each team's final entry" if is_final else "Every submission that counts")
            + ", and the host's baselines" * bool(ranked)
            + ".",
            [row for row in rows if row not in changed] if has_teams else [],
        ),
        (
            SEARCHED,
            "Tuned",
            "hgb chose each model's settings on validation. A row with 0 trials had none to choose.",
            among(True, False),
        ),
        (
            PRESETS,
            "Presets" if are_presets else "Presets and others" if tuned else "Models",
            "Each model has its published settings for this dataset, or else its defaults."
            if are_presets
            else "These rows were not tuned by hgb. Where someone chose settings, the trials are unknown.",
            presets,
        ),
        (
            f"{SEARCHED}-variants",
            "Tuned variants",
            "Variants of the tuned models, each beside its gain over the plain model."
            + " Those that took its settings had no search of their own, and show its trials."
            * any(row.entry.get("tuning", {}).get("stored") for row in among(True, True)),
            among(True, True),
        ),
        (
            "variants",
            "Preset variants" if tuned else "Variants",
            "Variants of the models that were not tuned, each beside its gain over the plain model.",
            among(False, True),
        ),
        (
            ABLATIONS,
            "Ablations",
            "These rows change a model's settings by hand, to see what they do. They are not ranked, "
            "since picking the best of them would be tuning on the test set.",
            list(changed),
        ),
    ]
    groups = [Group(*each, metrics, test, held) for each in listed if each[-1]]
    for group in groups:
        if (parts or has_teams) and group.name != SUBMISSIONS:
            group.title = OF_A_HOST.get(group.name, group.title)
            start = "These are the host's baselines" + ", and no team has an entry" * (not has_teams)
            group.about = f"{start}. {group.about}"
    return groups


def standings_of(entries: Group) -> Group:
    """Each team's best entry. Of equal ones, its first."""
    ranked = [row for row in ranks_of(entries.members, entries.metric) if row.submitter is not None]
    best = {*{row.submitter: row for row in reversed(ranked)}.values()}
    members = [row for row in entries.members if row in best]
    return Group(SUBMISSIONS, "Standings", "", members, [entries.metric], entries.test, {})


def _rounded(p: float) -> float:
    """To three digits, and never up to `LEVEL`."""
    return float(f"{min(p, 0.998 * LEVEL) if p < LEVEL else p:.3g}")


def _tuned(rows: Sequence[Row]) -> set[Row]:
    """Those with a search, and beside them those of models that have nothing to search."""
    searched = {row for row in rows if "tuning" in row.entry}
    searchable = {row.model for row in searched}
    idle = (row for row in rows if searched and row.had_nothing_to_choose and row.model not in searchable)
    return searched.union(idle)


def _changed(rows: Sequence[Row], tuned: set[Row]) -> Iterator[tuple[Row, Row]]:
    """Each row with settings by hand whose model also has a row without, and that one."""
    whole = {(row.kind, row in tuned): row for row in reversed(rows) if row.is_explained}
    for row in rows:
        base = whole.get((row.kind, row in tuned)) or whole.get((row.kind, True))
        if row.hand_set and base:
            yield row, base
