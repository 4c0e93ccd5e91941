import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

import hgb
from hgb.comparison import formats
from hgb.comparison.plot import plot_cost
from hgb.datasets.public_file import public_file
from hgb.evaluation import write_predictions
from hgb.evaluation.audit import audit_dataset
from hgb.leaderboard.charts import Chart
from hgb.leaderboard.compact import unpack
from hgb.leaderboard.tables import tables_of
from hgb.tasks import NodeRegression, toys
from tests.comparison.made_up import row, table_of
from tests.leaderboard.boards import editing, entries, entry_files, leaderboard, refusal

VALUES = np.round(2000 * (np.arange(90) % 3 - 0.5) + 300 * np.random.RandomState(1).rand(90), 2)
TESTS = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def here(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def from_graph(values=VALUES, graph=None, **split):
    target = {"node": "user", "labels": values, "task": "regression"}
    return hgb.import_dataset(
        graph or toys.planted_graph(), "sums", target=target, split=split, overwrite=True
    )


def from_table(cells, other=None, settings=None, **target):
    rows = zip(cells, range(90) if other is None else other, strict=True)
    text = "".join(f"{at};{at % 3};{x};{cell}\n" for at, (cell, x) in enumerate(rows))
    Path("flats.csv").write_text("id;street;size;rent\n" + text)
    links = {"on": {"column": "street", "type": "street"}}
    description = {
        "format": settings or {},
        "nodes": {
            "flat": {"table": "flats.csv", "id": "id", "numeric": "size", "links": links},
            "street": {},
        },
        "target": {"node": "flat", "column": "rent", "task": "regression", **target},
    }
    return hgb.import_dataset(description, "sums", overwrite=True)


def findings(name="sums"):
    return {each.check: each.verdict for each in audit_dataset(name).findings}


def test_scaling_is_by_the_median_and_the_mean_deviation():
    assert NodeRegression.scaling(np.array([1000.0, 2000, 9000])) == (2000, 8000 / 3)
    assert NodeRegression.scaling(np.full(3, 7.0)) == (7, 1)
    assert NodeRegression("a").label_matrix(np.array([0.0, 10])).tolist() == [[-1], [1]]


def test_the_metrics_match_scikit_learn_in_arrays_and_files():
    data = from_graph()
    predicted = np.random.RandomState(0).randn(len(data.queries)) * 1000
    truth, evaluator = VALUES[data.queries], hgb.Evaluator(data)
    expected = {
        "mae": mean_absolute_error(truth, predicted),
        "rmse": root_mean_squared_error(truth, predicted),
    }
    assert evaluator.score(predicted) == pytest.approx(expected)
    write_predictions("a.txt", data, predicted)
    Path("b.csv").write_text(
        "value,id\n" + "".join(f"{x},{i}\n" for x, i in zip(predicted, data.queries, strict=True))
    )
    assert [run["test"] for run in evaluator.evaluate("a.txt", "b.csv")["runs"]] == [
        evaluator.score(predicted)
    ] * 2
    for faulty, cause in [
        (predicted[:, None], "shape"),
        (predicted * np.nan, "not finite"),
        (predicted * 1e30, "diverged"),
    ]:
        with pytest.raises(hgb.HGBError, match=cause):
            evaluator.score(faulty)
    for cell in ("", "1,5", "nan"):
        Path("c.txt").write_text(f"{data.queries[0]}\t\t0\t{cell}\n")
        with pytest.raises(hgb.HGBError, match=r"line 1: the value .* is not a finite number"):
            evaluator.evaluate("c.txt")


def test_a_point_that_may_group_thousands_is_refused():
    def scored(data):
        Path("a.csv").write_text("id;value\n" + "".join(f"{node};1.821\n" for node in data.queries))
        return hgb.Evaluator(data).evaluate("a.csv")

    assert scored(from_graph(VALUES / 1000))
    with pytest.raises(hgb.HGBError, match=r"line 2: the point in 1\.821 may group thousands"):
        scored(from_graph())


def test_the_fingerprint_covers_the_exact_values():
    nudged = np.where(np.arange(90) == 5, np.nextafter(VALUES, np.inf), VALUES)
    assert (
        from_graph().fingerprint == from_graph(VALUES[:, None]).fingerprint != from_graph(nudged).fingerprint
    )


@pytest.mark.parametrize(
    "hide", [lambda mask: np.where(mask, np.nan, VALUES), lambda mask: np.ma.array(VALUES, mask=mask)]
)
def test_only_a_missing_value_is_unlabelled(hide):
    data = from_graph(hide(np.arange(90) < 10))
    assert sorted([*data.labelled.queries, *data.queries]) == list(range(10, 90))
    assert (data.labelled.targets == VALUES[data.labelled.queries]).all() and data.labelled.targets.min() < 0


def test_a_tables_numbers_are_read_as_features_are():
    plain = from_table(["", "", *VALUES[2:]])
    assert (plain.labelled.targets == VALUES[plain.labelled.queries]).all()
    german = [f"{x:,.2f}".translate(str.maketrans(",.", ".,")) for x in VALUES[2:]]
    assert (
        from_table(["", "n/a", *german], None, {"decimal": ",", "missing": "n/a"}).fingerprint
        == plain.fingerprint
    )


@pytest.mark.parametrize(
    ("cells", "more", "cause"),
    [
        (["n/a", *VALUES[1:]], {}, "row 2, column 'rent': 'n/a' is not a number"),
        ([f"1,{at:03}" for at in range(90)], {}, "could mark decimals or thousands"),
        (["1e20", *VALUES[1:]], {}, "too large"),
        ([*VALUES[1:], VALUES[1:].sum()], {}, "row 91, .* is the sum of the other rows"),
        ([""] * 90, {}, "has no number"),
        ([5] * 90, {}, "only the value 5"),
        (VALUES, {"other": [f"{x:.5e}" for x in VALUES]}, "'size': repeats the target"),
        (VALUES, {"classes": ["a"]}, "classes is only for classes"),
        (VALUES, {"task": None}, "which is meant: `task: regression`"),
    ],
)
def test_a_faulty_column_is_refused(cells, more, cause):
    with pytest.raises(hgb.HGBError, match=cause):
        from_table(cells, **more)


def test_a_copy_among_a_graphs_features_is_refused_and_another_unit_is_found():
    def with_column(column):
        graph = toys.planted_graph()
        features = {**graph.features, "user": np.column_stack([graph.features["user"], column])}
        return hgb.Graph(graph.num_nodes, graph.edges, features)

    with pytest.raises(hgb.HGBError, match="Column 4 of the features of user repeats the target"):
        from_graph(graph=with_column(VALUES))
    from_graph(graph=with_column(VALUES / -1000))
    assert findings()["target_in_features"] == "warning"


def test_a_stratified_split_takes_from_every_decile():
    ranks = np.argsort(np.argsort(VALUES))[from_graph(by="stratified", test=1 / 9).queries]
    assert sorted(ranks // 9) == list(range(10))


def test_the_audit_passes_the_demo_and_finds_ids_and_shifts():
    assert set(findings("demo-values").values()) == {"ok"}
    from_graph(np.sort(VALUES))
    assert findings()["id_leak"] == "warning"
    from_graph(by="column", column=np.where(VALUES > 1500, "test", "train"))
    assert findings()["target_shift"] == "note"


def test_a_download_keeps_the_values():
    data = hgb.load_dataset("demo-values")
    Path("flats.npz").write_bytes(public_file(data))
    assert hgb.load_dataset("flats.npz").labelled.targets.tobytes() == data.labelled.targets.tobytes()


def test_the_board_keeps_the_values_and_ranks_the_lowest_error_first():
    data = from_graph()
    for name, miss in [("far", 1234.5), ("near", 1 / 3)]:
        write_predictions("run.txt", data, VALUES[data.queries] + miss)
        leaderboard("add", "run.txt", "--dataset", "sums", "--name", name)
    assert (unpack(entries()[1]["entry"]["predictions"][0]) == VALUES[np.sort(data.queries)] + 1 / 3).all()
    assert "All 2 entries" in leaderboard("verify", "--dataset", "sums")
    (table,) = tables_of(entries())
    assert [row.about["name"] for row in table.rows] == ["near", "far"]
    assert Chart(table.groups[0]).ticks == [0, 500, 1000, 1500]
    leaderboard("build")
    (page,) = (each.read_text(encoding="utf-8") for each in Path("site").glob("sums-*.html"))
    assert "1234.50" in page and "0.3333" in page and "percent" not in page.lower()
    assert '<th data-first="ascending"><button type="button"><small>test</small> MAE' in page
    with editing(entry_files()[0]) as entry:
        entry["metrics"]["mae"]["mean"] = entry["runs"][0]["test"]["mae"] = 1234.49
    assert "1234.49 for run 1's mae" in refusal("verify", "--dataset", "sums")


def test_a_comparison_puts_the_lowest_error_first():
    rows = [row("far", 900, 911, 920, metrics=["mae"]), row("near", 200, 210, 220, metrics=["mae"])]
    table = table_of(rows, "demo-values")
    text = formats.as_text(table)
    assert text.index("near") < text.index("far") and "210.00 ± 8.16 *" in text and "185.16 to 234.84" in text
    assert "lower is better" in text and "percent" not in text and "too few" not in text
    assert plot_cost(table)


def test_a_deviation_has_the_decimals_of_its_mean():
    rows = [row("steady", 4.1, 4.1, 4.1, metrics=["mae"]), row("near", 3.84, 3.87, 3.9, metrics=["mae"])]
    text = formats.as_text(table_of(rows, "demo-values"))
    assert "4.100 ± 0.000 " in text and "3.870 ± 0.024 " in text


def test_the_stored_set_and_its_entry_still_open(private_home):
    shutil.copytree(TESTS / "datasets/stored/format2-values", private_home / "imported/sums")
    data = hgb.load_dataset("sums")
    assert (data.labelled.targets == VALUES[data.labelled.queries]).all()
    board = TESTS / "leaderboard/stored/v2"
    assert "All 2 entries" in leaderboard("verify", "--board", board, "--dataset", "sums")
    leaderboard("build", "--board", board)
    assert from_graph().fingerprint == data.fingerprint
    assert json.loads((private_home / "imported/sums/dataset.json").read_bytes())["format"] == 2
