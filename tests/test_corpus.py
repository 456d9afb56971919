"""Tables that other engines wrote, from the folder that LAKEMOOR_CORPUS names."""

import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import pytest

from bench.peers.duckdb_connection import literal
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.rows import assert_same_rows

CORPUS = Path(os.environ["LAKEMOOR_CORPUS"]).resolve()
TABLES = json.loads((CORPUS / "index.json").read_text())
SCANS = {
    "iceberg": "iceberg_scan({}, relocate => true)",
    "delta": "delta_scan({})",
    "paimon": "paimon_scan({})",
    "hudi": "hudi_scan({})",
    "orc": "read_orc({})",
}


def each(tables: Iterable[dict[str, Any]]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("table", list(tables), ids=lambda table: f"{table['format']}/{table['name']}")


each_table = each(table for table in TABLES if not table.get("may_refuse"))


def scan(table: dict[str, Any]) -> str:
    return SCANS[table["format"]].format(literal(str(CORPUS / table["entry"])))


def condition(case: dict[str, Any]) -> str:
    value = case.get("value", "")
    operand = literal(value) if "value" in case and isinstance(value, str) else value
    return f'"{case["column"]}" {case["op"]} {operand}'


def test_the_corpus_is_whole() -> None:
    assert len(TABLES) >= 58


@each_table
def test_rows(lakemoor: Lakemoor, table: dict[str, Any]) -> None:
    assert_same_rows(lakemoor.arrow(f"SELECT * FROM {scan(table)}"), pq.read_table(CORPUS / table["expected"]))


@each_table
def test_counts(lakemoor: Lakemoor, table: dict[str, Any]) -> None:
    expected = {"": table["row_count"]} | {f"WHERE {condition(case)}": case["rows"] for case in table["filter_counts"]}
    results = lakemoor.run(*(f"SELECT count(*) FROM {scan(table)} {where}" for where in expected)).succeeded().results
    assert {where: first_column(rows)[0] for where, rows in zip(expected, results, strict=True)} == expected


@each(table for table in TABLES if table.get("may_refuse"))
@pytest.mark.parametrize("selection", ["*", "count(*)"])
def test_log_files_are_refused(lakemoor: Lakemoor, table: dict[str, Any], selection: str) -> None:
    lakemoor.run(f"SELECT {selection} FROM {scan(table)}").failed(table["name"], "merge-on-read")


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("checkpoint_multi_part", "_delta_log/*.checkpoint.*.parquet"),
        ("checkpoint_v2_json", "_delta_log/*.checkpoint.*.json"),
        ("checkpoint_v2_sidecars", "_delta_log/_sidecars/*.parquet"),
        ("dv_log_replay", "deletion_vector_*"),
        ("pk_deletion_vectors", "index/index-*"),
        ("pk_deletion_vectors", "manifest/index-manifest-*"),
        ("pk_merge_on_read_orc", "manifest/manifest-*"),
    ],
)
def test_truncated_files_of_kinds_that_only_java_writes(
    lakemoor: Lakemoor, tmp_path: Path, name: str, pattern: str
) -> None:
    (table,) = (table for table in TABLES if table["name"] == name)
    copy = shutil.copytree(CORPUS / table["entry"], tmp_path / name, copy_function=shutil.copyfile)
    files = [file for file in copy.glob(pattern) if not file.name.startswith(".")]
    for file in files:
        os.truncate(file, file.stat().st_size // 2)
    outcome = lakemoor.run(f"SELECT * FROM {scan(table | {'entry': copy})}").failed()
    assert any(file.name in outcome.stderr for file in files), outcome.stderr
