"""The result document that `run` and `evaluate` share. result.schema.json describes it."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, pstdev
from typing import Any, TypeAlias

from hgb.core.problem import Task
from hgb.core.version import VERSION, commit

SCHEMA_VERSION = 2  # a result has version 1 if that knows its task and can hold its scores
RESULT, TUNING, REFIT = "result.json", "tuning.json", "refit.json"
TABLE, TABLE_VERSION = "table.json", 2  # a comparison's, which lists its results
# With this value of this setting, validation chooses the classes' thresholds.
BALANCE, AUTO = "balance", "auto"
# With this value of this setting, the graph keeps its edges between the two nodes of a test pair.
REVERSES, KEEP = "test_reverses", "keep"
ORTHO = "+ortho"  # ends the name of a row with Ortho-GConv

Result: TypeAlias = dict[str, Any]


def make_result(
    *,
    task: Task,
    dataset: str,
    fingerprint: str,
    runs: Sequence[Mapping[str, Any]],
    provenance: Mapping[str, Any],
    **known: Any,
) -> Result:
    """Summarise the runs' `test` scores. `known` has the other keys, and those that are None are left out."""
    # A result that names its writer, as one that is added to a board does, must not get this one's commit.
    writer = {"hgb": VERSION} | ({"commit": commit()} if commit() and "hgb" not in provenance else {})
    result = {
        "schema_version": format_version(task),
        "task": task.name,
        "dataset": dataset,
        "dataset_fingerprint": fingerprint,
        **{key: known.pop(key, None) for key in ("model", "variant")},
        "metrics": summarised(runs),
        "metric_info": metric_info(task),
        "runs": list(runs),
        **known,
        "provenance": {**writer, **provenance},
    }
    return {key: value for key, value in result.items() if value is not None}


def summarised(runs: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, float]]:
    """The mean and deviation of each test score that all runs have."""
    shared = [key for key in runs[0].get("test", ()) if all(key in run["test"] for run in runs)]
    scores = {key: [run["test"][key] for run in runs] for key in shared}
    return {name: {"mean": fmean(values), "std": pstdev(values)} for name, values in scores.items()}


def format_version(task: Task) -> int:
    """Version 1 of results takes every score for a fraction to maximise."""
    kinds = {(each.higher_is_better, each.bounds, each.percent) for each in map(task.metric, task.metrics)}
    return task.format_version if kinds == {(True, (0, 1), True)} else 2


def metric_info(task: Task) -> list[dict[str, Any]]:
    """What `hgb.metrics.metrics_of` reads back. A list, since tools reorder the keys of an object."""
    return [task.metric(name).to_json() for name in task.metrics]


def costs(runs: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    """The runs' mean time and number of parameters, and their greatest memory, where all runs tell."""
    ways: dict[str, Callable] = {"seconds": fmean, "peak_memory_mb": max, "parameters": fmean}
    told = [key for key in ways if all(key in run for run in runs)]
    return dict.fromkeys(ways) | {key: ways[key]([float(run[key]) for run in runs]) for key in told}


def on_gpu(result: Result) -> bool:
    """Whether it trained on a GPU, whose times and memory do not compare with a CPU's."""
    return result.get("provenance", {}).get("device", "cpu") != "cpu"


def hand_set(result: Result) -> dict[str, Any]:
    """The settings that neither the preset, the variant nor a choice on validation explains."""
    explained = {"ortho", *result.get("tuning", {}).get("chosen", ())}
    explained |= {"features"} if "input_choice" in result else set()
    explained |= {BALANCE} if result.get("overrides", {}).get(BALANCE) == AUTO else set()
    unexplained = {key: value for key, value in result.get("overrides", {}).items() if key not in explained}
    return unexplained | result.get("tuning", {}).get("changed", {})


def is_tuned(result: Result) -> bool:
    """Whether validation had its say on the inputs or settings, even if it had nothing to choose from."""
    return "tuning" in result or "input_choice" in result


def keeps_reverses(config: Mapping[str, Any]) -> bool:
    """Whether the graph kept its edges between test pairs, as it did for links before it was a setting."""
    return config.get(REVERSES, KEEP if "valid_negatives" in config else None) == KEEP


def is_plain(result: Result) -> bool:
    """Whether it is of the model itself: no variant, and nothing set by hand."""
    return not ("variant" in result or hand_set(result))
