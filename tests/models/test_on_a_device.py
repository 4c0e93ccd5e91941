"""Every model keeps its tensors on the device, and seldom copies to it or waits for it."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import torch

import hgb
from hgb.heads import ItemHead, LinkHead
from hgb.training import checkpoint, state
from hgb.training.fit import Hardware, fit
from hgb.training.job import JobSpec
from hgb.training.restore import Saved, restore
from hgb.training.tensor_files import read_tensors, write_tensors
from tests.models.cases import CASES, LINKS, NODES, TRAINED, VALUES, configured, planted_problem
from tests.models.test_time_rule import END, USERS, described, rows
from tests.pretend_device import DEVICE, OnDevice, PretendDevice

problem_of = cache(planted_problem)


class Traffic(NamedTuple):
    """Of the second epoch."""

    copies: list[str]
    waits: list[str]
    waits_in_steps: list[str]
    is_full_batch: bool


def trained(device, name, problem, **settings):
    quick = {"epochs": 2, "pretrained": False, "hide": 0.5} | ({"batch_size": 512} if name == "magnn" else {})
    spec, config = configured(name, problem.task.name, **quick | settings)
    epochs, before_checks = [], []

    def watch(progress):
        model = progress.recipe.model
        validate = model.validation_costs
        model.validation_costs = lambda: before_checks.append(device.waits[:]) or validate()
        draws = isinstance(model, LinkHead | ItemHead)  # each step's negatives, on the host
        is_full_batch = not (draws or model.batch_size or model.encoder.plans_each_step)

        def after_epoch():
            epochs.append(Traffic(device.copies[:], device.waits[:], before_checks[-1], is_full_batch))
            device.copies.clear()
            device.waits.clear()

        return after_epoch

    predictor, _ = fit(spec, problem, config, 0, device.hardware, watch)
    return replace(predictor, spec=spec, config=config), epochs[-1] if epochs else None


def assert_quiet(traffic):
    assert traffic.waits_in_steps == []
    if traffic.is_full_batch:
        assert traffic.copies == []
        assert len(traffic.waits) == 1, traffic.waits


@pytest.mark.parametrize(("name", "task"), CASES)
def test_it_trains_predicts_and_is_saved_without_needless_traffic(name, task, tmp_path):
    problem = problem_of(task)
    with PretendDevice() as device:
        predictor, traffic = trained(device, name, problem)
        predicted = predictor(problem.valid.queries)
        write_tensors(tmp_path / "model", predictor.model.state_dict(), {"format_version": 2})
        saved = Saved(predictor.spec, predictor.config, read_tensors(tmp_path / "model", 2)[0], 0)
        np.testing.assert_array_equal(
            restore(saved, problem, device.hardware)(problem.valid.queries), predicted
        )
        assert all(isinstance(each, OnDevice) for each in predictor.model.state_dict().values())
    if name == "graph_unet":  # the host builds each pooled graph, from the scores
        assert len(traffic.waits_in_steps) == 3 * predictor.config.layers
    elif (name, task) in TRAINED:
        assert_quiet(traffic)


@pytest.mark.parametrize(
    ("name", "task", "settings"),
    [
        ("simple_hgn", NODES, {"plan": "sampled", "batch_size": 16, "features": "none"}),
        ("simple_hgn", NODES, {"plan": "full", "stop_on": "loss,macro_f1"}),
        ("gcn", NODES, {"ortho": True}),
        ("gcn", LINKS, {"loss": "bce"}),
        ("gat", VALUES, {"stop_on": "mae"}),
        ("rgcn", NODES, {"layout": "paper"}),
        ("sage", "past", {"plan": "past", "batch_size": 64, "fanout": 4}),
    ],
)
def test_other_settings_give_the_numbers_of_the_cpu(name, task, settings):
    problem = (
        hgb.import_dataset(described(rows(0)), "shop").problem(0) if task == "past" else problem_of(task)
    )
    with PretendDevice() as device:
        predictor, traffic = trained(device, name, problem, **settings)
        scores = predictor.validation_scores()
        weights = {key: each.cpu() for key, each in predictor.model.state_dict().items()}
    assert_quiet(traffic)
    on_cpu, _ = fit(predictor.spec, problem, predictor.config, 0, Hardware.choose(backend="torch"))
    torch.testing.assert_close(weights, dict(on_cpu.model.state_dict()))
    assert scores == pytest.approx(on_cpu.validation_scores())


@pytest.mark.parametrize(
    ("name", "settings"), [("earlier_labels", {}), ("auto", {"portfolio": "earlier_labels,mlp"})]
)
def test_the_models_that_stand_apart_run_and_predict(name, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(Hardware, "choose", lambda *_: PretendDevice.hardware)
    data = hgb.import_dataset(described(rows(0)), "shop")
    with PretendDevice():
        hgb.run(name, data, settings=settings, out=tmp_path / "run", floors=False)
        assert len(hgb.predict(tmp_path / "run", at=END)) == USERS


def test_the_curves_get_the_training_loss_that_came_with_validation():
    spec, config = configured("gcn", NODES, epochs=3)
    with PretendDevice() as device:
        _, history = fit(spec, problem_of(NODES), config, 0, device.hardware)
    assert (
        history.curves == fit(spec, problem_of(NODES), config, 0, Hardware.choose(backend="torch"))[1].curves
    )


def test_a_training_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    def as_a_gpus(value, tensors, plain=state._plain):
        """A checkpoint refuses subclasses of Tensor, and a GPU's tensors are none."""
        if isinstance(value, OnDevice):
            return [*plain(value.cpu(), tensors)[:2], str(DEVICE)]
        return plain(value, tensors)

    monkeypatch.setattr(state, "_plain", as_a_gpus)
    monkeypatch.setattr(checkpoint, "LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "MOST_SHARE", float("inf"))
    monkeypatch.setattr(Hardware, "choose", lambda *_: PretendDevice.hardware)
    source = hgb.loading.find_source("gcn")
    job = JobSpec(
        source, "code", {}, 0, "cuda", None, torch.get_num_threads(), configured("gcn", NODES, epochs=5)
    )

    def run(file, stop=None):
        def watch(progress):
            def after_epoch():
                epochs(progress.history.epochs)
                if progress.history.epochs == stop:
                    raise KeyboardInterrupt

            return after_epoch

        with PretendDevice(), job.opened(problem_of(NODES), file) as opened:
            predictor, history = opened.fit(watch)
            return history.curves, [each.tolist() for each in predictor.model.state_dict().values()]

    epochs = (ran := []).append  # a checkpoint does not look into it
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "state", stop=4)
    assert run(tmp_path / "state") == run(None)
    assert ran == [1, 2, 3, 4, 1, 4, 5, 1, 2, 3, 4, 5]
