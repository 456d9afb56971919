"""Snapshots, tags, branches and metadata tables of a table that pyiceberg wrote."""

from datetime import datetime, timedelta

import pytest
from pyiceberg.table import Table

from tests.support.lake import Lake, data_files, ids, write
from tests.support.lakemoor import Lakemoor


@pytest.fixture
def table(lake: Lake) -> Table:
    """Holds 1 and 2, then also 3, and now 2 and 3. The branch `side` has 1, 2 and 50."""
    table = write(lake.catalog, "s.t", ids([1, 2]))
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "first").create_branch(first, "side").commit()
    table.append(ids([3]))
    table.append(ids([50]), branch="side")
    table.delete("id = 1")
    return table


def as_of(clause: str) -> str:
    return f"SELECT id FROM lake.s.t FOR {clause} ORDER BY id"


def moment(milliseconds: int) -> str:
    return f"TIMESTAMP AS OF TIMESTAMP '{datetime(1970, 1, 1) + timedelta(milliseconds=milliseconds)}'"


def test_by_snapshot_id(lakemoor: Lakemoor, lake: Lake, table: Table) -> None:
    found = [lakemoor.column(lake.attach, as_of(f"VERSION AS OF {entry.snapshot_id}")) for entry in table.history()]
    assert found == [[1, 2], [1, 2, 3], [2, 3]]


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize(("name", "expected"), [("first", [1, 2]), ("side", [1, 2, 50]), ("main", [2, 3])])
def test_by_tag_or_branch(lakemoor: Lakemoor, lake: Lake, name: str, expected: list[int]) -> None:
    assert lakemoor.column(lake.attach, as_of(f"VERSION AS OF '{name}'")) == expected


def test_by_time(lakemoor: Lakemoor, lake: Lake, table: Table) -> None:
    first, second, third = (entry.timestamp_ms for entry in table.history())
    assert lakemoor.column(lake.attach, as_of(moment(second - 1))) == [1, 2]
    assert lakemoor.column(lake.attach, as_of(moment(second))) == [1, 2, 3]
    # The branch was written in between, and is not part of the table's history.
    assert lakemoor.column(lake.attach, as_of(moment(third - 1))) == [1, 2, 3]
    lakemoor.run(lake.attach, as_of(moment(first - 1))).failed("lake.s.t")


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("version", ["12345", "'nowhere'"])
def test_an_unknown_version_is_named(lakemoor: Lakemoor, lake: Lake, version: str) -> None:
    lakemoor.run(lake.attach, as_of(f"VERSION AS OF {version}")).failed("lake.s.t", version.strip("'"))


@pytest.mark.usefixtures("table")
def test_two_versions_in_one_query(lakemoor: Lakemoor, lake: Lake) -> None:
    sql = "SELECT id FROM lake.s.t FOR VERSION AS OF 'first' EXCEPT SELECT id FROM lake.s.t"
    assert lakemoor.column(lake.attach, sql) == [1]


def test_a_tag_has_its_old_schema_and_a_branch_the_current_one(lakemoor: Lakemoor, lake: Lake, table: Table) -> None:
    table.update_schema().rename_column("id", "renamed").commit()
    assert lakemoor.arrow(lake.attach, "SELECT * FROM lake.s.t FOR VERSION AS OF 'first'").column_names == ["id"]
    assert lakemoor.arrow(lake.attach, "SELECT * FROM lake.s.t FOR VERSION AS OF 'side'").column_names == ["renamed"]


def test_metadata_tables(lakemoor: Lakemoor, lake: Lake, table: Table) -> None:
    manifests = table.current_snapshot().manifests(table.io)
    expected = {
        ("snapshots", "snapshot_id"): [snapshot.snapshot_id for snapshot in table.snapshots()],
        ("history", "snapshot_id"): [entry.snapshot_id for entry in table.history()],
        ("refs", "name"): ["first", "main", "side"],
        ("manifests", "path"): [manifest.manifest_path for manifest in manifests],
        ("files", "file_path"): data_files(table),
        ("partitions", "record_count"): [2],
    }
    for (name, column), values in expected.items():
        assert lakemoor.column(lake.attach, f'SELECT {column} FROM lake.s."t${name}" ORDER BY 1') == sorted(values)


def test_iceberg_scan_of_a_folder_takes_the_newest_metadata(lakemoor: Lakemoor, table: Table) -> None:
    assert lakemoor.column(f"SELECT id FROM iceberg_scan('{table.location()}') ORDER BY id") == [2, 3]


@pytest.mark.parametrize("version", ["1", "2"])
def test_an_insert_keeps_tags_and_branches(lakemoor: Lakemoor, lake: Lake, version: str) -> None:
    table = lake.catalog.create_table("s.t", ids([]).schema, properties={"format-version": version})
    table.append(ids([1]))
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "first").create_branch(first, "side").commit()
    assert lakemoor.column(lake.attach, "INSERT INTO lake.s.t VALUES (2)", as_of("VERSION AS OF 'first'")) == [1]
    refs = {name: ref.snapshot_id for name, ref in table.refresh().refs().items()}
    assert refs == {"first": first, "side": first, "main": table.current_snapshot().snapshot_id}
