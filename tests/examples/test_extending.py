"""The examples that extend hgb: a variant of a built-in model, a recipe, a task and a notebook."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import torch
from click.testing import CliRunner
from nbclient import NotebookClient
from torch import nn

import hgb
from hgb.cli import main

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
TEMPERED, CONTRASTIVE = f"{EXAMPLES}/tempered_hgn.py:TemperedHGN", f"{EXAMPLES}/contrastive.py:ContrastiveNet"


@pytest.mark.parametrize("model", [TEMPERED, CONTRASTIVE], ids=["tempered", "contrastive"])
def test_the_models_keep_the_contract(model):
    hgb.testing.check_model(model, settings={"hidden": 16, "pretrained": False} if model == TEMPERED else {})


@pytest.mark.parametrize(
    ("dataset", "settings"),
    [
        ("demo", {"ortho": True}),
        ("demo-links", {"ortho": True}),
        ("demo-items", {"ortho": True, "pretrained": False}),
        ("demo", {"plan": "sampled"}),
        ("demo-links", {"plan": "sampled"}),
    ],
)
def test_the_variant_starts_as_simple_hgn_at_temperature_1_and_learns_its_term(dataset, settings, tmp_path):
    settings = {**settings, "epochs": 1, "hidden": 16}
    still = {**settings, "lr": 1e-12}
    parent, same = (
        hgb.run("simple_hgn", dataset, settings=still),
        hgb.run(TEMPERED, dataset, settings={**still, "temperature": 1}),
    )
    assert same["config"] == {**parent["config"], "temperature": 1}
    assert same["runs"][0]["valid"] == pytest.approx(parent["runs"][0]["valid"])
    hgb.run(TEMPERED, dataset, settings={**settings, "temperature": 1}, out=tmp_path)
    assert all(layer.log_temperature.any() for layer in hgb.load_model(tmp_path).encoder.layers)


def test_the_contrastive_loss_counts_and_the_model_learns():
    plain, contrasted = (
        hgb.run(CONTRASTIVE, "demo", settings={"epochs": 25, "contrast": x}) for x in (0, 0.1)
    )
    assert contrasted["metrics"] != plain["metrics"]
    assert contrasted["metrics"]["micro_f1"]["mean"] > 0.8


def test_the_guides_models_keep_the_contract():
    page = (ROOT / "docs/extending-models.md").read_text(encoding="utf-8")
    names = {"hgb": hgb, "nn": nn, "torch": torch, "__name__": "guide"}
    for code in re.findall(r"```python\n(class (?:Net|LabelledGAT).*?)```", page, re.DOTALL):
        exec(code, names)
    for name in ("Net", "LabelledGAT"):
        hgb.testing.check_model(names[name], settings={"hidden": 8})


def test_a_task_of_ones_own_goes_from_import_to_the_board(tmp_path, monkeypatch, jobs):
    task = str(EXAMPLES / "edge_classes.py")
    monkeypatch.chdir(tmp_path)

    def command(*words):
        monkeypatch.setattr(hgb.tasks.registry, "_registered", dict(hgb.tasks.BUILT_IN))
        done = CliRunner().invoke(main, ["--plugin", task, *words], catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return done.stdout

    def in_a_new_process(*words):
        line = [sys.executable, "-m", "hgb", "--plugin", task, *words]
        done = subprocess.run(line, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    subprocess.run([sys.executable, task], check=True)
    data = ["--dataset", "opinions"]
    result = json.loads(
        command("run", "--model", "simple_hgn", *data, "--epochs", "60", "--out", "run", "--json")
    )
    assert result["metrics"]["accuracy"]["mean"] > 0.8  # chance is a third
    assert in_a_new_process("predict", "run").startswith("node0,node1,prediction\n")
    short = ["--trials", "2", "--epochs", "5", "--features", "all", "--workers", "1", "--out", "table"]
    assert "macro_f1" in in_a_new_process("tune", "--model", "gcn", *data, *short)
    command("compare", "--models", f"gcn,{CONTRASTIVE}", "--datasets", "opinions", "--seeds", "1", *short)
    assert command("leaderboard", "add", "run", "table").count("Added") == 3
    assert "All 3 entries match" in command("leaderboard", "verify")


def test_a_model_is_checked_on_the_toy_problem_of_ones_own_task(monkeypatch):
    monkeypatch.setattr(hgb.tasks.registry, "_registered", dict(hgb.tasks.BUILT_IN))
    runpy.run_path(str(EXAMPLES / "edge_classes.py"))
    hgb.testing.check_model(type("OnEdges", (hgb.models.GCN,), {"tasks": ["edge_classification"]}))


def test_the_notebook_goes_from_a_class_to_a_table(tmp_path):
    notebook = nbformat.read(EXAMPLES / "class_to_table.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    rows = json.loads((tmp_path / "runs/notebook/table.json").read_bytes())["datasets"][0]["rows"]
    scores = {row["model"]: row["metrics"]["macro_f1"]["mean"] for row in rows}
    assert min(scores["MeanNet"], scores["gcn"]) > 0.8 > 0.6 > scores["WithoutGraph"]
