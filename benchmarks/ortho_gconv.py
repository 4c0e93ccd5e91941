"""The experiments of docs/ortho-results.md. Each prints its table in Markdown.

    python benchmarks/ortho_gconv.py table2 --out runs/ortho

Every finished cell is kept in --out, so the same command resumes. `--kept` trains nothing, and shows
what is there. Cells run side by side, on one thread each.
"""

import argparse
import csv
import hashlib
import json
import os
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, pstdev
from typing import NamedTuple

from tabulate import tabulate

PUBLISHED = Path(__file__).parents[1] / "baselines" / "ortho" / "published.csv"
BACKBONES = ["gcn", "jknet", "gcnii"]
DATASETS = ["Cora", "CiteSeer", "Cornell-2020", "Texas", "Wisconsin"]
DEPTHS = [2, 4, 8]
SPLITS = 5
MOST_EPOCHS, MOST_PATIENCE = 500, 100
CANDIDATES = [(4, 0.4), (4, 0.1), (4, 0.9), (2, 0.1)]  # (T, beta); of equal scores the first wins
ORTHO = {"ortho": True}


class Cell(NamedTuple):
    model: str
    dataset: str
    seeds: int
    settings: dict
    tested: bool = True  # a cell that chooses something is never scored on test

    def file(self, folder):
        digest = hashlib.sha256(json.dumps(self, sort_keys=True).encode()).hexdigest()[:10]
        return folder / f"{self.model}-{self.dataset}-{digest}.json"


def train(cell, file):
    import hgb
    from hgb.models import find_model
    from hgb.runner.experiment import configure
    from hgb.training.fit import Hardware, fit

    if cell.tested:
        runs = hgb.run(cell.model, cell.dataset, seeds=cell.seeds, settings=cell.settings)["runs"]
    else:
        spec, data = find_model(cell.model), hgb.load_dataset(cell.dataset)
        problem = data.problem(0)
        predict, history = fit(spec, problem, configure(spec, data, cell.settings), 0, Hardware.choose())
        valid = problem.task.score(problem.valid, predict(problem.valid.queries))
        runs = [{"valid": valid, "epochs": history.epochs, "best_epoch": history.best_epoch}]
    draft = file.with_suffix(".part")
    draft.write_text(json.dumps({**cell._asdict(), "runs": runs}) + "\n")
    draft.replace(file)


class Store(NamedTuple):
    folder: Path
    workers: int
    kept_only: bool

    def runs(self, cells):
        """By key, each cell's runs, or None if they are missing."""
        files = {key: cell.file(self.folder) for key, cell in cells.items()}
        missing = {file: cells[key] for key, file in files.items() if not file.exists()}
        if missing and not self.kept_only:
            with ProcessPoolExecutor(self.workers, get_context("spawn")) as pool:
                list(pool.map(train, missing.values(), missing))
        return {key: json.loads(f.read_text())["runs"] if f.exists() else None for key, f in files.items()}


def score(runs, part="test", metric="micro_f1"):
    if runs is None:
        return "not run"
    values = [100 * run[part][metric] for run in runs]
    return f"{fmean(values):.1f}" + (f" ± {pstdev(values):.1f}" if len(values) > 1 else "")


def show(rows, headers):
    print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n")


def published():
    with PUBLISHED.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {(r["model"], r["dataset"], int(r["depth"]), r["variant"] == "ortho"): r["accuracy"] for r in rows}


def capped(model, dataset, depth, **settings):
    from hgb.models import find_model

    spec = find_model(model)
    preset = spec.configs["node_classification"](**spec.presets[dataset])
    limits = {"epochs": min(preset.epochs, MOST_EPOCHS), "patience": min(preset.patience, MOST_PATIENCE)}
    return {"layers": depth, **limits, **settings}


def pair(steps, beta):
    return {"ortho_steps": steps, "ortho_beta": beta}


def choose(store, models=BACKBONES, depths=DEPTHS[1:], form="code"):
    """By backbone and depth, the candidate with the best validation accuracy on Cora's split 0."""
    found = store.runs(
        {
            (model, depth, each): Cell(
                model, "Cora", 1, capped(model, "Cora", depth, **ORTHO, **pair(*each), ortho_form=form), False
            )
            for model, depth, each in product(models, depths, CANDIDATES)
        }
    )
    chosen, rows = {}, []
    for model, depth in product(models, depths):
        runs = [found[model, depth, each] for each in CANDIDATES]
        if all(runs):
            scores = [each[0]["valid"]["accuracy"] for each in runs]
            chosen[model, depth] = CANDIDATES[scores.index(max(scores))]
        rows.append(
            [model, form, depth, *(score(each, "valid") for each in runs), chosen.get((model, depth))]
        )
    show(rows, ["model", "form", "depth", *map(str, CANDIDATES), "chosen"])
    return {key: pair(*value) for key, value in chosen.items()}


def forms(store):
    """Validation scores of both forms, with the same candidates for each."""
    for form in ("code", "paper"):
        choose(store, ["gcn", "gcnii"], [8], form)
    models, both = ["simple_hgn", "rgcn"], ["code", "paper"]
    found = store.runs(
        {
            (model, form): Cell(model, "DBLP", 1, on_dblp(model, 2) | ORTHO | {"ortho_form": form}, False)
            for model, form in product(models, both)
        }
    )
    show(
        [[model, *(score(found[model, form], "valid") for form in both)] for model in models],
        ["on DBLP", *both],
    )


def table2(store):
    chosen, quoted = choose(store) | {(model, 2): {} for model in BACKBONES}, published()
    found = store.runs(
        {
            (model, dataset, depth, ortho): Cell(
                model,
                dataset,
                SPLITS,
                capped(model, dataset, depth, **(ORTHO | chosen[model, depth] if ortho else {})),
            )
            for dataset, model, depth, ortho in product(DATASETS, BACKBONES, DEPTHS, [False, True])
            if (model, depth) in chosen
        }
    )
    rows = []
    for model, depth, ortho in product(BACKBONES, DEPTHS, [False, True]):
        keys = [(model, dataset, depth, ortho) for dataset in DATASETS]
        rows.append(
            [model + " + ortho" * ortho, depth, *(f"{score(found.get(k))} ({quoted[k]})" for k in keys)]
        )
    show(rows, ["model", "depth", *DATASETS])


def ablation(store):
    """Each part switched off in turn, and then the number of Newton steps, for GCN on Cora."""
    chosen = choose(store, ["gcn"], [4]).get(("gcn", 4))
    if chosen is None:
        return
    whole = ORTHO | chosen
    variants = {
        "plain": {},
        "Ortho-GConv": whole,
        "without hybrid initialisation": whole | {"ortho_beta": 1.0},
        "without bounding and iteration": whole | {"ortho_steps": 0},
        "without the regulariser": whole | {"ortho_penalty": 0.0},
        **{f"T = {steps}": whole | {"ortho_steps": steps} for steps in (1, 2, 3, 4, 6, 8)},
    }
    found = store.runs(
        {
            name: Cell("gcn", "Cora", SPLITS, capped("gcn", "Cora", 4, **each))
            for name, each in variants.items()
        }
    )
    rows = [[name, score(runs, "valid"), score(runs)] for name, runs in found.items()]
    show(rows, ["gcn at depth 4", "validation", "test"])


def graphs(store):
    folds, quoted = {"PROTEINS": 10, "DD": 3}, published()
    found = store.runs(
        {
            (dataset, ortho): Cell("graph_unet", dataset, count, {"patience": 20, "ortho": ortho})
            for (dataset, count), ortho in product(folds.items(), [False, True])
        }
    )
    rows = [
        [
            dataset,
            count,
            *(f"{score(found[dataset, o])} ({quoted['graph_unet', dataset, 3, o]})" for o in (False, True)),
        ]
        for dataset, count in folds.items()
    ]
    show(rows, ["dataset", "folds", "graph_unet", "graph_unet + ortho"])


def on_dblp(model, depth):
    return {"layers": depth, **({"heads": 4, "hidden": 32} if model == "simple_hgn" else {})}


def heterogeneous(store):
    cases = list(product(["rgcn", "simple_hgn"], DEPTHS))
    found = store.runs(
        {
            (model, depth, ortho): Cell(model, "DBLP", 3, on_dblp(model, depth) | {"ortho": ortho})
            for (model, depth), ortho in product(cases, [False, True])
        }
    )
    columns = list(product(["valid", "test"], [False, True]))
    rows = [[*case, *(score(found[*case, ortho], part) for part, ortho in columns)] for case in cases]
    show(rows, ["model", "depth", *(part + ", ortho" * ortho for part, ortho in columns)])


EXPERIMENTS = {each.__name__: each for each in (forms, table2, ablation, graphs, heterogeneous)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("experiments", nargs="+", choices=EXPERIMENTS)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--kept", action="store_true")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.experiments:
        EXPERIMENTS[name](Store(arguments.out, arguments.workers, arguments.kept))


if __name__ == "__main__":
    main()
