"""Time an epoch of Simple-HGN beside a same-size GAT made of DGL's stock layer.

    python benchmarks/epoch_time.py DBLP ACM IMDB

An epoch is one training pass plus validation, in float32. Each side runs in a process of its own, and
reports its median epoch with the first left out. Run it on an otherwise idle machine.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

from tabulate import tabulate

import hgb


def time_ours(dataset, epochs):
    result = hgb.run("simple_hgn", dataset, settings={"epochs": epochs, "patience": epochs})
    (run,) = result["runs"]
    return run["seconds_per_epoch"], run["peak_memory_mb"], result["config"]


def time_peer(dataset, settings):
    import torch
    from peers import DglGat
    from torch.nn import functional

    from hgb.core.features import select_features
    from hgb.models import find_model
    from hgb.nn.edges import merged_edges
    from hgb.training.memory import peak_memory_mb

    problem = hgb.load_dataset(dataset).problem(0)
    task = problem.task
    config = find_model("simple_hgn").configs[task.name](**settings)
    graph = select_features(problem.graph, config.features)
    merged = merged_edges(graph)
    edges = [merged.index(end, torch.device("cpu")) for end in ("sources", "destinations")]
    model = DglGat(graph, edges, config, (1, len(task.classes)))
    optimiser = torch.optim.Adam(model.parameters(), config.lr, weight_decay=config.weight_decay)

    def loss(examples):
        logits, targets = (
            model()[examples.queries + graph.offsets[task.target]],
            torch.tensor(examples.targets),
        )
        if task.multi_label:
            return functional.binary_cross_entropy_with_logits(logits, targets.float())
        return functional.cross_entropy(logits, targets)

    seconds = []
    for _ in range(config.epochs):
        started = time.perf_counter()
        model.train()
        optimiser.zero_grad()
        loss(problem.train).backward()
        optimiser.step()
        model.eval()
        with torch.no_grad():
            loss(problem.valid).item()
        seconds.append(time.perf_counter() - started)
    return median(seconds[1:]), peak_memory_mb()


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()
    rows = []
    for dataset in arguments.datasets:
        ours, our_memory, settings = in_new_process(time_ours, dataset, arguments.epochs)
        peer, peer_memory = in_new_process(time_peer, dataset, settings)
        rows.append([dataset, ours, peer, peer / ours, our_memory, peer_memory])
    headers = ["dataset", "hgb s", "DGL s", "ratio", "hgb MB", "DGL MB"]
    print(tabulate(rows, headers, "github", floatfmt=["", ".3f", ".3f", ".1f", ".0f", ".0f"]))


if __name__ == "__main__":
    main()
