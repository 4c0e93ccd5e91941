"""The host's board beside the submissions, and the export of both."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.names import find_name
from hgb.leaderboard import board as boards
from hgb.leaderboard.entries import Entry, Predicted, read_entry, whole_fingerprint
from hgb.server import deadlines
from hgb.server.changes import outdated
from hgb.server.contest import Contest, Record, shown_entries
from hgb.server.database import Database
from hgb.server.hosting import Hosted

log = logging.getLogger(__name__)

OF_A_SERVER = ("predictions", "id", "contest", "counts")


def store_board(database: Database, hosted: Mapping[str, Hosted], board: Path | None) -> None:
    """Make the board's entries the database's baselines, each scored on its contest's parts."""
    contests = database.contests()
    by_id = {each.contest.id: each for each in hosted.values() if each.is_current(contests)}
    entries = {path: read_entry(path) for path in boards.entry_files(board)} if board else {}
    # Of a baseline and its exported copy, the original may be newer, but only a contest here can rescore it.
    pairs = boards.copies(entries).items()
    passed = {copy if _contest_of(entries[original], contests) else original for copy, original in pairs}
    passed.update(_exported_submissions(database, entries))
    foreign = {path: each for path, each in entries.items() if not _contest_of(each, contests)}
    for path, fault in outdated(foreign, [each.evaluator.dataset for each in hosted.values()]).items():
        if path not in passed:
            log.warning("Left out %s. %s", path, fault)
            passed.add(path)
    passed.update(_superseded({path: each for path, each in entries.items() if path not in passed}, contests))
    baselines = []
    for path, entry in ((path, entry) for path, entry in entries.items() if path not in passed):
        packed, contest = entry["entry"]["predictions"], _contest_of(entry, contests)
        if contest is None and _would_tell(entry, contests):
            log.warning(
                "Left out %s. It is for other data than the contest %s, and its scores could tell of the "
                "private part. Train it on the hosted data, and add it again.",
                path,
                entry["dataset"],
            )
        elif contest is None:
            baselines.append((Record(0, None, _without(entry, "predictions"), None), packed))
        elif contest.id in by_id:  # or else it stays as it was stored when that was last hosted
            baselines += _scored(by_id[contest.id], path, entry)
    if board is None and (count := sum(each.contest in by_id for each in database.baselines())):
        log.warning("Without --board, the %d baseline(s) leave the pages and the export.", count)
    database.set_baselines(by_id, baselines)


def export(database: Database, board: Path) -> tuple[list[Path], list[Path]]:
    """Make a board show what the server shows. Returns the files that were written, and those removed."""
    contests = {each.id: each for each in database.contests()}

    def entries() -> Iterator[Entry]:
        records = [*database.baselines(), *database.submissions()]
        for record, entry in shown_entries(contests.values(), records, deadlines.now()):
            about = entry["entry"] | {"predictions": database.predictions(record)}
            if contest := contests.get(record.contest or ""):
                about["scored_on"] = {"fingerprint": contest.answers, "items": contest.items}
                about["scored_on"] |= {"place": contest.place} if contest.place else {}
                about["scored_on"] |= (
                    {"key": contest.key, "share": contest.share} if contest.share < 1 else {}
                )
                if not record.received:
                    earlier = record.entry["entry"].get("scored_on", {})
                    about["scored_on"]["copy_of"] = earlier.get(
                        "copy_of", record.entry["dataset_fingerprint"]
                    )
            yield entry | {"entry": about}

    def earlier_export(found: Mapping[Path, Entry]) -> set[Path]:
        own = {path for path, each in found.items() if each["entry"].get("contest", {}).get("id") in contests}
        return own | set(_exported_submissions(database, found))

    return boards.export(board, entries(), earlier_export)


def _exported_submissions(database: Database, entries: Mapping[Path, Entry]) -> Iterator[Path]:
    """The files that are copies of this database's submissions, also of removed and deleted ones."""
    contests, records = {each.id for each in database.contests()}, {r.id: r for r in database.submissions()}
    for path, entry in entries.items():
        about, ending = entry["entry"], path.stem.rpartition(".")[2]
        if "contest" in about:
            yield from [path] if "id" in about and about["contest"]["id"] in contests else []
        # The first release put the id only in the file's name.
        elif record := records.get(about.get("id", int(ending) if ending.isdecimal() else None)):
            is_theirs = about.get("submitter") == record.entry["entry"]["submitter"]
            if is_theirs and about["predictions"] == database.predictions(record):
                yield path


def _contest_of(entry: Entry, contests: Sequence[Contest]) -> Contest | None:
    fingerprint = whole_fingerprint(entry)
    same = [each for each in reversed(contests) if fingerprint in each.versions]
    if not same and "contest" not in entry["entry"]:  # it may differ only in the test answers
        public = entry["entry"].get("public_fingerprint")
        same = [each for each in reversed(contests) if public in each.versions]
    return min(same, key=lambda each: each.dataset != entry["dataset"], default=None)


def _superseded(entries: Mapping[Path, Entry], contests: Sequence[Contest]) -> Iterator[Path]:
    """A correction changes the fingerprint, so `leaderboard add --replace` leaves the earlier entry too."""
    rivals: dict[tuple[str, str], list[tuple[bool, str, Path]]] = {}
    for path, entry in entries.items():
        if contest := _contest_of(entry, contests):
            age = whole_fingerprint(entry) == contest.answers, entry["entry"]["date"], path
            rivals.setdefault((contest.id, entry["entry"]["name"]), []).append(age)
    for *older, (_, _, latest) in map(sorted, rivals.values()):
        for _, _, path in older:
            log.warning("Left out %s, since %s has its name and is newer.", path, latest)
            yield path


def _would_tell(entry: Entry, contests: Sequence[Contest]) -> bool:
    """An entry on an earlier version of a set shows scores on, and a hash of, most of its answers."""
    secret = (each.dataset for each in contests if each.share < 1 and not each.is_closed(deadlines.now()))
    return bool(find_name(entry["dataset"], secret))


def _scored(hosted: Hosted, path: Path, entry: Entry) -> list[tuple[Record, list]]:
    contest, own = hosted.contest, _without(entry, *OF_A_SERVER)
    # Without ranked lists, which a contest cannot use: its entrants know the test pairs.
    packed = [
        {key: x for key, x in each.items() if key != "places"} for each in entry["entry"]["predictions"]
    ]
    try:
        if len(packed) != len(entry["runs"]):
            raise HGBError("it does not have predictions for each run.")
        for values in hosted.values(packed):
            Predicted(hosted.evaluator, values).checked()
    except HGBError as error:
        raise FileFormatError(str(path), None, str(error)) from None
    if contest.fingerprint != contest.answers:
        own["entry"]["warnings"] = []  # the audit reads all the answers
    record = Record(0, contest.id, own, hosted.scores(packed))
    if contest.mean(record, contest.open_part) is None:
        log.warning("Left out %s. It has no %s, by which %s is ranked.", path, contest.goal, contest.name)
        return []
    return [(record, packed)]


def _without(entry: Entry, *keys: str) -> Entry:
    return entry | {"entry": {key: value for key, value in entry["entry"].items() if key not in keys}}
