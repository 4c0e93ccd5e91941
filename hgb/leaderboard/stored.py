"""The scores of the board's own runs, which ship with hgb for `hgb compare --stored`."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from functools import cache
from importlib.resources import files

import numpy as np

from hgb.core.result import Result
from hgb.datasets import Dataset
from hgb.leaderboard.entries import RUN_HERE, Entry, predictions_of

FILE = "stored.jsonl"
OF_A_RESULT = (
    *("dataset", "dataset_fingerprint", "model", "variant", "floor", "overrides"),
    *("preset", "uses_labels", "inputs_fixed", "search_seconds"),
)
PARTS = {
    "config": ("features", "protocol", "balance", "valid_negatives", "test_reverses"),
    "input_choice": ("offered", "chosen", "trainings"),
    "tuning": ("trials", "failed", "chosen", "trainings", "at_edge", "stored", "changed"),
    "provenance": ("source", "device"),
}
OF_A_RUN = ("seed", "split", "test", "valid", "seconds", "peak_memory_mb", "parameters")
SHIFT = "<f2"  # three digits of each, as a share of the run's largest


def summary(entries: Iterable[Entry], data_of: Callable[[Entry], Dataset]) -> str:
    """The content of stored.jsonl."""
    own = (each for each in entries if each["entry"]["status"] == RUN_HERE)
    return "".join(json.dumps(_with_shifts(each, data_of(each))) + "\n" for each in own)


@cache
def stored_results() -> list[Result]:
    return read_summary(files(__package__).joinpath(FILE).read_text(encoding="utf-8"))


def stored_on(data: Dataset) -> list[Result]:
    """Stored runs had all the training labels."""
    same = (each for each in stored_results() if each["dataset_fingerprint"] == data.fingerprint)
    return list(same) if data.label_rate == 1 else []


def read_summary(text: str) -> list[Result]:
    """Short results, whose runs have their `shifts`."""
    results = [json.loads(line) for line in text.splitlines()]
    for run in (run for result in results for run in result["runs"]):
        for metric, (largest, shares) in run["shifts"].items():
            run["shifts"][metric] = largest * np.frombuffer(b64decode(shares), SHIFT).astype(float)
    return results


def shortened(entry: Entry) -> Result:
    """All of an entry's line that needs no dataset."""
    short = {key: entry[key] for key in OF_A_RESULT if key in entry}
    for name, keys in PARTS.items():
        if part := {key: entry[name][key] for key in keys if key in entry.get(name, ())}:
            short[name] = part
    predictions = zlib.crc32("".join(each["zlib"] for each in entry["entry"]["predictions"]).encode())
    runs = [{key: run[key] for key in OF_A_RUN if key in run} for run in entry["runs"]]
    return {"name": entry["entry"]["name"], **short, "predictions_crc32": predictions, "runs": runs}


def _with_shifts(entry: Entry, data: Dataset) -> Result:
    short = shortened(entry)
    for run, predicted in zip(short["runs"], predictions_of(entry, data), strict=True):
        run["shifts"] = {}
        for metric, shifts in predicted.shifts().items():
            largest = float(f"{np.nanmax(np.abs(shifts)):.3g}") or 1
            run["shifts"][metric] = largest, b64encode((shifts / largest).astype(SHIFT).tobytes()).decode()
    return short
