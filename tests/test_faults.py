"""A kill or a failed write at every write of a command leaves the old state or the new, and a way on.

A kill is a frozen disk: from that write on none succeeds, so no handler can tidy up. The tests of
`hgb run` and of workers use a real `kill -9`.
"""

import errno
import gc
import json
import os
import random
import shutil
import sys
import threading
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import pytest
from click.testing import CliRunner

import hgb
from hgb.cli import main
from hgb.core.outputs import listed, settled, verified
from hgb.training import checkpoint
from tests.hgb_files import small_files, write_folder

SEED = int(os.environ.get("HGB_TEST_SEED", "0"))


class Killed(BaseException):
    pass


class Disk:
    """Counts the changes under a folder, and spoils the one numbered `at`."""

    now = None

    def __init__(self, root, at=None, kill=False):
        self.root, self.at, self.kill = str(root), at, kill
        self.count, self.dead, self.own = 0, False, threading.local()

    def see(self, event, arguments):
        if getattr(self.own, "busy", False) or not self.changes(event, arguments):
            return
        if self.dead:
            raise Killed
        self.count += 1
        if self.count - 1 == self.at:
            if event == "open" and not str(arguments[0]).endswith(".lock"):  # the write gets half way
                self.own.busy = True
                Path(arguments[0]).write_bytes(b'{"half')
                self.own.busy = False
            self.dead = self.kill
            raise Killed if self.kill else OSError(errno.ENOSPC, "No space left on device")

    def changes(self, event, arguments):
        if event not in ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir"):
            return False
        if isinstance(arguments[0], int):
            return False
        if event in ("os.remove", "os.rmdir") and arguments[1] >= 0:  # within a folder that rmtree holds
            return True
        path = Path(os.fsdecode(arguments[0])).absolute()
        if not str(path).startswith(self.root):
            return False
        if event == "open":
            return bool(arguments[2] & (os.O_CREAT | os.O_TRUNC)) and path.parent.exists()
        return path.exists() != (event == "os.mkdir")


@cache
def listen():
    sys.addaudithook(lambda event, arguments: Disk.now and Disk.now.see(event, arguments))


@contextmanager
def on(disk):
    listen()
    Disk.now = disk
    try:
        with suppress(Killed):
            yield disk
    finally:
        Disk.now = None


def command(line):
    done = CliRunner().invoke(main, line.split())
    assert done.exit_code == 0 or (Disk.now and done.stderr.count("Error: ")), done.exception or done.output
    return done


def untimed(value):
    if isinstance(value, dict):
        costs = ("seconds", "search_seconds", "seconds_per_epoch", "peak_memory_mb")
        return {key: untimed(each) for key, each in value.items() if key not in costs}
    return [untimed(each) for each in value] if isinstance(value, list) else value


def published(folder="out"):
    """What a reader finds. Every file that a list names must be there, and match it."""
    found = {}
    for place in (folder, f"{folder}/shop/gcn", f"{folder}/shop/majority"):
        names = listed(settled(Path(place)))
        assert {each.name for each in Path(place).glob("[!.]*.*")} == names.keys()
        for file in (verified(Path(place, name)) for name in names):
            if file.suffix == ".json":
                found[str(file)] = untimed(json.loads(file.read_bytes()))
            elif file.stem not in ("table", "details"):  # which show times
                found[str(file)] = file.read_bytes()
    return found


def looks_whole_only_if_it_is():
    """Even to a program that reads the files before any command of hgb's has."""
    for file in filter(Path.exists, map(Path, ["out/result.json", "out/shop/gcn/result.json"])):
        for run in json.loads(file.read_bytes())["runs"]:
            with (file.parent / run["file"]).open("rb") as stream:
                assert hgb.Evaluator("shop").read_run(stream, "")["test"] == run["test"]


def imported():
    with suppress(hgb.HGBError):
        data = hgb.load_dataset("mine")
        return data.fingerprint, hgb.Evaluator(data).dataset.name


def board():
    done = CliRunner().invoke(main, ["leaderboard", "verify", "--board", "board", "--dataset", "shop"])
    entries = {str(each): each.read_bytes() for each in Path("board").glob("[!.]*/*.json")}
    assert done.exit_code == 0 or not entries, done.output
    return entries


RUN = "run --model gcn --dataset shop --out out --features all --set hidden=2 --epochs"
COMPARE = "compare --models gcn --datasets shop --out out --no-floors --features all --set hidden=2 --epochs"
TUNE = "tune --model gcn --dataset shop --out out --features all --set hidden=2 --epochs 1 --trials"
# What comes before, the command, and how to read the state.
COMMANDS = {
    "run": ([], f"{RUN} 2 --seeds 2", published),
    "run again": ([f"{RUN} 1 --seeds 2"], f"{RUN} 1 --set lr=0.3 --overwrite", published),
    "compare": ([], f"{COMPARE} 1 --seeds 1", published),
    "compare again": (
        [f"{COMPARE} 1 --seeds 2"],
        f"{COMPARE} 1 --seeds 1 --trials 1 --set lr=0.3",
        published,
    ),
    "tune": ([f"{TUNE} 1"], f"{TUNE} 2", published),
    "import": ([], "datasets import shop --name mine", imported),
    "import again": (
        ["datasets import shop --name mine"],
        "datasets import tags --name mine --overwrite",
        imported,
    ),
    "predict": (
        [f"{RUN} 1", "predict out --out answers.csv --all"],
        "predict out --out answers.csv",
        lambda: Path("answers.csv").read_bytes(),
    ),
    "leaderboard add": (
        [f"{RUN} 1", "run --model majority --dataset shop --out other"],
        "leaderboard add out other --board board --dataset shop",
        board,
    ),
}


def is_a_start(state, new):
    """A new folder fills in steps: whole cells before their table, and seeds in a result that says so."""
    if result := state.get("out/result.json"):
        return result["runs"] == new["out/result.json"]["runs"][:1] and result["seeds_requested"] == 2
    return state == {name: each for name, each in new.items() if name.startswith("out/shop/")}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_fault_at_every_write(name, tmp_path, monkeypatch, jobs):
    before, line, state = COMMANDS[name]
    monkeypatch.setattr(checkpoint, "LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "MOST_SHARE", float("inf"))
    # Each command runs hundreds of times. All floors write alike, and a calibration writes nothing.
    monkeypatch.setattr("hgb.runner.floors.floors", lambda *_: ["majority"])
    monkeypatch.setattr("hgb.heads.classes.fit_temperature", lambda task, logits, *_: (1.0, 0 * logits[0]))
    monkeypatch.setattr("hgb.tuning.search.rungs", lambda budget: [(2, 2)] * (budget > 1))  # all splits too
    monkeypatch.setenv("HGB_HOME", str((work := tmp_path / "work") / "home"))
    write_folder(work / "shop"), write_folder(work / "tags", small_files(multi_label=True))
    monkeypatch.chdir(work)
    for each in before:
        command(each)
    hgb.load_dataset("shop")
    old, start = state(), shutil.copytree(work, tmp_path / "start")
    with on(Disk(work)) as calm:
        command(line)
    new, seen = state(), []
    assert new != old

    choices = random.Random(SEED)
    for at in range(calm.count):
        for each in work.iterdir():
            shutil.rmtree(each) if each.is_dir() else each.unlink()
        shutil.copytree(start, work, dirs_exist_ok=True)
        with on(Disk(work, at, kill=choices.random() < 0.6)) as disk:
            command(line)
        gc.collect(0)
        fault = f"{'kill' if disk.kill else 'failure'} at write {at} of {calm.count}"
        assert disk.count > at, fault
        looks_whole_only_if_it_is()
        seen.append(found := state())
        assert found in (old, new) or (not before and is_a_start(found, new)), fault
        if found != new or name not in ("import", "leaderboard add"):  # which refuse to be done twice
            command(line)
        assert state() == new, fault
    assert old in seen
    assert new in seen
