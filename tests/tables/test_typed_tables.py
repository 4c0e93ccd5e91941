"""Workbooks, SQLite files and Parquet folders."""

import sqlite3
from contextlib import closing
from datetime import date

import pandas as pd
import pytest

from hgb import HGBError
from hgb.tables import sqlite
from hgb.tables.format import Format
from hgb.tables.numbers import read_numbers
from hgb.tables.table import identity, open_table
from tests.tables.workbooks import write_workbook


def read(source, names, **settings):
    return open_table(source, "a test", Format(**settings), names).with_columns(names).read()


def texts(column):
    return column.text().to_pylist()


def test_a_sheet_reads_as_it_shows(tmp_path):
    rows = [
        [],
        [None, "Our flats"],
        [None, "id", "rent", "lift", "since", "town"],
        [None, 7, 1.234, True, date(2024, 3, 1), "Ulm"],
        [None, "007", "2,5", False, None, None],
        [None, 12345678901, "#N/A", None, date(2023, 1, 31), 89073],
    ]
    path = write_workbook(tmp_path / "flats.xlsx", {"Flats": rows, "Sheet2": []}, merged="F4:F5")
    names = rows[2][1:]
    with pytest.raises(HGBError, match=r"flats.xlsx/Flats, row 6, column 'rent': .*#N/A.*missing"):
        read(path, names)
    found = read(path, names, missing=["#N/A"], decimal=",")
    assert found["id"].rows.tolist() == [4, 5, 6]
    assert texts(found["id"]) == ["7", "007", "12345678901"]
    assert read_numbers(found["rent"])[:2].tolist() == [1.234, 2.5]
    assert read_numbers(found["lift"])[:2].tolist() == [1, 0]
    assert texts(found["since"]) == ["2024-03-01", None, "2023-01-31"]
    assert texts(found["town"]) == ["Ulm", "Ulm", "89073"]
    assert identity(path) == identity(path / "Flats")


def test_sheets_are_named_and_ids_keep_their_digits(tmp_path):
    path = write_workbook(tmp_path / "b.xlsx", {"A": [[5, 6], [2, 1]], "B": [["id"], [4111111111111110]]})
    with pytest.raises(HGBError, match=r"several tables: 'A', 'B'.*b.xlsx/A"):
        read(path, ["1"])
    assert texts(read(path / "A", ["1", "2"])["2"]) == ["6", "1"]
    with pytest.raises(HGBError, match=r"row 2.*too large to have kept its digits"):
        read(path / "B", ["id"])["id"].text()
    assert identity(path / "A") != identity(path / "B")
    path.write_text("id\n1\n")
    with pytest.raises(HGBError, match="cannot be read as a workbook"):
        read(path, ["id"])


def test_sqlite_tables_and_views_under_any_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "ROWS_AT_ONCE", 2)
    path = tmp_path / "shop #1?.data"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            """CREATE TABLE "a/b"" --" ("the ""id"" ", price, code);
            INSERT INTO "a/b"" --" VALUES
                (9007199254740993, 1, zeroblob(16)), (2, NULL, NULL), ('x', 2.5, NULL);
            CREATE VIEW dear AS SELECT price FROM "a/b"" --" WHERE price > 2;"""
        )
    before = path.read_bytes()
    rows = read(path / 'a/b" --', ['the "id"', "price", "code"])
    assert texts(rows['the "id"']) == ["9007199254740993", "2", "x"]
    assert texts(rows["price"]) == ["1", None, "2.5"]
    assert texts(rows["code"]) == ["00" * 16, None, None]
    assert texts(read(path / "dear", ["price"])["price"]) == ["2.5"]
    with pytest.raises(HGBError, match="has no table 'cheap', only"):
        read(path / "cheap", ["price"])
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_partitioned_parquet_folder(tmp_path):
    frame = pd.DataFrame({"id": [1, 2, 3], "shop": ["007", "a/b", None], "age": [30, -1, 5]})
    frame.to_parquet(tmp_path, partition_cols=["shop"])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part.crc").touch()
    rows = read(tmp_path, ["id", "shop", "age"], missing=["-1"])
    assert dict(zip(texts(rows["id"]), texts(rows["shop"]), strict=True)) == {
        "1": "007",
        "2": "a/b",
        "3": None,
    }
    assert pd.Series(read_numbers(rows["age"])).dropna().sort_values().tolist() == [5, 30]
    frame[["id", "shop"]].to_parquet(tmp_path / "z.parquet")
    with pytest.raises(HGBError, match=r"z.parquet: only one of .* has the column 'age'"):
        read(tmp_path, ["id"])
