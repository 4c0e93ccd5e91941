import csv
import io
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import hgb
from hgb.cli import main
from hgb.core.checksums import with_checksum
from hgb.core.escaping import csv_cell
from hgb.datasets import imported
from hgb.datasets.public_file import public_file
from hgb.runner.saved_model import load_model
from hgb.training.fit import Hardware
from tests.hgb_files import RESAVES, TEST, small_files, with_line, write_folder, write_zip

QUICK = {"epochs": 3, "hidden": 4}
STORED = Path(__file__).parent / "stored/v1"


def predicted(*arguments):
    done = CliRunner().invoke(main, ["predict", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return list(csv.DictReader(io.StringIO(done.stdout_bytes.decode(), newline="")))


def refused(*arguments):
    done = CliRunner().invoke(main, ["predict", *map(str, arguments)], catch_exceptions=False)
    assert (done.exit_code, done.stdout) == (1, "")
    return done.stderr


def column(rows, name):
    return [row[name] for row in rows]


def numbers(rows, prefix):
    return np.array([[float(value) for key, value in row.items() if key.startswith(prefix)] for row in rows])


def edit_header(file, **changes):
    with safe_open(file, "pt") as opened:
        header = json.loads(opened.metadata()["hgb"])
    weights = {key: value.clone() for key, value in load_file(file).items()}
    header |= changes
    header = with_checksum(header) if "checksum" in header else header
    save_file(weights, file, {"hgb": json.dumps(header)})
    file.with_name(".hgb.json").unlink(missing_ok=True)


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_classes_are_those_that_the_run_was_scored_on(tmp_path, monkeypatch, multi_label):
    monkeypatch.setattr(import_module("hgb.cli.predict"), "CELLS_PER_PIECE", 10)
    data = hgb.load_dataset(shop := write_folder(tmp_path / "shop", small_files(multi_label)))
    hgb.run("gcn", shop, seeds=2, settings=QUICK, out=tmp_path / "run", floors=False)
    for seed in (0, 1):
        rows = predicted(tmp_path / "run", "--seed", seed)
        lines = [
            line.split("\t") for line in (tmp_path / f"run/shop_{seed + 1}.txt").read_text().splitlines()
        ]
        scored = {node: [data.task.classes[int(c)] for c in ids.split(",") if c] for node, _, _, ids in lines}
        assert {row["id"]: row["class"] for row in rows} == {k: "|".join(v) for k, v in scored.items()}
        shares = numbers(rows, "p_")
        logits = hgb.load_model(tmp_path / "run", seed).calibrated_logits(np.sort(data.queries)).detach()
        np.testing.assert_allclose(shares, logits.sigmoid() if multi_label else logits.exp(), atol=1e-6)
        assert np.allclose(shares.sum(axis=1), 1, atol=1e-5) != multi_label
    assert rows != predicted(tmp_path / "run")


def test_a_stored_run_answers_for_all_nodes_or_for_some(tmp_path):
    everyone = predicted(STORED, "--all")
    assert column(everyone, "id") == list(map(str, range(600)))
    some = predicted(STORED, "--id", 17, "--id", 3, "--id", 17)
    assert column(some, "id") == ["17", "3"]
    np.testing.assert_allclose(numbers(some, "p_"), numbers(everyone, "p_")[[17, 3]], atol=1e-5)
    for resave in ("bom", "crlf", "blank lines", "trailing tabs", "no final newline"):
        (tmp_path / "ids").write_bytes(RESAVES[resave]('17\n,,\n"3",\n').encode())
        assert predicted(STORED, "--ids", tmp_path / "ids") == some


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--id", "017"], "'017' is not an id of type author"),
        (["--ids", "ids"], "ids, line 3: '4,5' is not an id"),
        (["--ids", "blank"], "empty"),
        (["--id", "1", "--all"], "either"),
        (["--seed", "1"], "Choose --seed from: 0"),
        (["--top", "3"], "--top does not apply to node classification"),
        (["--embeddings", "auther"], "Did you mean author"),
        (["--dataset", "demo-links"], "differs from the data"),
        (["--model", "gat"], "Leave out --model"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_earlier_file(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path, {"blank": "\n", "ids": "1\n\n4,5\n"})
    predicted(STORED, "--out", "out.csv")
    earlier = Path("out.csv").read_text()
    assert message in refused(STORED, "--out", "out.csv", *options)
    assert (sorted(each.name for each in tmp_path.iterdir()), Path("out.csv").read_text()) == (
        ["blank", "ids", "out.csv"],
        earlier,
    )


def test_what_is_not_a_run_is_refused(tmp_path):
    run = Path(shutil.copytree(STORED, tmp_path / "run"))
    assert "no folder" in refused(tmp_path / "absent")
    assert f"such as {run}" in refused(tmp_path)
    edit_header(run / "model_1.safetensors", config={"hidden": 8})
    assert "weights do not fit" in refused(run)
    edit_header(run / "model_1.safetensors", seed="first")
    assert "damaged" in refused(run)
    edit_header(run / "model_1.safetensors", format_version=3, checksum=None)
    assert "later version" in refused(run)


def test_new_links_are_the_best_that_neither_training_nor_validation_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(import_module("hgb.heads.links"), "SCORES_PER_PIECE", 20_000)
    hgb.run("gcn", "demo-links", settings=QUICK, out=tmp_path)
    data, found = hgb.load_dataset("demo-links"), defaultdict(list)
    for row in predicted(tmp_path, "--top", 3):
        found[row["relation"], int(row["head"])].append((int(row["rank"]), int(row["tail"]), row["score"]))
    model = load_model(tmp_path / "model_1.safetensors", data, Hardware.choose(), graph=data.graph)
    for position, relation in enumerate(data.task.relations):
        tails = data.graph.nodes_of(relation.tail)
        pairs = np.array([(position, head, tail) for head in range(300) for tail in range(len(tails))])
        scores, (known_heads, known_tails) = model(pairs).reshape(300, -1), data.graph.edges[relation]
        scores[known_heads, known_tails] = -np.inf
        if relation.name == "follows":
            scores[known_tails, known_heads] = -np.inf
            np.fill_diagonal(scores, -np.inf)
        ranks, best, values = np.array([found[str(relation), head] for head in range(300)], float).T
        assert (ranks.T == [1, 2, 3]).all()
        np.testing.assert_allclose(values.T, -np.sort(-scores)[:, :3], atol=1e-5)
        np.testing.assert_allclose(scores[range(300), best.astype(int) - tails[0]], values, atol=1e-5)

    # With room for every artist, exactly the known ones are missing.
    problem, plays = data.problem(0), data.task.relations[0]
    head = problem.valid.queries[0, 1]
    rows = predicted(tmp_path, "--relation", "plays", "--id", head, "--top", 1000)
    heads, tails = data.graph.global_edges(plays)
    assert set(data.graph.nodes_of("artist")) - set(map(int, column(rows, "tail"))) == set(
        tails[heads == head]
    )


def test_a_floor_with_whole_numbers_for_scores_ranks_too(tmp_path):
    hgb.run("common_neighbours", "demo-links", out=tmp_path)
    assert column(predicted(tmp_path, "--id", 0), "rank") == list(map(str, range(1, 11))) * 2


def test_embeddings_are_the_last_hidden_states(tmp_path):
    data = hgb.load_dataset("demo")
    model = load_model(STORED / "model_1.safetensors", data, Hardware.choose()).model.eval()
    rows, venues = predicted(STORED, "--embeddings", "Venue"), data.graph.nodes_of("venue")
    assert column(rows, "id") == list(map(str, venues))
    assert numbers(rows, "e").shape[1] != len(data.task.classes)
    np.testing.assert_allclose(numbers(rows, "e"), model.embeddings_of(venues).detach(), atol=1e-7)

    hgb.run("mlp", "demo", settings=QUICK, out=tmp_path)
    assert numbers(predicted(tmp_path, "--embeddings", "author"), "e").shape == (600, 4)
    assert "embeds only author" in refused(tmp_path, "--embeddings", "venue")


def test_each_seed_of_a_set_with_several_splits_answers_for_its_own(tmp_path):
    hgb.run("majority", "demo-graphs", seeds=2, out=tmp_path)
    for options in ([], ["--dataset", "demo-graphs"]):
        found = column(predicted(tmp_path, "--seed", 1, *options), "id")
        assert list(map(int, found)) == sorted(hgb.load_dataset("demo-graphs:1").queries)
    assert "trained on demo-graphs:1" in refused(tmp_path, "--seed", 1, "--dataset", "demo-graphs:0")


@pytest.mark.parametrize("name", ["shop", "shop.zip", "shop.npz"])
def test_a_dataset_given_by_path_is_found_from_anywhere(tmp_path, monkeypatch, name):
    monkeypatch.chdir(project := write_folder(tmp_path / "project/shop").parent)
    write_zip(Path("shop.zip"))
    Path("shop.npz").write_bytes(public_file(hgb.load_dataset("./shop")))
    hgb.run("majority", name, out="runs/a")
    assert str(tmp_path) not in Path("runs/a/result.json").read_text()

    monkeypatch.chdir(tmp_path)
    shutil.copytree(project / "runs/a", "copy")
    assert column(predicted("copy"), "id") == list(map(str, TEST))
    project.rename("moved")
    assert "no longer at" in refused("copy")
    assert predicted("moved/runs/a") == predicted("copy", "--dataset", f"moved/{name}")


def test_a_comparisons_cell_predicts_until_its_dataset_changes(tmp_path, jobs):
    shop = write_folder(tmp_path / "shop")
    hgb.compare(["majority"], [shop], tmp_path / "table", seeds=1, floors=False)
    assert len(predicted(tmp_path / "table/shop/majority")) == len(TEST)
    (shop / "link.dat").write_text(with_line(small_files()["link.dat"], 1, "0\t21\t0\t1.0"))
    assert "differs from the data" in refused(tmp_path / "table/shop/majority")


def import_club(target):
    """40 people, of whom the first five have awkward ids and no team."""
    people = ["007", "NA", "张伟", "=1+1", 'Lee, "Jo"', *(f"p{number}" for number in range(35))]
    teams = [""] * 5 + ["01", "@home", "红队", "01", "@home"] * 7
    pairs = [(person, f"0{(at + step) % 20}") for at, person in enumerate(people) for step in range(6)]
    reads = {"head": {"column": "who", "type": "person"}, "tail": {"column": "what", "type": "book"}}
    description = {
        "nodes": {"person": {"table": pd.DataFrame({"id": people, "team": teams}), "id": "id"}, "book": {}},
        "edges": {"reads": {"table": pd.DataFrame(pairs, columns=["who", "what"]), **reads}},
        "target": target,
    }
    return hgb.import_dataset(description, "club", overwrite=True), pairs


def test_a_new_process_answers_under_an_imported_sets_own_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("club").mkdir()  # the name wins over a folder
    import_club({"node": "person", "column": "team"})
    hgb.run("gcn", "club", settings=QUICK, out="club", floors=False)
    command = [sys.executable, "-m", "hgb", "predict", "."]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    text = subprocess.run(command, cwd="club", env=ascii_only, capture_output=True, check=True).stdout
    rows = list(csv.DictReader(io.StringIO(text.decode())))
    assert set(rows[0]) == {"id", "class", "p_01", "p_@home", "p_红队"}
    assert {"007", "NA", "张伟", "'=1+1", 'Lee, "Jo"'} <= set(column(rows, "id"))
    assert set(column(rows, "class")) <= {"01", "'@home", "红队"}
    assert predicted("club", "--out", "new/answers.csv") == []
    assert Path("new/answers.csv").read_bytes() == text
    assert column(predicted("club", "--id", "=1+1", "--id", "'=1+1", "--id", "007"), "id") == ["'=1+1", "007"]

    import_club({"relation": "reads"})
    assert predicted("club") == rows  # from the latest import, whose graph is the same
    imported.remove("club", only_kept=True)
    assert "that revision is no longer kept" in refused("club")


def test_new_links_of_an_imported_set_are_those_that_its_tables_lack(tmp_path):
    data, pairs = import_club({"relation": "reads"})
    hgb.run("gcn", data, settings=QUICK, out=tmp_path, floors=False)
    assert data.graph.edges["person", "reads", "book"].shape[1] < len(pairs)  # the others are test links
    rows = predicted(tmp_path, "--top", 99)
    every = {(person, book) for person, _ in pairs for _, book in pairs}
    new = {(csv_cell(person), book) for person, book in every - set(pairs)}
    assert {(csv_cell(row["head"].removeprefix("'")), row["tail"]) for row in rows} == new


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((text, text) for text in ["007", "NA", "1e5", "-3", "+4.5", "张伟", "a=b", "'t Hooft", ""]),
        *((text, f"'{text}") for text in ["=1+1", "+A1", "-2+3", "@me", " =1", "'=1", "-1e5+A1"]),
        ("-5.39e-05", "-5.39e-05"),  # a score, which `hgb evaluate` has to read back
        ("\t=1", '"\'\t=1"'),
        ("a\r=1", '"a\r=1"'),
        ('say "a,b"', '"say ""a,b"""'),
    ],
)
def test_text_stays_text(text, cell):
    assert csv_cell(text) == cell


def test_only_earlier_answers_are_replaced(tmp_path):
    table, answers = tmp_path / "people.csv", tmp_path / "answers.csv"
    table.write_text("id,class,p_a\n007,a,1\n")
    assert "not a file that `hgb predict` wrote" in refused(STORED, "--out", table)
    assert table.read_text() == "id,class,p_a\n007,a,1\n"
    predicted(STORED, "--out", answers, "--embeddings", "author")
    predicted(STORED, "--out", answers)
    assert answers.read_text().startswith("id,class,p_")
    predicted(STORED, "--out", answers)
    answers.write_text(edited := answers.read_text() + "my note\n")
    assert "has changed since" in refused(STORED, "--out", answers)
    assert answers.read_text() == edited
