"""A dataset's files, in a folder or a zip. A zip is read in place, never unpacked."""

import hashlib
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, cast

from hgb.core.errors import FileFormatError

MAX_ZIP_MEMBERS = 10_000
MAX_UNPACKED_BYTES = 8 * 10**9

# RuntimeError stands for a password, or for a compression method that zipfile lacks.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


class DatasetFiles:
    """The files that lie beside `anchor`, which may be in a subfolder."""

    def __init__(self, path: Path, anchor: str) -> None:
        self.path = path
        self._zipped = not path.is_dir()
        members = _zip_members(path) if self._zipped else _folder_members(path, anchor)
        places = {member: PurePosixPath(member.replace("\\", "/")) for member in members}
        anchors = [p for p in places.values() if p.name == anchor and "__MACOSX" not in p.parts]
        if not anchors:
            raise FileFormatError(str(path), None, f"holds no {anchor}. Give a folder or zip in HGB format.")
        if len(anchors) > 1:
            raise FileFormatError(
                str(path), None, f"holds several datasets ({anchors[0]}, {anchors[1]}). Give one at a time."
            )
        self._members = {p.name: member for member, p in places.items() if p.parent == anchors[0].parent}

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def describe(self, name: str) -> str:
        """The file's place, for messages."""
        return str(self.path / self._members.get(name, name))

    def require(self, names: Iterable[str]) -> None:
        names = list(names)
        if missing := [name for name in names if name not in self]:
            raise FileFormatError(
                str(self.path), None, f"{', '.join(missing)} not found. The dataset needs {', '.join(names)}."
            )

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        if not self._zipped:
            with (self.path / self._members[name]).open("rb") as file:
                yield file
            return
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open(self._members[name]) as member:
                yield member
        except (*ZIP_ERRORS, OSError, UnicodeDecodeError) as error:  # from a damaged offset or name
            cause = f"cannot be read from the zip ({error}). Get a fresh copy, or unpack it yourself."
            raise FileFormatError(self.describe(name), None, cause) from None

    def sha256(self, name: str) -> str:
        with self.open(name) as stream:
            return hashlib.file_digest(cast(io.BufferedReader, stream), "sha256").hexdigest()


def _folder_members(folder: Path, anchor: str) -> list[str]:
    # Unpacking DATA.zip into a folder of its own leaves the files one level down.
    found = folder.glob("*" if (folder / anchor).is_file() else "*/*")
    return sorted(path.relative_to(folder).as_posix() for path in found if path.is_file())


def _zip_members(path: Path) -> list[str]:
    def refuse(cause: str) -> FileFormatError:
        return FileFormatError(str(path), None, cause)

    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (*ZIP_ERRORS, UnicodeDecodeError):
        raise refuse("is not a complete zip file. A dataset is a folder or a zip in HGB format.") from None
    if len(members) > MAX_ZIP_MEMBERS or sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise refuse(
            f"is over the limit for zips ({MAX_ZIP_MEMBERS:,} files, {MAX_UNPACKED_BYTES / 1e9:g} GB "
            "unpacked). If you trust it, unpack it and give the folder."
        )
    seen: set[str] = set()
    for member in members:
        place = PureWindowsPath(member.filename)  # knows both kinds of slash, and drive letters
        if place.anchor or ".." in place.parts:
            raise refuse(f"the name {member.filename!r} points outside the zip. Get another copy.")
        if not member.is_dir() and place.as_posix() in seen:
            raise refuse(f"holds {member.filename!r} twice. Zip the dataset again with one copy of it.")
        seen.add(place.as_posix())
    return [member.filename for member in members if not member.is_dir()]
