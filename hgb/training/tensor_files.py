"""Tensors in a safetensors file, which holds no code, with a JSON header and checksums of both."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor

from hgb.core.checksums import CHECKSUM, is_intact, with_checksum
from hgb.core.errors import FileFormatError, refuse_later_format
from hgb.core.writing import writing_whole

KEY, TENSORS = "hgb", "tensors_sha256"


class DamagedError(FileFormatError):
    """The file is not what `write_tensors` wrote."""


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    """The header must have a `format_version` of 2 or more, since version 1 had no checksums."""
    # safetensors' own writer would hold up to three copies of the tensors, and refuses tied weights.
    document = with_checksum({**header, TENSORS: _checksum(tensors)})
    names = sorted(tensors, key=lambda name: (-tensors[name].element_size(), name))  # so all are aligned
    index: dict[str, Any] = {"__metadata__": {KEY: json.dumps(document)}}
    for name, span in zip(
        names, pairwise(accumulate((tensors[n].nbytes for n in names), initial=0)), strict=True
    ):
        index[name] = {
            "dtype": _type_name(tensors[name].dtype),
            "shape": tensors[name].shape,
            "data_offsets": span,
        }
    text = json.dumps(index, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with writing_whole(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            file.write(raw_bytes(tensors[name]))


@cache
def _type_name(dtype: torch.dtype) -> str:
    return json.loads(save({"x": torch.zeros(1, dtype=dtype)})[8 : -dtype.itemsize])["x"]["dtype"]


def read_header(path: Path, latest: int) -> dict[str, Any]:
    """The header alone, if its format is no later than `latest`."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[KEY])
        version = header["format_version"]
    except (SafetensorError, KeyError, RecursionError, TypeError, ValueError):
        raise _damaged(path) from None
    if (version != 1 or header.keys() & {CHECKSUM, TENSORS}) and not is_intact(header):
        raise _damaged(path)
    refuse_later_format(path, version, latest)
    return header


def read_tensors(path: Path, latest: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the header."""
    header = read_header(path, latest)
    try:
        tensors = load(path.read_bytes())
    except (SafetensorError, KeyError, RuntimeError, ValueError):
        raise _damaged(path) from None
    if TENSORS in header and header[TENSORS] != _checksum(tensors):
        raise _damaged(path)
    return tensors, header


def raw_bytes(tensor: Tensor) -> memoryview:
    """Of any type of number, and without a copy where there need be none."""
    flat = tensor.detach().cpu().contiguous().reshape(-1)
    return (flat if len(flat) > 1 else flat.new_empty(len(flat)).copy_(flat)).view(torch.uint8).numpy().data


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    found = hashlib.sha256()
    for name in sorted(tensors):
        found.update(json.dumps([name, str(tensors[name].dtype), list(tensors[name].shape)]).encode())
        found.update(raw_bytes(tensors[name]))
    return found.hexdigest()


def _damaged(path: Path) -> DamagedError:
    return DamagedError(str(path), None, "damaged, or not saved by hgb. Restore it, or train again.")
