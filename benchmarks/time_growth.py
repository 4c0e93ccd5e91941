"""How the cost of examples at a time grows, on synthetic orders.

    python benchmarks/time_growth.py sage linear --users 2000 20000

Each user has 30 orders and 5 examples, and there is an item for every 10 users. The seconds are CPU time.
The layered models train for one epoch, so that every size does the same work for each example.
"""

import argparse
import os
import tempfile
import time

import numpy as np
import pandas as pd
from tabulate import tabulate

import hgb
from hgb.nn import LayeredEncoder

ORDERS, TIMES = 30, (500, 600, 700, 800, 900)


def described(users: int) -> dict:
    random, count = np.random.RandomState(0), users * ORDERS
    orders = {"user": random.randint(users, size=count), "at": random.randint(1000, size=count)}
    orders["item"] = (users // 10 * random.rand(count) ** 2).astype(int)  # some items are hubs
    people = pd.DataFrame({"id": range(users), "age": random.normal(size=users)})
    items = pd.DataFrame({"id": range(users // 10), "price": random.normal(size=users // 10)})
    labels = people.merge(pd.DataFrame({"at": TIMES}), how="cross")
    labels["label"] = np.where(labels["age"] + random.normal(size=len(labels)) > 0, "yes", "no")
    ends = {"head": {"column": "user", "type": "user"}, "tail": {"column": "item", "type": "item"}}
    return {
        "nodes": {
            "user": {"table": people, "id": "id", "numeric": "age"},
            "item": {"table": items, "id": "id", "numeric": "price"},
        },
        "edges": {"orders": {"table": pd.DataFrame(orders), "time": "at", **ends}},
        "target": {"node": "user", "table": labels, "id": "id", "column": "label", "window": 0},
        "split": {"by": "time", "column": "at", "valid_from": 800, "test_from": 900},
    }


def seconds(call, *arguments, **options) -> float:
    started = time.process_time()
    call(*arguments, **options)
    return time.process_time() - started


parser = argparse.ArgumentParser()
parser.add_argument("models", nargs="+")
parser.add_argument("--users", nargs=2, type=int, default=[2000, 20000])
given = parser.parse_args()
with tempfile.TemporaryDirectory() as os.environ["HGB_HOME"]:
    rows: dict[str, list[float]] = {}
    for users in (100, *given.users):  # the first pays for imports and kernels
        rows.setdefault("import", []).append(seconds(hgb.import_dataset, described(users), f"orders{users}"))
        for model in given.models:
            settings = {"epochs": 1} if issubclass(hgb.models.BUILT_IN[model], LayeredEncoder) else {}
            run = seconds(hgb.run, model, f"orders{users}", settings=settings, floors=False)
            rows.setdefault(model, []).append(run)
table = [[name, small, large, large / small] for name, (_, small, large) in rows.items()]
print(tabulate(table, ["work", *(f"{each:,} users" for each in given.users), "ratio"], floatfmt=".2f"))
