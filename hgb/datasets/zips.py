"""Reading zips in place, under limits. Nothing is unpacked to disk."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import IO

from hgb.core.errors import FileFormatError

# RuntimeError stands for a password, or for a compression method that zipfile lacks.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


def zip_members(path: Path, max_members: int, max_bytes: int, expected: str) -> list[str]:
    """The names of the files. `expected` is a sentence on what `path` should have been."""

    def refuse(cause: str) -> FileFormatError:
        return FileFormatError(str(path), None, cause)

    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (*ZIP_ERRORS, UnicodeDecodeError):
        raise refuse(f"is not a complete zip file. {expected}") from None
    # zipfile never yields more of a member than its declared size.
    if len(members) > max_members or sum(member.file_size for member in members) > max_bytes:
        raise refuse(
            f"is over the limit for zips ({max_members:,} files, {max_bytes / 1e9:g} GB unpacked). "
            "If you trust it, unpack it and give what it holds."
        )
    seen: set[str] = set()
    for member in members:
        place = PureWindowsPath(member.filename)  # knows both kinds of slash, and drive letters
        if place.anchor or ".." in place.parts:
            raise refuse(f"the name {member.filename!r} points outside the zip. Get another copy.")
        if not member.is_dir() and place.as_posix() in seen:
            raise refuse(f"holds {member.filename!r} twice. Zip it again with one copy of it.")
        seen.add(place.as_posix())
    return [member.filename for member in members if not member.is_dir()]


@contextmanager
def open_member(path: Path, member: str) -> Iterator[IO[bytes]]:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
            yield stream
    except (*ZIP_ERRORS, OSError, UnicodeDecodeError) as error:  # from a damaged offset or name
        cause = f"cannot be read from the zip ({error}). Get a fresh copy, or unpack it yourself."
        raise FileFormatError(str(path / member), None, cause) from None
