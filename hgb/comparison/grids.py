"""The cells of the detailed table, which text, Markdown and LaTeX share."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hgb.comparison.notes import letter_of, protocol_letters
from hgb.comparison.outcomes import FINISHED
from hgb.comparison.table import Section, Table, TableRow, finished_rows
from hgb.core.metric import Metric
from hgb.evaluation.significance import p_text
from hgb.leaderboard.protocol import UNKNOWN, Protocol
from hgb.metrics import metrics_of

COSTS = {"seconds": "{:,.1f}", "peak_memory_mb": "{:,.0f}", "parameters": "{:,.0f}"}


class Style(NamedTuple):
    escape: Callable[[str], str]
    best: str  # a format
    level: str
    for_print: bool = False  # with proper names, and in narrower parts
    unseen: str = ""  # a format that takes the room of its text, where columns are set to the right


class Grid(NamedTuple):
    """All of it is escaped."""

    title: str
    header: list[str]
    rows: list[list[str]]


def grids(table: Table, style: Style) -> Iterator[Grid]:
    letters = protocol_letters(table)

    def grid(title: str, header: list[str], rows: list[TableRow], cells: list[list[str]]) -> Grid:
        names = [style.escape(row_title(row, letters, style.for_print)) for row in rows]
        body = [
            [name, *own, *[""] * (len(header) - len(own))] for name, own in zip(names, cells, strict=True)
        ]
        return Grid(style.escape(title), [style.escape(each) for each in ["model", *header]], body)

    for section in table["datasets"]:
        metrics, rows, finished = metrics_of(section), section["rows"], finished_rows(section)
        title = section_title(section, style.for_print)
        header = [each for m in metrics for each in (m.title if style.for_print else m.name, "95% CI", "p")]
        facts = ["inputs", "labels", "trials", "seeds", "seconds", "MB", "parameters"]
        has_spreads = any(len(row["seeds"]) > 1 for row in finished)
        if style.for_print:
            yield grid(title, header, rows, [_scores(row, metrics, style, has_spreads) for row in rows])
            yield grid(f"{title}: protocol and cost", facts, finished, [_facts(r, style) for r in finished])
        else:
            cells = [_scores(row, metrics, style, has_spreads) + _facts(row, style) for row in rows]
            yield grid(title, header + facts, rows, cells)
        for base in (row for row in finished if row["base"]):
            others = sorted((row for row in finished if row is not base), key=lambda row: row["position"])
            cells = [[style.escape(each) for m in metrics for each in _difference(r, m)] for r in others]
            yield grid(
                f"{title}: difference from {row_title(base, letters, style.for_print)}", header, others, cells
            )
    if ranks := table["ranks"]:
        cells = [[f"{row['mean_rank']:.2f}"] for row in ranks["rows"]]
        names = [style.escape(ranked_title(table, row, style.for_print)) for row in ranks["rows"]]
        title = style.escape(f"Mean rank over {len(ranks['datasets'])} datasets")
        yield Grid(title, ["model", "rank"], [[name, *own] for name, own in zip(names, cells, strict=True)])


def row_title(row: TableRow, letters: dict[str, str], proper: bool) -> str:
    marks = [*(mark for mark in ("floor", "stored") if row[mark]), *filter(None, [letter_of(row, letters)])]
    return row["title" if proper else "model"] + (f" ({', '.join(marks)})" if marks else "")


def ranked_title(table: Table, ranked: TableRow, proper: bool) -> str:
    """With the letters of all the protocols that the row had."""
    letters = protocol_letters(table)
    rows = (row for section in table["datasets"] for row in finished_rows(section))
    own = sorted({letter_of(row, letters) for row in rows if row["position"] == ranked["position"]})
    return row_title(ranked | {"protocol": ""}, {"": ", ".join(own)}, proper)


def section_title(section: Section, proper: bool) -> str:
    return f"{section['title' if proper else 'dataset']} ({section['data']} data)"


def _scores(row: TableRow, metrics: list[Metric], style: Style, has_spreads: bool) -> list[str]:
    if row["status"] != FINISHED:
        return [style.escape(row["status"])]
    cells = []
    for metric in metrics:
        if (score := row["metrics"].get(metric.name)) is None:
            cells += ["", "", ""]
            continue
        spread, is_alone = f" ± {metric.format(score['std'], score['mean'])}", len(row["seeds"]) == 1
        mark = style.best if score["best"] else style.level if score["level"] else "{}"
        room = style.unseen.format(style.escape(spread)) * (is_alone and has_spreads)
        cells.append(mark.format(style.escape(metric.format(score["mean"]) + spread * (not is_alone))) + room)
        cells.append(style.escape(" to ".join(map(metric.format, score["interval"] or ()))))
        cells.append("best" if score["best"] else style.escape(_p_text(score)))
    return cells


def _difference(row: TableRow, metric: Metric) -> list[str]:
    if (gap := row["metrics"].get(metric.name, {}).get("difference")) is None:
        return ["", "", ""]
    ends = " to ".join(metric.signed(end) for end in gap["interval"] or ())
    return [metric.signed(gap["mean"]), ends, _p_text(gap)]


def _facts(row: TableRow, style: Style) -> list[str]:
    if row["status"] != FINISHED:
        return []
    protocol = Protocol(*(row[key] for key in Protocol._fields))
    cells = [protocol.inputs_text, protocol.labels_text, UNKNOWN if row["trials"] is None else row["trials"]]
    cells.append(len(row["seeds"]))
    for key, shape in COSTS.items():
        mark = " (GPU)" if row["on_gpu"] and key != "parameters" else ""
        cells.append("" if row[key] is None else shape.format(row[key]) + mark)
    return [style.escape(str(each)) for each in cells]


def _p_text(score: dict[str, Any]) -> str:
    return "" if score["p_value"] is None else p_text(score["p_value"])
