"""Each test head's best new tails: their file, and the metrics that come from it."""

from math import log2

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from scipy import sparse

from hgb.core.errors import FileFormatError, HGBError
from hgb.evaluation import Evaluator, write_predictions
from hgb.evaluation.jackknife import groups_of
from hgb.tasks.link_prediction.best_tails import best_tails
from tests.hgb_files import link_files, pair_file, write_folder

TABLES = [np.random.RandomState(0).rand(300, tails) for tails in (270, 300)]


def written(file, data, tables=TABLES):
    write_predictions(
        file, data, np.zeros(len(data.queries), int), score_tails=lambda at, heads: tables[at][heads]
    )
    return file


def by_head(data, position):
    """Each head's recall and NDCG, by sets and sorting alone."""
    answers = data.cache.sealed_answers(data.fingerprint)
    known = {(h, t) for p, h, t in data.labelled.queries.tolist() if p == position}
    if position == 1:  # between users
        known |= {(t, h) for h, t in known} | {(user, user) for user in range(300)}
    wanted, found = {}, {}
    for own, head, tail in answers.queries[answers.targets].tolist():
        if own == position:
            wanted.setdefault(head, set()).add(tail)
    for head, tails in wanted.items():
        row = TABLES[position][head]
        best = sorted((t for t in range(len(row)) if (head, t) not in known), key=lambda t: -row[t])[:20]
        gain = sum(1 / log2(rank + 2) for rank, tail in enumerate(best) if tail in tails)
        ideal = sum(1 / log2(rank + 2) for rank in range(min(len(tails), 20)))
        found[head] = {"recall@20": len(tails & set(best)) / len(tails), "ndcg@20": gain / ideal}
    return found


@pytest.mark.parametrize("metric", ["recall@20", "ndcg@20"])
def test_scores_and_shifts_equal_a_brute_force(tmp_path, metric):
    evaluator = Evaluator("demo-links")
    file = written(tmp_path / "run.txt", data := evaluator.dataset)
    scores, heads = evaluator.evaluate(file)["runs"][0]["test"], [by_head(data, at) for at in (0, 1)]

    def means(without=None):
        return [
            np.mean([x[metric] for h, x in own.items() if groups_of(np.array([h])) != without])
            for own in heads
        ]

    assert [scores[f"{metric}:{each}"] for each in data.task.relations] == pytest.approx(means())
    assert 0 < scores[metric] == pytest.approx(np.mean(means()))
    _, predictions, places = evaluator.read(file)
    shifts = evaluator.shifts(predictions.targets, places)[metric]
    assert shifts[:5] == pytest.approx([np.mean(means(group)) - scores[metric] for group in range(5)])


def club(tmp_path, links, negatives):
    """The evaluator of the small link set, with these test pairs."""
    files = link_files() | {
        f"club_ini_{each}_label.txt": pair_file(each, links, negatives) for each in (0, 3)
    }
    files["link.dat.test"] = "".join(f"{head}\t{tail}\t{own}\t1.0\n" for head, tail, own in links)
    return Evaluator(write_folder(tmp_path / "club", files))


def test_a_short_list_and_a_repeated_link(tmp_path):
    links = [(0, 8, 0), (0, 8, 0), (0, 11, 0), (0, 3, 3)]
    negatives = [(0, 9, 0), (1, 6, 0), (0, 2, 3)]  # user 1 has no test link
    evaluator, rising = club(tmp_path, links, negatives), np.tile(np.arange(6.0), (6, 1))
    file = written(tmp_path / "run.txt", evaluator.dataset, [rising, rising])
    lists = load_file(tmp_path / "run.lists")["lists"]
    assert [row[row >= 0].tolist() for row in lists] == [[5, 4, 3, 2], [5, 4, 3, 0], [4, 3, 2]]
    scores = evaluator.evaluate(file)["runs"][0]["test"]
    expected = (1 + 1 / log2(5)) / (1 + 1 / log2(3)), 1 / log2(3)
    assert (scores["recall@20"], scores["ndcg@20"]) == pytest.approx((1, np.mean(expected)))


def test_ties_favour_no_id():
    lists = best_tails(
        np.arange(2000), sparse.csr_array((2000, 100), dtype=bool), lambda x: np.zeros((len(x), 100))
    )
    assert abs(np.bincount(lists.ravel()) - 400).max() < 80 and abs(lists[:, 0].mean() - 49.5) < 3


def scores_of_perfect_lists(tmp_path, between_users):
    links, negatives = [(0, 8, 0), *((*pair, 3) for pair in between_users)], [(0, 9, 0), (0, 2, 3)]
    evaluator, tables = club(tmp_path, links, negatives), np.zeros((2, 6, 6))
    tables[0, 0, 8 - 6] = 1
    tables[1][tuple(np.transpose(between_users))] = 1
    return evaluator.evaluate(written(tmp_path / "run.txt", evaluator.dataset, tables))["runs"][0]["test"]


def test_a_link_that_no_list_can_hold_is_no_miss(tmp_path):
    scores = scores_of_perfect_lists(tmp_path, [(0, 3), (0, 5), (2, 1)])  # 5 to 0 and 1 to 2 train
    assert scores["ndcg@20"] == scores["recall@20"] == 1


def test_a_relation_without_a_new_link_has_no_list_metrics(tmp_path):
    scores = scores_of_perfect_lists(tmp_path, [(0, 5), (2, 1)])
    assert "roc_auc" in scores and not any("@20" in name for name in scores)


def test_lists_count_only_beside_their_own_predictions(tmp_path, caplog):
    evaluator = Evaluator("demo-links")
    file = written(tmp_path / "run.txt", data := evaluator.dataset)
    file.write_bytes(b"\r\n".join(reversed(file.read_bytes().splitlines())))
    assert "ndcg@20" in evaluator.evaluate(file)["metrics"]
    write_predictions(file, data, np.arange(len(data.queries)))
    assert "ndcg@20" not in evaluator.evaluate(file)["metrics"] and "other predictions" in caplog.text


def changed(**arrays):
    return lambda file: save_file(load_file(file) | arrays, file)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-9]), "damaged"),
        (lambda file: file.write_text("0 1 2\n"), "damaged"),
        (changed(format_version=np.array(2)), "Upgrade hgb"),
        (changed(predictions_crc32=np.zeros(2)), "damaged"),
        (changed(lists=np.zeros((3, 20), int)), r"shape \(3, 20\)"),
    ],
)
def test_a_faulty_file_of_lists_is_refused_by_name(tmp_path, damage, cause):
    evaluator = Evaluator("demo-links")
    file = written(tmp_path / "run.txt", evaluator.dataset)
    damage(tmp_path / "run.lists")
    with pytest.raises(FileFormatError, match=f"run.lists.*{cause}"):
        evaluator.evaluate(file)


def test_a_task_without_lists_refuses_to_write_them(tmp_path):
    with pytest.raises(HGBError, match="no links to rank"):
        written(tmp_path / "run.txt", Evaluator("demo").dataset)
    assert not (tmp_path / "run.txt").exists()
