"""Arrays and a JSON header in one .npz file, and a dataset's public part in that form."""

import io
import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from scipy import sparse

from hgb.core.graph import Array, Features, Graph, Relation
from hgb.core.problem import Examples
from hgb.datasets.content import Content, PublicPart
from hgb.datasets.zips import ZIP_ERRORS
from hgb.tasks import find_task

PUBLIC, SEALED = Path("public", "data.npz"), Path("sealed", "answers.npz")
CSR_ARRAYS = ("data", "indices", "indptr")
COUNT_FROM_END = 12  # bytes, to where a zip states how many members it has
# NumPy raises SyntaxError and TokenError for the header of an .npy file.
DAMAGE = (ValueError, KeyError, TypeError, OverflowError, SyntaxError, TokenError, *ZIP_ERRORS)

Header = dict[str, Any]
Arrays = dict[str, Array]


def with_header(header: Header, arrays: Arrays) -> dict[str, Any]:
    """The arguments for `np.savez`."""
    return {"header": np.frombuffer(json.dumps(header).encode(), dtype=np.uint8), **arrays}


def read_packed(path: Path) -> tuple[Header, Arrays]:
    """Each array is held against its CRC-32, and their number against the one that ends the archive."""
    with zipfile.ZipFile(path) as archive:
        # A damaged length in the directory hides the members after it, and some arrays are optional.
        assert archive.fp
        archive.fp.seek(-COUNT_FROM_END - len(archive.comment), io.SEEK_END)
        if int.from_bytes(archive.fp.read(2), "little") != min(len(archive.namelist()), 0xFFFF):
            raise ValueError("an array is missing")
        # np.load alone may stop short of a member's end, where zipfile tests the checksum.
        arrays = {
            name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            for name in archive.namelist()
        }
    return json.loads(arrays["header"].tobytes()), arrays


def encode_parts(public: PublicPart, content: Content) -> dict[Path, tuple[Header, Arrays]]:
    """The two files of a stored dataset, by their place in its folder, in the order to write them."""
    header: Header = {"fingerprint": public.fingerprint}
    if content.withheld:
        header["withheld"] = list(content.withheld)
    withheld = {f"withheld{i}": edges for i, edges in enumerate(content.withheld.values())}
    return {SEALED: (header, vars(content.test) | withheld), PUBLIC: encode_public(public)}


def encode_public(public: PublicPart) -> tuple[Header, Arrays]:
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


def decode_public(header: Header, arrays: Arrays) -> PublicPart:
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
        task=find_task(task["name"]).from_json(task),
        graph=Graph(header["num_nodes"], edges, features),
        labelled=Examples(arrays["labelled.queries"], arrays["labelled.targets"]),
        queries=arrays["queries"],
        provenance=header["provenance"],
        validates=arrays.get("validates"),
    )


def decode_answers(fingerprint: str, header: Header, arrays: Arrays) -> Examples:
    if header["fingerprint"] != fingerprint:
        raise ValueError("the answers belong to other content")
    return Examples(arrays["queries"], arrays["targets"])


def decode_withheld(header: Header, arrays: Arrays) -> dict[Relation, Array]:
    return {Relation(*names): arrays[f"withheld{i}"] for i, names in enumerate(header.get("withheld", ()))}
