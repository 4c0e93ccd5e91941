"""The readers of R-GCN's, GATNE's, HeCo's and RecBole's files: on tiny files, and on the real ones."""

import gzip
import io
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hgb
from hgb.core.errors import HGBError
from hgb.datasets.formats import open_files, read_registered
from hgb.datasets.registry import registry
from tests.hgb_files import write_folder, write_zip

IS_A = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
DOUBLE = "^^<http://www.w3.org/2001/XMLSchema#double>"
TRIPLES = [
    *(f"<x:{name}> {IS_A} <x:o#Person> ." for name in ("cy", "al", "bo", "di")),
    f'<x:al> <x:age> "1.0"{DOUBLE} .',
    f'<x:bo> <x:age> "1.00"{DOUBLE} .',
    '<x:cy> <x:age> "1.0" .',
    '<x:cy> <x:age> "1.0"@en .',
    '<x:di> <x:age> "x:al" .',
    "_:z <x:knows> <x:al> .",
    "_:a <x:knows> <x:di> .",
    "_:a <x:knows> <x:di> .",
    "<x:bo> <x:knows> _:z .",
]
GATNE = {
    "train.txt": "1 10 20\n1 20 10\n1 20 30\n1 30 40\n1 50 40\n2 10 50\n2 40 20\n",
    "valid.txt": "1 40 30 1\n1 50 10 1\n1 10 40 0\n1 10 40 0\n2 30 50 1\n",
    "test.txt": "1 30 20 1\n1 20 50 1\n1 30 50 0\n1 20 40 0\n2 10 30 1\n2 10 40 0\n",
}


def content_of(name, folder, files, **changes):
    spec = replace(registry()[name], **changes)
    return read_registered(spec, open_files(spec, write_folder(folder, files)))


def pairs(edges):
    return list(zip(*edges.tolist(), strict=True))


def backwards(text, header=0):
    lines = text.splitlines(keepends=True)
    return "".join(lines[:header] + lines[header:][::-1])


def rdf_files(triples=TRIPLES, train="x:cy\t1\tred\nx:al\t2\tblue\n", test="x:di\t3\tred\n"):
    return {
        "aifb_stripped.nt.gz": gzip.compress("\n".join(triples).encode()),
        "trainingSet.tsv": f"person\tid\tlabel\n{train}",
        "testSet.tsv": f"person\tid\tlabel\n{test}",
    }


def test_rdf_terms_are_numbered_by_their_text_and_literals_stay_distinct(tmp_path):
    content = content_of("AIFB", tmp_path / "a", rdf_files())
    assert content.graph.num_nodes == {"person": 4, "resource": 3, "literal": 5}
    assert {tuple(relation): pairs(edges) for relation, edges in content.graph.edges.items()} == {
        ("person", IS_A[1:-1], "resource"): [(0, 2), (1, 2), (2, 2), (3, 2)],
        ("person", "x:age", "literal"): [(0, 1), (1, 3), (2, 0), (2, 2), (3, 4)],
        ("person", "x:knows", "resource"): [(1, 1)],
        ("resource", "x:knows", "person"): [(0, 3), (1, 0)],
    }
    examples = [(part.queries.tolist(), part.targets.tolist()) for part in (content.labelled, content.test)]
    assert examples == [([0, 2], [0, 1]), ([3], [1])]
    again = content_of("AIFB", tmp_path / "b", rdf_files(TRIPLES[::-1], "x:al\t2\tblue\r\nx:cy\t1\tred"))
    assert again.fingerprint() == content.fingerprint()


def test_rdf_labels_leave_no_trace_in_the_graph(tmp_path):
    first = content_of("AIFB", tmp_path / "a", rdf_files())
    other = content_of(
        "AIFB", tmp_path / "b", rdf_files(train="x:di\t1\tp\nx:bo\t2\tq\n", test="x:al\t3\tq\n")
    )
    assert replace(first, graph=other.graph).fingerprint() == first.fingerprint() != other.fingerprint()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (rdf_files([*TRIPLES, "<x:al> knows ."]), r"nt\.gz: cannot be read .*line 14"),
        (rdf_files() | {"aifb_stripped.nt.gz": "plain"}, r"nt\.gz: cannot be read"),
        (rdf_files(train="x:o#Person\t1\tred\n"), r"trainingSet\.tsv: cannot be read .*Person"),
        (rdf_files(test="x:di\t3\tgreen\n"), r"testSet\.tsv: cannot be read .*green"),
    ],
    ids=["syntax", "not gzipped", "another type", "new class"],
)
def test_faulty_rdf_files_are_named(tmp_path, files, cause):
    with pytest.raises(HGBError, match=cause):
        content_of("AIFB", tmp_path, files)


@pytest.fixture
def twitter(monkeypatch):
    spec = registry()["GATNE-Twitter"]
    counts = {"node_types": {"user": 5}, "relations": {"user-a-user": 7, "user-b-user": 2}}
    tiny = replace(spec, files=dict.fromkeys(spec.files), fingerprint=None, **counts)
    monkeypatch.setitem(registry(), spec.name, tiny)
    write_folder(Path(os.environ["HGB_MIRROR"], spec.name), GATNE)
    return hgb.load_dataset(spec.name)


@pytest.mark.parametrize("seed", [0, 1])
def test_gatne_validates_on_its_own_pairs_which_leave_the_graph_with_their_reverses(twitter, seed):
    problem = twitter.problem(seed, keep_reverses=True)
    assert problem.valid.queries.tolist() == [[0, 0, 3], [0, 0, 3], [0, 3, 2], [0, 4, 0]]
    assert problem.valid.targets.tolist() == [False, False, True, True]
    kept = [(0, 1), (1, 0), (1, 2), (4, 3)]
    assert list(map(pairs, problem.graph.edges.values())) == [kept, [(3, 1)]]
    assert problem.train.targets.all() and pairs(problem.train.queries[:, 1:].T) == kept
    # (1, 2) is the reverse of a test link, and (3, 1) that of a test negative.
    assert list(map(pairs, twitter.problem(seed).graph.edges.values())) == [[(0, 1), (1, 0), (4, 3)], []]


def test_gatne_scores_the_frozen_pairs_of_the_scored_relation_alone(twitter):
    known = {(0, 2, 1): 4, (0, 2, 4): 3, (0, 1, 4): 2, (0, 1, 3): 1}
    assert set(map(tuple, twitter.queries.tolist())) == known.keys()
    scores = hgb.Evaluator(twitter).score([known[tuple(query)] for query in twitter.queries.tolist()])
    assert scores["roc_auc"] == 3 / 4


def test_gatne_ignores_row_order_and_its_fingerprint_covers_the_validation_negatives(tmp_path):
    def fingerprint(files):
        return content_of("GATNE-Twitter", tmp_path, files).fingerprint()

    assert fingerprint({name: backwards(text) for name, text in GATNE.items()}) == fingerprint(GATNE)
    assert fingerprint(GATNE | {"valid.txt": GATNE["valid.txt"].replace("10 40", "10 30")}) != fingerprint(
        GATNE
    )
    with pytest.raises(HGBError, match=r"test\.txt.*a node that train\.txt lacks"):
        fingerprint(GATNE | {"test.txt": "1 10 15 1\n"})


def npy(*values):
    np.save(stream := io.BytesIO(), np.array(values))
    return stream.getvalue()


def heco_content(name, tmp_path, **files):
    """Five movies, as a zip, since a mirror may hold the set's own zip within another."""
    labels = {"label.dat": "3\t\t0\t0\n1\t\t0\t1\n", "label.dat.test": "2\t\t0\t2\n"}
    held = {
        "Freebase.zip": write_zip(tmp_path / "inner.zip", labels, "Freebase/").read_bytes(),
        **{f"heco/{file}.txt": text for file, text in {"ma": "4 0\n0 1", "md": "1 0", "mw": "2 0"}.items()},
        **{
            f"heco/{file}.npy": npy(*values)
            for file, values in (
                {"labels": (0, 1, 2, 0, 1), "train_40": (4, 0), "val_40": (2,), "test_40": (1,)} | files
            ).items()
        },
    }
    spec = replace(registry()[name], node_types={"movie": 5, "actor": 2, "director": 1, "writer": 1})
    return read_registered(spec, open_files(spec, write_zip(tmp_path / "outer.zip", held)))


def test_heco_gives_one_graph_with_either_kind_of_split(tmp_path):
    whole, few = (heco_content(name, tmp_path) for name in ("Freebase-movies", "Freebase-movies-40"))
    for content in (whole, few):
        edges = list(map(pairs, content.graph.edges.values()))
        assert edges == [[(0, 1), (4, 0)], [(0, 4), (1, 0)], [(1, 0)], [(0, 1)], [(2, 0)], [(0, 2)]]
    assert (whole.labelled.queries.tolist(), whole.labelled.targets.tolist()) == ([1, 3], [1, 0])
    assert (whole.test.queries.tolist(), whole.validates) == ([2], None)
    assert (few.labelled.queries.tolist(), few.labelled.targets.tolist()) == ([0, 2, 4], [0, 2, 1])
    assert (few.test.queries.tolist(), few.validates.tolist()) == ([1], [False, True, False])
    with pytest.raises(HGBError, match=r"val_40\.npy.*not within 0 to 4"):
        heco_content("Freebase-movies-40", tmp_path, val_40=(5,))


def test_recbole_puts_items_first_and_splits_alike_in_any_row_order(tmp_path):
    ratings = "".join(f"{user}\t{item}\t1\t0\n" for user in (9, 10) for item in range(3, 13))
    files = {
        "ml-100k.inter": f"user\titem\trating\ttime\n{ratings}",
        "ml-100k.kg": "head\trelation\ttail\nm.z\tstars\tm.b\nm.y\tstars\tm.a\nm.y\tfollows\tm.z\n",
        "ml-100k.link": "item\tentity\n12\tm.y\n4\tm.z\n",
    }
    content = content_of("ml-100k", tmp_path, files)
    assert content.graph.num_nodes == {"user": 2, "entity": 12}
    train, *knowledge = map(pairs, content.graph.edges.values())
    assert knowledge == [[(9, 1)], [(1, 11), (9, 10)]]
    assert content.test.queries.tolist() == [0, 0, 1, 1]
    test = pairs(np.stack([content.test.queries, content.test.targets]))
    assert sorted(train + test) == [(user, item) for user in range(2) for item in range(10)]
    again = content_of("ml-100k", tmp_path, {name: backwards(text, 1) for name, text in files.items()})
    assert again.fingerprint() == content.fingerprint()


@pytest.mark.parametrize("name", ["AMiner", "ml-100k"])
def test_a_folder_with_an_unreserved_name_is_the_users_own_data(tmp_path, caplog, name):
    dataset = hgb.load_dataset(write_folder(tmp_path / name))
    assert (dataset.name, dataset.origin, dataset.official_name) == (name, "user", None)
    assert f"is not the registered {name}" in caplog.text


def answers(dataset):
    return dataset.entry_with_answers().sealed_answers(dataset.fingerprint)


@pytest.mark.parametrize(
    ("name", "counts", "by_class"),
    [
        ("AIFB", (8285, 5450, 29043, 45, 140), [15, 12, 6, 3]),
        ("MUTAG-RDF", (23644, 1104, 74227, 23, 272), [45, 23]),
    ],
)
def test_the_rdf_sets_have_their_published_counts(real_data, name, counts, by_class):
    dataset = hgb.load_dataset(name)
    graph, triples = dataset.graph, sum(edges.shape[1] for edges in dataset.graph.edges.values())
    predicates = len({relation.name for relation in graph.edges})
    assert (
        graph.total_nodes,
        graph.num_nodes["literal"],
        triples,
        predicates,
        len(dataset.labelled),
    ) == counts
    assert sorted(np.bincount(answers(dataset).targets), reverse=True) == by_class


def test_aifb_joins_as_many_test_nodes_to_their_group_as_its_card_says(real_data):
    dataset = hgb.load_dataset("AIFB")
    known, tested = (
        dict(pairs(np.stack([p.queries, p.targets]))) for p in (dataset.labelled, answers(dataset))
    )
    heads, members = (pairs(dataset.graph.edges["resource", name, "person"]) for name in ("head", "member"))
    groups = {group for group, _ in heads}
    joined = [(group, person) for group, person in heads + members if group in groups]
    class_of = {group: known[person] for group, person in joined if person in known}
    shown = {(person, class_of[group] == tested[person]) for group, person in joined if person in tested}
    assert [right for _, right in shown] == [True] * 15


@pytest.mark.parametrize(
    ("name", "nodes", "train", "valid", "test", "reverses", "lost"),
    [
        ("GATNE-Amazon", 10099, 126535, 7378, 14746, 2991, 1574),
        ("GATNE-Twitter", 9990, 282115, 16425, 32849, 5946, 3163),
    ],
)
def test_gatnes_sets_have_their_counts_and_no_held_out_link_in_the_graph(
    real_data, name, nodes, train, valid, test, reverses, lost
):
    dataset = hgb.load_dataset(name)
    problem, truth = dataset.problem(0, keep_reverses=True), answers(dataset)
    stored, visible = (sum(e.shape[1] for e in g.edges.values()) for g in (dataset.graph, problem.graph))
    assert (dataset.graph.total_nodes, stored, visible) == (nodes, train + valid, train - lost)
    assert [np.bincount(part.targets).tolist() for part in (problem.valid, truth)] == [
        [valid] * 2,
        [test] * 2,
    ]
    assert not problem.graph.undirected()[tuple(problem.valid.queries[problem.valid.targets, 1:].T)].any()
    shipped = dataset.labelled.take(~dataset.validates)
    edges, links = (set(map(tuple, p.queries[p.targets].tolist())) for p in (shipped, truth))
    assert not edges & links
    assert sum((relation, tail, head) in edges for relation, head, tail in links) == reverses
    seen = dataset.problem(0)
    assert not seen.graph.undirected()[tuple(truth.queries[:, 1:].T)].any()
    assert np.array_equal(seen.train.queries, dataset.task.links(seen.graph).queries)


@pytest.mark.parametrize(
    ("name", "path", "nodes", "edges", "by_class", "train"),
    [
        ("AMiner", "AMiner", [6564, 13329, 35890], [18007, 58831], [1333, 1114, 526, 3591], 1969),
        (
            "Freebase-movies",
            "Freebase-movies/Freebase.zip",
            [3492, 33401, 2502, 4459],
            [65341, 3762, 6414],
            [1327, 618, 1547],
            1047,
        ),
    ],
)
def test_hecos_sets_have_their_counts_and_equal_their_copies_in_hgb_format(
    real_data, tmp_path, name, path, nodes, edges, by_class, train
):
    dataset = hgb.load_dataset(name)
    labels = dataset.labelled + answers(dataset)
    assert (list(dataset.graph.num_nodes.values()), len(dataset.labelled)) == (nodes, train)
    assert [each.shape[1] for each in dataset.graph.edges.values()][::2] == edges
    assert np.bincount(labels.targets).tolist() == by_class
    copy = real_data / path
    assert (
        hgb.load_dataset(copy if copy.is_dir() else shutil.copy(copy, tmp_path / "x.zip")).official_name
        == name
    )

    class_of = labels.targets[np.argsort(labels.queries)]
    for size in (20, 40, 60):
        few = hgb.load_dataset(f"{name}-{size}")
        problem = few.problem(seed=3)
        assert np.bincount(problem.train.targets).tolist() == [size] * len(by_class)
        for part, found in {"train": problem.train, "val": problem.valid, "test": answers(few)}.items():
            own = np.sort(np.load(real_data / name / "heco" / f"{part}_{size}.npy"))
            assert np.array_equal(found.queries, own) and np.array_equal(found.targets, class_of[own])


def test_ml_100k_has_its_counts(real_data):
    dataset = hgb.load_dataset("ml-100k")
    unlinked = 1682 - 1598
    totals = {"users": 943, "items": 1682, "entities": 34628 + unlinked, "relations": 24, "triples": 91631}
    assert dataset.task.totals(dataset.graph) == totals == registry()["ml-100k"].totals
    assert (len(dataset.labelled), len(answers(dataset))) == (80000, 20000)
