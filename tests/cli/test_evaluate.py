import json
import subprocess
import sys

import pytest

from tests.hgb_files import TEST, label_rows, tsv, write_folder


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
