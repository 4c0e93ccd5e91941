"""A host who moves the deadline, renames the set, corrects labels and removes submissions."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

import hgb
from hgb.datasets.importing import import_dataset
from hgb.leaderboard.board import table_key
from hgb.server.database import Database
from hgb.server.deadlines import read_deadline, spelled
from tests.hgb_files import link_files, write_folder
from tests.server.hosting import (
    CLASSES,
    EXAMINED,
    add_baseline,
    cli,
    exam_files,
    exam_rows,
    guesses,
    macro_f1,
    public_items,
    ranking,
    running,
    score,
    start,
)

pytestmark = pytest.mark.usefixtures("exam")
STORED = Path(__file__).parent / "stored"
DESCRIPTION = """
nodes:
  node: {table: n.csv, id: id}
edges:
  knows: {table: e.csv, head: {column: a, type: node}, tail: {column: b, type: node}}
target: {node: node, column: label}
split: {by: column, column: part}
"""
ALL = np.ones(300, bool)


def corrected(node):
    return np.where(np.arange(400) == node, (CLASSES + 1) % 4, CLASSES)


def contests():
    return json.loads(cli("contest", "show", "--json"))["contests"]


def entered(*words):
    with running("--dataset=./exam", *words) as server:
        return server.enter(server.token("a"), guesses(1)).json()


def imported(ids, labels):
    rows = zip(ids, labels, ["train"] * 100 + ["test"] * 300, strict=True)
    Path("n.csv").write_text("id,label,part\n" + "".join(f"n{n},c{y},{part}\n" for n, y, part in rows))
    Path("e.csv").write_text("a,b\nn0,n1\n")
    Path("set.yaml").write_text(DESCRIPTION)
    import_dataset("set.yaml", "mine", overwrite=True)


def listed(*words):
    return json.loads(cli("submissions", "list", "--json", *words))["submissions"]


def built(board, *words):
    """The ranking of a board's only table."""
    cli("leaderboard", "build", "--board", board, "--out=site", *words)
    (page,) = Path("site").glob("*-????????????.html")
    return ranking(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2030-06-30T23:59+02:00", "2030-06-30T21:59Z"),
        ("2030-06-30 23:59 Europe/Berlin", "2030-06-30T21:59Z"),
        ("2030-12-30 23:59 Europe/Berlin", "2030-12-30T22:59Z"),
        ("2030-06-30 23:59:30 UTC-05:30", "2030-07-01T05:29:30Z"),
        ("2030-06-30 23:59 UTC", "2030-06-30T23:59Z"),
        ("2030-06-30T23:59Z", "2030-06-30T23:59Z"),
    ],
)
def test_a_deadline_is_read_in_its_zone_and_as_it_is_shown(text, utc):
    assert read_deadline(text) == read_deadline(spelled(read_deadline(text))) == datetime.fromisoformat(utc)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2999-06-30 23:59", "has no time zone"),
        ("2999-06-30T23:59:30", "has no time zone"),
        ("2999-06-30", "needs a date, a time and a time zone"),
        ("2999-02-30 12:00Z", "is no time"),
        ("2999-06-30 12:00 EST", "no time zone of a place"),
        ("2999-06-30 12:00 Europe/../x", "no time zone of a place"),
        ("2030-10-27 02:30 Europe/Berlin", "skip or repeat"),
        ("2020-06-30 12:00Z", "has passed"),
    ],
)
def test_an_unclear_or_past_deadline_is_refused(text, cause):
    assert cause in start("--dataset=./exam", f"--deadline={text}", fails=True)


def test_the_host_sets_moves_and_ends_the_deadline(clock):
    clock("2030-01-01T12:00Z")
    start("--dataset=./exam")
    assert "exam: Open until its host closes it." in cli("contest", "show")
    words = ["--dataset=./exam", "--deadline=2030-02-01T12:00Z"]
    with running(*words) as server:
        cli("contest", "deadline", "2030-03-01 12:00 Asia/Tokyo")
        assert "Open until 2030-03-01 12:00 UTC+09:00" in server.get("submit.html").text
    clock("2030-02-02T12:00Z")
    with running(*words) as server:  # the same command again does not undo the move
        token = server.token()
        assert server.enter(token, guesses(1)).status_code == 201
        assert "Closed at 2030-02-02 12:00 UTC" in cli("contest", "close")
        assert server.enter(token, guesses(2)).status_code == 403
        assert "--reopen" in cli("contest", "deadline", "none", fails=True)
        start("--dataset=./exam", "--deadline=2031-01-01T12:00Z")
        assert [(each["closed"], each["part"], each["teams"]) for each in contests()] == [
            (True, "private", 1)
        ]
        cli("contest", "deadline", "none", "--reopen")
        assert server.enter(token, guesses(2)).status_code == 201
    start("--dataset=./exam", "--deadline=2031-01-01T12:00Z", "--public-share=1")
    assert [(each["deadline"], each["part"]) for each in contests()] == [
        ("2031-01-01T12:00:00+00:00", "public")
    ]


def test_a_lone_contest_takes_a_file_without_a_dataset_or_a_name():
    Path("g1.csv").write_text(exam_rows(EXAMINED, guesses(1)))
    with running("--dataset=./exam") as server:
        assert "Accepted" in server.submit(server.token(), "g1.csv")
        assert server.listed()[1]["entry"]["name"] == "g1"


def test_of_several_contests_one_must_be_named():
    start("--dataset=./exam", "--dataset", write_folder(Path("shop")))
    assert "exam, shop" in cli("contest", "close", fails=True)
    cli("contest", "close", "--dataset=shop")
    assert [each["closed"] for each in contests()] == [False, True]


def test_a_renamed_set_with_a_corrected_label_stays_one_table(caplog):
    add_baseline("base", guesses(9, 0.1))
    first, public = entered("--board=leaderboard"), public_items()
    classes = corrected(100 + np.flatnonzero(public & (guesses(1) == CLASSES[100:]))[0])
    write_folder(Path("exam").rename("finals"), exam_files(classes))
    with running("--dataset=./finals", "--board=leaderboard") as server:
        assert "finals was hosted as exam" in caplog.text
        assert "Rescored its 1 submission" in caplog.text
        assert (public_items("finals") == public).all()
        now = server.listed()[1]
        assert score(first["result"]) > score(now) == macro_f1(guesses(1), public, classes[100:])
        page = server.enter(server.token(), guesses(2, 0.9), dataset="finals", name="new").json()["page"]
        assert [name for _, name in ranking(server.get(page).text)] == ["new", "a model", "base"]
        assert server.get(first["page"]).url.endswith(page)
    cli("leaderboard", "export", "--board=final")
    assert "All 3 entries match" in cli("leaderboard", "verify", "--board=final", "--dataset=./finals")
    write_folder(Path("finals"), exam_files())
    assert "other test answers" in cli(
        "leaderboard", "verify", "--board=final", "--dataset=./finals", fails=True
    )


@pytest.mark.parametrize("place", ["./exam", "mine"])
def test_labels_corrected_after_the_close_change_the_ranking_without_a_server(place, caplog):
    def give(classes):
        return (
            imported(range(400), classes)
            if place == "mine"
            else write_folder(Path("exam"), exam_files(classes))
        )

    def table(name, classes):
        ids, names = ("n", "c") if place == "mine" else ("", "")
        rows = (f"{ids}{node},{names}{each}\n" for node, each in zip(EXAMINED, classes, strict=True))
        Path(name).write_text("id,class\n" + "".join(rows))
        return name

    give(CLASSES)
    right, name = np.concatenate([CLASSES[:100], guesses(5, 0.6)]), Path(place).name
    cli("leaderboard", "add", table("c.csv", guesses(5, 0.7)), "--dataset", place, "--name=base")
    with running("--dataset", place, "--board=leaderboard") as server:
        for team, classes in (("old", CLASSES), ("new", right)):
            file = table("a.csv", classes[100:])
            server.submit(server.token(team), file, "--dataset", name, "--name", team)
    cli("contest", "close")
    cli("leaderboard", "export", "--board=final")
    assert [each for _, each in built("final")] == ["old", "base", "new"]
    earlier = hgb.load_dataset(place).cache.folder.name
    earlier = f"mine@{earlier}" if place == "mine" else shutil.copytree("exam", "before/exam")
    before = Path("hgb.sqlite").read_bytes()

    give(right)
    for command in (["build"], ["build", "--dataset", place], ["verify", "--dataset", place]):
        assert "xport" in cli("leaderboard", *command, "--board=final", fails=True)
    assert built("final", "--dataset", earlier)[0][1] == "old"
    with running("--board=final", "--db=other.sqlite") as server:
        assert f'href="{name}-' not in server.get("index.html").text
    if place == "mine":
        assert f"1 of 1 verified only against {earlier}" in cli("leaderboard", "verify", "--dataset=mine")
    assert [each["score"] == 1 for each in listed()] == [False, True]
    assert "has changed since it was last hosted" in caplog.text
    cli("leaderboard", "export", "--board=final")
    assert [each for _, each in built("final")] == ["new", "base", "old"]
    said = cli("leaderboard", "verify", "--board=final", "--dataset", place)
    assert said == "All 3 entries match their predictions.\n"
    assert Path("hgb.sqlite").read_bytes() == before
    with running("--board=leaderboard") as server:
        assert score(server.listed()[2]) == 1


@pytest.mark.parametrize("by", ["host", "deadline"])
def test_closing_rescores_under_a_server_that_has_the_old_labels(clock, by):
    clock("2030-01-01T12:00Z")
    add_baseline("base", guesses(9))
    with running("--dataset=./exam", "--board=leaderboard", "--deadline=2030-02-01T12:00Z") as server:
        page = server.enter(server.token(), guesses(1), guesses(2)).json()["page"]
        write_folder(Path("exam"), exam_files(np.concatenate([CLASSES[:100], guesses(9)])))
        if by == "host":
            cli("contest", "close")
        else:
            clock("2030-02-02T12:00Z")
            server.get(page)
        add_baseline("later", guesses(8))
        assert [name for _, name in ranking(server.get(page).text)] == ["base", "a model"]
        assert Database(server.db).baselines()[0].scores["private"][0]["macro_f1"] == 1


def test_a_set_that_is_replaced_damaged_or_gone_leaves_the_stored_scores(caplog):
    stored = score(entered()["result"])
    for change, said in [
        (lambda: Path("exam/label.dat.test").write_text(exam_rows([100], [0])), "now has other test items"),
        (lambda: Path("exam/label.dat.test").write_text("?"), "cannot be checked for changes"),
        (lambda: shutil.rmtree("exam"), "has moved or gone"),
    ]:
        change()
        assert "Wrote" in cli("leaderboard", "export", "--board=final")
        assert said in caplog.text
        assert (listed()[0]["score"], built("final")[0][1]) == (stored, "a model")
    assert caplog.text.count("now than its exported entries are scored on") == 1


def test_a_run_on_the_download_from_before_a_training_label_changed_still_submits(caplog):
    with running("--dataset=./exam") as server:
        Path("exam.npz").write_bytes(server.get("api/v1/datasets/exam.npz").content)
        server.enter(token := server.token(), guesses(1))
    hgb.run("majority", "exam.npz", out="run")
    (row,) = hgb.table(["run"], "table", datasets=["./exam"])["datasets"][0]["rows"]
    assert row["metrics"]["micro_f1"]["mean"] > 0  # the host can score it on the whole set
    write_folder(Path("exam"), exam_files(corrected(0)))
    with running("--dataset=./exam") as server:
        assert "Its download has changed too" in caplog.text
        assert "Accepted" in server.submit(token, "run")
        assert len({each["dataset_fingerprint"] for each in server.listed().values()}) == 1


@pytest.mark.parametrize("words", [[], ["--share-ids"]])
def test_predictions_on_a_download_from_before_a_new_node_moved_the_ids_keep_their_scores(words):
    def host(tutors):
        imported(range(400), CLASSES)
        Path("t.csv").write_text("id\n" + "".join(f"t{n}\n" for n in range(tutors)))
        Path("set.yaml").write_text(DESCRIPTION.replace("nodes:", "nodes:\n  tutor: {table: t.csv, id: id}"))
        import_dataset("set.yaml", "mine", overwrite=True)
        return running("--dataset=mine", *words)

    def table(first):
        return {"a.csv": "id,class\n" + "".join(f"{first + n},c{y}\n" for n, y in enumerate(guesses(1)))}

    def scores(server, first):
        sent = server.post(server.token(), table(first), dataset="mine").json()["result"]
        return [score(sent), score(json.loads(server.submit(server.token(), "run", "--json"))["result"])]

    with host(5) as server:
        Path("mine.npz").write_bytes(server.get("api/v1/datasets/mine.npz").content)
        hgb.run("random", "mine.npz", seeds=1, out="run")
        before = scores(server, 105)
    assert before[0] > 0.45 > before[1]
    with host(6), host(8) as server:
        assert scores(server, 105) == scores(server, 106) == scores(server, 108) == before
        assert server.post(server.token(), table(107), dataset="mine").status_code == 400


def test_a_teams_settings_are_shown_only_after_the_close():
    with running("--dataset=./exam") as server:
        Path("exam.npz").write_bytes(server.get("api/v1/datasets/exam.npz").content)
        hgb.run("mlp", "exam.npz", seeds=1, settings={"epochs": 1, "hidden": 37}, out="run")
        answer = json.loads(server.submit(server.token(), *Path("run").glob("[!.]*"), "--json"))
        routes = table_key(answer["result"]) + ".html", "api/v1/submissions"
        for is_closed in (False, True):
            assert [
                "hidden" + end in server.get(at).text for at, end in zip(routes, ["=37", '":37'], strict=True)
            ] == [is_closed] * 2
            cli("leaderboard", "export", "--board=final")
            cli("leaderboard", "verify", "--board=final", "--dataset=./exam")
            cli("contest", "close")


def test_a_runs_weights_are_not_sent_with_its_files():
    with running("--dataset=./exam", "--max-mb=1") as server:
        Path("exam.npz").write_bytes(server.get("api/v1/datasets/exam.npz").content)
        hgb.run("mlp", "exam.npz", seeds=1, settings={"epochs": 1, "hidden": 600, "layers": 3}, out="run")
        (weights,) = Path("run").glob("*.safetensors")
        assert weights.stat().st_size > 1.1e6
        answer = server.submit(token := server.token(), *Path("run").iterdir(), "--json")
        assert json.loads(answer)["result"]["model"] == "mlp"
        assert "is no prediction file" in server.submit(token, weights, fails=True)


def test_the_list_ranks_the_final_entries():
    with running("--dataset=./exam") as server:
        for team, right in [("a", 0.3), ("b", 0.9), ("c", 0.9), ("d", 0.6)]:
            server.enter(token := server.token(team), guesses(1, right))
        server.enter(token, guesses(2, 0))
    assert {row["rank"] for row in listed()} == {None}
    cli("contest", "close")
    assert [row["rank"] for row in listed()] == [4, 1, 1, 3, None]
    assert "final, rank 4" in cli("submissions", "list").splitlines()[2]


def test_a_baseline_that_is_added_again_after_a_correction_stands_once(caplog):
    add_baseline("base", guesses(9, 0))
    entered("--board=leaderboard")
    write_folder(Path("exam"), exam_files(corrected(0)))
    add_baseline("base", CLASSES[100:])
    start("--dataset=./exam", "--board=leaderboard")
    cli("leaderboard", "export", "--board=final")
    (file,) = Path("final").rglob("base*.json")
    assert score(json.loads(file.read_text())) == 1
    assert "has its name and is newer" in caplog.text
    start("--dataset=./exam")
    assert "Without --board, the 1 baseline(s) leave" in caplog.text


def test_a_server_that_has_the_old_labels_stores_nothing():
    with running("--dataset=./exam") as old:
        write_folder(Path("exam"), exam_files(corrected(100)))
        start("--dataset=./exam")
        assert old.enter(old.token(), guesses(1)).status_code == 503


def test_other_test_items_are_another_contest(caplog):
    entered()
    before = Path("hgb.sqlite").read_bytes()
    write_folder(Path("second"), exam_files(corrected(0)))
    assert "host it once under the name exam" in start("--dataset=./second", fails=True)
    write_folder(Path("exam"), {"label.dat.test": exam_rows(EXAMINED[1:], CLASSES[101:])})
    assert "other test items or classes than its open contest" in start("--dataset=./exam", fails=True)
    assert Path("hgb.sqlite").read_bytes() == before
    start("--dataset", shutil.copytree("exam", "third"), "--db", shutil.copy("hgb.sqlite", "copy.sqlite"))
    assert "third has other test items than the open contest exam" in caplog.text
    cli("contest", "close")
    start("--dataset=./exam")
    assert "than before, so it is another contest" in caplog.text
    assert [(each["closed"], each["submissions"]) for each in contests()] == [(True, 1), (False, 0)]


def test_the_same_positions_under_other_ids_are_other_test_items():
    imported(range(400), CLASSES)
    with running("--dataset=mine") as server:
        rows = "id,class\n" + "".join(f"n{node},c0\n" for node in EXAMINED)
        assert server.post(server.token(), {"a.csv": rows}, dataset="mine").status_code == 201
    imported(range(400), corrected(150))
    start("--dataset=mine")
    imported([*range(399), 999], corrected(399))
    assert "another contest" in start("--dataset=mine", fails=True)


def test_a_baseline_from_before_the_test_labels_were_corrected_is_rescored():
    add_baseline("early", guesses(9))
    write_folder(Path("exam"), exam_files(np.concatenate([CLASSES[:100], guesses(9)])))
    start("--dataset=./exam", "--board=leaderboard")
    cli("leaderboard", "export", "--board=final")
    (file,) = Path("final").rglob("*.json")
    assert score(json.loads(file.read_text())) == 1


def test_a_baseline_on_other_training_data_is_held_back_while_the_contest_runs(caplog):
    add_baseline("stale", guesses(9))
    write_folder(Path("exam"), exam_files(corrected(0)))
    with running("--dataset=./exam", "--board=leaderboard") as server:
        assert "stale" not in server.get("index.html").text
    assert "Left out leaderboard" in caplog.text


def test_a_baseline_shows_no_whole_score_while_its_set_is_not_hosted():
    add_baseline("base", guesses(9))
    page = entered("--board=leaderboard")["page"]
    with running("--board=leaderboard") as server:
        assert hgb.load_dataset("./exam").fingerprint[:12] not in server.get("index.html").text
        assert f"{100 * macro_f1(guesses(9), public_items()).expected:.2f}" in server.get(page).text


def test_removal_restoration_and_deletion_show_at_once():
    add_baseline("base", guesses(9, 0))
    with running("--dataset=./exam", "--board=leaderboard") as server:
        token = server.token("a")
        page, *_ = (
            server.enter(token, guesses(at, at / 3), name=f"m{at}").json()["page"] for at in (3, 2, 1)
        )

        def shown():
            cli("leaderboard", "export", "--board=final")
            live = ranking(server.get(page).text)
            assert built("final") == live
            assert {each["entry"]["name"] for each in server.listed().values()} == {n for _, n in live} - {
                "base"
            }
            return {name for _, name in live}

        assert shown() == {"m1", "m2", "m3", "base"}
        assert "no submission 9" in cli("submissions", "remove", 2, 9, fails=True)
        cli("submissions", "remove", 1)
        assert shown() == {"m1", "m2", "base"}
        assert "removed" in cli("submissions", "list").splitlines()[2]
        assert "which the host removed" in server.enter(token, guesses(3, 1)).json()["detail"]
        cli("submissions", "restore", 1)
        with closing(sqlite3.connect("hgb.sqlite")) as db, db:
            db.execute("DELETE FROM submissions WHERE id = 2")
        cli("leaderboard", "remove", "base")
        # The server notices without a request.
        assert any(not Database(server.db).baselines() or time.sleep(0.1) for _ in range(600))
        assert shown() == {"m1", "m3"}


@pytest.mark.parametrize("board", ["final", "leaderboard"])
def test_the_live_board_the_export_and_the_build_agree(board):
    add_baseline("base", guesses(9, 0.1))
    (original,) = Path("leaderboard").rglob("*.json")
    before = original.read_bytes()
    with running("--dataset=./exam", "--board=leaderboard") as server:
        page = server.enter(server.token("z"), guesses(1, 0.8), name="z leader").json()["page"]
        server.enter(server.token("a"), guesses(1, 0.8), name="a copy")
        assert "1 of 1 run is in submission 1 (z)" in cli("submissions", "list")
        for _ in ("open", "closed"):
            cli("leaderboard", "export", "--board", board)
            live = ranking(server.get(page).text)
            assert [name for _, name in live] == ["z leader", "a copy", "base"]
            assert live[0][0] == live[1][0]
            assert built(board) == live
            assert "entries match" in cli("leaderboard", "verify", "--board", board, "--dataset=./exam")
            cli("contest", "close")
    assert "Final ranking" in Path("site", page).read_text(encoding="utf-8")
    secrets = Database(Path("hgb.sqlite")).contests()[0].key, hgb.load_dataset("./exam").fingerprint[:12]
    assert not any(
        secret.encode() in each.read_bytes() for secret in secrets for each in Path("site").iterdir()
    )
    assert original.read_bytes() == before
    for words in (["--dataset=./exam"], [], ["--db=new.sqlite"]):
        with running("--board", board, *words) as server:
            assert ranking(server.get(page).text) == live
            assert server.get("index.html").text.count('href="exam-') == 1


def test_the_host_alone_learns_who_first_sent_each_run(caplog):
    one, two, three, weak = guesses(1, 0.9), guesses(2, 0.9), guesses(3, 0.6), guesses(4, 0)
    with running("--dataset=./exam") as server:
        tokens = {name: server.token(name) for name in ("beta", "copier", "third", "honest")}
        for team, *runs in [
            ("beta", one, two, three),
            ("copier", two, one),
            ("third", two, one),
            ("beta", one),
            ("honest", weak, three),
            ("honest", CLASSES[100:]),
            ("third", weak, three, guesses(6, 0)),
        ]:
            answer = server.enter(tokens[team], *runs)
            assert (answer.status_code, answer.json()["remarks"]) == (201, [])
    cli("submissions", "remove", 1)
    shared = [[(each["id"], each["runs"]) for each in row["shared_runs"]] for row in listed()]
    assert shared == [[], [(1, 2)], [(1, 2)], [], [(1, 1)], [], [(1, 1), (5, 1)]]
    assert "2 of 2 runs are in submission 1 (beta)" in cli("submissions", "list").splitlines()[4]
    for command in (["contest", "close"], ["leaderboard", "export"]):
        caplog.clear()
        cli(*command)
        assert [each.partition(" is ranked")[0] for each in caplog.messages] == [
            "Submission 2 (copier)",
            "Submission 3 (third)",
        ]


def test_scores_on_different_parts_never_share_a_table():
    entered()
    cli("leaderboard", "export", "--board=final")
    import_dataset("exam", "exam")
    assert "public part of a contest" in cli("table", "final", "--out=table", "--dataset=./exam", fails=True)
    Path("hgb.sqlite").unlink()
    entered()
    assert "Choose another --board" in cli("leaderboard", "export", "--board=final", fails=True)
    cli("leaderboard", "export", "--board=final/more")
    assert "different parts" in cli("leaderboard", "build", "--board=final", fails=True)


def test_a_contest_of_the_first_release_goes_on_as_it_was(caplog):
    """Its set was hosted, exported, and hosted again with one label corrected, which split the table."""
    shutil.copy(STORED / "v1/contest.sqlite", "hgb.sqlite")
    shutil.copytree(STORED / "v1/export", "export")
    write_folder(Path("club"), link_files())
    stored = {each.id: each.entry for each in Database(Path("hgb.sqlite"), only_read=True).submissions()}
    hgb.run("majority", STORED / "v1/exam.npz", out="run")
    with running("--dataset=./exam", "--dataset=./club", "--board=export") as server:
        assert "took 1 submission(s) on other data named exam" in caplog.text
        for number, entry in server.listed().items():
            assert {key: entry[key] for key in stored[number]} | {"entry": {}} == stored[number] | {
                "entry": {}
            }
            assert entry["entry"].items() >= stored[number]["entry"].items()
        assert list(server.listed()) == [1, 2, 3, 4, 5]
        cli("tokens", "revoke", "team-a")
        token = server.token("team-a")
        assert server.enter(token, guesses(1)).json()["id"] == 1
        answer = json.loads(server.submit(token, "run", "--json"))
        assert answer["result"]["dataset_fingerprint"] == stored[1]["dataset_fingerprint"]
        shown = ranking(server.get(answer["page"].rpartition("/")[2]).text)
        assert [name.lower() for _, name in shown] == ["second", "second", "first", "majority"]

    write_folder(Path("exam"), exam_files(classes := corrected(100)))
    with running("--dataset=./exam") as server:
        entries = server.listed()
        assert score(entries[1]) == macro_f1(guesses(1), ALL, classes[100:])
        assert (
            len({each["dataset_fingerprint"] for each in entries.values() if each["dataset"] == "exam"}) == 1
        )
    cli("leaderboard", "export", "--board=export")
    assert "All 6 entries" in cli(
        "leaderboard", "verify", "--board=export", "--dataset=./exam", "--dataset=./club"
    )


def test_a_stored_contest_keeps_its_draw():
    shutil.copy(STORED / "v2/submissions.sqlite", "hgb.sqlite")
    with running("--dataset", write_folder(Path("shop"))) as server:
        assert server.listed()[2]["entry"]["contest"]["scoring"].startswith(
            "Scores are on the public part, 2 of 8"
        )
    assert public_items("shop").nonzero()[0].tolist() == [0, 1]
