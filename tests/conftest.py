"""Every test runs with a private cache and a mirror, so none can reach a dataset's real address."""

import gc
import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

REAL_MIRROR = os.environ.get("HGB_MIRROR")

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
gc.set_threshold(*gc.get_threshold()[:2], 200)  # as in the command, since compiling makes many objects too


def pytest_collection_finish():
    gc.freeze()  # so that no collection in a test goes through all that has been imported


def skip_or_fail(reason):
    """CI sets HGB_TEST_EVERYTHING, so that a test cannot go missing there unnoticed."""
    (pytest.fail if os.environ.get("HGB_TEST_EVERYTHING") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def private_home(homes, monkeypatch):
    # Not `mktemp`, which lists all earlier folders to number the next.
    home, mirror = (Path(tempfile.mkdtemp(prefix=name, dir=homes)) for name in ("home", "empty_mirror"))
    monkeypatch.setenv("HGB_HOME", str(home))
    monkeypatch.setenv("HGB_MIRROR", str(mirror))
    return home


@pytest.fixture(autouse=True)
def no_wait_for_the_disk(monkeypatch):
    """It takes milliseconds for each file, and only a loss of power would show the difference."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture(scope="session")
def real_home(tmp_path_factory):
    """One for all of pytest's workers, whose own folders lie side by side."""
    own = tmp_path_factory.getbasetemp()
    return (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "real_home"


@pytest.fixture
def real_data(private_home, real_home, monkeypatch):
    """The folder of real files that HGB_MIRROR names. Its datasets are parsed once for all tests."""
    if not REAL_MIRROR or not Path(REAL_MIRROR).is_dir():
        skip_or_fail("needs HGB_MIRROR set to a folder with the real datasets")
    mirror = Path(REAL_MIRROR).resolve()
    monkeypatch.setenv("HGB_HOME", str(real_home))
    monkeypatch.setenv("HGB_MIRROR", str(mirror))
    return mirror


@pytest.fixture
def dgl(monkeypatch):
    monkeypatch.setenv("DGLBACKEND", "pytorch")
    try:
        import dgl
    except ImportError:
        skip_or_fail("needs the dgl extra")
    return dgl


@pytest.fixture
def pyg():
    try:
        import torch_geometric
    except ImportError:
        skip_or_fail("needs the pyg extra")
    return torch_geometric


@pytest.fixture(params=["fused", "torch", "dgl"])
def backend(request):
    """Runs the test once on each back end."""
    from hgb.ops.backends import use_backend

    if request.param == "dgl":
        request.getfixturevalue("dgl")
    with use_backend(request.param):
        yield request.param


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, which can reach nothing but loopback."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        skip_or_fail("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def jobs(monkeypatch):
    """Runs the workers' jobs in this process, which spares their start. It lists the jobs that ran.

    The plot of costs is not drawn, since it takes longer than a small comparison's training.
    """
    from hgb.comparison import publishing
    from hgb.runner import compute
    from hgb.workers.jobs import answer

    requests = []

    def perform(request):
        requests.append(request)
        return answer(request)

    workers = SimpleNamespace(slots=1, perform=perform, close=lambda: None)
    monkeypatch.setattr(compute, "LocalWorkers", lambda *_: workers)
    monkeypatch.setitem(publishing.FILES, "cost.png", lambda table: b"quicker than a plot")
    return requests
