"""The memory check's estimate beside the measured peak, for every built-in model. It needs Linux.

    python benchmarks/memory.py                            # each model and task, at two generated sizes
    python benchmarks/memory.py --models han --scales 5    # a further size
    python benchmarks/memory.py --datasets DBLP LastFM     # real data, with the presets

Each cell has a fresh process. That first trains the model on a small graph, which loads the libraries and the
kernels. It then asks for the real run under a limit of 0, and notes the refusal's estimate and what the
attempt took. Last it trains and predicts without a limit. All figures are megabytes above the resident size
just before the attempt or the run, so the libraries and the graph are in none of them.
"""

import argparse
import ctypes
import gc
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from memory_problems import generated
from tabulate import tabulate

import hgb
from hgb.core.config import resolve
from hgb.core.process import own_process
from hgb.loading import find_model, model_names, task_configs
from hgb.training.fit import Hardware, fit
from hgb.training.footprint import LIMIT, TooLargeError

BAR, SMALL_GRAPH = 1.5, 2000
# Nodes at scale 1, where a model takes about 100 to 500 MB, unless it is a floor that has nothing to hold.
NODES = 100_000
OTHER_NODES = {
    **dict.fromkeys(["gcn", "hgt", "rgcn", "sage", "kgat", "hetgnn", "pshgcn"], 50_000),
    **dict.fromkeys(["gat", "simple_hgn", "gtn", "graph_unet"], 25_000),
    **dict.fromkeys(["jknet", "han", "gatne"], 16_000),
    **dict.fromkeys(["sehgnn", "magnn", "hetsann", "hinormer", "slotgat"], 8_000),
    **dict.fromkeys(["linear", "gbdt"], 60_000),
    "ease": 12_000,
    **dict.fromkeys(["majority", "median"], 500_000),
    **dict.fromkeys(["rshn", "mf", "kgcn", "kgnn_ls", "mlp", "label_propagation"], 200_000),
}
# These shorten a run. Memory is at its peak once the optimiser and the best weights exist.
SHORT = {"epochs": 2, "pretraining_steps": 20, "pretrained": False, "walks": 2, "steps": 5}
FEW_STEPS = {"link_prediction": 4, "recommendation": 4}  # in an epoch, on generated graphs


def megabytes(field):
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def growth(work):
    """What `work` returns, and how far the resident size rose during it."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again
    before = megabytes("VmRSS")
    return work(), megabytes("VmHWM") - before


def measured(name, task, source, settings):
    spec, hardware = find_model(name), Hardware.choose()
    config_class = task_configs(spec)[task]
    short = {key: value for key, value in SHORT.items() if key in config_class.model_fields}

    def run(problem, queries, *changes):
        config = resolve(config_class, *changes)
        try:
            fit(spec, problem, config, 0, hardware)[0](queries)
        except TooLargeError as refusal:
            return refusal.needed / 1e6

    run(*generated(task, SMALL_GRAPH), short, {"epochs": 1} if "epochs" in short else {})
    if isinstance(source, int):
        problem, queries = generated(task, source, labelled=0.01 if name == "magnn" else 0.2)
        few = task in FEW_STEPS and config_class().batch_size and name != "gatne"
        preset = {"batch_size": len(problem.train) // FEW_STEPS[task] + 1, "validate_every": 0} if few else {}
    else:
        data = hgb.load_dataset(source)
        problem, queries, preset = data.problem(0), data.queries, spec.presets.get(data.name, {})
    os.environ[LIMIT] = "0"
    estimate, refused = growth(lambda: run(problem, queries, preset, short, settings))
    os.environ[LIMIT] = "1000"
    _, peak = growth(lambda: run(problem, queries, preset, short, settings))
    return problem.graph.total_nodes, estimate, peak, refused


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", default=model_names(), choices=model_names(), metavar="NAME")
    parser.add_argument(
        "--tasks", nargs="+", help="by default, each model's; regression only if it has no other"
    )
    parser.add_argument("--scales", nargs="+", type=float, default=[1, 2])
    parser.add_argument("--datasets", nargs="+", default=[], help="in place of the generated graphs")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    settings, rows = dict(each.split("=") for each in arguments.set), []
    real = {each: hgb.load_dataset(each).task.name for each in arguments.datasets}
    context = get_context("forkserver")  # which has imported the libraries, and has run nothing
    context.set_forkserver_preload(
        ["hgb.training.fit", "hgb.models", "hgb.ops.fused_backend", "torch._dynamo", "sklearn.ensemble"]
    )
    for name in arguments.models:
        spec = find_model(name)
        tasks = [each for each in task_configs(spec) if each in (arguments.tasks or [each])]
        if not arguments.tasks and len(tasks) > 1:
            tasks = [each for each in tasks if each != "node_regression"]
        for task in tasks:
            sizes = [int(scale * OTHER_NODES.get(name, NODES)) for scale in arguments.scales]
            for source in [each for each in real if real[each] == task] if real else sizes:
                with ProcessPoolExecutor(1, context, own_process) as pool:
                    nodes, estimate, peak, refused = pool.submit(
                        measured, name, task, source, settings
                    ).result()
                ratio = estimate / max(peak, 1)
                verdict = f"{ratio:.2f}" + ("" if 1 / BAR <= ratio <= BAR else " (miss)")
                graph = source if real else f"{nodes:,}"
                rows.append(
                    [name, task, graph, f"{estimate:,.0f}", f"{peak:,.0f}", verdict, f"{refused:,.0f}"]
                )
                print(*rows[-1], sep="\t", file=sys.stderr, flush=True)
    headers = ["model", "task", "nodes or set", "estimate", "peak", "ratio", "taken when refused"]
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
