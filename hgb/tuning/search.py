"""Optuna's TPE, in rounds.

A round's proposals and thresholds depend on the earlier rounds alone. So the search is the same whatever
the number of workers and the order in which they end, and a rerun replays it from the kept trials.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from math import ceil, prod
from statistics import median
from typing import Any

import optuna
from optuna.study import StudyDirection
from optuna.trial import TrialState

from hgb.core.metric import Metric
from hgb.core.problem import Problem
from hgb.core.space import SHARED, Space, offered
from hgb.tuning.trial import CHECKS
from hgb.tuning.trials import Trial, Trials, finished, mean_score, trainings

ROUND = 4
MOST_REPEATS = 20  # proposals that were tried before, after which one is drawn at random
PROPOSALS_PER_TRIAL = 10  # bounds a search in which the model refuses nearly all settings

Options = dict[str, list[Any]]


def options_of(space: Space, problem: Problem, start: Mapping[str, Any], fixed: Collection[str]) -> Options:
    """The space's values for this problem, with the starting value among them. Numbers are in order."""
    options = {}
    for key, given in space.items():
        if key in start and key not in fixed:
            values = offered(given, problem)
            if given is SHARED.get(key) and isinstance(start[key], str) and start[key] not in values:
                continue  # the model has a setting of its own under a shared name
            values += [] if start[key] in values else [start[key]]
            if len(values) > 1:
                options[key] = sorted(values) if _are_numbers(values) else values
    return options


def rungs(budget: int) -> list[tuple[int, int]]:
    """A quarter of the trials goes on to three splits, and then the first trial and an eighth to six."""
    sizes = (min(max(ceil(budget / 4), 2), budget), 3), (1 + budget // 8, 6)
    return [(count, splits) for count, splits in sizes if count > 1]


def search(trials: Trials, options: Options, budget: int) -> dict[str, Any]:
    """Return the keys `tuning`, `valid` and `trials` of tuning.json. A result records the first too.

    The first trial is the job itself.
    """
    metric, tried = trials.metric, _rounds(trials, options, budget)
    best = trials.halve(tried, rungs(budget), start=tried[0] if tried else None)
    states = [trial["state"] for trial in tried]
    tuning = {
        "trials": budget,
        **{state: states.count(state) for state in ("finished", "pruned", "failed")},
        "halving": [{"trials": count, "splits": splits} for count, splits in rungs(budget)],
        "trainings": trainings(tried),
        "metric": metric.name,
        "metric_info": [metric.to_json()],
        "space": options,
        "chosen": best["settings"],
        "at_edge": [key for key, value in best["settings"].items() if _is_at_edge(value, options[key])],
        "optuna": optuna.__version__,
    }
    return {"tuning": tuning, "valid": {metric.name: mean_score(best)}, "trials": tried}


def _rounds(trials: Trials, options: Options, budget: int) -> list[Trial]:
    size, metric = prod(map(len, options.values())), trials.metric
    study, worst = _quiet_study(metric), metric.bounds[not metric.higher_is_better]
    start = {key: trials.job.settings[key] for key in options}
    count, most = min(budget, size), min(budget * PROPOSALS_PER_TRIAL, size)
    study.enqueue_trial({key: options[key].index(value) for key, value in start.items()})
    done: list[Trial] = []
    tried: list[dict[str, Any]] = []
    while room := min(ROUND, count - len(done), most - len(tried)):
        prune_thresholds = _prune_thresholds(done)
        proposals = [_propose(study, options, tried) for _ in range(room)]
        pending = [trials.begin(settings, 0, prune_thresholds) for _, settings in proposals]
        for (asked, settings), begun in zip(proposals, pending, strict=True):
            _tell(study, asked, outcome := trials.outcome(begun, f"trial {len(done) + 1} of {count}"), worst)
            if outcome["state"] != "refused":  # then nothing trained, so it costs no budget
                done.append({"settings": settings, **outcome})
    return done


def _is_at_edge(value: Any, values: list[Any]) -> bool:
    return len(values) > 2 and _are_numbers(values) and value != 0 and value in (values[0], values[-1])


def _sampler() -> optuna.samplers.TPESampler:
    """Every setting that Optuna has not deprecated, since its defaults change between releases."""
    return optuna.samplers.TPESampler(
        seed=0,
        n_startup_trials=ROUND,
        n_ei_candidates=24,
        multivariate=False,  # with True, Optuna 4 and 5 differ whatever the other settings
        group=False,
        constant_liar=True,
    )


def _quiet_study(metric: Metric) -> optuna.Study:
    """Optuna announces each study. Its verbosity is the caller's, and other threads may be searching."""
    announcer, mute = logging.getLogger(optuna.storages.InMemoryStorage.__module__), logging.Filter("nothing")
    direction = StudyDirection.MAXIMIZE if metric.higher_is_better else StudyDirection.MINIMIZE
    announcer.addFilter(mute)
    try:
        return optuna.create_study(direction=direction, sampler=_sampler())
    finally:
        announcer.removeFilter(mute)


def _propose(
    study: optuna.Study, options: Options, tried: list[dict[str, Any]]
) -> tuple[optuna.Trial, dict[str, Any]]:
    """Settings not yet in `tried`, which they join. A repeat would waste the budget of a small space."""
    repeats, sampler = 0, study.sampler
    while True:
        asked = study.ask()
        settings = {key: values[_position(asked, key, values)] for key, values in options.items()}
        if settings not in tried:
            tried.append(settings)
            study.sampler = sampler
            return asked, settings
        study.tell(asked, state=TrialState.FAIL)  # which the sampler ignores
        if (repeats := repeats + 1) == MOST_REPEATS:
            study.sampler = optuna.samplers.RandomSampler(seed=len(tried))


def _position(asked: optuna.Trial, key: str, values: list[Any]) -> int:
    if _are_numbers(values):  # so that the sampler knows which values are near each other
        return asked.suggest_int(key, 0, len(values) - 1)
    return asked.suggest_categorical(key, list(range(len(values))))


def _tell(study: optuna.Study, asked: optuna.Trial, outcome: Trial, worst: float) -> None:
    for step, score in enumerate(outcome.get("checks", ())):
        asked.report(worst if score is None else score, step)
    if outcome["state"] == "pruned":
        study.tell(asked, state=TrialState.PRUNED)
    else:  # the sampler would ignore a failure, and keep proposing its like
        study.tell(asked, outcome.get("score", worst))


def _prune_thresholds(trials: Sequence[Trial]) -> list[float]:
    """The finished trials' median at each check. One that had stopped counts with its final score."""
    curves = [
        [*(c for c in t["checks"] if c is not None), *[t["score"]] * len(CHECKS)] for t in finished(trials)
    ]
    return [median(curve[check] for curve in curves) for check in range(len(CHECKS))] if curves else []


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float) for value in values)
