import dataclasses
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from hgb.core.errors import HGBError
from hgb.datasets import cache, files, load_dataset
from hgb.datasets.registry import registry
from hgb.evaluation import Evaluator
from tests.hgb_files import small_files, with_line, write_folder, write_zip


@pytest.fixture
def shop(tmp_path):
    return write_folder(tmp_path / "shop")


@pytest.mark.parametrize("prefix", ["", "shop/", "data/v2/", "shop\\"])
def test_a_zip_equals_its_folder(tmp_path, shop, prefix):
    path = write_zip(tmp_path / "shop.v2.zip", prefix=prefix)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("__MACOSX/shop/node.dat", b"\0")
    dataset = load_dataset(path)
    assert (dataset.name, dataset.fingerprint) == ("shop.v2", load_dataset(shop).fingerprint)


def test_relative_paths_and_an_enclosing_folder(shop, monkeypatch):
    monkeypatch.chdir(shop)
    assert load_dataset(".").name == load_dataset("../shop/").name == "shop"
    assert load_dataset("..").fingerprint == load_dataset(shop).fingerprint


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        ("../evil", "points outside"),
        ("..\\evil", "points outside"),
        ("/evil", "points outside"),
        ("./link.dat", "twice"),
        ("other/node.dat", "several datasets"),
    ],
)
def test_unsafe_or_ambiguous_zips_are_refused(tmp_path, member, cause):
    with pytest.raises(HGBError, match=cause):
        load_dataset(write_zip(tmp_path / "shop.zip", small_files() | {member: "x"}))


@pytest.mark.parametrize("limit", ["MAX_ZIP_MEMBERS", "MAX_UNPACKED_BYTES"])
def test_zips_have_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(files, limit, 3)
    with pytest.raises(HGBError, match="over the limit"):
        load_dataset(write_zip(tmp_path / "shop.zip"))


@pytest.mark.parametrize(
    "damage",
    [lambda data: data.replace(b"2.5,-1.25", b"2.5,-1.26"), lambda data: data[:-3] + b"\1" + data[-2:]],
    ids=["content", "directory offset"],
)
def test_a_damaged_zip_is_refused(tmp_path, damage):
    path = write_zip(tmp_path / "shop.zip")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(HGBError, match="cannot be read from the zip"):
        load_dataset(path)


def test_what_is_not_a_dataset_is_explained(tmp_path, shop):
    (shop / "label.dat.test").unlink()
    (tmp_path / "empty").mkdir()
    for source, cause in [
        ("dbpl", "Did you mean DBLP"),
        ("", "Unknown dataset"),
        ("data/shop", "no folder or zip at data/shop"),
        (tmp_path / "empty", "holds no node.dat"),
        (shop / "node.dat", "not a complete zip"),
        (shop, "label.dat.test not found"),
    ]:
        with pytest.raises(HGBError, match=cause):
            load_dataset(source)


@pytest.mark.parametrize("name", ["DBLP", "acm", "Freebase", "demo", "IMDB.zip"])
def test_other_content_may_not_take_a_registered_name(tmp_path, name):
    write = write_zip if name.endswith(".zip") else write_folder
    with pytest.raises(HGBError, match="Rename"):
        load_dataset(write(tmp_path / name))


def test_a_registered_name_beats_a_folder_of_that_name(tmp_path, monkeypatch):
    write_folder(tmp_path / "DEMO")
    monkeypatch.chdir(tmp_path)
    dataset = load_dataset("DEMO")
    assert (dataset.name, dataset.origin) == ("demo", "synthetic")


def test_an_edit_that_keeps_size_and_time_is_noticed(shop):
    load_dataset(shop)
    labels = shop / "label.dat"
    before = labels.stat()
    labels.write_text(with_line(labels.read_text(), 1, "0\t\t0\t2"))
    os.utime(labels, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_dataset(shop).labelled.targets[0] == 2


def test_loading_needs_no_sealed_part_and_scoring_rebuilds_it(shop):
    sealed = load_dataset(shop).cache.folder / "sealed"
    shutil.rmtree(sealed)
    dataset = load_dataset(shop)
    assert not sealed.exists()
    assert Evaluator(dataset).score(dataset.queries % 3)["macro_f1"] == 1


def test_the_public_part_does_not_depend_on_the_answers(tmp_path, shop):
    answers = with_line(small_files()["label.dat.test"], 1, "12\t\t0\t2")
    other = write_folder(tmp_path / "other", small_files() | {"label.dat.test": answers})
    datasets = load_dataset(shop), load_dataset(other)
    first, second = (dict(np.load(dataset.cache.folder / cache.PUBLIC)) for dataset in datasets)
    assert [name for name in first if not np.array_equal(first[name], second[name])] == ["header"]
    assert datasets[0].task == datasets[1].task


def test_answers_are_never_rebuilt_from_edited_files(shop):
    dataset = load_dataset(shop)
    shutil.rmtree(dataset.cache.folder / "sealed")
    (shop / "label.dat.test").write_text(with_line(small_files()["label.dat.test"], 1, "12\t\t0\t2"))
    with pytest.raises(HGBError, match="has changed"):
        Evaluator(dataset)


@pytest.mark.parametrize("part", [cache.PUBLIC, cache.SEALED], ids=str)
def test_damage_anywhere_in_the_cache_changes_no_result(shop, part):
    def outcome():
        dataset = load_dataset(shop)
        arrays = [*dataset.graph.edges.values(), dataset.graph.features["type1"], dataset.labelled.targets]
        return [array.tolist() for array in arrays], Evaluator(dataset).evaluate(dataset.queries % 3)

    expected = outcome()
    path = load_dataset(shop).cache.folder / part
    good = path.read_bytes()
    places = range(0, len(good), len(good) // 40)
    for damaged in [b"", good[:-30], *(good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in places)]:
        path.write_bytes(damaged)
        assert outcome() == expected


def test_a_cache_of_another_version_is_rebuilt(shop, monkeypatch, caplog):
    load_dataset(shop)
    monkeypatch.setattr(cache, "CACHE_VERSION", cache.CACHE_VERSION + 1)
    load_dataset(shop)
    load_dataset(shop)
    assert caplog.text.count("Rebuilding") == 1


def test_another_datasets_cache_files_are_not_used(shop):
    folder = load_dataset(shop).cache.folder
    shutil.copytree(load_dataset("demo").cache.folder, folder, dirs_exist_ok=True)
    assert load_dataset(shop).graph.total_nodes == 28


def test_a_problem_holds_no_test_node():
    dataset = load_dataset("demo")
    problem = dataset.problem(seed=3)
    assert [field.name for field in dataclasses.fields(problem)] == ["task", "graph", "train", "valid"]
    assert not {*problem.train.queries, *problem.valid.queries} & {*dataset.queries}


def test_on_demo_the_graph_beats_the_targets_own_features():
    dataset = load_dataset("demo")
    graph = dataset.graph
    authors, papers = graph.edges["author", "to", "paper"]
    wrote = sparse.csr_array((np.ones(len(authors)), (authors, papers)), shape=(600, 800))

    def accuracy(features):
        model = LogisticRegression(C=0.1).fit(features[dataset.labelled.queries], dataset.labelled.targets)
        return Evaluator(dataset).score(model.predict(features[dataset.queries]))["micro_f1"]

    assert accuracy(graph.features["author"]) < 0.6 < 0.85 < accuracy(wrote @ graph.features["paper"]) < 0.98


def test_a_freebase_shaped_graph_loads(tmp_path):
    script = Path(__file__).parents[2] / "benchmarks" / "freebase_shaped.py"
    subprocess.run([sys.executable, script, tmp_path / "shaped"], check=True)
    dataset, spec = load_dataset(tmp_path / "shaped"), registry()["Freebase"]
    graph = dataset.graph
    names = dict(zip(graph.num_nodes, spec.node_types, strict=True))
    assert list(graph.num_nodes.values()) == list(spec.node_types.values())
    assert [(names[r.head], names[r.tail], edges.shape[1]) for r, edges in graph.edges.items()] == [
        (*name.split("-")[::2], count) for name, count in spec.relations.items()
    ]
    assert (len(dataset.labelled), len(dataset.queries), len(dataset.task.classes)) == (2386, 5568, 7)
    degrees = np.bincount(next(iter(graph.edges.values()))[1])
    assert degrees.max() > 100 * degrees.mean()
