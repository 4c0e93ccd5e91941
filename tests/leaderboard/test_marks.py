"""The site and a comparison say alike whether a lead is real, and which row they mean."""

import csv
import html
import io
import re

import numpy as np
import pytest

from hgb.comparison import formats
from hgb.evaluation.jackknife import GROUPS
from hgb.evaluation.significance import Estimate
from hgb.leaderboard.exports import as_csv, as_latex
from hgb.leaderboard.site import render_site
from hgb.leaderboard.tables import tables_of
from tests.comparison.made_up import row, table_of
from tests.leaderboard.made_up import around, entry, submission, tuned

pytestmark = pytest.mark.usefixtures("here")

BEST, NEAR, FAR, WILD = around(0.9), around(0.8995), around(0.5), [0.05, 0.45, 0.85]
TWO, NOT_WORSE = [0.88, 0.91], "1 other row is not shown to be worse"


def steady(made):
    """No group of test items moves the scores, as in a comparison's made-up rows."""
    return [{"macro_f1": np.zeros(GROUPS)} for _ in made["runs"]]


def texts(board):
    pages = render_site(board, shifts=steady).items()
    return {name: " ".join(html.unescape(re.sub("<[^>]*>", "", page)).split()) for name, page in pages}


def column(text, name):
    return [each[name] for each in csv.DictReader(io.StringIO(text))]


def board_of(scores):
    return [entry(f"net{at}", *own) for at, own in enumerate(scores)]


@pytest.mark.parametrize(
    ("scores", "lead", "levels"),
    [
        ([BEST, FAR], "is real: every other row is shown to be worse", ["False"]),
        ([[0.9, 0.901], [0.5, 0.501]], "is real: every other row", ["False"]),
        (
            [BEST, FAR, [0.1]],
            "is real among the tested rows: each is shown to be worse, and 1",
            ["False", ""],
        ),
        ([BEST, BEST], "is not shown to be real: 1 other row has the same mean", ["False"]),
        (
            [BEST, BEST, NEAR],
            "is not shown to be real: 1 other row has the same mean, and 1",
            ["False", "True"],
        ),
        ([BEST, NEAR, FAR], "is not shown to be real: 1 other row is level with it", ["True", "False"]),
        ([BEST, FAR, WILD], f"is not shown to be real: {NOT_WORSE}", ["False", "False"]),
        (
            [[0.89, 0.93], NEAR],
            f"cannot be judged: its 2 seeds are too few to call a row level, and {NOT_WORSE}",
            [""],
        ),
        ([BEST, TWO, FAR], f"cannot be judged: {NOT_WORSE}, but 2 seeds are too few", ["", "False"]),
        (
            [BEST, [0.89], FAR],
            "cannot be judged: the second row is untested, as it has only one",
            ["", "False"],
        ),
        ([[0.95], BEST], "cannot be judged: it has only one seed", [""]),
    ],
)
def test_every_table_says_whether_the_lead_is_real_and_leaves_level_blank_where_unknown(scores, lead, levels):
    (table,) = tables_of(board := board_of(scores), steady)
    pages, group = texts(board), table.groups[0]
    assert f"Its lead {lead}" in pages["index.html"]
    assert f"The lead of net0 {lead}" in pages[f"{table.key}.html"].partition("Needs")[0]
    assert f"The lead of net0 {lead}" in as_latex(table, group).text
    assert column(as_csv(table, group).text, "level")[1:] == levels

    compared = table_of([row(f"net{at}", *own) for at, own in enumerate(scores)])
    for file in ("table.txt", "table.md", "table.tex", "details.tex"):
        assert f"the lead of net0 in Macro-F1 and Micro-F1 {lead}" in formats.FILES[file](compared)
    assert column(formats.as_csv(compared), "level")[2::2] == levels


def test_a_comparison_judges_each_metric_on_its_own():
    rows = [row("a", *BEST), row("b", *FAR)]
    for run, score in zip(rows[1].runs, around(0.9005), strict=True):
        run["test"]["micro_f1"] = score
    text = formats.FILES["table.tex"](table_of(rows))
    assert "lead of a in Macro-F1 is real" in text and "lead of b in Micro-F1 is not shown" in text
    assert "above every row that is" in text and "corrected for the number of rows" in text


@pytest.mark.parametrize(
    ("scores", "why"),
    [
        ([BEST, FAR, WILD], "a higher row is shown worse"),
        ([BEST, TWO], "too few seeds"),
        ([[0.89, 0.93], NEAR], "best has few seeds"),
    ],
)
def test_a_row_with_a_large_p_and_no_mark_says_why(scores, why):
    (table,) = tables_of(board := board_of(scores), steady)
    assert re.search(rf"p = 0\.\d+ {why}", texts(board)[f"{table.key}.html"])
    assert "above every row that is. Both rows need 3 seeds." in as_latex(table, table.groups[0]).text


def test_a_p_just_below_the_level_is_not_rounded_up_to_it(monkeypatch):
    monkeypatch.setattr(Estimate, "p_value", lambda _: 0.04999)
    (table,) = tables_of(board := board_of([BEST, FAR]), steady)
    assert "is real: every other row is shown to be worse (largest p < 0.05)" in texts(board)["index.html"]
    assert float(column(as_csv(table, table.groups[0]).text, "p_value")[1]) < 0.05


def test_in_latex_a_score_without_a_deviation_keeps_the_room_of_one():
    for scores, count in [([BEST, [0.5]], 2), ([[0.9], [0.5]], 0)]:
        (table,) = tables_of(board_of(scores), steady)
        compared = table_of([row(f"net{at}", *own) for at, own in enumerate(scores)])
        made = [formats.FILES[file](compared) for file in ("table.tex", "details.tex")]
        made.append(as_latex(table, table.groups[0]).text)
        assert [each.count(r"50.00\phantom") + each.count(r"50.00}\phantom") for each in made] == [count] * 3


def test_unranked_rows_are_neither_best_nor_level_in_the_csv():
    (table,) = tables_of([entry("gcn", *BEST), entry("gcn-a", *NEAR, overrides={"bias": False})], steady)
    text = as_csv(table, table.groups[-1]).text
    assert column(text, "best") + column(text, "level") == ["", ""]


def test_entries_of_one_name_are_told_apart_by_team_and_id():
    board = [submission(1, "A", *BEST, name="linear"), submission(2, "A", 0.8, name="linear")]
    (table,) = tables_of(board := [*board, submission(3, "B", *TWO, name="linear")], steady)
    standings, entries = texts(board)[f"{table.key}.html"].split("Every submission that counts")
    assert "The lead of linear #1 by A cannot be judged" in standings
    assert "Untested: linear #2 by A." in entries
    assert r"3 & linear \#2 & A &" in as_latex(table, table.groups[0]).text


@pytest.mark.parametrize(
    ("part", "teams", "titles"),
    [
        ("public", "", ["Tuned baselines", "Baselines"]),
        ("public", "AB", ["All entries and baselines", "Tuned baselines", "Baselines"]),
        ("private", "AB", ["Final entries and baselines", "Tuned baselines", "Baselines"]),
    ],
)
def test_a_contests_groups_are_named_for_what_they_hold(part, teams, titles):
    terms = {"contest": {"id": "c", "part": part, "status": "", "scoring": f"Scores are on the {part} part."}}
    host = {"dataset": "shop", "data": "user", "about": terms}
    board = [entry("gcn", *FAR, **host), tuned("gat", 0.6, **host)]
    (table,) = tables_of(board + [submission(at, team, 0.7, **terms) for at, team in enumerate(teams, 1)])
    assert [group.title for group in table.groups] == titles
    assert ("no team has an entry" in table.groups[-1].about) == (not teams)
    assert f"on the {part} part." in as_latex(table, table.groups[0]).text
