import json
from importlib.resources import files

import jsonschema
import numpy as np
import pytest

from hgb.core.errors import FileFormatError, HGBError
from hgb.evaluation import Evaluator, write_predictions
from hgb.tasks.link_prediction import all_tails
from tests.hgb_files import NEGATIVES, RESAVES, TEST_LINKS, link_files, tsv, with_line, write_folder

# The negative (1, 6), listed three times, beats every positive; all other negatives lose.
ROWS = [(*pair, 1.5) for pair in TEST_LINKS] + [(*pair, 2 if pair[1] == 6 else -1) for pair in NEGATIVES]
TEXT = tsv(ROWS)
EXPECTED = pytest.approx({"roc_auc": (1 / 4 + 1) / 2, "mrr": ((1 + 1 / 4) / 2 + 1) / 2})


@pytest.fixture
def club(tmp_path):
    return Evaluator(write_folder(tmp_path / "club", link_files()))


@pytest.fixture
def score_text(club, tmp_path):
    def score_text(text):
        (tmp_path / "run.txt").write_bytes(text.encode())
        return means(club.evaluate(tmp_path / "run.txt")["runs"][0]["test"])

    return score_text


def means(scores):
    return {key: value for key, value in scores.items() if ":" not in key}


def as_arrays(rows):
    ids = [(0, head, tail - 6) if relation == 0 else (1, head, tail) for head, tail, relation, _ in rows]
    return [row[3] for row in rows], ids


def test_a_repeated_pair_is_given_once_or_as_listed_and_counts_as_listed(club, score_text):
    for rows in (ROWS, sorted(set(ROWS))):
        assert score_text(tsv(rows)) == EXPECTED
        assert means(club.score(*as_arrays(rows))) == EXPECTED


@pytest.mark.parametrize("resave", RESAVES)
def test_the_way_a_file_is_saved_changes_nothing(score_text, resave):
    assert score_text(RESAVES[resave](TEXT)) == EXPECTED


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("head,tail,relation,score", "{0},{1},{2},{3}"),
        ("head\ttail\trelation\tscore\tnote", "{0}\t{1}\t{2}\t{3}\t"),
        ("\ufeffScore; Relation; Tail; Head", "{3}; {2}; {1}; {0}\r\n;;;"),
        (',"head","tail","relation","score"', '7,"{0}","{1}","{2}","{3:e}"'),
    ],
)
def test_csv_with_a_header(score_text, header, row):
    assert score_text("\n".join([header, *(row.format(*cells) for cells in ROWS)])) == EXPECTED


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", None, "empty"),
        (
            with_line(TEXT, 2, ""),
            None,
            "missing 1 of the 10 test pairs of club: 1 -> 9 of relation 0",
        ),
        (tsv(row for row in ROWS if row[2] == 0), None, "no row has relation 3"),
        ("head,tail,relation,score\n", None, "no rows under its header"),
        (TEXT + "5\t9\t0\t1\n" * 9, 13, "5 -> 9 of relation 0 is not a test pair"),
        (with_line(TEXT, 1, "8\t0\t0\t1"), 1, "8 -> 0 of relation 0 is not a test pair"),
        (with_line(TEXT, 2, "0\t23\t0\t1"), 2, "0 -> 23 of relation 0 is not a test pair"),
        (with_line(TEXT, 1, "0\t8\t1\t1"), 1, "relation 1 is not tested"),
        (TEXT + "0\t8\t0\t1.5\n", 13, "repeated from line 1, more often"),
        (with_line(TEXT, 8, ""), 10, "repeated from line 9, but not as often"),
        (with_line(TEXT, 10, "1\t6\t0\t0"), 10, "repeated from line 8 with another prediction"),
        *(
            (with_line(TEXT, 3, f"1\t10\t0\t{score}"), 3, "not a finite number")
            for score in ("nan", "-inf", "1e999", "", "0,5", "1_0", "tensor(1.)")
        ),
        (TEXT.replace("\t", ","), 1, "header"),
        ("head,tail,score\n0,8,1\n", 1, "column relation"),
        ("head,tail,relation,score,score\n", 1, "score twice"),
        ("head,tail,relation,score\n0,8,0,0,5\n", 2, "has 5 cells"),
        ('head,tail,relation,score\n0,8,0,"1\n', 2, "quote is not closed"),
    ],
)
def test_a_faulty_file_is_refused_with_file_line_and_cause(score_text, tmp_path, text, line, cause):
    with pytest.raises(FileFormatError, match=cause) as caught:
        score_text(text)
    assert (caught.value.file, caught.value.line) == (str(tmp_path / "run.txt"), line)


@pytest.mark.parametrize(
    ("predicted", "ids", "cause"),
    [
        (np.zeros(12), None, "shape"),
        (np.zeros((10, 1)), None, "shape"),
        ([0] * 9 + [np.nan], None, "nan in row 9"),
        (["1"] * 10, None, "not real numbers"),
        (np.zeros(10), np.zeros((10, 2), dtype=int), r"not integers like .* shape \(10, 3\)"),
        (*as_arrays(ROWS[1:]), r"missing 1 .*\[0, 0, 2\]"),
        (*as_arrays([*ROWS, (0, 8, 0, 7)]), "row 12: .*from row 0 with another prediction"),
    ],
)
def test_faulty_arrays_are_refused(club, predicted, ids, cause):
    with pytest.raises(HGBError, match=cause):
        club.score(predicted, ids)


def test_scores_are_neither_rounded_nor_squashed(club, score_text):
    rows = [(*row[:3], 1000 + row[3] * 1e-10) for row in ROWS]
    assert score_text(tsv(rows)) == EXPECTED
    assert means(club.score(*as_arrays(rows))) == EXPECTED


@pytest.mark.parametrize(("dtype", "spread"), [(np.float32, 1e-6), (np.float64, 1e-15)])
def test_written_files_score_exactly_as_their_arrays(tmp_path, dtype, spread):
    evaluator = Evaluator("demo-links")
    predicted = (1 + spread * np.random.RandomState(0).randn(len(evaluator.dataset.queries))).astype(dtype)
    write_predictions(tmp_path / "run.txt", evaluator.dataset, predicted)
    result = evaluator.evaluate(tmp_path / "run.txt")
    assert result["runs"][0]["test"] == evaluator.score(predicted)
    assert result["provenance"]["test_negatives"] == "two_hop"
    jsonschema.validate(result, json.loads(files("hgb.core").joinpath("result.schema.json").read_text()))


def test_filtered_ranks_equal_a_brute_force_in_small_chunks(monkeypatch):
    monkeypatch.setattr(all_tails, "SCORES_PER_CALL", 2000)
    evaluator = Evaluator("demo-links")
    dataset, sizes = evaluator.dataset, []
    tables = [np.random.RandomState(0).randint(40, size=(300, tails)).astype(float) for tails in (270, 300)]

    def score_tails(position, heads):
        sizes.append(tables[position][heads].size)
        return tables[position][heads]

    found = evaluator.rank_all_tails(score_tails)
    assert max(sizes) <= 2000

    answers = dataset.cache.sealed_answers(dataset.fingerprint)
    tested = answers.queries[answers.targets].tolist()
    known = set(map(tuple, tested + dataset.labelled.queries.tolist()))
    known |= {(1, t, h) for p, h, t in known if p == 1} | {(1, user, user) for user in range(300)}
    for position, relation in enumerate(dataset.task.relations):
        places = []
        for _, head, tail in (link for link in tested if link[0] == position):
            row = tables[position][head]
            rivals = row[[t for t in range(len(row)) if (position, head, t) not in known]]
            places.append(np.arange((rivals > row[tail]).sum(), (rivals >= row[tail]).sum() + 1) + 1)
        assert found[f"filtered_mrr:{relation}"] == pytest.approx(np.mean([np.mean(1 / r) for r in places]))
        assert found[f"filtered_hits@10:{relation}"] == pytest.approx(
            np.mean([np.mean(r <= 10) for r in places])
        )


def test_ranking_leaves_the_callers_scores_alone_and_refuses_faulty_ones(club):
    table = np.zeros((2, 6))
    club.rank_all_tails(lambda position, heads: table)
    assert not table.any()
    for faulty, cause in [(table + np.inf, "not finite"), (table[:, 1:], "shape")]:
        with pytest.raises(HGBError, match=cause):
            club.rank_all_tails(lambda position, heads, faulty=faulty: faulty)
    with pytest.raises(HGBError, match="no links to rank"):
        Evaluator("demo").rank_all_tails(lambda position, heads: table)
