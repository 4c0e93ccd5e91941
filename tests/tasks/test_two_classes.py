import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

import hgb
from hgb.comparison import formats
from hgb.evaluation import write_predictions
from hgb.tasks import Examples, NodeClassification, toys
from tests.comparison.made_up import row, table_of
from tests.leaderboard.boards import editing, entries, entry_files, leaderboard, refusal
from tests.leaderboard.boards import hgb as command

RARE = np.arange(90) % 3 == 0
SCORES = np.round(RARE + np.random.RandomState(0).randn(90), 1)


def imported(rare="fraud", common="legit", labels=RARE, split=None, **more):
    target = {"node": "user", "labels": np.where(labels, rare, common), **more}
    split = split or {"by": "column", "column": ["train"] * 45 + ["test"] * 45}
    return hgb.import_dataset(toys.planted_graph(), "pair", target=target, split=split, overwrite=True)


@pytest.fixture
def data(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return imported()


def predictions(data):
    scores = SCORES[data.queries]
    return np.where(scores > 0.5, 0, 1), scores  # fraud is class 0


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(-3, 3)), min_size=2), st.integers(0, 1))
def test_the_metrics_match_scikit_learn_with_ties(rows, positive):
    targets, margins = np.array(rows).T
    assume(np.ptp(targets))
    task, logits = NodeClassification("a", ("x", "y"), False, positive=positive), np.zeros((len(rows), 2))
    logits[:, positive] = 100.0 * margins  # where a probability would saturate
    found = task.score(Examples(np.arange(len(rows)), targets), task.decide(logits))
    assert found["roc_auc"] == pytest.approx(roc_auc_score(targets == positive, margins))
    assert found["average_precision"] == pytest.approx(average_precision_score(targets == positive, margins))
    assert (task.classes_of(task.decide(logits)) == logits.argmax(1)).all()


def test_they_are_left_out_where_only_one_class_is_true():
    task = NodeClassification("a", ("x", "y"), False)
    assert list(task.score(Examples(np.arange(2), np.ones(2, int)), task.decide(np.eye(2)))) == [
        "macro_f1",
        "micro_f1",
    ]


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [
        ("fraud", "legit", "fraud"),
        ("churned", "kept", "churned"),
        ("false", "true", "true"),
        ("True", "False", "True"),
        ("0", "1", "1"),
        ("-1", "1", "1"),
        ("No", "Yes", "Yes"),
        ("not spam", "spam", "spam"),
        ("2", "1", "2"),
    ],
)
def test_the_positive_class_is_the_named_or_else_the_rarer_one(rare, common, positive):
    imported(rare, common)
    assert json.loads(command("datasets", "info", "pair", "--json"))["positive_class"] == positive


def test_test_labels_have_no_say_in_it():
    task = imported(labels=RARE | (np.arange(90) >= 45)).task
    assert task.classes[task.positive_class] == "fraud"


def test_a_chosen_positive_class_makes_another_dataset():
    plain, chosen = imported().fingerprint, imported(positive="legit")
    assert chosen.task.describe()["positive_class"] == "legit" and chosen.fingerprint != plain
    with pytest.raises(hgb.HGBError, match="Unknown positive class 'scam'"):
        imported(positive="scam")


def test_arrays_and_files_score_alike_with_and_without_scores(data):
    evaluator, (classes, scores) = hgb.Evaluator(data), predictions(data)
    plain, full = evaluator.score(classes), evaluator.score(classes, scores=scores)
    truth = RARE[data.queries]
    ranking = {
        "roc_auc": roc_auc_score(truth, scores),
        "average_precision": average_precision_score(truth, scores),
    }
    assert list(plain) == ["macro_f1", "micro_f1"] and full == pytest.approx(plain | ranking)
    assert evaluator.score(classes[::-1], data.queries[::-1], scores=scores[::-1]) == full
    write_predictions("plain.txt", data, classes)
    write_predictions("full.txt", data, classes, scores=scores)
    rows = zip(scores, data.queries, classes, strict=True)
    Path("full.csv").write_text("Score;id;class\n" + "".join(f"{s};{i};{c}\n" for s, i, c in rows))
    result = evaluator.evaluate("full.txt", "full.csv", "plain.txt")
    assert [run["test"] for run in result["runs"]] == [full, full, plain]
    assert list(result["metrics"]) == list(plain)


def test_faulty_scores_are_refused_or_warned_of(data, caplog):
    evaluator, (classes, scores) = hgb.Evaluator(data), predictions(data)
    for faulty in (np.eye(2)[classes], np.eye(2, dtype=int)[classes]):
        with pytest.raises(hgb.HGBError, match="argmax"):
            evaluator.score(faulty)
    with pytest.raises(hgb.HGBError, match=r"shape.*higher where 'fraud' is likelier"):
        evaluator.score(classes, scores=np.eye(2)[classes])
    with pytest.raises(hgb.HGBError, match="Only a set of two classes"):
        hgb.Evaluator("demo").score([0] * 420, scores=[0] * 420)
    write_predictions("a.txt", data, classes, scores=scores)
    rows = command("datasets", "queries", "pair", "--numbered").replace("\n", "\t1\t0.5\n")
    Path("a.txt").write_text(rows.rpartition("\t")[0])
    with pytest.raises(hgb.HGBError, match="line 45: the score '' is not a finite number"):
        evaluator.evaluate("a.txt")
    assert not caplog.text
    evaluator.score(classes, scores=-scores)
    assert "contradict the classes" in caplog.text


def test_a_board_has_entries_with_and_without_scores(data):
    classes, scores = predictions(data)
    write_predictions("plain.txt", data, classes)
    write_predictions("full.txt", data, classes, scores=scores)
    for name, files in [
        ("full", ["full.txt"]),
        ("mixed", ["full.txt", "plain.txt"]),
        ("plain", ["plain.txt"]),
    ]:
        leaderboard("add", *files, "--dataset", "pair", "--name", name)
    assert [(each["entry"]["format_version"], len(each["metrics"])) for each in entries()] == [
        (2, 4),
        (2, 2),
        (2, 2),
    ]
    assert "All 3 entries" in leaderboard("verify", "--dataset", "pair")
    leaderboard("build")
    (page,) = Path("site").glob("pair-*.html")
    assert f"{100 * roc_auc_score(RARE[data.queries], scores):.2f}" in page.read_text(encoding="utf-8")
    with editing(entry_files()[0]) as entry:
        entry["runs"][0]["test"]["roc_auc"] = entry["metrics"]["roc_auc"]["mean"] = 0.99
    with editing(entry_files()[1]) as entry:
        entry["runs"][1]["test"]["average_precision"] = 0.99
        del entry["runs"][0]["test"]["average_precision"]
    with editing(entry_files()[2]) as entry:
        del entry["runs"][0]["test"]["micro_f1"], entry["metrics"]["micro_f1"]
    assert "3 of 3 entries fail" in refusal("verify", "--dataset", "pair")


def test_a_table_has_rows_with_and_without_scores(data):
    rows = [row("old", 0.7, 0.8), row("new", 0.7, 0.8, metrics=["macro_f1", "micro_f1", "roc_auc"])]
    table = table_of(rows, data)
    assert table["datasets"][0]["metrics"] == ["macro_f1", "micro_f1", "roc_auc"]
    assert all(render(table) for render in formats.FILES.values())
    assert [line.count("75.00") for line in formats.as_text(table).splitlines()[4:6]] == [2, 3]
