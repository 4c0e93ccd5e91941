"""`hgb report`"""

import html
import re
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from sklearn import metrics

import hgb
from hgb.cli import main
from hgb.loading import open_model
from hgb.reporting import classes, hidden, page
from hgb.reporting.relations import NOT_READ, removals
from hgb.tasks import registry
from hgb.training.fit import Hardware, fit
from tests.hgb_files import small_files, write_folder
from tests.models.cases import NODES, configured, planted_problem
from tests.runner.test_newer_data import members, people

ROOT = Path(__file__).parents[2]
NASTY = "<img src=x onerror=alert(1)>$\\x$&amp;"


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing takes most of a small report's time."""
    for name in ("plot_curve", "plot_hidden"):
        monkeypatch.setattr(page, name, lambda *_: "picture")


def sections(file):
    """Each section's text, with a bar between cells."""
    parts = re.findall(r'<section id="(\w+)">(.*?)</section>', file.read_text(encoding="utf-8"), re.DOTALL)
    texts = {name: re.sub(r"<[^>]*>", " ", re.sub(r"<t[dh]\b", "|<", part)) for name, part in parts}
    return {name: " ".join(html.unescape(text).split()) for name, text in texts.items()}


def trained(model, problem, **settings):
    if isinstance(model, str):
        spec, config = configured(model, problem.task.name, epochs=2, **settings)
    else:
        spec, config = open_model(model)[0], hgb.Training(epochs=30, lr=0.05)
    return replace(fit(spec, problem, config, 0, Hardware.choose())[0], spec=spec)


class Means(hgb.Encoder):
    """Its graph is in a saved buffer, and its output layer runs on all nodes."""

    emits_logits = True

    def __init__(self, problem, config):
        super().__init__()
        graph, self.width = problem.graph, problem.task.output_width(8)
        self.register_buffer("joined", torch.tensor(graph.undirected().toarray()).float())
        self.vectors = torch.nn.Parameter(torch.randn(graph.total_nodes, 8))
        self.out = torch.nn.Linear(8, self.width)

    def forward(self, nodes):
        return self.out((self.joined @ self.vectors).tanh())[nodes]


class EdgeWeights(Means):
    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.by_edge = torch.nn.Parameter(torch.ones(problem.graph.undirected().nnz))


class Logits(Means):
    def forward(self, nodes):
        return self.vectors[nodes, : self.width]


def test_a_removal_takes_both_directions_even_from_a_saved_buffer():
    problem = hgb.load_dataset("demo").problem(0)
    model, graph = trained(Means, problem), problem.graph
    found, pairs = removals(model, problem, 20)
    assert (pairs, [len(each.relations) for each in found]) == (3, [2, 2, 2])
    assert [each.why_not for each in found] == ["", NOT_READ, NOT_READ]  # one step reaches only papers
    assert found[0].relations == ["author-to-paper", "paper-to-author"]

    others = {key: each for key, each in graph.edges.items() if str(key) not in found[0].relations}
    whole = model.validation_scores()
    model.model.encoder.joined.copy_(torch.tensor(replace(graph, edges=others).undirected().toarray()))
    assert found[0].scores == model.validation_scores() != whole


@pytest.mark.parametrize("name", ["rgcn", "hetsann", "han", "magnn", "sehgnn", "rphgnn", "pshgcn"])
def test_an_emptied_relation_keeps_its_reverse_and_its_metapaths(name):
    """An empty relation within one type would pass for symmetric, and lose its reverse's weights."""
    problem = planted_problem(NODES)
    follows = {hgb.Relation("user", "follows", "user"): np.stack([np.arange(87), np.arange(3, 90)])}
    problem = replace(problem, graph=replace(problem.graph, edges={**problem.graph.edges, **follows}))
    found, _ = removals(trained(name, problem), problem, 20)
    assert {each.why_not for each in found} <= {"", NOT_READ}
    assert all(each.scores for each in found if each.relations[0].startswith("user"))


def test_weights_that_belong_to_edges_give_a_reason_and_no_number():
    problem = planted_problem(NODES)
    for each in removals(trained(EdgeWeights, problem), problem, 20)[0]:
        assert each.scores is None
        assert "tied to those edges" in each.why_not


def test_a_fall_is_a_change_for_the_worse():
    task, whole = hgb.load_dataset("demo-values").task, {"mae": 10.0}
    removed = [page.Removal([name], 1, {"mae": mae}) for name, mae in [("helps", 14.0), ("harms", 9.0)]]
    rows = page._falls(removed[::-1], whole, {"mae": task.metric("mae")})
    assert [(*row["relations"], row["falls"]["mae"]) for row in rows] == [("helps", 4), ("harms", -1)]


def test_points_are_capped_and_keep_their_colours(monkeypatch):
    monkeypatch.setattr(hidden, "MOST_POINTS", 20)
    problem = planted_problem(NODES)
    classes_as_states = lambda nodes: torch.eye(3)[nodes % 3]  # noqa: E731
    with trained(Logits, problem).evaluating() as model:
        assert "shows no hidden state" in hidden.projection(model)
        monkeypatch.setattr(model, "embeddings_of", classes_as_states)
        shown = hidden.projection(model)
    assert (len(shown.points), shown.total) == (20, 45)
    assert len(np.unique(np.column_stack([shown.points.round(6), shown.colours]), axis=0)) == 3


@pytest.mark.parametrize("count", [4, 70])
def test_class_scores_and_the_matrix_are_scikit_learns(count):
    truth, predicted = np.random.RandomState(0).randint(count - 1, size=(2, 3000))
    names = tuple(map(str, range(count)))
    expected = metrics.precision_recall_fscore_support(
        truth, predicted, labels=range(count), zero_division=np.nan
    )
    rows = classes.class_scores(names, truth, predicted)
    assert rows == classes.class_scores(
        names, *(np.eye(count, dtype=bool)[each] for each in (truth, predicted))
    )
    assert sorted(row.examples for row in rows) == sorted(expected[3])[-50:]
    for row in rows:
        scores = np.array([row.precision, row.recall, row.f1, row.examples], float)
        np.testing.assert_allclose(scores, [each[int(row.name)] for each in expected])
    matrix = classes.confusion(names, truth, predicted)
    shown = [int(name) for name in matrix["names"][:20]]
    assert np.sum(matrix["counts"]) == 3000
    assert (
        np.array(matrix["counts"])[:20, :20] == metrics.confusion_matrix(truth, predicted, labels=shown)
    ).all()


@pytest.mark.parametrize(
    ("model", "dataset", "with_classes", "about_states"),
    [
        ("gcn", "tags", True, "coloured by their true class"),
        ("gcn", "demo-values", False, "coloured by their true value"),
        ("gcn", "demo-links", False, "coloured by their node type"),
        ("mf", "demo-items", False, "coloured by their node type"),
        ("graph_unet", "demo-graphs", True, "last hidden states before"),
        ("majority", "demo", True, "no weights"),
        ("popularity", "demo-items", False, "no weights"),
    ],
)
def test_every_task_gets_the_parts_that_apply(model, dataset, with_classes, about_states, tmp_path, no_plots):
    if dataset == "tags":
        dataset = write_folder(tmp_path / "tags", small_files(multi_label=True))
    result = hgb.run(model, dataset, settings={"epochs": 1}, out=tmp_path / "run")
    found = sections(hgb.report(tmp_path / "run", relations=1))
    assert ("classes" in found) == ("confusion" in found) == with_classes
    assert about_states in found["hidden"]
    assert ("Training loss" in found["curves"]) == (about_states != "no weights")
    assert (NOT_READ in found["relations"]) == bool(result.get("floor"))
    assert "differ" not in found["scores"]
    for key, score in result["runs"][0]["valid"].items():
        assert hgb.metrics.metric_of(result, key).format(score) in found["scores"]


def test_a_users_task_names_its_classes(tmp_path, monkeypatch, no_plots):
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    task, graph, edges = runpy.run_path(str(ROOT / "examples/edge_classes.py"))["opinions"]()
    type(task).named_classes = lambda self: ("easy", "right", "hard")
    hgb.import_dataset(
        graph, "opinions", target={"task": task, "queries": edges.queries, "targets": edges.targets}
    )
    hgb.run("gcn", "opinions", settings={"epochs": 2}, out=tmp_path)
    found, valid = sections(hgb.report(tmp_path)), hgb.load_dataset("opinions").problem(0).valid
    assert f"| hard| {np.sum(valid.targets == 2)}|" in found["classes"]
    assert "coloured by their node type" in found["hidden"]
    assert "user-rated-book" in found["relations"]


def test_a_run_of_an_earlier_release_reports_without_curves(tmp_path, no_plots):
    found = sections(hgb.report(ROOT / "tests/runner/stored/v1", tmp_path / "old.html"))
    assert "earlier release" in found["curves"]
    assert "differ" not in found["scores"]


def test_the_test_answers_change_nothing_and_only_a_report_is_replaced(tmp_path, monkeypatch, no_plots):
    monkeypatch.chdir(tmp_path)
    files, pages = small_files(), []
    for answers in (files["label.dat.test"], files["label.dat.test"].replace("\t1\n", "\t2\n")):
        write_folder(tmp_path / "shop", files | {"label.dat.test": answers})
        shutil.rmtree("run", ignore_errors=True)
        hgb.run("gcn", "shop", settings={"epochs": 2}, out="run", label_rate=0.8)
        assert (
            CliRunner().invoke(main, ["report", "run", "--out", "page.html"]).stdout == "Saved in page.html\n"
        )
        pages.append(Path("page.html").read_bytes())
    assert pages[0] == pages[1]
    for flags, message in [
        ("--out run/result.json", "not a file that `hgb report` wrote"),
        ("--seed 3", "no model for seed 3"),
    ]:
        assert message in CliRunner().invoke(main, ["report", "run", *flags.split()]).stderr


def test_in_a_browser_users_text_is_text_and_the_page_fits_a_phone(tmp_path, browser):
    random, relation = np.random.RandomState(0), hgb.Relation("user", "knows" * 10, "user")
    graph = hgb.Graph({"user": 200}, {relation: random.randint(200, size=(2, 600))}, {"user": None})
    labels = [f"{NASTY}{'w' * 60}{at % 12}" for at in range(200)]
    hgb.import_dataset(graph, "odd", target={"node": "user", "labels": labels})
    hgb.run("gcn", "odd", settings={"epochs": 2}, out=tmp_path, seeds=2)
    tab, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto((file := hgb.report(tmp_path, seed=1)).as_uri())
    for part in ("classes", "confusion", "hidden"):
        assert NASTY in tab.inner_text(f"#{part}")
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    assert requests == [file.as_uri()]


@pytest.mark.parametrize(
    ("names", "headings"),
    [("01", "01"), (("no", "yes"), ("no", "yes")), (("stays for another year", "leaves"), "12")],
)
def test_short_class_names_head_the_confusion_matrix(tmp_path, names, headings):
    hgb.run("majority", hgb.import_dataset(members(people(plan=[*names] * 20)), "members"), out=tmp_path)
    page = hgb.report(tmp_path).read_text(encoding="utf-8").partition('<section id="confusion">')[2]
    assert re.findall(r'<th title="[^"]*">([^<]*)', page.partition("</thead>")[0]) == [*headings]
