"""The types and codecs of Parquet, ORC and Avro files from other writers."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pytest
from pyarrow import orc, parquet

from tests.support.files import ask_duckdb, assert_as_duckdb, write_avro
from tests.support.lakemoor import Lakemoor
from tests.support.rows import assert_same_rows
from tests.support.samples import NESTED, PRIMITIVES

SAMPLES = PRIMITIVES | NESTED
MOMENT = datetime(2024, 2, 29, 12, 0, 0, 1000)
MANY = pa.table({"id": range(30_000), "name": [f"name {n % 100}" for n in range(30_000)]})
SUMMARY = "SELECT count(*) AS n, sum(id) AS total FROM {} WHERE id >= 20000 AND name = 'name 7'"
SUMMED = [{"n": 100, "total": sum(range(20_007, 30_000, 100))}]

ARROW_ONLY = {
    "int8": pa.array([-128, 127], pa.int8()),
    "uint8": pa.array([0, 255], pa.uint8()),
    "uint32": pa.array([1, 2**32 - 1], pa.uint32()),
    "uint64": pa.array([1, 2**64 - 1], pa.uint64()),
    "float16": pa.array([0.5, 2.0], pa.float16()),
    "category": pa.array(["a", "b", "a"]).dictionary_encode(),
    "large-string": pa.array(["a", "b"], pa.large_string()),
    "milliseconds": pa.array([datetime(1970, 1, 1), MOMENT], pa.timestamp("ms")),
    "nanoseconds": pa.array([datetime(1970, 1, 1), MOMENT], pa.timestamp("ns")),
    "zoned": pa.array([datetime(1970, 1, 1), MOMENT], pa.timestamp("ns", "Asia/Tokyo")),
    "time-ms": pa.array([time(0), time(1, 2, 3, 4000)], pa.time32("ms")),
    "fixed-list": pa.array([[1, 2], [3, 4]], pa.list_(pa.int32(), 2)),
    "all-null": pa.nulls(2),
}
AVRO = {
    "enum": ({"type": "enum", "name": "suit", "symbols": ["clubs", "hearts"]}, "hearts"),
    "fixed": ({"type": "fixed", "name": "pair", "size": 2}, b"\x00\xff"),
    "bytes": ("bytes", b"\x80"),
    "boolean": ("boolean", True),
    "float": ("float", 0.25),
    "decimal": ({"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}, Decimal("-1.29")),
    "date": ({"type": "int", "logicalType": "date"}, date(1500, 3, 1)),
    "time-millis": ({"type": "int", "logicalType": "time-millis"}, time(1, 2, 3, 4000)),
    "timestamp-millis": ({"type": "long", "logicalType": "timestamp-millis"}, MOMENT.replace(tzinfo=UTC)),
    "timestamp-micros": ({"type": "long", "logicalType": "timestamp-micros"}, datetime(9999, 1, 1, tzinfo=UTC)),
    "local-timestamp": ({"type": "long", "logicalType": "local-timestamp-micros"}, MOMENT),
    "uuid": ({"type": "string", "logicalType": "uuid"}, str(UUID(int=7))),
    "array": ({"type": "array", "items": ["long", "null"]}, [1, None]),
    "map": ({"type": "map", "values": "long"}, {"a": 1}),
    "record": ({"type": "record", "name": "point", "fields": [{"name": "x", "type": "int"}]}, {"x": 1}),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_parquet_types(lakemoor: Lakemoor, tmp_path: Path, name: str) -> None:
    parquet.write_table(SAMPLES[name].rows(), tmp_path / "a.parquet")
    assert_as_duckdb(lakemoor, f"FROM read_parquet('{tmp_path}/a.parquet')")


@pytest.mark.parametrize("name", ARROW_ONLY)
def test_parquet_types_of_dataframes(lakemoor: Lakemoor, tmp_path: Path, name: str) -> None:
    parquet.write_table(pa.table({"v": ARROW_ONLY[name]}), tmp_path / "a.parquet")
    source = f"read_parquet('{tmp_path}/a.parquet')"
    assert_as_duckdb(lakemoor, f"FROM {source}")
    if name not in ("fixed-list", "all-null"):
        assert_as_duckdb(lakemoor, f"SELECT * FROM {source} WHERE v = (SELECT max(v) FROM {source})")


def test_int96_keeps_microseconds_in_every_year(lakemoor: Lakemoor, tmp_path: Path) -> None:
    moments = [datetime(1, 1, 1), datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(9999, 12, 31, 0, 0, 0, 1)]
    rows = pa.table({"v": moments, "nested": [[moment] for moment in moments]})
    parquet.write_table(rows, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert_same_rows(lakemoor.arrow("SET TIME ZONE 'Asia/Tokyo'", f"FROM read_parquet('{tmp_path}/a.parquet')"), rows)


def test_parquet_from_duckdb(lakemoor: Lakemoor, tmp_path: Path) -> None:
    columns = f"""'{UUID(int=7)}'::UUID AS "a.b", 'x'::ENUM('x') AS "two words", '[1]'::JSON AS j, 1.5 AS "Größe" """
    ask_duckdb(f"COPY (SELECT {columns}) TO '{tmp_path}/a.parquet' (PARQUET_VERSION v2)")
    assert_as_duckdb(lakemoor, f"FROM read_parquet('{tmp_path}/a.parquet')")


@pytest.mark.parametrize("name", [name for name in SAMPLES if name not in ("time", "uuid")])
def test_orc_types(lakemoor: Lakemoor, tmp_path: Path, name: str) -> None:
    rows = SAMPLES[name].rows()
    if name.startswith("timestamp"):
        rows = rows.slice(1)  # ORC cannot hold a fraction of the last second before 1970
    orc.write_table(rows, tmp_path / "a.orc")
    assert_same_rows(lakemoor.arrow(f"FROM read_orc('{tmp_path}/a.orc')"), rows)


@pytest.mark.parametrize("name", AVRO)
def test_avro_types(lakemoor: Lakemoor, tmp_path: Path, name: str) -> None:
    kind, value = AVRO[name]
    records = [{"required": value, "optional": value}, {"required": value, "optional": None}]
    again = kind.get("name", kind) if isinstance(kind, dict) else kind  # a named type is defined only once
    write_avro(tmp_path / "a.avro", {"required": kind, "optional": [again, "null"]}, records)
    assert lakemoor.arrow(f"FROM read_avro('{tmp_path}/a.avro')").to_pylist(maps_as_pydicts="strict") == records


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "zstd", "lz4"])
def test_parquet_codecs(lakemoor: Lakemoor, tmp_path: Path, codec: str) -> None:
    parquet.write_table(MANY, tmp_path / "a", compression=codec, row_group_size=7000)
    assert lakemoor.rows(SUMMARY.format(f"read_parquet('{tmp_path}/a')")) == SUMMED


@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "zlib", "zstd", "lz4"])
def test_orc_codecs(lakemoor: Lakemoor, tmp_path: Path, codec: str) -> None:
    orc.write_table(MANY, tmp_path / "a", compression=codec, stripe_size=1024)
    assert lakemoor.rows(SUMMARY.format(f"read_orc('{tmp_path}/a')")) == SUMMED


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz"])
def test_avro_codecs(lakemoor: Lakemoor, tmp_path: Path, codec: str) -> None:
    write_avro(tmp_path / "a", {"id": "long", "name": "string"}, MANY.to_pylist(), codec=codec)
    assert lakemoor.rows(SUMMARY.format(f"read_avro('{tmp_path}/a')")) == SUMMED
