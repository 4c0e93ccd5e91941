import shutil

import numpy as np
import pytest

from hgb.core.errors import FileFormatError, HGBError
from hgb.datasets import load, load_dataset, releases
from hgb.datasets.load import open_for_audit
from hgb.datasets.registry import DatasetSpec, registry
from hgb.evaluation import Evaluator
from tests.hgb_files import (
    NEGATIVES,
    RESAVES,
    TEST_LINKS,
    link_files,
    pair_file,
    small_files,
    tsv,
    with_line,
    write_folder,
    write_zip,
)

PAIRS = "club_ini_0_label.txt"
SPEC = DatasetSpec(
    name="Club",
    task="link_prediction",
    origin="unverified",
    description="",
    terms="",
    node_types={"user": 6, "item": 6, "tag": 2},
    relations={"user-buys-item": 12, "item-has-tag": 6, "user-knows-user": 6},
    test_links=6,
    files=dict.fromkeys(link_files()),
)


def without(files, name):
    return {key: text for key, text in files.items() if key != name}


@pytest.fixture
def opened(tmp_path):
    def opened(files):
        shutil.rmtree(tmp_path / "club", ignore_errors=True)
        return load_dataset(write_folder(tmp_path / "club", files))

    return opened


def test_shipped_pairs_are_used_and_queried_once_each(opened):
    dataset = opened(link_files())
    assert (dataset.task.relation_ids, len(dataset.labelled)) == ((0, 3), 18)
    assert dataset.provenance == {"data": "user", "test_negatives": "shipped"}
    expected = {(0, h, t - 6) if r == 0 else (1, h, t) for h, t, r in TEST_LINKS + NEGATIVES}
    assert sorted(map(tuple, dataset.queries.tolist())) == sorted(expected)


def test_the_queries_order_does_not_depend_on_the_answers(opened):
    positives, negatives = [(0, 9, 0), *TEST_LINKS[1:]], [(0, 8, 0), *NEGATIVES[1:]]
    swapped = {"link.dat.test": tsv(positives), PAIRS: pair_file(0, positives, negatives)}
    first, second = opened(link_files()), opened(link_files() | swapped)
    assert np.array_equal(first.queries, second.queries)
    assert first.fingerprint != second.fingerprint


def test_the_fingerprint_covers_the_negatives_but_not_their_order(opened):
    first, reordered, fewer = (
        opened(link_files() | {PAIRS: pair_file(0, negatives=negatives)}).fingerprint
        for negatives in (NEGATIVES, NEGATIVES[::-1], NEGATIVES[:2])
    )
    assert first == reordered != fewer


@pytest.mark.parametrize("shipped", [True, False])
@pytest.mark.parametrize("resave", RESAVES)
def test_the_way_files_are_saved_changes_nothing(opened, resave, shipped):
    files = link_files(shipped)
    names = [name for name in files if not (resave == "reversed rows" and name.endswith(".txt"))]
    resaved = files | {name: RESAVES[resave](files[name]) for name in names}
    assert opened(resaved).fingerprint == opened(files).fingerprint


def test_drawn_negatives_avoid_train_and_test_links(opened):
    dataset = opened(link_files(shipped=False))
    answers = dataset.cache.sealed_answers(dataset.fingerprint)
    positives, negatives = (
        set(map(tuple, answers.queries[answers.targets == linked].tolist())) for linked in (True, False)
    )
    assert dataset.provenance["test_negatives"] == "two_hop"
    assert len(answers) == 2 * len(positives) == 12
    assert not negatives & (positives | set(map(tuple, dataset.labelled.queries.tolist())))


def test_uniform_negatives_are_recorded(opened):
    nodes = tsv((node, "", node // 4) for node in range(12))
    train, test = [(0, 4, 0), (1, 4, 0), (8, 9, 1), (9, 10, 1)], [(0, 5, 0), (10, 11, 1)]
    files = {"node.dat": nodes, "link.dat": tsv(train)}
    assert opened(files | {"link.dat.test": tsv(test[:1])}).provenance["test_negatives"] == "uniform"
    assert opened(files | {"link.dat.test": tsv(test)}).provenance == {
        "data": "user",
        "test_negatives": "mixed",
        "test_negatives_by_relation": {"0": "uniform", "1": "two_hop"},
    }


def test_a_little_side_information_leaves_no_head_without_negatives(opened):
    users = range(20)
    dataset = opened(
        {
            "node.dat": tsv((node, "", node // 20) for node in range(40)),
            "link.dat": tsv([*((user, 20 + user, 0) for user in users), (0, 1, 1)]),
            "link.dat.test": tsv((user, 20 + (user + 5) % 20, 0) for user in users),
        }
    )
    expected = {"data": "user", "test_negatives": "partly_uniform", "uniform_test_negatives": 18}
    assert dataset.provenance == expected
    assert Evaluator(dataset).score(np.zeros(len(dataset.queries))) == {"roc_auc": 0.5, "mrr": 0.75}


def test_shipped_pairs_that_leave_heads_without_negatives_are_flagged(opened, caplog):
    dataset = opened(link_files() | {PAIRS: pair_file(0, negatives=NEGATIVES[:1])})
    Evaluator(dataset)
    heads = len({head for head, _, relation in TEST_LINKS if relation == 0}) - 1
    assert dataset.provenance["heads_without_negatives"] == heads
    assert "MRR of 1 from any model" in caplog.text


@pytest.mark.parametrize("name", ["club_ini_0_label (1).txt", "club_ini_0_label.TXT", "club_ini_0.txt"])
def test_misnamed_pairs_are_not_replaced_by_drawn_ones(opened, name):
    with pytest.raises(FileFormatError, match="looks like frozen test pairs"):
        opened(link_files(shipped=False) | {name: pair_file(0)})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (PAIRS, with_line(pair_file(0), 3, ""), "no third row"),
        (PAIRS, "", "exactly three rows"),
        (PAIRS, pair_file(0) + "1\n", "line 4: needs exactly three rows"),
        (PAIRS, with_line(pair_file(0), 3, "1 1"), "line 3: has 2 labels for 8 heads"),
        (PAIRS, with_line(pair_file(0), 3, "1 1 1 1 0 0 0 2"), "line 3: pair 8 has the label 2"),
        (PAIRS, pair_file(0, negatives=[(0, 12, 0)]), "line 2: pair 5 has the tail 12"),
        (PAIRS, pair_file(0, negatives=[(0, 8, 0)]), "0 -> 8, is labelled 0, but is a test link"),
        (PAIRS, pair_file(0, [*TEST_LINKS, (5, 9, 0)]), "5 -> 9, is labelled 1, but is not"),
        (PAIRS, pair_file(0, TEST_LINKS[1:]), "lacks the link 0 -> 8, on line 1"),
        (PAIRS, pair_file(0, negatives=[]), "no pair labelled 0"),
        ("club_ini_1_label.txt", pair_file(0), "relation 1 has no link in"),
        ("old_ini_0_label.txt", pair_file(0), "Keep one file"),
        ("link.dat.test", tsv([*TEST_LINKS, (0, 7, 0)]), "line 7: .*0 -> 7 is in both.*line 2 of link.dat"),
        ("link.dat.test", tsv([*TEST_LINKS, (0, 7, 2)]), "line 7: relation 2 has no edge"),
        ("link.dat.test", tsv([(8, 0, 0)]), "line 1: .*same direction"),
        *(
            ("link.dat.test", tsv([*TEST_LINKS, (0, 9, 0, label)]), "line 7: .*label of a negative")
            for label in ("0", "0.0", "-1", "False")
        ),
        ("label.dat.test", "0\t\t0\t0\n", "task is unclear"),
    ],
)
def test_files_that_disagree_are_refused(opened, name, text, cause):
    with pytest.raises(FileFormatError, match=cause):
        opened(link_files() | {name: text})


def test_pairs_must_be_shipped_for_every_relation_or_none(opened):
    with pytest.raises(FileFormatError, match="not for relation 0"):
        opened(without(link_files(), PAIRS))


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Holds the archive of a set that is registered without hashes."""
    monkeypatch.setenv("HGB_MIRROR", str(tmp_path))
    for module in (load, releases):
        monkeypatch.setattr(module, "registry", lambda: {SPEC.name: SPEC})
    return lambda files: write_zip(tmp_path / "Club.zip", files, prefix="Club_ini/")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (link_files(shipped=False), "club_ini_3_label.txt not found"),
        (link_files() | {PAIRS: with_line(pair_file(0), 3, "")}, "no third row"),
        (link_files() | {"link.dat": with_line(link_files()["link.dat"], 1, "")}, r"\[11, 6, 6\] edges"),
        (
            link_files() | {"link.dat.test": tsv(TEST_LINKS[1:]), PAIRS: pair_file(0, TEST_LINKS[1:])},
            "5 test links",
        ),
    ],
)
def test_a_set_without_hashes_is_checked_by_its_counts(mirror, files, cause):
    mirror(files)
    with pytest.raises(HGBError, match=cause):
        load_dataset("club")
    mirror(link_files())
    dataset = load_dataset("club")
    assert dataset.provenance == {"data": "unverified", "test_negatives": "shipped"}
    assert [str(relation) for relation in dataset.task.relations] == ["user-buys-item", "user-knows-user"]


def test_a_set_without_hashes_follows_its_files(mirror, private_home):
    def fingerprint(files):
        (private_home / "manual").mkdir(exist_ok=True)
        write_zip(private_home / "manual/Club.zip", files)
        return load_dataset("club").fingerprint

    other = {PAIRS: pair_file(0, negatives=[(0, 10, 0), *NEGATIVES[1:]])}
    assert fingerprint(link_files()) != fingerprint(link_files() | other)


def test_a_path_is_never_taken_for_a_set_without_hashes(mirror, tmp_path):
    with pytest.raises(HGBError, match="no hash of the registered Club"):
        load_dataset(mirror(link_files()))
    assert load_dataset(write_folder(tmp_path / "copy", link_files())).origin == "user"


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("LastFM", link_files()),
        ("old", small_files() | {"label.dat.test_full": ""}),
        ("overlap", link_files(shipped=False) | {"link.dat.test": tsv([*TEST_LINKS, (0, 7, 0)])}),
    ],
)
def test_what_only_an_audit_may_open_is_never_scored(tmp_path, name, files):
    folder = write_folder(tmp_path / name, files)
    dataset = open_for_audit(folder)
    assert (dataset.name, dataset.origin, dataset.official_name) == (name, "user", None)
    with pytest.raises(HGBError, match="audited, but not scored"):
        Evaluator(dataset)
    with pytest.raises(HGBError):
        load_dataset(folder)


def test_on_demo_links_the_communities_beat_popularity():
    dataset = load_dataset("demo-links")
    adjacency = dataset.graph.undirected().toarray().astype(float)
    heads, tails = dataset.task.global_pairs(dataset.graph, dataset.queries)
    tastes = np.linalg.eigh(adjacency)[1][:, -6:]
    by_taste, by_degree = (
        Evaluator(dataset).score(scores)["roc_auc"]
        for scores in ((tastes[heads] * tastes[tails]).sum(1), adjacency.sum(1)[tails])
    )
    assert by_degree < 0.55 < 0.65 < by_taste


def test_lastfm_has_its_published_shape_and_constants_score_at_chance(real_data):
    dataset = load_dataset("lastfm")
    assert dataset.provenance == {"data": "official", "test_negatives": "shipped"}
    assert dataset.graph.num_nodes == {"user": 1892, "artist": 17632, "tag": 1088}
    assert (len(dataset.labelled), len(dataset.queries)) == (74_267, 37_134 - 613)
    scores = Evaluator(dataset).score(np.zeros(len(dataset.queries)))
    assert scores == {"roc_auc": 0.5, "mrr": pytest.approx(0.70, abs=0.01)}


def test_lastfm_without_its_frozen_pairs_is_refused(real_data, tmp_path):
    files = {path.name: path.read_bytes() for path in (real_data / "LastFM").glob("*.dat*")}
    with pytest.raises(HGBError, match="LastFM without its frozen test pairs"):
        load_dataset(write_folder(tmp_path / "music", files))


@pytest.mark.parametrize(("name", "negatives"), [("amazon", "two_hop"), ("PubMed", "partly_uniform")])
def test_rebuilt_sets_have_the_official_counts_but_not_the_name(real_data, name, negatives):
    dataset = load_dataset(real_data.parent / "local" / f"{name}-rebuilt")
    assert (dataset.name, dataset.official_name) == (f"{name}-rebuilt", None)
    assert (dataset.origin, dataset.provenance["test_negatives"]) == ("user", negatives)
    assert {str(r): edges.shape[1] for r, edges in dataset.graph.edges.items()} == registry()[name].relations
