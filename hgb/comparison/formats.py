"""The table as terminal text, Markdown, CSV and JSON. Names and messages stay text in each."""

import csv
import io
from collections.abc import Callable
from typing import Any

from tabulate import tabulate

from hgb.comparison.grids import COSTS, Style, grids
from hgb.comparison.latex import detailed_latex, paper_latex
from hgb.comparison.notes import detailed_notes, settings_text
from hgb.comparison.table import Table, all_rows
from hgb.core.escaping import markdown, no_formula, printable
from hgb.core.result import TABLE
from hgb.core.writing import json_text

# Later columns go at the end, for programs that read by position.
COLUMNS = (
    *("dataset", "data", "model", "floor", "stored", "status", "metric", "mean", "std", "ci_low", "ci_high"),
    *("best", "p_value", "bold", "valid", "seeds", "trials", "failed_trials", *COSTS, "settings", "error"),
    *("level", "inputs", "inputs_by", "uses_labels", "trainings", "protocol", "same_protocol", "label_rate"),
    *("base", "difference", "difference_low", "difference_high", "difference_p", "difference_same_protocol"),
    *("mean_rank", "on_gpu"),
)


def as_text(table: Table) -> str:
    parts = []
    for title, header, rows in grids(table, Style(printable, "{} *", "{} =")):
        parts += [title, tabulate(rows, header, disable_numparse=True)]
    notes = detailed_notes(table, "*", "=")
    return "\n\n".join([*parts, "".join(f"{printable(each)}\n" for each in notes)])


def as_markdown(table: Table) -> str:
    parts = []
    for title, header, rows in grids(table, Style(markdown, "**{}**", "{} †")):
        parts += [f"### {title}", tabulate(rows, header, "github", disable_numparse=True)]
    notes = detailed_notes(table, "Bold", "†")
    return "\n\n".join([*parts, "".join(f"- {markdown(each)}\n" for each in notes)])


def as_csv(table: Table) -> str:
    """One row for each dataset, model and metric, with scores as plain numbers, never in percent."""
    writer = csv.DictWriter(file := io.StringIO(), COLUMNS, extrasaction="ignore")
    writer.writeheader()
    ranks = {row["position"]: row["mean_rank"] for row in (table["ranks"] or {}).get("rows", ())}
    for section, row in all_rows(table):
        for metric in section["metrics"]:
            score = row.get("metrics", {}).get(metric, {})
            cells = {**section, **row, **score, "metric": metric, **_ends("ci", score)}
            cells |= {"seeds": len(row["seeds"]), "settings": settings_text(row["settings"])}
            cells |= {"mean_rank": ranks.get(row["position"])}
            if gap := score.get("difference"):
                cells |= {
                    "difference": gap["mean"],
                    "difference_p": gap["p_value"],
                    **_ends("difference", gap),
                }
                cells |= {"difference_same_protocol": gap["same_protocol"]}
            writer.writerow({key: _no_formula(value) for key, value in cells.items()})
    return file.getvalue()


FILES: dict[str, Callable[[Table], str]] = {
    "table.txt": as_text,
    "table.md": as_markdown,
    "table.tex": paper_latex,
    "details.tex": detailed_latex,
    "table.csv": as_csv,
    TABLE: json_text,
}


def _ends(name: str, estimate: dict[str, Any]) -> dict[str, float]:
    return dict(zip([f"{name}_low", f"{name}_high"], estimate.get("interval") or (), strict=False))


def _no_formula(value: Any) -> Any:
    return no_formula(printable(value)) if isinstance(value, str) else value
