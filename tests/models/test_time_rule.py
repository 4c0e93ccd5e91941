"""An example's answer depends on no row after its time, and does depend on those before."""

import numpy as np
import pandas as pd
import pytest
import torch

import hgb
from hgb.loading import find_model, model_names
from hgb.nn import LayeredEncoder, TypeProjection, merged_edges, typed_edges
from hgb.ops import Block, propagate
from hgb.ops.past import Pasts

USERS, END = 30, 100
KEEPERS = [name for name in model_names() if find_model(name).encoder.keeps_time and name != "lightgcn"]
WITHOUT_GRAPH = {"mlp", "majority", "median", "random", "earlier_labels"}


class Sums(LayeredEncoder):
    """A user's model, which says nothing of time."""

    tasks = ("node_classification",)

    def __init__(self, problem, config):
        super().__init__(TypeProjection(problem.graph, 8), self.edges_of(problem.graph), 2, config)
        self.width, self.mix = 8, torch.nn.Linear(8, 8)

    def edges_of(self, graph):
        return merged_edges(graph)

    def layer(self, index, block, h, nodes, edge_state):
        return self.mix(propagate(block, h) / 10).tanh(), None


def rows(seed, first_id=0):
    """Two relations join users and items, pairs repeat, times tie, and lines take their order's time."""
    random = np.random.RandomState(seed)

    def table(count, **ends):
        ids = {name: random.randint(most, size=count) for name, most in ends.items()}
        return pd.DataFrame(ids | {"at": random.randint(END, size=count)})

    orders = table(150, user=USERS).assign(id=np.arange(150) + first_id, total=random.lognormal(size=150))
    orders["paid_by"] = random.choice(["card", "cash", f"coupon{seed}"], 150)
    lines = orders[["id", "at"]].assign(item=random.randint(8 + seed, size=150))
    views, likes = (table(200, user=USERS, item=8 + seed) for _ in range(2))
    return {
        "orders": orders,
        "lines": lines,
        "views": views,
        "likes": likes,
        "knows": table(80, user=USERS, to=USERS),
    }


def described(tables, labels=None, task="classification"):
    def edges(table, head, tail, time="at"):
        ends = [{"column": column, "type": kind} for column, kind in (head, tail)]
        return {"table": tables[table], "head": ends[0], "tail": ends[1], "time": time}

    if labels is None:
        labels = pd.DataFrame(
            [(user, at) for user in range(USERS) for at in range(20, END, 10)], columns=["id", "at"]
        )
        labels["label"] = np.random.RandomState(0).randint(2, size=len(labels))
    order = {
        "table": tables["orders"],
        "id": "id",
        "time": "at",
        "numeric": "total",
        "categorical": "paid_by",
    }
    user, item = ("user", "user"), ("item", "item")
    return {
        "nodes": {
            "user": {
                "table": pd.DataFrame({"id": range(USERS), "age": range(USERS)}),
                "id": "id",
                "numeric": "age",
            },
            "order": order | {"links": {"by": {"column": "user", "type": "user"}}},
            "item": {},
        },
        "edges": {
            "has": edges("lines", ("id", "order"), item, {"of": "head"}),
            "views": edges("views", user, item),
            "likes": edges("likes", user, item),
            "knows": edges("knows", user, ("to", "user")),
        },
        "target": {"node": "user", "table": labels, "id": "id", "column": "label", "task": task, "window": 0},
        "split": {"by": "time", "column": "at", "valid_from": 70, "test_from": 80},
    }


def with_another_future(moment, seed):
    """About half of the later rows stay, the orders among them with other cells, and others are added."""
    tables, others, changed = rows(0), rows(seed, 1000), {}
    for name, table in tables.items():
        stays = (table["at"] <= moment) | ((np.arange(len(table)) + seed) % 2 == 0)
        changed[name] = pd.concat(
            [table[stays], others[name][others[name]["at"] > moment]], ignore_index=True
        )
    later = changed["orders"]["at"] > moment
    changed["orders"].loc[later, ["total", "user"]] = 1e4 * seed, seed
    return changed


def answers(run, tables, moment, **model):
    table = hgb.predict(run, dataset=described(tables), at=moment, **model)
    return table.iloc[:, [title.startswith(("p_", "prediction")) for title in table]].to_numpy()


def quick(name):
    if name == "auto":
        return {"portfolio": "gbdt,sage,earlier_labels"}
    is_layered = name is Sums or issubclass(find_model(name).encoder, LayeredEncoder)
    return {"epochs": 2, "batch_size": 64, "fanout": 4, "lr": 0.02} if is_layered else {}


def test_the_models_that_users_need_most_are_among_those_that_keep_it():
    assert {"simple_hgn", "gat", "gcn", "rgcn", "hgt", "sage", "linear", "gbdt", "mlp", "auto"} <= {*KEEPERS}


@pytest.mark.parametrize("name", [*(each for each in KEEPERS if each != "random"), Sums])
def test_no_later_row_changes_an_answer(name, tmp_path):
    task = "regression" if name in ("median", "rgcn") else "classification"
    hgb.import_dataset(described(rows(0), task=task), "shop")
    hgb.run(name, "shop", settings=quick(name), out=tmp_path, floors=False)
    model = {"model": Sums} if name is Sums else {}
    for seed, moment in enumerate(np.random.RandomState(0).randint(10, 90, 3).tolist(), 1):
        changed = with_another_future(moment, seed)
        before = answers(tmp_path, rows(0), moment, **model)
        np.testing.assert_allclose(answers(tmp_path, changed, moment, **model), before, atol=1e-6)
    if name not in {*WITHOUT_GRAPH, "auto"}:  # the same rows do count once they are past
        assert not np.allclose(
            *(answers(tmp_path, each, END, **model) for each in (rows(0), changed)), atol=1e-4
        )


@pytest.mark.parametrize("name", ["linear", "gbdt", "sage", "gcn", "earlier_labels"])
def test_the_test_period_changes_nothing_that_is_learnt(name):
    results = []
    for tables in (rows(0), with_another_future(70, 0)):
        hgb.import_dataset(described(tables), "shop", overwrite=True)
        results.append(hgb.run(name, "shop", settings=quick(name), floors=False)["runs"][0]["valid"])
    assert results[0] == pytest.approx(results[1])


@pytest.mark.parametrize("name", ["linear", "gbdt", "sage", "simple_hgn"])
def test_how_long_ago_a_row_was_is_an_input(name):
    """Everyone has the same one view, and only its age differs."""
    count, random = 600, np.random.RandomState(0)
    at, age = np.arange(count) + 100, random.choice([2, 60], count)
    labels = pd.DataFrame({"id": range(count), "at": at, "label": np.where(age < 10, "new", "old")})
    views = {"table": pd.DataFrame({"user": range(count), "page": "home", "at": at - age}), "time": "at"}
    views |= {"head": {"column": "user", "type": "user"}, "tail": {"column": "page", "type": "page"}}
    nodes = {"user": {"table": labels.assign(since=0, x=1), "id": "id", "time": "since"}, "page": {}}
    target = {"node": "user", "table": labels, "id": "id", "column": "label"}
    split = {"by": "time", "column": "at"}
    hgb.import_dataset({"nodes": nodes, "edges": {"views": views}, "target": target, "split": split}, "ages")
    assert hgb.run(name, "ages", floors=False)["metrics"]["roc_auc"]["mean"] > 0.95


def test_a_past_is_the_latest_edges_of_each_type_at_or_before_the_time():
    random = np.random.RandomState(0)
    sources, destinations, types = (
        random.randint(12, size=300),
        random.randint(12, size=300),
        random.randint(3, size=300),
    )
    times = random.permutation(300).astype(float)
    edges = Block.from_edges(sources, destinations, types, (12, 12, 3), times)
    roots, moments = random.randint(12, size=9), random.randint(300, size=9).astype(float)
    plan = Pasts(edges, 8, 1.0).plan(roots, moments, np.zeros(9), 2)
    block, asked = plan.blocks[0], dict(enumerate(moments))
    for row in range(block.num_destinations):
        own, expected = block.in_edges(np.array([row])), []
        asked |= dict.fromkeys(block.sources[own].tolist(), asked[row])
        for kind in range(3):
            past = np.flatnonzero(
                (destinations == plan.inputs[row]) & (types == kind) & (times <= asked[row])
            )
            latest = past[np.argsort(times[past])][-(8 if row < 9 else 2) :]
            expected += [(source, kind) for source in sources[latest]]
        assert list(zip(plan.inputs[block.sources[own]], block.types[own], strict=True)) == expected


def test_earlier_labels_are_those_that_were_known():
    labels = described(rows(0))["target"]["table"].assign(label=np.arange(8 * USERS) ** 2 % 97)
    description = described(rows(0), labels, "regression")
    description["target"]["window"] = 10
    description["split"]["valid_from"] = 60
    hgb.import_dataset(description, "shop")
    (run,) = hgb.run("earlier_labels", "shop")["runs"]
    # No validation label is an input for another, and no test label for any.
    for part, first, end in [("valid", 60, 80), ("test", 80, END)]:
        medians = labels[labels["at"] < first].groupby("id")["label"].median()
        asked = labels[labels["at"].between(first, end - 1)]
        assert run[part]["mae"] == pytest.approx(
            (asked["label"] - medians[asked["id"]].to_numpy()).abs().mean()
        )


def test_under_until_training_and_validation_lag_as_the_test_does():
    description = described(rows(0))
    description["split"] |= {"valid_from": 60, "until": 75}
    data = hgb.import_dataset(description, "shop")
    problem = data.problem(0)
    timeline = problem.graph.timeline
    lags = timeline.stated - timeline.times
    assert set(lags[data.queries]) == set(lags[problem.train.queries]) == {5, 15}
    assert set(timeline.times[problem.valid.queries]) == {60}
    fresh = hgb.import_dataset(described(rows(0)), "fresh").problem(0).graph.timeline
    assert (fresh.stated == fresh.times).all()


class CountsTheWholeGraph(Sums):
    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.degrees = torch.tensor(self.edges.in_degrees, dtype=torch.float32)

    def layer(self, index, block, h, nodes, edge_state):
        return super().layer(index, block, h * self.degrees[nodes[: len(h)], None].log(), nodes, edge_state)


class DropsTheTimes(Sums):
    def edges_of(self, graph):
        timed = typed_edges(graph)
        return Block(timed.starts, timed.sources, timed.types, timed.num_sources, timed.num_types)


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("han", {}, "han cannot keep to each example's past.* These can: auto, earlier_labels, gat"),
        ("label_propagation", {}, "cannot keep to each example's past"),
        ("sage", {"plan": "pruned"}, "needs plan=past"),
        (CountsTheWholeGraph, {}, "answers otherwise when the rows after an example's time are changed"),
        (DropsTheTimes, {}, "edges have no times"),
    ],
)
def test_a_model_that_would_see_the_future_is_refused(model, settings, cause):
    hgb.import_dataset(described(rows(0)), "shop")
    with pytest.raises(hgb.HGBError, match=cause):
        hgb.run(model, "shop", settings=settings)


def test_the_floors_have_the_earlier_labels_only_where_there_are_times():
    hgb.import_dataset(described(rows(0)), "shop")
    assert {*hgb.run("gcn", "shop", settings={"epochs": 1})["floors"]} == {
        "earlier_labels",
        "linear",
        "majority",
        "mlp",
    }
    with pytest.raises(hgb.HGBError, match="needs examples at a time"):
        hgb.run("earlier_labels", "demo")
