"""Parsed datasets on disk: `public/` for everyone, and `sealed/` with the test answers.

Each part is one .npz file, replaced in one step, so reading needs no lock. Its checksums show damage.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.problem import Examples
from hgb.core.writing import locked, writing_whole
from hgb.datasets import packing
from hgb.datasets.content import Content, PublicPart
from hgb.datasets.packing import PUBLIC, SEALED, Arrays, Header

logger = logging.getLogger(__name__)

CACHE_VERSION = 4  # raise it whenever the layout, or what a reader makes of a file, changes

IDS = Path("public", "ids.npz")

Part = TypeVar("Part")


@dataclass(frozen=True)
class CacheEntry:
    folder: Path  # named after the source's hashes, so edited files get another entry
    build: Callable[[], Content]

    def public_part(self) -> PublicPart:
        return self._get(PUBLIC, packing.decode_public)

    def ids(self) -> Arrays:
        """Each type's ids, of a set whose content has them."""
        return self._get(
            IDS, lambda header, _: {t: np.array(ids, object) for t, ids in header["ids"].items()}
        )

    def sealed_answers(self, fingerprint: str) -> Examples:
        """The test examples, sorted by query. Only hgb.evaluation may call this."""
        return self._get(SEALED, partial(packing.decode_answers, fingerprint))

    def _get(self, part: Path, decode: Callable[[Header, Arrays], Part]) -> Part:
        if (found := self._read(part, decode)) is not None:
            return found
        with locked(self.folder, wait=True):
            if (found := self._read(part, decode)) is not None:  # another process got there first
                return found
            if (self.folder / part).exists():
                logger.warning("%s is damaged or of another version. Rebuilding it.", self.folder / part)
            self._store(self.build())
            if (found := self._read(part, decode)) is not None:
                return found
        raise HGBError(
            f"The rebuilt {self.folder / part} does not match the dataset. Load the dataset again."
        )

    def _read(self, part: Path, decode: Callable[[Header, Arrays], Part]) -> Part | None:
        try:
            header, arrays = packing.read_packed(self.folder / part)
            if (header["version"], header["entry"]) != (CACHE_VERSION, self.folder.name):
                return None
            return decode(header, arrays)
        except (OSError, *packing.DAMAGE):
            return None

    def _store(self, content: Content) -> None:
        stamp = {"version": CACHE_VERSION, "entry": self.folder.name}
        parts: dict[Path, tuple[Header, Arrays]] = {IDS: ({"ids": content.ids}, {})} if content.ids else {}
        for part, (header, arrays) in (parts | packing.encode_parts(content.public_part(), content)).items():
            with writing_whole(self.folder / part) as file:
                np.savez(file, **packing.with_header(stamp | header, arrays))
