"""What to compare, from flags, Python or a YAML file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, InstanceOf, ValidationError

from hgb.core.config import Settings
from hgb.core.errors import FileFormatError, HGBError
from hgb.core.names import require_name
from hgb.core.result import ORTHO
from hgb.core.written_settings import read_settings
from hgb.datasets import Dataset
from hgb.runner.cell import MOST_SEEDS, MOST_TRIALS


def _listed(value: Any) -> Any:
    return [each.strip() for each in value.split(",") if each.strip()] if isinstance(value, str) else value


def _rates(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, int | float) else _listed(value)


def _spelled_out(value: Any) -> Any:
    if isinstance(value, str):
        plain = value[: -len(ORTHO)] if value.lower().endswith(ORTHO) else value
        return {"model": plain, "settings": {} if plain == value else {"ortho": True}}
    return value if isinstance(value, Mapping) else {"model": value}


class Entrant(Settings):
    model: Any  # a name, or from Python a class or spec
    name: str | None = Field(None, min_length=1, max_length=60)  # in the table, if not the model's
    settings: dict[str, Any] = Field(default_factory=dict)


Title = Annotated[str, Field(min_length=1, max_length=120)]


class Layout(Settings):
    """How a table shows its rows."""

    base: str | None = None  # the row that differences are from
    titles: dict[str, Title] = Field(default_factory=dict)  # by the name of a row or a dataset
    math: bool = False
    caption: str | None = Field(None, max_length=1000)
    label: str | None = Field(None, pattern=r"^[A-Za-z0-9:._-]{1,80}$")


class Selection(Layout):
    """That, and which rows join those that were asked for."""

    floors: bool = True
    stored: Annotated[list[str], BeforeValidator(_listed)] = Field(default_factory=list)


class Comparison(Selection):
    models: Annotated[
        list[Annotated[Entrant, BeforeValidator(_spelled_out)]], BeforeValidator(_listed), Field(min_length=1)
    ]
    datasets: Annotated[list[str | InstanceOf[Dataset]], BeforeValidator(_listed), Field(min_length=1)]
    seeds: int = Field(5, ge=1, le=MOST_SEEDS)
    trials: int = Field(0, ge=0, le=MOST_TRIALS)
    settings: dict[str, Any] = Field(default_factory=dict)  # for each of `models`
    presets: bool = False  # published inputs, in place of a choice on validation
    tuned: bool = False  # the settings of the board's searches, in place of a search
    label_rate: Annotated[list[float], BeforeValidator(_rates), Field(max_length=20)] = Field(
        default_factory=list
    )


Described = TypeVar("Described", bound=Layout)


def make_comparison(fields: Mapping[str, Any]) -> Comparison:
    return validated(Comparison, fields)


def validated(kind: type[Described], fields: Mapping[str, Any]) -> Described:
    try:
        return kind(**fields)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()]
        raise HGBError(f"Bad comparison. {'; '.join(faults)}.") from None


def read_comparison(path: Path) -> dict[str, Any]:
    """The file's fields, for flags to change."""
    fields = read_settings(path)
    try:
        fields = {require_name("key", key, Comparison.model_fields): value for key, value in fields.items()}
        comparison = make_comparison({"models": "any", "datasets": "any", **fields})
    except HGBError as error:
        raise FileFormatError(str(path), None, str(error)) from None
    return comparison.model_dump(include=set(fields))
