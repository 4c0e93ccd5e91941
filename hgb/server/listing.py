"""The host's list of submissions, with the runs that another team sent first. Entrants see none of it."""

import logging
from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Any

from hgb.evaluation.parts import PRIVATE, WHOLE
from hgb.evaluation.significance import shared_ranks
from hgb.leaderboard.entries import digest
from hgb.metrics import metric_of, metrics_of
from hgb.server.contest import Record, shown_entries, shown_entry
from hgb.server.database import Database

log = logging.getLogger(__name__)


def listed(database: Database, moment: datetime) -> list[dict[str, Any]]:
    contests, records = database.contests(), database.submissions()
    by_id, shared, rows = {each.id: each for each in contests}, _shared_runs(database, records), []
    shown = {record.id: entry for record, entry in shown_entries(contests, records, moment)}
    finals: dict[str, list[tuple[float, dict[str, Any]]]] = {}
    for record in records:
        contest = by_id.get(record.contest or "")
        entry = shown.get(record.id) or shown_entry(contest, record, moment)
        about, part = entry["entry"], contest.part(moment) if contest else WHOLE
        metric = metric_of(entry, contest.goal) if contest else metrics_of(entry)[0]
        score = entry["metrics"].get(metric.name, {}).get("mean")
        rows.append(
            {
                "id": record.id,
                "dataset": entry["dataset"],
                "submitter": about["submitter"],
                "name": about["name"],
                "received": record.received,
                "runs": len(entry["runs"]),
                "part": part,
                "metric": metric.name,
                "score": score,
                "score_text": "undefined" if score is None else metric.format(score),
                "removed": bool(record.removed),
                "final": part == PRIVATE and record.id in shown and about.get("counts", True),
                "rank": None,
                "shared_runs": shared[record.id],
            }
        )
        if rows[-1]["final"] and contest and score is not None:
            finals.setdefault(contest.id, []).append((contest.sign * score, rows[-1]))
    for own in finals.values():
        for (_, row), rank in zip(own, shared_ranks([merit for merit, _ in own]), strict=True):
            row["rank"] = rank
    return rows


def as_text(row: dict[str, Any]) -> dict[str, Any]:
    """A row's cells, by their titles."""
    marks = [key for key in ("removed", "final") if row[key]] + [f"rank {row['rank']}"] * bool(row["rank"])
    marks += _shared_text(row["shared_runs"], row["runs"])
    return {key: row[key] for key in ("id", "dataset", "submitter", "name")} | {
        "received (UTC)": row["received"][:19].replace("T", " "),
        "score": f"{row['score_text']} {row['metric']}",
        "part": row["part"],
        "notes": ", ".join(marks),
    }


def warn_of_shared_runs(database: Database, moment: datetime, only: Collection[str] = ()) -> None:
    """For each entry that is ranked, in the contests with these ids or else in all."""
    records = [each for each in database.submissions() if not only or each.contest in only]
    shared = _shared_runs(database, records)
    for record, entry in shown_entries(database.contests(), records, moment):
        if shared[record.id] and entry["entry"].get("counts", True):
            log.warning(
                "Submission %d (%s) is ranked on %s, and %s. Honest teams can coincide, as with a "
                "deterministic model. If it is a copy, `hgb submissions remove %d` takes it out.",
                record.id,
                _team(record),
                entry["dataset"],
                " and ".join(_shared_text(shared[record.id], len(entry["runs"]))),
                record.id,
            )


def _shared_runs(database: Database, records: Collection[Record]) -> dict[int, list[dict[str, Any]]]:
    """For each submission, those of other teams that were the first to have some of its runs."""
    firsts, found = dict[tuple[str, str], Record](), {}
    teams = {each.id: _team(each) for each in records}
    # An id is given after scoring, so it can be out of the order of arrival.
    for record in sorted(records, key=lambda each: (each.received or "", each.id)):
        data = record.contest or record.entry["dataset_fingerprint"]
        runs = [
            firsts.setdefault((data, digest([run])), record) for run in database.predictions(record) or []
        ]
        counts = Counter(each.id for each in runs if teams[each.id] != teams[record.id])
        found[record.id] = [{"id": at, "submitter": teams[at], "runs": counts[at]} for at in sorted(counts)]
    return found


def _shared_text(shared: list[dict[str, Any]], runs: int) -> list[str]:
    return [
        f"{each['runs']} of {runs} run{'s' * (runs > 1)} {'is' if each['runs'] == 1 else 'are'} "
        f"in submission {each['id']} ({each['submitter']})"
        for each in shared
    ]


def _team(record: Record) -> str:
    return record.entry["entry"]["submitter"]
