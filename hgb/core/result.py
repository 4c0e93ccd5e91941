"""The result document that `run` and `evaluate` share. result.schema.json describes it."""

from collections.abc import Mapping, Sequence
from statistics import fmean, pstdev
from typing import Any, TypeAlias

from hgb.core.version import VERSION

SCHEMA_VERSION = 1

Result: TypeAlias = dict[str, Any]


def make_result(
    *,
    task: str,
    dataset: str,
    fingerprint: str,
    runs: Sequence[Mapping[str, Any]],
    provenance: Mapping[str, Any],
    model: str | None = None,
    variant: str | None = None,
    config: Mapping[str, Any] | None = None,
) -> Result:
    """Summarise the runs' `test` scores. What is not known is left out."""
    scores = {metric: [run["test"][metric] for run in runs] for metric in runs[0]["test"]}
    result = {
        "schema_version": SCHEMA_VERSION,
        "task": task,
        "dataset": dataset,
        "dataset_fingerprint": fingerprint,
        "model": model,
        "variant": variant,
        "metrics": {name: {"mean": fmean(values), "std": pstdev(values)} for name, values in scores.items()},
        "runs": list(runs),
        "config": config,
        "provenance": {"hgb": VERSION, **provenance},
    }
    return {key: value for key, value in result.items() if value is not None}
