"""RecBole's atomic files: ratings, a knowledge graph, and the links from items to its entities."""

from collections import defaultdict

import numpy as np

from hgb.datasets.content import Content
from hgb.datasets.edge_sets import recommendation_set, split_by_user
from hgb.datasets.files import DatasetFiles
from hgb.datasets.formats.one_type import reading
from hgb.datasets.registry import DatasetSpec


def read(files: DatasetFiles, spec: DatasetSpec) -> Content:
    """Any rating is an interaction. Users and items are numbered by id, and then other entities by name."""
    ratings, knowledge, item_map = spec.files
    with reading(files, ratings) as stream:
        rated = np.loadtxt(stream, np.int64, delimiter="\t", skiprows=1, usecols=(0, 1), ndmin=2).T
    items = np.unique(rated[1])
    pairs = np.stack([np.unique(ids, return_inverse=True)[1] for ids in rated])
    number = {item: at for at, item in enumerate(items.tolist())}
    with reading(files, item_map) as stream:
        ids = {entity: number[int(item)] for item, entity in map(bytes.split, stream.readlines()[1:])}
    with reading(files, knowledge) as stream:
        triples = [
            (head, name.decode(), tail) for head, name, tail in map(bytes.split, stream.readlines()[1:])
        ]
    others = sorted({end for head, _, tail in triples for end in (head, tail)} - ids.keys())
    ids |= {entity: at for at, entity in enumerate(others, len(items))}
    edges = defaultdict(list)
    for head, name, tail in triples:
        edges[name].append((ids[head], ids[tail]))
    return recommendation_set(
        *split_by_user(pairs), {name: np.array(edges[name]).T for name in sorted(edges)}
    )
