"""The reproduction page. Its figures all come from the board and the quoted tables."""

from typing import NamedTuple

import yaml
from board_rows import PRESET, ROOT, VARIANT, Row, all_rows, machines, markdown, render, rows_of, sides

from hgb.leaderboard.published import quotes
from hgb.metrics import METRICS

JUDGED = {"DBLP": "micro_f1", "ACM": "micro_f1", "IMDB": "micro_f1", "LastFM": "roc_auc"}
SHOWN = dict.fromkeys(JUDGED, ("macro_f1", "micro_f1"))
SHOWN |= {"LastFM": ("roc_auc", "mrr", "ndcg@20"), "music": ("recall@20", "ndcg@20")}
NOT_AT_HAND = ["Freebase", "amazon", "PubMed"]
RECOMMENDATION_SETS = ["amazon-book", "last-fm", "yelp2018", "movie-lens"]
MARGIN = 1.5
GENERAL = ("gat", "gcn", "simple_hgn")
SPECIALISED = ("rgcn", "han", "gtn", "rshn", "hetgnn", "magnn", "hetsann", "hgt", "gatne")  # in HGB's paper


class Cell(NamedTuple):
    dataset: str
    model: str
    row: Row | None
    published: float | None

    @property
    def metric(self):
        return METRICS[JUDGED[self.dataset]]

    @property
    def score(self):
        return 100 * self.row.mean(self.metric)

    @property
    def verdict(self):
        if self.row is None:
            return "not run"
        if self.published is None:
            return "floor" if self.row.floor else "no figure"
        gap = self.score - self.published
        return "below" if gap < -MARGIN else "above" if gap > MARGIN else "matches"


def cells_of(dataset):
    """A cell for each model with a run or a published figure. Where sources differ, the first counts."""
    metric, ours = JUDGED[dataset], rows_of(dataset, PRESET)
    quoted = (each for each in reversed(quotes(dataset)) if each.model and metric in each.figures)
    published = {each.model: 100 * each.figures[metric].mean for each in quoted}
    cells = [Cell(dataset, name, ours.get(name), published.get(name)) for name in sorted({*ours, *published})]
    return sorted(cells, key=lambda cell: -cell.score if cell.row else 0)


def measured(dataset, row):
    scores = (row.text(METRICS[name]) for name in SHOWN[dataset])
    return [f"`{row.name}`", len(row.runs), *scores, *map(row.cost, ("seconds", "peak_memory_mb"))]


def headers_for(dataset):
    return ["model", "seeds", *(METRICS[name].title for name in SHOWN[dataset]), "seconds", "MB"]


def judged_table(dataset, cells):
    def beside(cell):
        gap = cell.published and f"{cell.score - cell.published:+.2f}"
        return [cell.published and f"{cell.published:.2f}", gap, cell.verdict]

    lines = [measured(dataset, cell.row) + beside(cell) for cell in cells if cell.row]
    return markdown(lines, [*headers_for(dataset), "published", "difference", "verdict"])


def plain_table(dataset):
    rows = sorted(rows_of(dataset, PRESET).values(), key=lambda row: -row.mean(METRICS[SHOWN[dataset][0]]))
    return markdown([measured(dataset, row) for row in rows], headers_for(dataset))


def variant_table(dataset):
    """The rows that change a preset, each against it. Empty if there are none."""
    metric, presets, lines = METRICS[JUDGED[dataset]], rows_of(dataset, PRESET), []
    for _, row in sorted(rows_of(dataset, VARIANT).items()):
        change = 100 * (row.mean(metric) - presets[row.entry["model"]].mean(metric))
        lines.append([*measured(dataset, row), f"{change:+.2f}"])
    return markdown(lines, [*headers_for(dataset), "against the preset"]) if lines else ""


def gat_table(cells):
    """A model that we fail to reproduce would flatter GAT, so it is left out."""
    lines = []
    for dataset, own in cells.items():
        gat = next(cell for cell in own if cell.model == "gat")
        rivals = [cell for cell in own if cell.row and cell.model in SPECIALISED]
        tested = [cell for cell in rivals if cell.verdict != "below"]
        groups = {1: [], 0: [], -1: []}
        for cell, side in zip(tested, sides([(c.row, gat.row, c.metric) for c in tested]), strict=True):
            groups[side].append(f"`{cell.model}` {cell.score - gat.score:+.1f}")
        left_out = [f"`{cell.model}`" for cell in rivals if cell not in tested]
        lines.append([dataset, *map(", ".join, [*groups.values(), left_out])])
    return markdown(lines, ["dataset", "ahead", "no clear difference", "behind", "left out"])


def page():
    cells = {name: cells_of(name) for name in JUDGED}
    shown = [row for row in all_rows() if row.entry["dataset"] in SHOWN and row.kind in (PRESET, VARIANT)]
    of_hgb = [cell for own in cells.values() for cell in own if cell.model in (*GENERAL, *SPECIALISED)]
    return render(
        "reproduction.md.jinja",
        globals(),
        cells=cells,
        judged=[cell for cell in of_hgb if cell.published],
        machines=machines(shown),
        notes=yaml.safe_load((ROOT / "baselines/notes.yaml").read_bytes()),
    )
