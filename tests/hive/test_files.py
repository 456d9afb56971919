"""Which files a table holds, what happens when they change or are damaged, and which tables are refused."""

import os
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import fs, parquet

from tests.support.hive_catalogs import HiveGlue, Metastore
from tests.support.hive_tables import AVRO, CODECS, COMMAS, JSON, ORC, PARQUET, TEXT, Format, Storage, encode, put
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.testbed import S3, unique

FORMATS = {"parquet": PARQUET, "orc": ORC, "avro": AVRO, "text": COMMAS, "json": JSON}
SYMLINKS = replace(PARQUET, input="org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat")
IDS = "SELECT id FROM t ORDER BY id"


def on_s3(glue: HiveGlue, storage: Storage) -> tuple[str, Callable[[bytes], None]]:
    """Adds the table `t` on S3. Gives the statement that attaches it, and a way to write its one file."""
    s3, folder = S3.of("S3"), f"lake/{unique('hive')}"
    client = fs.S3FileSystem(access_key=s3.key, secret_key=s3.secret, region=s3.region, endpoint_override=s3.endpoint)
    glue.add_table("t", storage)
    glue.tables()["t"]["StorageDescriptor"]["Location"] = f"s3://{folder}"

    def write(content: bytes) -> None:
        with client.open_output_stream(f"{folder}/a") as file:
            file.write(content)

    return glue.attach(s3.attach_options), write


def test_folders_are_read_to_any_depth_without_hidden_names(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    table = folder / "_parent" / "t"
    for number, name in enumerate(["000000_0", "sub/deeper/a.txt", "a b+c%20d#e?.csv"]):
        put(table / name, f"{number}\n")
    for name in ["_SUCCESS", ".000000_0.crc", "_temporary/0/a", "sub/.hive-staging/a", "../t2/a"]:
        put(table / name, "99\n")
    glue.add_table("t", Storage(table))
    assert lakemoor.column(glue.use, IDS) == [0, 1, 2]


@pytest.mark.parametrize("kind", FORMATS)
def test_empty_files_and_missing_folders_hold_no_rows(
    lakemoor: Lakemoor, glue: HiveGlue, folder: Path, kind: str
) -> None:
    put(folder / "t" / "empty", "")
    put(folder / "t" / "no_rows", encode(kind))
    put(folder / "t" / "full", encode(kind, 1))
    for table in ("t", "missing"):
        glue.add_table(table, Storage(folder / table, "id bigint", FORMATS[kind]))
    assert lakemoor.column(glue.use, "SELECT id FROM t UNION ALL SELECT id FROM missing") == [1]


@pytest.mark.parametrize("kind", FORMATS)
def test_the_next_statement_sees_changed_files(lakemoor: Lakemoor, glue: HiveGlue, folder: Path, kind: str) -> None:
    file = put(folder / "a", encode(kind, 1))
    before = file.stat()
    glue.add_table("t", Storage(folder, "id bigint", FORMATS[kind]), parameters={"numRows": "1", "numFiles": "1"})
    with lakemoor.session(*glue.use.split("; ")) as session:
        assert first_column(session.rows(IDS)) == [1]
        put(file, encode(kind, 2))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns + 1_000_000))
        assert file.stat().st_size == before.st_size
        assert session.rows("SELECT id FROM t WHERE id = 2") == [{"id": 2}]
        put(folder / "b", encode(kind, 3, 4))
        assert first_column(session.rows("SELECT count(*) FROM t")) == [3]
        file.unlink()
        assert first_column(session.rows(IDS)) == [3, 4]


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_an_object_replaced_on_s3_is_read_anew(lakemoor: Lakemoor, glue: HiveGlue, folder: Path, kind: str) -> None:
    attach, write = on_s3(glue, Storage(folder, "id bigint", FORMATS[kind]))
    with lakemoor.session(attach, "USE glue.s") as session:
        for value in (1, 2, 3):
            write(encode(kind, value))
            assert session.rows(f"SELECT id FROM t WHERE id = {value}") == [{"id": value}]


def test_int96_is_utc_wall_time_in_any_zone(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    moments = [datetime(1, 1, 1), datetime(2026, 3, 8, 2, 30, 0, 123456), datetime(9999, 12, 31, 23, 59, 59, 999999)]
    folder.mkdir()
    parquet.write_table(pa.table({"moment": moments}), folder / "a", use_deprecated_int96_timestamps=True)
    glue.add_table("t", Storage(folder, "moment timestamp", PARQUET))
    lakemoor.environment["TZ"] = "Asia/Tokyo"
    found = lakemoor.arrow(glue.use, "SET TIME ZONE 'America/New_York'", "SELECT * FROM t")
    assert found["moment"].to_pylist() == moments


def test_symlink_manifests_name_the_files(lakemoor: Lakemoor, metastore: Metastore, folder: Path) -> None:
    data = [put(folder / "data" / f"file {number}+%41.parquet", encode("parquet", number)) for number in range(4)]
    manifests = folder / "_symlink_format_manifest"
    put(manifests / "k=a" / "manifest", f"file://{data[0]}\nfile://{data[1]}\n")
    put(manifests / "k=b" / "manifest", f"file:{data[2]}")
    put(manifests / "k=c" / "manifest", "")
    metastore.add_table("t", Storage(manifests, "id bigint", SYMLINKS), "k string")
    metastore.add_partitions("t", {(k,): Storage(manifests / f"k={k}", "id bigint", SYMLINKS) for k in "abc"})
    assert lakemoor.column(metastore.use, "SELECT k || id FROM t ORDER BY id") == ["a0", "a1", "b2"]
    data[1].unlink()
    lakemoor.run(metastore.use, IDS).failed("file 1")


def test_a_manifest_on_s3_cannot_name_a_local_file(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    attach, write = on_s3(glue, Storage(folder, "id bigint", SYMLINKS))
    write(f"file://{put(folder / 'local.parquet', encode('parquet', 1))}".encode())
    lakemoor.run(attach, "SELECT id FROM glue.s.t").failed("local.parquet")


def test_the_folder_of_a_spark_stream_is_refused(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    put(folder / "_spark_metadata" / "0", "v1\n")
    put(folder / "uncommitted.parquet", encode("parquet", 1))
    glue.add_table("t", Storage(folder, "id bigint", PARQUET))
    lakemoor.run(glue.use, IDS).failed("_spark_metadata")


def test_an_lz4_frame_needs_its_end_mark(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    frame = pa.compress(b"1\n2\n", "lz4", asbytes=True)
    put(folder / "a.lz4", frame)
    glue.add_table("t", Storage(folder))
    assert lakemoor.column(glue.use, IDS) == [1, 2]
    put(folder / "a.lz4", frame[:-4])
    lakemoor.run(glue.use, IDS).failed("a.lz4")


DAMAGE = {
    "cut short": lambda content: content[: len(content) * 2 // 3],
    "without its last bytes": lambda content: content[:-3],
    "of another format": lambda _: b"this is not what it should be\n" * 10,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", ["parquet", "orc", "avro", "json", *CODECS])
def test_a_damaged_file_is_named(lakemoor: Lakemoor, glue: HiveGlue, folder: Path, kind: str, damage: str) -> None:
    content = CODECS.get(kind, bytes)(encode(kind, *range(1000, 3000)))
    put(folder / f"sound.{kind}", content)
    put(folder / f"damaged.{kind}", DAMAGE[damage](content))
    glue.add_table("t", Storage(folder, "id bigint", FORMATS.get(kind, COMMAS)))
    lakemoor.run(glue.use, "SELECT sum(id) FROM t").failed(f"damaged.{kind}")


@pytest.mark.parametrize("kind", ["parquet", "orc", "avro"])
def test_a_file_with_noise_inside_is_named(lakemoor: Lakemoor, glue: HiveGlue, folder: Path, kind: str) -> None:
    content = encode(kind, *(number**3 % 9973 for number in range(5000)))
    start, end = (400 if kind == "avro" else 4), len(content) * 2 // 3
    put(folder / "noisy", content[:start] + b"\xff" * (end - start) + content[end:])
    glue.add_table("t", Storage(folder, "id bigint", FORMATS[kind]))
    lakemoor.run(glue.use, "SELECT sum(id) FROM t").failed("noisy")


def test_a_value_too_large_for_its_column_is_not_wrapped(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    put(folder / "too_wide", encode("parquet", 2**32 + 1))
    glue.add_table("t", Storage(folder, "id int", PARQUET))
    lakemoor.run(glue.use, IDS).failed("too_wide")


SEQUENCE_FILE = replace(TEXT, input="org.apache.hadoop.mapred.SequenceFileInputFormat")
REFUSED: dict[str, tuple[Format, dict[str, str]]] = {
    "acid": (ORC, {"transactional": "true"}),
    "sequencefile": (SEQUENCE_FILE, {}),
    "regexserde": (Format("org.apache.hadoop.hive.serde2.RegexSerDe"), {}),
    "hbasestoragehandler": (TEXT, {"storage_handler": "org.apache.hadoop.hive.hbase.HBaseStorageHandler"}),
    "cloudtrailinputformat": (replace(JSON, input="com.amazon.emr.cloudtrail.CloudTrailInputFormat"), {}),
    "jdbc": (PARQUET, {"spark.sql.sources.provider": "jdbc"}),
}
"""By the word that the error must hold."""


@pytest.mark.parametrize("reason", REFUSED)
def test_what_we_cannot_read_is_refused(lakemoor: Lakemoor, glue: HiveGlue, folder: Path, reason: str) -> None:
    layout, parameters = REFUSED[reason]
    put(folder / "a", "1\n")
    glue.add_table("orders", Storage(folder, format=layout), parameters=parameters)
    outcome = lakemoor.run(glue.use, "SELECT count(*) FROM orders").failed("orders")
    assert reason in outcome.stderr.lower()


def test_an_unreadable_partition_fails_only_queries_that_need_it(
    lakemoor: Lakemoor, metastore: Metastore, folder: Path
) -> None:
    for name in ("old", "new"):
        put(folder / name / "a", "1\n")
    metastore.add_table("orders", Storage(folder), "k string")
    partitions = {("old",): Storage(folder / "old", format=SEQUENCE_FILE), ("new",): Storage(folder / "new")}
    metastore.add_partitions("orders", partitions)
    assert lakemoor.column(metastore.use, "SELECT id FROM orders WHERE k = 'new'") == [1]
    lakemoor.run(metastore.use, "SELECT id FROM orders").failed("orders", "SequenceFile")


def test_an_unknown_codec_is_not_read_as_text(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    put(folder / "000000_0.lzo", b"\x89LZO\x00\r\n\x1a\n")
    glue.add_table("t", Storage(folder))
    lakemoor.run(glue.use, IDS).failed("000000_0.lzo")


@pytest.mark.parametrize(
    "statement", ["INSERT INTO orders VALUES (2)", "DROP TABLE orders", "SELECT * FROM orders FOR VERSION AS OF 1"]
)
def test_a_table_is_read_only_and_has_no_past(lakemoor: Lakemoor, glue: HiveGlue, folder: Path, statement: str) -> None:
    put(folder / "a", "1\n")
    glue.add_table("orders", Storage(folder))
    lakemoor.run(glue.use, statement).failed("orders")
    assert lakemoor.column(glue.use, "SELECT id FROM orders") == [1]
