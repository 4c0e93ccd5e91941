"""Link training under `loss=softmax`: the loss, its sample of tails, and the links that a step hides."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import hgb
from hgb.core.space import offered
from hgb.heads import softmax
from hgb.heads.softmax import TailSampler
from hgb.loading import find_model
from hgb.runner.setup import configure
from hgb.training.fit import Hardware, build
from tests.models.cases import CASES, FLOORS, LINKS, SOLVED, configured, planted_problem

# These draw their neighbours anew at each step, or train no encoder on links. They have tests of their own.
DRAWING = {"gatne", "magnn", "hetgnn"}
EXACT = [name for name, task in CASES if task == LINKS and name not in FLOORS | SOLVED | DRAWING]


@pytest.fixture(scope="module")
def problem():
    return hgb.load_dataset("demo-links").problem(0)


def built(name, problem, **settings):
    spec, config = configured(name, LINKS, **settings)
    with (hardware := Hardware.choose()).seeded(0):
        return build(spec, problem, config, hardware).eval()


def first_batch(model):
    """The first step of an epoch, and its links."""
    with Hardware.choose().seeded(0):
        links = model._whole_pairs()[0]
    with Hardware.choose().seeded(0):
        return next(model.training_steps()), links


@pytest.mark.parametrize("scores_per_chunk", [softmax.SCORES_PER_CHUNK, 5000])
def test_the_loss_is_the_cross_entropy_against_the_tails_that_a_head_lacks(
    problem, scores_per_chunk, monkeypatch
):
    monkeypatch.setattr(softmax, "SCORES_PER_CHUNK", scores_per_chunk)
    model = built("gcn", problem)
    model.softmax.log_scale.data.fill_(np.log(3) / softmax.SCALE_PACE)
    step, links = first_batch(model)
    rows = torch.zeros(problem.graph.total_nodes, model.encoder.width)
    rows[step.nodes] = step.embeddings
    scale, losses = (softmax.SCALE_PACE * model.softmax.log_scale).exp(), []
    for position, relation in enumerate(problem.task.relations):
        _, heads, tails = links[links[:, 0] == position].T
        u, v = (rows[problem.graph.nodes_of(each)] for each in (relation.head, relation.tail))
        barred = problem.task.known_tails(problem.graph, relation).toarray()[heads]
        barred[np.arange(len(heads)), tails] = False
        logits = (scale * u[heads] @ model.decoder.weight[position] @ v.T).masked_fill(
            torch.tensor(barred), -torch.inf
        )
        losses.append(torch.nn.functional.cross_entropy(logits, torch.tensor(tails), reduction="none"))
    expected, parameters = torch.cat(losses).mean(), list(model.parameters())
    torch.testing.assert_close(step.loss, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, parameters, retain_graph=True) for each in (step.loss, expected))
    )


@pytest.mark.parametrize("degrees", [np.zeros(40, int), np.r_[500, 300, np.arange(38) % 5]])
def test_a_sample_of_tails_estimates_a_sum_without_bias(degrees):
    sampler, random = TailSampler(degrees, 100, 8), np.random.RandomState(0)
    weights = np.zeros(len(degrees))
    for _ in range(4000):
        drawn = sampler.draw(random)
        assert len(set(drawn.tails)) == 8
        assert (drawn.nodes == drawn.tails + 100).all()
        weights[drawn.tails] += np.exp(drawn.log_weights) / 4000
    np.testing.assert_allclose(weights, 1, atol=0.15)
    np.testing.assert_allclose(weights[degrees >= 300], 1)  # they are always drawn


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in EXACT),
        *(
            (name, {"plan": plan, "fanout": 10**6})
            for name in ("gcn", "sage")
            for plan in ("full", "sampled")
        ),
    ],
)
def test_a_step_embeds_as_if_the_graph_lacked_its_links(problem, name, settings):
    model = built(name, problem, **settings)
    step, links = first_batch(model)
    graph = problem.graph.without(model.nodes_of(links).T)
    assert len(problem.task.links(graph)) <= len(problem.train) - len(links)
    blind = built(name, replace(problem, graph=graph), **settings)
    blind.load_state_dict(model.state_dict())
    torch.testing.assert_close(
        step.embeddings, blind.encoder(blind.encoder.plan(step.nodes)), atol=1e-4, rtol=1e-4
    )
    seeing = model.encoder(model.encoder.plan(step.nodes))  # after the step, the graph is whole again
    assert not torch.allclose(step.embeddings, seeing, atol=1e-3)


def test_gatne_draws_no_neighbour_over_a_hidden_link(problem):
    model = built("gatne", problem)
    step, links = first_batch(model)
    hidden, count = set(map(tuple, model.nodes_of(links))), len(model.encoder.layers)

    def crossed(block):
        pairs = np.stack([block.destinations, block.sources], axis=1) // count
        return hidden & {*map(tuple, pairs), *map(tuple, pairs[:, ::-1])}

    assert crossed(model.encoder.neighbours)
    assert not crossed(step.plan[1])


def test_an_epoch_predicts_each_link_once_and_never_most_of_them(problem):
    batches = built("gcn", problem, batch_size=10**6)._whole_pairs()
    assert len(batches) == 4
    assert sorted(np.concatenate(batches).tolist()) == sorted(problem.train.queries.tolist())


def test_stopping_watches_the_filtered_ranks_of_the_validation_links(problem):
    model = built("gcn", problem, stop_on="filtered_mrr,loss,roc_auc")
    links, ranks = problem.valid.queries[problem.valid.targets], []
    with torch.no_grad():
        score, costs = model.tail_scorer(), model.validation_costs()
    for position, relation in enumerate(problem.task.relations):
        own = np.unique(links[links[:, 0] == position, 1:], axis=0)
        known = problem.task.known_tails(problem.graph, relation, own.T).toarray()[own[:, 0]]
        scores = score(position, own[:, 0])
        above = (scores > scores[np.arange(len(own)), own[:, 1], None]) & ~known
        ranks.append(np.mean(1 / (1 + above.sum(axis=1))))
    assert costs[0] == pytest.approx(-np.mean(ranks), rel=1e-3)
    assert costs[1] > 3  # of a choice among hundreds, and not between two


def test_a_head_whose_loss_scores_pairs_is_not_passed_over():
    class Hinge(hgb.heads.LinkHead):
        def loss(self, outputs, targets):
            return (1 - outputs * (2 * torch.tensor(targets) - 1)).relu().mean()

    class Net(hgb.models.GCN):
        task_heads = {LINKS: Hinge}

    with pytest.raises(hgb.HGBError, match=r"Hinge.loss scores pairs.* loss=bce"):
        hgb.run(Net, "demo-links")
    assert hgb.run(Net, "demo-links", settings={"loss": "bce", "epochs": 1})["runs"][0]["epochs"] == 1


@pytest.mark.parametrize(
    "name", [name for name, task in CASES if task == LINKS and name not in FLOORS | SOLVED]
)
def test_every_link_model_ranks_by_default(name):
    config = configure(find_model(name), hgb.load_dataset("demo-links"), {})
    assert (config.loss, config.stop_on, config.min_epochs) == ("softmax", "filtered_mrr", 1)
    assert set(offered(find_model(name).space["loss"], planted_problem(LINKS))) == {"softmax", "bce"}


def test_patience_ends_no_run_inside_its_first_epoch():
    hasty = {"loss": "bce", "batch_size": 16, "validate_every": 1, "patience": 1}
    (run,), (cut,) = (
        hgb.run("gcn", "demo-links", settings=hasty | each)["runs"] for each in ({}, {"min_epochs": 0})
    )
    assert cut["epochs"] == 1
    assert run["valid"]["filtered_mrr"] > 1.5 * cut["valid"]["filtered_mrr"]


def test_a_table_names_a_model_that_trained_with_its_links_in_view(tmp_path):
    for model in ("gcn", "examples/torch_model.py:MeanNet"):
        result = hgb.run(model, "demo-links", settings={"epochs": 1}, out=tmp_path / model[:3])
        assert result["runs"][0]["links_hidden"] == (model == "gcn")
    hgb.table([tmp_path / "gcn", tmp_path / "exa"], tmp_path / "table")
    assert (
        "Trained with its links in view on demo-links: MeanNet." in (tmp_path / "table/table.md").read_text()
    )
