"""Where a registered dataset's files are on offer, for hgb and for a person."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from hgb.datasets.registry import DatasetSpec


@dataclass(frozen=True)
class Source:
    """The address of a zip, or of a folder that serves each file."""

    address: str
    zipped: bool
    sha256: str | None = None  # the zip's
    bases_by_suffix: Mapping[str, str] = field(default_factory=dict)

    def address_of(self, file: str) -> str:
        place = PurePosixPath(file)
        if base := self.bases_by_suffix.get(place.suffix):
            return f"{base.rstrip('/')}/{place.name}"
        return f"{self.address.rstrip('/')}/{file}"


def sources(spec: DatasetSpec) -> list[Source]:
    """In the order in which to try them. A mirror takes the place of all others."""
    if mirror := os.environ.get("HGB_MIRROR"):
        base = f"{mirror.rstrip('/')}/{spec.name}"
        return [Source(f"{base}.zip", zipped=True), Source(base, zipped=False)]
    return _own_sources(spec)


def _own_sources(spec: DatasetSpec) -> list[Source]:
    return [
        *(Source(address, zipped=True, sha256=spec.archive_sha256) for address in spec.archives),
        *(
            Source(base.rstrip("/"), zipped=False, bases_by_suffix=spec.bases_by_suffix)
            for base in spec.file_bases
        ),
    ]


def how_to_get(spec: DatasetSpec, manual: Path) -> str:
    """Advice for a copy made by hand in the folder `manual`, with each file's address and hash."""
    lines = [f"Save it yourself as {manual / spec.name}.zip, or its files in {manual / spec.name}"]
    for address in spec.archives:
        lines.append(f"The zip is at {address}")
    if spec.archive_sha256:
        lines.append(f"  SHA-256 {spec.archive_sha256}")
    if spec.manual:
        lines.append(f"A browser can get it from {spec.manual}")
    lines.append("Its files are:")
    for file, sha256 in spec.files.items():
        lines.append(f"  {file}, SHA-256 {sha256 or 'not known'}")
        lines += [f"    {source.address_of(file)}" for source in _own_sources(spec) if not source.zipped]
    if os.environ.get("HGB_MIRROR"):
        lines.append("HGB_MIRROR is set, so those addresses were not tried. Unset it to try them.")
    return "\n".join(lines)
