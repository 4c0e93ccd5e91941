"""The audit of sets that are split by time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hgb
from hgb.evaluation.audit import as_card, audit_dataset
from hgb.evaluation.audit.times import check_times

USERS = np.arange(120)
LEAVES = np.random.RandomState(0).rand(120) < 0.4


def audited(snapshot, tags, task="classification"):
    """Users 0 to 99 visit on day 1, and user 0 also on day 50. All are asked on days 10, 20 and 30."""
    users = pd.DataFrame({"id": USERS, "snapshot": snapshot, "tag": tags})
    visits = pd.DataFrame({"user": [*USERS[:100], 0], "page": "home", "day": [1] * 100 + [50]})
    labels = pd.DataFrame(
        {"id": np.tile(USERS, 3), "day": np.repeat([10, 20, 30], 120), "y": np.tile(LEAVES * 1, 3)}
    )
    user = {"table": users, "id": "id", "time": "none", "numeric": ["snapshot"]}
    ends = {"head": {"column": "user", "type": "user"}, "tail": {"column": "page", "type": "page"}}
    description = {
        "nodes": {"user": user | {"links": {"has": {"column": "tag", "type": "tag"}}}, "page": {}, "tag": {}},
        "edges": {"visits": {"table": visits, "time": "day", **ends}},
        "target": {"node": "user", "table": labels, "id": "id", "column": "y", "window": 5, "task": task},
        "split": {"by": "time", "column": "day", "valid_from": 20, "test_from": 30},
    }
    hgb.import_dataset(description, "site")
    report = audit_dataset("site")
    assert "cut offs" in as_card(report)
    return {each.check: each for each in report.findings}


@pytest.mark.parametrize(
    ("task", "last"), [("classification", "class_balance"), ("regression", "target_shift")]
)
def test_a_sound_set_gets_its_facts_and_no_warning(task, last):
    found = audited(USERS % 7, USERS % 3, task)
    assert "warning" not in {each.verdict for each in found.values()}
    assert list(found)[-2:] == ["untimed_inputs", last]
    assert found["cut_offs"].figures == {"train": ["10", "10"], "valid": ["20", "20"], "test": ["30", "30"]}
    assert found["untimed_relations"].figures == {"relations": ["user-has-tag"]}
    assert found["last_inputs"].figures == {"last_input": "50", "later_examples": 0, "later_rows": 1}
    assert found["no_past"].figures["without_past"] == 20
    assert found["shared_subjects"].figures == {"in_both": 120, "test_subjects": 120}


@pytest.mark.parametrize(
    ("snapshot", "tags", "named"),
    [
        (USERS % 7 - 9 * LEAVES, USERS % 3, "feature 0 of user"),
        (USERS % 7, np.where(LEAVES, 5, USERS % 3), "the user-has-tag edge to node 3"),
    ],
)
def test_an_untimed_input_that_tells_the_label_is_a_warning(snapshot, tags, named):
    found = audited(snapshot, tags)["untimed_inputs"]
    assert (found.verdict, found.figures) == ("warning", {"input": named, "lift": pytest.approx(1)})


def test_a_view_before_a_purchase_is_no_leak():
    pairs = pd.DataFrame({"user": USERS % 11, "item": USERS % 29, "bought": USERS + 1, "viewed": 0})
    ends = {"head": {"column": "user", "type": "user"}, "tail": {"column": "item", "type": "item"}}
    edges = {name: {"table": pairs.copy(), "time": name, **ends} for name in ("bought", "viewed")}
    tables = {"nodes": {"user": {}, "item": {}}, "edges": edges}
    data = hgb.import_dataset(tables | {"target": {"relation": "bought"}, "split": {"by": "time"}}, "shop")
    assert data.graph.edges["user", "viewed", "item"].shape[1] == 120
    found = {each.check: each for each in audit_dataset("shop").findings}
    assert found["duplicate_edges"].figures["other_relation"] == 0
    assert found["untimed_relations"].verdict == "ok"


def test_a_set_that_was_split_without_the_rule_is_a_warning():
    data = hgb.load_dataset("demo")
    assert check_times(data, data.labelled) == []
    (found,) = check_times(replace(data, provenance={"time_rule": "not kept"}), data.labelled)
    assert (found.check, found.verdict) == ("time_rule", "warning")
