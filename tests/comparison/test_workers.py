"""Real processes, which crash and are killed."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import hgb
from tests.comparison.running import OWN, finish, rows, scores, start, waiting_worker
from tests.conftest import skip_or_fail

PLAN = ["--models", f"{OWN}:Waits,gcn", "--datasets", "demo", "--seeds", 3, "--epochs", 4, "--no-floors"]
PLAN += ["--features", "all"]  # so that each job is a seed

# Two nodes. The cluster ends when its standard input closes.
CLUSTER = """
import sys
from ray.cluster_utils import Cluster
node = dict(num_cpus=1, node_ip_address="127.0.0.1", object_store_memory=80 * 2**20, include_dashboard=False)
cluster = Cluster(initialize_head=True, head_node_args=node)
cluster.add_node(**node)
raylets = [each.all_processes["raylet"][0].process.pid for each in cluster.list_all_nodes()]
print(cluster.address, *raylets, flush=True)
sys.stdin.read()
cluster.shutdown()
"""

NOTEBOOK = """
import os, sys
import hgb, mine_too
mine_too.Table.width = 5
class Net(mine_too.Table): pass
os.remove(mine_too.__file__)
before = dict(os.environ), list(sys.path)
settings = {"epochs": 3, "features": "all"}
alone = hgb.run(Net, "demo", settings=settings)["metrics"]["macro_f1"]["mean"]
for out in "ab":
    table = hgb.compare([Net], ["demo"], out, seeds=1, floors=False, settings=settings, ray=sys.argv[1])
    assert table["datasets"][0]["rows"][0]["metrics"]["macro_f1"]["mean"] == alone
assert before == (dict(os.environ), sys.path)
try:
    hgb.compare(["gcn"], ["demo"], "gpu", ray=sys.argv[1], gpus=1)
except hgb.HGBError as error:
    print(error)
"""


@pytest.fixture
def gate(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("gate")
    monkeypatch.setenv("GATE", str(folder))
    return folder


@pytest.fixture
def undisturbed(tmp_path_factory, gate, jobs):
    def scores_of(**options):
        plan = {"seeds": 3, "floors": False, "settings": {"epochs": 4, "features": "all"}, **options}
        return scores(hgb.compare([f"{OWN}:Waits", "gcn"], ["demo"], tmp_path_factory.mktemp("calm"), **plan))

    return scores_of


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch, gate):
    """Its address, and each node's process."""
    try:
        import ray  # noqa: F401
    except ImportError:
        skip_or_fail("needs the ray extra")
    home = tmp_path_factory.mktemp("ray")
    # Without this file the head asks the cloud providers' metadata addresses where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: keep to loopback
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], cwd=home, text=True, **pipes) as process:
        address, *nodes = process.stdout.readline().split()
        yield address, [psutil.Process(int(each)) for each in nodes]


def test_after_kill_9_a_rerun_keeps_the_finished_runs_and_ends_the_same(tmp_path, gate, undisturbed):
    expected = undisturbed()
    (gate / "wait-2").touch()
    first = start(*PLAN, "--workers", 1, out=tmp_path)
    worker = psutil.Process(waiting_worker(gate, first))
    with pytest.raises(hgb.HGBError, match="Another command"):
        hgb.compare(["gcn"], ["demo"], tmp_path)
    first.kill()
    first.communicate(timeout=60)  # ends when the last process that shares its pipes has
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
    finished = len(list(tmp_path.glob("kept/*/record.json")))

    table, log = finish(start(*PLAN, "--workers", 2, out=tmp_path))
    assert finished >= 2
    assert log.count(" epochs in ") == 6 - finished
    assert scores(table) == expected


def test_failing_cells_say_how_and_the_others_go_on(tmp_path, gate, undisturbed):
    expected = undisturbed()
    (gate / "wait-1").touch()
    models = ",".join(f"{OWN}:{name}" for name in ("Raises", "Greedy", "Faults", "Waits"))
    process = start(*PLAN, "--models", f"{models},gcn", "--workers", 1, out=tmp_path)
    os.kill(waiting_worker(gate, process), signal.SIGKILL)
    table, log = finish(process, status=1)

    found = rows(table)
    assert {name: row["metrics"] for name, row in found.items() if row["status"] == "ok"} == expected[0]
    assert (found["Raises"]["status"], found["Raises"]["error"]) == (
        "crashed",
        "ZeroDivisionError: a <slip> & 100%",
    )
    assert (found["Faults"]["status"], found["Faults"]["error"]) == ("crashed", "Terminated")
    assert found["Greedy"]["status"] == "out of memory"
    assert "No result for Raises on demo" in log
    assert not (tmp_path / "demo/Raises/result.json").exists()


def test_a_failure_while_choosing_inputs_keeps_its_kind(tmp_path, jobs):
    table = hgb.compare([f"{OWN}:Raises", f"{OWN}:Greedy"], ["demo"], tmp_path, seeds=1, floors=False)
    assert [row["status"] for row in rows(table).values()] == ["crashed", "out of memory"]


def test_ray_gives_the_local_scores_when_a_worker_is_killed_and_shares_no_disk(
    tmp_path, gate, undisturbed, cluster
):
    address, nodes = cluster
    expected = undisturbed(trials=1)
    (gate / "wait-1").touch()
    (model := tmp_path / "mine.py").write_text(Path(OWN).read_text())
    process = start(
        *PLAN, "--models", f"{model}:Waits,gcn", "--trials", 1, "--ray", address, out=tmp_path / "out"
    )
    (worker,) = [
        each for each in psutil.Process(waiting_worker(gate, process)).parents() if each.parent() in nodes
    ]
    model.unlink()  # so the retry can have it only from the job
    worker.kill()
    assert scores(finish(process)[0]) == expected

    (tmp_path / "mine_too.py").write_text(Path(OWN).read_text())
    notebook = subprocess.run(
        [sys.executable, "-c", NOTEBOOK, address], cwd=tmp_path, capture_output=True, text=True
    )
    assert notebook.returncode == 0, notebook.stderr
    assert "No node of the Ray cluster has 1 CPUs and 1 GPUs" in notebook.stdout
