"""Every model on every task that it declares, and small problems to try them on."""

import torch

import hgb
from hgb.core.config import resolve
from hgb.loading import find_model, model_names, task_configs
from hgb.tasks import find_task
from hgb.training.fit import Hardware, build, fit

NODES, VALUES, LINKS = "node_classification", "node_regression", "link_prediction"
GRAPHS, ITEMS = "graph_classification", "recommendation"
PLANTED = {
    NODES: "demo",
    VALUES: "demo-values",
    LINKS: "demo-links",
    GRAPHS: "demo-graphs",
    ITEMS: "demo-items",
}
FLOORS = {"median", "random", "majority", "mlp", "label_propagation", "popularity", "common_neighbours"}
SOLVED = {"linear", "gbdt", "ease"}  # fitted by a library, outside the training loop
APART = ("auto", "earlier_labels")  # in test_auto.py and test_time_rule.py
CASES = [
    (name, task) for name in model_names() if name not in APART for task in task_configs(find_model(name))
]
TRAINED = [(name, task) for name, task in CASES if name not in (FLOORS | SOLVED) - {"mlp"}]
LAYERED = [
    (name, task) for name, task in TRAINED if name not in ("mf", "lightgcn")
]  # with a hidden transform
SMALL = {
    "hidden": 16,
    "heads": 2,
    "blocks": 4,
    "pretraining_steps": 3,
    "walks": 4,
    "pairs": 24,
    "instances": 20,
    "length": 8,
    "random_width": 32,
    "input_width": 16,
    "out_width": 16,
}
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def planted_problem(task):
    if task in (GRAPHS, ITEMS):
        return hgb.load_dataset(PLANTED[task]).problem(0)
    return find_task(task).toy_problem()


def configured(name, task, **settings):
    spec = find_model(name)
    config, small = task_configs(spec)[task], SMALL | settings
    return spec, resolve(config, {key: value for key, value in small.items() if key in config.model_fields})


def fitted(name, problem, seed=0, device="cpu", **settings):
    spec, config = configured(name, problem.task.name, **settings)
    return fit(spec, problem, config, seed, Hardware.choose(device))[0]


def loss_and_gradients(name, task, backend="fused", device="cpu", **settings):
    spec, config = configured(name, task, **settings)
    hardware = Hardware.choose(device, backend)
    with hardware.seeded(0):
        pipeline = build(spec, hgb.load_dataset(PLANTED[task]).problem(0), config, hardware).eval()
        for module in pipeline.modules():
            if isinstance(module, torch.nn.LSTM):  # cuDNN has its gradient only in training mode
                module.train()
        recipe = pipeline.encoder.Recipe(pipeline)
        if first := [phase for phase in recipe.phases() if not phase.each_epoch]:
            loss = next(first[0].losses())
        else:
            loss = (step := next(pipeline.training_steps())).loss + recipe.extra_loss(step)
        loss.backward()
    return loss, {key: parameter.grad for key, parameter in pipeline.named_parameters()}
