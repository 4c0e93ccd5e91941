"""python examples/own_loop.py [DATASET]

A training loop of your own, on a single-label node classification set. hgb gives the data and the score.
"""

import sys

import numpy as np
import torch
from torch import nn

import hgb

dataset = hgb.load_dataset(sys.argv[1] if len(sys.argv) > 1 else "demo")
problem = dataset.problem(seed=0)  # the split that every model gets for this seed
graph, task, train, valid = problem.graph, problem.task, problem.train, problem.valid

edges = torch.tensor(np.hstack([graph.global_edges(relation) for relation in graph.edges]))
sources, targets = torch.cat([edges, edges.flip(0)], dim=1)
degrees = targets.bincount(minlength=graph.total_nodes).clamp(min=1)[:, None]

scores = nn.Parameter(torch.zeros(graph.total_nodes, len(task.classes)))
optimiser = torch.optim.Adam([scores], lr=0.1, weight_decay=1e-4)


def logits(queries):
    """Free class scores for each node, smoothed over the graph. Queries count within the target type."""
    h = scores
    for _ in range(4):
        h = torch.zeros_like(h).index_add(0, targets, h[sources]) / degrees
    return h[queries + graph.offsets[task.target]]


best_loss, predicted = float("inf"), None
for _ in range(100):
    optimiser.zero_grad()
    nn.functional.cross_entropy(logits(train.queries), torch.tensor(train.targets)).backward()
    optimiser.step()
    with torch.no_grad():
        loss = nn.functional.cross_entropy(logits(valid.queries), torch.tensor(valid.targets)).item()
        if loss < best_loss:
            best_loss, predicted = loss, logits(dataset.queries).argmax(dim=1).numpy()

print(hgb.Evaluator(dataset).score(predicted, numbered=True))
