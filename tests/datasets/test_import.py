"""Importing tables and graphs: what is read, what is refused, and what models never see."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hgb import Evaluator, HGBError, import_dataset, load_dataset
from hgb.core.graph import Graph
from hgb.tables import limits

IDS = ["007", "7", "NA", "张伟", *(f"film {i}" for i in range(36))]
FILMS = pd.DataFrame(
    {
        "film id": IDS,
        "score": [i + 0.5 for i in range(40)],
        "year": [2000 + i // 2 for i in range(40)],
        "cast": [f"a{i % 5}|b{i % 7}" for i in range(40)],
        "genre": [["NA", "01", "1", ""][i % 4] for i in range(40)],
    }
)
CSV = FILMS.to_csv(index=False, lineterminator="\n")


def films(table=FILMS, target=None, split=None, **settings):
    cast = {"stars": {"column": "cast", "type": "actor", "joined_by": "|"}}
    return {
        "format": {"not_missing": ["NA"]},
        "nodes": {
            "film": {"table": table, "id": "film id", "numeric": "score", "links": cast} | settings,
            "actor": {},
        },
        "target": {"node": "film", "column": "genre"} | (target or {}),
        "split": split or {"by": "stratified"},
    }


def saved(folder, text, encoding="utf-8"):
    (folder / "films.csv").write_bytes(text.encode(encoding))
    return folder / "films.csv"


def answers(data):
    return data.cache.sealed_answers(data.fingerprint)


def test_ids_and_labels_stay_text(tmp_path):
    data = import_dataset(films(saved(tmp_path, CSV), scale="none"), "films")
    ids, given = data.node_ids("film"), FILMS.set_index("film id")
    known = data.labelled + answers(data)
    assert sorted(ids) == sorted(IDS)
    assert {ids[n]: data.task.classes[c] for n, c in zip(known.queries, known.targets, strict=True)} == dict(
        given.genre[given.genre != ""]
    )
    assert data.graph.features["film"][:, 0].tolist() == given.score[ids].tolist()
    heads, tails = data.graph.edges["film", "stars", "actor"]
    assert set(data.node_ids("actor")[tails[ids[heads] == "张伟"]]) == {"a3", "b3"}
    assert np.bincount(answers(data).targets).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        '"Q3" films\n' + CSV,
        "Our films\n\n" + CSV.replace("\n", "\n,,,,\n \n"),
        CSV.replace("film id,score", " Film_ID ,SCORE"),
        FILMS[::-1].to_csv(index=False, quoting=1),
    ],
    ids=[
        "windows",
        "decimal commas",
        "tabs",
        "quoted title",
        "title and blanks",
        "headers",
        "reversed and quoted",
    ],
)
def test_spreadsheets_give_the_same_dataset(tmp_path, text):
    assert (
        import_dataset(films(saved(tmp_path, text)), "a").fingerprint
        == import_dataset(films(), "b").fingerprint
    )


def test_parquet_and_a_named_encoding_give_the_same_dataset(tmp_path):
    FILMS.to_parquet(tmp_path / "films.parquet")
    text = saved(tmp_path, CSV, "gb18030")
    with pytest.raises(HGBError, match=r"line 5.*not utf-8.*encoding"):
        import_dataset(films(text), "a")
    sets = (
        import_dataset(films(text, format={"encoding": "gb18030"}), "a"),
        import_dataset(films(tmp_path / "films.parquet"), "b"),
    )
    assert sets[0].fingerprint == sets[1].fingerprint
    assert "张伟" in sets[0].node_ids("film")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n7,", "\n\n007,", "row 4, column 'film id': the id '007' is in row 2 too"),
        ("\n7,", "\n,", "row 3, column 'film id': the id is blank"),
        (",2.5,", ",n/a,", "row 4, column 'score': 'n/a' is not a number"),
        (",2.5,", ",inf,", "row 4, column 'score'"),
        (",2.5,", ',"1,234",', "row 4, column 'score'.*decimals or thousands"),
        (",2.5,", ",2,5,", "row 4: .* has 6 cells"),
        ("a2|b2,1\n", 'a2|b2,"1\n', "row 4: a quote is not closed"),
        ("\n7,", "\n" + CSV.partition("\n")[0] + "\n7,", "row 3.*repeats the header"),
        ("score", "mark", "has no column 'score'"),
    ],
)
def test_faults_name_their_place_and_leave_nothing(tmp_path, private_home, old, new, message):
    with pytest.raises(HGBError, match=f"films.csv.*{message}"):
        import_dataset(films(saved(tmp_path, CSV.replace(old, new, 1))), "films")
    assert not list(private_home.iterdir())


def test_likely_slips_get_a_warning(caplog):
    table = FILMS.assign(**{"film id": [*IDS[:-1], "Total"], "genre": ["Drama", "drama"] * 20})
    import_dataset(films(table), "films")
    assert "becomes the node 'Total'" in caplog.text
    assert "'Drama' and 'drama' are two classes" in caplog.text


def test_dangling_ids_are_refused_or_dropped():
    description = films(
        links={"sequel": {"column": "next", "type": "film"}}, table=FILMS.assign(next=["7", "07"] * 20)
    )
    del description["nodes"]["actor"]
    with pytest.raises(HGBError, match="row 2, column 'next': no film has the id '07'"):
        import_dataset(description, "films")
    description["nodes"]["film"]["links"]["sequel"]["dangling"] = "drop"
    assert import_dataset(description, "films").graph.edges["film", "sequel", "film"].shape == (2, 20)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"categorical": "GENRE"}, "is the target"),
        ({"links": {"of": {"column": "genre", "type": "actor"}}}, "is the target"),
        ({"text": "copy"}, "repeats the labels"),
        ({"links": {"of": {"column": "copy", "type": "actor"}}}, "to its own labels"),
    ],
)
def test_the_target_never_becomes_an_input(settings, message):
    with pytest.raises(HGBError, match=message):
        import_dataset(films(FILMS.assign(copy=FILMS.genre), **settings), "films")


def test_test_labels_leave_no_trace_outside_the_sealed_part():
    def imported(table, name):
        return import_dataset(films(table, split={"by": "time", "column": "year"}, numeric="*"), name)

    a, b = (
        imported(FILMS, "a"),
        imported(
            FILMS.assign(genre=FILMS.genre.replace("NA", "1").where(FILMS.year > 2016, FILMS.genre)), "b"
        ),
    )
    assert not np.array_equal(answers(a).targets, answers(b).targets)
    assert np.array_equal(a.labelled.targets, b.labelled.targets)
    assert np.array_equal(a.graph.features["film"], b.graph.features["film"])
    assert a.graph.features["film"].shape == (40, 1)
    films_asked = a.node_ids("film")[a.graph.timeline.subjects]
    years, problem = FILMS.set_index("film id").year[films_asked].to_numpy(), a.problem(3)
    train, valid, test = (years[nodes] for nodes in (problem.train.queries, problem.valid.queries, a.queries))
    assert train.max() < valid.min() <= valid.max() < test.min()
    with pytest.raises(HGBError, match=r"row 40.*only later examples have"):
        imported(FILMS.assign(genre=[*FILMS.genre[:-1], "new"]), "c")


@pytest.mark.parametrize("by", ["random", "stratified", "column", "time"])
def test_held_out_links_leave_the_graph_in_every_form(by):
    random = np.random.RandomState(0)
    rows = pd.DataFrame(random.randint(40, size=(300, 2)), columns=["a", "b"]).assign(
        time=pd.date_range("2020-01-01", periods=300).astype(str),
        column=random.choice(["train", "train", "val", "Test"], 300),
    )

    def edges(table, head, tail):
        return {
            "table": table,
            "head": {"column": head, "type": "user"},
            "tail": {"column": tail, "type": "user"},
        }

    late = pd.DataFrame({"a": [50, 50], "b": [51, 52], "at": ["2019-01-01", "2021-01-01"]})
    met, known = edges(late, "a", "b") | {"time": "at"}, edges(rows.copy(), "b", "a") | {"time": "time"}
    data = import_dataset(
        {
            "nodes": {"user": {}},
            "edges": {"knows": edges(rows, "a", "b"), "known": known, "met": met},
            "target": {"relation": "knows"},
            "split": {"by": by} | ({"column": by} if by in rows else {}),
        },
        "club",
    )
    problem, test = data.problem(0), answers(data)

    def pairs(ends):
        return {frozenset(pair) for pair in data.node_ids("user")[ends].tolist()}

    train, valid, tested = (
        pairs(part.queries[part.targets, 1:]) for part in (problem.train, problem.valid, test)
    )
    linked = {frozenset(map(str, pair)): time for *pair, time in rows[["a", "b", "time"]][::-1].to_numpy()}
    assert valid and tested and train | valid | tested == set(linked)
    assert not (valid | tested) & pairs(np.hstack(list(problem.graph.edges.values())).T)
    assert not tested & pairs(np.hstack(list(data.graph.edges.values())).T)
    assert not pairs(test.queries[~test.targets, 1:]) & set(linked)
    if by == "time":
        assert max(map(linked.get, train)) < min(map(linked.get, valid))
        assert max(map(linked.get, valid)) < min(map(linked.get, tested))
        assert data.graph.edges["user", "met", "user"].shape == (2, 1)


def test_a_graph_in_memory():
    nodes = np.arange(30)
    graph = Graph({"n": 30}, {("n", "next", "n"): np.stack([nodes, (nodes + 1) % 30])}, {"n": np.eye(30)})
    labels, parts = np.where(nodes < 27, nodes % 2, -1), ["train", "train", "test"] * 10
    target = {"node": "n", "labels": labels, "classes": ["even", "odd"]}
    data = import_dataset(
        graph, "ring", target=target, split={"by": "column", "column": parts}, ids={"n": nodes + 100}
    )
    assert sorted(data.queries) == list(range(2, 27, 3))
    assert Evaluator("ring").score(data.queries % 2)["micro_f1"] == 1
    assert (data.task.classes, data.node_ids("n")[3]) == (("even", "odd"), "103")
    matrix = np.stack([nodes % 2, nodes % 3 == 0], axis=1)
    several = import_dataset(graph, "several", target={"node": "n", "labels": matrix})
    assert np.array_equal(several.labelled.targets, matrix[several.labelled.queries])
    graph.edges["n", "next", "n"][1, 4] = 30
    with pytest.raises(HGBError, match="Edge 4 of n-next-n"):
        import_dataset(graph, "other", target=target)


def test_a_limit_refuses_before_any_cell_is_read(tmp_path, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "rows", 39)
    with pytest.raises(HGBError, match="has 40 rows, and the limit is 39"):
        import_dataset(films(saved(tmp_path, CSV.replace(",2.5,", ",2,5,"))), "films")


def test_a_misspelt_key_names_the_file_and_the_choice(tmp_path):
    (tmp_path / "g.yaml").write_text("nodes:\n  film:\n    numerics: a\ntarget: {relation: r}\n")
    with pytest.raises(HGBError, match=r"g.yaml: nodes.film: .*Did you mean numeric\?"):
        import_dataset(tmp_path / "g.yaml", "films")


def test_the_movies_example(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("HGB_HOME", str(tmp_path / "home"))
    if not (table := real_data.parent / "local/movies/movie_metadata.csv").exists():
        pytest.skip("needs local/movies beside the mirror")
    shutil.copy(table, tmp_path)
    import_dataset(shutil.copy(Path(__file__).parents[2] / "examples/movies/graph.yaml", tmp_path), "movies")
    data = load_dataset("movies")
    assert data.graph.num_nodes == {"movie": 4919, "director": 2398, "actor": 6255, "keyword": 8085}
    assert (len(data.labelled), len(data.queries), data.graph.features["movie"].shape[1]) == (3935, 984, 2144)
