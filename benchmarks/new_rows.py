"""Films that are added after training, beside the same films left unlabelled in the training graph.

    python benchmarks/new_rows.py movie_metadata.csv sage linear --seeds 3

A fifth of the films of examples/movies/graph.yaml are held out of the tables. One model trains without them
and then gets them as newer tables. Another trains with them in its graph. Both have the same training and
validation labels. The imports and runs go into a temporary folder, unless --out names one.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn.metrics import f1_score
from tabulate import tabulate

import hgb

EXAMPLE = yaml.safe_load((Path(__file__).parents[1] / "examples/movies/graph.yaml").read_text())
ID, LABEL, CLASSES = (
    EXAMPLE["nodes"]["movie"]["id"],
    EXAMPLE["target"]["column"],
    EXAMPLE["target"]["classes"],
)
PARTS = {
    "train": 0.68,
    "valid": 0.1,
    "test": 0.02,
    "": 0.2,
}  # an import needs test nodes; the blank are held out


def description(films):
    nodes = EXAMPLE["nodes"] | {"movie": EXAMPLE["nodes"]["movie"] | {"table": films}}
    return EXAMPLE | {"nodes": nodes, "split": {"by": "column", "column": "part"}}


def class_matrix(cells):
    return np.array([[name in cell.split("|") for name in CLASSES] for cell in cells])


def scores(answers, held):
    predicted = class_matrix(answers.set_index("id")["class"][held[ID]])
    return [100 * f1_score(class_matrix(held[LABEL]), predicted, average=each) for each in ("macro", "micro")]


def measure(table, models, seeds, out):
    os.environ["HGB_HOME"] = str(out / "home")
    films = pd.read_csv(table).drop_duplicates(ID)
    films["part"] = np.random.RandomState(0).choice(list(PARTS), len(films), p=list(PARTS.values()))
    is_held = films["part"] == ""
    whole = description(films.assign(**{LABEL: films[LABEL].mask(is_held, "")}))
    hgb.import_dataset(description(films[~is_held]), "without", overwrite=True)
    hgb.import_dataset(whole, "within", overwrite=True)
    for model in models:
        for name, newer in (("within", None), ("without", whole)):
            hgb.run(model, name, seeds=seeds, out=(run := out / model / name))
            found = [
                scores(hgb.predict(run, dataset=newer, seed=seed), films[is_held]) for seed in range(seeds)
            ]
            cells = (
                f"{each.mean():.2f} ({', '.join(f'{x:.2f}' for x in each)})" for each in np.transpose(found)
            )
            yield model, "added afterwards" if newer else "in the training graph", *cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path, help="movie_metadata.csv")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = list(measure(given.table, given.models, given.seeds, given.out or Path(scratch)))
    print(tabulate(rows, ["model", "the films are", "Macro-F1 (seeds)", "Micro-F1 (seeds)"], "github"))
