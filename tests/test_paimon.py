"""Paimon tables that pypaimon wrote: types, partitions, changed schemas and snapshots."""

import json
import shutil
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from tests.support.entries import upload
from tests.support.lake import ids
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.paimon import Paimon
from tests.support.pruning import TYPES, assert_pruning_keeps_rows, batches
from tests.support.rows import assert_same_rows
from tests.support.stores import storage_secret
from tests.support.testbed import S3

each_format = pytest.mark.parametrize("file_format", ["parquet", "orc", "avro"])
with_and_without_key = pytest.mark.parametrize("keys", [[], ["id"]], ids=["append", "primary-key"])

PARTITIONS = {
    "int": (pa.array([-7], pa.int32()), "-7"),
    "bigint": (pa.array([2**40]), "1099511627776"),
    "boolean": (pa.array([True]), "true"),
    "decimal": (pa.array([Decimal("1.50")], pa.decimal128(5, 2)), "1.50"),
    "date": (pa.array([date(2020, 1, 2)]), "18263"),
    "timestamp": (pa.array([datetime(2020, 1, 2, 3, 4)], pa.timestamp("ms")), "2020-01-02T03%3A04"),
    "micros": (pa.array([datetime(2020, 1, 2, 3, 4, 5, 6)]), "2020-01-02T03%3A04%3A05.000006"),
    "short-text": (pa.array(["a b+é"]), "a b+é"),
    "escaped-text": (pa.array(["a/b=c:d, 100% #1"]), "a%2Fb%3Dc%3Ad, 100%25 %231"),
    "blank": (pa.array([" "]), "__DEFAULT_PARTITION__"),
    "null": (pa.array([None], pa.int32()), "__DEFAULT_PARTITION__"),
}
"""A value, and how Java spells it in a folder's name."""


def select(table: Paimon, clause: str = "") -> str:
    return f"SELECT id FROM {table.scan} {clause} ORDER BY id"


@each_format
@with_and_without_key
def test_every_type_keeps_its_values(lakemoor: Lakemoor, tmp_path: Path, file_format: str, keys: list[str]) -> None:
    rows = pa.table(
        {
            "id": [1, 2, 3],
            "flag": [True, False, None],
            "tiny": pa.array([-128, 127, None], pa.int8()),
            "real": pa.array([1.5, float("inf"), None], pa.float32()),
            "exact": pa.array([Decimal("123456789012345678.0123456789"), Decimal("-0.5"), None], pa.decimal128(38, 10)),
            "day": [date(1600, 1, 1), date(9999, 12, 31), None],
            "wall": [datetime(1960, 1, 1, 0, 0, 1), datetime(2020, 1, 1, 1, 1, 1, 999999), None],
            "bytes": [b"\xff\0", b"", None],
            "Text": ["é", "", None],
            "list": [[1, None], [], None],
            "map": pa.array([[("k", 1), ("l", None)], [], None], pa.map_(pa.string(), pa.int64())),
            "row": [{"a": 1, "b": ["x"]}, {"a": None, "b": None}, None],
        }
    )
    rows = rows.drop_columns(["list", "map"]) if file_format == "avro" else rows  # pypaimon cannot write these
    table = Paimon(tmp_path, rows, rows.slice(1), keys=keys, options={"file.format": file_format})
    expected = rows if keys else pa.concat_tables([rows, rows.slice(1)])
    assert_same_rows(lakemoor.arrow(f"SELECT * FROM {table.scan}"), expected)
    assert lakemoor.column(f"SELECT count(*) FROM {table.scan}") == [len(expected)]


def test_a_table_without_a_snapshot_is_empty(lakemoor: Lakemoor, tmp_path: Path) -> None:
    assert_same_rows(lakemoor.arrow(select(Paimon(tmp_path, schema=ids([]).schema))), ids([]))


def test_a_folder_without_a_schema_is_no_table(lakemoor: Lakemoor, tmp_path: Path) -> None:
    lakemoor.run(f"SELECT * FROM paimon_scan('{tmp_path}')").failed(tmp_path.name)


def test_on_s3(lakemoor: Lakemoor, tmp_path: Path) -> None:
    rows = pa.table({"id": [1, 2], "p": ["a b", "c+d"]})
    location = upload(Paimon(tmp_path, rows, rows, keys=["id", "p"], partitions=["p"]).folder)
    secret = storage_secret("keys", S3.of("S3").options, location)
    assert_same_rows(lakemoor.arrow(secret, f"SELECT * FROM paimon_scan('{location}')"), rows)


@pytest.mark.parametrize("kind", TYPES)
def test_statistics_prune_no_matching_row(lakemoor: Lakemoor, tmp_path: Path, kind: str) -> None:
    table = Paimon(tmp_path, *batches(kind), options={"metadata.stats-mode": "full"})
    assert_pruning_keeps_rows(lakemoor, table.scan, kind)


@pytest.mark.parametrize("mode", ["none", "counts", "truncate(16)"])
def test_nor_do_partial_ones(lakemoor: Lakemoor, tmp_path: Path, mode: str) -> None:
    table = Paimon(tmp_path, *batches("VARCHAR"), options={"metadata.stats-mode": mode})
    assert_pruning_keeps_rows(lakemoor, table.scan, "VARCHAR")


@pytest.mark.parametrize("kind", ["SMALLINT", "BIGINT", "DECIMAL(9,2)", "DECIMAL(38,2)", "VARCHAR"])
def test_partitions_prune_no_matching_row(lakemoor: Lakemoor, tmp_path: Path, kind: str) -> None:
    assert_pruning_keeps_rows(lakemoor, Paimon(tmp_path, *batches(kind), partitions=["v"]).scan, kind)


@pytest.mark.parametrize("spelling", ["java", "pypaimon"])
@pytest.mark.parametrize("kind", PARTITIONS)
def test_a_partitions_folder_is_found(lakemoor: Lakemoor, tmp_path: Path, kind: str, spelling: str) -> None:
    value, name = PARTITIONS[kind]
    rows = pa.table({"id": [1], "p": value})
    table = Paimon(tmp_path, rows, partitions=["p"])
    if spelling == "java":
        (file,) = table.data_files()
        (folder := table.folder / f"p={name}" / "bucket-0").mkdir(parents=True, exist_ok=True)
        file.rename(folder / file.name)
    assert_same_rows(lakemoor.arrow(f"SELECT * FROM {table.scan}"), rows)


@with_and_without_key
def test_other_partitions_are_not_opened(lakemoor: Lakemoor, tmp_path: Path, keys: list[str]) -> None:
    rows = pa.table({"id": [1, 2, 3], "p": ["a", "a", "b"], "q": [1, 2, 2]})
    table = Paimon(tmp_path, rows, rows, keys=keys and [*keys, "p", "q"], partitions=["p", "q"])
    for folder in ("p=b", "p=a/q=1"):
        shutil.rmtree(table.folder / folder)
    assert set(lakemoor.column(select(table, "WHERE p = 'a' AND q > 1"))) == {2}


def test_an_overwrite_replaces_only_its_partitions(lakemoor: Lakemoor, tmp_path: Path) -> None:
    table = Paimon(tmp_path, pa.table({"id": [1, 2], "p": ["a", "b"]}), partitions=["p"])
    table.write(pa.table({"id": [3], "p": ["b"]}), overwrite=True)
    assert lakemoor.column(select(table)) == [1, 3]
    assert lakemoor.column(f"SELECT count(*) FROM {table.scan}") == [2]


@each_format
@with_and_without_key
def test_columns_are_matched_by_id(lakemoor: Lakemoor, tmp_path: Path, file_format: str, keys: list[str]) -> None:
    old = {"id": [1, 2], "a": ["a1", "a2"], "b": ["b1", "b2"], "gone": [7, 8], "n": pa.array([1, 2], pa.int32())}
    table = Paimon(
        tmp_path, pa.table(old), keys=keys, options={"file.format": file_format, "metadata.stats-mode": "full"}
    )
    for before, after in [("a", "spare"), ("b", "a"), ("spare", "b")]:
        table.alter("rename_column", before, after)
    table.alter("drop_column", "gone")
    table.alter("add_column", "gone", "BIGINT")
    table.alter("update_column_type", "n", "BIGINT")
    table.write(pa.table({"id": [2], "b": ["new b"], "a": ["new a"], "n": [2**40], "gone": [9]}))
    rows = [(1, "a1", "b1", 1, None), *([] if keys else [(2, "a2", "b2", 2, None)]), (2, "new b", "new a", 2**40, 9)]
    found = lakemoor.rows(f"SELECT * FROM {table.scan} ORDER BY n")
    assert (list(found[0]), [tuple(row.values()) for row in found]) == (["id", "b", "a", "n", "gone"], rows)
    assert lakemoor.column(select(table, "WHERE a = 'b1' AND gone IS NULL AND n = 1")) == [1]
    assert lakemoor.column(select(table, "WHERE gone = 7")) == []
    assert lakemoor.arrow(f"FROM {table.scan} FOR VERSION AS OF 1").column_names == list(old)


class TestSnapshots:
    @pytest.fixture
    def table(self, tmp_path: Path) -> Paimon:
        """Snapshot 1, tagged `first`, holds 1; snapshot 2 also 2; and snapshot 3 only 3."""
        table = Paimon(tmp_path, ids([1]), name="clicks")
        table.tag("first")
        table.write(ids([2]))
        table.write(ids([3]), overwrite=True)
        return table

    def test_by_id_and_by_tag(self, lakemoor: Lakemoor, table: Paimon) -> None:
        statements = [select(table, f"FOR VERSION AS OF {version}") for version in (3, 1, 2, "'first'")]
        assert list(map(first_column, lakemoor.run(*statements).succeeded().results)) == [[3], [1], [1, 2], [1]]

    def test_a_tag_outlives_its_snapshot(self, lakemoor: Lakemoor, table: Paimon) -> None:
        table.snapshot_file(1).unlink()
        assert lakemoor.column(select(table, "FOR VERSION AS OF 'first'")) == [1]
        lakemoor.run(select(table, "FOR VERSION AS OF 1")).failed("clicks")

    @pytest.mark.parametrize("version", ["44", "'nowhere'", "'../snapshot/snapshot-1'"])
    def test_an_unknown_one_is_named(self, lakemoor: Lakemoor, table: Paimon, version: str) -> None:
        lakemoor.run(select(table, f"FOR VERSION AS OF {version}")).failed("clicks", version.strip("'"))

    def test_by_time(self, lakemoor: Lakemoor, table: Paimon) -> None:
        for number in (1, 2, 3):
            table.snapshot_file(number).write_text(json.dumps(table.snapshot(number) | {"timeMillis": number * 60_000}))
        times = ["00:01:00", "00:01:59.999", "00:02:00", "12:00:00"]
        statements = [select(table, f"FOR TIMESTAMP AS OF TIMESTAMP '1970-01-01 {time}'") for time in times]
        assert list(map(first_column, lakemoor.run(*statements).succeeded().results)) == [[1], [1], [1, 2], [3]]
        lakemoor.run(select(table, "FOR TIMESTAMP AS OF TIMESTAMP '1970-01-01 00:00:59'")).failed("clicks")

    @pytest.mark.parametrize("hint", [None, "", "1"])
    def test_the_latest_hint_may_be_missing_or_old(self, lakemoor: Lakemoor, table: Paimon, hint: str | None) -> None:
        file = table.folder / "snapshot" / "LATEST"
        file.unlink()
        if hint is not None:
            file.write_text(hint)
        assert lakemoor.column(select(table)) == [3]

    def test_the_next_statement_sees_each_change(self, lakemoor: Lakemoor, table: Paimon, tmp_path: Path) -> None:
        with lakemoor.session(select(table), select(table, "FOR VERSION AS OF 1")) as session:
            table.write(ids([4]))
            assert first_column(session.rows(select(table))) == [3, 4]
            table.alter("rename_column", "id", "renamed")
            assert session.rows(f"SELECT * FROM {table.scan} WHERE renamed = 4") == [{"renamed": 4}]
            shutil.rmtree(table.folder)
            Paimon(tmp_path, pa.table({"name": ["x"]}), name="clicks")
            assert session.rows(f"FROM {table.scan}") == [{"name": "x"}]
