"""Write a random graph with Freebase's node, edge and label counts, in HGB format.

    python benchmarks/freebase_shaped.py /tmp/freebase-shaped

It serves to measure time and memory. Its labels are random, so scores on it mean nothing.
"""

from pathlib import Path

import click
import numpy as np

from hgb.core.graph import Array
from hgb.datasets.registry import registry

LABEL_COUNTS = {"label.dat": 2386, "label.dat.test": 5568}
DEGREE_EXPONENT = 0.8  # a node's share of the edges falls as its rank to this power


def popularity(random: np.random.RandomState, nodes: int) -> Array:
    weights = (1.0 + random.permutation(nodes)) ** -DEGREE_EXPONENT
    return weights / weights.sum()


def distinct_edges(random: np.random.RandomState, heads: Array, tails: Array, count: int) -> Array:
    """[count, 2] different pairs, drawn by each end's popularity. Repeats would merge and shrink the work."""
    pairs = np.empty(0, dtype=np.int64)
    while len(pairs) < count:
        drawn = [random.choice(len(side), size=count, p=side) for side in (heads, tails)]
        pairs = np.union1d(pairs, drawn[0] * len(tails) + drawn[1])
    return np.column_stack(np.divmod(random.permutation(pairs)[:count], len(tails)))


@click.command(help=__doc__)
@click.argument("out_dir", type=click.Path(file_okay=False, path_type=Path))
def main(out_dir: Path) -> None:
    spec = registry()["Freebase"]
    random = np.random.RandomState(0)
    if out_dir.exists() and any(out_dir.iterdir()):
        raise click.ClickException(f"{out_dir} is not empty. Give a new folder.")
    out_dir.mkdir(parents=True, exist_ok=True)

    counts = list(spec.node_types.values())
    offsets = dict(zip(spec.node_types, np.cumsum([0, *counts[:-1]]), strict=True))
    types = np.repeat(np.arange(len(counts)), counts)
    rows = (f"{node}\t\t{types[node]}\n" for node in random.permutation(len(types)))
    (out_dir / "node.dat").write_text("".join(rows))

    shares = {name: popularity(random, count) for name, count in spec.node_types.items()}
    with (out_dir / "link.dat").open("w") as file:
        for relation_id, (relation, count) in enumerate(spec.relations.items()):
            head, _, tail = relation.split("-")
            edges = distinct_edges(random, shares[head], shares[tail], count)
            edges += [offsets[head], offsets[tail]]
            file.writelines(f"{u}\t{v}\t{relation_id}\t1.0\n" for u, v in edges.tolist())

    unlabelled = random.permutation(counts[0])
    for name, count in LABEL_COUNTS.items():
        nodes, unlabelled = np.split(unlabelled, [count])
        rows = (f"{node}\t\t0\t{random.randint(len(spec.classes))}\n" for node in nodes)
        (out_dir / name).write_text("".join(rows))


if __name__ == "__main__":
    main()
