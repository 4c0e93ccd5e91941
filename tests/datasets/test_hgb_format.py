import json

import numpy as np
import pytest
from scipy import sparse

from hgb.core import text
from hgb.core.errors import FileFormatError, HGBError
from hgb.datasets import load_dataset
from hgb.datasets.hgb_format import nodes
from hgb.evaluation import Evaluator
from tests.hgb_files import RESAVES, TEST, TRAIN, classes_of, small_files, tsv, with_line, write_folder


@pytest.fixture
def load(tmp_path):
    def load(changes=None, multi_label=False):
        return load_dataset(write_folder(tmp_path / "shop", small_files(multi_label) | (changes or {})))

    return load


def edit(file, line, replacement, multi_label=False):
    return {file: with_line(small_files(multi_label)[file], line, replacement)}


def test_reads_graph_and_labels(load):
    dataset = load()
    graph = dataset.graph
    assert (dataset.name, dataset.origin, dataset.official_name) == ("shop", "user", None)
    assert list(graph.num_nodes.items()) == [("type0", 20), ("type1", 6), ("type2", 2)]
    assert [(str(relation), edges.T.tolist()) for relation, edges in graph.edges.items()] == [
        ("type0-relation0-type1", [[user, user % 6] for user in range(20)]),
        ("type1-relation1-type2", [[item, item % 2] for item in range(6)]),
    ]
    users, items, tags = graph.features.values()
    assert isinstance(users, sparse.csr_array)
    assert (users.toarray() == np.eye(6)[np.arange(20) % 6]).all()
    assert items.tolist() == [[item + 0.5, -1.25] for item in range(6)]
    assert (users.dtype, items.dtype, tags) == (np.float32, np.float32, None)
    assert dataset.labelled.queries.tolist() == list(TRAIN)
    assert dataset.labelled.targets.tolist() == [user % 3 for user in TRAIN]
    assert sorted(dataset.queries) == list(TEST) != dataset.queries.tolist()


def test_reads_several_classes_or_none_per_node(load):
    dataset = load(multi_label=True)
    assert dataset.task.multi_label
    found = [np.flatnonzero(row).tolist() for row in dataset.labelled.targets]
    assert found == [classes_of(user, multi_label=True) for user in TRAIN]


def test_edges_are_sorted_and_keep_repeats_and_self_loops(load):
    links = tsv([(3, 1, 7, 2.5), (1, 1, 7, 0), (3, 1, 7), (3, 0, 7, 1), (0, 20, 2, 1)])
    edges = load({"link.dat": links}).graph.edges
    assert [relation.name for relation in edges] == ["relation2", "relation7"]
    assert list(edges.values())[1].T.tolist() == [[1, 1], [3, 0], [3, 1], [3, 1]]


def test_the_labelled_type_need_not_come_first(load):
    train = tsv((20 + item, "", 1, item % 2) for item in range(5))
    dataset = load({"label.dat": train, "label.dat.test": "25\t\t1\t1\n"})
    assert (dataset.task.target, dataset.queries.tolist()) == ("type1", [5])
    assert dataset.labelled.queries.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("resave", RESAVES)
def test_the_way_files_are_saved_changes_nothing(load, resave, multi_label):
    clean = load(multi_label=multi_label)
    other = load({name: RESAVES[resave](content) for name, content in small_files(multi_label).items()})
    assert other.fingerprint == clean.fingerprint
    assert (other.queries == clean.queries).all()


@pytest.mark.parametrize("name", ['"unpaired', "a,b #c", "x\u2028y\x0cz\x85\x1c", "张三"])
def test_names_may_hold_anything_but_tabs_and_line_ends(load, name):
    assert load(edit("node.dat", 1, f"0\t{name}\t0\t1,0,0,0,0,0")).fingerprint == load().fingerprint


@pytest.mark.parametrize("features", ["1.0,0,-0.0,0e0,0,0", "1, 0, 0, 0, 0, 0"])
def test_the_spelling_of_numbers_changes_nothing(load, features):
    assert load(edit("node.dat", 1, f"0\t\t0\t{features}")).fingerprint == load().fingerprint


def test_features_survive_batches_and_shuffled_rows(load, monkeypatch):
    clean = load()
    monkeypatch.setattr(nodes, "BATCH_CHARACTERS", 25)
    rows = np.random.RandomState(0).permutation(small_files()["node.dat"].splitlines(keepends=True))
    assert load({"node.dat": "".join(rows)}).fingerprint == clean.fingerprint


@pytest.mark.parametrize(
    "change",
    [
        ("node.dat", 1, "0\t\t0\t2,0,0,0,0,0"),
        ("node.dat", 21, "20\t\t1\t0.5,-1.5"),
        ("link.dat", 1, "0\t21\t0\t1"),
        ("link.dat", 1, "0\t20\t2\t1"),
        ("label.dat", 1, "0\t\t0\t1"),
        ("label.dat.test", 1, "12\t\t0\t1"),
        ("label.dat.test", 1, ""),
    ],
)
def test_any_change_of_content_changes_the_fingerprint(load, change):
    assert load(edit(*change)).fingerprint != load().fingerprint


@pytest.mark.parametrize(
    ("file", "line", "row", "cause"),
    [
        ("node.dat", 1, "id\tname\ttype\tfeatures", "no header"),
        ("node.dat", 3, "1\t\t0\t1,0,0,0,0,0", "repeated from line 2"),
        ("node.dat", 28, "99\t\t2", "no row has id 27"),
        ("node.dat", 28, "27\t\t5", "node 27 has type 5"),
        ("node.dat", 1, "0\t\t2", "node 0 has type 2"),
        ("node.dat", 28, "27\t\t0\t1,0,0,0,0,0", "node 27 has type 0"),
        ("node.dat", 4, "3\t\t0\t1,0,0", "has 3 features, but line 1"),
        ("node.dat", 4, "3\t\t0", "has 0 features"),
        ("node.dat", 4, "3\t\t0\t0,x,0,0,0,0", "feature 2 is 'x'"),
        ("node.dat", 4, "3\t\t0\t0,,10,0,0,0", "feature 2 is ''"),
        ("node.dat", 23, "22\t\t1\t1,nan", "feature 2 is 'nan', not a finite"),
        ("node.dat", 23, "22\t\t1\t-inf,1", "not a finite"),
        ("node.dat", 23, "22\t\t1\t1e39,1", "not a finite"),
        ("link.dat", 2, "1\t28\t0\t1", "dangling edge: there is no node 28"),
        ("link.dat", 2, "-1\t20\t0\t1", "out of range"),
        ("link.dat", 2, f"{10**30}\t20\t0\t1", "out of range"),
        ("link.dat", 2, "1_0\t20\t0\t1", "not an integer"),
        ("link.dat", 2, "1 20 0 1", "one tab each"),
        ("link.dat", 2, "20\t1\t0\t1", "relation 0 goes from node type 1 to 0"),
        ("label.dat", 2, "0\t\t0\t1", "repeated from line 1"),
        ("label.dat", 1, "0\t\t9\t0", "no node type 9"),
        ("label.dat", 2, "20\t\t1\t0", "not of the labelled type"),
        ("label.dat", 2, "1\t\t0", "no class"),
        ("label.dat", 2, "1\t\t0\t1.5", "not an integer"),
        ("label.dat", 2, "1\t\t0\t0,1,0", "repeats a class"),
        ("label.dat", 2, "1\t\t0\t4000000000", "out of range"),
        ("label.dat.test", 2, "3\t\t0\t0", "both train and test"),
        ("label.dat.test", 2, "13\t\t0\t3", "declare it in info.dat"),
        ("label.dat.test", 2, "13\t\t0\t0,1", "several classes"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(load, tmp_path, file, line, row, cause):
    with pytest.raises(FileFormatError, match=cause) as caught:
        load(edit(file, line, row))
    assert (caught.value.file, caught.value.line) == (str(tmp_path / "shop" / file), line)


@pytest.mark.parametrize("file", small_files())
def test_an_empty_file_is_refused(load, file):
    with pytest.raises(FileFormatError, match=f"{file}: the file is empty"):
        load({file: "\n"})


def test_another_encoding_is_refused_at_its_line(load):
    rows = [(node, "é" if node == 2500 else "e", 0) for node in range(3000)]
    with pytest.raises(FileFormatError, match="line 2501: this is not UTF-8"):
        load({"node.dat": tsv(rows).encode("latin-1")})


def test_features_that_would_overflow_in_training_are_refused(load):
    files = small_files()
    with pytest.raises(HGBError, match=r"reach 1e\+30.*Scale them in .*node.dat"):
        load(files | {"node.dat": with_line(files["node.dat"], 23, "22\t\t1\t1e30,1")})


def test_an_endless_line_is_refused(load, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 100)
    with pytest.raises(FileFormatError, match="line 2: reaches the limit"):
        load(edit("node.dat", 2, "1" * 500))


def test_a_class_that_would_lower_every_multi_label_score_is_refused(load):
    with pytest.raises(FileFormatError, match="no node has class 3"):
        load(edit("label.dat", 1, "0\t\t0\t4", multi_label=True), multi_label=True)


def test_a_declared_class_may_appear_in_test_only(load):
    info = json.dumps({"label.dat": {"node type": {"0": {"0": "low", "3": "rare"}}}})
    dataset = load({"info.dat": info, "label.dat.test": "12\t\t0\t3\n"})
    assert dataset.task.classes == ("low", "class1", "class2", "rare")
    assert Evaluator(dataset).score([3])["macro_f1"] == 1


@pytest.mark.parametrize("headings", [False, True])
def test_names_come_from_either_shape_of_info(load, headings):
    types = {"0": "User", "1": "shop item", "2": "tag"}
    links = {"0": {"meaning": "user-has-bought-shop item"}, "1": {"meaning": "shop item->tag"}}
    if headings:
        types, links = {"node type": types}, {"link type": links}
    dataset = load({"info.dat": json.dumps({"node.dat": types, "link.dat": links})})
    assert [str(r) for r in dataset.graph.edges] == ["user-has_bought-shop_item", "shop_item-to-tag"]
    assert (dataset.task.target, dataset.fingerprint) == ("user", load().fingerprint)


@pytest.mark.parametrize(
    "info", ["TYPE\tMEANING", "[1]", '{"node.dat": {"0": "a", "1": "A"}, "link.dat": {"0": 3}}', b"\xff"]
)
def test_unusable_info_gives_plain_names(load, info):
    assert list(load({"info.dat": info}).graph.num_nodes) == ["type0", "type1", "type2"]


def test_relations_with_one_meaning_stay_apart(load):
    info = json.dumps({"link.dat": {"0": {"meaning": "knows"}, "1": {"meaning": "knows"}}})
    edges = load({"info.dat": info, "link.dat": tsv([(0, 1, 0), (1, 2, 1)])}).graph.edges
    assert [relation.name for relation in edges] == ["relation0", "relation1"]
