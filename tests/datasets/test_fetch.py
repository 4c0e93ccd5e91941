"""Downloads, against a server on the loopback address."""

import hashlib
import json
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import asdict, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hgb.core.errors import HGBError
from hgb.datasets import download, load, load_dataset, releases
from hgb.datasets.fetch import fetch
from hgb.datasets.registry import DatasetSpec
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


def reply(body=b"", status=200, kind="application/zip", length=None, delay=0):
    def send(handler):
        time.sleep(delay)
        handler.send_response(status)
        handler.send_header("Content-Type", kind)
        handler.send_header("Content-Length", str(length or len(body)))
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
        server.replies, server.requests = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HGB_MIRROR", f"{server.url}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download._download.retry, "sleep", lambda seconds: None)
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
    return [path.name for path in (home / "downloads").iterdir() if path.suffix != ".lock"]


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
    server.replies = {f"/Shop/{name}": [reply(text.encode())] for name, text in small_files().items()}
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
