"""The `ortho` setting, on every model and task."""

import logging

import numpy as np
import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook
from torch.optim.optimizer import register_optimizer_step_post_hook

import hgb
from hgb.loading import find_source
from hgb.runner.saved_model import load_model, save_model
from hgb.runner.setup import Setup
from hgb.training.fit import Hardware
from tests.models.cases import CASES, FLOORS, LAYERED, NODES, PLANTED, configured, fitted, planted_problem

# A small beta keeps the start away from singular, where no number of steps would do.
CONVERGED = {
    "ortho": True,
    "ortho_form": "paper",
    "ortho_steps": 16,
    "ortho_beta": 0.2,
    "layers": 2,
    "epochs": 1,
}


@pytest.mark.parametrize(("name", "task"), LAYERED)
def test_transforms_end_orthogonal_and_are_saved_as_plain_weights(name, task, tmp_path):
    data = hgb.load_dataset(PLANTED[task])
    predict = fitted(name, data.problem(0), **CONVERGED)
    for module, weight, heads in predict.model.encoder.transforms():
        for block in getattr(module, weight).detach().chunk(heads, dim=-1):
            np.testing.assert_allclose(torch.linalg.svdvals(block), 1, atol=0.01)

    spec, config = configured(name, task, **CONVERGED | {"ortho": False})
    setup = Setup(spec, find_source(name), data, config)
    save_model(tmp_path / "model", predict.model.state_dict(), setup, predict.seed)
    plain = load_model(tmp_path / "model", data, Hardware.choose())
    np.testing.assert_array_equal(plain(data.queries), predict(data.queries))


@pytest.mark.parametrize(("name", "task"), LAYERED)
def test_a_step_computes_each_weight_once(name, task):
    with_gradient, steps = [], []

    def note(module, _, weight):
        if isinstance(module, hgb.OrthoGConv) and weight.requires_grad:
            with_gradient.append((len(steps), module))

    count = register_optimizer_step_post_hook(lambda *_: steps.append(1))
    with register_module_forward_hook(note), count:
        encoder = fitted(name, planted_problem(task), ortho=True, layers=2, epochs=3).model.encoder
    first = with_gradient[0][0]  # a teacher's steps come before it
    second = [module for step, module in with_gradient if step == first + 1]
    assert len(second) == len(set(second)) == len(encoder.transforms())


@pytest.mark.parametrize(("name", "task"), [case for case in CASES if case[0] in {*FLOORS, "mf"}])
def test_a_model_without_transforms_says_so(name, task):
    with pytest.raises(hgb.HGBError, match=f"{name} has no hidden feature transform"):
        hgb.run(name, PLANTED[task], settings={"ortho": True})


@pytest.mark.parametrize("form", ["paper", "code"])
def test_each_part_can_be_switched_off(form):
    def weights(**settings):
        pipeline = fitted(
            "gat", planted_problem(NODES), layers=2, epochs=3, ortho_form=form, **settings
        ).model
        return pipeline.encoder.layers[1].weight

    off, plain = {"ortho_beta": 1, "ortho_steps": 0, "ortho_penalty": 0}, weights()
    torch.testing.assert_close(weights(ortho=True, **off), plain)
    for part in off:
        others = {key: value for key, value in off.items() if key != part}
        assert (weights(ortho=True, **others) - plain).abs().max() > 1e-4, part


def test_the_whole_matrix_form_makes_heads_orthogonal_to_each_other():
    def cross(blocks):
        predict = fitted("gat", planted_problem(NODES), **CONVERGED, ortho_blocks=blocks)
        first, second = predict.model.encoder.layers[1].weight.chunk(2, dim=1)
        return (first.T @ second).abs().max()

    assert cross("whole") < 1e-3 < 0.1 < cross("head")


def test_groups_are_orthogonal_within_but_not_to_each_other():
    predict = fitted("gcnii", planted_problem(NODES), **CONVERGED, ortho_groups=2)
    first, second = predict.model.encoder.layers[0].chunk(2)
    torch.testing.assert_close(first @ first.T, torch.eye(8))
    assert (first @ second.T).abs().max() > 0.02


def test_the_result_names_the_variant_and_unused_settings_are_pointed_out(caplog):
    assert hgb.run("gcn", "demo", settings={"ortho": True, "epochs": 1})["variant"] == "ortho"
    with caplog.at_level(logging.WARNING):
        assert "variant" not in hgb.run("gcn", "demo", settings={"ortho_steps": 2, "epochs": 1})
    assert "ortho_steps has no effect without --ortho" in caplog.text
