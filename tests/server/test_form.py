"""The upload form, in a browser."""

import json
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
import requests

import hgb
from tests.hgb_files import with_line, write_folder
from tests.server.hosting import (
    CLASSES,
    EXAMINED,
    PERFECT,
    QUOTA,
    add_baseline,
    cli,
    exam_files,
    exam_rows,
    guesses,
    public_items,
    ranking,
    running,
)
from tests.server.proxy import tls_proxy

HOSTILE = "\"'></pre><img src=x onerror=alert(1)>"
MARKUP = "img, i, [onerror]"


@pytest.fixture
def page(browser, server):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(server.url)
    page.get_by_role("link", name="Submit", exact=True).click()
    yield page
    page.close()
    assert errors == []


def send(page, token, files, name="", notes="", dataset="shop", clicks=1):
    """The outcome's text."""
    page.fill("#token", token)
    page.select_option("[name=dataset]", dataset)
    page.fill("[name=name]", name)
    page.fill("[name=notes]", notes)
    if isinstance(files, dict):
        files = [{"name": file, "mimeType": "text/plain", "buffer": t.encode()} for file, t in files.items()]
    page.set_input_files("[name=files]", files)
    page.click("button[type=submit]", click_count=clicks)
    return page.locator("#outcome.accepted, #outcome.warning").inner_text()


def test_the_form_shows_refusals_and_then_leads_to_the_table(page, token):
    run = {"a.txt": PERFECT}
    assert "token is missing, wrong or revoked" in send(page, "wrong", run, "by form")
    assert "a.txt, line 2" in send(page, token, {"a.txt": with_line(PERFECT, 2, "?")}, "by form")
    assert "U+200B ZERO WIDTH SPACE" in send(page, token, run, "by\u200bform")
    assert "a.parquet: is a .parquet file" in send(page, token, {"a.parquet": "PAR1"}, "by form")
    posts = []
    page.on("request", lambda request: posts.append(request))
    assert "The largest is big.txt" in send(page, token, run | {"big.txt": "\n" * 1_000_000}, "by form")
    assert posts == []
    outcome = send(page, token, run, "by form")
    assert "100.00" in outcome
    assert f"left today: {QUOTA - 1}" in outcome
    page.click("#outcome a")
    assert "100.00" in page.locator("tr", has_text="by form").first.inner_text()


def test_a_double_click_stores_one_entry(page, server, token):
    before = max(server.listed(), default=0)
    assert f"left today: {QUOTA - 1}" in send(page, token, {"a.txt": PERFECT}, "twice", clicks=2)
    assert "count only once" in send(page, token, {"b.txt": PERFECT}, "again")
    assert len(server.listed(before)) == 1


def test_all_the_files_of_a_runs_folder_can_be_chosen(page, server, token, tmp_path):
    hgb.run("majority", server.folder / "shop", seeds=2, out=tmp_path, floors=False)
    (tmp_path / "model_1.safetensors").write_bytes(bytes(2_000_000))
    (tmp_path / "notes.txt").write_text("to do")
    assert "notes.txt is not one of them" in send(page, token, list(tmp_path.iterdir()))
    (tmp_path / "notes.txt").unlink()
    assert {each.suffix for each in tmp_path.iterdir()} == {".json", ".safetensors", ".txt"}
    assert "Accepted" in send(page, token, list(tmp_path.iterdir()))


def test_on_a_phone_the_answer_comes_into_view(page):
    page.set_viewport_size({"width": 360, "height": 560})
    send(page, "wrong", {"a.txt": PERFECT}, "a")
    box = page.locator("#outcome").bounding_box()
    assert 0 <= box["y"] <= 560 - box["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_form_says_when_the_server_is_down(page, exam):
    with running("--dataset=./exam") as server:
        page.goto(f"{server.url}/submit.html")
    assert "The server did not answer" in send(page, "any", {"a.txt": PERFECT}, "a", dataset="exam")


def test_a_contest_runs_to_its_end_behind_a_tls_proxy_under_a_prefix(browser, exam, tmp_path, monkeypatch):
    add_baseline("base", guesses(9, 0))
    page, faults = browser.new_page(ignore_https_errors=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("response", lambda each: each.status == 418 and faults.append(each.url))

    def enter(token, name, guess):
        page.get_by_role("link", name="Submit", exact=True).click()
        return send(page, token, {"a.txt": exam_rows(EXAMINED, guess)}, name, dataset="exam")

    def names():
        page.reload()
        return page.locator("#entries tbody .name").all_inner_texts()

    with ExitStack() as stack:
        behind = stack.enter_context(ExitStack())
        server = behind.enter_context(running("--dataset=./exam", "--board=leaderboard"))
        url, certificate = stack.enter_context(tls_proxy(server.url, tmp_path))
        leader, copier, public = server.token("z"), server.token("a"), public_items()
        assert page.goto(f"{url}/no/such/page.html").status == 404
        assert page.locator("header").evaluate("header => getComputedStyle(header).display") == "flex"
        page.get_by_role("link", name="front page").click()
        link = page.get_by_role("link", name="exam.npz").evaluate("link => link.href")
        Path("exam.npz").write_bytes(requests.get(link, verify=certificate, timeout=60).content)
        assert hgb.load_dataset("exam.npz").hidden

        overfitted = np.where(public, CLASSES[100:], guesses(1, 0.3))
        assert "On the public part: Macro-F1 100.00" in enter(leader, "leader", overfitted)
        enter(copier, "copy", overfitted)
        page.click("#outcome a")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        Path("a.txt").write_text(exam_rows(EXAMINED, guesses(2, 0.7)))
        words = ["--server", url, "--token", server.token("s"), "--dataset=exam", "--name=steady"]
        assert page.url in cli("submit", "a.txt", *words)
        assert names() == ["leader", "copy", "steady", "base"]
        assert page.locator("#entries tbody .id").all_inner_texts() == ["#1", "#2", "#3"]
        assert "Provisional ranking" in page.inner_text("#contest")

        cli("submissions", "remove", 1)
        assert names() == ["copy", "steady", "base"]
        cli("submissions", "restore", 1)
        table = page.url
        page.goto(f"{url}/submit.html")
        assert "id,class, and each test node has one row" in page.inner_text(".format")
        assert "“class0”, “class1”, “class2”, “class3”" in page.inner_text(".format")
        cli("contest", "close")
        late = {"a.txt": exam_rows(EXAMINED, guesses(3))}
        assert "takes no more submissions" in send(page, leader, late, "late", dataset="exam")
        closed = requests.get(page.url, verify=certificate, timeout=60).text
        assert "<form" not in closed and "No more submissions are taken" in closed
        assert "Final ranking" in (final := requests.get(table, verify=certificate, timeout=60).text)
        assert [name for _, name in ranking(final)] == ["steady", "leader", "copy", "base"]
        behind.close()
        assert "answered 502" in send(page, leader, {"a.txt": PERFECT}, "a", dataset="exam")
    cli("leaderboard", "export", "--board=final")
    cli("leaderboard", "build", "--board=final")
    page.goto((tmp_path / "site" / table.rpartition("/")[2]).as_uri())
    assert names() == ["steady", "leader", "copy", "base"]
    page.close()
    assert faults == []


def test_the_table_follows_a_rename_a_corrected_label_and_a_deletion_by_sql(page, exam):
    def names():
        return page.locator("#entries tbody .name").all_inner_texts()

    right = np.concatenate([CLASSES[:100], guesses(5, 0.6)])
    with running("--dataset=./exam") as server:
        for name, classes in (("old", CLASSES), ("new", right)):
            page.goto(f"{server.url}/submit.html")
            send(
                page, server.token(name), {"a.txt": exam_rows(EXAMINED, classes[100:])}, name, dataset="exam"
            )
        page.click("#outcome a")
        page.wait_for_selector("#entries", state="attached")
        bookmark = page.url.removeprefix(server.url)
        assert names() == ["old", "new"]
    write_folder(exam.rename("finals"), exam_files(right))
    with running("--dataset=./finals") as server:
        page.goto(server.url + bookmark)
        assert "finals" in page.inner_text("h1")
        assert names() == ["new", "old"]
        with closing(sqlite3.connect(server.db)) as db, db:
            db.execute("DELETE FROM submissions WHERE id = 2")
        page.reload()
        assert names() == ["old"]
        page.goto(server.url)
        assert (
            len(
                set(
                    page.locator("a[href^=finals-], a[href^=exam-]").evaluate_all(
                        "all => all.map(a => a.pathname)"
                    )
                )
            )
            == 1
        )


def test_submitted_text_stays_text_in_every_page(page, server):
    token, file = server.token(f"who {HOSTILE}"), "<img src=x onerror=alert(1)>'\".txt"
    assert "<img src=x onerror=alert(1)>" in send(page, token, {file: HOSTILE}, "a")
    assert page.locator(MARKUP).count() == 0

    result = hgb.Evaluator(server.folder / "shop").evaluate([0] * 8)
    result |= {"model": f"model {HOSTILE}", "overrides": {HOSTILE: HOSTILE}}
    result["provenance"] |= {"device": f"device {HOSTILE}", "hgb": HOSTILE}
    result["runs"][0]["file"] = file
    files = {file: PERFECT, "result.json": json.dumps(result)}
    assert "Accepted" in send(page, token, files, f"name {HOSTILE}", f"notes {HOSTILE}")
    page.click("#outcome a")
    page.wait_for_selector("table")
    text = page.locator("main").text_content()
    assert all(f"{each} {HOSTILE}" in text for each in ("who", "name", "notes", "device"))
    assert page.locator(MARKUP).count() == 0

    # The front page shows only a table's best entry, so this one gets a table of its own.
    answer = server.post(token, {"a.txt": PERFECT}, dataset="<i> & 'é' #1", name=f"best {HOSTILE}").json()
    page.goto(server.url)
    assert f"best {HOSTILE}" in page.locator("main").text_content()
    assert page.locator(MARKUP).count() == 0
    for name in ("submit.html", answer["page"]):
        assert page.goto(f"{server.url}/{name}").ok
        assert page.locator(MARKUP).count() == 0
