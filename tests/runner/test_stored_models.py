"""Weights that a release saved give the answers that they gave then, for every model and task.

`python -m tests.runner.test_stored_models` adds those of new models. Never replace a stored one.
"""

import json
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import hgb
from hgb.tasks import find_task
from tests.models.cases import CASES, GRAPHS, ITEMS, LINKS, NODES, VALUES, configured
from tests.runner.test_predict import STORED, numbers, predicted

SHOP = Path(__file__).parents[1] / "server/stored/v1/shop.npz"
DATA = {NODES: SHOP, VALUES: "demo-values", LINKS: "demo-links", ITEMS: "demo-items", GRAPHS: "demo-graphs"}
TINY = {"hidden": 4, "edge_width": 2, "fusion_width": 4, "readout_width": 4, "blocks": 2}
TINY |= {"rank": 2, "entries": 8, "leaf_size": 1, "leaves": 4}
TINY |= {"input_width": 2, "out_width": 4}
BRIEF = {"epochs": 3, "lr": 0.05, "pretrained": False}


def answers(folder, task):
    # On the graph of training, which suggestions would else extend by the validation links.
    with patch.object(find_task(task), "suggests_links", False):
        rows = predicted(folder, "--dataset", DATA[task], "--id", 0, "--id", 3, "--id", 5)
    return numbers(rows, ("p_", "score", "prediction")).ravel().tolist()


@pytest.mark.parametrize(("name", "task"), CASES)
def test_stored_weights_answer_as_before(name, task):
    folder = STORED / "models" / f"{name}-{task}"
    before = json.loads((folder / "answers.json").read_bytes())
    assert before
    np.testing.assert_allclose(answers(folder, task), before, atol=1e-3 * np.abs(before).max())


def store(name, task, folder):
    spec, config = configured(name, task, **TINY, **BRIEF)
    with tempfile.TemporaryDirectory() as out:
        hgb.run(spec.name, DATA[task], settings=config.model_dump(), out=out)
        folder.mkdir(parents=True)
        shutil.copy(Path(out, "model_1.safetensors"), folder)
    (folder / "answers.json").write_text(json.dumps(answers(folder, task)) + "\n")


if __name__ == "__main__":
    for name, task in CASES:
        if not (folder := STORED / "models" / f"{name}-{task}").exists():
            store(name, task, folder)
