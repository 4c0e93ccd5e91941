import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hgb.cli import main
from tests.hgb_files import TEST, label_rows, tsv, write_folder, write_zip


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(*runs, python_options=()):
        paths = [tmp_path / f"shop_{k}.txt" for k in range(1, len(runs) + 1)]
        for path, rows in zip(paths, runs, strict=True):
            path.write_text(tsv(rows))
        arguments = ["evaluate", "--dataset", write_folder(tmp_path / "shop"), *paths]
        command = [sys.executable, *python_options, "-m", "hgb", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    return evaluate


def test_prints_one_json_document_without_importing_torch(evaluate):
    done = evaluate(label_rows(TEST), [(user, "", 0, 0) for user in TEST], python_options=["-Ximporttime"])
    assert done.returncode == 0
    assert [run["test"]["micro_f1"] for run in json.loads(done.stdout)["runs"]] == [1, 3 / 8]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert "torch" not in imported


def test_one_faulty_file_gives_a_message_and_no_score(evaluate):
    done = evaluate(label_rows(TEST), [*label_rows(TEST), (12, "", 0, 1)])
    assert (done.returncode, done.stdout) == (1, "")
    assert "shop_2.txt, line 9: node id 12 is repeated" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("runs", "notice"), [(5, ""), (2, "demo-links has 2 runs; HGB's protocol asks for 5.\n")]
)
def test_a_zip_made_from_the_queries_is_scored(tmp_path, runs, notice):
    constant = CliRunner().invoke(main, ["datasets", "queries", "demo-links"]).stdout.replace("\n", "\t1\n")
    path = write_zip(tmp_path / "runs.zip", {f"demo-links_{k + 1}.txt": constant for k in range(runs)})
    done = CliRunner().invoke(main, ["evaluate", str(path)])
    (result,) = json.loads(done.stdout)["results"]
    notice += "All runs on demo-links score the same. Are they copies of one?\n"
    assert (len(result["runs"]), result["metrics"]["roc_auc"]["mean"], done.stderr) == (runs, 0.5, notice)


@pytest.mark.parametrize(("names", "cause"), [(["a.txt"], "--dataset"), (["a.txt", "b.zip"], "zip alone")])
def test_unclear_arguments_are_explained(tmp_path, names, cause):
    write_folder(tmp_path, dict.fromkeys(names, ""))
    done = CliRunner().invoke(main, ["evaluate", *(str(tmp_path / name) for name in names)])
    assert done.exit_code == 2
    assert cause in done.stderr
