"""The checks for node regression. Those on labels are classification's, on quantiles of the target."""

from dataclasses import replace

import numpy as np
from scipy import sparse, stats

from hgb.core.chunks import chunks
from hgb.core.graph import Array, Graph
from hgb.core.problem import Examples
from hgb.tasks.findings import SIGNIFICANCE, Finding, Verdict
from hgb.tasks.node_classification import NodeClassification
from hgb.tasks.node_classification.audit import check_nodes

BANDS = 4
COPY = 0.999  # the rank correlation from which a feature is taken for the target in another unit
FEWEST_NODES = 10  # below which a feature may follow the target that closely by chance
MOST_NODES = 2000
ON_BANDS = ("duplicate_features", "id_leak", "shuffled_labels")


def check_values(target: str, graph: Graph, train: Examples, test: Examples) -> list[Finding]:
    if graph.timeline:  # its examples have no edges or features, and their ids are in order of time
        return [_target_shift(train.targets, test.targets)]
    cuts = np.unique(np.quantile(train.targets, np.arange(1, BANDS) / BANDS))
    # Each cut ends a band, unless it is the greatest value, which would leave the last band empty.
    cuts = np.where(cuts < train.targets.max(), cuts, np.nextafter(cuts, -np.inf))
    banded = NodeClassification(target, tuple(map(str, range(len(cuts) + 1))), multi_label=False)
    parts = (Examples(part.queries, np.searchsorted(cuts, part.targets)) for part in (train, test))
    findings = [
        replace(each, summary=f"With the target's quartiles as labels: {each.summary}")
        if each.check in ON_BANDS and each.verdict != "not applicable"
        else each
        for each in check_nodes(banded, graph, *parts)
        if each.check not in ("class_balance", "reverse_edges", "shared_neighbour")
    ]
    return [*findings, _target_in_features(target, graph, train), _target_shift(train.targets, test.targets)]


def _target_in_features(target: str, graph: Graph, train: Examples) -> Finding:
    if (features := graph.features[target]) is None:
        return Finding("target_in_features", "not applicable", f"The {target} nodes have no features.")
    sample = train.take(np.arange(0, len(train), len(train) // MOST_NODES + 1))
    rows, width = sparse.csc_array(features[sample.queries]), features.shape[1]
    values = _unit_ranks(sample.targets[:, None])[:, 0]
    parts = chunks(np.full(width, len(sample)))
    strengths = np.abs(np.concatenate([values @ _unit_ranks(rows[:, part].toarray()) for part in parts]))
    column = int(strengths.argmax())
    is_copy = strengths[column] >= COPY and len(sample) >= FEWEST_NODES
    return Finding(
        "target_in_features",
        "warning" if is_copy else "ok",
        f"The feature that follows the target most closely, column {column}, has a rank correlation of "
        f"{strengths[column]:.3f} with it"
        + (", as if it were the target in another unit." if is_copy else "."),
        {"column": column, "rank_correlation": float(strengths[column])},
    )


def _unit_ranks(columns: Array) -> Array:
    """Centred and of length 1, so that the product of two columns is Spearman's correlation."""
    centred = stats.rankdata(columns, axis=0) - (len(columns) + 1) / 2
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)


def _target_shift(train: Array, test: Array) -> Finding:
    result = stats.ks_2samp(train, test, method="asymp")
    p_value = float(np.nan_to_num(result.pvalue, nan=1.0))
    verdict: Verdict = "note" if p_value < SIGNIFICANCE else "ok"
    remark = "more than a random split explains" if verdict == "note" else "no more than in a random split"
    return Finding(
        "target_shift",
        verdict,
        f"The target's distributions in train and test differ by {remark} "
        f"(Kolmogorov-Smirnov distance {result.statistic:.2f}).",
        {"distance": float(result.statistic), "p_value": p_value},
    )
