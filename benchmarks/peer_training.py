"""A plain training loop for the peers, with hgb's split, batches, allocator and fused Adam."""

import time
from contextlib import contextmanager
from importlib import import_module
from statistics import median
from types import SimpleNamespace

import numpy as np
import torch
from torch.nn import functional

from hgb import ops
from hgb.core.features import select_features
from hgb.tasks.node_classification import NodeClassification
from hgb.training.memory import peak_memory_mb, reusing_memory


@contextmanager
def helped_adam(parameters, lr, weight_decay=0.0):
    """Fused Adam, and hgb's allocator for as long as it trains. Every peer gets both."""
    with reusing_memory():
        yield torch.optim.Adam(parameters, lr, weight_decay=weight_decay, fused=True)


def node_loss(problem, logits, examples):
    targets = ops.to_device(examples.targets, logits.device)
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


def prepared(library, name, problem, config, trimmed):
    """The loss, the model, and what the model takes in training and in validation."""
    graph = select_features(problem.graph, config.features)
    peer = import_module(f"{library.lower()}_peers").PEERS[name]
    plan = ops.receptive_field if trimmed else ops.full_graph
    if isinstance(problem.task, NodeClassification):
        loss, model = node_loss, peer(graph, config, problem.task.target, len(problem.task.classes))
        first = graph.offsets[problem.task.target]
        for_training, for_validation = (
            model.prepare(plan(model.edges, first + ids, model.depth)) if model.edges else [torch.tensor(ids)]
            for ids in (problem.train.queries, problem.valid.queries)
        )
    else:  # a batch of links reaches nearly every node, so there is nothing to trim
        loss, model = link_loss, peer(graph, config, None, None)
        everything = ops.full_graph(model.edges, np.arange(graph.total_nodes), model.depth)
        for_training = for_validation = model.prepare(everything)
    return loss, model, for_training, for_validation


def time_epochs(library, name, problem, settings, trimmed, compiled, device):
    """The median seconds per epoch, first left out, and the peak memory: on a GPU that of torch's tensors."""
    config, on_gpu = SimpleNamespace(**settings), device != "cpu"
    if on_gpu:
        torch.cuda.reset_peak_memory_stats(device)
    others = torch.cuda.memory_allocated(device) if on_gpu else 0
    with torch.device(device):
        loss, model, for_training, for_validation = prepared(library, name, problem, config, trimmed)
    if compiled:
        model.compile(dynamic=False)

    seconds = []
    with helped_adam(model.parameters(), config.lr, config.weight_decay) as optimiser:
        for _ in range(config.epochs):
            started = time.perf_counter()
            for batch in batches(problem.train, config.batch_size if loss is link_loss else 0):
                optimiser.zero_grad()
                loss(problem, model.train()(*for_training), batch).backward()
                optimiser.step()
                with torch.no_grad():
                    loss(problem, model.eval()(*for_validation), problem.valid).item()
            seconds.append(time.perf_counter() - started)
    memory = (torch.cuda.max_memory_allocated(device) - others) / 1e6 if on_gpu else peak_memory_mb()
    return median(seconds[1:]), memory


def batches(examples, size):
    if not size:
        return [examples]
    return (examples.take(rows.numpy()) for rows in torch.randperm(len(examples)).split(size))
