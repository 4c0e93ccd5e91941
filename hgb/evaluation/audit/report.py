"""A dataset's facts and findings, as plain data."""

import os
from dataclasses import dataclass, field
from typing import Any

from hgb.core.names import require_name
from hgb.core.problem import independent_relations
from hgb.datasets.load import open_for_audit
from hgb.datasets.registry import DatasetSpec, registry
from hgb.evaluation.audit.times import check_task, check_times
from hgb.tasks.edges import edge_counts
from hgb.tasks.findings import Finding

Row = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Report:
    dataset: str
    task: str
    origin: str
    audited: bool
    fingerprint: str | None
    official_name: str | None = None
    description: str | None = None
    sources: list[str] = field(default_factory=list)
    terms: str | None = None
    cite: str | None = None
    notes: list[str] = field(default_factory=list)
    node_types: list[Row]
    relations: list[Row]
    totals: list[Row] = field(default_factory=list)  # in place of those two, where only totals are known
    added_self_loops: int | None = None
    splits: list[Row] = field(default_factory=list)
    split: int | None = None  # the one that was audited, if there are several
    fixed_validation: bool = False
    findings: list[Finding] = field(default_factory=list)


def audit_dataset(name_or_path: str | os.PathLike[str]) -> Report:
    """Run every check, even on a release that `load_dataset` refuses."""
    dataset = open_for_audit(name_or_path)
    task, graph = dataset.task, dataset.graph
    test = dataset.entry_with_answers().sealed_answers(dataset.fingerprint)
    relations, self_loops = edge_counts(graph, independent_relations(dataset.task))
    widths = {name: 0 if rows is None else rows.shape[1] for name, rows in graph.features.items()}
    return Report(
        dataset=dataset.name,
        task=task.name,
        origin=dataset.origin,
        audited=True,
        fingerprint=dataset.fingerprint,
        **(_credits(registry()[dataset.official_name]) if dataset.official_name else {}),
        node_types=[{"type": t, "nodes": n, "features": widths[t]} for t, n in graph.num_nodes.items()],
        relations=relations,
        added_self_loops=self_loops,
        splits=task.split_sizes(dataset.labelled, test),
        split=dataset.split,
        fixed_validation=dataset.validates is not None,
        findings=[
            _accepted(dataset.defect),
            *check_times(dataset, test),
            *check_task(dataset, test),
        ],
    )


def describe_registered(name: str) -> Report:
    """What the registry says of a set. No file is read, so nothing is checked."""
    spec = registry()[require_name("registered dataset", name.partition(":")[0], registry())]
    return Report(
        dataset=spec.name,
        task=spec.task,
        origin=spec.origin,
        audited=False,
        fingerprint=spec.fingerprint,
        **_credits(spec),
        node_types=[{"type": name, "nodes": count} for name, count in spec.node_types.items()],
        relations=[{"relation": name, "stored": count} for name, count in spec.relations.items()],
        totals=[dict(spec.totals)] if spec.totals else [],
    )


def _credits(spec: DatasetSpec) -> Row:
    return {
        "official_name": spec.name,
        "description": spec.description,
        "sources": list(dict.fromkeys([*(spec.archives or spec.file_bases), *spec.bases_by_suffix.values()])),
        "terms": spec.terms,
        "cite": spec.cite,
        "notes": list(spec.notes),
    }


def _accepted(defect: str | None) -> Finding:
    """A known bad release can pass every general check, as one that lacks half of its test nodes does."""
    if defect is not None:
        return Finding("release", "warning", f"hgb refuses to train or score on these files: {defect}")
    summary = "These files are not a known defective release, nor named after another set."
    return Finding("release", "ok", summary)
