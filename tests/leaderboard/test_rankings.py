"""What is ranked with what, and where the marks come from."""

import csv
import html
import io
import json
import random
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from hgb import import_dataset, load_dataset
from hgb.cli import main
from hgb.datasets.public_file import public_file
from hgb.leaderboard.charts import Chart
from hgb.leaderboard.entries import read_entry
from hgb.leaderboard.overview import rankings
from hgb.leaderboard.shifts import NO_DATA, OTHER_SCORES, stored_shifts
from hgb.leaderboard.site import render_site
from hgb.leaderboard.stored import read_summary
from hgb.leaderboard.tables import tables_of
from hgb.leaderboard.titles import TITLES
from hgb.metrics import METRICS
from hgb.models import BUILT_IN
from tests.hgb_files import small_files, write_folder
from tests.leaderboard.boards import ON_ACM, editing, entries, entry_files, hgb, leaderboard, read
from tests.leaderboard.made_up import around, contest, entry, shifts, submission, tuned
from tests.server.hosting import exam_files

pytestmark = pytest.mark.usefixtures("here")


def grouped(board):
    (table,) = tables_of(board, shifts)
    return {group.name: [each.row.about["name"] for each in group.rows] for group in table.groups}


def built(pattern, *flags):
    """A page's text, and the command's warnings."""
    done = CliRunner().invoke(main, ["leaderboard", "build", *map(str, flags)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    (page,) = Path("site").glob(pattern)
    return html.unescape(page.read_text(encoding="utf-8")), done.stderr


def exported(page):
    return list(csv.DictReader(io.StringIO(re.search(r'<textarea id="csv".*?>(.*?)</', page, re.DOTALL)[1])))


def test_every_built_in_model_has_a_proper_name():
    assert TITLES.keys() == BUILT_IN.keys()


def test_a_row_has_its_models_proper_name_only_where_it_had_hgbs():
    own = entry("gcn", 0.1)
    own["provenance"]["source"] = "my.py:gcn"
    board = [
        entry("simple_hgn-no-l2", 0.6),
        entry("sage+ortho", 0.5, variant="ortho"),
        tuned("gat-tuned", 0.4),
    ]
    board += [entry("gcnx", 0.3, model="gcn"), entry("gcn", 0.2, about={"submitter": "a"}), own]
    titles = ["Simple-HGN (no-l2)", "GraphSAGE + Ortho", "GAT (tuned)", "gcnx", "gcn", "gcn"]
    assert [row.title for row in tables_of(board)[0].rows] == titles


def test_rows_are_grouped_by_what_they_record_and_not_by_their_names():
    idle, chosen = ({"input_choice": {"chosen": "all", "trainings": count}} for count in (0, 4))
    untuned = [entry("gcn-tuned", 0.9), entry("auto-a", 0.8, **idle), entry("gat", 0.7, **chosen)]
    untuned += [entry("gcn-b", 0.6, **idle), entry("han", 0.5, overrides={"lr": 1})]
    assert grouped(untuned) == {"presets": ["gcn-tuned", "auto-a", "gat", "gcn-b", "han"]}

    by_hand = {"overrides": {"lr": 0.1, "bias": False}}
    searched = [tuned("gcn", 0.3), tuned("gcn-c", 0.99, **by_hand), tuned("rgcn", 0.2, **by_hand)]
    assert grouped([*untuned, *searched, tuned("gcn-d", 0.4, variant="ortho")]) == {
        "tuned": ["auto-a", "gcn", "rgcn"],
        "presets": ["gcn-tuned", "gat", "gcn-b", "han"],
        "tuned-variants": ["gcn-d"],
        "ablations": ["gcn-c"],
    }


def test_a_tuned_comparison_stays_together_and_has_the_marks_of_compare(jobs):
    words = ["--models", "label_propagation", "--datasets", "demo", "--seeds", 3, "--trials", 2]
    hgb("compare", *words, "--set", "steps=2", "--out", "searched")
    leaderboard("add", "searched", "--run-here", "--suffix=-tuned")
    page, warnings = built("demo-*.html")
    compared = read("searched/table.json")["datasets"][0]["rows"]
    assert len(compared) > 2 and not warnings and "no other can be tested" not in page
    for ours, theirs in zip(exported(page), compared, strict=True):
        score = theirs["metrics"]["macro_f1"]
        assert (ours["model"], ours["best"], ours["level"]) == (
            theirs["title"],
            *(str(score[k]) for k in ("best", "level")),
        )
        assert float(ours["p_value"] or 0) == pytest.approx(score["p_value"] or 0, rel=0.01)
        assert [float(ours["ci_low"]), float(ours["ci_high"])] == pytest.approx(score["interval"], abs=5e-5)


def test_pages_hold_nothing_of_the_shifts_but_rounded_verdicts():
    def nudged(made):
        return [{"macro_f1": each["macro_f1"][::-1] * (1 + 1e-9)} for each in shifts(made)]

    board = [tuned("gcn", 0.9), tuned("gat", 0.897), tuned("gcn+ortho", 0.91, variant="ortho"), *contest(5)]
    assert render_site(board, shifts=shifts) == render_site(board, shifts=nudged) != render_site(board)


def test_entries_with_stored_scores_are_tested_without_their_data(runs, private_home, monkeypatch):
    leaderboard("add", "nodes", "floor", "--run-here")
    with_data, shipped = exported(built("demo-*.html")[0]), read_summary(leaderboard("summary"))
    monkeypatch.setattr("hgb.leaderboard.shifts.stored_results", lambda: shipped)
    monkeypatch.setenv("HGB_HOME", str(private_home))
    page, warnings = built("demo-*.html")
    assert float(exported(page)[1]["p_value"]) == pytest.approx(float(with_data[1]["p_value"]), rel=0.02)
    assert not warnings and not list(private_home.iterdir())

    rescored = read_entry(entry_files()[0])
    assert stored_shifts(rescored) != NO_DATA
    rescored["runs"][0]["test"]["macro_f1"] += 0.001  # as on a part of the test set
    assert stored_shifts(rescored) == NO_DATA


def test_a_build_downloads_nothing_and_says_why_rows_are_untested(real_data, private_home, monkeypatch):
    monkeypatch.setenv("HGB_HOME", str(private_home))
    monkeypatch.setattr("hgb.leaderboard.shifts.stored_results", list)
    Path("leaderboard").mkdir()
    Path("leaderboard/gcn.json").write_bytes(ON_ACM[0].read_bytes())
    page, warnings = built("ACM-*.html")
    assert f"These rows are untested.</strong> {NO_DATA}" in page and "hgb datasets fetch ACM" in warnings
    assert CliRunner().invoke(main, ["leaderboard", "build", "--dataset", "ACM"]).exit_code == 1
    assert not [path for path in private_home.rglob("*") if path.is_file() and path.stat().st_size]


def commands(page):
    return [shlex.split(each)[2:] for each in re.findall("<pre>(.*?)</pre>", page)]


def test_a_users_set_is_tested_where_it_is_at_hand_and_its_command_runs(private_home, monkeypatch):
    monkeypatch.setenv("HGB_HOME", str(private_home))
    folder = write_folder(Path("elsewhere/exam"), exam_files())
    hgb("run", "--model", "random", "--dataset", folder, "--seeds", 2, "--out", "first")
    leaderboard("add", "first", "--dataset", folder)
    page, warnings = built("exam-*.html")
    assert NO_DATA in page and "--dataset" in warnings and not exported(page)[0]["ci_low"]
    assert exported(built("exam-*.html", "--dataset", folder)[0])[0]["ci_low"]

    for files in (exam_files(), small_files()):  # the second leaves the row's data as a kept revision
        import_dataset(write_folder(Path(f"import {len(files['node.dat'])}"), files), "exam", overwrite=True)
        page, warnings = built("exam-*.html")
        assert exported(page)[0]["ci_low"] and not warnings
        assert json.loads(hgb(*commands(page)[0], "--json"))["metrics"] == entries()[0]["metrics"]

    with editing(entry_files()[0]) as forged:
        forged["runs"][0]["test"]["macro_f1"] += 0.1
    assert OTHER_SCORES in built("exam-*.html")[0]


def test_a_hosted_sets_commands_run_for_an_entrant_and_for_the_host(monkeypatch):
    folder = write_folder(Path("host/exam"), exam_files())
    hgb("run", "--model", "random", "--dataset", folder, "--out", "first")
    leaderboard("add", "first", "--dataset", folder)
    hosted = [{"name": "exam", "download": "exam.npz", "task": "node_classification", "test_items": 300}]
    site = render_site(entries(), hosted, dict.fromkeys(["quota", "megabytes", "runs", "name", "notes"], 1))
    (page,) = (text for name, text in site.items() if name.startswith("exam-"))
    for_entrants, for_the_host = commands(html.unescape(page))
    Path("exam.npz").write_bytes(public_file(load_dataset(folder)))
    hgb(*for_entrants)
    assert Path("my-run/exam_1.txt").read_bytes() == Path("first/exam_1.txt").read_bytes()
    scores = entries()[0]["metrics"]
    monkeypatch.chdir("host")
    assert json.loads(hgb(*for_the_host, "--json"))["metrics"] == scores


def test_equal_scores_are_listed_by_arrival_however_the_entries_come():
    late = {"dataset": "shop", "data": "user"}
    board = [
        entry("z", 0.5, about={"date": "2030-05-31"}, **late),
        submission(9, "Zebra", 0.5, received="2030-06-01T01:00:00+02:00"),
        submission(2, "Zebra", 0.5),
        submission(3, "Mole", 0.5, received="2030-06-01T00:02:00+00:00", name="a"),
        submission(4, "Ant", 0.1 + 0.2 + 0.2 + 1e-15),
        entry("a", 0.5, about={"date": "2030-06-02"}, **late),
        entry("b", 0.5, about={"date": "2030-06-02"}, **late),
        submission(1, "Bee", 0.4),
    ]
    site = render_site(board)
    for seed in range(3):
        (table,) = tables_of(shuffled := random.Random(seed).sample(board, len(board)))
        assert [each.row.entry for each in table.groups[0].rows] == board
        assert [each.rank for each in table.groups[0].rows] == [1] * 7 + [8]
        standings = [(each.rank, each.row.about["id"]) for each in table.standings.rows]
        assert standings == [(1, 9), (1, 3), (1, 4), (4, 1)]
        assert render_site(shuffled) == site


def test_an_entry_that_does_not_count_is_in_no_ranking():
    board = [submission(1, "A", 0.9, name="passed over", counts=False), submission(2, "A", 0.5)]
    (table,) = tables_of(board := [*board, submission(3, "B", 0.6)])
    assert [each.row.submitter for each in table.standings.rows] == ["B", "A"]
    assert "passed over" not in render_site(board)["index.html"] and len(table.groups[0].rows) == 2


def test_each_entrys_shifts_are_asked_for_once():
    asked, board = [], [*contest(20), entry("gcn", *around(0.8), dataset="shop", data="user")]
    render_site(
        [*board, submission(21, "A", 0.5)], shifts=lambda each: asked.append(id(each)) or shifts(each)
    )
    assert sorted(asked) == sorted(map(id, board))


def test_a_small_set_does_not_take_most_models_out_of_the_mean_ranks():
    scores = {"A": {"gcn": 0.9, "gat": 0.8, "han": 0.8}, "B": {"gcn": 0.7, "gat": 0.8, "han": 0.9}}
    scores["C"] = {"gcn": 0.5, "gat": 0.6}
    board = [
        tuned(model, mean, dataset=name, dataset_fingerprint=name * 64)
        for name, own in scores.items()
        for model, mean in own.items()
    ]
    board.append(tuned("gcn-a", 0.99, trials=64, dataset="B", dataset_fingerprint="B" * 64))
    found = [
        ([(line.cells[0][0].title, line.mean_rank) for line in each.lines], each.left_out, each.other_sets)
        for each in rankings(tables_of(board))
    ]
    assert found == [
        ([("HAN", 1.75), ("GCN", 2), ("GAT", 2.25)], [], ["C"]),
        ([("GAT", 4 / 3), ("GCN", 5 / 3)], ["HAN"], []),
    ]


def test_a_group_is_ranked_by_the_first_metric_that_all_its_rows_have():
    board = [tuned("gcn", 0.9), entry("gcn", 0.8), entry("gat", 0.7)]
    for made in board:
        made["metric_info"] = [METRICS[name].to_json() for name in ("macro_f1", "micro_f1")]
    del board[2]["metrics"]["macro_f1"], board[2]["runs"][0]["test"]["macro_f1"]
    assert [group.metric.name for group in tables_of(board)[0].groups] == ["macro_f1", "micro_f1"]
    said = [name for name, page in render_site(board).items() if "since not all have Macro-F1" in page]
    assert [name.split(".")[1] for name in said] == ["presets"]


def test_neither_a_broken_entry_nor_a_far_figure_nor_a_wide_interval_stretches_the_axis():
    means = {"gcn": 0.91, "gat": 0.93, "han": 0.92, "hetsann": 0.92, "hgt": 0.925, "rgcn": 0.05}
    board = [entry(name, *around(mean)) for name, mean in means.items()] + [entry("gtn", 0.9, 0.94)]
    chart = Chart(tables_of(board, shifts)[0].groups[0])
    assert 88 <= chart.ticks[0] < chart.ticks[-1] <= 96 and chart.off_axis == 1


def test_a_floor_close_behind_the_only_model_is_on_the_axis():
    floors = [entry(name, *around(mean), floor=True) for name, mean in [("linear", 0.922), ("random", 0.25)]]
    chart = Chart(tables_of([entry("gcn", *around(0.93)), *floors], shifts)[0].groups[0])
    assert [bool(each.mark) for each in chart.rows.values()] == [True, False, False]
    assert chart.spans(0.922) and chart.off_axis == 1


SIZES = st.one_of(st.sampled_from([0, 1, 1e-300, 9e17]), st.floats(0, 1e17))


@given(st.lists(st.tuples(st.lists(SIZES, min_size=1, max_size=3), SIZES), min_size=1, max_size=6))
def test_no_scores_or_times_break_a_live_page(rows):
    board = [submission(at, "AB"[at % 2], *scores) for at, (scores, _) in enumerate(rows)]
    for made, (_, seconds) in zip(board, rows, strict=True):
        made["metric_info"] = [METRICS["mae"].to_json() | {"name": "macro_f1"}]
        made["runs"] = [run | {"seconds": seconds} for run in made["runs"]]
    page = next(text for name, text in render_site(board, shifts=shifts).items() if name.startswith("shop"))
    assert not re.search(r"\b(nan|inf)\b", page)
