"""The keys of a node type that say which columns are features, and how to encode them."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from hgb.core.sections import Names, Section
from hgb.tables.header import column_key

KINDS = ("numeric", "dates", "vectors", "categorical", "text")  # in the order of their features


def _layout(text: str) -> str:
    if "%" not in text:
        raise ValueError(f'{text!r} is not a layout of dates. Write it with codes, as in "%d/%m/%Y"')
    return text


def _folder_or_name(name: str, info: ValidationInfo) -> str:
    folder = (info.context or {}).get("folder", Path()) / os.path.expanduser(name)  # noqa: PTH111
    is_folder = name.startswith((".", "~")) or os.path.isdir(folder)  # noqa: PTH112 (never raises)
    return str(folder.resolve()) if is_folder else name


Layout = Annotated[str, AfterValidator(_layout)]
Encoder = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(lambda name: str(name) if isinstance(name, Path) else name),
    AfterValidator(_folder_or_name),
]
# One value for all the columns stands under "*".
ByColumn = BeforeValidator(lambda value: {"*": value} if isinstance(value, str | Path) else value or {})


class FeatureColumns(Section):
    numeric: Names = Field(default_factory=list)
    scale: Literal["standard", "log", "none"] = "standard"
    dates: Names = Field(default_factory=list)
    time_format: Annotated[dict[str, Layout], ByColumn] = Field(default_factory=dict)
    vectors: Names = Field(default_factory=list)
    categorical: Names = Field(default_factory=list)
    text: Names = Field(default_factory=list)
    tokens: Literal["words", "characters"] = "words"
    vocabulary: int = Field(2000, ge=1, le=1_000_000)
    encoder: Annotated[dict[str, Encoder], ByColumn] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _settings_have_columns(self) -> Self:
        for key, kind in (("time_format", "dates"), ("encoder", "text")):
            listed = getattr(self, kind)
            for name in getattr(self, key):
                if not listed:
                    raise ValueError(f"{key} is for the columns under {kind}. List them there, or remove it")
                if name != "*" and column_key(name) not in map(column_key, listed):
                    raise ValueError(
                        f"{key} names {name!r}, which is not under {kind}. List it there by name"
                    )
        return self

    @property
    def features(self) -> list[str]:
        return [name for kind in KINDS for name in getattr(self, kind)]

    def setting(self, key: Literal["time_format", "encoder"], column: str) -> str | None:
        """Return a column's own value of a key that may differ by column, or else the one for all."""
        given = {column_key(name): value for name, value in getattr(self, key).items()}
        return given.get(column_key(column), given.get("*"))
