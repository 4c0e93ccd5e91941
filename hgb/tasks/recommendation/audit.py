"""Checks on a recommendation set."""

import numpy as np
from scipy import sparse

from hgb.metrics.top_k import CUTOFF
from hgb.tasks.findings import Finding


def check_items(train: sparse.csr_array, test: sparse.csr_array) -> list[Finding]:
    """Both parts are boolean [users, items]."""
    wanted, barred = test.sum(axis=1), test.multiply(train).sum(axis=1)
    best = float(np.mean(np.minimum(wanted - barred, CUTOFF)[wanted > 0] / wanted[wanted > 0]))
    both, pairs, users = int(barred.sum()), int(wanted.sum()), int((wanted > 0).sum())
    cold_users = int((wanted[train.sum(axis=1) == 0] > 0).sum())
    cold_pairs = int(test.sum(axis=0)[train.sum(axis=0) == 0].sum())
    effect = " Training items are never ranked, so each counts as a miss." * bool(both)
    return [
        Finding(
            "split_overlap",
            "warning" if both else "ok",
            f"{both:,} of the {pairs:,} test pairs are also in train.{effect} "
            f"The best possible recall@{CUTOFF} is {best:.1%}.",
            {"in_both": both, "test_pairs": pairs, "best_recall": best},
        ),
        Finding(
            "cold_users",
            "note" if cold_users else "ok",
            f"{cold_users:,} of the {users:,} test users have no training item."
            + " They are scored too." * bool(cold_users),
            {"cold": cold_users, "test_users": users},
        ),
        Finding(
            "cold_items",
            "note" if cold_pairs else "ok",
            f"{cold_pairs:,} of the {pairs:,} test pairs have an item that no user has in train."
            + " Only features and other relations can tell of those." * bool(cold_pairs),
            {"cold": cold_pairs, "test_pairs": pairs},
        ),
    ]
