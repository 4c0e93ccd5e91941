import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hgb.core.errors import HGBError
from hgb.core.graph import Graph
from hgb.core.problem import Examples
from hgb.tasks.node_classification import NodeClassification

TASK = NodeClassification("user", ("a", "b", "c"), multi_label=False)
GRAPH = Graph({"user": 1000}, {}, {"user": None})

node_ids = st.lists(st.integers(0, 999), min_size=5, max_size=80, unique=True).map(np.array)
seeds = st.integers(0, 2**32 - 1)


def split(ids, seed):
    return TASK.split(GRAPH, Examples(ids, ids % 3), seed)


@given(node_ids, seeds)
def test_a_fifth_validates_and_the_rest_trains_with_its_own_labels(ids, seed):
    _, train, valid = split(ids, seed)
    assert len(valid) == len(ids) // 5
    assert sorted([*train.queries, *valid.queries]) == sorted(ids)
    for part in (train, valid):
        assert (part.targets == part.queries % 3).all()


@given(node_ids, seeds)
def test_neither_row_order_nor_labels_affect_the_split(ids, seed):
    other = TASK.split(GRAPH, Examples(ids[::-1], np.zeros_like(ids)), seed)
    assert set(split(ids, seed).valid.queries) == set(other.valid.queries)


def test_each_seed_has_its_own_split():
    assert len({tuple(split(np.arange(100), seed).valid.queries) for seed in range(5)}) == 5


def test_a_seed_keeps_its_split_across_releases():
    assert split(np.arange(10), 0).valid.queries.tolist() == [2, 8]


def test_too_few_labels_are_refused():
    with pytest.raises(HGBError, match="at least 5"):
        split(np.arange(4), 0)
