"""What every model must do, on every task that it declares."""

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import hgb
from hgb.core.config import resolve
from hgb.core.graph import Graph, Relation
from hgb.core.problem import Examples, Problem
from hgb.models import find_model, model_names
from hgb.runner.saved_model import load_model, save_model
from hgb.tasks.link_prediction import LinkPrediction
from hgb.tasks.node_classification import NodeClassification
from hgb.training.fit import Hardware, build, fit

NODES, LINKS = NodeClassification.name, LinkPrediction.name
PLANTED = {NODES: "demo", LINKS: "demo-links"}
FLOORS = {"random", "majority", "mlp", "label_propagation", "popularity", "common_neighbours"}
CASES = [(name, task) for name in model_names() for task in find_model(name).configs]
TRAINED = [(name, task) for name, task in CASES if name not in FLOORS - {"mlp"}]
SMALL = {"hidden": 16, "heads": 2, "blocks": 4, "pretraining_steps": 3, "walks": 4, "instances": 20}
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def configured(name, task, **settings):
    spec = find_model(name)
    config, small = spec.configs[task], SMALL | settings
    return spec, resolve(config, {key: value for key, value in small.items() if key in config.model_fields})


def fitted(name, problem, seed=0, device="cpu", **settings):
    spec, config = configured(name, problem.task.name, **settings)
    return fit(spec, problem, config, seed, Hardware.choose(device))[0]


def loss_and_gradients(name, task, backend="fused", **settings):
    spec, config = configured(name, task, **settings)
    hardware = Hardware.choose(backend=backend)
    with hardware.seeded(0):
        pipeline = build(spec, hgb.load_dataset(PLANTED[task]).problem(0), config, hardware).eval()
        phase = pipeline.encoder.pretraining()
        loss = next(phase.losses if phase else pipeline.encoder.own_losses() or pipeline.training_losses())
        loss.backward()
    return loss, {key: parameter.grad for key, parameter in pipeline.named_parameters()}


def awkward_problem(task_name, multi_label=False):
    """Users 10, 11 and item 5 are isolated, a relation is empty, shops only send and lack features."""
    users = np.repeat(np.arange(10), 2)
    bought = Relation("user", "bought", "item")
    graph = Graph(
        {"shop": 2, "user": 12, "item": 6},
        {
            bought: np.stack([users, (users + np.tile([0, 2], 10)) % 5]),
            Relation("user", "returned", "item"): np.zeros((2, 0), np.int64),
            Relation("shop", "sells", "item"): np.array([[0, 0, 1], [0, 1, 1]]),
        },
        {"shop": None, "user": np.eye(12, 3, dtype=np.float32), "item": None},
    )
    if task_name == LINKS:
        task = LinkPrediction((bought,), (0,))
        valid = Examples(
            np.array([[0, 0, 1], [0, 0, 4], [0, 11, 5], [0, 11, 0]]), np.array([True, False] * 2)
        )
        return Problem(task, graph, task.links(graph), valid)
    labelled = Examples(np.arange(12), np.eye(12, 2, dtype=bool) if multi_label else np.arange(12) % 2)
    task = NodeClassification("user", ("even", "odd"), multi_label)
    return Problem(task, graph, labelled.take(np.r_[0:8, 10]), labelled.take(np.r_[8, 9, 11]))


def planted_problem(task_name):
    """Three groups that mostly keep to themselves. Degrees and a user's own features say nothing."""
    random, counts = np.random.RandomState(0), {"user": 90, "item": 60, "tag": 6}
    bought, tagged = Relation("user", "bought", "item"), Relation("item", "has", "tag")
    same = {
        r: np.arange(counts[r.head])[:, None] % 3 == np.arange(counts[r.tail]) % 3 for r in (bought, tagged)
    }
    edges = {
        r: np.stack(np.nonzero(random.rand(*s.shape) < np.where(s, 0.7, 0.002))) for r, s in same.items()
    }
    graph = Graph(counts, edges, dict.fromkeys(counts) | {"user": random.rand(90, 4).astype(np.float32)})
    if task_name == NODES:
        users = Examples(np.arange(90), np.arange(90) % 3)
        task = NodeClassification("user", ("a", "b", "c"), False)
        return Problem(task, graph, users.take(np.arange(45)), users.take(np.arange(45, 90)))
    task = LinkPrediction((bought,), (0,))
    graph, train, valid = task.split(graph, task.links(graph), 0)
    links = valid.take(valid.targets)
    strangers = Examples(links.queries ^ [0, 0, 1], ~links.targets)  # the next or previous item
    return Problem(task, graph, train, links + strangers)


@pytest.mark.parametrize(("name", "task"), CASES)
def test_an_awkward_graph_gives_finite_outputs(name, task):
    for multi_label in [False, True] if task == NODES else [False]:
        problem = awkward_problem(task, multi_label)
        predict = fitted(name, problem, epochs=2)
        assert predict(problem.valid.queries).shape == problem.valid.targets.shape  # it raises on NaN
        assert all(parameter.isfinite().all() for parameter in predict.pipeline.parameters())


@pytest.mark.parametrize(("name", "task"), CASES)
def test_predictions_depend_on_the_seed_alone_and_survive_saving(name, task, tmp_path):
    data = hgb.load_dataset(PLANTED[task])
    predict, again = (fitted(name, data.problem(1), seed=1, epochs=2) for _ in range(2))
    predicted = predict(data.queries)
    np.testing.assert_array_equal(again(data.queries), predicted)
    torch.testing.assert_close(again.pipeline.state_dict(), predict.pipeline.state_dict(), atol=0, rtol=0)
    np.testing.assert_allclose(predict(data.queries[::-7]), predicted[::-7], atol=1e-5, rtol=1e-4)

    save_model(tmp_path / "model", predict, *configured(name, task, epochs=2), data)
    np.testing.assert_array_equal(
        load_model(tmp_path / "model", data, Hardware.choose())(data.queries), predicted
    )


@pytest.mark.parametrize(("name", "task"), TRAINED)
def test_back_ends_and_plans_agree(name, task, backend):
    reference = loss_and_gradients(name, task, "torch", plan="full")
    torch.testing.assert_close(loss_and_gradients(name, task, backend), reference)


@pytest.mark.parametrize(("name", "task"), TRAINED)
def test_a_few_nodes_get_the_rows_that_they_have_among_all(name, task):
    problem = planted_problem(task)
    encoder = fitted(name, problem, epochs=1).pipeline.eval().encoder
    users = problem.graph.nodes_of("user")
    torch.testing.assert_close(encoder(encoder.plan(users[3::29])), encoder(encoder.plan(users))[3::29])


@pytest.mark.parametrize(("name", "task"), TRAINED)
def test_every_parameter_gets_a_gradient(name, task):
    """Over a few steps, since a gate that starts shut hides what lies behind it from the first."""
    reached = set()

    def note(optimiser, *_):
        parameters = (each for group in optimiser.param_groups for each in group["params"])
        reached.update(each for each in parameters if each.grad is not None and each.grad.abs().max() > 1e-9)

    with register_optimizer_step_pre_hook(note):
        pipeline = fitted(name, hgb.load_dataset(PLANTED[task]).problem(0), epochs=3).pipeline
    assert [key for key, parameter in pipeline.named_parameters() if parameter not in reached] == []


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "task"), [case for case in CASES if case[0] not in FLOORS])
def test_it_beats_the_floor_on_a_planted_graph(name, task, device):
    problem = planted_problem(task)
    floor, metric = ("mlp", "micro_f1") if task == NODES else ("popularity", "roc_auc")
    settings = {"epochs": 60, "patience": 60, "lr": 0.01, "weight_decay": 0}
    settings |= {"pretraining_steps": 60, "pretraining_lr": 0.01}
    if name == "magnn":
        settings |= {"epochs": 10}  # of several steps each
    if name == "hgt":
        settings |= {"hidden": 64, "heads": 8, "epochs": 100}  # narrower, it stays on its first plateau
    model_score, floor_score = (
        problem.task.score(problem.valid, fitted(each, problem, 0, device, **settings)(problem.valid.queries))
        for each in (name, floor)
    )
    assert model_score[metric] > floor_score[metric] + 0.1


def test_a_model_without_the_task_names_those_that_have_it():
    with pytest.raises(
        hgb.HGBError, match=r"mlp does node_classification.* link_prediction: .*gat, .*simple_hgn"
    ):
        hgb.run("mlp", "demo-links")


@pytest.mark.parametrize(
    ("name", "batch_size"), [("simple_hgn", 8192), ("gat", 512), ("gcn", 512), ("rgcn", 1024), ("hgt", 0)]
)
def test_link_models_take_hgbs_batches(name, batch_size):
    assert find_model(name).configs[LINKS]().batch_size == batch_size


@pytest.mark.parametrize(("name", "task"), CASES)
def test_no_default_is_hidden_by_another_base_class(name, task):
    """Pydantic takes a field from the first base, even where a later one has changed it."""
    config = find_model(name).configs[task]
    for key, field in config.model_fields.items():
        owner = next(base for base in config.__mro__ if key in vars(base).get("__annotations__", {}))
        assert field.default == owner.model_fields[key].default, key
