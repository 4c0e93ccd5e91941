"""What else hgb writes in a run's folder, which a submission may include and does not need."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from hgb.core.result import RESULT

ENDINGS = ".safetensors", ".lists", ".yaml", ".html", ".png"


class _Named(Protocol):
    @property
    def name(self) -> str: ...


File = TypeVar("File", bound=_Named)


def without_by_products(files: Sequence[File]) -> list[File]:
    """So that all the files of a run's folder can be given, as a zip of them can."""
    has_result = any(each.name.lower() == RESULT for each in files)
    endings = (*ENDINGS, *[".json"] * has_result)
    return [
        each
        for each in files
        if each.name.lower() == RESULT
        or not (each.name.startswith(".") or each.name.lower().endswith(endings))
    ]
