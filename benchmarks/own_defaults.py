"""The defaults on users' tables: `auto` and two graph models, beside the floors.

    python benchmarks/own_defaults.py movie_metadata.csv [SET ...]

It needs HGB_MIRROR for ml-100k, and imports into a temporary folder. Seconds are those of `hgb.run` on the
clock, and `auto`'s include the floors.
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from own_sets import movie_lens, movies, synthetic
from tabulate import tabulate

import hgb

MODELS = ("auto", "sage", "simple_hgn")
SETS = {
    "movies": lambda: movies(Path(sys.argv[1]).resolve()),
    "ml-links": movie_lens,
    "ml-links-by-time": lambda: movie_lens() | {"split": {"by": "time", "column": "timestamp:float"}},
    "ml-items": partial(movie_lens, task="recommendation"),
    **{kind: partial(synthetic, kind) for kind in ("noise", "graph", "rare")},
}

with tempfile.TemporaryDirectory() as os.environ["HGB_HOME"]:
    for name in sys.argv[2:] or SETS:
        hgb.import_dataset(SETS[name](), name)
        rows = {}
        for model in MODELS:
            started, result = time.perf_counter(), hgb.run(model, name)
            (run,) = result["runs"]
            rows[model] = (
                run["test"],
                time.perf_counter() - started,
                run.get("portfolio", {}).get("chosen", []),
            )
        rows |= {floor: (scores, None, []) for floor, scores in result["floors"].items()}
        table = [
            {
                name: model,
                **{key: 100 * x for key, x in scores.items()},
                "s": seconds,
                "chose": " ".join(chose),
            }
            for model, (scores, seconds, chose) in rows.items()
        ]
        print(tabulate(table, "keys", floatfmt=".1f"), end="\n\n", flush=True)
