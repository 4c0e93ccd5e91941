"""Time the same trainings in an earlier checkout and in this one.

    mkdir earlier && git archive db6d55f | tar -x -C earlier
    python benchmarks/two_checkouts.py earlier gtn:IMDB kgcn:music:batch_size=128,epochs=2

Without cells, it runs those of the manual. Each side trains in a process of its own, with an empty cache of
pretrained weights. An epoch is the median of those after the first, with its validation. The set-up is the
rest of the training's time, with any pretraining. Settings that differ between the two sides are listed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from tabulate import tabulate

# Where a default has changed since db6d55f, the cell states it, so that both sides do the same work.
PAIRS = "batch_size=1024,lr=0.005,weight_decay=1e-5,validate_every=0,epochs=12"
CELLS = [
    "magnn:DBLP:epochs=5",
    "gtn:IMDB:epochs=8",
    "rshn:DBLP:epochs=100,dropout=0.6",
    "hetsann:ACM:epochs=7",
    "gatne:LastFM:epochs=3",
    "kgat:music:pretrained=false,epochs=8",
    f"kgcn:music:{PAIRS}",
    f"kgnn_ls:music:{PAIRS}",
    "han:ACM:epochs=8",
    "hetgnn:IMDB:pretraining_steps=100",
    "sehgnn:ACM:epochs=5",
    "sehgnn:IMDB:epochs=5",
]


def trained(cell):
    with suppress(ImportError):  # db6d55f set its allocator in any process
        from hgb.core.process import own_process

        own_process()
    from hgb.runner.setup import Setup
    from hgb.training.fit import Hardware, fit
    from hgb.training.memory import peak_memory_mb

    model, dataset, *written = cell.split(":", 2)
    pairs = (each.split("=") for text in written for each in text.split(","))
    setup = Setup.of(model, dataset, {"epochs": 4, "patience": 10**6, **dict(pairs)})
    problem = setup.data.problem(0)
    with tempfile.TemporaryDirectory() as os.environ["HGB_HOME"]:
        started = time.perf_counter()
        seconds = fit(setup.spec, problem, setup.config, 0, Hardware.choose())[1].epoch_seconds
        set_up = time.perf_counter() - started - sum(seconds)
    settings = setup.config.model_dump(mode="json")
    return {"epoch": median(seconds[1:]), "set-up": set_up, "MB": peak_memory_mb(), "settings": settings}


def in_checkout(folder, cell, cpu_time):
    code = [
        "import json, time",
        "time.perf_counter = time.process_time" * cpu_time,
        "from two_checkouts import trained",
        f"print(json.dumps(trained({cell!r})))",
    ]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent)}
    command = [sys.executable, "-c", "\n".join(code)]
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment).splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("cells", nargs="*", default=CELLS, metavar="MODEL:DATASET[:KEY=VALUE,...]")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    arguments = parser.parse_args()
    rows = []
    for cell in arguments.cells:
        folders = arguments.earlier, Path(__file__).parents[1]
        old, new = (in_checkout(each, cell, arguments.cpu_time) for each in folders)
        row = [cell]
        for key, form in [("epoch", ".3f"), ("set-up", ".1f")]:
            row += [f"{old[key]:{form}}", f"{new[key]:{form}}", f"{old[key] / new[key]:.1f}"]
        changed = [key for key, value in old["settings"].items() if new["settings"].get(key, value) != value]
        rows.append([*row, f"{old['MB']:.0f}", f"{new['MB']:.0f}", ", ".join(changed)])
        print(*rows[-1], file=sys.stderr)
    timed = [f"{what}{each}" for what in ("epoch", "set-up") for each in (" before, s", " now, s", " ratio")]
    headers = ["cell", *timed, "MB before", "MB now", "settings that differ"]
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
