"""`hgb table`, and the rows that come from a board."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import hgb
from hgb.cli import main
from hgb.comparison import outcomes, plot, publishing
from hgb.comparison.description import Layout
from hgb.comparison.table import Block, make_table
from hgb.core.outputs import LIST
from hgb.core.result import costs
from hgb.leaderboard.stored import read_summary
from tests.comparison.running import rows
from tests.leaderboard.boards import ON_ACM, editing, leaderboard


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HGB_HOME", str(folder / "home"))
        for name, model in [("spread", "label_propagation"), ("guess", "random")]:
            hgb.run(model, "demo", seeds=3, out=folder / name)
        leaderboard("add", folder / "spread", folder / "guess", "--run-here", "--board", folder / "board")
    return folder


@pytest.fixture(autouse=True)
def here(made, private_home, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "here"))
    monkeypatch.setenv("HGB_HOME", str(made / "home"))
    for name in plot.FILES:
        monkeypatch.setitem(publishing.FILES, name, lambda table, name=name: _cheap_plot(table, name))


def _cheap_plot(table, name):
    return b"quicker than a plot" if name == "cost.png" or (name == "ranks.png" and table["ranks"]) else None


def command(*words, status=0):
    done = CliRunner().invoke(main, ["table", *map(str, words), "--json"], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stderr if status else json.loads(done.stdout)


@pytest.fixture
def shipped(monkeypatch):
    """The board's two floors, and rows of two made-up models. The plain row of `net` scores worst."""
    good, bad = sorted(read_summary(leaderboard("summary", "--board", "board")), key=lambda e: e["name"])
    net, tuned = (
        {"model": "net", "floor": False},
        {"overrides": {"lr": 1}, "tuning": {"trials": 4, "chosen": {"lr": 1}}},
    )
    stored = [
        *(good, bad),
        good | net | {"name": "a-net-wide", "overrides": {"hidden": 9}},
        good | net | {"name": "a-net+ortho", "variant": "ortho", "overrides": {"ortho": True}},
        good | net | tuned | {"name": "a-net-tuned"},
        bad | net | {"name": "net"},
        good | net | {"name": "elsewhere", "model": "far", "dataset_fingerprint": "0" * 64},
        good | net | {"name": "one seed", "model": "few", "runs": good["runs"][:1]},
    ]
    monkeypatch.setattr("hgb.leaderboard.stored.stored_results", lambda: stored)
    return stored


def test_a_run_its_loose_files_its_entry_and_its_stored_row_score_alike(shipped):
    found = rows(
        command("Run=spread", "Loose=spread/*.txt", "guess", "--dataset", "demo", "--base", "random")
    ) | {
        "Entry": rows(command("board", "--base", "random"))["label_propagation"],
        "Stored": rows(command("guess", "--stored", "label_propagation", "--base", "random"))[
            "label_propagation"
        ],
    }
    run = found["Run"]["metrics"]["macro_f1"]
    assert run["mean"] == json.loads(Path("spread/result.json").read_text())["metrics"]["macro_f1"]["mean"]
    for name in ("Loose", "Entry", "Stored"):
        score = found[name]["metrics"]["macro_f1"]
        assert score["interval"] == pytest.approx(run["interval"], rel=1e-4)
        assert score["difference"]["interval"] == pytest.approx(run["difference"]["interval"], rel=1e-4)
    facts = {name: (row["inputs"], row["uses_labels"], row["trials"]) for name, row in found.items()}
    assert (facts["Loose"], {facts[name] for name in ("Run", "Entry", "Stored")}) == (
        (None,) * 3,
        {("all", True, 0)},
    )
    assert not [file for file in Path().rglob("*.json") if "shifts" in file.read_text()]


def test_a_whole_number_of_megabytes_prints_alike_whether_it_was_measured_or_read():
    assert repr(costs([{"peak_memory_mb": 640}])) == repr(costs([{"peak_memory_mb": 640.0}]))


def test_a_comparisons_folder_gives_its_own_files_again(jobs, shipped):
    models = ["random", {"model": "label_propagation", "settings": {"steps": [1, 3]}}, "popularity"]
    asked = {"base": "label_propagation steps=1", "label": "tab:a"}
    table = hgb.compare(
        models,
        ["demo"],
        "both",
        seeds=2,
        floors=False,
        settings={},
        stored=["all"],
        titles={"net": "Net"},
        **asked,
    )
    again = hgb.table(["both"], "again", **asked)
    assert again["datasets"] == table["datasets"]
    for file in ("table.tex", "details.tex", "table.csv", "table.md"):
        assert Path("again", file).read_bytes() == Path("both", file).read_bytes()
    names = [
        line.partition(" & ")[0]
        for line in Path("both/table.tex").read_text().splitlines()
        if r"\pm$\," in line
    ]
    titles = ["Random", "Label propagation (steps=1)", "Label propagation (steps=3)", "Net"]
    assert names == [
        rf"{title}\textsuperscript{{{mark}}}" for title, mark in zip(titles, "abbc", strict=True)
    ]
    assert "written by `hgb compare`" in command("both", "--out", "both", status=1)
    assert "holds a table, but not its runs" in command("again", status=1)


@pytest.mark.parametrize(
    ("presets", "seeds", "stored"), [(True, 3, True), (True, 4, False), (False, 3, False)]
)
def test_a_floor_that_is_stored_alike_is_not_trained(monkeypatch, jobs, shipped, presets, seeds, stored):
    monkeypatch.setattr("hgb.comparison.cells.floors", lambda *_: ["random"])
    table = hgb.compare(["majority"], ["demo"], "out", seeds=seeds, presets=presets, stored=["all"])
    assert [row["stored"] for row in table["datasets"][0]["rows"] if row["model"] == "random"] == [stored]
    assert len(jobs) == seeds * (1 if stored else 2)


def test_inputs_that_a_comparison_was_given_say_so_even_if_they_are_the_default(jobs):
    models = [{"model": "majority", "settings": {"features": "all"}}, "random"]
    table = hgb.compare(models, ["demo"], "out", seeds=1, floors=False)
    assert {name: row["inputs_by"] for name, row in rows(table).items()} == {
        "majority": "user",
        "random": "validation",  # like any listed model that has only one choice
    }


def test_all_is_one_row_of_each_model_chosen_by_protocol(shipped):
    def chosen(*names, data=None, **options):
        return [
            row.name + " tuned" * bool(row.protocol.trials)
            for row in outcomes.stored_outcomes(names, data or hgb.load_dataset("demo"), 2, **options)
        ]

    assert chosen("all", presets=True) == ["label_propagation", "net", "random"]
    assert chosen("all", floors=False) == chosen("all", floors=False, trials=4) == ["net tuned"]
    shipped.append(shipped[-3] | {"name": "plain", "model": "plain"})
    assert chosen("all", floors=False) == ["net tuned", "plain"]
    assert chosen("all", trials=4) == ["label_propagation", "net tuned", "random"]
    assert chosen("all", "plain", floors=False, trials=4) == ["net tuned", "plain"]
    shipped.pop()
    assert (chosen("net"), chosen("net", presets=True)) == (["net tuned"], ["net"])
    assert chosen("a-net-tuned", "net+ortho", presets=True) == ["a-net-tuned tuned", "net+ortho"]
    assert chosen("random", "all", "a-net-wide", floors=False, taken=["Net"]) == ["random", "a-net-wide"]
    assert chosen("all", data=hgb.load_dataset("demo").with_label_rate(0.5)) == []
    assert [len(row.runs) for row in outcomes.stored_outcomes(["net"], hgb.load_dataset("demo"), 2)] == [2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stored": ["nett"]}, "Did you mean net"),
        ({"base": "gnc"}, "Unknown base"),
        ({"titles": {"x": "y"}}, "title"),
    ],
)
def test_a_wrong_name_shows_before_anything_trains(jobs, shipped, options, message):
    with pytest.raises(hgb.HGBError, match=message):
        hgb.compare(["gcn"], ["demo"], "out", **options)
    assert (jobs, Path("out").exists()) == ([], False)


def test_other_splits_and_label_rates_are_never_tested_together():
    for name, dataset, seeds in [("a", "demo-graphs", 2), ("b", "demo-graphs", 3), ("c", "demo-graphs:1", 2)]:
        hgb.run("random", dataset, seeds=seeds, out=name)
    hgb.run("random", "demo", seeds=2, label_rate=0.5, out="half")
    table = command("a", "b", "c", "Loose=b/*.txt", "half", "guess", "--dataset", "demo-graphs")
    assert {each["dataset"]: len(each["rows"]) for each in table["datasets"]} == {
        "demo-graphs (splits 0 1)": 1,
        "demo-graphs (splits 0 1 2)": 2,
        "demo-graphs:1": 1,
        "demo with 50% of labels": 1,
        "demo": 1,
    }
    assert all(row["metrics"]["accuracy"]["interval"] for row in rows(table, 1).values())


def test_a_plot_that_the_new_table_lacks_is_removed():
    for name in ("one", "two"):
        hgb.run("random", "demo-links", seeds=1, out=name)
    loose = []
    for name, run, links in [("A", "spread", "one"), ("B", "guess", "two")]:
        loose += [f"{name}={run}/*.txt", f"{name}={links}/*.txt"]
    table = command(*loose, "--dataset", "demo", "--dataset", "demo-links")
    assert [(row["model"], row["mean_rank"]) for row in table["ranks"]["rows"]] == [("A", 1.25), ("B", 1.75)]
    assert Path("table/ranks.png").exists()
    command("spread")
    assert not Path("table/ranks.png").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent"], "no file or folder at absent"),
        (["A=absent/*.txt"], "no file or folder at absent/*.txt"),
        (["spread/demo_1.txt"], "Give it as 'NAME=spread/demo_1.txt', with --dataset"),
        (["A=spread/*.txt", "A=spread/demo_1.txt", "--dataset", "demo"], "given twice"),
        (["A=spread/demo_1.txt", "--dataset", "demo-links"], "demo_1.txt"),
        (["A=spread", "a=guess"], "2 rows on demo are named A"),
        (["A=board"], "can name one run or entry"),
        (["."], "no run, comparison or board"),
        (["board", "--no-floors"], "only floors"),
        (["spread", "--base", "gcn"], "Choose from: label_propagation"),
        (["spread", "--label", "a}b"], "label"),
    ],
)
def test_mistakes_are_named_and_write_nothing(words, message):
    assert message in command(*words, status=1)
    assert not Path("table").exists()


def test_a_score_that_the_predictions_do_not_give_is_refused():
    Path("spread", LIST).unlink()
    with editing("spread/result.json") as result:
        result["runs"][1]["test"]["macro_f1"] = 1
    assert "result.json: The result gives 1 for run 2's macro_f1" in command("spread", status=1)


def test_a_users_file_is_not_replaced():
    Path("table").mkdir()
    Path("table/details.tex").write_text("mine")
    assert "details.tex was not written by hgb" in command("spread", status=1)
    assert [file.read_text() for file in Path("table").iterdir()] == ["mine"]


def test_on_acm_the_test_sample_leaves_gcn_level_with_simple_hgn(real_data, monkeypatch):
    summary = read_summary(leaderboard("summary", "--board", ON_ACM[0].parent))
    monkeypatch.setattr("hgb.leaderboard.stored.stored_results", lambda: summary)
    data = hgb.load_dataset("ACM")
    stored = outcomes.stored_outcomes(["gcn", "simple_hgn"], data, 5, presets=True)
    tables = make_table(Layout(), [Block(data, stored)]), hgb.table(ON_ACM, "out")
    shipped, rescored = (rows(each)["gcn"]["metrics"]["macro_f1"] for each in tables)
    assert shipped["level"]
    assert 0.1 < shipped["p_value"] < 0.4
    assert shipped["p_value"] == pytest.approx(rescored["p_value"], rel=0.01)
