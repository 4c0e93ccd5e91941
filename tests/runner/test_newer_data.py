"""A saved model's answers on newer tables and later imports, and on every known link."""

import numpy as np
import pandas as pd
import pytest

import hgb
from hgb.runner.reopen import reopened
from tests.runner.test_predict import column, predicted, refused

QUICK = {"epochs": 3, "hidden": 8}


def people(count=40, **changes):
    rows = pd.DataFrame(
        {"id": [f"p{at}" for at in range(count)], "age": np.arange(count) % 40, "town": "old"}
    )
    rows["town"] = [f"t{at % 4}" if at < 40 else "new" for at in range(count)]
    rows["plan"] = [("" if at >= 40 else "basic" if at < 20 else "plus") for at in range(count)]
    return rows.assign(**changes)


def members(rows, link="lives"):
    person = {
        "table": rows,
        "id": "id",
        "numeric": ["age"],
        "links": {link: {"column": "town", "type": "town"}},
    }
    return {"nodes": {"person": person, "town": {}}, "target": {"node": "person", "column": "plan"}}


def shop(orders, **target):
    ends = {"head": {"column": "user", "type": "user"}, "tail": {"column": "item", "type": "item"}}
    return {
        "nodes": {"user": {}, "item": {}},
        "edges": {"buys": {"table": orders, **ends}},
        "target": {"relation": "buys", **target},
        "split": {"by": "time", "column": "day"},
    }


def orders(users=60):
    """Each user buys five of the twelve teas, or of the coffees, on a day of their own."""
    random = np.random.RandomState(0)
    rows = [
        (str(user), f"{('tea', 'coffee')[user % 2]}{item}", user)
        for user in range(users)
        for item in random.choice(12, 5, replace=False)
    ]
    return pd.DataFrame(rows, columns=["user", "item", "day"])


def suits(users, items):
    return np.asarray(items.str.startswith("coffee") == (users.astype(int) % 2 == 1))


@pytest.mark.parametrize("model", ["sage", "linear"])
def test_a_later_import_and_its_tables_give_the_old_answers_and_the_new_nodes(tmp_path, caplog, model):
    caplog.set_level("INFO", "hgb")
    trained = hgb.import_dataset(members(people()), "members")
    hgb.run(model, "members", settings=QUICK if model == "sage" else {}, out=tmp_path, floors=False)
    before, later = hgb.predict(tmp_path), members(people(42).iloc[::-1])
    by_tables = hgb.predict(tmp_path, dataset=later)
    assert list(by_tables["id"]) == [*before["id"], "p40", "p41"]
    pd.testing.assert_frame_equal(by_tables.iloc[:-2], before, atol=1e-5)

    latest = hgb.import_dataset(later, "members", overwrite=True)
    pd.testing.assert_frame_equal(hgb.predict(tmp_path), by_tables)
    pd.testing.assert_frame_equal(hgb.predict(tmp_path, dataset="members"), by_tables)
    pd.testing.assert_frame_equal(hgb.predict(tmp_path, dataset=trained.cache.place), before)
    assert f"Using the import {latest.cache.place}, with 3 new nodes" in caplog.text

    assert list(hgb.load_model(tmp_path, dataset=later).node_ids["town"]) == ["t0", "t1", "t2", "t3", "new"]
    assert hgb.load_model(tmp_path).graph.num_nodes["person"] == 40
    with reopened(tmp_path, 0, "members", None, None, "cpu") as (data, _):  # as a report does
        assert data.fingerprint == trained.fingerprint


def test_a_description_file_needs_no_labels_and_absent_nodes_get_no_answer(tmp_path):
    hgb.import_dataset(members(people()), "members")
    hgb.run("majority", "members", out=(run := tmp_path / "run"))
    people(41).drop(index=3, columns="plan").to_csv(tmp_path / "today.csv", index=False)
    person = "{table: today.csv, id: id, numeric: [age], links: {lives: {column: town, type: town}}}"
    (today := tmp_path / "today.yaml").write_text(f"nodes: {{person: {person}, town: {{}}}}")
    assert column(predicted(run, "--dataset", today, "--all"), "id") == [
        f"p{at}" for at in range(41) if at != 3
    ]
    assert "no longer has the person 'p3'" in refused(run, "--dataset", today, "--id", "p3")


def test_data_that_a_model_cannot_take_is_refused_with_the_way_back(tmp_path):
    way_back = f"--dataset {hgb.import_dataset(members(people()), 'members').cache.place}"
    for model in ("random", "majority"):
        hgb.run(model, "members", out=tmp_path / model)
    hgb.import_dataset(members(people(39, id=[f"x{at}" for at in range(39)])), "strangers")
    assert "strangers is no later import" in refused(tmp_path / "majority", "--dataset", "strangers")
    hgb.import_dataset(members(people(41)), "tuesday")
    assert "p40" in column(predicted(tmp_path / "majority", "--dataset", "tuesday"), "id")

    hgb.import_dataset(members(people(41)), "members", overwrite=True)
    message = refused(tmp_path / "random")
    assert all(each in message for each in ("random takes no new nodes", "linear, majority", way_back))
    assert len(predicted(tmp_path / "random", *way_back.split(), "--all")) == 40
    hgb.import_dataset(members(people(41), link="works"), "members", overwrite=True)
    message = refused(tmp_path / "majority")
    assert "person-lives-town" in message
    assert way_back in message


@pytest.mark.parametrize(
    ("model", "target"), [("gcn", {}), ("ease", {}), ("ease", {"task": "recommendation"})]
)
def test_suggestions_use_the_held_out_links_and_those_of_newer_tables(tmp_path, model, target):
    data = hgb.import_dataset(shop(orders(), **target), "shop")
    hgb.run(model, "shop", out=tmp_path)
    head, tail = ("user", "item") if target else ("head", "tail")
    found = hgb.predict(tmp_path, top=3)
    assert len(found) == 180
    assert suits(found[head], found[tail]).mean() > 0.97  # three users in ten have no training link
    # A model that is loaded to be scored sees none of them.
    assert hgb.load_model(tmp_path).graph.edges["user", "buys", "item"].shape[1] == len(data.problem(0).train)

    today = orders(70).query("item != 'tea0' and user != '1'")
    today = pd.concat([today, pd.DataFrame({"user": ["0", "2"], "item": "tea99", "day": 70})])
    found = hgb.predict(tmp_path, dataset=shop(today, **target), top=99)
    every = {(user, item) for user in today["user"] for item in today["item"]}
    assert set(zip(found[head], found[tail], strict=True)) == every - set(
        zip(today["user"], today["item"], strict=True)
    )
    best = found[(found[head].astype(int) >= 60) & (found[tail] != "tea99")].groupby(head).head(3)
    assert suits(best[head], best[tail]).mean() > 0.9


def test_a_model_that_takes_no_new_edges_suggests_from_its_training_links(tmp_path, caplog):
    hgb.import_dataset(shop(table := orders()), "shop")
    hgb.run("random", "shop", out=tmp_path)
    found = hgb.predict(tmp_path, top=99)
    assert "from the training links alone" in caplog.text
    assert len(found) == 60 * 24 - len(table)


def test_after_an_import_with_more_labels_only_the_runs_revision_scores_its_answers(tmp_path):
    rows = people(60, plan=["basic", "plus"] * 30, id=[f"{at:03}" for at in range(60)])
    old = hgb.import_dataset(members(rows.assign(plan=rows["plan"].where(rows.index < 40, ""))), "members")
    result = hgb.run("majority", "members", out=tmp_path)
    hgb.import_dataset(members(rows), "members", overwrite=True)
    evaluator, advice = hgb.Evaluator("members"), f"imported again.*--dataset {old.cache.place}"
    with pytest.raises(hgb.HGBError, match=rf"(?s)node 0\d\d is not a test node.*{advice}$"):
        evaluator.evaluate(tmp_path / "members_1.txt")
    with pytest.raises(hgb.HGBError, match=f"{advice}$"):
        evaluator.score(default := hgb.predict(tmp_path))
    with pytest.raises(hgb.HGBError, match=rf"{advice} \(`hgb datasets info"):
        evaluator.score(default[:1])
    with pytest.raises(hgb.HGBError, match="trained or validated on"):
        evaluator.score(hgb.predict(tmp_path, all=True))
    assert hgb.Evaluator(old.cache.place).score(default) == result["runs"][0]["test"]
