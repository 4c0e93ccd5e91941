"""A test link whose reverse is in the training file."""

import json

import numpy as np
import pytest

import hgb
from hgb.leaderboard.protocol import protocol_of
from hgb.runner.saved_model import FORMAT_VERSION
from hgb.training.tensor_files import read_tensors, write_tensors
from tests.hgb_files import link_files, tsv, write_folder

# The reverses of two test links, one of them under another relation, and that of a test negative.
TRACES = [(3, 0, 3, 1.0), (8, 0, 2, 1.0), (4, 2, 3, 1.0)]


@pytest.fixture
def club(tmp_path):
    files = link_files()
    more = [
        *((u, 6 + (u + 5) % 6, 0, 1.0) for u in range(2, 6)),
        *((u, (u + 5) % 6, 3, 1.0) for u in range(6)),
    ]
    files["link.dat"] += tsv([*more, *TRACES])
    return hgb.load_dataset(write_folder(tmp_path / "club", files))


def joined(data, graph):
    return int(graph.undirected()[data.task.global_pairs(graph, data.queries)].astype(bool).sum())


def test_the_graph_has_no_edge_between_a_test_pair_and_is_otherwise_the_same(club):
    hidden, kept = club.problem(0), club.problem(0, keep_reverses=True)
    assert (joined(club, hidden.graph), joined(club, kept.graph)) == (0, len(TRACES))
    sizes = [sum(each.shape[1] for each in part.graph.edges.values()) for part in (hidden, kept)]
    assert sizes[1] - sizes[0] == len(TRACES)
    assert np.array_equal(hidden.valid.queries, kept.valid.queries)
    assert np.array_equal(hidden.train.queries, club.task.links(hidden.graph).queries)


@pytest.mark.parametrize(
    ("settings", "left"), [({}, 0), ({"test_reverses": "keep"}, len(TRACES))], ids=["default", "keep"]
)
def test_a_model_trains_and_is_loaded_on_the_graph_that_its_setting_gives(club, tmp_path, settings, left):
    result = hgb.run("gcn", club, out=tmp_path / "run", settings=settings | {"epochs": 1}, floors=False)
    model = hgb.load_model(tmp_path / "run", dataset=club)
    assert joined(club, model.graph) == left
    assert hgb.Evaluator(club).score(model.predict(club.queries)).items() <= result["runs"][0]["test"].items()


def test_a_model_from_before_the_setting_keeps_the_graph_that_it_trained_on(club, tmp_path):
    hgb.run("popularity", club, out=tmp_path / "run")
    tensors, header = read_tensors(tmp_path / "run/model_1.safetensors", FORMAT_VERSION)
    del header["config"]["test_reverses"], header["checksum"]
    (tmp_path / "old").mkdir()
    write_tensors(tmp_path / "old/model_1.safetensors", tensors, header)
    assert joined(club, hgb.load_model(tmp_path / "old", dataset=club).graph) == len(TRACES)


def floor_scores(data, name, **settings):
    return hgb.run(name, data, settings=settings, floors=False)["runs"][0]["test"]


@pytest.mark.parametrize("reverses", ["hide", "keep"])
def test_floors_train_on_the_models_graph(club, tmp_path, jobs, reverses):
    name, settings = "common_neighbours", {"test_reverses": reverses, "epochs": 1, "features": "all"}
    scores = {each: floor_scores(club, name, test_reverses=each) for each in ("hide", "keep")}
    assert scores["hide"] != scores["keep"]
    assert hgb.run("gcn", club, settings=settings)["floors"][name] == scores[reverses]
    for out, models in ("added", ["gcn"]), ("listed", ["gcn", name]):
        hgb.compare(models, [club], tmp_path / out, seeds=1, settings=settings, floors=out == "added")
        result = json.loads((tmp_path / out / "club" / name / "result.json").read_bytes())
        assert result["runs"][0]["test"] == scores[reverses]


def test_a_table_tells_rows_on_the_two_graphs_apart(club, tmp_path, jobs):
    models = ["gcn", {"model": "gcn", "name": "kept", "settings": {"test_reverses": "keep"}}]
    settings = {"epochs": 1, "features": "all"}
    (section,) = hgb.compare(models, [club], tmp_path, seeds=1, settings=settings, floors=False)["datasets"]
    assert section["mixed_protocols"]
    assert [row["model"] for row in section["rows"] if "not hidden" in row["protocol"]] == ["kept"]


def test_a_result_from_before_the_setting_counts_as_one_that_kept_them(club):
    links, nodes = hgb.run("popularity", club, floors=False), hgb.run("majority", "demo", floors=False)
    assert not protocol_of(links).reverses
    del links["config"]["test_reverses"]
    assert protocol_of(links).reverses
    assert not protocol_of(nodes).reverses
