"""docs/guide.md, as it stands there."""

import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
from click.testing import CliRunner

from hgb.cli import main

ROOT = Path(__file__).parents[2]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/guide.md").read_text("utf-8"), re.DOTALL)


def test_the_guide_goes_from_csv_files_to_predictions_for_new_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = []
    for program, *words in map(shlex.split, "".join(blocks("sh")).splitlines()):
        if program == "python":
            monkeypatch.setattr("sys.argv", words)
            runpy.run_path(str(ROOT / words[0]))
        else:
            shown.append(done := CliRunner().invoke(main, words, catch_exceptions=False))
            assert done.exit_code == 0, done.output
    assert "hgb run --model auto" in shown[1].stderr
    assert shown[-1].stdout.splitlines()[1].startswith("c1049,")

    names = {}
    exec(*blocks("python"), names)
    orders, customers = names["orders"], names["customers"].set_index("customer_id")
    faulty = (orders["product_id"].str[1:].astype(int) % 8 == 0).groupby(orders["customer_id"]).sum()
    leaves = (customers["complaints"] + 2 * faulty > 3.5)[1000:]
    for answers in (pd.read_csv("churn.csv"), names["new"]):
        assert (answers.set_index("id")["class"][leaves.index].eq("yes") == leaves).mean() >= 0.9
