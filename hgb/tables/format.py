"""How a table is written."""

import io
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hgb.core.sections import Names, Section


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding. Try utf-8, utf-16, cp1252 or gb18030") from None
    return name


def _separator(text: str) -> str:
    text = "\t" if text.lower() in ("tab", "\\t") else text
    if not 0 < len(text) < 5 or set(text) & set('"\r\n\0'):
        raise ValueError('give up to four characters between quotes, as in ";" or "::", or the word tab')
    return text


def _header(value: Any) -> Any:
    is_names = isinstance(value, list | tuple) and value
    if not (is_names or value is None or str(value).lower() in ("true", "false", "yes", "no")):
        raise ValueError("give true, false, or names for a table without one. A row's number is header_row")
    return value


class Format(Section):
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    separator: Annotated[str, AfterValidator(_separator)] | None = None
    header: Annotated[bool | list[str] | None, BeforeValidator(_header)] = None  # a list names the columns
    header_row: int | None = Field(None, ge=1, le=10_000)
    first_row: int | None = Field(None, ge=1, le=10_000)  # of a table without a header
    quotes: bool | None = None  # None is True, but refuses a quoted cell that looks like several rows
    decimal: Literal[".", ","] | None = None
    missing: Names = Field(default_factory=list)
    not_missing: Names = Field(default_factory=list)  # labels and ids that only look like placeholders

    @model_validator(mode="after")
    def _rows_agree(self) -> Self:
        if self.header_row and self.header not in (None, True):
            raise ValueError("a table without a header has no header_row. Its data start at first_row")
        if self.first_row and (self.header_row or self.header is True):
            raise ValueError("first_row is only for a table without a header. Give header_row alone")
        return self

    def over(self, defaults: "Format") -> "Format":
        own, layout = (
            self.model_dump(exclude_unset=True),
            dict.fromkeys(("header", "header_row", "first_row")),
        )
        return defaults.model_copy(update=layout | own if own.keys() & {"header", "header_row"} else own)
