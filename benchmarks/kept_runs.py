"""Many small runs, side by side on one thread each, with each kept as a line of JSON as soon as it ends."""

import hashlib
import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, pstdev
from typing import NamedTuple

import hgb
from hgb.core.process import own_process
from hgb.datasets.load import split_for_seed
from hgb.loading import find_model
from hgb.runner.setup import configure
from hgb.training.fit import Hardware, fit

load_once = cache(hgb.load_dataset)


class Cell(NamedTuple):
    """What `hgb run` would do with these arguments."""

    model: str
    dataset: str
    seeds: int
    settings: dict
    tested: bool = True  # a cell that chooses something is never scored on test

    def config(self):
        return configure(find_model(self.model), load_once(self.dataset), self.settings)

    def keys(self):
        config = self.config()
        used = {key: value for key, value in config if config.ortho or not key.startswith("ortho_")}
        if used.get("plan") != "sampled":
            used.pop("fanout", None)
        if config.features == "node:zeros":  # the runs on graphs read only the nodes' features
            used["features"] = "all"
        if config.precision == "float32":
            del used["precision"]
        if not config.validate_every and config.min_epochs == 1:  # the first check then follows an epoch
            del used["min_epochs"]
        if (used.get("protocol"), used.get("balance")) == ("published", 0):
            del used["protocol"], used["balance"]
        off = ("id_types", "feature_skip", "self_term", "most_batches")
        used = {key: value for key, value in used.items() if value or key not in off}
        if self.model == "rgcn" and config.layout == "hgb":
            del used["layout"]
        text = json.dumps([self.model, self.dataset, used, self.tested], sort_keys=True)
        return [f"{hashlib.sha256(text.encode()).hexdigest()[:12]}-{seed}" for seed in range(self.seeds)]

    def train(self, seed):
        data, started = split_for_seed(load_once(self.dataset), seed), time.perf_counter()
        problem = data.problem(seed)
        predict, history = fit(find_model(self.model), problem, self.config(), seed, Hardware.choose())
        scores = {"valid": predict.validation_scores()}
        if self.tested:
            scores["test"] = hgb.Evaluator(data).score(predict(data.queries))
        return {
            "model": self.model,
            "dataset": data.title,
            "seed": seed,
            "settings": self.settings,
            **{part: round(each["micro_f1"], 6) for part, each in scores.items()},
            "epochs": history.epochs,
            "best_epoch": history.best_epoch,
            "seconds": round(time.perf_counter() - started, 1),
        }


class KeptRuns(NamedTuple):
    file: Path
    workers: int
    kept_only: bool

    def runs(self, cells):
        """Under each cell's name its runs, or None if any is missing."""
        lines = self.file.read_text().splitlines() if self.file.exists() else []
        kept = {run["key"]: run for run in map(json.loads, lines)}
        keys = {name: cell.keys() for name, cell in cells.items()}
        wanted = {key: (cells[name], seed) for name in cells for seed, key in enumerate(keys[name])}
        if not self.kept_only:
            kept |= self._train({key: job for key, job in wanted.items() if key not in kept})
        return {
            name: [kept[k] for k in each] if kept.keys() >= {*each} else None for name, each in keys.items()
        }

    def _train(self, jobs):
        done = {}
        pool = ProcessPoolExecutor(self.workers, get_context("spawn"), own_process)
        try:
            keys = {pool.submit(cell.train, seed): key for key, (cell, seed) in jobs.items()}
            for count, future in enumerate(as_completed(keys), 1):
                key, error = keys[future], future.exception()
                print(f"{count} of {len(jobs)}:", *jobs[key], error or "done", file=sys.stderr)
                if not error:
                    done[key] = {"key": key, **future.result()}
                    with self.file.open("a") as file:
                        file.write(json.dumps(done[key]) + "\n")
        finally:
            pool.shutdown(cancel_futures=True)  # or Ctrl-C would wait for all the rest
        if len(done) < len(jobs):
            sys.exit(f"{len(jobs) - len(done)} runs failed.")
        return done


def score(runs, part="test"):
    """Accuracy in percent, with the population deviation."""
    if runs is None:
        return "not run"
    values = [100 * run[part] for run in runs]
    return f"{fmean(values):.1f}" + (f" ± {pstdev(values):.1f}" if len(values) > 1 else "")
