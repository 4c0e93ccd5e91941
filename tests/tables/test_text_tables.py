"""Text tables: headers or none, separators, quotes, row numbers, and compressed files."""

import bz2
import csv
import gzip
import io
import lzma
import random
import tarfile
import zipfile

import pyarrow as pa
import pytest

from hgb import HGBError
from hgb.tables import delimited
from hgb.tables.files import InMemory
from hgb.tables.format import Format
from hgb.tables.numbers import read_numbers
from hgb.tables.table import identity, open_table


def columns(source, names, **settings):
    source = InMemory("upload", source.encode()) if isinstance(source, str) else source
    rows = open_table(source, "a test", Format(**settings), names).with_columns(names).read()
    return [rows[name] for name in names]


def read(source, names="12", **settings):
    """Each row's number and cells."""
    found = columns(source, list(names), **settings)
    return list(zip(found[0].rows.tolist(), *(each.text().to_pylist() for each in found), strict=True))


@pytest.mark.parametrize("separator", [",", "\t", ";", "|", "::", " "])
def test_positions_mean_no_header_whatever_later_rows_hold(separator):
    text = "8,6\n\n2,1\n1,2\n".replace(",", separator)
    assert read(text) == [(1, "8", "6"), (3, "2", "1"), (4, "1", "2")]


@pytest.mark.parametrize(
    ("first", "names"), [("0,1", "01"), ("0,1", "12"), ("1,2", "12"), ("2,1", "12"), ("user,item", "12")]
)
def test_a_first_row_that_could_be_either_is_asked_about(first, names):
    with pytest.raises(HGBError, match=r"could be a header or data.*header: false"):
        read(f"{first}\n7,8\n9,8\n", names)


def test_the_header_key_settles_it():
    text = "1,2\n7,8\n1,2\n"
    assert read(text, header=True) == [(2, "7", "8"), (3, "1", "2")]
    assert (
        read(text, header=False)
        == read(text, "ab", header=["a", "b"])
        == [(1, "1", "2"), *read(text, header=True)]
    )
    assert read("2023,2024\n7,8\n", ["2024"]) == [(2, "8")]
    assert read("# edges\n7,8\n9,8\n", first_row=2) == [(2, "7", "8"), (3, "9", "8")]


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("x,y\nu,v\na,b\nw,z\n", "ab", "row 3 holds the columns' names, but row 1 .*header_row: 3"),
        ("x\na\ny\n", "a", "header_row: 2"),
        ("5,6\n0,1\n", "01", "no column '0'.*count from 1"),
        ("# edges\n7,8\n9,8\n", "12", "could be a header or data"),
        ("5,a|b\n6,c|d\n", "12", "parted by ',' or by '|'"),
        ('a,b\n1,x\n\n2,"y\n3,z\n', "ab", "row 4: a quote is not closed"),
        ('a,b\n1,"x\n2,"y\n3,z\n', "ab", "row 2: a quote is not closed"),
        ('a,b\n1,"x\n2,y\n3,12"\n', "ab", "row 2: a quoted cell runs over lines"),
        ('a,b\n1,"x\n\ny"\n2\n', "ab", "row 3: '2' has 1 cells"),
        ('a,"b\n1,x\n2,12"\n3,y\n', "a", "row 1: a quoted cell runs over lines"),
        ("\n \n", "ab", "is empty"),
        ("a,b", "ab", "no rows under its header"),
    ],
)
def test_no_row_is_lost_silently(text, names, message):
    with pytest.raises(HGBError, match=f"^upload.*{message}"):
        read(text, names)


def test_quotes():
    text = 'a,b\n1,"x\n2,y"\n'
    assert read(text, "ab", quotes=True) == [(2, "1", "x\n2,y")]
    assert read(text, "ab", quotes=False) == [(2, "1", '"x'), (3, "2", 'y"')]
    assert read('a, "b"\n1, "x,y" \n2,a 5" "disk\n', "ab") == [(2, "1", "x,y"), (3, "2", 'a 5" "disk')]
    assert read('a::"b\nc"\n"x::y"::z:w\n', ["a", "b c"]) == [(2, "x::y", "z:w")]


def test_cells_and_rows_are_those_that_were_written_across_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 64)
    draw = random.Random(0)
    rows = [["x" + "".join(draw.choices('a,"\n é', k=5)) + "x" for _ in "abc"] for _ in range(200)]
    text = io.StringIO()
    csv.writer(text).writerows(["abc", *rows])
    assert read(text.getvalue(), "abc", quotes=True) == [(at, *row) for at, row in enumerate(rows, 2)]


@pytest.mark.parametrize("quote", ["", '"'])
def test_rows_of_any_length_as_lists(quote):
    text = f"\n1,{quote}a{quote}\n2\n , \n3,c,,d\n"
    table = open_table(InMemory("upload", text.encode()), "", Format(header=False))
    rows = table.read_lists()
    assert table.first == ["1", "a"]
    assert rows.cells.to_pylist() == [["1", "a"], ["2"], ["3", "c", "", "d"]]
    assert rows.rows.tolist() == [2, 3, 5]
    assert rows.nth(1, "second").text().to_pylist() == ["a", None, "c"]


def test_text_that_looks_the_same_is_the_same():
    assert read("cafe\u0301\ne\u0301\n\u00e9\nx\n", ["caf\u00e9"]) == [(2, "\u00e9"), (3, "\u00e9"), (4, "x")]
    assert read("a\nx y\nx\xa0y\u200b\n", "a") == [(2, "x y"), (3, "x y")]


def test_booleans_are_numbers():
    (column,) = columns("a\nTrue\nFALSE\ntrue\n0\n", ["a"])
    assert read_numbers(column).tolist() == [1, 0, 1, 0]
    with pytest.raises(HGBError, match="'True' is not a number"):
        read_numbers(*columns("a\nTrue\n2.5\n", ["a"]))


def zipped(data, names=("data/t.csv", "__MACOSX/data/._t.csv")):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return packed.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("./t.csv")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zip": zipped, "tgz": tarred}
PACKERS["zst"] = lambda data: pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files_are_read_whole_and_limited_as_unpacked(tmp_path, suffix):
    text, path = "\ufeffa;b\r\n" + "007;y\r\n" * 500, tmp_path / f"t.csv.{suffix}"
    path.write_bytes(packed := PACKERS[suffix](text.encode()))
    assert read(path, "ab") == [(row, "007", "y") for row in range(2, 502)]
    with pytest.raises(HGBError, match="the limit is 2,000"):
        read(InMemory(path.name, packed, limit=2000), "ab")
    path.write_bytes(packed[: len(packed) * 2 // 3])
    with pytest.raises(HGBError, match="cannot be read"):
        read(path, "ab")


def test_a_path_leads_into_an_archive(tmp_path):
    (tmp_path / "two.zip").write_bytes(zipped(b"a\n1\n", ["x.csv", "more/y.csv"]))
    (tmp_path / "one.zip").write_bytes(zipped(b"a\n1\n"))
    assert read(tmp_path / "two.zip/more/y.csv", "a") == [(2, "1")]
    with pytest.raises(HGBError, match=r"several tables.*two\.zip/x\.csv"):
        read(tmp_path / "two.zip", "a")
    assert identity(tmp_path / "one.zip") == identity(tmp_path / "one.zip/data/t.csv")
    assert identity(tmp_path / "two.zip/x.csv") != identity(tmp_path / "two.zip/more/y.csv")
