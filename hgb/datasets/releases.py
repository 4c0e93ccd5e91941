"""The one place that decides whether files are an official set, a defective release, or a user's own."""

import hashlib
import json
import logging
from collections.abc import Mapping

from hgb.core.errors import HGBError
from hgb.core.home import home
from hgb.core.names import find_name
from hgb.core.writing import write_whole
from hgb.datasets.files import DatasetFiles
from hgb.datasets.formats import read_registered
from hgb.datasets.hgb_format import LAYOUTS, TEST_LABELS, file_hashes
from hgb.datasets.hgb_format.graph import INFO
from hgb.datasets.hgb_format.pairs import MISNAMED_PAIR_FILE, PAIR_FILE
from hgb.datasets.registry import DatasetSpec, registry
from hgb.tasks.labels import read_labels

logger = logging.getLogger(__name__)

OLD_RELEASE_MARK = f"{TEST_LABELS}_full"


def test_labels_digest(files: DatasetFiles) -> str:
    """SHA-256 of the test ids and classes, whatever the row order, the line ends and the other files."""
    rows = files.read(TEST_LABELS, read_labels).rows
    text = "".join(f"{node}\t{','.join(map(str, rows[node].classes))}\n" for node in sorted(rows))
    return hashlib.sha256(text.encode()).hexdigest()


def refuse_defective_release(files: DatasetFiles) -> None:
    if TEST_LABELS not in files:
        return
    digest = test_labels_digest(files)
    specs = registry().values()
    for spec in specs:
        if digest in spec.defective_test_labels:
            raise files.error(
                f"this is {spec.defective_test_labels[digest]}. Scores on it would be wrong. "
                f"Use the official files, which `hgb datasets fetch {spec.name}` gets and verifies."
            )
    if OLD_RELEASE_MARK in files and all(digest != spec.test_labels for spec in specs):
        raise files.error(
            f"holds {OLD_RELEASE_MARK}, the mark of HGB's releases of 2022 and before, whose test labels are "
            "halved or shuffled. Use the March 2023 release, which `hgb datasets fetch` gets and verifies."
        )


def require_whole_release(files: DatasetFiles) -> dict[str, str]:
    """Refuse a user's files if they are a defective or an incomplete release, and else give their hashes."""
    hashes = file_hashes(files)
    refuse_defective_release(files)
    if not any(map(PAIR_FILE.fullmatch, files)):
        _refuse_missing_pairs(files, hashes)
    return hashes


def _refuse_missing_pairs(files: DatasetFiles, hashes: Mapping[str, str]) -> None:
    """Drawing other negatives than the intended ones would give scores that look comparable and are not."""
    for name in filter(MISNAMED_PAIR_FILE.match, files):
        cause = "looks like frozen test pairs, but is not named <dataset>_ini_<relation>_label.txt."
        raise files.error(f"{cause} Rename or remove it.", name)
    for spec in registry().values():
        pair_files = list(filter(PAIR_FILE.fullmatch, spec.files))
        if pair_files and _has_files_of(spec, hashes):
            raise files.error(
                f"holds {spec.name} without its frozen test pairs, {', '.join(pair_files)}. Add them, "
                f"or give the name {spec.name} alone to get the registered set."
            )


def check_counts(spec: DatasetSpec, files: DatasetFiles, hashes: Mapping[str, str]) -> None:
    """All that can be verified of a set whose hashes are not known."""
    # Counting means parsing, so files that have passed leave a mark. Its name is all that it says, so no
    # damage can make it vouch for other files or other counts.
    passed = [spec.name, hashes, spec.node_types, spec.relations, spec.totals, spec.test_links]
    digest = hashlib.sha256(json.dumps(passed).encode()).hexdigest()
    mark = home() / "cache" / f"{digest[:32]}.counted"
    if mark.exists():
        return
    content = read_registered(spec, files)
    graph, totals = content.graph, content.task.totals(content.graph)
    counts: list[tuple[str, object, object]] = [(what, totals[what], n) for what, n in spec.totals.items()]
    if not totals:
        edges = [each.shape[1] for each in graph.edges.values()]
        counts.append(("nodes by type", list(graph.num_nodes.values()), list(spec.node_types.values())))
        counts.append(("edges by relation", edges, list(spec.relations.values())))
    if spec.test_links is not None:
        counts.append(("test links", int(content.test.targets.sum()), spec.test_links))
    for what, found, expected in counts:
        if found != expected:
            cause = f"has {found} {what}, but the official {spec.name} has {expected}."
            raise files.error(cause)
    write_whole(mark, b"")


def with_content(fingerprint: str) -> DatasetSpec | None:
    """The registered set that has this fingerprint."""
    return next((spec for spec in registry().values() if spec.fingerprint == fingerprint), None)


def identify(name: str, fingerprint: str, hashes: Mapping[str, str]) -> DatasetSpec | None:
    """The registered set that has this content. Other content may not go by a reserved name."""

    def matches(spec: DatasetSpec) -> bool:
        if spec.fingerprint is not None:
            return spec.fingerprint == fingerprint
        return _has_files_of(spec, hashes)

    found = next(filter(matches, registry().values()), None)
    claimed = find_name(name, registry())
    if claimed is not None and not registry()[claimed].reserved:
        if found is None or found.name != claimed:
            logger.warning(
                "The %s at this path is not the registered %s. Scores do not compare.", name, claimed
            )
        return found
    if claimed is not None and registry()[claimed].known_by_counts_only:
        raise HGBError(
            f"The dataset at this path is named {name}, but no hash of the registered {claimed} is known to "
            f"tell whether it is that set. If it is, move it into {home() / 'manual'} as {claimed} or "
            f"{claimed}.zip, and give the name {claimed} alone. Rename it otherwise (say, to my-{name})."
        )
    if claimed is not None and (found is None or found.name != claimed):
        raise HGBError(
            f"The dataset at this path is named {name}, but its content is not that of the registered "
            f"{claimed}, and its scores could be taken for {claimed}'s. Rename the folder or zip "
            f"(say, to my-{name}), or give the name {claimed} alone to get the registered set."
        )
    return found


def _has_files_of(spec: DatasetSpec, hashes: Mapping[str, str]) -> bool:
    deciding = {*LAYOUTS[spec.task].required, *hashes} - {INFO}  # which holds only names
    return all(file in hashes and hashes[file] == spec.files.get(file) for file in deciding)
