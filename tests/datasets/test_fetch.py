"""Downloads, against a server on the loopback address."""

import hashlib
import json
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import asdict, replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from hgb.core.errors import HGBError
from hgb.datasets import download, load, load_dataset, releases
from hgb.datasets.fetch import fetch
from hgb.datasets.registry import DatasetSpec, registry
from hgb.evaluation import Evaluator
from tests.hgb_files import small_files, with_line, write_folder, write_zip

SPEC = DatasetSpec(
    name="Shop",
    task="node_classification",
    origin="unverified",
    description="",
    terms="",
    node_types={"user": 20, "item": 6, "tag": 2},
    relations={"user-buys-item": 20, "item-has-tag": 6},
    classes=["a", "b", "c"],
    files={name: hashlib.sha256(text.encode()).hexdigest() for name, text in small_files().items()},
)
EDITED = small_files() | {"label.dat.test": with_line(small_files()["label.dat.test"], 1, "12\t\t0\t1")}
UNHASHED = replace(SPEC, files=SPEC.files | {"label.dat": None, "link.dat": None})
MISCOUNTED = small_files() | {"link.dat": with_line(small_files()["link.dat"], 1, "")}


def reply(body=b"", status=200, kind="application/zip", length=None, delay=0, retry_after=None):
    def send(handler):
        time.sleep(delay)
        handler.send_response(status)
        handler.send_header("Content-Type", kind)
        handler.send_header("Content-Length", str(length or len(body)))
        if retry_after is not None:
            handler.send_header("Retry-After", retry_after)
        handler.end_headers()
        handler.wfile.write(body)

    return send


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        replies = self.server.replies.get(self.path, [reply(status=404)])
        (replies.pop(0) if len(replies) > 1 else replies[0])(self)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    """Answers each path with its `replies` in turn, and is the mirror."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.requests, server.pauses = {}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HGB_MIRROR", f"{server.url}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download._download.retry, "sleep", server.pauses.append)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def zipped(tmp_path):
    return lambda files=None: write_zip(tmp_path / "served.zip", files, prefix="Shop/").read_bytes()


@pytest.fixture
def registered(monkeypatch):
    for module in (load, releases):
        monkeypatch.setattr(module, "registry", lambda: {SPEC.name: SPEC})


def landed(home):
    return [path.name for path in (home / "downloads").iterdir() if path.name != ".locks"]


def serve_files(server, files):
    server.replies = {f"/Shop/{name}": [reply(text.encode())] for name, text in files.items()}
    server.requests.clear()


def fetched(server):
    return {path.removeprefix("/Shop/") for path in server.requests if path != "/Shop.zip"}


def test_a_registered_set_is_downloaded_once(server, zipped, registered, private_home):
    server.replies["/Shop.zip"] = [reply(zipped())]
    dataset = load_dataset("shop")
    assert (dataset.name, dataset.origin, dataset.task.target) == ("Shop", "unverified", "user")
    shutil.rmtree(private_home / "cache")
    assert Evaluator(dataset).score(dataset.queries % 3)["micro_f1"] == 1
    shutil.rmtree(private_home / "downloads")
    assert load_dataset("shop").fingerprint == dataset.fingerprint
    assert server.requests == ["/Shop.zip"]


def test_a_set_known_only_by_its_file_hashes_is_recognised_at_a_path(tmp_path, registered):
    assert load_dataset(write_folder(tmp_path / "copy")).official_name == "Shop"
    assert load_dataset(write_folder(tmp_path / "edited", EDITED)).official_name is None


def test_a_mirror_may_serve_single_files(server, private_home):
    serve_files(server, small_files())
    fetch(SPEC)
    assert landed(private_home) == ["Shop"]


def test_a_mirror_may_be_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HGB_MIRROR", str(tmp_path))
    write_folder(tmp_path / "Shop", EDITED)
    with pytest.raises(HGBError, match=f"{tmp_path}/Shop/label.dat.test: its SHA-256"):
        fetch(SPEC)
    write_folder(tmp_path / "Shop")
    assert fetch(SPEC).sha256("label.dat.test") == SPEC.files["label.dat.test"]


BAD_REPLIES = {
    "404": lambda zipped: reply(status=404),
    "503": lambda zipped: reply(status=503),
    "web page": lambda zipped: reply(b"<html>Quota exceeded</html>", kind="text/html; charset=utf-8"),
    "cut off": lambda zipped: reply(zipped()[:500], length=len(zipped())),
    "not a complete zip": lambda zipped: reply(zipped()[:500]),
    "points outside": lambda zipped: reply(zipped(small_files() | {"../../evil": "x"})),
    "SHA-256": lambda zipped: reply(zipped(EDITED)),
    "releases of 2022": lambda zipped: reply(zipped(EDITED | {"label.dat.test_full": ""})),
}


@pytest.mark.parametrize("cause", BAD_REPLIES)
def test_a_bad_source_leaves_nothing_and_says_what_to_do(server, zipped, private_home, cause):
    server.replies["/Shop.zip"] = [BAD_REPLIES[cause](zipped)]
    with pytest.raises(HGBError, match=f"{server.url}/Shop.zip.*: .*{cause}") as caught:
        fetch(replace(SPEC, archives=[f"{server.url}/original.zip"]))
    assert f"{server.url}/original.zip" in str(caught.value)
    assert str(private_home / "manual" / "Shop.zip") in str(caught.value)
    assert "/original.zip" not in server.requests
    assert server.requests.count("/Shop.zip") == (3 if cause in ("503", "cut off") else 1)
    assert landed(private_home) == []


def test_sources_are_tried_in_turn(server, zipped, monkeypatch):
    replies = [*(make(zipped) for make in BAD_REPLIES.values()), reply(zipped()), reply(zipped())]
    server.replies = {f"/{i}": [one] for i, one in enumerate(replies)}
    monkeypatch.delenv("HGB_MIRROR")
    fetch(replace(SPEC, archives=[server.url + path for path in server.replies]))
    assert list(dict.fromkeys(server.requests)) == list(server.replies)[:-1]


def test_passing_faults_are_retried(server, zipped, private_home):
    server.replies["/Shop.zip"] = [reply(status=503), BAD_REPLIES["cut off"](zipped), reply(zipped())]
    fetch(SPEC)
    assert landed(private_home) == ["Shop.zip"]


def test_downloads_have_a_limit(server, zipped, monkeypatch):
    server.replies["/Shop.zip"] = [reply(zipped())]
    monkeypatch.setattr(download, "MAX_DOWNLOAD_BYTES", 100)
    with pytest.raises(HGBError, match="over the limit"):
        fetch(SPEC)


def test_a_damaged_or_unfinished_download_is_replaced(server, zipped, private_home):
    server.replies["/Shop.zip"] = [reply(zipped())]
    write_folder(private_home / "downloads" / "Shop.part")
    (private_home / "downloads" / "Shop.zip").write_bytes(b"PK")
    assert fetch(SPEC).path.read_bytes().startswith(b"PK\3\4")
    assert landed(private_home) == ["Shop.zip"]


def test_files_put_in_place_by_hand_are_verified_and_used(private_home):
    (private_home / "manual").mkdir()
    path = write_zip(private_home / "manual" / "Shop.zip", EDITED)
    with pytest.raises(HGBError, match="SHA-256"):
        fetch(SPEC)
    assert path.exists()
    write_zip(path)
    assert fetch(SPEC).path == path


def test_two_processes_at_once_download_once(server, zipped):
    server.replies["/Shop.zip"] = [reply(zipped(), delay=0.3)]
    code = (
        "import json, sys; from hgb.datasets import fetch, load_dataset, registry;"
        "registry.registry()['Shop'] = registry.DatasetSpec(**json.loads(sys.argv[1]));"
        "print('ready', flush=True); sys.stdin.read(); print(load_dataset('Shop').graph.total_nodes)"
    )
    command = [sys.executable, "-c", code, json.dumps(asdict(SPEC))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        ready = [process.stdout.readline() for process in (first, second)]
        first.stdin.close()
        second.stdin.close()
        outputs = [process.stdout.read() for process in (first, second)]
    assert (ready, outputs) == (["ready\n"] * 2, ["28\n"] * 2)
    assert server.requests == ["/Shop.zip"]


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_left_alone_for_as_long_as_it_asks(server, zipped, monkeypatch, status, caplog):
    monkeypatch.setattr(time, "time", lambda: 1e9)
    asked = ["7", "0", formatdate(1e9 + 90, usegmt=True), formatdate(1e9 - 90, usegmt=True), "120"]
    server.replies["/Shop.zip"] = [
        *(reply(status=status, retry_after=each) for each in asked),
        reply(zipped()),
    ]
    fetch(SPEC)
    assert server.pauses == [7, 0, 90, 0, 120]
    assert "127.0.0.1 is busy. Trying again in 90 s." in caplog.messages


@pytest.mark.parametrize(
    ("asked", "pauses", "advice"),
    [
        ("3600", [], "at least 60 minutes"),
        ("1", [1] * 5, "after 6 attempts"),
        *((each, [4, 8, 16, 32, 64], "after 6 attempts") for each in (None, "soon", "-5", "9" * 5000)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_waiting_is_bounded_and_the_busy_host_gets_no_other_request(server, asked, pauses, advice):
    server.replies["/Shop.zip"] = [reply(status=429, retry_after=asked)]
    with pytest.raises(HGBError, match=f"429 .*{advice}"):
        fetch(SPEC)
    assert (server.pauses, server.requests) == (pauses, ["/Shop.zip"] * (len(pauses) + 1))


@pytest.mark.parametrize("spec", [SPEC, UNHASHED], ids=["hashed", "unhashed"])
@pytest.mark.parametrize("fault", [reply(status=429, retry_after="3600"), reply(b"cut", length=9)])
def test_a_failed_download_goes_on_from_the_files_that_it_has(server, spec, fault):
    *first, last = SPEC.files
    serve_files(server, small_files())
    server.replies[f"/Shop/{last}"] = [fault]
    with pytest.raises(HGBError, match=f"keeps {len(first)} of its {len(SPEC.files)} files"):
        fetch(spec)
    serve_files(server, small_files())
    fetch(spec)
    assert fetched(server) == {last}


def test_a_wrong_file_costs_none_of_the_others(server, private_home):
    serve_files(server, EDITED)
    with pytest.raises(HGBError, match=f"{server.url}/Shop/label.dat.test: its SHA-256"):
        fetch(SPEC)
    assert not (private_home / "downloads/Shop/label.dat.test").exists()
    serve_files(server, small_files())
    fetch(SPEC)
    assert fetched(server) == {"label.dat.test"}


def test_a_killed_download_goes_on_from_the_files_that_it_has(server, private_home):
    *_, last = SPEC.files
    serve_files(server, small_files())
    code = (
        "import json, sys; from hgb.datasets import fetch, registry;"
        "fetch.fetch(registry.DatasetSpec(**json.loads(sys.argv[1])))"
    )

    def half_and_kill(handler):
        reply(b"0", length=100)(handler)
        process.kill()

    server.replies[f"/Shop/{last}"] = [half_and_kill]
    process = subprocess.Popen([sys.executable, "-c", code, json.dumps(asdict(SPEC))])
    assert process.wait() == -9
    serve_files(server, small_files())
    fetch(SPEC)
    assert fetched(server) == {last}
    assert {each.name for each in (private_home / "downloads/Shop").iterdir()} == set(SPEC.files)


@pytest.mark.parametrize("as_zip", [True, False])
def test_a_download_that_fails_a_count_is_kept_and_used_once_the_count_is_mended(server, zipped, as_zip):
    def serve(files):
        serve_files(server, {} if as_zip else files)
        server.replies |= {"/Shop.zip": [reply(zipped(files))]} if as_zip else {}

    serve(MISCOUNTED)
    for _ in range(2):
        with pytest.raises(HGBError, match=r"Shop-miscounted-.*\[19, 6\] edges.* kept there"):
            fetch(UNHASHED)
    serve(small_files())
    good = fetch(UNHASHED)
    assert fetched(server) == (set() if as_zip else {"label.dat", "link.dat"})
    (kept,) = good.path.parent.glob("Shop-miscounted-*")

    serve_files(server, {})
    assert fetch(replace(UNHASHED, relations=SPEC.relations | {"user-buys-item": 19})).path == kept
    assert fetch(UNHASHED).sha256("link.dat") == SPEC.files["link.dat"]
    assert server.requests == []


@pytest.mark.parametrize("as_zip", [True, False])
def test_damage_to_any_stored_file_gives_the_same_files_or_a_refusal(server, zipped, private_home, as_zip):
    def hashes():
        files = fetch(UNHASHED)
        return {name: files.sha256(name) for name in SPEC.files}

    serve_files(server, small_files())
    served = server.replies | ({"/Shop.zip": [reply(zipped())]} if as_zip else {})
    server.replies = served
    hashes()
    stored = [each for each in private_home.rglob("*") if each.is_file()]
    assert len(stored) == (2 if as_zip else len(SPEC.files) + 3)  # with two receipts and the mark
    for path in stored:
        content = path.read_bytes()
        # In label.dat this changes a class, which no count would show.
        at = content.index(b"label.dat") + 12 if path.suffix == ".zip" else len(content.rstrip()) - 1
        path.write_bytes(content[:at] + (b"1" if content[at:][:1] == b"0" else b"0") + content[at + 1 :])
        server.replies = {}
        if path.suffix != ".counted":
            with pytest.raises(HGBError, match=path.name):
                hashes()
        server.replies = served
        assert hashes() == SPEC.files


def test_an_earlier_releases_download_is_used_and_then_guarded(private_home):
    folder = write_folder(private_home / "downloads/Shop")
    assert fetch(UNHASHED).path == folder
    (folder / "label.dat").write_text(with_line(small_files()["label.dat"], 1, "0\t\t0\t2"))
    with pytest.raises(HGBError, match="has changed since the download"):
        fetch(UNHASHED)


def test_a_zip_with_a_known_hash_must_have_it_unless_a_mirror_made_it(server, zipped, monkeypatch):
    content = zipped()
    server.replies["/Shop.zip"] = [reply(content)]
    spec = replace(UNHASHED, archives=[f"{server.url}/Shop.zip"], archive_sha256="0" * 64)
    fetch(spec).path.unlink()
    monkeypatch.delenv("HGB_MIRROR")
    with pytest.raises(HGBError, match=f"Shop.zip: its SHA-256 .* official file's is {'0' * 64}"):
        fetch(spec)
    fetch(replace(spec, archive_sha256=hashlib.sha256(content).hexdigest()))


@pytest.mark.parametrize("name", [name for name, spec in registry().items() if spec.files and not spec.like])
def test_the_advice_for_a_manual_copy_gives_each_files_address_and_hash(name):
    spec = registry()[name]
    with pytest.raises(HGBError) as caught:
        fetch(spec)
    advice = str(caught.value)
    assert all(each in advice for each in (*spec.archives, spec.manual or "", spec.archive_sha256 or ""))
    assert "https://" in advice and "http://" not in advice
    for file, sha256 in spec.files.items():
        addresses = "".join(f"    {base}{file}\n" for base in spec.file_bases)
        if base := spec.bases_by_suffix.get(Path(file).suffix):
            addresses = f"    {base}{Path(file).name}\n"
        assert f"  {file}, SHA-256 {sha256 or 'not known'}\n{addresses}" in advice


def test_nobody_is_told_to_remove_the_mark_of_an_old_release(tmp_path):
    with pytest.raises(HGBError, match="releases of 2022") as caught:
        load_dataset(write_folder(tmp_path / "old", small_files() | {"label.dat.test_full": ""}))
    assert "remove" not in caught.value.cause
