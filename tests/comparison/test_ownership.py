"""A comparison replaces only what it wrote."""

import json
import shutil
from pathlib import Path

import pytest

import hgb

QUICK = {"settings": {"epochs": 2, "features": "all"}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, jobs):
    monkeypatch.chdir(tmp_path)


def compare(model="gcn", dataset="demo", out="out", **options):
    return hgb.compare([model], [dataset], out, **{"seeds": 1, "floors": False} | QUICK | options)


@pytest.mark.parametrize("file", ["table.tex", "demo/gcn/demo_1.txt"])
@pytest.mark.parametrize("earlier", [lambda: hgb.tune("gcn", "demo", "out", trials=1, **QUICK), compare])
def test_a_users_file_is_refused_before_anything_trains(file, earlier, jobs):
    earlier()
    Path("out", file).write_text("mine")
    jobs.clear()
    with pytest.raises(hgb.HGBError, match=rf"{file} (was not written by hgb|has changed since)"):
        compare(settings={"epochs": 1})
    assert (Path("out", file).read_text(), jobs) == ("mine", [])


def test_a_run_is_not_taken_for_a_cell():
    hgb.run("gcn", "demo", out="out/demo/gcn", **QUICK)
    with pytest.raises(hgb.HGBError, match="written by `hgb run`"):
        compare()


def test_the_files_of_tune_outlast_every_comparison():
    cell = Path("out/demo/gcn")
    hgb.tune("gcn", "demo", "out", trials=3, **QUICK)
    (cell / "demo_9.txt").write_text("mine")
    before = {file: file.read_bytes() for file in cell.glob("[!.]*")}
    for trials in (3, 0, 1, 0):
        compare(trials=trials)
        assert {file: file.read_bytes() for file in before} == before
        assert (cell / "compare-best.yaml").exists() == (trials == 1)


def test_its_own_search_does_not_outlast_its_result():
    choosing_inputs = {"settings": {"epochs": 2}}
    compare(trials=1, **choosing_inputs)
    assert Path("out/demo/gcn/best.yaml").exists()
    compare(**choosing_inputs)
    assert not Path("out/demo/gcn/best.yaml").exists()


def test_tune_leaves_an_edited_file_alone():
    hgb.tune("gcn", "demo", "out", trials=1, **QUICK)
    Path("out/demo/gcn/best.yaml").write_text("lr: 0.3")
    with pytest.raises(hgb.HGBError, match=r"best\.yaml has changed"):
        hgb.tune("gcn", "demo", "out", trials=2, **QUICK)


def test_a_folder_of_format_1_is_taken_over_without_a_loss():
    shutil.copytree(stored := Path(__file__).parent / "stored/v1", ".", dirs_exist_ok=True)
    Path("table/table.tex").write_text("perhaps mine")
    for _ in range(2):
        table = compare("gcn", "shop", "table")
    assert json.loads(Path("table/table.json").read_text()) == table
    assert Path("table/earlier-1/table.tex").read_text() == "perhaps mine"
    for file in (stored / "table").rglob("*.*"):
        places = [Path(each, file.relative_to(stored / "table")) for each in ("table", "table/earlier-1")]
        assert file.read_bytes() in [each.read_bytes() for each in places if each.exists()]
