"""The command that repeats a row."""

import shlex

from hgb.core.names import find_name
from hgb.core.result import on_gpu
from hgb.core.written_settings import assignment
from hgb.datasets.registry import registry
from hgb.leaderboard.board import splits_of
from hgb.leaderboard.entries import Entry, follows_hgb_run


def reproduction(entry: Entry, place: str | None = None) -> str | None:
    """The command that trains the entry's model with its settings, tuned ones included.

    `place` is what its reader calls the dataset, if not by its name.
    """
    if not {"model", "overrides"} <= entry.keys() or not follows_hgb_run(entry["runs"]):
        return None
    provenance, splits, seeds = entry["provenance"], splits_of(entry), len(entry["runs"])
    one_split = len(splits) == 1 and (seeds > 1 or splits != [0])
    # A plain name finds an imported set and a folder alike, unless the registry has taken it.
    is_shadowed = provenance["data"] == "user" and find_name(entry["dataset"], registry())
    dataset = place or "./" * bool(is_shadowed) + entry["dataset"]
    words = ["hgb", "run", "--model", provenance.get("source", entry["model"])]
    words += ["--dataset", f"{dataset}:{splits[0]}" if one_split else dataset, "--seeds", str(seeds)]
    on_cpu = not on_gpu(entry)
    words += [] if on_cpu else ["--device", "cuda"]
    if provenance.get("backend") not in (None, "fused" if on_cpu else "torch"):
        words += ["--backend", provenance["backend"]]
    for key, value in entry["overrides"].items():
        words += ["--ortho"] if (key, value) == ("ortho", True) else ["--set", assignment(key, value)]
    threads = f"OMP_NUM_THREADS={provenance['threads']} " if "threads" in provenance else ""
    return threads + shlex.join(words)
