"""A group as CSV and as LaTeX, with a line for each row, so that a page can leave rows out."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hgb.core.escaping import csv_cell, latex, printable
from hgb.core.latex_parts import MOST_ROWS, NEEDS, SHRINK_IF_WIDE, deviation
from hgb.core.metric import Metric
from hgb.evaluation.significance import p_text
from hgb.leaderboard.groups import Group, Placed
from hgb.leaderboard.marks import LEVEL_MEANS, P_MEANS
from hgb.leaderboard.protocol import UNKNOWN
from hgb.leaderboard.tables import Table
from hgb.metrics import units


class Piece(NamedTuple):
    """Part of a head. With `rows`, it stands only above one of those lines, and `otherwise` in its place."""

    text: str
    rows: list[int] | None = None
    otherwise: str = ""

    def above(self, lines: Sequence[int]) -> str:
        return self.text if self.rows is None or any(at in self.rows for at in lines) else self.otherwise


class Export(NamedTuple):
    head: list[Piece]
    lines: list[str]
    foot: str = ""
    most: int = 0  # lines between a head and a foot; 0 for any number

    @property
    def text(self) -> str:
        """With all rows. site.js puts the picked ones together in the same way."""
        size, numbers, parts = self.most or len(self.lines), range(len(self.lines)), []
        for at in numbers[::size]:
            head = "".join(each.above(numbers[at : at + size]) for each in self.head)
            parts.append([head, *self.lines[at : at + size], self.foot])
        return "".join(f"{line}\n" for part in parts for line in part if line)


def as_csv(table: Table, group: Group) -> Export:
    """Scores are plain numbers, never in percent, as in a comparison's table.csv."""
    rows = [list(_fields(table, group, each)) for each in group.rows]
    lines = [",".join(_csv(value) for _, value in row) for row in rows]
    return Export([Piece(",".join(_csv(name) for name, _ in rows[0]))], lines)


def as_latex(table: Table, group: Group) -> Export:
    rows = [list(_cells(table, group, each)) for each in group.rows]
    columns = "".join("l" if heading in ("Model", "Team") else "r" for heading, _ in rows[0])
    start = [NEEDS, r"\begin{table*}[tp]", r"\centering\small"]
    splits = f", {table.splits_text}" if table.splits else ""
    start.append(
        r"\caption{" + latex(f"{table.dataset} ({table.origin} data{splits}), {group.title.lower()}.")
    )
    caption = [
        Piece(latex(f" {text}"), among, otherwise and latex(f" {otherwise}"))
        for text, among, otherwise in _caption(group)
    ]
    end = [
        "}",
        r"\medskip" + SHRINK_IF_WIDE,
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        " & ".join(heading for heading, _ in rows[0]) + r" \\",
        r"\midrule",
    ]
    lines = [" & ".join(cell for _, cell in row) + r" \\" for row in rows]
    head = [Piece("\n".join(start)), *caption, Piece("\n".join(end))]
    return Export(head, lines, "\\bottomrule\n\\end{tabular}}\n\\end{table*}", MOST_ROWS)


def _csv(value: object) -> str:
    return "" if value is None else csv_cell(printable(str(value)))


def _fields(table: Table, group: Group, placed: Placed) -> Iterator[tuple[str, object]]:
    row, verdict = placed.row, placed.verdict
    yield from {"dataset": table.dataset, "rank": placed.rank, "model": placed.title}.items()
    yield from {"entry": row.about["name"], "submitter": row.submitter, "id": row.about.get("id")}.items()
    for prefix, scores in (("", row.test), ("valid_", row.valid)):
        for name in (metric.name for metric in group.metrics):
            mean, std, _ = scores.get(name, (None, None, ""))
            yield from {f"{prefix}{name}": mean, f"{prefix}{name}_std": std}.items()
    yield "ranked_by", group.metric.name
    yield from zip(("ci_low", "ci_high"), placed.interval or (None, None), strict=True)
    yield "best", verdict.best if group.is_ranked else None
    yield from {"level": verdict.level_if_judged, "p_value": verdict.p_value}.items()
    yield "difference", placed.gain and placed.gain.value
    ends = (placed.gain and placed.gain.interval) or (None, None)
    yield from zip(("difference_low", "difference_high"), ends, strict=True)
    yield from {"inputs": row.protocol.inputs, "inputs_by": row.protocol.inputs_by}.items()
    yield from {"uses_labels": row.protocol.uses_labels, "trials": row.trials, "seeds": row.seeds}.items()
    yield from {**row.costs, "search_seconds": row.search_seconds, "settings": row.hand_set}.items()
    yield from {"floor": row.floor, "status": row.about["status"], "on_gpu": row.on_gpu}.items()


def _cells(table: Table, group: Group, placed: Placed) -> Iterator[tuple[str, str]]:
    """Each with its heading."""
    row, p = placed.row, placed.verdict.p_value
    if group.is_ranked:
        yield "Rank", str(placed.rank)
    yield "Model", latex(placed.numbered + " (floor)" * row.floor)
    if table.standings and group is table.groups[0]:
        yield "Team", latex(row.submitter or "")
    for metric in group.metrics:
        yield latex(metric.title) + r" $\downarrow$" * (metric.sign < 0), _score(placed, metric, group)
        if metric == group.metric and any(each.verdict.p_value is not None for each in group.rows):
            yield "$p$", "" if p is None else latex(p_text(p))
    if any(each.gain for each in group.rows):
        yield r"$\Delta$", latex(group.metric.signed(placed.gain.value)) if placed.gain else "--"
    yield "Labels", row.protocol.labels_text
    yield "Trials", UNKNOWN if row.trials is None else str(row.trials)
    yield "Seeds", str(row.seeds)


def _score(placed: Placed, metric: Metric, group: Group) -> str:
    if (score := placed.row.test.get(metric.name)) is None:
        return "--"
    text, mark = latex(metric.format(score.mean)), placed.mark if metric == group.metric else ""
    text = rf"\textbf{{{text}}}" if mark == "best" else text
    if score.std is not None or any(row.seeds > 1 for row in group.members):
        text += deviation(metric.format(score.std or 0, score.mean), score.std is not None)
    return text + r"\rlap{$^\dagger$}" * (mark == "level")


def _caption(group: Group) -> Iterator[Piece]:
    """It explains only the marks of the rows that are taken."""

    def having(wanted: Callable[[Placed], object]) -> list[int]:
        return [at for at, each in enumerate(group.rows) if wanted(each)]

    metric, first = group.metric, group.rows[0]
    yield Piece(f"Test scores in {units(group.metrics)}, mean ± deviation over seeds.")
    if "contest" in first.row.about:  # whose scores may be on a part of the test items
        yield Piece(first.row.about["contest"]["scoring"])
    if group.is_ranked:
        yield Piece(f"Ranks and marks are by {metric.title}, among all {len(group.rows)} rows of that group.")
        mean = metric.format(first.row.test[metric.name].mean)
        absent = f"The best row, with {mean}, is not listed here."
        yield Piece("The best mean is bold.", having(lambda each: each.verdict.best), absent)
        yield Piece(f"The lead of {first.label} {group.lead}")
        yield Piece(f"† {LEVEL_MEANS}", having(lambda each: each.verdict.level or each.why_not_level))
        if having(lambda each: each.verdict.p_value is not None):
            yield Piece(P_MEANS)
        untested = having(lambda each: each.verdict.p_value is None and not each.verdict.best)
        yield Piece("Rows that are not bold and have no p are untested.", untested)
    if having(lambda each: each.gain):
        yield Piece(f"Δ is the {metric.title} less the plain model's.")
    yield Piece("Labels says whether training labels are an input, and Trials is the tuning budget.")
    if group.is_mixed:
        yield Piece("The group's protocols differ.")
