"""What a model gave on a dataset, from a run of its own or from the stored ones."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hgb.core.errors import HGBError
from hgb.core.names import canonical, require_name
from hgb.core.result import ORTHO, Result, hand_set, is_plain, is_tuned, on_gpu
from hgb.datasets import Dataset
from hgb.leaderboard.entries import Predicted, default_name, rescored
from hgb.leaderboard.protocol import Protocol, protocol_of
from hgb.leaderboard.stored import stored_on

log = logging.getLogger(__name__)

FINISHED, OTHER_TASK, LEFT_OUT = "ok", "other task", "left out"
ALL = "all"


@dataclass(frozen=True)
class Outcome:
    """One row of one dataset. Each run is as in a result, with its `shifts` added."""

    name: str
    runs: Sequence[Mapping[str, Any]] = ()
    protocol: Protocol = field(default_factory=Protocol)
    failed_trials: int = 0
    settings: Mapping[str, Any] | None = None  # those that someone changed from the preset
    sweep: Mapping[str, Any] | None = None
    floor: bool = False
    stored: bool = False
    on_gpu: bool = False
    status: str = FINISHED
    error: str | None = None


def outcome_of(name: str, result: Result, predictions: Sequence[Predicted], stored: bool = False) -> Outcome:
    """With the scores that the predictions give. A result that claims others is refused."""
    runs = [
        rescored(run, each, at) | {"shifts": each.shifts()}
        for at, (run, each) in enumerate(zip(result["runs"], predictions, strict=True))
    ]
    return _outcome(name, result | {"runs": runs}, stored)


def require_stored(names: Sequence[str], sets: Sequence[Dataset]) -> list[str]:
    """The names as they are stored."""
    rows = [each for data in sets for each in stored_on(data)] if names else []
    known = sorted({name for each in rows for name in (each["name"], _plain_name(each))})
    if names and not known:
        raise HGBError(
            f"hgb stores no runs on {', '.join(dict.fromkeys(data.name for data in sets))}"
            f"{' at these label rates' * any(data.label_rate < 1 for data in sets)}. Leave out --stored."
        )
    return [require_name("stored run", name, [ALL, *known]) for name in names]


def stored_outcomes(
    names: Sequence[str],
    data: Dataset,
    seeds: int,
    *,
    taken: Collection[str] = (),
    floors: bool = True,
    trials: int | None = 0,
    presets: bool = False,
) -> list[Outcome]:
    """The stored runs of these names, cut down to the seeds and their splits.

    A model's name stands for its tuned row, or with `presets` for its preset's, and `all` for that of each
    model that is not `taken`. Where there is no such row, the nearest serves, but `all` brings no untuned
    model to a table with `trials` if it has tuned ones. Scores play no part in that.
    """
    # A mean over other test sets is no rival, and one seed cannot be tested against.
    needed = min(seeds, 2) if data.split is None else seeds
    offered: list[Result] = [
        each | {"runs": _of_seeds(each, data, seeds)} for each in (stored_on(data) if names else ())
    ]

    def distance(result: Result) -> tuple[Any, ...]:
        changed = bool(hand_set(result)), "variant" in result
        other = is_tuned(result) == presets, protocol_of(result).trials != trials
        return len(result["runs"]) < needed, *changed, *other, -len(result["runs"]), result["name"]

    offered.sort(key=distance)
    here, chosen = set(map(canonical, taken)), dict[str, Result]()
    needs_tuned, untuned = trials and any(map(is_tuned, offered)), list[str]()
    for name in names:
        nearest: dict[str, Result] = {}
        for each in offered:
            if name in (each["name"], _plain_name(each)) or (
                name == ALL and (floors or not each.get("floor"))
            ):
                nearest.setdefault(each["model"], each)
        for model, each in sorted(nearest.items()):
            shown = _plain_name(each) if name == ALL else name
            if name == ALL and here & {canonical(model), canonical(shown)}:
                continue
            if name == ALL and needs_tuned and not (is_tuned(each) or each.get("floor")):
                untuned.append(shown)
            else:
                chosen.setdefault(shown, each)
    if untuned := [name for name in untuned if name not in chosen]:
        log.warning(
            "Left out on %s, for lack of a tuned row: %s. Name them in --stored to add their presets' rows.",
            data.name,
            ", ".join(untuned),
        )
    if lacking := [name for name, each in chosen.items() if len(each["runs"]) < needed]:
        log.warning(
            "Left out on %s, with too few stored runs for these seeds: %s", data.name, ", ".join(lacking)
        )
    return [_outcome(name, each, True) for name, each in chosen.items() if name not in lacking]


def stored_floors(data: Dataset, seeds: int, presets: bool) -> set[str]:
    """The floors that `all` brings with every seed, tuned or not as its models are. They need no training."""
    return {
        each["model"]
        for each in stored_on(data)
        if each.get("floor") and is_tuned(each) != presets and is_plain(each)
        if len(_of_seeds(each, data, seeds)) == seeds
    }


def _of_seeds(stored: Result, data: Dataset, seeds: int) -> list[Mapping[str, Any]]:
    splits = {seed: data.split if data.splits == 1 else seed % data.splits for seed in range(seeds)}
    return [run for run in stored["runs"] if (run["seed"], run.get("split")) in splits.items()]


def _plain_name(stored: Result) -> str:
    """Its model's, unless someone changed settings. A table shows the protocol in columns of its own."""
    return stored["name"] if hand_set(stored) else default_name(stored)


def _outcome(name: str, result: Result, stored: bool) -> Outcome:
    settings, failed = hand_set(result), result.get("tuning", {}).get("failed", 0)
    if result.get("overrides", {}).get("ortho") and not name.endswith(ORTHO):
        settings["ortho"] = True
    sweep, floor = result.get("sweep"), result.get("floor", False)
    return Outcome(
        name, result["runs"], protocol_of(result), failed, settings, sweep, floor, stored, on_gpu(result)
    )
