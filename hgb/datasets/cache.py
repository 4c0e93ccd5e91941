"""Parsed datasets on disk: `public/` for everyone, and `sealed/` with the test answers.

Each part is one .npz file, replaced in one step, so reading needs no lock. Its checksums show damage.
"""

import io
import json
import logging
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Features, Graph, Relation
from hgb.core.problem import Examples
from hgb.datasets.content import Content, PublicPart
from hgb.datasets.home import lock_for
from hgb.datasets.zips import ZIP_ERRORS
from hgb.tasks import TASKS

logger = logging.getLogger(__name__)

CACHE_VERSION = 4  # raise it whenever the layout, or what a reader makes of a file, changes
PUBLIC = Path("public", "data.npz")
SEALED = Path("sealed", "answers.npz")
CSR_ARRAYS = ("data", "indices", "indptr")

Part = TypeVar("Part")
Header = dict[str, Any]
Arrays = dict[str, Array]


@dataclass(frozen=True)
class CacheEntry:
    folder: Path  # named after the source's hashes, so edited files get another entry
    build: Callable[[], Content]

    def public_part(self) -> PublicPart:
        return self._get(PUBLIC, _decode_public)

    def sealed_answers(self, fingerprint: str) -> Examples:
        """The test examples, sorted by query. Only hgb.evaluation may call this."""

        def decode(header: Header, arrays: Arrays) -> Examples:
            if header["fingerprint"] != fingerprint:
                raise ValueError("the answers belong to other content")
            return Examples(arrays["queries"], arrays["targets"])

        return self._get(SEALED, decode)

    def _get(self, part: Path, decode: Callable[[Header, Arrays], Part]) -> Part:
        if (found := self._read(part, decode)) is not None:
            return found
        with lock_for(self.folder):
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
            # np.load alone may stop short of a member's end, where zipfile tests the checksum.
            with zipfile.ZipFile(self.folder / part) as archive:
                arrays = {
                    name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
                    for name in archive.namelist()
                }
            header = json.loads(arrays["header"].tobytes())
            if (header["version"], header["entry"]) != (CACHE_VERSION, self.folder.name):
                return None
            return decode(header, arrays)
        except (OSError, ValueError, KeyError, *ZIP_ERRORS):
            return None

    def _store(self, content: Content) -> None:
        public = content.public_part()
        answers = {"queries": content.test.queries, "targets": content.test.targets}
        self._write(SEALED, {"fingerprint": public.fingerprint}, answers)
        self._write(PUBLIC, *_encode_public(public))

    def _write(self, part: Path, header: Header, arrays: Arrays) -> None:
        text = json.dumps({"version": CACHE_VERSION, "entry": self.folder.name, **header})
        members: dict[str, Any] = {"header": np.frombuffer(text.encode(), dtype=np.uint8), **arrays}
        unfinished = (self.folder / part).with_suffix(".part")
        unfinished.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as file:
            np.savez(file, **members)
        unfinished.replace(self.folder / part)


def _encode_public(public: PublicPart) -> tuple[Header, Arrays]:
    graph, task = public.graph, public.task
    arrays = {
        "labelled.queries": public.labelled.queries,
        "labelled.targets": public.labelled.targets,
        "queries": public.queries,
        **{f"edges{i}": edges for i, edges in enumerate(graph.edges.values())},
    }
    if public.validates is not None:
        arrays["validates"] = public.validates
    layouts: list[tuple[str, int]] = []
    for i, node_type in enumerate(graph.num_nodes):
        features = graph.features[node_type]
        if features is None:
            layouts.append(("none", 0))
        elif isinstance(features, np.ndarray):
            layouts.append(("dense", features.shape[1]))
            arrays[f"features{i}"] = features
        else:
            layouts.append(("sparse", features.shape[1]))
            arrays |= {f"features{i}.{name}": getattr(features, name) for name in CSR_ARRAYS}
    header = {
        "fingerprint": public.fingerprint,
        "task": {"name": task.name, **asdict(task)},
        "provenance": dict(public.provenance),
        "num_nodes": dict(graph.num_nodes),
        "relations": list(graph.edges),
        "features": layouts,
    }
    return header, arrays


def _decode_public(header: Header, arrays: Arrays) -> PublicPart:
    features: dict[str, Features] = {}
    for i, (node_type, count) in enumerate(header["num_nodes"].items()):
        layout, width = header["features"][i]
        if layout == "sparse":
            parts = tuple(arrays[f"features{i}.{name}"] for name in CSR_ARRAYS)
            features[node_type] = sparse.csr_array(parts, shape=(count, width))
        else:
            features[node_type] = arrays[f"features{i}"] if layout == "dense" else None
    edges = {Relation(*names): arrays[f"edges{i}"] for i, names in enumerate(header["relations"])}
    task = header["task"]
    return PublicPart(
        fingerprint=header["fingerprint"],
        task=TASKS[task["name"]].from_json(task),
        graph=Graph(header["num_nodes"], edges, features),
        labelled=Examples(arrays["labelled.queries"], arrays["labelled.targets"]),
        queries=arrays["queries"],
        provenance=header["provenance"],
        validates=arrays.get("validates"),
    )
