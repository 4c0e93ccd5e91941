"""Where an epoch goes, and how far it is from the time of its dense products alone.

    python benchmarks/epoch_profile.py simple_hgn:IMDB gat:DBLP --set precision=bf16

torch's profiler times every operation and graph kernel, in the epochs after the first, or in a model's
pretraining if it has one. That costs some microseconds for each, which count as "other", like Python.
"""

import argparse
import sys
import time
from collections import Counter
from itertools import count, pairwise

from epoch_time import in_new_process
from tabulate import tabulate
from torch.profiler import profile, record_function

from hgb.core.written_settings import parse_assignments
from hgb.ops import launching
from hgb.runner.setup import Setup
from hgb.training.fit import Hardware, fit

DENSE = {f"aten::{name}" for name in ("mm", "bmm", "addmm", "addmm_", "baddbmm", "mv", "mkldnn_convolution")}
KERNEL = "kernel::"
DENSE |= {KERNEL + name for name in ("product", "input_gradient", "weight_gradient")}  # after dropout


def recorded(launch):
    def launched(kernel, *arguments):
        with record_function(KERNEL + kernel.__name__):
            launch(kernel, *arguments)

    return launched


def profiled(model, dataset, settings):
    """An epoch's seconds, and its shares by operation. Those of the products are joined as "dense"."""
    setup, profiler, ends = Setup.of(model, dataset, settings), profile(), []
    launch = launching.launch
    for name, module in sys.modules.items():
        if name.startswith("hgb.") and vars(module).get("launch") is launch:
            module.launch = recorded(launch)

    def watch(progress):
        pretrains = not all(phase.each_epoch for phase in progress.recipe.phases())
        first, last = (0, 1) if pretrains else (1, setup.config.epochs)
        epochs = count()

        def after_epoch():
            epoch = next(epochs)
            if epoch == first:
                profiler.start()
            if first <= epoch <= last:
                ends.append(time.perf_counter())
            if epoch == last:
                profiler.stop()

        after_epoch()
        return after_epoch

    fit(setup.spec, setup.data.problem(0), setup.config, 0, Hardware.choose(), watch)
    seconds = [end - start for start, end in pairwise(ends)]
    shares = Counter(
        {row.key: row.self_cpu_time_total / 1e6 / sum(seconds) for row in profiler.key_averages()}
    )
    shares["dense"] = sum(shares.pop(name, 0) for name in DENSE)
    return sum(seconds) / len(seconds), shares


def described(model, dataset, settings, listed):
    seconds, shares = in_new_process(profiled, model, dataset, settings)
    dense = shares.pop("dense")
    kernels = sum(share for name, share in shares.items() if name.startswith(KERNEL))
    return [
        f"`{model}`",
        dataset,
        f"{seconds:.2f}",
        *(f"{share:.0%}" for share in (dense, kernels, 1 - dense - kernels)),
        ", ".join(f"`{name.rpartition(':')[2]}` {share:.0%}" for name, share in shares.most_common(listed)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cells", nargs="+", metavar="MODEL:DATASET")
    parser.add_argument("--epochs", type=int, default=3, choices=range(2, 100), metavar="N")
    parser.add_argument("--listed", type=int, default=2, help="operations to name beside the products")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    settings = {"epochs": arguments.epochs, "patience": 10**6, **parse_assignments(arguments.set)}
    rows = []
    for cell in arguments.cells:
        rows.append(described(*cell.split(":", 1), settings, arguments.listed))
        print(*rows[-1], file=sys.stderr)
    headers = [
        "model",
        "dataset",
        "epoch, s",
        "dense products",
        "graph kernels",
        "other",
        "largest beside them",
    ]
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
