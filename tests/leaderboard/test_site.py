"""The built pages in Chromium."""

import csv
import io
import re
import shutil
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from hgb.leaderboard.site import build_site
from tests.leaderboard.made_up import TEAMS, around, contest, entry, shifts, tuned

HOSTILE = "\"'></text></svg><img src=x onerror=alert(1)>{{ 7*7 }}"
FORMULA, LONG = r'=1+1,"a" \input{x} $^& 5% _#', "W" * 60
TUNED = ["SeHGNN", "GCN", "GAT", "HAN", "Majority"]


def hostile_entry():
    about = {
        "status": "rescored",
        "notes": HOSTILE,
        "submitter": HOSTILE,
        "date": HOSTILE,
        "warnings": [HOSTILE],
    }
    made = entry(HOSTILE, 0.5, 0.5, about=about, dataset=HOSTILE, overrides={HOSTILE: HOSTILE})
    made["provenance"] |= {"device": HOSTILE, "hgb": HOSTILE}
    return made


def board():
    nothing_to_choose = {"floor": True, "input_choice": {"chosen": "all", "trainings": 0}}
    return [
        tuned("sehgnn-tuned", 0.951, uses_labels=True, seconds=140, search_seconds=123_456),
        tuned("gcn-tuned", 0.950),
        tuned("gat-tuned", 0.92, trials=4, seconds=None),
        tuned("han-tuned", 0.92, seconds=9),
        entry("majority-tuned", *around(0.11), seconds=0, **nothing_to_choose),
        tuned("gcn+ortho-tuned", 0.953, variant="ortho"),
        entry("gcn", 0.90, 0.92),
        entry("gcn-no-bias", *around(0.99), overrides={"bias": False}),
        entry(FORMULA, *around(0.8), about={"status": "rescored"}),
        *(tuned(name, mean, dataset="IMDB", dataset_fingerprint="1" * 64) for name, mean in IMDB.items()),
        entry("simple_hgn", 0.6, dataset="ACM", dataset_fingerprint="2" * 64),
        entry("gtn", 0.5, dataset="ACM", dataset_fingerprint="2" * 64),
        *(
            entry(name, *scores, dataset="Freebase", dataset_fingerprint="3" * 64)
            for name, scores in [("gcn", around(0.9)), ("gat", [0.2, 0.6]), ("han", [0.3]), ("rgcn", [0.05])]
        ),
        hostile_entry(),
        *(
            entry(LONG[:-1] + end, 1, 1, dataset=LONG, about={"notes": "n" * 500, "submitter": LONG})
            for end in "12"
        ),
        *contest(),
    ]


IMDB = {"sehgnn-tuned": 0.60, "gcn-tuned": 0.68, "gat-tuned": 0.64}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build_site(board(), tmp_path_factory.mktemp("a site #1"), shifts=shifts)


@pytest.fixture(scope="module")
def watched(browser):
    page, faults, requests = browser.new_page(), [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("requestfailed", lambda request: faults.append(request.url))
    page.on("request", lambda request: requests.append(request.url))
    return page, faults, requests


@pytest.fixture
def page(watched, site):
    """Whatever the test does, the pages must report no error and stay in their folder."""
    page, faults, requests = watched
    del faults[:], requests[:]
    page.set_viewport_size({"width": 1280, "height": 800})
    yield page
    assert faults == []
    assert requests and all(url.startswith(f"{site.parent.as_uri()}/") for url in requests)


@pytest.fixture
def visit(page, site):
    """Opens the one page whose name matches."""

    def visit(pattern):
        (path,) = site.parent.glob(pattern)
        page.goto(path.as_uri())

    return visit


def follow(page, link):
    with page.expect_navigation():
        page.locator("#datasets, nav").get_by_role("link", name=link).first.click()


def shown(page, selector):
    return [
        " ".join(each.split()) for each in page.locator(f"{selector} >> visible=true").all_text_contents()
    ]


def names(page):
    return shown(page, "#entries .name")


def test_the_front_page_has_mean_ranks_and_says_which_leads_are_real(page, visit):
    visit("index.html")
    assert shown(page, ".mean-ranks tbody tr") == [
        "GCN 1.50 level 95.00 (2) best 68.00 (1)",
        "SeHGNN labels as input 2.00 best 95.10 (1) 60.00 (3)",
        "GAT 2.50 92.00 (3) 64.00 (2)",
    ]
    (notes,) = shown(page, ".mean-ranks .facts")
    assert "a tuned row on each set: HAN, Majority." in notes and "ACM" in notes
    leads = dict(zip(shown(page, "#datasets a"), shown(page, ".lead"), strict=True))
    assert leads["DBLP"].startswith("Its lead is not shown to be real: 1 other row is level with it (")
    assert leads["IMDB"] == "Its lead is real: every other row is shown to be worse (largest p < 0.001)."
    assert leads["ACM"] == "Its lead cannot be judged: it has only one seed."
    assert leads["shop"] == "Its lead is not shown to be real: 1 other row has the same mean."


def test_tuned_rows_come_first_and_the_others_are_a_click_away(page, visit):
    visit("index.html")
    follow(page, "DBLP")
    assert (names(page), shown(page, "#entries .rank")) == (TUNED, ["1", "2", "3", "3", "5"])
    best, level, *behind = shown(page, "#entries td.verdict")
    assert (best, behind) == ("best", ["p < 0.001"] * 3) and re.fullmatch(r"level p = 0\.\d+", level)
    follow(page, "Presets")
    assert (names(page), shown(page, "#entries .rank")) == (["GCN", FORMULA], ["1", "2"])
    assert shown(page, "#entries summary .mark") == ["run here", "rescored"]
    follow(page, "Tuned variants")
    assert names(page) == ["GCN + Ortho"] and shown(page, ".gain")[0].startswith("+0.30 -")
    follow(page, "Ablations")
    assert names(page) == ["GCN (no-bias)"] and shown(page, ".gain")[0].startswith("+8.00 ")
    assert not any(page.locator("#entries .rank").all_text_contents()) and not shown(page, ".verdict")


def test_columns_sort_by_value_with_unknown_ones_last(page, visit):
    def order_after(heading):
        page.locator("#entries").get_by_role("button", name=heading).click()
        return names(page)

    visit("DBLP*.tuned.html")
    assert order_after("Rank") == TUNED[::-1]
    assert order_after("per seed") == ["Majority", "HAN", "GCN", "SeHGNN", "GAT"]
    assert order_after("per seed") == ["SeHGNN", "GCN", "HAN", "Majority", "GAT"]
    assert order_after("test Macro-F1") == TUNED
    assert order_after("Model") == sorted(TUNED)
    assert shown(page, "#entries [aria-sort]") == ["Model"]


def test_each_number_has_its_heading_and_a_missing_figure_its_reason(page, visit):
    visit("DBLP*.presets.html")
    first = page.locator("#entries tbody tr").first
    cells = dict(zip(shown(page, "#entries thead th"), first.locator("> *").all_text_contents(), strict=True))
    assert (cells["test Macro-F1"], cells["Seeds"], cells["per seed Seconds"]) == (
        "91.00 ± 1.00",
        "2",
        "10.0",
    )
    assert cells["published Macro-F1"].startswith("90.84 ± 0.32")
    assert "Lv et al. 2021" in page.locator(first.locator("sup a").get_attribute("href")).inner_text()
    assert set(shown(page, "#quoted .mark")) == {"quoted"}

    visit("ACM*.html")
    note = page.locator(page.locator("#entries tr", has_text="GTN").locator("sup a").get_attribute("href"))
    assert "No published figure for GTN. HGB's paper" in note.inner_text()
    assert shown(page, ".untested") == ["These rows are untested. One seed gives no interval and no test."]


def test_filters_hide_rows_in_the_table_and_the_charts_and_keep_their_ranks(page, visit):
    visit("DBLP*.tuned.html")
    page.get_by_label("Budget").select_option("16 trials")
    assert names(page) == ["SeHGNN", "GCN", "HAN"]
    page.get_by_label("Labels as input").select_option("no")
    assert names(page) == shown(page, "#scores .label") == shown(page, "#costs .label") == ["GCN", "HAN"]
    assert (shown(page, "#entries .rank"), shown(page, "#shown")) == (["2", "3"], ["2 of 5 rows"])
    assert [row["model"] for row in csv.DictReader(io.StringIO(page.input_value("#csv")))] == ["GCN", "HAN"]


def downloaded(page, kind):
    with page.expect_download() as download:
        page.get_by_role("link", name=f"Download {kind}").click()
    return download.value.path().read_text(encoding="utf-8")


def test_picked_rows_are_taken_as_latex_and_csv(page, visit):
    visit("DBLP*.tuned.html")
    for name in ("GCN", "SeHGNN"):
        page.get_by_label(f"Pick {name}").check()
    page.get_by_text("the 2 picked rows").click()
    best, level = csv.DictReader(io.StringIO(downloaded(page, "CSV")))
    assert [best[key] for key in ("model", "rank", "macro_f1", "best")] == ["SeHGNN", "1", "0.951", "True"]
    assert level["level"] == "True" and float(level["ci_low"]) < 0.95 < float(level["ci_high"])
    best, level = (line for line in downloaded(page, "LaTeX").splitlines() if r"\pm$\," in line)
    assert best.startswith(r"1 & SeHGNN & \textbf{95.10}") and r"\dagger" in level and r"\dagger" not in best


def test_the_caption_explains_the_marks_of_the_rows_that_are_taken(page, visit):
    def said():
        (caption,) = (line for line in page.input_value("#tex").splitlines() if line.startswith(r"\caption"))
        assert (
            "The lead of SeHGNN is not shown to be real" in caption and "corrected for the number" in caption
        )
        return [
            each in caption for each in ("is bold", "with 95.10, is not listed", "above every row that is")
        ]

    visit("DBLP*.tuned.html")
    assert said() == [True, False, True]
    page.get_by_label("Labels as input").select_option("no")
    assert said() == [False, True, True]
    page.get_by_label("Pick HAN").check()
    assert said() == [False, True, False]


def test_users_text_stays_text_in_exports_and_long_tables_fit_their_pages(page, visit, tmp_path):
    visit("DBLP*.presets.html")
    assert [*csv.DictReader(io.StringIO(page.input_value("#csv")))][1]["model"] == f"'{FORMULA}"
    tables = [page.input_value("#tex")]
    assert r"\textbackslash{}input\{x\} \$\textasciicircum{}\& 5\% \_\#" in tables[0]
    for pattern in ("DBLP*.tuned-variants.html", "text-svg*.html", "Freebase*.html", "shop*.html"):
        visit(pattern)
        for box in page.locator("textarea").all():  # the script's text, and the one for readers without it
            assert box.input_value() == box.text_content()
        tables.append(page.input_value("#tex"))
    assert [tables[-1].count(each) for each in (r"\begin{table*}", "is bold", "is not listed")] == [2, 1, 1]
    if pdflatex := shutil.which("pdflatex"):
        start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        (tmp_path / "paper.tex").write_text("\n".join([start, *tables, r"\end{document}"]), encoding="utf-8")
        done = subprocess.run([pdflatex, "-interaction=batchmode", "paper"], cwd=tmp_path, check=False)
        log = (tmp_path / "paper.log").read_text(errors="replace")
        assert (done.returncode, re.findall("^!.*|Overfull.*|.*too large.*", log, re.MULTILINE)) == (0, [])


def test_the_axis_fits_the_contenders_so_that_intervals_show_beside_the_dots(page, visit):
    visit("DBLP*.tuned.html")
    ticks = list(map(float, shown(page, "#scores .tick")))
    assert 90 <= ticks[0] < 92 and 95.1 < ticks[-1] <= 98
    first, *_, floor = page.locator("#scores > [data-row]").all()
    line, dot = (first.locator(each).first.bounding_box() for each in (".range", "circle"))
    assert line["width"] > 3 * dot["width"]
    assert floor.locator(".off").count() == 1 and "11.00" in floor.inner_text()
    dots = {
        each.locator(".label").text_content(): each.locator("circle").bounding_box()
        for each in page.locator("#costs .wide g").all()
    }
    assert sorted(dots, key=lambda name: dots[name]["x"]) == ["HAN", "GCN", "SeHGNN"]
    assert sorted(dots, key=lambda name: dots[name]["y"]) == ["SeHGNN", "GCN", "HAN"]


def test_a_contest_opens_on_each_teams_best_entry_and_lists_all_with_their_ids(page, visit):
    visit("index.html")
    follow(page, "shop")
    teams = shown(page, "#standings .team")
    assert teams[:2] == TEAMS[:2] and sorted(teams) == sorted(TEAMS)
    assert shown(page, "#standings .rank")[:3] == ["1", "1", "3"]
    ids, by = shown(page, "#entries .id"), shown(page, "#entries .by")
    assert sorted(ids) == sorted(f"#{number}" for number in range(1, 71))
    assert shown(page, "#standings .id") == [ids[by.index(f"by {team}")] for team in teams]
    assert "--dataset shop.npz" in page.locator("#entries pre").first.text_content()


def test_submitted_text_stays_text(page, visit):
    visit("index.html")
    assert page.locator("main img").count() == 0
    follow(page, HOSTILE)
    for place in ("h1", ".team", ".name", ".by", ".notes", ".warning", ".origin", ".label", "title"):
        assert HOSTILE in page.locator(place).first.text_content(), place
    assert page.locator("img").count() == 0 and page.locator("script").count() == 1


ENDS_OF_MEANS = """table => [...table.tBodies[0].rows].map(row => [...row.querySelectorAll('td:has(.spread)')]
  .map(cell => { const range = new Range(); range.selectNode(cell.firstChild);
    range.setEnd(cell.firstChild, cell.firstChild.data.trimEnd().length);
    return range.getBoundingClientRect().right }))"""


@pytest.mark.parametrize("width", [1280, 360])
def test_means_stand_below_each_other_whatever_their_deviations(page, visit, width):
    page.set_viewport_size({"width": width, "height": 800})
    visit("Freebase*.html")
    for table in ("#entries", "#quoted"):
        first, *others = page.locator(table).evaluate(ENDS_OF_MEANS)
        assert first and others and all(each == pytest.approx(first, abs=1) for each in others)


def test_a_table_fits_a_laptop_and_says_so_when_it_has_to_scroll(page, visit):
    visit("DBLP*.tuned.html")
    last = page.locator("#entries thead th").last.bounding_box()
    assert last["x"] + last["width"] <= 1280 - 16 and not shown(page, ".scrolls")
    page.set_viewport_size({"width": 900, "height": 800})
    page.locator(".scrolls:has(+ * > #entries)").wait_for()
    assert shown(page, ".scrolls") == ["Scroll the table sideways for more columns →"]


CUT_OFF = """() => [...document.querySelectorAll('.charts :is(text, .label, .value), .more pre, nav a')]
  .filter(each => { const box = each.getBoundingClientRect(); return box.left < 0 || box.right > 360 })
  .map(each => each.textContent)"""


def test_on_a_phone_only_the_tables_scroll_sideways_and_nothing_is_cut_off(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in {each.read_bytes(): each for each in site.parent.glob("*.html")}.values():
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path.name
        assert page.evaluate(CUT_OFF) == [], path.name
        box = page.locator("tbody th + td").first.bounding_box()
        assert box["x"] < 240, "the fixed column would hide the scores"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def test_pages_work_under_a_path_prefix_and_without_scripts(browser, site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=site.parents[1])) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        page = browser.new_page(java_script_enabled=False)
        page.goto(f"http://127.0.0.1:{server.server_port}/{site.parent.as_uri().rpartition('/')[2]}/")
        follow(page, "DBLP")
        assert names(page) == shown(page, "#scores .label") == TUNED
        assert not shown(page, "select, input, .plot.slim")
        page.get_by_text("as LaTeX or CSV").click()
        assert len(page.input_value("#csv").splitlines()) == 1 + len(TUNED) and page.is_visible("#csv")
        follow(page, "Presets")
        assert names(page) == ["GCN", FORMULA]
        page.close()
        server.shutdown()
