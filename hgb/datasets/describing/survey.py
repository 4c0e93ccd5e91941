"""Finding the tables in a folder or file, and reading each whole."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from hgb.core.errors import HGBError
from hgb.datasets.describing.kinds import declare_missing, leave_out_mixed_marks, sort_column
from hgb.datasets.describing.schema import Field, Surveyed
from hgb.datasets.importing.description import parse
from hgb.datasets.importing.several import JoinedTable
from hgb.tables import sqlite
from hgb.tables.files import UNPACKERS, File, is_hidden, locate
from hgb.tables.format import Format
from hgb.tables.header import HEADER_WITHIN, column_key, is_number, is_position, titles_data
from hgb.tables.table import Table, open_table, tables_in
from hgb.tables.workbook import ShownError

log = logging.getLogger(__name__)

MOST_TABLES = 500
_ENCODING_ADVICE = re.compile(r"encoding under format, as in .*")  # a draft has no format to edit yet
PARTS = {"train": "train", "valid": "valid", "val": "valid", "dev": "valid", "test": "test"}
NO_TABLE = re.compile(
    r"^(readme|licen[cs]e)\b|\.(md|rst|ya?ml|toml|py|ipynb|r|sh|pl|sql|pdf|docx?|html?|png|jpe?g)$|-(wal|shm|journal)$",
    re.IGNORECASE,
)


def survey(source: Path, encoding: str | None, target: str | None = None) -> tuple[list[Surveyed], list[str]]:
    """The tables, and a note on each that cannot be read. That of the `target` must be."""
    settings = {"encoding": encoding} if encoding else {}
    parse(Format, settings)
    if not locate(source)[0].exists():
        raise HGBError(f"There is nothing at {source}. Give a folder of tables, or a SQLite file.")
    notes: list[str] = []
    paths = list(_paths(source, notes))
    if len(paths) > MOST_TABLES:
        raise HGBError(f"{source} has {len(paths):,} tables, and the limit is {MOST_TABLES}. Give fewer.")
    tables = []
    for name, files in _joined(list(_named(paths)), settings):
        try:
            tables.append(_read(name, files, dict(settings)))
        except HGBError as error:
            notes.append(
                _ENCODING_ADVICE.sub("encoding, as in --encoding cp1252, utf-16 or gb18030.", str(error))
            )
            if target and f"{target}.".casefold().startswith(f"{name}.".casefold()):
                raise HGBError(f"The target's table cannot be read. {notes[-1]}") from None
    if not tables:
        raise HGBError(" ".join([f"{source} has no table that hgb can read.", *notes[:3]]))
    for note in notes:
        log.warning("The draft leaves out a table. %s", note)
    return tables, notes


def _paths(source: Path, notes: list[str]) -> Iterator[tuple[Path, bool]]:
    """Each table's path, and whether it is named as a file is."""
    found = sorted(source.iterdir()) if source.is_dir() and not _is_partitioned(source) else [source]
    for path in found:
        if path != source and (is_hidden(PurePath(path.name)) or NO_TABLE.search(path.name)):
            continue
        try:
            inner = tables_in(path) if path.is_file() else None
        except HGBError as error:
            notes.append(str(error))
            continue
        is_archive = File.of(path).is_archive
        if inner is None or (len(inner) == 1 and not is_archive and not sqlite.is_database(File.of(path))):
            yield path, True
        else:
            names = [name for name in inner if not (is_archive and NO_TABLE.search(PurePath(name).name))]
            yield from ((path / f"./{name}", is_archive) for name in names)


def _is_partitioned(folder: Path) -> bool:
    return any(
        each.name.startswith("part-") or (each.is_dir() and "=" in each.name) for each in folder.iterdir()
    )


def _named(paths: list[tuple[Path, bool]]) -> Iterator[tuple[str, Path]]:
    """Where files differ only in their suffixes, as u.user and u.item do, those name them."""
    files = {
        path: PurePath(path.stem if path.suffix in UNPACKERS else path.name)
        for path, is_file in paths
        if is_file
    }
    stems = Counter(file.stem for file in files.values())
    for path, _ in paths:
        if file := files.get(path):
            is_kind = file.suffix.lower() in (".csv", ".tsv", ".txt", ".parquet", ".xlsx", "")
            yield file.suffix[1:] if stems[file.stem] > 1 and not is_kind else file.stem, path
        else:
            yield str(locate(path)[1]), path


def _joined(named: list[tuple[str, Path]], settings: dict[str, Any]) -> list[tuple[str, dict[str, Path]]]:
    """Files called train, valid and test are the parts of one table, if they have the same columns."""
    apart = [(name, {"": path}) for name, path in named]
    found = [(PARTS[name.lower()], path) for name, path in named if name.lower() in PARTS]
    parts: dict[str, Path] = {
        part: dict(found)[part] for part in ("train", "valid", "test") if part in dict(found)
    }
    if len(parts) < len(found) or not {"train", "test"} <= parts.keys():
        return apart
    try:
        tables = [open_table(path, "the draft", Format(**settings)) for path in parts.values()]
    except HGBError:  # each file's own fault is noted later
        return apart
    has_digits = any(re.search(r"\d{3}|^\d", title) for title in tables[0].header)  # and so no header
    if len({len(each.header) if has_digits else tuple(each.header) for each in tables}) > 1:
        return apart
    return [("data", parts), *(each for each in apart if each[0].lower() not in PARTS)]


def _read(name: str, files: dict[str, Path], settings: dict[str, Any]) -> Surveyed:
    notes, (path, *others) = [], files.values()
    table, fields = _fields(path, settings)
    if table.format.header:
        if table.format.header_row != 1:
            settings["header_row"] = table.format.header_row
        if list(table.header) == list(map(str, range(len(table.header)))):
            settings["header"] = True
            notes.append(
                "The first row is taken for the header that pandas writes. Check that it is no data."
            )
        elif table.format.header_row == 1 and _starts_with_data(table, fields):
            settings["header"] = False
            settings |= {"separator": table.format.separator} if table.format.separator else {}
            notes.append("The first row looks like data, so the columns count from 1.")
            table, fields = _fields(path, settings)
        elif any(map(is_position, table.header)):
            settings["header"] = True
    if len(fields) < sum(bool(title.strip()) for title in table.header):
        notes.append("Columns that share a name are left out.")
    if others:
        names = [each.name for each in fields]
        tables = [open_table(each, "the draft", Format(**settings), names) for each in files.values()]
        rows = JoinedTable(tables, []).with_columns(names).read()
        fields = [Field(name, rows[name]) for name in names]
    found = Surveyed(name, files, settings, [], notes)
    file, inner = locate(path)
    if inner and not others and sqlite.is_database(File.of(file)):
        found.primary, found.foreign = sqlite.declared_keys(File.of(file), inner)
    declare_missing(found, fields)
    for each in fields:
        column = replace(each.column, format=table.format.model_copy(update=found.format))
        field = Field(each.name, column)
        if sort_column(field):
            found.fields.append(field)
        else:
            notes.append(f"Left out: {each.name} ({field.note}).")
    if not found.fields:
        raise HGBError(f"{path} has no column of texts or numbers.")
    leave_out_mixed_marks(found)
    return found


def _fields(path: Path, settings: dict[str, Any]) -> tuple[Table, list[Field]]:
    table = open_table(path, "the draft", Format(**settings))
    keys = Counter(map(column_key, table.header))
    names = [title for title in table.header if title.strip() and keys[column_key(title)] == 1]
    if not names and table.format.header:  # as 5,5 would be
        settings["header"] = False
        return _fields(path, settings)
    try:
        rows = table.with_columns(names).read()
    except ShownError as error:
        settings["missing"] = [*settings.get("missing", []), error.shown]
        return _fields(path, settings)
    return table, [Field(name, rows[name]) for name in names]


def _starts_with_data(table: Table, fields: list[Field]) -> bool:
    titles = [each.name.strip() for each in fields]
    below = [
        ["" if cell is None else str(cell) for cell in each.column.cells[:HEADER_WITHIN].to_pylist()]
        for each in fields
    ]
    if titles_data([titles, *map(list, zip(*below, strict=True))]):
        return False
    recurs = [title in cells for title, cells in zip(titles, below, strict=True)]
    return any(map(is_number, table.header)) or any(recurs) or all(re.search(r"\d", each) for each in titles)
