"""Folders that hgb shares with its user. A hidden list in each names the files that hgb wrote there.

The list's checksums tell a reader that a file is undamaged, and a writer that replacing it loses nothing.
"""

import hashlib
import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from hgb.core.checksums import file_checksum, is_intact, with_checksum
from hgb.core.errors import FileFormatError, HGBError, refuse_later_format
from hgb.core.home import home
from hgb.core.parsing import parse_json
from hgb.core.result import REFIT, RESULT, TABLE, TUNING
from hgb.core.writing import finish, json_text, replacing, writing_whole

log = logging.getLogger(__name__)

LIST, FORMAT_VERSION = ".hgb.json", 1
EARLIER = "earlier"
DEPTH = 2  # of a run's folder within a comparison's


def listed(folder: Path) -> dict[str, dict[str, str]]:
    """Each file's `sha256`, and the command that wrote it, `by`. A folder without a list has none."""
    file = folder / LIST
    if not file.exists():
        return {}
    try:
        document = parse_json(file.read_bytes(), str(file))
    except FileFormatError:
        document = None
    if not is_intact(document):
        raise FileFormatError(str(file), None, "damaged. Delete it to use this folder without checksums.")
    refuse_later_format(file, document["format_version"], FORMAT_VERSION)
    return document["files"]


def settled(folder: Path) -> Path:
    """The folder, with any change carried out that a killed command had committed."""
    for each in [folder, *folder.absolute().parents[:DEPTH]]:
        finish(each)
    return folder


def verified(file: Path) -> Path:
    """The file, unless it differs from what hgb wrote under its name."""
    entry = listed(settled(file.parent)).get(file.name)
    if entry and not file.is_file():
        raise FileFormatError(str(file), None, "missing. Restore it, or repeat the command that wrote it.")
    if entry and entry["sha256"] != file_checksum(file):
        cause = "damaged, or changed since hgb wrote it. To use it as it is, copy it to another folder."
        raise FileFormatError(str(file), None, cause)
    return file


def refuse_refit(place: Path) -> None:
    """Refuse a refit's folder, or one of its files, where a run with scores is wanted or would be written."""
    folder = place.parent if place.is_file() else place
    if (settled(folder) / REFIT).is_file() and (folder is place or place.name in listed(folder)):
        raise HGBError(
            f"{folder} holds a model from `hgb refit`, which trained on the held-out labels or links too. "
            "It has no scores, and serves only `hgb predict`. Give another folder."
        )


def written_by(folder: Path, by: str) -> list[Path]:
    """The files in the folder that this command wrote."""
    return [folder / name for name, entry in listed(folder).items() if entry["by"] == by]


def unchanged(folder: Path, by: str) -> list[Path]:
    """Those of them that are still as it wrote them."""
    own = {folder / name: entry["sha256"] for name, entry in listed(folder).items() if entry["by"] == by}
    return [file for file in own if file.is_file() and file_checksum(file) == own[file]]


def require_ours(files: Iterable[Path], writers: Collection[str]) -> list[Path]:
    """Refuse to lose a file, unless it is as one of these commands wrote it.

    Returns those of which that cannot be told. They lie in a folder that has one of hgb's documents but no
    list, as a folder of 0.1.0 does.
    """
    unknown, lists = [], cache(listed)
    for file in filter(Path.exists, files):
        folder, entry = file.parent, lists(file.parent).get(file.name)
        if not (folder / LIST).exists() and any(
            (folder / name).is_file() for name in (RESULT, TABLE, TUNING)
        ):
            unknown.append(file)
            continue
        if not entry or entry["by"] not in writers:
            cause = f"was written by `hgb {entry['by']}`" if entry else "was not written by hgb"
        elif not file.is_file() or entry["sha256"] != file_checksum(file):
            cause = "has changed since hgb wrote it"
        else:
            continue
        raise HGBError(f"{file} {cause}, and would be replaced. Move it away, or choose another --out.")
    return unknown


@contextmanager
def publishing(
    out: Path, by: str, remove: Collection[Path] = (), *, also: Collection[str] = (), force: bool = False
) -> Iterator[Path]:
    """`replacing` for the command `by`, which also updates the lists.

    Unless it is forced, it replaces only its own files and those of the commands in `also`.
    """
    with replacing(out, remove) as draft:
        yield draft
        new = {out / each.relative_to(draft): file_checksum(each) for each in _files(draft)}
        same = {file for file in new if file.is_file() and file_checksum(file) == new[file]}
        changed = [file for file in {*new, *remove} if file not in same]
        if unknown := [] if force else require_ours(changed, [by, *also]):
            _copy_aside(unknown, out, draft)
        by_folder = defaultdict(list)
        for file in {*remove, *new}:
            by_folder[file.parent].append(file)
        for folder, files in by_folder.items():
            entries = listed(folder)
            for file in files:
                before = entries.pop(file.name, None)
                if file in new:  # an unchanged file stays its first writer's
                    writer = before["by"] if before and file in same else by
                    entries[file.name] = {"sha256": new[file], "by": writer}
            document = with_checksum(
                {"format_version": FORMAT_VERSION, "files": dict(sorted(entries.items()))}
            )
            (place := draft / folder.relative_to(out)).mkdir(parents=True, exist_ok=True)
            (place / LIST).write_text(json_text(document), encoding="utf-8")


@contextmanager
def writing_own(file: Path, by: str) -> Iterator[BinaryIO]:
    """`writing_whole` for a lone file, which replaces only what the command `by` left there, unchanged.

    The receipt for it lies under HGB_HOME, so that the user's folder gets no list.
    """
    earlier = _receipt(file, file, by) if file.is_file() and file.stat().st_size else None
    if earlier and not earlier.exists():
        raise HGBError(
            f"{file} is not a file that `hgb {by}` wrote, or has changed since. "
            "Choose another --out, or remove it first."
        )
    receipt = None
    with writing_whole(file) as stream:
        yield stream
        stream.flush()
        if (draft := Path(stream.name)).is_file():  # and no pipe
            (receipt := _receipt(file, draft, by)).parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()
    if earlier and earlier != receipt:
        with suppress(OSError):
            earlier.unlink()


def _receipt(file: Path, content: Path, by: str) -> Path:
    with content.open("rb") as stream:
        facts = [by.encode(), os.fsencode(file.resolve()), hashlib.file_digest(stream, "sha256").digest()]
    return home() / "receipts" / hashlib.sha256(b"\0".join(facts)).hexdigest()


def _copy_aside(files: list[Path], out: Path, draft: Path) -> None:
    name = f"{EARLIER}-{max((_number(each) for each in out.glob(f'{EARLIER}-*')), default=0) + 1}"
    for file in files:
        (copy := draft / name / file.relative_to(out)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    log.warning("%s does not say which files hgb wrote, so those that it replaces go to %s.", out, out / name)


def _number(folder: Path) -> int:
    return int(digits) if (digits := folder.name.rpartition("-")[2]).isdecimal() else 0


def _files(folder: Path) -> list[Path]:
    return sorted(each for each in folder.rglob("*") if each.is_file())
