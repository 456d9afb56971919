"""Delimited text, OpenCSV and JSON, as their SerDes read them."""

from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.hive_catalogs import HiveGlue
from tests.support.hive_tables import CODECS, COMMAS, JSON, OPEN_CSV, OPENX_JSON, TEXT, Format, Storage, put
from tests.support.lakemoor import Lakemoor

TWO = "a string, b string"
ESCAPED = COMMAS.having({"escape.delim": "\\"})

CASES: dict[str, tuple[Format, str, str, list[list[object]]]] = {
    "defaults": (TEXT, TWO, "x,y\x01\\N\n\x01\n", [["x,y", None], ["", ""]]),
    "a number is a byte code": (TEXT.having({"serialization.format": "9"}), TWO, "x\ty\n", [["x", "y"]]),
    "field.delim comes first": (COMMAS.having({"serialization.format": "1"}), TWO, "x,y\n", [["x", "y"]]),
    "no quoting": (COMMAS, TWO, '"x,y"\n', [['"x', 'y"']]),
    "no escaping unless asked": (COMMAS, TWO, "x\\,y\n", [["x\\", "y"]]),
    "escapes": (ESCAPED, TWO, "x\\,y,z\\\\\n\\N,\\\\N\n", [["x,y", "z\\"], [None, "\\N"]]),
    "short and long rows": (COMMAS, TWO, "x\nx,y,z\n", [["x", None], ["x", "y"]]),
    "the last column takes the rest": (
        COMMAS.having({"serialization.last.column.takes.rest": "true"}),
        TWO,
        "x,y,z\n",
        [["x", "y,z"]],
    ),
    "an empty null format": (COMMAS.having({"serialization.null.format": ""}), TWO, ",\\N\n", [[None, "\\N"]]),
    "every line end": (COMMAS, "a string", "w\r\nx\ry\nz", [["w"], ["x"], ["y"], ["z"]]),
    "an empty line is a row": (COMMAS, "id int", "1\n\n2\n", [[1], [None], [2]]),
    "a byte order mark": (COMMAS, "id int", "\ufeff1\n", [[1]]),
    "bad values are null": (
        COMMAS,
        "a tinyint, b boolean, c decimal(3,1), d date, e double",
        "128,maybe,100.0,soon,x\n-5,TRUE,1.25,2026-01-02,1e2\n",
        [[None] * 5, [-5, True, Decimal("1.3"), "2026-01-02", 100]],
    ),
    "lengths": (COMMAS, "a varchar(2), b char(3)", "üñí,a  \n", [["üñ", "a"]]),
    "collections": (TEXT, "a array<array<int>>", "1\x032\x02\\N\x023\n", [[[[1, 2], None, [3]]]]),
    "collection.delim": (COMMAS.having({"collection.delim": "|"}), "a array<int>", "1|2\n", [[[1, 2]]]),
    "colelction.delim": (COMMAS.having({"colelction.delim": "|"}), "a array<int>", "1|2\n", [[[1, 2]]]),
    "a short struct": (TEXT, "a struct<x:int,y:int>", "1\n", [[{"x": 1, "y": None}]]),
    "csv quotes": (OPEN_CSV, TWO, '"x,y","say ""hi"""\n"a\\"b",NULL\n', [["x,y", 'say "hi"'], ['a"b', "NULL"]]),
    "csv options": (OPEN_CSV.having({"separatorChar": "\t", "quoteChar": "'"}), TWO, "'x\ty'\tz\n", [["x\ty", "z"]]),
    "csv short rows": (OPEN_CSV, TWO, "x\nx,\n", [["x", None], ["x", ""]]),
    "csv with athena's types": (OPEN_CSV, "a int, b double", '"1","2.5"\n', [[1, Decimal("2.5")]]),
    "json names ignore case": (JSON, TWO, '{"B": "y", "other": [1], "A": "x"}\n{}\n', [["x", "y"], [None, None]]),
    "json inside": (JSON, "a array<struct<x:int>>", '{"a": [{"X": 1}, null]}\n', [[[{"x": 1}, None]]]),
    "json keeps digits": (
        JSON,
        "a decimal(30,10), b bigint",
        '{"a": 12345678901234567890.0123456789, "b": 9007199254740993}\n',
        [[Decimal("12345678901234567890.0123456789"), 9007199254740993]],
    ),
    "openx mappings": (OPENX_JSON.having({"mapping.a": "time-stamp"}), "a int", '{"time-stamp": 1}\n', [[1]]),
    "openx numbers in quotes": (OPENX_JSON, "a int, b string", '{"a": "1", "b": 2}\n', [[1, "2"]]),
    "openx malformed lines": (
        OPENX_JSON.having({"ignore.malformed.json": "true"}),
        "a int",
        '{"a": \n{"a": 1}\n',
        [[None], [1]],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_file(lakemoor: Lakemoor, glue: HiveGlue, folder: Path, case: str) -> None:
    layout, columns, content, expected = CASES[case]
    put(folder / "000000_0", content)
    glue.add_table("t", Storage(folder, columns, layout))
    *_, rows, count = lakemoor.run(glue.use, "SELECT * FROM t", "SELECT count(*) AS n FROM t").succeeded().results
    assert [list(row.values()) for row in rows] == expected
    assert count == [{"n": len(expected)}]


@pytest.mark.parametrize("layout", [COMMAS, OPEN_CSV], ids=["text", "csv"])
def test_each_file_loses_its_header_and_footer(
    lakemoor: Lakemoor, glue: HiveGlue, folder: Path, layout: Format
) -> None:
    put(folder / "a", "title\nid\n1\n2\ntotal\n")
    put(folder / "b.gz", CODECS["gz"](b"title\r\nid\r\n3\r\ntotal"))
    put(folder / "short", "title\nid\n")
    skipped = {"skip.header.line.count": "2", "skip.footer.line.count": "1"}
    glue.add_table("t", Storage(folder, "id string", layout), parameters=skipped)
    assert lakemoor.column(glue.use, "SELECT id FROM t ORDER BY id") == ["1", "2", "3"]
    assert lakemoor.column(glue.use, "SELECT count(*) FROM t") == [3]


def test_a_large_file_has_each_line_once(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    lines = "".join(f"{number},{'x' * (number % 500)}\r\n" for number in range(100_000))
    put(folder / "large", f"id,filler\r\n{lines}-1,total\r\n")
    skipped = {"skip.header.line.count": "1", "skip.footer.line.count": "1"}
    glue.add_table("t", Storage(folder, "id int, filler string"), parameters=skipped)
    whole = "SELECT count(*) AS n, sum(id) AS total, bool_and(length(filler) = id % 500) AS whole FROM t"
    assert lakemoor.rows(glue.use, whole) == [{"n": 100_000, "total": sum(range(100_000)), "whole": True}]


@pytest.mark.parametrize("codec", CODECS)
def test_a_codec(lakemoor: Lakemoor, glue: HiveGlue, folder: Path, codec: str) -> None:
    """The file is two streams end to end, and the second starts inside a line."""
    lines = "".join(f"{number}\n" for number in range(30_000)).encode()
    put(folder / f"000000_0.{codec}", CODECS[codec](lines[:100_001]) + CODECS[codec](lines[100_001:]))
    put(folder / "plain", "30000\n")
    glue.add_table("t", Storage(folder))
    summary = lakemoor.rows(glue.use, "SELECT count(*) AS n, sum(id) AS total FROM t")
    assert summary == [{"n": 30_001, "total": sum(range(30_001))}]


def test_another_encoding_is_refused(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    put(folder / "a", "Ã©\n".encode("latin-1"))
    glue.add_table("latin", Storage(folder, "a string", COMMAS.having({"serialization.encoding": "ISO-8859-1"})))
    lakemoor.run(glue.use, "SELECT a FROM latin").failed("latin", "ISO-8859-1")


def test_the_tables_parameters_come_before_the_serdes(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    put(folder / "a", "x,y|z\n")
    glue.add_table("t", Storage(folder, TWO), parameters={"field.delim": "|"})
    assert lakemoor.rows(glue.use, "SELECT * FROM t") == [{"a": "x,y", "b": "z"}]
