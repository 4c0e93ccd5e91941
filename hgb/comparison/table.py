"""The comparison as one document, which every format shows."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, pstdev
from typing import Any, NamedTuple

import numpy as np

from hgb.comparison.description import Layout
from hgb.comparison.outcomes import FINISHED, LEFT_OUT, OTHER_TASK, Outcome
from hgb.core.metric import Metric
from hgb.core.names import require_name
from hgb.core.result import ORTHO, TABLE_VERSION, costs
from hgb.core.version import VERSION
from hgb.datasets import Dataset
from hgb.evaluation.significance import LEVEL, Sample, against_the_best, difference, holm, mean_of, mean_ranks
from hgb.leaderboard.titles import TITLES, variant_title
from hgb.metrics import metrics_of, ranking_order
from hgb.runner.cell import dataset_label

Table = dict[str, Any]  # the content of table.json
Section = dict[str, Any]  # one of its `datasets`
TableRow = dict[str, Any]  # one of a section's `rows`


class Block(NamedTuple):
    """The rows that are tested against each other."""

    data: Dataset
    rows: Sequence[Outcome]
    suffix: str = ""  # where the dataset's name does not tell it from another block

    @property
    def label(self) -> str:
        return dataset_label(self.data) + self.suffix


def make_table(layout: Layout, blocks: Sequence[Block], order: Sequence[Outcome] = (), **about: Any) -> Table:
    """A paper's table has its rows in `order`, and then the others. `about` tells how they were made."""
    layout = checked_layout(layout, blocks)
    rows = [*order, *(row for block in blocks for row in block.rows)]
    places = {key: at for at, key in enumerate(dict.fromkeys((row.name, row.stored) for row in rows))}
    sections = [_section(block, layout, places) for block in blocks]
    return {
        "format_version": TABLE_VERSION,
        "hgb": VERSION,
        **about,
        "level": LEVEL,
        **layout.model_dump(include=set(Layout.model_fields)),
        "datasets": sections,
        "ranks": _ranks(sections),
    }


def checked_layout(layout: Layout, blocks: Sequence[Block]) -> Layout:
    """With its names spelt as the table has them. The rows need no runs yet."""
    names = dict.fromkeys(row.name for block in blocks for row in block.rows)
    titled = [*names, *(row.sweep["of"] for block in blocks for row in block.rows if row.sweep)]
    titled += [name for block in blocks for name in (block.label, block.data.name)]
    known = dict.fromkeys(titled)
    titles = {require_name("name to title", name, known): title for name, title in layout.titles.items()}
    base = layout.base and require_name("base", layout.base, names)
    return layout.model_copy(update={"base": base, "titles": titles})


def finished_rows(section: Section) -> list[TableRow]:
    return [row for row in section["rows"] if row["status"] == FINISHED]


def all_rows(table: Table) -> Iterator[tuple[Section, TableRow]]:
    return ((section, row) for section in table["datasets"] for row in section["rows"])


def failures(table: Table) -> list[str]:
    failed = (each for each in all_rows(table) if each[1]["status"] not in (FINISHED, OTHER_TASK, LEFT_OUT))
    return [f"{row['model']} on {section['dataset']}" for section, row in failed]


def _section(block: Block, layout: Layout, places: Mapping[tuple[str, bool], int]) -> Section:
    data, titles = block.data, layout.titles
    finished = [row for row in block.rows if row.runs]
    scores = [run["test"] for row in finished for run in row.runs]
    first, *_ = metrics = ranking_order(map(data.task.metric, data.task.metrics), scores)
    finished.sort(key=lambda row: -first.sign * fmean(_scores(row, first.name)))
    bases = (row for row in finished if row.name == layout.base)
    base = min(bases, key=lambda row: row.stored, default=None)
    # Seeds are worth pairing where they draw the test set or the labels. Elsewhere two models' scores
    # hardly correlate over seeds, and pairing would only halve the degrees of freedom.
    paired = data.splits > 1 or data.label_rate < 1
    scored = {each.name: _scored(finished, each, base, paired) for each in metrics}

    def described(row: Outcome) -> TableRow:
        return _described(row, titles) | {"position": places[row.name, row.stored], "base": row is base}

    rows = [
        described(row)
        | {"metrics": {name: own[at] for name, own in scored.items() if at in own}, **costs(row.runs)}
        for at, row in enumerate(finished)
    ]
    own_title = titles.get(data.name, data.name) + block.label.removeprefix(data.name)
    return {
        "dataset": block.label,
        "title": titles.get(block.label, own_title),
        "name": data.title if data.splits == 1 else data.name,
        "dataset_fingerprint": data.fingerprint,
        "data": data.origin,
        "task": data.task.name,
        "splits": data.splits,
        "label_rate": data.label_rate,
        "mixed_protocols": len({row.protocol.text for row in finished if not row.floor}) > 1,
        "metrics": [name for name, own in scored.items() if own or name == first.name],
        "metric_info": [metric.to_json() for metric in metrics],
        "preferred_metric": data.task.metrics[0],
        "rows": rows + [described(row) | {"error": row.error} for row in block.rows if not row.runs],
    }


def _scored(
    rows: Sequence[Outcome], metric: Metric, base: Outcome | None, paired: bool
) -> dict[int, dict[str, Any]]:
    """By row. Stored rows may be older than a metric, and a metric may be undefined on a small part."""
    samples = {
        at: Sample.of(row.runs, metric.name, paired)
        for at, row in enumerate(rows)
        if _scores(row, metric.name)
    }
    verdicts = against_the_best([*samples.values()], metric) if samples else []
    best = next((rows[at] for at, verdict in zip(samples, verdicts, strict=True) if verdict.best), None)
    found: dict[int, dict[str, Any]] = {}
    for (at, sample), verdict in zip(samples.items(), verdicts, strict=True):
        scores, valid = _scores(rows[at], metric.name), _scores(rows[at], metric.name, "valid")
        estimate = mean_of(sample)
        found[at] = {
            "mean": fmean(scores),
            "std": pstdev(scores),
            "interval": estimate and estimate.interval(metric.bounds),
            "best": verdict.best,
            "p_value": verdict.p_value,
            "level": verdict.level_if_judged,
            "bold": verdict.best,
            "same_protocol": best and rows[at].protocol.same_as(best.protocol),
            "valid": fmean(valid) if valid else None,
            "valid_std": pstdev(valid) if valid else None,
            "scores": scores,
        }
    if (origin := next((at for at in samples if rows[at] is base), None)) is not None:
        gaps = {at: difference(sample, samples[origin]) for at, sample in samples.items() if at != origin}
        tested = {at: gap.p_value() for at, gap in gaps.items() if gap}
        corrected = dict(zip(tested, holm(list(tested.values())), strict=True))
        for at, gap in gaps.items():
            found[at]["difference"] = {
                "mean": found[at]["mean"] - found[origin]["mean"],
                "interval": gap and gap.interval(),
                "p_value": corrected.get(at),
                "same_protocol": rows[at].protocol.same_as(rows[origin].protocol),
            }
    return found


def _scores(row: Outcome, metric: str, part: str = "test") -> list[float]:
    """Empty unless every run has the score."""
    scores = [run.get(part, {}).get(metric) for run in row.runs]
    return [] if None in scores else scores


def _described(row: Outcome, titles: Mapping[str, str]) -> TableRow:
    title = _title(row.name, titles)
    if row.sweep and row.name not in titles and row.name.startswith(of := f"{row.sweep['of']} "):
        title = f"{_title(row.sweep['of'], titles)} ({row.name.removeprefix(of)})"
    return {
        "model": row.name,
        "title": title,
        "status": row.status,
        "floor": row.floor,
        "stored": row.stored,
        "on_gpu": row.on_gpu,
        "seeds": [run.get("seed") for run in row.runs],
        **row.protocol._asdict(),
        "protocol": row.protocol.text if row.runs else None,
        "failed_trials": row.failed_trials,
        "still_improving": bool(row.runs) and all(_ended_at_its_best(run) for run in row.runs),
        "settings": row.settings or {},
        "sweep": row.sweep,
        **({"links_hidden": False} if any(run.get("links_hidden") is False for run in row.runs) else {}),
    }


def _ended_at_its_best(run: Mapping[str, Any]) -> bool:
    return run.get("epochs", 0) > 0 and run.get("best_epoch") == run["epochs"]


def _title(name: str, titles: Mapping[str, str]) -> str:
    """The user's, or a built-in model's as its paper has it."""
    if name in titles:
        return titles[name]
    if name.endswith(ORTHO):
        return variant_title(_title(name.removesuffix(ORTHO), titles), ORTHO.removeprefix("+"))
    return TITLES.get(name, name)


def _ranks(sections: Sequence[Section]) -> dict[str, Any] | None:
    """Of the rows that every dataset has, by its first metric. A set counts once, with its most labels."""
    distinct: dict[str, Section] = {}
    for section in sorted(sections, key=lambda each: -each["label_rate"]):
        distinct.setdefault(section["dataset_fingerprint"], section)
    merits = []
    for section in distinct.values():
        metric, rows = metrics_of(section)[0], [row for row in finished_rows(section) if not row["floor"]]
        merits.append({row["position"]: metric.sign * row["metrics"][metric.name]["mean"] for row in rows})
    shared = sorted(set.intersection(*map(set, merits)))
    if len(merits) < 2 or len(shared) < 2:
        return None
    ranks, critical = mean_ranks(np.array([[own[at] for at in shared] for own in merits]))
    placed = {row["position"]: row for section in distinct.values() for row in section["rows"]}
    return {
        "datasets": [section["dataset"] for section in distinct.values()],
        "critical_difference": critical,
        "rows": [
            {key: placed[at][key] for key in ("model", "title", "stored", "floor", "position")}
            | {"mean_rank": rank}
            for rank, at in sorted(zip(ranks, shared, strict=True))
        ],
    }
