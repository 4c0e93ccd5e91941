"""A group of keys in a file that a user writes."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from hgb.core.config import Settings
from hgb.core.errors import HGBError
from hgb.core.names import require_name

Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str | int) else v)]


class Section(Settings):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, fields: Any) -> Any:
        if fields is None or (isinstance(fields, str) and not fields):  # a key with nothing under it
            return {}
        if not isinstance(fields, Mapping):
            raise ValueError(f"expected settings here, from: {', '.join(cls.model_fields)}")
        try:
            return {require_name("key", str(key), cls.model_fields): value for key, value in fields.items()}
        except HGBError as error:
            raise ValueError(str(error)) from None
