"""Each of these models has one fault, which check_model must name."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import hgb
from hgb.testing import check_model


class Sound(hgb.Encoder):
    width = 4

    def __init__(self, problem, config):
        super().__init__()
        self.graph, self.project = problem.graph, hgb.TypeProjection(problem.graph, self.width)

    def forward(self, nodes):
        return self.project()[nodes]


class AllRows(Sound):
    def forward(self, nodes):
        return self.project()


class FirstRows(Sound):
    def forward(self, nodes):
        return self.project()[: len(nodes)]


class SortedRows(Sound):
    def forward(self, nodes):
        return self.project()[np.sort(nodes)]


class Alphabetical(Sound):
    """It joins the types' rows in the order of their names."""

    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.order = np.concatenate([self.graph.nodes_of(each) for each in sorted(self.graph.num_nodes)])

    def forward(self, nodes):
        return self.project()[self.order][nodes]


class AlphabeticalWithoutFeatures(Alphabetical):
    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.project = nn.Embedding(self.graph.total_nodes, self.width)

    def forward(self, nodes):
        h = torch.tensor(self.graph.undirected().toarray()).float() @ self.project.weight
        return h[self.order][nodes]


class ReadsValidation(Sound):
    tasks = ["node_classification"]

    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.labels, known = torch.zeros(self.graph.total_nodes, 1), problem.train + problem.valid
        self.labels[known.queries + self.graph.offsets[problem.task.target], 0] = torch.tensor(
            known.targets
        ).float()

    def forward(self, nodes):
        return super().forward(nodes) + self.labels[nodes]


class ReadsItsOwnLabel(ReadsValidation):
    def __init__(self, problem, config):
        super().__init__(replace(problem, valid=problem.train), config)


class FixedRate(Sound):
    class Recipe(hgb.Recipe):
        def optimizer(self, parameters):
            return torch.optim.AdamW(parameters)


class AlwaysDrops(Sound):
    def forward(self, nodes):
        return nn.functional.dropout(super().forward(nodes))


class Detached(Sound):
    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.shift = nn.Parameter(torch.ones(self.width))

    def forward(self, nodes):
        return super().forward(nodes) + self.shift.detach()


class Unseeded(Sound):
    def forward(self, nodes):
        return super().forward(nodes) + self.training * np.random.default_rng().random()


class Forgets(Sound):
    """What it learns is in no buffer."""

    shift = 0.0

    def forward(self, nodes):
        self.shift += self.training
        return super().forward(nodes) + self.shift * torch.arange(self.width)


class DividesByDegree(Sound):
    def forward(self, nodes):
        degrees = torch.tensor(self.graph.undirected().sum(axis=1))
        return super().forward(nodes) / degrees[nodes, None]


class IdAsANumber(Sound):
    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.scale = nn.Linear(1, self.width)

    def forward(self, nodes):
        return super().forward(nodes) + self.scale(torch.tensor(nodes)[:, None] / self.graph.total_nodes)


class PositionCode(Sound):
    tasks = ["link_prediction"]

    def forward(self, nodes):
        return super().forward(nodes) + (torch.tensor(nodes)[:, None] / torch.tensor([5, 10, 20, 40])).sin()


class SharesRowsWithTheNextIds(Sound):
    tasks = ["node_regression"]

    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.rows = nn.Embedding(self.graph.total_nodes, self.width)

    def forward(self, nodes):
        return super().forward(nodes) + self.rows(torch.tensor(nodes // 10))


class OnlyNodes(Sound):
    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.target = problem.task.target


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AllRows, "`rows` on node_classification.* one row of `width` columns for each node"),
        (FirstRows, "`rows` .* other rows alone than among all"),
        (SortedRows, "`rows` .* other rows alone than among all"),
        (Alphabetical, "`order` on node_classification.* not alphabetical"),
        (AlphabeticalWithoutFeatures, "`order` on node_classification"),
        (ReadsValidation, "`labels` .* hgb.nn.NeighbourLabels"),
        (ReadsItsOwnLabel, "`labels` .* shows its own label"),
        (IdAsANumber, "`ids` on node_classification.* Macro-F1 is .* renumbered"),
        (PositionCode, "`ids` on link_prediction"),
        (SharesRowsWithTheNextIds, "`ids` on node_regression"),
        (FixedRate, "`repeatable` .* `lr` changes nothing"),
        (AlwaysDrops, "`rows` .* `self.training`"),
        (Detached, "`gradients` .* No gradient reaches encoder.shift. "),
        (Unseeded, "`repeatable` .* one seed end differently"),
        (Forgets, "`repeatable` .* saved and loaded"),
        (DividesByDegree, "`awkward` .* isolated nodes"),
        (OnlyNodes, "on link_prediction. AttributeError"),
    ],
)
def test_a_fault_is_named(model, message):
    with pytest.raises(AssertionError, match=message):
        check_model(model)


def test_only_declared_tasks_and_wanted_checks_count():
    check_model(hgb.ModelSpec("nodes", "", {"node_classification": hgb.Training}, OnlyNodes))
    check_model(Detached, skip=["gradients"])
    with pytest.raises(hgb.HGBError, match="Did you mean gradients"):
        check_model(Detached, skip=["gradient"])


def test_a_setting_reaches_the_tasks_that_have_it():
    decoders = set()

    def build(problem, config):
        decoders.add(getattr(config, "decoder", None))
        return Sound(problem, config)

    spec = hgb.ModelSpec(
        "both", "", dict.fromkeys(["node_classification", "link_prediction"], hgb.Training), build
    )
    check_model(spec, settings={"decoder": "dot"})
    assert decoders == {None, "dot"}
