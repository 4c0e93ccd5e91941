"""Where a table's bytes are: on the disk or in memory, compressed, or in an archive."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple, Self

import pyarrow as pa

from hgb.core.errors import FileFormatError
from hgb.core.text import quoted
from hgb.tables.limits import LIMITS

NAMES_SHOWN = 30
BLOCK = 2**22
UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.CompressedInputStream, compression="zstd"),
}
TARS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


class InMemory(NamedTuple):
    """A file's bytes, such as an upload."""

    name: str  # in messages. Its suffix says what the bytes are
    data: bytes
    limit: int | None = None  # of bytes as unpacked, if it is lower than an import's


@dataclass(frozen=True)
class File:
    place: str  # in messages
    name: str  # its suffix says what the bytes are
    opener: Callable[[], AbstractContextManager[IO[bytes]]]
    path: Path | None = None  # if the bytes lie on the disk as they are
    limit: int | None = None

    @classmethod
    def of(cls, source: Path | InMemory) -> Self:
        if isinstance(source, InMemory):
            return cls(source.name, source.name, partial(io.BytesIO, source.data), limit=source.limit)
        return cls(str(source), source.name, lambda: source.open("rb"), source)

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()

    @property
    def is_archive(self) -> bool:
        return self.name.lower().endswith((".zip", *TARS))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except DAMAGE as error:
            raise self.error(f"cannot be read ({error}). Copy or export it again.") from None

    def error(self, cause: str) -> FileFormatError:
        return FileFormatError(self.place, None, cause)

    def require_size(self, unpacked: int) -> None:
        limit = self.limit or LIMITS["bytes of text"]
        if unpacked > limit:
            raise self.error(
                f"holds {unpacked:,} bytes or more, and the limit is {limit:,}. Give a part of it."
            )

    def measure(self) -> None:
        """Refuse too many bytes, without unpacking more than those."""
        self.require_size(size := self.path.stat().st_size if self.path else 0)
        if not self.path:
            with self.open() as stream:
                for block in iter(partial(stream.read, BLOCK), b""):
                    self.require_size(size := size + len(block))

    def seekable(self) -> Path | io.BytesIO:
        if self.path:
            return self.path
        self.measure()
        with self.open() as stream:
            return io.BytesIO(stream.read())

    def unpacked(self) -> "File":
        if self.suffix not in UNPACKERS:
            return self

        @contextmanager
        def opener() -> Iterator[IO[bytes]]:
            with self.opener() as packed, UNPACKERS[self.suffix](packed) as stream:
                yield stream

        return File(self.place, PurePath(self.name).stem, opener, limit=self.limit)

    def members(self) -> list[str]:
        """An archive's files."""
        with self.open() as stream:
            if self.suffix == ".zip":
                names = [each.filename for each in zipfile.ZipFile(stream).infolist() if not each.is_dir()]
            else:
                with tarfile.open(fileobj=stream) as archive:
                    names = []
                    for each in archive:  # passing a member unpacks it
                        self.require_size(each.offset + each.size)
                        names += [each.name] * each.isfile()
        return [name for name in names if not is_hidden(PurePath(name))]

    def member(self, name: str) -> "File":
        @contextmanager
        def opener() -> Iterator[Any]:
            with self.opener() as stream:
                if self.suffix != ".zip":
                    with tarfile.open(fileobj=stream) as archive:
                        yield archive.extractfile(name)
                    return
                try:
                    content = zipfile.ZipFile(stream).open(name)  # noqa: SIM115
                except RuntimeError as error:  # a password, or a method that Python lacks
                    raise self.error(f"cannot be unpacked ({error}). Unpack it first.") from None
                with content:
                    yield content

        return File(f"{self.place}/{name}", name, opener, limit=self.limit)


def is_hidden(path: PurePath) -> bool:
    """What systems leave beside data: .DS_Store, __MACOSX, _SUCCESS and Excel's lock files."""
    return any(part.startswith((".", "_", "~$")) and "=" not in part for part in path.parts)


def locate(path: Path) -> tuple[Path, str | None]:
    """The file and the table in it, from a path such as shop.db/orders."""
    file = next((each for each in path.parents if each.is_file()), None)
    return (path, None) if file is None else (file, path.relative_to(file).as_posix())


def choose(file: File, names: Sequence[str], wanted: str | None) -> str:
    """Which of a file's tables is meant."""
    if not names:
        raise file.error("holds no table.")
    found = [name for name in names if wanted is None or PurePath(f"./{name}") == PurePath(wanted)]
    if len(found) == 1:
        return found[0]
    cause = "holds several tables:" if wanted is None else f"has no table {quoted(wanted)}, only"
    raise file.error(f"{cause} {listed(names)}. Name one, as in {PurePath(file.name).name}/{names[0]}.")


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:NAMES_SHOWN])) + ", ..." * (len(names) > NAMES_SHOWN)
