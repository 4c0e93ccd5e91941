"""The table that a paper prints, and the detailed one for its appendix."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from hgb.comparison.grids import Style, grids
from hgb.comparison.notes import caveats, detailed_notes, distinct_metrics, letter_of, protocol_letters
from hgb.comparison.outcomes import FINISHED, OTHER_TASK
from hgb.comparison.table import Section, Table, TableRow, all_rows, finished_rows
from hgb.comparison.tex_text import maths_of, with_maths
from hgb.core.escaping import latex
from hgb.core.latex_parts import MOST_ROWS, NEEDS, SHRINK_IF_WIDE, deviation
from hgb.core.metric import Metric
from hgb.core.names import slug
from hgb.leaderboard.marks import LEVEL_MEANS
from hgb.metrics import units

MOST_COLUMNS = 6  # of one tabular, so that it can be read
NOTES_PER_ROW = 150  # characters of notes take about the height of a row
NARROW = 2  # so many columns of scores fit half a page

Escape = Callable[[str], str]


def paper_latex(table: Table) -> str:
    """Datasets side by side, with as many bands below each other as their columns need."""
    escape, bands = _escape(table), _bands(table)
    shown = {row["position"]: row for _, row in all_rows(table) if row["status"] != OTHER_TASK}
    parts = []
    for band in bands:
        present = {row["position"] for each in band for row in each["rows"] if row["status"] != OTHER_TASK}
        header = _header(table, band, escape, ranked := band is bands[-1] and bool(table["ranks"]))
        lines, after_floor = [], True
        for row in (shown[at] for at in sorted(present)):
            rule = r"\midrule " * (row["floor"] and not after_floor)
            lines.append(rule + " & ".join(_line(table, band, row, escape, ranked)) + r" \\")
            after_floor = row["floor"]
        parts += _tabulars("l" + "c" * (sum(map(_width, band)) + ranked), header, lines)
    notes = [escape(each) for each in _paper_notes(table)]
    is_wide = max(sum(map(_width, band)) for band in bands) + bool(table["ranks"]) > NARROW
    return _floats(
        "table" + "*" * is_wide, escape(table["caption"] or _caption(table)), _label(table), parts, notes
    )


def detailed_latex(table: Table) -> str:
    escape, parts = _escape(table), []
    style = Style(escape, r"\textbf{{{}}}", r"{}$^\dagger$", for_print=True, unseen=r"\phantom{{{}}}")
    for title, header, rows in grids(table, style):
        top = [rf"\multicolumn{{{len(header)}}}{{l}}{{{title}}} \\ \toprule", " & ".join(header) + r" \\"]
        parts += _tabulars("l" + "r" * (len(header) - 1), top, [" & ".join(row) + r" \\" for row in rows])
    notes = [escape(each) for each in detailed_notes(table, "Bold", "†")]
    return _floats("table*", "Test scores, protocols and costs.", f"{_label(table)}-details", parts, notes)


def _escape(table: Table) -> Escape:
    return partial(with_maths, maths=maths_of(table), escape=latex)


def _tabulars(columns: str, header: list[str], lines: list[str]) -> list[list[str]]:
    start = [r"\par\medskip" + SHRINK_IF_WIDE]
    start += [rf"\begin{{tabular}}{{{columns}}}", *header, r"\midrule"]
    chunks = (lines[at : at + MOST_ROWS] for at in range(0, len(lines), MOST_ROWS))
    return [[*start, *chunk, r"\bottomrule", r"\end{tabular}}"] for chunk in chunks]


def _floats(kind: str, caption: str, label: str, tabulars: list[list[str]], notes: list[str]) -> str:
    """A float cannot break, so a long table goes on in further ones."""
    footer = [r"\par\smallskip\parbox{\linewidth}{\scriptsize\raggedright", *notes, "}"]
    sizes = [*map(len, tabulars), sum(map(len, notes)) // NOTES_PER_ROW]
    pages, height = [list[str]()], 0
    for part, size in zip([*tabulars, footer], sizes, strict=True):
        if pages[-1] and height + size > MOST_ROWS + 12:
            pages.append([])
            height = 0
        pages[-1] += part
        height += size
    lines = [NEEDS]
    for page in pages:
        title = rf"\caption{{{caption}}}\label{{{label}}}"
        lines += [rf"\begin{{{kind}}}[tp]", r"\centering\small"]
        lines += [
            title if page is pages[0] else rf"Table~\ref{{{label}}}, continued.",
            *page,
            rf"\end{{{kind}}}",
        ]
    return "\n".join([*lines, ""])


def _has_base(section: Section) -> bool:
    return any(row["base"] for row in section["rows"])


def _width(section: Section) -> int:
    return len(distinct_metrics(section)) * (1 + _has_base(section))


def _bands(table: Table) -> list[list[Section]]:
    bands: list[list[Section]] = [[]]
    for section in table["datasets"]:
        if bands[-1] and sum(map(_width, [*bands[-1], section])) > MOST_COLUMNS:
            bands.append([])
        bands[-1].append(section)
    return bands


def _header(table: Table, band: Sequence[Section], escape: Escape, ranked: bool) -> list[str]:
    groups, rules, names = [""], "", ["Model"]
    for section in band:
        origin = "" if section["data"] in ("official", "user") else f" ({section['data']})"
        groups.append(rf"\multicolumn{{{_width(section)}}}{{c}}{{{escape(section['title'] + origin)}}}")
        rules += rf"\cmidrule(lr){{{len(names) + 1}-{len(names) + _width(section)}}}"
        for metric in distinct_metrics(section):
            names.append(escape(metric.title) + ("" if metric.higher_is_better else r" $\downarrow$"))
            names += [r"$\Delta$ [95\% CI]"] * _has_base(section)
    groups, names = groups + ["Mean"] * ranked, names + ["rank"] * ranked
    return [r"\toprule", " & ".join(groups) + rf" \\ {rules}", " & ".join(names) + r" \\"]


def _line(table: Table, band: Sequence[Section], row: TableRow, escape: Escape, ranked: bool) -> list[str]:
    letters, at = protocol_letters(table), row["position"]
    own = [next((each for each in section["rows"] if each["position"] == at), None) for section in band]
    marks = {letter_of(each, letters) for each in own if each and each["status"] == FINISHED}
    # The letter stands by the name, unless the row's protocol changes from one dataset to the next.
    cells = [escape(_name(table, row)) + (_raised(*marks) if len(marks) == 1 else "")]
    for section, each in zip(band, own, strict=True):
        if each and each["status"] == FINISHED:
            letter = letter_of(each, letters) if len(marks) > 1 else ""
            cells += [cell for m in distinct_metrics(section) for cell in _cells(section, each, m, letter)]
        else:
            text = escape(each["status"]) if each and each["status"] != OTHER_TASK else "--"
            cells.append(rf"\multicolumn{{{_width(section)}}}{{c}}{{{text}}}")
    if ranked:
        cells.append(
            next((f"{r['mean_rank']:.2f}" for r in table["ranks"]["rows"] if r["position"] == at), "--")
        )
    return cells


def _name(table: Table, row: TableRow) -> str:
    twins = (each for _, each in all_rows(table) if each["title"] == row["title"] and not each["stored"])
    return row["title"] + " (stored)" * (row["stored"] and any(twins))


def _raised(mark: str) -> str:
    return mark and rf"\textsuperscript{{{mark}}}"


def _cells(section: Section, row: TableRow, metric: Metric, letter: str) -> list[str]:
    if (score := row["metrics"].get(metric.name)) is None:
        return ["--"] * (1 + _has_base(section))
    scores = filter(None, (each["metrics"].get(metric.name) for each in finished_rows(section)))
    second = max((metric.sign * each["mean"] for each in scores if not each["best"]), default=None)
    text = latex(metric.format(score["mean"]))
    if score["best"] or metric.sign * score["mean"] == second:
        text = rf"\textbf{{{text}}}" if score["best"] else rf"\underline{{{text}}}"
    if any(len(each["seeds"]) > 1 for each in finished_rows(section)):
        text += deviation(metric.format(score["std"], score["mean"]), len(row["seeds"]) > 1)
    if marks := letter + r"$\dagger$" * bool(score["level"]):
        text += rf"\rlap{{{_raised(marks)}}}"
    if not (gap := score.get("difference")):
        return [text, *["base" if row["base"] else "--"] * _has_base(section)]
    ends = ", ".join(latex(metric.signed(end)) for end in gap["interval"] or ())
    return [text, latex(metric.signed(gap["mean"])) + (ends and rf" {{\scriptsize[{ends}]}}")]


def _caption(table: Table) -> str:
    shown = units(
        replace(metric, name=metric.title)
        for section in table["datasets"]
        for metric in distinct_metrics(section)
    )
    counts = sorted({len(row["seeds"]) for _, row in all_rows(table) if row["seeds"]}) or [1]
    seeds = " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
    spread = "from one seed" if counts == [1] else f"mean ± deviation over {seeds} seeds"
    return f"Test scores in {shown}, {spread}."


def _label(table: Table) -> str:
    names = slug("-".join(dict.fromkeys(section["name"] for section in table["datasets"])))
    return table["label"] or f"tab:{names.encode('ascii', 'ignore').decode().lower()}"


def _paper_notes(table: Table) -> Iterator[str]:
    scores = [score for _, row in all_rows(table) for score in row.get("metrics", {}).values()]
    if table["caption"]:
        yield _caption(table)
    yield "The best mean is bold, and the second underlined."
    if any(score["level"] for score in scores):
        yield f"† {LEVEL_MEANS} The test is corrected for the number of rows."
    if any(each["level"] is False and (each["p_value"] or 0) >= table["level"] for each in scores):
        yield "Not every row without † is shown to be worse. The detailed table has each p."
    yield from caveats(table, partial(_name, table))
    inputs: dict[str, list[str]] = {}
    for section in table["datasets"]:
        if text := _inputs(table, section):
            inputs.setdefault(text, []).append(section["title"])
    apart = ", floors apart" * any(row["floor"] for _, row in all_rows(table))
    yield from (f"Inputs on {' and '.join(sets)}{apart}: {text}." for text, sets in inputs.items())


def _inputs(table: Table, section: Section) -> str:
    """Which node types kept their features. The commonest choice comes last, and needs no names."""
    users: dict[str, list[str]] = {}
    for row in sorted(finished_rows(section), key=lambda row: row["position"]):
        if not row["floor"]:
            users.setdefault(row["inputs"] or "unknown", []).append(_name(table, row))
    if not users:
        return ""
    *rare, usual = sorted(users, key=lambda choice: len(users[choice]))
    return "; ".join(
        [*(f"{each} for {', '.join(users[each])}" for each in rare), "else " * bool(rare) + usual]
    )
