"""Delta tables that `deltalake` wrote, read with `delta_scan`."""

import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import WriterProperties

from tests.support.delta import Delta, protocol
from tests.support.entries import upload
from tests.support.lake import ids
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.rows import assert_same_rows
from tests.support.stores import storage_secret
from tests.support.testbed import S3, unique

AWKWARD = ["a b", "a+b", "100%", "%20", "%2520", "a/b", "a=b", "a:b", "a#b?c", "é中", "it's", "[*]", "null", None]
NEW_YEAR = int(datetime(2020, 1, 1, tzinfo=UTC).timestamp())


@pytest.fixture
def table(tmp_path: Path) -> Delta:
    """Version 0 holds 1 and 2, version 1 also 3, and version 2 only 2 and 3."""
    table = Delta(tmp_path / "clicks", ids([1, 2]), ids([3]))
    table.peer.delete("id = 1")
    return table


def select(table: Delta, clause: str = "") -> str:
    return f"SELECT id FROM {table.scan} {clause} ORDER BY id"


def test_every_type_keeps_its_values(lakemoor: Lakemoor, tmp_path: Path) -> None:
    moments = [datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999999), None]
    rows = pa.table(
        {
            "tiny": pa.array([-128, 127, None], pa.int8()),
            "real": pa.array([float("nan"), -0.0, None], pa.float32()),
            "exact": pa.array([Decimal(f"{'9' * 28}.{'9' * 10}"), Decimal("-1e-10"), None], pa.decimal128(38, 10)),
            "day": [date(1, 1, 1), date(9999, 12, 31), None],
            "instant": pa.array(moments, pa.timestamp("us", "UTC")),
            "wall": pa.array(moments, pa.timestamp("us")),
            "bytes": [b"\xff\0", b"", None],
            "Mixed.Case": ["é", "", None],
            "list": [[{"a": 1}, None], [], None],
            "map": pa.array([[("k", [1]), ("l", None)], [], None], pa.map_(pa.string(), pa.list_(pa.int64()))),
        }
    )
    table = Delta(tmp_path / "t", rows)
    assert_same_rows(lakemoor.arrow(f"SELECT * FROM {table.scan}"), rows)
    types = lakemoor.arrow(f"SELECT instant, wall FROM {table.scan}").schema.types
    assert [(kind.unit, bool(kind.tz)) for kind in types] == [("us", True), ("us", False)]


def test_updates_merges_compaction_and_a_vacuum(lakemoor: Lakemoor, tmp_path: Path) -> None:
    def rows(keys: range, value: str) -> pa.Table:
        return pa.table({"id": keys, "part": [key % 2 for key in keys], "value": [value] * len(keys)})

    table = Delta(tmp_path / "t", rows(range(4), "old"), rows(range(4, 8), "old"), partition_by=["part"])
    table.peer.update({"value": "'updated'"}, predicate="id < 2")
    merge = table.peer.merge(rows(range(7, 10), "merged"), "s.id = t.id", source_alias="s", target_alias="t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    table.peer.optimize.compact()
    table.peer.vacuum(0, dry_run=False, enforce_retention_duration=False)
    expected = pa.concat_tables([rows(range(2), "updated"), rows(range(2, 7), "old"), rows(range(7, 10), "merged")])
    assert_same_rows(lakemoor.arrow(f"SELECT * FROM {table.scan}"), expected)
    assert lakemoor.column(f"SELECT count(*) FROM {table.scan}") == [10]


def test_added_columns_and_fields_are_null_in_older_files(lakemoor: Lakemoor, tmp_path: Path) -> None:
    table = Delta(tmp_path / "t", pa.table({"id": [1], "s": [{"a": 1}]}))
    table.write(pa.table({"id": [2], "s": [{"a": 2, "b": "x"}], "more": [5]}), schema_mode="merge")
    assert lakemoor.rows(f"SELECT * FROM {table.scan} ORDER BY id") == [
        {"id": 1, "s": {"a": 1, "b": None}, "more": None},
        {"id": 2, "s": {"a": 2, "b": "x"}, "more": 5},
    ]
    assert lakemoor.column(select(table, "WHERE more IS NULL AND s.b IS NULL")) == [1]
    assert lakemoor.arrow(f"SELECT * FROM {table.scan} FOR VERSION AS OF 0").column_names == ["id", "s"]


def test_a_table_without_files_has_its_columns(lakemoor: Lakemoor, table: Delta) -> None:
    table.peer.delete()
    assert_same_rows(lakemoor.arrow(select(table)), ids([]))
    assert lakemoor.column(f"SELECT count(*) FROM {table.scan}") == [0]


def test_files_without_statistics_are_counted(lakemoor: Lakemoor, table: Delta) -> None:
    table.amend(1, "add", stats=None)
    assert lakemoor.rows(f"SELECT count(*) AS n, max(id) AS top FROM {table.scan}") == [{"n": 2, "top": 3}]


@pytest.mark.parametrize("storage", ["u", "p", "i"])
def test_a_deletion_vector_over_several_row_groups(lakemoor: Lakemoor, tmp_path: Path, storage: str) -> None:
    table = Delta(tmp_path / "t", ids(range(200_000)), writer_properties=WriterProperties(max_row_group_size=30_000))
    deleted = {0, 199_999, *range(29_990, 70_000), *range(100_000, 150_000, 3)}
    table.delete_rows(0, deleted, storage)
    left = [number for number in range(200_000) if number not in deleted]
    statements = [
        f"SELECT count(*) FROM {table.scan}",
        f"SELECT min(id) + max(id) FROM {table.scan}",
        f"SELECT sum(id) FROM {table.scan}",
        f"SELECT sum(id) FROM {table.scan} WHERE id >= 125000",
        f"SELECT count(*) FROM (FROM {table.scan} LIMIT 50000)",
        f"SELECT count(*) FROM {table.scan} FOR VERSION AS OF 0",
    ]
    found = [first_column(rows)[0] for rows in lakemoor.run(*statements).succeeded().results]
    assert found == [len(left), 199_999, sum(left), sum(n for n in left if n >= 125_000), 50_000, 200_000]


class TestVersions:
    def test_by_number(self, lakemoor: Lakemoor, table: Delta) -> None:
        results = lakemoor.run(*(select(table, f"FOR VERSION AS OF {n}") for n in (2, 0, 1, 2))).succeeded().results
        assert list(map(first_column, results)) == [[2, 3], [1, 2], [1, 2, 3], [2, 3]]

    def test_two_in_one_query(self, lakemoor: Lakemoor, table: Delta) -> None:
        assert lakemoor.column(f"FROM {table.scan} FOR VERSION AS OF 0 EXCEPT FROM {table.scan}") == [1]

    @pytest.mark.parametrize(("version", "phrase"), [("33", "33"), ("'nowhere'", "no branches or tags")])
    def test_an_unknown_one_is_refused(self, lakemoor: Lakemoor, table: Delta, version: str, phrase: str) -> None:
        lakemoor.run(select(table, f"FOR VERSION AS OF {version}")).failed("clicks", phrase)

    @pytest.mark.parametrize("clock", ["file", "in-commit"])
    def test_by_time(self, lakemoor: Lakemoor, table: Delta, clock: str) -> None:
        moments = [NEW_YEAR, NEW_YEAR + 60, NEW_YEAR + 120]
        if clock == "file":
            for version, seconds in enumerate(moments):
                table.date(version, seconds)
        else:
            table.use_in_commit_timestamps(*moments)
        times = ["00:00:00", "00:00:59.999", "00:01:00", "00:02:00"]
        statements = [select(table, f"FOR TIMESTAMP AS OF TIMESTAMP '2020-01-01 {time}'") for time in times]
        results = lakemoor.run(*statements).succeeded().results
        assert list(map(first_column, results)) == [[1, 2], [1, 2], [1, 2, 3], [2, 3]]
        lakemoor.run(select(table, "FOR TIMESTAMP AS OF TIMESTAMP '2019-12-31 23:59:59'")).failed("clicks")

    def test_those_before_a_checkpoint_may_be_gone(self, lakemoor: Lakemoor, table: Delta) -> None:
        table.peer.create_checkpoint()
        table.write(ids([4]))
        for version in (0, 1):
            table.commit_file(version).unlink()
        assert lakemoor.column(select(table)) == [2, 3, 4]
        assert lakemoor.column(select(table, "FOR VERSION AS OF 2")) == [2, 3]
        lakemoor.run(select(table, "FOR VERSION AS OF 1")).failed("clicks")

    def test_a_restored_one(self, lakemoor: Lakemoor, table: Delta) -> None:
        table.peer.restore(0)
        assert lakemoor.column(select(table)) == [1, 2]


class TestTheNextStatement:
    def test_sees_each_commit_and_checkpoint(self, lakemoor: Lakemoor, table: Delta) -> None:
        with lakemoor.session(select(table)) as session:
            table.write(ids([4]))
            assert first_column(session.rows(select(table))) == [2, 3, 4]
            table.write(ids([5]), mode="overwrite")
            table.peer.create_checkpoint()
            for version in range(4):
                table.commit_file(version).unlink()
            assert first_column(session.rows(select(table))) == [5]
            table.write(pa.table({"name": ["x"]}), mode="overwrite", schema_mode="overwrite")
            assert session.rows(f"SELECT * FROM {table.scan}") == [{"name": "x"}]

    @pytest.mark.parametrize("commits", [1, 3, 5])
    def test_sees_a_table_made_again(self, lakemoor: Lakemoor, table: Delta, commits: int) -> None:
        """With fewer versions than before, as many, and more."""
        with lakemoor.session(select(table), select(table, "FOR VERSION AS OF 0")) as session:
            shutil.rmtree(table.folder)
            Delta(table.folder, *(ids([10 + n]) for n in range(commits)))
            assert first_column(session.rows(select(table))) == list(range(10, 10 + commits))
            assert first_column(session.rows(select(table, "FOR VERSION AS OF 0"))) == [10]


class TestPaths:
    ROWS = pa.table({"id": range(len(AWKWARD)), "key": AWKWARD})

    @pytest.mark.parametrize("name", ["t", "a b+c=é"])
    @pytest.mark.parametrize("store", ["local", "file-url", "s3"])
    def test_partition_folders_are_decoded_once(
        self, lakemoor: Lakemoor, tmp_path: Path, store: str, name: str
    ) -> None:
        folder = Delta(tmp_path / "written", self.ROWS, partition_by=["key"]).folder.rename(tmp_path / name)
        location = upload(folder) if store == "s3" else f"file://{folder}/" if store == "file-url" else folder
        secret = storage_secret("keys", S3.of("S3").options, "s3://lake/")
        assert_same_rows(lakemoor.arrow(secret, f"SELECT * FROM delta_scan('{location}')"), self.ROWS)
        assert lakemoor.column(secret, f"SELECT id FROM delta_scan('{location}') WHERE key = '%20'") == [3]

    def test_a_percent_sign_in_the_tables_own_folder_is_literal(self, lakemoor: Lakemoor, table: Delta) -> None:
        moved = Delta(table.folder.rename(table.folder.with_name("100%20#1")))
        assert lakemoor.column(select(moved)) == [2, 3]

    def test_a_shallow_clone_names_files_elsewhere(self, lakemoor: Lakemoor, tmp_path: Path) -> None:
        clone = Delta(tmp_path / "clone", ids([1, 2]))
        source = clone.data_file(0).rename(tmp_path / "the source.parquet")
        clone.amend(0, "add", path=source.as_uri())
        assert lakemoor.column(select(clone)) == [1, 2]

    def test_a_table_on_s3_may_not_name_a_local_file(self, lakemoor: Lakemoor, tmp_path: Path) -> None:
        table = Delta(tmp_path / "clicks", ids([1, 2]))
        table.amend(0, "add", path=table.data_file(0).as_uri())
        location = upload(table.folder)
        secret = storage_secret("keys", S3.of("S3").options, location)
        lakemoor.run(secret, f"SELECT * FROM delta_scan('{location}')").failed("clicks", "local")

    def test_a_new_commit_on_s3_is_seen(self, lakemoor: Lakemoor, table: Delta) -> None:
        location = upload(table.folder)
        total = f"SELECT sum(id) AS total FROM delta_scan('{location}')"
        with lakemoor.session(storage_secret("keys", S3.of("S3").options, location)) as session:
            assert session.rows(total) == [{"total": 5}]
            table.write(ids([10]))
            upload(table.folder, location)
            assert session.rows(total) == [{"total": 15}]

    def test_a_folder_without_a_log_is_no_table(self, lakemoor: Lakemoor, table: Delta) -> None:
        shutil.rmtree(table.log)
        lakemoor.run(select(table)).failed("clicks")
        absent = f"s3://lake/{unique('absent')}"
        secret = storage_secret("keys", S3.of("S3").options, absent)
        lakemoor.run(secret, f"SELECT * FROM delta_scan('{absent}')").failed(absent)


class TestFeatures:
    @pytest.mark.parametrize("selection", ["*", "count(*)"])
    def test_an_unknown_reader_feature_is_refused(self, lakemoor: Lakemoor, table: Delta, selection: str) -> None:
        table.commit(protocol(["notInventedYet"]))
        lakemoor.run(f"SELECT {selection} FROM {table.scan}").failed("clicks", "notInventedYet")

    def test_an_unknown_reader_version_is_refused(self, lakemoor: Lakemoor, table: Delta) -> None:
        table.commit({"protocol": {"minReaderVersion": 44, "minWriterVersion": 44}})
        lakemoor.run(select(table)).failed("clicks", "44")

    def test_unknown_writer_features_and_actions_do_no_harm(self, lakemoor: Lakemoor, table: Delta) -> None:
        table.commit(protocol([], ["notInventedYet"]), {"notInventedYet": {"a": 1}})
        assert lakemoor.column(select(table)) == [2, 3]

    def test_a_catalog_managed_table_is_not_read_without_its_catalog(self, lakemoor: Lakemoor, table: Delta) -> None:
        table.use_in_commit_timestamps(1, 2, 3, features=["catalogManaged"])
        assert "catalog" in lakemoor.run(select(table)).failed("clicks").stderr.replace(str(table.folder), "").lower()
