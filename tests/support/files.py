"""Loose files in each format, and DuckDB's reading of them."""

import json
from collections.abc import Callable
from pathlib import Path

import fastavro
import pyarrow as pa
from pyarrow import csv, orc, parquet

from bench.peers.duckdb_connection import connect, load_extension
from tests.support.lakemoor import Lakemoor
from tests.support.rows import assert_same_rows

_AVRO_TYPES = {pa.int32(): "int", pa.int64(): "long", pa.float64(): "double", pa.string(): "string"}


def write_avro(file: Path, types: dict[str, object], records: list[dict[str, object]], **options: object) -> None:
    schema = {"type": "record", "name": "row", "fields": [{"name": name, "type": kind} for name, kind in types.items()]}
    with file.open("wb") as output:
        fastavro.writer(output, schema, records, **options)


def _write_flat_avro(rows: pa.Table, file: Path) -> None:
    write_avro(file, {field.name: ["null", _AVRO_TYPES[field.type]] for field in rows.schema}, rows.to_pylist())


def _write_json(rows: pa.Table, file: Path) -> None:
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows.to_pylist()))


WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    "parquet": parquet.write_table,
    "orc": orc.write_table,
    "avro": _write_flat_avro,
    "csv": csv.write_csv,
    "json": _write_json,
}


def save(file: Path, **columns: object) -> Path:
    """Writes the columns in the format that the file's extension names."""
    file.parent.mkdir(parents=True, exist_ok=True)
    WRITERS[file.suffix[1:]](pa.table(columns), file)
    return file


def ask_duckdb(sql: str) -> pa.Table:
    with connect(1, iceberg=False) as duckdb:
        duckdb.execute("SET TimeZone = 'UTC'")
        if "read_avro" in sql:
            load_extension(duckdb, "avro")
        return duckdb.execute(sql).to_arrow_table()


def assert_as_duckdb(lakemoor: Lakemoor, sql: str) -> None:
    assert_same_rows(lakemoor.arrow(sql), ask_duckdb(sql))
