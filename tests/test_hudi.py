"""Hudi tables, laid out from the specification. Only the newest committed slice of each live file group counts."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest

from bench.formats.hudi import HudiTable
from tests.support.entries import upload
from tests.support.lake import ids
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.stores import storage_secret
from tests.support.testbed import S3

T1, T2, T3, T4 = (f"2026010{day}000000000" for day in range(1, 5))


@pytest.fixture
def table(tmp_path: Path) -> HudiTable:
    """The group `a-0` holds 1, and `b-0` holds 2."""
    table = HudiTable(tmp_path / "clicks")
    table.commit(T1, table.write(T1, "a-0", ids([1])), table.write(T1, "b-0", ids([2])))
    return table


def select(table: HudiTable, columns: str = "id", clause: str = "") -> str:
    return f"SELECT {columns} FROM hudi_scan('{table.folder}') {clause} ORDER BY 1"


def assert_holds(lakemoor: Lakemoor, table: HudiTable, expected: list[int]) -> None:
    rows, count = lakemoor.run(select(table), select(table, "count(*)")).succeeded().results
    assert (first_column(rows), first_column(count)) == (expected, [len(expected)])


def archive(table: HudiTable, instant: str) -> None:
    """Readers need only know that the instant has left the active timeline."""
    (table.timeline / "archived").mkdir(exist_ok=True)
    (table.timeline / "archived" / ".commits_.archive.1_1-0-1").touch()
    for file in table.timeline.glob(f"{instant}.*"):
        file.unlink()


def test_a_newer_slice_replaces_its_group_only(lakemoor: Lakemoor, table: HudiTable) -> None:
    table.commit(T2, table.write(T2, "a-0", ids([10, 11])))
    assert_holds(lakemoor, table, [2, 10, 11])
    assert lakemoor.column(select(table, clause="WHERE id = 1")) == []
    assert lakemoor.column(select(table, clause=f"WHERE _hoodie_commit_time = '{T2}'")) == [10, 11]


def test_a_slice_whose_rows_were_all_deleted(lakemoor: Lakemoor, table: HudiTable) -> None:
    table.commit(T2, table.write(T2, "a-0", ids([])))
    assert_holds(lakemoor, table, [2])


@pytest.mark.parametrize("state", ["inflight", "rolled-back"])
@pytest.mark.parametrize("later_commit", [False, True])
def test_uncommitted_slices_are_left_out(lakemoor: Lakemoor, table: HudiTable, state: str, later_commit: bool) -> None:
    table.write(T2, "a-0", ids([10]))
    table.write(T2, "new-0", ids([11])).path.write_bytes(b"PAR1 half written")
    if state == "inflight":
        table.begin(T2)
    if later_commit:
        table.commit(T3, table.write(T3, "c-0", ids([3])))
    assert_holds(lakemoor, table, [1, 2, 3] if later_commit else [1, 2])


def test_a_retried_tasks_second_file_is_not_read_too(lakemoor: Lakemoor, table: HudiTable) -> None:
    table.commit(T2, file := table.write(T2, "c-0", ids([3])))
    shutil.copy(file.path, file.path.with_name(f"c-0_0-1-0_{T2}.parquet"))
    outcome = lakemoor.run(select(table))
    assert list(map(first_column, outcome.results)) == [[1, 2, 3]] or outcome.failed("clicks", file.path.name)


def test_replaced_groups_are_left_out_once_the_replacement_commits(lakemoor: Lakemoor, table: HudiTable) -> None:
    table.commit(T2, old := table.write(T2, "a-0", ids([10])))
    new = table.write(T3, "c-0", ids([3]))
    table.begin(T3, "replacecommit")
    assert_holds(lakemoor, table, [2, 10])
    table.commit(T3, new, replaces=[old])
    assert_holds(lakemoor, table, [2, 3])
    table.commit(T4, replaces=[new])
    assert_holds(lakemoor, table, [2])


def test_slices_older_than_the_active_timeline_are_committed(lakemoor: Lakemoor, table: HudiTable) -> None:
    table.commit(T2, table.write(T2, "a-0", ids([10])))
    table.commit(T3, table.write(T3, "c-0", ids([3])))
    for instant in (T1, T2):
        archive(table, instant)
    assert_holds(lakemoor, table, [2, 3, 10])


def test_slices_archived_past_a_savepoint_are_committed(lakemoor: Lakemoor, table: HudiTable) -> None:
    (table.timeline / f"{T1}.savepoint").touch()
    table.commit(T2, table.write(T2, "a-0", ids([10])))
    table.commit(T3, table.write(T3, "c-0", ids([3])))
    archive(table, T2)
    assert_holds(lakemoor, table, [2, 3, 10])


def test_a_pending_instant_before_the_first_commit_is_not_archived(lakemoor: Lakemoor, table: HudiTable) -> None:
    table.begin(T2)
    table.write(T2, "a-0", ids([10]))
    table.commit(T3, table.write(T3, "c-0", ids([3])))
    archive(table, T1)
    assert_holds(lakemoor, table, [1, 2, 3])


def test_instants_in_seconds_sort_before_later_ones_in_milliseconds(lakemoor: Lakemoor, table: HudiTable) -> None:
    table.commit("20251231235959", table.write("20251231235959", "a-0", ids([10])))
    assert_holds(lakemoor, table, [1, 2])


def test_the_metadata_table_and_temporary_files_are_not_data(lakemoor: Lakemoor, table: HudiTable) -> None:
    for folder in (".hoodie/metadata/files", ".hoodie/.temp/x"):
        table.write(T1, "z-0", ids([99]), folder)
    assert_holds(lakemoor, table, [1, 2])


def test_the_newest_commit_gives_the_columns(lakemoor: Lakemoor, table: HudiTable) -> None:
    table.commit(T2, table.write(T2, "c-0", pa.table({"id": [3], "more": ["x"]})))
    assert [row["more"] for row in lakemoor.rows(select(table, "id, more"))] == [None, None, "x"]


def test_a_table_without_a_commit_is_empty(lakemoor: Lakemoor, tmp_path: Path) -> None:
    schema = {"type": "record", "name": "t", "fields": [{"name": "id", "type": ["null", "long"]}]}
    table = HudiTable(tmp_path / "t", more={"hoodie.table.create.schema": json.dumps(schema).replace(":", "\\:")})
    table.begin(T1)
    table.write(T1, "a-0", ids([1]))
    assert_holds(lakemoor, table, [])


def test_the_next_statement_sees_a_commit(lakemoor: Lakemoor, table: HudiTable) -> None:
    file = table.write(T2, "a-0", ids([10]))
    with lakemoor.session() as session:
        assert first_column(session.rows(select(table))) == [1, 2]
        table.commit(T2, file)
        assert first_column(session.rows(select(table))) == [2, 10]


@pytest.mark.parametrize(
    "folders", [["2026/01/a", "2026/02/a"], ["p=a b", "p=a%2Fb"], ["_a", "__HIVE_DEFAULT_PARTITION__"]]
)
def test_a_group_belongs_to_its_partition(lakemoor: Lakemoor, tmp_path: Path, folders: list[str]) -> None:
    """With a bucket index, each partition has groups of the same names."""
    table = HudiTable(tmp_path / "t", ["p"])
    files = [table.write(T1, "a-0", pa.table({"id": [n], "p": [f"v{n}"]}), folder) for n, folder in enumerate(folders)]
    table.commit(T1, *files)
    assert_holds(lakemoor, table, [0, 1])
    # A key generator may make any folder of a value.
    assert lakemoor.column(select(table, clause="WHERE p = 'v1'")) == [1]
    table.commit(T2, replaces=files[:1])
    location = upload(table.folder)
    secret = storage_secret("keys", S3.of("S3").options, location)
    assert lakemoor.column(secret, f"SELECT id FROM hudi_scan('{location}')") == [1]


def test_a_partition_column_that_the_files_lack_is_not_null(lakemoor: Lakemoor, tmp_path: Path) -> None:
    settings = ["drop.partition.columns", "hive_style_partitioning"]
    table = HudiTable(tmp_path / "t", ["p"], {f"hoodie.datasource.write.{name}": "true" for name in settings})
    file = table.write(T1, "a-0", ids([1]), "p=x")
    table.commit(T1, replace(file, rows=pa.table({"id": [1], "p": ["x"]})))
    outcome = lakemoor.run(select(table, "p"))
    assert outcome.results == [[{"p": "x"}]] or (outcome.status == 1 and "partition" in outcome.stderr)


class TestMergeOnRead:
    @pytest.fixture
    def table(self, tmp_path: Path) -> HudiTable:
        table = HudiTable(tmp_path / "clicks", more={"hoodie.table.type": "MERGE_ON_READ"})
        table.commit(T1, table.write(T1, "a-0", ids([1])), action="deltacommit")
        return table

    def test_without_log_files_it_is_read(self, lakemoor: Lakemoor, table: HudiTable) -> None:
        assert_holds(lakemoor, table, [1])

    @pytest.mark.parametrize("group", ["a-0", "without-a-base-file-0"])
    @pytest.mark.parametrize("columns", ["id", "count(*)"])
    def test_log_files_are_refused(self, lakemoor: Lakemoor, table: HudiTable, group: str, columns: str) -> None:
        (table.folder / f".{group}_{T1}.log.1_0-1-1").write_bytes(b"#HUDI#")
        table.commit(T2, action="deltacommit")
        lakemoor.run(select(table, columns)).failed("clicks", "merge-on-read")


@pytest.mark.parametrize("clause", ["VERSION AS OF 1", "TIMESTAMP AS OF TIMESTAMP '2026-01-01 12:00:00'"])
def test_time_travel_is_refused(lakemoor: Lakemoor, table: HudiTable, clause: str) -> None:
    lakemoor.run(select(table, clause=f"FOR {clause}")).failed("clicks")


def test_a_newer_table_version_is_refused(lakemoor: Lakemoor, tmp_path: Path) -> None:
    table = HudiTable(tmp_path / "clicks", more={"hoodie.table.version": "44"})
    table.commit(T1, table.write(T1, "a-0", ids([1])))
    lakemoor.run(select(table)).failed("clicks", "table version")


def test_base_files_of_another_format_are_refused(lakemoor: Lakemoor, table: HudiTable) -> None:
    file = table.write(T2, "c-0", ids([3]))
    file = replace(file, path=file.path.rename(file.path.with_suffix(".hfile")))
    table.commit(T2, file)
    lakemoor.run(select(table)).failed("clicks", file.path.name)


def test_a_folder_without_properties_is_no_table(lakemoor: Lakemoor, table: HudiTable) -> None:
    shutil.rmtree(table.timeline)
    lakemoor.run(select(table)).failed("clicks")
