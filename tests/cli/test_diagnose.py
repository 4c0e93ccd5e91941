import json

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from matplotlib.image import imread

import hgb
from hgb.cli import main
from hgb.training.fit import Hardware, build
from hgb.training.signals import GradientLog, forward_signals
from tests.models.cases import LAYERED, NODES, configured, planted_problem


def diagnose(out, *arguments, model="gcnii"):
    common = ["--model", model, "--dataset", "demo", "--epochs", "4", "--out", str(out)]
    return CliRunner().invoke(main, ["diagnose", *common, *arguments])


def untrained(name, task, **settings):
    spec, config = configured(name, task, **settings)
    with Hardware.choose().seeded(0):
        return build(spec, planted_problem(task), config, Hardware.choose())


def test_it_writes_a_picture_and_the_figures_of_ordinary_runs(tmp_path):
    printed = json.loads(diagnose(tmp_path, "--depths", "3,1", "--json").stdout)
    assert printed == json.loads((tmp_path / "diagnosis.json").read_text())
    assert imread(tmp_path / "diagnosis.png").std() > 0.05
    runs = printed["runs"]
    assert [(run["depth"], run["ortho"]) for run in runs] == [(1, False), (1, True), (3, False), (3, True)]
    for run in runs[2:]:
        assert np.array(list(run["gradient_norms"].values()), float).shape == (3, 4)
        assert run["valid"] == hgb.run("gcnii", "demo", settings=run["config"])["runs"][0]["valid"]
    assert "already holds a diagnosis" in diagnose(tmp_path).stderr


def test_a_model_without_layers_or_transforms_gets_what_there_is(tmp_path):
    (run,) = json.loads(diagnose(tmp_path, "--json", model="label_propagation").stdout)["runs"]
    assert (run["depth"], run["trained"]["magnification"], run["gradient_norms"]) == (None, None, {})
    assert (tmp_path / "diagnosis.png").exists()


@pytest.mark.parametrize(
    ("arguments", "model", "message"),
    [
        (["--depths", "2;4"], "gcn", "whole numbers"),
        (["--depths", "2,0"], "gcn", "layers=0"),
        (["--depths", "2"], "han", "no layers setting"),
        (["--set", "layers=2"], "gcn", "with --depths"),
    ],
)
def test_mistakes_get_a_message(tmp_path, arguments, model, message):
    assert message in diagnose(tmp_path, *arguments, model=model).stderr


def test_the_measures_follow_their_definitions():
    pipeline = untrained("mlp", NODES, layers=2).eval()
    encoder, gradients = pipeline.encoder, GradientLog(pipeline)
    first = torch.nn.functional.elu(encoder.projection())
    last = torch.nn.functional.elu(encoder.layers[0](first)).detach()
    unit = last / last.norm(dim=1, keepdim=True)
    assert forward_signals(pipeline) == pytest.approx(
        {
            "magnification": (last.norm(dim=1) / first.norm(dim=1)).mean().item(),
            "smoothness": (unit[:, None] - unit).norm(dim=2).mean().item(),
        },
        rel=1e-4,
    )
    next(pipeline.training_steps()).loss.backward()
    gradients.end_epoch()
    expected = encoder.layers[0].weight.grad.norm().item()
    assert gradients.by_epoch == {"layers.0.weight": [pytest.approx(expected)]}


@pytest.mark.parametrize(
    ("name", "task"), [case for case in LAYERED if case[0] not in ("hetgnn", "gatne", "kgcn", "kgnn_ls")]
)
def test_every_layered_model_shows_a_first_and_a_last_state(name, task):
    pruned, full = (
        forward_signals(untrained(name, task, layers=2, plan=each)) for each in ("pruned", "full")
    )
    assert pruned == pytest.approx(full, rel=1e-4)
    assert pruned["magnification"] != pytest.approx(1)
    assert pruned["magnification"] > 0 and 0 < pruned["smoothness"] < 2


def test_the_regulariser_is_no_part_of_the_gradient_norms(tmp_path):
    def first_epoch(penalty):
        printed = diagnose(tmp_path / penalty, "--depths", "2", "--json", "--set", f"ortho_penalty={penalty}")
        return [norms[0] for norms in json.loads(printed.stdout)["runs"][1]["gradient_norms"].values()]

    assert first_epoch("1") == pytest.approx(first_epoch("0"))


@pytest.mark.parametrize(("name", "layers"), [("mlp", 1), ("rgcn", 1), ("rgcn", 3)])
def test_no_magnification_is_given_without_a_first_and_a_last_state(name, layers):
    assert forward_signals(untrained(name, NODES, layers=layers, self_term=False))["magnification"] is None
