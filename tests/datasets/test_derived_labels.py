"""Labels that a description derives from what happened next."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import hgb
from hgb.core.errors import HGBError
from hgb.tables.limits import LIMITS

START = pd.Timestamp("2024-01-01")


def shop(count=400):
    random = np.random.RandomState(0)
    user = random.randint(12, size=count)
    day = np.r_[0, 200, random.randint(user[2:] * 8, 201)]  # later users start later
    return pd.DataFrame(
        {
            "order": range(count),
            "user": user,
            "item": random.randint(5, size=count),
            "day": day,
            "at": START + pd.to_timedelta(day, "D"),
            "amount": np.where(random.rand(count) < 0.1, np.nan, random.randint(1, 50, count)),
            "status": random.choice(["paid", "lost", "late", None], count),
        }
    )


def described(orders, time="at", as_nodes=False, split=None, **derive):
    ends = {name: {"column": name, "type": name} for name in ("user", "item")}
    tables = {"nodes": {"user": {}, "item": {}}}
    if as_nodes:
        own = {"table": orders, "id": "order", "time": time, "numeric": ["amount"]}
        tables["nodes"]["order"] = own | {"links": {"buys": ends["user"], "has": ends["item"]}}
    else:
        tables["edges"] = {
            "buys": {"table": orders, "head": ends["user"], "tail": ends["item"], "time": time}
        }
    starts = [120, 160] if time == "day" else [str(START + pd.Timedelta(days=each)) for each in (120, 160)]
    split = dict(zip(["valid_from", "test_from"], starts, strict=True)) if split is None else split
    target = {"node": "user", "derive": {"over": "buys", "next": 7} | derive}
    return tables | {"target": target, "split": {"by": "time"} | split}


def labels_of(description):
    """Each example's part and label, by its user and its day."""
    data = hgb.import_dataset(description, "shop", overwrite=True)
    timeline, problem = data.graph.timeline, data.problem(0)
    test = data.entry_with_answers().sealed_answers(data.fingerprint)
    ids = [each.split("@") for each in data.node_ids(data.task.target)]
    users, times = np.array([int(user) for user, _ in ids]), [time for _, time in ids]
    days = (pd.to_datetime(times) - START).days if timeline.is_dated else list(map(int, times))
    known = (timeline.known - START.timestamp()) / 86400 if timeline.is_dated else timeline.known
    assert (known - days == 7).all()
    return {
        (users[at], days[at]): (part, label)
        for part, examples in {"train": problem.train, "valid": problem.valid, "test": test}.items()
        for at, label in zip(examples.queries, examples.targets, strict=True)
    }


def by_hand(orders, label, is_asked, step=7, steps=99):
    times = {"train": range(113, -1, -step), "valid": range(120, 154, step)[:steps]}
    found, orders = {}, orders.to_records()
    for part, days in (times | {"test": range(160, 194, step)[:steps]}).items():
        for user, day in product(range(12), days):
            own = orders[orders.user == user]
            window = own[(own.day > day) & (own.day <= day + 7)]
            if is_asked(own.day - day) and (value := label(window)) is not None:
                found[user, day] = (part, pytest.approx(float(value)))
    return found


def of_amounts(summary):
    return lambda rows: summary(known) if len(known := rows.amount[rows.amount > 0]) else None


ASKED = {
    "existing": lambda ahead: (ahead <= 0).any(),
    "active": lambda ahead: ((ahead <= 0) & (ahead > -10)).any(),
    "with_future_rows": lambda ahead: ((ahead > 0) & (ahead <= 7)).any(),
}
FUTURE = {"examples": "with_future_rows"}


@pytest.mark.parametrize(
    ("keys", "label"),
    [
        ({"label": "none"}, lambda rows: not len(rows)),
        ({"label": "none", "examples": "active", "last": 10, "as_nodes": True}, lambda rows: not len(rows)),
        ({"label": "count", "time": "day", "every": 5, "steps": 2}, len),
        ({"label": "any", "where": {"status": "lost"}}, lambda rows: (rows.status == "lost").any()),
        (
            {
                "label": "count",
                "where": {"status": {"not_equal": "paid"}, "amount": {"at_least": 9, "at_most": 30}},
            },
            lambda rows: (
                np.isin(rows.status, ["lost", "late"]) & (rows.amount >= 9) & (rows.amount <= 30)
            ).sum(),
        ),
        (
            {"label": "sum", "column": "amount", "where": {"item": ["1.0", 3]}, "as_nodes": True},
            lambda rows: np.nansum(rows.amount[np.isin(rows["item"], [1, 3])]),
        ),
        ({"label": "mean", "column": "amount", **FUTURE}, of_amounts(np.mean)),
        ({"label": "min", "column": "amount", "every": 10, **FUTURE}, of_amounts(np.min)),
        ({"label": "max", "column": "amount", **FUTURE}, of_amounts(np.max)),
    ],
)
def test_labels_are_those_of_a_plain_loop(keys, label):
    orders = shop()
    asked = ASKED[keys.get("examples", "existing")]
    expected = by_hand(orders, label, asked, keys.get("every", 7), keys.get("steps", 99))
    assert labels_of(described(orders, **keys)) == expected


def test_rows_past_until_still_give_labels():
    whole = described(shop(), label="count", as_nodes=True)
    assert labels_of(whole | {"split": whole["split"] | {"until": "2024-06-09"}}) == labels_of(whole)


def test_a_row_with_a_list_counts_once():
    orders = shop()
    listed = orders.assign(item=[[each, each + 5] for each in orders["item"]])
    assert labels_of(described(listed, label="count")) == labels_of(described(orders, label="count"))


def test_by_default_the_last_window_closes_with_the_data_and_none_crosses_a_part():
    found = labels_of(described(shop(), label="count", split={}))
    days = {
        part: [day for (_, day), each in found.items() if each[0] == part]
        for part in ("train", "valid", "test")
    }
    assert (max(days["train"]) + 7, max(days["valid"]) + 7) == (min(days["valid"]), min(days["test"]))
    assert (len(set(days["valid"])), len(set(days["test"])), max(days["test"]) + 7) == (3, 6, 200)


def test_whether_something_happens_is_ranked_by_the_roc_auc_of_class_1():
    task = hgb.import_dataset(described(shop(), label="any"), "shop").task
    assert (task.metrics[0], task.classes[task.positive_class]) == ("roc_auc", "1")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label": "mean", "column": "amount"}, "with_future_rows"),
        ({"label": "sum"}, "needs a column"),
        ({"label": "any", "examples": "active"}, "last: 90"),
        ({"label": "any", "where": {"status": "Paid"}}, "no row has 'Paid'"),
        ({"label": "any", "where": {"amount": {"at_least": 99}}}, "have the label 0"),
        ({"label": "any", "next": 45}, "No window fits into the validation part"),
        ({"label": "any", "over": "has", "as_nodes": True}, "no user at either end"),
        ({"label": "any", "time": "none"}, "time"),
        ({"label": "any", "next": 1e-9}, "the limit is"),
    ],
)
def test_a_description_that_cannot_give_sound_labels_is_refused(keys, message):
    with pytest.raises(HGBError, match=message):
        labels_of(described(shop(), **keys))


def test_a_stray_late_row_does_not_give_a_test_of_empty_windows():
    orders = shop()
    orders.loc[5, "day"] = 9000
    with pytest.raises(HGBError, match="validation examples have the label 0"):
        labels_of(described(orders, time="day", label="count", split={}))


def test_rows_between_two_of_a_type_count_for_the_end_that_is_named():
    orders = shop()
    for end, name in (("head", "user"), ("tail", "item")):
        both = described(orders, label="count", examples="with_future_rows")
        both["edges"]["buys"]["tail"]["type"] = "user"
        del both["nodes"]["item"]
        with pytest.raises(HGBError, match="at both ends"):
            labels_of(both)
        both["target"]["derive"]["end"] = end
        assert labels_of(both) == by_hand(orders.assign(user=orders[name]), len, ASKED["with_future_rows"])


def test_too_many_examples_are_refused(monkeypatch):
    monkeypatch.setitem(LIMITS, "examples", 100)
    with pytest.raises(HGBError, match=r"examples, and the limit is 100.*raise every"):
        labels_of(described(shop(), label="count"))
