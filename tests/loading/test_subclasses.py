"""What a subclass of a model inherits, and which slips in its declarations are refused."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import pytest
import torch
from torch import nn

import hgb
from hgb.core.spec import config_class
from hgb.loading import find_model, model_names, open_model, task_configs
from hgb.models import BUILT_IN, GAT, RGCN, SimpleHGN
from tests.own_models import Table

QUICK = {"settings": {"epochs": 2}}


def defaults(model):
    return {task: config().model_dump() for task, config in task_configs(open_model(model)[0]).items()}


@pytest.mark.parametrize("name", model_names())
def test_an_empty_subclass_is_its_parent_under_another_name(name):
    parent, (child, _) = find_model(name), open_model(copy := type("Copy", (BUILT_IN[name],), {}))
    assert (child.name, child.floor) == ("Copy", False)
    assert (child.presets, child.space, defaults(copy)) == (parent.presets, parent.space, defaults(name))


def test_a_built_in_class_is_the_built_in_model():
    by_class, by_name = hgb.run(GAT, "demo", **QUICK), hgb.run("gat", "demo", **QUICK)
    assert (by_class["model"], by_class["metrics"]) == ("gat", by_name["metrics"])
    assert "source" not in by_class["provenance"]


def test_a_built_in_that_was_changed_in_place_is_refused(monkeypatch):
    monkeypatch.setitem(GAT.presets, "demo", {"lr": 1.0})
    with pytest.raises(hgb.HGBError, match="make the change in a subclass"):
        hgb.run("gat", "demo")


@pytest.mark.parametrize("base", [SimpleHGN.Config, hgb.Training])
def test_stated_settings_count_on_every_task_and_the_others_keep_the_tasks_defaults(base):
    class Net(SimpleHGN):
        class Config(base):
            lr: float = 0.02
            gate: float = 0.5
            margin: Annotated[float, hgb.OnlyFor("link_prediction")] = 1.0

        task_defaults = {"link_prediction": {"gate": 0.1, "decoder": "dot"}}

    expected = {task: each | {"lr": 0.02, "gate": 0.5} for task, each in defaults("simple_hgn").items()}
    expected["link_prediction"] |= {"gate": 0.1, "decoder": "dot", "margin": 1.0}
    assert defaults(Net) == expected
    for settings, message in [({"lr": -1}, "greater than 0"), ({"margin": 2}, "Unknown setting")]:
        with pytest.raises(hgb.HGBError, match=message):
            hgb.run(Net, "demo", settings=settings)


def test_a_default_cannot_be_assigned_since_it_would_reach_the_parent():
    with pytest.raises(hgb.HGBError, match="State it in a subclass"):
        type("Net", (GAT,), {}).Config.lr = 0.5
    assert defaults("gat")["node_classification"]["lr"] == 0.01


def test_a_recipe_adds_to_the_parents_unless_it_is_the_plain_one():
    def weights(**members):
        with tempfile.TemporaryDirectory() as out:
            hgb.run(model := type("Net", (hgb.models.HGT,), members), "demo", out=out, **QUICK)
            return hgb.load_model(out, model=model).decoder.weight

    assert torch.equal(weights(), weights(Recipe=recipe(extra_loss=lambda *_: 0.0)))
    assert not torch.equal(weights(), weights(Recipe=hgb.Recipe))


def test_a_subclass_may_keep_some_of_its_parents_tasks():
    narrow = type("Narrow", (RGCN,), {"tasks": ["node_classification"]})
    assert defaults(narrow) == {"node_classification": defaults("rgcn")["node_classification"]}


def test_presets_apply_to_registered_and_imported_sets():
    data = hgb.load_dataset("demo")
    hgb.import_dataset(
        data.graph, "shop", target={"node": "venue", "labels": [0, 1] * 6}, split={"by": "stratified"}
    )
    model = type("Net", (Table,), {"presets": {"DEMO": {"epochs": 1}, "shop": {"epochs": 3}}})
    results = [hgb.run(model, each) for each in ("demo", "shop")]
    assert [(each["config"]["epochs"], each["overrides"]) for each in results] == [(1, {}), (3, {})]


def recipe(**members):
    return type("Recipe", (hgb.Recipe,), members)


def holding_a_layer(self, model):
    hgb.Recipe.__init__(self, model)
    self._projection = nn.Linear(8, 8)


def setting_presets(self, problem, config):
    Table.__init__(self, problem, config)
    self.presets = {"demo": {"lr": 1.0}}


def listing_layers(self, problem, config):
    Table.__init__(self, problem, config)
    self.layers = [nn.Linear(8, 8)]


SLIPS = [
    ({"lr": 0.5}, "Settings belong in the class named `Config`"),
    ({"config": SimpleHGN.Config}, "Settings belong in the class named `Config`"),
    (
        {"Config": type("Config", (hgb.Training,), {"extra_loss": lambda *_: 0})},
        "`extra_loss` of a `class Recipe",
    ),
    ({"Recipe": recipe(extra_loss=lambda _, step: step.loss.item())}, "tensor with a gradient"),
    ({"__init__": listing_layers}, "self.layers, where they would never train"),
    ({"presets": {"DBPL": {"lr": 1.0}}}, "Unknown dataset .* Did you mean DBLP"),
    ({"presets": {"DBLP": {"rl": 1.0}}}, "Unknown setting in the presets"),
    ({"preset": {"demo": {"lr": 1.0}}}, "class attribute `presets`"),
    ({"__init__": setting_presets}, "Make it a class attribute"),
    ({"space": {"hiden": [1, 2]}}, "Unknown setting in the space"),
    ({"tasks": ["node_clasification"]}, "Did you mean node_classification"),
    ({"task_defaults": {"links": {"lr": 1.0}}}, "Unknown task"),
    ({"task_defaults": {"link_prediction": {"depth": 1}}}, "Unknown setting"),
    ({"task_heads": {"link_prediction": hgb.heads.ItemHead}}, "subclass of LinkHead"),
    ({"optimizer": lambda *_: None}, "`optimizer` of a `class Recipe"),
    ({"optimiser": lambda *_: None}, "`optimizer` of a `class Recipe"),
    ({"loss": lambda *_: None}, "`extra_loss` of a `class Recipe"),
    (
        {"Recipe": recipe(optimiser=lambda *_: None)},
        "Recipe.optimiser`, but hgb uses only least_gain, refit, optimizer",
    ),
    ({"Recipe": recipe(loss=lambda *_: None)}, "Recipe.loss`, but hgb uses only .*extra_loss"),
    ({"Recipe": type("Recipe", (), {})}, "not a subclass of hgb.Recipe"),
    ({"recipe": recipe()}, "Call it `Recipe`"),
    ({"Recipe": recipe(__init__=holding_a_layer)}, "holds parameters"),
]


@pytest.mark.parametrize(("members", "message"), SLIPS)
def test_what_would_never_be_used_is_refused_by_a_run_and_by_the_check(members, message):
    model = type("Net", (Table,), members)
    with pytest.raises(hgb.HGBError, match=message):
        hgb.run(model, "demo", **QUICK)
    with pytest.raises((hgb.HGBError, AssertionError), match=message):
        hgb.testing.check_model(model)


@pytest.mark.parametrize("name", ["tasks", "head", "recipe", "teacher"])
def test_a_submodule_may_have_a_name_that_the_api_is_near(name):
    class Net(Table):
        def __init__(self, problem, config):
            super().__init__(problem, config)
            setattr(self, name, nn.Linear(8, 8))

        def forward(self, nodes):
            return getattr(self, name)(super().forward(nodes))

    assert hgb.run(Net, "demo", **QUICK)["runs"][0]["parameters"] == 1512 * 8 + 72 + 36


def test_a_models_head_cannot_silently_replace_that_of_a_users_task():
    class Weighted(hgb.heads.LinkHead):
        pass

    @dataclass(frozen=True)
    class MyLinks(hgb.tasks.LinkPrediction):
        name, head = "my_links", Weighted

    with pytest.raises(hgb.HGBError, match="subclass of Weighted"):
        config_class(find_model("gatne"), MyLinks)


def test_ortho_acts_on_the_linear_layers_of_a_plain_encoder(tmp_path):
    class Net(hgb.Encoder):
        emits_logits, width = True, 4

        def __init__(self, problem, config):
            super().__init__()
            self.project = hgb.TypeProjection(problem.graph, 16)
            self.layers = nn.Sequential(nn.Linear(16, 16), nn.ELU(), nn.Linear(16, 4))

        def forward(self, nodes):
            return self.layers(self.project()[nodes])

    hgb.run(Net, "demo", settings={"epochs": 3, "ortho": True}, out=tmp_path)
    hidden, _, output = hgb.load_model(tmp_path, model=Net).encoder.layers
    torch.testing.assert_close(torch.linalg.svdvals(hidden.weight), torch.ones(16), atol=0.02, rtol=0)
    assert (torch.linalg.svdvals(output.weight) - 1).abs().max() > 0.2


def test_ortho_acts_on_pygs_linear_layers_and_the_result_names_them(pyg, tmp_path):
    model = f"{Path(__file__).parents[2]}/examples/pyg_model.py:PyGSage"
    (run,) = hgb.run(model, "demo", settings={"epochs": 3, "ortho": True, "layers": 1}, out=tmp_path)["runs"]
    weights = hgb.load_model(tmp_path).encoder.state_dict()
    assert len(run["ortho_weights"]) == 12  # two for each of six relations
    for name in run["ortho_weights"]:
        assert torch.linalg.svdvals(weights[name]).median() == pytest.approx(1, abs=0.02)


def test_a_graph_classifier_gets_no_one_hot_graph_ids_by_default_or_from_tuning(tmp_path, jobs):
    assert hgb.run(Table, "demo-graphs", **QUICK)["provenance"]["inputs"] == {
        "graph": "zeros",
        "node": "given",
    }
    assert "features" not in hgb.tune(Table, "demo-graphs:0", tmp_path, trials=1, **QUICK)["tuning"]["space"]
