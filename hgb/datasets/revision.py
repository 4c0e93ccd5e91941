"""One revision of an imported set: its files, and the manifest that describes and vouches for them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hgb.core.checksums import CHECKSUM, file_checksum, is_intact, with_checksum
from hgb.core.errors import FileFormatError, HGBError, refuse_later_format
from hgb.core.graph import Array, Relation
from hgb.core.parsing import parse_json
from hgb.core.problem import Examples
from hgb.core.version import VERSION
from hgb.core.writing import json_text, write_whole
from hgb.datasets import packing
from hgb.datasets.content import Content, PublicPart
from hgb.datasets.packing import DAMAGE, PUBLIC, SEALED, read_packed

FORMAT_VERSION = 2  # version 1 has no checksums. tests/datasets/stored has a sample of each
MANIFEST = "dataset.json"
FEATURES, IDS = "public/features{}.npy", "public/ids{}.json"  # of the node type at a position
ENCODINGS, VALUES = "columns/encodings.json", "columns/values{}.parquet"
NAME = re.compile(r"\w[\w-]{0,59}")
REVISION = re.compile(r"[0-9a-f]{16}")
FACTS = {"fingerprint": str, "task": str, "nodes": int, "edges": int, "dense_features": dict, "own_ids": list}
MEND = "Restore it from a backup, or import the same tables again with --overwrite."

Manifest = dict[str, Any]


class FeatureSource(NamedTuple):
    """How a node type's features were made, which a model needs in order to take newer data."""

    encoding: Mapping[str, Any]  # the fitted scalers and vocabularies, as JSON
    values: Any  # the feature columns before those, as an Arrow table with a row for each node


@dataclass(frozen=True)
class ImportedSet:
    """A revision. Each file is held against its checksum whenever it is read."""

    name: str
    folder: Path
    manifest: Manifest

    @property
    def place(self) -> str:
        """What `load_dataset` calls this revision, whether or not it is the current one."""
        return f"{self.name}@{self.folder.name}"

    def public_part(self) -> PublicPart:
        with self._reading(PUBLIC) as file:
            public = packing.decode_public(*read_packed(file))
        graph, features = public.graph, dict(public.graph.features)
        for position, (node_type, count) in enumerate(graph.num_nodes.items()):
            if width := self.manifest["dense_features"].get(node_type):
                with self._reading(FEATURES.format(position)) as file:
                    rows = features[node_type] = np.load(file, mmap_mode="r", allow_pickle=False)
                    if (rows.shape, rows.dtype) != ((count, width), np.float32):
                        raise ValueError(f"{self.folder.with_name(MANIFEST)} gives it another shape")
        return replace(public, graph=replace(graph, features=features))

    def own_ids(self, position: int, count: int) -> Array | None:
        """The ids of the type at this position, if the user gave any."""
        if position not in self.manifest["own_ids"]:
            return None
        with self._reading(IDS.format(position)) as file:
            ids = json.loads(file.read_bytes())
            if not len(ids) == len(set(ids)) == count:
                raise ValueError("the ids are not one per node")
        return np.array(ids, dtype=object)

    def encodings(self) -> dict[str, Any] | None:
        """Those of the types whose features were made from columns. None if the revision predates them."""
        if ENCODINGS not in self.manifest.get("files", ()):
            return None
        with self._reading(ENCODINGS) as file:
            return dict(json.loads(file.read_bytes()))

    def feature_values(self, position: int) -> Any:
        """The Arrow table of the type at this position, which must have an encoding."""
        from pyarrow import parquet  # loading a set should not pay for it

        with self._reading(VALUES.format(position)) as file, parquet.ParquetFile(file) as stored:
            return stored.read()

    def sealed_answers(self, fingerprint: str) -> Examples:
        """The test examples, sorted by query. Only hgb.evaluation may call this."""
        with self._reading(SEALED) as file:
            return packing.decode_answers(fingerprint, *read_packed(file))

    def withheld_edges(self) -> dict[Relation, Array]:
        """The edges that the import left out of the graph, test links aside. Only for hgb.evaluation too."""
        with self._reading(SEALED) as file:
            return packing.decode_withheld(*read_packed(file))

    def with_checksums(self) -> "ImportedSet":
        """A revision of format 1 gets them, once its fingerprint has shown that its numbers are whole."""
        if self.manifest["format"] > 1:
            return self
        self._require_fingerprint()
        manifest = _manifest(self.folder, self.manifest["name"], self.manifest, self.folder.name)
        # The set's own manifest stays, for the release that wrote it. A read-only set is checked each time.
        with suppress(OSError, HGBError):
            write_whole(self.folder / MANIFEST, json_text(manifest))
        return replace(self, manifest=manifest)

    def _require_fingerprint(self) -> None:
        public = self.public_part()
        for position, count in enumerate(public.graph.num_nodes.values()):
            self.own_ids(position, count)
        if _facts(self.folder, public) != {key: self.manifest[key] for key in FACTS}:
            raise _damaged(self.folder.with_name(MANIFEST), "it does not describe the set's files")
        with self._reading(SEALED) as file:  # the answers go into the hash, and no further
            test = packing.decode_answers(public.fingerprint, *read_packed(file))
        content = Content(public.task, public.graph, public.labelled, test, validates=public.validates)
        if content.fingerprint() != public.fingerprint:
            # The archives have checksums of their own, which leaves the features.
            files = " or ".join(map(str, sorted(self.folder.glob(FEATURES.format("*"))))) or self.folder
            raise _damaged(files, "the numbers no longer give the set's fingerprint")

    @contextmanager
    def _reading(self, part: str | Path) -> Iterator[Path]:
        file = self.folder / part
        try:
            if self.manifest["format"] > 1 and self.manifest["files"][_key(part)] != file_checksum(file):
                raise ValueError("it does not match its checksum")
            yield file
        except (OSError, *DAMAGE) as error:
            if not self.folder.exists():
                cause = f"{self.name} has been removed or moved, or has lost its files in {self.folder}."
                raise HGBError(f"{cause} Load or import it again.") from None
            raise _damaged(file, error, self.folder.with_name(MANIFEST)) from None


def read_manifest(file: Path) -> Manifest:
    """Refuses a missing or damaged one by name."""
    try:
        manifest = parse_json(file.read_bytes(), str(file))
        version = manifest["format"]
    except (OSError, FileFormatError, KeyError, TypeError) as error:
        raise _damaged(file, getattr(error, "cause", error)) from None
    refuse_later_format(file, version, FORMAT_VERSION)
    is_old = version == 1 and not manifest.keys() & {CHECKSUM, "files"}
    if not (is_old or is_intact(manifest)):
        raise _damaged(file, "it does not match its checksum")
    is_typed = all(type(manifest.get(key)) is kind for key, kind in (FACTS | {"name": str}).items())
    if not (
        is_typed and NAME.fullmatch(manifest["name"]) and REVISION.fullmatch(str(manifest.get("revision")))
    ):
        raise _damaged(file, "a key is missing or malformed")
    return manifest


def write_revision(
    folder: Path,
    name: str,
    content: Content,
    ids: Mapping[str, Sequence[str]],
    sources: Mapping[str, FeatureSource],
) -> Manifest:
    """Fill a draft's folder, but for the manifest that this returns."""
    public = content.public_part()
    graph = public.graph
    dense = {name: rows for name, rows in graph.features.items() if isinstance(rows, np.ndarray)}
    rest = replace(graph, features={**graph.features, **dict.fromkeys(dense)})
    for part, packed in packing.encode_parts(replace(public, graph=rest), content).items():
        (folder / part).parent.mkdir(parents=True)
        np.savez(folder / part, **packing.with_header(*packed))
    (folder / ENCODINGS).parent.mkdir()
    # Even if it is empty, since that tells features which no scaler made from those of an earlier release.
    (folder / ENCODINGS).write_bytes(json.dumps({t: each.encoding for t, each in sources.items()}).encode())
    for position, node_type in enumerate(graph.num_nodes):
        if node_type in sources:
            from pyarrow import parquet

            parquet.write_table(sources[node_type].values, folder / VALUES.format(position))
        if node_type in dense:
            np.save(folder / FEATURES.format(position), np.ascontiguousarray(dense[node_type], np.float32))
        if node_type in ids:
            (folder / IDS.format(position)).write_bytes(json.dumps(ids[node_type]).encode())
    return _manifest(folder, name, _facts(folder, public))


def _facts(folder: Path, public: PublicPart) -> dict[str, Any]:
    graph = public.graph
    on_file = [t for at, t in enumerate(graph.num_nodes) if (folder / FEATURES.format(at)).exists()]
    return {
        "fingerprint": public.fingerprint,
        "task": public.task.name,
        "nodes": graph.total_nodes,
        "edges": sum(edges.shape[1] for edges in graph.edges.values()),
        "dense_features": {
            t: None if (rows := graph.features[t]) is None else rows.shape[1] for t in on_file
        },
        "own_ids": [at for at in range(len(graph.num_nodes)) if (folder / IDS.format(at)).exists()],
    }


def _manifest(folder: Path, name: str, facts: Mapping[str, Any], revision: str | None = None) -> Manifest:
    parts = sorted(each.relative_to(folder) for each in folder.glob("*/[!.]*") if each.is_file())
    files = {_key(part): file_checksum(folder / part) for part in parts}
    # Named after its content, so that importing the same again keeps no second copy.
    revision = revision or with_checksum(files)[CHECKSUM][:16]
    about = {"format": FORMAT_VERSION, "hgb": VERSION, "name": name, "revision": revision}
    return with_checksum(about | {key: facts[key] for key in FACTS} | {"files": files})


def _key(part: str | Path) -> str:
    return Path(part).as_posix()


def _damaged(file: str | Path, cause: object, named_in: Path | None = None) -> FileFormatError:
    if isinstance(cause, PermissionError):
        return FileFormatError(str(file), None, f"cannot be read: {cause.strerror}.")
    fault = f"is damaged ({str(cause).rstrip('.')})"
    if isinstance(cause, FileNotFoundError):
        fault = "is missing" + (f", although {named_in} counts on it" if named_in else "")
    return FileFormatError(str(file), None, f"{fault}. {MEND}")
