"""What a class head fits on validation: calibrated probabilities, and a decision that sees rare classes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import special

import hgb
from hgb.core.config import resolve
from hgb.core.graph import Graph
from hgb.core.problem import Examples, Problem
from hgb.datasets import imported, synthetic
from hgb.heads import ClassHead
from hgb.loading import open_model
from hgb.models._fixed import FixedRows
from hgb.runner.setup import configure
from hgb.tasks import NodeClassification
from tests.models.cases import fitted

NODES = 4000
FRESH = np.arange(2000, NODES)


def problem_of(targets, valid=1000, features=None):
    count = targets.shape[1] if targets.ndim > 1 else targets.max() + 1
    task = NodeClassification("row", tuple(map(str, range(count))), targets.ndim > 1)
    graph, examples = Graph({"row": NODES}, {}, {"row": features}), Examples(np.arange(NODES), targets)
    return Problem(task, graph, examples.take(np.r_[:1000]), examples.take(np.r_[1000 : 1000 + valid]))


def calibrated(logits, problem, **settings):
    head = ClassHead(FixedRows(logits.astype(np.float32)), problem, resolve(ClassHead.Config, settings))
    head.calibrate()
    return head


def drawn(logits, multi_label=False):
    random = np.random.RandomState(1)
    if multi_label:
        return random.rand(*logits.shape) < special.expit(logits)
    return (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def rare(slope, shift):
    x = np.random.RandomState(0).randn(NODES)
    return np.column_stack([np.zeros(NODES), slope * x + shift])


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (4, 0), (0.05, 0), (0.5, [2, 0, -1])])
def test_distorted_logits_give_the_true_probabilities(multi_label, scale, shift):
    true = 1.5 * np.random.RandomState(0).randn(NODES, 3) - [0, 1, 2]
    head = calibrated(scale * true + shift, problem_of(drawn(true, multi_label)))
    logits = head.calibrated_logits(FRESH)
    found = logits.sigmoid() if multi_label else logits.exp()
    wanted = special.expit(true) if multi_label else special.softmax(true, axis=1)
    assert np.abs(found.numpy() - wanted[FRESH]).mean() < 0.025


def test_two_positives_that_are_told_apart_give_no_certainty():
    targets = 1 * (np.arange(NODES) % 50 == 0)
    head = calibrated(np.eye(2)[targets] * 2 - [0, 3], problem_of(targets, valid=100))
    chances = head.calibrated_logits(FRESH).exp()[:, 1].numpy()
    assert 1e-4 < chances.min() < 0.02 and 0.5 < chances.max() < 0.99
    assert np.array_equal(head.predict(FRESH)["class"], targets[FRESH])


@pytest.mark.parametrize("valid", [1, 100])
def test_validation_nodes_that_all_look_alike_are_no_reason_to_stretch(valid):
    targets = 1 * (np.arange(NODES) < 20)
    head = calibrated(np.eye(2)[targets] - [0, 4], problem_of(targets, valid=valid))
    assert 0.5 < head.calibration.scale < 2  # a stretch would make it 100


def test_a_model_that_is_wrong_on_validation_keeps_its_ranking():
    logits = rare(1, 0)
    head = calibrated(logits, problem_of(drawn(-3 * logits)))
    order = np.argsort(logits[FRESH, 1])
    assert np.diff(head.calibrated_logits(FRESH)[order[::50], 1]).min() > 0
    assert np.diff(head.predict(FRESH)["score"][order[::50]]).min() > 0


def test_a_rare_class_is_flagged_below_one_half_and_keeps_its_frequency():
    logits = rare(1.5, -4.5)
    problem = problem_of(targets := drawn(logits), valid=300)
    heads = [calibrated(logits, problem, **each) for each in ({}, {"balance": 0})]
    truth = Examples(FRESH, targets[FRESH])
    chosen, plain = (problem.task.score(truth, head.predict(FRESH))["macro_f1"] for head in heads)
    assert chosen > plain + 0.04
    assert torch.equal(*(head.calibrated_logits(FRESH) for head in heads))
    assert heads[0].calibrated_logits(FRESH).exp()[:, 1].mean() == pytest.approx(targets.mean(), abs=0.01)


def test_a_refit_does_not_magnify_a_drift_of_flat_logits():
    problem, flat = problem_of(drawn(rare(3, -5))), rare(0.05, -1)
    first, again = calibrated(flat, problem), calibrated(np.add(flat, [0, -0.2]), problem)
    again._take_calibration(first.calibration.state_dict())
    assert first.calibration.scale > 30
    odds = [each.calibrated_logits(FRESH).diff(dim=1) for each in (first, again)]
    torch.testing.assert_close(odds[1], odds[0] - 0.2, atol=1e-3, rtol=0)
    assert again.predict(FRESH)["class"].sum() > 0.8 * first.predict(FRESH)["class"].sum() > 0


def test_the_published_protocol_calibrates_and_changes_no_prediction():
    logits = rare(0.5, -1)
    problem = problem_of(drawn(rare(3, -6)))
    head = calibrated(logits, problem, protocol="published", balance=0)
    assert head.calibration.scale > 3
    assert np.array_equal(head.predict(FRESH), problem.task.decide(logits[FRESH].astype(np.float32)))


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("scale", [0.2, 0.05])
def test_small_logits_get_thresholds_as_good_as_others_under_the_published_protocol(multi_label, scale):
    true = np.random.RandomState(0).randn(NODES, 3) - [0, 1.5, 3]
    problem = problem_of(targets := drawn(true, multi_label))

    def score(logits, balance):
        head = calibrated(logits, problem, protocol="published", balance=balance)
        return problem.task.score(Examples(FRESH, targets[FRESH]), head.predict(FRESH))["macro_f1"]

    assert score(scale * true, "auto") == pytest.approx(score(true, "auto"), abs=0.01)
    assert score(true, "auto") > score(true, 0) + 0.03


@pytest.mark.parametrize("protocol", ["published", "validated"])
@pytest.mark.parametrize("scale", [1, 0.1])
def test_stopping_on_a_metric_judges_the_decision_that_the_model_ends_with(protocol, scale):
    true = np.random.RandomState(0).randn(NODES, 3) - [0, 1.5, 3]
    problem = problem_of(drawn(true))
    head = calibrated(scale * true, problem, protocol=protocol, stop_on="macro_f1")
    ended = problem.task.score(problem.valid, head.predict(problem.valid.queries))["macro_f1"]
    assert np.abs(head.validation_costs()) == pytest.approx([ended])


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_balanced_loss_is_the_loss_if_classes_are_even_and_else_sees_the_rare_one(multi_label):
    def costs(logits, classes):
        problem = problem_of(np.eye(2, dtype=bool)[classes] if multi_label else classes)
        return calibrated(logits, problem, stop_on="loss,balanced_loss").validation_costs()

    plain, balanced = costs(rare(1, 0), np.arange(NODES) % 2)
    assert balanced == pytest.approx(plain)

    classes = 1 * (np.arange(NODES) % 50 == 0)
    blind = np.tile(special.logit([0.98, 0.02]) / (1 if multi_label else 2), (NODES, 1))
    seeing = blind + np.outer(classes, [-1, 1])
    gains = np.subtract(costs(blind, classes), costs(seeing, classes))
    assert gains[1] > 5 * gains[0] > 0
    assert costs(blind, classes)[1] < min(costs(np.add(blind, [0, by]), classes)[1] for by in (-0.3, 0.3))


def test_a_trained_model_finds_a_class_of_two_percent_and_the_floors_keep_their_answers():
    x = np.random.RandomState(0).randn(NODES, 1).astype(np.float32)
    problem = problem_of(targets := 1 * (x[:, 0] > 2), valid=150, features=x)
    truth = Examples(FRESH, targets[FRESH])
    scores = problem.task.score(truth, fitted("mlp", problem, epochs=60, lr=0.02)(FRESH))
    assert scores["roc_auc"] > 0.99 and scores["macro_f1"] > 0.8
    assert not fitted("majority", problem)(FRESH)["class"].any()
    assert fitted("random", problem)(FRESH)["class"].mean() == pytest.approx(0.5, abs=0.05)


@pytest.fixture
def own():
    """`demo` with another first label, which makes it a user's own set."""
    content = synthetic.bibliography()
    targets = content.labelled.targets.copy()
    targets[0] = targets[0] == 0
    imported.store("own", replace(content, labelled=Examples(content.labelled.queries, targets)), {}, False)
    imported.store("copy", content, {}, False)


class Mine(hgb.Encoder):
    pass


class Stopping(hgb.Training):
    stop_on: str = "macro_f1"


@pytest.mark.parametrize(
    ("model", "published", "validated"),
    [
        ("gcn", ("loss", 0), "balanced_loss"),
        ("rgcn", ("micro_f1", 0), "balanced_loss"),
        ("linear", ("loss", "auto"), "loss"),
        (Mine, ("loss", 0), "balanced_loss"),
        (hgb.ModelSpec("spec", "", {"node_classification": Stopping}, Mine), ("macro_f1", 0), "macro_f1"),
    ],
)
def test_a_registered_set_and_its_copy_get_the_published_protocol(own, model, published, validated):
    def rules(dataset, **settings):
        config = configure(open_model(model)[0], hgb.load_dataset(dataset), settings)
        return config.protocol, config.stop_on, config.balance

    assert rules("demo") == rules("copy") == rules("own", protocol="published") == ("published", *published)
    assert rules("own") == rules("demo", protocol="validated") == ("validated", validated, "auto")


def test_a_saved_model_keeps_its_calibration_and_decision(own, tmp_path):
    result = hgb.run("mlp", "own", settings={"epochs": 3, "balance": 2}, out=tmp_path)
    assert (result["overrides"], result["runs"][0]["calibration"]["balance"]) == (
        {"epochs": 3, "balance": 2},
        2,
    )
    data, head, table = hgb.load_dataset("own"), hgb.load_model(tmp_path), hgb.predict(tmp_path, all=True)
    classes = np.array([data.task.classes.index(each) for each in table["class"]])
    assert hgb.Evaluator(data).score(classes[data.queries]) == result["runs"][0]["test"]
    with torch.no_grad():
        raw, logits = head(np.arange(len(table))), head.calibrated_logits(np.arange(len(table)))
    np.testing.assert_allclose(table.filter(like="p_"), logits.exp(), atol=1e-6)
    assert (classes != raw.argmax(dim=1).numpy()).any()
