"""What the site shows of the entries."""

import shlex
from collections.abc import Iterable, Sequence
from itertools import count
from math import ceil, floor, inf, log10
from statistics import fmean, pstdev

from hgb.core.errors import HGBError
from hgb.core.result import costs, hand_set
from hgb.core.written_settings import assignment
from hgb.leaderboard.board import splits_of, table_key
from hgb.leaderboard.entries import RUN_HERE, Entry, default_name, follows_hgb_run
from hgb.leaderboard.protocol import protocol_of
from hgb.leaderboard.published import Figure, Quote, quotes
from hgb.metrics import metrics_of

CHART_ROWS, MOST_TICKS = 25, 6


class Row:
    def __init__(self, entry: Entry, metrics: Iterable[str], quoted: Sequence[Quote]) -> None:
        runs, provenance = entry["runs"], entry["provenance"]
        self.about, self.model, self.variant = entry["entry"], entry.get("model"), entry.get("variant")
        self.floor, self.seeds = entry.get("floor", False), len(runs)
        self.test, self.valid = (
            _scores([run.get(part, {}) for run in runs], metrics) for part in ("test", "valid")
        )
        self.costs, self.command, self.protocol = costs(runs), reproduction(entry), protocol_of(entry)

        # A user's own model has defaults that its author chose, by a search that hgb never saw.
        explained = "overrides" in entry and not hand_set(entry)
        trials = entry.get("tuning", {}).get("trials", None if "source" in provenance else 0)
        self.trials = trials if explained else None  # None where someone chose settings, at an unknown cost
        is_the_published_model = explained and self.about["status"] == RUN_HERE and "source" not in provenance
        same = (
            each.figures for each in quoted if is_the_published_model and each.model == default_name(entry)
        )
        self.published = next(same, {})
        threads = provenance.get("threads")
        hardware = [provenance.get("device"), threads and f"{threads} thread{'s' * (threads > 1)}"]
        self.hardware = ", ".join(filter(None, [*hardware, f"hgb {provenance['hgb']}"]))


class Table:
    """The entries on one dataset and its splits. A row may lack any metric but the one that is ranked by."""

    def __init__(self, key: str, entries: Sequence[Entry]) -> None:
        first, described = entries[0], sorted(map(metrics_of, entries), key=len, reverse=True)
        goals = {(own[0].name, own[0].sign) for own in described if own}
        if not all(described) or len(goals) > 1 or len({e["dataset_fingerprint"] for e in entries}) > 1:
            raise HGBError(
                f"The entries in {key} differ in their data or metrics. Run `hgb leaderboard verify`."
            )
        self.key, self.dataset, self.task = key, first["dataset"], first["task"].replace("_", " ")
        self.origin, self.fingerprint = first["provenance"]["data"], first["dataset_fingerprint"]
        self.splits = splits_of(first)
        self.ranked_by = goal = described[0][0]
        self.metrics = {metric.name: metric for own in described for metric in own}
        if {"accuracy", "macro_f1"} <= self.metrics.keys():
            self.metrics.pop("micro_f1", None)  # the same number as the accuracy
        latest = max((e["entry"] for e in entries), key=lambda e: (bool(e["warnings"]), e["date"]))
        self.warnings = latest["warnings"]
        quoted = quotes(self.dataset) if self.origin in ("official", "rebuilt", "unverified") else []
        worst = Figure(-goal.sign * inf, None)
        self.quoted = sorted(quoted, key=lambda each: -goal.sign * each.figures.get(goal.name, worst).mean)
        self.rows = [Row(entry, self.metrics, quoted) for entry in entries]
        self.rows.sort(key=lambda row: -goal.sign * row.test[goal.name].mean)
        self.charted = [row for at, row in enumerate(self.rows) if at < CHART_ROWS or row.floor]
        self.is_mixed = len({row.protocol.text for row in self.rows if not row.floor}) > 1
        self.has_published = any(row.published for row in self.rows)
        self.quoted_metrics = [name for name in self.metrics if any(name in each.figures for each in quoted)]
        figures = (figure for quote in self.quoted for figure in quote.figures.values())
        self.sources = list(dict.fromkeys(figure.source for figure in figures))

    @property
    def splits_text(self) -> str:
        first, *others = self.splits
        if len(others) > 1 and others[-1] - first == len(others):
            return f"splits {first} to {others[-1]}"
        return f"split{'s' * bool(others)} {', '.join(map(str, self.splits))}"

    @property
    def ticks(self) -> list[float]:
        """Round numbers that span the chart, in the unit that the scores are shown in."""
        metric, ends = self.ranked_by, []
        for row in self.charted:
            mean, std, _ = row.test[metric.name]
            ends += [max(mean - (std or 0), metric.bounds[0]), min(mean + (std or 0), metric.bounds[1])]
            ends += [row.published[metric.name].mean] if metric.name in row.published else []
        low, high = metric.scale * min(ends), metric.scale * max(ends)
        finest = floor(log10(max((high - low) / MOST_TICKS, abs(high) / 500, 1e-300) if any(ends) else 1))
        steps = (digit * 10.0**power for power in count(finest) for digit in (1, 2, 5))
        step = next(each for each in steps if ceil(high / each) - floor(low / each) < MOST_TICKS)
        first, last = floor(low / step), ceil(high / step)
        if first == last:  # a single score, on a tick
            first, last = (first - 1, last) if first else (0, 1)
        return [round(at * step, -finest) for at in range(first, last + 1)]


def tables_of(entries: Iterable[Entry]) -> list[Table]:
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(table_key(entry), []).append(entry)
    return [Table(key, group) for key, group in sorted(groups.items(), key=lambda item: item[0].casefold())]


def reproduction(entry: Entry) -> str | None:
    """The command that trains the entry's model with its settings, tuned ones included."""
    if not {"model", "overrides"} <= entry.keys() or not follows_hgb_run(entry["runs"]):
        return None
    provenance, splits, seeds = entry["provenance"], splits_of(entry), len(entry["runs"])
    one_split = len(splits) == 1 and (seeds > 1 or splits != [0])
    dataset = f"./{entry['dataset']}" if provenance["data"] == "user" else entry["dataset"]
    words = ["hgb", "run", "--model", provenance.get("source", entry["model"])]
    words += ["--dataset", f"{dataset}:{splits[0]}" if one_split else dataset, "--seeds", str(seeds)]
    on_cpu = provenance.get("device", "cpu") == "cpu"
    words += [] if on_cpu else ["--device", "cuda"]
    if provenance.get("backend") not in (None, "fused" if on_cpu else "torch"):
        words += ["--backend", provenance["backend"]]
    for key, value in entry["overrides"].items():
        words += ["--ortho"] if (key, value) == ("ortho", True) else ["--set", assignment(key, value)]
    threads = f"OMP_NUM_THREADS={provenance['threads']} " if "threads" in provenance else ""
    return threads + shlex.join(words)


def _scores(runs: Sequence[dict[str, float]], metrics: Iterable[str]) -> dict[str, Figure]:
    told = {name: [run[name] for run in runs] for name in metrics if all(name in run for run in runs)}
    return {name: Figure(fmean(each), pstdev(each) if len(runs) > 1 else None) for name, each in told.items()}
