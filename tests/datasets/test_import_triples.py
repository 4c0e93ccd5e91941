"""One table of triples, and several files as one table."""

import logging

import numpy as np
import pandas as pd
import pytest

from hgb import HGBError, import_dataset
from hgb.evaluation.own_links import with_own_test_links
from hgb.tables import limits
from tests.datasets.test_import import answers

NAMES = ["_part_of", "http://example.org/knows-of#1", "is a"]
_pairs = np.random.RandomState(0).permutation(np.column_stack(np.triu_indices(30, 1)))[:180]
FACTS = [(f"{head:03}", NAMES[at % 3], f"{tail:03}") for at, (head, tail) in enumerate(_pairs)]
PARTS = {"train": FACTS[:120], "valid": FACTS[120:150], "test": FACTS[150:]}


def facts(folder, parts=PARTS, relation="facts", **more):
    for name, rows in parts.items():
        (folder / f"{name}.txt").write_text("".join("\t".join(row) + "\n" for row in rows))
    table = {
        "table": {name: folder / f"{name}.txt" for name in parts},
        "format": {"header": False},
        "head": {"column": 1, "type": "thing"},
        "relation": 2,
        "tail": {"column": 3, "type": "thing"},
    }
    return {"nodes": {"thing": {}}, "edges": {"facts": table}, "target": {"relation": relation}, **more}


def triples(data, edges):
    ids = data.node_ids("thing")
    return {(head, each.name, tail) for each, pairs in edges.items() for head, tail in ids[pairs].T}


@pytest.mark.parametrize("wanted", [NAMES, NAMES[1:2]])
def test_the_files_of_triples_are_the_parts(tmp_path, wanted):
    data = import_dataset(facts(tmp_path, relation="facts" if wanted == NAMES else wanted), "facts")
    problem = data.problem(0)
    assert triples(data, problem.graph.edges) == set(PARTS["train"])
    for name, part in (("valid", problem.valid), ("test", answers(data))):
        assert triples(data, data.task.edges_of(part)) == {row for row in PARTS[name] if row[1] in wanted}
    assert triples(data, with_own_test_links(data).edges) == set(FACTS)


def test_what_a_given_split_loses_is_told(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    head, _, tail = PARTS["test"][0]
    train = [*PARTS["train"], (tail, NAMES[1], head), ("000", "rare", "999")]
    data = import_dataset(facts(tmp_path, PARTS | {"train": train}), "facts")
    assert triples(data, data.problem(0).graph.edges) == {*PARTS["train"], train[-1]}
    assert "Left out 1 training links" in caplog.text and "not predicted: rare" in caplog.text
    with pytest.raises(HGBError, match="1 links of thing-rare-thing to train on"):
        import_dataset(facts(tmp_path, PARTS | {"train": train}, "rare"), "rare")


def test_several_files_give_what_one_does(tmp_path):
    description = facts(tmp_path, split={"by": "random"})
    parted = import_dataset(description, "parted")
    description["edges"]["facts"]["table"] = [pd.DataFrame(FACTS, columns=[1, 2, 3])]
    assert import_dataset(description, "whole").fingerprint == parted.fingerprint


def test_faults_of_triples_name_their_file(tmp_path, monkeypatch):
    with pytest.raises(HGBError, match=r"valid.txt, row 2, column '2': the relation is blank"):
        import_dataset(facts(tmp_path, PARTS | {"valid": [FACTS[0], ("1", "", "2")]}), "facts")
    with pytest.raises(HGBError, match="Did you mean _part_of"):
        import_dataset(facts(tmp_path, relation="part_of"), "facts")
    with pytest.raises(HGBError, match="files name the parts"):
        import_dataset(facts(tmp_path, split={"test": 0.3}), "facts")
    monkeypatch.setitem(limits.LIMITS, "relations", 2)
    with pytest.raises(HGBError, match="has 3 relations, and the limit is 2"):
        import_dataset(facts(tmp_path), "facts")


def test_a_node_table_in_parts(tmp_path):
    rows = pd.DataFrame({"id": range(30), "x": np.arange(30) / 2, "g": np.arange(30) % 4, "y": [*"ab"] * 15})
    rows[:20].to_csv(tmp_path / "a.csv", index=False)
    rows.iloc[20:, ::-1].to_parquet(tmp_path / "b.parquet")
    files = {"train": tmp_path / "a.csv", "test": tmp_path / "b.parquet"}
    nodes = {"table": files, "id": "id", "numeric": "*", "links": {"in": {"column": "g", "type": "g"}}}
    description = {"nodes": {"n": nodes | {"scale": "none"}, "g": {}}, "target": {"node": "n", "column": "y"}}
    data = import_dataset(description, "parts")
    assert sorted(data.queries) == list(range(20, 30))
    assert data.graph.features["n"][:, 0].tolist() == rows.x.tolist()
    rows[19:].to_parquet(tmp_path / "b.parquet")
    with pytest.raises(HGBError, match=r"b.parquet, row 1, .*is in row 21 of .*a.csv too"):
        import_dataset(description, "twice")
