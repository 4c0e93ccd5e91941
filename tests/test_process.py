"""A library call leaves its caller's process as it was. The command and workers tune their own."""

import gc
import json
import platform
import subprocess
import sys

import pytest
import torch

import hgb
from hgb.core.process import restoring_process

NET = """
import os, sys
import hgb, helper
sys.path.append("elsewhere")
os.environ["SET_BY_MODEL"] = "1"

class Net(hgb.Encoder):
    width = helper.WIDTH

    def __init__(self, problem, config):
        super().__init__()
        self.project = hgb.TypeProjection(problem.graph, self.width)

    def forward(self, nodes):
        from late import SCALE
        return SCALE * self.project()[nodes]

    def report(self):
        from hgb.core.process import OWNED
        return {"owned": [OWNED.is_set(), os.environ.get("LRU_CACHE_CAPACITY")]}
"""

STATE = """
import json, os, resource, sys
import helper

def faults():
    for attempt in range(2):  # glibc learns from the first
        start = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        for _ in range(200):
            b"x" * 2**22
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - start

def state():
    mine = {name: id(each) for name, each in sys.modules.items() if os.getcwd() in repr(each)}
    return {"environment": dict(os.environ), "path": list(sys.path), "modules": mine}

before = state()
import hgb
MODEL, QUICK = "model/net.py:Net", {"settings": {"epochs": 2}}
"""
LIBRARY = """
hgb.run(MODEL, "demo", out="run", **QUICK)
import numba, torch
numba.set_num_threads(2), torch.set_num_threads(1)
hgb.run("gat", "demo", **QUICK)
hgb.load_model("run")
hgb.tune(MODEL, "demo", "table", trials=1, workers=1, **QUICK)
hgb.compare([MODEL], ["demo"], "table", seeds=1, floors=False, presets=True, **QUICK)
hgb.testing.check_model(MODEL, skip=["gradients", "repeatable", "awkward"])
try:
    hgb.run(MODEL, "demo", settings={"misspelt": 1})
except hgb.HGBError:
    pass
assert (numba.get_num_threads(), torch.get_num_threads()) == (2, 1)
"""
COMMAND = """
from hgb.__main__ import main
sys.argv[1:] = ["run", "--model", MODEL, "--dataset", "demo", "--epochs", "2", "--out", "run"]
try:
    main()
except SystemExit as end:
    assert not end.code
"""
DGL = """
hgb.interop.from_dgl(hgb.interop.to_dgl(hgb.load_dataset("demo").graph))
hgb.run("gcn", "demo", backend="dgl", **QUICK)
"""


@pytest.fixture
def observed(tmp_path):
    """Runs code in a new process. Gives its state before and after, and then a loop's page faults."""
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("the allocator is changed only under glibc")
    (tmp_path / "model").mkdir()
    files = {"helper": "", "model/helper": "WIDTH = 4", "model/late": "SCALE = 2", "model/net": NET}
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)

    def observe(code):
        script = f"{STATE}{code}print(json.dumps([before, state(), faults()]))"
        done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return observe


def owned(folder):
    return json.loads((folder / "result.json").read_text())["runs"][0]["owned"]


def test_library_calls_change_nothing_but_their_workers(observed, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    before, after, faults = observed(LIBRARY)
    assert after == before
    assert faults < 1000
    assert owned(tmp_path / "run") == [False, None]
    assert owned(tmp_path / "table/demo/Net") == [True, "32"]


def test_the_command_changes_its_own_process_in_ways_that_these_tests_see(observed, tmp_path):
    before, after, faults = observed(COMMAND)
    assert after["environment"] != before["environment"]
    assert faults > 20_000
    assert owned(tmp_path / "run") == [True, "32"]


def test_dgl_is_imported_without_a_trace(observed, dgl, monkeypatch):
    monkeypatch.delenv("DGLBACKEND")
    before, after, _ = observed(DGL)
    assert after == before


@pytest.mark.parametrize("collects", [True, False])
def test_a_lazy_import_leaves_the_collector_as_it_was(collects):
    (gc.enable if collects else gc.disable)()
    try:
        hgb.__getattr__("run")
        assert gc.isenabled() == collects
    finally:
        gc.enable()


def test_a_run_on_the_cpu_seeds_no_gpu(monkeypatch):
    seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    hgb.run("gcn", "demo", settings={"epochs": 1})
    assert seeds == []
    with torch.random.fork_rng([]):
        torch.manual_seed(7)
    assert seeds == [7]


def test_a_library_that_pip_put_into_any_folder_stays_imported(tmp_path, monkeypatch):
    files = {
        "vendored/__init__.py": "",
        "lone_library.py": "",
        "vendored-1.dist-info/RECORD": "vendored/__init__.py,,\nlone_library.py,,\n",
        "own_project.py": "",
        "own_project.egg-info/SOURCES.txt": "own_project.py\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    names = ["vendored", "lone_library", "own_project"]
    with restoring_process():
        for name in names:
            __import__(name)
    assert [name for name in names if sys.modules.pop(name, None)] == names[:2]
