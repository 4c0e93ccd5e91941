"""The board's own runs, as the pages that are generated from them need them. This reads no dataset."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean, pstdev

import jinja2
import numpy as np
from tabulate import tabulate

from hgb.core.result import costs, hand_set, is_tuned, on_gpu
from hgb.evaluation.significance import LEVEL, Sample, difference, holm
from hgb.leaderboard.board import read_board
from hgb.leaderboard.entries import RUN_HERE, default_name
from hgb.leaderboard.stored import stored_results
from hgb.metrics import metrics_of

ROOT = Path(__file__).parents[1]
TUNED, PRESET, VARIANT = "tuned", "preset", "variant"


@dataclass(frozen=True, eq=False)
class Row:
    entry: dict
    runs: list  # with their shifts

    @property
    def kind(self):
        if hand_set(self.entry):
            return VARIANT
        return TUNED if is_tuned(self.entry) else VARIANT if "variant" in self.entry else PRESET

    @property
    def name(self):
        return self.entry["entry"]["name"] if self.kind == VARIANT else default_name(self.entry)

    @property
    def floor(self):
        return self.entry.get("floor", False)

    @property
    def metrics(self):
        return {each.name: each for each in metrics_of(self.entry)}

    @property
    def costs(self):
        return costs(self.runs)

    @property
    def on_gpu(self):
        return on_gpu(self.entry)

    def cost(self, key):
        return "" if self.costs[key] is None else f"{self.costs[key]:.0f}" + " (GPU)" * self.on_gpu

    def scores(self, metric, part="test"):
        return [run[part][metric.name] for run in self.runs]

    def mean(self, metric, part="test"):
        return fmean(self.scores(metric, part))

    def text(self, metric):
        mean = self.mean(metric)
        return f"{metric.format(mean)} ± {metric.format(pstdev(self.scores(metric)), mean)}"

    def sample(self, metric):
        return Sample.of(self.runs, metric.name, paired=False)


@cache
def all_rows():
    runs = {(each["dataset_fingerprint"], each["name"]): each["runs"] for each in stored_results()}
    entries = (
        each for each in read_board(ROOT / "leaderboard").values() if each["entry"]["status"] == RUN_HERE
    )
    return [Row(each, runs[each["dataset_fingerprint"], each["entry"]["name"]]) for each in entries]


def rows_of(dataset, kind):
    return {row.name: row for row in all_rows() if (row.entry["dataset"], row.kind) == (dataset, kind)}


def sides(pairs):
    """For each (row, base, metric), 1 if the row is ahead, -1 if it is behind, and 0 if that is not shown.

    The test is that of `hgb compare --base`, with Holm's correction over these pairs.
    """
    gaps = [difference(row.sample(metric), base.sample(metric)) for row, base, metric in pairs]
    corrected = holm([gap.p_value() for gap in gaps]) if gaps else []
    return [
        int(np.sign(metric.sign * gap.value)) * (p < LEVEL)
        for (_, _, metric), gap, p in zip(pairs, gaps, corrected, strict=True)
    ]


def machines(rows):
    """The first sentence of an entry's notes names its machine."""
    return sorted({re.split(r"(?<=\.) ", row.entry["entry"]["notes"])[0] for row in rows})


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def markdown(lines, headers):
    return tabulate(lines, headers, "github", disable_numparse=True)


def render(template, *shared, **values):
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ROOT / "benchmarks"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(*shared, **values)
