"""Newer data for a trained model: its nodes stay where they were, and its scalers encode the new rows."""

import json
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from hgb import HGBError, import_dataset, load_dataset
from hgb.core.checksums import with_checksum
from hgb.core.graph import Graph
from hgb.datasets.load import load_revision
from hgb.datasets.newer import grown_by_dataset, grown_by_tables
from hgb.datasets.public_file import public_file, read_public_file
from hgb.datasets.revision import ImportedSet

USERS = pd.DataFrame(
    {
        "id": [f"u{i}" for i in range(10, 30)],
        "age": [20, 40] * 10,
        "plan": ["free", "pro"] * 10,
        "bio": ["likes tea", "likes maps"] * 10,
        "city": [f"c{i % 4}" for i in range(20)],
        "churn": ["no", "no", "yes", "yes", "no"] * 4,
    }
)
NEW = pd.DataFrame({"id": ["u1", "u2"], "age": [70, None], "plan": ["team", "pro"], "city": ["a", "c1"]})
NEWER = pd.concat([NEW.assign(bio=["tea and kites", "kites"]), USERS[1:]])
FEATURES = {"numeric": "age", "categorical": "plan", "text": "bio"}


def shop(users=USERS, features=FEATURES, link="lives"):
    user = {"table": users, "id": "id", "links": {link: {"column": "city", "type": "city"}}}
    return {"nodes": {"user": user | features, "city": {}}, "target": {"node": "user", "column": "churn"}}


def by_import(trained, description):
    later = import_dataset(description, "later", overwrite=True)
    return grown_by_dataset(trained, later, later.graph)


@pytest.fixture(params=[grown_by_tables, by_import])
def grow(request):
    return request.param


def without_scalers(data):
    """As the last release stored it."""
    manifest = data.cache.manifest
    files = {part: each for part, each in manifest["files"].items() if not part.startswith("columns/")}
    return replace(data, cache=ImportedSet(data.name, data.cache.folder, manifest | {"files": files}))


def arrays(features, ids=None, name="arrays"):
    count = features.shape[0]
    edges = {("user", "lives", "city"): np.stack([np.arange(count), np.arange(count) % 2])}
    graph = Graph({"user": count, "city": 2}, edges, {"user": features})
    target = {"node": "user", "labels": np.arange(count) // 2 % 2}
    return import_dataset(graph, name, overwrite=True, target=target, ids=ids and {"user": ids})


def test_trained_nodes_stay_and_new_rows_get_the_stored_scalers(grow):
    trained = import_dataset(shop(), "shop")
    grown = grow(trained, shop(NEWER))
    users, cities, features = grown.ids["user"], grown.ids["city"], grown.graph.features["user"]
    assert users.tolist() == [*USERS.id, "u1", "u2"]
    assert cities.tolist() == ["c0", "c1", "c2", "c3", "a"]
    assert users[grown.absent["user"]].tolist() == ["u10"]
    assert np.array_equal(features[:20], trained.graph.features["user"])
    # The columns are age, free, pro, likes, maps and tea.
    assert features[20:].tolist() == [[4, 0, 0, 0, 0, 1], [0, 0, 1, 0, 0, 0]]
    heads, tails = grown.graph.edges["user", "lives", "city"]
    assert dict(zip(users[heads], cities[tails], strict=True)) == dict(NEWER.set_index("id").city)


def test_a_changed_row_gets_its_newer_features_and_the_layout_stays(grow):
    features = {"numeric": "age", "categorical": "code"}
    trained = import_dataset(shop(USERS.assign(code=range(20)), features), "shop")
    newer = USERS[1:].assign(code=3.0, age=50).astype({"code": str})  # 3 as pandas writes it beside a blank
    rows = grow(
        trained, shop(newer.rename(columns={"age": "Age"}), features | {"numeric": "Age"})
    ).graph.features["user"]
    old = trained.graph.features["user"].toarray()
    assert isinstance(rows, sparse.csr_array)
    assert rows.dtype == np.float32
    assert rows.toarray().tolist() == [old[0].tolist()] + [[2, *old[3, 1:]]] * 19


def test_newer_tables_need_no_labels_and_may_have_blank_columns_and_no_links():
    trained = import_dataset(shop(), "shop")
    description = shop(USERS.drop(columns="churn").assign(age=None, plan=None, bio=None, city=None), {})
    del description["target"]
    graph = grown_by_tables(trained, description).graph
    assert graph.features["user"].tolist() == [[0] * 6] * 20
    assert graph.edges["user", "lives", "city"].shape == (2, 0)


def test_what_is_lacking_is_named_and_what_is_extra_is_ignored(grow, caplog):
    caplog.set_level(logging.INFO, "hgb")
    trained = import_dataset(shop(), "shop")
    with pytest.raises(HGBError, match=r"relations that .* lacks: user-lives-city"):
        grow(trained, shop(link="visits"))
    with pytest.raises(HGBError, match=r"no column 'age'|lacks: age \(numeric\)"):
        grow(trained, shop(USERS.drop(columns="age"), FEATURES | {"numeric": []}))
    more = shop(USERS.assign(height=range(20)), FEATURES | {"numeric": ["height", "age"]})
    more["nodes"] = {"level": {}, **dict(reversed(more["nodes"].items()))}
    more["nodes"]["user"]["links"]["has"] = {"column": "height", "type": "level"}
    graph = grow(trained, more).graph
    assert list(graph.num_nodes.items()) == [("user", 20), ("city", 4)]
    assert list(graph.edges) == list(trained.graph.edges)
    assert np.array_equal(graph.features["user"], trained.graph.features["user"])
    assert all(f"trained without: {each}" in caplog.text for each in ("level", "user-has-level", "height"))


def test_a_column_that_moved_in_a_table_without_a_header_is_not_misread(tmp_path):
    def headerless(age, **more):
        USERS[["id", "city", "churn"]].assign(**more, age=USERS.age).to_csv(path, header=False, index=False)
        user = {"table": path, "id": 1, "numeric": age, "links": {"lives": {"column": 2, "type": "city"}}}
        nodes = {"user": user, "city": {}}
        return {"format": {"header": False}, "nodes": nodes, "target": {"node": "user", "column": 3}}

    path = tmp_path / "users.csv"
    trained = import_dataset(headerless(4), "shop")
    with pytest.raises(HGBError, match=r"lacks: 4 \(numeric\)"):
        grown_by_tables(trained, headerless(5, height=180))


def test_only_the_new_rows_get_a_warning(caplog):
    grown_by_tables(import_dataset(shop(), "shop"), shop(NEWER[:2]))
    assert "lacks 20 of the 20 nodes of the type user. Give the whole tables" in caplog.text


def test_an_edge_table_may_lose_a_relation_or_all_its_rows(tmp_path, caplog):
    description, ends = shop(), {end: {"column": end, "type": "user"} for end in ("head", "tail")}
    description["edges"] = {"ties": {"table": tmp_path / "ties.csv", "relation": "how", **ends}}
    rows = ["head,how,tail", "u10,knows,u11", "u12,pays,u13"]
    (tmp_path / "ties.csv").write_text("\n".join(rows))
    trained = import_dataset(description, "shop")
    for kept, counts in ((2, [20, 0, 1]), (1, [20, 0, 0])):
        (tmp_path / "ties.csv").write_text("\n".join(rows[:kept]))
        assert [
            each.shape[1] for each in grown_by_tables(trained, description).graph.edges.values()
        ] == counts
    assert "has 0 edges of user-pays-user in place of 1" in caplog.text


def test_an_id_is_known_when_another_export_makes_it_a_float(grow):
    trained = import_dataset(shop(USERS.assign(city=[1, 2] * 10)), "shop")
    grown = grow(trained, shop(USERS.assign(city=["2.0", "3.0"] * 10)))
    assert grown.ids["city"].tolist() == ["1", "2", "3.0"]
    assert grown.graph.edges["user", "lives", "city"][1].tolist() == [1, 2] * 10


def test_a_value_that_would_overflow_is_refused():
    with pytest.raises(HGBError, match=r"row 1, column 'age': .* is too far from"):
        grown_by_tables(import_dataset(shop(), "shop"), shop(USERS.assign(age=1e30)))


def test_a_set_without_scalers_is_never_guessed_at(grow):
    trained = import_dataset(shop(), "shop")
    old, added = without_scalers(trained), shop(pd.concat([USERS, NEWER[:2]]))
    assert np.array_equal(
        grow(old, added).graph.features["user"], grow(trained, added).graph.features["user"]
    )
    for users in (NEWER, USERS.assign(age=range(20))):
        with pytest.raises(HGBError, match=r"kept no scalers.*--name shop --overwrite"):
            grow(old, shop(users))
    with pytest.raises(HGBError, match="does not hold the columns"):
        grown_by_dataset(trained, later := without_scalers(import_dataset(added, "added")), later.graph)


def test_importing_the_old_tables_again_gives_a_set_its_scalers():
    old = without_scalers(import_dataset(shop(), "shop"))
    manifest = json.dumps(with_checksum(old.cache.manifest | {"revision": "0" * 16}))
    folder = old.cache.folder.rename(old.cache.folder.with_name("0" * 16))
    for each in (folder, folder.parent):
        (each / "dataset.json").write_text(manifest)
    assert load_dataset("shop").cache.encodings() is None
    import_dataset(shop(), "shop", overwrite=True)
    later = import_dataset(shop(NEWER), "shop", overwrite=True)
    grown = grown_by_dataset(load_revision("shop", old.fingerprint), later, later.graph)
    assert grown.graph.features["user"][20, 0] == 4


def test_arrays_are_taken_as_they_are():
    values, ids = np.arange(44.0).reshape(22, 2), [f"u{i}" for i in range(22)]
    trained, later = (
        arrays(values[:20], ids[:20]),
        arrays(sparse.csr_array(-values[::-1]), ids[::-1], "later"),
    )
    grown = grown_by_dataset(trained, later, later.graph)
    assert grown.ids["user"].tolist() == [*ids[:20], "u21", "u20"]
    assert np.array_equal(grown.graph.features["user"], -values[[*range(20), 21, 20]])
    with pytest.raises(HGBError, match="has 1 features for each user, but the model was trained on 2"):
        grown_by_dataset(trained, later := arrays(values[:, :1], ids, "later"), later.graph)
    with pytest.raises(HGBError, match="given as arrays"):
        grown_by_tables(trained, shop(USERS.assign(size=1), {"numeric": ["age", "size"]}))


def test_nodes_without_ids_are_known_by_their_positions():
    trained, later = arrays(np.ones((20, 2))), arrays(np.ones((22, 2)), name="later")
    cache = replace(trained.cache, manifest=trained.cache.manifest | {"own_ids": []})
    trained = replace(trained, cache=cache)  # as from files in HGB format, whose cities are 20 and 21
    with pytest.raises(HGBError, match="no ids that tell which are gone"):
        grown_by_dataset(trained, fewer := arrays(np.ones((18, 2)), name="fewer"), fewer.graph)
    grown = grown_by_dataset(trained, later, later.graph)
    assert grown.graph.num_nodes == {"user": 22, "city": 2}
    assert np.array_equal(*(each.graph.edges["user", "lives", "city"] for each in (grown, later)))


@pytest.mark.parametrize("part", ["encodings.json", "values0.parquet"])
def test_scalers_and_columns_have_checksums(part):
    trained = import_dataset(shop(), "shop")
    (file := trained.cache.folder / "columns" / part).write_bytes(file.read_bytes().replace(b"pro", b"pra"))
    with pytest.raises(HGBError, match=f"{part}: is damaged"):
        grown_by_dataset(trained, trained, trained.graph)


def test_stored_encodings_of_every_kind_stay_readable(private_home):
    shutil.copytree(Path(__file__).with_name("stored") / "format2-columns", private_home / "imported/notes")
    data = load_dataset("notes")
    assert np.allclose(
        grown_by_dataset(data, data, data.graph).graph.features["note"], data.graph.features["note"]
    )


def test_the_hosted_download_has_neither(tmp_path):
    (tmp_path / "shop.npz").write_bytes(public_file(import_dataset(shop(), "shop")))
    with np.load(tmp_path / "shop.npz") as stored:
        assert not any(b"maps" in stored[key].tobytes().replace(b"\0", b"") for key in stored)
    hosted = read_public_file(tmp_path / "shop.npz")
    with pytest.raises(HGBError, match="is a server's download"):
        grown_by_dataset(hosted, hosted, hosted.graph)
