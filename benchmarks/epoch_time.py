"""Time an epoch of Simple-HGN beside a same-size GAT made of DGL's stock layer.

    python benchmarks/epoch_time.py DBLP ACM IMDB LastFM

An epoch is one training pass plus validation, in float32. For link prediction that is a training step
and a validation check for each batch. Each side runs in a process of its own, and reports
its median epoch with the first left out. Run it on an otherwise idle machine.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from tabulate import tabulate

import hgb


def time_ours(dataset, epochs):
    result = hgb.run("simple_hgn", dataset, settings={"epochs": epochs, "patience": epochs})
    (run,) = result["runs"]
    return run["seconds_per_epoch"], run["peak_memory_mb"], result["config"]


def time_peer(dataset, settings):
    from peer_training import time_epochs

    return time_epochs(hgb.load_dataset(dataset).problem(0), settings)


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
