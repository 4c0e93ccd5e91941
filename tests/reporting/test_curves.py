"""The curves that a run stores."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import hgb
from hgb.core.curves import Series, read_curves
from hgb.nn import Recipe
from hgb.training.loop import train
from tests.hgb_files import write_folder
from tests.training.test_loop import Scripted

SETTINGS = {"epochs": 6, "hidden": 4, "stop_on": "macro_f1,loss", "features": "all"}


def test_they_hold_each_epochs_mean_loss_and_each_check():
    """The scripted weight is k after k steps, and the loss is its negative."""
    model = Scripted([5, np.nan, 4, 6], 3, lr=1, weight_decay=0, epochs=2, validate_every=2)
    curves = train(Recipe(model), "").curves
    assert curves.train.steps == [3, 6]
    assert curves.train.values["loss"] == pytest.approx([-1, -4], abs=1e-4)
    assert (curves.valid, curves.best_step) == (Series([2, 4, 6], {"cost_0": [5, None, 4]}), 6)


def test_a_figure_that_comes_and_goes_stays_in_line():
    series = Series()
    for step, figures in enumerate([{"a": 1}, {"a": 2, "b": 3}, {"b": np.inf}]):
        series.add(step, figures)
    assert series.values == {"a": [1, 2, None], "b": [None, 3, None]}


def test_run_and_compare_store_the_same_and_a_reused_seed_keeps_them(tmp_path, jobs):
    shop, run, cell = write_folder(tmp_path / "shop"), tmp_path / "run", tmp_path / "table/shop/gcn"
    hgb.run("gcn", shop, settings=SETTINGS, out=run, threads=1, floors=False)
    result = hgb.run("gcn", shop, settings=SETTINGS, out=run, threads=1, seeds=2, floors=False)
    for _ in range(2):
        shutil.rmtree(cell, ignore_errors=True)
        hgb.compare(["gcn"], [shop], tmp_path / "table", seeds=2, settings=SETTINGS, floors=False, threads=1)
        for each in result["runs"]:
            assert (curves := read_curves(run, each["seed"])) == read_curves(cell, each["seed"])
            assert curves.valid.steps == curves.train.steps == list(range(1, each["epochs"] + 1))
            assert curves.best_step == each["best_epoch"]
            assert curves.valid.values["macro_f1"][curves.best_step - 1] == each["valid"]["macro_f1"]
    assert len(jobs) == 2

    hgb.run("majority", shop, out=run, overwrite=True)
    assert read_curves(run, 0).train.steps == []
    assert read_curves(run, 1) is None
    (run / "curves_1.json").write_text((cell / "curves_1.json").read_text())
    with pytest.raises(hgb.HGBError, match=r"curves_1\.json: damaged"):
        read_curves(run, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "later version"),
        ({"train": {"steps": [1], "values": {"loss": []}}}, "damaged"),
        ({"valid": "high"}, "damaged"),
    ],
)
def test_the_stored_format_opens_and_another_is_refused(change, message, tmp_path):
    stored = Path(__file__).parent / "stored/v1"
    assert read_curves(stored, 0).valid.steps == [1, 2, 3]
    document = json.loads((stored / "curves_1.json").read_bytes())
    (tmp_path / "curves_1.json").write_text(json.dumps(document | change))
    with pytest.raises(hgb.HGBError, match=message):
        read_curves(tmp_path, 0)
