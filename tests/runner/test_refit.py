"""`hgb refit` trains on everything as the run chose, and its result never passes for a run."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import hgb
from hgb.cli import main
from hgb.core.problem import Examples
from hgb.evaluation.everything import whole_problem
from hgb.training.choices import Choices, Refit
from hgb.training.fit import Hardware, choices_of, fit
from tests.models.cases import ITEMS, LINKS, NODES, VALUES, configured, planted_problem
from tests.runner.test_newer_data import members, orders, people, shop
from tests.runner.test_predict import STORED, predicted, refused

QUICK = {"epochs": 3, "hidden": 8}


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("name", "task", "settings"),
    [
        ("mlp", NODES, {"epochs": 40, "lr": 0.3, "patience": 3}),
        ("mlp", VALUES, {"epochs": 9, "lr": 0.3, "batch_size": 8, "validate_every": 4, "patience": 2}),
        ("linear", NODES, {}),
        ("gbdt", NODES, {"epochs": 30, "patience": 2, "shrinkage": 1}),
        ("gbdt", VALUES, {"epochs": 30, "patience": 2}),
        ("ease", LINKS, {}),
    ],
)
def test_on_the_same_examples_it_repeats_the_fit_whatever_validation_says(name, task, settings):
    problem, hardware = planted_problem(task), Hardware.choose(backend="torch")
    spec, config = configured(name, task, **settings)
    first, history = fit(spec, problem, config, 0, hardware)
    assert history.best_epoch < history.epochs or not history.epochs
    choices = Choices.model_validate_json(choices_of(first, history).model_dump_json())
    wrong = replace(problem, valid=Examples(problem.valid.queries, np.roll(problem.valid.targets[::-1], 1)))
    again, _ = fit(spec, wrong, config, 0, hardware, refit=Refit(choices, problem))
    torch.testing.assert_close(again.model.state_dict(), first.model.state_dict())


def test_a_schedule_that_follows_validation_is_played_again():
    class Slowing(hgb.models.MLP):
        class Recipe(hgb.Recipe):
            def scheduler(self, optimizer):
                return torch.optim.lr_scheduler.ReduceLROnPlateau(
                    optimizer, factor=0.5, patience=0, threshold=0.5
                )

    problem, hardware = planted_problem(NODES), Hardware.choose(backend="torch")
    spec, config = configured("mlp", NODES, epochs=8, lr=0.01)
    spec = replace(spec, build=Slowing)
    first, history = fit(spec, problem, config, 0, hardware)
    choices = choices_of(first, history)
    for plateau, is_same in [(choices.plateau, True), ([], False)]:
        refit = Refit(choices.model_copy(update={"plateau": plateau}), problem)
        again = fit(spec, problem, config, 0, hardware, refit=refit)[0]
        assert torch.equal(again.model.decoder.weight, first.model.decoder.weight) == is_same


def test_a_warm_start_finds_its_length_on_links_that_are_held_out(monkeypatch):
    data, seen = hgb.load_dataset("demo-items"), []
    spec, config = configured("mf", ITEMS, epochs=1)
    validate = hgb.heads.ItemHead.validation_costs

    class Warm(hgb.models.MF):
        class Recipe(hgb.Recipe):
            def warm_start(self):
                return hgb.nn.WarmStart("mf", {"epochs": 1}, seen.append)

    def noted(head):
        seen.append(len(head.problem.train))
        return validate(head)

    monkeypatch.setattr(hgb.heads.ItemHead, "validation_costs", noted)
    refit = Refit(Choices(epochs=1), split := data.problem(0))
    fit(replace(spec, build=Warm), whole_problem(data, 0), config, 0, Hardware.choose(), refit=refit)
    assert seen[:-1] == [len(split.train)] and len(seen[-1]) == data.graph.total_nodes


def test_it_learns_every_label_and_answers_for_the_rest(tmp_path):
    run, out = tmp_path / "run", tmp_path / "all"
    hgb.import_dataset(members(people(42)), "members")
    result = hgb.run("sage", "members", settings=QUICK, seeds=2, out=run)
    done = json.loads(command("refit", run, "--out", out, "--seed", 1, "--json").stdout)
    assert (done["examples"], done["seed"], done["epochs"]) == (40, 1, result["runs"][1]["best_epoch"])
    assert sorted(each.name for each in out.glob("[!.]*")) == ["model_1.safetensors", "refit.json"]
    assert list(hgb.predict(out)["id"]) == ["p40", "p41"]
    assert list(hgb.predict(out, dataset=members(people(43)))["id"]) == ["p40", "p41", "p42"]
    heads = hgb.load_model(out), hgb.load_model(run, 1)
    assert heads[0].calibration.scale == heads[1].calibration.scale != 1

    hgb.import_dataset(members(people(44, plan=["basic", "plus"] * 22)), "members", overwrite=True)
    with pytest.raises(hgb.HGBError, match="--overwrite"):
        hgb.refit(run, out)
    assert hgb.refit(run, out, overwrite=True)["examples"] == 44
    assert (len(hgb.predict(out)), len(hgb.predict(out, all=True))) == (0, 44)

    hgb.import_dataset(members(people(plan=["basic", "gold"] * 20)), "members", overwrite=True)
    with pytest.raises(hgb.HGBError, match=r"other classes.*--dataset members@"):
        hgb.refit(run, out, overwrite=True)
    with pytest.raises(hgb.HGBError, match="demo is no import of members"):
        hgb.refit(run, out, dataset="demo", overwrite=True)
    assert len(hgb.load_model(out).problem.train) == 44


@pytest.mark.parametrize("target", [{}, {"task": "recommendation"}])
def test_it_learns_every_link_and_offers_none_of_them(tmp_path, target):
    hgb.import_dataset(shop(bought := orders(), **target), "shop")
    hgb.run("ease", "shop", out=tmp_path / "run")
    assert hgb.refit(tmp_path / "run", tmp_path / "all")["examples"] == len(bought)
    offered = hgb.predict(tmp_path / "all", top=3)
    pairs = set(offered[["user", "item"] if target else ["head", "tail"]].itertuples(index=False, name=None))
    assert len(pairs) == 3 * 60 and not pairs & set(zip(bought["user"], bought["item"], strict=True))


def test_a_registered_sets_test_part_stays_sealed_and_a_run_of_the_last_release_serves(tmp_path):
    data = hgb.load_dataset("demo")
    assert hgb.refit(STORED, tmp_path)["examples"] == len(data.labelled)
    assert len(predicted(tmp_path)) == len(data.queries)


def test_it_never_passes_for_a_run(tmp_path):
    run, out, other = tmp_path / "run", tmp_path / "all", tmp_path / "other"
    hgb.run("majority", "demo", out=run)
    hgb.refit(run, out)
    before, training = sorted(out.iterdir()), ["--dataset", "demo", "--out", out]
    for arguments in [
        ["table", out, "--out", other],
        ["table", f"mine={out / 'refit.json'}", "--out", other],
        ["table", run, "--out", out],
        ["leaderboard", "add", out, "--board", other],
        ["submit", out, "--server", "unused", "--token", "unused"],
        ["report", out],
        ["refit", out, "--out", other],
        ["run", "--model", "majority", *training, "--overwrite"],
        ["compare", "--models", "majority", "--datasets", "demo", "--out", out],
    ]:
        done = command(*arguments)
        assert (done.exit_code, "`hgb refit`" in done.stderr) == (1, True), (arguments, done.stderr)
    assert sorted(out.iterdir()) == before
    assert "no refit wrote" in command("refit", run, "--out", run, "--overwrite").stderr

    shutil.copy(out / "model_1.safetensors", run)
    (run / ".hgb.json").unlink()
    assert "is from `hgb refit`" in refused(run)
    assert "is from `hgb refit`" in command("report", run).stderr


def test_its_answers_on_its_own_examples_are_marked_and_never_scored(tmp_path, caplog):
    run, out, file = tmp_path / "run", tmp_path / "models" / "all", tmp_path / "all.csv"
    data = hgb.import_dataset(members(people()), "members")
    hgb.run("majority", "members", out=run)
    out.mkdir(parents=True)
    (out / "notes.txt").write_text("mine")
    hgb.refit(run, out)
    assert (out / "notes.txt").read_text() == "mine"
    assert "trained" not in hgb.predict(run)
    assert 0 < hgb.predict(run, all=True)["trained"].mean() < 1
    assert predicted(out) == [] and "no row to write" in caplog.text
    newer = hgb.predict(out, dataset=members(people(41)), all=True)
    assert list(newer["trained"]) == [True] * 40 + [False]

    command("predict", out, "--all", "--out", file)
    assert [line.rpartition(",")[2] for line in file.read_text().splitlines()] == ["trained", *["true"] * 40]
    (board := tmp_path / "board").mkdir()
    for arguments in [
        ["evaluate", file],
        ["table", f"mine={file}", "--out", tmp_path / "table"],
        ["leaderboard", "add", file, "--board", board, "--name", "mine"],
    ]:
        assert "trained or validated on" in command(*arguments, "--dataset", "members").stderr, arguments
    with pytest.raises(hgb.HGBError, match="trained or validated on"):
        hgb.Evaluator(data).score(hgb.predict(out, all=True))
    served = replace(data.prediction_format, hides_ids=True)
    with pytest.raises(hgb.HGBError, match="trained or validated on"):
        served.read(served.open(file.read_bytes(), file.name, data.queries), data.queries)

    assert "`hgb refit`" in command("table", out.parent, "--out", tmp_path / "table").stderr
    advice = command("refit", run, "--out", out, "--dataset", "new.yaml").stderr
    assert "import new.yaml --name members --overwrite" in advice


def test_its_marks_on_other_nodes_than_the_test_ones_do_no_harm(tmp_path):
    hgb.run("majority", "demo", out=tmp_path / "run")
    hgb.refit(tmp_path / "run", out := tmp_path / "all")
    evaluator, whole = hgb.Evaluator("demo"), hgb.predict(out, all=True)
    assert whole["trained"].any() and evaluator.score(whole) == evaluator.score(hgb.predict(out))
