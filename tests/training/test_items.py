"""Recommendation from training to the board."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import hgb
from hgb.core.config import resolve
from hgb.datasets.public_file import public_file
from hgb.heads import items
from hgb.loading import find_model, open_model, task_configs
from hgb.training import warm_start
from hgb.training.fit import Hardware, build
from tests.hgb_files import write_folder
from tests.kgat_files import ITEMS, TEST, TRAIN, kgat_files
from tests.leaderboard.boards import leaderboard
from tests.models.cases import fitted
from tests.runner.test_predict import predicted

QUICK = {"epochs": 3}


@pytest.fixture
def shop(tmp_path):
    return write_folder(tmp_path / "shop", kgat_files())


def test_lists_are_the_best_dot_products_among_the_unknown_items(monkeypatch):
    data = hgb.load_dataset("demo-items")
    problem = data.problem(0)
    predict = fitted("mf", problem, epochs=2)
    users, books = (predict.model.encoder(each).detach() for each in data.task.users_and_items(data.graph))
    monkeypatch.setattr(items, "SCORES_PER_CHUNK", 1000)

    def best(known):
        scores = (users @ books.T).numpy()
        scores[known.queries, known.targets] = -np.inf
        return np.argsort(-scores)[:, :20]

    assert (predict(data.queries) == best(data.labelled)[data.queries]).all()
    expected = problem.task.score(problem.valid, best(problem.train)[problem.valid.queries])
    assert predict.validation_scores() == expected


def test_ties_do_not_follow_the_ids():
    problem = hgb.load_dataset("demo-items").problem(0)
    predict = fitted("mf", problem, epochs=1)
    predict.model.encoder.vectors.data.zero_()
    assert 60 < predict(np.arange(240)).mean() < 120


def test_a_step_is_bpr_on_an_item_that_the_user_has_and_one_that_it_lacks(shop, monkeypatch):
    problem, spec = hgb.load_dataset(shop).problem(0), find_model("mf")
    config = resolve(task_configs(spec)["recommendation"], {"batch_size": 5, "l2": 0.5})
    pipeline, drawn = build(spec, problem, config, Hardware.choose()), {}
    for name in ("stored_columns", "free_columns"):
        draw = getattr(items, name)

        def noting(matrix, users, random, name=name, draw=draw):
            drawn["users"], drawn[name] = users, draw(matrix, users, random)
            return drawn[name]

        monkeypatch.setattr(items, name, noting)
    losses = [step.loss for step in pipeline.training_steps()]
    users, good, bad = drawn.values()
    has = problem.task.matrix(problem.graph, problem.train).toarray()
    assert len(losses) == len(problem.train) // 5 + 1 and len(set(users[:5])) == 5
    assert has[users, good].all() and not has[users, bad].any()
    u, i, j = (pipeline.encoder.vectors[rows[:5]] for rows in (users, 9 + good, 9 + bad))
    each = -torch.sigmoid((u * i).sum(1) - (u * j).sum(1)).log() + 0.25 * (u**2 + i**2 + j**2).sum(1)
    torch.testing.assert_close(losses[0], each.mean())


@pytest.mark.parametrize("model", ["mf", "simple_hgn", "kgat", "kgnn_ls"])
def test_other_test_items_change_neither_weights_nor_lists(tmp_path, monkeypatch, model):
    for name, test in [("a", TEST), ("b", dict.fromkeys(TEST, (ITEMS - 1,)))]:
        monkeypatch.setenv("HGB_HOME", str(tmp_path / name / "home"))
        hgb.run(
            model,
            write_folder(tmp_path / name / "shop", kgat_files(test)),
            settings=QUICK,
            out=tmp_path / name,
        )
    assert (tmp_path / "a/shop_1.txt").read_text() == (tmp_path / "b/shop_1.txt").read_text()
    torch.testing.assert_close(
        *(load_file(tmp_path / name / "model_1.safetensors") for name in "ab"), atol=0, rtol=0
    )


@pytest.mark.parametrize("stop_on", ["loss", "ndcg@20"])
def test_it_can_stop_on_other_criteria(stop_on):
    (run,) = hgb.run("mf", "demo-items", settings={"stop_on": stop_on, "lr": 0.05, "patience": 3})["runs"]
    assert 1 < run["best_epoch"] == run["epochs"] - 3


def test_pretrained_vectors_are_those_of_mf_and_are_trained_once_for_each_seed(
    shop, private_home, monkeypatch
):
    problem = hgb.load_dataset(shop).problem(0)
    own = fitted("mf", problem, hidden=64).model.encoder(np.arange(problem.graph.total_nodes))
    first = fitted("simple_hgn", problem, pretrained=True, epochs=2).model.state_dict()
    torch.testing.assert_close(first["encoder.frozen"], own)
    (file,) = (private_home / "cache/pretrained").glob("*/*.safetensors")
    with monkeypatch.context() as patch:
        patch.setattr(warm_start, "write_tensors", pytest.fail)
        torch.testing.assert_close(
            fitted("simple_hgn", problem, pretrained=True, epochs=2).model.state_dict(), first
        )
    file.write_bytes(file.read_bytes()[:100])
    torch.testing.assert_close(
        fitted("simple_hgn", problem, pretrained=True, epochs=2).model.state_dict(), first
    )
    for other, seed in [(problem, 1), (hgb.load_dataset(shop).problem(1), 0)]:
        assert not torch.equal(
            fitted("simple_hgn", other, seed, pretrained=True, epochs=1).model.encoder.frozen, own
        )


def test_a_run_goes_to_predict_and_to_the_board(shop, tmp_path):
    hgb.run("kgcn", shop, settings=QUICK, out=tmp_path / "run")
    rows = predicted(tmp_path / "run", "--id", 6, "--top", 20)
    listed = dict(line.split("\t") for line in (tmp_path / "run/shop_1.txt").read_text().splitlines())
    assert [row["item"] for row in rows] == listed["6"].split()
    assert len(listed["8"].split()) == 3
    leaderboard("add", tmp_path / "run", "--board", tmp_path / "board", "--dataset", shop)
    leaderboard("verify", "--board", tmp_path / "board", "--dataset", shop)
    leaderboard("build", "--board", tmp_path / "board", "--out", tmp_path / "site")
    assert "NDCG@20" in "".join(
        page.read_text(encoding="utf-8") for page in (tmp_path / "site").rglob("*.html")
    )


def test_an_imported_sets_own_test_items_are_not_recommended(shop, tmp_path):
    hgb.run("popularity", hgb.import_dataset(shop, "mine"), out=tmp_path / "run")
    rows = predicted(tmp_path / "run", "--id", 1, "--top", 99)
    assert {int(row["item"]) for row in rows} == set(range(ITEMS)) - {*TRAIN[1], *TEST[1]}


def test_a_hosted_sets_download_trains_to_the_same_lists(shop, tmp_path):
    (tmp_path / "shop.npz").write_bytes(public_file(hgb.load_dataset(shop)))
    for name, data in [("open", shop), ("hidden", tmp_path / "shop.npz")]:
        hgb.run("mf", data, settings=QUICK, out=tmp_path / name, floors=False)
    assert (tmp_path / "open/shop_1.txt").read_text() == (tmp_path / "hidden/shop_1.txt").read_text()


def test_your_own_model_gets_the_tasks_defaults_unless_it_states_its_own():
    class Net(hgb.Encoder):
        class Config(hgb.Training):
            weight_decay: float = 1e-4
            depth: int = 2

    config = task_configs(open_model(Net)[0])["recommendation"]()
    assert (config.weight_decay, config.depth, config.stop_on, config.batch_size) == (
        1e-4,
        2,
        "recall@20",
        1024,
    )
