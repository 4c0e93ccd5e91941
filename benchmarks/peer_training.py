"""A plain training loop for the peers, on the same split and batches as hgb's."""

import time
from contextlib import nullcontext
from importlib import import_module
from statistics import median
from types import SimpleNamespace

import torch
from torch.nn import functional

from hgb.core.features import select_features
from hgb.tasks.node_classification import NodeClassification
from hgb.training.memory import peak_memory_mb, reusing_memory


def node_loss(problem, outputs, examples):
    logits = outputs[examples.queries]
    targets = torch.tensor(examples.targets)
    if problem.task.multi_label:
        return functional.binary_cross_entropy_with_logits(logits, targets.float())
    return functional.cross_entropy(logits, targets)


def link_loss(problem, outputs, examples):
    """A dot decoder on the last layer alone, with one uniform negative per link."""
    (relation,) = problem.task.relations
    heads, tails = problem.task.global_pairs(problem.graph, examples.queries[examples.targets])
    others = problem.graph.offsets[relation.tail] + torch.randint(
        problem.graph.num_nodes[relation.tail], tails.shape
    )
    scores = (outputs[heads] * torch.stack([outputs[tails], outputs[others]])).sum(2)
    return functional.binary_cross_entropy_with_logits(scores, torch.tensor([[1.0], [0.0]]).expand_as(scores))


def time_epochs(library, name, problem, settings, helped):
    """The median seconds per epoch, first left out, and the peak memory."""
    config = SimpleNamespace(**settings)
    graph = select_features(problem.graph, config.features)
    peer = import_module(f"{library.lower()}_peers").PEERS[name]
    if isinstance(problem.task, NodeClassification):
        loss, model = node_loss, peer(graph, config, problem.task.target, len(problem.task.classes))
    else:
        loss, model = link_loss, peer(graph, config, None, None)
    optimiser = torch.optim.Adam(
        model.parameters(), config.lr, weight_decay=config.weight_decay, fused=helped
    )

    seconds = []
    with reusing_memory() if helped else nullcontext():
        for _ in range(config.epochs):
            started = time.perf_counter()
            for rows in torch.randperm(len(problem.train)).split(config.batch_size or len(problem.train)):
                optimiser.zero_grad()
                loss(problem, model.train()(), problem.train.take(rows.numpy())).backward()
                optimiser.step()
                with torch.no_grad():
                    loss(problem, model.eval()(), problem.valid).item()
            seconds.append(time.perf_counter() - started)
    return median(seconds[1:]), peak_memory_mb()
