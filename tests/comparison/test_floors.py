"""Floors that a comparison adds, and floors that the user lists."""

import json

import pytest
from click.testing import CliRunner

import hgb
from hgb.cli import main
from hgb.comparison import cells, formats
from hgb.core.out_of_memory import OutOfMemory
from hgb.models import ease, linear
from tests.comparison.made_up import row, table_of
from tests.comparison.running import rows


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr("hgb.comparison.publishing.FILES", formats.FILES)


def short_of_memory(*_, **__):
    raise OutOfMemory("It needs 9 GB.")


@pytest.mark.parametrize(
    ("module", "limit", "value", "cause"),
    [
        (linear, "FLOOR_OUTPUTS", 719, "are 720, and its limit is 719"),
        (linear, "FLOOR_EDGES", 10, "edges, and its limit is 10"),
        (linear, "reserve", short_of_memory, "It needs 9 GB"),
        (ease, "FLOOR_SIDES", 400, "rows in all, and its limit is 400"),
        (ease, "FLOOR_LINKS", 10, "links, and its limit is 10"),
    ],
)
def test_a_floor_that_does_not_fit_is_left_out_and_nothing_fails(
    module, limit, value, cause, tmp_path, jobs, monkeypatch
):
    name, dataset = ("linear", "demo") if module is linear else ("ease", "demo-links")
    monkeypatch.setattr(module, limit, value)
    monkeypatch.setattr(cells, "floors", lambda *_: [name])
    flags = f"compare --models random --datasets {dataset} --seeds 1 --json --out".split()
    done = CliRunner().invoke(main, [*flags, str(tmp_path / "out")], catch_exceptions=False)
    assert done.exit_code == 0
    assert rows(table := json.loads(done.stdout))[name]["status"] == "left out"
    assert cause in (tmp_path / "out/table.txt").read_text()
    assert hgb.table([tmp_path / "out"], tmp_path / "again")["datasets"] == table["datasets"]


def test_a_listed_floor_is_tuned_and_ranked_whatever_its_size(tmp_path, jobs, monkeypatch):
    monkeypatch.setattr(linear, "FLOOR_EDGES", 10)
    monkeypatch.setattr(cells, "floors", lambda *_: ["linear", "label_propagation"])
    settings = {"epochs": 2, "penalty": 1.0, "features": "all"}
    sets = ["demo", "demo-values"]
    table = hgb.compare(["linear", "random"], sets, tmp_path / "out", seeds=1, trials=1, settings=settings)
    assert [each["model"] for each in table["ranks"]["rows"]] == ["linear", "random"]
    listed, added = rows(table)["linear"], rows(table)["label_propagation"]
    assert (listed["floor"], listed["trials"], listed["settings"]) == (False, 1, {"penalty": 1.0})
    assert (added["floor"], added["settings"]) == (True, {})
    assert json.loads((tmp_path / "out/demo/linear/result.json").read_text())["floor"]  # for a board
    assert hgb.table([tmp_path / "out"], tmp_path / "again")["ranks"] == table["ranks"]


@pytest.mark.parametrize("file", ["table.txt", "table.md", "table.tex", "details.tex"])
@pytest.mark.parametrize(("score", "is_ahead"), [(0.9, True), (0.8, False), (0.7, False)])
def test_a_note_names_a_floor_that_is_ahead_of_every_model(file, score, is_ahead):
    text = formats.FILES[file](table_of([row("net", 0.8), row("simple", score, floor=True)]))
    assert ("A floor is ahead of every model on demo in Macro-F1 and Micro-F1: simple." in text) == is_ahead
