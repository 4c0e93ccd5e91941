"""The table's plots, each a PNG, or None where the table has nothing for it."""

import io
import textwrap
from collections.abc import Callable
from math import ceil, inf, nan
from typing import Any, NamedTuple

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import LogLocator, NullFormatter

from hgb.comparison.grids import ranked_title, row_title, section_title
from hgb.comparison.notes import cost_notes, protocol_letters, protocol_notes, settings_text
from hgb.comparison.table import Section, Table, TableRow, all_rows, finished_rows
from hgb.comparison.tex_text import maths_of, with_maths
from hgb.core.escaping import printable
from hgb.core.metric import Metric
from hgb.leaderboard.charts import FEW_ROWS, are_timed_on_gpu, last_contender
from hgb.metrics import metrics_of

COSTS = {"seconds": "seconds per seed", "peak_memory_mb": "peak memory, MB"}
HARDWARE = {False: "CPU", True: "GPU"}
SHORTEST_SECONDS = 0.01
COLOURS = (0, 1, 2, 3, 4, 5, 6, 8, 9)  # grey is for the floors
MARKERS = "osD^vPX"


class Panel(NamedTuple):
    title: str
    x_label: str
    metric: Metric
    lines: dict[str, list[tuple[Any, TableRow]]]  # by name, each row with its x


def plot_cost(table: Table) -> bytes:
    """Test score against time and memory, with a row of panels for each dataset."""
    sections, letters, text = table["datasets"], protocol_letters(table), _text(table)
    figure = Figure((12, 4.5 * len(sections)), layout="constrained")
    for section, part in zip(sections, figure.subfigures(len(sections), squeeze=False)[:, 0], strict=True):
        metric, panels = metrics_of(section)[0], part.subplots(1, len(COSTS), sharey=True)
        part.suptitle(text(section_title(section, True)), fontweight="bold")
        rows, handles, names = finished_rows(section), [], []
        on_gpu = are_timed_on_gpu([row["on_gpu"] for row in rows])
        merits = [metric.sign * row["metrics"][metric.name]["mean"] for row in rows if not row["floor"]]
        # Many models would collapse into one strip on an axis that reaches down to the floors.
        least = last_contender(merits) if len(merits) > FEW_ROWS else -inf
        for row in rows:
            look = _look(row["position"], row)  # so that a model looks the same in every panel
            mean, ends = row["metrics"][metric.name]["mean"], row["metrics"][metric.name]["interval"]
            error = ends and [[metric.scale * abs(end - mean)] for end in ends]
            apart = f": not timed on a {HARDWARE[on_gpu]}" * (row["on_gpu"] != on_gpu)
            apart = f": {metric.format(mean)}, off the axis" if metric.sign * mean < least else apart
            for axes, cost in zip(panels, COSTS, strict=True):
                is_drawn = row[cost] is not None and not apart
                x, y = (max(row[cost], SHORTEST_SECONDS), metric.scale * mean) if is_drawn else (nan, nan)
                drawn = axes.errorbar(x, y, error, linestyle="none", **look)
            handles.append(drawn)
            names.append(row_title(row, letters, True) + apart)
        for axes, label in zip(panels, COSTS.values(), strict=True):
            axes.set_xlabel(f"{label} ({HARDWARE[on_gpu]})")
            axes.grid(alpha=0.3)
        panels[0].set_ylabel(text(f"test {metric.title} in {metric.unit}, 95% CI"))
        panels[1].set_xlim(left=0)
        if any(row["seconds"] is not None and row["on_gpu"] == on_gpu for row in rows):
            panels[0].set_xscale("log")
            panels[0].xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
            panels[0].xaxis.set_major_formatter("{x:g}")
        _legend(panels[1], handles, names, text)
    return _png(figure, table, *cost_notes(table))


def plot_ranks(table: Table) -> bytes | None:
    """Demšar's diagram: a bar joins the rows whose mean ranks are within the critical difference."""
    if not (ranks := table["ranks"]):
        return None
    rows, critical, text = ranks["rows"], ranks["critical_difference"], _text(table)
    means, count, half = [row["mean_rank"] for row in rows], len(rows), ceil(len(rows) / 2)
    reach = [max(to for to in range(count) if means[to] - mean < critical) for mean in means]
    bars = [(at, to) for at, to in enumerate(reach) if to > at and (at == 0 or to > reach[at - 1])]
    top = 0.6 + 0.35 * len(bars)
    axes = (figure := Figure((6, 1 + 0.34 * (top + half)))).subplots()
    for level, (at, to) in enumerate(bars):
        axes.plot([means[at], means[to]], [0.5 + 0.35 * level] * 2, "k", linewidth=4, clip_on=False, zorder=3)
    for at, row in enumerate(rows):
        side, y = (-1, top + 0.5 + at) if at < half else (1, top + count - at - 0.5)
        edge = (1 + count) / 2 + 0.52 * side * (count - 1)
        axes.plot([means[at], means[at], edge], [0, y, y], color="grey", linewidth=1, clip_on=False)
        name = text(f" {ranked_title(table, row, True)}: {means[at]:.2f} ")
        axes.text(edge, y, name, ha="left" if side > 0 else "right", va="center")
    axes.set(xlim=(1, count), ylim=(top + half, 0), yticks=[], xticks=range(1, count + 1, 1 + count // 20))
    axes.xaxis.tick_top()
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    axes.set_title(f"Mean rank over {len(ranks['datasets'])} datasets; critical difference {critical:.2f}")
    return _png(figure, table)


def plot_sweeps(table: Table) -> bytes | None:
    """The validation score against the first swept setting, with a line for each value of the others."""
    panels: dict[tuple[str, str], Panel] = {}
    titles, letters = dict[str, str](), protocol_letters(table)
    for section, row in _validated(table):
        if row["sweep"]:
            (key, x), *others = row["sweep"]["at"].items()
            new = Panel(section_title(section, True), key, metrics_of(section)[0], {})
            title = row["title"].removesuffix(f" ({settings_text(row['sweep']['at'])})")
            of = titles.setdefault(row["sweep"]["of"], title)
            name = row_title(row | {"title": f"{of} {settings_text(dict(others))}".strip()}, letters, True)
            # A sweep over the inputs is one over protocols, and still one line.
            name = name if key != "features" else f"{of} {settings_text(dict(others))}".strip()
            panels.setdefault((section["dataset"], key), new).lines.setdefault(name, []).append((x, row))
    return _plot_lines(table, list(panels.values()))


def plot_label_rates(table: Table) -> bytes | None:
    panels: dict[tuple[str, str], Panel] = {}
    for section, row in _validated(table):
        title = section_title(
            section | {"title": table["titles"].get(section["name"], section["name"])}, True
        )
        new = Panel(title, "training labels, percent", metrics_of(section)[0], {})
        lines = panels.setdefault((section["name"], section["dataset_fingerprint"]), new).lines
        lines.setdefault(ranked_title(table, row, True), []).append((100 * section["label_rate"], row))
    several = [p for p in panels.values() if len({x for line in p.lines.values() for x, _ in line}) > 1]
    return _plot_lines(table, several)


FILES: dict[str, Callable[[Table], bytes | None]] = {
    "cost.png": plot_cost,
    "ranks.png": plot_ranks,
    "sweep.png": plot_sweeps,
    "label_rate.png": plot_label_rates,
}


def _validated(table: Table) -> list[tuple[Section, TableRow]]:
    rows = [
        (s, r)
        for s, r in all_rows(table)
        if r["seeds"] and r["metrics"][s["metrics"][0]]["valid"] is not None
    ]
    return sorted(rows, key=lambda each: each[1]["position"])


def _plot_lines(table: Table, panels: list[Panel]) -> bytes | None:
    if not panels:
        return None
    figure, text = Figure((8, 3.8 * len(panels)), layout="constrained"), _text(table)
    for axes, (title, x_label, metric, lines) in zip(
        figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True
    ):
        values = {str(x): x for line in lines.values() for x, _ in line}
        are_numbers = all(type(x) in (int, float) for x in values.values())
        places = values if are_numbers else {name: at for at, name in enumerate(values)}
        handles = []
        for at, line in enumerate(lines.values()):
            line.sort(key=lambda point: places[str(point[0])])
            scores = [row["metrics"][metric.name] for _, row in line]
            y, spread = ([metric.scale * each[key] for each in scores] for key in ("valid", "valid_std"))
            handles.append(
                axes.errorbar([places[str(x)] for x, _ in line], y, spread, **_look(at, line[0][1]))
            )
        if are_numbers and (low := min(values.values())) > 0 and max(values.values()) >= 8 * low:
            axes.set_xscale("log")
            axes.minorticks_off()
        if len(values) <= 12 or not are_numbers:
            axes.set_xticks(
                [*places.values()], [f"{x:g}" if are_numbers else text(n) for n, x in values.items()]
            )
        axes.set_title(text(title), fontweight="bold")
        axes.set(xlabel=text(x_label), ylabel=text(f"validation {metric.title} ± deviation"))
        axes.grid(alpha=0.3)
        _legend(axes, handles, list(lines), text)
    return _png(figure, table)


def _look(at: int, row: TableRow) -> dict[str, Any]:
    colour = "grey" if row["floor"] else colormaps["tab10"](COLOURS[at % len(COLOURS)])
    face = "white" if row["stored"] else colour
    return {"marker": MARKERS[at % len(MARKERS)], "color": colour, "markerfacecolor": face, "capsize": 3}


def _legend(axes: Axes, handles: list[Any], names: list[str], text: Callable[[str], str]) -> None:
    if handles:
        labels = [f" {text(name)}" for name in names]  # matplotlib hides a label that starts with _
        legend = axes.legend(
            handles, labels, loc="upper left", bbox_to_anchor=(1.02, 1), ncols=ceil(len(names) / 16)
        )
        legend.set_in_layout(False)  # or long names would squeeze the panels; the picture grows instead


def _text(table: Table) -> Callable[[str], str]:
    """Maths that matplotlib cannot set stays text."""

    def can_be_set(span: str) -> bool:
        try:
            return bool(MathTextParser("path").parse(span))
        except ValueError:
            return False

    maths = set(filter(can_be_set, maths_of(table)))
    return lambda text: with_maths(text, maths, lambda part: printable(part).replace("$", r"\$"))


def _png(figure: Figure, table: Table, *more: str) -> bytes:
    if notes := [*(protocol_notes(table) if protocol_letters(table) else ()), *more]:
        lines = (line for note in notes for line in textwrap.wrap(note, 110))
        figure.text(0, 0, "\n".join(map(printable, lines)), va="top", fontsize="small", parse_math=False)
    legends = filter(None, (axes.get_legend() for axes in figure.axes))
    shown = [*figure.get_default_bbox_extra_artists(), *legends]
    figure.savefig(file := io.BytesIO(), format="png", dpi=120, bbox_inches="tight", bbox_extra_artists=shown)
    return file.getvalue()
