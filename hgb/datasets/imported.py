"""Imported datasets on disk. They are users' data, not a cache: nothing here can rebuild them.

A set's folder holds its revisions, and a copy of the current one's manifest. The others are kept for the
models that were trained on them, until the user removes them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hgb.core.checksums import file_checksum
from hgb.core.errors import HGBError
from hgb.core.names import canonical, find_name
from hgb.core.writing import finish, json_text, replacing
from hgb.datasets.content import Content
from hgb.datasets.registry import registry
from hgb.datasets.revision import (
    MANIFEST,
    NAME,
    REVISION,
    FeatureSource,
    ImportedSet,
    read_manifest,
    write_revision,
)
from hgb.datasets.set_folders import changing, files_in, roots


def imported_names() -> list[str]:
    """In their canonical spelling."""
    names = {folder.name for root in roots() for folder in root.glob("*")}
    return sorted(name for name in names if name == canonical(name) and is_imported(name))


def is_imported(place: str) -> bool:
    """Whether a name, or `name@revision`, is that of a set. One that has lost its manifest still is."""
    name, at, revision = place.partition("@")
    if not NAME.fullmatch(name) or (at and not REVISION.fullmatch(revision)):
        return False
    folder = _folder(name)
    return folder / revision in _revisions(folder) if at else _holds_set(folder)


def find_imported(place: str) -> ImportedSet | None:
    """A set's current revision, or the one that `name@revision` names. Only a manifest is read."""
    if not is_imported(place):
        return None
    name, _, revision = place.partition("@")
    folder = _folder(name)
    if revision and (folder / revision / MANIFEST).exists():
        manifest = read_manifest(folder / revision / MANIFEST)
    else:
        manifest = _current(folder)
        revision = revision or manifest["revision"]
        own = folder / revision / MANIFEST
        if manifest["revision"] != revision or (manifest["format"] == 1 and own.exists()):
            manifest = read_manifest(own)
        if not (folder / revision).exists():
            raise HGBError(
                f"{folder / MANIFEST} names the revision {revision}, which is gone. Import it again."
            )
    # A folder that was copied or renamed goes by its new name.
    return ImportedSet(find_name(name, [manifest["name"]]) or folder.name, folder / revision, manifest)


def find_revision(name: str, fingerprint: str) -> ImportedSet | None:
    """The current revision if it has this fingerprint, or else the latest kept one that has."""
    if not is_imported(name):
        return None
    faults, name = [], name.partition("@")[0]
    for place in [name, *(f"{name}@{each.name}" for each in _revisions(_folder(name)))]:
        try:
            if (found := find_imported(place)) and found.manifest["fingerprint"] == fingerprint:
                return found
        except HGBError as error:  # it matters only if no other revision fits
            faults.append(error)
    if faults:
        raise faults[0]
    return None


def kept_revisions(name: str) -> list[Path]:
    """The folders of all revisions but the one that an undamaged manifest calls current, the latest first."""
    folder, current = _folder(name), None
    with suppress(HGBError):
        current = _current(folder)["revision"]
    return [each for each in _revisions(folder) if each.name != current]


def imported_at(revision: Path) -> float:
    """When its files were written, as a timestamp."""
    return min((each.stat().st_mtime for each in files_in(revision)), default=0)


def require_free(name: str, overwrite: bool) -> None:
    if not NAME.fullmatch(name):
        raise HGBError(f"{name!r} cannot name a dataset. Use up to 60 letters, digits, _ and -.")
    if registered := find_name(name, registry()):
        raise HGBError(f"{registered} is a registered dataset. Choose another name, such as my-{name}.")
    if is_imported(name) and not overwrite:
        raise HGBError(f"{name} is imported already. Choose another name, or replace it with --overwrite.")


def store(
    name: str,
    content: Content,
    ids: Mapping[str, Sequence[str]],
    overwrite: bool,
    sources: Mapping[str, FeatureSource] | None = None,
) -> None:
    """Make this the set's current revision, and keep the others."""
    with changing(folder := _folder(name)):
        require_free(name, overwrite)  # again, since another import may have finished first
        with replacing(folder) as draft:
            manifest = write_revision(draft / "new", name, content, ids, sources or {})
            revision = manifest["revision"]
            (draft / "new").rename(draft / revision)
            for part, checksum in manifest["files"].items():
                # Windows cannot replace a file that is mapped, so only a damaged one is.
                if (there := folder / revision / part).is_file() and file_checksum(there) == checksum:
                    (draft / revision / part).unlink()
            manifests = {draft: manifest, draft / revision: manifest}
            with suppress(HGBError):  # a revision of format 1 has no manifest of its own yet
                if old := find_imported(name):
                    manifests.setdefault(draft / old.folder.name, old.manifest)
            for place, each in manifests.items():
                place.mkdir(exist_ok=True)
                (place / MANIFEST).write_text(json_text(each), encoding="utf-8")


def require_imported(place: str) -> None:
    name = place.partition("@")[0]
    if not is_imported(name):
        names = ", ".join(imported_names()) or "none"
        raise HGBError(f"There is no imported dataset {name!r}. Imported datasets: {names}.")
    if not is_imported(place):
        raise HGBError(f"There is no revision {place}. `hgb datasets info {name}` lists the kept ones.")


def remove(place: str, only_kept: bool = False) -> None:
    """Delete a set with all its revisions, only its kept ones, or the one that `name@revision` names."""
    require_imported(place)
    name, _, revision = place.partition("@")
    with changing(folder := _folder(name)):
        gone: Iterable[Path] = [folder]
        if revision or only_kept:
            _current(folder)  # while that is damaged, the current revision would pass for a kept one
            gone = [each for each in kept_revisions(name) if revision in ("", each.name)]
            if revision and not gone:
                raise HGBError(f"{place} is the current revision. To delete the whole set, give {name}.")
        with replacing(folder, [file for each in gone for file in files_in(each)]):
            pass


def _folder(name: str) -> Path:
    folders = [root / canonical(name) for root in roots()]
    return next(filter(_holds_set, folders), folders[0])


def _holds_set(folder: Path) -> bool:
    finish(folder)
    return (folder / MANIFEST).exists() or any(_revision_folders(folder))


def _current(folder: Path) -> dict:
    if not (folder / MANIFEST).exists():
        finish(folder)  # an import may be putting a new one there
    return read_manifest(folder / MANIFEST)


def _revisions(folder: Path) -> list[Path]:
    return sorted(_revision_folders(folder), key=imported_at, reverse=True)


def _revision_folders(folder: Path) -> Iterator[Path]:
    return (each for each in folder.glob("*") if REVISION.fullmatch(each.name) and files_in(each))
