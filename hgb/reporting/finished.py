"""Reading the results in a run's folder, or in a comparison's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hgb.core.errors import FileFormatError, HGBError, refuse_later_format
from hgb.core.names import slug
from hgb.core.outputs import refuse_refit, settled, verified
from hgb.core.parsing import parse_json
from hgb.core.result import RESULT, SCHEMA_VERSION, TABLE, TABLE_VERSION, Result


class Finished(NamedTuple):
    """One model on one dataset. A table's row that was not trained here has no result in its folder."""

    name: str
    dataset: str
    fingerprint: str
    folder: Path
    result: Result | None
    row: dict[str, Any] = {}


def finished_in(folder: Path) -> list[Finished]:
    """A comparison's table says which count, since its folder may also hold those of an earlier one."""
    refuse_refit(folder)
    found = []
    if verified(settled(folder) / RESULT).is_file():
        found.append(own_run(folder))
    if (file := verified(folder / TABLE)).is_file():
        with _opened(file, "format_version", TABLE_VERSION) as table:
            for section in table["datasets"]:
                found += [_of_row(folder, section, row) for row in section["rows"] if row["status"] == "ok"]
    if not found:
        raise HGBError(f"{folder} holds no finished run. Give the folder of `hgb run` or `hgb compare`.")
    return found


def own_run(folder: Path) -> Finished:
    if not (file := verified(folder / RESULT)).is_file():
        raise HGBError(f"{folder} has no {RESULT}. Give the folder that `hgb run` saved in.")
    with _opened(file, "schema_version", SCHEMA_VERSION) as result:
        name = result["model"] + (f"+{result['variant']}" if "variant" in result else "")
        if not all(isinstance(run["seed"], int) and run["valid"] for run in result["runs"]):
            raise KeyError("runs")
        return Finished(name, result["dataset"], result["dataset_fingerprint"], folder, result)


def _of_row(out: Path, section: dict[str, Any], row: dict[str, Any]) -> Finished:
    folder = out / slug(section["dataset"]) / slug(row["model"])
    result = own_run(folder).result if not row["stored"] and folder.is_dir() else None
    return Finished(row["model"], section["dataset"], section["dataset_fingerprint"], folder, result, row)


@contextmanager
def _opened(file: Path, version: str, latest: int) -> Iterator[dict[str, Any]]:
    document = parse_json(file.read_bytes(), str(file))
    try:
        refuse_later_format(file, document[version], latest)
        yield document
    except (KeyError, TypeError):
        raise FileFormatError(str(file), None, "not written by a training of hgb's, or damaged.") from None
