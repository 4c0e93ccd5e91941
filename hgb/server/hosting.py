"""From the host's datasets to their contests: which one each is, its parts, and its stored scores."""

import hashlib
import json
import logging
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from typing import Any

from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.core.names import find_name
from hgb.datasets import Dataset, load_dataset
from hgb.datasets.content import public_fingerprint
from hgb.datasets.imported import is_imported
from hgb.datasets.load import dataset_path
from hgb.datasets.public_file import blinded, public_file
from hgb.evaluation import Evaluator
from hgb.evaluation.parts import PRIVATE, PUBLIC, WHOLE, Part
from hgb.leaderboard.board import audit_warnings
from hgb.leaderboard.compact import unpack
from hgb.leaderboard.entries import digest
from hgb.server import deadlines
from hgb.server.contest import Contest, Record, Scores
from hgb.server.database import Database
from hgb.server.future import refuse_later_rows

log = logging.getLogger(__name__)

PUBLIC_SHARE = 0.3  # the larger part decides the final ranking
DRAWS = 200  # that are tried for one in which both parts have every metric
FEW_ITEMS = 100
# In ROC-AUC. Between the two, a shortcut may be a true trait of the graph, such as following back.
HINTS, TELLS = 0.6, 0.95


class Hosted:
    """A dataset and its contest. The deadline can move meanwhile, so read that from the database."""

    def __init__(self, evaluator: Evaluator, contest: Contest, share_ids: bool) -> None:
        whole, blind = evaluator.dataset, contest.fingerprint != contest.answers
        self.evaluator, self.contest = evaluator, contest
        self.data = blinded(whole) if blind else whole  # as entrants know it
        self.download = public_file(whole, share_ids, blind)
        self.layout = replace(whole.prediction_format, hides_ids=not share_ids)
        self.earlier_layouts = [
            replace(self.layout, graph=replace(whole.graph, num_nodes=each), own_ids=None)
            for each in contest.numberings
            if each != whole.graph.num_nodes
        ]
        self.parts = _parts(evaluator, contest.key, contest.share)

    def is_current(self, stored: Sequence[Contest]) -> bool:
        """Whether the database's scores are still on these answers, which another command can change."""
        return any((each.id, each.answers) == (self.contest.id, self.contest.answers) for each in stored)

    def values(self, packed: Sequence[dict[str, Any]]) -> list[Array]:
        return [self.layout.unpack(unpack(each)) for each in packed]

    def scores(self, packed: Sequence[dict[str, Any]]) -> Scores:
        values = self.values(packed)
        return {name: [part.scores(each) for each in values] for name, part in self.parts.items()}


def start_contests(
    database: Database,
    places: Sequence[str],
    share_ids: bool = False,
    share: float | None = None,
    deadline: datetime | None = None,
) -> dict[str, Hosted]:
    """Start or continue each set's contest. If any is refused, the database stays as it was."""
    evaluators, found_at = dict[str, Evaluator](), dict[str, str | None]()
    for place in places:
        evaluator = _checked(place)
        if find_name(name := evaluator.dataset.name, evaluators):
            raise HGBError(f"Two datasets are named {name}. Rename one's folder.")
        evaluators[name], found_at[name] = evaluator, _lasting(place)
    sets = [each.dataset for each in evaluators.values()]
    stored, records = database.contests(), database.submissions()
    counts = Counter(each.contest for each in records)
    continued = _continued(sets, stored)
    left = [each for each in stored if each not in continued.values()]
    hosted, rescored, moved = dict[str, Hosted](), list[Record](), list[Contest]()
    for data in sets:
        own = [each for each in records if each.contest is None and _owner(each, sets) is data]
        earlier = continued.get(data.name) or _unused(data, left, counts, bool(own))
        own += [each for each in records if earlier and each.contest == earlier.id]
        keys = [
            each.key
            for each in [*stored, *(h.contest for h in hosted.values())]
            if each.items == items_of(data)
        ]
        contest = replace(_terms(evaluators[data.name], earlier, own, share, keys), place=found_at[data.name])
        if deadline and deadline.isoformat() != contest.deadline_flag:
            if contest.is_closed(deadlines.now()):
                log.warning("%s stays closed. `hgb contest deadline` can open it again.", data.name)
            else:
                deadlines.require_ahead(deadline)
                moved.append(contest := replace(contest, deadline_flag=deadline.isoformat()))
        hosted[data.name] = Hosted(evaluators[data.name], contest, share_ids)
        rescored += _rescored(database, hosted[data.name], earlier, own)
    database.save_contests([each.contest for each in hosted.values()], rescored)
    for contest in moved:
        database.set_deadline(contest, deadline)
    strays = (each.entry["dataset"] for each in records if not (each.contest or _owner(each, sets)))
    for name, count in Counter(each for each in strays if find_name(each, hosted)).items():
        log.warning(
            "An earlier hgb took %d submission(s) on other data named %s. They keep a table of their own. "
            "If only labels differ, host that data once under this name, and the tables become one.",
            count,
            name,
        )
    return hosted


def rescore(database: Database, contest: Contest, data: Dataset) -> None:
    """Score a contest's submissions and baselines on a changed set that has the same test items."""
    own = [each for each in [*database.submissions(), *database.baselines()] if each.contest == contest.id]
    terms = _terms(evaluator := Evaluator(data), contest, own, None, [contest.key])
    hosted = Hosted(evaluator, replace(terms, name=contest.name, place=contest.place), share_ids=False)
    rescored = [
        each._replace(scores=hosted.scores(packed)) for each in own if (packed := database.predictions(each))
    ]
    database.save_contests([hosted.contest], rescored)


def _lasting(place: str) -> str | None:
    """What finds the set from any working folder. A registered one never changes, and needs no finding."""
    path = dataset_path(place)
    return str(path) if path else place if is_imported(place) else None


def _checked(place: str) -> Evaluator:
    data = load_dataset(place)
    if data.hidden:
        raise HGBError(f"{place} has no test answers to score on. Host the dataset's whole folder.")
    if data.split is not None:
        raise HGBError(f"{data.name} has several splits, and one's training labels are another's answers.")
    refuse_later_rows(data)
    evaluator = Evaluator(data)
    for roc_auc, finding in data.task.shortcuts(
        data.graph, data.queries, partial(evaluator.score, numbered=True)
    ):
        if roc_auc >= TELLS:
            raise HGBError(f"The download of {data.name} would give its answers away: {finding}")
        if roc_auc >= HINTS:
            log.warning("In the download of %s, %s", data.name, finding)
    if data.official_name:
        log.warning("Anyone can get the test labels of %s: it is in the registry.", data.name)
    for warning in audit_warnings(place):  # for the host alone: it could show entrants a short cut
        log.warning("Audit of %s: %s", data.name, warning)
    return evaluator


@cache
def items_of(data: Dataset) -> str:
    """Predictions are stored by position, so they carry over only where each position means the same."""
    task = data.task
    answer_types = sorted(task.embedded_types) if task.suggests_links else []
    meaning = [task.name, task.identity(data.graph), task.named_classes(), data.queries.tolist()]
    meaning += [data.prediction_format.query_text(), *(data.node_ids(each).tolist() for each in answer_types)]
    return hashlib.sha256(json.dumps(meaning, default=int).encode()).hexdigest()


def _continued(sets: Sequence[Dataset], stored: Sequence[Contest]) -> dict[str, Contest]:
    """Under its own name a set may have any labels. Under another, only its test answers may differ."""
    found, items = dict[str, Contest](), {data.name: items_of(data) for data in sets}
    for by_name in (True, False):
        for data in (each for each in sets if each.name not in found):
            for contest in (each for each in reversed(stored) if each not in found.values()):
                is_named = bool(find_name(contest.name, [data.name]))
                is_known = is_named or public_fingerprint(data) in contest.versions
                is_same = data.fingerprint in contest.versions or (
                    is_known and items[data.name] == contest.items
                )
                if is_same and is_named == by_name:
                    found[data.name] = contest
                    break
    return found


def _owner(record: Record, sets: Sequence[Dataset]) -> Dataset | None:
    """The set that a submission from before there were contests is for."""
    same = [data for data in sets if data.fingerprint == record.entry["dataset_fingerprint"]]
    return min(same, key=lambda data: data.name != record.entry["dataset"], default=None)


def _unused(data: Dataset, left: Sequence[Contest], counts: Counter, has_entries: bool) -> Contest | None:
    """A contest of this name that nobody has entered, which a new one replaces. None may be cut short."""
    unused = None
    for contest in left:
        is_named, entered = find_name(contest.name, [data.name]), counts[contest.id]
        is_running = entered and not contest.is_closed(deadlines.now())
        close = f"close that one first, with `hgb contest close --dataset {contest.name}`"
        if is_named and is_running:
            raise HGBError(
                f"{data.name} has other test items or classes than its open contest, so it is another "
                f"contest. The {entered} submission(s) cannot be rescored, and the new download may hold "
                "their answers. "
                "To correct a label, keep the split as it was; one that hgb draws can move with a label. "
                f"For a new contest, {close}."
            )
        if is_running and contest.items == items_of(data):
            raise HGBError(
                f"{data.name} has the test items of the open contest {contest.name}, but another name and "
                f"other training data. If it is that contest, host it once under the name {contest.name}, "
                f"and then rename it. If not, host both, or {close}."
            )
        if is_named:
            log.warning(
                "%s has other test items or classes than before, so it is another contest.", data.name
            )
            unused = None if entered or has_entries else contest
        elif is_running:
            cause = "%s has other test items than the open contest %s, so it is another contest."
            log.warning(cause, data.name, contest.name)
    return unused


def _terms(
    evaluator: Evaluator, earlier: Contest | None, own: list[Record], asked: float | None, keys: Sequence[str]
) -> Contest:
    data, is_entered = evaluator.dataset, bool(own)
    if earlier:
        share = earlier.share if is_entered or asked is None else asked
    else:  # entrants of an earlier hgb have had exact scores, so nothing is left to keep private
        share = 1.0 if is_entered else asked or (1.0 if data.official_name else PUBLIC_SHARE)
    if asked not in (None, share):
        log.warning("%s has submissions, so it keeps its public share of %g.", data.name, share)
    goal = next(iter(Part(evaluator, WHOLE, "", 1).defined()), data.task.metrics[0])
    key = _key(
        evaluator, share, [earlier.key] if earlier and is_entered else keys, earlier is None or not is_entered
    )
    sizes = {name: part.items for name, part in _parts(evaluator, key, share).items()}
    if sizes.get(PRIVATE, FEW_ITEMS) < FEW_ITEMS:
        log.warning(
            "%s has only %d private test items, so luck can decide its ranking.", data.name, sizes[PRIVATE]
        )
    is_same = earlier and (data.fingerprint in earlier.versions or earlier.items == items_of(data))
    downloads, versions = (earlier.downloads, earlier.versions) if earlier and is_same else ([], [])
    counts = dict(data.graph.num_nodes)
    other_counts = [each for each in earlier.numberings if each != counts] if earlier and is_same else []
    is_out = data.official_name or data.fingerprint in downloads or any(each.contest is None for each in own)
    shown = data if share == 1 and is_out else blinded(data)
    return Contest(
        id=earlier.id if earlier else secrets.token_hex(8),
        name=data.name,
        dataset=data.official_name or data.name,
        items=items_of(data),
        answers=data.fingerprint,
        fingerprint=shown.fingerprint,
        downloads=sorted({*downloads, shown.fingerprint}),
        versions=sorted({*versions, data.fingerprint, public_fingerprint(data)}),
        provenance=dict(shown.provenance),
        key=key,
        share=share,
        sizes=sizes,
        goal=goal,
        sign=data.task.metric(goal).sign,
        numberings=[*other_counts, counts],
        deadline_flag=earlier.deadline_flag if earlier else None,
        deadline=earlier.deadline if earlier else None,
    )


def _key(evaluator: Evaluator, share: float, known: Sequence[str], may_draw: bool) -> str:
    """Contests on the same items share a draw, or one's public part would be in the other's private one."""
    whole, fit = Part(evaluator, WHOLE, "", 1).defined(), list[str]()
    for key in [*known, *(secrets.token_hex(32) for _ in range(DRAWS * may_draw))]:
        parts = _parts(evaluator, key, share).values()
        defined = [each.defined() for each in parts if each.items]
        if len(defined) == len(parts) and all(each[:1] == whole[:1] for each in defined):
            if key in known or all(each == whole for each in defined):
                return key
            fit.append(key)
    if fit:
        return fit[0]
    name, lack = evaluator.dataset.name, f"a score for {whole[0]}" if whole else "an item"
    if not may_draw:
        raise HGBError(f"With these labels, a part of {name} no longer has {lack}. Check the labels.")
    raise HGBError(
        f"The test set of {name} is too small for a public and a private part that each have {lack}. "
        "Give it more test items, or score on all of them with --public-share 1."
    )


def _parts(evaluator: Evaluator, key: str, share: float) -> dict[str, Part]:
    return {name: Part(evaluator, name, key, share) for name in ([PUBLIC, PRIVATE] if share < 1 else [WHOLE])}


def _rescored(database: Database, hosted: Hosted, earlier: Contest | None, own: list[Record]) -> list[Record]:
    contest = hosted.contest
    if earlier and earlier.name != contest.name:
        log.warning(
            "%s was hosted as %s, and goes on with its %d submission(s).",
            contest.name,
            earlier.name,
            len(own),
        )
    is_changed = earlier is not None and earlier.answers != contest.answers
    rescored = [
        record._replace(contest=contest.id, scores=hosted.scores(packed), digest=digest(packed))
        for record in own
        if (is_changed or record.contest is None) and (packed := database.predictions(record))
    ]
    if earlier and is_changed and own:
        again = " Its download has changed too, and runs on the earlier one are still taken."
        again *= public_fingerprint(hosted.evaluator.dataset) not in earlier.versions
        log.warning(
            "The data of %s has changed. Rescored its %d submission(s).%s", contest.name, len(own), again
        )
    return rescored
