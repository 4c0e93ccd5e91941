"""Write the tables and description of a random graph with the shape of ogbn-mag or DBLP.

    python benchmarks/generated_graph.py --like mag --scale 0.1 --out tables
    hgb datasets import tables/graph.yaml --name mag-like

It serves to measure time and memory. Every node has a hidden class, which most of its edges stay within and
which its features show faintly, so a graph model can learn the labels and beats one without the graph.
"""

from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pyarrow as pa
import yaml
from pyarrow import csv, parquet

from hgb.core.graph import Array

WITHIN_CLASS = 0.7  # the share of edges
SIGNAL = 2.0  # the length of a class's mean feature vector; the noise is 1 in each feature
HEAD_SKEW, TAIL_SKEW = 1.5, 3.0  # a node's rank is a uniform number to this power


class Shape(NamedTuple):
    nodes: dict[str, int]  # the first type has the labels
    edges: dict[tuple[str, str, str], int]
    features: dict[str, int]
    classes: int
    shares: tuple[float, float, float]  # train, valid, test


SHAPES = {
    "mag": Shape(
        {"paper": 736_389, "author": 1_134_649, "institution": 8_740, "field": 59_965},
        {
            ("author", "affiliated_with", "institution"): 1_043_998,
            ("author", "writes", "paper"): 7_145_660,
            ("paper", "cites", "paper"): 5_416_271,
            ("paper", "has_topic", "field"): 7_505_078,
        },
        {"paper": 128},
        349,
        (0.855, 0.088, 0.057),
    ),
    # DBLP's own features are sparse, and up to 4,231 wide.
    "dblp": Shape(
        {"author": 4_057, "paper": 14_328, "term": 7_723, "venue": 20},
        {
            ("paper", "written_by", "author"): 19_645,
            ("paper", "has_term", "term"): 85_810,
            ("paper", "published_in", "venue"): 14_328,
        },
        {"author": 128, "paper": 128, "term": 50},
        4,
        (0.24, 0.06, 0.7),
    ),
}


def draw_edges(random: np.random.Generator, heads: Array, tails: Array, count: int) -> Array:
    """[2, count] distinct pairs, given each end's classes. Repeats would merge and shrink the graph."""
    count = min(count, len(heads) * len(tails) // 4 + 1)
    by_class, sizes = np.argsort(tails, kind="stable"), np.bincount(tails, minlength=heads.max() + 1)
    firsts, popular = np.cumsum(sizes) - sizes, random.permutation(len(heads))
    keys = np.empty(0, np.int64)
    while (missing := count - len(keys)) > 0:
        size = missing + missing // 4 + 100
        head = popular[(random.random(size) ** HEAD_SKEW * len(heads)).astype(np.int64)]
        stays = (random.random(size) < WITHIN_CLASS) & (sizes[heads[head]] > 0)
        group = np.where(stays, heads[head], random.choice(tails, size))
        tail = by_class[firsts[group] + (random.random(size) ** TAIL_SKEW * sizes[group]).astype(np.int64)]
        keys = np.sort(np.concatenate([keys, head * len(tails) + tail]))
        keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.stack(np.divmod(random.permutation(keys)[:count], len(tails)))


def draw_features(random: np.random.Generator, classes: Array, width: int) -> dict[str, Array]:
    means = random.normal(scale=SIGNAL / width**0.5, size=(width, classes.max() + 1))
    return {f"f{i}": (means[i, classes] + random.normal(size=len(classes))).round(5) for i in range(width)}


def write_table(columns: dict[str, Any], stem: Path, kinds: list[str]) -> None:
    table = pa.table(columns)
    if "parquet" in kinds:
        parquet.write_table(table, stem.with_suffix(".parquet"))
    if "csv" in kinds:
        csv.write_csv(table, stem.with_suffix(".csv"), csv.WriteOptions(quoting_style="none"))


def describe(shape: Shape, kind: str) -> dict[str, Any]:
    return {
        "nodes": {
            name: {"table": f"{name}.{kind}", "id": "id"}
            | ({"numeric": "f*"} if name in shape.features else {})
            for name in shape.nodes
        },
        "edges": {
            name: {
                "table": f"{name}.{kind}",
                "head": {"column": "head", "type": head},
                "tail": {"column": "tail", "type": tail},
            }
            for head, name, tail in shape.edges
        },
        "target": {
            "node": next(iter(shape.nodes)),
            "column": "label",
            "classes": [f"c{i}" for i in range(shape.classes)],
        },
        "split": {"by": "column", "column": "part"},
    }


def write_tables(shape: Shape, out: Path, kinds: list[str], scale: float = 1.0, seed: int = 0) -> None:
    random = np.random.default_rng(seed)
    out.mkdir(parents=True, exist_ok=True)
    weights = 1 / np.sqrt(1 + np.arange(shape.classes))
    classes, ids = {}, {}
    for name, count in shape.nodes.items():
        count = max(round(count * scale), 2)
        classes[name] = random.choice(shape.classes, count, p=weights / weights.sum())
        ids[name] = pa.array([f"{name[0]}{i}" for i in range(count)])
        columns = {"id": ids[name]}
        if name == next(iter(shape.nodes)):
            columns["label"] = pa.array([f"c{i}" for i in range(shape.classes)]).take(classes[name])
            columns["part"] = pa.array(["train", "valid", "test"]).take(
                random.choice(3, count, p=shape.shares)
            )
        if name in shape.features:
            columns |= draw_features(random, classes[name], shape.features[name])
        write_table(columns, out / name, kinds)
    for (head, name, tail), count in shape.edges.items():
        edges = draw_edges(random, classes[head], classes[tail], max(round(count * scale), 1))
        write_table({"head": ids[head].take(edges[0]), "tail": ids[tail].take(edges[1])}, out / name, kinds)


@click.command()
@click.option("--like", type=click.Choice(list(SHAPES)), required=True)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Times its size.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--format", "kind", type=click.Choice(["csv", "parquet", "both"]), default="both")
@click.option("--seed", default=0)
def main(like: str, scale: float, out: Path, kind: str, seed: int) -> None:
    """graph.yaml describes the tables. With both formats, it has the CSV and parquet.yaml the others."""
    shape, kinds = SHAPES[like], ["csv", "parquet"] if kind == "both" else [kind]
    write_tables(shape, out, kinds, scale, seed)
    for each, file in zip(kinds, ["graph.yaml", "parquet.yaml"], strict=False):
        (out / file).write_text(
            yaml.safe_dump(describe(shape, each), sort_keys=False, default_flow_style=None)
        )
        click.echo(out / file)


if __name__ == "__main__":
    main()
