"""Damage to any file of a run, a search or a comparison gives the same answer, or a refusal that names it."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import hgb
from hgb.cli import main
from tests.hgb_files import write_folder
from tests.test_faults import untimed

SEED = int(os.environ.get("HGB_TEST_SEED", "0"))
FLAGS = "--features all --epochs 2 --set hidden=2 --json"


def zeroed(content, at):
    return content[:at] + bytes(len(content[at : at + 300])) + content[at + 300 :]


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def another_digit(content, at):
    digits = [place for place, byte in enumerate(content) if chr(byte) in "0123456789"]
    return flipped(content, min(digits, key=lambda place: abs(place - at)) if digits else at)


def cut_short(content, at):
    return content[:at]


def answer(line):
    done = CliRunner().invoke(main, line.split())
    assert done.exit_code == 0 or "Error: " in done.stderr, done.exception
    if done.exit_code:
        return hgb.HGBError(done.stderr)
    return untimed(json.loads(done.stdout)) if done.stdout.startswith("{") else done.stdout


RUN = f"run --model gcn --dataset shop --out out {FLAGS}"
COMPARE = f"compare --models gcn --datasets shop --seeds 1 --trials 1 --no-floors --out out {FLAGS}"
KINDS = {
    "a run": ([RUN, "predict out", "evaluate --dataset shop out/shop_1.txt"], "out/*"),
    "a model on its own": ([RUN, "predict alone --dataset shop"], "alone/*"),
    "a comparison": ([COMPARE, "predict out/shop/gcn"], "out/**/*"),
    "a warm start": (
        [f"run --model kgat --dataset demo-items --set pretrained=true --out out --overwrite {FLAGS}"],
        "home/cache/pretrained/*/*",
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_damage(kind, tmp_path, monkeypatch, jobs):
    lines, pattern = KINDS[kind]
    monkeypatch.setenv("HGB_HOME", str((work := tmp_path / "work") / "home"))
    write_folder(work / "shop")
    monkeypatch.chdir(work)
    answer(lines[0])
    if kind == "a model on its own":
        Path("alone").mkdir()
        shutil.copy("out/model_1.safetensors", "alone")
        lines = lines[1:]
    expected, start = list(map(answer, lines)), shutil.copytree(work, tmp_path / "start")
    assert not any(isinstance(each, hgb.HGBError) for each in expected)
    files, choices = sorted(filter(Path.is_file, Path().glob(pattern))), random.Random(SEED)
    assert files

    ways = [zeroed, flipped, another_digit, cut_short]
    for file in files:
        for way in choices.sample(ways, 2) if len(files) > 1 else ways * (1 + 4 * (kind != "a warm start")):
            shutil.copytree(start, work, dirs_exist_ok=True)
            content = file.read_bytes()
            file.write_bytes(way(content, choices.randrange(len(content))))
            for line, right in reversed(list(zip(lines, expected, strict=True))):  # readers before writers
                found = answer(line)
                refused = isinstance(found, hgb.HGBError) and file.name in str(found)
                assert refused or found == right, f"{way.__name__} {file}: {line}"
            assert "kept" not in file.parts or found == right  # a cache is rebuilt
