"""RelBench's driver tasks, on the real Ergast tables."""

import pytest

import hgb


@pytest.mark.parametrize(
    ("name", "sizes", "metric", "score"),
    [
        ("f1-driver-dnf", (11411, 566, 702), "roc_auc", 0.699258),
        ("f1-driver-top3", (1353, 588, 726), "roc_auc", 0.556530),
        ("f1-driver-position", (7453, 499, 760), "mae", 4.103509),
    ],
)
def test_the_floor_of_earlier_labels_gives_relarenas_figure(real_data, name, sizes, metric, score):
    data = hgb.load_dataset(name)
    problem = data.problem(0)
    assert (len(problem.train), len(problem.valid), len(data.queries)) == sizes
    assert data.task.metrics[0] == metric
    assert "1@2010-03-02" in data.node_ids(data.task.target)
    result = hgb.run("earlier_labels", name, seeds=1)
    assert result["runs"][0]["test"][metric] == pytest.approx(score, abs=5e-7)
