"""How a table is written."""

import io
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from hgb.core.sections import Names, Section


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding. Try utf-8, utf-16, cp1252 or gb18030") from None
    return name


def _separator(text: str) -> str:
    text = "\t" if text.lower() in ("tab", "\\t") else text
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise ValueError('give one character between quotes, as in ";", or the word tab')
    return text


class Format(Section):
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    separator: Annotated[str, AfterValidator(_separator)] | None = None
    header_row: int | None = Field(None, ge=1, le=10_000)
    quotes: bool = True
    decimal: Literal[".", ","] | None = None
    missing: Names = Field(default_factory=list)

    def over(self, defaults: "Format") -> "Format":
        return defaults.model_copy(update=self.model_dump(exclude_unset=True))
