"""Halving and the choice of inputs, on made-up scores."""

from types import SimpleNamespace

import numpy as np
import pytest

import hgb
from hgb.tuning.inputs import choose_inputs
from hgb.tuning.search import _is_at_edge, rungs
from hgb.tuning.trials import Trials, trainings
from hgb.workers.jobs import JobError


class Scripted(Trials):
    """`scores[name][seed]`, where None is a failure."""

    def __init__(self, scores, metric="macro_f1", dataset="demo"):
        super().__init__(
            None, SimpleNamespace(), None, None, None, hgb.load_dataset(dataset).task.metric(metric), ""
        )
        self.scores, self.trained = scores, []

    def begin(self, settings, seed=0):
        self.trained.append((settings["features"], seed))
        return self.scores[settings["features"]][seed]

    def outcome(self, score, what):
        if score is None:
            self.failures.append(JobError("failed", "no luck"))
            return {"state": "failed", "error": "no luck"}
        return {"state": "finished", "score": score, "seconds": 1}

    def first_split(self):
        given = [{"features": name} for name in self.scores]
        return [{"settings": each, **self.outcome(self.begin(each), "")} for each in given]

    def winner(self, rungs):
        tried = self.first_split()
        return self.halve(tried, rungs, start=tried[0])["settings"]["features"], tried


def test_a_trial_that_was_lucky_on_one_split_loses():
    assert Scripted({"preset": [0.8] * 3, "lucky": [0.9, 0.7, 0.7]}).winner([(2, 3)])[0] == "preset"


def test_an_unlucky_preset_gets_the_further_splits():
    scores = {"preset": [0.1, 1, 1], "a": [0.6] * 3, "b": [0.5] * 3}
    assert Scripted(scores).winner([(2, 3)])[0] == "preset"


def test_the_preset_meets_the_winner_on_every_split():
    scores = {"preset": [0.1] * 3 + [1] * 3, "a": [0.5] * 6, "b": [0.4] * 6}
    assert Scripted(scores).winner([(3, 3), (2, 6)])[0] == "preset"


def test_the_preset_yields_to_a_steady_gain_and_not_to_a_noisy_one():
    scores = {"preset": [0.5] * 3, "noisy": [0.9, 0.3, 0.4]}
    assert Scripted(scores).winner([(3, 3)])[0] == "preset"
    assert Scripted(scores | {"steady": [0.52, 0.51, 0.52]}).winner([(3, 3)])[0] == "steady"


def test_a_tie_keeps_the_preset():
    assert Scripted({"preset": [0.5, 0.75, 1], "a": [1, 0.75, 0.5]}).winner([(2, 3)])[0] == "preset"


def test_a_trial_that_fails_on_a_later_split_cannot_win():
    assert Scripted({"preset": [0.5] * 3, "fragile": [0.9, None, 0.9]}).winner([(2, 3)])[0] == "preset"


@pytest.mark.parametrize("budget", [1, 2, 5, 16, 20, 41])
def test_the_budget_does_not_depend_on_the_scores(budget):
    spent = set()
    for seed in range(5):
        trials = Scripted(dict(enumerate(np.random.RandomState(seed).rand(budget, 6))))
        tried = trials.winner(rungs(budget))[1]
        assert trainings(tried) == len(trials.trained) == len(set(trials.trained))
        spent.add(trainings(tried))
    assert len(spent) == 1


def test_halving_chooses_better_than_one_split():
    random, halved, once = np.random.RandomState(0), [], []
    for _ in range(100):
        true = random.normal(0, 1, 16)
        scores = true[:, None] + random.normal(0, 1.5, (16, 6))
        halved.append(true[Scripted(dict(enumerate(scores))).winner(rungs(16))[0]])
        once.append(true[scores[:, 0].argmax()])
    assert np.mean(halved) > np.mean(once) + 0.2


def test_inputs_are_chosen_by_the_mean_and_in_the_metrics_direction():
    scores = {"all": [5, 9, 9], "none": [6, 6, 6], "a:zeros": [20] * 3, "a:onehot": [None]}
    choice = choose_inputs(Scripted(scores, "mae", "demo-values"), list(scores))
    assert (choice["chosen"], choice["trainings"]) == ("none", 8)
    assert choice["valid"] == scores | {"a:zeros": [20]}


def test_a_model_that_fails_with_all_inputs_gives_its_error():
    with pytest.raises(JobError, match="no luck"):
        choose_inputs(Scripted({"all": [None], "none": [None]}), ["all", "none"])


def test_only_an_end_that_could_be_widened_is_an_edge():
    assert [_is_at_edge(each, [0, 1, 2]) for each in (0, 1, 2)] == [False, False, True]
    assert not _is_at_edge("c", ["a", "b", "c"])
