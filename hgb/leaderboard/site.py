"""The pages. They load nothing from elsewhere, and the templates escape every value."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hgb.core.errors import HGBError
from hgb.core.metric import Metric
from hgb.core.writing import locked, replacing
from hgb.evaluation.significance import LEVEL
from hgb.leaderboard.charts import Chart, tick_text
from hgb.leaderboard.commands import reproduction
from hgb.leaderboard.entries import Entry
from hgb.leaderboard.exports import as_csv, as_latex
from hgb.leaderboard.marks import LEVEL_MEANS, P_MEANS, p_stated
from hgb.leaderboard.overview import rankings
from hgb.leaderboard.published import Figure
from hgb.leaderboard.shifts import ShiftsOf, stored_shifts
from hgb.leaderboard.tables import tables_of
from hgb.metrics import units

POLICY = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:"
GENERATOR = '<meta name="generator" content="hgb">'


def _widest(rows: Iterable[Mapping[str, Figure]], metrics: Mapping[str, Metric]) -> dict[str, str]:
    """Each metric's longest deviation, as a cell shows it."""
    spreads = [
        (name, f"± {metrics[name].format(each.std, each.mean)}")
        for row in rows
        for name, each in row.items()
        if name in metrics and each.std is not None
    ]
    return dict.fromkeys(metrics, "") | dict(sorted(spreads, key=lambda each: len(each[1])))


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"units": units, "p_stated": p_stated, "tick_text": tick_text}
_TEMPLATES.globals |= {"policy": POLICY, "level": LEVEL, "command": reproduction}
_TEMPLATES.globals |= {"level_means": LEVEL_MEANS, "p_means": P_MEANS, "widest": _widest}


def render_page(template: str, **context: Any) -> str:
    return _TEMPLATES.get_template(template).render(context)


def render_site(
    entries: Iterable[Entry],
    hosted: Sequence[dict[str, Any]] = (),
    limits: dict[str, int] | None = None,
    *,
    shifts: ShiftsOf = stored_shifts,
    place: Callable[[Entry], str | None] = lambda _: None,
) -> dict[str, str]:
    """Each file's text by its name.

    Args:
        entries: In any order.
        hosted: The datasets that a server takes submissions for.
        limits: That server's.
        shifts: Gives what the tests need of an entry. It is asked once for each that has several runs.
        place: Gives what `--dataset` must say to find an entry's data, where its name will not do.
    """
    tables = tables_of(entries, shifts)
    shared = {"tables": tables, "hosted": hosted, "limits": limits}
    site = {"index.html": render_page("index.html", **shared, table=None, rankings=list(rankings(tables)))}
    for table in tables:
        download = next((each["download"] for each in hosted if each["name"] == table.dataset), None)
        about = {"table": table, "download": download, "place": place(table.entries[0])}
        for group in table.groups:
            exports = {"tex": as_latex(table, group), "csv": as_csv(table, group)}
            shown = {"group": group, "chart": Chart(group), "exports": exports}
            site[table.page_of(group)] = render_page("dataset.html", **shared, **about, **shown)
        site[f"{table.key}.html"] = site[table.page_of(table.groups[0])]
    if hosted:
        site["submit.html"] = render_page("submit.html", **shared)
    static = files(__package__).joinpath("static").iterdir()
    return site | {each.name: each.read_text(encoding="utf-8") for each in static}


def build_site(entries: Iterable[Entry], out: Path, **sources: Any) -> Path:
    """Replaces the pages of an earlier build, and nothing else. Returns the front page."""
    site = render_site(entries, **sources)
    with locked(out):
        earlier = [page for page in out.glob("*.html") if GENERATOR.encode() in page.read_bytes()]
        for path in (out / name for name in site):
            is_ours = path in earlier if path.suffix == ".html" else bool(earlier)
            if path.exists() and not is_ours:
                raise HGBError(f"{path} is not from hgb, and would be replaced. Choose another --out.")
        with replacing(out, [page for page in earlier if page.name not in site]) as draft:
            for name, text in site.items():
                (draft / name).write_bytes(text.encode())
    return out / "index.html"
