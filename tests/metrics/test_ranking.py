from itertools import permutations
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from hgb.metrics.ranking import best_positive_mrr, hits, reciprocal_ranks, roc_auc

TIED = st.sampled_from([-1.0, 0.0, 2.0])


def pairs(scores, most):
    """Rows of (head, linked, score), with both answers among them."""
    rows = st.lists(st.tuples(st.integers(0, 2), st.booleans(), scores), min_size=2, max_size=most)
    return rows.filter(lambda rows: len({linked for _, linked, _ in rows}) == 2)


def columns(rows):
    return [np.array(column) for column in zip(*rows, strict=True)]


@given(pairs(TIED | st.floats(-1e9, 1e9), 40))
def test_auc_equals_scikit_learns(rows):
    _, linked, scores = columns(rows)
    assert roc_auc(linked, scores) == pytest.approx(roc_auc_score(linked, scores))


@given(pairs(TIED, 7))
def test_mrr_is_the_mean_over_all_orders_of_ties(rows):
    def reciprocal_rank(order):
        return 1 / (1 + [linked for _, linked, _ in sorted(order, key=lambda row: -row[2])].index(True))

    groups = [[row for row in rows if row[0] == head] for head in {row[0] for row in rows if row[1]}]
    expected = fmean(fmean(map(reciprocal_rank, permutations(group))) for group in groups)
    assert best_positive_mrr(*columns(rows)) == pytest.approx(expected)


@given(pairs(TIED, 40), st.randoms(use_true_random=False))
def test_row_order_changes_no_score(rows, random):
    first, second = columns(rows), columns(random.sample(rows, len(rows)))
    assert best_positive_mrr(*first) == best_positive_mrr(*second)
    assert roc_auc(*first[1:]) == roc_auc(*second[1:])


def test_mrr_of_one_positive_among_very_many_ties():
    linked = np.arange(100_000) == 0
    expected = np.mean(1 / np.arange(1, 100_001))
    assert best_positive_mrr(np.zeros(100_000), linked, np.zeros(100_000)) == pytest.approx(expected)


@given(st.integers(0, 30), st.integers(1, 30))
def test_a_tied_item_takes_each_of_its_places_equally_often(above, tied):
    ranks = np.arange(tied) + above + 1
    assert reciprocal_ranks(np.array([above]), np.array([tied])) == pytest.approx(np.mean(1 / ranks))
    assert hits(np.array([above]), np.array([tied]), 10) == pytest.approx(np.mean(ranks <= 10))
