"""A contest's terms, and the entries that it shows at some moment. Nothing here needs its dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean
from typing import Any, NamedTuple, TypeAlias

from hgb.core.errors import HGBError
from hgb.core.names import find_name, require_name
from hgb.core.result import summarised
from hgb.datasets.public_file import FROM_ANSWERS
from hgb.evaluation.parts import PRIVATE, PUBLIC, WHOLE
from hgb.leaderboard.entries import Entry
from hgb.server.deadlines import spelled

Scores: TypeAlias = dict[str, list[dict[str, float]]]  # for each part, those of each run
SETTINGS = ("config", "overrides", "input_choice", "tuning")  # what a rival needs to repeat an entry


class ClosedError(HGBError):
    pass


@dataclass(frozen=True)
class Contest:
    """Its fields are stored by name."""

    id: str
    name: str  # under which it was last hosted
    dataset: str  # what its entries call it, which for a copy of a registered set is that set's name
    items: str  # a hash of the test items and of what a prediction for them means
    answers: str  # the whole set's fingerprint, which stays on the server unless it is `fingerprint`
    fingerprint: str  # of the download and the entries
    downloads: list[str]  # every such fingerprint that it has had
    versions: list[str]  # every fingerprint of either kind
    provenance: dict[str, Any]
    key: str  # the secret that draws the public part
    share: float  # of the test units that are public
    sizes: dict[str, int]  # the test items in each part
    goal: str  # the metric that is ranked by
    sign: int  # 1 if higher is better
    place: str | None = None  # its set's absolute path or imported name, to notice changes by
    # Each type's number of nodes, in every download that it has had. The files' ids follow from them.
    numberings: list[dict[str, int]] = field(default_factory=list)
    deadline_flag: str | None = None  # the last --deadline, so that a restart does not undo a move
    deadline: str | None = None

    @property
    def end(self) -> datetime | None:
        return datetime.fromisoformat(self.deadline) if self.deadline else None

    @property
    def open_part(self) -> str:
        return PUBLIC if self.share < 1 else WHOLE

    def is_closed(self, moment: datetime) -> bool:
        return self.end is not None and moment >= self.end

    def part(self, moment: datetime) -> str:
        """The one whose scores are shown."""
        return PRIVATE if self.share < 1 and self.is_closed(moment) else self.open_part

    def require_open(self, moment: datetime) -> None:
        if self.end and self.is_closed(moment):
            raise ClosedError(f"{self.name} closed at {spelled(self.end)}, and takes no more submissions.")

    def status(self, moment: datetime) -> str:
        if self.end and self.is_closed(moment):
            return f"Closed at {spelled(self.end)}."
        return f"Open until {spelled(self.end) if self.end else 'its host closes it'}."

    def scoring(self, moment: datetime) -> str:
        if (part := self.part(moment)) == WHOLE:
            return "Scores are on the whole test set."
        shown = (
            f"Scores are on the {part} part, {self.sizes[part]:,} of {sum(self.sizes.values()):,} test items."
        )
        return shown + " The final ranking will be on the others." * (part == PUBLIC)

    def mean(self, record: "Record", part: str) -> float | None:
        """Of the metric that is ranked by, if each run has it."""
        runs = (record.scores or {}).get(part, [{}])
        return fmean(run[self.goal] for run in runs) if all(self.goal in run for run in runs) else None


class Record(NamedTuple):
    """A submission or, without `received`, an entry of the host's board. Its predictions are apart."""

    id: int
    contest: str | None
    entry: Entry  # as it was first scored
    scores: Scores | None
    received: str | None = None
    digest: str | None = None
    removed: bool = False


def shown_entries(
    contests: Iterable[Contest], records: Sequence[Record], moment: datetime
) -> list[tuple[Record, Entry]]:
    """What the pages, the API and an export all show."""
    by_id = {each.id: each for each in contests}
    shown, finals = list[tuple[Record, Entry]](), dict[tuple[str, str], tuple[Any, ...]]()
    for record in (each for each in records if not each.removed):
        contest = by_id.get(record.contest or "")
        if contest and contest.mean(record, contest.part(moment)) is None:
            continue
        shown.append((record, entry := shown_entry(contest, record, moment)))
        if contest and contest.part(moment) == PRIVATE and "submitter" in entry["entry"]:
            # By the public score alone, or a team with many entries would get the luckiest private one.
            public, team = contest.mean(record, PUBLIC), (contest.id, entry["entry"]["submitter"])
            place = (public is None, -contest.sign * (public or 0), record.received or "", len(shown) - 1)
            finals[team] = min(finals.get(team, place), place)
            entry["entry"]["counts"] = False
    for *_, at in finals.values():
        del shown[at][1]["entry"]["counts"]
    return shown


def shown_entry(contest: Contest | None, record: Record, moment: datetime) -> Entry:
    about = record.entry["entry"] | (
        {"id": record.id, "received": record.received} if record.received else {}
    )
    if contest is None or record.scores is None:
        return record.entry | {"entry": about}
    part = contest.part(moment)
    about.pop("scored_on", None)
    about["contest"] = {"id": contest.id, "part": part, "metric": contest.goal}
    about["contest"] |= {"status": contest.status(moment), "scoring": contest.scoring(moment)}
    if part == PRIVATE:
        about["contest"]["public_score"] = contest.mean(record, PUBLIC)
    runs = [run | {"test": x} for run, x in zip(record.entry["runs"], record.scores[part], strict=True)]
    provenance = {key: value for key, value in record.entry["provenance"].items() if key not in FROM_ANSWERS}
    hidden = SETTINGS if part == PUBLIC and record.received else ()
    return {key: value for key, value in record.entry.items() if key not in hidden} | {
        "dataset": contest.dataset,
        "dataset_fingerprint": contest.fingerprint,
        "metrics": summarised(runs),
        "runs": runs,
        "provenance": provenance | contest.provenance,
        "entry": about,
    }


def chosen_contest(contests: Sequence[Contest], name: str | None) -> Contest:
    """The latest of that name, or the only one."""
    latest = {each.name: each for each in contests}
    if not latest:
        raise HGBError("This database has no contest yet. `hgb serve --dataset D` starts one.")
    if name is None and len(latest) > 1:
        raise HGBError(f"Name the contest with --dataset. There are: {', '.join(latest)}.")
    name = require_name("contest", name or next(iter(latest)), latest)
    return next(each for each in reversed(contests) if find_name(each.name, [name]))
