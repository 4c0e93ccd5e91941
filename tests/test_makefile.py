"""What each target installs, with stand-ins for Python and pip."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# As python it makes the environment. As pip it knows no pinned release if NO_PIN is set.
STAND_IN = """#!/bin/sh
echo "$(basename "$0") $*" >> log
case "$*" in
  "-m venv .venv") mkdir -p .venv/bin; for name in pip hgb; do cp "$0" .venv/bin/$name; done;;
  *--constraint*) test -z "$NO_PIN";;
esac
"""


@pytest.fixture
def make(tmp_path):
    """Gives make's exit status, its real installs, and whether it ran hgb."""
    for name in ("Makefile", "setup.cfg", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "python").write_text(STAND_IN)
    (tmp_path / "python").chmod(0o755)

    def make(target, **more):
        (log := tmp_path / "log").write_text("")
        environment = {"PATH": os.environ["PATH"], **more}  # without the flags of a make that runs the tests
        done = subprocess.run(["make", target, "PYTHON=./python"], cwd=tmp_path, env=environment)
        calls = log.read_text().splitlines()
        installs = [(each.split()[-1], "--constraint" in each) for each in calls if "--editable" in each]
        return done.returncode, installs, any(each.startswith("hgb run") for each in calls)

    return make


def test_make_run_installs_the_pinned_core_once_and_the_tools_come_later(make):
    assert make("run") == (0, [(".", True)], True)
    assert make("run") == (0, [], True)
    assert make("install") == (
        0,
        [(".[dev,docs,mlflow,pyg,ray,server,tensorboard,text,wandb,dgl]", True)],
        False,
    )


def test_make_run_needs_nothing_after_a_full_install(make):
    make("install")
    assert make("run") == (0, [], True)


def test_only_make_run_does_without_the_pin(make):
    assert make("run", NO_PIN="1") == (0, [(".", False)], True)
    assert make("install", NO_PIN="1") == (
        2,
        [(".[dev,docs,mlflow,pyg,ray,server,tensorboard,text,wandb]", True)],
        False,
    )
