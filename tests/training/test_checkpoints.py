"""A training that goes on from a checkpoint ends as if it had never stopped."""

import itertools
import logging
import random
from collections import deque
from dataclasses import replace

import numpy as np
import pytest
import torch

import hgb
from hgb.loading import open_model
from hgb.training import checkpoint
from hgb.training.job import JobSpec
from tests.models.cases import CASES, FLOORS, LINKS, NODES, SOLVED, configured, planted_problem
from tests.own_models import Table

STOP, EPOCHS = 4, 7
SMALL = {"epochs": EPOCHS, "hidden": 4, "edge_width": 2, "fusion_width": 4, "blocks": 2, "pretrained": False}
CALLS = [0]


@pytest.fixture(autouse=True)
def every_epoch(monkeypatch, caplog):
    monkeypatch.setattr(checkpoint, "LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "MOST_SHARE", float("inf"))
    caplog.set_level(logging.INFO, "hgb")


def trained(model, task, file=None, stop=None, **settings):
    """The weights at the last epoch and at the best, and the epochs that really ran."""
    CALLS[0] = 0
    spec, source = open_model(model)
    config = (
        configured(model, task, **SMALL | settings)[1] if source.built_in else hgb.Training(epochs=EPOCHS)
    )
    job = JobSpec(source, "code", {}, 3, "cpu", None, torch.get_num_threads(), (spec, config))
    log = _Log()

    def watch(progress):
        def after_epoch():
            log.note(progress)
            if progress.history.epochs == stop:
                raise KeyboardInterrupt

        return after_epoch

    with job.opened(planted_problem(task), file) as opened:
        predictor, history = opened.fit(watch)
    weights = [*log.last, *predictor.model.state_dict().values()]
    return weights, replace(history, epoch_seconds=len(history.epoch_seconds)), log.epochs


class _Log(logging.Logger):
    """Checkpoints leave loggers alone, so this one is not taken for part of the model."""

    def __init__(self):
        self.epochs, self.last = [], []

    def note(self, progress):
        self.epochs.append(progress.history.epochs)
        self.last = [each.clone() for each in progress.recipe.model.state_dict().values()]


def resumed(model, task, folder, between=None, **settings):
    """The epochs of a second try, whose end must be that of an undisturbed training."""
    weights, history, _ = trained(model, task, **settings)
    with pytest.raises(KeyboardInterrupt):
        trained(model, task, folder / "state", STOP + 1, **settings)
    if between:
        between(folder / "state")
    again, same_history, epochs = trained(model, task, folder / "state", **settings)
    torch.testing.assert_close(again, weights, rtol=0, atol=0)
    assert same_history == history
    return epochs


GOES_ON, STARTS_AGAIN = [1, *range(STOP + 1, EPOCHS + 1)], list(range(1, EPOCHS + 1))


@pytest.mark.parametrize(("name", "task"), [case for case in CASES if case[0] not in FLOORS | SOLVED])
def test_every_model_goes_on_to_the_same_weights(name, task, tmp_path, caplog):
    assert resumed(name, task, tmp_path) == GOES_ON, caplog.text


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        (NODES, {"ortho": True}),
        (NODES, {"plan": "sampled", "batch_size": 16, "fanout": 2, "features": "none"}),
        (LINKS, {"validate_every": 3}),
    ],
)
def test_so_it_does_with_other_ways_to_train(task, settings, tmp_path, caplog):
    assert resumed("simple_hgn", task, tmp_path, **settings) == GOES_ON, caplog.text


def test_so_it_does_where_only_the_second_try_finds_its_pretraining_cached(tmp_path, monkeypatch, caplog):
    weights = trained("hetgnn", NODES)[0]
    monkeypatch.setenv("HGB_HOME", str(tmp_path / "home"))
    with pytest.raises(KeyboardInterrupt):
        trained("hetgnn", NODES, tmp_path / "state", STOP + 1)
    again, _, epochs = trained("hetgnn", NODES, tmp_path / "state")
    torch.testing.assert_close(again, weights, rtol=0, atol=0)
    assert epochs == GOES_ON, caplog.text


class Stateful(Table):
    """It has state of every kind that no `state_dict` holds."""

    seen = 0

    class Recipe(hgb.Recipe):
        def scheduler(self, optimizer):
            return torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, threshold=0.5)

        def extra_loss(self, step):
            self._weight = getattr(self, "_weight", 1.0) / 2
            return self._weight * step.embeddings.square().mean()

    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.streams = np.random.default_rng(0), random.Random(0), torch.Generator().manual_seed(0)
        self.recent, self.total, self.pair, self.by_step = deque(maxlen=2), np.zeros(2), (0, 0), {}
        self.view, count = self.total[:1], 0
        Stateful.seen = 0

        def tick():
            nonlocal count
            return (count := count + 1)

        self.tick = tick

    def forward(self, nodes):
        numpys, pythons, torchs = self.streams
        drawn = numpys.random() + pythons.random() + torch.rand((), generator=torchs).item()
        self.recent.append(drawn + random.random() + np.random.rand())  # noqa: NPY002
        self.total += sum(self.recent)
        self.pair = (self.pair[1], np.float32(self.pair[0] + 1))
        self.by_step[len(self.by_step)] = torch.ones(())
        CALLS[0] += 1
        Stateful.seen += 1
        counts = self.tick() + CALLS[0] + self.seen + sum(self.pair) + sum(self.by_step.values())
        return super().forward(nodes) * (float(self.view[0]) + counts) / 100


class Iterates(Table):
    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.count = itertools.count(1)

    def forward(self, nodes):
        return super().forward(nodes) * next(self.count)


def test_a_users_model_needs_no_code_for_its_state(tmp_path, caplog):
    assert resumed(Stateful, NODES, tmp_path) == GOES_ON, caplog.text


def test_state_that_cannot_be_stored_means_a_new_start(tmp_path, caplog):
    assert resumed(Iterates, NODES, tmp_path) == STARTS_AGAIN
    assert "without checkpoints: it holds an iterator" in caplog.text


def test_a_damaged_checkpoint_means_a_new_start(tmp_path, caplog):
    def damage(file):
        file.write_bytes(file.read_bytes()[:-40] + b"\x01" * 40)

    assert resumed("gcn", NODES, tmp_path, damage) == STARTS_AGAIN
    assert "is damaged" in caplog.text


def test_so_does_one_that_does_not_fit(tmp_path, caplog):
    def of_another_model(file):
        file.unlink()
        with pytest.raises(KeyboardInterrupt):
            trained("gat", NODES, file, STOP)

    assert resumed("gcn", NODES, tmp_path, of_another_model) == [1, *STARTS_AGAIN]
    assert "does not fit" in caplog.text
