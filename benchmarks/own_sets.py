"""The tables on which the defaults for users' own data are measured: two real ones and three synthetic."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

Description = dict[str, Any]
USERS, ITEMS, ORDERS_PER_USER = 5000, 400, 6


def movies(table: Path) -> Description:
    description = yaml.safe_load((Path(__file__).parents[1] / "examples/movies/graph.yaml").read_text())
    description["nodes"]["movie"]["table"] = table
    return description


def movie_lens(**target: str) -> Description:
    """RecBole's files of ml-100k, read as any user's tables."""
    folder = Path(os.environ["HGB_MIRROR"], "ml-100k")
    user = {"table": folder / "ml-100k.user", "id": "user_id:token", "numeric": "age:token"}
    item = {"table": folder / "ml-100k.item", "id": "item_id:token", "text": "class:token_seq"}
    ends = {
        "head": {"column": "user_id:token", "type": "user"},
        "tail": {"column": "item_id:token", "type": "item"},
    }
    return {
        "nodes": {"user": user | {"categorical": ["gender:token", "occupation:token"]}, "item": item},
        "edges": {"rates": {"table": folder / "ml-100k.inter", **ends}},
        "target": {"relation": "rates", **target},
    }


def synthetic(kind: str, seed: int = 0) -> Description:
    """Users with eight numbers, who order items. `kind` says what their label follows.

    - `noise`: an interaction of their own numbers. The orders are random.
    - `graph`: the one of four groups of items that they favour. Their numbers are random.
    - `rare`: one of their numbers plus the mean risk of their items, of which the top 2% are positive.
    """
    random = np.random.RandomState(seed)
    own, risk = random.normal(size=(USERS, 8)), random.normal(size=ITEMS)
    items = random.randint(ITEMS, size=(USERS, ORDERS_PER_USER))
    blur = 0.3 * random.normal(size=USERS)
    if kind == "noise":
        labels = np.digitize(own[:, 0] + own[:, 1] * own[:, 2] + blur, [-0.6, 0.6])
    elif kind == "graph":
        labels = random.randint(4, size=USERS)
        items = np.where(random.rand(*items.shape) < 0.4, items // 4 * 4 + labels[:, None], items)
    else:
        scores = own[:, 0] + 2 * risk[items].mean(axis=1) + blur
        labels = (scores > np.quantile(scores, 0.98)).astype(int)
    users = pd.DataFrame(own).add_prefix("x").assign(id=range(USERS), label=[f"c{each}" for each in labels])
    orders = pd.DataFrame({"user": np.arange(USERS).repeat(ORDERS_PER_USER), "item": items.ravel()})
    goods = {"table": pd.DataFrame({"id": range(ITEMS), "risk": risk}), "id": "id", "numeric": "risk"}
    ends = {"head": {"column": "user", "type": "user"}, "tail": {"column": "item", "type": "item"}}
    return {
        "nodes": {"user": {"table": users, "id": "id", "numeric": "x*"}, "item": goods},
        "edges": {"orders": {"table": orders, **ends}},
        "target": {"node": "user", "column": "label"},
    }
