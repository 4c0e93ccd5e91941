"""The one place that decides whether files are an official set, a defective release, or a user's own."""

import hashlib
from collections.abc import Mapping

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.names import find_name
from hgb.datasets.files import DatasetFiles
from hgb.datasets.hgb_format import DATA_FILES, TEST_LABELS
from hgb.datasets.hgb_format.labels import read_labels
from hgb.datasets.registry import DatasetSpec, registry

OLD_RELEASE_MARK = f"{TEST_LABELS}_full"


def test_labels_digest(files: DatasetFiles) -> str:
    """SHA-256 of the test ids and classes, whatever the row order, the line ends and the other files."""
    with files.open(TEST_LABELS) as stream:
        rows = read_labels(stream, files.describe(TEST_LABELS)).rows
    text = "".join(f"{node}\t{','.join(map(str, rows[node].classes))}\n" for node in sorted(rows))
    return hashlib.sha256(text.encode()).hexdigest()


def refuse_defective_release(files: DatasetFiles) -> None:
    digest = test_labels_digest(files)
    specs = registry().values()
    for spec in specs:
        if digest in spec.defective_test_labels:
            raise FileFormatError(
                str(files.path),
                None,
                f"this is {spec.defective_test_labels[digest]}. Scores on it would be wrong. "
                f"Use the official files, which `hgb datasets fetch {spec.name}` gets and verifies.",
            )
    if OLD_RELEASE_MARK in files and all(digest != spec.test_labels for spec in specs):
        raise FileFormatError(
            str(files.path),
            None,
            f"holds {OLD_RELEASE_MARK}, the mark of HGB's releases of 2022 and before, whose test labels are "
            "halved or shuffled. Use the March 2023 release. If the labels are your own, remove that file.",
        )


def identify(name: str, fingerprint: str, file_hashes: Mapping[str, str]) -> DatasetSpec | None:
    """The registered set that has this content. Other content may not go by a registered name."""

    def matches(spec: DatasetSpec) -> bool:
        if spec.fingerprint is not None:
            return spec.fingerprint == fingerprint
        return all(file_hashes[file] == spec.files.get(file) for file in DATA_FILES)

    found = next(filter(matches, registry().values()), None)
    claimed = find_name(name, registry())
    if claimed is not None and (found is None or found.name != claimed):
        raise HGBError(
            f"The dataset at this path is named {name}, but its content is not that of the registered "
            f"{claimed}, and its scores could be taken for {claimed}'s. Rename the folder or zip "
            f"(say, to my-{name}), or give the name {claimed} alone to get the registered set."
        )
    return found
