"""The import rules of docs/architecture.md."""

import ast
from pathlib import Path

import pytest

import hgb

ROOT = Path(hgb.__file__).parent
LAYERS = [
    {"core"},
    {"metrics", "ops", "tables", "walks", "workers"},
    {"tasks", "nn", "interop"},
    {"datasets", "heads"},
    {"models"},
    {"loading"},
    {"training", "evaluation"},
    {"tuning", "leaderboard"},
    {"runner", "server"},
    {"comparison", "reporting"},
    {"cli", "testing"},
]
LEVEL = {package: level for level, packages in enumerate(LAYERS) for package in packages}
PACKAGES = sorted(path.parent.name for path in ROOT.glob("*/__init__.py"))


def imports_of(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ([*node.module.split("."), alias.name] for alias in node.names)


def packages_used_by(package):
    return {parts[1] for parts in imports_of(package) if parts[0] == "hgb"} - {package}


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_go_only_to_lower_layers(package):
    assert {used for used in packages_used_by(package) if LEVEL[used] >= LEVEL[package]} == set()


@pytest.mark.parametrize("package", ["training", "heads", "loading", "models", "tuning", "workers"])
def test_training_code_cannot_import_the_data(package):
    assert not packages_used_by(package) & {"datasets", "evaluation"}


@pytest.mark.parametrize(
    "package", ["core", "metrics", "walks", "tasks", "datasets", "evaluation", "leaderboard", "server"]
)
def test_scoring_needs_no_torch(package):
    assert "torch" not in {parts[0] for parts in imports_of(package)}
    assert not packages_used_by(package) & {
        "ops",
        "nn",
        "interop",
        "heads",
        "models",
        "loading",
        "training",
        "tuning",
    }


def test_only_the_evaluator_asks_for_the_answers():
    callers = {
        path.relative_to(ROOT).parts[0]
        for path in ROOT.rglob("*.py")
        if ".sealed_answers(" in path.read_text(encoding="utf-8")
    }
    assert callers == {"evaluation"}
