"""Every model on every task that it declares, and small problems to try them on."""

import numpy as np
import torch

import hgb
from hgb.core.config import resolve
from hgb.core.graph import Graph, Relation
from hgb.core.problem import Examples, Problem
from hgb.datasets.graph_sets import graph_set
from hgb.models import find_model, model_names
from hgb.tasks.graph_classification import GraphClassification
from hgb.tasks.link_prediction import LinkPrediction
from hgb.tasks.node_classification import NodeClassification
from hgb.training.fit import Hardware, build, fit

NODES, LINKS, GRAPHS = NodeClassification.name, LinkPrediction.name, GraphClassification.name
PLANTED = {NODES: "demo", LINKS: "demo-links", GRAPHS: "demo-graphs"}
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
    if task_name == GRAPHS:  # of one to three nodes, and only one has an edge
        sizes = np.arange(12) % 3 + 1
        found = graph_set(sizes, np.arange(sizes.sum()) % 2, np.array([[1], [2]]), np.arange(12) % 2, 3)
        return Problem(
            found.task, found.graph, found.examples.take(np.r_[:9]), found.examples.take(np.r_[9:12])
        )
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
    if task_name == GRAPHS:
        return hgb.load_dataset(PLANTED[GRAPHS]).problem(0)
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
