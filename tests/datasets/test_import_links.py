"""Relations as targets: recommendation, dropped links, and the edges that an import withholds."""

import numpy as np
import pandas as pd
import pytest

import hgb
from hgb import Evaluator, HGBError, import_dataset
from hgb.core.graph import Graph
from hgb.datasets.public_file import public_file, read_public_file
from hgb.evaluation.own_links import with_own_test_links
from tests.datasets.test_import import answers

_random = np.random.RandomState(0)
ORDERS = pd.DataFrame(
    {
        "user": _random.randint(25, size=400),
        "item": _random.randint(40, size=400),
        "order": range(400),
        "time": range(400),
        "column": _random.choice(["train", "train", "train", "valid", "test"], 400),
    }
)
ORDERS.loc[395:, "user"] = 99  # who has no earlier order
SPLITS = [{}, {"valid": 0}, {"by": "stratified"}, *({"by": by, "column": by} for by in ("column", "time"))]


def shop(task, split, orders=ORDERS):
    def edges(head, tail, table=orders):
        ends = {"head": head, "tail": tail}
        return {"table": table, **{end: {"column": name, "type": name} for end, name in ends.items()}}

    items = pd.DataFrame({"id": range(42), "price": np.arange(42) % 5})
    return {
        "nodes": {"item": {"table": items, "id": "id", "numeric": "price"}, "user": {}, "order": {}},
        "edges": {
            "rev_buys": edges("item", "user", orders.copy()) | {"time": "none"},
            "buys": edges("user", "item"),
            "placed": edges("user", "order"),
        },
        "target": {"relation": "buys", "task": task},
        "split": split,
    }


def pairs(data, users, items):
    return set(zip(data.node_ids("user")[users], data.node_ids("item")[items], strict=True))


def bought(orders):
    return set(zip(orders.user.astype(str), orders["item"].astype(str), strict=True))


@pytest.mark.parametrize("split", SPLITS)
def test_an_orders_table_as_recommendation(split):
    data = import_dataset(shop("recommendation", split), "shop")
    problem = data.problem(1)
    train, valid, test = (
        pairs(data, each.queries, each.targets) for each in (problem.train, problem.valid, answers(data))
    )
    assert (data.task.name, data.task.items) == ("recommendation", 42)
    assert valid and test and sorted([*train, *valid, *test]) == sorted(bought(ORDERS))
    assert pairs(data, *problem.graph.edges["user", "buys", "item"]) == train
    assert pairs(data, *problem.graph.edges["item", "rev_buys", "user"][::-1]) == train
    assert problem.graph.features["item"].shape == (42, 1)


@pytest.mark.parametrize("model", ["popularity", "ease", "mf", "lightgcn", "simple_hgn", "kgat", "kgcn"])
def test_every_recommender_runs_on_imported_orders(model):
    import_dataset(shop("recommendation", SPLITS[-1]), "shop")
    settings = {} if model in ("popularity", "ease") else {"epochs": 1}
    settings |= {"pretrained": False} if model in ("simple_hgn", "kgat") else {}
    result = hgb.run(model, "shop", settings=settings, backend="torch", floors=False)
    assert 0.2 < result["metrics"]["recall@20"]["mean"] < 1


def test_recommendation_from_a_graph_and_what_it_refuses():
    edges = {("u", "buys", "i"): ORDERS[["user", "item"]].to_numpy().T, ("u", "knows", "u"): [[0], [1]]}
    edges["u", "likes", "c"] = np.stack([np.arange(50), np.arange(50) % 20])
    graph = Graph({"u": 100, "i": 40, "c": 20}, edges, {})

    def imported(relation):
        return import_dataset(graph, "shop", target={"relation": relation, "task": "recommendation"})

    for relation, message in [
        ("knows", "two types"),
        ("likes", "has only 20"),
        (["buys", "likes"], "one rel"),
    ]:
        with pytest.raises(HGBError, match=message):
            imported(relation)
    data = imported("buys")
    lists = np.tile(np.arange(40), (len(data.queries), 1))
    assert 0 < Evaluator("shop").score(lists)["recall@20"] < 1


@pytest.mark.parametrize("by", ["column", "time"])
def test_dropped_links_are_neither_negatives_nor_edges(by):
    orders = ORDERS.drop_duplicates(["user", "item"]).astype({by: object})
    orders.loc[::3, by] = None
    split = {"by": by, "column": by, "blank": "drop"}
    data = import_dataset(shop("link_prediction", split, orders), "shop")
    dropped = bought(orders[orders[by].isna()])
    assert not dropped & pairs(data, *answers(data).queries[:, 1:].T)
    assert not dropped & pairs(data, *data.graph.edges["item", "rev_buys", "user"][::-1])
    assert data.graph.edges["user", "placed", "order"].shape[1] < len(orders) - len(dropped)


@pytest.mark.parametrize("task", ["link_prediction", "recommendation"])
@pytest.mark.parametrize("by", ["column", "time"])
def test_the_owner_gets_every_edge_back_and_entrants_none(task, by, tmp_path):
    orders = ORDERS.astype({by: object})
    orders.loc[::7, by] = None
    data = import_dataset(shop(task, {"by": by, "column": by, "blank": "drop"}, orders), "shop")
    whole = with_own_test_links(data).edges
    assert pairs(data, *whole["user", "buys", "item"]) == bought(orders)
    assert pairs(data, *whole["item", "rev_buys", "user"][::-1]) == bought(orders)
    assert whole["user", "placed", "order"].shape == (2, 400)
    (tmp_path / "shop.npz").write_bytes(public_file(data))
    hosted = read_public_file(tmp_path / "shop.npz")
    assert with_own_test_links(hosted) is None
    assert hosted.problem(0).graph.edges["user", "placed", "order"].shape[1] < 300


def test_a_name_that_two_relations_have_is_called_ambiguous():
    graph = Graph({"a": 3, "b": 3}, {("a", "to", "b"): [[0], [1]], ("b", "to", "a"): [[0], [1]]}, {})
    with pytest.raises(HGBError, match=r"'to' is ambiguous. Write a-to-b or b-to-a"):
        import_dataset(graph, "two", target={"relation": "to"})
