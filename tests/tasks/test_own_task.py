import json
import pickle
import runpy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from click.testing import CliRunner

import hgb
from hgb.cli import main
from hgb.datasets.public_file import public_file
from hgb.evaluation import write_predictions
from hgb.tasks import BUILT_IN, LinkPrediction, Metric, find_task, register, registry, task_names, toys
from tests.leaderboard.boards import editing, entries, entry_files, leaderboard, refusal
from tests.leaderboard.boards import hgb as command

FILE = str(Path(__file__).with_name("edge_task.py"))
GRAPH = toys.planted_graph()
PAIRS = GRAPH.edges[toys.BOUGHT].T[::-1]


def stars(pairs):
    return pairs.sum(axis=1) % 3 + 1


@pytest.fixture(autouse=True)
def forget(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def forget():
        monkeypatch.setattr(registry, "_registered", dict(BUILT_IN))

    forget()
    return forget


@pytest.fixture
def task(forget):
    return runpy.run_path(FILE)["Stars"](toys.BOUGHT)


def imported(task, split=None, **changes):
    target = {"task": task, "queries": PAIRS, "targets": stars(PAIRS), **changes}
    return hgb.import_dataset(GRAPH, "rated", target=target, split=split, overwrite=True)


def add(data, name, miss):
    write_predictions(f"{name}.txt", data, stars(data.queries) + miss)
    command("--plugin", FILE, "leaderboard", "add", f"{name}.txt", "--dataset", "rated", "--name", name)


@pytest.mark.parametrize("split", [{}, {"valid": 0}, {"by": "stratified"}])
def test_it_is_stored_and_split_without_overlap(task, split):
    data = imported(task, split)
    problem = data.problem(0)
    assert data.task == task and data.task.relation.head == "user"
    assert task.metrics == ("worst_miss", "accuracy") and task.embedded_types == {"user", "item"}
    parts = [problem.train.queries, problem.valid.queries, data.queries]
    assert sorted(np.concatenate(parts).tolist()) == sorted(PAIRS.tolist())
    assert all(map(len, parts)) and (problem.valid.targets == stars(problem.valid.queries)).all()


def test_a_split_column_follows_the_given_order(task):
    data = imported(task, {"by": "column", "column": np.where(PAIRS[:, 0] < 10, "test", "train")})
    assert sorted(data.queries.tolist()) == sorted(PAIRS[PAIRS[:, 0] < 10].tolist())


def test_files_and_arrays_score_alike(task):
    data = imported(task)
    predicted = stars(data.queries) + (np.arange(len(data.queries)) == 0) * 2.0
    expected = {"worst_miss": 2, "accuracy": 1 - 1 / len(predicted)}
    assert hgb.Evaluator(data).score(predicted) == pytest.approx(expected)
    with pytest.raises(hgb.HGBError, match="need classes"):
        hgb.Evaluator(data).score(predicted + 0.5)
    rows = command("datasets", "queries", "rated", "--numbered").splitlines()
    Path("a.txt").write_text("".join(f"{row}\t{x}\n" for row, x in zip(rows, predicted, strict=True)))
    Path("b.csv").write_text("id1,id2,prediction\n" + Path("a.txt").read_text().replace("\t", ","))
    result = json.loads(command("evaluate", "--dataset", "rated", "a.txt", "b.csv"))
    assert [run["test"] for run in result["runs"]] == [pytest.approx(expected)] * 2
    assert "release" in command("datasets", "audit", "rated", "--card")


def test_its_entries_verify_and_the_site_needs_no_plug_in(task, forget):
    data = imported(task)
    add(data, "far", 1500)
    add(data, "near", 0)
    forget()
    assert "--plugin FILE.py" in refusal("verify", "--dataset", "rated")
    leaderboard("build")
    (page,) = (each.read_text(encoding="utf-8") for each in Path("site").glob("rated-*.html"))
    assert page.index('data-text="near"') < page.index('data-text="far"')
    assert "Worst &lt;miss&gt;" in page and "1500.00" in page and "100.00" in page
    words = ["leaderboard", "verify", "--dataset", "rated"]
    assert "All 2 entries" in CliRunner().invoke(main, words, env={"HGB_PLUGINS": FILE}).output


def test_a_later_metric_leaves_an_entry_valid_and_a_turned_one_does_not(task):
    data = imported(task)
    add(data, "old", 1)

    @register
    class Later(type(task)):
        name = "stars"
        metrics = (*task.metrics, "mae")

    write_predictions("new.txt", data, stars(data.queries))
    leaderboard("add", "new.txt", "--dataset", "rated", "--name", "new")
    assert ["mae" in each["metrics"] for each in entries()] == [True, False]
    assert "All 2 entries" in leaderboard("verify", "--dataset", "rated")
    leaderboard("build")
    with editing(entry_files()[0]) as entry:
        entry["metric_info"][0]["higher_is_better"] = True
    assert "misdescribes the metrics" in refusal("verify", "--dataset", "rated")
    assert "differ in their data or metrics" in refusal("build")


def test_a_download_of_an_unknown_task_names_the_fix(task, forget):
    Path("rated.npz").write_bytes(public_file(imported(task)))
    assert hgb.load_dataset("rated.npz").task == task
    forget()
    for place in ("rated", "rated.npz"):
        with pytest.raises(hgb.HGBError, match=r"'stars' is not known here.*--plugin"):
            hgb.load_dataset(place)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"queries": PAIRS + np.array([0, 1])}, "item ids run from 1 to 60"),
        ({"queries": PAIRS - 1}, "user ids run from -1"),
        ({"queries": PAIRS / 1}, "not integers"),
        ({"queries": PAIRS[:, 0]}, "one column for each of user, item"),
        ({"queries": PAIRS.T}, "one row per example"),
        ({"queries": PAIRS // 2}, "is repeated"),
        ({"targets": np.full(len(PAIRS), np.nan)}, "finite numbers"),
        ({"labels": []}, "Give target="),
    ],
)
def test_faulty_examples_are_refused(task, changes, cause):
    with pytest.raises(hgb.HGBError, match=cause):
        imported(task, **changes)


def test_a_task_that_could_not_be_loaded_or_would_leak_is_refused(task):
    with pytest.raises(hgb.HGBError, match="instance of a Task"):
        imported(type(task))
    with pytest.raises(hgb.HGBError, match="use tuples for lists"):
        imported(type(task)(toys.BOUGHT, [1, 2]))
    linking = LinkPrediction((toys.BOUGHT,), (0,))
    with pytest.raises(hgb.HGBError, match="test edges would stay in the graph"):
        imported(linking, **vars(linking.links(GRAPH)))


def test_a_score_outside_its_bounds_is_refused(task):
    @register
    class Wrong(type(task)):
        name = "wrong"
        metrics = (Metric("hits", "Hits", lambda truth, predicted: 73, bounds=(0, 1)),)

    data = imported(Wrong(toys.BOUGHT))
    with pytest.raises(hgb.HGBError, match=r"hits is 73\.0, outside 0 to 1"):
        hgb.Evaluator(data).score(stars(data.queries))


def test_a_built_in_name_cannot_be_taken():
    @dataclass(frozen=True)
    class Mine(LinkPrediction):
        pass

    for faulty in (Mine, type("Mine", (Mine,), {"name": "link_prediction"})):
        with pytest.raises(hgb.HGBError, match="`name` of its own"):
            register(faulty)


def test_a_plug_ins_task_reaches_a_process_that_never_ran_the_file():
    command("--plugin", FILE, "datasets", "list")
    script = """
import pickle, sys
task = pickle.load(sys.stdin.buffer)
print(task.metric(task.metrics[0]).title, "torch" in sys.modules)
"""
    sent = cloudpickle.dumps(find_task("stars")(toys.BOUGHT))
    done = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True, check=True)
    assert done.stdout.split() == [b"Worst", b"<miss>", b"False"]
    assert pickle.loads(sent).query_types == ("user", "item")


def test_a_faulty_plug_in_is_named_with_its_line():
    Path("bad.py").write_text("\nundefined\n")
    done = CliRunner().invoke(main, ["--plugin", "bad.py", "datasets", "list"], catch_exceptions=False)
    assert done.exit_code == 1 and "bad.py, line 2 fails. NameError" in done.stderr


def test_an_installed_task_is_imported_only_when_named(monkeypatch, tmp_path):
    (info := tmp_path / "extra-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: extra\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[hgb.tasks]\nstars = star_package:Stars\nbroken = absent:X\n")
    (tmp_path / "star_package.py").write_text(Path(FILE).read_text().replace("@register\n", ""))
    monkeypatch.syspath_prepend(tmp_path)
    assert task_names() == [*BUILT_IN, "broken", "stars"] and "star_package" not in sys.modules
    assert find_task("stars") is sys.modules.pop("star_package").Stars
    with pytest.raises(hgb.HGBError, match=r"broken \(absent:X\) does not load"):
        find_task("broken")


@pytest.mark.parametrize("kind", BUILT_IN.values())
def test_the_built_in_toy_problems_are_in_range(kind):
    toy = kind.toy_problem()
    assert not kind.transductive or list(toy.graph.num_nodes) != sorted(toy.graph.num_nodes)
    for problem in [toy, *kind.awkward_problems()]:
        assert type(problem.task) is kind
        problem.task.check(problem.graph, problem.train, problem.valid.queries)


def test_importing_the_tasks_stays_cheap():
    script = (
        "import sys, hgb.tasks; print({'torch', 'sklearn', 'scipy.stats', 'pandas'} & sys.modules.keys())"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
