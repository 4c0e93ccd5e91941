"""What a comparison, a search and `hgb table` write into their folder, and what they must leave alone."""

import json
import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hgb.comparison import formats, plot
from hgb.comparison.table import Table
from hgb.core.errors import HGBError, refuse_later_format
from hgb.core.outputs import LIST, publishing, refuse_refit, require_ours, unchanged
from hgb.core.result import RESULT, TABLE, TABLE_VERSION, Result
from hgb.core.writing import locked
from hgb.runner.cell import Cell
from hgb.runner.folder import draft_run, files_like_a_runs, run_files, search_files
from hgb.workers.kept import Kept

log = logging.getLogger(__name__)

COMPARE, TUNE, GATHER = "compare", "tune", "table"
FILES: dict[str, Callable[[Table], str | bytes | None]] = {**formats.FILES, **plot.FILES}


class Finished(NamedTuple):
    cell: Cell
    search: dict[str, Any] | None
    seeds: list[Kept]
    result: Result
    inputs: dict[str, str]


def refuse_to_overwrite(out: Path, cells: Sequence[Cell], seeds: int) -> None:
    """Fail now, rather than after training, if a file that is not the comparison's own is in the way."""
    _refuse_later_table(out)
    files = [out / name for name in FILES]
    for cell in cells:
        files += run_files(cell.folder(out), cell.setup.data.name, seeds)
    require_ours(files, [COMPARE])


def publish(out: Path, cells: Sequence[Finished], table: Table | None = None) -> None:
    """Put these cells in their folders, and the table beside them, in one change."""
    earlier = [file for each in cells for file in _earlier_files(out, each.cell)]
    files = _rendered(table) if table else {}
    earlier += _stale(out, COMPARE, files) if table else []
    with publishing(out, COMPARE, earlier) as draft:
        for cell, search, seeds, result, inputs in cells:
            draft_run(cell.folder(draft), cell.folder(out), cell.setup, result, inputs, seeds)
            if search:
                _draft_search(cell.folder(draft), cell.folder(out), search)
        for name, content in files.items():
            (draft / name).write_bytes(content)


def publish_table(out: Path, table: Table) -> None:
    files = _rendered(table)
    with locked(out):
        refuse_refit(out)
        _refuse_later_table(out)
        if not (out / LIST).exists() and any(out.glob(f"*/*/{RESULT}")):
            raise HGBError(f"{out} holds a comparison, which needs its own table. Choose another --out.")
        with publishing(out, GATHER, _stale(out, GATHER, files)) as draft:
            for name, content in files.items():
                (draft / name).write_bytes(content)


def publish_search(out: Path, cell: Cell, search: dict[str, Any]) -> None:
    with publishing(out, TUNE, also=[COMPARE]) as draft:
        cell.folder(draft).mkdir(parents=True)
        for name, content in search_files(search).items():
            (cell.folder(draft) / name).write_bytes(content)


def _refuse_later_table(out: Path) -> None:
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        version = json.loads((out / TABLE).read_bytes()).get("format_version")
        refuse_later_format(out / TABLE, version, TABLE_VERSION)


def _rendered(table: Table) -> dict[str, bytes]:
    found = {name: render(table) for name, render in FILES.items()}
    return {name: each.encode() if isinstance(each, str) else each for name, each in found.items() if each}


def _stale(out: Path, by: str, new: Collection[str]) -> list[Path]:
    """An earlier table's plot would pass for this one's."""
    return [file for file in unchanged(out, by) if file.name in FILES and file.name not in new]


def _earlier_files(out: Path, cell: Cell) -> list[Path]:
    """An earlier comparison's extra seeds or search would pass for this one's."""
    if not ((folder := cell.folder(out)) / LIST).exists():
        return files_like_a_runs(folder, cell.setup.data.name)
    return unchanged(folder, COMPARE)


def _draft_search(draft: Path, folder: Path, search: dict[str, Any]) -> None:
    """Another search's files keep their names, since `hgb tune` or the user made them."""
    files = search_files(search)
    differing = {folder / name for name in files if (folder / name).is_file()}
    differing = {file for file in differing if file.read_bytes() != files[file.name]}
    prefix = f"{COMPARE}-" if differing - set(unchanged(folder, COMPARE)) else ""
    for name, content in files.items():
        (draft / f"{prefix}{name}").write_bytes(content)
    if prefix:
        log.info("%s has another search's files, so those of this one start with %s.", folder, prefix)
