import json
import os
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner
from safetensors.numpy import load_file

from hgb.cli import main
from tests import own_models

RUN = ["run", "--model", "simple_hgn", "--dataset", "demo", "--epochs", "3"]


def hgb(*arguments, cwd, python_options=()):
    command = [sys.executable, *python_options, "-m", "hgb", *arguments]
    threads = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    return subprocess.run(command, cwd=cwd, env=threads, capture_output=True, text=True, check=True)


def test_two_processes_train_the_same_model_and_the_printed_command_rescores_it(tmp_path):
    table = hgb(*RUN, cwd=tmp_path).stdout
    result = json.loads(hgb(*RUN, "--json", "--out", "again", cwd=tmp_path).stdout)

    (first,), second = (tmp_path / "runs").iterdir(), tmp_path / "again"
    assert (first / "demo_1.txt").read_text() == (second / "demo_1.txt").read_text()
    weights = [load_file(folder / "model_1.safetensors") for folder in (first, second)]
    assert all((value == weights[1][name]).all() for name, value in weights[0].items())

    assert "synthetic" in table
    assert f"{100 * result['metrics']['macro_f1']['mean']:.2f}" in table
    _, *rescore = shlex.split(table.splitlines()[-1].partition(": ")[2])
    assert json.loads(hgb(*rescore, cwd=tmp_path).stdout)["metrics"] == result["metrics"]


@pytest.mark.parametrize("command", ["run", "tune", "compare"])
def test_what_a_model_prints_stays_out_of_the_json(tmp_path, jobs, command):
    model, dataset = ("--models", "--datasets") if command == "compare" else ("--model", "--dataset")
    flags = [model, f"{own_models.__file__}:Table", dataset, "demo", "--epochs", "1", "--json"]
    flags += {"run": [], "tune": ["--trials", "1"], "compare": ["--no-floors"]}[command]
    done = CliRunner().invoke(main, [command, *flags, "--out", str(tmp_path)])
    assert json.loads(done.stdout)
    assert "not part of the results" in done.stderr


def test_flags_override_the_file(tmp_path):
    (tmp_path / "c.yaml").write_text("epochs: 50\nhidden: 4\nheads: 4\n")
    options = [
        "--config",
        tmp_path / "c.yaml",
        "--set",
        "heads=1",
        "--features",
        "1",
        "--out",
        tmp_path,
        "--json",
    ]
    result = json.loads(CliRunner().invoke(main, [*RUN, *map(str, options)]).stdout)
    assert [result["config"][key] for key in ("epochs", "hidden", "heads")] == [3, 4, 1]
    assert list(result["provenance"]["inputs"].values()) == ["given", "zeros", "zeros", "zeros"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "simplehgn"], "Did you mean simple_hgn"),
        (["--dataset", "dbpl"], "Did you mean DBLP"),
        (["--set", "layer=3"], "Did you mean layers"),
        (["--set", "layers"], "key=value"),
        (["--set", "dropout=1"], "less than 1"),
        (["--features", "movie"], "author, paper"),
        (["--seeds", "0"], "at least 1"),
        (["--device", "cuda:99"], "Choose from: cpu"),
        (["--backend", "jax"], "fused, torch, dgl"),
        (["--config", "absent.yaml"], "absent.yaml"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing_behind(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(main, [*RUN, *options])
    assert (done.exit_code, done.stdout) == (1, "")
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_help_does_not_import_torch(tmp_path):
    done = hgb("--help", cwd=tmp_path, python_options=["-Ximporttime"])
    assert "evaluate" in done.stdout
    assert " click\n" in done.stderr
    assert " torch\n" not in done.stderr


def test_models_shows_tasks_settings_and_presets():
    assert "node_classification" in CliRunner().invoke(main, ["models"]).stdout
    assert "IMDB: layers=5" in CliRunner().invoke(main, ["models", "simple-hgn"]).stdout
    assert "DBLP: neighbours_of=venue:3" in CliRunner().invoke(main, ["models", "hetgnn"]).stdout
    (described,) = json.loads(CliRunner().invoke(main, ["models", "gat", "--json"]).stdout)
    assert described["tasks"]["node_classification"]["heads"] == 4
