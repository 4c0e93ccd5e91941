"""What `hgb predict` is asked on a set with a timeline: its subjects as of one time, or its own examples."""

import logging
from typing import NamedTuple

import numpy as np

from hgb.core.as_of import with_examples
from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph
from hgb.core.moments import DAY, spelled
from hgb.core.names import require_name
from hgb.core.problem import Problem
from hgb.core.text import quoted
from hgb.core.timeline import ALWAYS, Timeline
from hgb.heads.base import Columns
from hgb.runner.reopen import OpenRun
from hgb.tasks.times import read_times
from hgb.training.fit import Predictor

log = logging.getLogger(__name__)

LATEST, EXAMPLES = "latest", "examples"
STRAYS = 0.02  # the most of all rows that may be mistyped times


class Asked(NamedTuple):
    """A model on a graph that has the examples to answer."""

    trained: Predictor
    timeline: Timeline
    examples: Array  # their positions
    subject_ids: Array

    def named(self, piece: Columns) -> Columns:
        """With each example's subject and time, in place of its position under `id`."""
        timeline, examples = self.timeline, piece["id"]
        times = np.array(spelled(timeline.stated[examples], timeline.is_dated), object)
        rest = {title: column for title, column in piece.items() if title != "id"}
        return {"id": self.subject_ids[timeline.subjects[examples]], "time": times, **rest}


def ask(found: OpenRun, at: object, subjects: Array, named: bool, labelled: bool) -> Asked:
    """Load the model for the examples that `at` stands for.

    Args:
        found: The run.
        at: A time, `latest` or `examples`.
        subjects: The positions of those to answer for.
        named: Whether the user named them, so that each must get an answer.
        labelled: Whether `examples` includes those with a training label.
    """
    graph = found.grown.graph if found.grown else found.data.graph
    timeline, text = graph.timeline, LATEST if at is None else str(at).strip()
    assert timeline is not None
    ids = found.node_ids(timeline.subject)

    def shown(time: float) -> str:
        return spelled([time], timeline.is_dated)[0]

    if text.lower() == EXAMPLES:
        trained = found.model()
        examples = np.flatnonzero(np.isin(timeline.subjects, subjects))
        examples = np.setdiff1d(examples, found.absent(timeline.example))
        for subject in np.setdiff1d(subjects, timeline.subjects[examples])[: int(named)].tolist():
            fix = "Give --at a time instead."
            raise HGBError(f"The {timeline.subject} {quoted(ids[subject])} has no example. {fix}")
        if not (named or labelled):
            examples = np.setdiff1d(examples, np.append(found.data.labelled.queries, _learnt(trained)))
        if not len(examples):
            raise HGBError("The model has learnt the label of every example. Add --all, or give --at a time.")
        unseen = np.setdiff1d(examples, _learnt(trained))  # a later import may have moved its split back
        _warn_of_hindsight(trained, timeline, timeline.stated[unseen].min(initial=np.inf))
        return Asked(trained, timeline, examples, ids)

    times = _all_times(timeline, found.absent(timeline.example))
    moment = latest = min(times.max() if len(times) else timeline.stated.max(), timeline.until)
    if text.lower() == LATEST:
        _refuse_strays(np.minimum(times, timeline.until), timeline)
    else:
        _warn_of_dates(timeline, moment := _moment(text, timeline))
    born = graph.node_times(timeline.subject)[subjects]
    if (born > moment).any() if named else (born > moment).all():
        first = np.argmax(born > moment) if named else born.argmin()
        raise HGBError(
            f"{'The' if named else 'Even the first'} {timeline.subject} {quoted(ids[subjects[first]])} "
            f"exists only from {shown(born[first])}, and not at {shown(moment)}. Give --at a later time."
        )
    subjects = subjects[born <= moment]
    graph, examples = with_examples(graph, subjects, np.full(len(subjects), moment))
    trained = found.model(graph)
    log.info("Answering as of %s.", shown(moment))
    if moment > latest:
        log.warning("The data ends at %s, so these answers know of nothing that came after.", shown(latest))
    _warn_of_hindsight(trained, timeline, moment)
    assert graph.timeline is not None
    return Asked(trained, graph.timeline, examples, ids)


def require_subject(graph: Graph, node_type: str) -> None:
    """Refuse the embeddings of a type that no example asks about."""
    assert graph.timeline is not None
    subject = graph.timeline.subject
    if require_name("node type", node_type, graph.num_nodes) not in (subject, graph.timeline.example):
        raise HGBError(f"The model has states as of a time only for {subject}. Give --embeddings {subject}.")


def _warn_of_hindsight(trained: Predictor, timeline: Timeline, moment: float) -> None:
    # A label that is known right after its example's time counts as of that time.
    if moment < np.nextafter(end := timeline.known[_learnt(trained)].max(), -np.inf):
        log.warning(
            "The model trained or validated on labels up to %s, so its weights have seen what came after %s. "
            "These answers may be better than any that could have been given then.",
            *spelled([round(end, 6), moment], timeline.is_dated),
        )


def _all_times(timeline: Timeline, absent: Array) -> Array:
    """Of the rows and the examples."""
    columns = [*timeline.nodes.values(), *timeline.edges.values(), np.delete(timeline.stated, absent)]
    return np.concatenate([each[each > ALWAYS] for each in columns])


def _refuse_strays(times: Array, timeline: Timeline) -> None:
    """As of one mistyped year, every subject would look as if it had long been idle."""
    few, times = int(np.ceil(STRAYS * len(times))), np.sort(times)
    if len(times) <= 2 * few:
        return
    last = times[-few - 1 :]
    spans = last[:-1] - times[few]
    for at in np.flatnonzero((np.diff(last) > spans / 2) & (spans > 0))[:1]:
        usual, latest = spelled([last[at], last[-1]], timeline.is_dated)
        raise HGBError(
            f"The latest time in the data is {latest}, but all except {few - at:,} of its {len(times):,} "
            f"times end at {usual}. Correct those rows, or say when to answer, as with --at {usual}."
        )


def _warn_of_dates(timeline: Timeline, moment: float) -> None:
    if not (timeline.is_dated and moment % DAY):
        return
    day = moment - moment % DAY
    for name, times in [*timeline.nodes.items(), *timeline.edges.items()]:
        if (times == day).any() and not (times[times > ALWAYS] % DAY).any():
            log.warning(
                "%s has dates without a time of day. Unless its time has `shift: 1`, these answers read all "
                "its rows of %s, also those from after %s.",
                *(name, *spelled([day, moment], True)),
            )
            return


def _moment(text: str, timeline: Timeline) -> float:
    def error(_: int, cause: str) -> HGBError:
        return HGBError(f"--at takes {LATEST}, {EXAMPLES} or a time, but {cause}")

    return float(read_times([text], timeline.is_dated, error)[0])


def _learnt(trained: Predictor) -> Array:
    problem: Problem = trained.model.problem
    return np.append(problem.train.queries, problem.valid.queries)
