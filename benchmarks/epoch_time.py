"""Time an epoch beside same-size models made of DGL's and PyG's stock layers.

    python benchmarks/epoch_time.py DBLP ACM IMDB LastFM --peers DGL DGL-trimmed
    python benchmarks/epoch_time.py DBLP --models gcn gat rgcn sage han hgt
    python benchmarks/epoch_time.py DBLP --device cuda --peers PyG-trimmed --epochs 30

An epoch is one training pass plus validation. For link prediction that is a training step and a validation
check for each batch. Each side runs in a process of its own, with hgb's allocator settings and fused Adam.
It reports its median epoch with the first left out. A trimmed peer computes only the nodes that it needs,
and a compiled one is also under `torch.compile`. The ratio is to the fastest peer. The last column is hgb's
epoch over the time of its dense products alone. Run it on an otherwise idle machine.

On a GPU, which counts its own memory, all sides share one process, and only node classification is timed.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from operator import call

from tabulate import tabulate

import hgb
from hgb.core.process import own_process

MODELS = ["simple_hgn", "gcn", "gat", "rgcn", "sage", "han", "hgt"]
PEERS = {  # library, trimmed, compiled. DGL's kernels are opaque to the compiler.
    "DGL": ("DGL", False, False),
    "DGL-trimmed": ("DGL", True, False),
    "PyG-trimmed": ("PyG", True, False),
    "PyG-compiled": ("PyG", True, True),
}


def time_ours(model, dataset, settings, device):
    result = hgb.run(model, dataset, settings=settings, device=device, floors=False)
    (run,) = result["runs"]
    return run["seconds_per_epoch"], run["peak_memory_mb"], result["config"]


def time_peer(peer, model, dataset, settings, device):
    from peer_training import time_epochs

    library, *helps = PEERS[peer]
    return time_epochs(library, model, hgb.load_dataset(dataset).problem(0), settings, *helps, device)


def in_new_process(function, *arguments):
    """The process has the allocator and the cache sizes that the `hgb` command has."""
    with ProcessPoolExecutor(1, get_context("spawn"), own_process) as pool:
        return pool.submit(function, *arguments).result()


def compared(model, dataset, arguments):
    from epoch_profile import profiled

    settings = {"epochs": arguments.epochs, "patience": 10**6, "precision": arguments.precision}
    peers, device = arguments.peers, arguments.device
    on_cpu = device == "cpu"
    if hgb.load_dataset(dataset).task.name == "link_prediction":
        if model != "simple_hgn" or not on_cpu:
            sys.exit("Only simple_hgn on the CPU has a peer for link prediction.")
        settings, peers = settings | {"loss": "bce"}, ["DGL"]
    measure = in_new_process if on_cpu else call
    seconds, memory, config = measure(time_ours, model, dataset, settings, device)
    timed = {each: measure(time_peer, each, model, dataset, config, device) for each in peers}
    best_seconds, its_memory = min(timed.values())
    dense = on_cpu and in_new_process(profiled, model, dataset, settings | {"epochs": 3})[1]["dense"]
    return {
        "model": f"`{model}`",
        "dataset": dataset,
        "hgb, s": f"{seconds:.3g}",
        **{f"{each}, s": f"{timed[each][0]:.3g}" if each in timed else "" for each in arguments.peers},
        "ratio": f"{best_seconds / seconds:.1f}",
        "hgb, MB": f"{memory:.0f}",
        "fastest peer, MB": f"{its_memory:.0f}",
        "epoch / products": f"{1 / dense:.1f}" if dense else "",  # all may lie within kernels
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--models", nargs="+", default=["simple_hgn"], choices=MODELS)
    parser.add_argument("--peers", nargs="+", default=list(PEERS), choices=PEERS)
    parser.add_argument("--precision", default="float32", choices=["float32", "bf16"], help="of hgb alone")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, default=6)
    arguments = parser.parse_args()
    rows = []
    for model, dataset in product(arguments.models, arguments.datasets):
        rows.append(compared(model, dataset, arguments))
        print(*rows[-1].values(), file=sys.stderr)
    print(tabulate(rows, "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main()
