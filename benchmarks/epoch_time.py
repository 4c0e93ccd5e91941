"""Time an epoch beside same-size models made of DGL's and PyG's stock layers.

    python benchmarks/epoch_time.py DBLP ACM IMDB LastFM --precisions float32 bf16
    python benchmarks/epoch_time.py DBLP --models gcn gat rgcn han hgt --peers DGL PyG

An epoch is one training pass plus validation, and the peers' is in float32. For link prediction that is a
training step and a validation check for each batch. Each side runs in a process of its own, and reports its
median epoch with the first left out. The ratio is to the fastest peer. Run it on an otherwise idle machine.
PyG needs `pip install torch_geometric`.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

from tabulate import tabulate

import hgb
from hgb.core.process import own_process

MODELS = ["simple_hgn", "gcn", "gat", "rgcn", "han", "hgt"]


def time_ours(model, dataset, epochs, precision):
    settings = {"epochs": epochs, "patience": 10**6, "precision": precision}
    is_links = hgb.load_dataset(dataset).task.name == "link_prediction"
    result = hgb.run(model, dataset, settings=settings | ({"loss": "bce"} if is_links else {}))  # as the peer
    (run,) = result["runs"]
    return run["seconds_per_epoch"], run["peak_memory_mb"], result["config"]


def time_peer(library, model, dataset, settings, helped):
    from peer_training import time_epochs

    return time_epochs(library, model, hgb.load_dataset(dataset).problem(0), settings, helped)


def in_new_process(function, *arguments, as_command=True):
    """`as_command` gives the process the allocator and the cache sizes that the `hgb` command has."""
    with ProcessPoolExecutor(1, get_context("spawn"), own_process if as_command else None) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--models", nargs="+", default=["simple_hgn"], choices=MODELS)
    parser.add_argument("--peers", nargs="+", default=["DGL"], choices=["DGL", "PyG"])
    parser.add_argument("--precisions", nargs="+", default=["float32"], choices=["float32", "bf16"])
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--helped", action="store_true", help="give the peers hgb's allocator and fused Adam")
    arguments = parser.parse_args()
    links = any(hgb.load_dataset(each).task.name == "link_prediction" for each in arguments.datasets)
    if links and arguments.models != ["simple_hgn"]:
        parser.error("only simple_hgn has a peer for link prediction")
    if "PyG" in arguments.peers and "simple_hgn" in arguments.models:
        parser.error("simple_hgn has a peer in DGL only")
    rows = []
    for model, dataset in product(arguments.models, arguments.datasets):
        ours = {
            each: in_new_process(time_ours, model, dataset, arguments.epochs, each)
            for each in arguments.precisions
        }
        *_, settings = ours[arguments.precisions[0]]
        peers = [
            in_new_process(
                time_peer, each, model, dataset, settings, arguments.helped, as_command=arguments.helped
            )
            for each in arguments.peers
        ]
        seconds, memory = zip(*peers, strict=True)
        for precision, (our_seconds, our_memory, _) in ours.items():
            times = (f"{each:.3f}" for each in (our_seconds, *seconds))
            sizes = (f"{each:.0f}" for each in (our_memory, *memory))
            rows.append([model, dataset, precision, *times, f"{min(seconds) / our_seconds:.1f}", *sizes])
            print(*rows[-1], file=sys.stderr)
    sides = ["hgb", *arguments.peers]
    headers = [
        "model",
        "dataset",
        "precision",
        *(f"{each} s" for each in sides),
        "ratio",
        *(f"{each} MB" for each in sides),
    ]
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
