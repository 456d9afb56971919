"""The functions that analysts bring from DuckDB, Trino and Spark, on columns and on constants, beside DuckDB."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import pytest
from duckdb import DuckDBPyConnection

from bench.peers.duckdb_connection import connect, literal
from tests.support.files import assert_as_duckdb
from tests.support.lakemoor import Lakemoor

PLACEHOLDER = re.compile(r"@(\w+)")


def typed(sql_type: str, *values: str | int) -> list[str]:
    return [f"CAST({value} AS {sql_type})" for value in (*values, "NULL")]


def quoted(sql_type: str, *values: str) -> list[str]:
    return typed(sql_type, *map(literal, values))


ARGUMENTS = {
    "n": typed("INTEGER", -2, 0, 1, 2, 7),
    "n2": typed("INTEGER", -1, 0, 3),
    "nonzero": typed("INTEGER", -1, 1, 9),
    "positive": typed("INTEGER", 1, 3),
    "seconds": typed("BIGINT", -1, 0, 1709211909, 32503680000),
    "double": typed("DOUBLE", "-2.5", "0.25", "1.5", "1234.567"),
    "date": quoted("DATE", "2024-02-29", "2024-01-31", "2021-01-03", "2024-12-30", "1969-12-31", "9000-12-31"),
    "date2": quoted("DATE", "2024-03-01", "2023-12-31"),
    "ts": quoted(
        "TIMESTAMP", "2024-02-29 13:05:09.123456", "1969-12-31 23:59:59.5", "2023-01-01", "2500-06-30 12:00:00"
    ),
    "ts2": quoted("TIMESTAMP", "2024-03-01 00:00:01", "2023-07-31 23:59:59"),
    "tstz": quoted("TIMESTAMPTZ", "2024-12-31 23:30:00-02:00", "2024-07-01 12:00:00+00:00"),
    "date_text": quoted("VARCHAR", "2024-02-29", "1969-12-31", "2999-01-02"),
    "text": quoted("VARCHAR", "a,b,,c", "", "  abc abc ", "żółć🙂b", "42"),
    "part": quoted("VARCHAR", "b", "", "a,"),
    "list": typed("INTEGER[]", "[3, 1, NULL, 1]", "[2]", "[]"),
    "list2": typed("INTEGER[]", "[1, 2]", "[]"),
    "full_list": typed("INTEGER[]", "[3, 1, 2]", "[1]", "[]"),
    "texts": typed("VARCHAR[]", "['b', NULL, '', 'a']", "[]"),
    "map": ["MAP {'a': 1, 'b': NULL}", "MAP {'c': 3}", "CASE WHEN false THEN MAP {'a': 1} END"],
    "key": quoted("VARCHAR", "a", "b"),
    "json": quoted(
        "VARCHAR",
        '{"a": 1.5, "s": "x\\"\\né", "o": {"k": true, "z": [1, 2]}, "l": [10, "b"]}',
        '{"a": null, "s": 7, "o": "flat", "l": []}',
        '[1, "two", null]',
    ),
}


def calls() -> Iterator[object]:
    for line in Path(__file__).with_name("function_calls.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            call, _, equivalent = line.partition(" ==> ")
            yield pytest.param(call, equivalent or call, id=call)


def combinations(call: str) -> list[dict[str, str]]:
    names = list(dict.fromkeys(PLACEHOLDER.findall(call)))
    return [dict(zip(names, values, strict=True)) for values in product(*(ARGUMENTS[name] for name in names))]


def on_constants(call: str, arguments: dict[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: f"({arguments[match[1]]})", call)


def on_columns(call: str, rows: list[dict[str, str]]) -> list[str]:
    columns = ", ".join(["id", *(f"the_{name}" for name in rows[0])])
    values = ", ".join(f"({', '.join([str(index), *row.values()])})" for index, row in enumerate(rows))
    expression = PLACEHOLDER.sub(r"the_\1", call)
    return [
        f"CREATE OR REPLACE TEMP TABLE t AS SELECT * FROM (VALUES {values}) v({columns})",
        f"SELECT {expression} FROM t ORDER BY id",
    ]


@pytest.fixture(scope="module")
def duckdb() -> Iterator[DuckDBPyConnection]:
    with connect(1, iceberg=False) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield connection


@pytest.mark.parametrize("form", ["columns", "constants"])
@pytest.mark.parametrize(("call", "equivalent"), list(calls()))
def test_a_call_gives_the_expected_answers(
    lakemoor: Lakemoor, duckdb: DuckDBPyConnection, call: str, equivalent: str, form: str
) -> None:
    rows = combinations(call)
    expected = duckdb.sql(";".join(on_columns(equivalent, rows))).to_arrow_table().column(0).to_pylist()
    if form == "columns":
        actual = lakemoor.arrow(*on_columns(call, rows)).column(0).to_pylist()
    else:
        items = ", ".join(f"{on_constants(call, row)} AS c{index}" for index, row in enumerate(rows))
        actual = [column[0].as_py() for column in lakemoor.arrow(f"SELECT {items}").columns]
    differences = [
        f"{on_constants(call, row)} is {found!r}, not {wanted!r}"
        for row, found, wanted in zip(rows, actual, expected, strict=True)
        if found != wanted
    ]
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize("call", ["max_by(x, y)", "arg_min(x, y)", "count_if(x > 1)", "approx_count_distinct(x)"])
def test_aggregates(lakemoor: Lakemoor, call: str) -> None:
    rows = "(VALUES (1, 1, 5), (1, 2, 3), (1, NULL, 9), (1, 4, NULL), (2, 1, NULL)) t(g, x, y)"
    assert_as_duckdb(lakemoor, f"SELECT g, {call} AS answer FROM {rows} GROUP BY g")
