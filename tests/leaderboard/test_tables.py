import csv
import json
import re
import shlex
from importlib.resources import files
from pathlib import Path

import pytest

from hgb import HGBError
from hgb.core.writing import locked
from hgb.datasets.registry import registry
from hgb.leaderboard.charts import ticks_over
from hgb.leaderboard.commands import reproduction
from hgb.leaderboard.published import quotes
from hgb.leaderboard.site import render_site
from hgb.leaderboard.tables import tables_of
from hgb.metrics import METRICS
from tests.leaderboard.boards import STORED, entries, hgb, leaderboard, refusal, stored_entry
from tests.leaderboard.made_up import tuned

pytestmark = pytest.mark.usefixtures("here")


def names(tables):
    return [[row.about["name"] for row in table.rows] for table in tables]


def test_different_fingerprints_never_share_a_table():
    same, other, near = stored_entry("same"), stored_entry("other"), stored_entry("near")
    other["dataset_fingerprint"] = "f" * 64
    near["dataset_fingerprint"] = near["dataset_fingerprint"][:60] + "ffff"
    assert names(tables_of([stored_entry(), other, same])) == [["gcn", "same"], ["other"]]
    with pytest.raises(HGBError, match="differ in their data"):
        tables_of([same, near])


def test_a_row_shows_its_inputs_and_labels_and_a_page_says_if_protocols_differ():
    old, chosen, fixed = stored_entry("old"), stored_entry("chosen"), stored_entry("fixed")
    chosen |= {"input_choice": {"chosen": "all", "trainings": 7}, "uses_labels": True}
    fixed["config"]["features"] = fixed["overrides"]["features"] = "<b>"
    mixed, alone = (list(render_site(each).values())[1] for each in ([old, chosen, fixed], [old]))
    shown = ["all (unknown)", "all (validation)", "&lt;b&gt; (user)", "yes", "unknown"]
    assert all(f'data-text="{each}"' in mixed for each in shown)
    assert "<b>" not in mixed
    assert ["protocols differ" in page for page in (mixed, alone)] == [True, False]


@pytest.mark.parametrize(("on_gpu", "hardware", "charted"), [(1, "CPU", 4), (3, "GPU", 3)])
def test_a_gpus_costs_are_marked_and_share_no_chart_with_a_cpus(on_gpu, hardware, charted):
    rows = [tuned(name, 0.9 + at / 100) for at, name in enumerate(["gcn", "gat", "han", "hgt", "rgcn"])]
    for each in rows[:on_gpu]:
        each["provenance"]["device"] = "A card"
    page = list(render_site(rows).values())[1]
    assert page.count(">10.0 <small>GPU</small>") == on_gpu
    chart = re.search('<section id="costs">.*?</svg>', page, re.DOTALL)[0]
    assert f"one seed's on a {hardware}" in chart
    assert chart.count("<circle") == charted


def test_different_splits_never_share_a_table(runs):
    leaderboard("add", "splits", "--name", "all")
    for name, numbers in [("first", [1]), ("last", [3]), ("shuffled", [3, 1, 2])]:
        loose = [f"splits/demo-graphs_{number}.txt" for number in numbers]
        leaderboard("add", *loose, "--dataset", "demo-graphs", "--name", name)
    tables = tables_of(entries())
    assert names(tables) == [["first"], ["all", "shuffled"], ["last"]]
    assert [table.splits_text for table in tables] == ["split 0", "splits 0 to 2", "split 2"]
    assert list(tables[0].metrics) == ["accuracy", "macro_f1", "roc_auc", "average_precision"]


def test_the_order_of_an_entrys_keys_does_not_choose_the_ranking_metric(runs):
    leaderboard("add", "links")
    (table,) = tables_of(json.loads(json.dumps(entries(), sort_keys=True)))
    assert list(table.metrics) == ["ndcg@20", "recall@20", "roc_auc", "mrr"]


@pytest.mark.parametrize(
    "flags",
    [
        "--model label_propagation --dataset demo --seeds 2 --features paper,author:zeros "
        "--set alpha=3e-05 --set steps=2 --set row_normalise=yes --backend torch",
        "--model random --dataset demo-graphs --seeds 2",
        "--model random --dataset demo-graphs:0 --seeds 2",
        "--model random --dataset demo-graphs:3",
    ],
)
def test_the_shown_command_reproduces_its_row(flags):
    hgb("run", *flags.split(), "--out", "first")
    leaderboard("add", "first")
    threads, program, *words = shlex.split(reproduction(*entries()))
    assert (threads.partition("=")[0], program) == ("OMP_NUM_THREADS", "hgb")
    hgb(*words, "--out", "second")
    leaderboard("add", "second", "--name", "second")
    first, second = entries()
    assert first["entry"]["predictions"] == second["entry"]["predictions"]
    assert (first["config"], first["metrics"]) == (second["config"], second["metrics"])
    assert first["provenance"] == second["provenance"]


def test_the_command_names_a_users_model_data_and_device():
    entry = stored_entry() | {"dataset": "my shop", "overrides": {"ortho": True, "directed": False}}
    entry["provenance"] |= {"data": "user", "source": "my.py:Net", "device": "cuda:1", "backend": "torch"}
    assert reproduction(entry) == (
        "OMP_NUM_THREADS=1 hgb run --model my.py:Net --dataset 'my shop' --seeds 2 --device cuda "
        "--ortho --set directed=false"
    )


def test_runs_that_no_command_gives_show_none():
    entry = stored_entry(status="rescored")
    entry["runs"][1]["seed"] = 7
    assert reproduction(entry) is None


def test_submitted_text_stays_one_word_of_the_command():
    entry = stored_entry() | {"model": "a; echo b", "overrides": {"lr": "$(echo 'c')"}}
    words = shlex.split(reproduction(entry))
    assert (words[4], words[-1]) == ("a; echo b", "lr=$(echo 'c')")


@pytest.mark.parametrize(
    ("fields", "provenance", "status", "trials", "published"),
    [
        ({"overrides": {}}, {}, "run here", 0, True),
        ({"tuning": {"trials": 9, "chosen": {"epochs": 3}}}, {}, "run here", 9, True),
        ({"tuning": {"trials": 9, "chosen": {"lr": 0.1}}}, {}, "run here", None, False),
        ({}, {}, "run here", None, False),
        ({"overrides": {}}, {}, "rescored", 0, False),
        ({"overrides": {}}, {"source": "my.py:Net"}, "run here", None, False),
        ({"overrides": {"ortho": True}, "variant": "ortho"}, {}, "run here", 0, False),
        ({"overrides": {}}, {"data": "user"}, "run here", 0, False),
    ],
)
def test_a_budget_and_a_published_figure_show_only_where_they_apply(
    fields, provenance, status, trials, published
):
    entry = stored_entry(status=status) | {"dataset": "DBLP", **fields}
    entry["provenance"] |= {"data": "official", **provenance}
    (row,) = tables_of([entry])[0].rows
    assert (row.trials, bool(row.published)) == (trials, published)


@pytest.mark.parametrize("scores", [(0, 0), (1, 1), (0.5, 0.5), (0.9301, 0.9302), (0, 1), (0.07, 0.29)])
def test_the_charts_axis_spans_every_score(scores):
    ticks = ticks_over(100 * min(scores), 100 * max(scores))
    assert 0 <= ticks[0] <= 100 * min(scores) <= 100 * max(scores) <= ticks[-1] <= 100
    assert 2 <= len(ticks) <= 6


def test_every_published_figure_is_quoted_with_its_own_source():
    text = files("hgb.leaderboard").joinpath("published.csv").read_text(encoding="utf-8")
    rows = [row for row in csv.DictReader(text.splitlines()) if row["mean"]]
    listed = [(r["dataset"], r["title"], r["metric"], float(r["mean"]), r["source"]) for r in rows]
    quoted = [
        (dataset, quote.title, metric, round(METRICS[metric].scale * figure.mean, 6), figure.source)
        for dataset in registry()
        for quote in quotes(dataset)
        for metric, figure in quote.figures.items()
        if metric in METRICS and figure.source
    ]
    assert sorted(quoted) == sorted(listed)


def test_a_site_is_built_by_one_command_at_a_time():
    with locked(Path("site")):
        assert "Another command is writing" in refusal("build", "--board", STORED)
    assert not list(Path("site").iterdir())


def test_a_build_replaces_its_own_pages_and_no_others():
    leaderboard("build", "--board", STORED)
    Path("site/about.html").write_text("mine")
    Path("leaderboard").mkdir()
    leaderboard("build")
    assert sorted(page.name for page in Path("site").glob("*.html")) == ["about.html", "index.html"]

    leaderboard("build", "--board", STORED)
    Path("site/index.html").write_text("mine")
    assert "not from hgb" in refusal("build")
    assert Path("site/index.html").read_text() == "mine"
