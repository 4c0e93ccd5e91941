import numpy as np
import pytest

from hgb.core.errors import FileFormatError
from hgb.datasets import load_dataset
from hgb.evaluation import Evaluator, submission, write_predictions
from hgb.evaluation.submission import evaluate_submission
from tests.hgb_files import TEST, label_rows, tsv, write_folder, write_zip


@pytest.fixture
def run_text(tmp_path):
    def run_text(name, predict):
        dataset = load_dataset(name)
        write_predictions(tmp_path / "run.txt", dataset, predict(np.arange(len(dataset.queries))))
        return (tmp_path / "run.txt").read_text(), Evaluator(dataset).evaluate(tmp_path / "run.txt")["runs"][
            0
        ]

    return run_text


@pytest.mark.parametrize("prefix", ["", "my runs/", "my runs\\"])
def test_a_zip_as_people_make_it(tmp_path, run_text, caplog, prefix):
    runs = {
        "Demo_Links_1.txt": run_text("demo-links", np.sin),
        "demo_10.txt": run_text("demo", lambda rows: rows % 3),
        "demo_2.TXT": run_text("demo", lambda rows: rows % 4),
    }
    clutter = dict.fromkeys(["__MACOSX/demo_2.txt", "._demo_2.txt", ".DS_Store", "notes.txt"], b"\xff")
    path = write_zip(
        tmp_path / "runs.zip", {name: text for name, (text, _) in runs.items()} | clutter, prefix
    )
    assert {each["dataset"]: [run["test"] for run in each["runs"]] for each in evaluate_submission(path)} == {
        "demo": [runs["demo_2.TXT"][1]["test"], runs["demo_10.txt"][1]["test"]],
        "demo-links": [runs["Demo_Links_1.txt"][1]["test"]],
    }
    assert caplog.text.count("Passing over") == caplog.text.count("notes.txt") == 1


def test_a_path_datasets_runs_need_its_path(tmp_path):
    path = write_zip(tmp_path / "runs.zip", {"shop_1.txt": tsv(label_rows(TEST))})
    (result,) = evaluate_submission(path, write_folder(tmp_path / "shop"))
    assert (result["dataset"], result["metrics"]["micro_f1"]["mean"]) == ("shop", 1)
    with pytest.raises(FileFormatError, match="add --dataset"):
        evaluate_submission(path)


def test_naming_a_dataset_passes_over_the_others(tmp_path, run_text, caplog):
    text, run = run_text("demo", lambda rows: rows % 4)
    path = write_zip(tmp_path / "runs.zip", {"demo_1.txt": text, "Freebase_1.txt": "", "log_1.txt": ""})
    (result,) = evaluate_submission(path, "demo")
    assert result["runs"][0]["test"] == run["test"]
    assert caplog.text.count("Passing over") == 2


@pytest.mark.parametrize(
    ("members", "dataset", "cause"),
    [
        ({"notes.txt": ""}, None, "no prediction file"),
        ({"dbpl_1.txt": ""}, None, "Did you mean DBLP"),
        ({"a/demo_1.txt": "", "b/demo_01.txt": ""}, None, "run 1 on demo twice"),
        ({"a/demo_1.txt": "\nx"}, None, "runs.zip/a/demo_1.txt, line 2"),
        ({"demo_1.txt": b"\xff"}, None, "not UTF-8"),
        ({"demo_1.txt": ""}, "demo-links", "no run on demo-links"),
    ],
)
def test_a_faulty_zip_is_refused(tmp_path, members, dataset, cause):
    with pytest.raises(FileFormatError, match=cause):
        evaluate_submission(write_zip(tmp_path / "runs.zip", members), dataset)


@pytest.mark.parametrize("limit", ["MAX_MEMBERS", "MAX_UNPACKED_BYTES"])
def test_zips_have_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(submission, limit, 1)
    with pytest.raises(FileFormatError, match="over the limit"):
        evaluate_submission(write_zip(tmp_path / "runs.zip", {"demo_1.txt": "0", "demo_2.txt": "0"}))
