"""Tables that other engines wrote, from the folder that LAKEMOOR_CORPUS names."""

import json
import os
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import pytest

from bench.peers.duckdb_connection import literal
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.rows import assert_same_rows

CORPUS = Path(os.environ["LAKEMOOR_CORPUS"]).resolve()
TABLES = [table for table in json.loads((CORPUS / "index.json").read_text()) if table["format"] == "iceberg"]

each_table = pytest.mark.parametrize("table", TABLES, ids=lambda table: table["name"])


def scan(table: dict[str, Any]) -> str:
    return f"iceberg_scan({literal(str(CORPUS / table['entry']))}, relocate => true)"


def condition(case: dict[str, Any]) -> str:
    value = case.get("value", "")
    operand = literal(value) if "value" in case and isinstance(value, str) else value
    return f'"{case["column"]}" {case["op"]} {operand}'


def test_the_corpus_is_whole() -> None:
    assert len(TABLES) >= 26


@each_table
def test_rows(lakemoor: Lakemoor, table: dict[str, Any]) -> None:
    assert_same_rows(lakemoor.arrow(f"SELECT * FROM {scan(table)}"), pq.read_table(CORPUS / table["expected"]))


@each_table
def test_counts(lakemoor: Lakemoor, table: dict[str, Any]) -> None:
    expected = {"": table["row_count"]} | {f"WHERE {condition(case)}": case["rows"] for case in table["filter_counts"]}
    results = lakemoor.run(*(f"SELECT count(*) FROM {scan(table)} {where}" for where in expected)).succeeded().results
    assert {where: first_column(rows)[0] for where, rows in zip(expected, results, strict=True)} == expected
