"""Labels and ids as exports spell them: placeholders, floats, amounts, and a graph's arrays."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hgb
from hgb import HGBError, import_dataset
from hgb.core.graph import Graph
from tests.datasets.test_import import answers

NODES = np.arange(60)
RING = Graph({"first": 7, "n": 60}, {("n", "next", "n"): np.stack([NODES, np.roll(NODES, 1)])}, {})


def staff(label=("a", "b"), boss=("x", "y"), bosses=None, target=None, link=None, **settings):
    cells = {"label": label, "boss": boss, "part": ["train", "train", "train", "test", "NULL"]}
    table = pd.DataFrame({"id": NODES, **{name: np.resize(each, 60) for name, each in cells.items()}})
    links = {"under": {"column": "boss", "type": "boss"} | (link or {})}
    listed = {} if bosses is None else {"table": pd.DataFrame({"id": bosses}), "id": "id"}
    return {
        "format": settings,
        "nodes": {"n": {"table": table, "id": "id", "links": links}, "boss": listed},
        "target": {"node": "n", "column": "label"} | (target or {}),
        "split": {"by": "stratified"},
    }


def imported(description):
    return import_dataset(description, "set", overwrite=True)


def labels_of(data):
    known = data.labelled + answers(data)
    return {
        int(node): data.task.classes[each] for node, each in zip(known.queries, known.targets, strict=True)
    }


@pytest.mark.parametrize("word", ["NULL", r"\N", "NaN", "NA", "None", "N/A", "-1"])
def test_a_placeholder_must_be_declared_either_way(word):
    label, boss = ["0", "1", word], ["0", word, "1", "2", word]
    for description in (staff(label=label), staff(boss=boss), staff(boss=boss, bosses=["0", "1", "2"])):
        with pytest.raises(HGBError, match=r"looks like a placeholder.*`missing: .*`not_missing: "):
            imported(description)
    data = imported(staff(label, boss, missing=[word]))
    assert (data.task.classes, len(labels_of(data))) == (("0", "1"), 40)
    assert (data.graph.num_nodes["boss"], data.graph.edges["n", "under", "boss"].shape[1]) == (3, 36)
    data = imported(staff(label, boss, not_missing=[word]))
    assert word in data.task.classes and word in data.node_ids("boss")


def test_what_a_table_or_the_classes_list_is_real_even_under_missing():
    regions = ["NA", "EU"]
    data = imported(staff(regions, ["NA", "EU", "EU"], regions, {"classes": regions}, missing=["NA"]))
    assert len(labels_of(data)) == data.graph.edges["n", "under", "boss"].shape[1] == 60


@pytest.mark.parametrize(
    "label", [[-1, 1], [-2, -1, 0, 1, 2], [1, 2, 3], [10, 20, 30], range(10), ["01", "02"]]
)
def test_numbers_that_are_plainly_classes(label):
    assert set(imported(staff(label)).task.classes) == set(map(str, label))


@pytest.mark.parametrize("label", [[7.0, 7.5, 8.0], range(7, 14), range(12), ["$1.50", "$2", "$3"]])
def test_other_numbers_need_a_task(label):
    with pytest.raises(HGBError, match=r"`task: regression`.*`task: classification`"):
        imported(staff(label))
    assert len(imported(staff(label, target={"task": "classification"})).task.classes) == len(label)


def test_missing_in_lists_and_in_the_split():
    description = staff(["a|NULL", "b", "NULL"], ["x|NULL"], link={"joined_by": "|"}, missing=["NULL"])
    description["target"]["joined_by"] = "|"
    data = imported(description | {"split": {"by": "column", "column": "part", "blank": "drop"}})
    assert (data.task.classes, list(data.node_ids("boss"))) == (("a", "b"), ["x"])
    assert len(data.labelled) + len(data.queries) == 32


def test_a_whole_number_is_one_id_or_class_however_it_is_written():
    data = imported(staff(["1", "2.0", "1.0", "2"], ["3", "3.0", "4.0"], target={"positive": "1.0"}))
    assert (data.task.classes, data.task.positive, list(data.node_ids("boss"))) == (("1", "2"), 0, ["3", "4"])
    for boss, bosses in [(["3.0", "10.0"], ["3", "10"]), (["3", "10"], ["3.0", "10.0"])]:
        data = imported(staff(boss=boss, bosses=bosses))
        assert list(data.node_ids("boss")[data.graph.edges["n", "under", "boss"][1, :2]]) == bosses
    assert list(imported(staff(boss=["1.0", "1.1", "2"])).node_ids("boss")) == ["2", "1.0", "1.1"]
    for boss, message in [
        (["1", "1.0", "1.1"], "may or may not be the '1'"),
        (["7", "1.2E+11"], "lost digits"),
    ]:
        with pytest.raises(HGBError, match=message):
            imported(staff(boss=boss))


def test_a_class_with_the_mark_between_classes_is_predicted_in_quotes(tmp_path):
    imported(staff(["a|b;c", "a|b", "a|b;c"], target={"joined_by": ";"}))
    hgb.run("majority", "set", out=tmp_path / "run")
    assert set(hgb.predict(tmp_path / "run")["class"]) == {'c|"a|b"'}


def of_ring(labels, graph=RING, **target):
    return import_dataset(graph, "ring", target={"node": "n", "labels": labels, **target}, overwrite=True)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([0, 1, -1, -1] * 15, dtype=object),
        pd.Series([0, 1, -1, None] * 15, dtype="Int64"),
        [0, 1, -1, None] * 15,
        ["0", "1", -1, None] * 15,
        np.ma.masked_equal([0, 1, 7, 7] * 15, 7),
    ],
)
def test_a_graphs_unlabelled_nodes_in_any_form(labels):
    assert labels_of(of_ring(labels)) == {node: str(node % 4) for node in NODES if node % 4 < 2}


def test_a_graphs_labels_as_a_sparse_matrix():
    matrix = np.stack([NODES % 2, NODES % 3 == 0], axis=1)
    assert of_ring(sparse.csr_matrix(matrix)).fingerprint == of_ring(matrix).fingerprint


@pytest.mark.parametrize(
    ("classes", "kept"),
    [(["a", "b"], {0: "a", 1: "b"}), ([1, 3], {1: "1", 3: "3"}), ([1, 0], {0: "0", 1: "1"})],
)
def test_a_graphs_class_ids_with_others_dropped(classes, kept):
    data = of_ring(NODES % 4, classes=classes, other="drop")
    assert labels_of(data) == {node: kept[node % 4] for node in NODES if node % 4 in kept}


def test_a_graphs_names_are_composed_and_its_nodes_count_within_their_type():
    data = of_ring(["caf\u00e9", "cafe\u0301", "tea"] * 20, classes=["cafe\u0301", "tea"])
    assert (data.task.classes, len(labels_of(data))) == (("caf\u00e9", "tea"), 60)
    assert data.node_ids("n")[2] == "2"


def test_a_graphs_amounts_are_not_taken_for_classes():
    with pytest.raises(HGBError, match="task: regression"):
        of_ring(NODES % 6 * 100 + 99)
    assert len(of_ring(NODES % 12).task.classes) == 12


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_features_that_would_overflow_are_refused(form):
    graph = Graph(RING.num_nodes, RING.edges, {"n": form(np.eye(60) * -1e30)})
    with pytest.raises(HGBError, match=r"features of n reach 1e\+30.*Scale them"):
        of_ring(NODES % 2, graph)
