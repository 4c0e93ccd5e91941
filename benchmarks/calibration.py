"""The expected calibration error (ECE) of finished runs, or of models that it trains with their defaults.

    python benchmarks/calibration.py runs/movies
    python benchmarks/calibration.py --dataset movies --part test linear mlp sage

The ECE is the mean gap between a probability and the share of items that have the class, within 15 bins of
equal width, each weighted by its items. `all` pools every class's probabilities, and `worst` is the single
class with the highest ECE. `by chance` is what exact probabilities would get as `worst` on so few items.
`raw` is of the model's own logits, and `score` is the task's first metric. Calibration is fitted on the
validation part, so only `--part test` shows how it holds up.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate

import hgb
from hgb.heads.calibration import probabilities
from hgb.runner.reopen import reopened

BINS = 15


def ece(chances, labels):
    bins = np.minimum((chances.ravel() * BINS).astype(int), BINS - 1)
    return np.abs(np.bincount(bins, (chances - labels).ravel())).sum() / chances.size


def by_chance(chances):
    draws = np.random.RandomState(0).rand(20, *chances.shape) < chances
    return np.mean([max(map(ece, chances.T, labels.T)) for labels in draws])


def measured(run, seed, part):
    with reopened(run, seed, None, None, None, "cpu") as (data, trained), trained.evaluating() as model:
        task, truth = data.task, model.problem.valid
        if part == "test":
            truth = hgb.Evaluator(data)._answers
        labels, row = task.label_matrix(truth.targets), []
        for logits in (model(truth.queries), model.calibrated_logits(truth.queries)):
            chances = probabilities(task, logits.to(torch.float64).numpy())
            by_class = [ece(*each) for each in zip(chances.T, labels.T, strict=True)]
            row += [ece(chances, labels), max(by_class)]
        row += [task.classes[np.argmax(by_class)], by_chance(chances)]
        score = task.score(truth, model.predict(truth.queries))[task.metrics[0]]
    return [*row, score]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", nargs="+", help="Folders of runs or, with --dataset, names of models.")
    parser.add_argument("--dataset")
    parser.add_argument("--part", choices=["valid", "test"], default="valid")
    parser.add_argument("--seeds", type=int, default=1)
    options, rows = parser.parse_args(), []
    for each in options.runs:
        with tempfile.TemporaryDirectory() as spare:
            if options.dataset:
                hgb.run(each, options.dataset, seeds=options.seeds, out=spare)
            run = Path(spare if options.dataset else each)
            rows += [[each, seed, *measured(run, seed, options.part)] for seed in range(options.seeds)]
    headers = ["model", "seed", "raw, all", "raw, worst", "all", "worst", "its class", "by chance", "score"]
    print(tabulate(rows, headers, floatfmt=".4f"))


if __name__ == "__main__":
    main()
