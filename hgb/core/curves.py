"""A training's curves, and the file that holds one seed's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from hgb.core.errors import FileFormatError, refuse_later_format
from hgb.core.outputs import verified
from hgb.core.parsing import parse_json

FORMAT_VERSION = 1


@dataclass
class Series:
    """Figures by name, each with a value for every one of `steps`. None is one that was not finite.

    They are flat lists, which a checkpoint compares and stores whole.
    """

    steps: list[int] = field(default_factory=list)  # how many the optimiser had taken
    values: dict[str, list[float | None]] = field(default_factory=dict)

    def add(self, step: int, figures: Mapping[str, float]) -> None:
        for name in {**self.values, **figures}:
            if name not in self.values:
                self.values[name] = [None] * len(self.steps)
            value = float(figures.get(name, "nan"))
            self.values[name].append(value if isfinite(value) else None)
        self.steps.append(step)


@dataclass
class Curves:
    format_version: int = FORMAT_VERSION
    train: Series = field(default_factory=Series)  # at the end of each epoch
    valid: Series = field(default_factory=Series)  # at each check
    best_step: int | None = None  # of the weights that were kept
    # The cost that a `ReduceLROnPlateau` got after each epoch, which `hgb refit` gives it again.
    plateau: list[float | None] = field(default_factory=list)


def curves_file(seed: int) -> str:
    return f"curves_{seed + 1}.json"


def read_curves(folder: Path, seed: int) -> Curves | None:
    """None for a run that was made before hgb stored curves."""
    if not (file := verified(folder / curves_file(seed))).exists():
        return None
    document = parse_json(file.read_bytes(), str(file))
    if isinstance(document, dict):
        refuse_later_format(file, document.get("format_version"), FORMAT_VERSION)
    damaged = FileFormatError(str(file), None, "not the curves of a run, or damaged.")
    try:
        curves = TypeAdapter(Curves).validate_python(document)
    except ValidationError:
        raise damaged from None
    if any(len(each) != len(s.steps) for s in (curves.train, curves.valid) for each in s.values.values()):
        raise damaged
    return curves
