"""Time sampled Simple-HGN on a large graph, beside an earlier checkout and DGL's neighbour sampler.

    python benchmarks/scale.py mag/graph.yaml --earlier earlier --dgl

A dataset is a description, which is imported first, or the name of an imported set. Each side has a process
of its own. It trains for a few steps, and its rate comes from their median, with the first three left out.
hgb then validates once and predicts every target node, both exactly. The rate with validation is that of an
epoch of such steps and one such check. `two_checkouts.py` says how to make an earlier checkout.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import mean, median

import numpy as np
from tabulate import tabulate

NAME, WARM_UP = "measured", 3
# All are stated, since the defaults differ between checkouts.
SETTINGS = {
    "plan": "sampled",
    "fanout": 10,
    "batch_size": 1024,
    "layers": 2,
    "heads": 4,
    "hidden": 32,
    "dropout": 0.5,
    "attention_dropout": 0.5,
    "slope": 0.05,
    "l2_norm": True,
    "lr": 5e-4,
    "weight_decay": 1e-4,
    "epochs": 1,
}


def imported(description):
    from hgb import import_dataset
    from hgb.training.memory import peak_memory_mb

    started = time.perf_counter()
    import_dataset(description, NAME, overwrite=True)
    return {"import, s": time.perf_counter() - started, "import, peak MB": peak_memory_mb()}


def step_figures(starts, edges):
    """From when each step began, and how many edges its layers had."""
    step = median(np.diff(starts[WARM_UP:]).tolist())
    return {
        "edges a step": round(mean(edges)),
        "step, s": step,
        "training nodes / s": round(SETTINGS["batch_size"] / step),
    }


def first_steps(problem, steps):
    """The problem with only as many training nodes as time this many steps."""
    count = (WARM_UP + steps + 1) * SETTINGS["batch_size"]
    if count > len(problem.train):
        sys.exit(f"{steps} steps need {count:,} training nodes. Lower --steps.")
    rows = np.random.RandomState(0).permutation(len(problem.train))[:count]
    return replace(problem, train=problem.train.take(rows))


def trained(dataset, steps):
    from hgb.nn.layered import LayeredEncoder
    from hgb.runner.setup import Setup
    from hgb.training.fit import Hardware, fit
    from hgb.training.memory import peak_memory_mb

    starts, edges, step_plan = [], [], LayeredEncoder.step_plan

    def watched(*arguments):
        starts.append(time.perf_counter())
        plan = step_plan(*arguments)
        edges.append(sum(block.num_edges for block in plan.blocks))
        return plan

    LayeredEncoder.step_plan = watched
    setup = Setup.of("simple_hgn", dataset, SETTINGS)
    if getattr(setup.config, "feature_skip", False):  # which db6d55f lacks
        setup = Setup.of("simple_hgn", dataset, SETTINGS | {"feature_skip": False})
    problem, started = setup.data.problem(0), time.perf_counter()
    predict, history = fit(setup.spec, first_steps(problem, steps), setup.config, 0, Hardware.choose())
    figures, set_up = step_figures(starts, edges), starts[0] - started
    validation = history.epoch_seconds[0] - (starts[-1] - starts[0]) - figures["step, s"]
    epoch = len(problem.train) / figures["training nodes / s"] + validation
    targets, started = problem.graph.num_nodes[problem.task.target], time.perf_counter()
    predict(np.arange(targets))
    return {
        "nodes": problem.graph.total_nodes,
        "edges": sum(each.shape[1] for each in problem.graph.edges.values()),
        "training nodes": len(problem.train),
        "set-up, s": set_up,
        **figures,
        "validation, s": validation,
        "epoch with validation, s": epoch,
        "the same, nodes / s": round(len(problem.train) / epoch),
        "exact inference, nodes / s": round(targets / (time.perf_counter() - started)),
        "peak MB": peak_memory_mb(),
    }


def trained_by_dgl(dataset, steps, edges):
    from dgl_sampled import time_steps

    from hgb import load_dataset
    from hgb.training.memory import peak_memory_mb

    problem = first_steps(load_dataset(dataset).problem(0), steps)
    return step_figures(*time_steps(problem, SETTINGS, edges)) | {"peak MB": peak_memory_mb()}


def answer(name, arguments, cpu_time):
    if cpu_time:
        time.perf_counter = time.process_time
    with suppress(ImportError):  # db6d55f set its allocator in any process
        from hgb.core.process import own_process

        own_process()
    print(json.dumps(globals()[name](*arguments)))


def in_checkout(folder, cpu_time, function, *arguments):
    code = f"import scale; scale.answer({function.__name__!r}, {arguments!r}, {cpu_time})"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent)}
    line = subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment).splitlines()[-1]
    print(line.decode(), file=sys.stderr)
    return json.loads(line)


def measured(dataset, options):
    """The figures of each side."""
    sides = {"hgb": Path(__file__).parents[1]} | ({"earlier": options.earlier} if options.earlier else {})
    columns, name = {side: {} for side in sides}, dataset
    if Path(dataset).is_file():
        side, name = list(sides)[-1], NAME  # the earlier checkout may not read what this one imports
        columns[side] = in_checkout(sides[side], options.cpu_time, imported, str(Path(dataset).resolve()))
    for side, folder in sides.items():
        columns[side] |= in_checkout(folder, options.cpu_time, trained, name, options.steps)
    if options.dgl:
        arguments = name, options.steps, columns["hgb"]["edges a step"]
        columns["DGL"] = in_checkout(sides["hgb"], options.cpu_time, trained_by_dgl, *arguments)
    for column in list(columns.values())[1:]:
        column["hgb's training is faster by"] = column["step, s"] / columns["hgb"]["step, s"]
    return {f"{dataset}, {side}": column for side, column in columns.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--steps", type=int, default=12, help="how many to time")
    parser.add_argument("--earlier", type=Path, help="the folder of an earlier checkout")
    parser.add_argument("--dgl", action="store_true", help="also time a GAT of DGL's stock layers")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    options, columns = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as home:
        if all(Path(each).is_file() for each in options.datasets):
            os.environ["HGB_HOME"] = home
        elif any(Path(each).is_file() for each in options.datasets):
            parser.error("give descriptions or names, but not both")
        for each in options.datasets:
            columns |= measured(each, options)

    def cell(value):
        return "" if value is None else f"{value:,.{0 if value >= 100 else 2}f}"

    keys = dict.fromkeys(key for column in columns.values() for key in column)
    rows = [[key, *(cell(column.get(key)) for column in columns.values())] for key in keys]
    print(tabulate(rows, ["", *columns], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
