"""What every model must do, on every task that it declares."""

import numpy as np
import pytest
import torch

import hgb
from hgb.core.config import resolve
from hgb.models import find_model, model_names
from hgb.training.fit import Hardware, build, fit

CASES = [(name, task) for name in model_names() for task in find_model(name).configs]
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def configured(name, task, **settings):
    spec = find_model(name)
    small = {"hidden": 8, "heads": 2} | settings
    config = spec.configs[task]
    return spec, resolve(config, {key: value for key, value in small.items() if key in config.model_fields})


def loss_and_gradients(name, task, backend="fused", **settings):
    spec, config = configured(name, task, **settings)
    hardware = Hardware.choose(backend=backend)
    with hardware.seeded(0):
        pipeline = build(spec, hgb.load_dataset("demo").problem(0), config, hardware).eval()
        loss = next(pipeline.training_losses())
        loss.backward()
    return loss, {key: parameter.grad for key, parameter in pipeline.named_parameters()}


@pytest.mark.parametrize(("name", "task"), CASES)
class TestEveryModel:
    def test_back_ends_and_plans_agree(self, name, task, backend):
        reference = loss_and_gradients(name, task, "torch", plan="full")
        torch.testing.assert_close(loss_and_gradients(name, task, backend), reference)

    def test_every_parameter_gets_a_gradient(self, name, task):
        _, gradients = loss_and_gradients(name, task)
        assert [key for key, grad in gradients.items() if grad is None or not grad.any()] == []

    @pytest.mark.parametrize("device", DEVICES)
    def test_it_learns_from_the_graph(self, name, task, device):
        spec, config = configured(name, task, epochs=60, lr=0.01)
        problem = hgb.load_dataset("demo").problem(0)
        predict, _ = fit(spec, problem, config, 0, Hardware.choose(device))
        assert np.mean(predict(problem.valid.queries) == problem.valid.targets) > 0.7
