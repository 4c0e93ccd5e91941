"""The tuned tables that the files in baselines/ plan, with the board's rows for them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import yaml
from board_rows import ROOT, TUNED, rows_of

from hgb.core.result import ORTHO
from hgb.evaluation.significance import against_the_best, mean_ranks
from hgb.metrics import ranking_order

TITLES = {
    "nodes": "Node classification",
    "links": "Link prediction",
    "recommendation": "Recommendation",
    "forecasts": "Forecasts",
}


def planned(name):
    return yaml.safe_load((ROOT / f"baselines/tuned-{name}.yaml").read_bytes())


def hours(rows, on_gpu=False):
    """For the searches and the seeds, of the rows that ran on a core, or of those on a GPU."""
    own = (row for row in rows if row.on_gpu == on_gpu)
    return (
        sum(row.entry.get("search_seconds", 0) + sum(run["seconds"] for run in row.runs) for row in own)
        / 3600
    )


@dataclass(frozen=True)
class Board:
    """One dataset's rows by name, best first."""

    dataset: str
    metric: object
    rows: dict
    with_ortho: dict
    listed: list  # the rows of the plan's models, and so not the floors that a comparison adds

    @cached_property
    def verdicts(self):
        samples = [row.sample(self.metric) for row in self.rows.values()]
        return dict(zip(self.rows, against_the_best(samples, self.metric), strict=True))


class Plan:
    def __init__(self, name):
        described = planned(name)
        self.file, self.title = f"tuned-{name}.yaml", TITLES[name]
        self.models, self.datasets, self.trials = (described[key] for key in ("models", "datasets", "trials"))
        self.boards = list(filter(None, map(self._board, self.datasets)))

    def _board(self, dataset):
        """A row with another budget is left out. One with nothing to tune has had all that it can use."""
        rows = [
            row
            for row in rows_of(dataset, TUNED).values()
            if row.entry.get("tuning", {}).get("trials", self.trials) == self.trials
        ]
        if not any(row.name in self.models for row in rows):
            return None
        metric = ranking_order(rows[0].metrics.values(), [row.metrics for row in rows])[0]
        rows.sort(key=lambda row: -metric.sign * row.mean(metric))
        plain, ortho = (
            {row.name: row for row in rows if row.name.endswith(ORTHO) == x} for x in (False, True)
        )
        return Board(dataset, metric, plain, ortho, [row for row in rows if row.name in self.models])

    @property
    def rebuilt(self):
        """The datasets whose files are not their publishers' own."""
        return [
            board.dataset for board in self.boards if board.listed[0].entry["provenance"]["data"] == "rebuilt"
        ]

    @property
    def missing(self):
        """By model, the datasets on which it has no row yet."""
        there = {(name, board.dataset) for board in self.boards for name in board.rows}
        lacking = {
            name: [each for each in self.datasets if (name, each) not in there] for name in self.models
        }
        return {name: datasets for name, datasets in lacking.items() if datasets}

    @cached_property
    def _ranks(self):
        shared = (name for name in self.boards[0].rows if all(name in each.rows for each in self.boards))
        # With rows missing, the best of the rest would pass for the best.
        if self.missing or len(self.boards) < 2 or len(names := sorted(shared)) < 2:
            return {}, None
        merits = [[b.metric.sign * b.rows[name].mean(b.metric) for name in names] for b in self.boards]
        ranks, critical = mean_ranks(np.array(merits))
        return dict(sorted(zip(names, ranks, strict=True), key=lambda each: each[1])), critical

    @property
    def mean_ranks(self):
        """Of the models and floors that have a row on every dataset, best first."""
        return self._ranks[0]

    @property
    def critical_difference(self):
        return self._ranks[1]


PLANS = list(map(Plan, TITLES))
