"""Arrays and a JSON header in one .npz file, and a dataset's public part in that form."""

import io
import json
import zipfile
from dataclasses import asdict, replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from scipy import sparse

from hgb.core.graph import Array, Features, Graph, Relation
from hgb.core.pairs import checked_ids
from hgb.core.problem import Examples
from hgb.core.timeline import Timeline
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
    header: Header = {
        "fingerprint": public.fingerprint,
        "task": {"name": task.name, **asdict(task)},
        "provenance": dict(public.provenance),
        "num_nodes": dict(graph.num_nodes),
        "relations": list(graph.edges),
        "features": layouts,
    }
    if timeline := graph.timeline:
        header["timeline"] = {
            "subject": timeline.subject,
            "unit": timeline.unit,
            "is_dated": timeline.is_dated,
            "nodes": [i for i, name in enumerate(graph.num_nodes) if name in timeline.nodes],
            "edges": [i for i, relation in enumerate(graph.edges) if relation in timeline.edges],
        }
        arrays |= {f"timeline.{name}": getattr(timeline, name) for name in ("subjects", "times", "known")}
        if timeline.until < np.inf:
            header["timeline"]["until"], arrays["timeline.stated"] = float(timeline.until), timeline.stated
        for kind, owners, times in (
            ("nodes", list(graph.num_nodes), timeline.nodes),
            ("edges", list(graph.edges), timeline.edges),
        ):
            arrays |= {f"timeline.{kind}{i}": times[owners[i]] for i in header["timeline"][kind]}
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
    task, graph = (
        find_task(header["task"]["name"]).from_json(header["task"]),
        Graph(header["num_nodes"], edges, features),
    )
    if "timeline" in header:
        graph = replace(graph, timeline=_decode_timeline(header["timeline"], arrays, graph))
        if getattr(task, "target", None) != list(graph.num_nodes)[-1]:
            raise ValueError("its examples are not its last node type")
    return PublicPart(
        fingerprint=header["fingerprint"],
        task=task,
        graph=graph,
        labelled=Examples(arrays["labelled.queries"], arrays["labelled.targets"]),
        queries=arrays["queries"],
        provenance=header["provenance"],
        validates=arrays.get("validates"),
    )


def _decode_timeline(stored: Header, arrays: Arrays, graph: Graph) -> Timeline:
    """Checked, since a download comes from elsewhere, and wrong times would show a model the future."""

    def times(name: str, count: int) -> Array:
        found = arrays[f"timeline.{name}"]
        if (found.shape, found.dtype) != ((count,), np.float64) or not (found < np.inf).all():
            raise ValueError(f"its timeline's {name} are not {count} times")
        return found

    types, relations = dict(enumerate(graph.num_nodes)), dict(enumerate(graph.edges))
    example, subject, unit = types[len(types) - 1], stored["subject"], float(stored["unit"])
    count = graph.num_nodes[example]
    timeline = Timeline(
        nodes={types[i]: times(f"nodes{i}", graph.num_nodes[types[i]]) for i in stored["nodes"]},
        edges={relations[i]: times(f"edges{i}", graph.edges[relations[i]].shape[1]) for i in stored["edges"]},
        subject=subject,
        example=example,
        subjects=checked_ids(arrays["timeline.subjects"], graph.num_nodes[subject]),
        times=times("times", count),
        known=times("known", count),
        unit=unit,
        is_dated=bool(stored["is_dated"]),
        until=float(stored.get("until", np.inf)),
        uncut=times("stated", count) if "until" in stored else None,
    )
    is_apart = all(example not in (subject, each.head, each.tail) for each in graph.edges)
    is_ordered = np.isfinite(timeline.times).all() and (timeline.known > timeline.times).all()
    if not (is_apart and is_ordered and timeline.subjects.shape == (count,) and 0 < unit < np.inf):
        raise ValueError("its timeline does not fit its examples")
    return timeline


def decode_answers(fingerprint: str, header: Header, arrays: Arrays) -> Examples:
    if header["fingerprint"] != fingerprint:
        raise ValueError("the answers belong to other content")
    return Examples(arrays["queries"], arrays["targets"])


def decode_withheld(header: Header, arrays: Arrays) -> dict[Relation, Array]:
    return {Relation(*names): arrays[f"withheld{i}"] for i, names in enumerate(header.get("withheld", ()))}
