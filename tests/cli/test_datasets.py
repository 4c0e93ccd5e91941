import json
import re
import subprocess
import sys

import pytest

from hgb import import_dataset
from tests.hgb_files import TEST, link_files, write_folder
from tests.runner.test_newer_data import members, orders, people, shop


def hgb_datasets(*args):
    return subprocess.run([sys.executable, "-m", "hgb", "datasets", *args], capture_output=True, text=True)


def test_list_downloads_nothing(private_home):
    rows = {row["name"]: row for row in json.loads(hgb_datasets("list", "--json").stdout)}
    assert (rows["Freebase"]["nodes"], rows["demo"]["origin"]) == (180_098, "synthetic")
    assert "26,128" in hgb_datasets("list").stdout
    assert not list(private_home.iterdir())


def test_info_describes_a_folder(tmp_path):
    folder = write_folder(tmp_path / "shop")
    facts = json.loads(hgb_datasets("info", folder, "--json").stdout)
    assert (facts["origin"], facts["labelled"], facts["test"]) == ("user", 12, 8)
    assert [row["storage"] for row in facts["node_types"]] == ["sparse", "dense", None]
    assert facts["fingerprint"] in hgb_datasets("info", folder).stdout


def test_info_names_the_target_relations(tmp_path):
    shown = hgb_datasets("info", write_folder(tmp_path / "club", link_files())).stdout
    assert "0 type0-relation0-type1, 3 type0-relation3-type0" in shown
    assert "shipped" in shown


def test_queries_give_no_answers(tmp_path):
    lines = hgb_datasets("queries", write_folder(tmp_path / "shop")).stdout.splitlines()
    assert sorted(lines) == [f"{user}\t\t0" for user in TEST]


def test_fetch_reports_each_dataset_and_explains_a_failure(private_home):
    done = hgb_datasets("fetch", "demo", "dblp")
    assert done.returncode == 1
    assert done.stdout.startswith("demo (synthetic) is ready")
    assert str(private_home / "manual" / "DBLP.zip") in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("tables", "total", "test"),
    [
        (members(people(plan=["1", "2"] * 20)), 40, r"(?s)classes +'1', '2'\n.*\ntest +8 nodes\n"),
        (shop(orders()), 300, r"\ntest +60 links, and 57 negative pairs\n"),
        (shop(orders(), task="recommendation"), 300, r"\ntest +60 links of 12 users\n"),
    ],
)
def test_the_printed_parts_add_up_to_the_rows(tables, total, test):
    import_dataset(tables, "mine")
    shown = hgb_datasets("info", "mine").stdout
    assert sum(map(int, re.findall(r"^(?:training|validation|test) +(\d+)", shown, re.MULTILINE))) == total
    assert re.search(test, shown), shown
